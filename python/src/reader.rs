//! The reads, which a Brain and a View share.

use std::sync::Arc;

use brainlake::{Find, Point, Related, Select, Text, Tiers, Touched};
use pyo3::{
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyString, PyTuple, PyType},
};

use crate::{
    counts::Counts,
    errors::Outcome,
    gil::Release,
    portable::Partition,
    python_side,
    records::{commits, wrap},
    tables::{Diff, History, Results, Table},
    values::{self, Given, Object, Use, from_python, named, parse},
    view::View,
};

pub(crate) enum Handle {
    Brain(Arc<brainlake::Brain>),
    View(brainlake::View),
}

/// The reads: as of the newest generation on a Brain, and as of its own on a View.
#[pyclass(frozen, subclass, module = "brainlake._brainlake")]
pub(crate) struct Reader(pub Handle);

impl Reader {
    fn inner(&self) -> &brainlake::Reader {
        match &self.0 {
            Handle::Brain(brain) => brain,
            Handle::View(view) => view,
        }
    }

    pub(crate) fn run<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&brainlake::Reader) -> brainlake::Result<T> + Send,
    ) -> Outcome<T> {
        Ok(py.released(|| read(self.inner()))?)
    }

    pub(crate) fn point(&self, object: &Object<'_>) -> Outcome<Point> {
        static TAG: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        if let Ok(view) = object.cast_exact::<View>() {
            return Ok(View::inner(view)?.point_in(self.inner())?);
        }
        if object.get_type().is(TAG.import(object.py(), "brainlake._types", "Tag")?) {
            return Ok(Point::Tag(values::name_of(&object.getattr("name")?)?));
        }
        Ok(Point::parse(&from_python(object, Use::Argument)?)?)
    }

    pub(crate) fn maybe_point(&self, object: Given<'_, '_>) -> Outcome<Option<Point>> {
        object.map(|object| self.point(object)).transpose()
    }
}

fn limit_of(limit: Given<'_, '_>) -> Outcome<Option<usize>> {
    limit.map_or(Ok(None), |_| parse(&named![limit], |given| given.count("limit")))
}

fn fields_of(fields: Given<'_, '_>) -> Outcome<Option<Vec<Text>>> {
    fields.map_or(Ok(None), |_| parse(&named![fields], |given| given.texts("fields")))
}

pub(crate) fn touched(py: Python<'_>, Touched { entities, relations }: Touched) -> Outcome<Object<'_>> {
    let [entities, relations] = [&entities, &relations].map(|ids| ids.iter().flatten().collect::<Vec<_>>());
    Ok(python_side(py, "_types", "Touched")?.call1((entities, relations))?)
}

#[pymethods]
impl Reader {
    /// The entity with an id, or None. With `fields`, it has only those.
    #[pyo3(signature = (id, *, fields = None, include_vectors = false))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        id: &Object<'py>,
        fields: Given<'_, 'py>,
        include_vectors: bool,
    ) -> Outcome<Option<Object<'py>>> {
        let (id, fields) = (values::id(id)?, fields_of(fields)?);
        Ok(self
            .run(py, |reader| match include_vectors {
                true => Ok(reader.batch_get_with_vectors(&[id], fields.as_deref())?.pop()),
                false => reader.get(id, fields.as_deref()),
            })?
            .map(|entity| wrap(py, entity))
            .transpose()?)
    }

    /// A dict of the entities that exist among some ids.
    #[pyo3(signature = (ids, *, fields = None, include_vectors = false))]
    fn batch_get<'py>(
        &self,
        py: Python<'py>,
        ids: &Object<'py>,
        fields: Given<'_, 'py>,
        include_vectors: bool,
    ) -> Outcome<Bound<'py, PyDict>> {
        let objects = crate::brain::items(ids, "ids")?;
        let (ids, fields) =
            (objects.iter().map(values::id).collect::<Outcome<Vec<_>>>()?, fields_of(fields)?);
        let found = PyDict::new(py);
        let get = if include_vectors {
            brainlake::Reader::batch_get_with_vectors
        } else {
            brainlake::Reader::batch_get
        };
        for entity in self.run(py, |reader| get(reader, &ids, fields.as_deref()))? {
            found.set_item(PyString::new(py, entity.id()), wrap(py, entity)?)?;
        }
        Ok(found)
    }

    /// The entities that match. Ties go by id, and nulls come last in either order. With a
    /// `query` or a `vector`, the best ten of them by default.
    #[pyo3(signature = (query = None, *, vector = None, r#where = None, r#type = None, subtype = None, service = None, connected = None, order_by = None, order = None, limit = None, offset = None, cursor = None, fields = None, aggregate = None, include_vectors = None, include_internal = None, include_system = None, mode = None, threshold = None, approximate = None))]
    #[pyo3(
        text_signature = "($self, query=None, *, vector=None, where=None, type=None, subtype=None, service=None, connected=None, order_by=None, order='asc', limit=None, offset=0, cursor=None, fields=None, aggregate=None, include_vectors=False, include_internal=False, include_system=False, mode=None, threshold=None, approximate=False)"
    )]
    fn find<'py>(
        &self,
        py: Python<'py>,
        query: Given,
        vector: Given,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        connected: Given,
        order_by: Given,
        order: Given,
        limit: Given,
        offset: Given,
        cursor: Given,
        fields: Given,
        aggregate: Given,
        include_vectors: Given,
        include_internal: Given,
        include_system: Given,
        mode: Given,
        threshold: Given,
        approximate: Given,
    ) -> Outcome<Bound<'py, Results>> {
        let find = parse(
            &named![
                query,
                vector,
                r#where,
                r#type,
                subtype,
                service,
                connected,
                order_by,
                order,
                limit,
                offset,
                cursor,
                fields,
                aggregate,
                include_internal,
                include_system,
                include_vectors,
                mode,
                threshold,
                approximate
            ],
            Find::parse,
        )?;
        Results::wrap(py, self.run(py, |reader| reader.find(&find))?)
    }

    /// Runs a `find` with these arguments, and gives its plan with the pages that it read.
    #[pyo3(signature = (**arguments))]
    fn explain(&self, py: Python<'_>, arguments: Option<&Bound<'_, PyDict>>) -> Outcome<String> {
        let entries: Vec<(String, Object<'_>)> =
            arguments.into_iter().flatten().map(|(name, value)| (name.to_string(), value)).collect();
        let find = parse(
            &entries.iter().map(|(name, value)| (&**name, Some(value))).collect::<Vec<_>>(),
            Find::parse,
        )?;
        self.run(py, |reader| reader.explain(&find))
    }

    /// Cuts an unordered `find` into at most `count` picklable pieces, all pinned at one generation.
    #[pyo3(signature = (*, r#where = None, r#type = None, subtype = None, service = None, connected = None, fields = None, include_internal = None, include_system = None, count = None))]
    #[pyo3(
        text_signature = "($self, *, where=None, type=None, subtype=None, service=None, connected=None, fields=None, include_internal=False, include_system=False, count=None)"
    )]
    fn partitions(
        &self,
        py: Python<'_>,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        connected: Given,
        fields: Given,
        include_internal: Given,
        include_system: Given,
        count: Given,
    ) -> Outcome<Vec<Partition>> {
        let given = named![
            r#where,
            r#type,
            subtype,
            service,
            connected,
            fields,
            include_internal,
            include_system,
            count
        ];
        let (select, fields, count) = parse(&given, |given| {
            Ok((Select::parse(given)?, given.texts("fields")?, given.count("count")?))
        })?;
        Ok(self
            .run(py, |reader| reader.partitions(&select, fields.as_deref(), count))?
            .into_iter()
            .map(Partition)
            .collect())
    }

    /// How many entities match.
    #[pyo3(signature = (*, r#where = None, r#type = None, subtype = None, service = None, connected = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, *, where=None, type=None, subtype=None, service=None, connected=None, include_internal=False, include_system=False)"
    )]
    fn count(
        &self,
        py: Python<'_>,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        connected: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<u64> {
        let select = parse(
            &named![r#where, r#type, subtype, service, connected, include_internal, include_system],
            Select::parse,
        )?;
        self.run(py, |reader| reader.count(&select))
    }

    /// Counts by kind, type and subtype.
    #[getter]
    fn counts(this: Py<Self>) -> Counts {
        Counts(this)
    }

    /// A row for each metadata field: its name, the types of its values, and how many rows carry it.
    #[pyo3(signature = (*, r#type = None, include_internal = None, include_system = None))]
    #[pyo3(text_signature = "($self, *, type=None, include_internal=False, include_system=False)")]
    fn schema<'py>(
        &self,
        py: Python<'py>,
        r#type: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let select = parse(&named![r#type, include_internal, include_system], Select::parse)?;
        Table::wrap(py, self.run(py, |reader| reader.schema(&select))?)
    }

    /// The relations of `node` in either direction, or from `from_id` and to `to_id`, or all.
    #[pyo3(signature = (*, node = None, from_id = None, to_id = None, r#type = None, subtype = None, r#where = None, fields = None, limit = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, *, node=None, from_id=None, to_id=None, type=None, subtype=None, where=None, fields=None, limit=None, include_internal=False, include_system=False)"
    )]
    fn related<'py>(
        &self,
        py: Python<'py>,
        node: Given,
        from_id: Given,
        to_id: Given,
        r#type: Given,
        subtype: Given,
        r#where: Given,
        fields: Given,
        limit: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Results>> {
        let related = parse(
            &named![
                node,
                from_id,
                to_id,
                r#type,
                subtype,
                r#where,
                fields,
                limit,
                include_internal,
                include_system
            ],
            Related::parse,
        )?;
        Results::wrap(py, self.run(py, |reader| reader.related(&related))?)
    }

    /// A View of this moment, which later writes do not change.
    fn now<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, View>> {
        View::wrap(py, self.run(py, brainlake::Reader::now)?)
    }

    /// A View at a generation or an instant or, with `exclusive`, just before it.
    #[pyo3(signature = (point, *, exclusive = false))]
    fn as_of<'py>(&self, py: Python<'py>, point: &Object<'py>, exclusive: bool) -> Outcome<Bound<'py, View>> {
        let point = self.point(point)?;
        View::wrap(py, self.run(py, |reader| reader.as_of(point, exclusive))?)
    }

    /// An id's versions after `since` and up to `until`, oldest first. `limit` keeps the newest.
    #[pyo3(signature = (id, *, since = None, until = None, limit = None))]
    fn history<'py>(
        &self,
        py: Python<'py>,
        id: &Object<'py>,
        since: Given,
        until: Given,
        limit: Given,
    ) -> Outcome<Bound<'py, History>> {
        let (id, since, until, limit) =
            (values::id(id)?, self.maybe_point(since)?, self.maybe_point(until)?, limit_of(limit)?);
        History::wrap(py, self.run(py, |reader| reader.history(id, since, until, limit))?)
    }

    /// How the state at `b` differs from that at `a`, by content.
    #[pyo3(signature = (a, b, *, include_internal = false, include_system = false))]
    fn diff<'py>(
        &self,
        py: Python<'py>,
        a: &Object<'py>,
        b: &Object<'py>,
        include_internal: bool,
        include_system: bool,
    ) -> Outcome<Bound<'py, Diff>> {
        let (a, b) = (self.point(a)?, self.point(b)?);
        Diff::wrap(
            py,
            self.run(py, |reader| {
                reader.diff(a, b, Tiers { internal: include_internal, system: include_system })
            })?,
        )
    }

    /// The ids written after `a` and up to `b`, whether or not their content changed.
    fn changed_between<'py>(
        &self,
        py: Python<'py>,
        a: &Object<'py>,
        b: &Object<'py>,
    ) -> Outcome<Object<'py>> {
        let (a, b) = (self.point(a)?, self.point(b)?);
        touched(py, self.run(py, |reader| reader.changed_between(a, b))?)
    }

    /// The commits from `start` to `end`, both included, newest first. `limit` keeps the newest.
    #[pyo3(signature = (*, start = None, end = None, limit = None))]
    fn transaction_log<'py>(
        &self,
        py: Python<'py>,
        start: Given,
        end: Given,
        limit: Given,
    ) -> Outcome<Vec<Object<'py>>> {
        let (start, end, limit) = (self.maybe_point(start)?, self.maybe_point(end)?, limit_of(limit)?);
        Ok(commits(py, self.run(py, |reader| reader.transaction_log(start, end, limit))?)?)
    }

    /// The newest commit stamped at or before an instant.
    fn generation_at<'py>(&self, py: Python<'py>, instant: &Object<'py>) -> Outcome<Option<Object<'py>>> {
        let instant = values::instant(instant)?;
        Ok(commits(py, [self.run(py, |reader| reader.generation_at(instant))?])?.pop())
    }

    /// The oldest and the newest commit.
    fn history_bounds<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        let both = commits(py, <[_; 2]>::from(self.run(py, brainlake::Reader::history_bounds)?))?;
        Ok(python_side(py, "_types", "HistoryBounds")?.call1(PyTuple::new(py, both)?)?)
    }

    /// The commits in force at `n` instants spread evenly over history, each once, oldest first.
    fn history_samples<'py>(&self, py: Python<'py>, n: &Object<'py>) -> Outcome<Vec<Object<'py>>> {
        let count = parse(&[("n", Some(n))], |given| given.count("n"))?.unwrap_or(0);
        Ok(commits(py, self.run(py, |reader| reader.history_samples(count))?)?)
    }
}
