//! `sum` and `avg` whose answers do not depend on where the rows lie.
//!
//! DataFusion's own wrap around on ints and round at every step on floats. These add ints in 128
//! bits and floats in two parts (about 106 bits), and round once.

use std::sync::{Arc, LazyLock};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray},
        buffer::NullBuffer,
        datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef, Float64Type, Int64Type},
    },
    error::Result,
    functions_aggregate::{average::avg_udaf, sum::sum_udaf},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::AggregateOrderSensitivity,
    },
    scalar::ScalarValue,
};

use crate::{Error, ErrorKind};

pub fn sum() -> Arc<AggregateUDF> {
    static SUM: LazyLock<Arc<AggregateUDF>> =
        LazyLock::new(|| Arc::new(Exact { stock: sum_udaf(), mean: false }.into()));
    Arc::clone(&SUM)
}

pub fn avg() -> Arc<AggregateUDF> {
    static AVG: LazyLock<Arc<AggregateUDF>> =
        LazyLock::new(|| Arc::new(Exact { stock: avg_udaf(), mean: true }.into()));
    Arc::clone(&AVG)
}

/// A running total that fits two 64-bit words.
trait Total: Copy + Default + Send + Sync + std::fmt::Debug + 'static {
    type Of: ArrowPrimitiveType;
    fn add(&mut self, value: Native<Self>);
    fn subtract(&mut self, value: Native<Self>);
    fn merge(&mut self, words: [i64; 2]);
    fn words(self) -> [i64; 2];
    fn divided_by(self, divisor: i64) -> Result<Native<Self>>;
}

type Native<T> = <<T as Total>::Of as ArrowPrimitiveType>::Native;

impl Total for i128 {
    type Of = Int64Type;

    fn add(&mut self, value: i64) {
        *self += i128::from(value);
    }

    fn subtract(&mut self, value: i64) {
        *self -= i128::from(value);
    }

    fn merge(&mut self, [high, low]: [i64; 2]) {
        *self += (i128::from(high) << 64) | i128::from(low as u64);
    }

    fn words(self) -> [i64; 2] {
        [(self >> 64) as i64, self as i64]
    }

    /// Ints are only summed; `avg` takes them as floats.
    fn divided_by(self, _: i64) -> Result<i64> {
        Ok(narrow(self)?)
    }
}

/// A sum of ints as an int.
pub(super) fn narrow(sum: i128) -> crate::Result<i64> {
    i64::try_from(sum).map_err(|_| {
        let message = format!("the sum {sum} does not fit a 64-bit int");
        Error::new(ErrorKind::LimitExceeded, message, "in SQL, cast the field to DECIMAL(38, 0) or DOUBLE")
    })
}

/// A float sum, and the rounding errors that it has shed.
#[derive(Clone, Copy, Debug, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Total for Compensated {
    type Of = Float64Type;

    #[inline]
    fn add(&mut self, value: f64) {
        // Knuth's two-sum.
        let sum = self.sum + value;
        let added = sum - self.sum;
        self.error += (self.sum - (sum - added)) + (value - added);
        self.sum = sum;
    }

    fn subtract(&mut self, value: f64) {
        self.add(-value);
    }

    fn merge(&mut self, [sum, error]: [i64; 2]) {
        self.add(f64::from_bits(sum as u64));
        self.error += f64::from_bits(error as u64);
    }

    fn words(self) -> [i64; 2] {
        [self.sum.to_bits() as i64, self.error.to_bits() as i64]
    }

    fn divided_by(self, divisor: i64) -> Result<f64> {
        Ok(if self.sum.is_finite() { self.sum + self.error } else { self.sum } / divisor as f64)
    }
}

/// A total and a count of values for each group.
#[derive(Debug)]
struct Totals<T> {
    groups: Vec<(T, i64)>,
    mean: bool,
}

impl<T: Total> Totals<T> {
    fn new(mean: bool, groups: usize) -> Box<Self> {
        Box::new(Self { groups: vec![Default::default(); groups], mean })
    }

    fn finish(&self, groups: &[(T, i64)]) -> Result<ArrayRef> {
        let values = groups
            .iter()
            .map(|(total, count)| total.divided_by(if self.mean { *count } else { 1 }))
            .collect::<Result<Vec<_>>>()?;
        let valid = NullBuffer::from_iter(groups.iter().map(|group| group.1 > 0));
        Ok(Arc::new(PrimitiveArray::<T::Of>::new(values.into(), Some(valid))))
    }
}

impl<T: Total> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups.resize(total, Default::default());
        let values = columns[0].as_primitive::<T::Of>();
        let totals = self.groups.as_mut_slice();
        let mut add = |group: usize, value| {
            let (total, count) = &mut totals[group];
            total.add(value);
            *count += 1;
        };
        let kept =
            filter.map(|filter| NullBuffer::new(filter.iter().map(|keep| keep == Some(true)).collect()));
        match NullBuffer::union(values.nulls(), kept.as_ref()) {
            Some(valid) if valid.null_count() > 0 => {
                valid.valid_indices().for_each(|row| add(groups[row], values.value(row)))
            }
            _ => groups.iter().zip(values.values()).for_each(|(group, value)| add(*group, *value)),
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups.resize(total, Default::default());
        let [first, second, counts] = [0, 1, 2].map(|at| states[at].as_primitive::<Int64Type>().values());
        for (row, group) in groups.iter().enumerate() {
            let (total, count) = &mut self.groups[*group];
            total.merge([first[row], second[row]]);
            *count += counts[row];
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let groups = emit.take_needed(&mut self.groups);
        let column = |part: fn(&(T, i64)) -> i64| {
            Arc::new(Int64Array::from_iter_values(groups.iter().map(part))) as ArrayRef
        };
        Ok(vec![
            column(|group| group.0.words()[0]),
            column(|group| group.0.words()[1]),
            column(|group| group.1),
        ])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let groups = emit.take_needed(&mut self.groups);
        self.finish(&groups)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<(T, i64)>()
    }
}

/// The same, with exactly one group.
impl<T: Total> Accumulator for Totals<T> {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, columns, &vec![0; columns[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], None, 1)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (total, count) = &mut self.groups[0];
        for value in columns[0].as_primitive::<T::Of>().iter().flatten() {
            total.subtract(value);
            *count -= 1;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (total, count) = self.groups[0];
        Ok(total.words().into_iter().chain([count]).map(ScalarValue::from).collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finish(&self.groups)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + GroupsAccumulator::size(self)
    }
}

/// Takes over from a stock function for ints and floats, and leaves it the rest.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Exact {
    stock: Arc<AggregateUDF>,
    mean: bool,
}

/// The type of total to keep, where this function keeps its own.
fn own_type(output: &FieldRef, distinct: bool) -> Option<&DataType> {
    Some(output.data_type())
        .filter(|data_type| !distinct && matches!(data_type, DataType::Int64 | DataType::Float64))
}

impl AggregateUDFImpl for Exact {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.stock.return_type(arguments)
    }

    fn state_fields(&self, args: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        match own_type(&args.return_field, args.is_distinct) {
            Some(_) => Ok((0..3)
                .map(|at| Arc::new(Field::new(format!("{}[{at}]", args.name), DataType::Int64, true)))
                .collect()),
            None => self.stock.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        match own_type(&args.return_field, args.is_distinct) {
            Some(DataType::Int64) => Ok(Totals::<i128>::new(self.mean, 1)),
            Some(_) => Ok(Totals::<Compensated>::new(self.mean, 1)),
            None => self.stock.accumulator(args),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        match own_type(&args.return_field, args.is_distinct) {
            Some(_) => self.accumulator(args),
            None => self.stock.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs<'_>) -> bool {
        self.stock.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn GroupsAccumulator>> {
        match own_type(&args.return_field, args.is_distinct) {
            Some(DataType::Int64) => Ok(Totals::<i128>::new(self.mean, 0)),
            Some(_) => Ok(Totals::<Compensated>::new(self.mean, 0)),
            None => self.stock.create_groups_accumulator(args),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
