//! Turns noise into near misses, which get further into a parser than noise does.

use arbitrary::{Result, Unstructured};

pub(crate) const EXTREMES: [&str; 14] = [
    "0",
    "1",
    "2",
    "-1",
    "7",
    "13",
    "100",
    "65536",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "null",
];

/// Changes one of a text's numbers, or splices in a few bytes.
pub(crate) fn edit(text: &mut Vec<u8>, noise: &mut Unstructured<'_>) -> Result<()> {
    let is_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let follows_mark = |at: usize| at > 0 && b":[,".contains(&text[at - 1]);
    let numbers: Vec<_> =
        (0..text.len()).filter(|at| follows_mark(*at) && text[*at].is_ascii_digit()).collect();
    let (place, new) = if noise.ratio(1, 2)? && !numbers.is_empty() {
        let start = *noise.choose(&numbers)?;
        let end = (start..).find(|at| !is_word(*at)).unwrap_or(start);
        (start..end, noise.choose(&EXTREMES)?.as_bytes())
    } else {
        let (start, length) = (noise.int_in_range(0..=text.len())?, noise.int_in_range(0..=8)?);
        let cut = if noise.arbitrary()? { length } else { noise.int_in_range(0..=64)? };
        (start..text.len().min(start + cut), noise.bytes(length)?)
    };
    text.splice(place, new.iter().copied());
    Ok(())
}

/// Some of a language's words, with a little raw text among them.
pub(crate) fn sentence(words: &str, gap: &str, input: &[u8]) -> String {
    let (words, mut noise) = (words.split('|').collect::<Vec<_>>(), Unstructured::new(input));
    let mut next = || match noise.arbitrary::<u8>().ok().filter(|_| !noise.is_empty())? {
        240.. => noise.bytes(2).ok().map(|raw| String::from_utf8_lossy(raw).into_owned()),
        byte => Some(words[usize::from(byte) % words.len()].to_owned()),
    };
    std::iter::from_fn(&mut next).collect::<Vec<_>>().join(gap)
}
