//! From what a column has shown to its type, and from its text to values of that type.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, StringArray},
    buffer::{BooleanBuffer, NullBuffer},
};
use brainlake_sql::{Error, Result, Text, Value, time};

use super::survey::{Example, Rules, Sign, Survey, is_word, truth};
use crate::source::{
    CsvType, cells, numbers,
    times::{self, Format, Order},
};

pub(super) struct Column<'a> {
    pub name: Text,
    pub rules: Rules<'a>,
    pub survey: Survey,
}

/// How each cell of a column is read.
#[derive(Clone, Copy)]
pub(super) enum Plan<'a> {
    Text(Nulls),
    Bool,
    Number { decimal: u8, floats: bool },
    Time { format: Option<&'a Format>, order: Order, decimal: u8, dates: bool },
}

/// Which cells of a column of text are null, besides the empty ones.
#[derive(Clone, Copy)]
pub(super) enum Nulls {
    None,
    Usual,
    /// Among such codes as DE and US, NA is Namibia.
    UsualButNa,
}

/// A refusal, and the cell that it is about.
pub(super) type Doubt = (Error, Example);

/// What the call, and the columns that are clear, say about those that are not.
pub(super) struct Customs {
    /// The decimal mark that the call gave, and the one that the columns show.
    given: Option<u8>,
    shown: Option<u8>,
    /// Commas between cells speak for a decimal point, and semicolons against.
    delimiters: Vec<u8>,
    order: Option<Order>,
    time: Option<Text>,
}

impl Customs {
    pub(super) fn of(
        columns: &[Column<'_>],
        given: Option<u8>,
        delimiters: Vec<u8>,
        time: Option<Text>,
    ) -> Self {
        let shows =
            |type_, sign| columns.iter().any(|column| column.type_() == type_ && column.survey.has(sign));
        let numbers = |sign| shows(CsvType::Int, sign) || shows(CsvType::Float, sign);
        let shown = either((numbers(Sign::NeedsPoint), b'.'), (numbers(Sign::NeedsComma), b','));
        let [day, month] =
            [Sign::NeedsDayFirst, Sign::NeedsMonthFirst].map(|sign| shows(CsvType::Time, sign));
        Self { given, shown, delimiters, order: either((day, Order::Day), (month, Order::Month)), time }
    }
}

/// The one that holds, unless both do.
fn either<T>(one: (bool, T), other: (bool, T)) -> Option<T> {
    (one.0 != other.0).then_some(if one.0 { one.1 } else { other.1 })
}

impl<'a> Column<'a> {
    /// Numbers count as `Float`, unless the call says `Int`. A few words may stand among numbers or times.
    fn type_(&self) -> CsvType {
        let (survey, has) = (&self.survey, |sign| self.survey.has(sign));
        let is_text = has(Sign::Code) || survey.words * 2 >= survey.cells;
        self.rules.type_.unwrap_or(match (has(Sign::Bool), has(Sign::Number), has(Sign::Time)) {
            _ if is_text || (has(Sign::NeedsPoint) && has(Sign::NeedsComma)) => CsvType::Text,
            (true, false, false) if survey.words == 0 => CsvType::Bool,
            (false, true, false) if has(Sign::NotBracketed) => CsvType::Float,
            (false, false, true) => CsvType::Time,
            _ => CsvType::Text,
        })
    }

    pub(super) fn plan(&self, customs: &Customs) -> Result<Plan<'a>, Doubt> {
        let has = |sign| self.survey.has(sign);
        Ok(match self.type_() {
            CsvType::Text if self.rules.type_.is_some() => Plan::Text(Nulls::None),
            CsvType::Text if self.rules.null.is_none() && has(Sign::Word) && !has(Sign::NotInitials) => {
                Plan::Text(Nulls::UsualButNa)
            }
            CsvType::Text => Plan::Text(Nulls::Usual),
            CsvType::Bool => Plan::Bool,
            CsvType::Time => self.time_plan(customs)?,
            CsvType::Int | CsvType::Float => match self.decimal(customs)? {
                b'.' if has(Sign::Spaced) && self.rules.type_.is_none() => Plan::Text(Nulls::Usual),
                decimal => Plan::Number {
                    decimal,
                    floats: has(if decimal == b'.' { Sign::FloatByPoint } else { Sign::FloatByComma }),
                },
            },
        })
    }

    fn doubt(&self, sign: Sign, error: impl FnOnce(&str) -> Error) -> Result<(), Doubt> {
        self.survey.example(sign).map_or(Ok(()), |example| Err((error(&example.text), example.clone())))
    }

    fn decimal(&self, customs: &Customs) -> Result<u8, Doubt> {
        let as_text = format!("csv={{\"types\": {{{:?}: \"text\"}}}}", self.name);
        if let Some(given) = customs.given {
            let refuse = |text: &str| {
                let message =
                    format!("{text:?} is not a number with {:?} for its decimal mark", char::from(given));
                Error::data(message, format!("correct it, or give {as_text}"))
            };
            return self
                .doubt(if given == b'.' { Sign::NeedsComma } else { Sign::NeedsPoint }, refuse)
                .map(|()| given);
        }
        let unclear = |why: &'static str| {
            let help = format!(r#"give csv={{"decimal": "."}} or csv={{"decimal": ","}}, or {as_text}"#);
            move |text: &str| Error::data(format!("{text:?} is ambiguous: {why}"), help)
        };
        let has_commas = customs.delimiters.contains(&b',');
        if has_commas {
            self.doubt(Sign::NeedsComma, unclear("it could be a list, or a number with a decimal comma"))?;
        }
        let own =
            either((self.survey.has(Sign::NeedsPoint), b'.'), (self.survey.has(Sign::NeedsComma), b','));
        if let Some(decimal) = own.or(customs.shown.filter(|shown| *shown == b'.' || !has_commas)) {
            return Ok(decimal);
        }
        self.doubt(Sign::UnclearComma, unclear("the comma could mark decimals or thousands"))?;
        if customs.delimiters.contains(&b';') {
            self.doubt(Sign::UnclearPoint, unclear("the point could mark decimals or thousands"))?;
        }
        Ok(b'.')
    }

    fn time_plan(&self, customs: &Customs) -> Result<Plan<'a>, Doubt> {
        let has = |sign| self.survey.has(sign);
        let given = self.rules.format;
        let format = given
            .filter(|given| has(Sign::Fits) || has(Sign::Number) || given.column.is_some())
            .map(|given| given.take());
        let own = either((has(Sign::NeedsDayFirst), Order::Day), (has(Sign::NeedsMonthFirst), Order::Month));
        let by_format =
            given.and_then(|given| given.format.order()).filter(|_| has(Sign::UnclearOrder) || own.is_some());
        let order = by_format.or(own).or(customs.order);
        if by_format.is_some() {
            given.inspect(|given| _ = given.take());
        } else if let Some(other) = self.survey.example(Sign::NeedsDayFirst) {
            let why = format!("has its month first, but {:?} has its day first", other.text);
            self.doubt(Sign::NeedsMonthFirst, |text| times::ambiguous(text, &why))?;
        } else if order.is_none() {
            self.doubt(Sign::UnclearOrder, |text| times::ambiguous(text, times::EITHER_ORDER))?;
        }
        let decimal = if has(Sign::Number) && format.is_some() { self.decimal(customs)? } else { b'.' };
        let dates = !has(Sign::Clock) && !has(Sign::Number) && customs.time.as_ref() != Some(&self.name);
        Ok(Plan::Time { format, order: order.unwrap_or(Order::Day), decimal, dates })
    }

    /// `at_row` says where a cell that is refused lies.
    pub(super) fn read(
        &self,
        plan: Plan<'_>,
        texts: &StringArray,
        zone: time::Tz,
        at_row: impl Fn(Error, usize) -> Error,
    ) -> Result<ArrayRef> {
        if let Plan::Text(nulls) = plan {
            let is_null = |text: &str| match nulls {
                Nulls::None => text.is_empty(),
                Nulls::Usual => self.rules.is_null(text),
                Nulls::UsualButNa => text != "NA" && self.rules.is_null(text),
            };
            let valid = NullBuffer::new(BooleanBuffer::collect_bool(texts.offsets().len() - 1, |row| {
                !is_null(texts.value(row))
            }));
            let (offsets, bytes, _) = texts.clone().into_parts();
            return Ok(Arc::new(StringArray::try_new(
                offsets,
                bytes,
                Some(valid).filter(|valid| valid.null_count() > 0),
            )?));
        }
        let mut values = Vec::with_capacity(texts.offsets().len());
        let mut last = ("", Value::Null);
        for (row, text) in texts.iter().flatten().map(str::trim).enumerate() {
            if text != last.0 {
                last = (text, self.value(plan, text, zone).map_err(|error| at_row(error, row))?);
            }
            values.push(last.1.clone());
        }
        cells::to_array(values)
    }

    fn value(&self, plan: Plan<'_>, text: &str, zone: time::Tz) -> Result<Value> {
        if self.rules.is_gap(text) {
            return Ok(Value::Null);
        }
        let refuse = |what: &str| {
            let help = r#"correct it, or list it in csv={"null": [...]}"#;
            Err(Error::data(format!("{} is not {what}", Value::from(text).brief()), help))
        };
        let forced = self.rules.type_;
        match plan {
            Plan::Text(_) => Ok(text.into()),
            Plan::Bool => {
                match truth(text).ok_or_else(|| text.to_lowercase()).as_ref().map_err(String::as_str) {
                    Ok(true) | Err("1" | "t" | "y" | "yes") => Ok(true.into()),
                    Ok(false) | Err("0" | "f" | "n" | "no") => Ok(false.into()),
                    Err(_) => refuse("true or false"),
                }
            }
            Plan::Number { decimal, floats } => match (numbers::nearest(text, decimal), forced) {
                (None, None) => Ok(text.into()),
                (Some(Value::Int(int)), Some(CsvType::Int)) => Ok(int.into()),
                (Some(Value::Float(float)), Some(CsvType::Int))
                    if float.fract() == 0.0
                        && float.abs() < 1e15
                        && numbers::exact(text, decimal).is_some() =>
                {
                    Ok((float as i64).into())
                }
                (_, Some(CsvType::Int)) => refuse("a whole number of 64 bits"),
                (None, Some(_)) => refuse("a number"),
                (Some(Value::Int(int)), _)
                    if forced.is_some() || (floats && int.unsigned_abs() <= 1 << 53) =>
                {
                    Ok((int as f64).into())
                }
                (Some(number), _) => Ok(number),
            },
            Plan::Time { format, order, decimal, dates } => {
                match format
                    .and_then(|format| format.read(text, decimal))
                    .or_else(|| times::read(text, order))
                {
                    Some(moment) if dates => Ok(moment.date()),
                    Some(moment) => moment.datetime(zone),
                    None if forced.is_none() && is_word(text) => Ok(text.into()),
                    None => Err(times::not_a_time(
                        &text.into(),
                        format.or(self.rules.format.map(|given| &given.format)),
                    )),
                }
            }
        }
    }
}
