//! From an aggregate's groups to its answer: `having`, the order, and the page.

use std::sync::Arc;

use arrow::{
    array::{AsArray, BinaryArray},
    datatypes::{DataType, Field, SchemaRef},
};
use brainlake_sql::{
    Arguments, Error, ErrorKind, Expr, Kind, Map, Result, Text, Value,
    aggregate::Grouping,
    call,
    filter::{self, Fields, Lane},
};
use datafusion::{
    physical_expr::expressions::Column,
    physical_plan::{filter::FilterExec, limit::GlobalLimitExec},
};

use crate::{
    Order, Reader, Table,
    read::{Plan, sorted},
};

/// Which of an aggregate's groups to give, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Refine {
    /// A filter on the answer's keys and metrics.
    pub having: Option<Map>,
    /// A key or a metric. Ties, and everything without it, go by the keys.
    pub order_by: Option<Text>,
    /// The direction of `order_by`.
    pub order: Order,
    /// By default, every group.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
}

impl Refine {
    /// Takes the arguments of the same names.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            having: given.dict("having")?,
            order_by: given.text("order_by")?,
            order: Order::parse(given)?,
            limit: given.count("limit")?,
            offset: given.count("offset")?.unwrap_or(0),
        })
    }

    /// Whether it sorts the groups itself, so that their order by plain keys is of no use.
    pub(super) fn sorts(&self, grouping: &Grouping) -> bool {
        self.order_by.is_some() || grouping.keys.iter().any(|key| is_json(&key.field))
    }
}

/// Marks the first so many columns as keys and the others as metrics, which is how a plot tells them apart.
pub(super) fn with_roles(fields: impl Iterator<Item = Field>, keys: usize) -> impl Iterator<Item = Field> {
    fields.enumerate().map(move |(at, mut field)| {
        field.metadata_mut().insert("brainlake:role".into(), if at < keys { "key" } else { "metric" }.into());
        field
    })
}

/// The columns of an aggregate's answer.
struct Answer(SchemaRef);

pub(super) fn is_json(field: &Field) -> bool {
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
    /// Runs a plan that gives a grouping's groups, in order of their keys unless `refine` sorts them.
    pub(super) fn refined(&self, mut plan: Plan, grouping: &Grouping, refine: &Refine) -> Result<Table> {
        let Refine { having, order_by, order, limit, offset } = refine;
        order.check(order_by.as_ref())?;
        let mut answer = Answer(plan.schema());
        if let Some(having) = having {
            plan = Arc::new(FilterExec::try_new(filter::compile(having, &mut answer)?, plan)?);
        }
        if refine.sorts(grouping) {
            let mut keys = order_by
                .iter()
                .map(|name| Ok((answer.sort_key(name)?, *order)))
                .collect::<Result<Vec<_>>>()?;
            for name in grouping.keys.iter().map(|key| key.field.name()) {
                keys.extend([answer.sort_key(name)?, answer.column(name)?.0].map(|key| (key, Order::Asc)));
            }
            plan = sorted(plan, keys, limit.map(|limit| limit.saturating_add(*offset)));
        }
        if limit.is_some() || *offset > 0 {
            plan = Arc::new(GlobalLimitExec::new(plan, *offset, *limit));
        }
        let Table { schema, batches } = self.execute(&plan)?;
        let fields = with_roles(schema.fields().iter().map(|field| Field::clone(field)), grouping.keys.len());
        Table::from_parts(fields.collect(), batches.iter().map(|batch| batch.columns().to_vec()).collect())
    }
}
