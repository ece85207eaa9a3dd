"""Answers on a brain of many pages and layers, checked against a version table in DuckDB.

The model test covers the laws on a few rows. This covers what only size reaches: clusters, page
pruning, ends across layers, dense grouping, the top-k cut, and loads that spill.
"""

import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl

ROWS = 150_000
IDS = 30_000
START = 1_600_000_000_000
FIELDS = "colour, owner, price, size, note"


def changes(seed):
    rng = np.random.default_rng(seed)

    def gappy(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.1)

    # Consecutive rows have different ids, so no generation holds one twice.
    numbers = (rng.integers(IDS // 10, size=ROWS) * 10 + np.arange(ROWS) % 10).tolist()
    return pa.table(
        {
            "id": [f"item-{number}" for number in numbers],
            "time": pa.array(START + np.arange(ROWS) // 10, pa.timestamp("ms", "UTC")),
            "gone": rng.random(ROWS) < 0.08,
            "colour": gappy(rng.choice(["red", "green", "blue"], ROWS)),
            "owner": gappy([f"owner-{number}" for number in rng.integers(5000, size=ROWS)]),
            "price": gappy(rng.integers(-400, 400, size=ROWS) / 4),
            "size": gappy(np.arange(ROWS) // 50),
            "note": gappy([f"{number:040x}" for number in rng.integers(2**62, size=ROWS)]),
        }
    )


def write_each(brain, clock, table):
    for start in range(0, len(table), 10):
        rows = table.slice(start, 10).to_pylist()
        clock[0] = round(rows[0]["time"].timestamp() * 1000)
        ops = []
        for row in rows:
            ops.append({"op": "remove", "id": row["id"]})
            if not row["gone"]:
                given = {name: row[name] for name in FIELDS.split(", ") if row[name] is not None}
                ops.append({"op": "add", "id": row["id"], "metadata": given})
        brain.transact(ops)


@pytest.fixture(scope="module", params=["layers", "compacted", "spilled"])
def pair(request, tmp_path_factory):
    table, clock = changes(7), [START + ROWS]
    path = tmp_path_factory.mktemp("many") / "brain"
    limit = 24_000_000 if request.param == "spilled" else None
    cuts = [0, 140_000] if limit else [0, 100_000, 130_000, 140_000]
    with bl.open(path, clock=lambda: clock[0], durability="window", memory_limit=limit) as brain:
        for start, end in zip(cuts, [*cuts[1:], ROWS - 2500], strict=True):
            brain.load(table.slice(start, end - start), id="id", time="time", removed="gone")
        assert len(brain.files()) >= 8
        write_each(brain, clock, table.slice(ROWS - 2500))
        if request.param == "compacted":
            brain.compact()
        peer = duckdb.connect()
        peer.register("changes", table)
        peer.execute(
            f"""CREATE TABLE versions AS
            WITH written AS (
                SELECT * FROM changes
                QUALIFY NOT (gone AND lag(gone, 1, true) OVER (PARTITION BY id ORDER BY time))
            ), numbered AS (SELECT *, dense_rank() OVER (ORDER BY time) AS born FROM written)
            SELECT id, gone, born, lead(born) OVER (PARTITION BY id ORDER BY born) AS died, {FIELDS}
            FROM numbered"""
        )
        yield brain, peer


def state(generation):
    return (
        f"(SELECT id, {FIELDS} FROM versions WHERE NOT gone AND born <= {generation} "
        f"AND (died IS NULL OR died > {generation}))"
    )


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.to_arrow().columns), strict=True))


def generations(brain, seed):
    newest = brain.generation()
    return [newest, newest - 100, *random.Random(seed).sample(range(1, newest), 3)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT colour, count(*), sum(price), min(size), max(owner) FROM {t} GROUP BY 1 ORDER BY 1",
        "SELECT owner, colour, count(price), min(price) FROM {t} GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT size % 7, sum(size), count(DISTINCT colour) FROM {t} GROUP BY 1 ORDER BY 1",
        "SELECT count(*), max(note) FROM {t} WHERE owner LIKE '%7' OR colour IS NULL",
        "SELECT count(*), sum(price) FROM {t} WHERE size BETWEEN 900 AND 1100 AND price < 0",
        "SELECT {id}, note FROM {t} WHERE colour <> 'red' ORDER BY price DESC, 1 LIMIT 300",
        "SELECT {id} FROM {t} ORDER BY owner NULLS FIRST, 1 LIMIT 20 OFFSET 5",
        "SELECT {id}, price FROM {t} WHERE {id} IN ('item-7', 'item-29999', 'nobody') ORDER BY 1",
        "SELECT count(*) FROM {t} WHERE price > (SELECT max(price) - 1 FROM {t})",
    ],
)
def test_sql_agrees(pair, query):
    brain, peer = pair
    for generation in generations(brain, query):
        ours = brain.as_of(generation).sql(query.format(t="entities", id="system.id"))
        assert rows(ours) == peer.sql(query.format(t=state(generation), id="id")).fetchall()


def test_find_and_its_cursor_agree(pair):
    brain, peer = pair
    arguments = {"where": {"colour": {"ne": "red"}}, "order_by": "price", "fields": ["note"]}
    for generation in generations(brain, 1)[::2]:
        expected = peer.sql(
            f"SELECT id, note FROM {state(generation)} "
            "WHERE colour IS DISTINCT FROM 'red' ORDER BY price, id"
        ).fetchall()
        view, paged, cursor = brain.as_of(generation), [], None
        while (page := view.find(**arguments, limit=4000, cursor=cursor)).cursor:
            paged, cursor = paged + rows(page), page.cursor
        assert paged + rows(page) == expected
        assert view.count(where=arguments["where"]) == len(expected)


def test_diff_agrees(pair):
    brain, peer = pair
    newest = brain.generation()
    for a, b in [(2000, 2600), (9000, 13_500), (newest - 400, newest), (50, newest - 3)]:
        expected = peer.sql(
            f"""SELECT coalesce(a.id, b.id),
                CASE WHEN a.id IS NULL THEN 'added' WHEN b.id IS NULL THEN 'removed'
                ELSE 'modified' END
            FROM {state(a)} a FULL JOIN {state(b)} b ON a.id = b.id
            WHERE a IS DISTINCT FROM b ORDER BY 1"""
        ).fetchall()
        assert [(id, change) for id, _, change in rows(brain.diff(a, b))] == expected


def test_spans_agree(pair):
    brain, peer = pair
    ours = brain.sql(
        "SELECT system.id, system.generation, system.untilGeneration, system.change = 'removed' "
        "FROM entity_versions WHERE system.generation % 9 = 0 ORDER BY 1, 2"
    )
    query = "SELECT id, born, died, gone FROM versions WHERE born % 9 = 0 ORDER BY 1, 2"
    assert rows(ours) == peer.sql(query).fetchall()
    assert brain.count() == peer.sql(f"SELECT count(*) FROM {state(10**9)}").fetchall()[0][0]


def test_look_ups_agree_however_often_a_page_is_read(pair):
    brain, peer = pair
    names = FIELDS.split(", ")
    for id in [f"item-{number}" for number in range(0, IDS, 97)]:
        versions = peer.execute(
            f"SELECT born, gone, {FIELDS} FROM versions WHERE id = ? ORDER BY born", [id]
        )
        expected = [
            (
                born,
                None
                if gone
                else {k: v for k, v in zip(names, values, strict=True) if v is not None},
            )
            for born, gone, *values in versions.fetchall()
        ]
        history = brain.history(id)
        assert [(v.generation, v.entity and v.entity.metadata) for v in history] == expected


def test_a_batch_of_ids_in_any_order(pair):
    brain, peer = pair
    every = sorted(f"item-{number}" for number in range(IDS + 10))
    for generation in generations(brain, 5)[1:3]:
        notes = dict(peer.execute(f"SELECT id, note FROM {state(generation)}").fetchall())
        for ids in [every[:9000], every[:-3000:-1], random.Random(5).sample(every, 500)]:
            found = brain.as_of(generation).batch_get(ids)
            assert [(id, entity.metadata.get("note")) for id, entity in found.items()] == [
                (id, notes[id]) for id in ids if id in notes
            ]
