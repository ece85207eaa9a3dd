//! From a Python object to a source of rows.

use std::collections::VecDeque;

use arrow::array::RecordBatchReader;
use brainlake::{Error, Map, Reading, Source, Text, Value, instants};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict, PyIterator, PyMapping, PyString},
};

use crate::{
    errors::{Failure, Outcome, Relay},
    python_side, stream,
    values::{Object, Use, from_python},
};

/// Rows are converted this many at a time, to take the GIL seldom.
const CHUNK: usize = 1024;

struct Dicts {
    rows: Py<PyIterator>,
    ready: VecDeque<brainlake::Result<Map>>,
    zone: instants::Tz,
    time: Option<Text>,
    /// The only keys that the load uses, if it does not use them all.
    wanted: Option<Vec<Text>>,
    relay: Relay,
}

impl Dicts {
    fn convert(&self, row: &Object<'_>) -> Outcome<Map> {
        let row = row.cast::<PyMapping>().map_err(|_| {
            Error::data(format!("a {} is not a row", row.get_type()), "give each row as a dict")
        })?;
        let entries = PyDict::new(row.py());
        match &self.wanted {
            None => entries.update(row)?,
            Some(keys) => keys.iter().try_for_each(|key| {
                if row.contains(&**key)? { entries.set_item(&**key, row.get_item(&**key)?) } else { Ok(()) }
            })?,
        }
        let time =
            self.time.as_deref().map(|key| entries.call_method1("pop", (key, None::<bool>))).transpose()?;
        let mut map = if let Value::Dict(map) = from_python(&entries, Use::Data(self.zone))? {
            map
        } else {
            Map::new()
        };
        if let Some((key, time)) = self.time.as_ref().zip(time) {
            map.insert(Text::clone(key), from_python(&time, Use::RowTime(self.zone))?);
        }
        Ok(map)
    }
}

impl Iterator for Dicts {
    type Item = brainlake::Result<Map>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() {
            Python::attach(|py| {
                for row in self.rows.bind(py).clone().take(CHUNK) {
                    let row =
                        py.check_signals().and(row).map_err(Into::into).and_then(|row| self.convert(&row));
                    self.ready.push_back(row.map_err(|failure| self.relay.send(failure)));
                    if self.ready.back().is_some_and(Result::is_err) {
                        break;
                    }
                }
            });
        }
        self.ready.pop_front()
    }
}

/// A `str` or path-like object as text.
pub(crate) fn path(object: &Object<'_>) -> Option<String> {
    object.extract::<std::path::PathBuf>().ok()?.into_os_string().into_string().ok()
}

/// A frame's column of objects.
fn values(cells: &[Object<'_>], name: &str, reading: &Reading) -> Outcome<Vec<Value>> {
    let purpose =
        if reading.time.as_deref() == Some(name) { Use::RowTime } else { Use::Data }(reading.zone());
    let convert = |(cell, row): (&Object<'_>, i64)| {
        if row % CHUNK as i64 == 0 {
            cell.py().check_signals()?;
        }
        from_python(cell, purpose).map_err(|failure| match failure {
            Failure::Engine(error) => {
                error.within(format_args!("row {row}: the column {name:?}")).with("row", row).into()
            }
            other => other,
        })
    };
    cells.iter().zip(1..).map(convert).collect()
}

pub(crate) fn source(object: &Object<'_>, reading: &Reading, relay: &Relay) -> Outcome<Source> {
    if let Some(path) = path(object) {
        return Ok(Source::Path(path));
    }
    let wanted: Option<Vec<Text>> = reading.columns.is_some().then(|| reading.named().cloned().collect());
    let names = wanted.as_ref().map(|names| names.iter().map(|name| &**name).collect::<Vec<_>>());
    let (prepared, objects): (Object<'_>, Vec<(usize, Vec<Object<'_>>)>) =
        python_side(object.py(), "_frames", "prepare")?.call1((object, names))?.extract()?;
    match stream::import(&prepared)? {
        Some(reader) if objects.is_empty() => return Ok(Source::Arrow(Box::new(reader))),
        Some(reader) => {
            let schema = reader.schema();
            let columns = objects
                .iter()
                .map(|(at, cells)| Ok((*at, values(cells, schema.field(*at).name(), reading)?)));
            return Ok(Source::with_values(reader, columns.collect::<Outcome<_>>()?)?);
        }
        None => {}
    }
    let rows = object.try_iter().ok().filter(|_| {
        !object.is_instance_of::<PyDict>()
            && !object.is_instance_of::<PyBytes>()
            && !object.is_instance_of::<PyString>()
    });
    let help =
        "give Arrow data (such as a pandas or Polars frame), a list of dicts, or the path or URL of a file";
    let rows =
        rows.ok_or_else(|| Error::argument(format!("a {} cannot be loaded", object.get_type()), help))?;

    Ok(Source::Dicts(Box::new(Dicts {
        rows: rows.unbind(),
        ready: VecDeque::new(),
        zone: reading.zone(),
        time: reading.time.clone(),
        wanted,
        relay: relay.clone(),
    })))
}
