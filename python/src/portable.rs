//! What travels to other processes by pickle: Views and partitions.

use pyo3::prelude::*;

use crate::{errors::Outcome, gil::Release, python_side, tables::Table, values::Object, view::View};

/// A share of one `find`, pinned at a generation, that can be pickled and read anywhere.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Partition(pub brainlake::Partition);

#[pymethods]
impl Partition {
    /// The generation that it is pinned at.
    #[getter]
    fn generation(&self) -> i64 {
        self.0.generation()
    }

    /// Reads its rows, as a `pyarrow.Table`.
    fn to_arrow<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        Ok(Table::wrap(py, py.released(|| self.0.to_table())?)?.call_method0("to_arrow")?)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Outcome<(Object<'py>, (String,))> {
        Ok((python_side(py, "_brainlake", "restore_partition")?, (self.0.encode()?,)))
    }

    fn __repr__(&self) -> String {
        format!("Partition(generation={})", self.0.generation())
    }
}

/// Unpickles a partition.
#[pyfunction]
pub(crate) fn restore_partition(text: &str) -> Outcome<Partition> {
    Ok(Partition(brainlake::Partition::decode(text)?))
}

/// Unpickles a View.
#[pyfunction]
pub(crate) fn restore_view<'py>(py: Python<'py>, text: &str) -> Outcome<Bound<'py, View>> {
    View::wrap(py, py.released(|| brainlake::View::decode(text))?)
}
