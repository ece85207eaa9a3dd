//! Upkeep of the pool of vectors: merging small sets, dropping what history that was given up
//! alone held, and sorting large sets into partitions. All three are one rewrite.

use std::{ops::Range, sync::Arc};

use brainlake_sql::{RecordKind, Result, Tiers};
use hashbrown::HashSet;

use super::{Job, merge::Choice};
use crate::{
    layer::Staged,
    log::{Notice, Position},
    scan::{Scan, Span},
    search::{VectorId, VectorSet},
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
            let sets = &snapshot.shelf.vectors.sets[run];
            let is_stale = sets.iter().any(|set| set.entry.horizon < snapshot.horizon());
            let kept = is_stale.then(|| snapshot.vectors_kept(sets)).transpose()?;
            self.rewrite_sets(snapshot, sets, kept.as_ref(), begun)
        })
    }

    /// Writes some neighbouring sets as one, with all their vectors or those that are `kept`.
    pub(super) fn rewrite_sets(
        &self,
        snapshot: &Snapshot,
        sets: &[Arc<VectorSet>],
        kept: Option<&HashSet<VectorId>>,
        begun: Position,
    ) -> Result<Job> {
        let oldest = sets.iter().map(|set| set.entry.horizon).min().unwrap_or(0);
        let rows = VectorSet::merged(sets, |id| kept.is_none_or(|kept| kept.contains(&id)))?;
        let mut staged = Staged::empty(&self.files, begun, snapshot.generation());
        staged.add_vectors(rows, oldest.max(snapshot.horizon()), true)?;
        let replaced = sets.iter().map(|set| set.entry.bundle.folder.clone()).collect();
        let notice = Notice::Vectors { begun, replaced, sets: staged.sets.clone() };
        Ok(Some((staged, notice)))
    }
}

impl Snapshot {
    /// The vectors of some sets that must stay. A later commit brings its own vector, or keeps one of these.
    pub(super) fn vectors_kept(&self, sets: &[Arc<VectorSet>]) -> Result<HashSet<VectorId>> {
        let span = Span::kept(self.horizon(), self.generation());
        self.in_use(
            &Scan::of_tiers(self, RecordKind::Entity, span, Tiers::ALL)?.mask()?,
            VectorSet::ids(sets)?,
        )
    }
}
