//! Bulk writes, which make layers directly and commit them with one log record.
//!
//! A load's sources are read first, with no lock held. Their `rows` go to a `spool`, which hands them
//! back in pieces that fit in memory, each with all the rows of its ids. A piece is `sift`ed, `merge`d
//! with what is stored and `track`ed to versions. The `plan` goes through all the pieces to learn
//! which milliseconds become generations, and then writes each as a layer.
//!
//! Late rows change the `course`: the load then builds on an earlier generation, and the `stored`
//! versions that followed it join the spool, to be written again among the new ones.

mod course;
mod import;
pub(crate) mod keys;
mod lives;
mod merge;
mod options;
mod plan;
mod relations;
mod revert;
mod rows;
mod sift;
mod spool;
mod steps;
mod stored;
mod track;
mod vectors;

use brainlake_sql::{Error, Generation, RecordKind, Result};
use brainlake_store::runtime::{Task, Unit, check};
pub use import::{IfDifferent, Import};
pub use options::{Load, LoadEnds, Loading};
use plan::{Input, Plan};
use rows::Intake;
pub(crate) use rows::{NUMBER, no_column};
use spool::Spool;
use vectors::Vectors;

use crate::{Brain, Source};

/// What a load did, in rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoadReport {
    /// Rows that added an id.
    pub added: u64,
    /// Rows that wrote a new version of one.
    pub updated: u64,
    /// Rows that removed one, and a snapshot's removals.
    pub removed: u64,
    /// Rows that wrote nothing.
    pub unchanged: u64,
    /// Rows of relations that were left out for lack of an end, and records that an import skipped.
    pub skipped: u64,
    /// The newest generation afterwards.
    pub generation: Generation,
}

/// Says which source an error is about, if there are several.
fn in_source(error: Error, source: usize, sources: usize) -> Error {
    if sources == 1 {
        error
    } else {
        error.within(format_args!("source {source}")).with("source", source as i64)
    }
}

/// Refuses a snapshot that would remove what it was not meant to.
fn check_snapshot(source: usize, intakes: &[Intake<'_>], loads: &[Load]) -> Result<()> {
    let (own, load) = (&intakes[source], &loads[source]);
    if own.rows == 0 && !load.allow_empty {
        return Err(Error::data(
            format!("the snapshot is empty, and would remove every {} of its type", load.kind().name()),
            "pass allow_empty=True if that is meant",
        ));
    }
    let others = (0..loads.len()).filter(|other| *other != source && loads[*other].kind() == load.kind());
    match others.flat_map(|other| own.types.intersection(&intakes[other].types)).next() {
        Some(type_) => Err(Error::argument(
            format!("a snapshot says all that there is of the type {type_:?}, and another source has it too"),
            "load the two one after the other",
        )),
        None => Ok(()),
    }
}

impl Brain {
    /// A dry run needs only a brain that is open.
    fn check_loadable(&self, dry_run: bool) -> Result<()> {
        if dry_run { self.generation().map(drop) } else { self.store().check_writable() }
    }

    /// Loads one source, and refuses late rows. See [`Brain::load_many`].
    pub fn load(&self, source: Source, load: Load) -> Result<LoadReport> {
        self.load_many(vec![(source, load)], Loading::default())
    }

    /// Loads rows as entities and relations, atomically. A known one is merged. The rows of all the
    /// sources are applied in time order, and within a millisecond entities come first.
    pub fn load_many(&self, sources: Vec<(Source, Load)>, mut loading: Loading) -> Result<LoadReport> {
        self.check_loadable(loading.dry_run)?;
        let ((sources, loads), now): ((Vec<_>, Vec<_>), _) = (sources.into_iter().unzip(), self.stamp()?);
        let within = |source: usize| {
            let count = loads.len();
            move |error| in_source(error, source, count)
        };
        loading.check()?;
        loads.iter().zip(0..).try_for_each(|(load, at)| load.check(&loading, now).map_err(within(at)))?;
        let mut spools = RecordKind::ALL.map(|kind| Spool::new(kind, self.store().layer_budget()));
        let (mut intakes, mut vectors) = (Vec::new(), Vectors::new(self, &loads, loading.dry_run)?);
        let has_rules = self.store().may_have_rules()?;
        for (at, (source, load)) in sources.into_iter().zip(&loads).enumerate() {
            let (mut intake, spool) =
                (Intake::new(load, at, now, has_rules), &mut spools[load.kind() as usize]);
            let task = Task::begin("Reading", Unit::Rows, None);
            let read = source.read(self, &load.reading(), &mut |chunk| {
                let block = vectors.chunk(load, &mut intake, chunk)?;
                task.advance(block.len() as u64);
                spool.push(block).and_then(|()| check())
            });
            read.and_then(|()| intake.check_dicts()).map_err(within(at))?;
            intakes.push(intake);
        }
        let mut snapshots = (0..loads.len()).filter(|at| loads[*at].snapshot);
        snapshots.try_for_each(|at| check_snapshot(at, &intakes, &loads).map_err(within(at)))?;
        spools.iter_mut().try_for_each(Spool::finish)?;

        let input = Input { loads: &loads, intakes: &intakes, spools, vectors: vectors.spool, loading };
        if input.loading.dry_run {
            return self.read(|base| {
                let newest = (base.generation() > 0).then(|| base.commit(base.generation())).transpose()?;
                Ok(Plan::new(self, base, newest.map(|commit| commit.timestamp), &input)?.report())
            });
        }
        self.store().write_bulk(|turn| {
            let (base, newest) = turn.stamped_snapshot();
            Plan::new(self, &base, newest, &input)?.commit(turn)
        })
    }
}
