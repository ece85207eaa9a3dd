"""SQL from Python: parameters, outside tables, streams and memory.

What queries mean is tested by the sqllogictest files in `engine/brain/tests/sql`.
"""

import gc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import brainlake as bl
from support import day, refused, rows, second

MIB = 2**20


@pytest.fixture
def shop(path, clock):
    with bl.open(path, clock=clock) as brain:
        for total in (10, 20, 30):
            clock.advance(seconds=1)
            brain.add(type="sale", metadata={"total": total, "on": day(total // 10)})
        brain.tag("two", 2)
        yield brain


def test_parameters_take_python_values(shop):
    assert rows(shop.sql('SELECT total FROM sale WHERE "on" = $1', (day(2),))) == [(20,)]
    assert rows(shop.sql("SELECT count(*) FROM sale WHERE total > $n", {"n": np.int64(10)})) == [
        (2,)
    ]
    for point in (2, "two", bl.Tag("two"), shop.as_of(2)):
        assert rows(shop.sql("SELECT sum(total) FROM sale VERSION AS OF $1", [point])) == [(30,)]
    by_time = "SELECT sum(total) FROM sale FOR SYSTEM_TIME AS OF $at"
    assert rows(shop.sql(by_time, {"at": second(2)})) == [(30,)]
    with refused(shop, bl.BadQueryParameterError):
        shop.sql(by_time, {"at": second(2).replace(tzinfo=None)})


def test_a_what_if_has_its_own_past(shop):
    view = shop.as_of(1).with_([{"op": "add", "id": "x", "type": "idea", "metadata": {"total": 5}}])
    query = """SELECT (SELECT sum(total) FROM entities), (SELECT total FROM history('x')),
        (SELECT total FROM idea), (SELECT sum(total) FROM entities VERSION AS OF 1)"""
    assert rows(view.sql(query)) == [(15, 5, 5, 10)]


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame, pl.DataFrame])
def test_outside_tables_join_for_one_query(shop, frame):
    labels = frame({"amount": [20], "label.en": ["twenty"]})
    query = "SELECT label.en FROM sale JOIN labels ON total = amount"
    assert rows(shop.sql(query, tables={"labels": labels})) == [("twenty",)]
    with refused(shop, bl.SqlError, "labels"):
        shop.sql(query)


@pytest.mark.parametrize("tables", [{"Entities": pa.table({})}, {"t": 3}, {3: pa.table({})}, [1]])
def test_outside_tables_are_named_arrow_data(shop, tables):
    with refused(shop, bl.BadQueryParameterError):
        shop.sql("SELECT 1", tables=tables)


def test_the_same_text_sees_new_rows_and_fields(brain):
    brain.add(id="a")
    assert len(brain.sql("SELECT * FROM entities")) == 1
    brain.add(id="b", metadata={"fresh": 1})
    assert set(brain.sql("SELECT * FROM entities").to_arrow()["fresh"].to_pylist()) == {None, 1}
    for past in (
        brain.as_of(1).sql("FROM thing"),
        brain.sql("SELECT * FROM thing VERSION AS OF 1"),
    ):
        assert "fresh" not in past.to_arrow().column_names


@pytest.mark.parametrize(
    "text",
    [
        "SELECT " + "1 + " * 100_000 + "1",
        "SELECT 1 FROM " + ", ".join(f"entities e{n}" for n in range(3000)),
        " UNION ALL ".join(["SELECT 1, 2"] * 5000),
    ],
    ids=["operators", "tables", "unions"],
)
def test_a_statement_too_long_to_plan_is_refused(shop, text):
    with pytest.raises(bl.LimitExceededError):
        shop.sql(text)


def numbers(count, start=0):
    return pa.table({"n": np.arange(start, start + count)})


def test_a_limit_reads_only_what_it_needs(open_brain):
    brain = open_brain()
    brain.load(numbers(100_000), id="n", columns=["n"])
    plan = brain.sql("EXPLAIN ANALYZE SELECT n FROM thing VERSION AS OF 1 LIMIT 5").to_pylist()
    assert "pages_read=1," in plan[-1]["plan"].replace("]", ",")
    brain.close()
    spent = []
    for clause in ("LIMIT 5", ""):
        cold = open_brain()
        cold.sql(f"SELECT system.id FROM thing {clause}")
        spent.append(cold.io_stats()["bytes_read"])
    assert spent[0] < spent[1] / 3


def test_a_stream_works_out_only_the_batches_that_are_read(shop):
    reader = shop.sql_batches("SELECT value AS n FROM range($1)", [10**15])
    assert isinstance(reader, pa.RecordBatchReader)
    assert reader.schema.names == ["n"]
    assert reader.read_next_batch()["n"][0].as_py() == 0
    assert shop.sql_batches("SELECT total FROM sale WHERE total < 0").read_all().shape == (0, 1)


def test_a_stream_raises_typed_errors_and_never_ends_short(shop):
    with pytest.raises(bl.SqlError):
        shop.sql_batches("SELECT nothing FROM sale")
    reader = shop.sql_batches("SELECT 1 / (value - 100000) FROM range(200000)")
    for _ in range(2):
        with pytest.raises(bl.SqlError, match="zero"):
            reader.read_all()
    reader = shop.sql_batches("SELECT * FROM range(200000)")
    reader.read_next_batch()
    shop.close()
    with pytest.raises(bl.ClosedError):
        reader.read_all()


def start_streaming(brain):
    brain.load(numbers(80_000), id="n", columns=["n"])
    reader = brain.sql_batches("SELECT n FROM thing")
    return reader, reader.read_next_batch()


def replace_files(brain):
    brain.remove("7")
    brain.compact()
    brain.cleanup()


def test_a_stream_keeps_its_generation_and_its_files(home):
    brain = home.open(grace=0, memory_limit=400 * MIB)
    reader, first = start_streaming(brain)
    before = home.tables()
    replace_files(brain)
    assert brain.compact_history(brain.generation()) == 1
    assert before - set(brain.files())
    streamed = pa.Table.from_batches([first, *reader])
    assert np.array_equal(np.sort(streamed["n"]), np.arange(80_000))
    assert brain.compact_history(brain.generation()) == 2
    brain.cleanup()
    assert home.tables() == set(brain.files())


def test_a_stream_outlasts_another_writers_cleanup_or_says_that_it_did_not(home):
    reader, first = start_streaming(home.open(memory_limit=1))
    replace_files(home.open(grace=0))
    if home.on_s3:
        with pytest.raises(bl.StorageError, match="longer grace") as caught:
            reader.read_all()
        assert caught.value.retryable
    else:
        assert len(first) + len(reader.read_all()) == 80_000


def test_a_dropped_stream_lets_go_of_its_generation(shop):
    reader = shop.sql_batches("SELECT * FROM sale VERSION AS OF 1")
    assert shop.compact_history(3) == 1
    del reader
    gc.collect()
    assert shop.compact_history(3) == 2


WIDE = "(SELECT n, repeat(n::text, 1000) AS pad FROM thing)"
LAGGED = f"SELECT n, lag(pad) OVER (ORDER BY -n) AS p FROM {WIDE}"


@pytest.fixture(scope="module")
def cramped():
    """Its queries may use 64 MiB, and `WIDE` has 145 MB."""
    with bl.open("memory://", memory_limit=MIB) as brain:
        brain.load(numbers(30_000))
        yield brain


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            f"SELECT max(n), count(*) FROM ({LAGGED}) WHERE p <> ''",
            (29_998, 29_999),
        ),
        (
            f"SELECT count(*), max(c) FROM (SELECT count(*) AS c FROM {WIDE} GROUP BY pad)",
            (30_000, 1),
        ),
        (
            f"SELECT count(*), sum(b.n) FROM {WIDE} a JOIN {WIDE} b ON a.pad = b.pad",
            (30_000, 449_985_000),
        ),
    ],
    ids=["sort", "group", "join"],
)
def test_work_larger_than_memory_spills(cramped, query, expected):
    assert rows(cramped.sql(query)) == [expected]


def test_work_that_cannot_spill_is_refused(cramped):
    with pytest.raises(bl.LimitExceededError, match="memory_limit"):
        cramped.sql(f"SELECT cardinality(array_agg(pad)) FROM {WIDE}")
    assert rows(cramped.sql("SELECT count(*) FROM thing")) == [(30_000,)]


def test_duckdb_and_polars_query_answers_directly(shop):
    shop.add(metadata={"total": 1, "mixed": 1})
    shop.add(metadata={"total": 2, "mixed": "one"})
    for answer in (shop.find(), shop.sql("FROM entities"), shop.sql_batches("FROM entities")):
        assert duckdb.sql("SELECT sum(total), count(mixed) FROM answer").fetchall() == [(63, 2)], (
            answer
        )
    for answer in (shop.find(), shop.sql("FROM entities"), shop.sql_batches("FROM entities")):
        assert pl.DataFrame(answer)["total"].sum() == 63
    changes = shop.diff(0, 2)
    assert duckdb.sql("SELECT count(*) FROM changes a, changes b").fetchall() == [
        (len(changes) ** 2,)
    ]
