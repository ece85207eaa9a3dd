//! SQL, with its answer whole or as a stream.

use std::sync::Mutex;

use brainlake::{Error, Sql, Text};
use pyo3::{
    prelude::*,
    types::{PyDict, PyList, PyTuple},
};

use crate::{
    errors::Outcome,
    gil::Release,
    python_side,
    reader::Reader,
    stream,
    tables::Table,
    values::{Given, Object, named, parse},
};

/// SQL names a tag by a string and a View by its generation.
fn plain<'py>(reader: &Reader, params: &Object<'py>) -> Outcome<Object<'py>> {
    let (py, tag) = (params.py(), python_side(params.py(), "_types", "Tag")?);
    let one = |value: Object<'py>| -> Outcome<Object<'py>> {
        if value.is_instance_of::<crate::view::View>() {
            return Ok(reader.point(&value).map(|_| value.getattr("generation"))??);
        }
        Ok(if value.is_instance(&tag)? { value.getattr("name")? } else { value })
    };
    if let Ok(named) = params.cast::<PyDict>() {
        let copy = PyDict::new(py);
        named.iter().try_for_each(|(name, value)| Outcome::Ok(copy.set_item(name, one(value)?)?))?;
        return Ok(copy.into_any());
    }
    if !params.is_exact_instance_of::<PyList>() && !params.is_exact_instance_of::<PyTuple>() {
        return Ok(params.clone());
    }
    Ok(PyList::new(py, params.try_iter()?.map(|value| one(value?)).collect::<Outcome<Vec<_>>>()?)?.into_any())
}

fn query(
    reader: &Reader,
    text: &Object<'_>,
    params: Given<'_, '_>,
    tables: Given<'_, '_>,
    include_internal: Given<'_, '_>,
    include_system: Given<'_, '_>,
) -> Outcome<(Text, Sql)> {
    let params = params.map(|params| plain(reader, params)).transpose()?;
    let (text, params) = (Some(text), params.as_ref());
    let (text, options) = parse(&named![text, params, include_internal, include_system], |given| {
        Ok((given.text("text")?.unwrap_or_default(), Sql::parse(given)?))
    })?;
    let unnamed =
        || Error::argument("tables is not a dict of names", "give a dict such as {\"labels\": frame}");
    let tables = tables.map(|tables| tables.cast::<PyDict>().map_err(|_| unnamed())).transpose()?;
    let outside =
        |(name, table): (Object<'_>, _)| Ok((name.extract().map_err(|_| unnamed())?, stream::table(&table)?));
    let tables = tables.into_iter().flatten().map(outside).collect::<Outcome<_>>()?;
    Ok((text, Sql { tables, ..options }))
}

/// Gives a streamed answer as Tables of one batch each.
#[pyclass(frozen)]
struct Batches(Mutex<brainlake::Batches>);

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Outcome<Option<Bound<'py, Table>>> {
        let batch = py.released(|| self.0.lock().map_err(Error::internal)?.next().transpose())?;
        batch
            .map(|batch| Table::wrap(py, brainlake::Table { schema: batch.schema(), batches: vec![batch] }))
            .transpose()
    }
}

#[pymethods]
impl Reader {
    /// Runs one read-only query. `params` fills `$1` or `$name`, and `tables` names outside data.
    ///
    /// The tables are `entities`, `relations`, one for each entity type, `entity_versions`,
    /// `relation_versions`, `commits`, `touches`, `history(id)` and `diff(a, b)`. To read a table in
    /// the past, follow its name with `VERSION AS OF 42`, `VERSION AS OF 'tag'` or
    /// `FOR SYSTEM_TIME AS OF '2026-06-01'`.
    #[pyo3(signature = (text, params = None, tables = None, *, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, text, params=None, tables=None, *, include_internal=False, include_system=False)"
    )]
    fn sql<'py>(
        &self,
        text: &Object<'py>,
        params: Given,
        tables: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let (py, (text, options)) =
            (text.py(), query(self, text, params, tables, include_internal, include_system)?);
        Table::wrap(py, self.run(py, |reader| reader.sql(&text, &options))?)
    }

    /// The same as `sql`, as a `pyarrow.RecordBatchReader` that works out each batch as it is read.
    /// Later writes do not change its rows.
    #[pyo3(signature = (text, params = None, tables = None, *, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, text, params=None, tables=None, *, include_internal=False, include_system=False)"
    )]
    fn sql_batches<'py>(
        &self,
        text: &Object<'py>,
        params: Given,
        tables: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Object<'py>> {
        let (py, (text, options)) =
            (text.py(), query(self, text, params, tables, include_internal, include_system)?);
        let batches = self.run(py, |reader| reader.sql_batches(&text, &options))?;
        let empty =
            Table::wrap(py, brainlake::Table { schema: batches.schema().clone(), batches: Vec::new() })?;
        Ok(python_side(py, "_convert", "to_reader")?.call1((empty, Batches(batches.into())))?)
    }
}
