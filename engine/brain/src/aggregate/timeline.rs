//! `timeline`: one aggregate as of many moments.

use arrow::{
    array::{Int64Array, UInt32Array},
    compute::take_arrays,
    datatypes::{DataType, Field, TimeUnit},
};
use brainlake_sql::{
    Arguments, Error, Generation, Input, RecordKind, Result, Stamp, Value, aggregate::Step, limits, system,
    time,
};
use brainlake_store::{Series, Snapshot, columns::Column, scan::Span};

use super::{Definition, answer::with_roles};
use crate::{Point, Reader, Table};

/// How many moments there are when nothing says.
const DEFAULT_POINTS: usize = 100;

/// The moments of a timeline.
#[derive(Clone, Debug)]
pub enum Moments {
    /// A grid, on the time zone's calendar.
    Every(Step),
    /// So many instants, spread evenly.
    Count(usize),
    /// These, in this order.
    Points(Vec<Point>),
}

impl Default for Moments {
    fn default() -> Self {
        Self::Count(DEFAULT_POINTS)
    }
}

/// The arguments of [`Reader::timeline`].
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// What is worked out at each moment.
    pub definition: Definition,
    /// Which moments.
    pub moments: Moments,
    /// The first moment. By default the oldest commit, or the last point of the grid before it.
    pub start: Option<Point>,
    /// The last moment. By default the newest commit, or the first point of the grid after it.
    pub end: Option<Point>,
    /// By default UTC.
    pub timezone: Option<time::Tz>,
}

impl Timeline {
    /// Takes `every`, `timezone` and the arguments of [`Definition::parse`]. `points` is a count or
    /// a list, and it is an error beside `every`.
    pub fn parse(given: &mut Arguments, points: Option<Moments>) -> Result<Self> {
        let every = given.value("every").map(|every| Step::parse("every", &every)).transpose()?;
        if every.is_some() && points.is_some() {
            return Err(Error::argument("every and points cannot both be given", "leave one out"));
        }
        Ok(Self {
            definition: Definition::parse(given)?,
            moments: every.map(Moments::Every).or(points).unwrap_or_default(),
            timezone: given.text("timezone")?.map(|zone| time::zone(&zone)).transpose()?,
            ..Self::default()
        })
    }

    /// Reads an end of the timeline. A date, or a string with no offset, is on its own calendar.
    pub fn bound(&self, value: &Value) -> Result<Point> {
        let is_local = matches!(value, Value::Date(_))
            || value.as_str().and_then(time::parse).is_some_and(|(_, aware)| !aware);
        Ok(match (Point::parse(value)?, self.timezone) {
            (Point::Instant(wall), Some(zone)) if is_local => Point::Instant(Step::local(wall, zone)),
            (point, _) => point,
        })
    }

    /// Each moment's time, which generation 0 lacks, and its generation.
    fn resolve(&self, snapshot: &Snapshot) -> Result<Vec<(Option<Stamp>, Generation)>> {
        let time_of = |point: &Point| match point {
            Point::Instant(stamp) => {
                Value::DateTime(stamp.saturating_mul(1000)).settle(0).map(|()| Some(*stamp))
            }
            _ => Some(point.resolve(snapshot)?).filter(|at| *at > 0).map(|at| snapshot.stamp(at)).transpose(),
        };
        let [start, end] = [&self.start, &self.end]
            .map(|bound| bound.as_ref().map(time_of).transpose().map(Option::flatten));
        let (start, end, zone) = (start?, end?, self.timezone.unwrap_or(time::Tz::UTC));
        if start.zip(end).is_some_and(|(start, end)| start > end) {
            return Err(Error::argument(
                "the timeline starts after its end",
                "give the earlier point as start",
            ));
        }
        let history = (snapshot.generation() > 0).then(|| snapshot.stamp_range()).transpose()?;
        let (first, last) = (start.or(history.map(|range| range.0)), end.or(history.map(|range| range.1)));
        let stamps = match (&self.moments, first.zip(last)) {
            (Moments::Points(_), _) if self.start.is_some() || self.end.is_some() => {
                return Err(Error::argument("a list of points has no start or end", "leave those out"));
            }
            (Moments::Points(points), _) => {
                limits::TIMELINE.check(points.len())?;
                return points.iter().map(|point| Ok((time_of(point)?, point.resolve(snapshot)?))).collect();
            }
            (Moments::Count(0), _) => {
                return Err(Error::argument("points cannot be 0", "ask for one or more"));
            }
            (Moments::Count(count), range) => {
                limits::TIMELINE.check(*count)?;
                let spread = |(first, last): (Stamp, Stamp)| {
                    let (length, steps) = (i128::from(last - first), *count as i128 - 1);
                    (0..=steps).rev().map(move |left| last - (length * left / steps.max(1)) as Stamp)
                };
                range.filter(|(first, last)| first <= last).into_iter().flat_map(spread).collect()
            }
            (Moments::Every(_), None) => Vec::new(),
            (Moments::Every(step), Some((first, last))) => {
                step.grid(start.unwrap_or_else(|| step.floor(first, zone)), last, end.is_none(), zone)?
            }
        };
        let mut moments: Vec<_> =
            stamps.iter().map(|stamp| Some(*stamp)).zip(snapshot.generations_at(&stamps)?).collect();
        // A grid that nobody gave a start begins where history can still be read.
        moments.retain(|(_, generation)| start.is_some() || *generation >= snapshot.horizon());
        moments.iter().try_for_each(|(_, generation)| snapshot.check_kept(*generation).map(drop))?;
        Ok(moments)
    }
}

impl Reader {
    /// An aggregate as of each of many moments, in one pass: `system.time`, `system.generation`,
    /// the keys and the metrics. A group that appears at any moment has a row at every one.
    pub fn timeline(&self, timeline: &Timeline) -> Result<Table> {
        timeline.definition.select.check_timeless()?;
        self.read(|snapshot| {
            let moments = timeline.resolve(snapshot)?;
            let mut generations: Vec<Generation> = moments.iter().map(|moment| moment.1).collect();
            generations.sort_unstable();
            generations.dedup();
            generations.resize(generations.len().max(1), 0);
            let span = Span::alive_within(generations[0], generations[generations.len() - 1]);
            let measuring = timeline.definition.compile(snapshot, RecordKind::Entity, span, false)?;
            let Series { groups, keys, metrics } =
                self.store().timeline(&measuring, &generations, moments.len())?;

            let each = |part: fn(&(Option<Stamp>, Generation)) -> Option<i64>| {
                Column::Int(
                    moments
                        .iter()
                        .flat_map(|moment| std::iter::repeat_n(part(moment), groups))
                        .collect::<Int64Array>(),
                )
            };
            let group_rows = UInt32Array::from_iter_values(moments.iter().flat_map(|_| 0..groups as u32));
            let metric_rows = UInt32Array::from_iter_values(moments.iter().flat_map(|(_, generation)| {
                let first = (generations.partition_point(|other| other < generation) * groups) as u32;
                first..first + groups as u32
            }));
            let zone = timeline.timezone.unwrap_or(time::Tz::UTC).name();
            let time = Field::new(
                "system.time",
                DataType::Timestamp(TimeUnit::Millisecond, Some(zone.into())),
                true,
            );
            let columns = [
                vec![
                    each(|moment| moment.0).into_array(time.data_type())?,
                    each(|moment| Some(moment.1)).into_array(&DataType::Int64)?,
                ],
                take_arrays(&keys, &group_rows, None)?,
                take_arrays(&metrics, &metric_rows, None)?,
            ];
            let leading = [time, Input::Generation.field(system::GENERATION)];
            if let Some(clash) =
                measuring.fields().find(|field| leading.iter().any(|own| own.name() == field.name()))
            {
                let message = format!("a timeline has a column named {:?} already", clash.name());
                return Err(Error::argument(message, "give the metric another name"));
            }
            let fields = leading.into_iter().chain(with_roles(measuring.fields(), keys.len()));
            Table::from_parts(fields.collect(), vec![columns.concat()])
        })
    }
}
