//! Entities and relations as callers see them.

use std::sync::Arc;

use brainlake_sql::{Map, RecordKind, Result, Retention, Stamp, Text, Value, Version, system};
use brainlake_store::Vector;
use serde::{Deserialize, Serialize};

/// An entity or a relation. What a read's `fields` left out is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    kind: RecordKind,
    version: Arc<Version>,
    fields: Option<Arc<[Text]>>,
    /// The score and the vector, which few records have.
    extra: Option<Box<(Option<f64>, Option<Vector>)>>,
}

/// A record of the kind [`RecordKind::Entity`].
pub type Entity = Record;

/// A record of the kind [`RecordKind::Relation`].
pub type Relation = Record;

/// The parts of `map` that the names address, in the places where they lie.
pub(crate) fn project(map: &Map, names: &[&str]) -> Map {
    let part = |(key, value): (&Text, &Value)| {
        if names.contains(&&**key) {
            return Some((Text::clone(key), value.clone()));
        }
        let Value::Dict(inner) = value else { return None };
        let inner = project(
            inner,
            &names.iter().filter_map(|name| name.strip_prefix(&**key)?.strip_prefix('.')).collect::<Vec<_>>(),
        );
        (!inner.is_empty()).then(|| (Text::clone(key), inner.into()))
    };
    Map::from_sorted(map.iter().take_while(|_| !names.is_empty()).filter_map(part).collect())
}

impl Record {
    pub(crate) fn new(kind: RecordKind, mut version: Arc<Version>, fields: Option<&Arc<[Text]>>) -> Self {
        if let Some(names) = fields {
            let kept = |name: &str, stamp| if names.iter().any(|kept| &**kept == name) { stamp } else { 0 };
            version = Arc::new(Version {
                id: Text::clone(&version.id),
                born: 0,
                rev: 0,
                change: brainlake_sql::Change::Added,
                created_at: kept(system::CREATED_AT, version.created_at),
                updated_at: kept(system::UPDATED_AT, version.updated_at),
                fields: project(&version.fields, &names.iter().map(|name| &**name).collect::<Vec<_>>()),
            });
        }
        Self { kind, version, fields: fields.cloned(), extra: None }
    }

    pub(crate) fn with(self, score: Option<f64>, vector: Option<Vector>) -> Self {
        Self { extra: (score.is_some() || vector.is_some()).then(|| Box::new((score, vector))), ..self }
    }

    fn shows(&self, name: &str) -> bool {
        self.fields.as_ref().is_none_or(|names| names.iter().any(|shown| &**shown == name))
    }

    /// Whether this is an entity or a relation.
    pub fn kind(&self) -> RecordKind {
        self.kind
    }

    /// The id, which every projection keeps.
    pub fn id(&self) -> &str {
        &self.version.id
    }

    /// The entity's type, or the relation's verb.
    pub fn type_(&self) -> Option<&str> {
        self.version.text(self.kind.type_field())
    }

    /// The subtype, if it has one.
    pub fn subtype(&self) -> Option<&str> {
        self.version.text(system::SUBTYPE)
    }

    /// `public`, `internal` or `system`.
    pub fn visibility(&self) -> Option<&'static str> {
        self.shows(system::VISIBILITY).then(|| self.version.visibility().name())
    }

    /// Whether this version is part of history.
    pub fn retention(&self) -> Option<Retention> {
        self.shows(system::RETENTION).then(|| Retention::ALL[usize::from(self.version.is_latest_only())])
    }

    /// The entity that a relation starts at.
    pub fn from_id(&self) -> Option<&str> {
        self.version.text(system::SOURCE)
    }

    /// The entity that a relation ends at.
    pub fn to_id(&self) -> Option<&str> {
        self.version.text(system::TARGET)
    }

    /// The content, which `where` does not look into.
    pub fn data(&self) -> Option<&Value> {
        self.version.fields.get(system::TEXT)
    }

    /// How well it matched a search. It is 1 where nothing ranks.
    pub fn score(&self) -> f64 {
        self.extra.as_ref().and_then(|extra| extra.0).unwrap_or(1.0)
    }

    /// The vector, if the read asked for it and there is one.
    pub fn vector(&self) -> Option<&[f32]> {
        Some(self.extra.as_ref()?.1.as_ref()?.values())
    }

    /// What a relation rests on.
    pub fn evidence(&self) -> Option<&Value> {
        self.version.fields.get(system::EVIDENCE)
    }

    /// How sure the writer was.
    pub fn confidence(&self) -> Option<f64> {
        self.version.fields.get(system::CONFIDENCE)?.as_f64()
    }

    /// How much the record counts.
    pub fn weight(&self) -> Option<f64> {
        self.version.fields.get(system::WEIGHT)?.as_f64()
    }

    /// The service that wrote it.
    pub fn service(&self) -> Option<&str> {
        self.version.text(system::SERVICE)
    }

    /// Who or what made it.
    pub fn created_by(&self) -> Option<&Value> {
        self.version.fields.get(system::CREATED_BY)
    }

    /// The stamp of the commit that added it.
    pub fn created_at(&self) -> Option<Stamp> {
        self.shows(system::CREATED_AT).then_some(self.version.created_at)
    }

    /// The stamp of the commit that wrote this version.
    pub fn updated_at(&self) -> Option<Stamp> {
        self.shows(system::UPDATED_AT).then_some(self.version.updated_at)
    }

    /// How many adds and updates the id has had.
    pub fn rev(&self) -> Option<i64> {
        self.fields.is_none().then_some(self.version.rev)
    }

    /// The user's keys and values, in order of key.
    pub fn metadata(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.version.fields.iter().filter(|(key, _)| !system::is_reserved(key))
    }

    /// The value of a metadata field. Dots descend into dicts.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.version.fields.field(name).filter(|_| !system::is_reserved(name))
    }

    /// The record under the contract's camelCase names, with times in epoch milliseconds. What it
    /// does not have is left out.
    pub fn to_dict(&self) -> Map {
        let floats =
            |vector: &[f32]| vector.iter().map(|float| f64::from(*float).into()).collect::<Vec<Value>>();
        let entries: [(&str, Value); 19] = [
            ("score", self.extra.as_ref().and_then(|extra| extra.0).into()),
            ("vector", self.vector().map(floats).into()),
            ("id", self.id().into()),
            ("from", self.from_id().into()),
            ("to", self.to_id().into()),
            ("type", self.type_().into()),
            ("subtype", self.subtype().into()),
            ("visibility", self.visibility().into()),
            ("retention", self.version.text(system::RETENTION).into()),
            ("data", self.data().cloned().into()),
            (
                "metadata",
                Map::from_sorted(
                    self.metadata().map(|(key, value)| (Text::clone(key), value.clone())).collect(),
                )
                .into(),
            ),
            ("evidence", self.evidence().cloned().into()),
            ("confidence", self.confidence().into()),
            ("weight", self.weight().into()),
            ("service", self.service().into()),
            ("createdBy", self.created_by().cloned().into()),
            ("createdAt", self.created_at().into()),
            ("updatedAt", self.updated_at().into()),
            ("_rev", self.rev().into()),
        ];
        entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Text that [`Record::decode`] reads back exactly.
    pub fn encode(&self) -> Result<String> {
        crate::portable::encode(self)
    }

    /// Reads what [`Record::encode`] wrote.
    pub fn decode(text: &str) -> Result<Self> {
        crate::portable::decode(text)
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        // A score belongs to the search, not to the record.
        let content = |record: &Self| {
            let mut dict = record.to_dict();
            dict.remove("score");
            dict
        };
        self.kind == other.kind && content(self) == content(other)
    }
}
