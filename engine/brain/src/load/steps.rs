//! Replacing ids' whole content in one generation, as a revert and an import do.

use brainlake_sql::{Change, Error, Generation, RecordKind, Result, Stamp};
use brainlake_store::{
    Ledger, Snapshot, Versions,
    columns::{Block, Column, NONE, slot},
};

use super::merge::with_removals;

/// What happens to one id, as two rows of a block.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Its newest version, which may be a removal, or [`NONE`] if it has never had one.
    pub now: u32,
    /// The content that it gets, or [`NONE`] to remove it.
    pub then: u32,
}

/// Whether a row is a stored version that is no removal.
pub(super) fn is_alive(changes: &Column, row: u32) -> bool {
    row != NONE && changes.int(row as usize).is_some_and(|change| change != Change::Removed as i64)
}

/// The first row whose content a write rule refuses.
pub(super) fn first_breach(
    base: &Snapshot,
    kind: RecordKind,
    block: &Block,
    steps: &[Step],
) -> Result<Option<(usize, Error)>> {
    let changes = block.column(slot::CHANGE)?;
    let writes = steps.iter().filter(|step| step.then != NONE);
    let pairs = writes.map(|step| (step.then, if is_alive(changes, step.now) { step.now } else { NONE }));
    base.declared().first_breach(kind, block, pairs)
}

/// The versions that the steps make, each as its id's next `rev`, and what they do to the counts.
pub(super) fn supersede(
    kind: RecordKind,
    block: &Block,
    steps: &[Step],
    (generation, stamp): (Generation, Stamp),
    tally: &mut Ledger,
) -> Result<Versions> {
    let changes = block.column(slot::CHANGE)?;
    let before: Vec<u32> = steps.iter().map(|step| step.now).filter(|row| is_alive(changes, *row)).collect();
    let after: Vec<u32> = steps.iter().map(|step| step.then).filter(|row| *row != NONE).collect();
    for (rows, sign) in [(before, -1), (after, 1)] {
        let classes = block.classes(kind, &rows)?;
        classes.into_iter().for_each(|(class, rows)| tally.add(class, sign * rows.len() as i64));
    }
    let removed: Vec<u32> = steps.iter().filter(|step| step.then == NONE).map(|step| step.now).collect();
    let (mut next, mut removals) = (with_removals(block, &removed)?, block.len() as u32..);
    let rows: Vec<u32> = steps
        .iter()
        .filter_map(|step| if step.then == NONE { removals.next() } else { Some(step.then) })
        .collect();

    let [born, rev, created] = [slot::BORN, slot::REV, slot::CREATED_AT].map(|slot| block.column(slot));
    let (born, rev, created) = (born?, rev?, created?);
    let slots = [slot::BORN, slot::REV, slot::CHANGE, slot::CREATED_AT, slot::UPDATED_AT];
    let (mut columns, mut ends) = (slots.map(|_| vec![0; next.len()]), vec![NONE; next.len()]);
    for (row, &Step { now, then }) in rows.iter().map(|row| *row as usize).zip(steps) {
        let old = |column: &Column| (now != NONE).then(|| column.int(now as usize)).flatten().unwrap_or(0);
        let (change, revs, created) = match (is_alive(changes, now), then != NONE) {
            (_, false) => (Change::Removed, 0, old(created)),
            (true, true) => (Change::Updated, 1, old(created)),
            (false, true) => (Change::Added, 1, stamp),
        };
        let values = [generation, old(rev) + revs, change as i64, created, stamp];
        columns.iter_mut().zip(values).for_each(|(column, value)| column[row] = value);
        ends[row] = now;
    }
    slots.into_iter().zip(columns).for_each(|(slot, ints)| next.replace(slot, Column::Int(ints.into())));
    next.replace(slot::ENDS, born.gather(&ends)?);
    Ok(Versions { block: next, rows })
}
