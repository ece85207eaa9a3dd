//! Numbers as people write them.

use std::borrow::Cow;

use brainlake_sql::Value;

/// Marks that only ever separate thousands.
const SPACERS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A number as Rust spells it: no marks between thousands, and a point for `decimal`. The text is
/// not yet known to be one.
fn plain(text: &str, decimal: u8) -> Option<Cow<'_, str>> {
    let is_plain = |byte: u8| {
        matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'e' | b'E') || (byte == b'.' && decimal == b'.')
    };
    if text.bytes().all(is_plain) && !text.ends_with('-') {
        return Some(text.into());
    }
    let negative = text.strip_prefix(['-', '−']).or_else(|| as_accountants_write(text));
    let digits = negative.or_else(|| text.strip_prefix('+')).unwrap_or(text);
    let (whole, fraction) =
        digits.split_once(char::from(decimal)).map_or((digits, None), |(a, b)| (a, Some(b)));
    if let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) {
        let mut groups = whole.split(mark);
        let is_group = |group: &str| group.len() <= 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        let marks: &[char] = if decimal == b'.' { &[','] } else { &['.', ' '] };
        let first = groups.next().filter(|first| !first.is_empty() && !first.starts_with('0'))?;
        let is_mark = marks.contains(&mark) || SPACERS.contains(&mark);
        (is_mark && is_group(first) && groups.all(|group| group.len() == 3 && is_group(group)))
            .then_some(())?;
    }
    let mut plain = String::from(if negative.is_some() { "-" } else { "" });
    plain.extend(whole.chars().filter(char::is_ascii_digit));
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(plain.into())
}

/// The digits of `(12.50)` or `12.50-`.
pub(super) fn as_accountants_write(text: &str) -> Option<&str> {
    text.strip_suffix('-').or_else(|| text.strip_prefix('(')?.strip_suffix(')'))
}

fn infinity(text: &str) -> Option<Value> {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_infinite = matches!(word, "inf" | "Inf" | "INF" | "Infinity" | "infinity");
    is_infinite.then(|| Value::Float(if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY }))
}

/// The int, or else the nearest float. A currency's sign is passed over.
pub(super) fn nearest(text: &str, decimal: u8) -> Option<Value> {
    let read = |plain: &str| {
        let float = || plain.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float);
        plain.parse().ok().map(Value::Int).or_else(float)
    };
    let priced = || {
        let (before, after) = text.split_once(['$', '€', '£', '¥', '₹'])?;
        let is_outside = [before, after].iter().any(|side| !side.contains(|c: char| c.is_ascii_digit()));
        read(&plain(&[before.trim(), after.trim()].concat(), decimal).filter(|_| is_outside)?)
    };
    plain(text, decimal).and_then(|plain| read(&plain)).or_else(|| infinity(text)).or_else(priced)
}

/// The number, if storing it loses nothing. Leading zeros, a telephone number's plus, and digits
/// that do not fit in 64 bits would all be lost.
pub(super) fn exact(text: &str, decimal: u8) -> Option<Value> {
    let Some(plain) = plain(text, decimal) else { return infinity(text) };
    let digits = plain.strip_prefix(['-', '+']).unwrap_or(&plain);
    if matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return None;
    }
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return plain.parse().ok().filter(|_| digits.len() < 8 || !text.starts_with('+')).map(Value::Int);
    }
    plain.parse().ok().filter(|float: &f64| prints_back(float.abs(), digits)).map(Value::Float)
}

/// Whether a float, written to as many digits as `text` has, is that number.
fn prints_back(float: f64, text: &str) -> bool {
    if text.len() <= 15 && float.is_normal() {
        return true;
    }
    // Floats written in full are common, and formatting each again would take longer than the load.
    if let Some((whole, fraction)) = text.split_once('.').filter(|_| text.len() <= 19)
        && let (Ok(whole), Ok(rest)) = (whole.parse::<u64>(), fraction.parse::<u64>())
    {
        let scale = 10u64.pow(fraction.len() as u32);
        let product = float * scale as f64;
        let units = product as i64 - (whole * scale + rest) as i64;
        if (units as f64 + product.fract() + float.mul_add(scale as f64, -product)).abs() < 0.499 {
            return true;
        }
    }
    let digits = |text: &str| {
        text.split(['e', 'E']).next().unwrap_or(text).replace('.', "").trim_matches('0').to_owned()
    };
    let given = digits(text);
    let places = given.len().clamp(1, 800) - 1;
    float.is_finite()
        && (given == digits(&format!("{float:e}")) || given == digits(&format!("{float:.places$e}")))
}
