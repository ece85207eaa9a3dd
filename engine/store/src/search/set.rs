//! A set of vectors: one Lance dataset, which never changes.
//!
//! Its columns have fixed widths and are not compressed. The manifest says where Lance put their
//! pages, so reading a row takes no metadata, no runtime and one request.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{
        ArrayRef, FixedSizeBinaryArray, FixedSizeListArray, Float32Array, Int8Array, RecordBatch,
        RecordBatchIterator,
    },
    datatypes::Field,
};
use brainlake_sql::{Error, Generation, Result};
use hashbrown::HashSet;
use lance::dataset::{Dataset, WriteParams};
use lance_file::{reader::FileReader, version::LanceFileVersion};
use lance_io::{
    scheduler::{ScanScheduler, SchedulerConfig},
    utils::CachedFileSize,
};
use serde::{Deserialize, Serialize};

use super::{
    VectorId,
    bundle::{Bundle, BundleEntry, FOLDERS, Keep, Want},
    codes::Codes,
    lance::{Named, contents, run},
    partitions::Partitions,
    vector::floats,
};
use crate::{
    runtime,
    storage::{Files, cache::Key},
};

#[derive(Clone, Copy)]
enum Column {
    Hash,
    Vector,
    Code,
    Bounds,
}

impl Column {
    const ALL: [Self; 4] = [Self::Hash, Self::Vector, Self::Code, Self::Bounds];

    fn name(self) -> &'static str {
        ["hash", "vector", "code", "bounds"][self as usize]
    }

    fn width(self, dimension: usize) -> usize {
        [VectorId::BYTES, 4 * dimension, dimension, 8][self as usize]
    }
}

/// For each column, the first row and the offset of each of Lance's pages.
type Pages = [Vec<(usize, u64)>; 4];

/// What the manifest says of a set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SetEntry {
    #[serde(flatten)]
    pub bundle: BundleEntry,
    pub rows: usize,
    dimension: usize,
    /// Each vector belongs to a version that had not ended by this generation.
    pub horizon: Generation,
    pages: Pages,
    /// If the rows are in partitions, how many an approximate search must look at.
    pub reach: Option<usize>,
}

impl SetEntry {
    /// The memory that its floats take.
    pub(crate) fn weight(&self) -> usize {
        self.rows * Rows::weight_of_one(self.dimension)
    }

    pub(crate) fn lacks_index(&self) -> bool {
        self.reach.is_none() && self.rows >= Partitions::FEWEST_ROWS
    }
}

/// Distinct vectors in memory.
#[derive(Default)]
pub(crate) struct Rows {
    pub(super) ids: Vec<VectorId>,
    pub(super) values: Vec<f32>,
}

pub(super) fn lists(values: ArrayRef, width: usize) -> Result<FixedSizeListArray> {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(FixedSizeListArray::try_new(item, width as i32, values, None)?)
}

impl Rows {
    pub(super) fn weight_of_one(dimension: usize) -> usize {
        4 * dimension + VectorId::BYTES
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub(super) fn dimension(&self) -> usize {
        self.values.len() / self.ids.len().max(1)
    }

    pub(super) fn vector(&self, row: usize) -> &[f32] {
        &self.values[row * self.dimension()..][..self.dimension()]
    }

    fn into_batch(self) -> Result<RecordBatch> {
        const STEP: usize = 4096;
        let (rows, dimension) = (self.ids.len(), self.dimension());
        let parts: Vec<_> = self.values.chunks(STEP * dimension).collect();
        let parts = runtime::map(parts.len(), |at| Ok(Codes::of(parts[at].chunks(dimension))))?;
        let (mut codes, mut bounds) = (Vec::with_capacity(rows * dimension), Vec::with_capacity(2 * rows));
        for part in parts {
            codes.extend(part.bytes);
            bounds.extend(part.bounds.into_flattened());
        }
        let columns: [ArrayRef; 4] = [
            Arc::new(FixedSizeBinaryArray::try_from_iter(self.ids.iter().map(|id| id.to_bytes()))?),
            Arc::new(lists(Arc::new(Float32Array::from(self.values)), dimension)?),
            Arc::new(lists(Arc::new(Int8Array::from(codes)), dimension)?),
            Arc::new(lists(Arc::new(Float32Array::from(bounds)), 2)?),
        ];
        Ok(RecordBatch::try_from_iter(Column::ALL.map(Column::name).into_iter().zip(columns))?)
    }

    /// Encodes one or more rows as a set, in partitions if it is to be `indexed`. Gives the files.
    pub(crate) fn encode(
        mut self,
        name: &str,
        horizon: Generation,
        indexed: bool,
    ) -> Result<(SetEntry, Named)> {
        let (rows, dimension) = (self.ids.len(), self.dimension());
        let index = (indexed && rows >= Partitions::FEWEST_ROWS)
            .then(|| Partitions::arrange(&mut self))
            .transpose()?;
        let batch = self.into_batch()?;
        let (mut named, pages) = write_dataset(batch.clone())?;
        check_flat(&batch, dimension, &named, &pages)?;
        let reach = index.map(|(files, reach)| {
            named.extend(files);
            reach
        });
        let (bundle, stored) = BundleEntry::new(format!("{}/{name}.lance", FOLDERS[0]), named);
        Ok((SetEntry { bundle, rows, dimension, horizon, pages, reach }, stored))
    }
}

const DATA: &str = "data/";

fn write_dataset(batch: RecordBatch) -> Result<(Named, Pages)> {
    let params = WriteParams {
        max_rows_per_file: batch.num_rows(),
        data_storage_version: Some(LanceFileVersion::V2_0),
        auto_cleanup: None,
        ..WriteParams::default()
    };
    run(async {
        let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        let store = Dataset::write(batches, "memory://set", Some(params)).await?.object_store(None).await?;
        let (mut named, mut pages) = (Named::new(), Pages::default());
        for (path, bytes) in contents(&store).await? {
            let name = path.trim_start_matches("set/");
            if name.starts_with(DATA) {
                let scheduler =
                    ScanScheduler::new(Arc::clone(&store), SchedulerConfig::max_bandwidth(&store));
                let file = scheduler.open_file(&path.as_str().into(), &CachedFileSize::unknown()).await?;
                for (pages, column) in
                    pages.iter_mut().zip(FileReader::read_all_metadata(&file).await?.column_metadatas)
                {
                    let mut row = 0;
                    for page in column.pages {
                        pages.extend(page.buffer_offsets.first().map(|offset| (row, *offset)));
                        row += page.length as usize;
                    }
                }
            }
            // Opening a dataset takes only its manifest.
            if name.starts_with(DATA) || name.ends_with(".manifest") {
                named.push((name.into(), bytes));
            }
        }
        Ok((named, pages))
    })
}

/// Where some rows of a column lie: in one stretch, or more if they cross pages.
fn stretches(pages: &[(usize, u64)], width: usize, rows: Range<usize>) -> impl Iterator<Item = Range<u64>> {
    let ends = pages.iter().skip(1).map(|page| page.0).chain([usize::MAX]);
    pages.iter().zip(ends).filter_map(move |(&(first, offset), end)| {
        let (from, to) = (rows.start.max(first), rows.end.min(end));
        (from < to).then(|| offset + ((from - first) * width) as u64..offset + ((to - first) * width) as u64)
    })
}

/// Refuses a dataset that [`VectorSet`] would misread, should Lance ever lay one out differently.
fn check_flat(batch: &RecordBatch, dimension: usize, named: &Named, pages: &Pages) -> Result<()> {
    let file = named.iter().find(|(name, _)| name.starts_with(DATA)).map_or(&[][..], |(_, bytes)| bytes);
    let is_flat = |column: Column| {
        let data = batch.column(column as usize).to_data();
        let mut left = data.child_data().first().unwrap_or(&data).buffers()[0].as_slice();
        for stretch in stretches(&pages[column as usize], column.width(dimension), 0..batch.num_rows()) {
            left = left.strip_prefix(file.get(stretch.start as usize..stretch.end as usize)?)?;
        }
        left.is_empty().then_some(())
    };
    Column::ALL
        .into_iter()
        .try_for_each(is_flat)
        .ok_or_else(|| Error::internal("Lance did not store vectors flat"))
}

/// Hashes in order, each with a row.
pub(super) type Keys = Vec<(VectorId, u32)>;

pub(crate) struct VectorSet {
    pub entry: SetEntry,
    pub(super) bundle: Arc<Bundle>,
}

/// Reads rows of columns of sets, together.
fn read(parts: &[(&VectorSet, Column, Range<usize>)], keep: Keep) -> Result<Vec<Vec<u8>>> {
    let (mut wants, mut counts) = (Vec::<Want<'_>>::new(), Vec::new());
    for (VectorSet { entry, bundle }, column, rows) in parts {
        let (file, before) = (entry.bundle.find(DATA)?.0, wants.len());
        let stretches =
            stretches(&entry.pages[*column as usize], column.width(entry.dimension), rows.clone());
        wants.extend(stretches.map(|range| (&**bundle, file, range)));
        counts.push(wants.len() - before);
    }
    let mut read = Bundle::read(&wants, keep)?.into_iter().map(Vec::from);
    Ok(counts
        .into_iter()
        .map(|count| read.by_ref().take(count).reduce(|a, b| [a, b].concat()).unwrap_or_default())
        .collect())
}

fn ids(bytes: &[u8]) -> impl Iterator<Item = VectorId> {
    bytes.as_chunks().0.iter().map(|id| VectorId::from_bytes(*id))
}

impl VectorSet {
    pub(super) fn open(files: &Arc<Files>, entry: SetEntry) -> Arc<Self> {
        Arc::new(Self { bundle: Arc::new(Bundle::open(files, &entry.bundle)), entry })
    }

    /// Each set's hashes, with their rows.
    pub(super) fn keys(sets: &[Arc<Self>]) -> Result<Vec<Arc<Keys>>> {
        let Some(first) = sets.first() else { return Ok(Vec::new()) };
        first.bundle.files.cache.get_all_or(
            sets,
            |set| Key::Hashes { of: set.bundle.id },
            |missing| {
                let parts: Vec<_> =
                    missing.iter().map(|set| (&***set, Column::Hash, 0..set.entry.rows)).collect();
                let hashes = read(&parts, Keep::Nothing)?;
                runtime::map(hashes.len(), |at| {
                    let mut keys: Keys = ids(&hashes[at]).zip(0..).collect();
                    keys.sort_unstable();
                    let weight = size_of_val(&keys[..]);
                    Ok((keys, weight))
                })
            },
        )
    }

    pub(crate) fn ids(sets: &[Arc<Self>]) -> Result<HashSet<VectorId>> {
        Ok(Self::keys(sets)?.iter().flat_map(|keys| keys.iter().map(|key| key.0)).collect())
    }

    /// How many rows of codes are read and cached as one page.
    pub(super) fn page_rows(&self) -> usize {
        ((1 << 20) / self.entry.dimension).min(8192)
    }

    /// Pages of codes.
    pub(super) fn codes(pages: &[(&Self, usize)]) -> Result<Vec<Arc<Codes>>> {
        let Some((first, _)) = pages.first() else { return Ok(Vec::new()) };
        let key = |(set, page): &(&Self, usize)| Key::Page { file: set.bundle.id, page: *page };
        first.bundle.files.cache.get_all_or(pages, key, |missing| {
            let parts = missing.iter().flat_map(|&&(set, page)| {
                let rows = page * set.page_rows()..set.entry.rows.min((page + 1) * set.page_rows());
                [(set, Column::Code, rows.clone()), (set, Column::Bounds, rows)]
            });
            let mut read = read(&parts.collect::<Vec<_>>(), Keep::Nothing)?.into_iter();
            let page = || {
                let bytes = read.next()?.into_iter().map(u8::cast_signed).collect();
                let codes =
                    Codes { bytes, bounds: floats(&read.next()?).collect::<Vec<_>>().as_chunks().0.to_vec() };
                let weight = codes.weight();
                Some((codes, weight))
            };
            Ok(std::iter::from_fn(page).collect())
        })
    }

    /// The floats of some rows, as they are stored.
    pub(super) fn vectors<'a>(
        rows: impl Iterator<Item = (&'a Self, u32)>,
        keep: Keep,
    ) -> Result<Vec<Vec<u8>>> {
        read(
            &rows.map(|(set, row)| (set, Column::Vector, row as usize..row as usize + 1)).collect::<Vec<_>>(),
            keep,
        )
    }

    /// Its vectors, from the data file alone: its own checksum stands in for the bundle's.
    pub(crate) fn read_unaided(&self) -> Result<Rows> {
        let (entry, file) = (&self.entry, self.entry.bundle.file(DATA)?);
        let bytes = self.bundle.files.extents(&[(file, file.whole())])?.remove(0);
        let parts = |column: Column| {
            stretches(&entry.pages[column as usize], column.width(entry.dimension), 0..entry.rows)
                .map(|stretch| &bytes[stretch.start as usize..stretch.end as usize])
        };
        let mut values = Vec::with_capacity(entry.rows * entry.dimension);
        parts(Column::Vector).for_each(|part| values.extend(floats(part)));
        Ok(Rows { ids: parts(Column::Hash).flat_map(ids).collect(), values })
    }

    /// The vectors of some sets that pass a test, each once.
    pub(crate) fn merged(sets: &[Arc<Self>], keep: impl Fn(VectorId) -> bool) -> Result<Rows> {
        let (mut rows, mut seen) = (Rows::default(), HashSet::new());
        rows.values.reserve_exact(sets.iter().map(|set| set.entry.rows * set.entry.dimension).sum());
        for set in sets {
            let (dimension, step) = (set.entry.dimension, 4 * set.page_rows());
            for start in (0..set.entry.rows).step_by(step) {
                runtime::check()?;
                let part = |column| (&**set, column, start..set.entry.rows.min(start + step));
                let read = read(&[part(Column::Hash), part(Column::Vector)], Keep::Nothing)?;
                for (id, bytes) in ids(&read[0]).zip(read[1].chunks(4 * dimension)) {
                    if keep(id) && seen.insert(id) {
                        rows.ids.push(id);
                        rows.values.extend(floats(bytes));
                    }
                }
            }
        }
        Ok(rows)
    }
}
