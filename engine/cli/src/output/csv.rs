//! CSV, in which text stays text when a spreadsheet opens it.

use arrow::{array::RecordBatch, datatypes::Schema, util::display::DurationFormat};
use brainlake::Result;

use super::{
    Out, Stream,
    cells::{Cells, held},
    unwritten,
};

/// Puts an apostrophe before text that a spreadsheet would run as a formula. Some trim it first,
/// and some take the full-width signs for the plain ones.
fn guard(text: &mut String) {
    if text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        text.insert(0, '\'');
    }
}

pub(super) fn write(schema: &Schema, batches: Stream<RecordBatch>, raw: bool, out: Out<'_>) -> Result<()> {
    // A query's refusal comes with its first batch, and should leave no header behind.
    let mut batches = batches.peekable();
    batches.next_if(Result::is_err).transpose()?;
    let (mut file, mut text) = (csv::Writer::from_writer(out), String::new());
    let names = schema.fields().iter().map(|field| {
        let mut name = field.name().clone();
        if !raw {
            guard(&mut name);
        }
        name
    });
    file.write_record(names).map_err(unwritten)?;
    let guarded: Vec<_> =
        schema.fields().iter().map(|field| !raw && held(field.data_type()).is_string()).collect();
    for batch in batches {
        let batch = batch?;
        let mut columns = Cells::of(&batch, DurationFormat::ISO8601)?;
        for row in 0..batch.num_rows() {
            for (cells, guarded) in columns.iter_mut().zip(&guarded) {
                cells.read(row, &mut text)?;
                if *guarded {
                    guard(&mut text);
                }
                file.write_field(&text).map_err(unwritten)?;
            }
            file.write_record(None::<&[u8]>).map_err(unwritten)?;
        }
    }
    file.flush().map_err(unwritten)
}
