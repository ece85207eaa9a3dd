//! Working state: the versions that were written `latest-only`.
//!
//! One is seen only from the present: by a read of the newest generation, or by a view that was taken
//! then. Upkeep `shed`s those that have ended, unless one of this process's `views` needs them, and
//! leaves a *placeholder* for each run. So an id is known to have been working state at a generation
//! whether or not its content is still there, and no answer about the past depends on upkeep.

mod shed;
mod views;

use std::sync::Arc;

use brainlake_sql::{Error, ErrorKind, Generation, RecordKind, Result, Stamp, Tiers, Version, system};
pub(crate) use shed::Share;
pub use views::Keeping;
pub(crate) use views::Viewed;

use crate::{
    columns::{Layout, slot},
    scan::{Scan, Span, Working},
    snapshot::{Located, Snapshot},
};

/// The `system.retention` of a placeholder.
pub(crate) const DROPPED: &str = "dropped";

/// How a snapshot's generation stands to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    Newest,
    /// It was the newest when the reader took it.
    Kept,
    Past,
}

/// What a stored version is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Life {
    #[default]
    Recorded,
    Working,
    Placeholder,
}

impl Life {
    pub(crate) fn of(retention: Option<&str>) -> Self {
        match retention {
            None => Self::Recorded,
            Some(DROPPED) => Self::Placeholder,
            Some(_) => Self::Working,
        }
    }
}

/// The end of a version that working state followed: its own birth, then the other's birth and stamp.
pub type Gap = (Generation, (Generation, Stamp));

fn no_history(message: String, help: &str, id: &str, generation: Generation) -> Error {
    Error::new(ErrorKind::WorkingStateHasNoHistory, message, help)
        .with("id", id)
        .with("generation", generation)
}

impl Snapshot {
    /// Whether the brain has ever had a latest-only version. Nothing here costs anything until it has.
    #[inline]
    pub fn has_working(&self) -> bool {
        self.shelf.working
    }

    /// The same generation, for a reader that takes it as past.
    pub fn past(self) -> Self {
        Self { sight: Sight::Past, ..self }
    }

    /// Whether the working state of a generation is part of this snapshot.
    pub fn sees_working(&self, generation: Generation) -> bool {
        self.sight != Sight::Past && generation == self.generation
    }

    /// The newest snapshot, for a reader that has kept a generation since it was the newest.
    #[inline]
    pub(crate) fn kept_at(self, generation: Generation) -> Self {
        let sight = if generation < self.generation { Sight::Kept } else { self.sight };
        Self { sight, ..self.at(generation) }
    }

    pub(crate) fn dropped(&self, id: &str) -> Error {
        let generation = self.generation;
        let message = format!("the latest-only version that {id:?} had at generation {generation} is gone");
        let help = "read the newest generation, or hold a now() View in the process that writes";
        no_history(message, help, id, generation)
    }

    /// Refuses a version that is working state, unless this snapshot has it.
    pub(crate) fn check_seen(&self, version: &Version) -> Result<()> {
        let (id, generation) = (&version.id, self.generation);
        match Life::of(version.text(system::RETENTION)) {
            Life::Recorded => Ok(()),
            _ if self.sight == Sight::Past => {
                let message = format!("{id:?} was latest-only at generation {generation}, so it has no past");
                let help = "read it from the brain itself, or write it with retention=\"history\"";
                Err(no_history(message, help, id, generation))
            }
            Life::Placeholder => Err(self.dropped(id)),
            Life::Working => Ok(()),
        }
    }

    /// Where the working state lies that had ended by a generation, still has its content, and is
    /// needed by no view.
    pub(crate) fn spent(&self, viewed: &Viewed, by: Generation) -> Result<Vec<Located>> {
        let scan =
            Scan::of_tiers(self, RecordKind::Entity, Span::ended_by(by).with(Working::Only), Tiers::ALL)?;
        let reads =
            |layout: &Layout| layout.slots_of(system::RETENTION).chain([slot::BORN, slot::UNTIL]).collect();
        let pages = scan.prepare(reads)?.map(|page, rows| {
            let (born, until, retention) =
                (page.column(slot::BORN)?.ints(), page.ends_by_row()?, page.retention()?);
            let is_spent = |row: &usize| {
                Life::of(retention.and_then(|column| column.text(*row))) == Life::Working
                    && until[*row] <= viewed.next(born[*row])
            };
            let place = |row| Located::new(page.id.run, page.start() + row);
            Ok(rows.iter().filter(is_spent).map(place).collect::<Vec<_>>())
        })?;
        Ok(pages.concat())
    }

    /// The places that hold working state, out of some entities', and what each holds.
    fn working_among(&self, places: &[Option<Located>]) -> Result<Vec<(usize, Life)>> {
        if !self.has_working() {
            return Ok(Vec::new());
        }
        let lives = self.cells(
            RecordKind::Entity,
            places,
            |layout| layout.slots_of(system::RETENTION).collect(),
            |page, rows| {
                let retention = page.retention()?;
                Ok(rows.map(|row| Life::of(retention.and_then(|column| column.text(row)))).collect())
            },
        )?;
        Ok(lives.into_iter().enumerate().filter(|(_, life)| *life != Life::Recorded).collect())
    }

    /// Forgets the working state among some entities' versions, each of which was found as of its own
    /// generation, unless that is the present.
    pub fn hide_working(&self, places: &mut [Option<Located>], generations: &[Generation]) -> Result<()> {
        for (at, life) in self.working_among(places)? {
            match places[at].take().filter(|_| self.sees_working(generations[at])) {
                Some(place) if life == Life::Placeholder => {
                    return Err(self.dropped(&self.fetch(RecordKind::Entity, &[place], None)?.version(0)?.id));
                }
                seen => places[at] = seen,
            }
        }
        Ok(())
    }

    /// Refuses to build on working state that has ended. `wanted` gives the id and the generation by
    /// which each place was found.
    pub fn check_buildable<'a>(
        &self,
        places: &[Option<Located>],
        wanted: impl Fn(usize) -> (&'a str, Generation),
    ) -> Result<()> {
        for (at, _) in self.working_among(places)? {
            let (id, generation) = wanted(at);
            if self.locate(RecordKind::Entity, id, self.generation)? != places[at] {
                let message =
                    format!("a row would correct {id:?} at generation {generation}, when it was latest-only");
                return Err(no_history(
                    message,
                    "leave the row out, or give it a later time",
                    id,
                    generation,
                ));
            }
        }
        Ok(())
    }

    /// The newest `limit` versions of an id on the line that were born in `(since, until]`, oldest first,
    /// without working state.
    pub fn history(
        &self,
        kind: RecordKind,
        id: &str,
        window: (Generation, Generation),
        limit: usize,
    ) -> Result<Vec<Arc<Version>>> {
        self.history_with_gaps(kind, id, window, limit).map(|(versions, _)| versions)
    }

    /// The same, and where working state follows one of them within the window.
    #[inline]
    pub fn history_with_gaps(
        &self,
        kind: RecordKind,
        id: &str,
        window: (Generation, Generation),
        limit: usize,
    ) -> Result<(Vec<Arc<Version>>, Vec<Gap>)> {
        let mut versions = self.stored_history(kind, id, window, limit)?;
        if !self.has_working() || !versions.iter().any(|version| version.is_latest_only()) {
            return Ok((versions, Vec::new()));
        }
        if versions.len() == limit {
            versions = self.stored_history(kind, id, window, usize::MAX)?;
        }
        let gaps = versions.windows(2).filter(|pair| !pair[0].is_latest_only() && pair[1].is_latest_only());
        let gaps = gaps.map(|pair| (pair[0].born, (pair[1].born, pair[1].updated_at))).collect();
        versions.retain(|version| !version.is_latest_only());
        versions.drain(..versions.len().saturating_sub(limit));
        Ok((versions, gaps))
    }
}
