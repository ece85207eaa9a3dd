//! The kinds of index, and which files belong to each.

use brainlake_sql::{Arguments, Error, ErrorKind, Result, Value};
use serde::Serialize;

/// A kind of index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// The touch index, from ids to their versions.
    Metadata,
    /// The edge index.
    Graph,
    /// The indexes of words.
    Text,
    /// All of a set of vectors but the file that holds its floats.
    Vector,
    /// The saved tallies of defined aggregates.
    Aggregate,
    /// Commits' stamps and `meta`. It is their only copy, so it cannot be rebuilt.
    Time,
}

impl Family {
    /// Those that can be rebuilt from the data.
    pub const DERIVED: [Self; 5] = [Self::Metadata, Self::Graph, Self::Text, Self::Vector, Self::Aggregate];

    /// The contract's names, and then our folders'.
    const NAMES: [(&str, Self); 8] = [
        ("metadata", Self::Metadata),
        ("graph", Self::Graph),
        ("text", Self::Text),
        ("vector", Self::Vector),
        ("aggregate", Self::Aggregate),
        ("time", Self::Time),
        ("touch", Self::Metadata),
        ("edges", Self::Graph),
    ];

    pub(crate) fn of(path: &str) -> Option<Self> {
        match path.split_once('/')? {
            ("touch", _) => Some(Self::Metadata),
            ("edges", _) => Some(Self::Graph),
            ("text", _) => Some(Self::Text),
            ("vectors", rest) if !rest.contains("/data/") => Some(Self::Vector),
            (crate::tally::FOLDER, _) => Some(Self::Aggregate),
            ("time", _) => Some(Self::Time),
            _ => None,
        }
    }

    /// Whether a file can be rebuilt from others.
    pub(crate) fn derives(path: &str) -> bool {
        Self::of(path).is_some_and(|family| family != Self::Time)
    }

    /// Takes an argument that names one family, several or `"all"`, from among some.
    pub(super) fn take(given: &mut Arguments, name: &str, among: &[Self]) -> Result<Vec<Self>> {
        let mut families = Vec::new();
        for word in given.texts(name)?.unwrap_or_default() {
            let named = Self::NAMES.iter().find(|(known, family)| **known == *word && among.contains(family));
            match named {
                Some((_, family)) => families.push(*family),
                None if &*word == "all" => families.extend(among),
                None => {
                    let words: Vec<_> = among.iter().map(|family| format!("{:?}", family.name())).collect();
                    return Err(Error::argument(
                        format!("{name} cannot hold {}", Value::Str(word).brief()),
                        format!("give \"all\", or some of {}", words.join(", ")),
                    ));
                }
            }
        }
        Ok(families)
    }

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// The health check that covers its files.
    pub(super) fn check(self) -> &'static str {
        ["touch-index", "edge-index", "text-index", "vector-index", "aggregate-tallies", "time-index"]
            [self as usize]
    }

    pub(super) fn not_ready(self) -> ErrorKind {
        match self {
            Self::Metadata | Self::Text | Self::Aggregate => ErrorKind::MetadataIndexNotReady,
            Self::Graph => ErrorKind::GraphIndexNotReady,
            Self::Vector => ErrorKind::VectorIndexNotReady,
            Self::Time => ErrorKind::TimeIndexNotReady,
        }
    }
}
