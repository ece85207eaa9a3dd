//! Instants as microseconds since the epoch, and their ISO 8601 spellings.

use chrono::{DateTime, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeZone};
pub use chrono_tz::Tz;

use crate::{Error, Result, Stamp, Value};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The years 1 to 9999, which every client can represent.
pub const RANGE: std::ops::RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

/// Cuts an instant down to the millisecond that stamps count in.
pub fn stamp(micros: i64) -> Stamp {
    micros.div_euclid(1000)
}

/// The instant that a datetime, a date (midnight UTC) or an ISO string stands for.
pub fn instant(value: &Value) -> Option<i64> {
    match value {
        Value::DateTime(micros) => Some(*micros),
        Value::Date(days) => i64::from(*days).checked_mul(MICROS_PER_DAY),
        Value::Str(text) => parse(text).map(|(micros, _)| micros),
        _ => None,
    }
}

/// Reads ISO 8601 text as if in UTC, and says whether it gave an offset of its own.
pub fn parse(text: &str) -> Option<(i64, bool)> {
    // Most strings that reach here are filter operands that are no time at all.
    if !text.starts_with(|c: char| c.is_ascii_digit()) || text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()?;
    let naive = |time| date.and_time(time).and_utc().timestamp_micros();
    if rest.is_empty() {
        return Some((naive(NaiveTime::MIN), false));
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    let (time, offset) = NaiveTime::parse_and_remainder(rest, "%H:%M:%S%.f")
        .or_else(|_| NaiveTime::parse_and_remainder(rest, "%H:%M"))
        .ok()?;
    if offset.is_empty() {
        return Some((naive(time), false));
    }
    let epoch = DateTime::parse_from_str(&format!("1970-01-01 00:00 {offset}"), "%F %R %#z").ok()?;
    Some((naive(time) + epoch.timestamp_micros(), true))
}

pub fn zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::argument(
            format!("{name:?} is not a time zone"),
            "use an IANA name, such as \"America/New_York\"",
        )
    })
}

/// The instant at which clocks in `zone` showed `wall`.
pub fn localize(wall: i64, zone: Tz) -> Result<i64> {
    let naive = civil(wall);
    match zone.from_local_datetime(&naive) {
        MappedLocalTime::Single(time) => Ok(time.timestamp_micros()),
        _ => Err(Error::data(
            format!("a clock change in {zone} makes {naive} ambiguous or skips it"),
            "give the times with their offsets",
        )),
    }
}

pub fn civil(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

pub fn iso(micros: i64) -> String {
    civil(micros).and_utc().to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
