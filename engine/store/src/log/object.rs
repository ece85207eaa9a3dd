//! The log in an object store: one put-if-absent a commit.

use std::sync::Arc;

use brainlake_sql::{Error, ErrorKind, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    Apply, FOLDER, Log, Mode, Position,
    file::{Cursor, Source, Step},
    file_name, position_of,
};
use crate::files::Files;

pub(crate) struct ObjectLog {
    files: Arc<Files>,
    /// Whether another handle can reach the store.
    shared: bool,
    /// A position at which the next file is known to start.
    next_file: Mutex<Option<Position>>,
}

impl ObjectLog {
    pub(crate) fn new(files: &Arc<Files>, shared: bool) -> Self {
        Self { files: Arc::clone(files), shared, next_file: Mutex::new(None) }
    }

    fn list(&self) -> Result<Vec<Position>> {
        Ok(self
            .files
            .list(FOLDER)?
            .iter()
            .filter_map(|file| position_of(file.location.filename()?, "log"))
            .collect())
    }
}

impl Log for ObjectLog {
    fn may_be_past(&self, _: Position) -> bool {
        self.shared
    }

    fn lock(&self) -> Result<()> {
        Ok(())
    }

    fn unlock(&self) {}

    fn read(&self, from: Position, _: bool, apply: Apply<'_>) -> Result<Option<String>> {
        let mut next_file = self.next_file.lock();
        let listed = if *next_file == Some(from) { Vec::new() } else { self.list()? };
        let mut position = listed.iter().copied().filter(|first| *first <= from).max().unwrap_or(from);
        while let Some(bytes) = self.files.get(&file_name(position))? {
            let size = bytes.len() as u64;
            let mut cursor = Cursor::open(Source::Memory(bytes), position, size)?;
            while let Step::Record(record) = cursor.next(true)? {
                if position >= from {
                    apply(position, &record, &cursor.name)?;
                }
                position += 1;
            }
        }
        *next_file = Some(position);
        Ok((position < from || listed.iter().any(|first| *first > position)).then(|| file_name(position)))
    }

    fn append(&self, position: Position, record: &[u8], _: Mode) -> Result<bool> {
        let (name, bytes) = (file_name(position), Bytes::from(Cursor::create(position, record, 0).1));
        let won = match self.files.put_if_absent(&name, bytes.clone()) {
            Ok(true) => true,
            // A put that reports a failure may have landed. The frame's random id tells ours apart.
            refused => match (self.files.get(&name), refused) {
                (Ok(Some(found)), _) => found == bytes,
                (Ok(None), Ok(_)) => false,
                (Err(cause), _) | (_, Err(cause)) => {
                    let message = format!("the commit may or may not be stored: {}", cause.message());
                    return Err(Error::new(
                        ErrorKind::CommitUnknown,
                        message,
                        "read the brain to see whether the write is there",
                    ));
                }
            },
        };
        *self.next_file.lock() = Some(position + u64::from(won));
        Ok(won)
    }

    fn publish(&self, _: Position) {}

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Where others write, a used position must stay taken, or a stalled writer could commit there.
    fn forget(&self, position: Position) -> Result<()> {
        if self.shared {
            return Ok(());
        }
        self.list()?
            .into_iter()
            .filter(|first| *first < position)
            .try_for_each(|first| self.files.delete(&file_name(first)))
    }
}
