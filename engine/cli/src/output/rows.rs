//! Small tables, made from values.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
    },
    datatypes::{Field, Schema},
};
use brainlake::{Kind, Result, Table, Value, instants};

const EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.json");

/// Whether a column holds JSON text.
pub(super) fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION.1)
}

fn column<'a>(name: &str, kind: Kind, cells: impl Iterator<Item = &'a Value>) -> (Field, ArrayRef) {
    let mut metadata = HashMap::new();
    let array: ArrayRef = match kind {
        Kind::Bool => Arc::new(
            cells.map(|cell| (!cell.is_null()).then(|| *cell == true.into())).collect::<BooleanArray>(),
        ),
        Kind::Int => Arc::new(
            cells
                .map(|cell| if let Value::Int(int) = cell { Some(*int) } else { None })
                .collect::<Int64Array>(),
        ),
        Kind::Float => Arc::new(cells.map(Value::as_f64).collect::<Float64Array>()),
        Kind::Str | Kind::Null => Arc::new(cells.map(Value::as_str).collect::<StringArray>()),
        Kind::DateTime => {
            let stamps = cells.map(|cell| instants::instant(cell).map(instants::stamp));
            Arc::new(stamps.collect::<TimestampMillisecondArray>().with_timezone("UTC"))
        }
        Kind::Date | Kind::List | Kind::Dict => {
            metadata.insert(EXTENSION.0.into(), EXTENSION.1.into());
            Arc::new(cells.map(|cell| (!cell.is_null()).then(|| cell.to_json())).collect::<StringArray>())
        }
    };
    (Field::new(name, array.data_type().clone(), true).with_metadata(metadata), array)
}

/// Rows whose every cell is null or of its column's kind. A datetime is one of the engine's stamps.
pub(crate) fn batch(columns: &[(&str, Kind)], rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let each =
        |(at, (name, kind)): (usize, &(&str, Kind))| column(name, *kind, rows.iter().map(|row| &row[at]));
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.iter().enumerate().map(each).unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

/// The same, where the cells say what kind each column is.
pub(crate) fn table(names: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<Value>>) -> Result<Table> {
    let rows: Vec<_> = rows.into_iter().collect();
    let kind = |at: usize| rows.iter().map(|row| row[at].kind()).max().unwrap_or(Kind::Null);
    let columns: Vec<_> = names.iter().enumerate().map(|(at, name)| (name.as_ref(), kind(at))).collect();
    batch(&columns, &rows).map(|batch| Table { schema: batch.schema(), batches: vec![batch] })
}
