//! Answers with many rows. All are tables, and two are sequences as well.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use pyo3::{
    IntoPyObjectExt,
    exceptions::PyIndexError,
    prelude::*,
    sync::PyOnceLock,
    types::{PyCapsule, PyList, PySlice, PyTuple},
};

use crate::{
    errors::Outcome,
    gil::Release,
    python_side,
    records::{Version, wrap},
    stream,
    values::{Given, Object},
};

enum Rows {
    Table(brainlake::Table),
    Results(Box<brainlake::Results>),
    History(brainlake::History),
    Diff(Box<brainlake::Diff>),
}

/// What every answer with rows can be turned into.
#[pyclass(frozen, subclass, module = "brainlake._brainlake")]
pub(crate) struct Tabular(Rows);

/// Rows in Arrow: the answer of `aggregate`, `timeline`, `sql` and their like.
#[pyclass(frozen, extends = Tabular, module = "brainlake")]
pub(crate) struct Table;

/// An answer that is a sequence as well as a table.
#[pyclass(frozen, subclass, sequence, generic, extends = Tabular, module = "brainlake._brainlake")]
pub(crate) struct Sequential;

/// The records that a read found: a sequence of them, and a table.
#[pyclass(frozen, extends = Sequential, module = "brainlake")]
pub(crate) struct Results;

/// An id's versions, oldest first: a sequence of them, and a table.
#[pyclass(frozen, extends = Sequential, module = "brainlake")]
pub(crate) struct History;

/// How one state differs from another. As a table it has a row for each id.
#[pyclass(frozen, extends = Tabular, module = "brainlake")]
pub(crate) struct Diff([PyOnceLock<Py<PyAny>>; 2]);

impl Table {
    pub(crate) fn wrap(py: Python<'_>, table: brainlake::Table) -> Outcome<Bound<'_, Self>> {
        Ok(Bound::new(py, (Self, Tabular(Rows::Table(table))))?)
    }
}

impl Sequential {
    fn of(rows: Rows) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Tabular(rows)).add_subclass(Self)
    }
}

impl Results {
    pub(crate) fn wrap(py: Python<'_>, results: brainlake::Results) -> Outcome<Bound<'_, Self>> {
        Ok(Bound::new(py, Sequential::of(Rows::Results(results.into())).add_subclass(Self))?)
    }
}

impl History {
    pub(crate) fn wrap(py: Python<'_>, history: brainlake::History) -> Outcome<Bound<'_, Self>> {
        Ok(Bound::new(py, Sequential::of(Rows::History(history)).add_subclass(Self))?)
    }
}

impl Diff {
    pub(crate) fn wrap(py: Python<'_>, diff: brainlake::Diff) -> Outcome<Bound<'_, Self>> {
        Ok(Bound::new(py, (Self([PyOnceLock::new(), PyOnceLock::new()]), Tabular(Rows::Diff(diff.into()))))?)
    }

    fn side<'py>(this: &Bound<'py, Self>, side: usize) -> PyResult<Object<'py>> {
        let py = this.py();
        let lists = || {
            let Rows::Diff(diff) = &this.as_super().get().0 else { return Ok(py.None()) };
            let ids = [&diff.entities, &diff.relations][side];
            let lists: (Vec<_>, Vec<_>, Vec<_>) =
                (ids.added().collect(), ids.removed().collect(), ids.modified().collect());
            python_side(py, "_types", "IdChanges")?.call1(lists).map(Bound::unbind)
        };
        Ok(this.get().0[side].get_or_try_init(py, lists)?.bind(py).clone())
    }
}

impl Tabular {
    fn table(&self, py: Python<'_>, rows: Range<usize>) -> Outcome<brainlake::Table> {
        Ok(py.released(|| match &self.0 {
            Rows::Table(table) => Ok(table.clone().slice(rows)),
            Rows::Results(results) => results.slice(rows),
            Rows::History(history) => history.to_table().map(|table| table.slice(rows)),
            Rows::Diff(diff) => diff.to_table().map(|table| table.slice(rows)),
        })?)
    }

    fn item<'py>(&self, py: Python<'py>, at: usize) -> Outcome<Option<Object<'py>>> {
        Ok(match &self.0 {
            Rows::Results(results) => results.get(at)?.map(|record| wrap(py, record)).transpose()?,
            Rows::History(history) => {
                history.get(at).map(|version| Version(version).into_bound_py_any(py)).transpose()?
            }
            _ => None,
        })
    }

    fn items<'py>(
        &self,
        py: Python<'py>,
        places: impl Iterator<Item = usize>,
    ) -> Outcome<Bound<'py, PyList>> {
        Ok(PyList::new(
            py,
            places
                .filter_map(|at| {
                    py.check_signals().map_err(Into::into).and_then(|()| self.item(py, at)).transpose()
                })
                .collect::<Outcome<Vec<_>>>()?,
        )?)
    }

    fn subscript<'py>(&self, index: &Object<'py>) -> Outcome<Object<'py>> {
        let (py, len) = (index.py(), self.__len__() as isize);
        if let Ok(slice) = index.cast::<PySlice>() {
            let slice = slice.indices(len)?;
            return Ok(self
                .items(
                    py,
                    (0..slice.slicelength as isize).map(|step| (slice.start + step * slice.step) as usize),
                )?
                .into_any());
        }
        let at: isize = index.extract()?;
        let item = usize::try_from(if at < 0 { at + len } else { at })
            .ok()
            .map(|at| self.item(py, at))
            .transpose()?;
        Ok(item
            .flatten()
            .ok_or_else(|| PyIndexError::new_err(format!("there is no row {at} among {len}")))?)
    }

    /// A sequence equals a list, tuple or answer with equal items.
    fn equals(&self, other: &Object<'_>) -> Outcome<bool> {
        let is_sequence = other.is_instance_of::<PyList>()
            || other.is_instance_of::<PyTuple>()
            || other.is_instance_of::<Sequential>();
        Ok(is_sequence
            && other.len()? == self.__len__()
            && self
                .items(other.py(), 0..self.__len__())?
                .eq(other.py().get_type::<PyList>().call1((other,))?)?)
    }
}

fn call<'py>(this: &Bound<'py, Tabular>, module: &str, function: &str) -> PyResult<Object<'py>> {
    python_side(this.py(), module, function)?.call1((this,))
}

#[pymethods]
impl Tabular {
    fn __len__(&self) -> usize {
        match &self.0 {
            Rows::Table(table) => table.len(),
            Rows::Results(results) => results.len(),
            Rows::History(history) => history.len(),
            Rows::Diff(diff) => diff.len(),
        }
    }

    /// The rows through Arrow's C stream interface, in their own schema.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Given<'_, 'py>,
    ) -> Outcome<Bound<'py, PyCapsule>> {
        // The protocol lets a producer decline the request, and has the consumer cast.
        let _ = requested_schema;
        Ok(stream::export(py, self.table(py, 0..usize::MAX)?)?)
    }

    /// Some of the rows, for display.
    fn _slice<'py>(&self, py: Python<'py>, start: usize, stop: usize) -> Outcome<Bound<'py, Table>> {
        Table::wrap(py, self.table(py, start..stop)?)
    }

    /// The rows as a `pyarrow.Table`.
    fn to_arrow<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        call(this, "_convert", "to_arrow")
    }

    /// The rows as a `pandas.DataFrame`.
    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        call(this, "_convert", "to_pandas")
    }

    /// The rows as a `polars.DataFrame`.
    fn to_polars<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        call(this, "_convert", "to_polars")
    }

    /// The rows as a list of dicts.
    fn to_pylist<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        Self::to_arrow(this)?.call_method0("to_pylist")
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        call(this, "_display", "text")
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        call(this, "_display", "markup")
    }
}

/// Makes each record as it is reached.
#[pyclass(frozen)]
struct Records(Py<Tabular>, AtomicUsize);

#[pymethods]
impl Records {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Outcome<Option<Object<'py>>> {
        self.0.get().item(py, self.1.fetch_add(1, Relaxed))
    }
}

#[pymethods]
impl Table {
    /// Draws the rows with matplotlib, a panel for each metric, and gives the first panel.
    ///
    /// It draws lines over a time or a run of numbers, and otherwise bars. `x` and `y` choose the
    /// columns, and `ax` the place.
    #[pyo3(signature = (*, x = None, y = None, ax = None))]
    fn plot<'py>(
        this: &Bound<'py, Self>,
        x: Given<'_, 'py>,
        y: Given<'_, 'py>,
        ax: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        python_side(this.py(), "_plot", "plot")?.call1((this, x, y, ax))
    }
}

#[pymethods]
impl Results {
    /// Pass this to `find`, with the same arguments, for the next page. None on the last.
    #[getter]
    fn cursor(this: &Bound<'_, Self>) -> Option<String> {
        if let Rows::Results(results) = &this.as_super().as_super().get().0 {
            results.cursor().map(String::from)
        } else {
            None
        }
    }
}

#[pymethods]
impl Sequential {
    fn __len__(this: &Bound<'_, Self>) -> usize {
        this.as_super().get().__len__()
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, index: &Object<'py>) -> Outcome<Object<'py>> {
        this.as_super().get().subscript(index)
    }

    fn __iter__(this: &Bound<'_, Self>) -> Records {
        Records(this.as_super().clone().unbind(), 0.into())
    }

    fn __eq__(this: &Bound<'_, Self>, other: &Object<'_>) -> Outcome<bool> {
        this.as_super().get().equals(other)
    }
}

#[pymethods]
impl Diff {
    /// A row for each field that differs: `system.id`, `field`, and `before` and `after` as JSON.
    fn changes<'py>(this: &Bound<'py, Self>) -> Outcome<Bound<'py, Table>> {
        let Rows::Diff(diff) = &this.as_super().get().0 else {
            return Err(brainlake::Error::internal("a Diff holds no diff").into());
        };
        Table::wrap(this.py(), this.py().released(|| diff.changes())?)
    }

    /// The ids of the entities that were added, removed and modified.
    #[getter]
    fn entities<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        Self::side(this, 0)
    }

    /// The ids of the relations that were added, removed and modified.
    #[getter]
    fn relations<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        Self::side(this, 1)
    }
}
