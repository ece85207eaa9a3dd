//! Time travel: points in history, and the reads that span generations.

mod changes;
mod diff;
mod history;
mod join;
mod log;
mod spans;
mod tags;

use brainlake_sql::{Error, Generation, Result, Stamp, Text, Value, time};
use brainlake_store::Snapshot;
pub use diff::{Diff, IdChanges, Touched};
pub use history::{History, Version};
pub use join::Lookup;
pub use spans::Spans;
pub(crate) use tags::{check_label, unknown};

use crate::{Reader, View};

/// A moment in a brain's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    /// A generation, from 0 to the newest.
    Generation(Generation),
    /// The newest generation stamped at or before this time.
    Instant(Stamp),
    /// The generation that has this name.
    Tag(Text),
}

impl From<Generation> for Point {
    fn from(generation: Generation) -> Self {
        Self::Generation(generation)
    }
}

impl Point {
    /// Reads an int as a generation, and anything else as an instant.
    pub fn parse(value: &Value) -> Result<Self> {
        if let Value::Int(generation) = value {
            Ok(Self::Generation(*generation))
        } else {
            Self::instant(value).map(Self::Instant)
        }
    }

    /// Reads a datetime, a date (midnight UTC) or an ISO string (UTC unless it has an offset).
    pub fn instant(value: &Value) -> Result<Stamp> {
        let help = "give an aware datetime, a date, or an ISO string such as \"2026-06-01T12:00:00Z\". A tag is Tag(name)";
        time::instant(value)
            .map(time::stamp)
            .ok_or_else(|| Error::argument(format!("{} is not an instant", value.brief()), help))
    }

    /// The generation, which must not have been given up.
    #[inline]
    pub(crate) fn resolve(&self, snapshot: &Snapshot) -> Result<Generation> {
        snapshot.check_kept(self.generation_in(snapshot)?)
    }

    #[inline]
    pub(crate) fn generation_in(&self, snapshot: &Snapshot) -> Result<Generation> {
        match *self {
            Self::Tag(ref name) => tags::tagged(snapshot, name),
            Self::Instant(stamp) => snapshot.generation_at(stamp),
            Self::Generation(generation) if (0..=snapshot.generation()).contains(&generation) => {
                Ok(generation)
            }
            Self::Generation(generation) => {
                let help = format!(
                    "give one from 0 to {}. An int is always a generation; for a time, give a datetime or an ISO string",
                    snapshot.generation()
                );
                Err(Error::argument(format!("there is no generation {generation} here"), help)
                    .with("generation", generation)
                    .with("newest", snapshot.generation()))
            }
        }
    }
}

/// Refuses a window that ends before it starts.
fn check_window(start: Generation, end: Generation) -> Result<()> {
    if start <= end {
        return Ok(());
    }
    Err(Error::argument(
        format!("the window starts at generation {start}, after its end at {end}"),
        "give the earlier point first",
    ))
}

/// The generations `(since, until]`, which by default are all.
#[inline]
pub(crate) fn window(
    snapshot: &Snapshot,
    since: Option<&Point>,
    until: Option<&Point>,
) -> Result<(Generation, Generation)> {
    let since = since.map_or(Ok(0), |since| since.resolve(snapshot))?;
    let until = until.map_or(Ok(snapshot.generation()), |until| until.resolve(snapshot))?;
    check_window(since, until).map(|()| (since, until))
}

impl Reader {
    /// A view of the brain at a point or, with `exclusive`, just before it.
    pub fn as_of(&self, point: impl Into<Point>, exclusive: bool) -> Result<View> {
        let point = point.into();
        let resolve = |snapshot: &Snapshot| match (&point, exclusive) {
            (_, false) => point.resolve(snapshot),
            (Point::Instant(stamp), true) => Point::Instant(stamp.saturating_sub(1)).resolve(snapshot),
            (_, true) => match point.resolve(snapshot)? {
                0 => Err(Error::argument("there is no generation before 0", "leave out exclusive")),
                generation => snapshot.check_kept(generation - 1),
            },
        };
        let view = |snapshot: &Snapshot| Ok(self.view_in(snapshot, resolve(snapshot)?));
        if matches!(point, Point::Tag(_)) { self.read_declared(view) } else { self.read(view) }
    }
}
