//! Answers with many rows. They hold their own data, and stay readable after the brain is closed.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{Field, Schema, SchemaRef},
};
use brainlake_sql::{Inputs, RecordKind, Result, Text};
use brainlake_store::Fetched;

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
}

impl Results {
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
            .then(|| Ok(Record::new(self.kind, self.rows.version(at)?, self.fields.as_ref())))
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
        Ok(Table {
            schema: self.columns.schema(),
            batches: self.rows.to_batches(&self.columns, rows.start..rows.end.min(self.len()))?,
        })
    }
}
