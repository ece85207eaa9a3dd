//! The keys by which relations are found from either end.

use std::fmt::Write;

use brainlake_sql::{Version, system};

/// Which end of a relation an entity is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Source,
    Target,
}

/// `(end, direction, type, other end, subtype)` as text, or a leading part of it. Each part
/// carries its length, so a leading part matches only the keys that it means.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeKey(String);

impl EdgeKey {
    /// The leading part shared by all relations that have `id` at one end.
    pub fn at(id: &str, end: End) -> Self {
        let mut key = Self(String::new()).then(id);
        key.0.push(if end == End::Source { '>' } else { '<' });
        key
    }

    /// Narrows by the next part: the type, then the other end.
    pub fn then(mut self, part: &str) -> Self {
        let _ = write!(self.0, "{}:{part}", part.len());
        self
    }

    /// A whole key. A subtype is never empty, so the empty one stands for none.
    pub(crate) fn whole(end: End, [source, type_, target, subtype]: [Option<&str>; 4]) -> Self {
        let (near, far) = if end == End::Source { (source, target) } else { (target, source) };
        [type_, far, subtype]
            .into_iter()
            .fold(Self::at(near.unwrap_or_default(), end), |key, part| key.then(part.unwrap_or_default()))
    }

    pub(crate) const PARTS: [&str; 4] = [system::SOURCE, system::VERB, system::TARGET, system::SUBTYPE];

    /// A relation's key from one end. From the source, it is the relation's identity.
    pub fn of(relation: &Version, end: End) -> Self {
        Self::whole(end, Self::PARTS.map(|name| relation.text(name)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for EdgeKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for EdgeKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}
