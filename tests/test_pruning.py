"""A narrow question reads a small share of a brain."""

import re

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from support import day, millis, rows, size_on_disk

ENTITIES = 20_000
DAYS = 25


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Write a brain in which every entity changes daily, with noise that does not compress."""
    folder = tmp_path_factory.mktemp("pruning") / "brain"
    days = np.repeat(np.arange(1, DAYS + 1), ENTITIES)
    rng = np.random.default_rng(0)
    columns = {
        "id": np.tile(np.arange(ENTITIES), DAYS),
        "t": pa.array(millis(day(1)) + (days - 1) * 86_400_000, pa.timestamp("ms", "UTC")),
        "round": days,
        "x": rng.random(len(days)),
        "y": rng.random(len(days)),
    }
    with bl.open(folder) as brain:
        brain.load([{"id": "rare", "round": 0}], id="id", at=day(1))
        brain.load(pa.table(columns), id="id", time="t")
        brain.update("rare", metadata={"round": -1})
        brain.compact()
    return folder


@pytest.fixture
def cold(folder):
    with bl.open(folder, read_only=True) as brain:
        yield brain


@pytest.fixture
def share_read(cold, folder):
    size = size_on_disk(folder) - size_on_disk(folder / "log")
    return lambda: cold.io_stats()["bytes_read"] / size


def pages(plan):
    return [sum(map(int, re.findall(rf"pages_{name}=(\d+)", plan))) for name in ("read", "total")]


def test_counts_read_no_rows(cold, share_read):
    assert cold.counts.entities() == ENTITIES + 1
    assert share_read() < 0.05


@pytest.mark.parametrize("number", [1, 13, DAYS])
def test_a_moment_reads_only_the_versions_alive_then(cold, share_read, number):
    hits = cold.as_of(day(number)).find(where={"round": {"gt": 0}}).to_arrow()
    assert hits["round"].to_pylist() == [number] * ENTITIES
    assert 0 < share_read() < 0.25


def test_sql_prunes_too(cold, share_read):
    table = cold.as_of(day(13)).sql("SELECT max(round), count(x), count(y) FROM entities")
    assert rows(table) == [(13, ENTITIES, ENTITIES)]
    assert share_read() < 0.25


def test_one_id_reads_a_few_pages(cold, share_read):
    assert cold.as_of(day(13)).get("12345").metadata["round"] == 13
    assert share_read() < 0.15


def test_one_history_reads_a_few_pages(cold, share_read):
    assert [version.entity.metadata["round"] for version in cold.history("rare")] == [0, -1]
    assert share_read() < 0.15


def test_a_diff_reads_only_its_interval(cold, share_read):
    assert len(cold.diff(day(12), day(13)).entities.modified) == ENTITIES
    assert share_read() < 0.35


def test_a_repeated_question_is_answered_from_the_cache(cold):
    view = cold.as_of(day(13))
    first = view.count(where={"x": {"lt": 0.5}})
    before = cold.io_stats()["bytes_read"]
    assert view.count(where={"x": {"lt": 0.5}}) == first
    assert cold.io_stats()["bytes_read"] == before


def test_explain_shows_the_pages_that_were_skipped(cold):
    read, total = pages(cold.as_of(day(13)).explain(where={"x": {"lt": 0.5}}))
    assert total >= ENTITIES * DAYS / 8192
    assert 0 < read <= total / 4


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_pages_are_skipped_for_the_first_rows_and_ties_and_nulls_still_count(path, order):
    count = 100_000
    # Long ties that span pages, a stretch of nulls, and the extremes out of place.
    values = [None if 30_000 <= n < 50_000 else n // 9000 for n in range(count)]
    values[60_000], values[70_000] = -(2**63), 2**63 - 1
    names = [f"{n * 7919 % count:05}" for n in range(count)]
    times = pa.array(range(count), pa.timestamp("s", "UTC"))
    rows = pa.table({"id": names, "t": times, "v": values, "k": [n % 5000 for n in range(count)]})
    with bl.open(path) as brain:
        brain.load(rows, id="id", time="t")
        brain.add(id="tail", metadata={"v": 5, "k": 0})
        stored = [*zip(values, names, rows["k"].to_pylist(), strict=True), (5, "tail", 0)]
        sign = 1 if order == "asc" else -1
        stored.sort(key=lambda row: (row[0] is None, sign * (row[0] or 0), row[1]))
        for where, limit in [(None, 1), (None, 30), ({"k": 0}, 3), ({"k": 0}, 19)]:
            page = brain.find(where=where, order_by="v", order=order, limit=limit)
            expected = [name for _, name, k in stored if where is None or k == 0]
            assert [entity.id for entity in page] == expected[:limit]
        sparse = brain.find(where={"k": 0}).to_arrow().sort_by("system.id")
        assert sparse["v"].to_pylist() == [
            v for v, _, k in sorted(stored, key=lambda row: row[1]) if k == 0
        ]
