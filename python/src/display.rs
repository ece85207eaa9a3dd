//! How brains, views and records look in a notebook.

use pyo3::prelude::*;

use crate::{
    errors::Outcome,
    python_side,
    reader::Reader,
    records::{Record, Version},
    values::Object,
};

#[pymethods]
impl Reader {
    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> Outcome<Object<'py>> {
        let url = this.get().run(this.py(), |reader| Ok(reader.url().to_owned()))?;
        Ok(python_side(this.py(), "_display", "reader_markup")?.call1((this, url))?)
    }
}

#[pymethods]
impl Record {
    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        python_side(this.py(), "_display", "record_markup")?.call1((this,))
    }
}

#[pymethods]
impl Version {
    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        python_side(this.py(), "_display", "version_markup")?.call1((this,))
    }
}
