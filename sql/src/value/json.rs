//! Two JSON spellings of a value: plain, for people, and tagged, which reads back exactly.
//!
//! Tagged JSON is what serde gives. It writes what JSON lacks as a one-key object, such as
//! `{"$date": 20454}`, and doubles a leading `$` in users' keys.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, SeqAccess, Visitor},
    ser::SerializeMap,
};

use super::{Map, Text, Value};
use crate::{Error, Result, time};

impl Value {
    /// Plain JSON, with times as ISO strings.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&Plain(self)).unwrap_or_default()
    }

    pub fn to_tagged(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads text that [`Value::to_tagged`] wrote.
    pub fn from_tagged(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(Error::internal)
    }
}

impl Map {
    pub fn to_tagged(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn from_tagged(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(Error::internal)
    }
}

struct Plain<'a>(&'a Value);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Float(float) if float.is_infinite() => {
                out.serialize_str(if *float > 0.0 { "Infinity" } else { "-Infinity" })
            }
            Value::DateTime(micros) => out.serialize_str(&time::iso(*micros)),
            Value::Date(_) => out.collect_str(&time::civil(time::instant(self.0).unwrap_or_default()).date()),
            Value::List(items) => out.collect_seq(items.iter().map(Plain)),
            Value::Dict(map) => out.collect_map(map.iter().map(|(key, value)| (key, Plain(value)))),
            other => other.serialize(out),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(bool) => out.serialize_bool(*bool),
            Self::Int(int) => out.serialize_i64(*int),
            Self::Float(float) if float.is_infinite() => {
                out.collect_map([("$infinity", float.signum() as i64)])
            }
            Self::Float(float) => out.serialize_f64(*float),
            Self::Str(text) => out.serialize_str(text),
            Self::DateTime(micros) => out.collect_map([("$datetime", micros)]),
            Self::Date(days) => out.collect_map([("$date", days)]),
            Self::List(items) => out.collect_seq(items),
            Self::Dict(map) => map.serialize(out),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(Some(self.len()))?;
        for (key, value) in self.iter() {
            if key.starts_with('$') {
                map.serialize_entry(&format!("${key}"), value)?;
            } else {
                map.serialize_entry(key, value)?;
            }
        }
        map.end()
    }
}

struct Tagged;

impl<'de> Visitor<'de> for Tagged {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, bool: bool) -> Result<Value, E> {
        Ok(bool.into())
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_u64<E: de::Error>(self, int: u64) -> Result<Value, E> {
        i64::try_from(int).map(Value::Int).map_err(E::custom)
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(float.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map: Vec<(Text, Value)> = Vec::new();
        while let Some(key) = entries.next_key::<Value>()? {
            let Value::Str(key) = key else { return Err(de::Error::custom("a key is not text")) };
            match &*key {
                "$datetime" => return entries.next_value().map(Value::DateTime),
                "$date" => return entries.next_value().map(Value::Date),
                "$infinity" => {
                    return entries.next_value().map(|sign: f64| Value::Float(sign * f64::INFINITY));
                }
                escaped if escaped.starts_with("$$") => {
                    map.push((escaped[1..].into(), entries.next_value()?))
                }
                _ => map.push((key, entries.next_value()?)),
            }
        }
        Ok(Value::Dict(map.into_iter().collect()))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Tagged)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::Dict(map) => Ok(map),
            _ => Err(de::Error::custom("expected an object")),
        }
    }
}
