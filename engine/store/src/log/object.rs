//! The log in an object store: one put-if-absent an append.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use brainlake_sql::{Error, ErrorKind, Result, Value};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    Apply, FOLDER, Log, Mode, Position,
    fairness::{Fairness, Plea},
    file::{Cursor, STUB_BYTES, Source, Step},
    file_name, position_of,
};
use crate::storage::{Files, Listed};

pub(crate) const PROBE: &str = "log/probe";

/// A covered object larger than this is worth replacing by a stub.
const LARGE: u64 = 64 << 10;
/// One page of a listing.
const FIRST_PAGE: usize = 1000;
/// How often to send the same put again while it is unknown whether it will land.
const RESENDS: usize = 2;

#[derive(Default)]
struct Reading {
    /// A position at which the next object is known to start.
    next: Option<Position>,
    /// The newest objects, from before the manifest was known.
    listed: Vec<Position>,
    /// Objects in hand, or known to be absent.
    ahead: BTreeMap<Position, Option<Bytes>>,
    /// Whether those reach the end of the log.
    complete: bool,
}

pub(crate) struct ObjectLog {
    files: Arc<Files>,
    reading: Mutex<Reading>,
    probed: AtomicBool,
    fairness: Mutex<Fairness>,
}

fn first(file: &Listed) -> Option<Position> {
    position_of(file.name())
}

impl ObjectLog {
    pub(crate) fn new(files: &Arc<Files>) -> Self {
        Self {
            files: Arc::clone(files),
            reading: Mutex::default(),
            probed: false.into(),
            fairness: Mutex::default(),
        }
    }

    /// The objects from the one that holds `position` on, newest first.
    fn list_from(&self, position: Position) -> Result<Vec<(Position, u64)>> {
        let listed =
            self.files.list_until(FOLDER, |file| first(file).is_some_and(|first| first <= position))?;
        let mut all: Vec<_> = listed.iter().filter_map(|file| Some((first(file)?, file.size))).collect();
        all.truncate(all.iter().position(|(first, _)| *first <= position).map_or(usize::MAX, |at| at + 1));
        Ok(all)
    }

    fn fetch(&self, positions: Vec<Position>) -> Result<BTreeMap<Position, Option<Bytes>>> {
        let objects = self.files.get_all(&positions.iter().copied().map(file_name).collect::<Vec<_>>())?;
        Ok(positions.into_iter().zip(objects).collect())
    }

    fn fetch_from(&self, position: Position) -> Result<BTreeMap<Position, Option<Bytes>>> {
        self.fetch(self.list_from(position)?.into_iter().map(|(first, _)| first).collect())
    }

    /// Lists the newest objects, while the manifests are being listed, and says if there are any.
    pub(crate) fn survey(&self) -> Result<bool> {
        let mut seen = 0;
        let listed = self.files.list_until(FOLDER, |_| {
            seen += 1;
            seen == FIRST_PAGE
        })?;
        let mut reading = self.reading.lock();
        reading.listed = listed.iter().filter_map(first).collect();
        Ok(!reading.listed.is_empty())
    }

    /// Fetches the surveyed objects from a position on, while the manifest is being read.
    pub(crate) fn preload(&self, position: Position) -> Result<()> {
        let mut reading = self.reading.lock();
        let mut listed = std::mem::take(&mut reading.listed);
        if let Some(at) = listed.iter().position(|first| *first <= position) {
            listed.truncate(at + 1);
            (reading.ahead, reading.complete) = (self.fetch(listed)?, true);
        }
        Ok(())
    }

    /// Refuses a store that would let two writers both win a position.
    fn probe(&self) -> Result<()> {
        let put = || self.files.put_if_absent(PROBE, Bytes::from_static(b"put-if-absent"));
        if self.files.is_remote() && !self.probed.load(Relaxed) && put()? && put()? {
            let message =
                format!("{} ignores If-None-Match, so commits could overwrite each other", self.files.place);
            return Err(Error::new(
                ErrorKind::Storage,
                message,
                "use a store that supports conditional writes, or open it read-only",
            ));
        }
        self.probed.store(true, Relaxed);
        Ok(())
    }

    /// Gives the object that another writer put at the position, or nothing if ours is there.
    fn put(&self, name: &str, bytes: &Bytes) -> Result<Option<Bytes>> {
        let mut doubt = None;
        for _ in 0..=RESENDS {
            let failure = match self.files.put_if_absent(name, bytes.clone()) {
                Ok(true) => return Ok(None),
                refused => refused.err(),
            };
            // A put that reports a failure may have landed. The object's random id tells ours apart.
            let answered = |error: &Error| {
                error.fact("answered") == Some(&Value::Bool(true)) || error.kind() != ErrorKind::Storage
            };
            match (self.files.get(name), failure) {
                (Ok(Some(found)), _) => {
                    return Ok((Cursor::id_of(&found) != Cursor::id_of(bytes)).then_some(found));
                }
                (Ok(None), Some(failure)) if doubt.is_none() && answered(&failure) => return Err(failure),
                (Err(_), Some(failure)) if doubt.is_none() && !failure.retryable() => return Err(failure),
                (Ok(None), failure) => doubt = failure.or(doubt),
                (Err(failure), _) => {
                    doubt = Some(failure);
                    break;
                }
            }
        }
        Err(doubt.map_or_else(
            || crate::storage::failed(name, "the store reports a conflict, but holds nothing there"),
            |cause| {
                Error::new(
                    ErrorKind::CommitUnknown,
                    format!("the commit may or may not be stored: {}", cause.message()),
                    "read the brain to see whether the write is there",
                )
            },
        ))
    }
}

impl Log for ObjectLog {
    fn may_be_past(&self, _: Position) -> bool {
        self.files.is_remote()
    }

    fn lock(&self) -> Result<()> {
        self.fairness.lock().give_way(&self.files);
        Ok(())
    }

    fn finish(&self) {
        self.fairness.lock().finish(&self.files);
    }

    fn unlock(&self) {}

    fn read(&self, from: Position, _: bool, apply: Apply<'_>) -> Result<Option<String>> {
        let Reading { next, mut ahead, mut complete, .. } = std::mem::take(&mut *self.reading.lock());
        self.reading.lock().next = next;
        if next != Some(from) && !complete {
            (ahead, complete) = (self.fetch_from(from)?, true);
        }
        let mut position = ahead.range(..=from).next_back().map_or(from, |(first, _)| *first);
        // Usually nothing is new. If something is, a few more are tried, and then the log is listed.
        let mut guesses = [1, 8].into_iter().skip(ahead.len());
        loop {
            if !complete && !ahead.contains_key(&position) {
                (ahead, complete) = match guesses.next() {
                    Some(count) => (self.fetch((position..position + count).collect())?, false),
                    None => (self.fetch_from(position)?, true),
                };
            }
            // A listing may miss an object that was put while it ran, and yet show a later one.
            if complete && !ahead.contains_key(&position) && ahead.range(position..).next().is_some() {
                ahead.append(&mut self.fetch(vec![position])?);
            }
            let Some(bytes) = ahead.remove(&position).flatten() else { break };
            if bytes.len() as u64 == STUB_BYTES {
                return Ok(Some(file_name(position)));
            }
            let size = bytes.len() as u64;
            let (mut cursor, first) = (Cursor::open(Source::Memory(bytes), position, size)?, position);
            while let Step::Record(record) = cursor.next(true)? {
                if position >= from {
                    apply(position, &record, &cursor.name)?;
                }
                position += 1;
            }
            if position == first {
                return Err(Error::damage(&cursor.name, "it holds no record"));
            }
        }
        self.reading.lock().next = Some(position);
        Ok((position < from || (complete && ahead.range(position..).next().is_some()))
            .then(|| file_name(position)))
    }

    fn append(&self, position: Position, records: &[Vec<u8>], _: Mode) -> Result<bool> {
        // A position inside an object has no name of its own, so a put there would not be refused.
        if self.reading.lock().next != Some(position) {
            return Ok(false);
        }
        self.probe()?;
        let ((name, bytes), mut fairness) = (super::object(position, records), self.fairness.lock());
        let (winner, plea) = match self.files.is_remote() && fairness.should_look() {
            true => self.files.join(|| self.put(&name, &bytes), || Ok(Plea::read(&self.files)))?,
            false => (self.put(&name, &bytes)?, None),
        };
        let won = winner.is_none();
        fairness.after_put(&self.files, won, plea);
        let mut reading = self.reading.lock();
        if won {
            reading.next = Some(position + records.len() as Position);
        } else {
            reading.ahead.insert(position, winner);
        }
        Ok(won)
    }

    fn rewind(&self) {
        *self.reading.lock() = Reading::default();
    }

    fn publish(&self, _: Position) {}

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Where others write, a used position must stay taken, or a stalled writer could commit there.
    fn forget(&self, position: Position) -> Result<()> {
        if self.files.is_remote() {
            return Ok(());
        }
        self.files.delete_all(
            self.list_from(0)?
                .windows(2)
                .filter(|pair| pair[0].0 <= position)
                .map(|pair| file_name(pair[1].0)),
        )
    }

    fn stub(&self, range: std::ops::Range<Position>, all_before: Position) -> Result<()> {
        let listed = self.list_from(range.start)?;
        let covered = listed.windows(2).filter(|pair| pair[0].0 <= range.end).map(|pair| pair[1]);
        let due: Vec<_> = covered
            .filter(|(first, size)| *size != STUB_BYTES && (*size > LARGE || *first < all_before))
            .map(|(first, _)| file_name(first))
            .collect();
        for names in due.chunks(1024) {
            let heads = self.files.heads(names, STUB_BYTES)?;
            self.files.put_all(&names.iter().cloned().zip(heads).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
