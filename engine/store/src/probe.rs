//! Looking up very many ids, each as of its own generation.

use arrow::array::Array;
use brainlake_sql::{Generation, RecordKind, Result};

use crate::{
    columns::Column,
    layer::counting_sort,
    snapshot::{Located, Snapshot},
};

impl Snapshot {
    /// What [`Snapshot::locate`] gives for each id and generation. The ids are taken in order, so that
    /// each page of the index is read once, however small the cache.
    pub fn locate_all(
        &self,
        kind: RecordKind,
        ids: &[Column],
        generations: &[Generation],
    ) -> Result<Vec<Option<Located>>> {
        let mut found = vec![None; generations.len()];
        let Some(Column::Codes(codes, ids)) = Column::intern(ids, usize::MAX)? else { return Ok(found) };
        let rows: Vec<u32> = (0..codes.len() as u32).filter(|row| codes.is_valid(*row as usize)).collect();
        let order = counting_sort(&rows, rows.iter().map(|row| codes.value(*row as usize)), ids.len());
        let wanted = |row: &u32| (ids.value(codes.value(*row as usize) as usize), generations[*row as usize]);
        let located = self.locate_each(kind, order.len(), |at| Some(wanted(&order[at])))?;
        order.iter().zip(located).for_each(|(row, place)| found[*row as usize] = place);
        Ok(found)
    }
}
