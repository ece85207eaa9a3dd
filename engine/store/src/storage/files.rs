//! All I/O but the local log's: object_store, behind blocking calls, counters and our errors.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use brainlake_sql::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload, path::Path};
use parking_lot::Mutex;

use super::{Place, cache::Cache, disk_cache::DiskCache, findings::Findings, folders::Anchored, wire::Doubt};
use crate::{health::Counters, runtime};

/// How many requests may be under way at once.
const PARALLEL: usize = 128;

/// What a handle has asked of storage since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoStats {
    pub requests: u64,
    pub bytes_read: u64,
}

pub(crate) struct Listed {
    /// Relative to the brain.
    pub path: String,
    pub size: u64,
    pub written: SystemTime,
    pub is_folder: bool,
}

impl Listed {
    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub(crate) struct Files {
    pub place: Place,
    /// With the process that made it. A fork must not share its connections.
    store: Mutex<(u32, Arc<dyn ObjectStore>)>,
    pub cache: Cache,
    pub(super) disk_cache: Option<DiskCache>,
    pub findings: Findings,
    pub(super) anchored: Anchored,
    pub counters: Counters,
    requests: AtomicU64,
    bytes_read: AtomicU64,
}

/// A failure of the storage itself, as opposed to damage.
pub(crate) fn failed(path: impl Display, cause: impl Display) -> Error {
    let message = format!("storage failed on {path}: {cause}");
    Error::new(ErrorKind::Storage, message, "check the connection, access and free space, then try again")
        .with("file", path.to_string())
        .transient()
}

fn has_vanished(error: &object_store::Error) -> bool {
    std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

impl Files {
    /// It shares the connections of the files `beside` it, if those are in the same bucket.
    pub(super) fn new(
        place: &Place,
        cache: Cache,
        disk_cache: Option<DiskCache>,
        beside: Option<&Self>,
    ) -> Result<Arc<Self>> {
        let shares = |other: &&Self| matches!((place, &other.place), (Place::Bucket(a), Place::Bucket(b)) if a.shares_bucket_with(b));
        let store = Mutex::new((
            std::process::id(),
            beside.filter(shares).map_or_else(|| place.connect(), Self::store)?,
        ));
        Ok(Arc::new(Self {
            place: place.clone(),
            store,
            cache,
            disk_cache,
            findings: Findings::default(),
            anchored: Anchored::default(),
            counters: Counters::default(),
            requests: 0.into(),
            bytes_read: 0.into(),
        }))
    }

    /// Whether a request takes long enough that its number of round trips is what counts.
    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.place, Place::Bucket(_) | Place::Store(_))
    }

    pub(super) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        let mut store = self.store.lock();
        if matches!(self.place, Place::Bucket(_)) && store.0 != std::process::id() {
            std::mem::forget(std::mem::replace(&mut *store, (std::process::id(), self.place.connect()?)));
        }
        Ok(Arc::clone(&store.1))
    }

    pub(super) fn locate(&self, path: &str) -> Path {
        let prefix =
            if let Place::Bucket(bucket) = &self.place { bucket.prefix.clone() } else { Path::default() };
        prefix.parts().chain(Path::from(path).parts()).collect()
    }

    pub(crate) fn count(&self, requests: u64, bytes: usize) {
        self.requests.fetch_add(requests, Relaxed);
        self.bytes_read.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn stats(&self) -> IoStats {
        IoStats { requests: self.requests.load(Relaxed), bytes_read: self.bytes_read.load(Relaxed) }
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.is_remote() { runtime::block_on_io(work) } else { runtime::block_on(work) }
    }

    /// Runs requests together, and gives their results in order.
    pub(super) fn wait_all<T>(
        &self,
        requests: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
    ) -> Result<Vec<T>> {
        self.wait(stream::iter(requests).buffered(PARALLEL).try_collect())
    }

    /// Runs two jobs, at the same time where they would wait on the network.
    pub(crate) fn join<A, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A>,
        second: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if self.is_remote() { runtime::join(first, second) } else { Ok((first()?, second()?)) }
    }

    /// Gives `None` where the file is missing or, for a put, already there.
    pub(super) async fn request<T>(
        &self,
        path: &str,
        send: impl AsyncFnOnce(&dyn ObjectStore, &Path) -> object_store::Result<T>,
    ) -> Result<Option<T>> {
        self.count(1, 0);
        match (send(&*self.store()?, &self.locate(path)).await, &self.place) {
            (Ok(value), _) => Ok(Some(value)),
            (Err(cause), Place::Bucket(bucket)) => bucket.explain(path, &cause).map_or(Ok(None), Err),
            (Err(object_store::Error::NotFound { .. } | object_store::Error::AlreadyExists { .. }), _) => {
                Ok(None)
            }
            (Err(cause), _) => Err(failed(path, cause)),
        }
    }

    /// Whole files, each `None` if it is missing.
    pub(crate) fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Bytes>>> {
        let found = self.wait_all(
            paths
                .iter()
                .map(|path| self.request(path, async |store, path| store.get(path).await?.bytes().await)),
        )?;
        self.count(0, found.iter().flatten().map(Bytes::len).sum());
        Ok(found)
    }

    /// The first bytes of some files.
    pub(crate) fn heads(&self, paths: &[String], length: u64) -> Result<Vec<Bytes>> {
        let head = async |path: &String| {
            self.request(path, async |store, path| store.get_range(path, 0..length).await)
                .await?
                .ok_or_else(|| Error::damage(path, "it is missing"))
        };
        self.wait_all(paths.iter().map(head))
    }

    pub(crate) fn get(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.get_all(&[path.into()])?.pop().flatten())
    }

    pub(super) async fn put_whole(&self, path: &str, bytes: PutPayload) -> Result<()> {
        // On a disk, writers of one path take turns at one temporary name, and a failed one deletes it.
        let put = async |store: &dyn ObjectStore, path: &Path| match store.put(path, bytes.clone()).await {
            Err(cause) if has_vanished(&cause) => store.put(path, bytes).await,
            done => done,
        };
        self.request(path, put).await?.ok_or_else(|| failed(path, "its folder is gone"))?;
        self.anchor(path)
    }

    /// Writes whole files, durably.
    pub(crate) fn put_all(&self, files: &[(String, Bytes)]) -> Result<()> {
        self.wait_all(files.iter().map(|(path, bytes)| self.put_any(path, bytes.clone().into()))).map(drop)
    }

    pub(crate) fn put(&self, path: &str, bytes: PutPayload) -> Result<()> {
        self.wait(self.put_any(path, bytes))
    }

    /// Writes a file unless it exists, and says whether it did.
    pub(crate) fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let (mut options, doubt) = (PutOptions::from(PutMode::Create), Doubt::default());
        options.extensions.insert(doubt.clone());
        let put = self.request(path, async |store, path| store.put_opts(path, bytes.into(), options).await);
        self.wait(put).map(|done| done.is_some()).map_err(|error| match error.kind() {
            // The answer to a later attempt says nothing of an earlier one.
            ErrorKind::Storage if doubt.is_set() => {
                Error::new(ErrorKind::Storage, error.message(), error.help()).with("file", path).transient()
            }
            _ => error,
        })
    }

    /// A folder's files in order of name, at least as far as the first that is `enough`.
    pub(crate) fn list_until(
        &self,
        folder: &str,
        mut enough: impl FnMut(&Listed) -> bool,
    ) -> Result<Vec<Listed>> {
        // object_store hides the half-written files that a killed process leaves on disk.
        if let Place::Folder(root) = &self.place {
            self.count(1, 0);
            return super::place::list_folder(root, folder).map_err(|cause| failed(folder, cause));
        }
        let in_order = matches!(&self.place, Place::Bucket(bucket) if bucket.lists_in_order());
        let root = self.locate("").as_ref().len();
        let list = async |store: &dyn ObjectStore, folder: &Path| {
            let (mut entries, mut all) = (store.list(Some(folder)), Vec::new());
            while let Some(entry) = entries.try_next().await? {
                let path = entry
                    .location
                    .as_ref()
                    .get(root..)
                    .unwrap_or_default()
                    .trim_start_matches('/')
                    .to_owned();
                // Consoles make an empty object to stand for a folder.
                if entry.size > 0 || entry.location != *folder {
                    all.push(Listed {
                        path,
                        size: entry.size,
                        written: entry.last_modified.into(),
                        is_folder: false,
                    });
                }
                if in_order && all.last().is_some_and(&mut enough) {
                    break;
                }
            }
            Ok(all)
        };
        let mut all = self.wait(self.request(folder, list))?.unwrap_or_default();
        all.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(all)
    }

    pub(crate) fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        self.list_until(folder, |_| false)
    }

    /// The files in a folder and in the folders within it.
    pub(crate) fn list_deep(&self, folder: &str) -> Result<Vec<Listed>> {
        let mut all = Vec::new();
        for entry in self.list(folder)? {
            if entry.is_folder { all.extend(self.list_deep(&entry.path)?) } else { all.push(entry) }
        }
        Ok(all)
    }

    pub(crate) fn delete_all(&self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let delete = async |path: &str| match &self.place {
            Place::Folder(root) => super::place::delete_file(root, path).map_err(|cause| failed(path, cause)),
            _ => self.request(path, async |store, path| store.delete(path).await).await.map(drop),
        };
        let paths: Vec<_> = paths.into_iter().collect();
        self.wait_all(paths.iter().map(|path| delete(path.as_ref()))).map(drop)
    }
}
