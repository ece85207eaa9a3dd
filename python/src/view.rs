//! What a View has beside the reads.

use brainlake::{Error, Text};
use pyo3::{prelude::*, types::PyTuple};

use crate::{
    errors::Outcome,
    gil::Release,
    python_side,
    reader::{Handle, Reader, touched},
    values::{Object, datetime},
};

/// A brain as of one generation. It never changes.
#[pyclass(frozen, extends = Reader, module = "brainlake")]
pub(crate) struct View;

impl View {
    pub(crate) fn wrap(py: Python<'_>, view: brainlake::View) -> Outcome<Bound<'_, Self>> {
        Ok(Bound::new(py, (Self, Reader(Handle::View(view))))?)
    }

    pub(crate) fn inner<'a>(this: &'a Bound<'_, Self>) -> Outcome<&'a brainlake::View> {
        if let Handle::View(view) = &this.as_super().get().0 {
            Ok(view)
        } else {
            Err(Error::internal("a View holds no view").into())
        }
    }
}

#[pymethods]
impl View {
    /// The generation that it is pinned at.
    #[getter]
    fn generation(this: &Bound<'_, Self>) -> Outcome<i64> {
        Ok(Self::inner(this)?.generation())
    }

    /// When its generation was committed. Generation 0 has no time.
    #[getter]
    fn timestamp<'py>(this: &Bound<'py, Self>) -> Outcome<Option<Object<'py>>> {
        let view = Self::inner(this)?;
        Ok(datetime(this.py(), this.py().released(|| view.timestamp())?)?)
    }

    /// For the View that a transaction gave, the id of each op. Otherwise None.
    #[getter]
    fn receipt<'py>(this: &Bound<'py, Self>) -> Outcome<Option<Object<'py>>> {
        let receipt = |ids: &[Text]| {
            python_side(this.py(), "_types", "Receipt")?
                .call1((ids.iter().map(|id| &**id).collect::<Vec<_>>(),))
        };
        Ok(Self::inner(this)?.receipt().map(receipt).transpose()?)
    }

    /// The ids written after an older View or point, up to this View.
    fn since<'py>(this: &Bound<'py, Self>, older: &Object<'py>) -> Outcome<Object<'py>> {
        let (view, older) = (Self::inner(this)?, this.as_super().get().point(older)?);
        touched(this.py(), this.py().released(|| view.since(older))?)
    }

    /// This View as it would be after a transaction of `ops`. Nothing is written.
    fn with_<'py>(this: &Bound<'py, Self>, ops: &Object<'py>) -> Outcome<Bound<'py, Self>> {
        let (view, ops) = (Self::inner(this)?, crate::brain::ops(ops, None)?);
        Self::wrap(this.py(), this.py().released(|| view.with(ops))?)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<(Object<'py>, (String,))> {
        Ok((python_side(this.py(), "_brainlake", "restore_view")?, (Self::inner(this)?.encode()?,)))
    }

    /// Lets `compact_history` pass the View. Reads on it are refused from then on.
    fn release(this: &Bound<'_, Self>) -> Outcome<()> {
        Self::inner(this).map(brainlake::View::release)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(this: &Bound<'_, Self>, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        Self::release(this)
    }

    fn __repr__(this: &Bound<'_, Self>) -> Outcome<String> {
        let view = Self::inner(this)?;
        let timestamp = match this.py().released(|| view.timestamp()) {
            Ok(stamp) => stamp.map_or("None".into(), |stamp| brainlake::instants::iso(stamp * 1000)),
            Err(_) => "unknown".into(),
        };
        Ok(format!("View({:?}, generation={}, timestamp={timestamp})", view.url(), view.generation()))
    }
}
