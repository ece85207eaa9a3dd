//! Grouping inside the scan, on DataFusion's accumulators.
//!
//! Where every key is a dictionary column, a row's codes are its group's number, so no string is
//! hashed or copied. Other keys are hashed. Each thread keeps its own partial results.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringArray,
        UInt32Array, new_empty_array,
    },
    compute::{SortOptions, take, take_arrays},
    datatypes::{DataType, Float64Type, Schema, SchemaRef},
    row::{RowConverter, SortField},
};
use brainlake_sql::{Inputs, Result, aggregate::Grouping};
use datafusion::{
    execution::memory_pool::MemoryReservation,
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_expr::{GroupsAccumulatorAdapter, aggregate::AggregateFunctionExpr, expressions::Literal},
    physical_plan::aggregates::{
        group_values::{GroupValues, new_group_values},
        order::GroupOrdering,
    },
};

use super::{Page, Prepared, pages::Bound};
use crate::columns::{Column, NONE, Rows};

/// The most groups that codes may number, used or not.
const DENSE: usize = 1 << 19;
/// The same, where each group costs an accumulator of its own.
const DENSE_BOXED: usize = 1 << 12;

/// The memory that one thread's dense results may take before they are merged.
const DENSE_BYTES: usize = 8 << 20;

enum Space {
    /// The dictionary of each key. A group's number has a digit for each, whose last value is null.
    Dense(Vec<Arc<StringArray>>),
    Hashed(Box<dyn GroupValues>),
}

impl Space {
    fn is(&self, wanted: Option<&[Arc<StringArray>]>) -> bool {
        match (self, wanted) {
            (Self::Dense(own), Some(wanted)) => own.iter().zip(wanted).all(|(a, b)| Arc::ptr_eq(a, b)),
            (Self::Hashed(_), None) => true,
            _ => false,
        }
    }
}

struct Partial {
    space: Space,
    /// The rows in each group.
    counts: Vec<i64>,
    /// None for a plain count of rows.
    accumulators: Vec<Option<Box<dyn GroupsAccumulator>>>,
    memory: MemoryReservation,
}

pub(super) struct Grouper<'a> {
    grouping: &'a Grouping,
    keys: Vec<Bound>,
    arguments: Vec<Vec<Bound>>,
    key_schema: SchemaRef,
    input_schema: SchemaRef,
    memory: MemoryReservation,
}

fn counts_rows(metric: &AggregateFunctionExpr) -> bool {
    let constant = |argument: &brainlake_sql::Expr| {
        argument.downcast_ref::<Literal>().is_some_and(|literal| !literal.value().is_null())
    };
    metric.fun().name() == "count" && !metric.is_distinct() && metric.expressions().iter().all(constant)
}

impl<'a> Grouper<'a> {
    pub(super) fn new(grouping: &'a Grouping, inputs: &Inputs, memory: MemoryReservation) -> Result<Self> {
        let bind = |metric: &Arc<AggregateFunctionExpr>| {
            metric.expressions().iter().map(|argument| Bound::new(argument, inputs)).collect()
        };
        Ok(Self {
            grouping,
            keys: grouping.keys.iter().map(|key| Bound::new(&key.expr, inputs)).collect::<Result<_>>()?,
            arguments: grouping.metrics.iter().map(bind).collect::<Result<_>>()?,
            key_schema: Arc::new(Schema::new(
                grouping.keys.iter().map(|key| key.field.clone().with_nullable(true)).collect::<Vec<_>>(),
            )),
            input_schema: inputs.schema(),
            memory,
        })
    }

    fn partial(&self, dictionaries: Option<Vec<Arc<StringArray>>>) -> Result<Partial> {
        let size = dictionaries
            .as_ref()
            .map_or(0, |all| all.iter().map(|dictionary| dictionary.len() + 1).product());
        let accumulator = |metric: &Arc<AggregateFunctionExpr>| -> Result<_> {
            let own = Arc::clone(metric);
            let mut accumulator: Box<dyn GroupsAccumulator> = match metric.groups_accumulator_supported() {
                true => metric.create_groups_accumulator()?,
                false => Box::new(GroupsAccumulatorAdapter::new(move || own.create_accumulator())),
            };
            // Until it meets a filter, a stock accumulator takes every group to have had a value.
            let empty = metric
                .expressions()
                .into_iter()
                .map(|argument| Ok(new_empty_array(&argument.data_type(&self.input_schema)?)));
            accumulator.update_batch(
                &empty.collect::<Result<Vec<_>>>()?,
                &[],
                Some(&BooleanArray::new_null(0)),
                size,
            )?;
            Ok(accumulator)
        };
        let accumulators = self
            .grouping
            .metrics
            .iter()
            .map(|metric| (!counts_rows(metric)).then(|| accumulator(metric)).transpose());
        let space = match dictionaries {
            Some(dictionaries) => Space::Dense(dictionaries),
            None => Space::Hashed(new_group_values(Arc::clone(&self.key_schema), &GroupOrdering::None)?),
        };
        Ok(Partial {
            space,
            counts: vec![0; size],
            accumulators: accumulators.collect::<Result<_>>()?,
            memory: self.memory.new_empty(),
        })
    }

    /// Numbers the rows' groups by their codes and gives the dictionaries, if the keys allow it.
    fn number_densely(
        &self,
        page: &Page<'_>,
        rows: &Rows,
        groups: &mut Vec<usize>,
    ) -> Result<Option<Vec<Arc<StringArray>>>> {
        let mut columns = Vec::new();
        for (key, bound) in self.grouping.keys.iter().zip(&self.keys) {
            match bound
                .as_input()
                .filter(|_| !key.unnest)
                .map(|input| page.codes(input))
                .transpose()?
                .flatten()
            {
                Some(codes) => columns.push(codes),
                None => return Ok(None),
            }
        }
        let boxed = self.grouping.metrics.iter().any(|metric| !metric.groups_accumulator_supported());
        let size =
            columns.iter().fold(1usize, |size, (_, dictionary)| size.saturating_mul(dictionary.len() + 1));
        if size > if boxed { DENSE_BOXED } else { page.run_rows().clamp(DENSE_BOXED, DENSE) } {
            return Ok(None);
        }
        groups.clear();
        for (at, (codes, dictionary)) in columns.iter().enumerate() {
            let (values, base): (&[u32], _) = (codes.values(), dictionary.len() + 1);
            match (rows, codes.nulls()) {
                (_, Some(set)) => digit(
                    groups,
                    at,
                    base,
                    rows.iter().map(|row| if set.is_valid(row) { values[row] as usize } else { base - 1 }),
                ),
                (Rows::Range(range), None) => {
                    digit(groups, at, base, values[range.clone()].iter().map(|code| *code as usize))
                }
                (Rows::List(list), None) => {
                    digit(groups, at, base, list.iter().map(|row| values[*row as usize] as usize))
                }
            }
        }
        groups.resize(rows.len(), 0);
        Ok(Some(columns.into_iter().map(|(_, dictionary)| Arc::clone(dictionary)).collect()))
    }

    /// The key columns, with a row repeated for each item of a list that is unnested.
    fn key_columns(&self, page: &Page<'_>, rows: &mut Rows) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (key, bound) in self.grouping.keys.iter().zip(&self.keys) {
            let mut column = bound.evaluate(page, rows)?;
            if let Some(lists) = column.as_list_opt::<i32>().filter(|_| key.unnest) {
                let (mut owners, mut items) = (Vec::new(), Vec::new());
                for (owner, span) in lists.value_offsets().windows(2).enumerate() {
                    items.extend(
                        (span[0]..span[1])
                            .map(|item| Some(item as u32))
                            .chain((span[0] == span[1]).then_some(None)),
                    );
                    owners.resize(items.len(), owner as u32);
                }
                *rows = Rows::List(owners.iter().map(|owner| rows.at(*owner as usize) as u32).collect());
                columns = take_arrays(&columns, &UInt32Array::from(owners), None)?;
                column = take(lists.values(), &UInt32Array::from(items), None)?;
            }
            if *column.data_type() == DataType::Float64 {
                // So that -0.0 and 0.0 are one group.
                column = Arc::new(
                    column.as_primitive::<Float64Type>().unary::<_, Float64Type>(|float| float + 0.0),
                );
            }
            columns.push(column);
        }
        Ok(columns)
    }

    /// Adds a partial result, and gives its place. Those of many segments would pile up, so past a
    /// point the earlier ones are merged first.
    fn start(
        &self,
        partials: &mut Vec<Partial>,
        dictionaries: Option<Vec<Arc<StringArray>>>,
    ) -> Result<usize> {
        let dense = |partial: &Partial| !partial.space.is(None);
        if dictionaries.is_some()
            && partials
                .iter()
                .filter(|partial| dense(partial))
                .map(|partial| partial.memory.size())
                .sum::<usize>()
                > DENSE_BYTES
        {
            let done: Vec<Partial> = partials.extract_if(.., |partial| dense(partial)).collect();
            let mut hashed = partials.pop().map_or_else(|| self.partial(None), Ok)?;
            done.into_iter().try_for_each(|partial| hashed.absorb(partial))?;
            partials.push(hashed);
        }
        partials.push(self.partial(dictionaries)?);
        Ok(partials.len() - 1)
    }

    fn update(
        &self,
        partials: &mut Vec<Partial>,
        groups: &mut Vec<usize>,
        page: &Page<'_>,
        mut rows: Rows,
    ) -> Result<()> {
        page.prefetch(
            self.keys.iter().chain(self.arguments.iter().flatten()).flat_map(|bound| &bound.inputs),
        )?;
        let dictionaries = self.number_densely(page, &rows, groups)?;
        let at = partials
            .iter()
            .rposition(|partial| partial.space.is(dictionaries.as_deref()))
            .unwrap_or(partials.len());
        let at = if at < partials.len() { at } else { self.start(partials, dictionaries)? };
        let Partial { space, counts, accumulators, .. } = &mut partials[at];
        if let Space::Hashed(values) = space {
            values.intern(&self.key_columns(page, &mut rows)?, groups)?;
            counts.resize(values.len(), 0);
        }
        match &mut counts[..] {
            [only] => *only += groups.len() as i64,
            counts => groups.iter().for_each(|group| counts[*group] += 1),
        }
        for (accumulator, arguments) in accumulators.iter_mut().zip(&self.arguments) {
            if let Some(accumulator) = accumulator {
                let values = arguments
                    .iter()
                    .map(|argument| argument.evaluate(page, &rows))
                    .collect::<Result<Vec<_>>>()?;
                accumulator.update_batch(&values, groups, None, counts.len())?;
            }
        }
        partials[at].reserve()
    }

    pub(super) fn run(&self, scan: &Prepared, schema: &SchemaRef) -> Result<RecordBatch> {
        let threads = scan
            .fold(<(Vec<Partial>, Vec<usize>)>::default, |(partials, groups), page, rows| {
                self.update(partials, groups, page, rows)
            })?;
        let mut partials: Vec<Partial> = Vec::new();
        for partial in threads.into_iter().flat_map(|(partials, _)| partials) {
            let same = |other: &&mut Partial| matches!(&partial.space, Space::Dense(dictionaries) if other.space.is(Some(dictionaries)));
            match partials.iter_mut().find(same) {
                Some(other) => other.absorb(partial)?,
                None => partials.push(partial),
            }
        }
        // The largest first, so that its groups stay in order and a sort has little to do.
        partials.sort_by_key(|partial| std::cmp::Reverse(partial.counts.len()));
        let mut whole = match &partials[..] {
            [_] | [Partial { space: Space::Hashed(_), .. }, ..] => partials.remove(0),
            _ => self.partial(self.keys.is_empty().then(Vec::new))?,
        };
        partials.into_iter().try_for_each(|partial| whole.absorb(partial))?;
        let in_order = matches!(whole.space, Space::Dense(_));
        let used = if self.keys.is_empty() { vec![0].into() } else { whole.used() };
        if used.is_empty() {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let mut columns = whole.keys(&used)?;
        let counts: ArrayRef = Arc::new(Int64Array::from(std::mem::take(&mut whole.counts)));
        for accumulator in &mut whole.accumulators {
            let all = accumulator
                .as_mut()
                .map_or_else(|| Ok(Arc::clone(&counts)), |accumulator| accumulator.evaluate(EmitTo::All))?;
            columns.push(take(&all, &used, None)?);
        }
        if self.grouping.sorted && !in_order {
            columns = take_arrays(&columns, &order(&columns[..self.keys.len()])?, None)?;
        }
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(schema),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(used.len())),
        )?)
    }
}

/// Appends a key's codes to the group numbers, as their next digit.
fn digit(groups: &mut Vec<usize>, at: usize, base: usize, codes: impl Iterator<Item = usize>) {
    if at == 0 {
        groups.extend(codes)
    } else {
        groups.iter_mut().zip(codes).for_each(|(group, code)| *group = *group * base + code)
    }
}

/// A stable sort, which is quick on keys that are mostly in order already.
fn order(keys: &[ArrayRef]) -> Result<UInt32Array> {
    let options = SortOptions { descending: false, nulls_first: false };
    let rows = RowConverter::new(
        keys.iter().map(|key| SortField::new_with_options(key.data_type().clone(), options)).collect(),
    )?
    .convert_columns(keys)?;
    let mut order: Vec<_> = rows.iter().zip(0..).collect();
    order.sort_by_key(|(row, _)| *row);
    Ok(UInt32Array::from_iter_values(order.into_iter().map(|(_, at)| at)))
}

impl Partial {
    fn reserve(&mut self) -> Result<()> {
        let keys = if let Space::Hashed(values) = &self.space { values.size() } else { 0 };
        Ok(self.memory.try_resize(
            keys + size_of_val(&*self.counts)
                + self.accumulators.iter().flatten().map(|accumulator| accumulator.size()).sum::<usize>(),
        )?)
    }

    fn used(&self) -> UInt32Array {
        crate::columns::set_rows(&crate::columns::pack(&self.counts, |count| count > 0), 0).into()
    }

    /// The keys of the groups that are used, which in a hashed space are all of them.
    fn keys(&mut self, used: &UInt32Array) -> Result<Vec<ArrayRef>> {
        let dictionaries = match &mut self.space {
            Space::Dense(dictionaries) => dictionaries,
            Space::Hashed(values) => return Ok(values.emit(EmitTo::All)?),
        };
        let (mut rest, mut columns) = (used.values().to_vec(), Vec::new());
        for (at, dictionary) in dictionaries.iter().enumerate().rev() {
            let null = dictionary.len() as u32;
            let mut codes = if at == 0 {
                std::mem::take(&mut rest)
            } else {
                rest.iter_mut()
                    .map(|group| std::mem::replace(group, *group / (null + 1)) % (null + 1))
                    .collect()
            };
            codes.iter_mut().filter(|code| **code == null).for_each(|code| *code = NONE);
            columns.insert(
                0,
                Column::Text(StringArray::clone(dictionary)).gather(&codes)?.into_array(&DataType::Utf8)?,
            );
        }
        Ok(columns)
    }

    /// Merges in a partial result of the same dense space or, if this one is hashed, of any.
    fn absorb(&mut self, mut other: Self) -> Result<()> {
        let used = other.used();
        let mut groups: Vec<usize> = used.values().iter().map(|group| *group as usize).collect();
        if let Space::Hashed(values) = &mut self.space {
            values.intern(&other.keys(&used)?, &mut groups)?;
            self.counts.resize(values.len(), 0);
        }
        groups
            .iter()
            .zip(used.values())
            .for_each(|(ours, theirs)| self.counts[*ours] += other.counts[*theirs as usize]);
        for (ours, theirs) in
            self.accumulators.iter_mut().flatten().zip(other.accumulators.iter_mut().flatten())
        {
            ours.merge_batch(
                &take_arrays(&theirs.state(EmitTo::All)?, &used, None)?,
                &groups,
                None,
                self.counts.len(),
            )?;
        }
        drop(other);
        self.reserve()
    }
}
