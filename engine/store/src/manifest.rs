//! A manifest: the log folded up to the position that it is named for.
//!
//! The file is two lines of JSON. The first gives the format version and the second's checksum,
//! and will keep that form in every version.

use std::sync::Arc;

use brainlake_sql::{Catalogue, Error, ErrorKind, Generation, Result, Stamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    files::Files,
    layer::LayerEntry,
    ledger::Ledger,
    log::{self, Position},
};

/// The version of everything on storage.
pub(crate) const FORMAT: u64 = 1;

pub(crate) const FOLDER: &str = "manifest";

pub(crate) fn check_format(file: &str, format: u64) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }
    let message = format!("{file} is in format {format}, and this brainlake reads up to {FORMAT}");
    Err(Error::new(ErrorKind::FormatTooNew, message, "upgrade brainlake")
        .with("file", file)
        .with("format", format as i64))
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u64,
    checksum: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub brain: String,
    /// The first record that is not folded in.
    pub position: Position,
    /// The first commit whose facts are in no layer. It is counted here, but read from the log.
    pub tail: Position,
    pub generation: Generation,
    pub stamp: Option<Stamp>,
    /// No job that began before this position may commit.
    pub fence: Position,
    pub layers: Vec<LayerEntry>,
    pub counts: Ledger,
    pub fields: Arc<Catalogue>,
}

pub(crate) fn path(position: Position) -> String {
    log::name(FOLDER, position, "json")
}

/// The manifests' positions and when they were written, newest first.
pub(crate) fn list(files: &Files) -> Result<Vec<(Position, std::time::SystemTime)>> {
    let found = files.list(FOLDER)?.into_iter();
    let mut all: Vec<_> = found
        .filter_map(|file| {
            Some((log::position_of(file.location.filename()?, "json")?, file.last_modified.into()))
        })
        .collect();
    all.sort_unstable_by(|a, b| b.cmp(a));
    Ok(all)
}

impl Manifest {
    pub(crate) fn write(&self, files: &Files) -> Result<()> {
        let body = serde_json::to_string(self).map_err(Error::internal)?;
        let envelope = Envelope { format: FORMAT, checksum: xxh3_64_with_seed(body.as_bytes(), FORMAT) };
        files.put(
            &path(self.position),
            format!("{}\n{body}", serde_json::to_string(&envelope).map_err(Error::internal)?).into(),
        )
    }

    pub(crate) fn read(files: &Files, position: Position) -> Result<Option<Self>> {
        let path = path(position);
        let Some(bytes) = files.get(&path)? else { return Ok(None) };
        let mut lines = bytes.splitn(2, |byte| *byte == b'\n');
        let (first, body) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let Envelope { format, checksum } =
            serde_json::from_slice(first).map_err(|cause| Error::damage(&path, cause))?;
        if xxh3_64_with_seed(body, format) != checksum {
            return Err(Error::damage(&path, "it fails its checksum"));
        }
        check_format(&path, format)?;
        serde_json::from_slice(body).map(Some).map_err(|cause| Error::damage(&path, cause))
    }

    pub(crate) fn newest(files: &Files) -> Result<Option<Self>> {
        let mut vanished = None;
        while let Some(&(position, _)) = list(files)?.first() {
            // A sweep may delete it between the listing and the read, but only for a newer one.
            if vanished.replace(position) == Some(position) {
                return Err(Error::damage(&path(position), "it is listed but cannot be read"));
            }
            if let Some(manifest) = Self::read(files, position)? {
                return Ok(Some(manifest));
            }
        }
        Ok(None)
    }
}
