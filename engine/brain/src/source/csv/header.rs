//! Finding a file's delimiter and its header, and what the header's names mean.

use std::cmp::Reverse;

use brainlake_sql::{Error, Result, Text, Value};
use hashbrown::HashMap;

use super::records::{Record, Records};
use crate::source::{Csv, at_line, numbers, times};

/// In the order that wins a tie.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 100;

/// What names have in common that differ only in letter case or in what joins their words.
fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// The first rows, as one delimiter cuts them.
struct Sample {
    delimiter: u8,
    rows: Vec<Record>,
    header: usize,
    /// Whether the header has the columns that the call names.
    has_named: bool,
}

impl Sample {
    fn new(head: &[u8], csv: &Csv, delimiter: u8, named: &[String]) -> Self {
        let mut records = Records::new(head, "", csv, delimiter);
        // Whatever is wrong with a row is reported when the file is read.
        let next = || {
            let mut record = Record::default();
            records
                .next(&mut record, csv.skip.unwrap_or(0).saturating_add(1))
                .unwrap_or(false)
                .then_some(record)
        };
        let rows: Vec<Record> = std::iter::from_fn(next).take(SAMPLE_ROWS).collect();
        let is_first = csv.skip.is_some() || csv.names.is_some();
        let has_named = |row: &Record| {
            let names: Vec<_> = row.cells().map(|cell| folded(&String::from_utf8_lossy(cell))).collect();
            !named.is_empty() && named.iter().all(|name| names.contains(name))
        };
        // A row of data may hold a name too, but then the rows above it are no titles.
        let filled = |row: &Record| row.cells().filter(|cell| !cell.is_empty()).count();
        let heads = |at: &usize| {
            let (above, row) = (&rows[..*at], &rows[*at]);
            above.last().is_none_or(|last| row.line > last.line + 1)
                || above.iter().all(|title| filled(title) < filled(row))
        };
        let candidates = 0..if is_first { rows.len().min(1) } else { rows.len() };
        let by_name = candidates
            .filter(|at| has_named(&rows[*at]))
            .filter(heads)
            .min_by_key(|at| Reverse(rows[*at].extent()));
        let header = by_name.unwrap_or_else(|| if is_first { 0 } else { below_titles(&rows) });
        Self { delimiter, rows, header, has_named: by_name.is_some() }
    }

    fn merit(&self) -> impl Ord + use<> {
        let width = self.rows.get(self.header).map_or(0, Record::len);
        let fitting = self.rows.iter().skip(self.header).filter(|row| row.len() == width).count();
        (self.has_named, width > 1, fitting, width <= 1 && self.delimiter == b',')
    }
}

/// How many rows lie above the header: narrow rows that an empty one sets apart from a wider
/// table, or else titles and details such as `Exported:,today`.
fn below_titles(rows: &[Record]) -> usize {
    let is_title = |row: &&Record| row.extent() == 1 || (row.extent() == 2 && row.cell(0).ends_with(b":"));
    let narrow = rows.iter().take_while(|row| row.extent() <= 2).count();
    let is_apart = (1..rows.len()).contains(&narrow) && rows[narrow].line > rows[narrow - 1].line + 1;
    let above = if is_apart { narrow } else { rows.iter().take_while(is_title).count() };
    // One long row at the end of a list does not make a title of the list.
    let below = rows.iter().skip(above).filter(|row| row.len() > 1).count();
    if below * 2 > rows.len() - above && (below > 1 || above == 1) && above <= 20 { above } else { 0 }
}

/// Gives the delimiter and the header's line. `named` are columns that the file must have.
pub(super) fn locate<'a>(
    head: &[u8],
    file: &str,
    csv: &Csv,
    named: impl Iterator<Item = &'a Text>,
) -> Result<(u8, usize)> {
    let named: Vec<String> = named.map(|name| folded(name)).collect();
    let is_tsv = file.to_lowercase().trim_end_matches(".gz").ends_with(".tsv") && head.contains(&b'\t');
    let present = DELIMITERS.into_iter().filter(|mark| b",;".contains(mark) || head.contains(mark));
    let tried =
        csv.delimiter.or(is_tsv.then_some(b'\t')).map_or_else(|| present.collect(), |given| vec![given]);
    let samples = tried.into_iter().map(|delimiter| Sample::new(head, csv, delimiter, &named));
    let best = samples
        .min_by_key(|sample| Reverse(sample.merit()))
        .ok_or_else(|| Error::internal("no delimiter"))?;
    let Some(header) = best.rows.get(best.header) else {
        return Ok((best.delimiter, csv.skip.unwrap_or(0).saturating_add(1)));
    };
    // Years head columns, and so do the places of a frame's columns that have no names.
    let is_data = |(at, cell): &(usize, &str)| match numbers::nearest(cell, b'.') {
        Some(Value::Int(1900..=2100)) => false,
        Some(Value::Int(int)) => int != *at as i64 - i64::from(header.cell(0).is_empty()),
        number => {
            number.and_then(|number| number.as_f64()).is_some_and(f64::is_finite)
                || times::readings(cell) != [None; 2]
        }
    };
    let is_guess = !best.has_named && csv.skip.is_none() && csv.names.is_none();
    match header.cells().map(|cell| str::from_utf8(cell).unwrap_or_default()).enumerate().find(is_data) {
        Some((_, cell)) if is_guess => {
            let help = format!(
                r#"give csv={{"names": [...]}} if the file has no header, or say how many lines lie above it, as in csv={{"skip": {}}}"#,
                header.line - 1
            );
            let message = format!("this should be the header, but {cell:?} looks like a value");
            Err(at_line(Error::data(message, help), file, header.line))
        }
        _ => Ok((best.delimiter, header.line)),
    }
}

/// The names that a header may spell another way, the first of them winning.
#[derive(Default)]
pub(super) struct Known(HashMap<String, Vec<(Text, bool)>>);

impl Known {
    /// A name that `insists` also takes the place of another known one.
    pub(super) fn add(&mut self, name: &Text, insists: bool) {
        let spellings = self.0.entry(folded(name)).or_default();
        if spellings.iter().all(|(other, _)| other != name) {
            spellings.push((Text::clone(name), insists));
        }
    }

    /// Gives each name its known spelling, unless the header tells the spellings apart.
    pub(super) fn respell(&self, names: &mut [Text]) {
        let mut counts = HashMap::<String, usize>::new();
        names.iter().for_each(|name| *counts.entry(folded(name)).or_default() += 1);
        for name in names {
            let key = folded(name);
            let Some(spellings) = self.0.get(&key).filter(|_| counts[&key] == 1) else { continue };
            let best = spellings.iter().min_by_key(|(other, insists)| (!insists, other != name));
            *name = best.map_or_else(|| Text::clone(name), |(known, _)| Text::clone(known));
        }
    }
}
