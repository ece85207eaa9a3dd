//! The columns of a `SELECT`, where DataFusion's planner would not give those that were meant.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectFlavor, SelectItem, VisitorMut, visit_expressions,
};

pub(super) struct Columns;

fn has_subquery(expr: &Expr) -> bool {
    let is_query =
        |node: &Expr| matches!(node, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. });
    visit_expressions(
        expr,
        |node| if is_query(node) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
    )
    .is_break()
}

impl VisitorMut for Columns {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        // A bare `FROM t` would have no columns.
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        // Every subquery would have the same name, so that two would clash.
        for (place, item) in select.projection.iter_mut().enumerate() {
            if let SelectItem::UnnamedExpr(expr) = item
                && has_subquery(expr)
            {
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: Ident::new(format!("column{}", place + 1)),
                };
            }
        }
        ControlFlow::Continue(())
    }
}
