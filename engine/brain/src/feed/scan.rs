//! `scan_facts`: every generation of a window, in batches.

use std::sync::Arc;

use brainlake_sql::{Arguments, Error, Generation, RecordKind, Result, Tiers};
use brainlake_store::Fetched;

use super::{
    Cursor, Fact, FactOptions, Wanted,
    fact::{Images, Ops},
};
use crate::{Reader, Table};

/// The arguments of [`Reader::scan_facts`].
#[derive(Clone, Debug, Default)]
pub struct ScanFacts {
    /// The first generation to give. By default 1.
    pub from_generation: Option<Generation>,
    /// The last. By default, and at most, the newest.
    pub to_generation: Option<Generation>,
    /// The most facts in a batch. By default 256.
    pub batch_size: Option<usize>,
    /// What each fact holds.
    pub options: FactOptions,
}

impl ScanFacts {
    /// Takes the arguments of the same names, and those of [`FactOptions::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            from_generation: given.int("from_generation")?,
            to_generation: given.int("to_generation")?,
            batch_size: given.count("batch_size")?,
            options: FactOptions::parse(given)?,
        })
    }

    fn check(&self) -> Result<()> {
        let (from, to) = (self.from_generation, self.to_generation);
        if let Some(negative) = from.into_iter().chain(to).find(|generation| *generation < 0) {
            return Err(Error::argument(format!("there is no generation {negative}"), "give 0 or more"));
        }
        if self.batch_size == Some(0) {
            return Err(Error::argument("batch_size cannot be 0", "give 1 or more"));
        }
        Ok(())
    }
}

/// The facts of some consecutive generations.
pub struct FactBatch {
    /// At least one, in order.
    pub facts: Vec<Fact>,
    /// Each kind's table with no rows.
    blank: Arc<[Table; 2]>,
}

impl FactBatch {
    /// A row for each op of a kind, in order. The columns are those of a version table, but for its
    /// ends, and are the same in all the batches of a scan.
    pub fn to_table(&self, kind: RecordKind) -> Result<Table> {
        let (at, mut table) = (kind as usize, self.blank[kind as usize].clone());
        let share_images = |a: &Fact, b: &Fact| matches!((&a.ops, &b.ops), (Ops::Held(a, _), Ops::Held(b, _)) if Arc::ptr_eq(a, b));
        for facts in self.facts.chunk_by(share_images) {
            match (&facts[0].ops, &facts[facts.len() - 1].ops) {
                (Ops::Held(images, first), Ops::Held(_, last)) => {
                    table.batches.extend(images[at].slice(first[at].start..last[at].end)?.batches)
                }
                (Ops::Large(large), _) | (_, Ops::Large(large)) => table.batches.extend(large.batches(kind)?),
            }
        }
        Ok(table)
    }
}

/// The batches of a scan. After an error it stays where it was, and never skips a generation.
pub struct FactScan {
    cursor: Cursor,
    last: Generation,
    batch_size: usize,
    blank: Arc<[Table; 2]>,
}

impl FactScan {
    /// The last generation that it will give.
    pub fn to_generation(&self) -> Generation {
        self.last
    }

    fn next_batch(&mut self) -> Result<Option<FactBatch>> {
        let (cursor, mut facts) = (&mut self.cursor, Vec::new());
        // No more than two stretches, whatever the batch's size, which bounds its memory.
        for _ in 0..2 {
            match (facts.len() < self.batch_size).then(|| cursor.fill(self.last)) {
                Some(Err(error)) if facts.is_empty() || error.kind() == crate::ErrorKind::Interrupted => {
                    facts.into_iter().rev().for_each(|fact| cursor.ready.push_front(fact));
                    return Err(error);
                }
                // What came before a fault is given first, and the next call meets it again.
                _ => {
                    facts.extend(cursor.ready.drain(..cursor.ready.len().min(self.batch_size - facts.len())))
                }
            }
        }
        Ok((!facts.is_empty()).then(|| FactBatch { facts, blank: Arc::clone(&self.blank) }))
    }
}

impl Iterator for FactScan {
    type Item = Result<FactBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

impl Reader {
    /// Every generation of a window, in order, with what it wrote in any tier. One that wrote only
    /// working state, or only other kinds, has no ops. The window ends at the newest generation of this
    /// call, and is refused if it begins behind the horizon.
    pub fn scan_facts(&self, scan: &ScanFacts) -> Result<FactScan> {
        scan.check()?;
        self.read(|snapshot| {
            let first = scan.from_generation.unwrap_or(1).max(1);
            let last = scan.to_generation.unwrap_or(Generation::MAX).min(snapshot.generation());
            (first <= last).then(|| snapshot.check_kept(first)).transpose()?;
            let wanted = Wanted::of(&scan.options, snapshot, Some(last))?;
            let cursor = Cursor::new(self, first - 1, &scan.options, Tiers::ALL, wanted);
            let [entities, relations] = RecordKind::ALL.map(|kind| {
                let none = (Fetched::from_versions(Vec::new()), Vec::new());
                Images::new(snapshot, kind, none, &cursor.wanted[kind as usize])?.slice(0..0)
            });
            let (blank, batch_size) = (Arc::new([entities?, relations?]), scan.batch_size.unwrap_or(256));
            Ok(FactScan { cursor, last, batch_size, blank })
        })
    }
}
