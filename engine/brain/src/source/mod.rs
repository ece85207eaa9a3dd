//! Where rows come from: Arrow data, dicts and files.

pub(crate) mod cells;
mod options;
mod table;

use std::{fs::File, path::PathBuf};

use arrow::array::{RecordBatch, RecordBatchReader};
use brainlake_sql::{Error, Map, Result};
use brainlake_store::Place;
pub use options::{Csv, CsvType, Reading, SourceOptions, TimeFormat};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::Reader;

const BATCH_ROWS: usize = 16_384;

/// The rows of a load. They are read once, as a stream.
pub enum Source {
    /// Arrow batches.
    Arrow(Box<dyn RecordBatchReader + Send>),
    /// Dicts. A key that one lacks is left alone.
    Dicts(Box<dyn Iterator<Item = Result<Map>> + Send>),
    /// The path of a Parquet file or of a folder of them, or a glob.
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

fn unreadable(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Error::data(
        format!("{what} could not be read: {cause}"),
        "give Parquet files, Arrow data (such as a pandas or Polars frame) or a list of dicts",
    )
}

fn files(pattern: &str) -> Result<Vec<PathBuf>> {
    let missing = || {
        Error::argument(
            format!("there is no file at {pattern:?}"),
            "give the path of a Parquet file or of a folder of them, or a glob",
        )
    };
    let Ok(Place::Folder(path)) = Place::parse(pattern, &Default::default()) else { return Err(missing()) };
    if path.is_file() {
        return Ok(vec![path]);
    }
    let text = path.to_string_lossy();
    let pattern = if path.is_dir() {
        format!("{}/**/*.parquet", glob::Pattern::escape(&text))
    } else {
        text.into_owned()
    };
    let found = glob::glob(&pattern)
        .map_err(|_| missing())?
        .collect::<Result<Vec<_>, _>>()
        .map_err(|cause| unreadable(&pattern, cause))?;
    if found.is_empty() { Err(missing()) } else { Ok(found) }
}

fn read_batches(reader: impl RecordBatchReader, name: &str, sink: Sink<'_>) -> Result<()> {
    sink(Chunk::Batch(RecordBatch::new_empty(reader.schema())))?;
    for batch in reader {
        let batch = batch.map_err(|cause| unreadable(name, cause))?;
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            sink(Chunk::Batch(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))))?;
        }
    }
    Ok(())
}

impl Source {
    pub(crate) fn read(self, _brain: &Reader, reading: &Reading, sink: Sink<'_>) -> Result<()> {
        if !matches!(reading.options, SourceOptions { csv: None, time_format: None, storage_options: None }) {
            return Err(Error::argument("an option does not apply to this source", "leave it out"));
        }
        match self {
            Self::Arrow(reader) => read_batches(reader, "the source", sink),
            Self::Path(pattern) => files(&pattern)?.iter().try_for_each(|path| {
                let name = path.display().to_string();
                let open = || {
                    ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?
                        .with_batch_size(BATCH_ROWS)
                        .build()
                };
                read_batches(
                    open().map_err(|cause| unreadable(format_args!("{name}, as Parquet,"), cause))?,
                    &name,
                    sink,
                )
            }),
            Self::Dicts(dicts) => {
                let mut dicts = dicts.zip(1..).map(|(dict, row)| dict.map_err(|error| at_row(error, row)));
                loop {
                    let rows = dicts.by_ref().take(BATCH_ROWS / 4).collect::<Result<Vec<_>>>()?;
                    if rows.is_empty() {
                        return Ok(());
                    }
                    sink(Chunk::Dicts(rows))?;
                }
            }
        }
    }
}
