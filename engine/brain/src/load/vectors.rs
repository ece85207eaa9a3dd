//! Giving a load's rows their vectors as they are read, before it waits for its turn.
//!
//! The floats go to a spool, and a row keeps just the hash. So the rest of a load treats a vector
//! as it does any other field.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Float32Type},
};
use brainlake_sql::{Error, Kind, RecordKind, Result, Text, Value, system, time::Tz};
use brainlake_store::{
    Snapshot, Space, Vector, VectorId, VectorSpool,
    columns::{Block, Column, Lane, slot},
    text_of,
};
use hashbrown::HashMap;
use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Load,
    rows::{Intake, REMOVES, no_column},
};
use crate::{
    Reader,
    export::{Header, Origin},
    source::{Chunk, at_row, cells},
};

/// What a row says of its entity's vector.
#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Nothing,
    Dropped,
    Is(VectorId),
}

pub(super) struct Vectors<'a> {
    reader: &'a Reader,
    space: Option<Arc<Space>>,
    /// Whether text gets vectors.
    embeds: bool,
    dry_run: bool,
    /// The vector of each text that has been embedded, by the text's hash.
    embedded: HashMap<u128, VectorId>,
    pub spool: VectorSpool,
}

/// A block with lanes that say what each row does to its entity's vector.
fn with_hashes(block: &Block, cells: &[Cell]) -> Result<Block> {
    let hashes = cells.iter().map(|cell| if let Cell::Is(id) = cell { Some(id.to_string()) } else { None });
    let dropped = Column::Bool(cells.iter().map(|cell| (*cell == Cell::Dropped).then_some(true)).collect());
    let own = [(Kind::Str, Column::from_texts(hashes)?), (Kind::Null, dropped)];
    let column = |slot: usize| block.column(slot).cloned();
    let lanes = block.layout().key_slots().map(|slot| Ok((block.layout().lane(slot).clone(), column(slot)?)));
    let lanes =
        lanes.chain(own.map(|(kind, column)| Ok((Lane { name: system::VECTOR.into(), kind }, column))));
    let fixed = (0..slot::FIXED).map(|slot| Ok((slot, column(slot)?))).collect::<Result<Vec<_>>>()?;
    Ok(Block::assemble(block.len(), fixed, lanes.collect::<Result<_>>()?))
}

/// An export's text is embedded as that of a load with ids and no times.
fn imported_text() -> Load {
    Load { id: vec![system::ID.into()], text: Some(system::TEXT.into()), ..Load::default() }
}

impl<'a> Vectors<'a> {
    pub(super) fn new(reader: &'a Reader, loads: &[Load], dry_run: bool) -> Result<Self> {
        let own = loads.iter().any(|load| load.vector.is_some());
        let has_text = loads.iter().any(|load| load.text.is_some() && load.kind() == RecordKind::Entity);
        let space = (own || has_text).then(|| reader.space()).transpose()?.flatten();
        let (embeds, spool) =
            (reader.embedding().applies(space.as_deref(), own), VectorSpool::new(space.as_deref()));
        Ok(Self { reader, space, embeds, dry_run, embedded: HashMap::new(), spool })
    }

    /// Takes in a chunk, and gives its block with the hash of each row's vector.
    pub(super) fn chunk(&mut self, load: &Load, intake: &mut Intake<'_>, mut chunk: Chunk) -> Result<Block> {
        if load.kind() == RecordKind::Relation || (load.vector.is_none() && load.text.is_none()) {
            return intake.chunk(chunk);
        }
        let given = load.vector.as_ref().map(|name| self.given(name, &mut chunk, intake.rows)).transpose()?;
        let block = intake.chunk(chunk)?;
        let mut cells = given.unwrap_or_else(|| vec![Cell::Nothing; block.len()]);
        cells
            .iter_mut()
            .filter(|cell| load.keep_nulls && **cell == Cell::Dropped)
            .for_each(|cell| *cell = Cell::Nothing);
        if self.follows_text() {
            self.follow_text(load, &block, &mut cells)?;
        }
        with_hashes(&block, &cells)
    }

    /// For the entities of an export, whose vectors must suit both the brain and the handle's embedder.
    pub(super) fn of_import(reader: &'a Reader, header: &Header, dry_run: bool) -> Result<Self> {
        let vectors = Self::new(reader, &[imported_text()], dry_run)?;
        if let Some(space) = &header.space {
            space.clone().joining(vectors.space.as_deref()).map_err(Error::of_data)?;
            reader.embedding().check(space).map_err(Error::of_data)?;
        }
        Ok(vectors)
    }

    /// Gives those entities the vectors that they bring or, in an export without any, those of their text.
    pub(super) fn imported(
        &mut self,
        header: &Header,
        origin: &Origin,
        block: Block,
        given: &[(usize, &[f32])],
    ) -> Result<Block> {
        let (mut cells, model) =
            (vec![Cell::Nothing; block.len()], header.space.as_ref().and_then(|space| space.model.as_ref()));
        for (row, vector) in given {
            let id = match &header.space {
                Some(space) => {
                    space.check_dimension(vector.len()).and_then(|()| self.spool.push(vector, model))
                }
                None => Err(Error::data(
                    "the entity has a vector, and the header has no space",
                    "export it again",
                )),
            };
            cells[*row] = Cell::Is(id.map_err(|error| origin.at_row(error.of_data(), &block, *row))?);
        }
        if !header.vectors && self.follows_text() && !block.layout().slots_of(system::TEXT).is_empty() {
            self.follow_text(&imported_text(), &block, &mut cells)?;
        }
        // These rows are whole, so they have nothing to drop.
        cells.iter_mut().filter(|cell| **cell == Cell::Dropped).for_each(|cell| *cell = Cell::Nothing);
        if cells.iter().all(|cell| *cell == Cell::Nothing) { Ok(block) } else { with_hashes(&block, &cells) }
    }

    fn follows_text(&self) -> bool {
        self.embeds || self.space.as_ref().is_some_and(|space| space.model.is_some())
    }

    fn keep(&mut self, value: &Value) -> Result<Cell> {
        if value.is_null() {
            Ok(Cell::Dropped)
        } else {
            self.spool.push(Vector::parse(value)?.values(), None).map(Cell::Is)
        }
    }

    /// Spools the vectors in a chunk's column, which follows `before` rows.
    fn given(&mut self, name: &Text, chunk: &mut Chunk, before: usize) -> Result<Vec<Cell>> {
        let locate = |(row, cell): (usize, Result<Cell>)| {
            cell.map_err(|error| at_row(error.of_data(), before + row + 1))
        };
        match chunk {
            Chunk::Dicts(rows) => {
                let cell = |row: &brainlake_sql::Map| {
                    row.get(name).map_or(Ok(Cell::Nothing), |value| self.keep(value))
                };
                rows.iter().map(cell).enumerate().map(locate).collect()
            }
            Chunk::Batch(batch) => {
                let names = batch.schema_ref().fields().iter().map(|field| field.name());
                let column = batch.column_by_name(name).ok_or_else(|| no_column(name, names))?;
                (0..column.len()).map(|row| self.row_of(column, row)).enumerate().map(locate).collect()
            }
        }
    }

    fn row_of(&mut self, column: &ArrayRef, row: usize) -> Result<Cell> {
        let items = match column.data_type() {
            _ if column.is_null(row) => return Ok(Cell::Dropped),
            DataType::FixedSizeList(..) => Some(column.as_fixed_size_list().value(row)),
            DataType::List(_) => Some(column.as_list::<i32>().value(row)),
            DataType::LargeList(_) => Some(column.as_list::<i64>().value(row)),
            _ => None,
        };
        match items.filter(|items| items.data_type().is_numeric() && items.null_count() == 0) {
            Some(items) => self
                .spool
                .push(cast(&items, &DataType::Float32)?.as_primitive::<Float32Type>().values(), None)
                .map(Cell::Is),
            None => self.keep(&cells::value(&cells::from_array(&column.slice(row, 1), Tz::UTC)?, 0)?),
        }
    }

    /// Gives the rows that bring no vector that of their text: the one that it has, or a new one.
    fn follow_text(&mut self, load: &Load, block: &Block, cells: &mut [Cell]) -> Result<()> {
        let lanes = block
            .layout()
            .slots_of(system::TEXT)
            .map(|slot| Ok((block.layout().lane(slot).kind, block.column(slot)?.clone())));
        let (lanes, removes, mut pending) =
            (lanes.collect::<Result<Vec<_>>>()?, block.column(REMOVES)?.present(), Vec::new());
        for row in (0..block.len()).filter(|row| !removes.value(*row)) {
            let data =
                lanes.iter().find_map(|(kind, column)| column.value(*kind, row).transpose()).transpose()?;
            if let Some(data) = data.filter(|_| !matches!(cells[row], Cell::Is(_))) {
                cells[row] = Cell::Dropped;
                pending.extend((!data.is_null()).then_some((row, data)));
            }
        }
        if self.space.is_some() && !load.mints() && !pending.is_empty() {
            let (known, horizon) = self.reader.read(|snapshot| {
                Ok((unchanged(snapshot, load, block.column(slot::ID)?, &pending)?, snapshot.horizon()))
            })?;
            for ((row, _), id) in pending.iter().zip(known) {
                id.into_iter().for_each(|id| cells[*row] = Cell::Is(self.spool.reuse(id, horizon)));
            }
        }
        pending.retain(|(row, _)| self.embeds && cells[*row] == Cell::Dropped);
        let texts: Vec<_> = pending
            .iter()
            .map(|(_, data)| text_of(data))
            .map(|text| (xxh3_128(text.as_bytes()), text))
            .collect();
        let new: IndexMap<u128, &str> = texts
            .iter()
            .filter(|(hash, _)| !self.embedded.contains_key(hash))
            .map(|(hash, text)| (*hash, &**text))
            .collect();
        if self.dry_run {
            // Any hash of the text tells the rows apart as its vector's would.
            self.embedded.extend(new.keys().map(|hash| (*hash, VectorId::from(*hash))));
        } else if !new.is_empty() {
            let runner = self.reader.embedding().runner(self.space.as_deref())?;
            let vectors = runner.embed(&new.values().copied().collect::<Vec<_>>(), self.space.as_deref());
            for (hash, vector) in new.keys().zip(vectors.map_err(Error::of_data)?) {
                self.embedded.insert(
                    *hash,
                    self.spool.push(vector.values(), Some(&runner.record)).map_err(Error::of_data)?,
                );
            }
        }
        pending
            .iter()
            .zip(&texts)
            .for_each(|((row, _), (hash, _))| cells[*row] = Cell::Is(self.embedded[hash]));
        Ok(())
    }
}

/// The vector that each row's entity has for the row's data. A row with a time may repeat any of
/// its entity's versions.
fn unchanged(
    snapshot: &Snapshot,
    load: &Load,
    ids: &Column,
    rows: &[(usize, Value)],
) -> Result<Vec<Option<VectorId>>> {
    let (id, reach) =
        (|row: usize| ids.text(row).unwrap_or_default(), if load.time.is_some() { usize::MAX } else { 1 });
    snapshot.prefetch_versions(RecordKind::Entity, rows.iter().map(|(row, _)| id(*row)))?;
    let (mut histories, mut found) = (HashMap::new(), Vec::new());
    for (row, data) in rows {
        if !histories.contains_key(id(*row)) {
            let versions =
                snapshot.history(RecordKind::Entity, id(*row), (0, snapshot.generation()), reach)?;
            let pairs = versions.iter().filter_map(|version| {
                Some((version.fields.get(system::TEXT)?.to_tagged(), VectorId::of(version)?))
            });
            histories.insert(id(*row), pairs.collect::<HashMap<_, _>>());
        }
        found.push(histories[id(*row)].get(&data.to_tagged()).copied());
    }
    Ok(found)
}
