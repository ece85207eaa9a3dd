"""Walks of a changing graph, against recursive SQL in SQLite and in DuckDB."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import brainlake as bl
import wordnet
from answers import check_equal
from report import Row, duration, grid, table
from timing import medians

_NODES, _EDGES, _GENERATIONS = 200_000, 1_000_000, 1_000
_HUB = 1_000_000
_OPEN = 2**31 - 1
_START = 1_700_000_000_000

_Key = tuple[str, int]
_Wanted = Callable[[str], bool]


def _lives(rng: np.random.Generator, edges: pa.Table) -> pa.Table:
    """Give each edge a generation to begin in, and a third of them one to end in."""
    born = rng.integers(2, _GENERATIONS, len(edges))
    died = np.where(rng.random(len(edges)) < 1 / 3, rng.integers(born + 1, _GENERATIONS + 1), _OPEN)
    return edges.append_column("born", pa.array(born)).append_column("died", pa.array(died))


def _made_up(rng: np.random.Generator) -> tuple[list[str], pa.Table]:
    """Sources are drawn evenly, and targets so that some entities are far more popular."""
    names = pa.array(f"n-{number}" for number in range(_NODES))
    targets = (_NODES * rng.random(_EDGES) ** 1.5).astype(int)
    edges = pa.table(
        {
            "from_id": names.take(rng.integers(0, _NODES, _EDGES)),
            "type": pa.array(["knows", "owns", "cites"]).take(rng.integers(0, 3, _EDGES)),
            "to_id": names.take(targets),
        }
    )
    return names.to_pylist(), edges.group_by(edges.column_names, use_threads=False).aggregate([])


def _wordnet(_: np.random.Generator) -> tuple[list[str], pa.Table]:
    return wordnet.synsets()["id"].to_pylist(), wordnet.pointers()


def _fill(brain: bl.Brain, nodes: list[str], lives: pa.Table) -> None:
    brain.load(pa.table({"id": nodes}), id="id", at="2020-01-01")
    changes = (
        duckdb.connect()
        .sql(
            f"""SELECT from_id, type, to_id, epoch_ms({_START} + g) AS t, gone FROM (
            SELECT *, born AS g, false AS gone FROM lives
            UNION ALL SELECT *, died, true FROM lives WHERE died < {_OPEN})"""
        )
        .to_arrow_table()
    )
    brain.load_relations(
        changes, from_id="from_id", to_id="to_id", type_column="type", time="t", removed="gone"
    )
    check_equal("generations", brain.generation(), _GENERATIONS)


def _sql(depth: int) -> str:
    """The table lists each edge from both ends, so that one probe of its index is one hop."""
    alive = "born <= $2 AND died > $2"
    if depth == 1:
        return f"SELECT DISTINCT far FROM edges WHERE near = $1 AND far <> $1 AND {alive}"
    return f"""WITH RECURSIVE walk(id, hops) AS (
            SELECT CAST($1 AS TEXT), 0
            UNION SELECT far, hops + 1 FROM walk JOIN edges ON near = id
            WHERE hops < {depth} AND {alive})
        SELECT DISTINCT id FROM walk WHERE id <> $1"""


def _fill_peers(duck: duckdb.DuckDBPyConnection, lite: sqlite3.Connection, lives: pa.Table) -> None:
    duck.register("lives", lives)
    duck.execute(
        """CREATE TABLE edges AS SELECT near, far, type, side, born::INT AS born, died::INT AS died
        FROM (SELECT from_id AS near, to_id AS far, 0 AS side, * FROM lives
            UNION ALL SELECT to_id, from_id, 1, * FROM lives) ORDER BY near, side, type, far;
        CREATE INDEX by_near ON edges (near); CHECKPOINT"""
    )
    lite.executescript(
        """PRAGMA mmap_size = 2000000000; PRAGMA temp_store = MEMORY;
        PRAGMA locking_mode = EXCLUSIVE;
        CREATE TABLE edges (near TEXT, far TEXT, type TEXT, side INT, born INT, died INT,
            PRIMARY KEY (near, side, type, far, born)) WITHOUT ROWID"""
    )
    with lite:
        lite.executemany(
            "INSERT INTO edges VALUES (?,?,?,?,?,?)", duck.sql("FROM edges").fetchall()
        )


def _neighbours(
    brain: bl.Brain,
    duck: duckdb.DuckDBPyConnection,
    lite: sqlite3.Connection,
    work: str,
    depth: int,
    keys: list[_Key],
) -> Row:
    cursor, sql = lite.cursor(), _sql(depth)
    numbered = sql.replace("$", "?")

    def ours(key: _Key) -> list[str]:
        return brain.as_of(key[1]).neighbors(key[0], depth=depth)

    def in_sqlite(key: _Key) -> list[tuple[str]]:
        return cursor.execute(numbered, key).fetchall()

    def in_duckdb(key: _Key) -> list[tuple[str]]:
        return duck.execute(sql, key).fetchall()

    our_time, lite_time = medians((ours, in_sqlite), keys[::2], keys[1::2])
    # DuckDB takes so much longer that it gets only a sample.
    (duck_time,) = medians((in_duckdb,), keys[:8:2], keys[1:64:2])
    for key in keys[1:200:2]:
        for peer in (in_sqlite, in_duckdb) if key in keys[:8] else (in_sqlite,):
            check_equal(f"{work} of {key}", sorted(ours(key)), sorted(row[0] for row in peer(key)))
    (best, name), (worst, other) = sorted([(lite_time, "SQLite"), (duck_time, "DuckDB")])
    return Row(work, our_time, best, f"{name}; {other} {duration(worst)}", 2)


def _walks(folder: Path, wanted: _Wanted) -> Iterator[Row]:
    for name, make in (("a million edges", _made_up), ("WordNet", _wordnet)):
        works = {depth: f"`neighbors` at depth {depth}, as of g: {name}" for depth in (1, 2, 3)}
        if not (works := {depth: work for depth, work in works.items() if wanted(work)}):
            continue
        rng = np.random.default_rng(0)
        nodes, edges = make(rng)
        lives = _lives(rng, edges)
        with (
            bl.open(folder / name) as brain,
            duckdb.connect(folder / f"{name}.duckdb") as duck,
            closing(sqlite3.connect(folder / f"{name}.sqlite")) as lite,
        ):
            _fill(brain, nodes, lives)
            _fill_peers(duck, lite, lives)
            for depth, work in works.items():
                starts = rng.permutation(len(nodes))[: 40_000 // depth**2]
                moments = rng.integers(_GENERATIONS // 2, _GENERATIONS + 1, len(starts))
                keys = [(nodes[at], int(g)) for at, g in zip(starts, moments, strict=True)]
                yield _neighbours(brain, duck, lite, work, depth, keys)


def _hub(folder: Path) -> str:
    """Time, once each, what can be done with an entity that has very many relations."""
    leaves = pa.array(f"n-{number}" for number in range(_HUB))
    with bl.open(folder / "hub") as brain:
        brain.add(id="hub")
        brain.load(pa.table({"id": leaves}), id="id")
        edges = pa.table({"a": pa.repeat("hub", _HUB), "b": leaves})
        brain.load_relations(edges, from_id="a", to_id="b")

    def removed() -> int:
        brain.remove("hub")
        return brain.counts.relationships()

    calls: dict[str, tuple[Callable[[], int], int]] = {
        "`neighbors(limit=10)`, cold": (lambda: len(brain.neighbors("hub", limit=10)), 10),
        "`neighbors(limit=10)`, warm": (lambda: len(brain.neighbors("hub", limit=10)), 10),
        "`related(limit=10)`, cold": (lambda: len(brain.related(node="hub", limit=10)), 10),
        "`path` through it": (lambda: len(brain.path("n-7", "n-77777", direction="both") or ""), 3),
        "`neighbors`": (lambda: len(brain.neighbors("hub")), _HUB),
        "`related`": (lambda: len(brain.related(node="hub")), _HUB),
        "`count(connected=...)`": (lambda: brain.count(connected={"from": "hub"}), _HUB),
        "`remove`": (removed, 0),
    }
    lines = []
    with bl.open(folder / "hub") as brain:
        for work, (call, expected) in calls.items():
            began = time.perf_counter()
            check_equal(work, call(), expected)
            lines.append([work, duration(time.perf_counter() - began)])
    return grid([f"An entity with {_HUB:,} relations", "Time, once"], "lr", lines)


def measure(folder: Path, wanted: _Wanted) -> list[str]:
    """Return the parts of the report."""
    rows = list(_walks(folder, wanted))
    parts = [table(rows, targets=True)] if rows else []
    return parts + ([_hub(folder)] if wanted("An entity with very many relations") else [])
