//! Files that are no part of a brain, on disk, in a bucket or on the web. No name or message here
//! holds a credential.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use brainlake_sql::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use glob::{MatchOptions, Pattern};
use object_store::{
    ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt,
    client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector},
};
use url::Url;

use super::{Place, failed, s3::Bucket};
use crate::runtime;

/// An object is fetched in ranges, so that no request runs into its time limit.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AT_ONCE: usize = 4;

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// One file.
pub struct Outside {
    /// What messages call it.
    pub name: String,
    /// Its path within the folder that was searched, or nothing if it was named.
    pub within: String,
    at: At,
}

enum At {
    Disk(PathBuf),
    Bucket(Bucket, Arc<dyn ObjectStore>, ObjectMeta),
    Web(Url),
}

/// What a path, glob or URL stands for, in order of name.
pub struct Found {
    pub files: Vec<Outside>,
    /// Whether these are simply all that a folder holds.
    pub is_folder: bool,
}

fn missing(name: impl std::fmt::Display) -> Error {
    Error::argument(
        format!("there is no file at {name}"),
        "give the path or URL of a file or a folder, or a glob such as \"data/*.csv\"",
    )
}

impl Outside {
    /// A bucket is reached with `options`, or else as `brain` is.
    pub fn find(pattern: &str, options: Option<&BTreeMap<String, String>>, brain: &Place) -> Result<Found> {
        match pattern.split_once("://") {
            Some(("s3", rest)) => in_bucket(rest, options.unwrap_or(&brain.options(true))),
            _ if options.is_some() => {
                Err(Error::argument("storage_options apply only to an s3:// source", "leave them out"))
            }
            Some(("http" | "https", _)) => {
                let url = Url::parse(pattern).map_err(|cause| {
                    Error::argument(format!("the URL is malformed: {cause}"), "correct it")
                })?;
                let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
                Ok(Self::alone(name, At::Web(url)))
            }
            _ => match Place::parse(pattern, &BTreeMap::new()) {
                Ok(Place::Folder(path)) => on_disk(path),
                _ => Err(Error::argument(
                    "the source is not a path, nor a URL that can be read",
                    "give a path, or a file://, s3://, http:// or https:// URL",
                )),
            },
        }
    }

    fn alone(name: String, at: At) -> Found {
        Found { files: vec![Self { name, within: String::new(), at }], is_folder: false }
    }

    /// Its path, if it is an ordinary file on disk.
    pub fn path(&self) -> Option<&Path> {
        if let At::Disk(path) = &self.at { Some(&**path).filter(|path| path.is_file()) } else { None }
    }

    /// Its bytes. An I/O error from a bucket or the web wraps an [`Error`].
    pub fn open(&self) -> Result<Box<dyn Read + Send>> {
        let pieces = match &self.at {
            At::Disk(path) => {
                return Ok(Box::new(File::open(path).map_err(|cause| failed(&self.name, cause))?));
            }
            At::Bucket(bucket, store, object) => ranges(bucket, store, object),
            At::Web(url) => runtime::block_on_io(download(url.clone(), self.name.clone()))?,
        };
        Ok(Box::new(Download { pieces, held: Bytes::new() }))
    }
}

fn on_disk(path: PathBuf) -> Result<Found> {
    let is_folder = path.is_dir();
    if path.exists() && !is_folder {
        return Ok(Outside::alone(path.display().to_string(), At::Disk(path)));
    }
    // A folder that exists is meant literally, whatever brackets its name has.
    let root = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
    let below = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let rest = if is_folder { "**/*".into() } else { below(&path) };
    let pattern = Path::new(&Pattern::escape(&root.to_string_lossy())).join(rest);
    let mut files = Vec::new();
    for entry in glob::glob_with(&pattern.to_string_lossy(), MATCHING).map_err(|_| missing(path.display()))? {
        let file = entry.map_err(|cause| failed(path.display(), cause))?;
        if !file.is_dir() {
            files.push(Outside {
                name: file.display().to_string(),
                within: below(&file),
                at: At::Disk(file),
            });
        }
    }
    sorted(files, is_folder).ok_or_else(|| missing(path.display()))
}

fn sorted(mut files: Vec<Outside>, is_folder: bool) -> Option<Found> {
    files.sort_by(|a, b| a.name.cmp(&b.name));
    (!files.is_empty()).then_some(Found { files, is_folder })
}

fn explain(bucket: &Bucket, path: &str, cause: &object_store::Error) -> Error {
    bucket.explain(path, cause).unwrap_or_else(|| missing(format_args!("{bucket}/{path}")))
}

fn in_bucket(rest: &str, options: &BTreeMap<String, String>) -> Result<Found> {
    let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
    // A question mark is a wildcard, unless a query follows it.
    let has_query =
        key.split('/').any(|part| part.split_once('?').is_some_and(|(_, query)| query.contains('=')));
    let bucket = Bucket::parse(if has_query { rest } else { name }, options)?;
    let store = bucket.connect()?;
    let absent = || missing(format_args!("{bucket}/{key}"));
    let located = |key: &str| object_store::path::Path::parse(key).map_err(|_| absent());
    let at = |object| At::Bucket(bucket.clone(), Arc::clone(&store), object);
    runtime::block_on_io(async {
        if !key.is_empty() && !key.ends_with('/') && !key.contains('*') {
            match store.head(&located(key)?).await {
                Ok(object) => return Ok(Outside::alone(format!("{bucket}/{key}"), at(object))),
                Err(object_store::Error::NotFound { .. }) => {}
                Err(cause) => return Err(explain(&bucket, key, &cause)),
            }
        }
        let wild = key.find(WILDCARDS);
        let (root, pattern) = match wild {
            Some(wild) => key.split_at(key[..wild].rfind('/').map_or(0, |slash| slash + 1)),
            None => (key, "**/*"),
        };
        let (root, pattern) = (located(root)?, Pattern::new(pattern).map_err(|_| absent())?);
        let (mut objects, mut files) = (store.list(Some(&root)), Vec::new());
        while let Some(object) = objects.try_next().await.map_err(|cause| explain(&bucket, key, &cause))? {
            let path = object.location.to_string();
            let within = path.strip_prefix(root.as_ref()).unwrap_or(&path).trim_start_matches('/');
            // Some tools mark a folder with an empty object.
            if object.size > 0 && pattern.matches_with(within, MATCHING) {
                files.push(Outside {
                    name: format!("{bucket}/{path}"),
                    within: within.into(),
                    at: at(object),
                });
            }
        }
        sorted(files, wild.is_none()).ok_or_else(absent)
    })
}

type Pieces = BoxStream<'static, Result<Bytes>>;

/// Every range is of the object as it was found, or fails.
fn ranges(bucket: &Bucket, store: &Arc<dyn ObjectStore>, object: &ObjectMeta) -> Pieces {
    let starts = (0..object.size).step_by(RANGE_BYTES as usize);
    let shared = Arc::new((bucket.clone(), Arc::clone(store), object.clone()));
    let fetch = move |start: u64| {
        let shared = Arc::clone(&shared);
        // As a task it carries on while the caller parses.
        tokio::spawn(async move {
            let (bucket, store, object) = &*shared;
            let range = start..object.size.min(start + RANGE_BYTES);
            let options = GetOptions {
                range: Some(range.into()),
                if_match: object.e_tag.clone(),
                ..Default::default()
            };
            let bytes = async { store.get_opts(&object.location, options).await?.bytes().await };
            bytes.await.map_err(|cause| explain(bucket, object.location.as_ref(), &cause))
        })
    };
    let fetched = futures::stream::iter(starts).map(fetch).buffered(RANGES_AT_ONCE);
    fetched.map(|outcome| outcome.map_err(Error::internal)?).boxed()
}

async fn download(mut url: Url, name: String) -> Result<Pieces> {
    let broke = |name: &str, cause: &dyn std::error::Error| {
        failed(name, std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause))
    };
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        let header = format!("Basic {}", BASE64_STANDARD.encode(pair)).parse().map_err(Error::internal)?;
        request.headers_mut().insert("authorization", header);
        let _ = (url.set_username(""), url.set_password(None));
    }
    *request.uri_mut() = url.as_str().parse().map_err(|_| missing(&name))?;
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(30));
    let client = ReqwestConnector::default().connect(&options).map_err(|cause| broke(&name, &cause))?;
    let response = client.execute(request).await.map_err(|cause| broke(&name, &cause))?;
    match response.status().as_u16() {
        200 => Ok(response.into_body().bytes_stream().map_err(move |cause| broke(&name, &cause)).boxed()),
        404 | 410 => Err(missing(name)),
        401 | 403 => Err(Error::new(
            ErrorKind::Storage,
            format!("{name} denied access: {}", response.status()),
            "give a URL that is public or signed, or that holds a user and password",
        )),
        _ => Err(failed(name, response.status())),
    }
}

struct Download {
    pieces: Pieces,
    held: Bytes,
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.held.is_empty() {
            match runtime::block_on_io(self.pieces.try_next()).map_err(io::Error::other)? {
                Some(piece) => self.held = piece,
                None => {
                    self.pieces = futures::stream::empty().boxed();
                    return Ok(0);
                }
            }
        }
        let piece = self.held.split_to(into.len().min(self.held.len()));
        into[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}
