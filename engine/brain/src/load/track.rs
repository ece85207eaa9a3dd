//! The version that each row makes: its `rev`, its change and its times.

use brainlake_sql::{Catalogue, Change, Generation, RecordKind, Result, Stamp};
use brainlake_store::{
    Ledger, Located, Versions,
    columns::{Column, NONE, slot},
};

use super::{
    LoadReport,
    course::{Generations, Times},
    lives::Event,
    merge::Merged,
    sift::{Piece, Resolver},
};

/// A piece's rows with their whole content, in a chain for each id.
pub(super) struct Chains {
    pub kind: RecordKind,
    pub merged: Merged,
    pub chain_of: Vec<u32>,
    /// The row of the version that each chain starts from, and where that lies.
    pub stored: Vec<u32>,
    pub starts: Vec<Option<Located>>,
    /// The rows that apply, in order.
    pub order: Vec<u32>,
    pub times: Times,
    /// How many rows the report is to account for.
    pub rows: u64,
}

/// One id, as the rows so far have left it.
#[derive(Clone, Copy, Default)]
struct Track {
    rev: i64,
    created_at: Stamp,
    /// The same as its last version had it before it was replayed.
    created_before: Stamp,
    /// The last row that changed it, and that row's stamp.
    last: u32,
    stamp: Stamp,
    alive: bool,
    /// Whether it was alive before that row's generation.
    was_alive: bool,
    /// How many revs the sources' rows have added: in all, and before that generation.
    added: u32,
    added_before: u32,
}

pub(super) struct Resolved {
    /// Its order is cut down to the rows that become versions.
    chains: Chains,
    tracks: Vec<Track>,
    pub report: LoadReport,
    /// When the entities come and go, if that was asked for.
    pub events: Vec<Event>,
    /// Every row's columns.
    revs: Vec<i64>,
    created: Vec<Stamp>,
    changes: Vec<i64>,
}

/// In `changes`, a row that makes no version.
const UNWRITTEN: i64 = -1;

impl Resolver<'_> {
    pub(super) fn chain_entities(&self, mut piece: Piece) -> Result<Chains> {
        let (kind, order) = (RecordKind::Entity, self.interleave(&mut piece));
        let starts = self.starts(&piece, order.iter().copied().chain(piece.whole.set_indices_u32()))?;
        let (merged, stored) =
            Merged::of_chains(kind, &piece.block, &order, &piece.codes, &starts, self.base)?;
        let mut chain_of = piece.codes.to_vec();
        chain_of.resize(merged.block.len(), NONE);
        (0..)
            .zip(&stored)
            .filter(|(_, row)| **row != NONE)
            .for_each(|(chain, row)| chain_of[*row as usize] = chain);
        let rows = (piece.whole.len() - piece.whole.count_set_bits()) as u64;
        Ok(Chains { kind, merged, chain_of, stored, starts, order, times: piece.times, rows })
    }

    /// Follows each chain. `watch` asks for the [`Event`]s.
    pub(super) fn track(&self, mut chains: Chains, watch: bool) -> Result<Resolved> {
        let Chains { kind, merged, chain_of, stored, order, times, .. } = &mut chains;
        // A timed row is an observation, and writes even if it repeats the last.
        if self.loads.iter().any(|load| load.time.is_none()) {
            let untimed = order.iter().filter(|row| merged.is_own(**row) && !merged.is_timed(**row));
            let same = merged.same(untimed.map(|row| (*row, merged.previous[*row as usize])))?;
            order.retain(|row| !same[*row as usize]);
        }
        let [old_revs, old_created, old_changes] = [slot::REV, slot::CREATED_AT, slot::CHANGE]
            .map(|slot| merged.block.column(slot).map(Column::ints));
        let (old_revs, old_created, old_changes, len) =
            (old_revs?, old_created?, old_changes?, merged.block.len());
        let track = |&row: &u32| {
            let [rev, created_at] =
                [old_revs, old_created].map(|ints| ints.get(row as usize).copied().unwrap_or(0));
            let alive = merged.is_alive(row);
            Track { rev, created_at, created_before: created_at, last: NONE, alive, ..Track::default() }
        };
        let mut tracks: Vec<Track> = stored.iter().map(track).collect();
        let (mut report, mut events) = (LoadReport::default(), Vec::new());
        let (mut revs, mut created, mut changes) = (vec![0; len], vec![0; len], vec![UNWRITTEN; len]);
        for &row in &*order {
            let (at, code) = (row as usize, chain_of[row as usize]);
            let (track, stamp, alive) = (&mut tracks[code as usize], times.stamps[at], merged.is_alive(row));
            let (own, replayed) = (merged.is_own(row), merged.is_stored(row));
            // An update with a new creation time was a removal and an add in one generation.
            let reborn = replayed
                && std::mem::replace(&mut track.created_before, old_created[at]) != old_created[at]
                && old_changes[at] == Change::Updated as i64
                && *kind == RecordKind::Entity;
            let Some(change) = Change::between(track.alive, alive) else { continue };
            match change {
                Change::Added => report.added += u64::from(own),
                Change::Updated => report.updated += u64::from(own),
                Change::Removed => report.removed += u64::from(own),
            }
            if reborn || change != Change::Updated {
                track.created_at = if alive { stamp } else { track.created_at };
                let states = [track.alive.then_some(false), alive.then_some(true)].into_iter().flatten();
                let event = |alive| Event { code, moment: self.course.moment(times, row), alive };
                events.extend(states.filter(|_| watch).map(event));
            }
            // A generation keeps one version of an id: the net result.
            if track.last != NONE && track.stamp == stamp && times.replay(track.last) == times.replay(row) {
                changes[track.last as usize] = UNWRITTEN;
            } else {
                (track.was_alive, track.added_before) = (track.alive, track.added);
            }
            track.added += u32::from(own && alive);
            track.rev =
                if replayed { old_revs[at] + i64::from(track.added) } else { track.rev + i64::from(alive) };
            (track.last, track.stamp, track.alive) = (row, stamp, alive);
            match Change::between(track.was_alive, alive) {
                Some(change) => {
                    (changes[at], revs[at], created[at]) = (change as i64, track.rev, track.created_at)
                }
                None => {
                    track.rev -= i64::from(track.added - track.added_before);
                    track.added = track.added_before;
                }
            }
        }
        order.retain(|row| changes[*row as usize] != UNWRITTEN);
        report.unchanged = chains.rows - report.added - report.updated - report.removed;
        Ok(Resolved { chains, tracks, report, events, revs, created, changes })
    }
}

impl Resolved {
    /// The new milliseconds that write, in order.
    pub(super) fn stamps(&self) -> impl Iterator<Item = Stamp> {
        let Chains { order, times, .. } = &self.chains;
        let mut last = None;
        let new = order.iter().filter(|row| times.replay(**row) == 0).map(|row| times.stamps[*row as usize]);
        new.filter(move |stamp| last.replace(*stamp) != Some(*stamp))
    }

    /// The row of each chain's newest stored version, if that is later than the one it starts from.
    fn heads(&self, start: Generation) -> Result<Vec<u32>> {
        let Chains { merged, chain_of, stored, .. } = &self.chains;
        let (mut heads, born) = (vec![NONE; stored.len()], merged.block.column(slot::BORN)?);
        for row in born.present().set_indices().filter(|row| born.ints()[*row] > start) {
            let head = &mut heads[chain_of[row] as usize];
            if *head == NONE || born.ints()[*head as usize] < born.ints()[row] {
                *head = row as u32;
            }
        }
        Ok(heads)
    }

    /// Puts each id that has a later version back as it was, and gives the rows that do so. A copy
    /// says which generation first wrote it. An id that was not there gets a removal, which says 0.
    fn step_back(&mut self, resolver: &Resolver<'_>, heads: &[u32], stamp: Stamp) -> Result<Vec<u32>> {
        let Chains { kind, merged, chain_of, stored, starts, times, .. } = &mut self.chains;
        let touched = (0..heads.len()).filter(|chain| heads[*chain] != NONE);
        let (copied, unborn): (Vec<usize>, Vec<usize>) = touched.partition(|chain| stored[*chain] != NONE);
        let first = merged.block.len();
        merged.add_removals(&unborn.iter().map(|chain| heads[*chain]).collect::<Vec<_>>())?;
        chain_of.extend(unborn.iter().map(|chain| *chain as u32));
        let len = merged.block.len();
        times.stamps.resize(first, 0);
        let (mut origins, mut rows) = (vec![None; first], Vec::with_capacity(copied.len() + unborn.len()));
        origins.resize(len, Some(0));
        let mut columns = [
            (slot::REV, &mut self.revs, 0),
            (slot::CHANGE, &mut self.changes, Change::Removed as i64),
            (slot::CREATED_AT, &mut self.created, stamp),
            (slot::UPDATED_AT, &mut times.stamps, stamp),
        ];
        rows.extend(copied.iter().map(|chain| stored[*chain]));
        for (slot, ints, of_removal) in &mut columns {
            let old = merged.block.column(*slot)?.ints();
            rows.iter().for_each(|row| ints[*row as usize] = old[*row as usize]);
            ints.resize(len, *of_removal);
        }
        let places: Vec<_> = copied.iter().map(|chain| starts[*chain]).collect();
        let (earlier, born) =
            (resolver.base.ints(*kind, &places, slot::ORIGIN)?, merged.block.column(slot::BORN)?);
        for (row, earlier) in rows.iter().map(|row| *row as usize).zip(earlier) {
            origins[row] = earlier.or(born.int(row));
        }
        merged.block.replace(slot::ORIGIN, Column::Int(origins.into()));
        rows.extend(first as u32..len as u32);
        Ok(rows)
    }

    /// The versions to write, and what they do to the counts and the catalogue.
    pub(super) fn into_versions(
        mut self,
        resolver: &Resolver<'_>,
        generations: &Generations,
        (tally, fields): &mut (Ledger, Catalogue),
    ) -> Result<Option<Versions>> {
        let (heads, course) = (self.heads(resolver.course.start)?, &resolver.course);
        let mut rows = match generations.moments.first().filter(|_| course.steps_back()) {
            Some(step_back) => self.step_back(resolver, &heads, step_back.stamp)?,
            None => Vec::new(),
        };
        let Chains { kind, merged, chain_of, stored, order, mut times, .. } = self.chains;
        if rows.is_empty() && order.is_empty() {
            return Ok(None);
        }
        let or_stored = |row: u32, chain: usize| if row == NONE { stored[chain] } else { row };
        let changed =
            || (0..heads.len()).filter(|chain| heads[*chain] != NONE || self.tracks[*chain].last != NONE);
        let before: Vec<u32> = changed().map(|chain| or_stored(heads[chain], chain)).collect();
        let after: Vec<u32> = changed().map(|chain| or_stored(self.tracks[chain].last, chain)).collect();
        for (mut rows, sign) in [(before, -1), (after, 1)] {
            rows.retain(|row| merged.is_alive(*row));
            let classes = merged.block.classes(kind, &rows)?;
            classes.into_iter().for_each(|(class, rows)| tally.add(class, sign * rows.len() as i64));
        }
        let own: Vec<u32> = order.iter().copied().filter(|row| merged.is_own(*row)).collect();
        for (class, rows) in merged.block.classes(kind, &own)? {
            merged.block.survey(&class, &rows, generations.first, fields)?;
        }

        let mut block = merged.block;
        let mut born = vec![generations.first; block.len()];
        generations.number(course, &times, &order, &mut born);
        if let births @ Column::Int(_) = block.column(slot::BORN)? {
            let ended = |chain: &u32| {
                heads.get(*chain as usize).map_or(NONE, |head| or_stored(*head, *chain as usize))
            };
            block.replace(slot::ENDS, births.gather(&chain_of.iter().map(ended).collect::<Vec<_>>())?);
        }
        times.stamps.resize(block.len(), 0);
        for (slot, ints) in [
            (slot::BORN, born),
            (slot::REV, self.revs),
            (slot::CHANGE, self.changes),
            (slot::CREATED_AT, self.created),
            (slot::UPDATED_AT, times.stamps),
        ] {
            block.replace(slot, Column::Int(ints.into()));
        }
        let rows = if rows.is_empty() {
            order
        } else {
            rows.extend(order);
            rows
        };
        Ok(Some(Versions { block, rows }))
    }
}
