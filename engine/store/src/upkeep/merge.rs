//! Compaction: which layers to merge, and what the merged one holds.

use std::ops::Range;

use brainlake_sql::{Generation, RecordKind, Result};

use crate::{
    columns::{Block, Column, slot},
    layer::{Draft, Versions},
    runtime,
    scan::{Runs, Span},
    snapshot::Snapshot,
};

/// The fewest layers that are worth merging.
const FAN_IN: usize = 4;

/// What a compaction may choose from: layers, or sets of vectors.
pub(super) struct Choice {
    pub weights: Vec<usize>,
    /// The oldest that still holds history which has been given up.
    pub stale: Option<usize>,
    pub budget: usize,
}

impl Choice {
    /// The first stretch of at least `least` layers that fits a budget, made as long as it can be.
    fn first_run(&self, budget: usize, least: usize) -> Option<Range<usize>> {
        let reach = |first: usize| {
            let mut left = Some(budget);
            self.weights[first..]
                .iter()
                .take_while(|weight| {
                    left = left.and_then(|left| left.checked_sub(**weight));
                    left.is_some()
                })
                .count()
        };
        (0..self.weights.len()).map(|first| first..first + reach(first)).find(|run| run.len() >= least)
    }

    /// The newest layers, once together they outweigh the oldest of them. Each merge at least
    /// doubles that one, so the number of layers, and of times a row is rewritten, is logarithmic.
    pub(super) fn due(&self) -> Option<Range<usize>> {
        let count = self.weights.len();
        let outweighed = |first: &usize| {
            let (own, newer) = (self.weights[*first], self.weights[first + 1..].iter().sum::<usize>());
            own <= newer && own + newer <= self.budget
        };
        // Small layers that a large one has cut off from the newest.
        let stranded = || {
            self.first_run(self.budget / 2, FAN_IN)
                .filter(|run| self.weights.get(run.end).is_some_and(|next| *next > self.budget / 4))
        };
        let newest = || (0..count.saturating_sub(FAN_IN - 1)).find(outweighed).map(|first| first..count);
        self.stale.map(|at| at..at + 1).or_else(newest).or_else(stranded)
    }

    /// Any layers that fit together.
    pub(super) fn any(&self) -> Option<Range<usize>> {
        self.first_run(self.budget, 2)
    }
}

/// How far a merge may drop history. A version also records the end of the one before it, so it must
/// stay until the earlier layers have dropped that one.
pub(super) fn horizon_for(snapshot: &Snapshot, run: &Range<usize>) -> Generation {
    let blocked =
        snapshot.shelf.layers[..run.start].iter().any(|layer| layer.entry.is_stale(snapshot.horizon()));
    if blocked { 0 } else { snapshot.horizon() }
}

/// The content of some neighbouring layers as one, without what ended at or before `horizon`.
pub(super) fn merged(snapshot: &Snapshot, run: Range<usize>, horizon: Generation) -> Result<Draft> {
    let layers = &snapshot.shelf.layers[run.clone()];
    let versions = |kind: RecordKind| -> Result<Option<Versions>> {
        let (runs, mut pages) = (Runs::new(&snapshot.clone().at(horizon), kind)?, Vec::new());
        for (at, segment) in snapshot.segments(kind).filter(|(at, _)| run.contains(at)) {
            let whole = segment.read_whole()?;
            let stale = snapshot.shelf.layers[at].entry.is_stale(horizon);
            let kept = |page: usize| {
                whole[page].take(
                    &runs.select(at, page, Span::kept(horizon, Generation::MAX))?,
                    (0..whole[page].layout().slots()).filter(|slot| whole[page].has(*slot)),
                )
            };
            pages.extend(if stale { runtime::map(whole.len(), kept)? } else { whole });
        }
        let block = Block::concat(&std::mem::take(&mut pages))?;
        let born = block.column(slot::BORN)?.ints();
        let mut rows: Vec<u32> = (0..block.len() as u32).collect();
        rows.sort_by_key(|row| born[*row as usize]);
        Ok((!rows.is_empty()).then_some(Versions { block, rows }))
    };
    let (mut stamps, mut meta) = (Vec::new(), Vec::new());
    for time in layers.iter().filter_map(|layer| layer.time.as_ref()) {
        for page in time.read_whole()? {
            // Stamps stay, to tell an instant that was given up from one before the first commit.
            let gone = (horizon - page.first).clamp(0, page.stamps.len() as i64) as usize;
            stamps.push(page.stamps.clone());
            meta.extend([Column::Absent(gone), page.meta.slice(&(gone..page.stamps.len()))]);
        }
    }
    let through = layers.last().map_or(0, |layer| layer.entry.through);
    let (entities, relations) = (versions(RecordKind::Entity)?, versions(RecordKind::Relation)?);
    Ok(Draft { entities, relations, through, stamps: Column::concat(&stamps)?, meta: Column::concat(&meta)? })
}
