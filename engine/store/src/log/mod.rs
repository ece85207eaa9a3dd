//! The log. Everything that changes a brain is a record, appended at the next position if nobody
//! else took it. How that is done is the one difference between local disk and object storage.

mod fairness;
mod file;
mod head;
mod local;
mod object;
mod record;
mod syncs;

use brainlake_sql::Result;
pub(crate) use fairness::PLEA;
pub(crate) use local::LocalLog;
pub(crate) use object::{ObjectLog, PROBE};
pub use record::{Batch, Fact};
pub(crate) use record::{Notice, Record};

/// A record's number in the log, from 0.
pub(crate) type Position = u64;

pub(crate) const FOLDER: &str = "log";

/// When a write is safe from a power cut. In both modes it is safe from a killed process at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// When it returns.
    #[default]
    Commit,
    /// After `flush`, or within 20 ms. For local disk only.
    Window,
}

/// How an append should be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Synced soon.
    Window,
    Synced,
    /// Synced, and at the start of a file, so that all earlier files can go.
    Fresh,
}

/// Takes each record's position and bytes, and the name of its file.
pub(crate) type Apply<'a> = &'a mut dyn FnMut(Position, &[u8], &str) -> Result<()>;

/// The store never calls `read` and `append` at once.
pub(crate) trait Log: Send + Sync {
    /// Whether there may be an acknowledged record at `position`. This is on every read's path.
    fn may_be_past(&self, position: Position) -> bool;

    /// Keeps other processes from appending, where that can be done.
    fn lock(&self) -> Result<()>;

    fn unlock(&self);

    /// Says that a write is over, and will not be tried again.
    fn finish(&self) {}

    /// Applies the records from `from` to the end; with `exact`, unacknowledged ones too. Gives the
    /// name of a file that it needs and cannot find, which a newer manifest may have replaced.
    fn read(&self, from: Position, exact: bool, apply: Apply<'_>) -> Result<Option<String>>;

    /// Appends under the lock, after an exact read. False means that another writer got there first.
    fn append(&self, position: Position, records: &[Vec<u8>], mode: Mode) -> Result<bool>;

    /// Makes the next read start from what is on storage, and not from what it remembers.
    fn rewind(&self);

    /// Tells readers, under the lock, that the records before `position` are acknowledged.
    fn publish(&self, position: Position);

    /// Puts every record that this handle has written or read on stable storage.
    fn flush(&self) -> Result<()>;

    /// Deletes what it safely can of the records before `position`, which a manifest covers.
    fn forget(&self, position: Position) -> Result<()>;

    /// Where records cannot be deleted, replaces by stubs the large ones in a range that a manifest
    /// covers, and any there that are before `all_before`.
    fn stub(&self, _range: std::ops::Range<Position>, _all_before: Position) -> Result<()> {
        Ok(())
    }
}

/// Names sort newest first, so that the first page of a listing is the one that matters.
pub(crate) fn numeral(position: Position) -> String {
    format!("{:020}", Position::MAX - position)
}

pub(crate) fn parse_numeral(digits: &str) -> Option<Position> {
    Some(Position::MAX - digits.parse::<Position>().ok().filter(|_| digits.len() == 20)?)
}

/// The first position in a log file of this name.
pub(crate) fn position_of(name: &str) -> Option<Position> {
    parse_numeral(name.strip_suffix(".log")?)
}

fn file_name(position: Position) -> String {
    format!("{FOLDER}/{}.log", numeral(position))
}

/// The path and bytes of a log file that holds just these records.
pub(crate) fn object(position: Position, records: &[Vec<u8>]) -> (String, bytes::Bytes) {
    (file_name(position), file::Cursor::create(position, records, 0).1.into())
}
