//! `spans`: the unbroken runs of one value of a field.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, DurationMillisecondArray, Int64Array},
    buffer::BooleanBuffer,
    datatypes::{DataType, Field, TimeUnit},
};
use brainlake_sql::{
    Arguments, Binder, Error, Expr, Generation, Input, Kind, Map, RecordKind, Result, Shape, Stamp, filter,
    system,
};
use brainlake_store::{
    Snapshot,
    columns::{Column, NONE},
    scan::{ById, Scan, Span},
};
use datafusion::{logical_expr::Operator, physical_expr::expressions::lit};

use super::{Point, check_window};
use crate::{Reader, Select, Table};

/// The end of a run that has none.
const OPEN: Stamp = Stamp::MAX;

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

/// What is read of each version: its value, when it was written, and the generation that ended it.
/// Then may come a column that is equal exactly where the values are, and the verdict of `where`.
struct Reads {
    scan: Scan,
    columns: Vec<Expr>,
    value: Input,
    identity: usize,
    verdict: Option<usize>,
}

impl Reads {
    fn new(snapshot: &Snapshot, field: &str, select: &Select) -> Result<Self> {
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
        let (identity, verdict) =
            (if columns.len() > 3 { 3 } else { 0 }, select.where_.as_ref().map(|_| columns.len()));
        columns.extend(select.where_.as_ref().map(|clause| filter::compile(clause, binder)).transpose()?);
        let scan = Scan { span: Span::line(snapshot).without_removals(), ..question.scan() };
        Ok(Self { scan, columns, value: Binder::input(field, shape), identity, verdict })
    }

    /// The runs among some ids' versions that overlap a window, as the columns of the answer.
    fn runs(&self, versions: ById, (start, end): (Generation, Generation)) -> Result<Vec<ArrayRef>> {
        let ById { ids, codes, born, columns } = versions;
        let (born, written, until) = (born.ints(), columns[1].held()?.ints(), columns[2].held()?);
        let (identities, differs) = (columns[self.identity].comparable()?, columns[self.identity].differs()?);
        let verdicts = self.verdict.map(|at| columns[at].held()).transpose()?;
        let passes = |at: usize| match verdicts {
            Some(Column::Bool(verdicts)) => verdicts.is_valid(at) && verdicts.value(at),
            other => other.is_none(),
        };
        let room = || Vec::with_capacity(codes.len());
        let (mut firsts, mut before, mut after, mut gaps) = (room(), room(), room(), Vec::new());
        let (mut first, mut previous, nulls) = (0, NONE, identities.nulls());
        for last in 0..codes.len() {
            let (next, ended) = (last + 1, until.int(last));
            // Whether the next version begins exactly where this one ends.
            let goes_on = codes.get(next) == Some(&codes[last]) && ended == Some(born[next]);
            if goes_on && !differs.value(last) {
                continue;
            }
            let overlaps = born[first] <= end && ended.is_none_or(|ended| ended > start);
            if overlaps && nulls.is_none_or(|nulls| nulls.is_valid(first)) && passes(first) {
                gaps.extend(ended.filter(|_| !goes_on).map(|ended| (firsts.len(), ended)));
                firsts.push(first as u32);
                before.push(previous);
                after.push(if goes_on { next as u32 } else { NONE });
            }
            (first, previous) = (next, if goes_on { last as u32 } else { NONE });
        }
        let starts: Vec<Stamp> = firsts.iter().map(|row| written[*row as usize]).collect();
        let mut ends: Vec<Stamp> =
            after.iter().map(|row| written.get(*row as usize).copied().unwrap_or(OPEN)).collect();
        for (run, ended) in gaps {
            ends[run] = self.scan.snapshot.stamp(ended)?;
        }
        let closed = Some(BooleanBuffer::collect_bool(ends.len(), |run| ends[run] != OPEN).into());
        let lengths = ends.iter().zip(&starts).map(|(to, from)| to.wrapping_sub(*from)).collect();
        let owners: Vec<u32> = firsts.iter().map(|row| codes[*row as usize]).collect();
        let values = |rows: &[u32]| columns[0].gather(rows)?.into_array(&self.value.data_type());
        let times = |stamps: Int64Array| Column::Int(stamps).into_array(&Input::UpdatedAt.data_type());
        Ok(vec![
            Column::Codes(owners.into(), ids).into_array(&DataType::Utf8)?,
            values(&firsts)?,
            times(starts.into())?,
            times(Int64Array::new(ends.into(), closed.clone()))?,
            Arc::new(DurationMillisecondArray::new(lengths, closed)),
            values(&before)?,
            values(&after)?,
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
            let reads = Reads::new(snapshot, field, &spans.select)?;
            let input = &reads.value;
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
                reads.scan.map_by_id(&reads.columns, |versions| reads.runs(versions, (start, end)))?,
            )
        })
    }
}
