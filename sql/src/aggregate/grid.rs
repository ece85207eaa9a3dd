//! Lengths of time such as `15m` or `1mo`, and the grids of instants that they make.

use chrono::{Datelike, Days, Months, NaiveDateTime, TimeZone, Timelike};

use super::{Window, window};
use crate::{Error, Result, Stamp, Value, limits, time};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// A step from one instant to the next. Days and months follow the calendar, clock changes included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Millis(i64),
    Days(u32),
    Months(u32),
}

fn wall(stamp: Stamp, zone: time::Tz) -> NaiveDateTime {
    zone.from_utc_datetime(&time::civil(stamp * 1000)).naive_local()
}

impl Step {
    /// Reads a count and a unit, such as `90m`. `name` is the argument's.
    pub fn parse(name: &str, value: &Value) -> Result<Self> {
        let read = || {
            let text = value.as_str()?.trim();
            let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let count: u32 =
                if count.is_empty() { 1 } else { count.parse().ok().filter(|count| *count > 0)? };
            let millis = |each: i64| Some(Self::Millis(each * i64::from(count)));
            // "M" is left out, since it means months to pandas and minutes to others.
            match unit.trim_start() {
                "ms" => millis(1),
                "s" | "second" | "seconds" => millis(1000),
                "m" | "min" | "minute" | "minutes" => millis(60_000),
                "h" | "H" | "hour" | "hours" => millis(HOUR),
                "d" | "D" | "day" | "days" => Some(Self::Days(count)),
                "w" | "W" | "week" | "weeks" => count.checked_mul(7).map(Self::Days),
                "mo" | "month" | "months" => Some(Self::Months(count)),
                "q" | "quarter" | "quarters" => count.checked_mul(3).map(Self::Months),
                "y" | "year" | "years" => count.checked_mul(12).map(Self::Months),
                _ => None,
            }
        };
        read().ok_or_else(|| {
            let help =
                "give a whole number above 0 and one of ms, s, m, h, d, w, mo, q and y, such as \"15m\"";
            Error::argument(format!("{name} cannot be {}", value.brief()), help)
        })
    }

    /// The first instant at which clocks in a zone show what they show in UTC at a stamp.
    pub fn local(stamp: Stamp, zone: time::Tz) -> Stamp {
        window::first_at(wall(stamp, time::Tz::UTC), zone).map_or(stamp, time::stamp)
    }

    /// Its length, with a day as 24 hours. A month has none.
    pub fn millis(self) -> Option<i64> {
        match self {
            Self::Millis(millis) => Some(millis),
            Self::Days(days) => Some(i64::from(days) * DAY),
            Self::Months(_) => None,
        }
    }

    /// The last round instant at or before a stamp: the start of its hour, day, week or month.
    pub fn floor(self, stamp: Stamp, zone: time::Tz) -> Stamp {
        let start = |window, stamp: Stamp| time::stamp(window::start(window, zone, stamp * 1000));
        match self {
            Self::Millis(millis) => {
                let from = start(
                    if millis > HOUR || HOUR % millis != 0 { Window::Day } else { Window::Hour },
                    stamp,
                );
                stamp - (stamp - from) % millis
            }
            Self::Days(days) => start(if days % 7 == 0 { Window::Week } else { Window::Day }, stamp),
            Self::Months(months) if months % 12 == 0 => start(Window::Year, stamp),
            Self::Months(months) => {
                start(if months % 3 == 0 { Window::Quarter } else { Window::Month }, stamp)
            }
        }
    }

    /// So many steps after `start`, unless that is past the year 9999. Counting from the start
    /// brings the 31st back after a short month.
    fn nth(self, start: Stamp, steps: u32, zone: time::Tz) -> Option<Stamp> {
        let mut from = wall(start, zone);
        // Where the clocks skipped the first midnight, the later days still start at theirs.
        if start == Self::Days(1).floor(start, zone) {
            from = from.with_hour(0)?.with_minute(0)?;
        }
        let local = match self {
            _ if steps == 0 => return Some(start),
            Self::Millis(millis) => {
                let stamp = millis.checked_mul(steps.into())?.checked_add(start)?;
                return time::RANGE.contains(&stamp.checked_mul(1000)?).then_some(stamp);
            }
            Self::Days(days) => from.checked_add_days(Days::new(u64::from(days) * u64::from(steps)))?,
            Self::Months(months) => from.checked_add_months(Months::new(months.checked_mul(steps)?))?,
        };
        window::first_at(Some(local).filter(|local| local.year() <= 9999)?, zone).map(time::stamp)
    }

    /// The instants from `start` up to `end` or, to `cover` it, up to the first at or after it.
    pub fn grid(self, start: Stamp, end: Stamp, cover: bool, zone: time::Tz) -> Result<Vec<Stamp>> {
        let mut grid: Vec<Stamp> = Vec::new();
        for stamp in (0..).map_while(|steps| self.nth(start, steps, zone)) {
            if stamp > end && !(cover && grid.last() < Some(&end)) {
                break;
            }
            // A day that a zone left out would repeat the next.
            grid.extend((grid.last() != Some(&stamp)).then_some(stamp));
            limits::TIMELINE.check(grid.len())?;
        }
        Ok(grid)
    }
}
