//! Where a brain lives, and whether that place may hold one.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use brainlake_sql::{Error, ErrorKind, Result};
use object_store::{ObjectStore, local::LocalFileSystem, memory::InMemory};

use crate::{
    cache::Cache,
    files::{Files, failed},
    layer,
    log::{self, LocalLog, Log, ObjectLog},
    manifest,
};

#[derive(Clone, Debug)]
pub enum Place {
    Folder(PathBuf),
    /// A new, empty store that goes when the handle does.
    Memory,
    /// The root of any object store that honours put-if-absent.
    Store(Arc<dyn ObjectStore>),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Memory => f.write_str("memory://"),
            Self::Store(store) => store.fmt(f),
        }
    }
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// Creates a folder and its parents, so that they survive a power cut.
fn create_durably(folder: &Path) -> io::Result<()> {
    let existing = folder.ancestors().position(Path::is_dir).unwrap_or(0);
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(existing).try_for_each(|parent| File::open(parent)?.sync_all())
}

impl Place {
    /// Reads a path (with `~` expanded), a `file://` URL or `memory://`.
    pub fn parse(url: &str) -> Result<Self> {
        let unknown = || {
            Error::argument(
                format!("a brain cannot be opened at {:?}", url.split('@').next_back().unwrap_or(url)),
                "give a folder's path, or \"memory://\"",
            )
        };
        let path = match url.split_once("://") {
            Some(("memory", "")) => return Ok(Self::Memory),
            Some(("file", _)) => {
                url::Url::parse(url).ok().and_then(|url| url.to_file_path().ok()).ok_or_else(unknown)?
            }
            Some(_) => return Err(unknown()),
            None => PathBuf::from(url),
        };
        let home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        std::path::absolute(home.unwrap_or(path)).map(Self::Folder).map_err(|_| unknown())
    }

    pub(crate) fn not_found(&self, what: &str) -> Error {
        let help = "give the place of a brain, or an empty one (without read_only) to start a brain there";
        Error::new(ErrorKind::StoreNotFound, format!("{self} {what}"), help).with("url", self.to_string())
    }

    /// Refuses a place whose `paths` show something other than a brain or the start of one.
    fn check(&self, paths: &[String], read_only: bool) -> Result<()> {
        let numbered = |path: &str, folder: &str, extension| {
            path.strip_prefix(folder)
                .and_then(|name| log::position_of(name.strip_prefix('/')?, extension))
                .is_some()
        };
        if paths
            .iter()
            .any(|path| numbered(path, log::FOLDER, "log") || numbered(path, manifest::FOLDER, "json"))
        {
            return Ok(());
        }
        match paths
            .iter()
            .find(|path| !["log", "log/head", "log/next", "lost+found", ".DS_Store"].contains(&path.as_str()))
        {
            Some(_)
                if [layer::FOLDERS[0], layer::FOLDERS[1]]
                    .iter()
                    .all(|ours| paths.iter().any(|path| path.starts_with(ours))) =>
            {
                Err(Error::damage(log::FOLDER, "the log and the manifests are missing"))
            }
            Some(other) => {
                Err(self.not_found(&format!("holds something that is not a brain, such as {other:?}")))
            }
            None if read_only => Err(self.not_found("holds no brain")),
            None => Ok(()),
        }
    }

    pub(crate) fn open(&self, read_only: bool, cache: Cache) -> Result<(Arc<Files>, Arc<dyn Log>)> {
        let (store, shared): (Arc<dyn ObjectStore>, _) = match self {
            Self::Folder(root) => return self.open_folder(root, read_only, cache),
            Self::Memory => (Arc::new(InMemory::new()), false),
            Self::Store(store) => (Arc::clone(store), true),
        };
        let files = Arc::new(Files::new(store, shared, cache));
        self.check(
            &files.list("")?.iter().map(|file| file.location.to_string()).collect::<Vec<_>>(),
            read_only,
        )?;
        let log = Arc::new(ObjectLog::new(&files, shared));
        Ok((files, log))
    }

    fn open_folder(&self, root: &Path, read_only: bool, cache: Cache) -> Result<(Arc<Files>, Arc<dyn Log>)> {
        let list = || {
            // The top first: whatever a racing creator puts there, its log is there before.
            let mut paths = names(root)?;
            for folder in [log::FOLDER, manifest::FOLDER] {
                paths.extend(names(&root.join(folder))?.into_iter().map(|name| format!("{folder}/{name}")));
            }
            Ok(paths)
        };
        let paths = list().map_err(|cause: io::Error| match cause.kind() {
            io::ErrorKind::NotADirectory => self.not_found("holds a file that is not a brain"),
            _ => failed(self, cause),
        })?;
        self.check(&paths, read_only)?;
        if !read_only {
            create_durably(&root.join(log::FOLDER)).map_err(|cause| failed(self, cause))?;
        }
        let store =
            LocalFileSystem::new_with_prefix(root).map_err(|cause| failed(self, cause))?.with_fsync(true);
        let files = Arc::new(Files::new(Arc::new(store), false, cache));
        let log = Arc::new(LocalLog::open(root.to_owned(), read_only, &files)?);
        Ok((files, log))
    }
}
