//! Keeps a writer on object storage from losing every race.
//!
//! A winner never meets the writers that it beats, and stays a round trip ahead of them for ever.
//! So a writer that has lost a few times leaves a plea beside the log, and the others look for one
//! now and then and wait for it. The oldest plea goes first. Only speed rests on any of this, so
//! its failures are ignored, and a plea runs out by itself.

use std::time::{Duration, Instant};

use brainlake_sql::Stamp;
use serde::{Deserialize, Serialize};

use crate::{runtime::world, storage::Files};

pub(crate) const PLEA: &str = "log/waiting";

/// How many losses in a row make a writer plead.
const LOSSES: u32 = 3;
/// A writer that has met no other looks once in so many appends.
const LOOK_EVERY: u32 = 32;
/// For how long after a loss it looks at every append.
const LATELY: Duration = Duration::from_secs(10);
/// A plea lasts this long for each loss, up to the longest.
const PER_LOSS: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Plea {
    /// When its writer first lost, and a random number that breaks ties.
    rank: (Stamp, u64),
    until: Stamp,
}

impl Plea {
    pub(super) fn read(files: &Files) -> Option<Self> {
        serde_json::from_slice(&files.get(PLEA).ok()??).ok()
    }
}

#[derive(Default)]
pub(super) struct Fairness {
    /// The rank and the losses of the write in hand.
    waiting: Option<((Stamp, u64), u32)>,
    last_loss: Option<Instant>,
    unchecked: u32,
    seen: Option<Plea>,
    pleaded: bool,
}

impl Fairness {
    /// Whether to read the plea beside the next put.
    pub(super) fn should_look(&mut self) -> bool {
        self.unchecked = (self.unchecked + 1) % LOOK_EVERY;
        self.unchecked == 0 || self.last_loss.is_some_and(|when| world::since(when) < LATELY)
    }

    /// The plea that was last seen, if it still stands and comes before ours.
    fn ahead(&self) -> Option<Plea> {
        self.seen.filter(|plea| {
            world::stamp() < plea.until && self.waiting.is_none_or(|(rank, _)| plea.rank < rank)
        })
    }

    /// Notes how a put went, and the plea that was read beside it.
    pub(super) fn after_put(&mut self, files: &Files, won: bool, seen: Option<Plea>) {
        self.seen = seen;
        if won {
            return self.finish(files);
        }
        self.last_loss = Some(world::now());
        let (rank, losses) =
            self.waiting.map_or(((world::stamp(), world::random()), 1), |(rank, losses)| (rank, losses + 1));
        self.waiting = Some((rank, losses));
        if losses >= LOSSES && self.ahead().is_none() {
            let plea =
                Plea { rank, until: world::stamp() + (PER_LOSS * losses).min(LONGEST).as_millis() as Stamp };
            self.pleaded = files.put(PLEA, serde_json::to_vec(&plea).unwrap_or_default().into()).is_ok();
        }
    }

    /// Withdraws our plea, once the write in hand is over.
    pub(super) fn finish(&mut self, files: &Files) {
        self.waiting = None;
        if std::mem::take(&mut self.pleaded) {
            self.seen = None;
            drop(files.put(PLEA, "null".into()));
        }
    }

    /// Waits for the plea that was seen. A clock that is wrong cannot make that long.
    pub(super) fn give_way(&mut self, files: &Files) {
        let (began, Some(plea)) = (world::now(), self.ahead()) else { return };
        while world::since(began) < LONGEST && self.ahead().is_some_and(|still| still.rank == plea.rank) {
            world::sleep(POLL);
            self.seen = Plea::read(files);
        }
    }
}
