//! The optimizer rule that moves SQL's filters, projections, groupings, limits and top-k into the scan.
//! It runs once, after every other rule.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow::{
    compute::SortOptions,
    datatypes::{Field, SchemaRef},
};
use async_trait::async_trait;
use brainlake_sql::{
    Expr as PhysicalExpr,
    aggregate::{Grouping, Key},
};
use datafusion::{
    catalog::{Session, TableProvider},
    common::{
        DFSchemaRef, TableReference,
        tree_node::{Transformed, TreeNode},
    },
    datasource::{provider_as_source, source_as_provider},
    error::Result,
    logical_expr::{
        Aggregate, Expr, FetchType, Limit, LogicalPlan, SkipType, Sort, TableScan, TableType,
        execution_props::ExecutionProps,
    },
    optimizer::{OptimizerConfig, OptimizerRule},
    physical_expr::{aggregate::AggregateExprBuilder, create_physical_expr, expressions::Column},
    physical_plan::ExecutionPlan,
};

use super::{Output, Scan, ScanExec, Top, VersionsTable, provider::is_self_contained};

#[derive(Debug)]
pub struct Fuse {
    /// Whether to take groupings too, which cannot then spill to disk.
    pub groups: bool,
}

impl Fuse {
    /// Whether a table scan is one that this rule made.
    pub fn made(table: &TableScan) -> bool {
        source_as_provider(&table.source).is_ok_and(|provider| provider.downcast_ref::<Fused>().is_some())
    }
}

impl OptimizerRule for Fuse {
    fn name(&self) -> &str {
        "fuse_into_scan"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        plan.transform_down_with_subqueries(|plan| {
            Ok(fuse(&plan, self.groups)?.map_or(Transformed::no(plan), Transformed::yes))
        })
    }
}

/// A scan, and what each column of some plan over it is in the scan's own terms.
struct Pipeline {
    scan: Scan,
    columns: Vec<PhysicalExpr>,
    schema: DFSchemaRef,
}

impl Pipeline {
    /// Sees through filters and projections down to a table of ours.
    fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        let schema = Arc::clone(plan.schema());
        if let LogicalPlan::TableScan(table) = plan {
            let provider = source_as_provider(&table.source).ok();
            let Some(versions) =
                provider.as_deref().and_then(|provider| provider.downcast_ref::<VersionsTable>())
            else {
                return Ok(None);
            };
            let (scan, columns) = versions.narrowed(table.projection.as_ref(), &table.filters)?;
            return Ok(Some(Self {
                scan,
                columns: columns.into_iter().map(|(_, column)| column).collect(),
                schema,
            }));
        }
        let (LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) = plan
        else {
            return Ok(None);
        };
        let Some(mut pipeline) = Self::of(plan.inputs()[0])? else { return Ok(None) };
        let Some(lowered) = pipeline.lower(&plan.expressions())? else { return Ok(None) };
        match plan {
            LogicalPlan::Filter(_) => pipeline.scan.filters.extend(lowered),
            LogicalPlan::Projection(_) => pipeline.columns = lowered,
            _ => {}
        }
        Ok(Some(Self { schema, ..pipeline }))
    }

    /// Expressions over the plan's columns in the scan's terms, if they can all be put so.
    fn lower(&self, exprs: &[Expr]) -> Result<Option<Vec<PhysicalExpr>>> {
        if exprs.iter().any(|expr| expr.is_volatile() || !is_self_contained(expr)) {
            return Ok(None);
        }
        let inline = |node: PhysicalExpr| match node.downcast_ref::<Column>() {
            Some(column) => Ok(Transformed::yes(Arc::clone(&self.columns[column.index()]))),
            None => Ok(Transformed::no(node)),
        };
        let props = ExecutionProps::new();
        exprs
            .iter()
            .map(|expr| {
                Ok(Some(create_physical_expr(expr, &self.schema, &props)?.transform_up(inline)?.data))
            })
            .collect()
    }

    fn rows(self, top: Option<Top>, limit: Option<usize>) -> LogicalPlan {
        let columns =
            self.schema.fields().iter().map(|field| Field::clone(field)).zip(self.columns).collect();
        table(ScanExec::new(self.scan, Output::Rows { columns, top }).with_limit(limit), self.schema)
    }

    fn top(self, sort: &Sort, count: usize) -> Result<Option<LogicalPlan>> {
        let Some(first) = sort.expr.first() else { return Ok(None) };
        let Some(key) = self.lower(std::slice::from_ref(&first.expr))?.and_then(|mut keys| keys.pop()) else {
            return Ok(None);
        };
        let top = Top {
            key,
            options: SortOptions { descending: !first.asc, nulls_first: first.nulls_first },
            count,
        };
        Ok(Some(LogicalPlan::Sort(Sort { input: Arc::new(self.rows(Some(top), None)), ..sort.clone() })))
    }

    fn groups(self, aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
        if aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
            return Ok(None);
        }
        let Some(keys) = self.lower(&aggregate.group_expr)? else { return Ok(None) };
        let mut fields = aggregate.schema.fields().iter();
        let keys = keys
            .into_iter()
            .zip(&mut fields)
            .map(|(expr, field)| Key { field: Field::clone(field), expr, unnest: false })
            .collect();
        let (mut metrics, inputs) = (Vec::new(), self.scan.inputs.schema());
        for (expr, field) in aggregate.aggr_expr.iter().zip(fields) {
            let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return Ok(None) };
            // Those that depend on the order of rows, or that take a filter, stay with DataFusion.
            let plain = call.params.filter.is_none()
                && call.params.order_by.is_empty()
                && call.params.null_treatment.is_none();
            let known = [
                "count",
                "sum",
                "avg",
                "min",
                "max",
                "stddev",
                "stddev_pop",
                "var",
                "var_pop",
                "bool_and",
                "bool_or",
            ]
            .contains(&call.func.name());
            let Some(arguments) = self.lower(&call.params.args)?.filter(|_| plain && known) else {
                return Ok(None);
            };
            let builder = AggregateExprBuilder::new(call.func, arguments)
                .schema(Arc::clone(&inputs))
                .alias(field.name());
            metrics.push(Arc::new(builder.with_distinct(call.params.distinct).build()?));
        }
        Ok(Some(table(
            ScanExec::new(self.scan, Output::Groups(Grouping { keys, metrics, sorted: false })),
            Arc::clone(&aggregate.schema),
        )))
    }
}

fn fuse(plan: &LogicalPlan, groups: bool) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::Aggregate(aggregate) if groups => {
            Pipeline::of(&aggregate.input)?.map_or(Ok(None), |pipeline| pipeline.groups(aggregate))
        }
        LogicalPlan::Sort(sort @ Sort { fetch: Some(count), .. }) => {
            Pipeline::of(&sort.input)?.map_or(Ok(None), |pipeline| pipeline.top(sort, *count))
        }
        // The optimizer puts a limit beneath a projection, which the scan should see too.
        LogicalPlan::Projection(projection) if let LogicalPlan::Limit(limit) = &*projection.input => {
            let mut beneath = projection.clone();
            beneath.input = Arc::clone(&limit.input);
            fuse(
                &LogicalPlan::Limit(Limit {
                    input: Arc::new(LogicalPlan::Projection(beneath)),
                    ..limit.clone()
                }),
                groups,
            )
        }
        LogicalPlan::Limit(limit) => {
            let (SkipType::Literal(skip), FetchType::Literal(Some(count))) =
                (limit.get_skip_type()?, limit.get_fetch_type()?)
            else {
                return Ok(None);
            };
            let first = |pipeline: Pipeline| Arc::new(pipeline.rows(None, skip.checked_add(count)));
            Ok(Pipeline::of(&limit.input)?
                .map(|pipeline| LogicalPlan::Limit(Limit { input: first(pipeline), ..limit.clone() })))
        }
        _ => Ok(Pipeline::of(plan)?.map(|pipeline| pipeline.rows(None, None))),
    }
}

fn table(scan: ScanExec, schema: DFSchemaRef) -> LogicalPlan {
    let source = provider_as_source(Arc::new(Fused(Arc::new(scan))));
    // DataFusion takes two scans of one name to be the same, and would run only one of them.
    static SCANS: AtomicU64 = AtomicU64::new(0);
    LogicalPlan::TableScan(TableScan {
        table_name: TableReference::bare(format!("scan {}", SCANS.fetch_add(1, Relaxed))),
        source,
        projection: None,
        projected_schema: schema,
        filters: Vec::new(),
        fetch: None,
    })
}

/// A table that is a finished operator.
#[derive(Debug)]
struct Fused(Arc<dyn ExecutionPlan>);

#[async_trait]
impl TableProvider for Fused {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::clone(&self.0))
    }
}
