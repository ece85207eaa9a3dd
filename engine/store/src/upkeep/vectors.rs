//! Upkeep of the pool of vectors: merging small sets, dropping what history that was given up
//! alone held, and sorting large sets into partitions. All three are one rewrite.

use std::ops::Range;

use brainlake_sql::{RecordKind, Result, Tiers};

use super::{Job, merge::Choice};
use crate::{
    layer::Staged,
    log::Notice,
    scan::{Scan, Span},
    search::VectorSet,
    snapshot::Snapshot,
    store::Store,
};

impl Store {
    /// The sets that `choose` picks, or else one that lacks its index.
    pub(super) fn sets_due(
        &self,
        snapshot: &Snapshot,
        choose: impl Fn(&Choice) -> Option<Range<usize>>,
    ) -> Option<Range<usize>> {
        let sets = || snapshot.shelf.vectors.entries();
        let choice = Choice {
            weights: sets().map(|set| set.weight()).collect(),
            stale: sets().position(|set| set.horizon < snapshot.horizon()),
            budget: self.layer_budget(),
        };
        choose(&choice).or_else(|| sets().position(|set| set.lacks_index()).map(|at| at..at + 1))
    }

    pub(super) fn stage_sets(&self, choose: impl Fn(&Choice) -> Option<Range<usize>>) -> Result<Job> {
        if self.sets_due(&self.state.read().snapshot(), &choose).is_none() {
            return Ok(None);
        }
        self.read(None, |snapshot| {
            let (begun, Some(run)) = (self.state.read().position, self.sets_due(snapshot, &choose)) else {
                return Ok(None);
            };
            let (sets, horizon) = (&snapshot.shelf.vectors.sets[run], snapshot.horizon());
            let oldest = sets.iter().map(|set| set.entry.horizon).min().unwrap_or(horizon);
            // A later commit brings its own vector, or keeps one that a version in this span has.
            let kept = || {
                let span = Span::kept(horizon, snapshot.generation());
                snapshot.in_use(
                    &Scan::of_tiers(snapshot, RecordKind::Entity, span, Tiers::ALL)?.mask()?,
                    VectorSet::ids(sets)?,
                )
            };
            let kept = (oldest < horizon).then(kept).transpose()?;
            let rows = VectorSet::merged(sets, |id| kept.as_ref().is_none_or(|kept| kept.contains(&id)))?;
            let mut staged = Staged::empty(&self.files, begun, snapshot.generation());
            staged.add_vectors(rows, oldest.max(horizon), true)?;
            let replaced = sets.iter().map(|set| set.entry.bundle.folder.clone()).collect();
            let notice = Notice::Vectors { begun, replaced, sets: staged.sets.clone() };
            Ok(Some((staged, notice)))
        })
    }
}
