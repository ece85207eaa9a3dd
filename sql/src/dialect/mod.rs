//! The SQL that a brain accepts: one query, in which dotted field names need no quotes and a table
//! may be read as of a point in the past.

mod columns;
mod tables;
mod travel;

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::{
    ast::{Expr, Ident, Statement, Value, ValueWithSpan, VisitMut, visit_expressions_mut},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Word},
};

pub use tables::function_of;
pub use travel::{AS_OF_TIME, AS_OF_VERSION};

use crate::{Error, ErrorKind, Result, limits};

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Sql, cause.to_string(), "give one SELECT statement; SQL on a brain only reads")
}

/// A parsed query, or an `EXPLAIN` of one.
pub struct Parsed {
    pub statement: Statement,
    /// The fields that it names.
    pub fields: Vec<String>,
    /// Its placeholders, as written.
    pub placeholders: BTreeSet<String>,
}

/// `is_field` says which names are fields.
pub fn parse(text: &str, is_field: impl Fn(&str) -> bool) -> Result<Parsed> {
    limits::SQL.check(text.len())?;
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(invalid)?;
    check_chains(&tokens)?;
    let (tokens, clauses) = travel::cut(tokens)?;
    let statements = Parser::new(&GenericDialect)
        .with_tokens_with_locations(tokens)
        .parse_statements()
        .map_err(invalid)?;
    let [mut statement] = <[Statement; 1]>::try_from(statements)
        .map_err(|all| invalid(format!("the text holds {} statements", all.len())))?;
    let inner = if let Statement::Explain { statement, .. } = &statement { statement } else { &statement };
    if !matches!(inner, Statement::Query(_)) {
        return Err(invalid(format!(
            "{} is not a query",
            inner.to_string().split(' ').next().unwrap_or_default()
        )));
    }
    let _ = statement.visit(&mut columns::Columns);
    let qualifiers = tables::prepare(&mut statement, clauses)?;
    let (mut fields, mut placeholders) = (Vec::new(), BTreeSet::new());
    let _ = visit_expressions_mut(&mut statement, |expr| {
        join_field_name(expr, &qualifiers, &is_field);
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr {
            placeholders.insert(name.clone());
        }
        let name = match expr {
            Expr::Identifier(name) => Some(&*name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        fields.extend(name.filter(|name| is_field(&name.value)).map(|name| name.value.clone()));
        ControlFlow::<()>::Continue(())
    });
    Ok(Parsed { statement, fields, placeholders })
}

/// The parser bounds brackets but not chains such as `1 + 1 + …`, whose trees are as deep as they
/// are long. This bounds them before a tree exists.
fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut length, mut links) = (Vec::new(), 0, 0);
    for token in tokens {
        match &token.token {
            Token::Whitespace(_) => {}
            Token::LParen | Token::LBracket | Token::LBrace => outer.push(length + 1),
            Token::RParen | Token::RBracket | Token::RBrace => length = outer.pop().unwrap_or(length),
            Token::Comma | Token::Word(Word { keyword: Keyword::WHEN, .. }) => {
                length = outer.last().copied().unwrap_or(0)
            }
            Token::Word(word)
                if matches!(
                    word.keyword,
                    Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN
                ) =>
            {
                links += 2
            }
            _ => length += 1,
        }
        limits::SQL_CHAIN.check(length + links)?;
    }
    Ok(())
}

/// Turns `t.address.city` into `t."address.city"`. Where a name could be read either way, as
/// `address.city` beside a table `address`, it is the table's column.
fn join_field_name(expr: &mut Expr, tables: &[String], is_field: impl Fn(&str) -> bool) {
    let Expr::CompoundIdentifier(parts) = expr else { return };
    let name =
        |skipped: usize| parts[skipped..].iter().map(|part| &*part.value).collect::<Vec<_>>().join(".");
    let is_qualified =
        parts.first().is_some_and(|first| first.value != "system" && tables.contains(&first.value));
    let readings = if is_qualified { [1, 0, 2] } else { [0, 1, 2] };
    if let Some(skipped) =
        readings.into_iter().find(|skipped| *skipped < parts.len() && is_field(&name(*skipped)))
    {
        let column = Ident::with_quote('"', name(skipped));
        *expr = match &parts[..skipped] {
            [] => Expr::Identifier(column),
            table => Expr::CompoundIdentifier([table, &[column]].concat()),
        };
    }
}
