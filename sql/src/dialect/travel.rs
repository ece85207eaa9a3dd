//! `VERSION AS OF` and `FOR SYSTEM_TIME AS OF`.
//!
//! The generic parser knows neither, and DataFusion's planner would drop one without a word. So the
//! clauses are cut out of the tokens, and each must then be claimed by the table that it follows.
//! That table becomes a call, `<clause>('<schema>', '<table>', <point>)`, of a function whose name
//! no query can spell.

use datafusion::sql::sqlparser::{
    ast::{Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFunctionArgs, Value},
    dialect::GenericDialect,
    keywords::Keyword::{self, AS, FOR, OF, SYSTEM_TIME, TIMESTAMP, VERSION},
    parser::Parser,
    tokenizer::{Span, Token, TokenWithSpan},
};

use super::invalid;
use crate::{Error, ErrorKind, Result, limits};

/// The function that reads a table as of a generation or a tag.
pub const AS_OF_VERSION: &str = "VERSION AS OF";
/// The function that reads a table as of an instant.
pub const AS_OF_TIME: &str = "FOR SYSTEM_TIME AS OF";

/// Ours, and those of Trino and Spark.
const SPELLINGS: [(&[Keyword], &str); 5] = [
    (&[VERSION, AS, OF], AS_OF_VERSION),
    (&[FOR, VERSION, AS, OF], AS_OF_VERSION),
    (&[FOR, SYSTEM_TIME, AS, OF], AS_OF_TIME),
    (&[TIMESTAMP, AS, OF], AS_OF_TIME),
    (&[FOR, TIMESTAMP, AS, OF], AS_OF_TIME),
];

pub(super) struct Clause {
    function: &'static str,
    point: Expr,
    /// Where the token before it lies.
    pub after: Span,
}

/// The tokens without their clauses, and the clauses.
pub(super) fn cut(tokens: Vec<TokenWithSpan>) -> Result<(Vec<TokenWithSpan>, Vec<Clause>)> {
    if !tokens.iter().any(|token| matches!(&token.token, Token::Word(word) if word.keyword == OF)) {
        return Ok((tokens, Vec::new()));
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let (mut kept, mut clauses) = (Vec::<TokenWithSpan>::new(), Vec::new());
    while parser.peek_token_ref().token != Token::EOF {
        match SPELLINGS.into_iter().find(|(words, _)| parser.parse_keywords(words)) {
            Some((_, function)) => {
                let after = kept.last().map_or(Span::empty(), |token| token.span);
                clauses.push(Clause { function, point: parser.parse_expr().map_err(invalid)?, after });
                limits::SQL_TABLES.check(clauses.len())?;
            }
            None => kept.push(parser.next_token()),
        }
    }
    Ok((kept, clauses))
}

impl Clause {
    pub(super) fn misplaced(&self, why: &str) -> Error {
        Error::new(
            ErrorKind::Sql,
            format!("{} {} {why}", self.function, self.point),
            "put it once, straight after the name of one of the brain's tables",
        )
    }

    /// The call that stands for a table with this clause.
    pub(super) fn call(self, schema: Option<&Ident>, table: &Ident) -> (ObjectName, TableFunctionArgs) {
        let text = |name: &Ident| Value::SingleQuotedString(name.value.clone());
        let arguments = [Expr::value(schema.map_or(Value::Null, text)), Expr::value(text(table)), self.point];
        let args = arguments.map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).into();
        (Ident::new(self.function).into(), TableFunctionArgs { args, settings: None })
    }
}
