//! One hop of a breadth-first walk.

use std::ops::Range;

use brainlake_sql::{RecordKind, Result, Text, Tiers};
use brainlake_store::{Adjacency, Snapshot, runtime};
use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::{IndexMap, map::RawEntryApiV1, map::raw_entry_v1::RawEntryMut};

use super::Direction;

/// How many entities have their relations fetched, or their tiers read, together.
const BATCH: usize = 4096;

/// The entities that a walk has come to, in order, each with the place of the one before it.
pub(super) struct Reached {
    direction: Direction,
    ids: IndexMap<Text, usize, DefaultHashBuilder>,
    /// Where the last hop's entities begin.
    last_hop: usize,
}

impl Reached {
    pub(super) fn new(start: &str, direction: Direction) -> Self {
        let mut ids = IndexMap::with_capacity_and_hasher(28, DefaultHashBuilder::default());
        ids.insert(start.into(), 0);
        Self { direction, ids, last_hop: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(super) fn frontier(&self) -> Range<usize> {
        self.last_hop..self.len()
    }

    fn id(&self, place: usize) -> Text {
        Text::clone(&self.ids.keys()[place])
    }

    pub(super) fn into_ids(self) -> impl ExactSizeIterator<Item = Text> {
        self.ids.into_keys()
    }

    /// The way from a place back to the start.
    pub(super) fn trail(&self, place: usize) -> Vec<Text> {
        let places = std::iter::successors(Some(place), |place| (*place > 0).then(|| self.ids[*place]));
        places.map(|place| self.id(place)).collect()
    }
}

/// How a hop came out.
pub(super) enum Hop {
    Made,
    /// It had more relations than it might follow, and was taken back.
    TooWide,
    /// A relation leads from a place in this walk to one in the other.
    Met(usize, usize),
}

/// The part of a generation's graph that a walk may use.
pub(super) struct Graph<'a> {
    adjacency: Adjacency<'a>,
    types: Option<Vec<Text>>,
    /// Only where the brain has entities outside the tiers.
    screen: Option<Screen<'a>>,
}

/// Takes hidden entities out of a walk again, many at a time.
struct Screen<'a> {
    snapshot: &'a Snapshot,
    tiers: Tiers,
    hidden: HashSet<Text>,
}

impl Screen<'_> {
    fn sift(&mut self, reached: &mut Reached, from: usize) -> Result<()> {
        let (ids, parents): (Vec<_>, Vec<_>) = reached.ids.drain(from..).unzip();
        for ((tier, id), parent) in self.snapshot.visibilities(&ids)?.into_iter().zip(ids).zip(parents) {
            if self.tiers.includes(tier) {
                reached.ids.insert(id, parent);
            } else {
                self.hidden.insert(id);
            }
        }
        Ok(())
    }
}

impl<'a> Graph<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, types: Option<&[Text]>, tiers: Tiers) -> Self {
        let hides = snapshot.catalogue().hides(RecordKind::Entity, tiers);
        Self {
            adjacency: Adjacency::new(snapshot, tiers),
            types: super::in_order(types),
            screen: hides.then(|| Screen { snapshot, tiers, hidden: HashSet::new() }),
        }
    }

    /// Goes one hop further. It stops once `most` entities are reached or it meets the `other`
    /// walk, and gives up if that takes more relations than `budget`.
    pub(super) fn spread(
        &mut self,
        reached: &mut Reached,
        most: usize,
        mut budget: usize,
        other: Option<&Reached>,
    ) -> Result<Hop> {
        let Self { adjacency, types, screen } = self;
        let (frontier, direction, types) = (reached.frontier(), reached.direction, types.as_deref());
        let (mut hop, mut sifted) = (Hop::Made, frontier.end);
        'hop: for place in frontier.clone() {
            if place % 64 == 63 {
                runtime::check()?;
            }
            if (place - frontier.start) % BATCH == 0 {
                let batch = reached.ids.as_slice()[place..frontier.end].keys().take(BATCH);
                adjacency.prefetch(batch.flat_map(|id| direction.prefixes(id, types)))?;
            }
            let id = reached.id(place);
            for prefix in direction.prefixes(&id, types) {
                let whole = adjacency.visit(&prefix, |edge| {
                    if let Some(there) = other.and_then(|other| other.ids.get_index_of(edge.other)) {
                        hop = Hop::Met(place, there);
                        return Ok(false);
                    }
                    if budget == 0 {
                        hop = Hop::TooWide;
                        return Ok(false);
                    }
                    budget -= 1;
                    let hash = std::hash::BuildHasher::hash_one(reached.ids.hasher(), edge.other);
                    if let RawEntryMut::Vacant(entry) =
                        reached.ids.raw_entry_mut_v1().from_key_hashed_nocheck(hash, edge.other)
                        && screen.as_ref().is_none_or(|screen| !screen.hidden.contains(edge.other))
                    {
                        entry.insert_hashed_nocheck(hash, edge.other.into(), place);
                    }
                    // Going past `most` keeps the batches large where most entities are hidden.
                    if let Some(screen) = screen
                        && reached.len() >= most.saturating_add(screen.hidden.len()).min(sifted + BATCH)
                    {
                        screen.sift(reached, sifted)?;
                        sifted = reached.len();
                    }
                    Ok(if screen.is_some() { sifted } else { reached.len() } < most)
                })?;
                if !whole {
                    break 'hop;
                }
            }
        }
        match hop {
            Hop::Made => {
                screen.iter_mut().try_for_each(|screen| screen.sift(reached, sifted))?;
                reached.ids.truncate(most);
                reached.last_hop = frontier.end;
            }
            Hop::TooWide => reached.ids.truncate(frontier.end),
            Hop::Met(..) => {}
        }
        Ok(hop)
    }
}
