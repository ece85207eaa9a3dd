//! The merge law, a column at a time: what each row of a load holds once the rows before it, and
//! the stored version before those, have supplied the keys that it leaves alone.

use std::{collections::BTreeMap, ops::Range};

use arrow::{array::BooleanArray, buffer::BooleanBuffer};
use brainlake_sql::{Change, Error, Kind, Map, RecordKind, Result, Visibility, limits, system};
use brainlake_store::{
    Located, Snapshot,
    columns::{Block, Column, Lane, NONE, slot},
    runtime,
};

use super::rows::REMOVES;

/// A load's rows with their whole content, followed by the stored versions that they build on.
pub(super) struct Merged {
    pub block: Block,
    /// The row that comes before each row in its chain.
    pub previous: Vec<u32>,
    /// The row of each chain's stored version.
    pub stored: Vec<u32>,
    /// Which rows are removals.
    pub removes: BooleanBuffer,
}

impl Merged {
    /// Applies the rows in `order`. Each belongs to a chain, which starts from a stored version.
    pub(super) fn new(
        rows: &Block,
        order: &[u32],
        chain_of: &[u32],
        starts: &[Option<Located>],
        base: &Snapshot,
    ) -> Result<Self> {
        let fetched =
            base.fetch(RecordKind::Entity, &starts.iter().flatten().copied().collect::<Vec<_>>(), None)?;
        let (blocks, places) = fetched.to_blocks()?;
        let joined = if places.is_empty() {
            None
        } else {
            Some(Block::concat(&std::iter::once(rows).chain(blocks).collect::<Vec<_>>())?)
        };
        let block = joined.as_ref().unwrap_or(rows);
        let mut places = places.into_iter().map(|place| rows.len() as u32 + place);
        let stored: Vec<u32> =
            starts.iter().map(|start| start.and_then(|_| places.next()).unwrap_or(NONE)).collect();

        let (mut last, mut previous) = (stored.clone(), vec![NONE; rows.len()]);
        order.iter().for_each(|row| {
            previous[*row as usize] = std::mem::replace(&mut last[chain_of[*row as usize] as usize], *row)
        });
        let mut removes = block.column(REMOVES)?.present();
        if let changes @ Column::Int(_) = block.column(slot::CHANGE)? {
            removes = &removes
                | &BooleanBuffer::collect_bool(block.len(), |row| {
                    changes.int(row) == Some(Change::Removed as i64)
                });
        }
        let merger = Merger { block, inputs: rows.len(), order, previous: &previous, removes: &removes };
        let merged = merger.merge()?;
        merger.check(&merged)?;
        Ok(Self { block: merged, previous, stored, removes })
    }

    pub(super) fn is_alive(&self, row: u32) -> bool {
        row != NONE && !self.removes.value(row as usize)
    }

    /// The rows, out of some pairs of live rows, that have the same content as their partner.
    pub(super) fn same(&self, pairs: impl Iterator<Item = (u32, u32)>) -> Result<Vec<bool>> {
        let mut pairs = pairs
            .filter(|(row, other)| self.is_alive(*row) && self.is_alive(*other))
            .map(|(row, other)| (row, other, row))
            .collect();
        self.block.keep_same(&self.block, &mut pairs, |_, _| Ok(()))?;
        let mut same = vec![false; self.previous.len()];
        pairs.iter().for_each(|pair| same[pair.2 as usize] = true);
        Ok(same)
    }
}

struct Merger<'a> {
    block: &'a Block,
    /// How many of the block's rows are the load's.
    inputs: usize,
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
                let stored =
                    BooleanBuffer::collect_bool(block.len(), |row| row >= self.inputs && present.value(row));
                column = Column::Bool(BooleanArray::new(present, Some(stored.into())));
            }
            lanes.push((lane, column));
        }
        if (&given & &!self.removes).slice(0, self.inputs).count_set_bits() == self.inputs {
            return Ok(lanes);
        }
        let survives_removal = lanes.iter().any(|(lane, _)| system::IDENTITY.contains(&&*lane.name));
        let mut from: Vec<u32> = (0..block.len() as u32).collect();
        for &row in self.order {
            from[row as usize] = match (self.removes.value(row as usize), given.value(row as usize)) {
                (true, _) if !survives_removal => NONE,
                (false, true) => row,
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
            .map(|row| rest.text(row).filter(|_| row >= self.inputs).map(String::from))
            .collect();
        for &row in self.order.iter().filter(|row| !self.removes.value(**row as usize)) {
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
        let mut keys: Vec<Range<usize>> =
            layout.keys.iter().map(|lane| layout.slots_of(&lane.name)).collect();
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
        let kept = [slot::ID, slot::BORN, slot::REV, slot::CREATED_AT, slot::UPDATED_AT]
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
        for &row in self.order.iter().take_while(|_| varied) {
            if let (Some(new), Some(old)) =
                (given.text(row as usize), self.predecessor(row).and_then(|previous| types.text(previous)))
                && new != old
            {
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
        if texts.iter().map(|column| column.longest_text()).sum::<usize>() > limits::RECORD.most {
            self.order.iter().try_for_each(|row| {
                limits::RECORD
                    .check(texts.iter().filter_map(|column| column.text(*row as usize)).map(str::len).sum())
            })?;
        }
        Ok(())
    }
}
