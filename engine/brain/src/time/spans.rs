//! `spans`: the unbroken runs of one value of a field.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, DurationMillisecondArray, Int64Array, UInt32Array},
    compute::{kernels::cmp::distinct, take},
    datatypes::{DataType, Field, Int64Type, TimeUnit, TimestampMillisecondType},
};
use brainlake_sql::{
    Arguments, Binder, Error, Generation, Input, Kind, Map, RecordKind, Result, Shape, Stamp, filter, system,
};
use brainlake_store::{
    Snapshot,
    columns::Column,
    runtime,
    scan::{ById, Scan, Span},
};
use datafusion::{logical_expr::Operator, physical_expr::expressions::lit};

use super::{Point, check_window};
use crate::{Reader, Select, Table};

/// How many versions one thread takes at a time, and then to the end of an id.
const STEP: usize = 1 << 16;

/// The optional arguments of [`Reader::spans`].
#[derive(Clone, Debug, Default)]
pub struct Spans {
    /// `where` tests a run's first version. A version of another type or tier is a gap.
    pub select: Select,
    /// Leaves out the runs that had ended by this point.
    pub start: Option<Point>,
    /// Leaves out the runs that began after this point.
    pub end: Option<Point>,
}

impl Spans {
    /// Takes the arguments of [`Select::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self { select: Select::parse(given)?, start: None, end: None })
    }
}

/// The versions in scope, each column in the order of the scan.
struct Versions {
    sorted: ById,
    values: ArrayRef,
    /// Equal exactly where the values are.
    identities: ArrayRef,
    written: Vec<Stamp>,
    until: Int64Array,
    passes: Option<BooleanArray>,
}

impl Versions {
    fn read(snapshot: &Snapshot, field: &str, select: &Select) -> Result<(Self, Input)> {
        // A test of the id is the same for all of a run, so the scan can make it.
        let on_id = select.where_.as_ref().and_then(|clause| clause.get(system::ID)).cloned();
        let scope =
            Select { where_: on_id.map(|test| Map::from_iter([(system::ID, test)])), ..select.clone() };
        let catalogue = snapshot.catalogue();
        let mut question = scope.bind(snapshot, &catalogue, RecordKind::Entity)?;
        let binder = &mut question.binder;
        binder.check(field, false)?;
        let shape = match binder.traits(field).shape() {
            Shape::Empty => Shape::Only(Kind::Str),
            shape => shape,
        };
        let (values, data_type) = binder.column(field, shape.clone());
        let mut columns = vec![
            Arc::clone(&values),
            binder.inputs.add(system::VALID_FROM, Input::UpdatedAt),
            binder.inputs.add(system::UNTIL_GENERATION, Input::UntilGeneration),
        ];
        columns.extend(match shape {
            Shape::List(_) | Shape::Json => Some(binder.column(field, Shape::Identity).0),
            // Adding zero makes -0.0 the same value as 0.0.
            _ => (data_type == DataType::Float64).then(|| filter::binary(values, Operator::Plus, lit(0.0))),
        });
        let identities = if columns.len() > 3 { 3 } else { 0 };
        columns.extend(select.where_.as_ref().map(|clause| filter::compile(clause, binder)).transpose()?);

        let span = Span::line(snapshot).without_removals();
        let sorted = Scan { span, ..question.scan() }.by_id(&columns)?;
        let column = |at: usize| Arc::clone(&sorted.columns[at]);
        let versions = Self {
            values: column(0),
            identities: column(identities),
            written: column(1).as_primitive::<TimestampMillisecondType>().values().to_vec(),
            until: column(2).as_primitive::<Int64Type>().clone(),
            passes: select.where_.as_ref().map(|_| column(columns.len() - 1).as_boolean().clone()),
            sorted,
        };
        Ok((versions, Binder::input(field, shape)))
    }

    /// The runs among some ids' rows that overlap a window, as the columns of the answer.
    fn runs(
        &self,
        order: &[u32],
        (start, end): (Generation, Generation),
        snapshot: &Snapshot,
    ) -> Result<Vec<ArrayRef>> {
        let ById { ids, codes, born, .. } = &self.sorted;
        let identities = take(&self.identities, &UInt32Array::from(order.to_vec()), None)?;
        let pairs = order.len() - 1;
        let differs = distinct(&identities.slice(0, pairs), &identities.slice(1, pairs))?;
        let until =
            |at: usize| self.until.is_valid(order[at] as usize).then(|| self.until.value(order[at] as usize));
        // Whether a version begins exactly where the one before it ends.
        let follows: Vec<bool> = (0..=order.len())
            .map(|at| {
                let (1.., Some(row)) = (at, order.get(at).map(|row| *row as usize)) else { return false };
                codes[row] == codes[order[at - 1] as usize] && until(at - 1) == Some(born[row])
            })
            .collect();
        let (mut firsts, mut before, mut after, mut ends) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut first = 0;
        for next in (1..=order.len()).filter(|at| !follows[*at] || differs.value(at - 1)) {
            let (at, ended) = (std::mem::replace(&mut first, next), until(next - 1));
            let row = order[at] as usize;
            let passes = self.passes.as_ref().is_none_or(|passes| passes.is_valid(row) && passes.value(row));
            if identities.is_null(at)
                || !passes
                || born[row] > end
                || ended.is_some_and(|ended| ended <= start)
            {
                continue;
            }
            firsts.push(order[at]);
            before.push(follows[at].then(|| order[at - 1]));
            after.push(follows[next].then(|| order[next]));
            ends.push(match follows[next] {
                true => Some(self.written[order[next] as usize]),
                false => ended.map(|ended| snapshot.stamp(ended)).transpose()?,
            });
        }
        let starts: Vec<Stamp> = firsts.iter().map(|row| self.written[*row as usize]).collect();
        let lengths: DurationMillisecondArray =
            starts.iter().zip(&ends).map(|(from, to)| Some((*to)? - from)).collect();
        let owners: Vec<u32> = firsts.iter().map(|row| codes[*row as usize]).collect();
        let values = |rows: UInt32Array| take(&self.values, &rows, None);
        let times = |stamps: Int64Array| Column::Int(stamps).into_array(&Input::UpdatedAt.data_type());
        Ok(vec![
            Column::Codes(owners.into(), Arc::clone(ids)).into_array(&DataType::Utf8)?,
            values(firsts.into())?,
            times(starts.into())?,
            times(ends.into())?,
            Arc::new(lengths),
            values(before.into())?,
            values(after.into())?,
        ])
    }
}

impl Reader {
    /// A row for each unbroken run of one value of a field, in order of id and then of time. Null,
    /// absence and removal are gaps. A run that overlaps `start` or `end` is given whole.
    pub fn spans(&self, field: &str, spans: &Spans) -> Result<Table> {
        if field == system::ID {
            return Err(Error::argument(
                "an id never changes, so it has no spans",
                "name system.type for each entity's lifetimes",
            ));
        }
        spans.select.check_timeless()?;
        self.read(|snapshot| {
            let start = spans.start.as_ref().map_or(Ok(0), |start| start.resolve(snapshot))?;
            let end = spans.end.as_ref().map_or(Ok(snapshot.generation()), |end| end.resolve(snapshot))?;
            check_window(start, end)?;
            let (versions, input) = Versions::read(snapshot, field, &spans.select)?;
            let ById { order, codes, .. } = &versions.sorted;
            let (mut rest, mut parts) = (&order[..], Vec::new());
            while let Some(last) = rest.get(STEP).or(rest.last()) {
                let length = rest.partition_point(|row| codes[*row as usize] <= codes[*last as usize]);
                parts.extend(rest.split_off(..length));
            }
            let fields = vec![
                Input::Id.field(system::ID),
                input.field(field),
                Input::UpdatedAt.field(system::VALID_FROM),
                Input::ValidTo.field(system::VALID_TO),
                Field::new("system.duration", DataType::Duration(TimeUnit::Millisecond), true),
                input.field("system.previous"),
                input.field("system.next"),
            ];
            Table::from_parts(
                fields,
                runtime::map(parts.len(), |at| versions.runs(parts[at], (start, end), snapshot))?,
            )
        })
    }
}
