"""Kinds of trouble that users of other versioned stores have reported."""

import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from support import day, found, lists, millis, rows, size_on_disk, typed, utc


@pytest.fixture(params=["UTC0", "IST-5:30", "PST8PDT", "NZST-12"])
def _local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_small_commits_do_not_pile_up(path):
    def add_and_reopen(numbers):
        with bl.open(path, durability="window") as brain:
            for number in numbers:
                brain.add(id=f"e{number}", metadata={"n": number})
        with bl.open(path, read_only=True) as brain:
            assert brain.generation() == numbers.stop
            return brain.io_stats(), brain.files()

    early, _ = add_and_reopen(range(1000))
    add_and_reopen(range(1000, 99_000))
    late, files = add_and_reopen(range(99_000, 100_000))
    assert len(files) < 100
    # Only the manifest grows, by an entry for each file.
    assert late["bytes_read"] <= early["bytes_read"] + 400 * len(files)
    assert late["requests"] <= early["requests"]
    with bl.open(path) as brain:
        assert brain.count(where={"n": {"gte": 0}}) == 100_000


def test_one_history_does_not_walk_every_commit(tmp_path):
    def cost_of_history(generations):
        folder = tmp_path / str(generations)
        numbers = np.arange(generations)
        keys = numbers % (generations // 10) + 1
        touches = [7, generations // 2, generations - 7]
        keys[touches] = 0
        times = pa.array(millis(day(1)) + numbers, pa.timestamp("ms", "UTC"))
        with bl.open(folder) as brain:
            report = brain.load(pa.table({"id": keys, "t": times, "n": numbers}), id="id", time="t")
            assert report.generation == generations
            brain.compact()
        with bl.open(folder, read_only=True) as brain:
            before = brain.io_stats()
            assert [version.entity.metadata["n"] for version in brain.history("0")] == touches
            cost = {
                name: brain.io_stats()[name] - before[name] for name in ("requests", "bytes_read")
            }
        return cost, size_on_disk(folder)

    few, _ = cost_of_history(1000)
    many, size = cost_of_history(1_000_000)
    # Two directories, one page of the index's four columns, and one page of four for each version.
    assert max(few["requests"], many["requests"]) <= 2 + 4 + 3 * 4
    assert many["bytes_read"] < size / 8


def test_a_copy_has_the_same_past(brain, clock, path, tmp_path):
    for number in range(1, 5):
        clock.now = day(number)
        brain.add(id=f"e{number}")
        if number == 2:
            brain.checkpoint()
    brain.close()
    copy = shutil.copytree(path, tmp_path / "copy", copy_function=shutil.copyfile)
    shutil.rmtree(path)
    for file in copy.rglob("*"):
        os.utime(file, (1, 1))

    with bl.open(copy, clock=clock) as copied:
        for number in range(1, 5):
            view = copied.as_of(day(number))
            assert (view.generation, view.timestamp, view.count()) == (number, day(number), number)
        copied.add(id="e5")
        assert copied.generation() == 5


@pytest.mark.usefixtures("_local_zone")
def test_fractions_of_a_second_and_offsets_count(brain, clock):
    for microsecond in (100_000, 900_000):
        clock.now = utc(2026, 3, 1, 12, 0, 0, microsecond)
        brain.add()
    assert brain.as_of("2026-03-01T17:30:00.500+05:30").generation == 1
    assert brain.as_of("2026-03-01T12:00:00.099").generation == 0
    assert brain.as_of("2026-03-01T12:00:00.100").generation == 1
    assert brain.as_of("2026-03-01T12:00:00.900Z").generation == 2
    assert brain.now().timestamp == clock.now


def test_maintenance_changes_no_answer(brain, open_brain, clock):
    def answers(reader):
        return [
            (
                view.timestamp,
                view.get("a"),
                found(view, {"n": {"gte": 2}}),
                list(view.related(node="a")),
                list(view.history("a")),
                [
                    lists(view.diff(older, view.generation).entities)
                    for older in range(view.generation)
                ],
                rows(view.sql("SELECT system.id, n FROM entities ORDER BY 1")),
            )
            for view in map(reader.as_of, range(1, 7))
        ]

    for write in (
        lambda: brain.add(id="a", metadata={"n": 1}),
        lambda: brain.add(id="b", metadata={"n": 5}),
        lambda: brain.relate("a", "b"),
        lambda: brain.update("a", metadata={"n": 2}),
        lambda: brain.remove("a"),
        lambda: brain.add(id="a", metadata={"n": 3}),
    ):
        clock.advance(seconds=1)
        write()
    recorded = answers(brain)
    brain.checkpoint()
    assert answers(brain) == recorded
    brain.update("a", metadata={"n": 4})
    brain.compact()
    assert answers(brain) == recorded
    brain.close()
    assert answers(open_brain()) == recorded


def test_the_first_row_does_not_fix_the_schema(holding):
    written = [{"x": None}, {"x": 1}, {"x": 1.5}, {"x": "one"}, {"x": {"y": []}}, {"X": 2}]
    brain = holding(dict(zip("abcdef", written, strict=True)))
    assert typed([brain.get(name).metadata for name in "abcdef"]) == typed(written)
    assert found(brain, {"x": {"gte": 1}}) == ["b", "c"]
