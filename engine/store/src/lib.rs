//! A brain's facts on storage.
//!
//! Commits go to the `log` and are held in the `tail`. Checkpoints and loads write `layer`s of
//! `parquet` files, which the `manifest` lists and `upkeep` merges. A [`Snapshot`] reads the layers
//! and the tail as of one generation, by index or by [`scan`].

mod cache;
pub mod columns;
mod diff;
mod fetch;
mod files;
mod layer;
mod ledger;
mod log;
mod manifest;
mod parquet;
mod place;
pub mod runtime;
pub mod scan;
mod snapshot;
mod state;
mod store;
mod tail;
mod upkeep;

pub use diff::Differences;
pub use fetch::Fetched;
pub use files::IoStats;
pub use layer::{Commit, Draft, EdgeKey, End, Staged, Versions};
pub use ledger::{Class, Ledger};
pub use log::{Batch, Durability, Fact};
pub use place::Place;
pub use snapshot::{Located, Snapshot};
pub use store::{Settings, Store, Turn};
