//! Rebuilding indexes. Each is a job like any other: new files beside the old, and one log record
//! that swaps them in. None reads the file that it replaces.

use std::sync::Arc;

use brainlake_sql::{RecordKind, Result};

use super::{DUE, Job};
use crate::{
    health::{Family, unless_damaged},
    layer::Staged,
    log::Notice,
    runtime::interrupt,
    snapshot::Snapshot,
    store::Store,
};

impl Store {
    /// Runs a job, and says whether it ran. One whose data is damaged is passed over.
    fn run_rebuild(&self, stage: impl Fn(&Snapshot, u64) -> Result<Job>) -> Result<bool> {
        let stage = |snapshot: &Snapshot| {
            let begun = self.state.read().position;
            let job = interrupt::check_now().and_then(|()| stage(snapshot, begun))?;
            interrupt::check_now().map(|()| job)
        };
        Ok(unless_damaged(self.run(|| self.read(None, stage)))? == Some(true))
    }

    fn rebuild_segment(&self, name: &str, kind: RecordKind, families: &[Family]) -> Result<bool> {
        self.run_rebuild(|snapshot, begun| {
            // A compaction that has replaced the layer meanwhile has made new indexes too.
            let layer = snapshot.shelf.layers.iter().find(|layer| layer.entry.name == name);
            let Some((layer, segment)) = layer.and_then(|layer| Some((layer, layer.segment(kind)?))) else {
                return Ok(None);
            };
            let (staged, indexes) = segment.reindex((&layer.entry, kind), families, begun)?;
            Ok(Some((
                staged,
                Notice::Reindex { begun, layer: name.into(), kind, indexes: Box::new(indexes) },
            )))
        })
    }

    fn rebuild_set(&self, folder: &str) -> Result<bool> {
        self.run_rebuild(|snapshot, begun| {
            let sets = &snapshot.shelf.vectors.sets;
            let Some(set) = sets.iter().find(|set| set.entry.bundle.folder == folder) else {
                return Ok(None);
            };
            let mut staged = Staged::empty(&self.files, begun, snapshot.generation());
            staged.add_vectors(set.read_unaided()?, set.entry.horizon, true)?;
            let notice = Notice::Vectors { begun, replaced: vec![folder.into()], sets: staged.sets.clone() };
            Ok(Some((staged, notice)))
        })
    }

    /// Rebuilds the indexes that have a file whose path is `wanted`, and gives their families.
    pub(crate) fn rebuild(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Family>> {
        let (shelf, mut rebuilt) = (Arc::clone(&self.state.read().shelf), Vec::new());
        for layer in &shelf.layers {
            for kind in RecordKind::ALL {
                let files = layer.segment(kind).into_iter().flat_map(|segment| segment.entry.files());
                let families: Vec<_> = files
                    .filter(|file| wanted(&file.path))
                    .filter_map(|file| Family::of(&file.path))
                    .collect();
                if !families.is_empty() && self.rebuild_segment(&layer.entry.name, kind, &families)? {
                    rebuilt.extend(families);
                }
            }
        }
        for set in shelf.vectors.entries().filter(|set| set.bundle.files().any(|file| wanted(&file.path))) {
            rebuilt.extend(self.rebuild_set(&set.bundle.folder)?.then_some(Family::Vector));
        }
        // Last, since counting needs the touch index.
        for (name, _) in shelf.declared.saved.iter().filter(|(_, saved)| wanted(&saved.file.path)) {
            rebuilt.extend(self.recount_tally(name)?.then_some(Family::Aggregate));
        }
        if !rebuilt.is_empty() {
            interrupt::check_now().and_then(|()| self.record())?;
            // The damage may have been what held it up.
            if self.upkeep.failure().is_some() {
                unless_damaged(self.upkeep.wait().and_then(|()| self.tend(DUE)))?;
            }
        }
        Ok(Family::DERIVED.into_iter().filter(|family| rebuilt.contains(family)).collect())
    }
}
