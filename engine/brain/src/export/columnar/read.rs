//! Reading an export from Parquet, a row group at a time.

use std::{fs::File, ops::Range};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::Float32Type,
};
use brainlake_sql::{Error, Map, Result, system, time::Tz};
use brainlake_store::{columns::Lane, runtime};
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder},
};

use super::{BYTES, REST};
use crate::{
    export::{
        Header, Item, Origin,
        header::{MARK, STAMPS},
        sheet::Sheet,
    },
    source::{Opened, cells, guarded},
};

/// About how many decoded bytes are read at a time, and the most rows.
const BATCH: (usize, usize) = (8 << 20, 32_768);

pub(crate) struct Columnar {
    file: File,
    footer: ArrowReaderMetadata,
    /// The row groups that are still to come, and the one in hand.
    groups: Range<usize>,
    batches: Option<ParquetRecordBatchReader>,
    /// How many have been read.
    rows: usize,
}

fn as_parquet(origin: &Origin) -> String {
    format!("{}, as Parquet,", origin.name)
}

/// Reads a batch that follows so many rows.
fn sheet(batch: &RecordBatch, before: usize, origin: &Origin) -> Result<Vec<Item>> {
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
        } else if name == BYTES {
            let pieces = array.as_binary_opt::<i32>().ok_or_else(unfit)?.iter().enumerate();
            sheet.bytes.extend(pieces.filter_map(|(row, piece)| Some((row, piece?.to_vec()))));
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
    pub(crate) fn open(file: Opened<'_>, origin: &Origin) -> Result<(Header, Self)> {
        let (footer, file) = guarded(&as_parquet(origin), || {
            let file = file.seekable()?;
            Ok((ArrowReaderMetadata::load(&file, Default::default())?, file))
        })?;
        let pairs = footer.metadata().file_metadata().key_value_metadata();
        let marked =
            pairs.into_iter().flatten().find(|pair| pair.key == MARK).and_then(|pair| pair.value.as_deref());
        let header = Header::decode(marked.unwrap_or_default().as_bytes(), origin)?;
        let mut seen = hashbrown::HashSet::new();
        if let Some(field) = footer.schema().fields().iter().find(|field| !seen.insert(field.name().clone()))
        {
            return Err(
                origin.refuse(format_args!("has two columns named {:?}", field.name()), "export it again")
            );
        }
        Ok((
            header,
            Self { file, groups: 0..footer.metadata().num_row_groups(), footer, batches: None, rows: 0 },
        ))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Box<dyn std::error::Error>> {
        loop {
            if let Some(batch) = self.batches.as_mut().and_then(Iterator::next) {
                return Ok(Some(batch?));
            }
            let Some(at) = self.groups.next() else { return Ok(None) };
            // Each group has its own size of batch, since a piece of a file is as wide as a thousand entities.
            let group = self.footer.metadata().row_group(at);
            let width = (group.total_byte_size() / group.num_rows().max(1)).max(1) as usize;
            let fields = self.footer.schema().fields().iter().enumerate();
            let read = fields.filter(|(_, field)| STAMPS.iter().all(|(name, ..)| name != field.name()));
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.file.try_clone()?,
                self.footer.clone(),
            )
            .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), read.map(|(at, _)| at)))
            .with_row_groups(vec![at]);
            self.batches = Some(builder.with_batch_size((BATCH.0 / width).clamp(1, BATCH.1)).build()?);
        }
    }

    /// The next records, unless the file has ended.
    pub(crate) fn next(&mut self, origin: &Origin) -> Result<Option<Vec<Item>>> {
        let mut batches = Vec::new();
        while batches.len() < runtime::cores()
            && let Some(batch) = guarded(&as_parquet(origin), || self.next_batch())?
        {
            self.rows += batch.num_rows();
            batches.push((self.rows - batch.num_rows(), batch));
        }
        let sheets = runtime::map(batches.len(), |at| sheet(&batches[at].1, batches[at].0, origin))?;
        Ok((!sheets.is_empty()).then(|| sheets.into_iter().flatten().collect()))
    }
}
