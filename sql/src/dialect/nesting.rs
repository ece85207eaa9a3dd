//! Bounds the shape of a statement by its tokens, before any tree exists.

use datafusion::sql::sqlparser::{
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan, Word},
};

use crate::{Result, limits};

/// The parser reads these calls a second time if the first fails, or the planner copies an argument.
const REPEATING: [&str; 19] = [
    "ARRAY",
    "CAST",
    "CEIL",
    "COALESCE",
    "CONVERT",
    "EXTRACT",
    "FLOOR",
    "IFNULL",
    "INTERVAL",
    "NVL",
    "NVL2",
    "OVERLAY",
    "POSITION",
    "SAFE_CAST",
    "SUBSTR",
    "SUBSTRING",
    "TRIM",
    "TRY_CAST",
    "TRY_CONVERT",
];

/// A bracket that is open.
#[derive(Default)]
struct Level {
    /// The length of the chain that it is a link of.
    chain: usize,
    /// Whether it doubles the work on what it holds.
    repeats: bool,
    /// The most repeating levels, one within another, that it has held.
    within: usize,
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Whether the bracket between two tokens is a repeating call, or a subquery in an expression.
fn repeats(before: &Token, after: &Token) -> bool {
    let is_table = matches!(keyword(before), Keyword::FROM | Keyword::JOIN | Keyword::AS);
    matches!(before, Token::Word(Word { value, .. }) if REPEATING.iter().any(|call| value.eq_ignore_ascii_case(call)))
        || (!is_table && matches!(keyword(after), Keyword::SELECT | Keyword::WITH))
}

/// A chain such as `1 + 1 + …` makes a tree as deep as it is long, and each repeating level doubles
/// the time that a statement takes.
pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let tokens =
        tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
    let (mut tokens, mut before) = (tokens.peekable(), &Token::EOF);
    let (mut open, mut cases, mut length, mut links) = (Vec::<Level>::new(), 0_usize, 0, 0);
    while let Some(token) = tokens.next() {
        let mut closed = 0;
        match (token, keyword(token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                let repeats = repeats(before, tokens.peek().unwrap_or(&&Token::EOF));
                open.push(Level { chain: length + 1, repeats, within: 0 });
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                if let Some(level) = open.pop() {
                    (length, closed) = (level.chain, level.within + usize::from(level.repeats));
                }
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => length = open.last().map_or(0, |level| level.chain),
            (Token::VerticalBarRightAngleBracket, _)
            | (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN) => links += 2,
            (_, word) => {
                length += 1;
                match word {
                    // After a dot it is part of a name.
                    Keyword::CASE if *before != Token::Period => cases += 1,
                    Keyword::END => cases = cases.saturating_sub(1),
                    Keyword::BETWEEN => open.last_mut().into_iter().for_each(|level| level.repeats = true),
                    _ => {}
                }
            }
        }
        open.last_mut().into_iter().for_each(|level| level.within = level.within.max(closed));
        limits::SQL_CHAIN.check(length + links)?;
        limits::SQL_DEPTH.check(open.len() + cases)?;
        limits::SQL_REPEATS.check(closed + open.iter().filter(|level| level.repeats).count())?;
        before = token;
    }
    Ok(())
}
