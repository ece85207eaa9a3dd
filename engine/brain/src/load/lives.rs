//! When a load adds and removes entities, which decides what becomes of their relations.

use std::sync::Arc;

use arrow::array::{Array, StringArray};

use super::course::Moment;

/// An entity comes or goes.
#[derive(Clone, Copy)]
pub(super) struct Event {
    /// Its place among its piece's ids.
    pub code: u32,
    pub moment: Moment,
    pub alive: bool,
}

/// For each piece its sorted ids, and their events by id.
#[derive(Default)]
pub(super) struct Lives(Vec<(Arc<StringArray>, Vec<Event>)>);

/// One entity's events, in order.
#[derive(Clone, Copy, Default)]
pub(super) struct Life<'a>(&'a [Event]);

impl Lives {
    /// Adds the next piece's events, which are in order.
    pub(super) fn add(&mut self, ids: &Arc<StringArray>, mut events: Vec<Event>) {
        events.sort_by_key(|event| event.code);
        self.0.extend((!events.is_empty()).then(|| (Arc::clone(ids), events)));
    }

    pub(super) fn of(&self, id: &str) -> Life<'_> {
        let piece = self.0.partition_point(|(ids, _)| ids.value(ids.len() - 1) < id);
        let Some((ids, events)) = self.0.get(piece) else { return Life::default() };
        let own = &events[events.partition_point(|event| ids.value(event.code as usize) < id)..];
        let first = own.chunk_by(|a, b| a.code == b.code).next();
        Life(first.filter(|own| ids.value(own[0].code as usize) == id).unwrap_or_default())
    }

    /// The entities that the load's own rows remove.
    pub(super) fn removed(&self) -> Vec<&str> {
        let mut removed: Vec<&str> = Vec::new();
        for (ids, events) in &self.0 {
            let removals = events.iter().filter(|event| event.moment.is_new && !event.alive);
            removed.extend(removals.map(|event| ids.value(event.code as usize)));
        }
        removed.dedup();
        removed
    }
}

impl Life<'_> {
    fn through(&self, moment: Moment) -> usize {
        self.0.partition_point(|event| event.moment <= moment)
    }

    /// Whether the entity is alive after a moment, if the load has settled that by then.
    pub(super) fn at(&self, moment: Moment) -> Option<bool> {
        self.0[..self.through(moment)].last().map(|event| event.alive)
    }

    pub(super) fn removal_after(&self, moment: Moment) -> Option<Moment> {
        self.0[self.through(moment)..].iter().find(|event| !event.alive).map(|event| event.moment)
    }

    pub(super) fn is_removed_at(&self, moment: Moment) -> bool {
        let own = self.0[..self.through(moment)].iter().rev().take_while(|event| event.moment == moment);
        own.into_iter().any(|event| !event.alive)
    }
}
