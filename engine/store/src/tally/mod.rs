//! Aggregates that follow history: a version is added where it is born, and taken out where it ends.
//!
//! A `timeline` does that for many moments in one pass. A `defined` aggregate does it for each
//! stretch of commits, to a tally that it keeps, and that writers keep `saved`.

mod defined;
mod saved;
mod timeline;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, Int64Array, StringArray},
    compute::SortOptions,
    datatypes::Field,
    row::{RowConverter, SortField},
};
use brainlake_sql::{
    Result,
    aggregate::{Grouping, Measure, MetricOp},
};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use indexmap::IndexSet;
pub(crate) use saved::{FOLDER, Saved};
pub use timeline::Series;

use crate::{
    columns::{NONE, Rows},
    scan::{Bound, Keys, Page, Scan, counts_rows},
    store::Store,
};

/// A compiled aggregate.
#[derive(Clone)]
pub struct Measuring {
    pub scan: Scan,
    pub grouping: Grouping,
    /// The op of each of the grouping's metrics.
    pub ops: Vec<MetricOp>,
}

/// Compiles a stored definition as of a snapshot.
pub type Compile = fn(&crate::Snapshot, &str) -> Result<Measuring>;

/// Groups and their metrics. Each group has `width` cells in a row.
struct Tally {
    converter: RowConverter,
    /// Each group's keys, as bytes that sort as they do.
    groups: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    key_bytes: usize,
    width: usize,
    /// How many rows each cell has.
    rows: Vec<i64>,
    /// None for a plain count of rows.
    measures: Vec<Option<Measure>>,
}

/// One thread's share of a scan.
struct Gatherer {
    tally: Tally,
    memory: MemoryReservation,
    /// The dictionaries of the last page, and the group behind each combination of their codes.
    known: Option<(Vec<Arc<StringArray>>, Vec<u32>)>,
    groups: Vec<usize>,
    cells: Vec<usize>,
}

/// Gives, for rows of a page and their groups, the cells that they join, and then those that they leave.
type Placer<'a> = &'a (dyn Fn(&Page<'_>, &Rows, &[usize], &mut Vec<usize>) -> Result<()> + Sync);

impl Measuring {
    /// The columns of the answer: the keys, then the metrics.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let Grouping { keys, metrics, .. } = &self.grouping;
        let metrics = metrics.iter().map(|metric| Field::clone(&metric.field()));
        keys.iter().map(|key| key.field.clone()).chain(metrics)
    }

    fn tally(&self, width: usize) -> Result<Tally> {
        let options = SortOptions { descending: false, nulls_first: false };
        let keys = self.grouping.keys.iter().map(|key| key.field.data_type().clone());
        let measures = self.grouping.metrics.iter().zip(&self.ops).map(|(metric, op)| {
            (!counts_rows(metric)).then(|| Measure::new(*op, metric.field().data_type().clone()))
        });
        let mut tally = Tally {
            converter: RowConverter::new(
                keys.map(|key| SortField::new_with_options(key, options)).collect(),
            )?,
            groups: IndexSet::default(),
            key_bytes: 0,
            width,
            rows: Vec::new(),
            measures: measures.collect(),
        };
        if self.grouping.keys.is_empty() {
            tally.group(&[]);
            tally.resize();
        }
        Ok(tally)
    }

    /// Scans into a tally for each thread.
    fn gather(&self, scan: &Scan, store: &Store, width: usize, place: Placer<'_>) -> Result<Vec<Gatherer>> {
        let keys = Keys::new(&self.grouping, &scan.inputs)?;
        let arguments = self.grouping.metrics.iter().flat_map(|metric| metric.expressions());
        let arguments =
            arguments.map(|argument| Bound::new(&argument, &scan.inputs)).collect::<Result<Vec<_>>>()?;
        let used: Vec<_> =
            keys.bounds().iter().chain(&arguments).flat_map(|bound| bound.inputs.clone()).collect();
        let spans = [brainlake_sql::Input::Generation, brainlake_sql::Input::UntilGeneration];
        let reads = [&used[..], &spans[..if width > 1 { 2 } else { 0 }]].concat();
        let memory = MemoryConsumer::new("tally").register(store.context()?.memory_pool());
        let threads = scan.prepare(move |layout| layout.slots_for(&reads))?.fold(
            || None,
            |own, page, mut rows| {
                let own = match own {
                    Some(own) => own,
                    none => none.insert(Gatherer::new(self.tally(width)?, memory.new_empty())),
                };
                page.prefetch(&used)?;
                own.number(&keys, page, &mut rows)?;
                own.memory.try_resize(own.tally.size())?;
                own.tally.resize();
                own.cells.clear();
                place(page, &rows, &own.groups, &mut own.cells)?;
                own.tally.add(&own.cells, rows.len(), |metric| arguments[metric].evaluate(page, &rows))
            },
        )?;
        Ok(threads.into_iter().flatten().collect())
    }
}

impl Gatherer {
    fn new(tally: Tally, memory: MemoryReservation) -> Self {
        Self { tally, memory, known: None, groups: Vec::new(), cells: Vec::new() }
    }

    /// Finds each row's group. Where the keys are dictionary codes, only a new combination is hashed.
    fn number(&mut self, keys: &Keys<'_>, page: &Page<'_>, rows: &mut Rows) -> Result<()> {
        let Some(dictionaries) = keys.number_densely(page, rows, &mut self.groups, usize::MAX)? else {
            return self.tally.intern(&keys.columns(page, rows)?).map(|groups| self.groups = groups);
        };
        self.known.take_if(|(known, _)| !known.iter().zip(&dictionaries).all(|(a, b)| Arc::ptr_eq(a, b)));
        let size = dictionaries.iter().map(|dictionary| dictionary.len() + 1).product();
        let first = if dictionaries.is_empty() { 0 } else { NONE };
        let (_, known) = self.known.get_or_insert_with(|| (dictionaries, vec![first; size]));
        if self.groups.iter().fold(false, |any, code| any | (known[*code] == NONE)) {
            let fresh: Vec<usize> = (0..rows.len())
                .filter(|at| {
                    known[self.groups[*at]] == NONE && {
                        known[self.groups[*at]] = 0;
                        true
                    }
                })
                .collect();
            let mut examples = Rows::List(fresh.iter().map(|at| rows.at(*at) as u32).collect());
            for (at, group) in fresh.iter().zip(self.tally.intern(&keys.columns(page, &mut examples)?)?) {
                known[self.groups[*at]] = group as u32;
            }
        }
        self.groups.iter_mut().for_each(|code| *code = known[*code] as usize);
        Ok(())
    }
}

impl Tally {
    fn group(&mut self, keys: &[u8]) -> usize {
        self.groups.get_index_of(keys).unwrap_or_else(|| {
            self.key_bytes += keys.len() + 48;
            self.groups.insert_full(keys.into()).0
        })
    }

    fn intern(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        Ok(self.converter.convert_columns(keys)?.iter().map(|row| self.group(row.data())).collect())
    }

    /// Gives each group its cells.
    fn resize(&mut self) {
        let cells = self.groups.len() * self.width;
        self.rows.resize(cells, 0);
        self.measures.iter_mut().flatten().for_each(|measure| measure.resize(cells));
    }

    /// About the memory that it takes, once each group has its cells.
    fn size(&self) -> usize {
        let cells = self.groups.len() * self.width;
        self.key_bytes
            + cells * 8
            + self.measures.iter().flatten().map(|measure| measure.size(cells)).sum::<usize>()
    }

    /// Adds so many rows to the first of `cells`, and takes them out of any others.
    fn add(
        &mut self,
        cells: &[usize],
        rows: usize,
        values: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<()> {
        let sides = || cells.chunks(rows).zip([1, -1]);
        for (cells, sign) in sides() {
            cells.iter().for_each(|cell| self.rows[*cell] += sign);
        }
        for (metric, measure) in self.measures.iter_mut().enumerate() {
            if let Some(measure) = measure {
                let values = values(metric)?;
                sides().try_for_each(|(cells, sign)| measure.add(&values, cells, sign))?;
            }
        }
        Ok(())
    }

    /// Takes in another's groups, and gives the place of each here.
    fn adopt(&mut self, other: &Self) -> Vec<usize> {
        let places = other.groups.iter().map(|keys| self.group(keys)).collect();
        self.resize();
        places
    }

    /// Adds some cells of another, each given with the one here that takes it.
    fn absorb(&mut self, other: &Self, pairs: &[(usize, usize)]) {
        pairs.iter().for_each(|(from, to)| self.rows[*to] += other.rows[*from]);
        let measures = self.measures.iter_mut().flatten().zip(other.measures.iter().flatten());
        measures.for_each(|(ours, theirs)| ours.absorb(theirs, pairs));
    }

    /// The groups that pass, in order of their keys. With no keys, the one group always does.
    fn sorted(&self, keep: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut groups: Vec<_> =
            self.groups.iter().zip(0..).filter(|(keys, group)| keys.is_empty() || keep(*group)).collect();
        groups.sort_by_key(|(keys, _)| *keys);
        groups.into_iter().map(|(_, group)| group).collect()
    }

    fn keys(&self, groups: &[usize]) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        Ok(self.converter.convert_rows(groups.iter().map(|group| parser.parse(&self.groups[*group])))?)
    }

    fn metrics(&mut self, groups: &[usize]) -> Result<Vec<ArrayRef>> {
        let rows =
            || Arc::new(Int64Array::from_iter_values(groups.iter().map(|group| self.rows[*group]))) as _;
        let metrics = self.measures.iter_mut();
        metrics
            .map(|measure| measure.as_mut().map_or_else(|| Ok(rows()), |own| own.evaluate(groups)))
            .collect()
    }
}
