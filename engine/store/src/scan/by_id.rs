//! A scan's rows in order of id and then of birth.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, StringArray, new_empty_array},
    compute::concat,
};
use brainlake_sql::{Expr, Generation, Input, Result};

use super::{Bound, Scan};
use crate::{
    columns::{Column, NONE, slot},
    layer::counting_sort,
    runtime,
};

/// Columns in the order of the scan, and the order that sorts them.
pub struct ById {
    /// Sorted.
    pub ids: Arc<StringArray>,
    /// Each row's place in `ids`.
    pub codes: Vec<u32>,
    /// The generation that first wrote each row, which for a copy is not its own.
    pub born: Vec<Generation>,
    pub columns: Vec<ArrayRef>,
    pub order: Vec<u32>,
}

struct Part {
    run: usize,
    ids: Column,
    /// The ranks of the ids in their segment. The tail has none.
    keys: Column,
    born: ArrayRef,
    columns: Vec<ArrayRef>,
}

/// One segment's ids as codes. Their ranks have told them apart already, so none is hashed.
fn ranked(parts: &[Part]) -> Result<Column> {
    let keys = || parts.iter().flat_map(|part| part.keys.ints());
    let mut places = vec![(NONE, 0); keys().max().map_or(0, |last| *last as usize + 1)];
    for (at, part) in parts.iter().enumerate() {
        part.keys.ints().iter().zip(0..).for_each(|(key, row)| places[*key as usize] = (at as u32, row));
    }
    let mut count = 0;
    let codes: Vec<u32> = places.iter().map(|place| (count, count += u32::from(place.0 != NONE)).0).collect();
    let used = places.iter().filter(|place| place.0 != NONE);
    let Column::Text(ids) =
        Column::from_texts(used.map(|(at, row)| parts[*at as usize].ids.text(*row as usize)))?
    else {
        return Ok(Column::Absent(0));
    };
    Ok(Column::Codes(keys().map(|key| codes[*key as usize]).collect::<Vec<_>>().into(), Arc::new(ids)))
}

impl Scan {
    /// Reads some columns of every matching row, and sorts the rows.
    pub fn by_id(&self, columns: &[Expr]) -> Result<ById> {
        let bounds =
            columns.iter().map(|column| Bound::new(column, &self.inputs)).collect::<Result<Vec<_>>>()?;
        let used: Vec<_> =
            bounds.iter().flat_map(|bound| bound.inputs.clone()).chain([Input::Origin]).collect();
        let scan =
            self.prepare(move |layout| [layout.slots_for(&used), vec![slot::ID, slot::KEY]].concat())?;
        let parts = scan.map(|page, rows| {
            page.fill(&[slot::ID, slot::KEY])?;
            Ok(Part {
                run: page.id.run,
                ids: page.block.column(slot::ID)?.take(&rows)?,
                keys: page.block.column(slot::KEY)?.take(&rows)?,
                born: page.read(&Input::Origin, &rows)?,
                columns: bounds.iter().map(|bound| bound.evaluate(page, &rows)).collect::<Result<_>>()?,
            })
        })?;
        let sort = || {
            let mut ids = Vec::new();
            for run in parts.chunk_by(|a, b| a.run == b.run) {
                match run[0].keys {
                    Column::Int(_) => ids.push(ranked(run)?),
                    _ => ids.extend(run.iter().map(|part| part.ids.clone())),
                }
            }
            let joined = match &ids[..] {
                [only @ Column::Codes(..)] => Some(only.clone()),
                _ => Column::intern(&ids, usize::MAX)?,
            };
            let Some(Column::Codes(codes, ids)) = joined else {
                return Err(brainlake_sql::Error::internal("no ids"));
            };
            let codes = codes.values().to_vec();
            let order =
                counting_sort(&(0..codes.len() as u32).collect::<Vec<_>>(), codes.iter().copied(), ids.len());
            Ok((ids, codes, order))
        };
        let join = || {
            let born: Vec<_> =
                parts.iter().flat_map(|part| Column::from_array(&part.born).ints().to_vec()).collect();
            let column = |(at, expr): (usize, &Expr)| match parts.is_empty() {
                true => Ok(new_empty_array(&expr.data_type(&self.inputs.schema())?)),
                false => Ok(concat(&parts.iter().map(|part| &*part.columns[at]).collect::<Vec<_>>())?),
            };
            Ok((born, columns.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?))
        };
        let ((ids, codes, mut order), (born, columns)) = runtime::join(sort, join)?;
        // Versions lie roughly in the order that they ended, so few ids need this.
        for rows in order.chunk_by_mut(|a, b| codes[*a as usize] == codes[*b as usize]) {
            rows.sort_by_key(|row| born[*row as usize]);
        }
        Ok(ById { ids, codes, born, columns, order })
    }
}
