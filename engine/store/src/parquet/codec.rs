//! The body of one page, to and from a column, on the parquet crate's encoders.

use std::sync::Arc;

use arrow::{
    array::{Array, BooleanArray, PrimitiveArray, StringArray},
    buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer},
    datatypes::{ArrowPrimitiveType, ToByteSlice},
};
use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding},
    compression::{Codec, CodecOptions, create_codec},
    data_type::{DataType, Int32Type, Int64Type},
    encodings::{
        decoding::{Decoder, DeltaBitPackDecoder},
        encoding::{DeltaBitPackEncoder, Encoder},
        rle::{RleDecoder, RleEncoder},
    },
    errors::{ParquetError, Result},
};

use super::Type;
use crate::columns::{Column, padded};

pub(super) fn encoding(type_: Type, has_dictionary: bool) -> Encoding {
    match type_ {
        Type::Text if has_dictionary => Encoding::RLE_DICTIONARY,
        Type::Text => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        Type::Bool | Type::Float => Encoding::PLAIN,
        Type::Int | Type::Millis | Type::Micros | Type::Date => Encoding::DELTA_BINARY_PACKED,
    }
}

fn snappy() -> Result<Box<dyn Codec>> {
    create_codec(Compression::SNAPPY, &CodecOptions::default())?
        .ok_or_else(|| ParquetError::NYI("Snappy".into()))
}

pub(super) fn compress(raw: &[u8]) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    snappy()?.compress(raw, &mut packed).map(|()| packed)
}

pub(super) fn decompress(packed: &[u8]) -> Result<Bytes> {
    let mut raw = Vec::new();
    snappy()?.decompress(packed, &mut raw, None).map(|_| raw.into())
}

fn short() -> ParquetError {
    ParquetError::EOF("a page ends early".into())
}

fn put_runs(width: u8, values: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    let mut encoder = RleEncoder::new_from_buf(width, std::mem::take(out));
    values.for_each(|value| encoder.put(value));
    *out = encoder.consume();
}

fn put_deltas<T: DataType>(values: &[T::T], out: &mut Vec<u8>) -> Result<()> {
    let mut encoder = DeltaBitPackEncoder::<T>::new();
    encoder.put(values)?;
    out.extend_from_slice(&encoder.flush_buffer()?);
    Ok(())
}

fn bounds<T: Copy + Ord>(values: impl Iterator<Item = T>) -> Option<(T, T)> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Maps a float's bits to an int of the same order, and back.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Writes a page's body, and gives its least and greatest value.
pub(super) fn encode(column: &Column, type_: Type, out: &mut Vec<u8>) -> brainlake_sql::Result<(i64, i64)> {
    let full = column.count() == column.len();
    let present = column.present();
    out.extend([0; 4]);
    if full && column.len() > 9 {
        let mut encoder = RleEncoder::new_from_buf(1, std::mem::take(out));
        (0..9).for_each(|_| encoder.put(1));
        encoder.extend_run(column.len() - 9);
        *out = encoder.consume();
    } else {
        put_runs(1, present.iter().map(u64::from), out);
    }
    let levels = out.len() as u32 - 4;
    out[..4].copy_from_slice(&levels.to_le_bytes());
    let values = if full { column.clone() } else { column.gather(&crate::columns::set_rows(&present, 0))? };
    Ok(put_values(&values, type_, out).map_err(brainlake_sql::Error::internal)?.unwrap_or_default())
}

fn put_values(values: &Column, type_: Type, out: &mut Vec<u8>) -> Result<Option<(i64, i64)>> {
    Ok(match values {
        Column::Absent(_) => None,
        Column::Bool(array) => {
            out.extend_from_slice(&array.values().sliced()[..array.len().div_ceil(8)]);
            None
        }
        Column::Int(array) => {
            match type_ {
                Type::Date => put_deltas::<Int32Type>(
                    &array.values().iter().map(|days| *days as i32).collect::<Vec<_>>(),
                    out,
                )?,
                _ => put_deltas::<Int64Type>(array.values(), out)?,
            }
            bounds(array.values().iter().copied())
        }
        Column::Float(array) => {
            out.extend_from_slice(array.values().to_byte_slice());
            bounds(array.values().iter().map(|float| flip(float.to_bits() as i64)))
                .map(|(min, max)| (flip(min), flip(max)))
        }
        Column::Text(array) => {
            let offsets = array.value_offsets();
            put_deltas::<Int32Type>(
                &offsets.windows(2).map(|span| span[1] - span[0]).collect::<Vec<_>>(),
                out,
            )?;
            out.extend_from_slice(&array.value_data()[offsets[0] as usize..offsets[array.len()] as usize]);
            None
        }
        Column::Codes(codes, dictionary) => {
            let width = (dictionary.len().max(2) - 1).ilog2() as u8 + 1;
            out.push(width);
            put_runs(width, codes.values().iter().map(|code| u64::from(*code)), out);
            bounds(codes.values().iter().copied()).map(|(min, max)| (min.into(), max.into()))
        }
    })
}

pub(super) fn encode_dictionary(dictionary: &StringArray) -> Vec<u8> {
    let mut out = Vec::new();
    for text in dictionary.iter().flatten() {
        out.extend((text.len() as u32).to_le_bytes());
        out.extend(text.as_bytes());
    }
    out
}

pub(super) fn decode_dictionary(mut body: &[u8]) -> Result<StringArray> {
    let (mut bytes, mut offsets) = (Vec::with_capacity(body.len() + 32), vec![0]);
    while let Some((length, rest)) = body.split_first_chunk() {
        let text;
        (text, body) = rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(short)?;
        bytes.extend_from_slice(text);
        offsets.push(bytes.len() as i32);
    }
    Ok(StringArray::try_new(OffsetBuffer::new(offsets.into()), padded(bytes).into(), None)?)
}

fn get_runs<T: parquet::util::bit_util::FromBitpacked + Clone + Default>(
    width: u8,
    body: Bytes,
    count: usize,
) -> Result<Vec<T>> {
    let (mut decoder, mut values) = (RleDecoder::new(width), vec![T::default(); count]);
    decoder.set_data(body)?;
    if decoder.get_batch(&mut values)? == count { Ok(values) } else { Err(short()) }
}

/// Reads `count` ints, and gives the bytes after them.
fn get_deltas(body: Bytes, count: usize) -> Result<(Vec<i64>, Bytes)> {
    let (mut decoder, mut values) = (DeltaBitPackDecoder::<Int64Type>::new(), vec![0; count]);
    decoder.set_data(body.clone(), count)?;
    if decoder.get(&mut values)? == count {
        Ok((values, body.slice(decoder.get_offset().min(body.len())..)))
    } else {
        Err(short())
    }
}

/// Puts values at the rows that have one.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut rows = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value);
    rows
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> PrimitiveArray<T> {
    PrimitiveArray::new(spread(values, nulls.as_ref()).into(), nulls)
}

/// Reads a page of `rows` rows, `count` of which have a value.
pub(super) fn decode(
    body: Bytes,
    type_: Type,
    dictionary: Option<Arc<StringArray>>,
    rows: usize,
    count: usize,
) -> Result<Column> {
    let start = 4 + u32::from_le_bytes(*body.first_chunk().ok_or_else(short)?) as usize;
    body.get(start).ok_or_else(short)?;
    let levels = (count < rows).then(|| get_runs::<u8>(1, body.slice(4..start), rows)).transpose()?;
    let nulls =
        levels.map(|levels| NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| levels[row] != 0)));
    let body = body.slice(start..);
    Ok(match (type_, dictionary) {
        (Type::Text, Some(dictionary)) => {
            Column::Codes(primitive(get_runs(body[0], body.slice(1..), count)?, nulls), dictionary)
        }
        (Type::Text, None) => {
            let (lengths, bytes) = get_deltas(body, count)?;
            let offsets = OffsetBuffer::from_lengths(
                spread(lengths, nulls.as_ref()).into_iter().map(|length| length as usize),
            );
            Column::Text(StringArray::try_new(offsets, Buffer::from(bytes), nulls)?)
        }
        (Type::Bool, _) => {
            let bits =
                BooleanBuffer::new(Buffer::from(body.get(..count.div_ceil(8)).ok_or_else(short)?), 0, count);
            Column::Bool(BooleanArray::new(spread(bits.iter().collect(), nulls.as_ref()).into(), nulls))
        }
        (Type::Float, _) => {
            let words = body.get(..count * 8).ok_or_else(short)?.as_chunks().0;
            Column::Float(primitive(words.iter().map(|word| f64::from_le_bytes(*word)).collect(), nulls))
        }
        _ => Column::Int(primitive(get_deltas(body, count)?.0, nulls)),
    })
}
