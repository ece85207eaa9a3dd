//! Runs the sqllogictest files beside this one, each with its rows in the log, in a layer for every
//! commit, and in both. Every query is also streamed, and must give the same rows that way.
//!
//! A `statement` may be one of these commands in place of SQL:
//!
//! - `transact {"ops": [...], "meta": {...}}` commits. Generation n is stamped n seconds into 2026.
//! - `tag NAME` names the newest generation.
//! - `view N` asks what follows of a view at that generation.
//! - `params JSON` and `include_internal` apply to the next query.
//!
//! The outside table `labels(code, label)` is always there.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    util::display::{ArrayFormatter, FormatOptions},
};
use brainlake::{Brain, Embedder, Error, Op, Options, Params, Reader, Result, Sql, Table, Value, View};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

const START: i64 = 1_767_225_600_000;

struct Session {
    brain: Brain,
    seconds: Arc<AtomicI64>,
    checkpoint_every: i64,
    view: Option<View>,
    next: Sql,
}

fn labels() -> Table {
    let column = |text| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("code", column("new")), ("label", column("Fresh"))]).unwrap();
    Table { schema: batch.schema(), batches: vec![batch] }
}

fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let row = |batch: &RecordBatch, row| {
        let cell =
            |column: &ArrayRef| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
        batch.columns().iter().map(cell).collect()
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))).collect()
}

fn json(text: &str) -> Value {
    Value::from_tagged(text).unwrap()
}

impl Session {
    fn new(checkpoint_every: i64) -> Self {
        let seconds = Arc::new(AtomicI64::new(0));
        let time = Arc::clone(&seconds);
        let options = Options {
            clock: Some(Arc::new(move || Ok(START + 1000 * time.load(Relaxed)))),
            embedder: Embedder::None,
            ..Options::default()
        };
        Self {
            brain: Brain::open("memory://", options).unwrap(),
            seconds,
            checkpoint_every,
            view: None,
            next: Sql::default(),
        }
    }

    fn transact(&self, request: Value) -> Result<()> {
        let dict = |value| if let Value::Dict(map) = value { Some(map) } else { None };
        let mut request = dict(request).unwrap();
        let Some(Value::List(ops)) = request.remove("ops") else { return Err(Error::internal("no ops")) };
        let op = |mut op: brainlake::Map| Op::parse(op.remove("op").unwrap().as_str().unwrap(), op);
        let ops = ops.into_iter().filter_map(dict).map(op).collect::<Result<_>>()?;
        let generation = self.seconds.fetch_add(1, Relaxed) + 1;
        self.brain.transact(ops, request.remove("meta").and_then(dict), None)?;
        if generation % self.checkpoint_every == 0 { self.brain.checkpoint() } else { Ok(()) }
    }

    fn query(&mut self, text: &str) -> Result<DBOutput<DefaultColumnType>> {
        let options = Sql { tables: vec![("labels".into(), labels())], ..std::mem::take(&mut self.next) };
        let reader: &Reader = self.view.as_deref().unwrap_or(&self.brain);
        let streamed =
            reader.sql_batches(text, &options).and_then(|batches| batches.collect::<Result<Vec<_>>>());
        let whole = reader.sql(text, &options);
        let sorted = |batches: &[RecordBatch]| {
            let mut rows = cells(batches);
            rows.sort();
            rows
        };
        assert_eq!(
            streamed.map(|batches| sorted(&batches)).map_err(|error| error.kind()),
            whole.as_ref().map(|table| sorted(&table.batches)).map_err(Error::kind),
            "{text}"
        );
        let Table { schema, batches } = whole?;
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; schema.fields().len()],
            rows: cells(&batches),
        })
    }

    fn answer(&mut self, text: &str) -> Result<DBOutput<DefaultColumnType>> {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("transact", request) => self.transact(json(request))?,
            ("tag", name) => drop(self.brain.tag(name, None, false)?),
            ("view", generation) => {
                self.view = Some(self.brain.as_of(generation.parse::<i64>().unwrap(), false)?)
            }
            ("include_internal", _) => self.next.tiers.internal = true,
            ("params", values) => {
                self.next.params = match json(values) {
                    Value::Dict(named) => Some(Params::Named(named)),
                    Value::List(list) => Some(Params::List(list)),
                    _ => None,
                }
            }
            _ => return self.query(text),
        }
        Ok(DBOutput::StatementComplete(0))
    }
}

impl DB for Session {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    /// An error begins with its kind.
    fn run(&mut self, text: &str) -> Result<DBOutput<DefaultColumnType>> {
        self.answer(text).map_err(|error| error.clone().within(format_args!("{:?}", error.kind())))
    }
}

#[test]
fn every_file_gives_its_answers() {
    let files: Vec<_> = glob::glob("tests/sql/*.slt").unwrap().map(Result::unwrap).collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let run = |every| Runner::new(|| async move { Ok(Session::new(every)) }).run_file(&file);
        failures.extend([i64::MAX, 1, 3].into_iter().try_for_each(run).err().map(|error| error.to_string()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
