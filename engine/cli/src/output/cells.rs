//! The cells of a batch as text, for tables and CSV.

use arrow::{
    array::{Array, RecordBatch},
    buffer::NullBuffer,
    datatypes::DataType,
    json::writer::{NullableEncoder, make_encoder},
    util::display::{ArrayFormatter, DurationFormat, FormatOptions},
};
use brainlake::Result;

use super::{json, unwritten};

enum Spelling<'a> {
    Plain(ArrayFormatter<'a>),
    /// Lists and structs, as JSON.
    Nested(NullableEncoder<'a>),
}

/// One column.
pub(super) struct Cells<'a>(Spelling<'a>, Option<NullBuffer>);

/// What a column's cells hold, however they are stored.
pub(super) fn held(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

impl<'a> Cells<'a> {
    pub(super) fn of(batch: &'a RecordBatch, durations: DurationFormat) -> Result<Vec<Self>> {
        let options = FormatOptions::new().with_duration_format(durations);
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
            let spelling = match array.data_type().is_nested() {
                true => make_encoder(field, array, &json::OPTIONS).map(Spelling::Nested),
                false => ArrayFormatter::try_new(array, &options).map(Spelling::Plain),
            };
            Ok(Self(spelling.map_err(unwritten)?, array.logical_nulls()))
        });
        columns.collect()
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.1.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Puts a cell's text in `text`. A null has none.
    pub(super) fn read(&mut self, row: usize, text: &mut String) -> Result<()> {
        text.clear();
        if self.is_null(row) {
            return Ok(());
        }
        match &mut self.0 {
            Spelling::Plain(cells) => cells.value(row).write(text).map_err(unwritten),
            Spelling::Nested(cells) => {
                let mut json = Vec::new();
                cells.encode(row, &mut json);
                text.push_str(&String::from_utf8_lossy(&json));
                Ok(())
            }
        }
    }
}
