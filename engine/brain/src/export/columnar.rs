//! Parquet: a row for each record, and the header among the file's metadata.
//!
//! A top-level key gets a column of its own type, or of tagged JSON if it is mixed or nested. Whatever
//! no column holds is in `system.rest`, so a value never depends on how the columns were chosen.

use std::{io::Write, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, Float32Builder, ListBuilder, RecordBatch, RecordBatchReader, new_null_array,
    },
    datatypes::{DataType, Field, Float32Type, Schema},
};
use brainlake_sql::{
    Binder, Error, Kind, Map, RecordKind, Result, Shape, Text, Traits, Value, system, time::Tz,
};
use brainlake_store::{
    columns::{Block, Column, Lane, Rows, slot},
    runtime,
};
use indexmap::IndexMap;
use parquet::{
    arrow::{
        ArrowWriter, ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder},
        arrow_writer::compute_leaves,
    },
    basic::Compression,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
    },
};

use super::{
    Header, Origin, Records,
    header::{ENGINE, Form, KIND, MARK, STAMPS},
    selection::{Page, Selection},
    sheet::{MOST_COLUMNS, Sheet},
    unwritten,
};
use crate::source::{Opened, cells, guarded};

const REST: &str = "system.rest";
/// About how many decoded bytes are read at a time, and the most rows.
const BATCH: (usize, usize) = (8 << 20, 32_768);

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

    fn schema(&self, has_vectors: bool) -> Schema {
        let text = |name: &str| Field::new(name, DataType::Utf8, false);
        let keys = self.0.iter().map(|(name, kind)| kind.map_or(Shape::Json, Shape::Only).field(name));
        let stamps = STAMPS.map(|(name, ..)| Binder::input(name, Shape::Empty).field(name));
        let vector = has_vectors
            .then(|| Field::new(system::VECTOR, DataType::new_list(DataType::Float32, true), true));
        let fields = [text(KIND), text(system::ID)].into_iter().chain(keys).chain(stamps);
        Schema::new(fields.chain([Shape::Json.field(REST)]).chain(vector).collect::<Vec<_>>())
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
        if let Some(field) = schema.fields().get(arrays.len()) {
            let mut lists = ListBuilder::new(Float32Builder::new());
            for vector in vectors {
                vector.iter().for_each(|vector| lists.values().append_slice(vector.values()));
                lists.append(vector.is_some());
            }
            arrays.push(if vectors.is_empty() {
                new_null_array(field.data_type(), len)
            } else {
                Arc::new(lists.finish())
            });
        }
        Ok(arrays)
    }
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
    let schema = Arc::new(columns.schema(selection.header.vectors));
    let floats = vec![system::VECTOR.to_owned(), "list".into(), "item".into()];
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        // A column of distinct values gives up its dictionary early.
        .set_dictionary_page_size_limit(64 << 10)
        .set_column_dictionary_enabled(system::ID.into(), false)
        .set_column_dictionary_enabled(floats.into(), false)
        .set_key_value_metadata(Some(vec![KeyValue::new(MARK.into(), selection.header.encode()?)]));
    let writer = ArrowWriter::try_new(out, Arc::clone(&schema), Some(properties.build()));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(unwritten)?;
    let row_group = |pages: &[Page]| {
        // The group's number matters only to encryption.
        let mut writers = factory.create_column_writers(0).map_err(Error::internal)?;
        for page in pages {
            for ((array, field), writer) in
                columns.arrays(page, &schema)?.iter().zip(schema.fields()).zip(&mut writers)
            {
                let leaves = compute_leaves(field, array);
                leaves
                    .and_then(|leaves| leaves.iter().try_for_each(|leaf| writer.write(leaf)))
                    .map_err(Error::internal)?;
            }
        }
        writers.into_iter().map(|writer| writer.close().map_err(Error::internal)).collect::<Result<Vec<_>>>()
    };
    selection.pump(row_group, |chunks| {
        let mut group = file.next_row_group().map_err(unwritten)?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(unwritten)?;
        group.close().map(drop).map_err(unwritten)
    })?;
    file.close().map(drop).map_err(unwritten)
}

pub(super) struct Columnar {
    batches: ParquetRecordBatchReader,
    /// How many have been read.
    rows: usize,
}

fn as_parquet(origin: &Origin) -> String {
    format!("{}, as Parquet,", origin.name)
}

/// Reads a batch that follows so many rows.
fn sheet(batch: &RecordBatch, before: usize, origin: &Origin) -> Result<Vec<Records>> {
    let mut sheet = Sheet::default();
    sheet.numbers.extend((before as i64 + 1..).take(batch.num_rows()));
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let name = field.name().as_str();
        let in_column = |error: Error| error.within(format_args!("the column {name:?}"));
        let at = |error: Error, row: usize| origin.at(in_column(error), before + row + 1);
        let unfit = || {
            origin.refuse(format_args!("has {} in the column {name:?}", array.data_type()), "export it again")
        };
        if name == system::VECTOR {
            let lists = array.as_list_opt::<i32>().ok_or_else(unfit)?;
            for (row, floats) in lists.iter().enumerate().filter_map(|(row, floats)| Some((row, floats?))) {
                let floats =
                    floats.as_primitive_opt::<Float32Type>().filter(|floats| floats.null_count() == 0);
                sheet.vectors.push((row, floats.ok_or_else(unfit)?.values().to_vec()));
            }
        } else if name == REST || field.extension_type_name() == Some("arrow.json") {
            let texts = array.as_string_opt::<i32>().ok_or_else(unfit)?;
            for (row, text) in texts.iter().enumerate().filter_map(|(row, text)| Some((row, text?))) {
                let malformed =
                    |cause| Error::data(format!("the JSON is malformed: {cause}"), "export it again");
                let filled = if name == REST {
                    let keys = serde_json::from_str::<Map>(text).map_err(malformed);
                    keys.and_then(|keys| {
                        keys.into_iter().try_for_each(|(key, value)| sheet.put(row, &key, value))
                    })
                } else {
                    serde_json::from_str(text)
                        .map_err(malformed)
                        .and_then(|value| sheet.put(row, name, value))
                };
                filled.map_err(|error| at(error, row))?;
            }
        } else if array.data_type().is_nested() {
            return Err(unfit());
        } else {
            let lanes =
                cells::from_array(array, Tz::UTC).map_err(|error| in_column(error).within(&origin.name))?;
            sheet
                .lanes
                .extend(lanes.into_iter().map(|(kind, column)| (Lane { name: name.into(), kind }, column)));
        }
    }
    sheet.finish(origin)
}

impl Columnar {
    pub(super) fn open(file: Opened<'_>, origin: &Origin) -> Result<(Header, Self)> {
        let what = as_parquet(origin);
        let builder = guarded(&what, || Ok(ParquetRecordBatchReaderBuilder::try_new(file.seekable()?)?))?;
        let pairs = builder.metadata().file_metadata().key_value_metadata();
        let marked =
            pairs.into_iter().flatten().find(|pair| pair.key == MARK).and_then(|pair| pair.value.as_deref());
        let header = Header::decode(marked.unwrap_or_default().as_bytes(), origin)?;
        let widths = builder
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.total_byte_size() / group.num_rows().max(1));
        let rows = (BATCH.0 / (widths.max().unwrap_or(0).max(1) as usize)).clamp(1, BATCH.1);
        let fields = builder.schema().fields().iter().enumerate();
        let read = fields
            .filter(|(_, field)| STAMPS.iter().all(|(name, ..)| name != field.name()))
            .map(|(at, _)| at);
        let mask = ProjectionMask::roots(builder.parquet_schema(), read);
        let batches = guarded(&what, || Ok(builder.with_projection(mask).with_batch_size(rows).build()?))?;
        let schema = batches.schema();
        let mut seen = hashbrown::HashSet::new();
        match schema.fields().iter().find(|field| !seen.insert(field.name())) {
            Some(field) => {
                Err(origin
                    .refuse(format_args!("has two columns named {:?}", field.name()), "export it again"))
            }
            None => Ok((header, Self { batches, rows: 0 })),
        }
    }

    /// The next records, unless the file has ended.
    pub(super) fn next(&mut self, origin: &Origin) -> Result<Option<Vec<Records>>> {
        let mut batches = Vec::new();
        while batches.len() < runtime::cores()
            && let Some(batch) = guarded(&as_parquet(origin), || Ok(self.batches.next().transpose()?))?
        {
            self.rows += batch.num_rows();
            batches.push((self.rows - batch.num_rows(), batch));
        }
        let sheets = runtime::map(batches.len(), |at| sheet(&batches[at].1, batches[at].0, origin))?;
        Ok((!sheets.is_empty()).then(|| sheets.into_iter().flatten().collect()))
    }
}
