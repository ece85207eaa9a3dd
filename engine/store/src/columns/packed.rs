//! A page's numbers and codes again, a row at a time.
//!
//! In columns, reading one version is a cache miss for each of them. A page that look-ups keep
//! coming back to gets this copy, in which it is one or two.

use std::sync::Arc;

use arrow::array::{Array, StringArray};
use brainlake_sql::{Change, Generation, Kind, Map, Result, Text, Value, Version};

use super::{Block, Column, Lane, slot};

const SPINE: [usize; 4] = [slot::REV, slot::CHANGE, slot::CREATED_AT, slot::UPDATED_AT];
/// Two cache lines. Further lanes are read from their columns.
const MOST_WORDS: usize = 16;

#[derive(Debug)]
enum Source {
    Constant(Value),
    Int(usize),
    Float(usize),
    Code(usize, Arc<StringArray>),
    Slot(usize),
}

#[derive(Debug)]
pub(crate) struct Packed {
    width: usize,
    words: Vec<i64>,
    lanes: Vec<(Lane, Source)>,
}

impl Packed {
    pub(super) fn new(block: &Block) -> Result<Self> {
        let mut columns = SPINE.map(|slot| block.column(slot)).into_iter().collect::<Result<Vec<_>>>()?;
        let mut lanes = Vec::new();
        for slot in block.layout().key_slots() {
            let (lane, column, word) = (block.layout().lane(slot), block.column(slot)?, columns.len());
            let source = match (column, lane.kind) {
                (Column::Absent(_), _) => continue,
                _ if column.count() < column.len() => Source::Slot(slot),
                (Column::Codes(_, texts), Kind::Str) if texts.len() == 1 => {
                    Source::Constant(texts.value(0).into())
                }
                _ if word == MOST_WORDS => Source::Slot(slot),
                (Column::Codes(_, texts), Kind::Str) => Source::Code(word, Arc::clone(texts)),
                (Column::Int(_), Kind::Int) => Source::Int(word),
                (Column::Float(_), _) => Source::Float(word),
                _ => Source::Slot(slot),
            };
            columns.extend((!matches!(source, Source::Slot(_) | Source::Constant(_))).then_some(column));
            lanes.push((lane.clone(), source));
        }
        let (width, mut words) = (columns.len(), vec![0; columns.len() * block.len()]);
        for (word, column) in columns.into_iter().enumerate() {
            let cells = words[word..].iter_mut().step_by(width);
            match column {
                Column::Float(floats) => {
                    cells.zip(floats.values()).for_each(|(cell, float)| *cell = float.to_bits() as i64)
                }
                Column::Codes(codes, _) => {
                    cells.zip(codes.values()).for_each(|(cell, code)| *cell = (*code).into())
                }
                ints => cells.zip(ints.ints()).for_each(|(cell, int)| *cell = *int),
            }
        }
        Ok(Self { width, words, lanes })
    }

    pub(super) fn weight(&self) -> usize {
        size_of_val(&*self.words) + size_of_val(&*self.lanes)
    }

    pub(super) fn row(&self, row: usize) -> &[i64] {
        &self.words[row * self.width..][..self.width]
    }

    /// As [`Block::version_of`], for the block that this was made from.
    pub(super) fn version(&self, block: &Block, row: usize, id: Text, born: Generation) -> Result<Version> {
        let (words, mut fields) = (self.row(row), Vec::with_capacity(self.lanes.len()));
        for (lane, source) in &self.lanes {
            let value = match source {
                Source::Constant(value) => Some(value.clone()),
                Source::Int(word) => Some(Value::Int(words[*word])),
                Source::Float(word) => Some(Value::Float(f64::from_bits(words[*word] as u64))),
                Source::Code(word, texts) => Some(texts.value(words[*word] as usize).into()),
                Source::Slot(slot) => block.column(*slot)?.value(lane.kind, row)?,
            };
            fields.extend(value.map(|value| (Text::clone(&lane.name), value)));
        }
        let fields = block.with_rest(Map::from_sorted(fields), row)?;
        Ok(Version {
            id,
            born,
            rev: words[0],
            change: Change::from_code(words[1]),
            created_at: words[2],
            updated_at: words[3],
            fields,
        })
    }
}
