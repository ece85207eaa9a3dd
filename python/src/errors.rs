//! The one place where the engine's errors become Python's.

use brainlake::ErrorKind;
use pyo3::{prelude::*, types::PyDict};

use crate::{python_side, values::to_python, watcher};

/// An error from either side.
pub(crate) enum Failure {
    Engine(brainlake::Error),
    Python(PyErr),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl From<brainlake::Error> for Failure {
    fn from(error: brainlake::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Engine(error) => error,
            Failure::Python(error) => return error,
        };
        let raise = |py: Python<'_>| -> PyResult<Self> {
            let facts = PyDict::new(py);
            facts.set_item("help", error.help())?;
            facts.set_item("retryable", error.retryable())?;
            for (name, value) in error.facts() {
                facts.set_item(name, to_python(py, value)?)?;
            }
            let name = match error.kind() {
                ErrorKind::Interrupted => "BrainyError".into(),
                _ => error.name(),
            };
            let class = python_side(py, "errors", &name)?;
            Ok(Self::from_value(class.call((error.to_string(),), Some(&facts))?))
        };
        let own = |py: Python<'_>| raise(py).unwrap_or_else(|other| other);
        Python::attach(|py| match watcher::take_raised() {
            Some(raised) => {
                if error.kind() == ErrorKind::CommitUnknown {
                    raised.set_cause(py, Some(own(py)));
                }
                raised
            }
            None => own(py),
        })
    }
}

/// Carries an exception from a callback through the engine, to be raised as it was.
#[derive(Clone, Default)]
pub(crate) struct Relay(std::sync::Arc<std::sync::Mutex<Option<PyErr>>>);

impl Relay {
    pub(crate) fn send(&self, failure: Failure) -> brainlake::Error {
        match failure {
            Failure::Engine(error) => error,
            Failure::Python(raised) => {
                let error = brainlake::Error::data(raised.to_string(), "correct the source");
                self.0
                    .lock()
                    .into_iter()
                    .for_each(|mut held| *held = Python::attach(|py| Some(raised.clone_ref(py))));
                error
            }
        }
    }

    pub(crate) fn receive(&self, error: brainlake::Error) -> Failure {
        self.0.lock().ok().and_then(|mut held| held.take()).map_or(Failure::Engine(error), Failure::Python)
    }
}
