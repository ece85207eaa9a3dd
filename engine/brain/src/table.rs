//! Answers with many rows. They hold their own data, and stay readable after the brain is closed.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, FixedSizeListBuilder, Float32Builder, Float64Array, NullArray, RecordBatch},
    datatypes::{Field, Schema, SchemaRef},
};
use brainlake_sql::{Inputs, RecordKind, Result, Text, system};
use brainlake_store::{Fetched, Snapshot, Vector, VectorId};

use crate::Record;

/// Rows in Arrow.
#[derive(Clone, Debug)]
pub struct Table {
    /// The columns, which are known even when there are no batches.
    pub schema: SchemaRef,
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
}

impl Table {
    pub(crate) fn from_columns(columns: Vec<(Field, ArrayRef)>) -> Result<Self> {
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        Self::from_parts(fields, vec![arrays])
    }

    /// A table of some columns, given for one stretch of rows after another.
    pub(crate) fn from_parts(fields: Vec<Field>, parts: Vec<Vec<ArrayRef>>) -> Result<Self> {
        let schema = Arc::new(Schema::new(fields));
        let batches = parts.into_iter().map(|part| RecordBatch::try_new(Arc::clone(&schema), part));
        Ok(Self { batches: batches.collect::<Result<_, _>>()?, schema })
    }

    /// Some of the rows, without copying them.
    pub fn slice(mut self, rows: Range<usize>) -> Self {
        let mut before = 0;
        self.batches.retain_mut(|batch| {
            let within = |row: usize| row.saturating_sub(before).min(batch.num_rows());
            let own = within(rows.start)..within(rows.end);
            before += batch.num_rows();
            if own.len() < batch.num_rows() {
                *batch = batch.slice(own.start, own.len());
            }
            !own.is_empty()
        });
        self
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        arrow::util::pretty::pretty_format_batches_with_schema(Arc::clone(&self.schema), &self.batches)
            .map_err(|_| std::fmt::Error)?
            .fmt(f)
    }
}

/// The records that a read found, which are also a table.
pub struct Results {
    pub(crate) kind: RecordKind,
    pub(crate) rows: Fetched,
    pub(crate) columns: Inputs,
    pub(crate) fields: Option<Arc<[Text]>>,
    pub(crate) cursor: Option<String>,
    pub(crate) extras: Extras,
}

/// What records have beside their versions, each for every row or for none.
#[derive(Default)]
pub(crate) struct Extras {
    pub scores: Option<Vec<f64>>,
    /// With their dimension.
    vectors: Option<(Vec<Option<Vector>>, usize)>,
}

impl Extras {
    /// Reads the vectors of rows that were fetched with their hashes.
    pub(crate) fn with_vectors(snapshot: &Snapshot, rows: &Fetched) -> Result<Self> {
        let ids =
            (0..rows.len()).map(|at| Ok(VectorId::of(&*rows.version(at)?))).collect::<Result<Vec<_>>>()?;
        let mut found = snapshot.vectors(&ids.iter().flatten().copied().collect::<Vec<_>>())?.into_iter();
        let vectors = ids.into_iter().map(|id| id.and_then(|_| found.next())).collect();
        Ok(Self {
            scores: None,
            vectors: Some((vectors, snapshot.space().map_or(0, |space| space.dimension))),
        })
    }

    pub(crate) fn attach(&self, record: Record, at: usize) -> Record {
        let vector = self.vectors.as_ref().and_then(|(vectors, _)| vectors[at].clone());
        record.with(self.scores.as_ref().map(|scores| scores[at]), vector)
    }

    /// Puts them in a batch of some of the rows.
    fn fill(&self, batch: &RecordBatch, rows: Range<usize>) -> Result<RecordBatch> {
        let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
        let mut put = |name: &str, column: ArrayRef| match batch.schema().index_of(name) {
            Ok(at) => columns[at] = column,
            Err(_) => {
                fields.push(Arc::new(Field::new(name, column.data_type().clone(), true)));
                columns.push(column);
            }
        };
        if let Some(scores) = &self.scores {
            put(system::SCORE, Arc::new(Float64Array::from(scores[rows.clone()].to_vec())));
        }
        match &self.vectors {
            None => {}
            Some((_, 0)) => put(system::VECTOR, Arc::new(NullArray::new(rows.len()))),
            Some((vectors, dimension)) => {
                let (mut lists, zeros) = (
                    FixedSizeListBuilder::new(Float32Builder::new(), *dimension as i32),
                    vec![0.0; *dimension],
                );
                for vector in &vectors[rows] {
                    lists.values().append_slice(vector.as_ref().map_or(&zeros, Vector::values));
                    lists.append(vector.is_some());
                }
                put(system::VECTOR, Arc::new(lists.finish()));
            }
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }
}

impl Results {
    pub(crate) fn new(
        kind: RecordKind,
        rows: Fetched,
        (fields, columns): (Option<Arc<[Text]>>, Inputs),
    ) -> Self {
        Self { kind, rows, columns, fields, cursor: None, extras: Extras::default() }
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether nothing was found.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The record at a place.
    pub fn get(&self, at: usize) -> Result<Option<Record>> {
        (at < self.len())
            .then(|| {
                Ok(self
                    .extras
                    .attach(Record::new(self.kind, self.rows.version(at)?, self.fields.as_ref()), at))
            })
            .transpose()
    }

    /// All the records, in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<Record>> {
        (0..self.len()).filter_map(|at| self.get(at).transpose())
    }

    /// Continues a limited `find` at the same generation, if there is more.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// The records as a flat table.
    pub fn to_table(&self) -> Result<Table> {
        self.slice(0..self.len())
    }

    /// Some of the records as a flat table.
    pub fn slice(&self, rows: Range<usize>) -> Result<Table> {
        let (schema, mut first) = (self.columns.schema(), rows.start);
        let batches = self.rows.to_batches(&self.columns, rows.start..rows.end.min(self.len()))?;
        if self.extras.scores.is_none() && self.extras.vectors.is_none() {
            return Ok(Table { schema, batches });
        }
        let fill = |batch: &RecordBatch| {
            first += batch.num_rows();
            self.extras.fill(batch, first - batch.num_rows()..first)
        };
        let batches = batches.iter().map(fill).collect::<Result<_>>()?;
        Ok(Table { schema: self.extras.fill(&RecordBatch::new_empty(schema), 0..0)?.schema(), batches })
    }
}
