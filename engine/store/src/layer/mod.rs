//! A layer: the files that hold one stretch of generations. An id's later versions are never in an
//! earlier layer.

mod edges;
mod ends;
mod index;
mod segment;
mod time;
mod write;

use std::sync::Arc;

use brainlake_sql::{Generation, RecordKind, Stamp, Text};
pub use edges::{EdgeKey, End};
pub(crate) use ends::Ends;
pub(crate) use index::Entry;
pub(crate) use segment::{PAGE_ROWS, PageSpan, Segment};
use serde::{Deserialize, Serialize};
pub use time::Commit;
pub(crate) use time::{Commits, TimeIndex};
pub use write::{Draft, Staged, Versions};

use crate::{files::Files, parquet::FileEntry};

/// The folders that hold layers' files.
pub(crate) const FOLDERS: [&str; 4] = ["segments", "touch", "edges", "time"];

/// What the manifest says of the versions of one kind in a layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentEntry {
    versions: FileEntry,
    touch: FileEntry,
    edges: Option<FileEntry>,
    /// How many distinct ids there are, and the least and greatest.
    pub ids: usize,
    id_range: (Text, Text),
    pub born: (Generation, Generation),
    /// The range of births of the versions in earlier layers that these end.
    pub ends: Option<(Generation, Generation)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TimeEntry {
    file: FileEntry,
    earliest: Stamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LayerEntry {
    pub name: String,
    /// The last generation. The layers of one large load share it, and each has its own ids.
    pub through: Generation,
    /// The memory that the layer takes when decoded.
    pub weight: usize,
    entities: Option<SegmentEntry>,
    relations: Option<SegmentEntry>,
    time: Option<TimeEntry>,
}

impl LayerEntry {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        let segments = self.entities.iter().chain(&self.relations);
        let files = segments
            .flat_map(|segment| [&segment.versions, &segment.touch].into_iter().chain(&segment.edges));
        files.chain(self.time.iter().map(|time| &time.file)).map(|file| &*file.path)
    }
}

pub(crate) struct Layer {
    pub entry: LayerEntry,
    segments: [Option<Arc<Segment>>; 2],
    pub time: Option<TimeIndex>,
}

impl Layer {
    /// Reads nothing until it is asked.
    pub(crate) fn open(files: &Arc<Files>, entry: LayerEntry) -> Arc<Self> {
        let segments = [&entry.entities, &entry.relations]
            .map(|segment| segment.as_ref().map(|segment| Arc::new(Segment::open(files, segment))));
        let time = entry.time.as_ref().map(|time| TimeIndex::open(files, time, entry.through));
        Arc::new(Self { entry, segments, time })
    }

    pub(crate) fn segment(&self, kind: RecordKind) -> Option<&Arc<Segment>> {
        self.segments[kind as usize].as_ref()
    }
}
