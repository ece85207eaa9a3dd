//! The orphan-id ceremony: entries of the touch index that their segment does not bear out.
//!
//! An index is written with its segment and neither changes, so no write can orphan an entry, and
//! none need be held back. What this finds is an index that was wrong before it was checksummed.

use std::{collections::HashSet, sync::Arc};

use brainlake_sql::{Error, ErrorKind, Generation, RecordKind, Result, Stamp};
use serde::{Deserialize, Serialize};

use super::{Audit, Family, file_of};
use crate::{
    runtime::{Task, Unit},
    snapshot::Snapshot,
    store::Store,
};

/// What the ceremony counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OrphanCensus {
    /// The index's entries: one for each version in a segment.
    pub scanned: usize,
    /// Those that point at no such version.
    pub retractable: usize,
}

/// One run of the ceremony.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrphanReceipt {
    /// False for a dry run.
    pub apply: bool,
    /// The newest generation when it began.
    pub generation: Generation,
    /// When it began.
    pub started_at: Stamp,
    /// None while it runs.
    pub finished_at: Option<Stamp>,
    /// What it counted.
    pub census: OrphanCensus,
    /// How many entries it took out.
    pub retracted: usize,
    /// Whether this handle is still at it.
    pub running: bool,
}

/// Gives the count, and the files that hold orphans.
fn census(snapshot: &Snapshot) -> Result<(OrphanCensus, HashSet<String>)> {
    let segments =
        || RecordKind::ALL.into_iter().flat_map(|kind| snapshot.segments(kind)).map(|found| found.1);
    let total = segments().map(|segment| segment.rows() as u64).sum();
    let task = Task::begin("Checking ids", Unit::Rows, Some(total));
    let (mut census, mut wrong) = (OrphanCensus::default(), HashSet::new());
    for segment in segments() {
        let (index, orphans) = (&segment.touch.0.entry, segment.orphans()?);
        census.scanned += index.rows;
        census.retractable += orphans;
        wrong.extend((orphans > 0).then(|| index.path.clone()));
        task.advance(segment.rows() as u64);
    }
    Ok((census, wrong))
}

fn is_touch(path: &str) -> bool {
    Family::of(path) == Some(Family::Metadata)
}

impl Store {
    /// Counts the orphans and, with `apply`, rebuilds the files that hold any. It stores its receipt.
    pub fn retract_orphans(
        self: &Arc<Self>,
        apply: bool,
        clock: impl Fn() -> Result<Stamp>,
    ) -> Result<OrphanReceipt> {
        self.check_writable().map_err(|error| match error.kind() {
            ErrorKind::ReadOnly => Error::new(ErrorKind::CeremonyReadOnly, error.message(), error.help())
                .within("even a dry run stores its receipt"),
            _ => error,
        })?;
        let Some(_alone) = self.care.retracting.try_lock() else {
            let (message, help) = ("this handle is checking its ids already", "wait for that to end");
            return Err(Error::new(ErrorKind::CeremonyInProgress, message, help).transient());
        };
        let outcome = self.care.until_closed(|| {
            let mut receipt = OrphanReceipt {
                apply,
                generation: self.confirm().map(|()| self.state.read().generation)?,
                started_at: clock()?,
                finished_at: None,
                census: OrphanCensus::default(),
                retracted: 0,
                running: true,
            };
            *self.care.running.lock() = Some(receipt.clone());
            self.survey()?.damage(is_touch).first().map_or(Ok(()), |error| Err(Error::clone(error)))?;
            let (found, wrong) = self.read(None, census)?;
            if apply && !wrong.is_empty() {
                self.rebuild(&|path| wrong.contains(path))?;
                receipt.retracted = found.retractable.saturating_sub(self.read(None, census)?.0.retractable);
            }
            let receipt =
                OrphanReceipt { finished_at: Some(clock()?), census: found, running: false, ..receipt };
            self.store_audit(&Audit::Orphans(receipt.clone())).map(|()| receipt)
        });
        *self.care.running.lock() = None;
        outcome.map_err(|error| match error.kind() {
            ErrorKind::StoreUnreadable if is_touch(file_of(&error)) => {
                Error::new(ErrorKind::CeremonyUnavailable, error.message(), error.help())
                    .with("file", file_of(&error))
            }
            _ => error,
        })
    }

    /// The run that this handle has in hand, or else the last that any handle finished.
    pub fn orphans_status(&self) -> Result<Option<OrphanReceipt>> {
        let running = self.generation().map(|_| self.care.running.lock().clone())?;
        Ok(running.or_else(|| self.state.read().shelf.declared.audits.orphans.clone()))
    }
}
