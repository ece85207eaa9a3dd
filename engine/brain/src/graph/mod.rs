//! Walking the graph of one generation: `neighbors`, `connected` and `path`.
//!
//! A walk follows the relations of its tiers, and enters only the entities of its tiers. It goes
//! breadth first, and takes an entity's relations in the order of the edge index, so that its
//! answer under a limit is the start of its answer without one.

mod connected;
mod frontier;
mod path;
mod related;

use brainlake_sql::{Arguments, Result, Text, Tiers, Value};
use brainlake_store::{EdgeKey, End, Snapshot};
pub use connected::Connected;
pub use related::Related;

use self::frontier::{Graph, Reached};
use crate::Reader;

/// Which way relations are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Direction {
    /// From their sources to their targets.
    Outgoing,
    /// From their targets to their sources.
    Incoming,
    /// Either way.
    #[default]
    Both,
}

impl Direction {
    fn parse(given: &mut Arguments) -> Result<Option<Self>> {
        let words = [("outgoing", Self::Outgoing), ("incoming", Self::Incoming), ("both", Self::Both)];
        given.choice("direction", &words)
    }

    fn reversed(self) -> Self {
        match self {
            Self::Outgoing => Self::Incoming,
            Self::Incoming => Self::Outgoing,
            Self::Both => Self::Both,
        }
    }

    /// The keys of an entity's relations that lead this way, in order. `types` are sorted.
    fn prefixes(self, id: &str, types: Option<&[Text]>) -> impl Iterator<Item = EdgeKey> {
        let ends: &[Option<End>] = match (self, types) {
            (Self::Outgoing, _) => &[Some(End::Source)],
            (Self::Incoming, _) => &[Some(End::Target)],
            (Self::Both, Some(_)) => &[Some(End::Source), Some(End::Target)],
            (Self::Both, None) => &[None],
        };
        ends.iter().flat_map(move |end| {
            let key = move || end.map_or_else(|| EdgeKey::around(id), |end| EdgeKey::at(id, end));
            let typed = types.into_iter().flatten().map(move |type_| key().then(type_));
            types.is_none().then(key).into_iter().chain(typed)
        })
    }
}

/// Types as [`Direction::prefixes`] wants them.
fn in_order(types: Option<&[Text]>) -> Option<Vec<Text>> {
    let mut types = types?.to_vec();
    types.sort_unstable();
    types.dedup();
    Some(types)
}

fn hops(given: &mut Arguments, name: &str) -> Result<Option<usize>> {
    given.take(name, "an int of 1 or more", |value| match value {
        Value::Int(hops @ 1..) => Ok(hops as usize),
        other => Err(other),
    })
}

/// The arguments of [`Reader::neighbors`].
#[derive(Clone, Debug)]
pub struct Neighbors {
    /// Which way to go.
    pub direction: Direction,
    /// Follows only relations of these types, at every hop.
    pub verb_type: Option<Vec<Text>>,
    /// The most hops. By default, 1.
    pub depth: usize,
    /// Stops the walk when it has found so many.
    pub limit: Option<usize>,
    /// The hidden tiers of relations and entities to walk through.
    pub tiers: Tiers,
}

impl Default for Neighbors {
    fn default() -> Self {
        Self { direction: Direction::Both, verb_type: None, depth: 1, limit: None, tiers: Tiers::default() }
    }
}

impl Neighbors {
    /// Takes the arguments of the same names, `include_internal` and `include_system`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            direction: Direction::parse(given)?.unwrap_or_default(),
            verb_type: given.texts("verb_type")?,
            depth: hops(given, "depth")?.unwrap_or(1),
            limit: given.count("limit")?,
            tiers: given.tiers()?,
        })
    }

    fn walk(&self, snapshot: &Snapshot, start: &str) -> Result<Vec<Text>> {
        let mut graph = Graph::new(snapshot, self.verb_type.as_deref(), self.tiers);
        let mut reached = Reached::new(start, self.direction);
        let most = self.limit.unwrap_or(usize::MAX).saturating_add(1);
        for _ in 0..self.depth {
            if reached.frontier().is_empty() || reached.len() >= most {
                break;
            }
            graph.spread(&mut reached, most, usize::MAX, None)?;
        }
        Ok(reached.into_ids().skip(1).collect())
    }
}

/// The arguments of [`Reader::path`].
#[derive(Clone, Debug)]
pub struct Route {
    /// Which way to go. By default, along the relations.
    pub direction: Direction,
    /// Follows only relations of these types.
    pub verb_type: Option<Vec<Text>>,
    /// The most hops.
    pub max_depth: Option<usize>,
    /// The hidden tiers of relations and entities to walk through.
    pub tiers: Tiers,
}

impl Default for Route {
    fn default() -> Self {
        Self { direction: Direction::Outgoing, verb_type: None, max_depth: None, tiers: Tiers::default() }
    }
}

impl Route {
    /// Takes the arguments of the same names, `include_internal` and `include_system`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            direction: Direction::parse(given)?.unwrap_or(Direction::Outgoing),
            verb_type: given.texts("verb_type")?,
            max_depth: hops(given, "max_depth")?,
            tiers: given.tiers()?,
        })
    }
}

impl Reader {
    /// The ids of the entities within some hops of one, nearest first, without that one.
    pub fn neighbors(&self, id: &str, neighbors: &Neighbors) -> Result<Vec<Text>> {
        self.read(|snapshot| neighbors.walk(snapshot, id))
    }

    /// The ids along a path of the fewest hops, both ends included, if there is one.
    pub fn path(&self, from_id: &str, to_id: &str, route: &Route) -> Result<Option<Vec<Text>>> {
        self.read(|snapshot| path::shortest(snapshot, [from_id, to_id], route))
    }
}
