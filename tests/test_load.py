"""Bulk loads: sources, ids, nulls, duplicates, snapshots and timed rows."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from support import START, contents, day, found, refused, tally, typed, utc

PEOPLE = [{"id": "a", "name": "x", "age": 30}, {"id": "b", "name": "y", "age": 40}]
CHANGES = [
    {"id": "a", "t": day(3), "state": "done"},
    {"id": "a", "t": day(1), "state": "new"},
    {"id": "b", "t": day(1), "state": "new"},
    {"id": "b", "t": day(2), "state": "new"},
]


def parquet_file(table, folder):
    pq.write_table(table, folder / "people.parquet")
    return folder / "people.parquet"


def parquet_glob(table, folder):
    for row in range(len(table)):
        pq.write_table(table.slice(row, 1), folder / f"part-{row}.parquet")
    return str(folder / "part-*.parquet")


SOURCES = {
    "dicts": lambda table, _: table.to_pylist(),
    "pyarrow": lambda table, _: table,
    "stream": lambda table, _: table.to_reader(max_chunksize=1),
    "pandas": lambda table, _: table.to_pandas(),
    "polars": lambda table, _: pl.from_arrow(table),
    "duckdb": lambda table, _: duckdb.from_arrow(table),
    "parquet": parquet_file,
    "glob": parquet_glob,
}


@pytest.fixture(params=["dicts", "arrow"])
def source(request):
    return list if request.param == "dicts" else pa.Table.from_pylist


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_loads_alike(brain, tmp_path, kind):
    people = SOURCES[kind](pa.Table.from_pylist(PEOPLE), tmp_path)
    report = brain.load(people, id="id", type="person")
    assert (tally(report), report.generation) == ((2, 0, 0, 0), 1)
    assert contents(brain) == {"a": {"name": "x", "age": 30}, "b": {"name": "y", "age": 40}}
    assert brain.counts.by_type() == {"person": 2}


@pytest.mark.parametrize(
    ("column", "stored"),
    [
        (pa.array([7], pa.int8()), 7),
        (pa.array([2**63 - 1], pa.uint64()), 2**63 - 1),
        (pa.array([0.5], pa.float32()), 0.5),
        (pa.array([Decimal("19.99")]), 19.99),
        (pa.array(["x"], pa.large_string()), "x"),
        (pa.array(["x"], pa.string_view()), "x"),
        (pa.array(["x"]).dictionary_encode(), "x"),
        (pa.array(["skipped", "x"]).slice(1), "x"),
        (pa.array([date(2020, 1, 2)], pa.date64()), date(2020, 1, 2)),
        (pa.array([day(1)], pa.timestamp("ns", "Asia/Tokyo")), day(1)),
        (pa.array([datetime(2025, 3, 1)], pa.timestamp("s")), day(1)),
        (pa.array([[1, None]]), [1, None]),
        (pa.array([{"k": {"deep": [True]}}]), {"k": {"deep": [True]}}),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types_become_plain_values(brain, column, stored):
    brain.load(pa.table({"id": ["a"], "v": column}), id="id")
    assert typed(brain.get("a").metadata) == typed({"v": stored})


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**63], pa.uint64()),
        pa.array([1], pa.timestamp("ns", "UTC")),
        pa.array([Decimal("0.12345678901234567890123")]),
        pa.array([b"bytes"]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_cell_that_cannot_be_kept_is_refused(brain, column):
    with refused(brain, bl.ValidationRefusedError, "odd_one"):
        brain.load(pa.table({"odd_one": column}))


def test_rows_without_an_id_column_get_minted_ids(brain, source):
    assert brain.load(source([{"n": 1}, {"n": 1}])).added == 2
    assert list(contents(brain).values()) == [{"n": 1}, {"n": 1}]


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"k": 17}, {"id": "k"}, "17"),
        ({"k": 17.0}, {"id": "k"}, "17"),
        ({"k": "017"}, {"id": "k"}, "017"),
        ({"k": 17}, {"id": "k", "id_prefix": "user:"}, "user:17"),
    ],
)
def test_ids_are_built_from_columns(brain, source, row, options, expected):
    brain.load(source([row]), **options)
    assert found(brain) == [expected]


def test_columns_take_the_roles_they_are_given(brain, source):
    row = {"id": "a", "kind": "note", "body": "hello", "kept": 1, "left": 2}
    brain.load(source([row]), id="id", type_column="kind", text="body", columns=["kept"])
    entity = brain.get("a")
    assert (entity.type, entity.data, entity.metadata) == ("note", "hello", {"kept": 1})


def test_a_column_of_nulls_is_a_known_field(brain, source):
    brain.load(source([{"id": "a", "empty": None}]), id="id")
    assert found(brain, {"empty": 1}) == []


def test_a_known_id_is_merged_and_an_unchanged_row_writes_nothing(holding, source):
    brain = holding({"a": {"n": 1, "other": "kept"}, "b": {"n": 1}})
    batch = [{"id": "a", "n": 2}, {"id": "b", "n": 1}, {"id": "c", "n": 1}]
    assert tally(brain.load(source(batch), id="id")) == (1, 1, 0, 1)
    assert brain.get("a").metadata == {"n": 2, "other": "kept"}
    assert [brain.get(name).rev for name in "abc"] == [2, 1, 1]
    again = brain.load(source(batch), id="id")
    assert (tally(again), again.generation) == ((0, 0, 0, 3), 3)


def test_an_int_that_becomes_a_float_is_a_change(brain, source):
    brain.add(id="a", metadata={"n": 1})
    assert brain.load(source([{"id": "a", "n": 1.0}]), id="id").updated == 1


@pytest.mark.parametrize(("nulls", "expected"), [("clear", {"y": 3}), ("keep", {"x": 1, "y": 3})])
@pytest.mark.parametrize("null", [None, float("nan")])
def test_a_null_cell_drops_or_keeps_the_key(brain, source, null, nulls, expected):
    brain.add(id="a", metadata={"x": 1, "y": 2})
    brain.load(source([{"id": "a", "x": null, "y": 3}]), id="id", nulls=nulls)
    assert brain.get("a").metadata == expected


def test_a_key_that_a_dict_lacks_is_left_alone(brain):
    brain.add(id="a", metadata={"x": 1})
    brain.load([{"id": "a", "y": 2}, {"id": "b", "x": "text"}], id="id")
    assert contents(brain) == {"a": {"x": 1, "y": 2}, "b": {"x": "text"}}


def test_a_known_id_of_another_type_is_refused(brain, source):
    brain.add(id="b", type="order")
    with refused(brain, bl.ValidationRefusedError, "id_prefix"):
        brain.load(source(PEOPLE), id="id", type="person")


@pytest.mark.parametrize("column", ["id", "t"])
def test_a_null_id_or_time_is_refused_with_its_row(brain, source, column):
    batch = [{"id": f"e{number}", "t": day(1)} for number in range(900)]
    batch[776][column] = None
    with refused(brain, bl.ValidationRefusedError) as caught:
        brain.load(source(batch), id="id", time="t")
    assert "776" in str(caught.value) or "777" in str(caught.value)


@pytest.mark.parametrize("options", [{"columns": ["n"]}, {"time": "t"}], ids=["untimed", "timed"])
def test_rows_that_disagree_are_refused_unless_the_last_wins(brain, source, options):
    batch = [{"id": "a", "t": day(1), "n": n} for n in (2, 3, 1)]
    with refused(brain, bl.ValidationRefusedError, "duplicates"):
        brain.load(source(batch), id="id", **options)
    brain.load(source(batch), id="id", duplicates="last", **options)
    assert [version.entity.metadata for version in brain.history("a")] == [{"n": 1}]


def test_identical_rows_are_not_a_conflict(brain, source):
    assert tally(brain.load(source([PEOPLE[0]] * 2), id="id")) == (1, 0, 0, 1)


def test_a_source_that_fails_midway_leaves_nothing(brain):
    schema = pa.schema({"id": pa.int64()})

    def batches():
        yield pa.record_batch([pa.array(range(20_000))], schema=schema)
        raise OSError("the source went away")

    with pytest.raises((bl.BrainyError, OSError), match="went away"):
        brain.load(pa.RecordBatchReader.from_batches(schema, batches()), id="id")
    assert (brain.generation(), brain.count()) == (0, 0)


def test_a_snapshot_removes_what_it_lacks_of_its_own_types(place, source):
    brain = place(
        lambda b: b.load(source(PEOPLE), id="id", type="person"),
        lambda b: b.add(id="shop", type="place"),
        lambda b: b.relate("b", "shop"),
    )
    report = brain.load(source(PEOPLE[:1]), id="id", type="person", snapshot=True)
    assert (tally(report), report.generation) == ((0, 0, 1, 1), 4)
    assert found(brain) == ["a", "shop"]
    assert len(brain.related(node="shop")) == 0


def test_an_empty_snapshot_needs_consent(brain):
    brain.load(PEOPLE, id="id")
    nobody = pa.Table.from_pylist(PEOPLE).slice(0, 0)
    with refused(brain, bl.BrainyError, "allow_empty"):
        brain.load(nobody, id="id", snapshot=True)
    assert brain.load(nobody, id="id", snapshot=True, allow_empty=True).removed == 2


@pytest.mark.parametrize(
    "options",
    [
        {"snapshot": True},
        {"time": "t"},
        {"removed": "state"},
        {"id": "id", "time": "t", "snapshot": True},
        {"id": "id", "time": "t", "at": day(9)},
        {"id": "id", "time": "t", "nulls": "zero"},
        {"id": "id", "time": "t", "duplicates": "first"},
        {"id": "id", "time": "t", "timezone": "Mars/Olympus"},
        {"id": "id", "time": "when"},
        {"id": "key"},
    ],
    ids=str,
)
def test_options_that_make_no_sense_are_refused(brain, options):
    with refused(brain, bl.BadQueryParameterError):
        brain.load(pa.Table.from_pylist(CHANGES), **options)


def test_timed_rows_become_a_generation_per_instant(place, source):
    brain = place(lambda b: b.load(source(CHANGES), id="id", time="t"))
    assert [commit.timestamp for commit in brain.transaction_log()] == [day(3), day(2), day(1)]
    assert contents(brain.as_of(day(2))) == {"a": {"state": "new"}, "b": {"state": "new"}}
    entity = brain.get("a")
    assert (entity.rev, entity.created_at, entity.updated_at) == (2, day(1), day(3))


def test_a_timed_row_that_repeats_the_last_is_still_an_observation(brain, source):
    assert tally(brain.load(source(CHANGES), id="id", time="t")) == (2, 2, 0, 0)
    assert [version.timestamp for version in brain.history("b")] == [day(1), day(2)]


def test_running_a_timed_load_again_writes_nothing(place, source):
    brain = place(lambda b: b.load(source(CHANGES), id="id", time="t"))
    report = brain.load(source(CHANGES), id="id", time="t")
    assert (tally(report), report.generation) == ((0, 0, 0, 4), 3)
    grown = [*CHANGES, {"id": "b", "t": day(4), "state": "done"}]
    assert tally(brain.load(source(grown), id="id", time="t")) == (0, 1, 0, 4)


def test_times_within_a_millisecond_share_a_generation(brain, source):
    batch = [{"id": "a", "t": day(1) + timedelta(microseconds=n), "n": n} for n in (900, 100)]
    assert brain.load(source(batch), id="id", time="t").generation == 1
    (version,) = brain.history("a")
    assert (version.timestamp, version.entity.metadata) == (day(1), {"n": 900})


def test_a_removed_column_ends_an_entity_until_it_returns(brain, source):
    batch = [
        {"id": "a", "t": day(1), "gone": False, "n": 1},
        {"id": "a", "t": day(2), "gone": True, "n": None},
        {"id": "never", "t": day(3), "gone": True, "n": None},
        {"id": "a", "t": day(4), "gone": False, "n": 2},
    ]
    report = brain.load(source(batch), id="id", time="t", removed="gone")
    assert (tally(report), report.generation) == ((2, 0, 1, 1), 3)
    assert [version.change for version in brain.history("a")] == ["added", "removed", "added"]
    assert (brain.get("a").rev, brain.get("a").metadata) == (2, {"n": 2})


def test_late_rows_are_refused_with_their_count(brain, source):
    brain.load(source(CHANGES), id="id", time="t")
    batch = [{"id": "c", "t": day(number), "state": "new"} for number in (1, 2, 3, 4)]
    with refused(brain, bl.ValidationRefusedError) as caught:
        brain.load(source(batch), id="id", time="t")
    assert caught.value.late == 2
    assert brain.load(source(batch[2:]), id="id", time="t").generation == 5


def test_at_stamps_a_whole_load(brain, source):
    brain.load(source(PEOPLE), id="id", at="2025-03-05", meta={"file": "monday"})
    (commit,) = brain.transaction_log()
    assert (commit.timestamp, commit.meta) == (day(5), {"file": "monday"})
    with refused(brain, bl.ValidationRefusedError):
        brain.load(source([{"id": "c"}]), id="id", at=day(4))


def test_future_times_are_refused(brain, source):
    with refused(brain, bl.ValidationRefusedError):
        brain.load(source([{"id": "a", "t": START + timedelta(days=1)}]), id="id", time="t")


def test_timezone_applies_to_naive_times_in_any_column(brain):
    noon = datetime(2025, 7, 1, 12)
    frame = pd.DataFrame({"id": ["a"], "t": [noon], "due": [noon]})
    brain.load(frame, id="id", time="t", timezone="America/New_York")
    entity = brain.get("a")
    assert entity.created_at == entity.metadata["due"] == utc(2025, 7, 1, 16)


def test_a_time_that_a_clock_change_repeats_is_refused(brain, source):
    batch = source([{"id": "a", "t": datetime(2025, 11, 2, 1, 30)}])
    with refused(brain, bl.ValidationRefusedError):
        brain.load(batch, id="id", time="t", timezone="America/New_York")
