//! The order of a load's generations. An ordinary load has one for each millisecond that writes. A
//! rewrite first steps back, and then replays the later generations among those.

use brainlake_sql::{Error, ErrorKind, Generation, Map, Result, Stamp, time};
use brainlake_store::{
    Snapshot,
    columns::{Column, NONE},
};

/// A place in that order. It is known before the generations have numbers, which depend on which
/// rows write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    /// The old generation that it replays or, if it is new, follows.
    old: Generation,
    pub is_new: bool,
    pub stamp: Stamp,
}

impl Moment {
    /// Before all others.
    pub(super) const START: Self = Self { old: Generation::MIN, is_new: false, stamp: 0 };
}

/// When each row of a block applies.
pub(super) struct Times {
    pub stamps: Vec<Stamp>,
    /// The old generation that a row is replayed with. Zero, or no entry, is a new one.
    pub replays: Vec<Generation>,
}

impl Times {
    pub(super) fn replay(&self, row: u32) -> Generation {
        self.replays.get(row as usize).copied().unwrap_or(0)
    }

    pub(super) fn set(&mut self, row: u32, moment: Moment) {
        let (row, len) = (row as usize, self.stamps.len().max(row as usize + 1));
        self.stamps.resize(len, 0);
        self.replays.resize(len, 0);
        (self.stamps[row], self.replays[row]) = (moment.stamp, if moment.is_new { 0 } else { moment.old });
    }
}

pub(super) struct Course {
    /// The generation whose state the load builds on.
    pub start: Generation,
    /// A row that writes before this stamp is late.
    pub floor: Option<Stamp>,
    /// For a rewrite, the step back and then the generations that follow again.
    replayed: Vec<Moment>,
    /// The least stamp from each of those on, since stamps may step backwards.
    least: Vec<Stamp>,
    /// The `meta` of every generation after `start`.
    meta: Column,
}

/// A load's generations, in order.
pub(super) struct Generations {
    pub first: Generation,
    pub moments: Vec<Moment>,
}

impl Course {
    /// Goes on from the newest generation, which has that stamp.
    pub(super) fn onward(base: &Snapshot, newest: Option<Stamp>) -> Self {
        let (replayed, least) = Default::default();
        Self { start: base.generation(), floor: newest, replayed, least, meta: Column::Absent(0) }
    }

    /// Steps back to the state as of a stamp.
    pub(super) fn back_to(base: &Snapshot, stamp: Stamp) -> Result<Self> {
        let (start, horizon) = (base.generation_at(stamp)?, base.horizon());
        if start < horizon {
            let message = format!(
                "a row is late at {}, in history that compact_history gave up",
                time::iso(stamp * 1000)
            );
            let oldest = base.commit(base.line_start())?.timestamp;
            let help = format!("leave out the rows before {}", time::iso(oldest * 1000));
            return Err(Error::new(ErrorKind::GenerationCompacted, message, help)
                .with("generation", start)
                .with("horizon", horizon));
        }
        let ((stamps, meta), line) = (base.commits_after(start)?, base.line());
        let later = (start + 1..).zip(stamps).filter(|(old, _)| !line.skips(*old));
        let replayed: Vec<Moment> = std::iter::once((start, stamp))
            .chain(later)
            .map(|(old, stamp)| Moment { old, is_new: false, stamp })
            .collect();
        let mut least: Vec<Stamp> = replayed.iter().map(|moment| moment.stamp).collect();
        (1..least.len()).rev().for_each(|at| least[at - 1] = least[at - 1].min(least[at]));
        Ok(Self { start, floor: Some(stamp), replayed, least, meta })
    }

    pub(super) fn steps_back(&self) -> bool {
        !self.replayed.is_empty()
    }

    pub(super) fn replays(&self, old: Generation) -> bool {
        old > self.start && self.replayed.binary_search_by_key(&old, |moment| moment.old).is_ok()
    }

    /// A new millisecond follows the newest generation stamped at or before it.
    fn new_moment(&self, stamp: Stamp) -> Moment {
        let before = self.least.partition_point(|least| *least <= stamp).checked_sub(1);
        Moment { old: before.map_or(self.start, |at| self.replayed[at].old), is_new: true, stamp }
    }

    pub(super) fn moment(&self, times: &Times, row: u32) -> Moment {
        match (times.stamps[row as usize], times.replay(row)) {
            (stamp, 0) => self.new_moment(stamp),
            (stamp, old) => Moment { old, is_new: false, stamp },
        }
    }

    /// Numbers the generations, given the new milliseconds that write.
    pub(super) fn generations(&self, base: &Snapshot, stamps: &[Stamp]) -> Generations {
        let mut moments = self.replayed.clone();
        moments.extend(stamps.iter().map(|stamp| self.new_moment(*stamp)));
        moments.sort();
        Generations { first: base.generation() + 1, moments }
    }

    /// The stamps and `meta` of the generations. Those that are not replayed get the load's own.
    pub(super) fn commits(&self, generations: &Generations, own: Option<&Map>) -> Result<(Column, Column)> {
        let own = own.map_or(Column::Absent(1), |meta| Column::repeat(&meta.to_tagged(), 1));
        let meta = Column::concat(&[own, self.meta.clone()])?;
        let row = |moment: &Moment| {
            if moment.is_new { 0 } else { u32::try_from(moment.old - self.start).unwrap_or(NONE) }
        };
        let stamps: Vec<Stamp> = generations.moments.iter().map(|moment| moment.stamp).collect();
        Ok((
            Column::Int(stamps.into()),
            meta.gather(&generations.moments.iter().map(row).collect::<Vec<_>>())?,
        ))
    }
}

impl Generations {
    pub(super) fn last(&self) -> Generation {
        self.first + self.moments.len() as Generation - 1
    }

    /// Sets the birth of each of some rows, which are in order.
    pub(super) fn number(&self, course: &Course, times: &Times, rows: &[u32], born: &mut [Generation]) {
        let (when, mut at) = (|row: &u32| (times.stamps[*row as usize], times.replay(*row)), 0);
        for rows in rows.chunk_by(|a, b| when(a) == when(b)) {
            let moment = course.moment(times, rows[0]);
            at += match self.moments.get(at + 1) {
                Some(next) if *next == moment => 1,
                _ => self.moments[at..].partition_point(|other| *other < moment),
            };
            rows.iter().for_each(|row| born[*row as usize] = self.first + at as Generation);
        }
    }
}
