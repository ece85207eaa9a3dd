//! The contents of files, each stored once under its hash.
//!
//! A blob is its bytes and then, if they fill more than one block, a checksum for each block. No
//! manifest lists blobs: a version names its own, and `usage` finds those that are in use.

mod spool;
mod usage;

use std::{fmt, sync::OnceLock};

use brainlake_sql::{Error, Result, Version, system};
use bytes::Bytes;
pub use spool::BlobSpool;

use crate::{
    log::Position,
    parquet::FileEntry,
    runtime::{self, Task, Unit},
    storage::Extent,
    store::Store,
};

pub(crate) const FOLDER: &str = "blobs";

const BLOCK: u64 = 64 << 10;
/// A blob of up to this size is read whole in one request, under the checksum of the file.
const AT_ONCE: u64 = 4 << 20;
/// How much of a longer read is in hand at a time.
const STEP: u64 = 16 << 20;

/// Where some contents lie, and what they must be. They are never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Blob {
    hash: [u8; 32],
    /// Where the log stood when it was written. A sweep may still be deleting an older namesake.
    begun: Position,
    size: u64,
    /// Of the whole file, and of the blocks' checksums.
    checksums: [u64; 2],
}

impl Blob {
    /// The blob that a version names.
    pub fn of(version: &Version) -> Option<Self> {
        Self::parse(version.text(system::BLOB)?)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let hash = blake3::Hash::from_hex(parts.next()?).ok()?.into();
        let mut word = || u64::from_str_radix(parts.next()?, 16).ok();
        Some(Self { hash, begun: word()?, size: word()?, checksums: [word()?, word()?] })
    }

    fn hex(&self) -> impl std::ops::Deref<Target = str> + use<> {
        blake3::Hash::from(self.hash).to_hex()
    }

    fn path(&self) -> String {
        format!("{FOLDER}/{:020}-{}", self.begun, &*self.hex())
    }

    fn trailer(&self) -> Extent {
        let length = if self.size > BLOCK { 8 * self.size.div_ceil(BLOCK) } else { 0 };
        Extent { offset: self.size, length, checksum: self.checksums[1] }
    }

    fn file(&self) -> FileEntry {
        FileEntry::plain(self.path(), self.trailer().range().end, self.checksums[0])
    }
}

impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { begun, size, checksums: [file, trailer], .. } = self;
        write!(f, "{}-{begun:x}-{size:x}-{file:x}-{trailer:x}", &*self.hex())
    }
}

/// Reads ranges of one blob.
pub struct BlobReader {
    blob: Blob,
    trailer: OnceLock<Bytes>,
}

impl BlobReader {
    pub fn new(blob: Blob) -> Self {
        Self { blob, trailer: OnceLock::new() }
    }

    /// The extents that cover the bytes from `start` to `end`.
    fn cover(&self, store: &Store, file: &FileEntry, start: u64, end: u64) -> Result<Vec<Extent>> {
        let size = self.blob.size;
        if size <= BLOCK || (size <= AT_ONCE && end - start > size / 2) {
            return Ok(vec![file.whole()]);
        }
        let trailer = match self.trailer.get() {
            Some(trailer) => trailer,
            None => {
                let read = store.files.extents(&[(file, self.blob.trailer())])?.remove(0);
                self.trailer.get_or_init(|| read)
            }
        };
        let block = |block: u64| Extent {
            offset: block * BLOCK,
            length: BLOCK.min(size - block * BLOCK),
            checksum: u64::from_le_bytes(trailer.as_chunks().0[block as usize]),
        };
        Ok((start / BLOCK..end.div_ceil(BLOCK)).map(block).collect())
    }

    /// Hands over the bytes from `start` to `end` in order, each once it has passed its checksum.
    pub fn read(
        &self,
        store: &Store,
        (mut start, end): (u64, u64),
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if end > self.blob.size {
            return Err(Error::internal("a file is longer than its blob"));
        }
        let (file, task) = (self.blob.file(), Task::begin("Reading", Unit::Bytes, end.checked_sub(start)));
        while start < end {
            runtime::check()?;
            let stop = end.min(start / BLOCK * BLOCK + STEP);
            let wanted: Vec<_> =
                self.cover(store, &file, start, stop)?.into_iter().map(|at| (&file, at)).collect();
            for ((_, extent), bytes) in wanted.iter().zip(store.files.extents(&wanted)?) {
                let within = |at: u64| at.saturating_sub(extent.offset).min(extent.length) as usize;
                take(&bytes[within(start)..within(stop)])?;
            }
            task.advance(stop - start);
            start = stop;
        }
        Ok(())
    }
}
