"""Read-only SQL over states, versions and the two indexes."""

import json

import pyarrow as pa
import pytest

import brainlake as bl
from support import refused, rows, second


@pytest.fixture
def shop(place):
    return place(
        lambda b: b.add(id="a", type="order", metadata={"state": "new", "total": 10}),
        lambda b: b.add("rush", id="b", type="order", metadata={"state": "new", "total": 25}),
        lambda b: b.add(id="p", type="person", metadata={"Name": "P", "home": {"city": "Oslo"}}),
        lambda b: b.relate("p", "b", "placed"),
        lambda b: b.transact(
            [{"op": "update", "id": "a", "metadata": {"state": "paid"}}], meta={"by": "till"}
        ),
        lambda b: b.remove("a"),
        lambda b: b.add(id="a", type="order", metadata={"state": "again", "total": 1}),
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT count(*) FROM entities", [(3,)]),
        ("SELECT system.id FROM entities WHERE total > 5", [("b",)]),
        ('SELECT "system.id" FROM entities ORDER BY "system.id" DESC LIMIT 2', [("p",), ("b",)]),
        ("SELECT Name, home.city FROM entities WHERE system.type = 'person'", [("P", "Oslo")]),
        ("SELECT system.id FROM entities WHERE state IS NULL", [("p",)]),
        ("SELECT system.id FROM entities WHERE state <> 'new'", [("a",)]),
        ("SELECT state FROM entities WHERE state LIKE 'ag%'", [("again",)]),
        ("SELECT system.text FROM entities WHERE system.id = 'b'", [("rush",)]),
        (
            "SELECT system.type, count(*), sum(total) FROM entities GROUP BY 1 ORDER BY 1",
            [("order", 2, 26), ("person", 1, None)],
        ),
        (
            "SELECT state, count(*) FROM entities GROUP BY state ORDER BY state NULLS LAST",
            [("again", 1), ("new", 1), (None, 1)],
        ),
        (
            "SELECT system.sourceId, system.verb, system.targetId FROM relations",
            [("p", "placed", "b")],
        ),
        (
            'SELECT total FROM relations r JOIN entities e ON e."system.id" = r."system.targetId"',
            [(25,)],
        ),
        ("SELECT system.generation, system.change FROM relation_versions", [(4, "added")]),
        ("SELECT generation FROM touches WHERE id = 'a' ORDER BY 1", [(1,), (5,), (6,), (7,)]),
        (
            "SELECT kind, count(*) FROM touches GROUP BY kind ORDER BY kind",
            [("entity", 6), ("relation", 1)],
        ),
    ],
)
def test_a_query_answers(shop, query, expected):
    assert rows(shop.sql(query)) == expected


def test_versions_carry_their_spans(shop):
    table = shop.sql(
        "SELECT system.generation, system.untilGeneration, system.validFrom, system.validTo,"
        " system.change, system.rev, system.type, state"
        " FROM entity_versions WHERE system.id = 'a' ORDER BY system.generation"
    )
    assert rows(table) == [
        (1, 5, second(1), second(5), "added", 1, "order", "new"),
        (5, 6, second(5), second(6), "updated", 2, "order", "paid"),
        (6, 7, second(6), second(7), "removed", 2, "order", None),
        (7, None, second(7), None, "added", 3, "order", "again"),
    ]


def test_commits_hold_stamps_and_meta(shop):
    commits = rows(shop.sql('SELECT generation, "timestamp", meta FROM commits ORDER BY 1'))
    assert [commit[:2] for commit in commits] == [(n, second(n)) for n in range(1, 8)]
    assert {n: json.loads(meta) for n, _, meta in commits if meta} == {5: {"by": "till"}}


def test_every_table_of_a_view_stops_at_its_generation(shop):
    view = shop.as_of(2)
    assert rows(view.sql("SELECT sum(total) FROM entities")) == [(35,)]
    assert rows(view.sql("SELECT count(*) FROM relations")) == [(0,)]
    assert rows(view.sql("SELECT max(generation) FROM commits")) == [(2,)]
    assert rows(view.sql("SELECT max(generation) FROM touches")) == [(2,)]
    ends = "SELECT count(*), count(system.untilGeneration), count(system.validTo)"
    assert rows(view.sql(f"{ends} FROM entity_versions")) == [(2, 0, 0)]


def test_the_same_text_sees_new_rows_and_fields(brain):
    brain.add(id="a")
    assert len(brain.sql("SELECT * FROM entities")) == 1
    brain.add(id="b", metadata={"fresh": 1})
    assert set(brain.sql("SELECT * FROM entities").to_arrow()["fresh"].to_pylist()) == {None, 1}


@pytest.mark.parametrize(
    "table",
    ["entities", "relations", "entity_versions", "relation_versions", "commits", "touches"],
)
def test_the_tables_of_a_new_brain_are_empty(brain, table):
    assert len(brain.sql(f"SELECT * FROM {table}")) == 0


def test_parameters_go_by_position_or_name(shop):
    query = "SELECT system.id FROM entities WHERE state = {} AND total > {}"
    assert rows(shop.sql(query.format("$1", "$2"), ["new", 5])) == [("b",)]
    assert rows(shop.sql(query.format("$s", "$n"), {"s": "new", "n": 5})) == [("b",)]
    assert rows(shop.sql(query.format("$1", "$2"), ["it's new", 5])) == []


def test_outside_tables_join_for_one_query(shop):
    labels = pa.table({"code": ["new"], "label": ["Fresh"]})
    query = "SELECT label, total FROM entities JOIN labels ON state = code"
    assert rows(shop.sql(query, tables={"labels": labels})) == [("Fresh", 25)]
    with refused(shop, bl.SqlError, "labels"):
        shop.sql(query)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO entities (n) VALUES (2)",
        "UPDATE entities SET n = 2",
        "DELETE FROM entities",
        "DROP TABLE entities",
        "CREATE TABLE copied AS SELECT 1",
        "CREATE VIEW copied AS SELECT 1",
        "SELECT 1 INTO copied",
        "CREATE EXTERNAL TABLE copied (n INT) STORED AS PARQUET LOCATION '{file}'",
        "COPY (SELECT 1) TO '{file}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "SET datafusion.execution.batch_size = 1",
        "SELECT 1; DELETE FROM entities",
    ],
)
def test_sql_cannot_write(brain, tmp_path, statement):
    brain.add(metadata={"n": 1})
    file = tmp_path / "out.parquet"
    with refused(brain, bl.SqlError):
        brain.sql(statement.format(file=file))
    assert not file.exists()
    assert rows(brain.sql("SELECT n FROM entities")) == [(1,)]


@pytest.mark.parametrize(
    "query",
    ["", "SELEC 1", "SELECT * FROM nowhere", "SELECT nothing FROM entities", "SELECT 1 / 0"],
)
def test_a_wrong_query_is_an_sql_error(brain, query):
    brain.add()
    with refused(brain, bl.SqlError):
        brain.sql(query)


@pytest.mark.parametrize("expression", ["n + 1", "-2 - n", "n * 2", "9223372036854775807 + 1"])
def test_ints_that_overflow_are_refused_and_never_wrap(brain, expression):
    brain.add(metadata={"n": 2**63 - 1})
    with pytest.raises(bl.SqlError, match="verflow"):
        brain.sql(f"SELECT {expression} FROM entities")
    assert brain.sql("SELECT n - 1 AS m FROM entities").to_pylist() == [{"m": 2**63 - 2}]


@pytest.mark.parametrize(
    "test", ["x = 0", "x >= 0.0", "x IN (0, 5)", "x BETWEEN 0 AND 1", "x = y", "NOT x < 0"]
)
def test_zero_has_no_sign(brain, test):
    brain.add(metadata={"x": -0.0, "y": 0.0})
    assert brain.sql(f"SELECT count(*) AS n FROM entities WHERE {test}").to_pylist() == [{"n": 1}]


@pytest.mark.parametrize("prefix", ["EXPLAIN", "EXPLAIN ANALYZE"])
def test_explain_shows_the_grouping_inside_the_scan(brain, prefix):
    brain.add(metadata={"x": "a"})
    plan = brain.sql(f"{prefix} SELECT x, count(*) FROM entities GROUP BY x").to_pylist()
    assert "group_by=[x" in plan[-1]["plan"]
    assert ("pages_read=1" in plan[-1]["plan"]) == (prefix == "EXPLAIN ANALYZE")


@pytest.mark.parametrize(
    "text",
    [
        "SELECT " + "1 + " * 100_000 + "1",
        "SELECT 1 FROM " + ", ".join(f"entities e{n}" for n in range(3000)),
        " UNION ALL ".join(["SELECT 1, 2"] * 5000),
    ],
    ids=["operators", "tables", "unions"],
)
def test_a_statement_too_long_to_plan_is_refused(brain, text):
    with pytest.raises(bl.LimitExceededError):
        brain.sql(text)


def test_a_query_runs_on_generations_from_before_its_fields(brain):
    brain.add(id="a")
    brain.add(id="b", metadata={"late": 1, "home": {"city": "Oslo"}})
    query = "SELECT count(*) AS n, sum(late) AS late, max(e.home.city) AS city FROM entities e"
    answers = [brain.as_of(generation).sql(query).to_pylist() for generation in range(3)]
    assert [tuple(row.values()) for (row,) in answers] == [
        (0, None, None),
        (1, None, None),
        (2, 1, "Oslo"),
    ]
    assert "late" not in brain.as_of(1).sql("SELECT * FROM entities").to_arrow().column_names
