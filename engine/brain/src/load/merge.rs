//! The merge law, a column at a time: what each row of a load holds once the rows before it, and
//! the stored version before those, have supplied the keys that it leaves alone.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow::{array::BooleanArray, buffer::BooleanBuffer};
use brainlake_sql::{Change, Error, Kind, Map, RecordKind, Result, Visibility, limits, system};
use brainlake_store::{
    Located, Snapshot,
    columns::{Block, Column, Lane, NONE, Rows, slot},
    runtime,
};

use super::rows::{REMOVES, TIME};

/// Rows with their whole content: the sources' own, stored versions, and then removals that follow
/// from those.
pub(super) struct Merged {
    pub block: Block,
    /// The row that comes before each row in its chain.
    pub previous: Vec<u32>,
    removes: BooleanBuffer,
    stored: BooleanBuffer,
    timed: BooleanBuffer,
}

/// Some rows followed by the stored versions at some places, and the row of each of those.
pub(super) fn join(
    kind: RecordKind,
    rows: &Block,
    places: &[Option<Located>],
    base: &Snapshot,
) -> Result<(Block, Vec<u32>)> {
    let fetched = base.fetch(kind, &places.iter().flatten().copied().collect::<Vec<_>>(), None)?;
    let (blocks, found) = fetched.to_blocks()?;
    let block = if found.is_empty() {
        rows.take(&Rows::Range(0..rows.len()), 0..rows.layout().slots())?
    } else {
        Block::concat(&std::iter::once(rows).chain(blocks).collect::<Vec<_>>())?
    };
    let mut found = found.into_iter().map(|row| rows.len() as u32 + row);
    Ok((block, places.iter().map(|place| place.and_then(|_| found.next()).unwrap_or(NONE)).collect()))
}

/// Which of a block's rows and stored versions are removals.
pub(super) fn removals(block: &Block) -> Result<BooleanBuffer> {
    let (asked, changes) = (block.column(REMOVES)?.present(), block.column(slot::CHANGE)?);
    let removed = |row| changes.int(row) == Some(Change::Removed as i64);
    Ok(if changes.count() == 0 { asked } else { &asked | &BooleanBuffer::collect_bool(block.len(), removed) })
}

/// A block's versions as they are, followed by a removal of each of some of them.
pub(super) fn with_removals(block: &Block, of: &[u32]) -> Result<Block> {
    let (layout, all) = (block.layout(), 0..block.len() as u32);
    let kept: Vec<u32> = all.clone().chain(of.iter().copied()).collect();
    let dropped: Vec<u32> = all.chain(of.iter().map(|_| NONE)).collect();
    let columns = runtime::map(layout.slots(), |slot| {
        let stays =
            slot == slot::ID || (slot >= slot::FIXED && system::IDENTITY.contains(&&*layout.lane(slot).name));
        block.column(slot)?.gather(if stays { &kept } else { &dropped })
    })?;
    Ok(Block::new(Arc::clone(layout), kept.len(), columns))
}

impl Merged {
    /// Applies the rows in `order`, each on top of its `previous` one.
    pub(super) fn new(block: &Block, order: &[u32], previous: Vec<u32>) -> Result<Self> {
        let (removes, stored) = (removals(block)?, block.column(slot::BORN)?.present());
        let merger = Merger { block, stored: &stored, order, previous: &previous, removes: &removes };
        let merged = merger.merge()?;
        merger.check(&merged)?;
        Ok(Self { block: merged, previous, removes, stored, timed: block.column(TIME[0])?.present() })
    }

    /// The same for rows that each belong to a chain, which starts from a stored version. It also
    /// gives the rows of those.
    pub(super) fn of_chains(
        kind: RecordKind,
        rows: &Block,
        order: &[u32],
        chain_of: &[u32],
        starts: &[Option<Located>],
        base: &Snapshot,
    ) -> Result<(Self, Vec<u32>)> {
        let (block, stored) = join(kind, rows, starts, base)?;
        let (mut last, mut previous) = (stored.clone(), vec![NONE; block.len()]);
        order.iter().for_each(|row| {
            previous[*row as usize] = std::mem::replace(&mut last[chain_of[*row as usize] as usize], *row)
        });
        Ok((Self::new(&block, order, previous)?, stored))
    }

    /// Appends a removal of each of some rows.
    pub(super) fn add_removals(&mut self, of: &[u32]) -> Result<()> {
        if !of.is_empty() {
            self.block = with_removals(&self.block, of)?;
        }
        Ok(())
    }

    /// Whether a row came from a source.
    pub(super) fn is_own(&self, row: u32) -> bool {
        (row as usize) < self.stored.len() && !self.stored.value(row as usize)
    }

    pub(super) fn is_stored(&self, row: u32) -> bool {
        (row as usize) < self.stored.len() && self.stored.value(row as usize)
    }

    /// Whether a source's row has a time of its own.
    pub(super) fn is_timed(&self, row: u32) -> bool {
        self.timed.value(row as usize)
    }

    pub(super) fn is_alive(&self, row: u32) -> bool {
        (row as usize) < self.removes.len() && !self.removes.value(row as usize)
    }

    /// The rows, out of some pairs of live rows, that have the same content as their partner.
    pub(super) fn same(&self, pairs: impl Iterator<Item = (u32, u32)>) -> Result<Vec<bool>> {
        let mut pairs = pairs
            .filter(|(row, other)| self.is_alive(*row) && self.is_alive(*other))
            .map(|(row, other)| (row, other, row))
            .collect();
        self.block.keep_same(&self.block, &mut pairs, |_, _| Ok(()))?;
        let mut same = vec![false; self.block.len()];
        pairs.iter().for_each(|pair| same[pair.2 as usize] = true);
        Ok(same)
    }
}

struct Merger<'a> {
    block: &'a Block,
    /// The rows that are stored versions, and so have their whole content already.
    stored: &'a BooleanBuffer,
    order: &'a [u32],
    previous: &'a [u32],
    removes: &'a BooleanBuffer,
}

impl Merger<'_> {
    /// The live row that a row follows.
    fn predecessor(&self, row: u32) -> Option<usize> {
        Some(self.previous[row as usize] as usize)
            .filter(|previous| *previous != NONE as usize && !self.removes.value(*previous))
    }

    /// The sources' rows, in order.
    fn own(&self) -> impl Iterator<Item = u32> {
        self.order.iter().copied().filter(|row| !self.stored.value(*row as usize))
    }

    /// The lanes of one key.
    fn key(&self, slots: Range<usize>) -> Result<Vec<(Lane, Column)>> {
        let (block, mut lanes) = (self.block, Vec::new());
        let mut given = BooleanBuffer::new_unset(block.len());
        for slot in slots {
            let (lane, mut column) = (block.layout().lane(slot).clone(), block.column(slot)?.clone());
            let present = column.present();
            given = &given | &present;
            if lane.kind == Kind::Null {
                // The load's nulls drop the key, and only stored nulls stay.
                let stored = &present & self.stored;
                column = Column::Bool(BooleanArray::new(present, Some(stored.into())));
            }
            lanes.push((lane, column));
        }
        // Retention is each write's own, so a row never takes it over.
        if lanes.iter().any(|(lane, _)| &*lane.name == system::RETENTION) {
            return Ok(lanes);
        }
        // A relation's row gives a weight only for the case that it makes a new one.
        let is_default = lanes.iter().any(|(lane, _)| &*lane.name == system::WEIGHT);
        if !is_default && (&(&given & &!self.removes) | self.stored).count_set_bits() == block.len() {
            return Ok(lanes);
        }
        let survives_removal = lanes.iter().any(|(lane, _)| system::IDENTITY.contains(&&*lane.name));
        let mut from: Vec<u32> = (0..block.len() as u32).collect();
        for row in self.own() {
            from[row as usize] = match (self.removes.value(row as usize), given.value(row as usize)) {
                (true, _) if !survives_removal => NONE,
                (false, true) if !is_default || self.predecessor(row).is_none() => row,
                _ => self.predecessor(row).map_or(NONE, |previous| from[previous]),
            };
        }
        lanes.into_iter().map(|(lane, column)| Ok((lane, column.gather(&from)?))).collect()
    }

    /// The keys without lanes, a row at a time.
    fn rest(&self) -> Result<Column> {
        let rest = self.block.column(slot::REST)?;
        if !self.block.layout().has_rest {
            return Ok(rest.clone());
        }
        let mut texts: Vec<Option<String>> = (0..self.block.len())
            .map(|row| rest.text(row).filter(|_| self.stored.value(row)).map(String::from))
            .collect();
        for row in self.own().filter(|row| !self.removes.value(*row as usize)) {
            let own = self.block.rest(row as usize)?;
            let before = self
                .predecessor(row)
                .and_then(|previous| texts[previous].as_deref())
                .map_or(Ok(Map::new()), Map::from_tagged)?;
            let mut merged = before.merged(own.clone());
            merged.retain(|key, _| !own.get(key).is_some_and(|value| value.is_null()));
            limits::RECORD.check(merged.size())?;
            texts[row as usize] = (!merged.is_empty()).then(|| merged.to_tagged());
        }
        Column::from_texts(texts.into_iter())
    }

    fn merge(&self) -> Result<Block> {
        let (block, layout) = (self.block, self.block.layout());
        let mut keys: Vec<Range<usize>> = layout
            .keys
            .iter()
            .filter(|lane| &*lane.name != system::ID)
            .map(|lane| layout.slots_of(&lane.name))
            .collect();
        keys.dedup();
        let mut lanes: BTreeMap<Lane, Column> =
            runtime::map(keys.len(), |at| self.key(keys[at].clone()))?.into_iter().flatten().collect();
        // An id that is new, or is back after a removal, is public.
        let tiers = lanes
            .entry(Lane { name: system::VISIBILITY.into(), kind: Kind::Str })
            .or_insert(Column::Absent(block.len()));
        let public = Visibility::Public.name();
        *tiers = match (0..block.len())
            .take_while(|_| tiers.count() > 0)
            .any(|row| tiers.text(row).is_some_and(|tier| tier != public))
        {
            true => Column::concat(&[Column::from_texts(
                (0..block.len()).map(|row| tiers.text(row).or(Some(public))),
            )?])?,
            false => Column::repeat(public, block.len()),
        };
        let kept = [slot::ID, slot::BORN, slot::REV, slot::CHANGE, slot::CREATED_AT, slot::UPDATED_AT]
            .into_iter()
            .map(|slot| Ok((slot, block.column(slot)?.clone())));
        Ok(Block::assemble(
            block.len(),
            kept.chain([self.rest().map(|rest| (slot::REST, rest))]).collect::<Result<Vec<_>>>()?,
            lanes,
        ))
    }

    /// Refuses a row whose id is alive with another type, or that merging has made too large.
    fn check(&self, merged: &Block) -> Result<()> {
        let (given, types) = (self.block.text_lane(system::TYPE)?, merged.text_lane(system::TYPE)?);
        let varied = !matches!(&given, Column::Codes(_, names) if arrow::array::Array::len(&**names) == 1);
        let changes = self.block.column(slot::CHANGE)?;
        for &row in self.order.iter().take_while(|_| varied) {
            // A stored version clashes only if it added an id that a late row has now added first.
            let stored = self.stored.value(row as usize);
            if let (Some(this), Some(before)) =
                (given.text(row as usize), self.predecessor(row).and_then(|previous| types.text(previous)))
                && this != before
                && (!stored || changes.int(row as usize) == Some(Change::Added as i64))
            {
                let (old, new) = if stored { (this, before) } else { (before, this) };
                let id = self.block.column(slot::ID)?.text(row as usize).unwrap_or_default();
                let help = format!(
                    "pass type={old:?} if it is the same entity, or an id_prefix to keep the two apart"
                );
                return Err(Error::data(
                    format!("the id {id:?} is a {old:?}, and the source has it as a {new:?}"),
                    help,
                )
                .with("id", id));
            }
        }
        let texts = (slot::REST..merged.layout().slots())
            .map(|slot| merged.column(slot))
            .collect::<Result<Vec<_>>>()?;
        if texts.iter().map(|column| column.longest_text()).sum::<usize>() > limits::SMALL_RECORD_TEXT {
            let text = |row| texts.iter().filter_map(|column| column.text(row)).map(str::len).sum::<usize>();
            let mut large = self
                .order
                .iter()
                .map(|row| *row as usize)
                .filter(|row| text(*row) > limits::SMALL_RECORD_TEXT);
            large.try_for_each(|row| limits::RECORD.check(merged.fields(row)?.size()))?;
        }
        Ok(())
    }
}
