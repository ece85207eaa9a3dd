//! Versions as a SQL table, pinned at a generation.

use std::sync::Arc;

use arrow::datatypes::{Field, SchemaRef};
use async_trait::async_trait;
use brainlake_sql::{Binder, Expr as PhysicalExpr, Result, Scope};
use datafusion::{
    catalog::{Session, TableProvider},
    common::{DFSchema, tree_node::TreeNode},
    error::Result as Outcome,
    logical_expr::{Expr, TableProviderFilterPushDown, TableType, execution_props::ExecutionProps},
    physical_expr::{create_physical_expr, expressions::Column},
    physical_plan::ExecutionPlan,
};

use super::{Output, Scan, ScanExec, Span};
use crate::snapshot::Snapshot;

#[derive(Debug)]
pub struct VersionsTable {
    /// Its first inputs are the table's columns.
    scan: Scan,
    schema: SchemaRef,
}

/// Whether an expression holds a query, or lies in one and refers to the query around it.
pub fn has_subquery(expr: &Expr) -> bool {
    let reaches_out = |node: &Expr| {
        Ok(matches!(
            node,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
        ))
    };
    expr.exists(reaches_out).unwrap_or(true)
}

/// Whether an expression can be worked out from its row alone.
pub(super) fn is_self_contained(expr: &Expr) -> bool {
    !has_subquery(expr)
}

impl VersionsTable {
    /// The state at the snapshot's generation or, with `versions`, every version up to it. The
    /// query has `named` some fields.
    pub fn new(snapshot: &Snapshot, scope: Scope, versions: bool, named: &[String]) -> Result<Self> {
        let (catalogue, Scope { kind, generation, .. }) = (snapshot.catalogue(), scope.clone());
        let mut binder = Binder::new(&catalogue, scope);
        binder.inputs = binder.table(versions);
        binder.add_later_fields(named);
        let schema = binder.inputs.schema();
        let span = if versions { Span::line(snapshot) } else { Span::alive_at(generation) };
        Ok(Self {
            scan: Scan {
                snapshot: snapshot.clone(),
                kind,
                span,
                filters: binder.scope_terms()?,
                inputs: binder.inputs,
            },
            schema,
        })
    }

    /// The scan under some filters, and the columns of a projection.
    pub(super) fn narrowed(
        &self,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Outcome<(Scan, Vec<(Field, PhysicalExpr)>)> {
        let mut scan = self.scan.clone();
        if !filters.is_empty() {
            let schema = DFSchema::try_from(Arc::clone(&self.schema))?;
            for filter in filters {
                let filter = datafusion::logical_expr::expr_rewriter::unnormalize_col(filter.clone());
                scan.filters.push(create_physical_expr(&filter, &schema, &ExecutionProps::new())?);
            }
        }
        let column = |at: usize| {
            (
                self.schema.field(at).clone(),
                Arc::new(Column::new(self.schema.field(at).name(), at)) as PhysicalExpr,
            )
        };
        Ok((
            scan,
            projection
                .cloned()
                .unwrap_or_else(|| (0..self.schema.fields().len()).collect())
                .into_iter()
                .map(column)
                .collect(),
        ))
    }
}

#[async_trait]
impl TableProvider for VersionsTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Outcome<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if is_self_contained(filter) {
                TableProviderFilterPushDown::Exact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Outcome<Arc<dyn ExecutionPlan>> {
        let (scan, columns) = self.narrowed(projection, filters)?;
        Ok(Arc::new(ScanExec::new(scan, Output::Rows { columns, top: None }).with_limit(limit)))
    }
}
