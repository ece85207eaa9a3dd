//! Aggregates: ad hoc, `defined`, and as a `timeline`. All share one [`Definition`].

mod answer;
mod defined;
mod measurements;
mod timeline;

use std::sync::Arc;

pub use answer::Refine;
use arrow::datatypes::{DataType, Field};
use brainlake_sql::{
    Arguments, Binder, Kind, Map, RecordKind, Result, Shape, Value,
    aggregate::{self, GroupBy, Metric},
    filter,
};
use brainlake_store::{
    Measuring, Snapshot,
    columns::Column,
    runtime,
    scan::{Output, Scan, ScanExec, Span},
};
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use defined::compile;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
pub use timeline::{Moments, Timeline};

use crate::{Reader, Select, Table, read::Question};

/// What an aggregate works out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definition {
    /// Which entities.
    pub select: Select,
    /// With none, all rows are one group.
    pub group_by: Vec<GroupBy>,
    /// By default, a count of rows.
    pub metrics: Option<Vec<Metric>>,
}

/// The arguments of [`Reader::aggregate`].
#[derive(Clone, Debug, Default)]
pub struct Aggregate {
    /// What to work out.
    pub definition: Definition,
    /// Which of its groups to give, and in what order.
    pub refine: Refine,
}

impl Definition {
    /// Takes the arguments of the same names, and those of [`Select::parse`]. A dict has no order
    /// here, so `metrics` is a list of one-entry dicts.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let items = |value| if let Value::List(items) = value { items } else { vec![value] };
        let metrics = given.take("metrics", "a dict from names to metrics", |value| {
            let entries = |item| if let Value::Dict(entries) = item { Ok(entries) } else { Err(item) };
            items(value).into_iter().map(entries).collect::<Result<Vec<Map>, Value>>()
        })?;
        let metric = |(name, metric)| Metric::parse(name, metric);
        Ok(Self {
            select: Select::parse(given)?,
            group_by: given
                .value("group_by")
                .into_iter()
                .flat_map(items)
                .map(GroupBy::parse)
                .collect::<Result<_>>()?,
            metrics: metrics.map(|all| all.into_iter().flatten().map(metric).collect()).transpose()?,
        })
    }

    /// Compiles it for the versions of a span. With `lenient`, it may name fields that no row has.
    fn compile(&self, snapshot: &Snapshot, kind: RecordKind, span: Span, lenient: bool) -> Result<Measuring> {
        let catalogue = snapshot.catalogue();
        let mut binder = Binder::new(&catalogue, self.select.scope(snapshot, kind));
        binder.lenient = lenient;
        let mut question = self.select.bind_with(snapshot, binder)?;
        let (rows, count) = (question.clone(), [Metric::count()]);
        let metrics = self.metrics.as_deref().unwrap_or(&count);
        let probe = |name: &str, kind| example(rows.clone(), span, name, kind);
        let grouping = aggregate::compile(&self.group_by, metrics, &mut question.binder, &probe)?;
        let ops = metrics.iter().map(|metric| metric.op).collect();
        Ok(Measuring { scan: Scan { span, ..question.scan() }, grouping, ops })
    }
}

impl Aggregate {
    /// Takes the arguments of [`Definition::parse`] and [`Refine::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self { definition: Definition::parse(given)?, refine: Refine::parse(given)? })
    }
}

/// A value of one kind that a field holds among the question's rows.
fn example(mut question: Question<'_>, span: Span, name: &str, kind: Kind) -> Result<Option<Value>> {
    let (lane, _) = question.binder.column(name, Shape::Only(kind));
    question.filters.push(filter::is_set(lane));
    let (json, data_type) = question.binder.column(name, Shape::Json);
    let columns = vec![(Field::new(name, data_type, true), json)];
    let scan = ScanExec::new(Scan { span, ..question.scan() }, Output::Rows { columns, top: None });
    let Some(batch) = runtime::block_on(scan.execute(0, Arc::default())?.try_next())? else {
        return Ok(None);
    };
    let text = Column::from_array(&arrow::compute::cast(&batch.column(0).slice(0, 1), &DataType::Utf8)?);
    Ok(Some(
        text.text(0).map_or(Value::Null, |json| Value::from_tagged(json).unwrap_or_else(|_| json.into())),
    ))
}

impl Reader {
    /// A row for each group: its keys, then its metrics.
    pub fn aggregate(&self, aggregate: &Aggregate) -> Result<Table> {
        self.read(|snapshot| self.aggregate_in(snapshot, RecordKind::Entity, aggregate))
    }

    pub(crate) fn aggregate_in(
        &self,
        snapshot: &Snapshot,
        kind: RecordKind,
        aggregate: &Aggregate,
    ) -> Result<Table> {
        let span = Span::alive_at(snapshot.generation());
        let Measuring { scan, mut grouping, .. } =
            aggregate.definition.compile(snapshot, kind, span, false)?;
        grouping.sorted = !aggregate.refine.sorts(&grouping);
        self.refined(
            Arc::new(ScanExec::new(scan, Output::Groups(grouping.clone()))),
            &grouping,
            &aggregate.refine,
        )
    }
}
