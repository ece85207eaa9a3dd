//! From a path, glob or URL to the reader of each file's format.

use std::{
    fs::File,
    io::{self, BufReader, Cursor, Read, Seek},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use arrow::{
    array::{RecordBatch, RecordBatchReader},
    ipc::reader::{FileReader, StreamReader},
};
use brainlake_sql::{Error, Result};
use brainlake_store::{Found, Outside};
use flate2::read::MultiGzDecoder;
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};

use super::{BATCH_ROWS, Feed, csv::CsvFiles, frames::RangeIndex, json, partitions::Partitions, unreadable};
use crate::Reader;

pub(crate) type Bytes = Box<dyn Read + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Json,
    Parquet,
    Arrow,
}

impl Format {
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        Some(match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "parquet" | "parq" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        ["CSV", "JSON", "Parquet", "Arrow"][self as usize]
    }
}

const ARROW_FILE: &[u8] = b"ARROW1";

/// How the files begin that people may take for data files.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "a workbook"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"SQLite format 3", "an SQLite database"),
    (b"<!DOCTYPE html", "a web page"),
    (b"<html", "a web page"),
];

/// A file whose first bytes have been looked at.
pub(crate) struct Opened<'a> {
    name: &'a str,
    /// Where it is, if it is an ordinary file on disk.
    path: Option<&'a Path>,
    head: Vec<u8>,
    rest: Bytes,
    gzipped: bool,
}

impl<'a> Opened<'a> {
    pub(crate) fn new(file: &'a Outside) -> Result<Self> {
        Self::of_stream(&file.name, file.path(), file.open()?)
    }

    pub(crate) fn of_stream(name: &'a str, path: Option<&'a Path>, bytes: Bytes) -> Result<Self> {
        let look = |mut rest: Bytes, gzipped| {
            let mut head = Vec::new();
            rest.by_ref().take(64).read_to_end(&mut head).map_err(|cause| unreadable(name, &cause))?;
            Ok(Self { name, path, head, rest, gzipped })
        };
        match look(bytes, false)? {
            packed if packed.head.starts_with(b"\x1f\x8b") => {
                look(Box::new(MultiGzDecoder::new(packed.bytes())), true)
            }
            plain => Ok(plain),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.name
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.head.starts_with(b"PAR1\x15")
    }

    /// A binary format shows in the first bytes, and a text format in the name if there is one.
    fn format(&self, told_csv: bool) -> Result<Format> {
        let starts =
            |mark: &[u8]| self.head.get(..mark.len()).is_some_and(|head| head.eq_ignore_ascii_case(mark));
        if let Some((_, what)) = FOREIGN.iter().find(|(mark, _)| starts(mark)) {
            let help =
                "give a CSV, JSON, Parquet or Arrow file, plain or gzipped, or read it into a frame first";
            return Err(Error::data(format!("{} is {what}", self.name), help).with("file", self.name));
        }
        let text = self.head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.head);
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        Ok(match (Format::of_name(self.name), marks.next(), marks.next()) {
            _ if self.is_parquet() => Format::Parquet,
            _ if self.head.starts_with(b"ARROW1\0") || self.head.starts_with(&[0xff; 4]) => Format::Arrow,
            (Some(named), ..) => named,
            (_, Some(b'{'), _) | (_, Some(b'['), Some(b'{' | b']')) if !told_csv => Format::Json,
            _ => Format::Csv,
        })
    }

    pub(crate) fn bytes(self) -> Bytes {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    /// For the formats that are read from their end. What is not on disk is copied there first.
    pub(crate) fn seekable(self) -> io::Result<File> {
        if let Some(path) = self.path.filter(|_| !self.gzipped) {
            return File::open(path);
        }
        let mut copy = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
        io::copy(&mut self.bytes(), &mut copy)?;
        let mut copy = copy.into_inner()?;
        copy.rewind().map(|()| copy)
    }
}

/// The data files of a folder or glob, without what writers leave beside them.
fn choose(Found { mut files, is_folder }: Found) -> Result<Vec<Outside>> {
    let folder = files.first().map_or("", |file| file.name.trim_end_matches(&file.within)).to_owned();
    let refuse = |what: &str, help: &str| Err(Error::argument(format!("{folder} {what}"), help));
    if is_folder && files.iter().any(|file| file.within.starts_with("_delta_log/")) {
        return refuse(
            "is a Delta table, whose files include deleted rows",
            "read it with deltalake, and load that",
        );
    }
    files.retain(|file| match is_folder {
        true => {
            let is_aside = |part: &str| part.starts_with('_') && !part.contains('=');
            Format::of_name(&file.name).is_some() && !file.within.split('/').any(is_aside)
        }
        false => file.within.rsplit('/').next() != Some("_SUCCESS"),
    });
    let mut formats = files.iter().filter_map(|file| Format::of_name(&file.name)).filter(|_| is_folder);
    let help = "choose files with a glob, such as \"data/*.csv\"";
    match formats.next().and_then(|first| Some((first, formats.find(|other| *other != first)?))) {
        _ if files.is_empty() => refuse("holds no CSV, JSON, Parquet or Arrow file", help),
        Some((one, other)) => refuse(&format!("holds both {} and {} files", one.name(), other.name()), help),
        None => Ok(files),
    }
}

pub(super) fn read(pattern: &str, brain: &Reader, feed: &mut Feed<'_>) -> Result<()> {
    let (reading, options) = (feed.reading, &feed.reading.options);
    let files = choose(Outside::find(pattern, options.storage_options.as_ref(), brain.store().place())?)?;
    let partitions = Partitions::of(&files, reading);
    // A column's type is settled over all the CSV files that come in a row.
    let (mut csv, spelling) = (None, options.csv.clone().unwrap_or_default());
    for (file, partition) in files.iter().zip(partitions) {
        let opened = Opened::new(file)?;
        let format = opened.format(options.csv.is_some())?;
        if format == Format::Csv {
            let csv = match &mut csv {
                Some(csv) => csv,
                none => none.insert(CsvFiles::new(brain, reading, feed.formats, &spelling)?),
            };
            csv.push(&file.name, opened.bytes(), partition)?;
            continue;
        }
        if options.csv.is_some() {
            let message = format!("csv does not apply to {}, which is {}", file.name, format.name());
            return Err(Error::argument(message, "leave it out"));
        }
        csv.take().map_or(Ok(()), |csv| csv.finish(feed))?;
        match format {
            Format::Json => json::read(opened.bytes(), &file.name, reading, |mut rows, lines| {
                partition.add_to_dicts(&mut rows);
                feed.in_file(&file.name, |row| lines.get(row).copied(), |feed| feed.dicts(rows))
            })?,
            _ => read_columnar(opened, format, &partition, feed)?,
        }
    }
    csv.map_or(Ok(()), |csv| csv.finish(feed))
}

type Cause = Box<dyn std::error::Error>;

fn read_columnar(
    opened: Opened<'_>,
    format: Format,
    partition: &Partitions,
    feed: &mut Feed<'_>,
) -> Result<()> {
    let (name, reading) = (opened.name, feed.reading);
    let what = format!("{name}, as {},", format.name());
    let mut index = None;
    let mut reader = guarded(&what, || -> Result<Box<dyn RecordBatchReader>, Cause> {
        if format == Format::Arrow {
            let (has_footer, file) = (opened.head.starts_with(ARROW_FILE), opened.seekable()?);
            if !super::ipc::is_plausible(&file, has_footer)? {
                return Err("it is damaged or cut short".into());
            } else if has_footer {
                return Ok(Box::new(FileReader::try_new_buffered(file, None)?));
            }
            return Ok(Box::new(StreamReader::try_new(BufReader::new(file), None)?));
        }
        let builder = ParquetRecordBatchReaderBuilder::try_new(opened.seekable()?)?;
        index = RangeIndex::of(builder.schema(), builder.metadata().file_metadata().num_rows());
        let names = || builder.schema().fields().iter().map(|field| field.name());
        // If a column is missing, the refusal should list them all.
        let is_whole = reading.named().all(|named| names().any(|name| **named == **name));
        let used = names().enumerate().filter(|(_, name)| !is_whole || reading.uses(name)).map(|(at, _)| at);
        let mask = ProjectionMask::roots(builder.parquet_schema(), used);
        Ok(Box::new(builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()?))
    })?;
    let mut next = Some(RecordBatch::new_empty(reader.schema()));
    while let Some(mut batch) = next {
        if let Some(index) = &mut index {
            batch = index.add_to(&batch)?;
        }
        let batch = partition.add_to(&batch)?;
        feed.in_file(name, |_| None, |feed| feed.batch(&batch))?;
        next = guarded(&what, || Ok(reader.next().transpose()?))?;
    }
    Ok(())
}

/// The Parquet and Arrow readers panic on some damaged files.
pub(crate) fn guarded<T>(what: &str, read: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("it is damaged".into()));
    outcome.map_err(|cause| unreadable(what, &*cause))
}
