//! Aggregates, compiled to DataFusion's aggregate functions.

mod grid;
mod measure;
mod percentile;
mod spec;
mod totals;
mod window;

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, Field},
    functions_aggregate::{
        count::count_udaf,
        min_max::{max_udaf, min_udaf},
        stddev::stddev_udaf,
        variance::var_samp_udaf,
    },
    physical_expr::{
        aggregate::{AggregateExprBuilder, AggregateFunctionExpr},
        expressions::lit,
    },
};
pub use grid::Step;
pub use measure::Measure;
pub use spec::{GroupBy, Metric, MetricOp, Window};
pub use totals::{avg, sum};

use crate::{Binder, Error, Expr, Kind, Result, Shape, Traits, Value};

#[derive(Clone, Debug)]
pub struct Key {
    /// The column of the answer.
    pub field: Field,
    pub expr: Expr,
    /// The expression gives lists, and a row joins the group of each item.
    pub unnest: bool,
}

/// A compiled aggregate. Its answer is the keys, then the metrics.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Key>,
    pub metrics: Vec<Arc<AggregateFunctionExpr>>,
    /// Whether groups must come sorted by their keys, nulls last.
    pub sorted: bool,
}

/// Finds a value of one kind in a field, among the rows being aggregated.
pub type Probe<'a> = &'a dyn Fn(&str, Kind) -> Result<Option<Value>>;

const NUMBERS: &[Kind] = &[Kind::Int, Kind::Float];
const INSTANTS: &[Kind] = &[Kind::DateTime, Kind::Date];

pub fn compile(
    keys: &[GroupBy],
    metrics: &[Metric],
    binder: &mut Binder<'_>,
    probe: Probe<'_>,
) -> Result<Grouping> {
    let mut names = std::collections::HashSet::new();
    if let Some(name) = keys
        .iter()
        .map(GroupBy::field)
        .chain(metrics.iter().map(|metric| &metric.name))
        .find(|name| !names.insert(*name))
    {
        return Err(Error::argument(
            format!("the answer would have two columns named {name:?}"),
            "name each key and metric once",
        ));
    }
    if names.is_empty() {
        return Err(Error::argument("the aggregate has no keys and no metrics", "give group_by or metrics"));
    }
    let keys = keys.iter().map(|key| compile_key(key, binder, probe)).collect::<Result<_>>()?;
    let metrics = metrics.iter().map(|metric| {
        compile_metric(metric, binder, probe)
            .map_err(|error| error.within(format_args!("the metric {:?}", metric.name)))
    });
    Ok(Grouping { keys, metrics: metrics.collect::<Result<_>>()?, sorted: true })
}

/// Arrow's null type cannot be grouped or counted.
fn typed(shape: Shape) -> Shape {
    if shape == Shape::Empty { Shape::Only(Kind::Str) } else { shape }
}

fn compile_key(key: &GroupBy, binder: &mut Binder<'_>, probe: Probe<'_>) -> Result<Key> {
    let name = key.field();
    binder.check(name, false)?;
    let traits = binder.traits(name);
    Ok(match key {
        GroupBy::Unnest(_) if traits.has(Kind::List) => {
            let items = typed(traits.unnested());
            Key {
                field: items.field(name),
                expr: binder.column(name, Shape::List(Box::new(items))).0,
                unnest: true,
            }
        }
        GroupBy::Field(_) | GroupBy::Unnest(_) => {
            let shape = typed(traits.shape());
            Key {
                field: Binder::input(name, shape.clone()).field(name),
                expr: binder.column(name, shape).0,
                unnest: false,
            }
        }
        GroupBy::Window(_, window, zone) => {
            refuse_others(
                name,
                traits,
                INSTANTS,
                probe,
                "a window takes dates and datetimes; filter the other rows out",
            )?;
            let (times, data_type) = binder.column(name, Shape::Instant);
            let (expr, data_type) = window::start_of(*window, *zone, times, data_type);
            Key { field: Field::new(&**name, data_type, true), expr, unnest: false }
        }
    })
}

/// Refuses the aggregate if a row in it holds a value outside the `allowed` kinds.
fn refuse_others(name: &str, traits: Traits, allowed: &[Kind], probe: Probe<'_>, help: &str) -> Result<()> {
    for kind in traits.kinds().filter(|kind| *kind != Kind::Null && !allowed.contains(kind)) {
        if let Some(example) = probe(name, kind)? {
            let message = format!("the field {name:?} holds the {} {}", kind.name(), example.brief());
            return Err(Error::argument(message, help).with("field", name).with("example", example));
        }
    }
    Ok(())
}

/// The shape in which `min` and `max` compare a field: the first family of kinds that it meets.
fn sortable(name: &str, traits: Traits, skip_invalid: bool, probe: Probe<'_>) -> Result<Shape> {
    let mut met = traits;
    if traits.shape() == Shape::Json {
        for kind in traits.kinds() {
            if probe(name, kind)?.is_none() {
                met = met.only(|other| other != kind);
            }
        }
    }
    let families = [NUMBERS, INSTANTS, &[Kind::Str], &[Kind::Bool]];
    let family =
        families.into_iter().find(|family| family.iter().any(|kind| met.has(*kind))).unwrap_or(NUMBERS);
    if !skip_invalid {
        refuse_others(
            name,
            met,
            family,
            probe,
            "min and max take one kind of value that sorts; filter the others out, or add \"skipInvalid\": true",
        )?;
    }
    match met.only(|kind| family.contains(&kind)).shape() {
        Shape::Json if family == INSTANTS => Ok(Shape::Instant),
        Shape::Json => Err(Error::argument(
            format!("the field {name:?} mixes floats with ints that no float equals"),
            "use find with order_by and limit=1",
        )),
        shape => Ok(typed(shape)),
    }
}

fn compile_metric(
    metric: &Metric,
    binder: &mut Binder<'_>,
    probe: Probe<'_>,
) -> Result<Arc<AggregateFunctionExpr>> {
    let function = match metric.op {
        MetricOp::Count | MetricOp::DistinctCount => count_udaf(),
        MetricOp::Sum => sum(),
        MetricOp::Avg => avg(),
        MetricOp::Min => min_udaf(),
        MetricOp::Max => max_udaf(),
        MetricOp::Stddev => stddev_udaf(),
        MetricOp::Variance => var_samp_udaf(),
        MetricOp::Percentile(p) => percentile::at(p)?,
    };
    let argument = match (metric.op, &metric.field) {
        (MetricOp::Count, None) => lit(true),
        (_, None) => {
            return Err(Error::argument("it names no field", "add \"field\"; only count works without one"));
        }
        (op, Some(name)) => {
            binder.check(name, false)?;
            let traits = binder.traits(name);
            let shape = match op {
                MetricOp::Count | MetricOp::DistinctCount => match traits.shape() {
                    Shape::List(_) | Shape::Json => Shape::Identity,
                    shape => typed(shape),
                },
                MetricOp::Min | MetricOp::Max => sortable(name, traits, metric.skip_invalid, probe)?,
                _ => {
                    if !metric.skip_invalid {
                        refuse_others(
                            name,
                            traits,
                            NUMBERS,
                            probe,
                            "this op takes numbers; filter the other rows out, or add \"skipInvalid\": true",
                        )?;
                    }
                    if op == MetricOp::Sum && traits.has(Kind::Int) && !traits.has(Kind::Float) {
                        Shape::Only(Kind::Int)
                    } else {
                        Shape::Number
                    }
                }
            };
            match binder.column(name, shape.clone()) {
                // An id or a stamp, of which no value is a number.
                (_, data_type) if shape == Shape::Number && data_type != DataType::Float64 => {
                    lit(datafusion::scalar::ScalarValue::Float64(None))
                }
                // Adding zero makes -0.0 the same value as 0.0.
                (column, DataType::Float64) if op == MetricOp::DistinctCount => {
                    crate::filter::binary(column, datafusion::logical_expr::Operator::Plus, lit(0.0))
                }
                (column, _) => column,
            }
        }
    };
    let builder = AggregateExprBuilder::new(function, vec![argument])
        .schema(binder.inputs.schema())
        .alias(&*metric.name);
    Ok(Arc::new(builder.with_distinct(metric.op == MetricOp::DistinctCount).build()?))
}
