//! An object store that promises what S3 does and no more. Each request takes effect at one instant,
//! in any order with those beside it. A listing is no snapshot: it may miss what is written or deleted
//! while it runs.

use std::{
    fmt,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    task::Poll,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, path::Path,
};

use super::{Actor, Event, Fault, Machine, Micros, State, wall_time};

/// One folder of the machine's bucket.
#[derive(Clone)]
pub(crate) struct Bucket {
    pub machine: Arc<Machine>,
    pub folder: String,
    /// Handles in one real process respect each other's Views if they have the same URL.
    pub url: String,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

fn failure(what: &str) -> Error {
    Error::Generic { store: "the simulated bucket", source: what.into() }
}

fn describe(path: &str, (bytes, written): &(Bytes, Micros)) -> ObjectMeta {
    let (location, last_modified) = (Path::parse(path).unwrap(), wall_time(*written).into());
    ObjectMeta { location, last_modified, size: bytes.len() as u64, e_tag: None, version: None }
}

impl Bucket {
    fn key(&self, path: &Path) -> String {
        format!("{}/{path}", self.folder)
    }

    async fn request<T: Send + 'static>(
        &self,
        verb: &'static str,
        key: String,
        serve: impl Fn(&mut State, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reply = Arc::new(Mutex::new(None));
        let sent = Actor::with_current(|current| {
            let Some((actor, process)) = current else { return Err(serve(&mut self.machine.state(), &key)) };
            if actor.is_dead(process) {
                return Err(Err(failure("the process is dead")));
            }
            let fate = actor.fate(process, (verb, &key), matches!(verb, "put" | "delete"));
            let (mut state, slot, fault) = (self.machine.state(), Arc::clone(&reply), fate.fault);
            process.dead.fetch_or(fault == Some(Fault::Kill), Relaxed);
            let arrival = state.now + fate.delays[0];
            let land = move |state: &mut State| {
                let first = serve(state, &key);
                state.note((verb, "lands", first.is_ok()));
                *slot.lock().unwrap() = match fault {
                    None | Some(Fault::Stall) => Some(first),
                    Some(Fault::Repeat) => Some(serve(state, &key)),
                    _ => None,
                };
            };
            if fault != Some(Fault::Fail) && (fault != Some(Fault::Kill) || state.dice.one_in(2)) {
                state.plan(arrival, Event::Happen(Box::new(land)));
            }
            Ok(if fault == Some(Fault::LandLate) { state.now } else { arrival } + fate.delays[1])
        });
        let answered = match sent {
            Ok(answered) => answered,
            Err(at_once) => return at_once,
        };
        // The requests that were made together with this one leave before the thread waits for any.
        let mut has_yielded = false;
        futures::future::poll_fn(|context| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        Actor::with_current(|current| current.unwrap().0.sleep_until(answered));
        reply.lock().unwrap().take().unwrap_or_else(|| Err(failure("the request timed out")))
    }

    /// The names that the folder has at one instant, with some that it gains, and without those that it
    /// loses, by a later one.
    async fn list_all(self, folder: String) -> Result<Vec<ObjectMeta>> {
        let within = |state: &State, folder: &str| -> Vec<String> {
            let keys = state.objects.range(folder.to_owned()..).map(|(key, _)| key);
            keys.take_while(|key| key.starts_with(folder)).cloned().collect()
        };
        let first =
            self.request("list", folder.clone(), move |state, folder| Ok(within(state, folder))).await?;
        let root = self.folder.len() + 1;
        let finish = move |state: &mut State, folder: &str| {
            let mut keys = within(state, folder);
            keys.retain(|key| first.binary_search(key).is_ok() || state.dice.one_in(2));
            Ok(keys.iter().map(|key| describe(&key[root..], &state.objects[key])).collect())
        };
        self.request("list on", folder, finish).await
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let bytes = Bytes::from(payload);
        let put = move |state: &mut State, key: &str| {
            if options.mode == PutMode::Create && state.objects.contains_key(key) {
                return Err(Error::AlreadyExists { path: key.into(), source: "it is taken".into() });
            }
            state.objects.insert(key.into(), (bytes.clone(), state.now));
            Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
        };
        self.request("put", self.key(path), put).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let get = |state: &mut State, key: &str| {
            let missing = || Error::NotFound { path: key.into(), source: "it is missing".into() };
            state.objects.get(key).cloned().ok_or_else(missing)
        };
        let object = self.request("get", self.key(path), get).await?;
        let meta = describe(path.as_ref(), &object);
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|_| failure("the range is not in the object"))?;
        let bytes = object.0.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default(), extensions: Default::default() })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = self.clone();
        let delete = move |path: Path| {
            let (bucket, delete) =
                (bucket.clone(), |state: &mut State, key: &str| Ok(state.objects.remove(key)));
            async move { bucket.request("delete", bucket.key(&path), delete).await.map(|_| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let folder = format!("{}/", self.key(prefix.unwrap_or(&Path::default())).trim_end_matches('/'));
        let listed = self.clone().list_all(folder).into_stream();
        listed.map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unimplemented!("no story writes so large a file")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unimplemented!("a brain never asks for this")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unimplemented!("a brain asks only S3 for this")
    }
}
