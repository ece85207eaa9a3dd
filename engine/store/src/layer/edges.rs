//! The keys by which relations are found from either end.

use std::borrow::Cow;

use brainlake_sql::{Version, system};

/// Which end of a relation an entity is. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Source = 0,
    Target = 1,
}

impl End {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Target];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    /// The field that holds the id at this end.
    pub fn field(self) -> &'static str {
        [system::SOURCE, system::TARGET][self as usize]
    }

    pub(crate) fn mark(self) -> &'static str {
        ["0", "1"][self as usize]
    }
}

/// `(entity, its end, type, other end, subtype)`, or a leading part of that, as a text which sorts
/// as the parts do. A NUL closes each part, so a leading part matches only the keys that it means.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeKey(String);

impl EdgeKey {
    /// The leading part shared by all relations that have `id` at either end.
    pub fn around(id: &str) -> Self {
        Self(String::with_capacity(id.len() + 32)).then(id)
    }

    /// The leading part shared by all relations that have `id` at one end.
    pub fn at(id: &str, end: End) -> Self {
        Self::around(id).then(end.mark())
    }

    /// Narrows by the next part: the type, then the other end.
    pub fn then(mut self, part: &str) -> Self {
        if part.bytes().any(|byte| byte < 2) {
            self.0.push_str(&part.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}"));
        } else {
            self.0.push_str(part);
        }
        self.0.push('\0');
        self
    }

    /// A relation's key from one end. From the source, it is the relation's identity. A subtype is
    /// never empty, so the empty one stands for none.
    pub fn of(relation: &Version, end: End) -> Self {
        let text = |field| relation.text(field).unwrap_or_default();
        [system::VERB, end.other().field(), system::SUBTYPE]
            .into_iter()
            .fold(Self::at(text(end.field()), end), |key, field| key.then(text(field)))
    }

    /// The parts that it has, as they were given.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.0.split_terminator('\0').map(|part| match part.bytes().any(|byte| byte == 1) {
            true => part.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}").into(),
            false => part.into(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
