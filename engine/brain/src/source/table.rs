//! A whole source as one table, for the calls that join it to the brain.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array},
    datatypes::{Field, Schema},
};
use brainlake_sql::{Result, Traits, Value, time};
use brainlake_store::columns;
use indexmap::IndexSet;

use super::{Chunk, Reading, Source, cells};
use crate::{Reader, Table};

impl Source {
    /// Reads every row. A column whose type varies gets the type that a field of its values would.
    /// `brain` says how to reach an `s3://` source.
    pub fn into_table(self, brain: &Reader, reading: &Reading) -> Result<Table> {
        let mut batches = Vec::new();
        self.read(brain, reading, &mut |chunk| {
            batches.push(match chunk {
                Chunk::Batch(batch) => batch,
                Chunk::Dicts(rows) => {
                    let names: IndexSet<_> =
                        rows.iter().flat_map(|row| row.iter().map(|(key, _)| key)).collect();
                    let column = |name: &str| {
                        let values = rows.iter().map(|row| row.get(name).cloned().unwrap_or_default());
                        Ok((name.to_owned(), cells::to_array(values.collect())?))
                    };
                    batch(names.into_iter().map(|name| column(name)).collect::<Result<_>>()?, rows.len())?
                }
            });
            Ok(())
        })?;
        unify(batches, reading.zone())
    }
}

pub(super) fn batch(columns: Vec<(String, ArrayRef)>, len: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    assemble(Arc::new(Schema::new(fields)), arrays, len)
}

/// Adds a column, unless the batch has one of that name.
pub(super) fn with_column(batch: &RecordBatch, name: &str, array: ArrayRef) -> Result<RecordBatch> {
    if batch.column_by_name(name).is_some() {
        return Ok(batch.clone());
    }
    let field = Arc::new(Field::new(name, array.data_type().clone(), true));
    let fields: Vec<_> = batch.schema_ref().fields().iter().cloned().chain([field]).collect();
    assemble(
        Arc::new(Schema::new(fields)),
        batch.columns().iter().cloned().chain([array]).collect(),
        batch.num_rows(),
    )
}

pub(super) fn assemble(schema: Arc<Schema>, arrays: Vec<ArrayRef>, len: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema,
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(len)),
    )?)
}

/// Gives the batches one schema.
fn unify(batches: Vec<RecordBatch>, zone: time::Tz) -> Result<Table> {
    let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
    if batches.iter().all(|batch| batch.schema_ref().fields() == schema.fields())
        && !schema.fields().iter().any(|field| cells::is_mixed(field.data_type()))
    {
        return Ok(Table { schema, batches });
    }
    let all = || batches.iter().flat_map(|batch| batch.schema_ref().fields());
    let (mut fields, mut arrays) = (Vec::new(), vec![Vec::new(); batches.len()]);
    for name in all().map(|field| field.name()).collect::<IndexSet<_>>() {
        let mut typed = all().filter(|field| field.name() == name && !field.data_type().is_null());
        let pieces = batches.iter().map(|batch| {
            (batch.column_by_name(name).filter(|array| !array.data_type().is_null()), batch.num_rows())
        });
        let (field, pieces): (Field, Vec<ArrayRef>) = match typed.next() {
            Some(first)
                if !cells::is_mixed(first.data_type())
                    && typed.all(|other| other.data_type() == first.data_type()) =>
            {
                let fill = |(array, len): (Option<&ArrayRef>, _)| {
                    array.map_or_else(|| new_null_array(first.data_type(), len), Arc::clone)
                };
                (Field::clone(first).with_nullable(true), pieces.map(fill).collect())
            }
            _ => {
                let values = pieces
                    .map(|(array, len)| {
                        array
                            .map_or_else(|| Ok(vec![Value::Null; len]), |array| cells::to_values(array, zone))
                    })
                    .collect::<Result<Vec<_>>>()?;
                let shape =
                    values.iter().flatten().fold(Traits::default(), |all, one| all | Traits::of(one)).shape();
                let arrays = values.into_iter().map(|values| columns::from_values(values, &shape));
                (shape.field(name), arrays.collect::<Result<_>>()?)
            }
        };
        fields.push(field);
        arrays.iter_mut().zip(pieces).for_each(|(arrays, piece)| arrays.push(piece));
    }
    let schema = Arc::new(Schema::new(fields));
    let batches = arrays
        .into_iter()
        .zip(&batches)
        .map(|(arrays, old)| assemble(Arc::clone(&schema), arrays, old.num_rows()));
    Ok(Table { batches: batches.collect::<Result<_>>()?, schema })
}
