//! From a logical plan to one that runs.
//!
//! A query on one table, with no joins or subqueries, needs almost none of DataFusion's optimizer,
//! which would take longer than the scan. It gets three rules. Any other query gets them all.
//!
//! The quickest joins and groupings must fit in memory. A query whose plan does not is planned
//! again, with operators that spill to disk.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use brainlake_store::{
    runtime,
    scan::{Fuse, has_subquery},
};
use chrono::{DateTime, Utc};
use datafusion::{
    common::tree_node::{Transformed, TreeNodeRecursion},
    error::Result as Outcome,
    execution::{SessionState, SessionStateBuilder},
    logical_expr::{ColumnarValue, Join, LogicalPlan, Volatility, create_udf},
    optimizer::{
        OptimizerContext, OptimizerRule, push_down_limit::PushDownLimit,
        simplify_expressions::SimplifyExpressions,
    },
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
};

use super::logical::session;
use crate::read::Plan;

/// The session with the few rules that a chain needs.
fn quick_session() -> &'static SessionState {
    static QUICK: OnceLock<SessionState> = OnceLock::new();
    let full = session();
    runtime::once(&QUICK, || {
        let rules: Vec<Arc<dyn OptimizerRule + Send + Sync>> =
            vec![Arc::new(SimplifyExpressions::new()), Arc::new(PushDownLimit::new())];
        let builder = SessionStateBuilder::new_from_existing(full.clone());
        let mut state = builder.with_optimizer_rules(rules).with_physical_optimizer_rules(Vec::new()).build();
        state.config_mut().options_mut().optimizer.max_passes = 1;
        state
    })
}

fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Outcome<bool> {
    let visit = |node: &LogicalPlan| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(visit)? == TreeNodeRecursion::Stop)
}

/// Whether a plan is a plain chain over one table, whose nodes all pass `allowed`.
fn is_chain(plan: &LogicalPlan, allowed: impl Fn(&LogicalPlan) -> bool) -> Outcome<bool> {
    use LogicalPlan::{Filter, Limit, Projection, Sort};
    let breaks = |node: &LogicalPlan| {
        let mut found = !(allowed(node) || matches!(node, Projection(_) | Filter(_) | Sort(_) | Limit(_)));
        let _ = node.apply_expressions(|expr| {
            found |= has_subquery(expr);
            Ok(TreeNodeRecursion::Continue)
        });
        found
    };
    Ok(!any_node(plan, breaks)?)
}

/// A join may try billions of pairs between one batch and the next, so its filter looks out for an
/// interruption.
fn with_interruptible_filter(plan: LogicalPlan) -> Outcome<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join @ Join { filter: Some(_), .. }) = plan else {
        return Ok(Transformed::no(plan));
    };
    let body = |arguments: &[ColumnarValue]| Ok(runtime::check().map(|()| arguments[0].clone())?);
    let function = create_udf(
        "interruptible",
        vec![DataType::Boolean],
        DataType::Boolean,
        Volatility::Immutable,
        Arc::new(body),
    );
    join.filter = join.filter.map(|filter| function.call(vec![filter]));
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}

/// A query that is ready to be planned, in either way.
pub(super) struct Planner {
    pub plan: LogicalPlan,
    /// What `now()` gives.
    pub now: DateTime<Utc>,
}

impl Planner {
    fn optimized(&self, state: &SessionState, fuse: Fuse) -> Outcome<LogicalPlan> {
        let options = state.config_options();
        let plan = state.analyzer().execute_and_check(self.plan.clone(), options, |_, _| {})?;
        let context = Context(
            OptimizerContext::new_with_config_options(Arc::clone(options))
                .with_query_execution_start_time(self.now),
        );
        Ok(fuse.rewrite(state.optimizer().optimize(plan, &context, |_, _| {})?, &context)?.data)
    }

    fn finish(plan: LogicalPlan, state: &SessionState) -> Outcome<Plan> {
        let plan = plan.transform_up_with_subqueries(with_interruptible_filter)?.data;
        runtime::block_on(DefaultPhysicalPlanner::default().create_physical_plan(&plan, state))
    }

    /// The plan that is quickest, if it fits in memory.
    pub(super) fn quickest(&self) -> Outcome<Plan> {
        let direct = |node: &LogicalPlan| match node {
            LogicalPlan::SubqueryAlias(alias) => matches!(*alias.input, LogicalPlan::TableScan(_)),
            other => matches!(other, LogicalPlan::Aggregate(_) | LogicalPlan::TableScan(_)),
        };
        if is_chain(&self.plan, direct)? {
            let quick = self.optimized(quick_session(), Fuse { groups: true })?;
            if is_chain(&quick, |node| matches!(node, LogicalPlan::TableScan(table) if Fuse::made(table)))? {
                return runtime::block_on(
                    DefaultPhysicalPlanner::default().create_physical_plan(&quick, quick_session()),
                );
            }
        }
        Self::finish(self.optimized(session(), Fuse { groups: true })?, session())
    }

    /// The plan that needs the least memory, for batches of so many rows.
    pub(super) fn spilling(&self, batch_rows: usize) -> Outcome<Plan> {
        let (plan, mut state) = (self.optimized(session(), Fuse { groups: false })?, session().clone());
        // DataFusion would merge-join a `NOT IN` too, and then get its nulls wrong.
        let null_aware = any_node(&plan, |node| matches!(node, LogicalPlan::Join(join) if join.null_aware))?;
        let options = state.config_mut().options_mut();
        options.optimizer.prefer_hash_join = null_aware;
        // Each partition's operators take a share of the memory, and a merge join needs two.
        options.execution.target_partitions = 2;
        options.execution.batch_size = batch_rows;
        Self::finish(plan, &state)
    }
}

/// The optimizer's settings for one query. Copying the session for them would take longer.
struct Context(OptimizerContext);

impl datafusion::optimizer::OptimizerConfig for Context {
    fn query_execution_start_time(&self) -> Option<DateTime<Utc>> {
        self.0.query_execution_start_time()
    }

    fn alias_generator(&self) -> &Arc<datafusion::common::alias::AliasGenerator> {
        self.0.alias_generator()
    }

    fn options(&self) -> Arc<datafusion::config::ConfigOptions> {
        self.0.options()
    }

    fn function_registry(&self) -> Option<&dyn datafusion::execution::FunctionRegistry> {
        Some(session())
    }
}
