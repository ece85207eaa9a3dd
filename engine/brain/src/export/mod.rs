//! Export: some entities and the relations among them, as one file of JSON Lines or Parquet.
//!
//! A `selection` is settled first, as a bit for each row, so the `header` can say how many records
//! follow. They are then fetched and encoded a few thousand at a time, on all cores. For an import, the
//! readers of `lines` and `columnar` fill a `sheet`, which checks the records and makes blocks of them.

mod columnar;
mod header;
mod lines;
mod selection;
mod sheet;

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use brainlake_sql::{Arguments, Error, ErrorKind, Generation, Map, Result, Text, Value};
use brainlake_store::Outgoing;
pub(crate) use header::Header;
use selection::Selection;
pub(crate) use sheet::{Item, Origin};

use crate::{
    Reader, Select,
    read::check_projection,
    source::{Format, Opened, our_error},
};

/// How an export is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExportFormat {
    /// A line of JSON for each record.
    #[default]
    JsonLines,
    /// The same, compressed.
    JsonLinesGzip,
    /// A row for each record, and a column for each field.
    Parquet,
}

/// The arguments of [`Reader::export`].
#[derive(Clone, Debug, Default)]
pub struct Export {
    /// Which entities. Its tiers apply to the relations too.
    pub select: Select,
    /// Narrows them to these ids.
    pub ids: Option<Vec<Text>>,
    /// Gives entities only these fields, beside their id, type, subtype, visibility and creation time.
    pub fields: Option<Vec<Text>>,
    /// Gives entities their vectors, and records the model.
    pub include_vectors: bool,
    /// Lets the selector reach files, and gives each that it picks its folders and its contents.
    pub include_content: bool,
    /// Refuses a selection of more entities than this.
    pub limit: Option<usize>,
    /// By default, what the file's name says, or else JSON Lines.
    pub format: Option<ExportFormat>,
}

/// What an export holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExportReport {
    /// The generation whose state it is.
    pub generation: Generation,
    /// How many entities, files and folders included.
    pub entities: u64,
    /// How many relations.
    pub relations: u64,
    /// The size of the file.
    pub bytes: u64,
}

impl ExportReport {
    /// The report as plain data.
    pub fn to_dict(&self) -> Map {
        let counts = [("entities", self.entities), ("relations", self.relations), ("bytes", self.bytes)];
        let counts = counts.map(|(name, count)| (name, Value::Int(count as i64)));
        counts.into_iter().chain([("generation", self.generation.into())]).collect()
    }
}

impl Export {
    /// Takes the arguments of the same names, and those of [`Select::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let formats = [
            ("jsonl", ExportFormat::JsonLines),
            ("jsonl.gz", ExportFormat::JsonLinesGzip),
            ("parquet", ExportFormat::Parquet),
        ];
        Ok(Self {
            select: Select::parse(given)?,
            ids: given.texts("ids")?,
            fields: given.texts("fields")?,
            include_vectors: given.flag("include_vectors")?,
            include_content: given.flag("include_content")?,
            limit: given.count("limit")?,
            format: given.choice("format", &formats)?,
        })
    }
}

fn format_of(name: &str) -> Result<ExportFormat> {
    match (Format::of_name(name), name.to_lowercase().ends_with(".gz")) {
        (Some(Format::Json) | None, false) => Ok(ExportFormat::JsonLines),
        (Some(Format::Json) | None, true) => Ok(ExportFormat::JsonLinesGzip),
        (Some(Format::Parquet), false) => Ok(ExportFormat::Parquet),
        _ => Err(Error::argument(
            "the file's name asks for a format that export does not write",
            "end it in .jsonl, .jsonl.gz or .parquet, or pass format",
        )),
    }
}

fn unwritten(cause: impl std::error::Error + 'static) -> Error {
    our_error(&cause).unwrap_or_else(|| {
        let message = format!("the export could not be written: {cause}");
        Error::new(ErrorKind::Storage, message, "check the access and free space, then try again").transient()
    })
}

/// Counts what passes through.
struct Counted<W>(W, u64);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1 += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn write(selection: &Selection<'_>, format: ExportFormat, out: impl Write + Send) -> Result<ExportReport> {
    let mut out = Counted(out, 0);
    match format {
        ExportFormat::Parquet => columnar::write(selection, &mut out),
        _ => lines::write(selection, format == ExportFormat::JsonLinesGzip, &mut out),
    }?;
    out.flush().map_err(unwritten)?;
    let Header { generation, entities, relations, .. } = selection.header;
    Ok(ExportReport { generation, entities, relations, bytes: out.1 })
}

impl Reader {
    /// Settles the selection, with every refusal, and hands it to `write`. That starts again if the
    /// brain's files are replaced and swept meanwhile.
    fn exporting<T>(&self, export: &Export, mut write: impl FnMut(&Selection<'_>) -> Result<T>) -> Result<T> {
        check_projection(export.fields.as_deref(), "include_vectors", export.include_vectors)?;
        check_projection(export.fields.as_deref(), "include_content", export.include_content)?;
        if export.fields.is_some()
            && let Some(pin) = self.pin()?
            && (self.is_what_if() || pin < self.store().generation()?)
        {
            let view = if self.is_what_if() { "a what-if view" } else { "a view of the past" };
            let (message, help) = (
                format!("export cannot take fields on {view}"),
                "leave out fields, or export from the brain",
            );
            return Err(Error::new(ErrorKind::ExportFieldsProjectionUnavailable, message, help)
                .with("generation", pin));
        }
        self.read(|snapshot| write(&Selection::new(self, snapshot, export)?))
    }

    /// Writes the selected entities, and the relations among them, to a path or an `s3://` URL. The file
    /// appears, or replaces one, only once it is whole. [`Brain::import`](crate::Brain::import) reads it.
    pub fn export(
        &self,
        url: &str,
        storage_options: Option<&BTreeMap<String, String>>,
        export: &Export,
    ) -> Result<ExportReport> {
        let format = export.format.map_or_else(|| format_of(url), Ok)?;
        self.exporting(export, |selection| {
            let mut file = Outgoing::create(url, storage_options, self.store().place())?;
            let report = write(selection, format, &mut file)?;
            file.finish().map(|()| report)
        })
    }

    /// The same, to any writer. Every refusal of the arguments comes before its first byte.
    pub fn export_to(&self, mut out: impl Write + Send, export: &Export) -> Result<ExportReport> {
        let mut begun = false;
        self.exporting(export, |selection| {
            if std::mem::replace(&mut begun, true) {
                let message = "the brain's files were replaced during the export, which is cut short";
                return Err(Error::new(ErrorKind::Storage, message, "export it again").transient());
            }
            write(selection, export.format.unwrap_or_default(), &mut out)
        })
    }
}

/// An export whose header has been read.
pub(crate) struct Incoming {
    pub origin: Origin,
    pub header: Header,
    body: Body,
}

enum Body {
    Lines(lines::Lines),
    Columnar(Box<columnar::Columnar>),
}

impl Incoming {
    /// The format shows in the first bytes, whatever the name.
    pub(crate) fn open(file: Opened<'_>) -> Result<Self> {
        let origin = Origin { name: file.name().into(), has_lines: !file.is_parquet() };
        let (header, body) = if origin.has_lines {
            lines::Lines::open(file.bytes(), &origin).map(|(header, body)| (header, Body::Lines(body)))
        } else {
            columnar::Columnar::open(file, &origin)
                .map(|(header, body)| (header, Body::Columnar(Box::new(body))))
        }?;
        Ok(Self { origin, header, body })
    }

    /// Gives the records a block at a time, and refuses a file that lacks some.
    pub(crate) fn read(&mut self, mut sink: impl FnMut(Item) -> Result<()>) -> Result<()> {
        let mut counts = [0; 2];
        loop {
            let blocks = match &mut self.body {
                Body::Lines(lines) => lines.next(&self.origin),
                Body::Columnar(rows) => rows.next(&self.origin),
            };
            let Some(blocks) = blocks? else { return self.header.check_counts(counts, &self.origin) };
            for item in blocks {
                if let Item::Records(records) = &item {
                    counts[records.kind as usize] += records.block.len() as u64;
                }
                sink(item)?;
            }
        }
    }
}
