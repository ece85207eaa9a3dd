//! Tags: durable names for generations.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use crate::{
    brain::Brain,
    errors::Outcome,
    gil::Release,
    reader::Reader,
    values::{Given, Object, name_of},
};

#[pymethods]
impl Reader {
    /// The generation of each tag, by name. A View leaves out those past it.
    fn tags(&self, py: Python<'_>) -> Outcome<BTreeMap<String, i64>> {
        let tags = self.run(py, brainlake::Reader::tags)?;
        Ok(tags.into_iter().map(|(name, generation)| (name.to_string(), generation)).collect())
    }
}

#[pymethods]
impl Brain {
    /// Names a point, by default the newest generation, and gives its generation.
    #[pyo3(signature = (name, point = None, *, replace = false))]
    fn tag(this: &Bound<'_, Self>, name: &Object<'_>, point: Given, replace: bool) -> Outcome<i64> {
        let (brain, name, point) = (&this.get().0, name_of(name)?, this.as_super().get().maybe_point(point)?);
        Ok(this.py().released(|| brain.tag(&name, point, replace))?)
    }

    /// Drops a tag, which must exist.
    fn untag(&self, name: &Object<'_>) -> Outcome<()> {
        let (py, name) = (name.py(), name_of(name)?);
        Ok(py.released(|| self.0.untag(&name))?)
    }
}
