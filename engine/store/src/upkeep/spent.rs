//! Taking back the space of working state that lies where no merge is due: in a layer whose versions
//! later ones have ended, and then in the sets that hold those versions' vectors.

use std::sync::atomic::Ordering::Relaxed;

use brainlake_sql::{RecordKind, Result};

use super::Job;
use crate::{search::VectorSet, snapshot::Snapshot, store::Store};

/// How much must be spent for a rewrite.
#[derive(Clone, Copy)]
pub(super) enum Spent {
    /// So each byte that comes back costs at most three that are written again.
    Quarter,
    Any,
}

impl Spent {
    fn suffices(self, spent: usize, all: usize) -> bool {
        spent > 0 && (matches!(self, Self::Any) || 4 * spent >= all)
    }
}

impl Store {
    fn spent_layer(&self, snapshot: &Snapshot, least: Spent) -> Result<Option<usize>> {
        let layers = &snapshot.shelf.layers;
        let weight = |run: usize| layers[run].entry.weight;
        let shares = snapshot.segments(RecordKind::Entity).filter_map(|(run, segment)| {
            let share = segment.entry.working.filter(|share| least.suffices(share.weight, weight(run)))?;
            Some((run, share))
        });
        let shares: Vec<_> = shares.collect();
        if shares.is_empty() {
            return Ok(None);
        }
        let (viewed, mut spent) = (self.viewed(snapshot.generation()), vec![0; layers.len() + 1]);
        snapshot.spent(&viewed, snapshot.generation())?.into_iter().for_each(|place| spent[place.run()] += 1);
        let mut due = shares
            .into_iter()
            .filter(|(run, share)| least.suffices(share.weight / share.rows * spent[*run], weight(*run)));
        Ok(due.next().map(|(run, _)| run))
    }

    fn stage_spent_set(&self, snapshot: &Snapshot, least: Spent) -> Result<Job> {
        let (begun, sets) = (self.state.read().position, &snapshot.shelf.vectors.sets);
        if sets.is_empty() {
            return Ok(None);
        }
        let used = snapshot.vectors_kept(sets)?;
        for set in sets.chunks(1) {
            let spent = VectorSet::ids(set)?.difference(&used).count();
            if least.suffices(spent, set[0].entry.rows) {
                return self.rewrite_sets(snapshot, set, Some(&used), begun);
            }
        }
        Ok(None)
    }

    pub(super) fn stage_spent(&self, least: Spent) -> Result<Job> {
        if !self.state.read().shelf.working {
            return Ok(None);
        }
        self.read(None, |snapshot| {
            if let Some(run) = self.spent_layer(snapshot, least)? {
                return self.rewrite(snapshot, run..run + 1);
            }
            // Finding unused vectors reads every version's hash, so it waits until there can be some.
            if !self.upkeep.has_shed.load(Relaxed) && !matches!(least, Spent::Any) {
                return Ok(None);
            }
            let job = self.stage_spent_set(snapshot, least)?;
            self.upkeep.has_shed.store(job.is_some(), Relaxed);
            Ok(job)
        })
    }
}
