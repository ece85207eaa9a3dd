//! Writing a profile's records, and reading their fields back.

use brainlake::{Content, Entity, Error, Find, IfExists, Map, Op, Reader, Result, Select, Text, Value};

/// Adds a record, which also guards that its id was free.
pub(crate) fn add(id: impl Into<Text>, content: Content) -> Op {
    Op::Add { id: Some(id.into()), content, if_exists: IfExists::Error }
}

/// Updates a record at the `rev` that it was read at, or adds it if it was not there.
pub(crate) fn put(id: impl Into<Text>, rev: Option<i64>, content: Content) -> Op {
    match rev {
        Some(_) => Op::Update { id: id.into(), content, if_rev: rev },
        None => add(id, content),
    }
}

/// A dict with every one of these entries.
pub(crate) fn dict<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Map::from_iter(entries).into()
}

/// The entries that are not null.
pub(crate) fn present<const N: usize>(entries: [(&str, Value); N]) -> Map {
    entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Value::List(items.into_iter().map(Into::into).collect())
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// Text in quotes, cut short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    Value::from(text).brief()
}

/// Keeps the first of each item.
pub(crate) fn distinct<T: Clone + Eq + std::hash::Hash>(items: &[T]) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.iter().filter(|item| seen.insert(*item)).cloned().collect()
}

/// The refusal for a record that something other than its profile has changed or removed.
pub(crate) fn altered(id: &str) -> Error {
    let message = format!("the record {id:?} is not as its profile wrote it");
    Error::data(message, "put it back as history() shows it, or revert").with("id", id)
}

/// A record that a profile wrote.
pub(crate) struct Stored(pub Entity);

impl Stored {
    pub(crate) fn get(reader: &Reader, id: &str) -> Result<Option<Self>> {
        Ok(reader.get(id, None)?.map(Self))
    }

    /// Records that must all be there, in order.
    pub(crate) fn all(reader: &Reader, ids: impl IntoIterator<Item = String>) -> Result<Vec<Self>> {
        let (mut ids, mut all) = (ids.into_iter().peekable(), Vec::new());
        while ids.peek().is_some() {
            brainlake::check_interrupt()?;
            let step: Vec<_> = ids.by_ref().take(4096).collect();
            let mut found = reader.batch_get(&step, None)?.into_iter();
            for id in &step {
                all.push(Self(found.next().filter(|record| record.id() == id).ok_or_else(|| altered(id))?));
            }
        }
        Ok(all)
    }

    /// The records of a type that pass a filter, in no order.
    pub(crate) fn find(reader: &Reader, type_: &str, filter: Map) -> Result<Vec<Self>> {
        let where_ = Some(filter).filter(|filter| !filter.is_empty());
        let select = Select { type_: Some(vec![type_.into()]), where_, ..Select::default() };
        reader.find(&Find { select, ..Find::default() })?.iter().map(|record| record.map(Self)).collect()
    }

    pub(crate) fn altered(&self) -> Error {
        altered(self.0.id())
    }

    pub(crate) fn rev(&self) -> Option<i64> {
        self.0.rev()
    }

    /// A field that may be absent or null.
    pub(crate) fn optional<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.0.field(name).filter(|value| !value.is_null());
        value.map(|value| read(value).ok_or_else(|| self.altered())).transpose()
    }

    pub(crate) fn field<'a, T>(&'a self, name: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| self.altered())
    }

    /// A field that holds a list.
    pub(crate) fn items<T>(&self, name: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        self.field(name, |value| match value {
            Value::List(items) => items.iter().map(read).collect(),
            _ => None,
        })
    }
}

pub(crate) fn as_text(value: &Value) -> Option<Text> {
    if let Value::Str(text) = value { Some(Text::clone(text)) } else { None }
}

/// A count, with room to add to it.
pub(crate) fn as_count(value: &Value) -> Option<i64> {
    if let Value::Int(count @ 0..0x4000_0000_0000_0000) = value { Some(*count) } else { None }
}

pub(crate) fn as_dict(value: &Value) -> Option<&Map> {
    if let Value::Dict(map) = value { Some(map) } else { None }
}

/// Something that is stored as the text that it prints as.
pub(crate) fn as_parsed<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str()?.parse().ok()
}
