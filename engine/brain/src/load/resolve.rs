//! What one piece of a load writes: its duplicates, its rows that are there already or are late,
//! and the version that each other row makes.

use std::sync::Arc;

use arrow::array::{Array, StringArray, UInt32Array};
use brainlake_sql::{Catalogue, Change, Error, Generation, RecordKind, Result, Stamp, time};
use brainlake_store::{
    Ledger, Located, Snapshot, Versions,
    columns::{Block, Column, NONE, slot},
    runtime,
};

use super::{
    Findings, Load, LoadReport,
    merge::Merged,
    rows::{REMOVES, TIME},
};

pub(super) struct Resolver<'a> {
    pub base: &'a Snapshot,
    pub load: &'a Load,
    /// The stamp of the newest generation.
    pub newest: Option<Stamp>,
    /// The stamp of rows that have no time.
    pub stamp: Stamp,
}

/// A piece's rows, as far as resolving needs them.
struct Piece {
    block: Block,
    codes: UInt32Array,
    ids: Arc<StringArray>,
    stamps: Vec<Stamp>,
}

/// One id, as the rows so far have left it.
#[derive(Clone, Copy)]
struct Track {
    rev: i64,
    created_at: Stamp,
    /// The last row that changed it.
    last: u32,
    alive: bool,
    /// Whether it was alive before that row's generation, and how many revs it has had since.
    was_alive: bool,
    revs: u32,
    stamp: Stamp,
}

pub(super) struct Resolved {
    merged: Merged,
    codes: UInt32Array,
    starts: Vec<Option<Located>>,
    tracks: Vec<Track>,
    report: LoadReport,
    late: u64,
    /// The rows that remove a live id.
    removals: Vec<u32>,
    /// The rows that become versions, in order, and then every row's columns.
    written: Vec<u32>,
    stamps: Vec<Stamp>,
    revs: Vec<i64>,
    created: Vec<Stamp>,
    changes: Vec<i64>,
}

/// In `changes`, a row that makes no version.
const UNWRITTEN: i64 = -1;

impl Resolver<'_> {
    fn is_backdated(&self) -> bool {
        self.load.at.is_some_and(|at| Some(at) < self.newest)
    }

    /// The generation that rows without a time are compared with.
    pub(super) fn generation(&self) -> Result<Generation> {
        if self.is_backdated() { self.base.generation_at(self.stamp) } else { Ok(self.base.generation()) }
    }

    /// Looks up many ids, each as of its own generation.
    fn locate<'a>(
        &self,
        count: usize,
        wanted: impl Fn(usize) -> (&'a str, Generation) + Sync,
    ) -> Result<Vec<Option<Located>>> {
        const STEP: usize = 4096;
        if self.load.id.is_none() || !self.base.may_hold(RecordKind::Entity) {
            return Ok(vec![None; count]);
        }
        self.base.prefetch_ids(RecordKind::Entity, (0..count).map(&wanted))?;
        let step = |at: usize| {
            (at * STEP..count.min((at + 1) * STEP))
                .map(&wanted)
                .map(|(id, generation)| self.base.locate(RecordKind::Entity, id, generation))
                .collect::<Result<Vec<_>>>()
        };
        Ok(runtime::map(count.div_ceil(STEP), step)?.concat())
    }

    /// The rows in time order, with only the last of those that share an id and an exact time.
    fn order(&self, piece: &Piece) -> Result<Vec<u32>> {
        let block = &piece.block;
        let (micros, nanos) = (block.column(TIME[0])?.ints(), block.column(TIME[1])?);
        let exact = |row: u32| (micros.get(row as usize).copied(), nanos.int(row as usize).unwrap_or(0));
        let mut order: Vec<u32> = (0..block.len() as u32).collect();
        if !micros.is_sorted() || nanos.count() > 0 {
            let mut keyed: Vec<(i64, u32, u32)> =
                order.iter().map(|row| (micros[*row as usize], exact(*row).1 as u32, *row)).collect();
            keyed.sort_unstable();
            order = keyed.into_iter().map(|(.., row)| row).collect();
        }
        let (mut last, mut repeats) = (vec![NONE; piece.ids.len()], Vec::new());
        let mut start = 0;
        for (at, &row) in order.iter().enumerate() {
            if exact(row) != exact(order[start]) {
                start = at;
            }
            let earlier = std::mem::replace(&mut last[piece.codes.value(row as usize) as usize], at as u32);
            if earlier != NONE && earlier as usize >= start {
                repeats.push((order[earlier as usize], row, repeats.len() as u32));
            }
        }
        if repeats.is_empty() {
            return Ok(order);
        }
        if !self.load.last_duplicate {
            let removes = block.column(REMOVES)?.present();
            let removal = |row: u32| removes.value(row as usize);
            let mut agree: Vec<bool> =
                repeats.iter().map(|pair| removal(pair.0) && removal(pair.1)).collect();
            let mut same =
                repeats.iter().copied().filter(|pair| !removal(pair.0) && !removal(pair.1)).collect();
            block.keep_same(block, &mut same, |_, _| Ok(()))?;
            same.iter().for_each(|pair| agree[pair.2 as usize] = true);
            if let Some(&(row, ..)) = repeats.iter().find(|pair| !agree[pair.2 as usize]) {
                let id = piece.ids.value(piece.codes.value(row as usize) as usize);
                let when = exact(row).0.map_or(String::new(), |micros| format!(" at {}", time::iso(micros)));
                let help = "pass duplicates=\"last\" to keep the last of them, or tell them apart with a time column";
                return Err(Error::data(
                    format!("the source has different rows for the id {id:?}{when}"),
                    help,
                )
                .with("id", id));
            }
        }
        let mut dropped = vec![false; block.len()];
        repeats.iter().for_each(|pair| dropped[pair.0 as usize] = true);
        order.retain(|row| !dropped[*row as usize]);
        Ok(order)
    }

    /// Of rows no later than the newest stamp, those that the brain does not hold already. The rows
    /// of one id and millisecond are judged together, against that id as of that millisecond.
    fn unheld(&self, piece: &Piece, old: &[u32]) -> Result<Vec<u32>> {
        // Each chain's last row, and the generation that its stamp means.
        let mut chains: Vec<(u32, Generation)> = Vec::new();
        let (mut chain_of, mut open) = (vec![NONE; piece.block.len()], vec![NONE; piece.ids.len()]);
        for rows in old.chunk_by(|a, b| piece.stamps[*a as usize] == piece.stamps[*b as usize]) {
            let (first, generation) =
                (chains.len() as u32, self.base.generation_at(piece.stamps[rows[0] as usize])?);
            for &row in rows {
                let chain = &mut open[piece.codes.value(row as usize) as usize];
                if *chain == NONE || *chain < first {
                    *chain = chains.len() as u32;
                    chains.push((row, generation));
                }
                (chains[*chain as usize].0, chain_of[row as usize]) = (row, *chain);
            }
        }
        let starts = self.locate(chains.len(), |at| {
            (piece.ids.value(piece.codes.value(chains[at].0 as usize) as usize), chains[at].1)
        })?;
        let merged = Merged::new(&piece.block, old, &chain_of, &starts, self.base)?;
        let same =
            merged.same(chains.iter().zip(&merged.stored).map(|(chain, stored)| (chain.0, *stored)))?;
        let written_at = merged.block.column(slot::UPDATED_AT)?;
        let is_held = |chain: usize| match (chains[chain].0, merged.stored[chain]) {
            (last, stored) if merged.is_alive(last) => {
                same[last as usize] && written_at.int(stored as usize) == Some(piece.stamps[last as usize])
            }
            (_, stored) => !merged.is_alive(stored),
        };
        Ok(old.iter().copied().filter(|row| !is_held(chain_of[*row as usize] as usize)).collect())
    }

    pub(super) fn resolve(&self, block: Block) -> Result<Resolved> {
        let (codes, ids) = match block.column(slot::ID)? {
            Column::Codes(codes, ids) => (codes.clone(), Arc::clone(ids)),
            _ => (Vec::<u32>::new().into(), Arc::new(StringArray::new_null(0))),
        };
        let timed = self.load.time.is_some();
        let stamps = if timed {
            block.column(TIME[0])?.ints().iter().copied().map(time::stamp).collect()
        } else {
            vec![self.stamp; block.len()]
        };
        let piece = Piece { block, codes, ids, stamps };
        let (mut order, mut late) = (self.order(&piece)?, 0);
        let old = order.partition_point(|row| timed && Some(piece.stamps[*row as usize]) <= self.newest);
        if old > 0 {
            let mut unheld = self.unheld(&piece, &order[..old])?;
            late =
                unheld.extract_if(.., |row| Some(piece.stamps[*row as usize]) < self.newest).count() as u64;
            order.splice(..old, unheld);
        }
        let generation = self.generation()?;
        let starts = self.locate(piece.ids.len(), |at| (piece.ids.value(at), generation))?;
        let merged = Merged::new(&piece.block, &order, piece.codes.values(), &starts, self.base)?;
        // A timed row is an observation, and writes even if it repeats the last.
        let same = merged
            .same(order.iter().take_while(|_| !timed).map(|row| (*row, merged.previous[*row as usize])))?;
        order.retain(|row| !same[*row as usize]);
        let mut resolved = Resolved::new(merged, piece, starts, order)?;
        let LoadReport { added, updated, removed, .. } = resolved.report;
        resolved.late = if self.is_backdated() { added + updated + removed } else { late };
        Ok(resolved)
    }
}

impl Resolved {
    fn new(
        merged: Merged,
        Piece { block, codes, mut stamps, .. }: Piece,
        starts: Vec<Option<Located>>,
        mut order: Vec<u32>,
    ) -> Result<Self> {
        let (rows, len) = (block.len() as u64, merged.block.len());
        drop(block);
        let stored = [merged.block.column(slot::REV)?, merged.block.column(slot::CREATED_AT)?];
        let track = |&row: &u32| {
            let [rev, created_at] =
                stored.map(|column| if row == NONE { 0 } else { column.int(row as usize).unwrap_or(0) });
            Track {
                rev,
                created_at,
                last: NONE,
                alive: merged.is_alive(row),
                was_alive: false,
                revs: 0,
                stamp: 0,
            }
        };
        let mut tracks: Vec<Track> = merged.stored.iter().map(track).collect();
        let (mut report, mut removals) = (LoadReport::default(), Vec::new());
        let (mut revs, mut created, mut changes) = (vec![0; len], vec![0; len], vec![UNWRITTEN; len]);
        for &row in &order {
            let at = row as usize;
            let (track, stamp, alive) =
                (&mut tracks[codes.value(at) as usize], stamps[at], merged.is_alive(row));
            match Change::between(track.alive, alive) {
                None => continue,
                Some(Change::Added) => (report.added, track.created_at) = (report.added + 1, stamp),
                Some(Change::Updated) => report.updated += 1,
                Some(Change::Removed) => removals.push(row),
            }
            // A generation keeps one version of an id: the net result.
            if track.last != NONE && track.stamp == stamp {
                changes[track.last as usize] = UNWRITTEN;
            } else {
                (track.was_alive, track.revs) = (track.alive, 0);
            }
            *track = Track {
                rev: track.rev + i64::from(alive),
                revs: track.revs + u32::from(alive),
                last: row,
                alive,
                stamp,
                ..*track
            };
            match Change::between(track.was_alive, alive) {
                Some(change) => {
                    (changes[at], revs[at], created[at]) = (change as i64, track.rev, track.created_at)
                }
                None => track.rev -= i64::from(std::mem::take(&mut track.revs)),
            }
        }
        report.removed = removals.len() as u64;
        report.unchanged = rows - report.added - report.updated - report.removed;
        order.retain(|row| changes[*row as usize] != UNWRITTEN);
        stamps.resize(len, 0);
        Ok(Self {
            merged,
            codes,
            starts,
            tracks,
            report,
            late: 0,
            removals,
            written: order,
            stamps,
            revs,
            created,
            changes,
        })
    }

    pub(super) fn report_to(&self, findings: &mut Findings, resolver: &Resolver<'_>) -> Result<()> {
        let (total, own) = (&mut findings.report, self.report);
        *total = LoadReport {
            added: total.added + own.added,
            updated: total.updated + own.updated,
            removed: total.removed + own.removed,
            unchanged: total.unchanged + own.unchanged,
            generation: 0,
        };
        findings.late += self.late;
        let stamp = |row: &u32| self.stamps[*row as usize];
        findings
            .stamps
            .extend(self.written.chunk_by(|a, b| stamp(a) == stamp(b)).map(|rows| stamp(&rows[0])));
        findings.stamps.sort();
        findings.stamps.dedup();
        if resolver.base.may_hold(RecordKind::Relation) {
            let ids = self.merged.block.column(slot::ID)?;
            findings.removals.extend(
                self.removals
                    .iter()
                    .map(|row| (stamp(row), ids.text(*row as usize).unwrap_or_default().into())),
            );
        }
        findings.known.extend(self.starts.iter().flatten().take_while(|_| resolver.load.snapshot));
        Ok(())
    }

    /// The versions to write, given the stamps of all the load's generations, from `first` on.
    pub(super) fn into_versions(
        self,
        first: Generation,
        stamps: &[Stamp],
        tally: &mut Ledger,
        fields: &mut Catalogue,
    ) -> Result<Option<Versions>> {
        if self.written.is_empty() {
            return Ok(None);
        }
        let (kind, merged) = (RecordKind::Entity, &self.merged);
        let changed = || self.tracks.iter().zip(&merged.stored).filter(|(track, _)| track.last != NONE);
        let gone: Vec<u32> =
            changed().map(|(_, stored)| *stored).filter(|row| merged.is_alive(*row)).collect();
        let live: Vec<u32> =
            changed().filter(|(track, _)| track.alive).map(|(track, _)| track.last).collect();
        for (rows, sign) in [(gone, -1), (live, 1)] {
            merged
                .block
                .classes(kind, &rows)?
                .into_iter()
                .for_each(|(class, rows)| tally.add(class, sign * rows.len() as i64));
        }
        for (class, rows) in merged.block.classes(kind, &self.written)? {
            merged.block.survey(&class, &rows, first, fields)?;
        }
        let Merged { mut block, stored, .. } = self.merged;
        let (mut born, mut generation) = (vec![0; block.len()], 0);
        for row in self.written.iter().map(|row| *row as usize) {
            if stamps[generation] != self.stamps[row] {
                generation += stamps[generation..].partition_point(|stamp| *stamp < self.stamps[row]);
            }
            born[row] = first + generation as i64;
        }
        if let births @ Column::Int(_) = block.column(slot::BORN)? {
            let ended: Vec<u32> = self
                .codes
                .values()
                .iter()
                .map(|code| stored[*code as usize])
                .chain(std::iter::repeat(NONE))
                .take(block.len())
                .collect();
            block.replace(slot::ENDS, births.gather(&ended)?);
        }
        for (slot, ints) in [
            (slot::BORN, born),
            (slot::REV, self.revs),
            (slot::CHANGE, self.changes),
            (slot::CREATED_AT, self.created),
            (slot::UPDATED_AT, self.stamps),
        ] {
            block.replace(slot, Column::Int(ints.into()));
        }
        Ok(Some(Versions { block, rows: self.written }))
    }
}
