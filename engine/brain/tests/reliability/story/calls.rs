//! The model's writes and questions, put to a real brain.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, FixedSizeListArray, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
    TimestampMillisecondArray,
};
use arrow::datatypes::{Float32Type, Int64Type};
use brainlake::{
    Aggregate, Brain, Content, Definition, Find, Generation, IfExists, Load, Loading, Map, Metric, MetricOp,
    Op, Reader, Record, Refine, Related, Result, Select, Source, Stamp, Value, Vector, WriteFile,
};

use crate::model::{Edit, Id, Number, Question, Write};

const FILE: &str = "/file";
pub(super) const TOTAL: &str = "total";

/// What the writes of a story carry beside their numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cargo {
    pub vectors: bool,
    pub text: bool,
    /// Whether some commits are large, so that log files fill up, and log objects are stubbed.
    pub bulk: bool,
}

/// A generation, who made it, and its stamp.
pub(crate) type Claim = (Generation, Number, Stamp);

fn name(id: Id) -> String {
    format!("e{id}")
}

fn id(name: &str) -> Id {
    name[1..].parse().unwrap()
}

fn int(value: Option<&Value>) -> i64 {
    let Some(Value::Int(int)) = value else { panic!("{value:?} is no int") };
    *int
}

fn floats(number: Number) -> [f32; 2] {
    [number as f32, 1.0]
}

/// There are only a few, so writes share blobs, and bring back ones that have gone out of use.
fn file_contents(number: Number) -> [u8; 2] {
    [0, (number % 3) as u8]
}

pub(super) fn total() -> Definition {
    Definition { metrics: Some(vec![Metric::new(TOTAL, MetricOp::Sum, "n")]), ..Definition::default() }
}

impl Cargo {
    fn op(self, edit: Edit, number: Number) -> Op {
        let plain = Content::default().with("n", number);
        let content = Content {
            vector: self.vectors.then(|| Vector::new(floats(number)).unwrap()),
            data: self.text.then(|| name(number).into()),
            ..plain.clone()
        };
        let add = |id, if_exists| Op::Add { id: Some(name(id).into()), content: content.clone(), if_exists };
        match edit {
            Edit::Merge(id) => add(id, IfExists::Merge),
            Edit::Add(id) => add(id, IfExists::Error),
            Edit::AddUnlessThere(id) => add(id, IfExists::Skip),
            Edit::Update(id, if_rev) => Op::Update { id: name(id).into(), content, if_rev },
            Edit::Remove(id) => Op::Remove { id: name(id).into(), if_rev: None },
            Edit::Relate(from, to) => {
                Op::Relate { from_id: name(from).into(), to_id: name(to).into(), content: plain }
            }
        }
    }

    fn rows(self, number: Number, ids: Vec<Id>, stamps: Option<Vec<Stamp>>) -> (Source, Load) {
        let mut load = Load { id: vec!["id".into()], ..Load::default() };
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            ("id", Arc::new(StringArray::from_iter_values(ids.iter().map(|id| name(*id))))),
            ("n", Arc::new(Int64Array::from(vec![number; ids.len()]))),
        ];
        if let Some(stamps) = stamps {
            columns.push(("at", Arc::new(TimestampMillisecondArray::from(stamps))));
            load.time = Some("at".into());
        }
        if self.vectors {
            let vectors = vec![Some(floats(number).map(Some)); ids.len()];
            columns.push((
                "v",
                Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2)),
            ));
            load.vector = Some("v".into());
        }
        if self.text {
            columns.push(("text", Arc::new(StringArray::from(vec![name(number); ids.len()]))));
            load.text = Some("text".into());
        }
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        (Source::Arrow(Box::new(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))), load)
    }

    /// Gives the generation that the brain reports, if it reports one.
    pub(super) fn write(self, brain: &Brain, number: Number, write: &Write) -> Result<Option<Generation>> {
        let mut meta = Map::from_iter([("by", number)]);
        if self.bulk && number % 4 == 0 {
            meta.insert("bulk", "x".repeat(if number % 8 == 0 { 70_000 } else { 30_000 }));
        }
        let load = |rows, rewrite, meta| {
            brain.load_many(vec![rows], Loading { rewrite, meta: Some(meta), dry_run: false })
        };
        Ok(Some(match write {
            Write::Transact(edits) => {
                let ops = edits.iter().map(|edit| self.op(*edit, number)).collect();
                brain.transact(ops, Some(meta), None)?.generation()
            }
            Write::Load(ids) => load(self.rows(number, ids.clone(), None), false, meta)?.generation,
            Write::LoadTimed(rows, rewrite) => {
                let (stamps, ids) = rows.iter().copied().unzip();
                load(self.rows(number, ids, Some(stamps)), *rewrite, meta)?.generation
            }
            Write::Revert(target) => brain.revert(*target, Some(meta))?.generation(),
            Write::File => {
                let options =
                    WriteFile { metadata: Map::from_iter([("by", number)]), ..WriteFile::default() };
                return brain.vfs().write_file(FILE, file_contents(number), &options).map(|()| None);
            }
        }))
    }

    fn row(self, entity: &Record) -> Vec<i64> {
        let number = int(entity.field("n"));
        assert_eq!(entity.data(), self.text.then(|| name(number).into()).as_ref());
        vec![id(entity.id()), number, entity.rev().unwrap()]
    }

    /// With `defined`, the total is the defined aggregate's.
    pub(super) fn ask(self, reader: &Reader, question: Question, defined: bool) -> Result<Vec<Vec<i64>>> {
        let mut rows: Vec<Vec<i64>> = match question {
            Question::Find => reader
                .find(&Find::default())?
                .iter()
                .map(|entity| Ok(self.row(&entity?)))
                .collect::<Result<_>>()?,
            Question::Get(id) => {
                let found = reader.batch_get_with_vectors(&[name(id)], None)?;
                for entity in found.iter().filter(|_| self.vectors) {
                    assert_eq!(entity.vector(), Some(&floats(int(entity.field("n")))[..]));
                }
                found.iter().map(|entity| self.row(entity)).collect()
            }
            Question::Count => vec![vec![reader.count(&Select::default())? as i64]],
            Question::Relations => {
                let row =
                    |it: Record| vec![id(it.from_id().unwrap()), id(it.to_id().unwrap()), int(it.field("n"))];
                reader.related(&Related::default())?.iter().map(|it| it.map(row)).collect::<Result<_>>()?
            }
            Question::History(id) => {
                let history = reader.history(&name(id), None, None, None)?;
                let number = |entity: Option<Record>| entity.map_or(0, |entity| int(entity.field("n")));
                history.iter().map(|version| vec![version.generation, number(version.entity)]).collect()
            }
            Question::File => {
                let view = reader.now()?;
                if !view.vfs().exists(FILE)? {
                    return Ok(Vec::new());
                }
                let number = file_writer(&view)?;
                assert_eq!(view.vfs().read_file(FILE, None)?, file_contents(number));
                vec![vec![number]]
            }
            Question::Total => {
                let view = reader.now()?;
                // A field that nothing has had yet would be refused.
                if view.count(&Select::default())? == 0 {
                    return Ok(vec![vec![0]]);
                }
                let table = match defined {
                    true => view.query_aggregate(TOTAL, &Refine::default()),
                    false => view.aggregate(&Aggregate { definition: total(), ..Aggregate::default() }),
                }?;
                vec![vec![
                    table.batches[0].column_by_name(TOTAL).unwrap().as_primitive::<Int64Type>().value(0),
                ]]
            }
        };
        rows.sort();
        Ok(rows)
    }
}

fn file_writer(reader: &Reader) -> Result<Number> {
    Ok(int(reader.vfs().stat(FILE)?.metadata().get("by")))
}

/// Who made each generation that can still be read. Only a file's write has no `meta`.
pub(super) fn roll_call(brain: &Brain) -> Result<Vec<Claim>> {
    let claim = |commit: brainlake::Commit| {
        let by = match &commit.meta {
            Some(meta) => int(meta.get("by")),
            None => file_writer(&*brain.as_of(commit.generation, false)?)?,
        };
        Ok((commit.generation, by, commit.timestamp))
    };
    brain.transaction_log(None, None, None)?.into_iter().map(claim).collect()
}
