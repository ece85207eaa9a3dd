//! Tables for people. Stored text can never steer the terminal.

use std::borrow::Cow;

use arrow::{array::RecordBatch, datatypes::Schema, util::display::DurationFormat};
use brainlake::{Result, Table};
use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::{
    Answer, Out, Stream,
    cells::{Cells, held},
    unwritten,
};

/// The first rows decide the widths, so that the rest can stream.
const SAMPLE: usize = 1000;
/// A terminal that is too narrow has its columns cut down to this, before any is left out.
const NARROWEST: usize = 24;
/// No column is padded beyond this, or one long cell would swell every row.
const WIDEST: usize = 100;
/// The dullness of a column that holds only its default. A table of more than a few columns drops it.
const MUTE: usize = 3;
const FEW: usize = 10;
const GAP: &str = "  ";

/// Text with its control characters, and those that reorder or break a line, spelled out.
pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

fn rows(batches: Stream<RecordBatch>) -> Stream<Vec<String>> {
    let spell = |batch: RecordBatch| {
        let (mut columns, mut text) = (Cells::of(&batch, DurationFormat::Pretty)?, String::new());
        let mut row = |row| {
            columns
                .iter_mut()
                .map(|cells| cells.read(row, &mut text).map(|()| escaped(&text).into()))
                .collect()
        };
        Ok((0..batch.num_rows()).map(&mut row).collect::<Vec<Result<_>>>())
    };
    let slices = Answer::within(batches, move |batch| {
        (0..batch.num_rows())
            .step_by(SAMPLE)
            .map(move |at| spell(batch.slice(at, SAMPLE.min(batch.num_rows() - at))))
    });
    Answer::within(slices, Vec::into_iter)
}

struct Column {
    at: usize,
    name: String,
    width: usize,
    alignment: Alignment,
}

/// How readily a column is left out. Those of the engine that seldom say anything go first.
fn dullness(column: &Column, sample: &[Vec<String>]) -> usize {
    let is_all = |text: &str| sample.iter().all(|row| row[column.at] == text);
    match column.name.strip_prefix("system.") {
        Some(_) if is_all("") => MUTE,
        Some("score") if is_all("1.0") => MUTE,
        Some("visibility") if is_all("public") => MUTE,
        Some("visibility" | "createdAt" | "rev" | "untilGeneration" | "validTo") => 2,
        Some("updatedAt" | "type") => 1,
        _ => 0,
    }
}

/// Makes columns fit a terminal, and gives the names of those that it leaves out.
fn fit(columns: &mut Vec<Column>, sample: &[Vec<String>], terminal: usize) -> Vec<String> {
    let total = |columns: &[Column], most: usize| {
        columns
            .iter()
            .map(|column| column.width.min(most) + GAP.len())
            .sum::<usize>()
            .saturating_sub(GAP.len())
    };
    let rank = |column: &Column| (dullness(column, sample), column.at);
    let mut hidden = Vec::new();
    while columns.len() > 1 && total(columns, NARROWEST) > terminal {
        hidden.extend((0..columns.len()).max_by_key(|at| rank(&columns[*at])).map(|at| columns.remove(at)));
    }
    let most = (1..=terminal).rev().find(|most| total(columns, *most) <= terminal).unwrap_or(1);
    columns.iter_mut().for_each(|column| column.width = column.width.min(most));
    hidden.sort_by_key(|column| column.at);
    hidden.into_iter().map(|column| column.name).collect()
}

pub(super) fn write(
    schema: &Schema,
    batches: Stream<RecordBatch>,
    terminal: Option<usize>,
    out: Out<'_>,
) -> Result<()> {
    let mut rows = rows(batches);
    let sample = rows.by_ref().take(SAMPLE).collect::<Result<Vec<_>>>()?;
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        let name = escaped(field.name()).into_owned();
        let widest =
            sample.iter().map(|row| &row[at]).chain([&name]).map(|text| measure_text_width(text)).max();
        let alignment = if held(field.data_type()).is_numeric() { Alignment::Right } else { Alignment::Left };
        Column { at, name, width: widest.unwrap_or(0).min(terminal.unwrap_or(WIDEST)), alignment }
    });
    let mut columns: Vec<_> = columns.collect();
    if sample.len() < SAMPLE && columns.len() > FEW {
        columns.retain(|column| column.at == 0 || dullness(column, &sample) < MUTE);
    }
    let hidden = terminal.map(|terminal| fit(&mut columns, &sample, terminal)).unwrap_or_default();
    let mut line = |cell: &dyn Fn(&Column) -> Cow<'_, str>| {
        let pad = |column: &Column| {
            // A number that was cut short would read as another.
            let cut = terminal.filter(|_| column.alignment == Alignment::Left).map(|_| "…");
            let text = cell(column);
            let cut = cut.filter(|_| measure_text_width(&text) > column.width);
            pad_str(&text, column.width, column.alignment, cut).into_owned()
        };
        writeln!(out, "{}", columns.iter().map(pad).collect::<Vec<_>>().join(GAP).trim_end_matches(' '))
            .map_err(unwritten)
    };
    line(&|column| column.name.as_str().into())?;
    line(&|column| "─".repeat(column.width).into())?;
    let mut count = 0;
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        line(&|column| row[column.at].clone().into())?;
        count += 1;
    }
    match (terminal, count, &hidden[..]) {
        (None, ..) => Ok(()),
        (_, 1, []) => writeln!(out, "1 row"),
        (_, _, []) => writeln!(out, "{count} rows"),
        (Some(width), ..) => {
            let names = hidden.join(", ");
            let rows = if count == 1 { "1 row".into() } else { format!("{count} rows") };
            writeln!(
                out,
                "{rows}. To see every column, pipe it to less -S.\nNot shown: {}",
                truncate_str(&names, width.saturating_sub(11), "…")
            )
        }
    }
    .map_err(unwritten)
}

/// One row, with a line for each field that it has.
pub(super) fn write_row(row: &Table, out: Out<'_>) -> Result<()> {
    let names: Vec<_> = row.schema.fields().iter().map(|field| escaped(field.name())).collect();
    let width = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0).min(WIDEST);
    for batch in row.batches.iter().filter(|batch| batch.num_rows() > 0) {
        let (columns, mut text) = (Cells::of(batch, DurationFormat::Pretty)?, String::new());
        for (name, mut cells) in names.iter().zip(columns).filter(|(_, cells)| !cells.is_null(0)) {
            cells.read(0, &mut text)?;
            writeln!(out, "{}{GAP}{}", pad_str(name, width, Alignment::Left, None), escaped(&text))
                .map_err(unwritten)?;
        }
    }
    Ok(())
}
