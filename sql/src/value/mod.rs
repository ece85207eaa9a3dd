//! The values that metadata holds. Equality is by type and content: `1` is not `1.0`.

mod json;
mod map;
mod order;

use std::sync::Arc;

pub use map::Map;
pub(crate) use order::compare_numbers;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, limits, time};

/// Shared, immutable text.
pub type Text = Arc<str>;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Text),
    /// Microseconds since the epoch.
    DateTime(i64),
    /// Days since the epoch.
    Date(i32),
    List(Vec<Value>),
    Dict(Map),
}

/// The type of a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Null,
    Bool,
    Int,
    Float,
    Str,
    DateTime,
    Date,
    List,
    Dict,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Null,
        Self::Bool,
        Self::Int,
        Self::Float,
        Self::Str,
        Self::DateTime,
        Self::Date,
        Self::List,
        Self::Dict,
    ];

    pub fn name(self) -> &'static str {
        ["null", "bool", "int", "float", "str", "datetime", "date", "list", "dict"][self as usize]
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Dict)
    }
}

impl Value {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Str(_) => Kind::Str,
            Self::DateTime(_) => Kind::DateTime,
            Self::Date(_) => Kind::Date,
            Self::List(_) => Kind::List,
            Self::Dict(_) => Kind::Dict,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    /// A number as the nearest float.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            _ => None,
        }
    }

    /// A decimal as the float that prints back as the same number, if there is one.
    pub fn from_decimal(text: &str) -> Result<Self> {
        fn digits(number: &str) -> String {
            let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
            mantissa.replace(['-', '+', '.'], "").trim_matches('0').to_owned()
        }
        match text.parse::<f64>() {
            Ok(float) if float.is_nan() => Ok(Self::Null),
            Ok(float) if text.ends_with("Infinity") || digits(text) == digits(&format!("{float:e}")) => {
                Ok(Self::Float(float))
            }
            _ => Err(Error::data(
                format!("no float is exactly the decimal {text}"),
                "store it as a string, or round it first",
            )),
        }
    }

    /// Makes a value that sits `depth` containers deep fit to store: NaN becomes null, and what
    /// could not be read back is refused.
    pub fn settle(&mut self, depth: usize) -> Result<()> {
        match self {
            Self::Float(float) if float.is_nan() => *self = Self::Null,
            Self::DateTime(_) | Self::Date(_)
                if !time::instant(self).is_some_and(|at| time::RANGE.contains(&at)) =>
            {
                return Err(Error::data(
                    format!("the time {self:?} is outside the years 1 to 9999"),
                    "check its unit",
                ));
            }
            Self::List(items) => {
                limits::DEPTH.check(depth + 1)?;
                items.iter_mut().try_for_each(|item| item.settle(depth + 1))?;
            }
            Self::Dict(map) => {
                limits::DEPTH.check(depth + 1)?;
                map.values_mut().try_for_each(|item| item.settle(depth + 1))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The bytes that count toward a record's limit.
    pub fn size(&self) -> usize {
        match self {
            Self::Str(text) => text.len(),
            Self::List(items) => items.iter().map(|item| item.size() + 1).sum(),
            Self::Dict(map) => map.size(),
            _ => 8,
        }
    }

    /// A short spelling for messages.
    pub fn brief(&self) -> String {
        let text = self.to_json();
        match text.char_indices().nth(80) {
            Some((cut, _)) => format!("{}…", &text[..cut]),
            None => text,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) | (Self::DateTime(a), Self::DateTime(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Dict(a), Self::Dict(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, i64 => Int, f64 => Float, &str => Str, String => Str, Text => Str, Vec<Value> => List, Map => Dict);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
