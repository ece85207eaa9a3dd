//! What upkeep has yet to do.

use serde::Serialize;

use super::{DUE, merge::Choice};
use crate::store::Store;

/// The checkpoints and compaction that are owed. Writers pay by themselves.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpkeepDebt {
    /// The commits that are only in the log, which every open reads.
    pub tail_commits: usize,
    /// The versions that they hold.
    pub tail_versions: usize,
    /// Whether that is enough for a checkpoint.
    pub checkpoint_due: bool,
    /// How many layers of files there are.
    pub layers: usize,
    /// Whether layers or sets of vectors are due to be rewritten.
    pub compaction_due: bool,
    /// The vectors in large sets that approximate search has no index for yet.
    pub unindexed_vectors: usize,
    /// Whether this handle's background thread is at work.
    pub running: bool,
    /// Why this handle's last upkeep failed.
    pub last_error: Option<String>,
}

impl Store {
    pub(crate) fn upkeep_debt(&self) -> UpkeepDebt {
        let snapshot = self.state.read().snapshot();
        let shelf = &snapshot.shelf;
        UpkeepDebt {
            tail_commits: (snapshot.generation - shelf.tail.after) as usize,
            tail_versions: shelf.tail.size().facts,
            checkpoint_due: self.tail_exceeds(DUE),
            layers: shelf.layers.len(),
            compaction_due: self.layers_to_merge(&snapshot).due().is_some()
                || self.sets_due(&snapshot, Choice::due).is_some(),
            unindexed_vectors: shelf
                .vectors
                .entries()
                .filter(|set| set.lacks_index())
                .map(|set| set.rows)
                .sum(),
            running: self.upkeep.is_running(),
            last_error: self.upkeep.failure().as_ref().map(ToString::to_string),
        }
    }
}
