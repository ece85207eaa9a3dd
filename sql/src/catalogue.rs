//! The field catalogue: which kinds of value each field has held, under which type and tier, and
//! since when. It only grows, so a View's columns and their types never change.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Generation, Kind, RecordKind, Shape, Text, Tiers, Value, Version, Visibility};

/// A set of facts about a field's values. The bits are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits(u32);

impl Traits {
    /// An int that no float equals.
    const WIDE_INT: u32 = 1 << 9;
    const EMPTY_DICT: u32 = 1 << 10;
    /// The upper half says the same of the items of lists.
    const ITEMS: u32 = 16;

    pub const fn of_kind(kind: Kind) -> Self {
        Self(1 << kind as u32)
    }

    pub fn of_int(int: i64) -> Self {
        let wide = int.unsigned_abs() > 1 << 53 && int as f64 as i128 != i128::from(int);
        Self(Self::of_kind(Kind::Int).0 | if wide { Self::WIDE_INT } else { 0 })
    }

    pub fn of(value: &Value) -> Self {
        let own = Self::of_kind(value.kind());
        match value {
            Value::Int(int) => Self::of_int(*int),
            Value::Dict(map) if map.is_empty() => own | Self(Self::EMPTY_DICT),
            Value::List(items) => {
                items.iter().fold(own, |all, item| all | Self(Self::of(item).0 << Self::ITEMS))
            }
            _ => own,
        }
    }

    pub fn has(self, kind: Kind) -> bool {
        self.0 & Self::of_kind(kind).0 != 0
    }

    pub fn kinds(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(move |kind| self.has(*kind))
    }

    /// Keeps only the kinds that pass.
    pub fn only(self, mut keep: impl FnMut(Kind) -> bool) -> Self {
        Self(
            self.kinds().filter(|kind| !keep(*kind)).fold(self.0, |bits, kind| bits & !Self::of_kind(kind).0),
        )
    }

    /// Whether the fields within it say all that there is to say, so that a table needs no column
    /// for the field itself.
    pub fn is_branch(self) -> bool {
        self.0 & !Self::of_kind(Kind::Null).0 & !Self::EMPTY_DICT == Self::of_kind(Kind::Dict).0
    }

    /// The column type that holds all of these values exactly.
    pub fn shape(self) -> Shape {
        let mut kinds = self.kinds().filter(|kind| *kind != Kind::Null);
        match (kinds.next(), kinds.next(), kinds.next()) {
            (None, ..) => Shape::Empty,
            (Some(Kind::List), None, _) => match self.items() {
                items if items.has(Kind::List) || items.shape() == Shape::Json => Shape::Json,
                items => Shape::List(Box::new(items.shape())),
            },
            (Some(kind), None, _) if kind != Kind::Dict => Shape::Only(kind),
            (Some(Kind::Int), Some(Kind::Float), None) if self.0 & Self::WIDE_INT == 0 => Shape::Number,
            _ => Shape::Json,
        }
    }

    fn items(self) -> Self {
        Self(self.0 >> Self::ITEMS)
    }

    /// The shape of the values once each list gives up its items.
    pub fn unnested(self) -> Shape {
        let all = Self(self.only(|kind| kind != Kind::List).0 & 0xffff) | self.items();
        if all.has(Kind::List) { Shape::Json } else { all.shape() }
    }
}

impl std::ops::BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The rows that a question can see.
#[derive(Clone, Debug)]
pub struct Scope {
    pub kind: RecordKind,
    pub generation: Generation,
    pub tiers: Tiers,
    pub types: Option<Vec<Text>>,
}

/// The first generation at which rows of a tier showed these traits.
type Sighting = (Visibility, Generation, Traits);

/// Fields in the order first seen, each by the type of the records that carried it.
type Fields = IndexMap<Text, BTreeMap<Text, Vec<Sighting>>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalogue {
    entities: Fields,
    relations: Fields,
    /// The fields that write rules name. They are stored with those.
    #[serde(skip)]
    declared: BTreeSet<Text>,
}

impl Catalogue {
    fn fields(&self, kind: RecordKind) -> &Fields {
        [&self.entities, &self.relations][kind as usize]
    }

    fn covers(&self, kind: RecordKind, name: &str, type_: &str, (tier, since, traits): Sighting) -> bool {
        let sightings = self.fields(kind).get(name).and_then(|types| types.get(type_));
        let known = sightings
            .into_iter()
            .flatten()
            .filter(|sighting| sighting.0 == tier && sighting.1 <= since)
            .map(|sighting| sighting.2)
            .reduce(|a, b| a | b);
        known.is_some_and(|known| known | traits == known)
    }

    /// Notes a field. Empty traits declare it without a value.
    pub fn observe(&mut self, kind: RecordKind, name: &str, type_: &str, sighting: Sighting) {
        if !self.covers(kind, name, type_, sighting) {
            let fields = if kind == RecordKind::Entity { &mut self.entities } else { &mut self.relations };
            fields.entry(name.into()).or_default().entry(type_.into()).or_default().push(sighting);
        }
    }

    pub fn observe_version(&mut self, kind: RecordKind, version: &Version) {
        let (type_, tier) = (version.text(kind.type_field()).unwrap_or_default(), version.visibility());
        version.fields.walk(&mut |name, value| {
            self.observe(kind, name, type_, (tier, version.born, Traits::of(value)))
        });
    }

    fn sightings(&self) -> impl Iterator<Item = (RecordKind, &str, &str, Sighting)> {
        RecordKind::ALL.into_iter().flat_map(move |kind| {
            self.fields(kind).iter().flat_map(move |(name, types)| {
                types.iter().flat_map(move |(type_, all)| {
                    all.iter().map(move |sighting| (kind, &**name, &**type_, *sighting))
                })
            })
        })
    }

    pub fn absorb(&mut self, other: &Self) {
        other.sightings().for_each(|(kind, name, type_, sighting)| self.observe(kind, name, type_, sighting));
    }

    /// A copy in which what was first seen after a generation is still known, but lies in no scope.
    pub fn frozen_at(&self, generation: Generation) -> Self {
        let mut frozen = self.clone();
        let types = frozen.entities.values_mut().chain(frozen.relations.values_mut());
        for sighting in
            types.flat_map(BTreeMap::values_mut).flatten().filter(|sighting| sighting.1 > generation)
        {
            sighting.1 = Generation::MAX;
        }
        frozen
    }

    /// Whether absorbing `other` would change nothing.
    pub fn includes(&self, other: &Self) -> bool {
        other.sightings().all(|(kind, name, type_, sighting)| self.covers(kind, name, type_, sighting))
    }

    /// What the field has held within the scope, or `None` if no row there has carried it.
    pub fn traits(&self, name: &str, scope: &Scope) -> Option<Traits> {
        Self::within(self.fields(scope.kind).get(name)?, scope)
    }

    fn within(types: &BTreeMap<Text, Vec<Sighting>>, scope: &Scope) -> Option<Traits> {
        types
            .iter()
            .filter(|(type_, _)| {
                scope.types.as_ref().is_none_or(|wanted| wanted.binary_search(type_).is_ok())
            })
            .flat_map(|(_, sightings)| sightings)
            .filter(|(tier, since, _)| scope.tiers.includes(*tier) && *since <= scope.generation)
            .map(|sighting| sighting.2)
            .reduce(|a, b| a | b)
    }

    /// The fields of the scope, in the order first seen.
    pub fn in_scope<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = (&'a Text, Traits)> {
        self.fields(scope.kind).iter().filter_map(|(name, types)| Some((name, Self::within(types, scope)?)))
    }

    /// The types that rows of the scope have had.
    pub fn types<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Text> {
        let types = self.fields(scope.kind).get(scope.kind.type_field()).into_iter().flatten();
        let is_seen = |(tier, since, _): &Sighting| scope.tiers.includes(*tier) && *since <= scope.generation;
        types.filter(move |(_, sightings)| sightings.iter().any(is_seen)).map(|(type_, _)| type_)
    }

    /// Replaces the fields that are known though no row may have carried them.
    pub fn declare(&mut self, names: impl Iterator<Item = Text>) {
        self.declared = names.collect();
    }

    /// Whether the field is declared, or any row of the brain has ever carried it.
    pub fn knows(&self, name: &str) -> bool {
        self.entities.contains_key(name) || self.relations.contains_key(name) || self.declared.contains(name)
    }

    pub fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    /// Whether any row was ever in a tier that `tiers` leaves out.
    pub fn hides(&self, kind: RecordKind, tiers: Tiers) -> bool {
        let types = self.fields(kind).get(kind.type_field());
        types.into_iter().flat_map(BTreeMap::values).flatten().any(|sighting| !tiers.includes(sighting.0))
    }
}
