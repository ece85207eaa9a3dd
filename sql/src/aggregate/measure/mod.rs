//! Metrics that values can leave as well as join, for timelines and defined aggregates.
//!
//! Nothing here rounds until it is read, so an answer depends only on the values that are in.

mod bag;
mod exact;

use std::sync::Arc;

use bag::{Bag, Item};
use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type},
};
use exact::Sums;
use serde::{Deserialize, Serialize};

use super::{MetricOp, percentile, totals};
use crate::{Error, Result};

/// One metric, for each of many cells. A cell that was never written is empty.
#[derive(Clone, Debug)]
pub struct Measure {
    op: MetricOp,
    /// The type of the answer.
    data_type: DataType,
    /// How many values are in.
    counts: Vec<i64>,
    sums: Sums,
    squares: Sums,
    bags: Vec<Bag>,
    bag_bytes: isize,
}

/// One cell as it is stored.
#[derive(Serialize, Deserialize)]
struct Stored(i64, Vec<(usize, i128)>, Vec<(usize, i128)>, Vec<(Item, i64)>);

#[inline(always)]
fn each(values: &dyn Array, mut visit: impl FnMut(usize)) {
    let nulls = values.logical_nulls();
    let whole = nulls.is_none().then_some((0, values.len()));
    // With only this one call of it, `visit` is inlined.
    for (start, end) in nulls.iter().flat_map(|nulls| nulls.valid_slices()).chain(whole) {
        for row in start..end {
            visit(row);
        }
    }
}

fn float_of(word: i64) -> f64 {
    f64::from_bits(Item::flip(word) as u64)
}

impl Measure {
    /// `data_type` is that of the answer.
    pub fn new(op: MetricOp, data_type: DataType) -> Self {
        let (sums, squares) = Default::default();
        Self { op, data_type, counts: Vec::new(), sums, squares, bags: Vec::new(), bag_bytes: 0 }
    }

    fn keeps_values(&self) -> bool {
        matches!(self.op, MetricOp::Min | MetricOp::Max | MetricOp::DistinctCount | MetricOp::Percentile(_))
    }

    /// Makes room for so many cells.
    pub fn resize(&mut self, cells: usize) {
        self.counts.resize(cells, 0);
        self.bags.resize(if self.keeps_values() { cells } else { 0 }, Bag::default());
    }

    /// About the memory that it would take with so many cells.
    pub fn size(&self, cells: usize) -> usize {
        let bags = usize::from(self.keeps_values()) * size_of::<Bag>();
        cells * (8 + bags)
            + (self.sums.size() + self.squares.size()).max(cells * 16)
            + self.bag_bytes as usize
    }

    /// Puts each value that is not null in its cell or, with a `sign` of -1, takes it out.
    pub fn add(&mut self, values: &ArrayRef, cells: &[usize], sign: i64) -> Result<()> {
        let counts = &mut self.counts[..];
        let floats = values.as_primitive_opt::<Float64Type>().map(|floats| &floats.values()[..]);
        if let (MetricOp::Sum | MetricOp::Avg, Some(floats)) = (self.op, floats) {
            // Neighbours often share a cell, and in one loop the two wait for it together.
            each(values, |row| {
                counts[cells[row]] += sign;
                self.sums.add(cells[row], floats[row], sign);
            });
            return Ok(());
        }
        each(values, |row| counts[cells[row]] += sign);
        match (self.op, floats) {
            (MetricOp::Count, _) => {}
            (MetricOp::Stddev | MetricOp::Variance, Some(floats)) => each(values, |row| {
                self.sums.add(cells[row], floats[row], sign);
                self.squares.add_square(cells[row], floats[row], sign);
            }),
            // Adding zero makes -0.0 the same value as 0.0.
            (_, Some(floats)) => self.fill(values, cells, sign, |row| {
                Item::Word(Item::flip((floats[row] + 0.0).to_bits() as i64))
            }),
            _ if matches!(values.data_type(), DataType::Utf8 | DataType::Binary) => {
                let bytes = cast(values, &DataType::Binary)?;
                self.fill(values, cells, sign, |row| Item::Bytes(bytes.as_binary::<i32>().value(row).into()));
            }
            (op, None) => {
                let ints = cast(values, &DataType::Int64)?;
                let ints = ints.as_primitive::<Int64Type>().values();
                match op {
                    MetricOp::Sum => each(values, |row| {
                        self.sums.add_to(0, cells[row], i128::from(ints[row]) * i128::from(sign))
                    }),
                    _ => self.fill(values, cells, sign, |row| Item::Word(ints[row])),
                }
            }
        }
        Ok(())
    }

    fn fill(&mut self, values: &dyn Array, cells: &[usize], sign: i64, item: impl Fn(usize) -> Item) {
        each(values, |row| self.bag_bytes += self.bags[cells[row]].add(item(row), sign));
    }

    /// Adds some cells of another, each given with the one here that takes it.
    pub fn absorb(&mut self, other: &Self, pairs: &[(usize, usize)]) {
        pairs.iter().for_each(|(from, to)| self.counts[*to] += other.counts[*from]);
        self.sums.absorb(&other.sums, pairs);
        self.squares.absorb(&other.squares, pairs);
        for (from, to) in pairs.iter().take_while(|_| !other.bags.is_empty()) {
            for (item, count) in &other.bags[*from].counts {
                self.bag_bytes += self.bags[*to].add(item.clone(), *count);
            }
        }
    }

    fn float(&mut self, cell: usize) -> Option<f64> {
        let count = Some(self.counts[cell]).filter(|count| *count > 0)?;
        let variance = || (count > 1).then(|| self.sums.variance(&self.squares, cell, count));
        match self.op {
            MetricOp::Sum => Some(self.sums.float(cell)),
            MetricOp::Avg => Some(self.sums.float(cell) / count as f64),
            MetricOp::Variance => variance(),
            MetricOp::Stddev => variance().map(f64::sqrt),
            MetricOp::Percentile(p) => {
                let rank = p * (count - 1) as f64;
                let [low, high] =
                    [rank.floor(), rank.ceil()].map(|rank| float_of(self.bags[cell].at_rank(rank as i64)));
                Some(percentile::between(low, high, rank.fract()))
            }
            _ => self.extreme(cell).map(|item| float_of(item.word())),
        }
    }

    fn extreme(&self, cell: usize) -> Option<&Item> {
        let mut items = self.bags[cell].counts.keys();
        if self.op == MetricOp::Min { items.next() } else { items.next_back() }
    }

    /// The metric of each of some cells.
    pub fn evaluate(&mut self, cells: &[usize]) -> Result<ArrayRef> {
        let cells = cells.iter().copied();
        let answers: ArrayRef = match (self.op, &self.data_type) {
            (MetricOp::Count, _) => {
                Arc::new(Int64Array::from_iter_values(cells.map(|cell| self.counts[cell])))
            }
            (MetricOp::DistinctCount, _) => {
                Arc::new(Int64Array::from_iter_values(cells.map(|cell| self.bags[cell].counts.len() as i64)))
            }
            (_, DataType::Float64) => Arc::new(cells.map(|cell| self.float(cell)).collect::<Float64Array>()),
            (MetricOp::Sum, _) => {
                let sum = |cell| totals::narrow(self.sums.bands(cell).map(|(_, sum)| sum).sum());
                let sums = cells.map(|cell| (self.counts[cell] > 0).then(|| sum(cell)).transpose());
                Arc::new(sums.collect::<Result<Int64Array>>()?)
            }
            (_, DataType::Utf8) => {
                Arc::new(cells.map(|cell| self.extreme(cell).map(Item::bytes)).collect::<BinaryArray>())
            }
            _ => Arc::new(cells.map(|cell| self.extreme(cell).map(Item::word)).collect::<Int64Array>()),
        };
        Ok(cast(&answers, &self.data_type)?)
    }

    /// A cell as JSON.
    pub fn encode(&self, cell: usize) -> Result<String> {
        let items = self.bags.get(cell).into_iter().flat_map(|bag| bag.counts.clone()).collect();
        let [sums, squares] = [&self.sums, &self.squares].map(|sums| sums.bands(cell).collect());
        serde_json::to_string(&Stored(self.counts[cell], sums, squares, items)).map_err(Error::internal)
    }

    /// Adds to a cell what [`Measure::encode`] wrote.
    pub fn decode(&mut self, cell: usize, json: &str) -> Result<()> {
        let Stored(count, sums, squares, items) = serde_json::from_str(json).map_err(Error::internal)?;
        self.counts[cell] += count;
        sums.into_iter().for_each(|(band, amount)| self.sums.add_to(band, cell, amount));
        squares.into_iter().for_each(|(band, amount)| self.squares.add_to(band, cell, amount));
        items.into_iter().for_each(|(item, count)| self.bag_bytes += self.bags[cell].add(item, count));
        Ok(())
    }
}
