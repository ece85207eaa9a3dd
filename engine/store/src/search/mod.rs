//! Ranking entities by their vectors and by their words, as of any generation.
//!
//! A version holds only the hash of its `vector`. The floats go to the log, and from there to a
//! write-once `set` in the `pool`. Each segment with text has an `inverted` index of its `words`.
//! Both are Lance's files, kept as a `bundle`, and what is still in the tail is `recent`.
//!
//! No index knows about time or filters. A scan gives a mask of the rows that count, and `nearest`
//! and `bm25` rank just those.

mod bm25;
mod bundle;
mod codes;
mod hits;
mod inverted;
mod lance;
mod nearest;
mod partitions;
mod pool;
mod recent;
mod set;
mod spool;
mod vector;
mod words;

pub(crate) use bundle::{BundleEntry, FOLDERS};
pub use hits::{Cut, Hit};
pub(crate) use inverted::TextIndex;
pub(crate) use pool::Pool;
pub(crate) use recent::Recent;
pub(crate) use set::{Rows, SetEntry, VectorSet};
pub use spool::VectorSpool;
pub use vector::{ModelRecord, Space, Vector, VectorId};
pub use words::text_of;
