//! Entities, relations and versions. Their fields become Python objects only when asked for.

use brainlake::{Change, Commit, RecordKind, Value};
use pyo3::{
    prelude::*,
    types::{PyDict, PyString},
};

use crate::{
    errors::Outcome,
    python_side,
    values::{Object, datetime, to_dict, to_python},
};

/// What entities and relations have in common.
#[pyclass(frozen, subclass, module = "brainlake._brainlake")]
pub(crate) struct Record(brainlake::Record);

/// An entity as of one generation. What a read's `fields` left out is None.
#[pyclass(frozen, extends = Record, module = "brainlake")]
pub(crate) struct Entity;

/// A relation as of one generation. What a read's `fields` left out is None.
#[pyclass(frozen, extends = Record, module = "brainlake")]
pub(crate) struct Relation;

pub(crate) fn wrap(py: Python<'_>, record: brainlake::Record) -> PyResult<Object<'_>> {
    let (kind, base) = (record.kind(), PyClassInitializer::from(Record(record)));
    Ok(match kind {
        RecordKind::Entity => Bound::new(py, base.add_subclass(Entity))?.into_any(),
        RecordKind::Relation => Bound::new(py, base.add_subclass(Relation))?.into_any(),
    })
}

fn optional<'py>(py: Python<'py>, value: Option<&Value>) -> PyResult<Object<'py>> {
    to_python(py, value.unwrap_or(&Value::Null))
}

#[pymethods]
impl Record {
    /// The name that it has in its brain.
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    /// An entity's type, or a relation's verb.
    #[getter]
    fn r#type(&self) -> Option<&str> {
        self.0.type_()
    }

    /// A finer kind within its type.
    #[getter]
    fn subtype(&self) -> Option<&str> {
        self.0.subtype()
    }

    /// "public", or a tier that lists leave out unless asked: "internal" or "system".
    #[getter]
    fn visibility(&self) -> Option<&str> {
        self.0.visibility()
    }

    /// Its text, or whatever else was given as `data`.
    #[getter]
    fn data<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        optional(py, self.0.data())
    }

    /// A new dict each time, so changing it changes nothing else.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        to_dict(py, self.0.metadata())
    }

    /// How sure its writer was of it.
    #[getter]
    fn confidence(&self) -> Option<f64> {
        self.0.confidence()
    }

    /// How much it counts, as its writer set it.
    #[getter]
    fn weight(&self) -> Option<f64> {
        self.0.weight()
    }

    /// The service that wrote it.
    #[getter]
    fn service(&self) -> Option<&str> {
        self.0.service()
    }

    /// Who or what made it.
    #[getter]
    fn created_by<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        optional(py, self.0.created_by())
    }

    /// The stamp of the commit that added it.
    #[getter]
    fn created_at<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, self.0.created_at())
    }

    /// The stamp of the commit that wrote this version.
    #[getter]
    fn updated_at<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, self.0.updated_at())
    }

    /// Its revision, from 1. Pass it as `if_rev` to write only if nobody else has.
    #[getter]
    fn rev(&self) -> Option<i64> {
        self.0.rev()
    }

    /// The record under the contract's camelCase names, with times in epoch milliseconds.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        to_dict(py, self.0.to_dict().iter())
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, self.0.id()).hash()
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        python_side(this.py(), "_display", "record")?.call1((this,))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Outcome<(Object<'py>, (String,))> {
        Ok((python_side(py, "_brainlake", "restore_record")?, (self.0.encode()?,)))
    }
}

#[pymethods]
impl Entity {
    /// How well it matched. It is 1.0 where nothing ranks.
    #[getter]
    fn score(this: &Bound<'_, Self>) -> f64 {
        this.as_super().get().0.score()
    }

    /// "history", or "latest-only" if this version is left out of history.
    #[getter]
    fn retention(this: &Bound<'_, Self>) -> Option<&'static str> {
        this.as_super().get().0.retention().map(brainlake::Retention::name)
    }

    /// The embedding, which is empty unless it was asked for.
    #[getter]
    fn vector(this: &Bound<'_, Self>) -> Vec<f32> {
        this.as_super().get().0.vector().unwrap_or_default().to_vec()
    }
}

#[pymethods]
impl Relation {
    /// The id of the entity that it leaves.
    #[getter(from_id)]
    fn source(this: &Bound<'_, Self>) -> Option<String> {
        this.as_super().get().0.from_id().map(String::from)
    }

    /// The id of the entity that it reaches.
    #[getter(to_id)]
    fn target(this: &Bound<'_, Self>) -> Option<String> {
        this.as_super().get().0.to_id().map(String::from)
    }

    /// What its writer gave in support of it.
    #[getter]
    fn evidence<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        optional(this.py(), this.as_super().get().0.evidence())
    }
}

/// Unpickles a record.
#[pyfunction]
pub(crate) fn restore_record<'py>(py: Python<'py>, text: &str) -> Outcome<Object<'py>> {
    Ok(wrap(py, brainlake::Record::decode(text)?)?)
}

/// What one generation did to one id.
#[pyclass(frozen, eq, module = "brainlake")]
#[derive(PartialEq)]
pub(crate) struct Version(pub brainlake::Version);

type Pickled<'py> = (i64, i64, i64, Option<Object<'py>>);

#[pymethods]
impl Version {
    /// The generation that wrote it.
    #[getter]
    fn generation(&self) -> i64 {
        self.0.generation
    }

    /// That generation's stamp.
    #[getter]
    fn timestamp<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.timestamp))
    }

    /// "added", "updated" or "removed".
    #[getter]
    fn change(&self) -> &str {
        self.0.change.name()
    }

    /// The entity or relation afterwards, or None if it was removed.
    #[getter]
    fn entity<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.0.entity.clone().map(|record| wrap(py, record)).transpose()
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        python_side(this.py(), "_display", "version")?.call1((this,))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Pickled<'py>)> {
        Ok((
            python_side(py, "_brainlake", "restore_version")?,
            (self.0.generation, self.0.timestamp, self.0.change as i64, self.entity(py)?),
        ))
    }
}

/// Unpickles a version.
#[pyfunction]
pub(crate) fn restore_version(
    generation: i64,
    timestamp: i64,
    change: i64,
    entity: Option<&Record>,
) -> Version {
    Version(brainlake::Version {
        generation,
        timestamp,
        change: Change::from_code(change),
        entity: entity.map(|record| record.0.clone()),
    })
}

pub(crate) fn commits(
    py: Python<'_>,
    commits: impl IntoIterator<Item = Commit>,
) -> PyResult<Vec<Object<'_>>> {
    let class = python_side(py, "_types", "Commit")?;
    let commit = |commit: Commit| {
        class.call1((
            commit.generation,
            datetime(py, Some(commit.timestamp))?,
            to_python(py, &commit.meta.into())?,
        ))
    };
    commits.into_iter().map(commit).collect()
}
