//! Narrowing a scan to the rows that can be among the first k by a key, so that only those have
//! their other columns read. Ties are all kept, and a sort above settles them.

use arrow::{
    array::{Array, ArrayRef, Scalar},
    buffer::BooleanBuffer,
    compute::{SortOptions, concat, kernels::cmp, sort_limit},
};
use brainlake_sql::{Expr, Inputs, Result};

use super::{PageId, Prepared, pages::Bound, predicate::truth};
use crate::columns::Rows;

#[derive(Clone, Debug)]
pub struct Top {
    pub key: Expr,
    pub options: SortOptions,
    pub count: usize,
}

/// The best keys that one thread has met, and the rows that were in the running when met.
#[derive(Default)]
struct Leaders {
    keys: Vec<ArrayRef>,
    held: usize,
    /// The k-th best key so far.
    bar: Option<ArrayRef>,
    rows: Vec<(PageId, Rows, ArrayRef)>,
}

impl Top {
    /// Which keys are at least as good as the bar.
    fn reaching(&self, keys: &ArrayRef, bar: &ArrayRef) -> Result<BooleanBuffer> {
        let nulls =
            || keys.logical_nulls().map_or_else(|| BooleanBuffer::new_unset(keys.len()), |set| !set.inner());
        if bar.is_null(0) {
            return Ok(if self.options.nulls_first { nulls() } else { BooleanBuffer::new_set(keys.len()) });
        }
        let compare = if self.options.descending { cmp::gt_eq } else { cmp::lt_eq };
        let reaching = truth(&(std::sync::Arc::new(compare(keys, &Scalar::new(bar))?) as ArrayRef))?;
        Ok(if self.options.nulls_first { &reaching | &nulls() } else { reaching })
    }

    fn cut(&self, rows: Rows, keys: ArrayRef, bar: Option<&ArrayRef>) -> Result<(Rows, ArrayRef)> {
        let Some(bar) = bar else { return Ok((rows, keys)) };
        let reaching = self.reaching(&keys, bar)?;
        Ok((rows.filter(&reaching), arrow::compute::filter(&keys, &reaching.into())?))
    }

    fn raise_bar(&self, leaders: &mut Leaders) -> Result<()> {
        let best = sort_limit(
            &concat(&leaders.keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
            Some(self.options),
            Some(self.count),
        )?;
        leaders.bar = Some(best.slice(self.count - 1, 1));
        (leaders.keys, leaders.held) = (vec![best], self.count);
        Ok(())
    }

    pub(super) fn narrow(&self, scan: &Prepared, inputs: &Inputs) -> Result<Vec<(PageId, Rows)>> {
        let key = Bound::new(&self.key, inputs)?;
        let threads = scan.fold(Leaders::default, |leaders, page, rows| {
            let keys = key.evaluate(page, &rows)?;
            let (rows, keys) = self.cut(rows, keys, leaders.bar.as_ref())?;
            if !rows.is_empty() {
                leaders.held += keys.len();
                leaders.keys.push(ArrayRef::clone(&keys));
                leaders.rows.push((page.id, rows, keys));
            }
            if leaders.held / 2 >= self.count { self.raise_bar(leaders) } else { Ok(()) }
        })?;
        let mut all = Leaders::default();
        for leaders in threads {
            all.held += leaders.held;
            all.keys.extend(leaders.keys);
            all.rows.extend(leaders.rows);
        }
        if all.held >= self.count {
            self.raise_bar(&mut all)?;
        }
        let mut finalists = Vec::new();
        for (page, rows, keys) in all.rows {
            finalists.push((page, self.cut(rows, keys, all.bar.as_ref())?.0));
        }
        finalists.retain(|(_, rows)| !rows.is_empty());
        finalists.sort_unstable_by_key(|(page, _)| (page.run, page.index));
        Ok(finalists)
    }
}
