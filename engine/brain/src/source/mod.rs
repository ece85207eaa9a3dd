//! Where rows come from: Arrow data, dicts and files.
//!
//! `files` finds each file's format, and hands text to `csv` and `json`. All rows then pass through
//! a `Feed`, which reads their `times` and what `frames` mean by their columns. `cells` turns any
//! Arrow column into values.

pub(crate) mod cells;
mod csv;
mod files;
mod formats;
mod frames;
mod ipc;
mod json;
mod numbers;
mod options;
mod partitions;
mod table;
mod times;

use std::io::{self, Read};

use arrow::array::{RecordBatch, RecordBatchReader};
use brainlake_sql::{Error, Map, Result, Value};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
pub(crate) use files::{Bytes, Format, Opened, guarded};
use formats::Formats;
pub use json::parse_json;
pub use options::{Csv, CsvType, Reading, SourceOptions, TimeFormat};

use crate::Reader;

const BATCH_ROWS: usize = 16_384;
/// A batch of text ends early once it has so many bytes.
const BATCH_BYTES: usize = 4 << 20;

/// Rows, which are read once, as a stream.
pub enum Source {
    /// Arrow batches.
    Arrow(Box<dyn RecordBatchReader + Send>),
    /// Dicts. A key that one lacks is left alone.
    Dicts(Box<dyn Iterator<Item = Result<Map>> + Send>),
    /// The path, glob or URL of CSV, JSON, Parquet or Arrow files, or of a folder of them.
    Path(String),
}

/// Some rows of a source. Each batch may have another schema, and an empty one says which columns
/// there are.
pub(crate) enum Chunk {
    Batch(RecordBatch),
    Dicts(Vec<Map>),
}

type Sink<'a> = &'a mut dyn FnMut(Chunk) -> Result<()>;

/// Rows count from 1.
pub(crate) fn at_row(error: Error, row: usize) -> Error {
    error.within(format_args!("row {row}")).with("row", row as i64)
}

pub(crate) fn at_line(error: Error, file: &str, line: usize) -> Error {
    error.within(format_args!("{file}, line {line}")).with("file", file).with("line", line as i64)
}

/// The error of ours that a library has wrapped in its own, if there is one.
pub(crate) fn our_error(cause: &(dyn std::error::Error + 'static)) -> Option<Error> {
    let ours = std::iter::successors(Some(cause), |cause| cause.source()).find_map(|cause| {
        let wrapped = cause.downcast_ref::<io::Error>().and_then(|cause| cause.get_ref()?.downcast_ref());
        cause.downcast_ref::<Error>().or(wrapped)
    });
    ours.cloned()
}

pub(crate) fn unreadable(what: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    our_error(cause).unwrap_or_else(|| {
        Error::data(format!("{what} could not be read: {cause}"), "check that it is whole and in that format")
    })
}

/// UTF-8, without a byte-order mark. What is meant to be UTF-8 already is passed on unchecked.
pub(crate) fn text_of(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Takes rows from a reader to the caller.
struct Feed<'a> {
    reading: &'a Reading,
    formats: &'a Formats<'a>,
    sink: Sink<'a>,
    rows: usize,
}

impl Feed<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows().max(1)).step_by(BATCH_ROWS) {
            let part = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
            let part = frames::as_meant(&part, self.reading, |name, array| {
                self.formats.read_array(name, array, self.rows)
            })?;
            self.rows += part.num_rows();
            (self.sink)(Chunk::Batch(part))?;
        }
        Ok(())
    }

    fn dicts(&mut self, mut rows: Vec<Map>) -> Result<()> {
        self.formats.read_dicts(&mut rows, self.rows)?;
        self.rows += rows.len();
        (self.sink)(Chunk::Dicts(rows))
    }

    /// Makes a refusal of what `send` sends name the file, and the line if `line_of` knows its row.
    fn in_file(
        &mut self,
        file: &str,
        line_of: impl Fn(usize) -> Option<usize>,
        send: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let first = self.rows + 1;
        send(self).map_err(|error| {
            let row = if let Some(Value::Int(row)) = error.fact("row") {
                (*row as usize).checked_sub(first)
            } else {
                None
            };
            match row.and_then(line_of) {
                Some(line) => at_line(error, file, line),
                None => error.within(file),
            }
        })
    }
}

impl Source {
    pub(crate) fn read(self, brain: &Reader, reading: &Reading, sink: Sink<'_>) -> Result<()> {
        let SourceOptions { csv, storage_options, .. } = &reading.options;
        let for_files = [("csv", csv.is_some()), ("storage_options", storage_options.is_some())];
        if let Some((name, _)) = for_files.iter().find(|(_, given)| *given && !matches!(self, Self::Path(_)))
        {
            return Err(Error::argument(format!("the option {name} applies only to files"), "leave it out"));
        }
        let formats = Formats::new(reading)?;
        let mut feed = Feed { reading, formats: &formats, sink, rows: 0 };
        match self {
            Self::Path(pattern) => files::read(&pattern, brain, &mut feed)?,
            Self::Arrow(mut reader) => {
                feed.batch(&RecordBatch::new_empty(reader.schema()))?;
                reader.try_for_each(|batch| {
                    feed.batch(&batch.map_err(|cause| unreadable("the source", &cause))?)
                })?;
            }
            Self::Dicts(dicts) => {
                let numbered = dicts.zip(1..).map(|(dict, row)| dict.map_err(|error| at_row(error, row)));
                let mut dicts = numbered.peekable();
                while dicts.peek().is_some() {
                    feed.dicts(dicts.by_ref().take(BATCH_ROWS / 4).collect::<Result<_>>()?)?;
                }
            }
        }
        if feed.rows > 0 { formats.check_used() } else { Ok(()) }
    }
}
