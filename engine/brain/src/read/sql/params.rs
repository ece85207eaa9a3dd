//! A query's parameters, and values on their way to and from DataFusion's.

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use brainlake_sql::{Error, Map, Result, Value};
use datafusion::{common::ParamValues, scalar::ScalarValue};

/// The values of a query's placeholders.
#[derive(Clone, Debug)]
pub enum Params {
    /// For `$1`, `$2` and so on.
    List(Vec<Value>),
    /// For `$name`.
    Named(Map),
}

/// Parameters by position. The planner numbers the named ones by their fields.
pub(super) struct Bound {
    pub fields: Vec<Option<FieldRef>>,
    pub values: ParamValues,
}

/// Matches the values to the placeholders, one for one.
pub(super) fn bind(params: Option<&Params>, placeholders: &BTreeSet<String>) -> Result<Bound> {
    const HELP: &str = "give params as a list for $1, $2 and so on, or as a dict for $name";
    let given: Vec<(String, &Value)> = match params {
        None => Vec::new(),
        Some(Params::List(values)) => (1..).map(|place: usize| place.to_string()).zip(values).collect(),
        Some(Params::Named(values)) => values.iter().map(|(name, value)| (name.to_string(), value)).collect(),
    };
    let names: BTreeSet<String> = given.iter().map(|(name, _)| format!("${name}")).collect();
    // The planner would read `$2` as the second of the named ones.
    let is_numeral =
        |name: &&String| matches!(params, Some(Params::Named(_))) && name[1..].parse::<usize>().is_ok();
    if let Some(name) = placeholders.difference(&names).next().or_else(|| names.iter().find(is_numeral)) {
        return Err(Error::argument(format!("the query's {name} has no value"), HELP));
    }
    if let Some(name) = names.difference(placeholders).next() {
        return Err(Error::argument(format!("the query has no {name} for its value in params"), HELP));
    }
    let values = given.iter().map(|(_, value)| scalar(value)).collect::<Result<Vec<_>>>()?;
    let field = |((name, _), value): (&(String, _), &ScalarValue)| {
        Some(Arc::new(Field::new(name, value.data_type(), true)))
    };
    Ok(Bound { fields: given.iter().zip(&values).map(field).collect(), values: values.into() })
}

fn scalar(value: &Value) -> Result<ScalarValue> {
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(bool) => (*bool).into(),
        Value::Int(int) => (*int).into(),
        Value::Float(float) => (*float).into(),
        Value::Str(text) => (&**text).into(),
        Value::DateTime(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), Some("UTC".into())),
        Value::Date(days) => ScalarValue::Date32(Some(*days)),
        Value::List(items)
            if items.iter().all(|item| item.kind() == items[0].kind() && !item.kind().is_nested()) =>
        {
            let items = items.iter().map(scalar).collect::<Result<Vec<_>>>()?;
            ScalarValue::List(ScalarValue::new_list_nullable(
                &items,
                &items.first().map_or(DataType::Null, ScalarValue::data_type),
            ))
        }
        _ => {
            return Err(Error::argument(
                format!("a SQL parameter cannot be {}", value.brief()),
                "give a single value, or a list of values of one kind",
            ));
        }
    })
}

/// A timestamp without a zone is in UTC, as everywhere in SQL.
pub(super) fn value(scalar: ScalarValue) -> Result<Value> {
    let wide = match scalar.data_type() {
        _ if scalar.is_null() => return Ok(Value::Null),
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone),
        DataType::Date64 => DataType::Date32,
        own if own.is_integer() => DataType::Int64,
        own if own.is_numeric() => DataType::Float64,
        own if own.is_string() => DataType::Utf8,
        own => own,
    };
    Ok(match scalar.cast_to(&wide)? {
        ScalarValue::Boolean(Some(bool)) => Value::Bool(bool),
        ScalarValue::Int64(Some(int)) => Value::Int(int),
        ScalarValue::Float64(Some(float)) => Value::Float(float),
        ScalarValue::Utf8(Some(text)) => text.as_str().into(),
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Value::DateTime(micros),
        ScalarValue::Date32(Some(days)) => Value::Date(days),
        other => {
            return Err(Error::argument(
                format!("{other} cannot be used here"),
                "give a number, a string or a timestamp",
            ));
        }
    })
}
