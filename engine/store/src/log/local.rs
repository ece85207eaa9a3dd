//! The log on local disk: one write and one `fdatasync` a commit, under a file lock.
//!
//! Files are zero-filled ahead, so that a commit changes no file metadata. A full file is sealed,
//! then its successor is created with its first record already in it, then the seal is confirmed.
//! A writer may die or fail at any step of these, so whoever finds its work *adopts* it first.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use brainlake_sql::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::{
    Apply, FOLDER, Log, Mode, Position,
    file::{Cursor, SEAL, SEALS, SYNCED, Source, Step},
    file_name,
    head::Head,
    position_of,
    syncs::{Syncs, Unsynced},
};
use crate::storage::{Files, failed, sync_folder, sync_path};

/// Files start small and double, so a small brain stays small and a busy one rarely rotates.
const SPARE: std::ops::RangeInclusive<u64> = 64 << 10..=1 << 20;
/// Zeros are written so many at a time. Linux caches a large write as one unit, all of whose blocks
/// each later commit would have to go through.
const PIECE: usize = 16 << 10;

pub(crate) struct LocalLog {
    root: PathBuf,
    read_only: bool,
    files: Arc<Files>,
    head: Head,
    cursor: Mutex<Option<Cursor>>,
    syncs: Arc<Syncs>,
}

impl LocalLog {
    pub(crate) fn open(root: PathBuf, read_only: bool, files: &Arc<Files>) -> Result<Self> {
        let head = Head::open(&root.join(FOLDER), read_only).map_err(|cause| failed("log/head", cause))?;
        Ok(Self {
            root,
            read_only,
            files: Arc::clone(files),
            head,
            cursor: Mutex::new(None),
            syncs: Arc::default(),
        })
    }

    /// The first positions of the log's files, in order.
    fn list(&self) -> Result<Vec<Position>> {
        let mut firsts: Vec<_> =
            self.files.list(FOLDER)?.iter().filter_map(|file| position_of(file.name())).collect();
        firsts.sort_unstable();
        Ok(firsts)
    }

    fn open_file(&self, first: Position) -> Result<Option<Cursor>> {
        let opened =
            OpenOptions::new().read(true).write(!self.read_only).open(self.root.join(file_name(first)));
        match opened.and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok((size, file)) => Cursor::open(Source::Disk(Arc::new(file)), first, size).map(Some),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(failed(file_name(first), cause)),
        }
    }

    /// `listed` is the listing, when this is the handle's first look at these files.
    fn follow(
        &self,
        cursor: &mut Cursor,
        from: Position,
        limit: Position,
        listed: Option<&[Position]>,
        apply: Apply<'_>,
    ) -> Result<Option<String>> {
        while cursor.position < limit {
            let position = cursor.position;
            let goes_on = self.head.get().is_some_and(|head| head > position);
            let confirmed = match cursor.next(listed.is_some() || goes_on)? {
                Step::Record(_) if position < from => continue,
                Step::Record(record) => {
                    apply(position, &record, &cursor.name)?;
                    continue;
                }
                // A brain copied from a bucket goes on in a new file without a seal.
                Step::End if listed.and_then(<[_]>::last).is_some_and(|last| *last >= position) => false,
                Step::End => break,
                // A file from a bucket or a snapshot has no room for seals.
                Step::Sealed { confirmed } => confirmed || (goes_on && cursor.is_full()),
            };
            match self.open_file(position)? {
                Some(next) => self.files.count(1, std::mem::replace(cursor, next).bytes_read),
                None if confirmed || self.list()?.last().is_some_and(|last| *last > position) => {
                    return Ok(Some(if cursor.seals > 0 || cursor.is_full() {
                        file_name(position)
                    } else {
                        cursor.name.clone()
                    }));
                }
                None => break,
            }
        }
        Ok((cursor.position < from).then(|| cursor.name.clone()))
    }

    /// What lies before a cursor. With `doubted`, a sync of it may have failed without our hearing.
    fn unsynced(&self, cursor: &Cursor, doubted: bool) -> io::Result<Unsynced> {
        // A network file system may send a whole page back, and with it undo another's append.
        let rewrites = doubted && !self.read_only && self.head.get().is_some();
        let (end, synced) = (cursor.offset, Arc::clone(&cursor.synced));
        Ok(Unsynced {
            file: cursor.file()?,
            position: cursor.position,
            doubted: if rewrites { cursor.vouched } else { end },
            end,
            synced,
        })
    }

    /// Makes durable what other writers have left before a cursor.
    fn adopt(&self, cursor: &Cursor) -> io::Result<()> {
        self.syncs.settle(&self.unsynced(cursor, true)?)?;
        if cursor.is_young() { sync_folder(&self.root.join(FOLDER)) } else { Ok(()) }
    }

    /// Sees to the durability of what a read has passed. Nobody may act on a record that is
    /// `unacknowledged` until it is durable. Those of a window may wait for a flush.
    fn secure(&self, cursor: &mut Cursor, unacknowledged: bool, exact: bool) -> io::Result<()> {
        let is_owed = !self.read_only && (cursor.synced.load(Relaxed) < cursor.offset || cursor.seals > 0);
        if unacknowledged || (is_owed && exact && cursor.is_inherited) {
            if let Err(cause) = self.adopt(cursor)
                && !self.read_only
            {
                self.syncs.owe(self.unsynced(cursor, true)?);
                return Err(cause);
            }
        } else if is_owed {
            self.syncs.owe(self.unsynced(cursor, cursor.is_inherited)?);
        }
        cursor.is_inherited &= !exact;
        Ok(())
    }

    fn write(&self, cursor: &mut Cursor, records: &[Vec<u8>], flags: u64) -> io::Result<()> {
        let (file, offset) = (cursor.file()?, cursor.offset);
        if cursor.torn {
            file.write_all_at(&vec![0; (cursor.capacity - offset) as usize], offset)?;
            self.syncs.sync(&file)?;
        }
        file.write_all_at(&cursor.push(records, flags), offset)?;
        match flags {
            0 => self.syncs.defer(self.unsynced(cursor, false)?),
            SEAL => Ok(()),
            _ => self.syncs.sync(&file),
        }
    }

    /// Seals the old file and stages its successor. Nothing is committed if this fails.
    fn stage(
        &self,
        old: Option<&mut Cursor>,
        position: Position,
        records: &[Vec<u8>],
        mode: Mode,
    ) -> io::Result<Cursor> {
        let spare = old.as_ref().filter(|_| mode != Mode::Fresh).map_or(0, |old| old.capacity * 2);
        match old {
            Some(old) if old.seals == 0 && old.capacity - old.offset >= SEALS => {
                self.write(old, &[Vec::new()], SEAL | SYNCED)
            }
            Some(old) => self.adopt(old),
            None => sync_path(&self.root),
        }?;
        let (mut cursor, bytes) =
            Cursor::create(position, records, spare.clamp(*SPARE.start(), *SPARE.end()));
        let mut file =
            OpenOptions::new().read(true).write(true).create(true).truncate(true).open(self.staging())?;
        let (used, zeros) = bytes.split_at((cursor.offset as usize).next_multiple_of(PIECE).min(bytes.len()));
        std::iter::once(used).chain(zeros.chunks(PIECE)).try_for_each(|piece| file.write_all(piece))?;
        file.sync_all()?;
        cursor.source = Source::Disk(Arc::new(file));
        Ok(cursor)
    }

    fn staging(&self) -> PathBuf {
        self.root.join(FOLDER).join("next")
    }

    fn check_syncs(&self) -> Result<()> {
        match self.syncs.failed.load(Relaxed) {
            true => Err(Error::new(
                ErrorKind::Storage,
                "an earlier write to the log failed, so this handle writes no more",
                "check the disk, then open the brain again",
            )),
            false => Ok(()),
        }
    }
}

impl Log for LocalLog {
    fn may_be_past(&self, position: Position) -> bool {
        self.head.get().is_none_or(|head| head > position)
    }

    fn lock(&self) -> Result<()> {
        self.check_syncs()?;
        self.head.lock()
    }

    fn unlock(&self) {
        self.head.unlock();
    }

    fn read(&self, from: Position, exact: bool, apply: Apply<'_>) -> Result<Option<String>> {
        let mut guard = self.cursor.lock();
        let mut listed = None;
        let cursor = match &mut *guard {
            Some(cursor) if cursor.position == from => cursor,
            other => {
                let had_records = self.head.get().is_some_and(|head| head > 0);
                let firsts = listed.insert(self.list()?);
                let first = firsts.iter().rfind(|first| **first <= from);
                match first.map(|first| self.open_file(*first)).transpose()?.flatten() {
                    Some(cursor) => other.insert(cursor),
                    None => {
                        return Ok((from > 0 || !firsts.is_empty() || had_records)
                            .then(|| file_name(*first.unwrap_or(&from))));
                    }
                }
            }
        };
        let (head, mut unacknowledged) = (self.head.get(), Vec::new());
        let limit = head.filter(|_| !exact).unwrap_or(Position::MAX);
        let missing = self.follow(cursor, from, limit, listed.as_deref(), &mut |position, record, file| {
            if head.is_some_and(|head| position < head) {
                return apply(position, record, file);
            }
            unacknowledged.push((position, record.to_vec(), file.to_owned()));
            Ok(())
        });
        self.files.count(1, std::mem::take(&mut cursor.bytes_read));
        // What was applied before a failure is owed a sync too.
        let secured = self.secure(cursor, !unacknowledged.is_empty(), exact && matches!(missing, Ok(None)));
        secured.map_err(|cause| failed(&cursor.name, cause))?;
        unacknowledged.iter().try_for_each(|(position, record, file)| apply(*position, record, file))?;
        missing
    }

    fn append(&self, position: Position, records: &[Vec<u8>], mode: Mode) -> Result<bool> {
        let mut guard = self.cursor.lock();
        // Without a cursor at the end, as after a failure or a rewind, the log must be read first.
        if position > 0 && guard.as_ref().is_none_or(|cursor| cursor.position != position) {
            return Ok(false);
        }
        let needed = Cursor::room_for(records) + SEALS;
        let written = match &mut *guard {
            Some(cursor)
                if mode != Mode::Fresh && cursor.seals == 0 && cursor.capacity - cursor.offset >= needed =>
            {
                self.write(cursor, records, if mode == Mode::Window { 0 } else { SYNCED })
            }
            old => {
                let next = self.stage(old.as_mut(), position, records, mode).map_err(|cause| {
                    *old = None;
                    failed(file_name(position), cause)
                })?;
                let placed = fs::rename(self.staging(), self.root.join(&next.name))
                    .and_then(|()| sync_folder(&self.root.join(FOLDER)));
                if let Some(mut old) = old.replace(next).filter(|old| placed.is_ok() && old.seals == 1) {
                    // The confirmation only helps to notice a lost file, so the commit does not depend on it.
                    drop(self.write(&mut old, &[Vec::new()], SEAL));
                }
                placed
            }
        };
        written.map(|()| true).map_err(|cause| {
            self.syncs.failed.store(true, Relaxed);
            *guard = None;
            let help = "open the brain again and see whether the write is there";
            Error::new(
                ErrorKind::CommitUnknown,
                format!("writing the log failed, so the commit may or may not be stored: {cause}"),
                help,
            )
        })
    }

    fn rewind(&self) {
        *self.cursor.lock() = None;
    }

    fn publish(&self, position: Position) {
        self.head.set(position);
    }

    fn flush(&self) -> Result<()> {
        self.syncs.flush().map_err(|cause| failed(FOLDER, cause))?;
        if self.read_only { Ok(()) } else { self.check_syncs() }
    }

    fn forget(&self, position: Position) -> Result<()> {
        self.files.delete_all(
            self.list()?.windows(2).take_while(|pair| pair[1] <= position).map(|pair| file_name(pair[0])),
        )
    }
}
