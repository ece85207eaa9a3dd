//! Between typed records and plain values. One declaration gives a struct and its dict, whose keys
//! are its fields in camel case.

use std::cmp::Ordering;

use brainlake::{Error, Map, Result, Stamp, Text, Value};
use chrono::{DateTime, SecondsFormat};

use super::Code;
use crate::Shape;

/// What has a form as a plain value, which is the JSON of cynapse's contract.
pub trait Plain: Sized {
    /// The JSON type of that form.
    const SHAPE: Shape;
    /// What stands in where it is left out, if it may be.
    const ABSENT: Option<fn() -> Self> = None;

    /// The plain form. What is unset is null, and a dict leaves it out.
    fn to_value(&self) -> Value;

    /// Reads the plain form. A dict may have no unknown key.
    fn from_value(value: &Value) -> Result<Self>;
}

/// What is a dict.
pub(super) trait Fields: Sized {
    fn keys() -> Vec<Text>;
    fn to_map(&self) -> Map;
    /// Reads entries that come in order of key, and passes over those that it does not know.
    fn from_fields<'a, I: Iterator<Item = (&'a Text, &'a Value)>>(entries: &impl Fn() -> I) -> Result<Self>;
}

/// Milliseconds since the epoch. Its plain form is like `2026-01-02T03:04:05.678Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Stamp);

pub(super) fn wrong(value: &Value, wanted: impl std::fmt::Display) -> Error {
    Code::Usage.error(format!("it cannot be {}", value.brief()), format!("give {wanted}"))
}

/// Reads a field or an argument.
pub(super) fn named<T: Plain>(name: &str, value: Option<&Value>) -> Result<T> {
    match (value.filter(|value| !value.is_null()), T::ABSENT) {
        (Some(value), _) => T::from_value(value).map_err(|error| error.within(name)),
        (None, Some(absent)) => Ok(absent()),
        (None, None) => Err(Code::Usage.error(format!("{name} is missing"), "give it")),
    }
}

/// A dict of those entries that are set.
pub(super) fn dict<const N: usize>(entries: [(&str, Value); N]) -> Map {
    entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

pub(super) fn from_dict<T: Fields>(value: &Value) -> Result<T> {
    let Value::Dict(map) = value else { return Err(wrong(value, "a dict")) };
    let keys = T::keys();
    match map.iter().find(|(key, _)| !keys.contains(key)) {
        Some((key, _)) => Err(Code::Usage
            .error(format!("the key {key:?} does not apply here"), format!("use {}", keys.join(", ")))),
        None => T::from_fields(&|| map.iter()),
    }
}

/// The keys of a struct's fields. They are made once, so that every dict shares their text.
pub(super) struct Keys {
    pub names: Vec<Text>,
    sorted: Vec<usize>,
}

impl Keys {
    pub(super) fn new(fields: &[&str]) -> Self {
        let camel = |field: &&str| {
            let mut words = field.split('_').filter(|word| !word.is_empty());
            let first = words.next().unwrap_or_default().to_owned();
            Text::from(words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..]))
        };
        let names: Vec<Text> = fields.iter().map(camel).collect();
        let mut sorted: Vec<usize> = (0..names.len()).collect();
        sorted.sort_by_key(|at| &names[*at]);
        Self { names, sorted }
    }

    /// Puts each field's value in its slot, from entries that come in order of key.
    pub(super) fn pick<'a>(
        &self,
        entries: impl Iterator<Item = (&'a Text, &'a Value)>,
        slots: &mut [Option<&'a Value>],
    ) {
        let mut sorted = self.sorted.iter().peekable();
        for (key, value) in entries {
            while let Some(&&at) = sorted.peek() {
                match self.names[at].cmp(key) {
                    Ordering::Greater => break,
                    Ordering::Equal => slots[at] = Some(value),
                    Ordering::Less => {}
                }
                sorted.next();
                if slots[at].is_some() {
                    break;
                }
            }
        }
    }

    /// The dict of those values that are set, which are given in the order of the fields.
    pub(super) fn map(&self, values: &mut [Value]) -> Map {
        let mut entries = Vec::with_capacity(values.len());
        for &at in &self.sorted {
            if !values[at].is_null() {
                entries.push((Text::clone(&self.names[at]), std::mem::take(&mut values[at])));
            }
        }
        Map::from_sorted(entries)
    }
}

/// Declares structs that are dicts. The keys of a field after `+` lie among the struct's own.
macro_rules! dicts {
    ($($(#[$about:meta])* $vis:vis struct $name:ident {
        $($(#[$note:meta])* $field:ident: $type_:ty,)*
        $(+ $inner:ident: $inner_type:ty,)?
    })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[allow(missing_docs, reason = "the fields are those of the contract")]
        $vis struct $name {
            $($(#[$note])* pub $field: $type_,)*
            $(pub $inner: $inner_type,)?
        }

        const _: () = {
            use ::brainlake::{Map, Result, Text, Value};
            use $crate::channels::plain::{Fields, Keys, Plain, from_dict, named};

            static KEYS: std::sync::LazyLock<Keys> =
                std::sync::LazyLock::new(|| Keys::new(&[$(stringify!($field)),*]));

            impl Fields for $name {
                fn keys() -> Vec<Text> {
                    KEYS.names.iter().cloned()$(.chain(<$inner_type>::keys()))?.collect()
                }

                fn to_map(&self) -> Map {
                    KEYS.map(&mut [$(self.$field.to_value()),*])$(.merged(self.$inner.to_map()))?
                }

                fn from_fields<'a, I>(entries: &impl Fn() -> I) -> Result<Self>
                where
                    I: Iterator<Item = (&'a Text, &'a Value)>,
                {
                    let mut slots = [$(stringify!($field)),*].map(|_| None);
                    KEYS.pick(entries(), &mut slots);
                    let mut fields = KEYS.names.iter().zip(slots);
                    let mut next = || fields.next().map_or(("", None), |(key, value)| (&**key, value));
                    Ok(Self {
                        $($field: { let (key, value) = next(); named(key, value)? },)*
                        $($inner: Fields::from_fields(entries)?,)?
                    })
                }
            }

            impl Plain for $name {
                const SHAPE: $crate::Shape = $crate::Shape::Dict;

                fn to_value(&self) -> Value {
                    self.to_map().into()
                }

                fn from_value(value: &Value) -> Result<Self> {
                    from_dict(value)
                }
            }
        };
    )*};
}

/// Declares enums that are words. The first is the default.
macro_rules! words {
    ($($(#[$about:meta])* pub enum $name:ident { $($variant:ident = $word:literal),* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the words are those of the contract")]
        pub enum $name {
            #[default]
            $($variant),*
        }

        impl $name {
            /// Its word in the contract.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl $crate::channels::Plain for $name {
            const SHAPE: $crate::Shape = $crate::Shape::Text;

            fn to_value(&self) -> ::brainlake::Value {
                self.name().into()
            }

            fn from_value(value: &::brainlake::Value) -> ::brainlake::Result<Self> {
                match value.as_str() {
                    $(Some($word) => Ok(Self::$variant),)*
                    _ => Err($crate::channels::plain::wrong(value, [$($word),*].join(" or "))),
                }
            }
        }
    )*};
}

pub(super) use dicts;
pub(super) use words;

impl Plain for Value {
    const SHAPE: Shape = Shape::Any;

    fn to_value(&self) -> Value {
        self.clone()
    }

    fn from_value(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }
}

impl Plain for Map {
    const SHAPE: Shape = Shape::Dict;

    fn to_value(&self) -> Value {
        self.clone().into()
    }

    fn from_value(value: &Value) -> Result<Self> {
        if let Value::Dict(map) = value { Ok(map.clone()) } else { Err(wrong(value, "a dict")) }
    }
}

impl Plain for Text {
    const SHAPE: Shape = Shape::Text;

    fn to_value(&self) -> Value {
        Self::clone(self).into()
    }

    fn from_value(value: &Value) -> Result<Self> {
        if let Value::Str(text) = value { Ok(Self::clone(text)) } else { Err(wrong(value, "a string")) }
    }
}

impl Plain for u64 {
    const SHAPE: Shape = Shape::Int;

    fn to_value(&self) -> Value {
        i64::try_from(*self).unwrap_or(i64::MAX).into()
    }

    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Int(int @ 0..) => Ok(int.unsigned_abs()),
            _ => Err(wrong(value, "an int that is not negative")),
        }
    }
}

impl Plain for bool {
    const SHAPE: Shape = Shape::Bool;
    const ABSENT: Option<fn() -> Self> = Some(|| false);

    fn to_value(&self) -> Value {
        (*self).into()
    }

    fn from_value(value: &Value) -> Result<Self> {
        if let Value::Bool(flag) = value { Ok(*flag) } else { Err(wrong(value, "true or false")) }
    }
}

impl Plain for Time {
    const SHAPE: Shape = Shape::Text;

    fn to_value(&self) -> Value {
        let iso = |time: DateTime<_>| time.to_rfc3339_opts(SecondsFormat::Millis, true);
        DateTime::from_timestamp_millis(self.0).map(iso).into()
    }

    fn from_value(value: &Value) -> Result<Self> {
        let time = value.as_str().and_then(|text| DateTime::parse_from_rfc3339(text).ok());
        time.map(|time| Self(time.timestamp_millis())).ok_or_else(|| wrong(value, "an ISO time"))
    }
}

impl<T: Plain> Plain for Option<T> {
    const SHAPE: Shape = T::SHAPE;
    const ABSENT: Option<fn() -> Self> = Some(|| None);

    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }

    fn from_value(value: &Value) -> Result<Self> {
        (!value.is_null()).then(|| T::from_value(value)).transpose()
    }
}

impl<T: Plain> Plain for Vec<T> {
    const SHAPE: Shape = Shape::List;
    const ABSENT: Option<fn() -> Self> = Some(Self::new);

    fn to_value(&self) -> Value {
        Value::List(self.iter().map(T::to_value).collect())
    }

    fn from_value(value: &Value) -> Result<Self> {
        let Value::List(items) = value else { return Err(wrong(value, "a list")) };
        items.iter().map(T::from_value).collect()
    }
}
