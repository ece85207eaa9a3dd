"""Late rows, loads of relations and `revert`, against DuckDB doing the same to a version table."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import brainlake as bl
import flights
from answers import check_equal
from report import Row, table

_NODES, _EDGES = 200_000, 1_000_000
_RUNS = 3
_VERSIONS = """
    CREATE OR REPLACE TABLE versions AS
    SELECT *, lead(born) OVER (PARTITION BY id ORDER BY born) AS died
    FROM (SELECT *, dense_rank() OVER (ORDER BY time) AS born FROM ({rows})) ORDER BY born;
    CREATE INDEX by_id ON versions (id)
"""

_Wanted = Callable[[str], bool]
_Ours = Callable[[bl.Brain], object]


def _race(
    work: str,
    folder: Path,
    ours: tuple[_Ours, _Ours],
    theirs: tuple[str, str],
    check: tuple[str, str],
    **given: pa.Table,
) -> Row:
    """Time the second step of each side, with its close, on a fresh copy of what the first made.

    `check` is SQL for each side that must give the same rows, and `given` has DuckDB's inputs.
    """

    def peer(path: Path, sql: str) -> list[tuple[object, ...]]:
        with duckdb.connect(path / "peer.duckdb") as connection:
            for name, rows in given.items():
                connection.register(name, pa.Table.from_batches(rows.to_batches(122_880)))
            return connection.execute(sql).fetchall()

    def brain(path: Path, step: _Ours) -> object:
        with bl.open(path / "brain") as opened:
            return step(opened)

    before, after = folder / "before", folder / "after"
    before.mkdir()
    brain(before, ours[0])
    peer(before, theirs[0])
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(_RUNS):
        shutil.rmtree(after, ignore_errors=True)
        shutil.copytree(before, after)
        sides: list[Callable[[], object]] = [
            partial(brain, after, ours[1]),
            partial(peer, after, theirs[1]),
        ]
        for side, samples in zip(sides, seconds, strict=True):
            began = time.perf_counter()
            side()
            samples.append(time.perf_counter() - began)
    answer = brain(after, lambda b: [tuple(row.values()) for row in b.sql(check[0]).to_pylist()])
    check_equal(work, answer, peer(after, check[1]))
    shutil.rmtree(before)
    shutil.rmtree(after)
    return Row(work, median(seconds[0]), median(seconds[1]), "DuckDB", 2)


def _load_flights(rows: pa.Table, brain: bl.Brain) -> object:
    return brain.load(rows, id="id", type="flight", time="time", late="rewrite")


def _rewrites(folder: Path, wanted: _Wanted) -> Iterator[Row]:
    """DuckDB numbers its table afresh, and so does not keep what was known before."""
    changes = flights.changes()
    both = "SELECT * EXCLUDE (born, died) FROM versions UNION ALL FROM late"
    by_status = "SELECT status, count(*), count({}) FROM {} GROUP BY 1 ORDER BY 1"
    for day in ("2013-01-02", "2013-12-24"):
        if wanted(work := f"Rewrite the year's flights with those of {day}"):
            is_late = pc.starts_with(changes["id"], day)
            early, late = changes.filter(pc.invert(is_late)), changes.filter(is_late)
            yield _race(
                work,
                folder,
                (partial(_load_flights, early), partial(_load_flights, late)),
                (_VERSIONS.format(rows="FROM early"), _VERSIONS.format(rows=both)),
                early=early,
                late=late,
                check=(
                    by_status.format("system.validTo", "entity_versions"),
                    by_status.format("died", "versions"),
                ),
            )


def _relations(folder: Path, wanted: _Wanted) -> Iterator[Row]:
    """One end in a hundred is missing. DuckDB gets an index by id and by each end, as we do."""
    if not wanted(work := "`load_relations` of 1,000,000 rows"):
        return
    rng = np.random.default_rng(0)
    names = pa.array(f"n-{number}" for number in range(_NODES + _NODES // 100))
    pairs = rng.choice(_NODES * len(names), _EDGES, replace=False)
    nodes = pa.table({"id": names[:_NODES]})
    edges = pa.table(
        {"a": names.take(pairs % _NODES), "b": names.take(pairs // _NODES), "x": rng.random(_EDGES)}
    )
    yield _race(
        work,
        folder,
        (
            lambda brain: brain.load(nodes, id="id"),
            lambda brain: brain.load_relations(edges, from_id="a", to_id="b", missing="skip"),
        ),
        (
            "CREATE TABLE entities AS FROM nodes",
            """CREATE TABLE relations AS
            SELECT uuidv7() AS id, *, 2 AS born, NULL::INT AS died FROM edges
            WHERE a IN (FROM entities) AND b IN (FROM entities);
            CREATE INDEX by_id ON relations (id);
            CREATE INDEX by_source ON relations (a);
            CREATE INDEX by_target ON relations (b)""",
        ),
        nodes=nodes,
        edges=edges,
        check=("SELECT count(*), max(x) FROM relations",) * 2,
    )


def _load_each(sources: tuple[pa.Table, ...], brain: bl.Brain) -> None:
    for source in sources:
        brain.load(source, id="id")


def _reverts(folder: Path, wanted: _Wanted) -> Iterator[Row]:
    """Undo a load that changed some of 2,000,000 entities."""
    numbers = np.arange(2_000_000)
    first = pa.table({"id": pa.array(numbers).cast(pa.string()), "n": numbers})
    for count in (3, len(numbers)):
        if not wanted(work := f"`revert` of {count:,} ids in 2,000,000"):
            continue
        wrong = first.set_column(1, "n", pa.array(-1 - numbers)).slice(0, count)
        yield _race(
            work,
            folder,
            (
                partial(_load_each, (first, wrong)),
                lambda brain: brain.revert(1),
            ),
            (
                """CREATE TABLE versions AS
                SELECT *, 1 AS born, CASE WHEN id IN (SELECT id FROM wrong) THEN 2 END AS died
                FROM first UNION ALL SELECT *, 2, NULL FROM wrong;
                CREATE INDEX by_id ON versions (id)""",
                """BEGIN;
                UPDATE versions SET died = 3 WHERE born = 2;
                INSERT INTO versions SELECT id, n, 3, NULL FROM versions WHERE died = 2;
                COMMIT""",
            ),
            first=first,
            wrong=wrong,
            check=(
                "SELECT count(*), sum(n) FROM entities",
                "SELECT count(*), sum(n) FROM versions WHERE died IS NULL",
            ),
        )


def measure(folder: Path, wanted: _Wanted) -> list[str]:
    """Return the parts of this section of the report."""
    rows = [row for part in (_rewrites, _relations, _reverts) for row in part(folder, wanted)]
    return [table(rows, targets=False)] if rows else []
