"""A timeline is the aggregate as of each of its moments."""

import random
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import brainlake as bl
from churn import GROUPINGS, METRICS, assert_same, story
from support import MILLISECOND, START, refused, rows, second, utc

EMPTY = {name: 0 if "ount" in metric["op"] else None for name, metric in METRICS.items()}


def times(reader, **options):
    return reader.timeline(**options).to_arrow()["system.time"].to_pylist()


@pytest.mark.parametrize("points", [[14, 0, 3, 3, 9, 1], [6, 11]], ids=str)
def test_each_moment_has_the_aggregate_and_zeros_for_the_other_groups(place, points):
    brain = place(*story(seed=2))
    for keys in GROUPINGS:
        options = {"group_by": keys, "metrics": METRICS, "where": {"units": {"ne": 3}}}
        table = brain.timeline(points=points, **options)
        names = table.to_arrow().column_names[2 : 2 + len(keys)]

        def key(row, names=names):
            return tuple(row[name] for name in names)

        ad_hoc = [
            {key(row): row for row in brain.as_of(at).aggregate(**options).to_pylist()}
            for at in points
        ]
        ours, groups = table.to_pylist(), {group for answer in ad_hoc for group in answer}
        assert len(ours) == len(points) * len(groups)
        for at, (point, answer) in enumerate(zip(points, ad_hoc, strict=True)):
            moment = ours[at * len(groups) : (at + 1) * len(groups)]
            assert {key(row) for row in moment} == groups
            assert {(row["system.time"], row["system.generation"]) for row in moment} == {
                (second(point) if point else None, point)
            }
            assert_same(moment, [answer.get(key(row), EMPTY) for row in moment])


def test_many_generations_pages_and_layers():
    rng, size = random.Random(4), 300_000
    source = pa.table(
        {
            "id": [rng.randrange(20_000) for _ in range(size)],
            "time": pa.array(range(size), pa.timestamp("s", "UTC")),
            "status": rng.choices(["open", "closed", None], k=size),
        }
    )
    with bl.open("memory://") as brain:
        for part in (source[: size - 9000], source[size - 9000 :]):
            brain.load(part, id="id", time="time")
        points = sorted({1, size, *rng.sample(range(1, size), 12), 1000, 1001})
        assert [
            row[1:] for row in rows(brain.timeline(points=points, group_by="status")) if row[3]
        ] == [
            (at, *row)
            for at in points
            for row in rows(brain.as_of(at).aggregate(group_by="status"))
        ]


@pytest.fixture
def spring():
    with bl.open("memory://") as brain:
        stamps = [utc(2025, 1, 31, 10, 20), utc(2025, 3, 9, 12), utc(2025, 4, 2, 0, 0, 1)]
        brain.load(
            [{"id": at, "time": time} for at, time in enumerate(stamps)], id="id", time="time"
        )
        yield brain


def test_the_default_grid_just_covers_history(spring):
    assert rows(spring.timeline(every="1mo")) == [
        (utc(2025, month, 1), count, count) for month, count in enumerate([0, 1, 1, 2, 3], 1)
    ]
    ends = {
        "15m": (utc(2025, 1, 31, 10, 15), utc(2025, 4, 2, 0, 15)),
        "6h": (utc(2025, 1, 31, 6), utc(2025, 4, 2, 6)),
        timedelta(days=1): (utc(2025, 1, 31), utc(2025, 4, 3)),
        "1w": (utc(2025, 1, 27), utc(2025, 4, 7)),
        "1q": (utc(2025, 1, 1), utc(2025, 7, 1)),
        "1y": (utc(2025, 1, 1), utc(2026, 1, 1)),
    }
    for every, expected in ends.items():
        grid = times(spring, every=every)
        assert (grid[0], grid[-1]) == expected
    assert times(spring.as_of(2), every="1mo")[-1] == utc(2025, 4, 1)


def test_a_grid_keeps_to_its_calendar(spring):
    zone = "America/New_York"
    days = times(spring, every="1d", timezone=zone, start="2025-03-08", end=date(2025, 3, 10))
    assert days == [datetime(2025, 3, day, tzinfo=ZoneInfo(zone)) for day in (8, 9, 10)]
    assert str(days[0].tzinfo) == zone
    assert len(times(spring, every="1h", timezone=zone, start=days[1], end=days[2])) == 24
    assert times(spring, every="1h", timezone="Asia/Kolkata")[0] == utc(2025, 1, 31, 9, 30)
    months = times(spring, every="1mo", start=1, end="2025-04-01")
    assert months == [utc(2025, month, day, 10, 20) for month, day in [(1, 31), (2, 28), (3, 31)]]
    # São Paulo had no midnight on the first of these days.
    days = times(
        spring, every="1d", timezone="America/Sao_Paulo", start="2018-11-04", end="2018-11-05"
    )
    assert [day.hour for day in days] == [1, 0]


def test_a_count_of_points_runs_from_the_first_commit_to_the_last(spring):
    assert [row[1] for row in rows(spring.timeline(points=3))] == [1, 1, 3]
    assert [row[1] for row in rows(spring.timeline(points=1))] == [3]
    assert len(spring.timeline()) == 100
    spring.tag("mid", 2)
    points = [bl.Tag("mid"), "2020-01-01", spring.now()]
    assert [row[1] for row in rows(spring.timeline(points=points))] == [2, 0, 3]
    assert rows(spring.timeline(points=[])) == []


def test_a_view_sees_nothing_past_itself(spring):
    assert [row[1:] for row in rows(spring.as_of(1).timeline(points=["2026-01-01"]))] == [(1, 1)]
    with refused(spring, bl.BadQueryParameterError):
        spring.as_of(1).timeline(points=[2])


def test_instants_mean_what_they_do_to_as_of_when_stamps_step_back(place, clock):
    def write(brain, seconds):
        clock.now = START + timedelta(seconds=seconds)
        brain.add()

    brain = place(*[lambda brain, at=at: write(brain, at) for at in (5, 9, 3, 7, 7, 12, 6, 14, 13)])
    for view in (brain.now(), brain.as_of(5), brain.as_of(2)):
        grid = rows(view.timeline(every="1s", start=START, end=second(15)))
        assert [row[1] for row in grid] == [view.as_of(row[0]).generation for row in grid]


def test_history_that_was_given_up_is_left_out_or_refused(spring):
    spring.compact_history(2)
    assert [row[1] for row in rows(spring.timeline(every="1mo"))] == [2, 3]
    with refused(spring, bl.GenerationCompactedError):
        spring.timeline(every="1mo", start="2025-02-01")


def test_an_empty_brain_has_no_moments_unless_told():
    with bl.open("memory://") as brain:
        assert brain.timeline(every="1d").to_arrow().column_names == [
            "system.time",
            "system.generation",
            "count",
        ]
        assert rows(brain.timeline()) == []
        assert rows(brain.timeline(every="1d", start=START, end=START)) == [(START, 0, 0)]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        *[
            ({"every": every}, bl.BadQueryParameterError)
            for every in ("0h", "1M", "-1d", "1.5h", 5, "")
        ],
        ({"every": "1d", "points": 3}, bl.BadQueryParameterError),
        ({"points": 0}, bl.BadQueryParameterError),
        ({"points": "2025-01-01"}, bl.BadQueryParameterError),
        ({"points": [1], "start": 1}, bl.BadQueryParameterError),
        ({"start": "2025-02-01", "end": "2025-01-01"}, bl.BadQueryParameterError),
        ({"start": datetime(2025, 1, 1)}, bl.BadQueryParameterError),
        ({"timezone": "Mars/Olympus"}, bl.BadQueryParameterError),
        ({"metrics": {"system.time": {"op": "count"}}}, bl.BadQueryParameterError),
        ({"group_by": "nothing"}, bl.UnresolvableFieldError),
        ({"every": MILLISECOND}, bl.LimitExceededError),
        ({"points": 100_001}, bl.LimitExceededError),
    ],
    ids=str,
)
def test_what_is_no_timeline_is_refused(spring, options, error):
    with refused(spring, error):
        spring.timeline(**options)


def test_an_answer_too_large_for_the_memory_limit_is_refused():
    with bl.open("memory://", memory_limit=1 << 20) as brain:
        brain.load(pa.table({"id": range(5000)}), id="id")
        assert len(brain.timeline(points=100_000)) == 100_000
        with refused(brain, bl.LimitExceededError, "memory_limit"):
            brain.timeline(points=100_000, group_by="system.id")


def test_after_a_rewrite_the_reads_over_time_answer_as_if_nothing_had_been_late():
    rng = random.Random(6)
    changes = [
        {"id": f"e{rng.randrange(6)}", "time": START - timedelta(hours=at), "x": rng.randrange(3)}
        | {"gone": rng.random() < 0.15}
        for at in range(1, 80)
    ]
    options = {"id": "id", "time": "time", "removed": "gone"}
    # A late row before a removal would bring back one that was dropped as writing nothing.
    late = [row for row in changes if row["id"] in ("e0", "e1")]

    def answers(reader):
        counts = reader.timeline(every="2h", group_by="x").to_arrow()
        return (
            counts.drop_columns("system.generation").to_pylist(),
            rows(reader.spans("x")),
            rows(reader.lookup(changes, id="id", time="time", prefix="_")),
            rows(reader.query_aggregate("by x")),
        )

    with bl.open("memory://") as whole, bl.open("memory://") as parts:
        for brain in (whole, parts):
            brain.define_aggregate("by x", group_by="x")
        whole.load(changes, **options)
        parts.load([row for row in changes if row not in late], **options)
        then, before = parts.now(), answers(parts)
        for key in ("e0", "e1"):
            parts.load([row for row in late if row["id"] == key], late="rewrite", **options)
        assert answers(parts) == answers(whole)
        assert answers(parts.now().with_([{"op": "add", "type": "other"}]))[1] == answers(whole)[1]
        assert answers(then) == before
        assert rows(then.with_([{"op": "add", "type": "other"}]).spans("x")) == before[1]
