//! The files of a job, from when they are written until the log says whether they are in use.

use std::sync::Arc;

use brainlake_sql::{ErrorKind, Generation, Result};

use super::LayerEntry;
use crate::{
    log::Position,
    runtime::{interrupt, world},
    search::{Rows, SetEntry, Space, VectorId},
    storage::Files,
};

/// A layer, and any sets of vectors, written but not committed. Dropping it deletes their files.
pub struct Staged {
    pub(crate) entry: LayerEntry,
    pub(crate) sets: Vec<SetEntry>,
    /// The brain's space from then on, if these sets change it.
    pub(crate) space: Option<Space>,
    /// The vectors that the layer's versions have.
    pub(crate) refers_to: Vec<VectorId>,
    files: Arc<Files>,
    /// Every file that was begun, which the entries list only once all are written.
    pub(crate) paths: Vec<String>,
    pub(crate) begun: Position,
    kept: bool,
}

/// A name that starts with the log position at which its job began.
fn unique_name(begun: Position) -> String {
    format!("{begun:020}-{:016x}", world::random())
}

impl Staged {
    pub(crate) fn empty(files: &Arc<Files>, begun: Position, through: Generation) -> Self {
        let entry = LayerEntry {
            name: unique_name(begun),
            through,
            weight: 0,
            horizon: 0,
            entities: None,
            relations: None,
            time: None,
        };
        Self {
            entry,
            sets: Vec::new(),
            space: None,
            refers_to: Vec::new(),
            files: Arc::clone(files),
            paths: Vec::new(),
            begun,
            kept: false,
        }
    }

    /// Writes a set of vectors, unless there are none. See [`Rows::encode`].
    pub(crate) fn add_vectors(&mut self, rows: Rows, horizon: Generation, indexed: bool) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (entry, files) = rows.encode(&unique_name(self.begun), horizon, indexed)?;
        self.paths.extend(files.iter().map(|(path, _)| path.clone()));
        self.files.put_all(&files).map(|()| self.sets.push(entry))
    }

    /// Keeps the files if the outcome of their commit means that the log may point to them.
    pub(crate) fn settle(&mut self, outcome: &Result<bool>) {
        self.kept =
            outcome.as_ref().map_or_else(|error| error.kind() != ErrorKind::Interrupted, |landed| *landed);
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // What cannot be deleted now is left to the next sweep.
        if !self.kept {
            drop(interrupt::tidying(|| self.files.delete_all(&self.paths)));
        }
    }
}
