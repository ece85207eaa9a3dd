//! Going back to an earlier state by writing it again.

use std::{ops::Range, sync::Arc};

use arrow::array::Array;
use brainlake_sql::{Catalogue, Change, Generation, Map, RecordKind, Result, Stamp, Tiers};
use brainlake_store::{
    Batch, Differences, Draft, Fact, Ledger, Snapshot, Turn, Versions,
    columns::{Block, Column, NONE, slot},
    runtime::{Task, Unit},
};

use super::merge::{join, with_removals};
use crate::{Brain, Point, View, write::settle};

/// Up to so many ids and bytes go through the log, which takes one write where layers take several.
const LOGGED: (usize, usize) = (1024, 1 << 20);
/// The ids in the first layer, from which the size of the others is judged.
const FIRST_STEP: usize = 16_384;

struct Revert<'a> {
    base: &'a Snapshot,
    target: Generation,
    stamp: Stamp,
}

impl Revert<'_> {
    /// The versions that undo some differences.
    fn versions(
        &self,
        kind: RecordKind,
        all: &Differences,
        part: Range<usize>,
        tally: &mut Ledger,
    ) -> Result<Versions> {
        let (newest, count, changes) = (self.base.generation(), part.len(), &all.changes[part.clone()]);
        let wanted = |at: usize| match at.checked_sub(count) {
            None => Some((all.ids.value(part.start + at), newest)),
            Some(at) => (changes[at] != Change::Added).then(|| (all.ids.value(part.start + at), self.target)),
        };
        let places = self.base.locate_each(kind, 2 * count, wanted)?;
        let (block, found) = join(kind, &Block::assemble(0, [], Default::default()), &places, self.base)?;
        let (now, then) = found.split_at(count);
        let those = |rows: &[u32], keep: fn(Change) -> bool| -> Vec<u32> {
            rows.iter().zip(changes).filter(|(_, change)| keep(**change)).map(|(row, _)| *row).collect()
        };
        let alive = [
            (those(now, |change| change != Change::Removed), -1),
            (those(then, |change| change != Change::Added), 1),
        ];
        for (rows, sign) in alive {
            let classes = block.classes(kind, &rows)?;
            classes.into_iter().for_each(|(class, rows)| tally.add(class, sign * rows.len() as i64));
        }
        let mut removals = block.len() as u32..;
        let rows: Vec<u32> =
            then.iter().filter_map(|row| if *row == NONE { removals.next() } else { Some(*row) }).collect();
        let mut restored = with_removals(&block, &those(now, |change| change == Change::Added))?;

        let [born, rev, created] =
            [slot::BORN, slot::REV, slot::CREATED_AT].map(|slot| block.column(slot).map(Column::ints));
        let (born, rev, created) = (born?, rev?, created?);
        let slots = [slot::BORN, slot::ENDS, slot::REV, slot::CHANGE, slot::CREATED_AT, slot::UPDATED_AT];
        let mut columns = slots.map(|_| vec![0; restored.len()]);
        for ((row, now), change) in rows.iter().zip(now.iter().map(|row| *row as usize)).zip(changes) {
            let (undone, revs, created) = match change {
                Change::Added => (Change::Removed, 0, created[now]),
                Change::Updated => (Change::Updated, 1, created[now]),
                Change::Removed => (Change::Added, 1, self.stamp),
            };
            let values = [newest + 1, born[now], rev[now] + revs, undone as i64, created, self.stamp];
            columns.iter_mut().zip(values).for_each(|(column, value)| column[*row as usize] = value);
        }
        slots
            .into_iter()
            .zip(columns)
            .for_each(|(slot, ints)| restored.replace(slot, Column::Int(ints.into())));
        Ok(Versions { block: restored, rows })
    }

    /// The commit for a few differences, unless their records are large.
    fn batch(&self, differences: &[(RecordKind, Differences)], meta: Option<&Map>) -> Result<Option<Batch>> {
        let (mut tally, mut facts) = (Ledger::default(), Vec::new());
        for &(kind, ref all) in differences {
            let Versions { block, rows } = self.versions(kind, all, 0..all.ids.len(), &mut tally)?;
            for row in rows.into_iter().map(|row| row as usize) {
                facts.push(Fact {
                    kind,
                    version: Arc::new(block.version(row)?),
                    ends: block.column(slot::ENDS)?.int(row),
                });
            }
        }
        let (generation, stamp, meta) = (self.base.generation() + 1, self.stamp, meta.cloned());
        let fits = facts.iter().map(|fact| fact.version.fields.size()).sum::<usize>() <= LOGGED.1;
        Ok(fits.then_some(Batch {
            generation,
            stamp,
            meta,
            tally,
            joined: false,
            space: None,
            facts,
            vectors: Vec::new(),
        }))
    }
}

impl Brain {
    /// Restores the state at a point, in one new generation, and gives a view of it. Only the ids that
    /// differ are written, each as its next `rev`. If none does, no generation is made.
    pub fn revert(&self, point: impl Into<Point>, mut meta: Option<Map>) -> Result<View> {
        let point = point.into();
        meta.as_mut().map_or(Ok(()), settle)?;
        Ok(self.view(self.store().write_bulk(|turn| self.attempt_revert(turn, &point, meta.as_ref()))?))
    }

    fn attempt_revert(
        &self,
        turn: &mut Turn<'_>,
        point: &Point,
        meta: Option<&Map>,
    ) -> Result<Option<Generation>> {
        let base = turn.snapshot();
        let (newest, revert) =
            (base.generation(), Revert { base: &base, target: point.resolve(&base)?, stamp: self.stamp()? });
        let differences =
            RecordKind::ALL.map(|kind| Ok((kind, base.diff(kind, revert.target, newest, Tiers::ALL)?)));
        let mut differences = differences.into_iter().collect::<Result<Vec<_>>>()?;
        differences.retain(|(_, all)| !all.ids.is_empty());
        if differences.is_empty() {
            return Ok(Some(newest));
        }
        let count: usize = differences.iter().map(|(_, all)| all.ids.len()).sum();
        if count <= LOGGED.0
            && let Some(batch) = revert.batch(&differences, meta)?
        {
            return Ok(turn.commit(newest, vec![batch])?.then_some(newest + 1));
        }
        if !turn.fold_tail()? {
            return Ok(None);
        }
        let meta = meta.map_or(Column::Absent(1), |meta| Column::repeat(&meta.to_tagged(), 1));
        let mut commit = Some((Column::Int(vec![revert.stamp].into()), meta));
        let (mut tally, mut staged) = (Ledger::default(), Vec::new());
        let task = Task::begin("Reverting", Unit::Rows, Some(count as u64));
        for &(kind, ref all) in &differences {
            let (mut done, mut step) = (0, FIRST_STEP);
            while done < all.ids.len() {
                let part = done..all.ids.len().min(done + step);
                let versions = revert.versions(kind, all, part.clone(), &mut tally)?;
                (done, step) = (
                    part.end,
                    (self.store().layer_budget() / (versions.block.weight() / part.len() + 1)).max(1),
                );
                let commits = commit.take().unwrap_or((Column::Absent(0), Column::Absent(0)));
                staged.push(turn.stage(Draft::of(kind, versions, newest + 1, commits))?);
                task.advance(part.len() as u64);
            }
        }
        let landed =
            turn.commit_load(newest, staged, Some(revert.stamp), None, tally, Catalogue::default())?;
        Ok(landed.then_some(newest + 1))
    }
}
