//! Aggregates: ad hoc, defined, and over time.

use brainlake::{Aggregate, Arguments, Definition, Moments, Point, Refine, Timeline, Value};
use pyo3::{
    prelude::*,
    types::{PyDict, PyList},
};

use crate::{
    brain::{Brain, items},
    errors::Outcome,
    gil::Release,
    reader::Reader,
    tables::Table,
    values::{Given, Object, Use, from_python, name_of, named, parse},
};

/// One dict for each metric, which keeps them in the caller's order.
pub(crate) fn in_order<'py>(metrics: Given<'_, 'py>) -> PyResult<Option<Object<'py>>> {
    let Some(dict) = metrics.and_then(|metrics| metrics.cast::<PyDict>().ok()) else {
        return Ok(metrics.cloned());
    };
    let single = |entry| PyDict::from_sequence(PyList::new(dict.py(), [entry])?.as_any());
    Ok(Some(PyList::new(dict.py(), dict.iter().map(single).collect::<PyResult<Vec<_>>>()?)?.into_any()))
}

impl Reader {
    fn moments(&self, points: &Object<'_>) -> Outcome<Moments> {
        if points.try_iter().is_err() {
            let count = parse(&[("points", Some(points))], |given: &mut Arguments| given.count("points"))?;
            return Ok(Moments::Count(count.unwrap_or(0)));
        }
        Ok(Moments::Points(
            items(points, "points")?.iter().map(|point| self.point(point)).collect::<Outcome<_>>()?,
        ))
    }

    fn bound(&self, timeline: &Timeline, bound: Given<'_, '_>) -> Outcome<Option<Point>> {
        let read = |bound: &Object<'_>| match self.point(bound)? {
            Point::Instant(_) => {
                Ok(timeline.bound(&from_python(bound, Use::Argument).unwrap_or(Value::Null))?)
            }
            other => Ok(other),
        };
        bound.map(read).transpose()
    }
}

#[pymethods]
impl Reader {
    /// A row for each group: its keys, then its metrics, which by default are a count.
    #[pyo3(signature = (*, group_by = None, metrics = None, r#where = None, r#type = None, subtype = None, service = None, connected = None, having = None, order_by = None, order = None, limit = None, offset = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, *, group_by=(), metrics=None, where=None, type=None, subtype=None, service=None, connected=None, having=None, order_by=None, order='asc', limit=None, offset=0, include_internal=False, include_system=False)"
    )]
    fn aggregate<'py>(
        &self,
        py: Python<'py>,
        group_by: Given,
        metrics: Given,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        connected: Given,
        having: Given,
        order_by: Given,
        order: Given,
        limit: Given,
        offset: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let metrics = in_order(metrics)?;
        let metrics = metrics.as_ref();
        let given = named![
            group_by,
            metrics,
            r#where,
            r#type,
            subtype,
            service,
            connected,
            having,
            order_by,
            order,
            limit,
            offset,
            include_internal,
            include_system
        ];
        let aggregate = parse(&given, Aggregate::parse)?;
        Table::wrap(py, self.run(py, |reader| reader.aggregate(&aggregate))?)
    }

    /// An aggregate as of each of many moments: a grid with `every`, or a count or list of `points`.
    #[pyo3(signature = (*, every = None, points = None, start = None, end = None, timezone = None, group_by = None, metrics = None, r#where = None, r#type = None, subtype = None, service = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, *, every=None, points=None, start=None, end=None, timezone='UTC', group_by=(), metrics=None, where=None, type=None, subtype=None, service=None, include_internal=False, include_system=False)"
    )]
    fn timeline<'py>(
        &self,
        py: Python<'py>,
        every: Given,
        points: Given,
        start: Given,
        end: Given,
        timezone: Given,
        group_by: Given,
        metrics: Given,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let (metrics, every) = (in_order(metrics)?, crate::values::spelled(every)?);
        let (metrics, every, points) =
            (metrics.as_ref(), every.as_ref(), points.map(|points| self.moments(points)).transpose()?);
        let given = named![
            every,
            timezone,
            group_by,
            metrics,
            r#where,
            r#type,
            subtype,
            service,
            include_internal,
            include_system
        ];
        let mut timeline = parse(&given, |given| Timeline::parse(given, points))?;
        (timeline.start, timeline.end) = (self.bound(&timeline, start)?, self.bound(&timeline, end)?);
        Table::wrap(py, self.run(py, |reader| reader.timeline(&timeline))?)
    }

    /// A defined aggregate. `where` and `having` both test the answer's keys and metrics.
    #[pyo3(signature = (name, *, r#where = None, having = None, order_by = None, order = None, limit = None, offset = None))]
    #[pyo3(
        text_signature = "($self, name, *, where=None, having=None, order_by=None, order='asc', limit=None, offset=0)"
    )]
    fn query_aggregate<'py>(
        &self,
        name: &Object<'py>,
        r#where: Given,
        having: Given,
        order_by: Given,
        order: Given,
        limit: Given,
        offset: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let refine = parse(&named![r#where, having, order_by, order, limit, offset], Refine::parse_query)?;
        let (py, name) = (name.py(), name_of(name)?);
        Table::wrap(py, self.run(py, |reader| reader.query_aggregate(&name, &refine))?)
    }

    /// The names of the defined aggregates.
    fn aggregates(&self, py: Python<'_>) -> Outcome<Vec<String>> {
        Ok(self.run(py, brainlake::Reader::aggregates)?.into_keys().map(|name| name.to_string()).collect())
    }
}

#[pymethods]
impl Brain {
    /// Defines an aggregate that is kept up as commits come, in place of any other of that name.
    #[pyo3(signature = (name, *, group_by = None, metrics = None, r#where = None, r#type = None, subtype = None, service = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, name, *, group_by=(), metrics=None, where=None, type=None, subtype=None, service=None, include_internal=False, include_system=False)"
    )]
    fn define_aggregate(
        this: &Bound<'_, Self>,
        name: &Object<'_>,
        group_by: Given,
        metrics: Given,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<()> {
        let (brain, name, metrics) = (&this.get().0, name_of(name)?, in_order(metrics)?);
        let metrics = metrics.as_ref();
        let given =
            named![group_by, metrics, r#where, r#type, subtype, service, include_internal, include_system];
        let definition = parse(&given, Definition::parse)?;
        Ok(this.py().released(|| brain.define_aggregate(&name, &definition))?)
    }

    /// Drops a defined aggregate, which must exist.
    fn remove_aggregate(&self, name: &Object<'_>) -> Outcome<()> {
        let (py, name) = (name.py(), name_of(name)?);
        Ok(py.released(|| self.0.remove_aggregate(&name))?)
    }
}
