//! Making the names of files and folders on a disk durable.
//!
//! Whoever makes a name syncs the folder that holds it, but may be killed first, or be slower than
//! another writer who finds it there. So a name that others made is synced again before it is relied on.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use brainlake_sql::Result;
use parking_lot::Mutex;

use super::{Files, Place, failed};

/// The folders at a brain's top whose names are known to be durable.
#[derive(Default)]
pub(super) struct Anchored(Mutex<HashSet<String>>);

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Syncs a folder, and those above it on its file system as far as they may be read.
pub(crate) fn sync_path(folder: &Path) -> io::Result<()> {
    let device = fs::metadata(folder)?.dev();
    for above in folder.ancestors().filter(|above| !above.as_os_str().is_empty()) {
        match File::open(above) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => break,
            Ok(opened) if opened.metadata()?.dev() != device => break,
            opened => opened?.sync_all()?,
        }
    }
    Ok(())
}

impl Files {
    fn on_disk(&self, folder: &str, work: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let Place::Folder(root) = &self.place else { return Ok(()) };
        work(&root.join(folder)).map_err(|cause| failed(root.join(folder).display(), cause))
    }

    /// Makes durable which files a folder holds.
    pub(crate) fn sync_folder(&self, folder: &str) -> Result<()> {
        self.on_disk(folder, sync_folder)
    }

    /// Makes durable the files that a listing has shown in a top folder, whoever wrote them.
    pub(crate) fn rely_on(&self, folder: &str) -> Result<()> {
        self.sync_folder(folder).and_then(|()| self.anchor(&format!("{folder}/")))
    }

    /// Makes the place's own name durable.
    pub(crate) fn sync_place(&self) -> Result<()> {
        self.on_disk("", sync_path)
    }

    /// Makes durable the name of the top folder of a file that has just been written. Those within it
    /// are its job's own.
    pub(super) fn anchor(&self, path: &str) -> Result<()> {
        self.on_disk("", |root| {
            if path.split_once('/').is_some_and(|(top, _)| !self.anchored.0.lock().contains(top)) {
                let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
                let names = fs::read_dir(root)?.map(name).collect::<io::Result<Vec<String>>>()?;
                sync_folder(root)?;
                self.anchored.0.lock().extend(names);
            }
            Ok(())
        })
    }
}
