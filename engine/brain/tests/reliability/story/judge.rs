//! Judging what the clients saw.
//!
//! The brain's own log of transactions says in what order the writes were made. The model makes them
//! in that order, and must then explain every receipt, refusal and answer, at a generation that was
//! the newest at some moment of the call.

use std::collections::{BTreeMap, BTreeSet};

use brainlake::{ErrorKind, Generation, Result, Stamp, Text};

use super::{Act, calls::Claim};
use crate::{
    machine::{MILLISECOND, Micros},
    model::{Model, Number, Question, Write},
};

#[derive(Clone, Debug)]
#[expect(dead_code, reason = "some arguments are only for a failure to show")]
pub(super) enum Call {
    Open,
    Write(Write),
    Ask(Question),
    AskAt(Generation, Question),
    Now,
    AsOf(Generation),
    Tag,
    Define,
    GiveUp(Generation),
    /// A persist to this folder.
    Copy(String),
    Restore(String),
    /// A flush or a close.
    Flush,
    Chore(Act),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reply {
    pub generation: Option<Generation>,
    pub rows: Vec<Vec<i64>>,
}

impl Reply {
    pub(super) fn at(generation: Option<Generation>) -> Self {
        Self { generation, rows: Vec::new() }
    }

    pub(super) fn rows(generation: Option<Generation>, rows: Vec<Vec<i64>>) -> Self {
        Self { generation, rows }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub call: Call,
    /// Numbers are handed out in order, so these two also say which calls were over before others began.
    pub number: Number,
    pub ended: Number,
    pub time: Micros,
    pub process: u64,
    pub read_only: bool,
    /// Whether storage had failed its process by then.
    pub hurt: bool,
    pub dead: bool,
    pub outcome: Result<Reply>,
}

impl Entry {
    fn generation(&self) -> Option<Generation> {
        self.outcome.as_ref().ok()?.generation
    }

    fn error(&self) -> Option<ErrorKind> {
        self.outcome.as_ref().err().map(|error| error.kind())
    }

    /// Whether nobody was told that it failed.
    fn may_have_landed(&self) -> bool {
        self.dead || matches!(self.error(), None | Some(ErrorKind::CommitUnknown))
    }
}

/// What has been seen since the power came on, and what is carried on from before.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub entries: Vec<Entry>,
    pub claims: Vec<Claim>,
    pub numbers: Number,
    /// Those of timed rows.
    pub stamps: BTreeSet<Stamp>,
    /// The furthest that anybody has asked the horizon to move.
    pub horizon: Generation,
    pub is_started: bool,
    pub is_defined: bool,
    pub tags: BTreeMap<Text, Generation>,
}

/// Which writes had to survive the power cut.
#[derive(Clone, Copy)]
pub(super) enum Promise {
    /// All, on storage that has no power cuts.
    Everything,
    /// All that any handle which can write has seen.
    Commit,
    /// Those that were flushed and, if nothing held up the syncs, those over 20 ms before this time.
    Window(Option<Micros>),
}

pub(super) struct Judge<'a> {
    pub record: &'a Record,
    pub promise: Promise,
    /// The newest generation when the power came on.
    pub start: Generation,
    pub is_new: bool,
    /// The generations that each write made.
    pub made: BTreeMap<Number, (Generation, Generation)>,
}

macro_rules! ensure {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}
pub(super) use ensure;

pub(crate) type Verdict<T = ()> = Result<T, String>;

impl Judge<'_> {
    /// Brings the model up to the newest generation.
    pub(super) fn replay(&mut self, model: &mut Model, newest: Generation) -> Verdict {
        let claims = || self.record.claims.iter().filter(|claim| claim.0 <= newest);
        while model.newest() < newest {
            let base = model.newest();
            let (_, by, stamp) =
                claims().find(|claim| claim.0 == base + 1).ok_or(format!("{base} has no heir"))?;
            let entry = self.record.entries.iter().find(|entry| entry.number == *by);
            let Some(entry @ Entry { call: Call::Write(write), .. }) = entry else {
                return Err(format!(
                    "generation {} is by call {by}, which was no write of this time",
                    base + 1
                ));
            };
            let steps = model.write(base, *by, write, *stamp).unwrap_or_default();
            ensure!(!steps.is_empty(), "a write that cannot follow generation {base} did: {entry:?}");
            model.0.extend(steps);
            let is_first = self.made.insert(*by, (base + 1, model.newest())).is_none();
            ensure!(is_first, "a write is there twice: {entry:?}");
        }
        ensure!(model.newest() == newest, "the brain ends at generation {newest}, not {}", model.newest());
        for (generation, by, stamp) in claims() {
            let step = &model.0[*generation as usize];
            let (expected, found) = ((step.by, step.stamp), (*by, *stamp));
            ensure!(
                expected == found,
                "generation {generation} has the call and stamp {found:?}, not {expected:?}"
            );
        }
        Ok(())
    }

    fn witnessed(&self, entry: &Entry) -> Option<Generation> {
        entry.outcome.as_ref().ok()?.generation.or_else(|| Some(self.made.get(&entry.number)?.1))
    }

    /// The generations that were the newest at some moment of a call.
    fn window(&self, entry: &Entry) -> std::ops::RangeInclusive<Generation> {
        let binds = |other: &&Entry| {
            other.ended < entry.number
                && (matches!(other.call, Call::Write(_)) || other.process == entry.process)
        };
        let least = self.record.entries.iter().filter(binds).filter_map(|other| self.witnessed(other));
        let most = self.made.range(..entry.ended).map(|(_, (_, last))| *last);
        least.fold(self.start, Generation::max)..=most.fold(self.start, Generation::max)
    }

    /// Whether what a call wrote or saw had to survive.
    fn is_promised(&self, entry: &Entry) -> bool {
        let flushes = |other: &Entry| {
            matches!(other.call, Call::Flush)
                && other.outcome.is_ok()
                && other.process == entry.process
                && other.number > entry.ended
        };
        match self.promise {
            Promise::Everything => true,
            _ if entry.read_only => false,
            Promise::Commit => true,
            Promise::Window(cut) => {
                let is_old = cut.is_some_and(|cut| entry.time + 20 * MILLISECOND < cut);
                is_old || self.record.entries.iter().any(flushes)
            }
        }
    }

    fn is_answer(&self, model: &Model, at: Generation, question: Question, rows: &[Vec<i64>]) -> bool {
        let expected = model.answer(at, question);
        let Question::History(_) = question else { return expected == rows };
        // A version that had ended by the horizon may be gone, and so may a removal from before it.
        let horizon = self.record.horizon;
        let old = expected.iter().take_while(|row| row[0] <= horizon);
        let may_go = old.clone().count() - usize::from(old.last().is_some_and(|row| row[1] != 0));
        expected.ends_with(rows) && expected.len() - rows.len() <= may_go
    }

    fn is_excused(&self, entry: &Entry, kind: ErrorKind) -> bool {
        let is_started = |other: &Entry| {
            matches!(other.call, Call::Open) && other.outcome.is_ok() && other.ended < entry.number
        };
        let is_rival = |other: &Entry| {
            matches!(other.call, Call::Copy(_))
                && other.process == entry.process
                && other.number < entry.number
                && entry.number < other.ended
        };
        match (kind, &entry.call) {
            _ if entry.dead => true,
            (ErrorKind::Storage | ErrorKind::CommitUnknown, _) => entry.hurt,
            (ErrorKind::StoreNotFound, Call::Open) => {
                entry.read_only && self.is_new && !self.record.entries.iter().any(is_started)
            }
            (
                ErrorKind::GenerationCompacted,
                Call::AskAt(at, _) | Call::AsOf(at) | Call::Write(Write::Revert(at)),
            ) => *at < self.record.horizon,
            // These read generations of their own choosing.
            (
                ErrorKind::GenerationCompacted,
                Call::GiveUp(_)
                | Call::Write(Write::LoadTimed(_, true))
                | Call::Ask(Question::File | Question::Total),
            ) => self.record.horizon > 0,
            (ErrorKind::CeremonyInProgress, Call::Copy(_)) => self.record.entries.iter().any(is_rival),
            _ => false,
        }
    }

    pub(super) fn check(&self, model: &Model, entry: &Entry) -> Verdict {
        let (window, reported) = (self.window(entry), entry.generation());
        if let Some(&(first, last)) = self.made.get(&entry.number) {
            ensure!(entry.may_have_landed(), "a refused write is there: {entry:?}");
            ensure!(reported.is_none_or(|at| at == last), "it made generation {last}: {entry:?}");
            let began = *window.start();
            ensure!(first > began, "it made generation {first}, though it began after {began}: {entry:?}");
        }
        if entry.error().is_some_and(|kind| self.is_excused(entry, kind)) {
            return Ok(());
        }
        let explains = |at: Generation| match (&entry.call, &entry.outcome) {
            _ if reported.is_some_and(|reported| reported != at) => false,
            (Call::Write(_), Ok(_)) if self.made.contains_key(&entry.number) => true,
            (Call::Write(write), _) => {
                let outcome = model.write(at, entry.number, write, 0).map(|steps| steps.len());
                outcome == entry.error().map_or(Ok(0), Err)
            }
            (Call::Ask(question) | Call::AskAt(_, question), Ok(reply)) => {
                self.is_answer(model, at, *question, &reply.rows)
            }
            (_, outcome) => outcome.is_ok(),
        };
        let mut candidates = match entry.call {
            Call::Write(_) | Call::Ask(_) | Call::Now | Call::Tag | Call::Copy(_) => window.clone(),
            _ => 0..=model.newest(),
        };
        let may_be_lost = !self.is_promised(entry)
            && reported.is_none_or(|at| at > model.newest())
            && (entry.outcome.is_ok() || matches!(entry.call, Call::Write(_)))
            && entry.error().is_none_or(|kind| crate::model::REFUSALS.contains(&kind));
        ensure!(
            may_be_lost || candidates.any(|at| at <= model.newest() && explains(at)),
            "no generation in {window:?} of the {} that there are explains {entry:?}",
            model.newest()
        );
        Ok(())
    }

    /// Checks the tags that the brain has, which are named for their calls.
    pub(super) fn check_tags(&self, mut tags: BTreeMap<Text, Generation>, horizon: Generation) -> Verdict {
        ensure!(tags.values().all(|at| *at >= horizon), "the horizon {horizon} has passed one of {tags:?}");
        for entry in self.record.entries.iter().filter(|entry| matches!(entry.call, Call::Tag)) {
            let found = tags.remove(&*entry.number.to_string());
            let is_right = match entry.generation() {
                None => found.is_none() || entry.may_have_landed(),
                reported => found == reported,
            };
            ensure!(is_right, "the tag names {found:?} after {entry:?}");
        }
        ensure!(tags == self.record.tags, "the old tags are {tags:?}, not {:?}", self.record.tags);
        Ok(())
    }
}
