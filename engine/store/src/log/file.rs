//! The form of a log file, which is the same on disk and in a bucket: a header, then frames.
//!
//! Each frame names the checksum of the one before, so a frame left over from a torn write never
//! joins a later chain. It also names how far the file was synced when it was written: a bad frame
//! below some later frame's mark is damage, and any other is an unfinished commit.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use brainlake_sql::{Error, Result};
use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Position, file_name};
use crate::{files::failed, manifest};

const MAGIC: u64 = u64::from_le_bytes(*b"BRAINLOG");
pub(super) const HEADER: u64 = 40;
pub(super) const FRAME: u64 = 56;
/// A file that is not full keeps room for its two seals.
pub(super) const SEALS: u64 = 2 * FRAME;

/// A frame whose writer synced it before anyone else could append.
pub(super) const SYNCED: u64 = 1;
/// No record, but word that the log goes on in a new file. A second one confirms that it exists.
pub(super) const SEAL: u64 = 2;

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
}

struct Frame {
    checksum: u64,
    position: Position,
    length: u64,
    previous: u64,
    synced: u64,
    flags: u64,
}

impl Frame {
    /// The seventh word is a random id, which makes each attempt at a commit unique.
    fn parse(bytes: &[u8]) -> Self {
        let [checksum, position, length, previous, synced, flags] = words(bytes);
        Self { checksum, position, length, previous, synced, flags }
    }
}

pub(super) enum Source {
    Disk(Arc<File>),
    Memory(Bytes),
}

pub(super) enum Step {
    Record(Vec<u8>),
    End,
    /// The file takes no more records.
    Sealed {
        confirmed: bool,
    },
}

/// A place in a log file.
pub(super) struct Cursor {
    pub source: Source,
    pub name: String,
    pub capacity: u64,
    pub offset: u64,
    pub position: Position,
    /// How far the file is known to be on stable storage.
    pub synced: Arc<AtomicU64>,
    /// Whether there are leftovers of an unfinished commit at the offset.
    pub torn: bool,
    pub seals: u8,
    pub bytes_read: usize,
    salt: u64,
    chain: u64,
}

impl Cursor {
    fn at_start(source: Source, position: Position, capacity: u64, salt: u64) -> Self {
        let (name, synced) = (file_name(position), Arc::new(HEADER.into()));
        Self {
            source,
            name,
            capacity,
            offset: HEADER,
            position,
            synced,
            torn: false,
            seals: 0,
            bytes_read: 0,
            salt,
            chain: salt,
        }
    }

    /// The bytes of a new file that holds one record and `spare` zeros, and a cursor at its end.
    pub(super) fn create(position: Position, record: &[u8], spare: u64) -> (Self, Vec<u8>) {
        let (capacity, salt) = (HEADER + FRAME + record.len() as u64 + spare, rand::random());
        let mut bytes: Vec<u8> =
            [MAGIC, manifest::FORMAT, capacity, salt].into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let mut cursor = Self::at_start(Source::Memory(Bytes::new()), position, capacity, salt);
        let frame = cursor.frame(record, SYNCED);
        cursor.pass(&frame);
        bytes.extend(frame);
        bytes.resize(capacity as usize, 0);
        (cursor, bytes)
    }

    pub(super) fn open(source: Source, position: Position, size: u64) -> Result<Self> {
        let mut cursor = Self::at_start(source, position, size, 0);
        if size < HEADER + FRAME {
            return Err(Error::damage(&cursor.name, "it is cut short"));
        }
        let header = cursor.read(0, HEADER)?;
        let [magic, format, capacity, salt, checksum] = words(&header);
        if magic != MAGIC || checksum != xxh3_64(&header[..32]) {
            return Err(Error::damage(&cursor.name, "its header fails its checksum"));
        }
        manifest::check_format(&cursor.name, format)?;
        if capacity != size {
            return Err(Error::damage(&cursor.name, format!("it has {size} bytes, not {capacity}")));
        }
        (cursor.salt, cursor.chain) = (salt, salt);
        Ok(cursor)
    }

    fn read(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.bytes_read += length as usize;
        match &self.source {
            Source::Memory(bytes) => Ok(bytes[offset as usize..][..length as usize].to_vec()),
            Source::Disk(file) => {
                let mut bytes = vec![0; length as usize];
                file.read_exact_at(&mut bytes, offset)
                    .map(|()| bytes)
                    .map_err(|cause| failed(&self.name, cause))
            }
        }
    }

    /// The next frame, for a record whose length is a multiple of eight.
    pub(super) fn frame(&self, record: &[u8], flags: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(FRAME as usize + record.len());
        let header = [
            0,
            self.position,
            record.len() as u64,
            self.chain,
            self.synced.load(Relaxed),
            flags,
            rand::random(),
        ];
        header.into_iter().for_each(|word| bytes.extend(word.to_le_bytes()));
        bytes.extend(record);
        let checksum = xxh3_64_with_seed(&bytes[8..], self.salt);
        bytes[..8].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Moves past a frame.
    pub(super) fn pass(&mut self, frame: &[u8]) {
        let Frame { checksum, flags, .. } = Frame::parse(frame);
        (self.chain, self.torn) = (checksum, false);
        self.offset += frame.len() as u64;
        if flags & SEAL == 0 {
            self.position += 1
        } else {
            self.seals += 1
        }
        if flags & SYNCED != 0 {
            self.synced.fetch_max(self.offset, Relaxed);
        }
    }

    fn is_intact(&self, frame: &[u8]) -> bool {
        xxh3_64_with_seed(&frame[8..], self.salt) == Frame::parse(frame).checksum
    }

    /// The whole frame at the offset, if it is the next of the chain.
    fn peek(&mut self) -> Result<Option<Vec<u8>>> {
        let header = self.read(self.offset, FRAME)?;
        let Frame { position, length, previous, .. } = Frame::parse(&header);
        if position == self.position
            && previous == self.chain
            && length <= self.capacity - self.offset - FRAME
        {
            let frame = self.read(self.offset, FRAME + length)?;
            if self.is_intact(&frame) {
                return Ok(Some(frame));
            }
        }
        self.torn |= header.iter().any(|byte| *byte != 0);
        Ok(None)
    }

    /// Whether a later frame says that the bytes at the offset were once whole.
    fn is_vouched_for(&mut self) -> Result<bool> {
        let rest = self.read(self.offset, self.capacity - self.offset)?;
        self.torn = rest.iter().fold(0, |any, byte| any | byte) != 0;
        let vouches = |at: usize| {
            let Frame { position, length, synced, .. } = Frame::parse(&rest[at..]);
            let plausible = synced > self.offset
                && synced <= self.offset + at as u64
                && position.wrapping_sub(self.position) < self.capacity;
            plausible
                && rest[at..]
                    .get(..FRAME.saturating_add(length) as usize)
                    .is_some_and(|frame| self.is_intact(frame))
        };
        Ok(self.torn && (8..=rest.len() - FRAME as usize).step_by(8).any(vouches))
    }

    /// Reads on. With `thorough`, zeros are not taken for the end until the rest has been searched.
    pub(super) fn next(&mut self, thorough: bool) -> Result<Step> {
        while self.seals < 2 && self.capacity - self.offset >= FRAME {
            let mut frame = self.peek()?;
            // A file is born with its first record, and a writer may have just finished this one.
            if frame.is_none()
                && (self.offset == HEADER || ((thorough || self.torn) && self.is_vouched_for()?))
            {
                let cause = format!("the committed record at byte {} is damaged", self.offset);
                frame = Some(self.peek()?.ok_or_else(|| Error::damage(&self.name, cause))?);
            }
            let Some(mut frame) = frame else { break };
            self.pass(&frame);
            if self.seals == 0 {
                return Ok(Step::Record(frame.split_off(FRAME as usize)));
            }
        }
        Ok(if self.seals > 0 || self.capacity - self.offset < SEALS {
            Step::Sealed { confirmed: self.seals > 1 }
        } else {
            Step::End
        })
    }
}
