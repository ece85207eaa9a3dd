//! Parquet: a row for each record, and the header among the file's metadata.
//!
//! A top-level key gets a column of its own type, or of tagged JSON if it is mixed or nested. Whatever
//! no column holds is in `system.rest`, so a value never depends on how the columns were chosen.

mod read;

use std::{io::Write, sync::Arc};

use arrow::{
    array::{ArrayRef, BinaryArray, Float32Builder, ListBuilder, StringArray, new_null_array},
    datatypes::{DataType, Field, Schema},
};
use brainlake_sql::{Binder, Error, Kind, Map, RecordKind, Result, Shape, Text, Traits, Value, system};
use brainlake_store::columns::{Block, Column, Lane, Rows, slot};
use indexmap::IndexMap;
use parquet::{
    arrow::{
        ArrowWriter,
        arrow_writer::{ArrowColumnChunk, compute_leaves},
    },
    basic::Compression,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
    },
};
pub(super) use read::Columnar;

use super::{
    Header,
    header::{CONTENT, ENGINE, Form, KIND, MARK, STAMPS},
    selection::{Page, Selection},
    sheet::MOST_COLUMNS,
    unwritten,
};

const REST: &str = "system.rest";
const BYTES: &str = "system.bytes";

/// The keys that have columns, each with the kind of its values, or none for tagged JSON.
struct Columns(IndexMap<Text, Option<Kind>>);

/// The one kind of scalar that a field has held, nulls aside.
fn scalar(traits: Traits) -> Option<Kind> {
    if let Shape::Only(kind) = traits.shape() { Some(kind) } else { None }
}

impl Columns {
    fn choose(selection: &Selection<'_>) -> Self {
        let (catalogue, mut seen) = (selection.snapshot().catalogue(), IndexMap::<Text, Traits>::new());
        for scope in RecordKind::ALL.into_iter().filter_map(|kind| selection.scope(kind)) {
            let is_dict =
                |key: &str| catalogue.traits(key, &scope).is_some_and(|traits| traits.has(Kind::Dict));
            let is_wanted = |name: &str| {
                let bears = |field: &Text| {
                    field.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                };
                selection.fields(scope.kind).is_none_or(|fields| fields.iter().any(bears))
            };
            for (name, traits) in catalogue.in_scope(&scope) {
                let is_inner = !system::is_reserved(name)
                    && name.match_indices('.').any(|(dot, _)| is_dict(&name[..dot]));
                if !is_inner && is_wanted(name) {
                    let all = seen.entry(Text::clone(name)).or_default();
                    *all = *all | traits;
                }
            }
        }
        let engine = ENGINE.iter().map(|field| {
            let kind = match field.form {
                Form::Name | Form::Text => Some(Kind::Str),
                Form::Number => Some(Kind::Float),
                Form::Any => seen.get(field.name).map_or(Some(Kind::Str), |traits| scalar(*traits)),
            };
            (field.name.into(), kind)
        });
        let own = seen.iter().filter(|(name, _)| !system::is_reserved(name)).take(MOST_COLUMNS);
        Self(engine.chain(own.map(|(name, traits)| (Text::clone(name), scalar(*traits)))).collect())
    }

    fn schema(&self, header: &Header) -> Schema {
        let text = |name: &str| Field::new(name, DataType::Utf8, false);
        let keys = self.0.iter().map(|(name, kind)| kind.map_or(Shape::Json, Shape::Only).field(name));
        let stamps = STAMPS.map(|(name, ..)| Binder::input(name, Shape::Empty).field(name));
        let bytes = header.content.then(|| Field::new(BYTES, DataType::Binary, true));
        let vector = header
            .vectors
            .then(|| Field::new(system::VECTOR, DataType::new_list(DataType::Float32, true), true));
        let fields = [text(KIND), text(system::ID)].into_iter().chain(keys).chain(stamps);
        Schema::new(fields.chain([Shape::Json.field(REST)]).chain(vector).chain(bytes).collect::<Vec<_>>())
    }

    /// A page's arrays, in the order of the schema.
    fn arrays(&self, Page { kind, block, vectors }: &Page, schema: &Schema) -> Result<Vec<ArrayRef>> {
        let (layout, len) = (block.layout(), block.len());
        let fits = |lane: &Lane| {
            self.0.get(&lane.name).is_some_and(|kind| kind.is_none_or(|kind| kind == lane.kind))
        };
        // What the block has as JSON, or in lanes that no column takes.
        let odd: Vec<usize> = layout.key_slots().filter(|slot| !fits(layout.lane(*slot))).collect();
        let mut rest = Vec::new();
        if layout.has_rest || !odd.is_empty() {
            let odd = block.take(&Rows::Range(0..len), odd.into_iter().chain([slot::REST]))?;
            rest = (0..len).map(|row| odd.fields(row)).collect::<Result<Vec<Map>>>()?;
        }
        let mut columns = vec![Column::repeat(kind.name(), len), block.column(slot::ID)?.clone()];
        for (name, kind) in &self.0 {
            columns.push(key_column(block, name, *kind, &mut rest)?);
        }
        STAMPS
            .iter()
            .try_for_each(|(.., slot)| block.column(*slot).map(|column| columns.push(column.clone())))?;
        columns.push(match rest.is_empty() {
            true => Column::Absent(len),
            false => {
                Column::from_texts(rest.iter().map(|keys| (!keys.is_empty()).then(|| keys.to_tagged())))?
            }
        });
        let arrays = columns
            .into_iter()
            .zip(schema.fields())
            .map(|(column, field)| column.into_array(field.data_type()));
        let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
        for field in &schema.fields()[arrays.len()..] {
            arrays.push(if field.name() == system::VECTOR && !vectors.is_empty() {
                let mut lists = ListBuilder::new(Float32Builder::new());
                for vector in vectors {
                    vector.iter().for_each(|vector| lists.values().append_slice(vector.values()));
                    lists.append(vector.is_some());
                }
                Arc::new(lists.finish())
            } else {
                new_null_array(field.data_type(), len)
            });
        }
        Ok(arrays)
    }
}

/// The arrays of some pieces of files, in the order of the schema.
fn content_arrays(pieces: &[(Text, Vec<u8>)], schema: &Schema) -> Vec<ArrayRef> {
    let array = |field: &Arc<Field>| -> ArrayRef {
        match field.name().as_str() {
            KIND => Arc::new(StringArray::from(vec![CONTENT; pieces.len()])),
            system::ID => Arc::new(StringArray::from_iter_values(pieces.iter().map(|piece| &piece.0))),
            BYTES => Arc::new(BinaryArray::from_iter_values(pieces.iter().map(|piece| &piece.1))),
            _ => new_null_array(field.data_type(), pieces.len()),
        }
    };
    schema.fields().iter().map(array).collect()
}

/// One key's column. What it takes from the `rest` of a row is removed from that.
fn key_column(block: &Block, name: &str, kind: Option<Kind>, rest: &mut [Map]) -> Result<Column> {
    let (layout, len) = (block.layout(), block.len());
    let mut slots = layout.slots_of(name);
    if slots.is_empty() && layout.has_rest && !system::is_reserved(name) {
        let fits =
            |keys: &Map| keys.get(name).is_some_and(|value| kind.is_none_or(|kind| kind == value.kind()));
        let values: Vec<_> =
            rest.iter_mut().map(|keys| if fits(keys) { keys.remove(name) } else { None }).collect();
        let cells = values.iter().enumerate().filter_map(|(row, value)| Some((row, value.as_ref()?)));
        return match kind {
            Some(kind) => Column::from_cells(kind, len, cells),
            None => Column::from_texts(values.iter().map(|value| value.as_ref().map(Value::to_tagged))),
        };
    }
    // Lists and dicts are stored as tagged JSON already.
    let as_stored = match kind {
        Some(kind) => slots.find(|slot| layout.lane(*slot).kind == kind),
        None if slots.len() > 1 || slots.clone().any(|slot| !layout.lane(slot).kind.is_nested()) => {
            let lanes = slots
                .map(|slot| Ok((layout.lane(slot).kind, block.column(slot)?)))
                .collect::<Result<Vec<_>>>()?;
            let cell = |row| {
                lanes.iter().find_map(|(kind, column)| column.value(*kind, row).transpose()).transpose()
            };
            let texts = (0..len).map(|row| Ok(cell(row)?.map(|value| value.to_tagged())));
            return Column::from_texts(texts.collect::<Result<Vec<_>>>()?.into_iter());
        }
        None => slots.next(),
    };
    as_stored.map_or(Ok(Column::Absent(len)), |slot| block.column(slot).cloned())
}

pub(super) fn write(selection: &Selection<'_>, out: impl Write + Send) -> Result<()> {
    let columns = Columns::choose(selection);
    let schema = Arc::new(columns.schema(&selection.header));
    let floats = vec![system::VECTOR.to_owned(), "list".into(), "item".into()];
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        // A column of distinct values gives up its dictionary early.
        .set_dictionary_page_size_limit(64 << 10)
        .set_column_dictionary_enabled(system::ID.into(), false)
        .set_column_dictionary_enabled(BYTES.into(), false)
        .set_column_dictionary_enabled(floats.into(), false)
        .set_key_value_metadata(Some(vec![KeyValue::new(MARK.into(), selection.header.encode()?)]));
    let writer = ArrowWriter::try_new(out, Arc::clone(&schema), Some(properties.build()));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(unwritten)?;
    let row_group = |parts: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>| {
        // The group's number matters only to encryption.
        let mut writers = factory.create_column_writers(0).map_err(Error::internal)?;
        for arrays in parts {
            for ((array, field), writer) in arrays?.iter().zip(schema.fields()).zip(&mut writers) {
                let leaves = compute_leaves(field, array);
                leaves
                    .and_then(|leaves| leaves.iter().try_for_each(|leaf| writer.write(leaf)))
                    .map_err(Error::internal)?;
            }
        }
        writers.into_iter().map(|writer| writer.close().map_err(Error::internal)).collect::<Result<Vec<_>>>()
    };
    let mut append = |chunks: Vec<ArrowColumnChunk>| {
        let mut group = file.next_row_group().map_err(unwritten)?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(unwritten)?;
        group.close().map(drop).map_err(unwritten)
    };
    selection
        .pump(|pages| row_group(&mut pages.iter().map(|page| columns.arrays(page, &schema))), &mut append)?;
    selection
        .contents(|pieces| append(row_group(&mut std::iter::once(Ok(content_arrays(pieces, &schema))))?))?;
    file.close().map(drop).map_err(unwritten)
}
