//! Writing a file: each column's pages in parallel, then the directory and the footer.

use std::{ops::Range, sync::Arc};

use arrow::array::{Array, StringArray};
use brainlake_sql::{Error, Generation, Result, Text};
use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical},
    column::{
        page::{CompressedPage, Page, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::Result as Outcome,
    file::{
        metadata::ColumnChunkMetaData,
        writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite},
    },
    schema::types::{ColumnDescPtr, Type as Node},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{ColumnEntry, Dictionary, Directory, Extent, FileEntry, PageEntry, Type, codec};
use crate::{columns::Column, runtime};

/// A column to write, given a page at a time. Its pages are all codes of one dictionary, or none.
pub(crate) struct Output<'a> {
    name: String,
    type_: Type,
    page: Box<dyn Fn(Range<usize>) -> Result<Column> + Sync + 'a>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        name: impl Into<String>,
        type_: Type,
        page: impl Fn(Range<usize>) -> Result<Column> + Sync + 'a,
    ) -> Self {
        Self { name: name.into(), type_, page: Box::new(page) }
    }

    /// The given rows of a column.
    pub(crate) fn gather(name: impl Into<String>, type_: Type, column: &'a Column, rows: &'a [u32]) -> Self {
        Self::new(name, type_, move |range| column.gather(&rows[range]))
    }
}

/// One column's bytes, with offsets that count from its own start.
struct Chunk {
    entry: ColumnEntry,
    bytes: Bytes,
    pages: Vec<PageEntry>,
    first_page: u64,
    uncompressed: usize,
}

fn put(sink: &mut TrackedWrite<Vec<u8>>, page: Page, raw: usize) -> Outcome<Extent> {
    let (length, checksum) = (page.buffer().len() as u64, xxh3_64(page.buffer()));
    SerializedPageWriter::new(sink).write_page(CompressedPage::new(page, raw))?;
    Ok(Extent { offset: sink.bytes_written() as u64 - length, length, checksum })
}

fn put_dictionary(sink: &mut TrackedWrite<Vec<u8>>, dictionary: &StringArray) -> Outcome<Dictionary> {
    let body = codec::encode_dictionary(dictionary);
    let raw = body.len();
    let extent = put(
        sink,
        Page::DictionaryPage {
            buf: body.into(),
            num_values: dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: true,
        },
        raw,
    )?;
    Ok(if raw <= 256 {
        Dictionary::Inline(dictionary.iter().flatten().map(String::from).collect())
    } else {
        Dictionary::Page(extent)
    })
}

/// Gives nothing for a column without a single value.
fn chunk(output: &Output<'_>, rows: usize, page_rows: usize) -> Result<Option<Chunk>> {
    let mut sink = TrackedWrite::new(Vec::new());
    let dictionary = match (output.page)(0..1)? {
        Column::Absent(_) => return Ok(None),
        Column::Codes(_, dictionary) => {
            Some(put_dictionary(&mut sink, &dictionary).map_err(Error::internal)?)
        }
        _ => None,
    };
    let (encoding, mut snappy) =
        (codec::encoding(output.type_, dictionary.is_some()), codec::snappy().map_err(Error::internal)?);
    // Ints and codes are packed already. For the rest, the first page shows whether it pays.
    let mut compressed = matches!(encoding, Encoding::PLAIN | Encoding::DELTA_LENGTH_BYTE_ARRAY);
    let (first_page, mut pages, mut saved) = (sink.bytes_written() as u64, Vec::new(), 0);
    for start in (0..rows).step_by(page_rows) {
        let column = (output.page)(start..rows.min(start + page_rows))?;
        let mut body = Vec::with_capacity(column.weight() + 64);
        let (min, max) = codec::encode(&column, output.type_, &mut body)?;
        let raw = body.len();
        if compressed {
            let mut packed = Vec::new();
            snappy.compress(&body, &mut packed).map_err(Error::internal)?;
            compressed = start > 0 || column.count() == 0 || packed.len() < raw * 2 / 3;
            body = if compressed { packed } else { body };
        }
        saved += raw as isize - body.len() as isize;
        let num_values = column.len() as u32;
        let page = Page::DataPage {
            buf: body.into(),
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let extent = put(&mut sink, page, raw).map_err(Error::internal)?;
        pages.push(PageEntry {
            extent,
            raw: raw as u32,
            nulls: num_values - column.count() as u32,
            min,
            max,
        });
    }
    if pages.iter().map(|page| page.nulls as usize).sum::<usize>() == rows {
        return Ok(None);
    }
    let bytes = Bytes::from(sink.into_inner().map_err(Error::internal)?);
    let entry = ColumnEntry { name: output.name.clone(), type_: output.type_, dictionary, compressed };
    Ok(Some(Chunk {
        entry,
        uncompressed: bytes.len().saturating_add_signed(saved),
        bytes,
        pages,
        first_page,
    }))
}

fn node(column: &ColumnEntry) -> Outcome<Arc<Node>> {
    let timestamp = |unit| Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit });
    let (physical, logical) = match column.type_ {
        Type::Bool => (Physical::BOOLEAN, None),
        Type::Int => (Physical::INT64, None),
        Type::Float => (Physical::DOUBLE, None),
        Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Millis => (Physical::INT64, timestamp(TimeUnit::MILLIS)),
        Type::Micros => (Physical::INT64, timestamp(TimeUnit::MICROS)),
        Type::Date => (Physical::INT32, Some(LogicalType::Date)),
    };
    Node::primitive_type_builder(&column.name, physical)
        .with_logical_type(logical)
        .with_repetition(Repetition::OPTIONAL)
        .build()
        .map(Arc::new)
}

fn describe(chunk: &Chunk, column: ColumnDescPtr, rows: usize) -> Outcome<ColumnCloseResult> {
    let has_dictionary = chunk.entry.dictionary.is_some();
    let encoding = codec::encoding(chunk.entry.type_, has_dictionary);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_compression(if chunk.entry.compressed { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
        .set_encodings(
            [Encoding::RLE, encoding].into_iter().chain(has_dictionary.then_some(Encoding::PLAIN)).collect(),
        )
        .set_total_compressed_size(chunk.bytes.len() as i64)
        .set_total_uncompressed_size(chunk.uncompressed as i64)
        .set_num_values(rows as i64)
        .set_data_page_offset(chunk.first_page as i64)
        .set_dictionary_page_offset(has_dictionary.then_some(0))
        .build()?;
    Ok(ColumnCloseResult {
        bytes_written: chunk.bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    })
}

fn assemble(chunks: Vec<Chunk>, rows: usize, mut directory: Directory) -> Outcome<(Vec<u8>, Extent)> {
    let schema = Node::group_type_builder("schema")
        .with_fields(chunks.iter().map(|chunk| node(&chunk.entry)).collect::<Outcome<_>>()?)
        .build()?;
    let room: usize =
        chunks.iter().map(|chunk| chunk.bytes.len() + chunk.pages.len() * PageEntry::BYTES + 1024).sum();
    let mut file = SerializedFileWriter::new(
        Vec::with_capacity(room + directory.fences.len() * 64),
        Arc::new(schema),
        Arc::default(),
    )?;
    let (columns, mut start) = (file.schema_descr().columns().to_vec(), file.bytes_written() as u64);
    let mut group = file.next_row_group()?;
    for (mut chunk, column) in chunks.into_iter().zip(columns) {
        group.append_column(&chunk.bytes, describe(&chunk, column, rows)?)?;
        if let Some(Dictionary::Page(extent)) = &mut chunk.entry.dictionary {
            extent.offset += start;
        }
        chunk.pages.iter_mut().for_each(|page| page.extent.offset += start);
        start += chunk.bytes.len() as u64;
        directory.columns.push(chunk.entry);
        directory.pages.extend(chunk.pages);
    }
    group.close()?;
    let mut bytes = serde_json::to_vec(&directory).map_err(std::io::Error::from)?;
    bytes.push(b'\n');
    bytes.extend(directory.pages.iter().flat_map(|page| page.to_words()).flat_map(u64::to_le_bytes));
    let extent =
        Extent { offset: file.bytes_written() as u64, length: bytes.len() as u64, checksum: xxh3_64(&bytes) };
    file.write_all(&bytes)?;
    Ok((file.into_inner()?, extent))
}

/// Makes a file of at least one row.
pub(crate) fn encode(
    path: String,
    outputs: &[Output<'_>],
    rows: usize,
    page_rows: usize,
    fences: Vec<(Text, Generation)>,
) -> Result<(FileEntry, Bytes)> {
    let each = || runtime::map(outputs.len(), |at| chunk(&outputs[at], rows, page_rows));
    let chunks = if rows < page_rows { runtime::alone(each) } else { each() }?;
    let directory = Directory { page_rows, columns: Vec::new(), fences, pages: Vec::new() };
    let (bytes, directory) =
        assemble(chunks.into_iter().flatten().collect(), rows, directory).map_err(Error::internal)?;
    Ok((
        FileEntry { path, rows, size: bytes.len() as u64, checksum: xxh3_64(&bytes), directory },
        bytes.into(),
    ))
}
