//! The tables of a statement: gives each its time-travel clause, and refuses what DataFusion's
//! planner would ignore.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, Query, Select, Statement, TableAlias, TableFactor, VisitMut, VisitorMut,
};

use super::travel::Clause;
use crate::{Error, ErrorKind, Result, limits};

/// The `WITH` of a query that is being visited.
struct With {
    names: Vec<String>,
    /// How many of them can be named from here. Their own queries are the first that are visited.
    visible: usize,
    /// How many tables each of those that have been visited reads. The planner copies them at each use.
    sizes: Vec<usize>,
    /// The same for the query itself, so far.
    size: usize,
}

struct Tables {
    clauses: Vec<Clause>,
    scopes: Vec<With>,
    qualifiers: Vec<String>,
    calls: usize,
}

/// The function that a call in a prepared statement is of.
pub fn function_of(call: &str) -> &str {
    call.rsplit_once('#').map_or(call, |(function, _)| function)
}

/// Gives the names by which columns can be qualified.
pub(super) fn prepare(statement: &mut Statement, clauses: Vec<Clause>) -> Result<Vec<String>> {
    let mut tables = Tables { clauses, scopes: Vec::new(), qualifiers: Vec::new(), calls: 0 };
    if let ControlFlow::Break(error) = statement.visit(&mut tables) {
        return Err(error);
    }
    tables.clauses.first().map_or(Ok(tables.qualifiers), |clause| Err(clause.misplaced("follows no table")))
}

impl Tables {
    fn is_cte(&self, name: &Ident) -> bool {
        self.scopes.iter().flat_map(|with| with.names.iter().take(with.visible)).any(|cte| *cte == name.value)
    }

    /// Counts a use of a table, or of all that the `WITH` query of that name reads.
    fn count(&mut self, name: &Ident) -> Result<()> {
        let mut known = self.scopes.iter().rev().flat_map(|with| with.names.iter().zip(&with.sizes));
        let size = known.find(|(cte, _)| **cte == name.value).map_or(1, |(_, size)| 1.max(*size));
        self.scopes.last_mut().into_iter().for_each(|with| with.size += size);
        limits::SQL_EXPANDED.check(self.scopes.iter().map(|with| with.size).sum())
    }

    /// DataFusion takes two calls of one name to be the same, whatever their arguments.
    fn number(&mut self, function: &mut ObjectName) -> Result<()> {
        self.calls += 1;
        *function = Ident::new(format!("{function}#{}", self.calls)).into();
        limits::SQL_TABLES.check(self.calls)
    }

    fn table(&mut self, factor: &mut TableFactor) -> Result<()> {
        let (name, alias, args) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                (name, alias, args)
            }
            TableFactor::Table { .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return Err(Error::new(
                    ErrorKind::Sql,
                    format!("{factor} has a clause that is not supported"),
                    "leave it out. For a sample, filter on random()",
                ));
            }
            TableFactor::Derived { alias: Some(alias), .. } => {
                self.qualifiers.push(alias.name.value.clone());
                return Ok(());
            }
            TableFactor::Function { name, .. } => return self.number(name),
            _ => return Ok(()),
        };
        let parts: Vec<Ident> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
        let Some((table, schemas)) = parts.split_last() else { return Ok(()) };
        let qualifier = alias.as_ref().map_or(table, |alias| &alias.name).clone();
        self.qualifiers.push(qualifier.value.clone());
        limits::SQL_TABLES.check(self.qualifiers.len())?;
        self.count(table)?;

        let follows = |clause: &Clause| [table.span, qualifier.span].contains(&clause.after);
        if let Some(clause) = self.clauses.iter().position(follows).map(|at| self.clauses.remove(at)) {
            let refusals = [
                (args.is_some(), "cannot apply to a function"),
                (schemas.len() > 1, "follows no table of the brain"),
                (schemas.is_empty() && self.is_cte(table), "cannot apply to a WITH query"),
                (self.clauses.iter().any(follows), "is not the only point in time of its table"),
            ];
            if let Some((_, why)) = refusals.into_iter().find(|refusal| refusal.0) {
                return Err(clause.misplaced(why));
            }
            let call = clause.call(schemas.first(), table);
            (*name, *args) = (call.0, Some(call.1));
        }
        if args.is_some() {
            self.number(name)?;
            alias.get_or_insert(TableAlias {
                explicit: true,
                name: qualifier,
                columns: Vec::new(),
                at: None,
            });
        }
        Ok(())
    }
}

impl VisitorMut for Tables {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.scopes.push(With {
            names: ctes.map(|cte| cte.alias.name.value.clone()).collect(),
            visible: query.with.as_ref().is_some_and(|with| with.recursive).into(),
            sizes: Vec::new(),
            size: 0,
        });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        if let Some((inner, outer)) = self.scopes.pop().zip(self.scopes.last_mut()) {
            outer.visible += 1;
            if outer.sizes.len() < outer.names.len() {
                outer.sizes.push(inner.size);
            } else {
                outer.size += inner.size;
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let Err(error) = limits::SQL_COLUMNS.check(select.projection.len()) {
            return ControlFlow::Break(error);
        }
        if select.prewhere.is_none() && select.connect_by.is_empty() {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(Error::new(
            ErrorKind::Sql,
            "PREWHERE and CONNECT BY are not supported",
            "use WHERE or WITH RECURSIVE",
        ))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.table(factor).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}
