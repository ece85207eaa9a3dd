//! JSON and JSON Lines. The engine's stamps are epoch milliseconds, and users' own times ISO strings.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{Array, AsArray, Int64Array, RecordBatch},
    compute::cast,
    datatypes::{DataType, FieldRef, Float64Type, Int64Type, TimeUnit::Millisecond},
    error::ArrowError,
    json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder},
};
use brainlake::{Fact, Map, Result, Value};
use serde::de::IgnoredAny;

use super::{Answer, Out, rows::is_json, unwritten};

pub(super) static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Ours))
});

/// The cells that Arrow's own writer would spell otherwise than a record does.
#[derive(Debug)]
struct Ours;

struct Each<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for Each<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

impl EncoderFactory for Ours {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Timestamp(Millisecond, _) | DataType::Duration(Millisecond) => {
                let ints: Int64Array = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                Box::new(Each(move |row, out: &mut Vec<u8>| {
                    drop(serde_json::to_writer(out, &ints.value(row)))
                }))
            }
            DataType::Float32 | DataType::Float64 => {
                let floats = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
                if !floats.values().iter().any(|float| float.is_infinite()) {
                    return Ok(None);
                }
                Box::new(Each(move |row, out: &mut Vec<u8>| {
                    out.extend(Value::from(floats.value(row)).to_json().bytes())
                }))
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if is_json(field) => {
                let texts = cast(array, &DataType::Utf8View)?.as_string_view().clone();
                Box::new(Each(move |row, out: &mut Vec<u8>| match texts.value(row) {
                    // SQL can put other text in such a column.
                    text if text.contains('\n') || serde_json::from_str::<IgnoredAny>(text).is_err() => {
                        drop(serde_json::to_writer(out, text));
                    }
                    json => out.extend(json.bytes()),
                }))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

/// An array, or lines. Nothing is written before the first item, which may be a refusal.
struct Items<'a> {
    out: Out<'a>,
    lines: bool,
    is_empty: bool,
}

impl Items<'_> {
    fn push(&mut self, item: impl FnOnce(Out<'_>) -> Result<()>) -> Result<()> {
        match (self.lines, std::mem::take(&mut self.is_empty)) {
            (true, _) => item(self.out).and_then(|()| put(self.out, "\n")),
            (false, first) => put(self.out, if first { "[" } else { ",\n" }).and_then(|()| item(self.out)),
        }
    }

    fn push_value(&mut self, value: &Value) -> Result<()> {
        self.push(|out| put(out, value.to_json()))
    }

    fn push_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let key = format!(
                "{}{}:",
                if columns.is_empty() { "" } else { "," },
                Value::from(&**field.name()).to_json()
            );
            columns.push((
                key,
                make_encoder(field, array, &OPTIONS).map_err(unwritten)?,
                array.logical_nulls(),
            ));
        }
        let mut object = Vec::new();
        (0..batch.num_rows()).try_for_each(|row| {
            object.clear();
            object.push(b'{');
            for (key, cells, nulls) in &mut columns {
                object.extend_from_slice(key.as_bytes());
                match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    true => object.extend_from_slice(b"null"),
                    false => cells.encode(row, &mut object),
                }
            }
            object.push(b'}');
            self.push(|out| put(out, &object))
        })
    }
}

fn put(out: Out<'_>, bytes: impl AsRef<[u8]>) -> Result<()> {
    out.write_all(bytes.as_ref()).map_err(unwritten)
}

/// Writes a generation on one line. Its ops may be too many to hold at once.
pub(crate) fn write_fact(fact: &Fact, out: Out<'_>) -> Result<()> {
    let head = Value::from(fact.describe()).to_json();
    put(out, head.strip_suffix('}').unwrap_or_default())?;
    put(out, ",\"ops\":[")?;
    for (at, op) in fact.ops().enumerate() {
        let op: Map = op?.to_dict();
        put(out, if at == 0 { "" } else { "," }).and_then(|()| put(out, Value::from(op).to_json()))?;
    }
    put(out, "]}")
}

pub(super) fn write(answer: Answer, lines: bool, out: Out<'_>) -> Result<()> {
    let lines = lines || matches!(answer, Answer::Row(_) | Answer::Value(_));
    let mut items = Items { out, lines, is_empty: true };
    match answer {
        Answer::Value(value) => items.push_value(&value)?,
        Answer::Items(mut values) => values.try_for_each(|value| items.push_value(&value?))?,
        Answer::Facts(mut facts) => {
            facts.try_for_each(|fact| fact.and_then(|fact| items.push(|out| write_fact(&fact, out))))?
        }
        Answer::Row(row) => row.batches.iter().try_for_each(|batch| items.push_rows(batch))?,
        Answer::Table(_, mut batches) => batches.try_for_each(|batch| items.push_rows(&batch?))?,
    }
    if lines { Ok(()) } else { put(items.out, if items.is_empty { "[]\n" } else { "]\n" }) }
}
