//! A version: the state of one entity or relation from one generation on.

use serde::{Deserialize, Serialize};

use crate::{Map, Text, Value, system};

/// A commit's number. The first is 1, and 0 is the empty brain.
pub type Generation = i64;

/// A commit's time, in milliseconds since the epoch.
pub type Stamp = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordKind {
    Entity,
    Relation,
}

impl RecordKind {
    pub const ALL: [Self; 2] = [Self::Entity, Self::Relation];

    pub fn name(self) -> &'static str {
        ["entity", "relation"][self as usize]
    }

    /// The field that holds a record's type.
    pub fn type_field(self) -> &'static str {
        [system::TYPE, system::VERB][self as usize]
    }
}

/// What a version did. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Added = 0,
    Updated = 1,
    Removed = 2,
}

impl Change {
    pub const NAMES: [&'static str; 3] = ["added", "updated", "removed"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn from_code(code: i64) -> Self {
        match code {
            0 => Self::Added,
            1 => Self::Updated,
            _ => Self::Removed,
        }
    }

    /// The net effect of one generation on an id, if it has any.
    pub fn between(was_alive: bool, is_alive: bool) -> Option<Self> {
        match (was_alive, is_alive) {
            (false, false) => None,
            (false, true) => Some(Self::Added),
            (true, true) => Some(Self::Updated),
            (true, false) => Some(Self::Removed),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[default]
    Public,
    Internal,
    System,
}

impl Visibility {
    pub const ALL: [Self; 3] = [Self::Public, Self::Internal, Self::System];

    pub fn name(self) -> &'static str {
        ["public", "internal", "system"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tier| tier.name() == name)
    }
}

/// Whether a version becomes part of history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    History,
    /// Working state: it is seen only from the present, and is dropped once it has ended.
    LatestOnly,
}

impl Retention {
    pub const ALL: [Self; 2] = [Self::History, Self::LatestOnly];

    pub fn name(self) -> &'static str {
        ["history", "latest-only"][self as usize]
    }
}

/// The hidden tiers that a read includes beside the public one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiers {
    pub internal: bool,
    pub system: bool,
}

impl Tiers {
    pub const ALL: Self = Self { internal: true, system: true };

    pub fn includes(self, tier: Visibility) -> bool {
        [true, self.internal, self.system][tier as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub id: Text,
    pub born: Generation,
    pub rev: i64,
    pub change: Change,
    pub created_at: Stamp,
    pub updated_at: Stamp,
    /// The user's metadata beside the engine's `system.*` fields, which no user key can spell. A
    /// removal keeps only [`system::IDENTITY`].
    pub fields: Map,
}

impl Version {
    pub fn is_alive(&self) -> bool {
        self.change != Change::Removed
    }

    pub fn is_latest_only(&self) -> bool {
        self.fields.get(system::RETENTION).is_some()
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field).and_then(Value::as_str)
    }

    pub fn visibility(&self) -> Visibility {
        self.text(system::VISIBILITY).and_then(Visibility::from_name).unwrap_or_default()
    }
}
