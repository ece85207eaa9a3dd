//! Walks of the graph.

use brainlake::{Neighbors, Route, Text};
use pyo3::{prelude::*, types::PyList};

use crate::{
    errors::Outcome,
    reader::Reader,
    values::{self, Given, Object, named, parse},
};

fn list<'py>(py: Python<'py>, ids: &[Text]) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, ids.iter().map(|id| &**id))
}

#[pymethods]
impl Reader {
    /// The ids of the entities within `depth` hops of one, nearest first, without that one.
    #[pyo3(signature = (id, *, direction = None, verb_type = None, depth = None, limit = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, id, *, direction='both', verb_type=None, depth=1, limit=None, include_internal=False, include_system=False)"
    )]
    fn neighbors<'py>(
        &self,
        py: Python<'py>,
        id: &Object<'py>,
        direction: Given,
        verb_type: Given,
        depth: Given,
        limit: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, PyList>> {
        let given = named![direction, verb_type, depth, limit, include_internal, include_system];
        let (id, neighbors) = (values::id(id)?, parse(&given, Neighbors::parse)?);
        Ok(list(py, &self.run(py, |reader| reader.neighbors(id, &neighbors))?)?)
    }

    /// The ids along a path of the fewest hops, both ends included, or None if there is none.
    #[pyo3(signature = (from_id, to_id, *, direction = None, verb_type = None, max_depth = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, from_id, to_id, *, direction='outgoing', verb_type=None, max_depth=None, include_internal=False, include_system=False)"
    )]
    fn path<'py>(
        &self,
        py: Python<'py>,
        from_id: &Object<'py>,
        to_id: &Object<'py>,
        direction: Given,
        verb_type: Given,
        max_depth: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Option<Bound<'py, PyList>>> {
        let given = named![direction, verb_type, max_depth, include_internal, include_system];
        let (from_id, to_id, route) =
            (values::id(from_id)?, values::id(to_id)?, parse(&given, Route::parse)?);
        let path = self.run(py, |reader| reader.path(from_id, to_id, &route))?;
        Ok(path.map(|ids| list(py, &ids)).transpose()?)
    }
}
