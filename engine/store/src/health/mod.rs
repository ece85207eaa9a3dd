//! Whether a brain is whole, and the operator's doors for when it is not.
//!
//! The manifest is the ledger: it names every file in use, with its size. A `survey` subtracts from
//! it what storage lists, and adds the damage that reads have met. The `checks` grade that, and
//! `debt` counts it. Only a repair and the `orphans` ceremony walk the data.

mod checks;
mod debt;
mod family;
mod orphans;
mod repair;
mod serving;
mod survey;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use brainlake_sql::{Error, ErrorKind, Result};
pub use checks::{Check, Heal, Health, Status};
pub use debt::{
    HistoryCounters, HistoryDebt, IndexDebt, IndexVerify, MaintenanceDebt, MetadataDebt, StoreFacts,
    TimeIndexStatus, TouchIndexStatus,
};
pub use family::Family;
pub use orphans::{OrphanCensus, OrphanReceipt};
use parking_lot::Mutex;
pub use repair::{RelationDuplicates, Repair, RepairReport};
use serde::{Deserialize, Serialize};
pub use serving::Serving;

use crate::{
    layer,
    parquet::FileEntry,
    runtime::interrupt::{self, Stop},
    storage::Files,
    store::Store,
};

/// What the last walks found, which is kept with the brain's declarations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Audits {
    orphans: Option<OrphanReceipt>,
    duplicates: Option<RelationDuplicates>,
}

/// What one walk found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audit {
    Orphans(OrphanReceipt),
    Duplicates(RelationDuplicates),
}

impl Audits {
    pub(crate) fn apply(&mut self, audit: Audit) {
        match audit {
            Audit::Orphans(receipt) => self.orphans = Some(receipt),
            Audit::Duplicates(count) => self.duplicates = Some(count),
        }
    }
}

/// A handle's use of the touch index.
#[derive(Default)]
pub(crate) struct Counters {
    pub blocks_read: AtomicU64,
    pub versions_read: AtomicUsize,
    blocks_written: AtomicUsize,
}

/// How many pages of the touch index a file has.
fn touch_blocks(file: &FileEntry) -> usize {
    if Family::of(&file.path) == Some(Family::Metadata) {
        file.rows.div_ceil(layer::INDEX_PAGE_ROWS)
    } else {
        0
    }
}

impl Files {
    pub(crate) fn count_written<'a>(&self, files: impl Iterator<Item = &'a FileEntry>) {
        self.counters.blocks_written.fetch_add(files.map(touch_blocks).sum(), Relaxed);
    }
}

/// What a handle has under way, and remembers between checks.
#[derive(Default)]
pub(crate) struct Care {
    closing: Stop,
    repairing: Mutex<()>,
    retracting: Mutex<()>,
    /// The ceremony in hand.
    running: Mutex<Option<OrphanReceipt>>,
    /// How the log and the manifests looked when they were last found whole.
    pub replayed: Mutex<Option<survey::Appearance>>,
}

impl Care {
    /// Stops any repair or ceremony, and waits until it has deleted what it left unfinished.
    pub(crate) fn stop(&self) {
        self.closing.set();
        for work in [&self.repairing, &self.retracting] {
            drop(interrupt::lock(work));
        }
    }

    /// Runs work that closing the handle stops.
    fn until_closed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.closing.govern(work).map_err(|error| match error.kind() {
            ErrorKind::Interrupted | ErrorKind::Closed if self.closing.is_set() => Error::new(
                ErrorKind::RepairStopped,
                "the brain was closed",
                "open it and call again; what was finished is kept",
            ),
            _ => error,
        })
    }
}

impl Store {
    /// Reads the log to its end, whatever `max_staleness` allows.
    fn confirm(&self) -> Result<()> {
        let log = self.log()?;
        if self.sealed { Ok(()) } else { self.follow(&*log, false) }
    }

    fn store_audit(self: &std::sync::Arc<Self>, audit: &Audit) -> Result<()> {
        self.declare(|_| {
            interrupt::check_now().map(|()| (Some(crate::Declaration::Audit(audit.clone())), ()))
        })
    }
}

/// Gives nothing where work met a damaged file, which the next survey will name.
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::StoreUnreadable => Ok(None),
        other => other.map(Some),
    }
}

/// The file that a refusal is about.
pub(crate) fn file_of(error: &Error) -> &str {
    error.fact("file").and_then(brainlake_sql::Value::as_str).unwrap_or_default()
}
