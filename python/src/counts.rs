//! `counts`, on a Brain or a View.

use std::collections::BTreeMap;

use brainlake::{Text, Tiers};
use pyo3::prelude::*;

use crate::{errors::Outcome, reader::Reader};

/// Counts of live records. Those of the newest generation need no scan.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Counts(pub Py<Reader>);

impl Counts {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        (internal, system): (bool, bool),
        count: impl FnOnce(brainlake::Counts<'_>) -> brainlake::Result<T> + Send,
    ) -> Outcome<T> {
        self.0.get().run(py, |reader| count(reader.counts(Tiers { internal, system })))
    }
}

fn by_name(counts: BTreeMap<Text, u64>) -> BTreeMap<String, u64> {
    counts.into_iter().map(|(name, count)| (name.to_string(), count)).collect()
}

#[pymethods]
impl Counts {
    /// How many entities there are.
    #[pyo3(signature = (*, include_internal = false, include_system = false))]
    fn entities(&self, py: Python<'_>, include_internal: bool, include_system: bool) -> Outcome<u64> {
        self.run(py, (include_internal, include_system), |counts| counts.entities())
    }

    /// How many relations there are.
    #[pyo3(signature = (*, include_internal = false, include_system = false))]
    fn relationships(&self, py: Python<'_>, include_internal: bool, include_system: bool) -> Outcome<u64> {
        self.run(py, (include_internal, include_system), |counts| counts.relationships())
    }

    /// How many entities there are of each type.
    #[pyo3(signature = (*, include_internal = false, include_system = false))]
    fn by_type(
        &self,
        py: Python<'_>,
        include_internal: bool,
        include_system: bool,
    ) -> Outcome<BTreeMap<String, u64>> {
        self.run(py, (include_internal, include_system), |counts| counts.by_type().map(by_name))
    }

    /// How many entities of a type there are of each subtype.
    #[pyo3(signature = (r#type, *, include_internal = false, include_system = false))]
    fn by_subtype(
        &self,
        py: Python<'_>,
        r#type: &str,
        include_internal: bool,
        include_system: bool,
    ) -> Outcome<BTreeMap<String, u64>> {
        self.run(py, (include_internal, include_system), |counts| counts.by_subtype(r#type).map(by_name))
    }

    /// How many relations there are of each type.
    #[pyo3(signature = (*, include_internal = false, include_system = false))]
    fn by_relationship_type(
        &self,
        py: Python<'_>,
        include_internal: bool,
        include_system: bool,
    ) -> Outcome<BTreeMap<String, u64>> {
        self.run(py, (include_internal, include_system), |counts| counts.by_relationship_type().map(by_name))
    }
}
