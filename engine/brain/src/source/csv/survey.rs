//! What a column's cells look like. Every cell counts, so no type depends on where a batch ends.

use arrow::array::StringArray;
use brainlake_sql::{Text, Value};

use super::batches::Texts;
use crate::source::{
    CsvType,
    formats::Given,
    numbers,
    times::{self, Moment},
};

/// Something that a cell can show.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Bool,
    Number,
    Time,
    /// Text with no digit.
    Word,
    /// Text with a digit, such as `A17` or `007`, which marks a column of text.
    Code,
    /// Anything but two capital letters.
    NotInitials,
    /// A number that needs a decimal point, or a decimal comma.
    NeedsPoint,
    NeedsComma,
    /// `1 234`, which is a number only where the decimal mark is known to be a comma.
    Spaced,
    /// `1.234` and `1,234`, which are numbers either way.
    UnclearPoint,
    UnclearComma,
    /// A float, given a decimal point, or a decimal comma.
    FloatByPoint,
    FloatByComma,
    /// A number that is not written as `(12)` or `12-`.
    NotBracketed,
    NeedsDayFirst,
    NeedsMonthFirst,
    UnclearOrder,
    Clock,
    /// A time that `time_format` fits, and one that it does not.
    Fits,
    Misfits,
}

impl Sign {
    const COUNT: usize = Self::Misfits as usize + 1;

    const fn bit(self) -> u32 {
        1 << self as u32
    }

    fn when(self, shown: bool) -> u32 {
        if shown { self.bit() } else { 0 }
    }
}

/// A cell, for a message.
#[derive(Clone)]
pub(super) struct Example {
    pub file: usize,
    pub line: usize,
    pub text: Text,
}

/// How a column is to be read, as far as the call says.
pub(super) struct Rules<'a> {
    pub type_: Option<CsvType>,
    pub format: Option<&'a Given>,
    /// The cells that mean null, if not the usual ones.
    pub null: Option<&'a [Text]>,
}

impl Rules<'_> {
    /// Whether a cell is null in any column.
    pub(super) fn is_null(&self, text: &str) -> bool {
        match self.null {
            Some(null) => text.is_empty() || null.iter().any(|null| &**null == text),
            None => matches!(
                text,
                "" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NULL" | "null" | "NaN" | "nan" | "NaT" | "\\N"
            ),
        }
    }

    /// Whether a cell is null in a column that is not of text.
    pub(super) fn is_gap(&self, text: &str) -> bool {
        let is_listed = || {
            ["", "-", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "nil", "none", "null"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(text))
        };
        self.is_null(text)
            || (self.null.is_none()
                && text.len() <= 4
                && !text.starts_with(|c: char| c.is_ascii_digit())
                && is_listed())
    }

    fn signs(&self, text: &str) -> u32 {
        let initials = Sign::NotInitials.when(!matches!(text.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z']));
        let value = match self.type_ {
            Some(CsvType::Time) => self.time_signs(text).or_else(|| number_signs(text, numbers::nearest)),
            Some(_) => number_signs(text, numbers::nearest),
            None if truth(text).is_some() => Some(Sign::Bool.bit()),
            None => number_signs(text, numbers::exact).or_else(|| self.time_signs(text)),
        };
        initials | value.unwrap_or_else(|| if is_word(text) { Sign::Word.bit() } else { Sign::Code.bit() })
    }

    fn time_signs(&self, text: &str) -> Option<u32> {
        let signs = |moment: Moment| {
            let is_lossy = moment.is_cut && self.type_.is_none();
            Sign::Time.bit() | Sign::Clock.when(moment.has_clock) | Sign::Code.when(is_lossy)
        };
        // A zip code is no count of seconds, unless the call says that its column holds times.
        let format = self.format.filter(|_| self.type_.is_some() || numbers::nearest(text, b'.').is_none());
        if let Some(moment) = format.and_then(|given| given.format.read(text, b'.')) {
            return Some(signs(moment) | Sign::Fits.bit());
        }
        let [day_first, month_first] = times::readings(text);
        let order = Sign::NeedsDayFirst.when(month_first.is_none())
            | Sign::NeedsMonthFirst.when(day_first.is_none())
            | Sign::UnclearOrder.when(day_first.zip(month_first).is_some_and(|(one, other)| one != other));
        Some(signs(day_first.or(month_first)?) | order | Sign::Misfits.bit())
    }
}

/// A spreadsheet's `#DIV/0!` is a word like its other errors.
pub(super) fn is_word(text: &str) -> bool {
    !text.chars().any(char::is_numeric) || text == "#DIV/0!"
}

pub(super) fn truth(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|truth| text.eq_ignore_ascii_case(if *truth { "true" } else { "false" }))
}

fn number_signs(text: &str, read: impl Fn(&str, u8) -> Option<Value>) -> Option<u32> {
    let is_float = |number: &Option<Value>| matches!(number, Some(Value::Float(_)));
    let by_point = read(text, b'.');
    let has_mark = text.bytes().any(|byte| matches!(byte, b'.' | b',' | b' '));
    let by_comma = if has_mark { read(text, b',') } else { by_point.clone() };
    let marks = match (&by_point, &by_comma) {
        (None, None) => return None,
        _ if !has_mark => 0,
        (Some(_), None) => Sign::NeedsPoint.bit(),
        (None, Some(_)) if text.contains(['.', ',']) => Sign::NeedsComma.bit(),
        (None, Some(_)) => Sign::Spaced.bit(),
        (Some(_), Some(_)) if text.contains(',') => Sign::UnclearComma.bit(),
        (Some(_), Some(_)) => Sign::UnclearPoint.bit(),
    };
    let floats = Sign::FloatByPoint.when(is_float(&by_point)) | Sign::FloatByComma.when(is_float(&by_comma));
    Some(
        Sign::Number.bit()
            | marks
            | floats
            | Sign::NotBracketed.when(numbers::as_accountants_write(text).is_none()),
    )
}

/// What some cells of a column have shown.
#[derive(Clone, Default)]
pub(super) struct Survey {
    shown: u32,
    /// The first cell that showed each sign.
    examples: [Option<Example>; Sign::COUNT],
    pub cells: usize,
    pub words: usize,
    /// Whether any cell had something in it, if only `NA`.
    pub is_filled: bool,
}

impl Survey {
    pub(super) fn of(texts: &Texts, column: &StringArray, rules: &Rules<'_>) -> Self {
        let mut survey = Self { is_filled: !column.values().is_empty(), ..Self::default() };
        let (mut last, mut signs) = ("", None);
        for (row, text) in column.iter().flatten().map(str::trim).enumerate() {
            if text != last {
                (last, signs) = (text, (!rules.is_gap(text)).then(|| rules.signs(text)));
            }
            let Some(signs) = signs else { continue };
            survey.cells += 1;
            survey.words += usize::from(signs & Sign::Word.bit() != 0);
            if signs & !survey.shown != 0 {
                let example =
                    Example { file: texts.file, line: texts.lines().value(row) as usize, text: text.into() };
                for sign in (0..Sign::COUNT).filter(|sign| signs >> sign & 1 == 1) {
                    survey.examples[sign].get_or_insert_with(|| example.clone());
                }
                survey.shown |= signs;
                if survey.is_settled(rules) {
                    break;
                }
            }
        }
        survey
    }

    /// Whether no more cells could change how the column is read.
    pub(super) fn is_settled(&self, rules: &Rules<'_>) -> bool {
        matches!(rules.type_, Some(CsvType::Text | CsvType::Bool))
            || (rules.type_.is_none() && self.has(Sign::Code))
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.shown |= later.shown;
        self.examples
            .iter_mut()
            .zip(later.examples)
            .for_each(|(ours, theirs)| *ours = ours.take().or(theirs));
        self.cells += later.cells;
        self.words += later.words;
        self.is_filled |= later.is_filled;
    }

    pub(super) fn has(&self, sign: Sign) -> bool {
        self.shown & sign.bit() != 0
    }

    pub(super) fn example(&self, sign: Sign) -> Option<&Example> {
        self.examples[sign as usize].as_ref()
    }
}
