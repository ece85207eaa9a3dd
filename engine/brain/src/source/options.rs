//! What a caller says about how a source is to be read.

use std::collections::BTreeMap;

use brainlake_sql::{Arguments, Error, Result, Text, Value, time};

/// The arguments `csv`, `time_format` and `storage_options`. One that does not apply to the source
/// is refused.
#[derive(Clone, Default)]
pub struct SourceOptions {
    /// How CSV files are spelled.
    pub csv: Option<Csv>,
    /// How times that are text are spelled.
    pub time_format: Option<TimeFormat>,
    /// How to reach an `s3://` source. By default, as the brain is reached.
    pub storage_options: Option<BTreeMap<String, String>>,
}

impl std::fmt::Debug for SourceOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The storage options may hold secrets.
        let mut shown = f.debug_struct("SourceOptions");
        shown.field("csv", &self.csv).field("time_format", &self.time_format).finish_non_exhaustive()
    }
}

/// A `strftime` pattern, or `epoch_s`, `epoch_ms`, `epoch_us` or `spreadsheet` for times that are numbers.
#[derive(Clone, Debug)]
pub enum TimeFormat {
    /// For the time column, and for every column of a CSV file that it fits.
    All(Text),
    /// For the columns of these names.
    ByColumn(BTreeMap<Text, Text>),
}

/// How a CSV file is spelled. What is left out is read off the file.
#[derive(Clone, Debug, Default)]
pub struct Csv {
    /// What separates cells.
    pub delimiter: Option<u8>,
    /// What encloses a cell. By default `"`.
    pub quote: Option<u8>,
    /// Whether quotes are ordinary characters.
    pub unquoted: bool,
    /// What comes before a quote within a cell, where that is not another quote.
    pub escape: Option<u8>,
    /// What starts a line that is left out.
    pub comment: Option<u8>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<u8>,
    /// A label of the WHATWG Encoding Standard. By default UTF-8.
    pub encoding: Option<Text>,
    /// How many lines lie above the header.
    pub skip: Option<usize>,
    /// How many rows at the end are not data.
    pub footer: Option<usize>,
    /// Whether a row may end early, which makes its other cells null.
    pub pad: bool,
    /// The names of the columns, for a file that has no header.
    pub names: Option<Vec<Text>>,
    /// The cells that mean null, besides an empty one.
    pub null: Option<Vec<Text>>,
    /// The types of some columns.
    pub types: BTreeMap<Text, CsvType>,
}

/// What a column of a CSV file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CsvType {
    /// Text, `NA` included.
    Text,
    /// Whole numbers, with any leading zeros.
    Int,
    /// Numbers, each as the nearest float.
    Float,
    /// True and false, yes and no, or 1 and 0.
    Bool,
    /// Dates or datetimes.
    Time,
}

impl SourceOptions {
    /// Takes `csv` and `time_format`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let wanted = "a pattern such as \"%d/%m/%Y\", or a dict from columns to patterns";
        let time_format = given.take("time_format", wanted, |value| match &value {
            Value::Str(format) => Ok(TimeFormat::All(Text::clone(format))),
            Value::Dict(formats) => formats
                .iter()
                .map(|(name, format)| Some((Text::clone(name), format.as_str()?.into())))
                .collect::<Option<_>>()
                .map(TimeFormat::ByColumn)
                .ok_or(value),
            _ => Err(value),
        })?;
        let csv = given.dict("csv")?.map(|csv| Csv::parse(csv.into()).map_err(|error| error.within("csv")));
        Ok(Self { csv: csv.transpose()?, time_format, storage_options: None })
    }
}

impl Csv {
    fn parse(mut given: Arguments) -> Result<Self> {
        let mut mark = |name: &str| {
            given.take(name, "one ASCII character", |value| match value.as_str().map(str::as_bytes) {
                Some([]) if name == "quote" => Ok(None),
                Some(&[mark]) if !matches!(mark, b'\r' | b'\n') => Ok(Some(mark)),
                _ => Err(value),
            })
        };
        let [delimiter, quote, escape, comment] =
            [mark("delimiter")?, mark("quote")?, mark("escape")?, mark("comment")?];
        let words = [
            ("text", CsvType::Text),
            ("int", CsvType::Int),
            ("float", CsvType::Float),
            ("bool", CsvType::Bool),
            ("time", CsvType::Time),
        ];
        let named = given.dict("types")?.unwrap_or_default();
        let (mut types, mut each) = (BTreeMap::new(), Arguments::from(named.clone()));
        for (name, _) in named {
            types.extend(each.choice(&name, &words)?.map(|type_| (name, type_)));
        }
        let csv = Self {
            delimiter: delimiter.flatten(),
            quote: quote.flatten(),
            unquoted: quote == Some(None),
            escape: escape.flatten(),
            comment: comment.flatten(),
            decimal: given.choice("decimal", &[(".", b'.'), (",", b',')])?,
            encoding: given.text("encoding")?,
            skip: given.count("skip")?,
            footer: given.count("footer")?,
            pad: given.flag("pad")?,
            names: given.texts("names")?,
            null: given.texts("null")?,
            types,
        };
        let help = "give delimiter, quote, escape, comment, decimal, encoding, skip, footer, pad, names, null or types";
        given.finish(help)?;
        if csv.delimiter.is_some_and(|mark| [csv.quote.or(Some(b'"')), csv.comment].contains(&Some(mark))) {
            return Err(Error::argument(
                "the delimiter is also the quote or the comment",
                "give each its own",
            ));
        }
        Ok(csv)
    }
}

/// What a call wants of a source. A header of a CSV file answers to these names in any letter case.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// How the source is spelled and reached.
    pub options: SourceOptions,
    /// The columns that are text in a CSV file whatever they hold: ids, types and `data`.
    pub texts: Vec<Text>,
    /// The column of vectors.
    pub vector: Option<Text>,
    /// The column of times.
    pub time: Option<Text>,
    /// The column of bools.
    pub removed: Option<Text>,
    /// The only other columns that are used, if not all are.
    pub columns: Option<Vec<Text>>,
    /// The zone of naive times. By default UTC.
    pub timezone: Option<time::Tz>,
    /// The type that the rows get. A header in another letter case means its field of that name.
    pub type_: Option<Text>,
}

impl Reading {
    /// The zone of naive times.
    pub fn zone(&self) -> time::Tz {
        self.timezone.unwrap_or(time::Tz::UTC)
    }

    pub(super) fn is_text(&self, column: &str) -> bool {
        self.texts.iter().any(|name| &**name == column)
    }

    pub(super) fn uses(&self, column: &str) -> bool {
        self.columns.is_none() || self.named().any(|name| &**name == column)
    }

    /// The columns that the call names.
    pub fn named(&self) -> impl Iterator<Item = &Text> {
        self.texts
            .iter()
            .chain(&self.vector)
            .chain(&self.time)
            .chain(&self.removed)
            .chain(self.columns.iter().flatten())
    }
}
