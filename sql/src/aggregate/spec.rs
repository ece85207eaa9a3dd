//! What an aggregate groups by and measures, and how that is spelled as plain values.

use serde::{Deserialize, Serialize};

use crate::{Arguments, Error, Result, Text, Value, time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Window {
    Hour,
    Day,
    /// From Monday.
    Week,
    Month,
    Quarter,
    Year,
}

/// One item of `group_by`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupBy {
    Field(Text),
    /// The first instant of the calendar window that holds the field's time.
    Window(Text, Window, #[serde(with = "zone_name")] time::Tz),
    /// Each item of a list.
    Unnest(Text),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MetricOp {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Stddev,
    Variance,
    DistinctCount,
    /// Interpolated, at a fraction from 0 to 1.
    Percentile(f64),
}

/// One named entry of `metrics`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metric {
    pub name: Text,
    pub op: MetricOp,
    /// Only `Count` may lack one.
    pub field: Option<Text>,
    /// Skips the values that the op cannot take, instead of refusing.
    pub skip_invalid: bool,
}

impl GroupBy {
    /// Reads a field name, `{"field", "window", "timezone"}` or `{"field", "unnest"}`.
    pub fn parse(value: Value) -> Result<Self> {
        const HELP: &str =
            "give a field name, {\"field\", \"window\", \"timezone\"} or {\"field\", \"unnest\": true}";
        let mut options = match value {
            Value::Str(field) => return Ok(Self::Field(field)),
            Value::Dict(options) => Arguments::from(options),
            other => return Err(Error::argument(format!("cannot group by {}", other.brief()), HELP)),
        };
        let field =
            options.text("field")?.ok_or_else(|| Error::argument("a group_by item names no field", HELP))?;
        let windows = [
            ("hour", Window::Hour),
            ("day", Window::Day),
            ("week", Window::Week),
            ("month", Window::Month),
            ("quarter", Window::Quarter),
            ("year", Window::Year),
        ];
        let window = options.choice("window", &windows)?;
        let key = match window {
            Some(window) => Self::Window(
                field,
                window,
                time::zone(options.text("timezone")?.as_deref().unwrap_or("UTC"))?,
            ),
            None if options.flag("unnest")? => Self::Unnest(field),
            None => Self::Field(field),
        };
        options.finish(HELP).map(|()| key)
    }

    pub fn field(&self) -> &Text {
        let (Self::Field(field) | Self::Window(field, ..) | Self::Unnest(field)) = self;
        field
    }
}

impl Metric {
    /// The number of rows, named `count`.
    pub fn count() -> Self {
        Self { name: "count".into(), op: MetricOp::Count, field: None, skip_invalid: false }
    }

    pub fn new(name: &str, op: MetricOp, field: &str) -> Self {
        Self { name: name.into(), op, field: Some(field.into()), skip_invalid: false }
    }

    /// Reads `{"op", "field", "p", "skipInvalid"}`.
    pub fn parse(name: Text, value: Value) -> Result<Self> {
        const HELP: &str = "give {\"op\", \"field\"}, with \"p\" for a percentile and \"skipInvalid\" if wanted. The ops are count, sum, avg, min, max, stddev, variance, distinctCount and percentile";
        let wrong = |what: String| Error::argument(format!("the metric {name:?} {what}"), HELP);
        let Value::Dict(options) = value else { return Err(wrong(format!("cannot be {}", value.brief()))) };
        let mut options = Arguments::from(options);
        let op = match &*options.text("op")?.ok_or_else(|| wrong("has no op".into()))? {
            "count" => MetricOp::Count,
            "sum" => MetricOp::Sum,
            "avg" => MetricOp::Avg,
            "min" => MetricOp::Min,
            "max" => MetricOp::Max,
            "stddev" => MetricOp::Stddev,
            "variance" => MetricOp::Variance,
            "distinctCount" => MetricOp::DistinctCount,
            "percentile" => {
                MetricOp::Percentile(options.number("p")?.ok_or_else(|| wrong("has no p".into()))?)
            }
            other => return Err(wrong(format!("has the unknown op {other:?}"))),
        };
        let (field, skip_invalid) = (options.text("field")?, options.flag("skipInvalid")?);
        options.finish(HELP).map(|()| Self { name, op, field, skip_invalid })
    }
}

mod zone_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use crate::time;

    pub(super) fn serialize<S: Serializer>(zone: &time::Tz, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(zone.name())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<time::Tz, D::Error> {
        time::zone(&String::deserialize(input)?).map_err(D::Error::custom)
    }
}
