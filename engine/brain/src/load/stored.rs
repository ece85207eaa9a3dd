//! The rows that a load takes from the brain itself, and spools beside those of its sources.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow::{
    array::{Array, AsArray},
    datatypes::UInt64Type,
};
use brainlake_sql::{Input, Kind, RecordKind, Result, Shape, Text, Tiers, system};
use brainlake_store::{
    EdgeKey, Located,
    columns::{Block, Column, Lane, slot},
    runtime,
    scan::{Output, ScanExec},
};
use datafusion::{execution::TaskContext, physical_plan::ExecutionPlan};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{
    keys::{IDENTITY, Key},
    lives::Lives,
    rows::{REMOVES, source_column},
    sift::Resolver,
    spool::Spool,
};
use crate::{Select, vfs};

/// How many versions are fetched at once.
const FETCHED: usize = 16_384;

/// Stored versions as the spool holds them. A relation is under its key, with its id in a lane.
fn spooled(kind: RecordKind, block: &Block) -> Result<Block> {
    let (layout, mut ids) = (block.layout(), block.column(slot::ID)?.clone());
    let lanes = layout.key_slots().map(|slot| Ok((layout.lane(slot).clone(), block.column(slot)?.clone())));
    let mut lanes = lanes.collect::<Result<BTreeMap<_, _>>>()?;
    if kind == RecordKind::Relation {
        let [source, target, type_, subtype] = IDENTITY.map(|name| block.text_lane(name));
        // The file system's may move to other ends, and list their own removals. With their own ids
        // for ends, each one's versions stay together and no cascade touches them.
        let is_link = |row: usize| ids.text(row).is_some_and(vfs::ids::is_own);
        let end = |end: Column| match (0..block.len()).any(is_link) {
            true => Column::from_texts(
                (0..block.len()).map(|row| if is_link(row) { &ids } else { &end }.text(row)),
            ),
            false => Ok(end),
        };
        let keys = Key::column([&end(source?)?, &end(target?)?, &type_?, &subtype?])?;
        lanes.insert(Lane { name: system::ID.into(), kind: Kind::Str }, std::mem::replace(&mut ids, keys));
    }
    let fixed = [slot::BORN, slot::REV, slot::CHANGE, slot::CREATED_AT, slot::UPDATED_AT, slot::REST]
        .map(|slot| Ok((slot, block.column(slot)?.clone())));
    let fixed = fixed.into_iter().chain([Ok((slot::ID, ids))]).collect::<Result<Vec<_>>>()?;
    Ok(Block::assemble(block.len(), fixed, lanes))
}

impl Resolver<'_> {
    /// Spools the versions that a rewrite replays. Those of earlier steps back come too, since they
    /// name every id that the generations they superseded wrote.
    pub(super) fn spool_history(&self, kind: RecordKind, spool: &mut Spool) -> Result<()> {
        let shared = Mutex::new(spool);
        for born in self.base.line().stretches(self.course.start) {
            self.base.visit_versions(kind, born, |block| {
                let block = spooled(kind, block)?;
                shared.lock().push(block)
            })?;
        }
        Ok(())
    }

    /// Spools the relations that the entities which the load removes begin with.
    pub(super) fn spool_cascades(&self, lives: &Lives, spool: &mut Spool) -> Result<()> {
        let (kind, ids) = (RecordKind::Relation, lives.removed());
        let found = self.base.locate_edges(ids.len(), |at| (EdgeKey::around(ids[at]), self.course.start))?;
        let mut places: Vec<Located> = found.into_iter().map(|(_, place)| place).collect();
        places.sort_unstable();
        places.dedup();
        for places in places.chunks(FETCHED) {
            let fetched = self.base.fetch(kind, places, None)?;
            fetched.to_blocks()?.0.iter().try_for_each(|block| spool.push(spooled(kind, block)?))?;
        }
        Ok(())
    }

    /// Spools a removal for each live record of a snapshot's types that no row names.
    pub(super) fn spool_leftovers(
        &self,
        source: usize,
        types: &BTreeSet<Text>,
        spool: &mut Spool,
        context: Arc<TaskContext>,
    ) -> Result<()> {
        let load = &self.loads[source];
        let (kind, generation) =
            (load.kind(), self.generations(&[(source, load.at.unwrap_or(self.now))])?[0]);
        let mut named = Vec::new();
        for piece in 0..spool.pieces() {
            if let Column::Codes(_, ids) = spool.piece(piece)?.column(slot::ID)? {
                let wanted: Vec<_> = (0..ids.len() as u32).map(|code| (code, generation)).collect();
                named.extend(self.locate(kind, ids, &wanted)?.into_iter().flatten());
            }
        }
        named.sort_unstable();

        let snapshot = self.base.clone().at(generation);
        let select = Select {
            type_: Some(types.iter().cloned().collect()),
            tiers: Tiers { internal: true, system: false },
            ..Select::default()
        };
        let catalogue = snapshot.catalogue();
        let mut question = select.bind(&snapshot, &catalogue, kind)?;
        let names = match kind {
            RecordKind::Entity => vec![(system::ID, Input::Id)],
            _ => IDENTITY.map(|name| (name, Input::Field(name.into(), Shape::Only(Kind::Str)))).into(),
        };
        let columns = std::iter::once(("place", Input::Locator))
            .chain(names)
            .map(|(name, input)| (input.field(name), question.binder.inputs.add(name, input)))
            .collect();
        let mut batches =
            ScanExec::new(question.scan(), Output::Rows { columns, top: None }).execute(0, context)?;
        while let Some(batch) = runtime::block_on(batches.try_next())? {
            let places = batch.column(0).as_primitive::<UInt64Type>().values();
            let rows: Vec<u32> = (0..places.len() as u32)
                .filter(|row| named.binary_search(&Located(places[*row as usize])).is_err())
                .collect();
            let names = batch.columns()[1..].iter().map(|names| Column::from_array(names).gather(&rows));
            let ids = match &names.collect::<Result<Vec<_>>>()?[..] {
                [source, target, type_, subtype] => Key::column([source, target, type_, subtype])?,
                ids => ids[0].clone(),
            };
            let removes = Column::Bool(vec![true; rows.len()].into());
            let fixed = [(slot::ID, ids), (REMOVES, removes), source_column(source, rows.len())];
            spool.push(Block::assemble(rows.len(), fixed, BTreeMap::new()))?;
        }
        spool.finish()
    }
}
