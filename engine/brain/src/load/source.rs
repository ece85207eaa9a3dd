//! Where a load's rows come from.

use std::{fs::File, path::PathBuf};

use arrow::array::RecordBatchReader;
use brainlake_sql::{Error, Map, Result};
use brainlake_store::{Place, columns::Block};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::rows::Intake;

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

type Sink<'a> = &'a mut dyn FnMut(Block) -> Result<()>;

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

fn read_batches(
    reader: impl RecordBatchReader,
    name: &str,
    intake: &mut Intake<'_>,
    sink: Sink<'_>,
) -> Result<()> {
    let roles = intake.roles(&reader.schema())?;
    for batch in reader {
        let batch = batch.map_err(|cause| unreadable(name, cause))?;
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            sink(intake.batch(&roles, &batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))?)?;
        }
    }
    Ok(())
}

impl Source {
    pub(super) fn read(self, intake: &mut Intake<'_>, sink: Sink<'_>) -> Result<()> {
        match self {
            Self::Arrow(reader) => read_batches(reader, "the source", intake, sink),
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
                    intake,
                    sink,
                )
            }),
            Self::Dicts(mut dicts) => loop {
                let numbered = (intake.rows + 1..).zip(dicts.by_ref().take(BATCH_ROWS / 4));
                let rows = numbered
                    .map(|(row, dict)| dict.map_err(|error| super::rows::at_row(error, row)))
                    .collect::<Result<Vec<_>>>()?;
                if rows.is_empty() {
                    return intake.check_dicts();
                }
                sink(intake.dicts(rows)?)?;
            },
        }
    }
}
