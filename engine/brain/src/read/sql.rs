//! Read-only SQL.
//!
//! A query on one table, with no joins or subqueries, needs almost none of DataFusion's optimizer,
//! which would take longer than the scan. It gets three rules. Any other query gets them all.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::StringArray,
    datatypes::{DataType, Field},
};
use async_trait::async_trait;
use brainlake_sql::{
    Error, ErrorKind, ExactArithmetic, Map, RecordKind, Result, Tiers, Value, aggregate, dialect, system,
};
use brainlake_store::{
    Snapshot, runtime,
    scan::{CommitsTable, Fuse, VersionsTable},
};
use datafusion::{
    catalog::{
        CatalogProvider, CatalogProviderList, MemTable, MemoryCatalogProvider, MemoryCatalogProviderList,
        SchemaProvider, TableProvider,
    },
    common::{ParamValues, tree_node::TreeNode},
    datasource::{ViewTable, provider_as_source},
    error::Result as Outcome,
    execution::{FunctionRegistry, SessionState, SessionStateBuilder},
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit},
    optimizer::{OptimizerRule, push_down_limit::PushDownLimit, simplify_expressions::SimplifyExpressions},
    physical_plan::display::DisplayableExecutionPlan,
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
    prelude::SessionConfig,
    scalar::ScalarValue,
    sql::{parser::Statement, sqlparser::ast},
};

use super::Plan;
use crate::{Reader, Table};

const TABLES: [&str; 6] =
    ["entities", "relations", "entity_versions", "relation_versions", "commits", "touches"];

/// Longer text may nest deeply, and is handled on a thread with a large stack.
const SHALLOW_BYTES: usize = 400;

/// The values of a query's placeholders.
#[derive(Clone, Debug)]
pub enum Params {
    /// For `$1`, `$2` and so on.
    List(Vec<Value>),
    /// For `$name`.
    Named(Map),
}

/// The optional arguments of [`Reader::sql`].
#[derive(Clone, Debug, Default)]
pub struct Sql {
    /// The values of the placeholders.
    pub params: Option<Params>,
    /// Outside tables to join with, by name.
    pub tables: Vec<(String, Table)>,
    /// The hidden tiers to include.
    pub tiers: Tiers,
}

/// Built once, since registering the functions takes milliseconds.
fn session(simple: bool) -> &'static SessionState {
    fn build(simple: bool) -> SessionState {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        config.options_mut().sql_parser.enable_ident_normalization = false;
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        config.options_mut().sql_parser.default_null_ordering = "nulls_last".into();
        let mut builder = SessionStateBuilder::new().with_default_features();
        if simple {
            config.options_mut().optimizer.max_passes = 1;
            let rules: Vec<Arc<dyn OptimizerRule + Send + Sync>> =
                vec![Arc::new(SimplifyExpressions::new()), Arc::new(PushDownLimit::new())];
            builder = builder.with_optimizer_rules(rules).with_physical_optimizer_rules(Vec::new());
        }
        let mut state = builder.with_config(config).build();
        state.add_analyzer_rule(Arc::new(ExactArithmetic));
        [aggregate::sum(), aggregate::avg()]
            .into_iter()
            .for_each(|function| drop(state.register_udaf(function)));
        state
    }
    static SESSIONS: [LazyLock<SessionState>; 2] =
        [LazyLock::new(|| build(false)), LazyLock::new(|| build(true))];
    &SESSIONS[usize::from(simple)]
}

#[derive(Debug)]
struct Tables {
    snapshot: Snapshot,
    outside: Vec<(String, Table)>,
    tiers: Tiers,
    /// The fields that the query names.
    named: Vec<String>,
}

impl Tables {
    fn versions(&self, kind: RecordKind, versions: bool) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(VersionsTable::new(&self.snapshot, kind, versions, self.tiers, &self.named)?))
    }

    /// The touch index, through the version tables so that it hides what they hide.
    fn touches(&self) -> Outcome<ViewTable> {
        let of = |kind: RecordKind| {
            let columns = [
                ident(system::ID).alias("id"),
                lit(kind.name()).alias("kind"),
                ident(system::GENERATION).alias("generation"),
            ];
            LogicalPlanBuilder::scan("versions", provider_as_source(self.versions(kind, true)?), None)?
                .project(columns)
        };
        Ok(ViewTable::new(of(RecordKind::Entity)?.union(of(RecordKind::Relation)?.build()?)?.build()?, None))
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        TABLES
            .into_iter()
            .map(String::from)
            .chain(self.outside.iter().map(|(name, _)| name.clone()))
            .collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }

    async fn table(&self, name: &str) -> Outcome<Option<Arc<dyn TableProvider>>> {
        if let Some((_, Table { schema, batches })) = self.outside.iter().find(|(own, _)| own == name) {
            return Ok(Some(Arc::new(MemTable::try_new(Arc::clone(schema), vec![batches.clone()])?)));
        }
        Ok(Some(match &*name.to_lowercase() {
            "entities" => self.versions(RecordKind::Entity, false)?,
            "relations" => self.versions(RecordKind::Relation, false)?,
            "entity_versions" => self.versions(RecordKind::Entity, true)?,
            "relation_versions" => self.versions(RecordKind::Relation, true)?,
            "commits" => Arc::new(CommitsTable(self.snapshot.clone())),
            "touches" => Arc::new(self.touches()?),
            function if session(true).table_functions().contains_key(function) => return Ok(None),
            _ => {
                return Err(Error::new(
                    ErrorKind::Sql,
                    format!("there is no table {name:?}"),
                    format!("use one of {}", self.table_names().join(", ")),
                )
                .into());
            }
        }))
    }
}

fn scalar(value: &Value) -> Result<ScalarValue> {
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(bool) => (*bool).into(),
        Value::Int(int) => (*int).into(),
        Value::Float(float) => (*float).into(),
        Value::Str(text) => (&**text).into(),
        Value::DateTime(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), Some("UTC".into())),
        Value::Date(days) => ScalarValue::Date32(Some(*days)),
        Value::List(items)
            if items.iter().all(|item| item.kind() == items[0].kind() && !item.kind().is_nested()) =>
        {
            let items = items.iter().map(scalar).collect::<Result<Vec<_>>>()?;
            ScalarValue::List(ScalarValue::new_list_nullable(
                &items,
                &items.first().map_or(DataType::Null, ScalarValue::data_type),
            ))
        }
        _ => {
            return Err(Error::argument(
                format!("a SQL parameter cannot be {}", value.brief()),
                "give a single value, or a list of values of one kind",
            ));
        }
    })
}

impl Params {
    fn values(&self) -> Result<ParamValues> {
        Ok(match self {
            Self::List(values) => values.iter().map(scalar).collect::<Result<Vec<_>>>()?.into(),
            Self::Named(values) => values
                .iter()
                .map(|(name, value)| Ok((name.to_string(), scalar(value)?)))
                .collect::<Result<Vec<_>>>()?
                .into(),
        })
    }
}

/// Whether a plan is a plain chain over one table, whose nodes all pass `allowed`.
fn is_chain(plan: &LogicalPlan, allowed: impl Fn(&LogicalPlan) -> bool) -> Outcome<bool> {
    let has_subquery = |expr: &Expr| {
        expr.exists(|node| {
            Ok(matches!(
                node,
                Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_)
            ))
        })
    };
    let breaks = |node: &LogicalPlan| {
        let mut found = !(allowed(node)
            || matches!(
                node,
                LogicalPlan::Projection(_)
                    | LogicalPlan::Filter(_)
                    | LogicalPlan::Sort(_)
                    | LogicalPlan::Limit(_)
            ));
        node.apply_expressions(|expr| {
            has_subquery(expr)
                .map(|has| found |= has)
                .map(|()| datafusion::common::tree_node::TreeNodeRecursion::Continue)
        })?;
        Ok(found)
    };
    Ok(!plan.exists(breaks)?)
}

async fn physical(plan: LogicalPlan, simple: &SessionState) -> Outcome<Plan> {
    let fused = |state: &SessionState, plan: LogicalPlan| -> Outcome<LogicalPlan> {
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        Ok(Fuse.rewrite(state.optimizer().optimize(plan, state, |_, _| {})?, state)?.data)
    };
    let direct = |node: &LogicalPlan| match node {
        LogicalPlan::SubqueryAlias(alias) => matches!(*alias.input, LogicalPlan::TableScan(_)),
        other => matches!(other, LogicalPlan::Aggregate(_) | LogicalPlan::TableScan(_)),
    };
    if is_chain(&plan, direct)? {
        let quick = fused(simple, plan.clone())?;
        if is_chain(&quick, |node| matches!(node, LogicalPlan::TableScan(table) if Fuse::made(table)))? {
            return DefaultPhysicalPlanner::default().create_physical_plan(&quick, simple).await;
        }
    }
    let mut full = session(false).clone();
    full.mark_start_execution();
    DefaultPhysicalPlanner::default().create_physical_plan(&fused(&full, plan)?, &full).await
}

impl Reader {
    /// Runs one query over `entities`, `relations`, `entity_versions`, `relation_versions`,
    /// `commits` and `touches`.
    pub fn sql(&self, text: &str, options: &Sql) -> Result<Table> {
        if let Some((name, _)) =
            options.tables.iter().find(|(name, _)| TABLES.contains(&&*name.to_lowercase()))
        {
            return Err(Error::argument(
                format!("{name:?} is a table of the brain"),
                "give the outside table another name",
            ));
        }
        let run = || self.read(|snapshot| self.sql_in(snapshot, text, options));
        if text.len() <= SHALLOW_BYTES {
            return run();
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .stack_size(runtime::STACK_BYTES)
                .spawn_scoped(scope, run)
                .map_err(Error::internal)?;
            thread.join().map_err(|_| Error::internal("the query panicked"))?
        })
    }

    fn sql_in(&self, snapshot: &Snapshot, text: &str, options: &Sql) -> Result<Table> {
        let catalogue = snapshot.catalogue();
        let (statement, named) =
            dialect::parse(text, |name| system::is_reserved(name) || catalogue.knows(name))?;
        let (statement, explain) = match statement {
            ast::Statement::Explain { statement, analyze, .. } => (*statement, Some(analyze)),
            query => (query, None),
        };
        drop(catalogue);
        let mut state = session(true).clone();
        let (catalogs, catalog, names) =
            (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new(), &state.config_options().catalog);
        catalog.register_schema(
            &names.default_schema,
            Arc::new(Tables {
                snapshot: snapshot.clone(),
                outside: options.tables.clone(),
                tiers: options.tiers,
                named,
            }),
        )?;
        catalogs.register_catalog(names.default_catalog.clone(), Arc::new(catalog));
        state.register_catalog_list(Arc::new(catalogs));
        state.mark_start_execution();
        let plan = runtime::block_on(async {
            let plan = state.statement_to_plan(Statement::Statement(Box::new(statement))).await?;
            datafusion::prelude::SQLOptions::new()
                .with_allow_ddl(false)
                .with_allow_dml(false)
                .with_allow_statements(false)
                .verify_plan(&plan)?;
            let plan = match &options.params {
                Some(params) => plan.with_param_values(params.values()?)?,
                None => plan,
            };
            physical(plan, &state).await
        })?;
        let shown = match explain {
            None => return self.execute(&plan),
            Some(false) => DisplayableExecutionPlan::new(&*plan),
            Some(true) => self.execute(&plan).map(|_| DisplayableExecutionPlan::with_metrics(&*plan))?,
        };
        let lines = StringArray::from(shown.indent(false).to_string().lines().collect::<Vec<_>>());
        Table::from_columns(vec![(Field::new("plan", DataType::Utf8, false), Arc::new(lines))])
    }
}
