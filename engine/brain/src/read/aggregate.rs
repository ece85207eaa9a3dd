//! Ad-hoc aggregates.

use std::sync::Arc;

use arrow::{
    array::{AsArray, BinaryArray},
    datatypes::{DataType, Field, SchemaRef},
};
use brainlake_sql::{
    Arguments, Error, ErrorKind, Expr, Kind, Map, RecordKind, Result, Shape, Text, Value,
    aggregate::{self, GroupBy, Metric},
    call,
    filter::{self, Fields, Lane},
};
use brainlake_store::{
    Snapshot,
    columns::Column as Values,
    runtime,
    scan::{Output, ScanExec},
};
use datafusion::{
    physical_expr::expressions::Column,
    physical_plan::{ExecutionPlan, filter::FilterExec, limit::GlobalLimitExec},
};
use futures::TryStreamExt;

use super::{Order, Plan, Question, Select, sorted};
use crate::{Reader, Table};

/// The arguments of [`Reader::aggregate`].
#[derive(Clone, Debug, Default)]
pub struct Aggregate {
    /// Which entities.
    pub select: Select,
    /// With none, all rows are one group.
    pub group_by: Vec<GroupBy>,
    /// By default, a count of rows.
    pub metrics: Option<Vec<Metric>>,
    /// A filter on the answer's keys and metrics.
    pub having: Option<Map>,
    /// A key or a metric. Ties, and everything without it, go by the keys.
    pub order_by: Option<Text>,
    /// The direction of `order_by`.
    pub order: Order,
    /// By default, every group.
    pub limit: Option<usize>,
}

impl Aggregate {
    /// Takes the arguments of the same names, and those of [`Select::parse`]. A dict has no order
    /// here, so `metrics` is a list of one-entry dicts.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let items = |value| if let Value::List(items) = value { items } else { vec![value] };
        let metrics = given.take("metrics", "a dict from names to metrics", |value| {
            let entries = |item| if let Value::Dict(entries) = item { Ok(entries) } else { Err(item) };
            items(value).into_iter().map(entries).collect::<Result<Vec<Map>, Value>>()
        })?;
        Ok(Self {
            select: Select::parse(given)?,
            group_by: given
                .value("group_by")
                .into_iter()
                .flat_map(items)
                .map(GroupBy::parse)
                .collect::<Result<_>>()?,
            metrics: metrics
                .map(|all| {
                    all.into_iter().flatten().map(|(name, metric)| Metric::parse(name, metric)).collect()
                })
                .transpose()?,
            having: given.dict("having")?,
            order_by: given.text("order_by")?,
            order: Order::parse(given)?,
            limit: given.count("limit")?,
        })
    }
}

/// The columns of an aggregate's answer.
struct Answer(SchemaRef);

fn is_json(field: &Field) -> bool {
    field.extension_type_name().is_some()
}

impl Answer {
    fn column(&self, name: &str) -> Result<(Expr, &Field)> {
        let (at, field) = self.0.column_with_name(name).ok_or_else(|| {
            let names: Vec<&str> = self.0.fields().iter().map(|field| field.name().as_str()).collect();
            Error::new(
                ErrorKind::UnresolvableField,
                format!("the aggregate has no key or metric {name:?}"),
                format!("name one of {}", names.join(", ")),
            )
            .with("field", name)
        })?;
        Ok((Arc::new(Column::new(name, at)), field))
    }

    /// A column as the ordering law sorts it.
    fn sort_key(&self, name: &str) -> Result<Expr> {
        let (column, field) = self.column(name)?;
        if !is_json(field) {
            return Ok(column);
        }
        // An int too large to read back cannot be there, and `$` keys sort as any dict does.
        let key = |json: &str| {
            Value::from_tagged(json)
                .ok()
                .filter(|_| !json.starts_with(['{', '[']))
                .unwrap_or(Value::List(Vec::new()))
                .sort_key()
        };
        Ok(call("sort_key", column, DataType::Utf8, DataType::Binary, move |texts| {
            Ok(Arc::new(texts.as_string::<i32>().iter().map(|json| key(json?)).collect::<BinaryArray>()))
        }))
    }
}

impl Fields for Answer {
    fn lanes(&mut self, name: &str, _: bool) -> Result<Vec<Lane>> {
        let (column, field) = self.column(name)?;
        let kind = match field.data_type() {
            DataType::Boolean => Kind::Bool,
            DataType::Int64 => Kind::Int,
            DataType::Float64 => Kind::Float,
            DataType::Utf8 if !is_json(field) => Kind::Str,
            DataType::Timestamp(..) => Kind::DateTime,
            DataType::Date32 => Kind::Date,
            _ => {
                return Err(Error::argument(
                    format!("having cannot test the key {name:?}, which holds lists or mixed kinds"),
                    "test that field in where",
                ));
            }
        };
        Ok(vec![Lane { kind, column, data_type: field.data_type().clone() }])
    }
}

impl Reader {
    /// A row for each group: its keys, then its metrics.
    pub fn aggregate(&self, aggregate: &Aggregate) -> Result<Table> {
        self.read(|snapshot| self.aggregate_in(snapshot, RecordKind::Entity, aggregate))
    }

    /// A value of one kind that a field holds among the question's rows.
    fn example(&self, mut question: Question<'_>, name: &str, kind: Kind) -> Result<Option<Value>> {
        let (lane, _) = question.binder.column(name, Shape::Only(kind));
        question.filters.push(filter::is_set(lane));
        let (json, data_type) = question.binder.column(name, Shape::Json);
        let scan = ScanExec::new(
            question.scan(),
            Output::Rows { columns: vec![(Field::new(name, data_type, true), json)], top: None },
        );
        let Some(batch) = runtime::block_on(scan.execute(0, self.store().context()?)?.try_next())? else {
            return Ok(None);
        };
        let text = arrow::compute::cast(&batch.column(0).slice(0, 1), &DataType::Utf8)?;
        Ok(Some(
            Values::from_array(&text)
                .text(0)
                .map_or(Value::Null, |json| Value::from_tagged(json).unwrap_or_else(|_| json.into())),
        ))
    }

    pub(super) fn aggregate_in(
        &self,
        snapshot: &Snapshot,
        kind: RecordKind,
        aggregate: &Aggregate,
    ) -> Result<Table> {
        let Aggregate { select, group_by, metrics, having, order_by, order, limit } = aggregate;
        order.check(order_by.as_ref())?;
        let catalogue = snapshot.catalogue();
        let mut question = select.bind(snapshot, &catalogue, kind)?;
        let (rows, count) = (question.clone(), [Metric::count()]);
        let probe = |name: &str, kind| self.example(rows.clone(), name, kind);
        let mut grouping =
            aggregate::compile(group_by, metrics.as_deref().unwrap_or(&count), &mut question.binder, &probe)?;
        let needs_sort = order_by.is_some() || grouping.keys.iter().any(|key| is_json(&key.field));
        grouping.sorted = !needs_sort;
        let mut plan: Plan = Arc::new(ScanExec::new(question.scan(), Output::Groups(grouping)));
        let mut answer = Answer(plan.schema());
        if let Some(having) = having {
            plan = Arc::new(FilterExec::try_new(filter::compile(having, &mut answer)?, plan)?);
        }
        if needs_sort {
            let mut keys = order_by
                .iter()
                .map(|name| Ok((answer.sort_key(name)?, *order)))
                .collect::<Result<Vec<_>>>()?;
            for name in group_by.iter().map(GroupBy::field) {
                keys.extend([answer.sort_key(name)?, answer.column(name)?.0].map(|key| (key, Order::Asc)));
            }
            plan = sorted(plan, keys, *limit);
        }
        if limit.is_some() {
            plan = Arc::new(GlobalLimitExec::new(plan, 0, *limit));
        }
        self.execute(&plan)
    }
}
