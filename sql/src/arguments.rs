//! A call's arguments as plain values, which is how every binding hands them over. Reading them
//! here gives each the same refusals.

use std::time::Duration;

use crate::{Error, Map, Result, Text, Tiers, Value};

/// Arguments by name. A null is an argument that was not given.
pub struct Arguments(Map);

impl From<Map> for Arguments {
    fn from(map: Map) -> Self {
        Self(map)
    }
}

impl Arguments {
    /// Takes an argument. `read` gives back a value that it cannot use, and `wanted` says what would do.
    pub fn take<T>(
        &mut self,
        name: &str,
        wanted: &str,
        read: impl FnOnce(Value) -> Result<T, Value>,
    ) -> Result<Option<T>> {
        let refuse = |value: Value| {
            Error::argument(format!("{name} cannot be {}", value.brief()), format!("give {wanted}"))
        };
        self.value(name).map(|value| read(value).map_err(refuse)).transpose()
    }

    /// Takes an argument that must be given, with one of the methods below.
    pub fn need<T>(
        &mut self,
        name: &str,
        take: impl FnOnce(&mut Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        take(self, name)?.ok_or_else(|| Error::argument(format!("{name} is missing"), "give it"))
    }

    pub fn value(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name).filter(|value| !value.is_null())
    }

    pub fn text(&mut self, name: &str) -> Result<Option<Text>> {
        self.take(name, "a string", |value| if let Value::Str(text) = value { Ok(text) } else { Err(value) })
    }

    /// One string, or a list of them.
    pub fn texts(&mut self, name: &str) -> Result<Option<Vec<Text>>> {
        self.take(name, "a string or a list of strings", |value| match &value {
            Value::Str(text) => Ok(vec![Text::clone(text)]),
            Value::List(items) => {
                items.iter().map(|item| item.as_str().map(Text::from)).collect::<Option<_>>().ok_or(value)
            }
            _ => Err(value),
        })
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        self.flag_or(name, false)
    }

    pub fn flag_or(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self
            .take(
                name,
                "true or false",
                |value| if let Value::Bool(flag) = value { Ok(flag) } else { Err(value) },
            )?
            .unwrap_or(default))
    }

    pub fn int(&mut self, name: &str) -> Result<Option<i64>> {
        self.take(name, "an int", |value| if let Value::Int(int) = value { Ok(int) } else { Err(value) })
    }

    pub fn count(&mut self, name: &str) -> Result<Option<usize>> {
        self.take(name, "an int that is not negative", |value| {
            if let Value::Int(int @ 0..) = value { Ok(int as usize) } else { Err(value) }
        })
    }

    pub fn number(&mut self, name: &str) -> Result<Option<f64>> {
        self.take(name, "a number", |value| value.as_f64().ok_or(value))
    }

    pub fn list(&mut self, name: &str) -> Result<Option<Vec<Value>>> {
        self.take(name, "a list", |value| if let Value::List(items) = value { Ok(items) } else { Err(value) })
    }

    pub fn dict(&mut self, name: &str) -> Result<Option<Map>> {
        self.take(name, "a dict", |value| if let Value::Dict(map) = value { Ok(map) } else { Err(value) })
    }

    /// One of a few words.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let refuse = || {
            let words: Vec<String> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
            Error::argument(
                format!("{name} cannot be {}", value.brief()),
                format!("give one of {}", words.join(", ")),
            )
        };
        choices
            .iter()
            .find(|(word, _)| value.as_str() == Some(word))
            .map(|(_, choice)| Some(*choice))
            .ok_or_else(refuse)
    }

    pub fn tiers(&mut self) -> Result<Tiers> {
        Ok(Tiers { internal: self.flag("include_internal")?, system: self.flag("include_system")? })
    }

    pub fn seconds(&mut self, name: &str) -> Result<Option<Duration>> {
        self.take(name, "a number of seconds that is not negative", |value| {
            let seconds = value.as_f64().filter(|seconds| *seconds >= 0.0).ok_or(value)?;
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        })
    }

    /// Takes all that are left.
    pub fn rest(&mut self) -> Map {
        std::mem::take(&mut self.0)
    }

    /// The name of some argument that has not been taken.
    pub fn unused(&self) -> Option<&str> {
        self.0.iter().next().map(|(name, _)| &**name)
    }

    /// Refuses any argument that was not taken, since none may be accepted and ignored.
    pub fn finish(&self, help: &str) -> Result<()> {
        self.unused().map_or(Ok(()), |name| {
            Err(Error::argument(format!("the option {name:?} does not apply here"), help))
        })
    }
}
