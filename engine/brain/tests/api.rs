//! The crate as a Rust program uses it. The laws themselves are tested from Python, in `tests/`.

#![expect(clippy::unwrap_used, reason = "a failure here fails a test")]

mod sql;

use std::{sync::Arc, time::Duration};

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray, TimestampMillisecondArray,
};
use brainlake::{
    Aggregate, Brain, Change, Content, Definition, ErrorKind, Export, ExportFormat, Find, GroupBy, IfExists,
    Import, Load, Map, Metric, MetricOp, Op, Options, Place, Point, Related, Select, Settings, Source, Sql,
    Tiers, Value, View,
};
use object_store::memory::InMemory;

fn tickets() -> Source {
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(StringArray::from(vec!["a", "b", "a"]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![1000, 2000, 3000]))),
        ("status", Arc::new(StringArray::from(vec!["open", "open", "closed"]))),
        ("hours", Arc::new(Int64Array::from(vec![1, 2, 4]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    Source::Arrow(Box::new(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())))
}

fn loaded(url: &str) -> Brain {
    let brain = Brain::open(url, Options::default()).unwrap();
    let report = brain
        .load(tickets(), Load { id: vec!["id".into()], time: Some("at".into()), ..Load::default() })
        .unwrap();
    assert_eq!((report.added, report.updated, report.generation), (2, 1, 3));
    brain
}

#[test]
fn a_timed_load_answers_as_of_any_instant() {
    let brain = loaded("memory://");
    let definition = Definition {
        group_by: vec![GroupBy::Field("status".into())],
        metrics: Some(vec![Metric::new("hours", MetricOp::Sum, "hours")]),
        ..Definition::default()
    };
    let hours = Aggregate { definition, ..Aggregate::default() };
    let then = brain.as_of(Point::Instant(2500), false).unwrap();
    let by_sql =
        then.sql("SELECT status, sum(hours) AS hours FROM entities GROUP BY 1", &Sql::default()).unwrap();
    assert_eq!(then.aggregate(&hours).unwrap().to_string(), by_sql.to_string());
    assert!(by_sql.to_string().contains("| open   | 3     |"));

    let changes: Vec<_> = brain
        .history("a", None, None, None)
        .unwrap()
        .iter()
        .map(|version| (version.generation, version.change))
        .collect();
    assert_eq!(changes, [(1, Change::Added), (3, Change::Updated)]);
    let diff = brain.diff(1, 3, Tiers::default()).unwrap().entities;
    assert_eq!((diff.added().collect(), diff.modified().collect()), (vec!["b"], vec!["a"]));
}

#[test]
fn removing_an_entity_removes_its_relations_from_then_on() {
    let brain = loaded("memory://");
    brain.relate("a", "b", Content::new("blocks")).unwrap();
    let before = brain.now().unwrap();
    brain.remove("b").unwrap();
    let of_a = Related { node: Some("a".into()), ..Related::default() };
    assert_eq!((before.related(&of_a).unwrap().len(), brain.related(&of_a).unwrap().len()), (1, 0));
}

#[test]
fn a_refusal_has_a_kind_and_facts() {
    let brain = loaded("memory://");
    let stale = brain.apply(Op::Remove { id: "a".into(), if_rev: Some(1) }).unwrap_err();
    assert_eq!((stale.kind(), stale.fact("actual")), (ErrorKind::RevisionConflict, Some(&Value::Int(2))));
    let select = Select { where_: Some(Map::from_iter([("staus", "open")])), ..Select::default() };
    let typo = brain.find(&Find { select, ..Find::default() }).err().unwrap();
    assert_eq!(typo.kind(), ErrorKind::UnresolvableField);
    assert!(typo.help().starts_with("the nearest names are status,"));
}

#[test]
fn a_snapshot_restores_and_a_view_travels_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let [live, snapshot, restored] =
        ["live", "snapshot", "restored"].map(|name| folder.path().join(name).display().to_string());
    let brain = loaded(&live);
    brain.update("b", Content::default().with("hours", 8)).unwrap();
    assert_eq!(brain.persist(&snapshot, None).unwrap().generation, 4);
    let copy = Brain::restore(&snapshot, &restored, &Default::default()).unwrap();
    assert_eq!(copy.get("b", None).unwrap(), brain.get("b", None).unwrap());
    let view = View::decode(&brain.as_of(2, false).unwrap().encode().unwrap()).unwrap();
    assert_eq!(view.get("b", None).unwrap().unwrap().field("hours"), Some(&Value::Int(2)));
}

#[test]
fn handles_that_race_on_one_object_store_lose_no_write() {
    let place = Place::Store(Arc::new(InMemory::new()));
    let open = || {
        Brain::open_at(
            &place,
            Options {
                settings: Settings { grace: Some(Duration::ZERO), ..Settings::default() },
                ..Options::default()
            },
        )
        .unwrap()
    };
    let brains = [open(), open(), open()];
    std::thread::scope(|scope| {
        for (writer, brain) in brains.iter().cycle().take(6).enumerate() {
            scope.spawn(move || {
                for step in 0..40 {
                    let content = Content::default().with(&format!("writer{writer}"), step);
                    brain
                        .apply(Op::Add { id: Some("shared".into()), content, if_exists: IfExists::Merge })
                        .unwrap();
                    if writer == 0 && step % 10 == 0 {
                        brain.compact().and_then(|()| brain.cleanup()).unwrap();
                    }
                }
            });
        }
    });
    let shared = open().get("shared", None).unwrap().unwrap();
    assert_eq!(shared.rev(), Some(240));
    assert_eq!(shared.metadata().map(|(_, last)| last.clone()).collect::<Vec<_>>(), vec![Value::Int(39); 6]);
}

#[test]
fn it_can_be_called_from_inside_an_async_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let rows = futures::executor::block_on(async {
        loaded(&folder.path().display().to_string())
            .sql("SELECT * FROM entity_versions ORDER BY 1", &Sql::default())
    });
    assert_eq!(rows.unwrap().len(), 3);
}

#[test]
fn an_export_goes_to_any_writer_and_comes_back_from_any_reader() {
    let open = || Brain::open("memory://", Options::default()).unwrap();
    let brain = open();
    brain.add(Some("a"), Content::new("ticket").with("hours", 1.0)).unwrap();
    for format in [ExportFormat::JsonLines, ExportFormat::JsonLinesGzip, ExportFormat::Parquet] {
        let (export, mut bytes, copy) =
            (Export { format: Some(format), ..Export::default() }, Vec::new(), open());
        let refusal = brain.export_to(&mut bytes, &Export { limit: Some(0), ..export.clone() }).unwrap_err();
        assert_eq!((refusal.kind(), bytes.len()), (ErrorKind::ExportRowLimitExceeded, 0));
        assert_eq!(brain.export_to(&mut [0; 10][..], &export).unwrap_err().kind(), ErrorKind::Storage);

        assert_eq!(brain.export_to(&mut bytes, &export).unwrap().bytes, bytes.len() as u64);
        assert_eq!(copy.import_from(std::io::Cursor::new(bytes), Import::default()).unwrap().added, 1);
        assert_eq!(copy.get("a", None).unwrap().unwrap().field("hours"), Some(&Value::Float(1.0)));
    }
}
