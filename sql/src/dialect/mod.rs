//! The SQL that a brain accepts: one query, in which dotted field names need no quotes and a table
//! may be read as of a point in the past.

mod columns;
mod nesting;
mod tables;
mod travel;

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::{
    ast::{
        Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Statement, Value,
        ValueWithSpan, VisitMut, visit_expressions_mut,
    },
    dialect::GenericDialect,
    parser::{Parser, ParserError},
    tokenizer::{Token, Tokenizer},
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
    nesting::check(&tokens)?;
    let (tokens, clauses) = travel::cut(tokens)?;
    // One level of brackets can take the parser several of its own.
    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(4 * limits::SQL_DEPTH.most)
        .with_tokens_with_locations(tokens);
    let statements = parser.parse_statements().map_err(|cause| match cause {
        ParserError::RecursionLimitExceeded => limits::SQL_DEPTH.exceeded(limits::SQL_DEPTH.most + 1),
        cause => invalid(cause),
    })?;
    // It stops at a stray END, and would leave out the rest.
    parser.expect_token(&Token::EOF).map_err(invalid)?;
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
    let visited = visit_expressions_mut(&mut statement, |expr| {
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
        check_type_name(expr).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    visited.break_value().map_or(Ok(Parsed { statement, fields, placeholders }), Err)
}

/// Arrow reads the name of a type by recursion, with no bound of its own.
fn check_type_name(expr: &Expr) -> Result<()> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else {
        return Ok(());
    };
    let is_cast = |name: &Ident| ["arrow_cast", "arrow_try_cast"].contains(&&*name.value.to_lowercase());
    if !name.0.iter().filter_map(|part| part.as_ident()).any(is_cast) {
        return Ok(());
    }
    match list.args.last() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan {
            value: Value::SingleQuotedString(text),
            ..
        })))) => limits::SQL_DEPTH.check(text.matches('(').count()),
        _ => Err(invalid(format!("{name} needs the name of a type, in single quotes"))),
    }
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
