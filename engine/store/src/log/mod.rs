//! The log. Everything that changes a brain is a record, appended at the next position if nobody
//! else took it. How that is done is the one difference between local disk and object storage.

mod file;
mod head;
mod local;
mod object;
mod record;

use brainlake_sql::Result;
pub(crate) use local::LocalLog;
pub(crate) use object::ObjectLog;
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

    /// Applies the records from `from` to the end; with `exact`, unacknowledged ones too. Gives the
    /// name of a file that it needs and cannot find, which a newer manifest may have replaced.
    fn read(&self, from: Position, exact: bool, apply: Apply<'_>) -> Result<Option<String>>;

    /// Appends under the lock, after an exact read. False means that another writer got there first.
    fn append(&self, position: Position, record: &[u8], mode: Mode) -> Result<bool>;

    /// Tells readers, under the lock, that the records before `position` are acknowledged.
    fn publish(&self, position: Position);

    /// Puts every record that this handle has written or read on stable storage.
    fn flush(&self) -> Result<()>;

    /// Deletes what it safely can of the records before `position`, which a manifest covers.
    fn forget(&self, position: Position) -> Result<()>;
}

/// Names sort newest first, so that the first page of a listing is the one that matters.
pub(crate) fn name(folder: &str, position: Position, extension: &str) -> String {
    format!("{folder}/{:020}.{extension}", Position::MAX - position)
}

pub(crate) fn position_of(file_name: &str, extension: &str) -> Option<Position> {
    let digits = file_name.strip_suffix(extension)?.strip_suffix('.').filter(|digits| digits.len() == 20)?;
    Some(Position::MAX - digits.parse::<Position>().ok()?)
}

fn file_name(position: Position) -> String {
    name(FOLDER, position, "log")
}
