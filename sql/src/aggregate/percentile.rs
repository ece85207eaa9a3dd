//! An exact, interpolated percentile.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, ListArray},
        datatypes::{DataType, Float64Type},
    },
    error::Result as Outcome,
    logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf},
    scalar::ScalarValue,
};

use crate::{Error, Result};

pub(super) fn at(p: f64) -> Result<Arc<AggregateUDF>> {
    if !(0.0..=1.0).contains(&p) {
        return Err(Error::argument(format!("p cannot be {p}"), "give a fraction from 0 to 1"));
    }
    Ok(Arc::new(create_udaf(
        "percentile",
        vec![DataType::Float64],
        Arc::new(DataType::Float64),
        Volatility::Immutable,
        Arc::new(move |_| Ok(Box::new(Percentile { p, values: Vec::new() }))),
        Arc::new(vec![DataType::new_list(DataType::Float64, true)]),
    )))
}

/// The value a `fraction` of the way from `low` to `high`.
pub(super) fn between(low: f64, high: f64, fraction: f64) -> f64 {
    if fraction > 0.0 && high != low && low.is_finite() { low + (high - low) * fraction } else { low }
}

#[derive(Debug)]
struct Percentile {
    p: f64,
    values: Vec<f64>,
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Outcome<()> {
        self.values.extend(columns[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Outcome<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Outcome<Vec<ScalarValue>> {
        let values = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(
            self.values.iter().copied().map(Some),
        )]);
        Ok(vec![ScalarValue::List(Arc::new(values))])
    }

    fn evaluate(&mut self) -> Outcome<ScalarValue> {
        let Some(last) = self.values.len().checked_sub(1) else { return Ok(ScalarValue::Float64(None)) };
        let rank = self.p * last as f64;
        let (_, &mut low, above) = self.values.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let high = above.iter().copied().reduce(f64::min);
        Ok(between(low, high.unwrap_or(low), rank.fract()).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<f64>()
    }
}
