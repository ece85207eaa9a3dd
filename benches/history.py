"""Questions that range over history, against DuckDB on the same version table."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import peers
from answers import check_tables
from report import Row, duration
from stores import Stores
from timing import medians

_POINTS = 100
_JOINED_ROWS = 1_000_000

Ask = Callable[[int], pa.Table]


def _row(work: str, ours: Ask, theirs: Ask, calls: int, keys: Sequence[int] = ()) -> Row:
    """Time `calls` variations of a question. With `keys`, the peer's rows are in no order."""
    our_time, their_time = medians((ours, theirs), [0], range(1, calls + 1))
    answers = [ask(calls + 1) for ask in (ours, theirs)]
    if keys:
        answers = [
            table.sort_by([(table.column_names[at], "ascending") for at in keys])
            for table in answers
        ]
    check_tables(work, answers[0], answers[1], ordered=True)
    return Row(work, our_time, their_time, "DuckDB", 2)


def timeline(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Time a count, then a sum, by status at 100 generations spread over history."""
    for name, measure in (("count", None), ("sum", stores.workload.roles.measure)):
        if wanted(work := f"`timeline` of {_POINTS} points, {name} by status"):
            yield _timeline(stores, work, measure)


def _timeline(stores: Stores, work: str, measure: str | None) -> Row:
    step = stores.newest // _POINTS
    metrics = {"value": {"op": "sum", "field": measure}} if measure else None

    def points(shift: int) -> list[int]:
        return [step * (point + 1) - shift % step for point in range(_POINTS)]

    def ours(shift: int) -> pa.Table:
        answer = stores.brain.timeline(points=points(shift), group_by="status", metrics=metrics)
        table = answer.to_arrow().drop_columns("system.time")
        return table.set_column(2, "value", pc.fill_null(table.column(2), 0))

    def theirs(shift: int) -> pa.Table:
        # An even grid lets the peer find a version's points by division, with no join.
        first, value = points(shift)[0], measure or "1"
        point = f"greatest(0, ({{}} + {step - 1 - first}) // {step})"
        return stores.duckdb.sql(
            f"""WITH lives AS MATERIALIZED (
                SELECT status, {point.format("born")} AS came,
                    {point.format("least(died, 2000000000)")} AS went, sum({value}) AS value
                FROM versions GROUP BY ALL
            ), changes AS (
                SELECT status, point, sum(value) AS change FROM (
                    SELECT status, came AS point, value FROM lives
                    UNION ALL SELECT status, went, -value FROM lives
                ) GROUP BY ALL
            )
            SELECT {first} + point * {step} AS generation, status,
                sum(coalesce(change, 0)) OVER (PARTITION BY status ORDER BY point)
            FROM range({_POINTS}) AS grid(point)
            CROSS JOIN (SELECT DISTINCT status FROM lives WHERE came < least(went, {_POINTS}))
            LEFT JOIN changes USING (status, point)
            ORDER BY generation, status"""
        ).to_arrow_table()

    return _row(work, ours, theirs, calls=16)


def lookup(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Time the point-in-time join of random ids and times, with two fields."""
    if not wanted(work := f"Point-in-time join of {_JOINED_ROWS:,} rows"):
        return
    duckdb, measure = stores.duckdb, stores.workload.roles.measure
    ids = duckdb.sql("SELECT DISTINCT id FROM versions ORDER BY id").to_arrow_table()["id"]
    # The peer joins on its own generations, and so is spared the step from a time to one.
    # An instant means the newest of the generations that share it.
    newest = "SELECT timestamp, max(generation) FROM commits GROUP BY 1 ORDER BY 1"
    stamps, generations = stores.brain.sql(newest).to_arrow().columns

    def events(seed: int) -> pa.Table:
        rng = np.random.default_rng(seed)
        at = rng.integers(len(stamps), size=_JOINED_ROWS)
        keys = ids.take(rng.integers(len(ids), size=_JOINED_ROWS))
        moments = {"time": stamps.take(at), "at": generations.take(at)}
        return pa.table({"row": np.arange(_JOINED_ROWS), "id": keys, **moments})

    sources, columns = [events(seed) for seed in range(6)], ["row", "status", measure]

    def ours(seed: int) -> pa.Table:
        joined = stores.brain.lookup(sources[seed], id="id", time="time", fields=columns[1:])
        return joined.to_arrow().select(columns)

    def theirs(seed: int) -> pa.Table:
        duckdb.register("events", sources[seed])
        return duckdb.sql(
            f"""SELECT {", ".join(columns)} FROM events
            ASOF LEFT JOIN versions ON events.id = versions.id AND events.at >= born"""
        ).to_arrow_table()

    yield _row(work, ours, theirs, calls=4, keys=[0])


def spans(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Time the runs of `status`, as of a recent generation."""
    if not wanted(work := "`spans` of status"):
        return

    def ours(back: int) -> pa.Table:
        table = stores.brain.as_of(stores.newest - back).spans("status").to_arrow()
        return table.select(
            ["system.id", "status", "system.previous", "system.next", "system.validFrom"]
        )

    def theirs(back: int) -> pa.Table:
        # These histories have no removals, so the peer need not look for gaps.
        return stores.duckdb.sql(
            f"""SELECT id, status, previous, lead(status) OVER runs AS next, born,
                lead(born) OVER runs AS until
            FROM (
                SELECT id, born, status,
                    lag(status) OVER (PARTITION BY id ORDER BY born) AS previous
                FROM versions WHERE born <= {stores.newest - back}
            ) WHERE previous IS DISTINCT FROM status
            WINDOW runs AS (PARTITION BY id ORDER BY born)"""
        ).to_arrow_table()

    our_time, their_time = medians((ours, theirs), [0], range(1, 5))
    expected = theirs(5).sort_by([("id", "ascending"), ("born", "ascending")])
    check_tables(work, ours(5).select(range(4)), expected.select(range(4)), ordered=True)
    yield Row(work, our_time, their_time, "DuckDB", 2)


def defined(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row | str]:
    """Time a defined aggregate just after a commit, against working it out again. This writes."""
    if not wanted(work := "`query_aggregate` after each commit"):
        return
    brain, roles = stores.brain, stores.workload.roles
    metrics = {"rows": {"op": "count"}, "total": {"op": "sum", "field": roles.measure}}
    brain.define_aggregate("bench", group_by=roles.few_keys, metrics=metrics)
    entity = brain.find(where={roles.measure: {"exists": True}}, limit=1)[0]

    def write(_: int) -> None:
        brain.update(entity.id, metadata=entity.metadata)

    def ours(call: int) -> pa.Table:
        write(call)
        return brain.query_aggregate("bench").to_arrow()

    def theirs(_: int) -> pa.Table:
        return stores.duckdb.sql(
            f"""SELECT {roles.few_keys}, count(*), sum({roles.measure}) FROM versions
            WHERE died = {peers.NEVER} GROUP BY ALL ORDER BY 1"""
        ).to_arrow_table()

    row = _row(work, ours, theirs, calls=200)
    yield Row(f"{work}, with the commit", row.ours, row.theirs, "DuckDB, the query alone", 1)
    (alone,) = medians([lambda _: brain.query_aggregate("bench")], [0], range(200))
    yield f"With no commit in between, `query_aggregate` takes {duration(alone)}."
