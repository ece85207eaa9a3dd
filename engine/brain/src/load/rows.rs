//! Checking a source's rows, and putting them in blocks.
//!
//! In these blocks a stored null means "drop this key", and an absent value "leave it alone". The
//! fixed slots hold what a row says of itself, under the names below.

use std::collections::{BTreeMap, BTreeSet};

use arrow::{
    array::{Array, BooleanArray, RecordBatch},
    buffer::BooleanBuffer,
    datatypes::Schema,
};
use brainlake_sql::{Error, Kind, Map, Result, Stamp, Text, Value, limits, system, time};
use brainlake_store::columns::{Block, Column, Lane, slot};
use indexmap::IndexSet;

use super::Load;
use crate::{
    source::{
        Chunk, at_row,
        cells::{self, Cells},
    },
    write::{check_name, mint_id, settle},
};

/// The row's exact time: microseconds, and any nanoseconds beyond them.
pub(super) const TIME: [usize; 2] = [slot::UNTIL, slot::KEY];
/// True where the row removes its id.
pub(super) const REMOVES: usize = slot::ENDS;

pub(super) fn check_past(stamp: Stamp, now: Stamp) -> Result<()> {
    if stamp <= now {
        return Ok(());
    }
    let message = format!("the time {} is in the future", time::iso(stamp.saturating_mul(1000)));
    Err(Error::data(message, "check its time zone; to store a planned time, load it as an ordinary column"))
}

/// The columns of a schema that give the id, type, time and removal, and those that are stored.
struct Roles {
    special: [Option<usize>; 4],
    stored: Vec<(Text, usize)>,
}

pub(super) struct Intake<'a> {
    load: &'a Load,
    now: Stamp,
    zone: time::Tz,
    pub rows: usize,
    /// The metadata columns met, in order.
    pub declared: IndexSet<Text>,
    pub types: BTreeSet<Text>,
    /// The columns that were named and that no dict has had so far.
    unmet: Vec<&'a Text>,
}

fn no_column(name: &str, present: impl Iterator<Item = impl AsRef<str>>) -> Error {
    let present: Vec<String> = present.take(30).map(|name| format!("{:?}", name.as_ref())).collect();
    Error::argument(
        format!("the source has no column {name:?}"),
        format!("name one of {}", present.join(", ")),
    )
    .with("column", name)
}

impl<'a> Intake<'a> {
    pub(super) fn new(load: &'a Load, now: Stamp) -> Self {
        let types = load
            .type_column
            .is_none()
            .then(|| load.type_.clone().unwrap_or_else(|| "thing".into()))
            .into_iter()
            .collect();
        let unmet = [&load.text, &load.removed].into_iter().flatten().collect();
        let declared = load.columns.iter().flatten().cloned().collect();
        Self { load, now, zone: load.timezone.unwrap_or(time::Tz::UTC), rows: 0, declared, types, unmet }
    }

    fn special(&self) -> [Option<&'a Text>; 4] {
        [&self.load.id, &self.load.type_column, &self.load.time, &self.load.removed].map(Option::as_ref)
    }

    fn is_metadata(&self, name: &str) -> bool {
        match &self.load.columns {
            Some(_) => self.declared.contains(name),
            None => !self
                .special()
                .into_iter()
                .chain([self.load.text.as_ref()])
                .flatten()
                .any(|special| &**special == name),
        }
    }

    pub(super) fn chunk(&mut self, chunk: Chunk) -> Result<Block> {
        match chunk {
            Chunk::Batch(batch) => {
                let roles = self.roles(batch.schema_ref())?;
                self.unmet.clear();
                self.batch(&roles, &batch)
            }
            Chunk::Dicts(rows) => self.dicts(rows),
        }
    }

    fn roles(&mut self, schema: &Schema) -> Result<Roles> {
        let names = || schema.fields().iter().map(|field| field.name().as_str());
        let mut seen = BTreeSet::new();
        if let Some(name) = names().find(|name| !seen.insert(*name)) {
            return Err(Error::data(
                format!("the source has two columns named {name:?}"),
                "rename one of them",
            ));
        }
        let find = |name: &Text| schema.index_of(name).map_err(|_| no_column(name, names()));
        let mut special = [None; 4];
        for (index, name) in special.iter_mut().zip(self.special()) {
            *index = name.map(find).transpose()?;
        }
        self.load.columns.iter().flatten().try_for_each(|name| find(name).map(drop))?;
        let mut stored: Vec<(Text, usize)> =
            names().map(Text::from).zip(0..).filter(|(name, _)| self.is_metadata(name)).collect();
        for (name, index) in &stored {
            let is_dict = matches!(
                schema.field(*index).data_type(),
                arrow::datatypes::DataType::Struct(_) | arrow::datatypes::DataType::Map(..)
            );
            system::check_unreserved(name, &if is_dict { Map::new().into() } else { Value::Null })?;
            self.declared.insert(Text::clone(name));
        }
        stored
            .extend(self.load.text.as_ref().map(find).transpose()?.map(|index| (system::TEXT.into(), index)));
        Ok(Roles { special, stored })
    }

    fn batch(&mut self, roles: &Roles, batch: &RecordBatch) -> Result<Block> {
        let (len, zone) = (batch.num_rows(), self.zone);
        let in_column = |index: usize, error: Error| {
            error.within(format_args!("the column {:?}", batch.schema_ref().field(index).name()))
        };
        let read = |index: usize| {
            cells::from_array(batch.column(index), zone).map_err(|error| in_column(index, error))
        };
        let mut lanes = BTreeMap::new();
        for (name, index) in &roles.stored {
            let cells = read(*index)?;
            let set = cells
                .iter()
                .map(|(_, column)| column.present())
                .reduce(|a, b| &a | &b)
                .unwrap_or_else(|| BooleanBuffer::new_unset(len));
            if !self.load.keep_nulls && set.count_set_bits() < len {
                lanes.insert(
                    Lane { name: Text::clone(name), kind: Kind::Null },
                    Column::Bool(BooleanArray::new(BooleanBuffer::new_set(len), Some((!&set).into()))),
                );
            }
            lanes.extend(
                cells.into_iter().map(|(kind, column)| (Lane { name: Text::clone(name), kind }, column)),
            );
        }
        // A time column may be finer than stored times can be.
        let exact = roles.special[2]
            .map(|index| cells::instants(batch.column(index), zone).map_err(|error| in_column(index, error)))
            .transpose()?
            .flatten();
        let mut special: [Option<Cells>; 4] = Default::default();
        for (role, (cells, index)) in special.iter_mut().zip(roles.special).enumerate() {
            *cells = match &exact {
                Some((micros, _)) if role == 2 => Some(vec![(Kind::DateTime, Column::Int(micros.clone()))]),
                _ => index.map(read).transpose()?,
            };
        }
        self.block(
            len,
            special,
            exact.and_then(|(_, nanos)| nanos).map(|nanos| (TIME[1], Column::Int(nanos))),
            lanes,
        )
    }

    fn dicts(&mut self, mut rows: Vec<Map>) -> Result<Block> {
        self.unmet.retain(|name| rows.iter().all(|row| row.get(name).is_none()));
        for (at, row) in rows.iter_mut().enumerate() {
            settle(row).map_err(|error| self.at(error, at))?;
        }
        let mut special: [Option<Cells>; 4] = Default::default();
        for (cells, name) in special.iter_mut().zip(self.special()) {
            let values = |name: &Text| {
                rows.iter().map(|row| row.get(name).cloned().unwrap_or_default()).collect::<Vec<_>>()
            };
            *cells = name.map(|name| cells::from_values(&values(name))).transpose()?;
        }
        for (at, row) in rows.iter_mut().enumerate() {
            let text = self.load.text.as_ref().and_then(|name| row.get(name)).cloned();
            row.retain(|key, _| self.is_metadata(key));
            for (key, value) in row.iter() {
                system::check_unreserved(key, value).map_err(|error| self.at(error, at))?;
                self.declared.insert(Text::clone(key));
            }
            text.into_iter().for_each(|text| row.insert(system::TEXT, text));
            row.retain(|_, value| !(self.load.keep_nulls && value.is_null()));
        }
        let fields = Block::from_fields(Vec::new(), &rows)?;
        let lanes = fields
            .layout()
            .key_slots()
            .map(|slot| Ok((fields.layout().lane(slot).clone(), fields.column(slot)?.clone())));
        self.block(
            rows.len(),
            special,
            Some((slot::REST, fields.column(slot::REST)?.clone())),
            lanes.collect::<Result<_>>()?,
        )
    }

    /// Refuses a column that was named but that no dict had.
    pub(super) fn check_dicts(&self) -> Result<()> {
        self.unmet
            .first()
            .filter(|_| self.rows > 0)
            .map_or(Ok(()), |name| Err(no_column(name, self.declared.iter())))
    }

    fn at(&self, error: Error, row: usize) -> Error {
        at_row(error, self.rows + row + 1)
    }

    fn block(
        &mut self,
        len: usize,
        [ids, types, times, removes]: [Option<Cells>; 4],
        more: Option<(usize, Column)>,
        mut lanes: BTreeMap<Lane, Column>,
    ) -> Result<Block> {
        let removes = removes.map_or(Ok(Column::Absent(len)), |cells| self.removals(&cells, len))?;
        let types = match types {
            Some(cells) => self.types(&cells, &removes)?,
            None => Column::repeat(self.types.first().map_or("", |type_| type_), len),
        };
        lanes.insert(Lane { name: system::TYPE.into(), kind: Kind::Str }, types);
        let times = times.map_or(Ok(Column::Absent(len)), |cells| self.times(&cells, len))?;
        let fixed = [(slot::ID, self.ids(ids.as_ref(), len)?), (TIME[0], times), (REMOVES, removes)];
        self.rows += len;
        Ok(Block::assemble(len, fixed.into_iter().chain(more), lanes))
    }

    /// Reads each row's cell, and says which row a refusal is about.
    fn each<T>(
        &self,
        cells: &Cells,
        len: usize,
        mut read: impl FnMut(usize, Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        (0..len)
            .map(|row| read(row, cells::value(cells, row)?).map_err(|error| self.at(error, row)))
            .collect()
    }

    fn ids(&self, cells: Option<&Cells>, len: usize) -> Result<Column> {
        let prefix = &self.load.id_prefix;
        let Some(cells) = cells else {
            return Column::from_texts((0..len).map(|_| Some(format!("{prefix}{}", mint_id()))));
        };
        if let [(Kind::Str, column @ Column::Text(ids))] = &cells[..]
            && prefix.is_empty()
            && ids.null_count() == 0
            && ids.offsets().lengths().all(|length| (1..=limits::ID.most).contains(&length))
        {
            return Ok(column.clone());
        }
        let ids = self.each(cells, len, |_, value| {
            let id = match value {
                Value::Str(id) => check_name("id", &id).map(|()| format!("{prefix}{id}"))?,
                Value::Int(id) => format!("{prefix}{id}"),
                // Past 2**53 a float may no longer be the number that was meant.
                Value::Float(id) if id.fract() == 0.0 && id.abs() <= (1u64 << 53) as f64 => {
                    format!("{prefix}{}", id as i64)
                }
                other => {
                    return Err(Error::data(
                        format!("the id is {}", other.brief()),
                        "give every row a string or a whole number as its id",
                    ));
                }
            };
            limits::ID.check(id.len()).map(|()| Some(id))
        })?;
        Column::from_texts(ids.into_iter())
    }

    fn types(&mut self, cells: &Cells, removes: &Column) -> Result<Column> {
        let removes = removes.present();
        let types = self.each(cells, removes.len(), |row, value| match value {
            Value::Str(type_) => check_name("type", &type_).map(|()| Some(type_)),
            Value::Null if removes.value(row) => Ok(None),
            other => Err(Error::data(
                format!("the type is {}", other.brief()),
                "give every row a string as its type",
            )),
        })?;
        self.types.extend(types.iter().flatten().cloned());
        Column::from_texts(types.into_iter())
    }

    fn removals(&self, cells: &Cells, len: usize) -> Result<Column> {
        let flags = self.each(cells, len, |_, value| match value {
            Value::Bool(true) => Ok(Some(true)),
            Value::Bool(false) | Value::Null => Ok(None),
            other => Err(Error::data(format!("removed is {}", other.brief()), "give a column of bools")),
        })?;
        Ok(Column::Bool(flags.into()))
    }

    fn times(&self, cells: &Cells, len: usize) -> Result<Column> {
        if let [(Kind::DateTime, column @ Column::Int(times))] = &cells[..]
            && times.null_count() == 0
            && arrow::compute::max(times).map(time::stamp) <= Some(self.now)
        {
            return Ok(column.clone());
        }
        let times = self.each(cells, len, |_, value| {
            let read = match &value {
                Value::Str(text) => time::parse(text),
                other => time::instant(other).map(|micros| (micros, other.kind() == Kind::DateTime)),
            };
            let (micros, aware) = read.ok_or_else(|| {
                Error::data(
                    format!("the time is {}", value.brief()),
                    "give every row a datetime, a date or an ISO string",
                )
            })?;
            let micros = if aware { micros } else { time::localize(micros, self.zone)? };
            Value::DateTime(micros).settle(0)?;
            check_past(time::stamp(micros), self.now).map(|()| micros)
        })?;
        Ok(Column::Int(times.into()))
    }
}
