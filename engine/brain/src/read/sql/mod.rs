//! Read-only SQL.
//!
//! The dialect parses the text. A `logical` plan is made of it, in which `tables` and `functions`
//! give the names their meaning and `params` fills the placeholders. That becomes a `physical`
//! plan, whose [`Batches`] are the answer.

mod functions;
mod logical;
mod params;
mod physical;
mod tables;

use std::{cell::Cell, sync::Arc, thread};

use arrow::{
    array::{RecordBatch, StringArray},
    datatypes::{DataType, Field, SchemaRef},
};
use brainlake_sql::{Arguments, Error, ErrorKind, Generation, Result, Tiers, Value, dialect, system};
use brainlake_store::{
    Snapshot,
    runtime::{self, Job},
    scan::{Execution, Lease},
};
use datafusion::{
    datasource::memory::MemorySourceConfig, execution::TaskContext,
    physical_plan::display::DisplayableExecutionPlan, sql::sqlparser::ast::Statement,
};
use logical::Names;
pub use params::Params;
use physical::Planner;
use tables::Tables;

use crate::{Reader, Table, View};

/// Longer text may nest deeply, and is handled on a thread with a large stack.
const SHALLOW_BYTES: usize = 400;

/// The optional arguments of [`Reader::sql`].
#[derive(Clone, Debug, Default)]
pub struct Sql {
    /// The values of the placeholders.
    pub params: Option<Params>,
    /// Outside tables to join with, by name.
    pub tables: Vec<(String, Table)>,
    /// The hidden tiers to include.
    pub tiers: Tiers,
    /// Refuses the tables that list every commit or version, with an error that has the fact `withheld`.
    pub withhold_log: bool,
}

impl Sql {
    /// Takes `params` and the visibility options.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let params = given.take("params", "a list or a dict", |value| match value {
            Value::List(values) => Ok(Params::List(values)),
            Value::Dict(values) => Ok(Params::Named(values)),
            other => Err(other),
        })?;
        Ok(Self { params, tiers: given.tiers()?, ..Self::default() })
    }
}

fn with_stack<T: Send>(deep: bool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if !deep {
        return work();
    }
    thread::scope(|scope| {
        Job::start(scope, thread::Builder::new().stack_size(runtime::STACK_BYTES), work)?.finish()
    })
}

/// Operators need room for many batches at once, so the wider the rows, the fewer to a batch.
const SPILLING_BATCH_ROWS: [usize; 3] = [2048, 128, 8];

/// A query that is under way.
struct Query {
    execution: Execution,
    context: Arc<TaskContext>,
    planner: Planner,
    /// The sizes of batch with which the query could still start again, with a plan that spills.
    retries: &'static [usize],
    /// The oldest generation that it reads.
    oldest: Generation,
}

impl Query {
    /// Whether a failure was for want of memory, and the query has been started again for it.
    fn starts_again(&mut self, error: &Error) -> Result<bool> {
        let (ErrorKind::LimitExceeded, [batch_rows, rest @ ..]) = (error.kind(), self.retries) else {
            return Ok(false);
        };
        self.retries = rest;
        self.execution.abandon()?;
        self.execution =
            Execution::spilling(self.planner.spilling(*batch_rows)?, &self.context, *batch_rows)?;
        Ok(true)
    }

    fn table(&mut self) -> Result<Table> {
        match self.execution.collect() {
            Err(error) if self.starts_again(&error)? => self.table(),
            batches => Ok(Table { schema: self.execution.plan().schema(), batches: batches? }),
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match self.execution.next_batch() {
            Err(error) if self.starts_again(&error)? => self.next_batch(),
            batch => batch.inspect(|_| self.retries = &[]),
        }
    }

    /// Makes the plan the answer, with the figures of a run if that is to be `analyze`d.
    fn explain(&mut self, analyze: bool) -> Result<()> {
        while analyze && self.next_batch()?.is_some() {}
        let plan = &**self.execution.plan();
        let shown = if analyze {
            DisplayableExecutionPlan::with_metrics(plan)
        } else {
            DisplayableExecutionPlan::new(plan)
        };
        let lines = StringArray::from(shown.indent(false).to_string().lines().collect::<Vec<_>>());
        let Table { schema, batches } =
            Table::from_columns(vec![(Field::new("plan", DataType::Utf8, false), Arc::new(lines))])?;
        self.execution =
            Execution::new(MemorySourceConfig::try_new_exec(&[batches], schema, None)?, &self.context)?;
        Ok(())
    }
}

/// The answer to a query, worked out a batch at a time. It keeps its generations and their files
/// until it ends or is dropped. After an error it gives only errors, never a short answer.
pub struct Batches {
    schema: SchemaRef,
    deep: bool,
    /// None at the end.
    state: Result<Option<(Query, View, Lease)>>,
}

impl Batches {
    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (query, view, lease) = match &mut self.state {
            Ok(running) => running.as_mut()?,
            Err(error) => return Some(Err(error.clone())),
        };
        let next = match view.store().is_closed() {
            true => Err(Error::new(
                ErrorKind::Closed,
                "the brain was closed during the query",
                "open it and run the query again",
            )),
            false => with_stack(self.deep, || query.next_batch()),
        };
        let next = next.map_err(|error| lease.explain(error));
        match &next {
            Ok(Some(_)) => {}
            Ok(None) => self.state = Ok(None),
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                self.state = Err(Error::new(ErrorKind::Closed, "the query was interrupted", "run it again"))
            }
            Err(error) => self.state = Err(error.clone()),
        }
        next.transpose()
    }
}

impl Reader {
    /// Runs one query. Its tables are `entities`, `relations`, one for each entity type,
    /// `entity_versions`, `relation_versions`, `commits` and `touches`, each of which may be
    /// followed by `VERSION AS OF` or `FOR SYSTEM_TIME AS OF`, and functions such as `history(id)`.
    pub fn sql(&self, text: &str, options: &Sql) -> Result<Table> {
        with_stack(text.len() > SHALLOW_BYTES, || {
            self.read(|snapshot| self.query(snapshot, text, options)?.table())
        })
    }

    /// The same, for an answer that may be larger than memory.
    pub fn sql_batches(&self, text: &str, options: &Sql) -> Result<Batches> {
        let deep = text.len() > SHALLOW_BYTES;
        let start = |snapshot: &Snapshot| {
            let (lease, query) = (self.store().lease(snapshot), self.query(snapshot, text, options)?);
            let (schema, view) = (query.execution.plan().schema(), self.view(query.oldest));
            Ok(Batches { schema, deep, state: Ok(Some((query, view, lease))) })
        };
        with_stack(deep, || self.read(start))
    }

    fn query(&self, snapshot: &Snapshot, text: &str, options: &Sql) -> Result<Query> {
        tables::check_outside(&options.tables)?;
        let catalogue = snapshot.catalogue();
        let is_outside = |name: &str| {
            options.tables.iter().any(|(_, table)| table.schema.column_with_name(name).is_some())
        };
        let parsed = dialect::parse(text, |name| {
            system::is_reserved(name) || catalogue.knows(name) || is_outside(name)
        })?;
        let named = parsed.fields.into_iter().filter(|name| catalogue.knows(name)).collect();
        drop(catalogue);
        let (statement, explain) = match parsed.statement {
            Statement::Explain { statement, analyze, .. } => (*statement, Some(analyze)),
            query => (query, None),
        };
        let tables =
            Tables { reader: self, snapshot, options, named, oldest: Cell::new(snapshot.generation()) };
        let (params, now) =
            (params::bind(options.params.as_ref(), &parsed.placeholders)?, chrono::Utc::now());
        let planner = Planner { plan: Names { tables: &tables, params, now }.plan(statement)?, now };
        let context = self.store().context()?;
        let execution = Execution::new(planner.quickest()?, &context)?;
        let mut query =
            Query { execution, context, planner, retries: &SPILLING_BATCH_ROWS, oldest: tables.oldest.get() };
        explain.map_or(Ok(()), |analyze| query.explain(analyze))?;
        Ok(query)
    }
}
