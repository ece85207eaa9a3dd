//! Whether two versions have the same content, a column at a time.

use std::sync::Arc;

use arrow::array::Array;
use brainlake_sql::Result;

use super::{Block, Column, slot};

/// A row of one block, a row of another, and the caller's name for the pair.
pub type Pair = (u32, u32, u32);

/// Keeps the pairs that agree in two lanes of one kind.
fn keep_equal(a: Option<&Column>, b: Option<&Column>, pairs: &mut Vec<Pair>) {
    fn keep<T: PartialEq>(pairs: &mut Vec<Pair>, a: impl Fn(usize) -> T, b: impl Fn(usize) -> T) {
        pairs.retain(|pair| a(pair.0 as usize) == b(pair.1 as usize));
    }
    let absent = Column::Absent(0);
    match (a.unwrap_or(&absent), b.unwrap_or(&absent)) {
        (Column::Absent(_), Column::Absent(_)) => {}
        (a, Column::Absent(_)) => {
            let present = a.present();
            keep(pairs, |row| present.value(row), |_| false);
        }
        (Column::Absent(_), b) => {
            let present = b.present();
            keep(pairs, |_| false, |row| present.value(row));
        }
        (Column::Bool(a), Column::Bool(b)) => keep(
            pairs,
            |row| a.is_valid(row).then(|| a.value(row)),
            |row| b.is_valid(row).then(|| b.value(row)),
        ),
        (Column::Float(a), Column::Float(b)) => {
            keep(
                pairs,
                |row| a.is_valid(row).then(|| a.value(row).to_bits()),
                |row| b.is_valid(row).then(|| b.value(row).to_bits()),
            );
        }
        (a @ Column::Int(_), b) => keep(pairs, |row| a.int(row), |row| b.int(row)),
        (Column::Codes(a, ours), Column::Codes(b, theirs)) if Arc::ptr_eq(ours, theirs) => {
            keep(
                pairs,
                |row| a.is_valid(row).then(|| a.value(row)),
                |row| b.is_valid(row).then(|| b.value(row)),
            );
        }
        (a, b) => keep(pairs, |row| a.text(row), |row| b.text(row)),
    }
}

impl Block {
    /// Keeps the pairs whose fields are the same in type and value. `fill` is asked for the slots
    /// of both blocks just before they are read, so most are never read at all.
    pub fn keep_same(
        &self,
        other: &Self,
        pairs: &mut Vec<Pair>,
        fill: impl Fn(&[usize], &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (ours, theirs) = (self.layout(), other.layout());
        let mut lanes: Vec<_> = ours.keys.iter().chain(&theirs.keys).collect();
        lanes.sort();
        lanes.dedup();
        for lane in lanes {
            let slots = [ours, theirs].map(|layout| layout.slots_of(&lane.name));
            // One side may hold this key among its rest, which the rows are compared for below.
            if pairs.is_empty()
                || (slots[0].is_empty() && ours.has_rest)
                || (slots[1].is_empty() && theirs.has_rest)
            {
                continue;
            }
            let [a, b] = [(ours, &slots[0]), (theirs, &slots[1])]
                .map(|(layout, slots)| slots.clone().find(|slot| layout.lane(*slot) == lane));
            fill(a.as_slice(), b.as_slice())?;
            keep_equal(
                a.map(|slot| self.column(slot)).transpose()?,
                b.map(|slot| other.column(slot)).transpose()?,
                pairs,
            );
        }
        if !pairs.is_empty() && (ours.has_rest || theirs.has_rest) {
            let [a, b] =
                [ours, theirs].map(|layout| (slot::REST..layout.key_slots().end).collect::<Vec<_>>());
            fill(&a, &b)?;
            let same =
                pairs.iter().map(|pair| Ok(self.fields(pair.0 as usize)? == other.fields(pair.1 as usize)?));
            let mut same = same.collect::<Result<Vec<bool>>>()?.into_iter();
            pairs.retain(|_| same.next() == Some(true));
        }
        Ok(())
    }
}
