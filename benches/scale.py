"""Brains of ten times the usual size, each beside one a tenth as large, to show how costs grow."""

import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

import brainlake as bl
import report
from answers import check_equal
from cold import peak_rss
from timing import in_new_process, once
from workloads import synthetic

_LIMIT = 10**9
_START_MS = 1_577_836_800_000


def _versions(brain: bl.Brain, count: int) -> None:
    batches = synthetic(count // 5, customers=100_000)
    first = next(batches)
    stream = pa.RecordBatchReader.from_batches(first.schema, _chained(first, batches))
    brain.load(stream, id="id", time="time")


def _chained(first: pa.RecordBatch, rest: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield first
    yield from rest


def _commits(brain: bl.Brain, count: int) -> None:
    for number in range(count):
        entity = f"e{number * 61_803_399 % (count // 5):08}"
        brain.add(id=entity, metadata={"quantity": number}, if_exists="merge")


def _one_id(brain: bl.Brain, count: int) -> None:
    times = pa.array(range(_START_MS, _START_MS + count), pa.timestamp("ms", "UTC"))
    rows = pa.table({"id": pa.repeat("e00000000", count), "time": times, "quantity": range(count)})
    brain.load(rows, id="id", time="time")


def _in_transactions(
    brain: bl.Brain, count: int, entity: Callable[[int], dict[str, object]]
) -> None:
    for start in range(0, count, 100):
        brain.add_many([{"id": f"e{n:08}"} | entity(n) for n in range(start, start + 100)])


def _keys(brain: bl.Brain, count: int) -> None:
    _in_transactions(brain, count, lambda n: {"metadata": {"quantity": n, f"key_{n}": n}})


def _types(brain: bl.Brain, count: int) -> None:
    _in_transactions(
        brain, count * 10, lambda n: {"type": f"type_{n % count}", "metadata": {"quantity": n}}
    )


@dataclass(frozen=True)
class _Case:
    what: str
    count: int
    write: Callable[[bl.Brain, int], None]
    versions_each: int = 1


_CASES = [
    _Case("versions in one load", 50_000_000, _versions),
    _Case("single durable commits", 1_000_000, _commits),
    _Case("versions of one id", 1_000_000, _one_id),
    _Case("distinct keys", 100_000, _keys),
    _Case("types", 10_000, _types, versions_each=10),
]


def _build(case: _Case, path: Path, count: int) -> tuple[float, int]:
    began = time.perf_counter()
    with bl.open(path, memory_limit=_LIMIT) as brain:
        case.write(brain, count)
    return time.perf_counter() - began, peak_rss()


def _read(path: Path, versions: int) -> tuple[list[float], int]:
    def median(call: Callable[[], object], count: int) -> float:
        return statistics.median(once(call) for _ in range(count))

    opening = median(lambda: bl.open(path, read_only=True, memory_limit=_LIMIT).close(), 9)
    chance, total = random.Random(0), {"total": {"op": "sum", "field": "quantity"}}
    with bl.open(path, memory_limit=_LIMIT) as brain:
        newest = brain.generation()

        def past() -> bl.View:
            return brain.as_of(chance.randrange(newest // 2, newest) + 1)

        stored = brain.sql("select count(*) as n from entity_versions").to_pylist()
        check_equal("the versions", stored, [{"n": versions}])
        times = [
            median(lambda: past().get("e00000000"), 1001),
            median(lambda: past().aggregate(metrics=total), 9),
            median(lambda: brain.update("e00000000", metadata={"quantity": 0}), 101),
        ]
    return [opening, *times], peak_rss()


def measure(folder: Path, wanted: Callable[[str], bool]) -> list[str]:
    """Return the parts of the report."""
    lines = []
    for case in (case for case in _CASES if wanted(case.what)):
        for count in (case.count // 10, case.count):
            path = folder / f"{case.what} {count}"
            seconds, writing_peak = in_new_process(_build, case, path, count)
            times, reading_peak = in_new_process(_read, path, count * case.versions_each)
            peak = report.megabytes(max(writing_peak, reading_peak))
            lines.append([f"{count:,} {case.what}", *map(report.duration, [seconds, *times]), peak])
    header = [
        "Brain",
        "Writing it",
        "Open",
        "`get` as of g",
        "Sum as of g",
        "One commit",
        "Peak RSS",
    ]
    return [report.grid(header, "lrrrrrr", lines)] if lines else []
