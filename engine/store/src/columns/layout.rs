//! Which column holds what.
//!
//! A block starts with the fixed [`slot`]s. Then come the lanes: one column for each frequent
//! top-level key and kind of value. A key is either wholly in lanes or wholly in the `REST` column.
//! Last come lanes for frequent nested fields, which repeat what their dicts hold.

use std::ops::Range;

use brainlake_sql::{Input, Kind, Shape, Text};

pub mod slot {
    pub const ID: usize = 0;
    /// The id's rank among the segment's ids.
    pub const KEY: usize = 1;
    pub const BORN: usize = 2;
    /// Set where the version that ends this one is in the same segment.
    pub const UNTIL: usize = 3;
    /// The birth of the version that this one ends, where that lies in an earlier layer.
    pub const ENDS: usize = 4;
    pub const REV: usize = 5;
    pub const CHANGE: usize = 6;
    pub const CREATED_AT: usize = 7;
    pub const UPDATED_AT: usize = 8;
    /// In a step back, the generation that first wrote the version, or 0 if none did.
    pub const ORIGIN: usize = 9;
    /// The keys that have no lanes, as tagged JSON.
    pub const REST: usize = 10;
    pub const FIXED: usize = 11;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub name: Text,
    pub kind: Kind,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Sorted.
    pub keys: Vec<Lane>,
    /// Sorted.
    pub nested: Vec<Lane>,
    pub has_rest: bool,
    pub has_origin: bool,
}

/// Where a field's values are.
pub(crate) enum Address {
    /// In these lanes, which may be none.
    Slots(Range<usize>),
    /// Somewhere in JSON.
    Loose,
}

fn named(lanes: &[Lane], name: &str) -> Range<usize> {
    let start = lanes.partition_point(|lane| &*lane.name < name);
    start..start + lanes[start..].iter().take_while(|lane| &*lane.name == name).count()
}

impl Layout {
    pub fn slots(&self) -> usize {
        slot::FIXED + self.keys.len() + self.nested.len()
    }

    pub fn lane(&self, slot: usize) -> &Lane {
        let index = slot - slot::FIXED;
        self.keys.get(index).unwrap_or_else(|| &self.nested[index - self.keys.len()])
    }

    /// The slots of all top-level keys.
    pub fn key_slots(&self) -> Range<usize> {
        slot::FIXED..slot::FIXED + self.keys.len()
    }

    /// The slots of one top-level key.
    pub fn slots_of(&self, key: &str) -> Range<usize> {
        let Range { start, end } = named(&self.keys, key);
        slot::FIXED + start..slot::FIXED + end
    }

    pub(crate) fn address(&self, name: &str) -> Address {
        let nested = named(&self.nested, name);
        if !nested.is_empty() {
            return Address::Slots(self.key_slots().end + nested.start..self.key_slots().end + nested.end);
        }
        let own = self.slots_of(name);
        let may_hold_dict = |key: &str| match self.slots_of(key) {
            slots if slots.is_empty() => self.has_rest,
            mut slots => slots.any(|slot| self.lane(slot).kind == Kind::Dict),
        };
        let elsewhere = || {
            (own.is_empty() && self.has_rest)
                || name.match_indices('.').any(|(dot, _)| may_hold_dict(&name[..dot]))
        };
        if !brainlake_sql::system::is_reserved(name) && elsewhere() {
            Address::Loose
        } else {
            Address::Slots(own)
        }
    }

    /// The one slot that holds an input as it is, if there is one.
    pub(crate) fn direct(&self, input: &Input) -> Option<usize> {
        match input {
            Input::Id => Some(slot::ID),
            Input::Rev => Some(slot::REV),
            Input::Generation => Some(slot::BORN),
            Input::Origin => (!self.has_origin).then_some(slot::BORN),
            Input::CreatedAt => Some(slot::CREATED_AT),
            Input::UpdatedAt => Some(slot::UPDATED_AT),
            Input::Field(name, Shape::Only(kind)) => match self.address(name) {
                Address::Slots(mut slots) => slots.find(|slot| self.lane(*slot).kind == *kind),
                Address::Loose => None,
            },
            _ => None,
        }
    }

    /// The slots that hold JSON with fields in it, or keys that such a field may hide.
    pub(crate) fn loose_slots(&self) -> impl Iterator<Item = usize> {
        let is_loose = |lane: &Lane| {
            lane.kind == Kind::Dict
                || (lane.name.contains('.') && !brainlake_sql::system::is_reserved(&lane.name))
        };
        self.key_slots().filter(move |slot| is_loose(self.lane(*slot))).chain([slot::REST])
    }

    /// The slots that reading some inputs needs.
    pub(crate) fn slots_for<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> Vec<usize> {
        let mut slots = Vec::new();
        inputs.into_iter().for_each(|input| self.needs(input, &mut slots));
        slots
    }

    /// Adds the slots that reading an input needs.
    fn needs(&self, input: &Input, slots: &mut Vec<usize>) {
        match input {
            Input::Change => slots.push(slot::CHANGE),
            Input::Origin if self.has_origin => slots.extend([slot::BORN, slot::ORIGIN]),
            Input::UntilGeneration | Input::ValidTo => slots.push(slot::UNTIL),
            Input::Field(name, shape) => match self.address(name) {
                Address::Loose => slots.extend(self.loose_slots()),
                Address::Slots(own) => slots.extend(
                    own.filter(|slot| !matches!(shape, Shape::Only(kind) if *kind != self.lane(*slot).kind)),
                ),
            },
            other => slots.extend(self.direct(other)),
        }
    }

    /// The slots that records and their table need: for everything, or just for some `fields`.
    pub(crate) fn record_slots(&self, fields: Option<&[Text]>) -> Vec<usize> {
        let Some(fields) = fields else {
            return [slot::ID, slot::BORN].into_iter().chain(slot::REV..self.slots()).collect();
        };
        let within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let bears_on = |slot: &usize| {
            let lane = self.lane(*slot);
            fields.iter().any(|field| within(&lane.name, field) || within(field, &lane.name))
        };
        let mut slots: Vec<usize> = (slot::FIXED..self.slots()).filter(bears_on).collect();
        if slots.iter().any(|slot| self.lane(*slot).kind == Kind::Dict) {
            slots.extend(self.loose_slots());
        }
        slots.push(slot::ID);
        for field in fields {
            self.needs(&brainlake_sql::Binder::input(field, Shape::Json), &mut slots);
        }
        slots.extend(self.has_rest.then(|| self.loose_slots()).into_iter().flatten());
        slots
    }
}
