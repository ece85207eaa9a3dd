//! A brain's facts on storage.
//!
//! Commits go to the `log` and are held in the `tail`. Checkpoints and loads write `layer`s of
//! `parquet` files, which the `manifest` lists and `upkeep` merges. A [`Snapshot`] reads the layers
//! and the tail as of one generation, by index, by [`scan`] or by `search`.

mod adjacency;
mod backup;
mod blob;
mod bulk;
pub mod columns;
mod declared;
mod diff;
mod facts;
mod fetch;
pub mod health;
mod instants;
mod layer;
mod ledger;
mod line;
mod log;
mod manifest;
mod open;
mod parquet;
mod partition;
mod prefetch;
mod ranks;
mod rules;
pub mod runtime;
pub mod scan;
mod search;
mod snapshot;
mod state;
mod storage;
mod store;
mod tail;
mod tally;
mod turn;
mod upkeep;
mod watch;
mod what_if;
mod working;

pub use adjacency::{Adjacency, Edge, Link};
pub use backup::{Inventory, PersistStatus};
pub use blob::{Blob, BlobReader, BlobSpool};
pub use declared::{Declaration, Declared};
pub use diff::Differences;
pub use facts::{Shard, Shards, Sieve, Stretch};
pub use fetch::Fetched;
pub use layer::{Commit, Draft, EdgeKey, End, Staged, Versions};
pub use ledger::{Class, Ledger};
pub use line::Line;
pub use log::{Batch, Durability, Fact};
pub use partition::Part;
pub use rules::{Rule, Rules, Subject, Vocabulary};
pub use search::{Cut, Hit, ModelRecord, Space, Vector, VectorId, VectorSpool, text_of};
pub use snapshot::{Located, Snapshot};
pub use storage::{CacheDir, Found, IoStats, Outgoing, Outside, Place};
pub use store::{Settings, Store};
pub use tally::{Compile, Measuring, Series};
pub use turn::Turn;
pub use upkeep::UpkeepDebt;
pub use what_if::WhatIf;
pub use working::{Gap, Keeping};
