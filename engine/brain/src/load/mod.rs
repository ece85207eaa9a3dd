//! Bulk loads, which write layers directly and commit them with one log record.
//!
//! The `source` is read first, with no lock held, into the `spool`. That hands it back in pieces
//! that fit in memory, each with all the rows of its ids. Every piece is `resolve`d against the
//! brain, which tells which milliseconds become generations, and is then written as a layer.

mod merge;
mod resolve;
mod rows;
mod spool;

use std::collections::BTreeSet;

use brainlake_sql::{
    Arguments, Catalogue, Error, Generation, Input, Map, RecordKind, Result, Stamp, Text, Tiers, Traits,
    Visibility, system, time,
};
use brainlake_store::{
    Draft, Ledger, Located, Snapshot, Turn, Versions,
    columns::{Block, Column, slot},
    runtime,
    scan::{Output, ScanExec},
};
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use resolve::{Resolved, Resolver};
use rows::Intake;
use spool::Spool;

use crate::{
    Brain, Point, Reading, Select, Source, SourceOptions,
    write::{Overlay, Txn, check_name, settle},
};

/// The arguments of [`Brain::load`].
#[derive(Clone, Debug, Default)]
pub struct Load {
    /// The column of ids. Without one, each row gets a minted id.
    pub id: Option<Text>,
    /// Put before each id.
    pub id_prefix: String,
    /// The type of every row. By default `thing`.
    pub type_: Option<Text>,
    /// The column of types.
    pub type_column: Option<Text>,
    /// The columns that become metadata. By default, all that have no other role.
    pub columns: Option<Vec<Text>>,
    /// The column that becomes `data`.
    pub text: Option<Text>,
    /// The column that says when each row was observed. Each millisecond becomes a generation.
    pub time: Option<Text>,
    /// The zone of naive times. By default UTC.
    pub timezone: Option<time::Tz>,
    /// The column that is true where a row removes its id.
    pub removed: Option<Text>,
    /// The stamp of a load without `time`. By default, now.
    pub at: Option<Stamp>,
    /// Also removes the entities of the source's types that it lacks.
    pub snapshot: bool,
    /// Lets a snapshot be empty.
    pub allow_empty: bool,
    /// Makes a null cell leave its key alone, where it would drop it.
    pub keep_nulls: bool,
    /// Takes the last of different rows for one id and time, where they would be refused.
    pub last_duplicate: bool,
    /// The `meta` of each generation.
    pub meta: Option<Map>,
    /// How the source is spelled and reached.
    pub source: SourceOptions,
}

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
    /// The newest generation afterwards.
    pub generation: Generation,
}

impl Load {
    /// Takes the arguments of the same names, with `nulls` and `duplicates` as words.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            id: given.text("id")?,
            id_prefix: given.text("id_prefix")?.unwrap_or_default().to_string(),
            type_: given.text("type")?,
            type_column: given.text("type_column")?,
            columns: given.texts("columns")?,
            text: given.text("text")?,
            time: given.text("time")?,
            timezone: given.text("timezone")?.map(|zone| time::zone(&zone)).transpose()?,
            removed: given.text("removed")?,
            at: given.value("at").map(|at| Point::instant(&at)).transpose()?,
            snapshot: given.flag("snapshot")?,
            allow_empty: given.flag("allow_empty")?,
            keep_nulls: given.choice("nulls", &[("clear", false), ("keep", true)])?.unwrap_or(false),
            last_duplicate: given.choice("duplicates", &[("error", false), ("last", true)])?.unwrap_or(false),
            meta: given.dict("meta")?,
            source: SourceOptions::parse(given)?,
        })
    }

    /// What this load wants of its source.
    pub fn reading(&self) -> Reading {
        Reading {
            options: self.source.clone(),
            texts: [&self.id, &self.type_column, &self.text].into_iter().flatten().cloned().collect(),
            time: self.time.clone(),
            removed: self.removed.clone(),
            columns: self.columns.clone(),
            timezone: self.timezone,
            type_: self.type_column.is_none().then(|| self.type_.clone().unwrap_or_else(|| "thing".into())),
        }
    }

    fn check(&mut self, now: Stamp) -> Result<()> {
        let refusals = [
            (
                self.id.is_none() && (self.snapshot || self.time.is_some() || self.removed.is_some()),
                "snapshot, time and removed need id",
                "name the column of ids",
            ),
            (
                self.snapshot && self.time.is_some(),
                "a snapshot cannot have a time column",
                "stamp the whole snapshot with at",
            ),
            (
                self.at.is_some() && self.time.is_some(),
                "at and time cannot both be given",
                "use time for a stamp on each row, or at for one on all",
            ),
            (
                self.type_.as_deref().is_some_and(|type_| type_ != "thing") && self.type_column.is_some(),
                "type and type_column cannot both be given",
                "leave one out",
            ),
            (
                self.allow_empty && !self.snapshot,
                "allow_empty applies only to a snapshot",
                "leave it out, or add snapshot=True",
            ),
        ];
        if let Some((_, message, help)) = refusals.into_iter().find(|refusal| refusal.0) {
            return Err(Error::argument(message, help));
        }
        self.type_.as_deref().map_or(Ok(()), |type_| check_name("type", type_))?;
        self.at.map_or(Ok(()), |at| rows::check_past(at, now))?;
        self.meta.as_mut().map_or(Ok(()), settle)
    }
}

/// What resolving the pieces has found.
#[derive(Default)]
struct Findings {
    report: LoadReport,
    late: u64,
    /// The milliseconds that write, in order.
    stamps: Vec<Stamp>,
    removals: Vec<(Stamp, Text)>,
    /// Where the ids that the source has lay before.
    known: Vec<Located>,
}

impl Brain {
    /// Loads rows as entities, atomically. A known id is merged, and rows with a `time` are applied
    /// in time order. Rows with something to write before the newest stamp are refused.
    pub fn load(&self, source: Source, mut load: Load) -> Result<LoadReport> {
        self.store().check_writable()?;
        let now = self.stamp()?;
        load.check(now)?;
        let (mut intake, mut spool) = (Intake::new(&load, now), Spool::new(self.store().layer_budget()));
        source.read(self, &load.reading(), &mut |chunk| spool.push(intake.chunk(chunk)?))?;
        intake.check_dicts()?;
        if load.snapshot && intake.rows == 0 && !load.allow_empty {
            return Err(Error::data(
                "the snapshot is empty, and would remove every entity of its type",
                "pass allow_empty=True if that is meant",
            ));
        }
        spool.finish()?;
        self.store().write_bulk(|turn| self.attempt_load(turn, &load, &intake, &spool))
    }

    fn attempt_load(
        &self,
        turn: &mut Turn<'_>,
        load: &Load,
        intake: &Intake<'_>,
        spool: &Spool,
    ) -> Result<Option<LoadReport>> {
        let (base, newest) = turn.stamped_snapshot();
        let resolver =
            Resolver { base: &base, load, newest, stamp: load.at.map_or_else(|| self.stamp(), Ok)? };
        let mut findings = Findings::default();
        let kept = findings.survey(&resolver, spool)?;
        let mut leftovers = Spool::new(self.store().layer_budget());
        if load.snapshot {
            self.find_leftovers(&resolver, &intake.types, &mut findings.known, &mut leftovers)?;
        }
        let kept_leftovers = findings.survey(&resolver, &leftovers)?;
        if let Some(newest) = resolver.newest.filter(|_| findings.late > 0) {
            let message = format!(
                "{} late: a load cannot write before the newest commit, at {}",
                if findings.late == 1 { "1 row is".into() } else { format!("{} rows are", findings.late) },
                time::iso(newest * 1000)
            );
            return Err(Error::data(
                message,
                "load in time order, or load all the rows together into a new brain",
            )
            .with("late", findings.late as i64));
        }

        let Findings { report, stamps, mut removals, .. } = findings;
        let report = LoadReport { generation: base.generation() + stamps.len() as i64, ..report };
        let (mut tally, mut fields) = (Ledger::default(), Catalogue::default());
        let first = report.generation.min(base.generation() + 1);
        for (name, type_) in intake
            .declared
            .iter()
            .filter(|_| intake.rows > 0)
            .flat_map(|name| intake.types.iter().map(move |type_| (name, type_)))
        {
            fields.observe(
                RecordKind::Entity,
                name,
                type_,
                (Visibility::Public, base.generation() + 1, Traits::default()),
            );
        }
        if stamps.is_empty() && base.catalogue().includes(&fields) {
            return Ok(Some(report));
        }
        if !turn.fold_tail()? {
            return Ok(None);
        }

        // The first layer carries the time index of them all.
        let meta = load
            .meta
            .as_ref()
            .map_or(Column::Absent(stamps.len()), |meta| Column::repeat(&meta.to_tagged(), stamps.len()));
        let mut commits = Some((Column::Int(stamps.clone().into()), meta));
        let mut staged = Vec::new();
        let mut stage = |entities, relations| {
            let (stamps, meta) = commits.take().unwrap_or((Column::Absent(0), Column::Absent(0)));
            turn.stage(Draft { entities, relations, through: report.generation, stamps, meta })
                .map(|layer| staged.push(layer))
        };
        for (spool, mut kept) in [(spool, kept), (&leftovers, kept_leftovers)] {
            for piece in 0..spool.pieces() {
                let resolved = kept.take().map_or_else(|| resolver.resolve(spool.piece(piece)?), Ok)?;
                if let Some(versions) = resolved.into_versions(first, &stamps, &mut tally, &mut fields)? {
                    stage(Some(versions), None)?;
                }
            }
        }
        if let Some(relations) = cascade(&base, &stamps, &mut removals, &mut tally)? {
            stage(None, Some(relations))?;
        }
        Ok(turn
            .commit_load(base.generation(), staged, stamps.last().copied(), tally, fields)?
            .then_some(report))
    }

    /// Spools a removal for each live entity of some types that the source did not name.
    fn find_leftovers(
        &self,
        resolver: &Resolver<'_>,
        types: &BTreeSet<Text>,
        known: &mut [Located],
        spool: &mut Spool,
    ) -> Result<()> {
        known.sort_unstable();
        let snapshot = resolver.base.clone().at(resolver.generation()?);
        let select = Select {
            type_: Some(types.iter().cloned().collect()),
            tiers: Tiers { internal: true, system: false },
            ..Select::default()
        };
        let catalogue = snapshot.catalogue();
        let mut question = select.bind(&snapshot, &catalogue, RecordKind::Entity)?;
        let columns = [(system::ID, Input::Id), ("place", Input::Locator)]
            .map(|(name, input)| (input.field(name), question.binder.inputs.add(name, input)));
        let mut batches = ScanExec::new(question.scan(), Output::Rows { columns: columns.into(), top: None })
            .execute(0, self.store().context()?)?;
        while let Some(batch) = runtime::block_on(batches.try_next())? {
            let places =
                arrow::array::AsArray::as_primitive::<arrow::datatypes::UInt64Type>(batch.column(1)).values();
            let rows: Vec<u32> = (0..places.len() as u32)
                .filter(|row| known.binary_search(&Located(places[*row as usize])).is_err())
                .collect();
            let fixed = [
                (slot::ID, Column::from_array(batch.column(0)).gather(&rows)?),
                (rows::REMOVES, Column::Bool(vec![true; rows.len()].into())),
            ];
            spool.push(Block::assemble(rows.len(), fixed, Default::default()))?;
        }
        spool.finish()
    }
}

impl Findings {
    /// Resolves every piece. A lone piece is given back, to save resolving it again.
    fn survey(&mut self, resolver: &Resolver<'_>, spool: &Spool) -> Result<Option<Resolved>> {
        let mut kept = None;
        for piece in 0..spool.pieces() {
            let resolved = resolver.resolve(spool.piece(piece)?)?;
            resolved.report_to(self, resolver)?;
            kept = Some(resolved).filter(|_| spool.pieces() == 1);
        }
        Ok(kept)
    }
}

/// Removes each relation with the first of its ends to go.
fn cascade(
    base: &Snapshot,
    stamps: &[Stamp],
    removals: &mut [(Stamp, Text)],
    tally: &mut Ledger,
) -> Result<Option<Versions>> {
    removals.sort_unstable();
    let nothing = Overlay::default();
    let mut txn = Txn::new(base, &nothing, (0, 0));
    for (stamp, id) in removals.iter() {
        txn.at = (base.generation() + 1 + stamps.partition_point(|other| other < stamp) as i64, *stamp);
        txn.cascade(id)?;
    }
    let facts = txn.finish(tally);
    (!facts.is_empty()).then(|| Versions::from_facts(&facts)).transpose()
}
