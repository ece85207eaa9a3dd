//! The SQL functions whose result is as large as a number that they are given. DataFusion allocates
//! it outside the memory pool, where a failure ends the process.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        compute::cast,
        datatypes::{
            DataType, FieldRef, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
        },
    },
    error::Result,
    logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature},
};

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// The second argument counts copies of the first.
    Copies,
    /// The second argument counts items of so many bytes.
    Items(usize),
    /// The arguments are a start, a stop and a step, or only a stop.
    Series,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>, Growth);

/// The function with its result bounded, if it is one that needs that.
pub fn bounded(function: &Arc<ScalarUDF>) -> Option<Arc<ScalarUDF>> {
    let growth = match function.name() {
        "repeat" | "array_repeat" => Growth::Copies,
        "lpad" | "rpad" => Growth::Items(1),
        "array_resize" => Growth::Items(8),
        "range" | "generate_series" => Growth::Series,
        _ => return None,
    };
    Some(Arc::new(Bounded(Arc::clone(function), growth).into()))
}

/// Ints as they are, and timestamps and intervals in nanoseconds. A null is zero.
fn numbers(array: &ArrayRef) -> Option<Vec<f64>> {
    let ints = match array.data_type() {
        DataType::Interval(_) => {
            let days = |step: IntervalMonthDayNano| 30.0 * f64::from(step.months) + f64::from(step.days);
            let steps =
                array.as_primitive_opt::<IntervalMonthDayNanoType>()?.iter().map(Option::unwrap_or_default);
            return Some(steps.map(|step| days(step) * 864e11 + step.nanoseconds as f64).collect());
        }
        DataType::Timestamp(_, zone) => {
            cast(array, &DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())).ok()?
        }
        other => other.is_integer().then(|| Arc::clone(array))?,
    };
    let ints = cast(&ints, &DataType::Int64).ok()?;
    Some(ints.as_primitive::<Int64Type>().iter().map(|int| int.unwrap_or_default() as f64).collect())
}

impl Growth {
    /// About how many bytes a call makes.
    fn bytes(self, arguments: &[ColumnarValue]) -> Result<f64> {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let numbers = |at: usize| numbers(arrays.get(at)?);
        let count = || numbers(1).unwrap_or_default().iter().map(|count| count.max(0.0)).sum::<f64>();
        Ok(match (self, numbers(0), numbers(1)) {
            (Self::Items(bytes), ..) => count() * bytes as f64,
            (Self::Copies, _, Some(counts)) => {
                let bytes = |row| match (arrays[0].as_string_opt::<i32>(), arrays[0].as_string_view_opt()) {
                    (Some(texts), _) => texts.value(row).len(),
                    (_, Some(texts)) => texts.value(row).len(),
                    _ => arrays[0].slice(row, 1).to_data().get_slice_memory_size().unwrap_or(8).max(1),
                };
                counts.iter().enumerate().map(|(row, count)| count.max(0.0) * bytes(row) as f64).sum()
            }
            (Self::Series, Some(stops), None) => stops.iter().map(|stop| 8.0 * stop.max(0.0)).sum(),
            (Self::Series, Some(starts), Some(stops)) => {
                let steps = numbers(2).unwrap_or_else(|| vec![1.0; starts.len()]);
                let lengths = starts.iter().zip(stops).zip(steps).filter(|(_, step)| *step != 0.0);
                lengths.map(|((start, stop), step)| 8.0 * ((stop - start) / step).max(0.0)).sum()
            }
            _ => 0.0,
        })
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        limits::SQL_RESULT
            .check(self.1.bytes(&call.args)? as usize)
            .map_err(|error| error.within(self.name()))?;
        self.0.invoke_with_args(call)
    }
}
