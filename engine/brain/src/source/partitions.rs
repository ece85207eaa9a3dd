//! The columns that a partitioned data set keeps in its folders' names, as in `year=2026/`.

use arrow::array::RecordBatch;
use brainlake_sql::{Map, Result, Text, Value};
use brainlake_store::Outside;
use hashbrown::HashSet;
use percent_encoding::percent_decode_str;

use super::{Reading, cells, table::with_column};

/// The values of one file. A column that the file has itself is left as it is.
pub(super) struct Partitions(Vec<(Text, Value)>);

impl Partitions {
    /// A column is of ints if all its values print back from ints, and otherwise of text.
    pub(super) fn of(files: &[Outside], reading: &Reading) -> Vec<Self> {
        let pairs = |file: &Outside| -> Vec<(Text, Option<Text>)> {
            let decoded = |text| Text::from(percent_decode_str(text).decode_utf8_lossy());
            let folders = file.within.split('/').rev().skip(1).filter_map(|folder| folder.split_once('='));
            let pairs = folders.map(|(key, value)| {
                (decoded(key), (value != "__HIVE_DEFAULT_PARTITION__").then(|| decoded(value)))
            });
            pairs.filter(|(key, _)| !key.is_empty() && reading.uses(key)).collect()
        };
        let all: Vec<_> = files.iter().map(pairs).collect();
        let int = |text: &str| text.parse::<i64>().ok().filter(|int| int.to_string() == text);
        let is_text = |(key, value): &&(Text, Option<Text>)| {
            reading.is_text(key) || value.as_deref().is_some_and(|text| int(text).is_none())
        };
        let texts: HashSet<&Text> = all.iter().flatten().filter(is_text).map(|(key, _)| key).collect();
        let typed = |(key, value): &(Text, Option<Text>)| {
            (
                Text::clone(key),
                if texts.contains(key) {
                    value.clone().into()
                } else {
                    value.as_deref().and_then(int).into()
                },
            )
        };
        all.iter().map(|pairs| Self(pairs.iter().map(typed).collect())).collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(key, _)| &**key == name)
    }

    pub(super) fn add_to(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.0.iter().try_fold(batch.clone(), |batch, (name, value)| {
            with_column(&batch, name, cells::to_array(vec![value.clone(); batch.num_rows()])?)
        })
    }

    pub(super) fn add_to_dicts(&self, rows: &mut [Map]) {
        for (name, value) in &self.0 {
            let lacking = rows.iter_mut().filter(|row| row.get(name).is_none());
            lacking.for_each(|row| row.insert(Text::clone(name), value.clone()));
        }
    }
}
