//! Keeps a snapshot's files from being swept, for a reader that cannot start again on newer ones.
//!
//! The store's own sweeps always know of its leases. On local disk every process's do, by a shared
//! lock on the first file of each layer, which a killed reader leaves no trace of.

use std::{
    collections::HashSet,
    fs::{File, TryLockError},
    sync::{Arc, Weak},
};

use brainlake_sql::{Error, ErrorKind};

use crate::{
    snapshot::{Shelf, Snapshot},
    storage::Place,
    store::Store,
};

pub struct Lease {
    store: Arc<Store>,
    /// The store has a weak reference to this.
    _shelf: Arc<Shelf>,
    _locks: Vec<File>,
}

impl Lease {
    /// Tells a file that was swept in spite of the lease from one that is damaged.
    pub fn explain(&self, error: Error) -> Error {
        let is_replaced =
            || self.store.generation().is_ok() && self.store.state.read().shelf.has_replaced(&error);
        if error.kind() != ErrorKind::StoreUnreadable || !is_replaced() {
            return error;
        }
        let help = "run the query again, or open the brain's writers with a longer grace";
        Error::new(
            ErrorKind::Storage,
            "another writer replaced and deleted files that the query was reading",
            help,
        )
        .transient()
    }
}

/// A file's name holds its layer's: a position and a random number. In an index that was rebuilt,
/// its job's name comes first.
fn layer_of(path: &str) -> Vec<&str> {
    let parts: Vec<&str> = path.rsplit('/').next().unwrap_or_default().split(['-', '.']).collect();
    let position = parts.iter().rposition(|part| part.len() == 20).unwrap_or(0);
    parts.into_iter().skip(position).take(2).collect()
}

impl Store {
    fn open_local(&self, path: &str) -> Option<File> {
        if let Place::Folder(root) = self.place() { File::open(root.join(path)).ok() } else { None }
    }

    pub fn lease(self: &Arc<Self>, snapshot: &Snapshot) -> Lease {
        let shelf = Arc::new(Shelf::clone(&snapshot.shelf));
        let firsts =
            shelf.layers.iter().filter_map(|layer| self.open_local(&layer.entry.files().next()?.path));
        let locks = firsts.filter(|file| file.try_lock_shared().is_ok()).collect();
        let mut leases = self.upkeep.leases.lock();
        leases.retain(|lease| lease.strong_count() > 0);
        leases.push(Arc::downgrade(&shelf));
        Lease { store: Arc::clone(self), _shelf: shelf, _locks: locks }
    }

    /// Those of some files whose layers no lease holds.
    pub(crate) fn unleased<'a>(&self, paths: &'a [String]) -> Vec<&'a String> {
        let shelves: Vec<_> = self.upkeep.leases.lock().iter().filter_map(Weak::upgrade).collect();
        let own = shelves.iter().flat_map(|shelf| &shelf.layers).map(|layer| &layer.entry.name);
        let is_locked = |path: &&String| {
            self.open_local(path).is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
        };
        // An index that a repair replaced is held by the lock on its segment, which is still in use.
        let (shelf, layers): (_, HashSet<_>) =
            (Arc::clone(&self.state.read().shelf), paths.iter().map(|path| layer_of(path)).collect());
        let firsts = shelf.layers.iter().filter_map(|layer| Some(&layer.entry.files().next()?.path));
        let locked =
            paths.iter().chain(firsts.filter(|path| layers.contains(&layer_of(path)))).filter(is_locked);
        let held: HashSet<_> = own.chain(locked).map(|name| layer_of(name)).collect();
        paths.iter().filter(|path| !held.contains(&layer_of(path))).collect()
    }
}
