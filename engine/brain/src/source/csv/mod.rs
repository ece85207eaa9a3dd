//! CSV files as people save them.
//!
//! A file is parsed once: its `header` is found, and its `records` are gathered in `batches` of
//! text. These wait while a `survey` sees every cell, after which `typing` settles each column.

mod batches;
mod header;
mod records;
mod survey;
mod typing;

use std::{collections::VecDeque, io::Read};

use arrow::array::RecordBatch;
use batches::{Body, Texts, Waiting};
use brainlake_sql::{Error, Generation, Kind, Map, RecordKind, Result, Scope, Text, Tiers};
use brainlake_store::runtime::{self, Task, Unit};
use encoding_rs::{Encoding, UTF_8};
use hashbrown::{HashMap, HashSet};
use header::Known;
use parking_lot::Mutex;
use records::{Record, Records};
use survey::{Rules, Survey};
use typing::{Column, Customs, Nulls, Plan};

use super::{
    Csv, CsvType, Feed, Reading, at_line, files::Bytes, formats::Formats, partitions::Partitions, table,
    text_of, unreadable,
};
use crate::{Reader, Select};

/// The delimiter and the header are looked for in so much of a file.
const HEAD_BYTES: u64 = 64 << 10;

struct File {
    name: String,
    delimiter: u8,
    /// For each column of its batches, which of all the columns it is, and whether it has no name.
    columns: Vec<(usize, bool)>,
    partition: Partitions,
}

/// Files that are read as one: a column has the same type in all.
pub(super) struct CsvFiles<'a> {
    brain: &'a Reader,
    reading: &'a Reading,
    formats: &'a Formats<'a>,
    csv: &'a Csv,
    encoding: Option<&'static Encoding>,
    known: Known,
    /// The brain's fields that have held text.
    text_fields: HashSet<Text>,
    files: Vec<File>,
    /// A file that has nothing in it.
    blank: Option<String>,
    columns: Vec<Column<'a>>,
    places: HashMap<Text, usize>,
    /// The names in the headers that no column of ours has.
    unused: Vec<Text>,
    waiting: Waiting,
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    // Python's spellings of some labels.
    let respelled = label.to_lowercase().replace('_', "-").replace("latin-", "latin").replace("-sig", "");
    [label, &respelled]
        .into_iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Error::argument(
                format!("csv: the encoding {label:?} is unknown"),
                "give a label such as \"utf-8\", \"windows-1252\", \"shift_jis\" or \"utf-16le\"",
            )
        })
}

impl<'a> CsvFiles<'a> {
    pub(super) fn new(
        brain: &'a Reader,
        reading: &'a Reading,
        formats: &'a Formats<'a>,
        csv: &'a Csv,
    ) -> Result<Self> {
        let (mut known, mut text_fields) = (Known::default(), HashSet::new());
        reading
            .named()
            .chain(csv.types.keys())
            .chain(formats.columns())
            .for_each(|name| known.add(name, true));
        if let Some(type_) = &reading.type_ {
            let scope = Scope {
                kind: RecordKind::Entity,
                generation: Generation::MAX,
                tiers: Tiers { internal: true, system: false },
                types: Some(vec![Text::clone(type_)]),
            };
            let catalogue = brain.read(|snapshot| Ok(snapshot.catalogue()))?;
            for (name, traits) in catalogue.in_scope(&scope) {
                known.add(name, false);
                text_fields.extend(traits.has(Kind::Str).then(|| Text::clone(name)));
            }
        }
        Ok(Self {
            brain,
            reading,
            formats,
            csv,
            encoding: csv
                .encoding
                .as_deref()
                .map(encoding)
                .transpose()?
                .filter(|encoding| *encoding != UTF_8),
            known,
            text_fields,
            files: Vec::new(),
            blank: None,
            columns: Vec::new(),
            places: HashMap::new(),
            unused: Vec::new(),
            waiting: Waiting::new(brain.store().layer_budget()),
        })
    }

    fn rules(&self, name: &Text) -> Result<Rules<'a>> {
        let roles = [
            (self.reading.is_text(name), CsvType::Text),
            (self.formats.columns().any(|column| column == name), CsvType::Time),
            (self.reading.removed.as_ref() == Some(name), CsvType::Bool),
        ];
        let role = roles.into_iter().find_map(|(has, type_)| has.then_some(type_));
        let given = self.csv.types.get(name).copied();
        if role.zip(given).is_some_and(|(role, given)| role != given) {
            let message = format!("csv: types cannot change {name:?}, whose type follows from its role");
            return Err(Error::argument(message, "leave it out of types"));
        }
        Ok(Rules { type_: role.or(given), format: self.formats.of(name), null: self.csv.null.as_deref() })
    }

    /// Takes in a file's names, and gives the cells that are used, each with its column.
    fn place(&mut self, given: &[Text]) -> Result<Vec<(usize, (usize, bool))>> {
        let or_numbered = |(name, at): (&Text, usize)| {
            if name.is_empty() { format!("column_{at}").into() } else { Text::clone(name) }
        };
        let mut names: Vec<Text> = given.iter().zip(1..).map(or_numbered).collect();
        self.known.respell(&mut names);
        let (mut used, mut seen) = (Vec::new(), HashSet::new());
        for (cell, name) in names.iter().enumerate() {
            self.known.add(name, false);
            if !self.reading.uses(name) {
                self.unused.push(Text::clone(name));
                continue;
            }
            if !seen.insert(name) {
                let help = r#"rename one, or give new names in csv={"names": [...], "skip": 1}"#;
                return Err(Error::data(format!("two columns are named {name:?}"), help));
            }
            if !self.places.contains_key(name) {
                self.places.insert(Text::clone(name), self.columns.len());
                self.columns.push(Column {
                    name: Text::clone(name),
                    rules: self.rules(name)?,
                    survey: Survey::default(),
                });
            }
            used.push((
                cell,
                (
                    self.places[name],
                    given[cell].is_empty() && self.reading.named().all(|named| named != name),
                ),
            ));
        }
        Ok(used)
    }

    /// Parses a file, and surveys it.
    pub(super) fn push(&mut self, name: &str, bytes: Bytes, partition: Partitions) -> Result<()> {
        let (csv, reading, mut head) = (self.csv, self.reading, Vec::new());
        let mut text = text_of(bytes, self.encoding);
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|cause| unreadable(name, &cause))?;
        // No line of text starts with a zero byte, or has one for its second.
        if head.iter().take(2).any(|byte| *byte == 0) {
            return Err(at_line(batches::not_text(&head[..head.len().min(16)], csv), name, 1));
        }
        let needed = || reading.named().filter(|named| !partition.has(named));
        let (delimiter, line) = header::locate(&head, name, csv, needed())?;
        let mut records = Records::new(head.as_slice().chain(text), name, csv, delimiter);
        let mut first = Record::default();
        if !records.next(&mut first, line)? {
            self.blank = Some(name.into());
            return Ok(());
        }
        let line = first.line;
        let at_header = |error| at_line(error, name, line);
        let (names, header, ahead) = match &csv.names {
            Some(names) => (names.clone(), None, VecDeque::from([first])),
            None => {
                let names = first.cells().map(|cell| Ok(batches::text_in(cell, csv)?.trim().into()));
                (names.collect::<Result<Vec<Text>>>().map_err(at_header)?, Some(first), VecDeque::new())
            }
        };
        let (used, columns): (Vec<_>, Vec<_>) = self.place(&names).map_err(at_header)?.into_iter().unzip();
        if let Some(lacking) =
            needed().find(|named| columns.iter().all(|(at, _)| self.columns[*at].name != **named))
        {
            let present: Vec<_> = names.iter().take(30).map(|name| format!("{name:.60?}")).collect();
            let help = format!(
                r#"name one of {}, or give csv={{"delimiter": ...}}, "skip" or "names""#,
                present.join(", ")
            );
            return Err(at_header(
                Error::argument(format!("the header has no column {lacking:?}"), help)
                    .with("column", &**lacking),
            ));
        }
        let width = (header.as_ref().map_or(names.len(), Record::extent), names.len());
        let body = Body { records, file: (self.files.len(), name), csv, header, width, used, ahead };
        self.files.push(File { name: name.into(), delimiter, columns, partition });
        self.survey(body)
    }

    /// One thread parses the next batch while the others survey the columns of the last.
    fn survey(&mut self, mut body: Body<'_, impl Read + Send>) -> Result<()> {
        let mut texts = body.next()?;
        let (reader, task) = (Mutex::new((body, None)), Task::begin("Parsing", Unit::Rows, None));
        loop {
            let places = &self.files[texts.file].columns;
            let surveys = runtime::map(1 + places.len(), |job| match job.checked_sub(1) {
                None => {
                    let (body, next) = &mut *reader.lock();
                    body.next().map(|read| *next = Some(read)).map(|()| None)
                }
                Some(at) => {
                    let Column { rules, survey, .. } = &self.columns[places[at].0];
                    Ok((!survey.is_settled(rules)).then(|| Survey::of(&texts, texts.column(at), rules)))
                }
            })?;
            for ((at, _), survey) in places.iter().zip(surveys.into_iter().skip(1)) {
                survey.into_iter().for_each(|survey| self.columns[*at].survey.absorb(survey));
            }
            task.advance(texts.len() as u64);
            self.waiting.push(texts)?;
            match reader.lock().1.take() {
                Some(next) if next.len() > 0 => texts = next,
                _ => return Ok(()),
            }
        }
    }

    /// Zip codes stay text in a later file that has none with a leading zero.
    fn holds_codes(&self, field: &Text) -> Result<bool> {
        let with_leading_zero = Map::from_iter([("gte", "00"), ("lt", "0:")]);
        let select = Select {
            where_: Some(Map::from_iter([(Text::clone(field), with_leading_zero)])),
            type_: Some(self.reading.type_.iter().cloned().collect()),
            ..Select::default()
        };
        // These three are a filter's own words.
        let can_ask = self.text_fields.contains(field) && !["allOf", "anyOf", "not"].contains(&&**field);
        Ok(can_ask && self.brain.count(&select)? > 0)
    }

    /// Settles each column's type, and sends the rows on.
    pub(super) fn finish(self, feed: &mut Feed<'_>) -> Result<()> {
        let (reading, csv, files, columns) = (self.reading, self.csv, &self.files, &self.columns);
        if let Some(blank) = self.blank.as_deref().filter(|_| files.is_empty() && csv.names.is_none()) {
            let error = Error::data(
                format!("{blank} has no header"),
                "check that the file is not empty, nor skipped whole",
            );
            return Err(error.with("file", blank));
        }
        if let Some(name) =
            csv.types.keys().find(|name| !self.places.contains_key(*name) && !files.is_empty())
        {
            let why =
                if self.unused.contains(name) { "which columns leaves out" } else { "which no header has" };
            return Err(Error::argument(
                format!("csv: types names {name:?}, {why}"),
                "leave it out, or correct it",
            ));
        }
        let delimiters = files.iter().map(|file| file.delimiter).collect();
        let customs = Customs::of(columns, csv.decimal, delimiters, reading.time.clone());
        let plan = |column: &Column<'a>| match column.plan(&customs) {
            Ok(Plan::Number { floats: false, .. })
                if column.rules.type_.is_none() && self.holds_codes(&column.name)? =>
            {
                Ok(Plan::Text(Nulls::Usual))
            }
            plan => plan.map_err(|(error, cell)| in_cell(error, column, &files[cell.file], cell.line)),
        };
        let plans: Vec<Plan<'_>> = columns.iter().map(plan).collect::<Result<_>>()?;
        let typed = |texts: &Texts| -> Result<RecordBatch> {
            let (file, mut arrays) = (&files[texts.file], Vec::new());
            for (cell, (at, is_unnamed)) in file.columns.iter().enumerate() {
                let column = &columns[*at];
                if column.survey.is_filled || column.rules.type_.is_some() || !is_unnamed {
                    let place = |error, row| in_cell(error, column, file, texts.lines().value(row) as usize);
                    arrays.push((
                        column.name.to_string(),
                        column.read(plans[*at], texts.column(cell), reading.zone(), place)?,
                    ));
                }
            }
            file.partition.add_to(&table::batch(arrays, texts.len())?)
        };
        let mut waiting = self.waiting.drain()?.peekable();
        while waiting.peek().is_some() {
            let some = waiting.by_ref().take(4 * runtime::cores()).collect::<Result<Vec<_>>>()?;
            for (texts, batch) in some.iter().zip(runtime::map(some.len(), |at| Ok(typed(&some[at])))?) {
                let (batch, line_of) =
                    (batch?, |row| texts.lines().values().get(row).map(|line| *line as usize));
                feed.in_file(&files[texts.file].name, line_of, |feed| feed.batch(&batch))?;
            }
        }
        Ok(())
    }
}

fn in_cell(error: Error, column: &Column<'_>, file: &File, line: usize) -> Error {
    let error = error.within(format_args!("the column {:?}", column.name)).with("column", &*column.name);
    at_line(error, &file.name, line)
}
