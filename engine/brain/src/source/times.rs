//! Dates and times as people write them, and as `time_format` describes them.

use brainlake_sql::{Error, Result, Text, Value, time};
use chrono::{
    Datelike, Month, NaiveDate, NaiveTime, Weekday,
    format::{Item, Parsed, StrftimeItems},
};

use super::numbers;

/// What comes first in `03/04/2026`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Day,
    Month,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    /// As if in UTC, unless it is `aware`.
    micros: i64,
    aware: bool,
    pub has_clock: bool,
    /// Whether it had digits beyond the microsecond.
    pub is_cut: bool,
}

impl Moment {
    fn new(date: NaiveDate, nanos: Option<i64>, offset_seconds: Option<i64>) -> Self {
        let midnight = i64::from(date.to_epoch_days()) * time::MICROS_PER_DAY;
        Self {
            micros: midnight + nanos.unwrap_or(0) / 1000 - offset_seconds.unwrap_or(0) * 1_000_000,
            aware: offset_seconds.is_some(),
            has_clock: nanos.is_some(),
            is_cut: nanos.unwrap_or(0) % 1000 != 0,
        }
    }

    pub(super) fn date(self) -> Value {
        Value::Date(self.micros.div_euclid(time::MICROS_PER_DAY) as i32)
    }

    pub(super) fn datetime(self, zone: time::Tz) -> Result<Value> {
        let is_utc = self.aware || zone == time::Tz::UTC;
        let mut value =
            Value::DateTime(if is_utc { self.micros } else { time::localize(self.micros, zone)? });
        value.settle(0).map(|()| value)
    }
}

/// What is left of a text.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn run(&mut self, is_in: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().position(|byte| !is_in(byte)).unwrap_or(self.0.len()));
        run
    }

    fn mark(&mut self, marks: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| marks.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    /// A number, and how many digits it has.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = Some(self.run(u8::is_ascii_digit)).filter(|digits| (1..=9).contains(&digits.len()))?;
        Some((digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')), digits.len()))
    }

    fn sixtieths(&mut self) -> Option<u32> {
        self.number().filter(|(number, digits)| *digits == 2 && *number < 60).map(|(number, _)| number)
    }

    fn word<T: std::str::FromStr>(&mut self) -> Option<T> {
        str::from_utf8(self.run(u8::is_ascii_alphabetic)).ok()?.parse().ok()
    }

    /// A number, or a month's name, which counts as having no digits.
    fn part(&mut self) -> Option<(u32, usize)> {
        match self.0.first()? {
            b'0'..=b'9' => self.number(),
            _ => self.word().map(|month: Month| (month.number_from_month(), 0)),
        }
    }

    fn gap(&mut self) -> Option<&'a [u8]> {
        Some(self.run(|byte| matches!(byte, b'-' | b'/' | b'.' | b',' | b' ')))
            .filter(|gap| (1..=2).contains(&gap.len()))
    }

    /// A date, and whether it took `order` to read it.
    fn date(&mut self, order: Order) -> Option<(NaiveDate, bool)> {
        let mut after_weekday = Self(self.0);
        if self.0.first()?.is_ascii_alphabetic() && after_weekday.word::<Weekday>().is_some() {
            after_weekday.gap()?;
            *self = after_weekday;
        }
        let (a, gap, b, other_gap, c) = (self.part()?, self.gap()?, self.part()?, self.gap()?, self.part()?);
        let is_numeric = gap == other_gap && matches!(gap, b"-" | b"/" | b"." | b". ");
        let (year, month, day, ordered) = match (a.1, b.1, c.1) {
            (4, 1..=2, 1..=2) if is_numeric => (a, b, c, false),
            (4, 0, 1..=2) => (a, b, c, false),
            (1..=2, 0, 4) => (c, b, a, false),
            (0, 1..=2, 4) => (c, a, b, false),
            // Those who write dates with points put the day first.
            (1..=2, 1..=2, 4) if is_numeric && gap[0] == b'.' => (c, b, a, false),
            (1..=2, 1..=2, 4) if is_numeric && order == Order::Day => (c, b, a, true),
            (1..=2, 1..=2, 4) if is_numeric => (c, a, b, true),
            _ => return None,
        };
        Some((NaiveDate::from_ymd_opt(year.0 as i32, month.0, day.0).filter(|_| year.0 > 0)?, ordered))
    }

    /// Nanoseconds since midnight.
    fn clock(&mut self) -> Option<i64> {
        let (mut hour, _) = self.number().filter(|(hour, digits)| *hour < 24 && *digits <= 2)?;
        self.mark(b":")?;
        let (minute, mut second, mut nanos) = (self.sixtieths()?, 0, 0);
        if self.mark(b":").is_some() {
            second = self.sixtieths()?;
            if self.mark(b".,").is_some() {
                nanos = self.number().map(|(fraction, digits)| fraction * 10u32.pow(9 - digits as u32))?;
            }
        }
        self.mark(b" ");
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0 {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + if b"pP".contains(half) { 12 } else { 0 })?;
            self.0 = rest.trim_ascii_start();
        }
        Some(i64::from((hour * 60 + minute) * 60 + second) * 1_000_000_000 + i64::from(nanos))
    }

    /// Seconds east of UTC.
    fn offset(&mut self) -> Option<i64> {
        if matches!(self.0, b"Z" | b"z" | b"UTC" | b"GMT") {
            self.0 = &[];
            return Some(0);
        }
        let sign = if self.mark(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.mark(b":").is_some() => (hours, self.sixtieths()?),
            (hours, 2) => (hours, 0),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 60 + minutes) * 60)
    }
}

fn spelled(text: &str, order: Order) -> Option<(Moment, bool)> {
    let mut rest = Rest(text.as_bytes());
    let (date, ordered) = rest.date(order)?;
    let (mut nanos, mut offset) = (None, None);
    if !rest.0.is_empty() {
        rest.mark(b",");
        rest.mark(b"Tt ")?;
        nanos = Some(rest.clock()?);
    }
    if !rest.0.is_empty() {
        offset = Some(rest.offset()?);
    }
    rest.0.is_empty().then(|| (Moment::new(date, nanos, offset), ordered))
}

/// Reads one of the common spellings, which all give the year in full.
pub(super) fn read(text: &str, order: Order) -> Option<Moment> {
    spelled(text, order).map(|(moment, _)| moment)
}

/// What a text means if the day comes first, and if the month does.
pub(super) fn readings(text: &str) -> [Option<Moment>; 2] {
    match spelled(text, Order::Day) {
        Some((moment, false)) => [Some(moment); 2],
        other => [other.map(|(moment, _)| moment), read(text, Order::Month)],
    }
}

/// The refusal of a date that can be read both ways, with the patterns that would read it.
pub(super) fn ambiguous(text: &str, why: &str) -> Error {
    let (date, clock) = text.split_at(text.find([' ', 'T', ',']).unwrap_or(text.len()));
    let (mark, lower) = (if date.contains('-') { '-' } else { '/' }, clock.to_lowercase());
    let (lead, has_half) = (
        clock.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default(),
        lower.contains("am") || lower.contains("pm"),
    );
    let has_offset = clock.contains(['+', '-', 'Z']);
    let pieces = [
        (!clock.is_empty(), lead),
        (!clock.is_empty(), if has_half { "%I:%M" } else { "%H:%M" }),
        (clock.split(['+', '-']).next().unwrap_or_default().matches(':').count() > 1, ":%S"),
        (clock.contains('.'), ".%f"),
        (has_half, " %p"),
        (has_offset, "%z"),
    ];
    let clock: String = pieces.into_iter().filter_map(|(has, piece)| has.then_some(piece)).collect();
    Error::data(
        format!("{} {why}", Value::from(text).brief()),
        format!(
            "give time_format=\"%d{mark}%m{mark}%Y{clock}\" or time_format=\"%m{mark}%d{mark}%Y{clock}\""
        ),
    )
}

pub(super) const EITHER_ORDER: &str = "is ambiguous: the day or the month could come first";

/// The refusal of a value that has to be a time.
pub(super) fn not_a_time(value: &Value, format: Option<&Format>) -> Error {
    let help = "give time_format a pattern such as \"%d/%m/%y %H:%M\", or for numbers \"epoch_s\", \"epoch_ms\", \"epoch_us\" or \"spreadsheet\"";
    match format {
        Some(format) => {
            Error::data(format!("{} does not fit time_format {:?}", value.brief(), format.given), help)
        }
        None => Error::data(format!("{} is not a time in any common spelling", value.brief()), help),
    }
}

/// A `time_format`.
pub(super) struct Format {
    given: Text,
    rule: Rule,
}

enum Rule {
    Pattern(Vec<Item<'static>>),
    /// So many microseconds a unit, since 1970 in UTC.
    Epoch(i64),
    /// Days since the end of 1899, on the wall clock.
    Spreadsheet,
}

impl Format {
    pub(super) fn new(given: &Text) -> Result<Self> {
        let refuse = |why: &str, help: &str| Error::argument(format!("time_format {given:?} {why}"), help);
        // Python's `%f` is a fraction, where chrono's counts nanoseconds.
        let pattern = given.replace(".%f", "%.f").replace("%z", "%#z");
        let rule = match &**given {
            "epoch_s" | "%s" => Rule::Epoch(1_000_000),
            "epoch_ms" => Rule::Epoch(1000),
            "epoch_us" => Rule::Epoch(1),
            "spreadsheet" => Rule::Spreadsheet,
            _ if pattern.contains("%Z") => {
                return Err(refuse("has %Z, but a zone's abbreviation is ambiguous", "spell it out in the pattern, and give timezone"));
            }
            _ if pattern.contains("%f") => return Err(refuse("has %f without a point before it", "use %3f, %6f or %9f for so many digits")),
            _ => Rule::Pattern(
                StrftimeItems::new(&pattern).parse_to_owned().ok().filter(|_| pattern.contains('%')).ok_or_else(|| {
                    refuse("is not a pattern", "give one such as \"%d/%m/%Y %H:%M\", or \"epoch_s\", \"epoch_ms\", \"epoch_us\" or \"spreadsheet\"")
                })?,
            ),
        };
        Ok(Self { given: Text::clone(given), rule })
    }

    /// The order that the pattern shows, if its year comes last.
    pub(super) fn order(&self) -> Option<Order> {
        let at = |letters: &[char]| self.given.find(letters);
        let (day, month, year) = (at(&['d', 'e'])?, at(&['m'])?, at(&['Y', 'y'])?);
        (year > day.max(month)).then_some(if day < month { Order::Day } else { Order::Month })
    }

    /// `decimal` is the decimal mark of a count.
    pub(super) fn read(&self, text: &str, decimal: u8) -> Option<Moment> {
        let (unit, start) = match &self.rule {
            Rule::Pattern(items) => return by_pattern(text, items),
            Rule::Epoch(unit) => (*unit, None),
            Rule::Spreadsheet => (time::MICROS_PER_DAY, Some(-25_569 * time::MICROS_PER_DAY)),
        };
        let micros = match numbers::nearest(text, decimal)? {
            Value::Int(count) => count.saturating_mul(unit),
            // A spreadsheet's fraction of a day is good to the millisecond.
            days if start.is_some() => ((days.as_f64()? * 86_400_000.0).round() as i64).saturating_mul(1000),
            count => (count.as_f64()? * unit as f64).round() as i64,
        };
        let micros =
            Some(micros.saturating_add(start.unwrap_or(0))).filter(|micros| time::RANGE.contains(micros))?;
        let has_clock = start.is_none() || micros % time::MICROS_PER_DAY != 0;
        Some(Moment { micros, aware: start.is_none(), has_clock, is_cut: false })
    }
}

fn by_pattern(text: &str, items: &[Item<'static>]) -> Option<Moment> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
    if parsed.day().is_none() && parsed.ordinal().is_none() && parsed.weekday().is_none() {
        parsed.set_day(1).ok()?;
        parsed.set_month(parsed.month().map_or(1, i64::from)).ok()?;
    }
    // `%Y` would take the 26 of `03/04/26` for the year 26.
    let date = parsed.to_naive_date().ok().filter(|date| (100..=9999).contains(&date.year()))?;
    let mut nanos = None;
    if parsed.hour_mod_12().is_some() || parsed.minute().is_some() {
        parsed.set_minute(parsed.minute().map_or(0, i64::from)).ok()?;
        nanos = (parsed.to_naive_time().ok()? - NaiveTime::MIN).num_nanoseconds();
    }
    let offset = parsed.offset().map(i64::from);
    Some(Moment::new(date, nanos.or(offset.map(|_| 0)), offset))
}
