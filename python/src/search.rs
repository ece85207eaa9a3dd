//! Embedding, and the reads that rank by vectors alone.

use std::sync::Arc;

use brainlake::{Anchor, Embedder, Error, ErrorKind, Find, FindDuplicates, Value, Vector};
use pyo3::{exceptions::PyException, prelude::*};

use crate::{
    brain::{Brain, items},
    errors::{Failure, Outcome},
    gil::Release,
    python_side,
    reader::Reader,
    records::{Entity, wrap},
    source,
    tables::Results,
    values::{DATA, Given, Object, from_python, named, parse},
    watcher,
};

fn call_embedder(function: &Object<'_>, texts: &[&str]) -> Outcome<Vec<Vector>> {
    let vector = |item: &Object<'_>| Ok(Vector::parse(&from_python(&as_list(item)?, DATA)?)?);
    items(&function.call1((texts,))?, "the embedder's result")?.iter().map(vector).collect()
}

/// The arrays of NumPy, PyTorch and the like give their numbers this way.
fn as_list<'py>(array: &Object<'py>) -> PyResult<Object<'py>> {
    array.getattr_opt("tolist")?.map_or_else(|| Ok(array.clone()), |method| method.call0())
}

/// The `embedder` of `open`, which is None if it was not given.
pub(crate) fn embedder_from(given: Option<&Object<'_>>) -> Outcome<Embedder> {
    let Some(given) = given else { return Ok(Embedder::Default) };
    if given.is_callable() {
        let function = given.clone().unbind();
        return Ok(Embedder::Function(Arc::new(move |texts| {
            Python::attach(|py| {
                call_embedder(function.bind(py), texts).map_err(|failure| match failure {
                    Failure::Engine(error) => error.within("the embedder"),
                    Failure::Python(raised) => raised_in_embedder(py, raised),
                })
            })
        })));
    }
    match source::path(given).filter(|name| !name.is_empty()) {
        _ if given.is_none() => Ok(Embedder::None),
        Some(_) if given.eq("default")? => Ok(Embedder::Default),
        Some(name) => Ok(Embedder::Model(name)),
        None => {
            let help =
                "give \"default\", a model's name or folder, a function from texts to vectors, or None";
            Err(Error::argument(format!("{} cannot be an embedder", given.repr()?), help).into())
        }
    }
}

/// Ctrl-C, and the like, is raised again as it was.
fn raised_in_embedder(py: Python<'_>, raised: PyErr) -> Error {
    let message = format!("the embedder failed: {raised}");
    if !raised.is_instance_of::<PyException>(py) {
        watcher::hold(raised);
    }
    Error::new(ErrorKind::ModelUnavailable, message, "correct it, and make the call again")
}

#[pymethods]
impl Reader {
    /// The vector that adding this `data` would store.
    fn embed(&self, py: Python<'_>, data: &Object<'_>) -> Outcome<Vec<f32>> {
        let data = from_python(data, DATA)?;
        Ok(self.run(py, |reader| reader.embed(&data))?.values().to_vec())
    }

    /// A vector for each item, in order.
    fn embed_batch(&self, py: Python<'_>, items: &Object<'_>) -> Outcome<Vec<Vec<f32>>> {
        let data = self::items(items, "items")?
            .iter()
            .map(|item| from_python(item, DATA))
            .collect::<Outcome<Vec<_>>>()?;
        Ok(self
            .run(py, |reader| reader.embed_batch(&data))?
            .iter()
            .map(|vector| vector.values().to_vec())
            .collect())
    }

    /// The entities nearest to an id, an entity or a vector, best first. It never gives the anchor.
    #[pyo3(signature = (to, *, r#where = None, r#type = None, subtype = None, service = None, limit = None, offset = None, cursor = None, fields = None, include_vectors = None, include_internal = None, include_system = None, threshold = None, approximate = None))]
    #[pyo3(
        text_signature = "($self, to, *, where=None, type=None, subtype=None, service=None, limit=10, offset=0, cursor=None, fields=None, include_vectors=False, include_internal=False, include_system=False, threshold=None, approximate=False)"
    )]
    fn similar<'py>(
        &self,
        to: &Object<'py>,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        limit: Given,
        offset: Given,
        cursor: Given,
        fields: Given,
        include_vectors: Given,
        include_internal: Given,
        include_system: Given,
        threshold: Given,
        approximate: Given,
    ) -> Outcome<Bound<'py, Results>> {
        let (py, to) = (to.py(), if to.is_instance_of::<Entity>() { to.getattr("id")? } else { to.clone() });
        let to = Some(&to);
        let given = named![
            to,
            r#where,
            r#type,
            subtype,
            service,
            limit,
            offset,
            cursor,
            fields,
            include_vectors,
            include_internal,
            include_system,
            threshold,
            approximate
        ];
        let (to, find) = parse(&given, |given| {
            Ok((Anchor::parse(given.value("to").unwrap_or(Value::Null))?, Find::parse(given)?))
        })?;
        Results::wrap(py, self.run(py, |reader| reader.similar(to, find))?)
    }

    /// One page of the groups of entities whose vectors are nearly the same. It examines at most
    /// `scan` entities in order of id, for at most `budget_ms`, and its `cursor` goes on from there.
    #[pyo3(signature = (*, threshold = None, r#type = None, limit = None, scan = None, budget_ms = None, cursor = None))]
    #[pyo3(
        text_signature = "($self, *, threshold=0.85, type=None, limit=100, scan=200, budget_ms=2000, cursor=None)"
    )]
    fn find_duplicates<'py>(
        &self,
        py: Python<'py>,
        threshold: Given,
        r#type: Given,
        limit: Given,
        scan: Given,
        budget_ms: Given,
        cursor: Given,
    ) -> Outcome<Object<'py>> {
        let options =
            parse(&named![threshold, r#type, limit, scan, budget_ms, cursor], FindDuplicates::parse)?;
        let page = self.run(py, |reader| reader.find_duplicates(&options))?;
        let class = |name| python_side(py, "_types", name);
        let (duplicate, mut groups) = (class("Duplicate")?, Vec::new());
        for group in page.groups {
            let each = |found: brainlake::Entity| duplicate.call1((wrap(py, found.clone())?, found.score()));
            let duplicates = group.duplicates.into_iter().map(each).collect::<PyResult<Vec<_>>>()?;
            groups.push(class("DuplicateGroup")?.call1((wrap(py, group.entity)?, duplicates))?);
        }
        Ok(class("DuplicatesPage")?.call1((
            groups,
            page.generation,
            page.scanned,
            page.cursor.is_none(),
            page.cursor,
        ))?)
    }
}

#[pymethods]
impl Brain {
    /// Returns once `approximate=True` has an index for every large set of vectors. No search needs
    /// this to be right: each sees a write as soon as the write returns.
    fn wait_for_indexed(&self, py: Python<'_>) -> Outcome<()> {
        Ok(py.released(|| self.0.wait_for_indexed())?)
    }
}
