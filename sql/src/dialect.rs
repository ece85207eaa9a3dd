//! The SQL that a brain accepts: one query, in which dotted field names need no quotes.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{Expr, Ident, Statement, visit_expressions_mut, visit_relations},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Word},
};

use crate::{Error, ErrorKind, Result, limits};

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Sql, cause.to_string(), "give one SELECT statement; SQL on a brain only reads")
}

/// Parses one query, or an `EXPLAIN` of one, and gives the fields that it names. `is_field` says
/// which names are fields.
pub fn parse(text: &str, is_field: impl Fn(&str) -> bool) -> Result<(Statement, Vec<String>)> {
    limits::SQL.check(text.len())?;
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(invalid)?;
    check_chains(&tokens)?;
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
    let mut tables = 0;
    let _ = visit_relations(&statement, |_| {
        tables += 1;
        ControlFlow::<()>::Continue(())
    });
    limits::SQL_TABLES.check(tables)?;
    let mut fields = Vec::new();
    let _ = visit_expressions_mut(&mut statement, |expr| {
        join_field_name(expr, &is_field);
        let name = match expr {
            Expr::Identifier(name) => Some(&*name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        fields.extend(name.filter(|name| is_field(&name.value)).map(|name| name.value.clone()));
        ControlFlow::<()>::Continue(())
    });
    Ok((statement, fields))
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

/// Turns `t.address.city` into `t."address.city"`.
fn join_field_name(expr: &mut Expr, is_field: impl Fn(&str) -> bool) {
    let Expr::CompoundIdentifier(parts) = expr else { return };
    for qualifiers in 0..parts.len().saturating_sub(1).min(2) {
        let name = parts[qualifiers..].iter().map(|part| &*part.value).collect::<Vec<_>>().join(".");
        if is_field(&name) {
            let column = Ident::with_quote('"', name);
            *expr = match &parts[..qualifiers] {
                [table] => Expr::CompoundIdentifier(vec![table.clone(), column]),
                _ => Expr::Identifier(column),
            };
            return;
        }
    }
}
