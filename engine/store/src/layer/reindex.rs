//! A segment's indexes, made again from the segment alone or checked against it.

use std::sync::Arc;

use brainlake_sql::{RecordKind, Result};
use serde::{Deserialize, Serialize};

use super::{LayerEntry, PAGE_ROWS, Segment, SegmentEntry, Staged, Versions};
use crate::{
    columns::{Block, slot},
    health::Family,
    log::Position,
    parquet::{FileEntry, Wants},
    runtime,
    search::BundleEntry,
    storage::Files,
};

/// Some of a segment's indexes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Indexes {
    pub(super) touch: Option<FileEntry>,
    pub(super) edges: Option<FileEntry>,
    pub(super) text: Option<BundleEntry>,
}

impl LayerEntry {
    /// The same layer, with some indexes of one segment replaced.
    pub(crate) fn with_indexes(&self, kind: RecordKind, Indexes { touch, edges, text }: Indexes) -> Self {
        let mut layer = self.clone();
        let segment = if kind == RecordKind::Entity { &mut layer.entities } else { &mut layer.relations };
        *segment = segment.take().map(|old| SegmentEntry {
            touch: touch.unwrap_or(old.touch),
            edges: edges.or(old.edges),
            text: text.or(old.text),
            ..old
        });
        layer
    }
}

impl Segment {
    /// Writes new indexes of some families. Their names end as the segment's does, which lets a
    /// lease on it cover them.
    pub(crate) fn reindex(
        &self,
        (layer, kind): (&LayerEntry, RecordKind),
        families: &[Family],
        begun: Position,
    ) -> Result<(Staged, Indexes)> {
        let files: &Arc<Files> = &self.file.files;
        let block = Block::concat(&self.read_with(&[slot::UNTIL])?)?;
        let order: Vec<u32> = (0..block.len() as u32).collect();
        let (mut rows, born) = (order.clone(), block.column(slot::BORN)?.ints());
        rows.sort_by_key(|row| born[*row as usize]);
        let (mut staged, mut made) = (Staged::empty(files, begun, layer.through), Vec::new());
        let name = format!("{}-{}", staged.entry.name, layer.name);
        let mut keep = |path: &str, bytes| made.push((path.to_owned(), bytes));
        let indexes = Versions { block, rows }.index(kind, &name, &order, families, &mut keep)?;
        for (path, bytes) in made {
            runtime::interrupt::check_now()?;
            files.put(staged.paths.push_mut(path), bytes)?;
        }
        files.count_written(indexes.touch.iter());
        Ok((staged, indexes))
    }

    /// How many entries of the touch index point at a row that is not that version of that id.
    pub(crate) fn orphans(&self) -> Result<usize> {
        const AT_ONCE: usize = 64;
        let (blocks, index) = (self.read_slots(&[slot::ID, slot::BORN])?, &self.touch.0);
        let on_page = |page: usize| {
            let [keys, born, rows] = index.read_named(page, ["key", "generation", "row"])?;
            let (mut key, mut orphans) = (None, 0);
            for (at, row) in rows.ints().iter().map(|row| *row as usize).enumerate() {
                key = keys.text(at).or(key);
                let block = blocks.get(row / PAGE_ROWS).filter(|block| row % PAGE_ROWS < block.len());
                let is_there = match block {
                    Some(block) => {
                        block.column(slot::ID)?.text(row % PAGE_ROWS) == key
                            && block.column(slot::BORN)?.int(row % PAGE_ROWS) == born.int(at)
                    }
                    None => false,
                };
                orphans += usize::from(!is_there);
            }
            Ok(orphans)
        };
        let mut orphans = 0;
        for pages in (0..index.page_count()?).collect::<Vec<_>>().chunks(AT_ONCE) {
            let mut wants = Wants::default();
            let mut ahead = pages.iter().take_while(|_| index.files.is_remote());
            ahead.try_for_each(|page| index.want_page(*page, &mut wants))?;
            wants.fetch()?;
            orphans += runtime::map(pages.len(), |at| on_page(pages[at]))?.into_iter().sum::<usize>();
        }
        Ok(orphans)
    }
}
