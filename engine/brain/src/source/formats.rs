//! Which `time_format` goes with which column, and the times of sources that are already typed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef};
use brainlake_sql::{Error, Map, Result, Text, Value};

use super::{
    Reading, TimeFormat, at_row, cells,
    times::{self, Format},
};

pub(super) struct Given {
    /// None for the format of all columns.
    pub column: Option<Text>,
    pub format: Format,
    used: AtomicBool,
}

impl Given {
    pub(super) fn take(&self) -> &Format {
        self.used.store(true, Relaxed);
        &self.format
    }
}

pub(super) struct Formats<'a> {
    reading: &'a Reading,
    pub given: Vec<Given>,
}

impl<'a> Formats<'a> {
    pub(super) fn new(reading: &'a Reading) -> Result<Self> {
        let one = |column: Option<&Text>, format| {
            Ok(Given { column: column.cloned(), format: Format::new(format)?, used: false.into() })
        };
        let given = match &reading.options.time_format {
            None => Ok(Vec::new()),
            Some(TimeFormat::All(format)) => one(None, format).map(|given| vec![given]),
            Some(TimeFormat::ByColumn(all)) => {
                all.iter().map(|(name, format)| one(Some(name), format)).collect()
            }
        };
        given.map(|given| Self { reading, given })
    }

    pub(super) fn of(&self, column: &str) -> Option<&Given> {
        self.given.iter().find(|given| given.column.as_deref().is_none_or(|name| name == column))
    }

    /// The columns that have to hold times.
    pub(super) fn columns(&self) -> impl Iterator<Item = &Text> {
        let named = self.given.iter().filter_map(|given| given.column.as_ref());
        named.filter(|name| self.reading.time.as_ref() != Some(name)).chain(&self.reading.time)
    }

    /// Refuses a format that no value was read with.
    pub(super) fn check_used(&self) -> Result<()> {
        match self.given.iter().find(|given| !given.used.load(Relaxed)).map(|given| &given.column) {
            None => Ok(()),
            Some(Some(name)) => Err(Error::argument(
                format!("time_format does not apply to {name:?}, which is not a column of text or numbers"),
                "leave it out, or check the column's name",
            )),
            Some(None) => Err(Error::argument(
                "time_format applies to no column of the source",
                "leave it out, or name the column, as in time_format={\"born\": \"%Y%m%d\"}",
            )),
        }
    }

    /// Rows are read once, so no row can settle another's order of day and month.
    fn read(&self, column: &str, value: &mut Value) -> Result<()> {
        let text = match &*value {
            Value::Str(text) => Text::clone(text),
            Value::Int(_) | Value::Float(_) => value.to_json().into(),
            _ => return Ok(()),
        };
        let (text, format) = (text.trim(), self.of(column).map(Given::take));
        let moment = match format.map_or_else(|| times::readings(text), |format| [format.read(text, b'.'); 2])
        {
            _ if text.is_empty() => None,
            [Some(one), Some(other)] if one != other => {
                return Err(times::ambiguous(text, times::EITHER_ORDER));
            }
            [one, other] => Some(one.or(other).ok_or_else(|| times::not_a_time(value, format))?),
        };
        *value = match moment {
            None => Value::Null,
            Some(moment) if self.reading.time.as_deref() == Some(column) => {
                moment.datetime(self.reading.zone())?
            }
            Some(moment) if moment.is_cut => return Err(cells::nanoseconds()),
            Some(moment) if moment.has_clock => moment.datetime(self.reading.zone())?,
            Some(moment) => moment.date(),
        };
        Ok(())
    }

    /// `before` counts the rows that came earlier.
    fn read_at(&self, column: &str, value: &mut Value, before: usize) -> Result<()> {
        let place = |error: Error| at_row(error.within(format_args!("the column {column:?}")), before + 1);
        self.read(column, value).map_err(place)
    }

    pub(super) fn read_dicts(&self, rows: &mut [Map], before: usize) -> Result<()> {
        for column in self.columns() {
            for (row, before) in rows.iter_mut().zip(before..) {
                if let Some(mut value) = row.remove(column) {
                    self.read_at(column, &mut value, before)?;
                    row.insert(Text::clone(column), value);
                }
            }
        }
        Ok(())
    }

    /// The column as times, if it has to hold them and does not yet.
    pub(super) fn read_array(
        &self,
        column: &str,
        array: &dyn Array,
        before: usize,
    ) -> Result<Option<ArrayRef>> {
        if array.data_type().is_temporal() || array.is_empty() || self.columns().all(|name| &**name != column)
        {
            return Ok(None);
        }
        let mut values = cells::to_values(array, self.reading.zone())?;
        values
            .iter_mut()
            .zip(before..)
            .try_for_each(|(value, before)| self.read_at(column, value, before))?;
        cells::to_array(values).map(Some)
    }
}
