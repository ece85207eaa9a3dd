//! Calling Lance: it writes to memory, and it reads through a [`Bundle`].

use std::{collections::HashMap, fmt, sync::Arc};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brainlake_sql::{Error, Result};
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lance_core::cache::LanceCache;
use lance_index::scalar::{IndexReader, IndexStore, lance_format::LanceIndexStore};
use lance_io::object_store::ObjectStore as LanceStore;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, path::Path,
};
use parking_lot::Mutex;

use super::bundle::{Bundle, Keep};
use crate::runtime;

/// Files in a bundle, each with its name there.
pub(super) type Named = Vec<(String, Bytes)>;

/// Runs work of Lance's that touches no storage of ours.
pub(super) fn run<T>(work: impl Future<Output = lance_core::Result<T>>) -> Result<T> {
    runtime::block_on_io(Box::pin(async { work.await.map_err(Error::internal) }))
}

/// Every file in a store that is in memory.
pub(super) async fn contents(store: &LanceStore) -> lance_core::Result<Named> {
    let mut named = Vec::new();
    for file in store.inner.list(None).try_collect::<Vec<_>>().await? {
        named.push((file.location.to_string(), store.inner.get(&file.location).await?.bytes().await?));
    }
    Ok(named)
}

fn index_store(store: Arc<LanceStore>) -> LanceIndexStore {
    LanceIndexStore::new(store, Path::default(), Arc::new(LanceCache::no_cache()))
}

/// The files that `write` makes in an index store.
pub(super) fn write_index(
    write: impl AsyncFnOnce(&dyn IndexStore) -> lance_core::Result<()>,
) -> Result<Named> {
    run(async {
        let memory = Arc::new(LanceStore::memory());
        write(&index_store(Arc::clone(&memory))).await?;
        contents(&memory).await
    })
}

/// One of a bundle's files, as the only object in a store.
struct Source {
    bundle: Arc<Bundle>,
    file: usize,
    size: u64,
    /// Lance passes on only the text of an error.
    failure: Mutex<Option<Error>>,
}

/// Opens one of a bundle's files for `read`. No reader is kept, as one would not survive a fork.
pub(super) async fn read_file<T>(
    bundle: &Arc<Bundle>,
    name: &str,
    read: impl AsyncFnOnce(Arc<dyn IndexReader>) -> lance_core::Result<T>,
) -> Result<T> {
    /// How much of a file's end Lance reads at first, in the hope of finding all its metadata.
    const FOOTER: usize = 16 << 10;
    let (file, size) = bundle.entry.find(name)?;
    let source = Arc::new(Source { bundle: Arc::clone(bundle), file, size, failure: Mutex::default() });
    let url = url::Url::parse("memory:///").map_err(Error::internal)?;
    let store = LanceStore::new(Arc::clone(&source) as _, url, Some(FOOTER), None, false, true, 64, 0, None);
    let store = index_store(Arc::new(store)).with_file_sizes(HashMap::from([(name.into(), size)]));
    let outcome = Box::pin(async { read(store.open_index_file(name).await?).await }).await;
    outcome.map_err(|cause| source.failure.lock().take().unwrap_or_else(|| Error::internal(cause)))
}

/// All the rows of one of a bundle's files.
pub(super) async fn read_whole(bundle: &Arc<Bundle>, name: &str) -> Result<RecordBatch> {
    read_file(bundle, name, async |file| file.read_range(0..file.num_rows(), None).await).await
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.bundle.entry.folder)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

type Outcome<T> = object_store::Result<T>;

fn refused<T>(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Outcome<T> {
    Err(object_store::Error::NotSupported { source: cause.into() })
}

const READ_ONLY: &str = "a bundle can only be read";

#[async_trait]
impl ObjectStore for Source {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Outcome<GetResult> {
        let range =
            options.range.map_or(Ok(0..self.size), |range| range.as_range(self.size)).or_else(refused)?;
        let (bundle, file, wanted) = (Arc::clone(&self.bundle), self.file, range.clone());
        let read =
            tokio::task::spawn_blocking(move || Bundle::read(&[(&bundle, file, wanted)], Keep::Blocks));
        let bytes = read.await?.or_else(|error| refused(self.failure.lock().insert(error).clone()))?;
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter(bytes).map(Ok).boxed()),
            meta: ObjectMeta {
                location: location.clone(),
                last_modified: Default::default(),
                size: self.size,
                e_tag: None,
                version: None,
            },
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Outcome<PutResult> {
        refused(READ_ONLY)
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Outcome<Box<dyn MultipartUpload>> {
        refused(READ_ONLY)
    }

    fn delete_stream(&self, _: BoxStream<'static, Outcome<Path>>) -> BoxStream<'static, Outcome<Path>> {
        stream::iter([refused(READ_ONLY)]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Outcome<ObjectMeta>> {
        stream::iter([refused(READ_ONLY)]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Outcome<ListResult> {
        refused(READ_ONLY)
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Outcome<()> {
        refused(READ_ONLY)
    }
}
