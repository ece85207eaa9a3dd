//! The ordering law for a field that holds several kinds of value.

use std::cmp::Ordering;

use super::Value;
use crate::time;

/// A number as its nearest float and what that leaves over, which order ints and floats exactly.
fn split(value: &Value) -> Option<(f64, i64)> {
    match value {
        Value::Int(int) => Some((*int as f64, (i128::from(*int) - *int as f64 as i128) as i64)),
        // Adding zero turns -0.0 into 0.0.
        Value::Float(float) => Some((float + 0.0, 0)),
        _ => None,
    }
}

/// Compares two numbers by exact value.
pub(crate) fn compare_numbers(a: &Value, b: &Value) -> Option<Ordering> {
    split(a)?.partial_cmp(&split(b)?)
}

fn ordered(int: i64) -> [u8; 8] {
    (int ^ i64::MIN).to_be_bytes()
}

impl Value {
    /// Bytes that are the same for two scalars exactly when `eq` holds between them, and for two
    /// lists or dicts when they have the same content. Null has none.
    pub fn identity(&self) -> Option<Vec<u8>> {
        match self {
            Self::Date(_) | Self::List(_) | Self::Dict(_) => Some(self.to_tagged().into()),
            _ => self.sort_key(),
        }
    }

    /// Bytes that sort bools, then numbers, instants, strings and the rest. Null has none.
    pub fn sort_key(&self) -> Option<Vec<u8>> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(bool) => vec![0, u8::from(*bool)],
            Self::Int(_) | Self::Float(_) => {
                let (float, rest) = split(self)?;
                let bits = float.to_bits() as i64;
                [&[1][..], &ordered(if bits < 0 { bits ^ i64::MAX } else { bits }), &ordered(rest)].concat()
            }
            Self::DateTime(_) | Self::Date(_) => [&[2][..], &ordered(time::instant(self)?)].concat(),
            Self::Str(text) => [&[3], text.as_bytes()].concat(),
            Self::List(_) | Self::Dict(_) => vec![4],
        })
    }
}
