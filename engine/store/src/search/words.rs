//! What text is searched for: its terms, and an index of them in memory.

use std::{borrow::Cow, sync::LazyLock};

use brainlake_sql::Value;
use hashbrown::HashMap;
use indexmap::IndexMap;
use lance_tokenizer::{
    AsciiFoldingFilter, IcuTokenizer, Language, LowerCaser, RemoveLongFilter, Stemmer, TextAnalyzer,
};
use unicode_normalization::UnicodeNormalization;

use crate::scan::Bits;

/// A longer run of letters is no word, and is left out.
const LONGEST: usize = 256;

/// The text of a record's `data`: a string itself, or else every value in it, a line each.
pub fn text_of(data: &Value) -> Cow<'_, str> {
    let lines = |values: &mut dyn Iterator<Item = &Value>| {
        values.filter(|value| !value.is_null()).map(text_of).collect::<Vec<_>>().join("\n").into()
    };
    match data {
        Value::Str(text) => Cow::Borrowed(text),
        Value::List(items) => lines(&mut items.iter()),
        Value::Dict(map) => lines(&mut map.iter().map(|(_, value)| value)),
        other => other.to_json().trim_matches('"').to_owned().into(),
    }
}

/// Cuts text at white space and ASCII punctuation. In most scripts each piece is a word.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let parts =
        |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() } else { c.is_whitespace() || c == '’' };
    text.split(parts).filter(|piece| !piece.is_empty())
}

/// Finds words by Unicode's rules and ICU's dictionaries. It folds case and accents, and takes off
/// English endings. No word is too common to count.
#[derive(Clone)]
struct Analyzer(TextAnalyzer);

impl Default for Analyzer {
    fn default() -> Self {
        static MADE: LazyLock<TextAnalyzer> = LazyLock::new(|| {
            TextAnalyzer::builder(IcuTokenizer::default())
                .filter(RemoveLongFilter::limit(LONGEST))
                .filter(LowerCaser)
                .filter(AsciiFoldingFilter)
                .filter(Stemmer::new(Language::English))
                .build()
        });
        Self(MADE.clone())
    }
}

impl Analyzer {
    fn terms(&mut self, piece: &str, mut visit: impl FnMut(&str)) {
        // A capital sigma is lowered to the one form, so the other must be too.
        let normal: String = piece.nfkc().map(|c| if c == 'ς' { 'σ' } else { c }).collect();
        let mut tokens = self.0.token_stream(&normal);
        while tokens.advance() {
            visit(&tokens.token().text);
        }
    }
}

/// The distinct terms of a query, in order.
pub(super) fn terms(query: &str) -> Vec<String> {
    let (mut analyzer, mut terms) = (Analyzer::default(), Vec::new());
    pieces(query).for_each(|piece| analyzer.terms(piece, |term| terms.push(term.to_owned())));
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// A row that has a term `count` times among its `length` terms.
#[derive(Clone, Copy)]
pub(super) struct Posting {
    pub row: u32,
    pub count: u32,
    pub length: u32,
}

/// How many terms each row has.
#[derive(Default)]
pub(super) struct Lengths {
    pub by_row: Vec<u32>,
    /// For each 64 rows, which have any terms, and how many in all.
    groups: Vec<(u64, u64)>,
}

impl Lengths {
    /// Notes a row that has terms, after all earlier ones.
    pub(super) fn push(&mut self, row: u32, length: u32) {
        self.by_row.resize(row as usize, 0);
        self.by_row.push(length);
        self.groups.resize(row as usize / 64 + 1, (0, 0));
        let (bits, sum) = &mut self.groups[row as usize / 64];
        (*bits, *sum) = (*bits | 1 << (row % 64), *sum + u64::from(length));
    }

    /// How many of some rows have terms, and how many terms they have.
    pub(super) fn totals(&self, rows: Bits<'_>) -> (u64, u64) {
        let (mut count, mut terms) = (0, 0);
        for (group, ((bits, sum), wanted)) in self.groups.iter().zip(rows.words()).enumerate() {
            let sum_of = |mut bits: u64| {
                let mut sum = 0;
                while bits != 0 {
                    sum += u64::from(self.by_row[group * 64 + bits.trailing_zeros() as usize]);
                    bits &= bits - 1;
                }
                sum
            };
            let within = (bits & wanted).count_ones();
            count += u64::from(within);
            terms += if 2 * within <= bits.count_ones() {
                sum_of(bits & wanted)
            } else {
                sum - sum_of(bits & !wanted)
            };
        }
        (count, terms)
    }
}

/// The rows of each term, in order.
#[derive(Default)]
pub(super) struct Inverted {
    pub postings: IndexMap<String, Vec<Posting>, hashbrown::DefaultHashBuilder>,
    pub lengths: Lengths,
    /// The terms of each short piece met so far, since most words recur.
    known: HashMap<Box<str>, Box<[usize]>>,
    /// Made for the first text, so that a brain with none never loads it.
    analyzer: Option<Analyzer>,
}

impl Inverted {
    /// Adds a row, after all earlier ones.
    pub(super) fn add(&mut self, row: u32, text: &str) {
        let mut terms = Vec::new();
        for piece in pieces(text) {
            if let Some(known) = self.known.get(piece) {
                terms.extend_from_slice(known);
                continue;
            }
            let before = terms.len();
            self.analyzer.get_or_insert_default().terms(piece, |term| {
                let known = self.postings.get_index_of(term);
                terms.push(known.unwrap_or_else(|| self.postings.insert_full(term.into(), Vec::new()).0));
            });
            if piece.len() <= 32 && self.known.len() < 1 << 18 {
                self.known.insert(piece.into(), terms[before..].into());
            }
        }
        let length = terms.len() as u32;
        for term in terms {
            match self.postings[term].last_mut() {
                Some(last) if last.row == row => last.count += 1,
                _ => self.postings[term].push(Posting { row, count: 1, length }),
            }
        }
        if length > 0 {
            self.lengths.push(row, length);
        }
    }
}
