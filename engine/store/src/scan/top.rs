//! Narrowing a scan to the rows that can be among the first k by a key, so that only those have
//! their other columns read. Ties are all kept, and a sort above settles them. Where the key is
//! an int or a time, pages whose statistics cannot reach the k-th best so far are not read at all.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Scalar},
    buffer::BooleanBuffer,
    compute::{SortOptions, cast, concat, kernels::cmp, sort_limit},
    datatypes::{DataType, Int64Type},
};
use brainlake_sql::{Expr, Result};
use datafusion::physical_expr::expressions::Column;

use super::{PageId, Prepared, Scan, pages::Bound, predicate::truth, prune::page_bounds};
use crate::{columns::Rows, layer::Segment, runtime};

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
    bar_rank: Option<i128>,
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
        let reaching = truth(&(Arc::new(compare(keys, &Scalar::new(bar))?) as ArrayRef))?;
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
        let bar = leaders.bar.insert(best.slice(self.count - 1, 1));
        let is_whole = bar.data_type().is_integer() || bar.data_type().is_temporal();
        leaders.bar_rank = is_whole.then(|| self.ranks(bar)?.pop()).flatten();
        (leaders.keys, leaders.held) = (vec![best], self.count);
        Ok(())
    }

    /// Whole keys as ranks, of which the least is the best. Null is the worst.
    fn ranks(&self, keys: &ArrayRef) -> Option<Vec<i128>> {
        let ints = cast(keys, &DataType::Int64).ok().filter(|_| !keys.data_type().is_floating())?;
        let rank = |int: i64| if self.options.descending { -i128::from(int) } else { int.into() };
        Some(ints.as_primitive::<Int64Type>().iter().map(|int| int.map_or(i128::MAX, rank)).collect())
    }

    /// The chosen pages, each with the best rank that its statistics allow, best first. Those that
    /// are fetched ahead must keep their order.
    fn prospects(&self, scan: &Scan, prepared: &Prepared) -> Vec<(i128, usize)> {
        let column = self
            .key
            .downcast_ref::<Column>()
            .filter(|_| !self.options.nulls_first && prepared.ahead.is_none());
        let input = column.and_then(|column| scan.inputs.at(column.index()).ok()).map(|(_, input)| input);
        let bounds = |(run, segment): (usize, &Arc<Segment>)| {
            let is_chosen = prepared.pages.iter().any(|(page, _)| page.run == run);
            Some((
                run,
                self.ranks(&page_bounds(
                    segment,
                    input.filter(|_| is_chosen)?,
                    self.options.descending.into(),
                )?)?,
            ))
        };
        let best: HashMap<_, _> = scan.snapshot.segments(scan.kind).filter_map(bounds).collect();
        let rank = |page: &PageId| best.get(&page.run).and_then(|ranks| ranks.get(page.index).copied());
        let mut all: Vec<_> =
            prepared.pages.iter().map(|(page, _)| rank(page).unwrap_or(i128::MIN)).zip(0..).collect();
        all.sort_unstable();
        all
    }

    pub(super) fn narrow(&self, scan: &Scan, prepared: &Prepared) -> Result<Vec<(PageId, Rows)>> {
        let (key, prospects) = (Bound::new(&self.key, &scan.inputs)?, self.prospects(scan, prepared));
        let threads = runtime::fold(prospects.len(), Leaders::default, |leaders, at| {
            let (best, at) = prospects[at];
            let is_beaten = leaders.bar_rank.is_some_and(|bar| bar < best);
            let Some((page, rows)) = (if is_beaten { None } else { prepared.select(at)? }) else {
                return Ok(());
            };
            let keys = key.evaluate(&page, &rows)?;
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
