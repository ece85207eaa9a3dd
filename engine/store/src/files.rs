//! All I/O but the local log's: object_store, behind blocking calls, counters and our errors.

use std::{
    fmt::Display,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use brainlake_sql::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, path::Path};

use crate::{cache::Cache, runtime};

/// What a handle has asked of storage since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoStats {
    pub requests: u64,
    pub bytes_read: u64,
}

pub(crate) struct Files {
    store: Arc<dyn ObjectStore>,
    /// Whether the store's futures need a runtime to drive them.
    remote: bool,
    pub cache: Cache,
    requests: AtomicU64,
    bytes_read: AtomicU64,
}

/// A failure of the storage itself, as opposed to damage.
pub(crate) fn failed(path: impl Display, cause: impl Display) -> Error {
    let message = format!("storage failed on {path}: {cause}");
    Error::new(ErrorKind::Storage, message, "check access and free space, then try again")
        .with("file", path.to_string())
        .transient()
}

impl Files {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, remote: bool, cache: Cache) -> Self {
        Self { store, remote, cache, requests: 0.into(), bytes_read: 0.into() }
    }

    pub(crate) fn count(&self, bytes: usize) {
        self.requests.fetch_add(1, Relaxed);
        self.bytes_read.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn stats(&self) -> IoStats {
        IoStats { requests: self.requests.load(Relaxed), bytes_read: self.bytes_read.load(Relaxed) }
    }

    /// Gives `None` where the file is missing or, for a put, already there.
    fn call<T>(
        &self,
        path: &str,
        request: impl AsyncFnOnce(&Path) -> object_store::Result<T>,
    ) -> Result<Option<T>> {
        self.count(0);
        let outcome = async {
            match request(&Path::from(path)).await {
                Ok(value) => Ok(Some(value)),
                Err(object_store::Error::NotFound { .. } | object_store::Error::AlreadyExists { .. }) => {
                    Ok(None)
                }
                Err(cause) => Err(failed(path, cause)),
            }
        };
        if self.remote { runtime::block_on_tasks(outcome) } else { runtime::block_on(outcome) }
    }

    pub(crate) fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let bytes = self.call(path, async |path| self.store.get(path).await?.bytes().await)?;
        self.bytes_read.fetch_add(bytes.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
        Ok(bytes)
    }

    /// Reads parts of a file that the manifest lists as `size` bytes long.
    pub(crate) fn ranges(&self, path: &str, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.bytes_read.fetch_add(ranges.iter().map(|range| range.end - range.start).sum(), Relaxed);
        match self.call(path, async |path| self.store.get_ranges(path, ranges).await) {
            Ok(parts) => parts.ok_or_else(|| Error::damage(path, "it is missing")),
            Err(error) => match self.call(path, async |path| self.store.head(path).await) {
                Ok(Some(found)) if found.size != size => {
                    Err(Error::damage(path, format!("it has {} bytes, not {size}", found.size)))
                }
                _ => Err(error),
            },
        }
    }

    /// Writes a whole file, durably.
    pub(crate) fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.call(path, async |path| self.store.put(path, bytes.into()).await)?
            .map(drop)
            .ok_or_else(|| failed(path, "its folder is gone"))
    }

    /// Writes a file unless it exists, and says whether it did.
    pub(crate) fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<bool> {
        Ok(self
            .call(path, async |path| self.store.put_opts(path, bytes.into(), PutMode::Create.into()).await)?
            .is_some())
    }

    pub(crate) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self
            .call(folder, async |folder| self.store.list(Some(folder)).try_collect().await)?
            .unwrap_or_default())
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.call(path, async |path| self.store.delete(path).await).map(drop)
    }
}
