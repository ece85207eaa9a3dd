//! Calendar windows in any time zone.

use std::sync::Arc;

use chrono::{Datelike, Days, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike};
use datafusion::arrow::{
    array::AsArray,
    compute::cast,
    datatypes::{DataType, TimeUnit, TimestampMicrosecondType},
};

use super::Window;
use crate::{Expr, call, time};

pub(super) fn start(window: Window, zone: time::Tz, micros: i64) -> i64 {
    let local = zone.from_utc_datetime(&time::civil(micros));
    let date = local.date_naive();
    let first = match window {
        // By subtraction, so that an hour that the clocks repeat makes two windows.
        Window::Hour => {
            return micros
                - i64::from(local.minute() * 60 + local.second()) * 1_000_000
                - micros.rem_euclid(1_000_000);
        }
        Window::Day => Some(date),
        Window::Week => date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into())),
        Window::Month => date.with_day(1),
        Window::Quarter => date.with_day(1).and_then(|first| first.with_month0(date.month0() / 3 * 3)),
        Window::Year => date.with_ordinal(1),
    };
    first_at(first.unwrap_or(date).and_time(NaiveTime::MIN), zone).unwrap_or(micros)
}

/// When clocks first show a time or, where they skip it, when they resume.
pub(super) fn first_at(wall: NaiveDateTime, zone: time::Tz) -> Option<i64> {
    let shown =
        |quarters: i64| zone.from_local_datetime(&(wall + TimeDelta::minutes(15 * quarters))).earliest();
    (0..=96).find_map(shown).map(|start| start.timestamp_micros())
}

/// The first instant of the window that holds each time, and its type.
pub(super) fn start_of(window: Window, zone: time::Tz, times: Expr, from: DataType) -> (Expr, DataType) {
    let to = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.name().into()));
    let output = to.clone();
    let expr = call(&format!("{window:?}"), times, from, to.clone(), move |times| {
        let times = cast(times, &output)?;
        let starts = times
            .as_primitive::<TimestampMicrosecondType>()
            .unary::<_, TimestampMicrosecondType>(|micros| start(window, zone, micros));
        Ok(Arc::new(starts.with_data_type(output.clone())))
    });
    (expr, to)
}
