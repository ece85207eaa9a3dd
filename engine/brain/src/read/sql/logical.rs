//! From a statement to a logical plan.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, SchemaRef};
use brainlake_sql::{Error, ErrorKind, ExactArithmetic, Result, aggregate, bounded, dialect};
use brainlake_store::runtime;
use chrono::{DateTime, Utc};
use datafusion::{
    catalog::{TableFunctionArgs, cte_worktable::CteWorkTable},
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    datasource::provider_as_source,
    error::Result as Outcome,
    execution::{FunctionRegistry, SessionState, SessionStateBuilder},
    logical_expr::{
        AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
        planner::{ContextProvider, ExprPlanner},
        simplify::SimplifyContext,
    },
    optimizer::simplify_expressions::ExprSimplifier,
    prelude::{SQLOptions, SessionConfig},
    sql::{
        TableReference,
        planner::{PlannerContext, SqlToRel},
        sqlparser::ast::Statement,
    },
};

use super::{
    params::{self, Bound},
    tables::Tables,
};

/// Built once, since registering the functions takes milliseconds. It has no tables and no files.
pub(super) fn session() -> &'static SessionState {
    static SESSION: OnceLock<SessionState> = OnceLock::new();
    runtime::once(&SESSION, || {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        config.options_mut().sql_parser.enable_ident_normalization = false;
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        config.options_mut().sql_parser.default_null_ordering = "nulls_last".into();
        let mut state = SessionStateBuilder::new().with_default_features().with_config(config).build();
        state.add_analyzer_rule(Arc::new(ExactArithmetic));
        [aggregate::sum(), aggregate::avg()]
            .into_iter()
            .for_each(|function| drop(state.register_udaf(function)));
        let growing: Vec<_> = state.scalar_functions().values().filter_map(bounded).collect();
        growing.into_iter().for_each(|function| drop(state.register_udf(function)));
        state
    })
}

/// What the names in one query mean.
pub(super) struct Names<'a> {
    pub tables: &'a Tables<'a>,
    pub params: Bound,
    /// What `now()` gives.
    pub now: DateTime<Utc>,
}

impl Names<'_> {
    pub(super) fn plan(&self, statement: Statement) -> Outcome<LogicalPlan> {
        let mut context = PlannerContext::new().with_prepare_param_data_types(self.params.fields.clone());
        let plan = SqlToRel::new(self).sql_statement_to_plan_with_context(statement, &mut context)?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        if self.params.fields.is_empty() {
            Ok(plan)
        } else {
            plan.with_param_values(self.params.values.clone())
        }
    }

    /// Works out an argument of a table function, as far as that can be done before the query runs.
    fn constant(&self, argument: Expr) -> Outcome<Expr> {
        let fill = |node| match node {
            Expr::Placeholder(placeholder) => {
                let (value, metadata) =
                    self.params.values.get_placeholders_with_values(&placeholder.id)?.into_inner();
                Ok(Transformed::yes(Expr::Literal(value, metadata)))
            }
            other => Ok(Transformed::no(other)),
        };
        let argument = argument.transform_up(fill)?.data;
        if matches!(argument, Expr::Literal(..)) {
            return Ok(argument);
        }
        let context = SimplifyContext::builder()
            .with_config_options(Arc::clone(session().config_options()))
            .with_query_execution_start_time(Some(self.now));
        let simplifier = ExprSimplifier::new(context.build());
        simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty())?)
    }
}

impl ContextProvider for Names<'_> {
    fn get_table_source(&self, name: TableReference) -> Outcome<Arc<dyn TableSource>> {
        Ok(provider_as_source(self.tables.table(&name)?))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Outcome<Arc<dyn TableSource>> {
        let arguments =
            arguments.into_iter().map(|argument| self.constant(argument)).collect::<Outcome<Vec<_>>>()?;
        let name = dialect::function_of(name);
        if let Some(series) = session().table_functions().get(&name.to_lowercase()) {
            return series
                .create_table_provider_with_args(TableFunctionArgs::new(&arguments, session()))
                .map(provider_as_source);
        }
        let value = |argument| match argument {
            Expr::Literal(scalar, _) => params::value(scalar),
            other => Err(Error::new(
                ErrorKind::Sql,
                format!("{name} needs a constant, and {other} is not one"),
                "work it out first, and pass it as a parameter",
            )),
        };
        let values = arguments.into_iter().map(value).collect::<Result<Vec<_>>>()?;
        Ok(provider_as_source(self.tables.call(name, &values)?))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Outcome<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        session().expr_planners()
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        session().scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        session().higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        session().aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        session().window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        session().config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        session().scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        session().higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        session().aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        session().window_functions().keys().cloned().collect()
    }
}
