"""Writes: a bulk load against DuckDB, and a durable commit against the disk's own limit."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, median

import brainlake as bl
from answers import check_equal
from cold import describe_peak, peak_rss
from report import Row, duration
from stores import Stores
from timing import alternate, in_new_process
from workloads import Workload

_RECORD = b"\x01" * 512
_PAGE = bytes(4096)
_SLACK = 1.3


def load(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row | str]:
    """Time building both stores from nothing. It must run before either is opened."""
    workload = stores.workload
    work, size = "Timed `load`, with close", "Size on disk after the load"
    if not (wanted(work) or wanted(size)):
        return
    ours, theirs = [], []
    for _ in range(3 if workload.has_targets else 1):
        if stores.brain_path.exists():
            shutil.rmtree(stores.brain_path)
        stores.duckdb_path.unlink(missing_ok=True)
        theirs.append(stores.build_duckdb())
        if workload.memory_limit is None:
            ours.append(stores.build_brain())
        else:
            seconds, used = in_new_process(_load_alone, workload, stores.folder)
            ours.append(seconds)
            yield f"Peak RSS of the load: {used}."

    our_size = sum(file.stat().st_size for file in stores.brain_path.rglob("*") if file.is_file())
    their_size = stores.duckdb_path.stat().st_size
    living = stores.duckdb.sql("SELECT count(DISTINCT id) FROM versions").fetchall()[0][0]
    check_equal("entities after the load", stores.brain.count(), living)
    if workload.single_commits:
        each = duration(ours[0] / stores.newest)
        yield f'Writing took {each} a commit on average, with `durability="window"`.'
    else:
        yield Row(work, median(ours), median(theirs), "DuckDB", 2)
    yield Row(size, our_size, their_size, "DuckDB", 1, "bytes")


def _load_alone(workload: Workload, folder: Path) -> tuple[float, str]:
    before = peak_rss()
    return Stores(workload, folder).build_brain(), describe_peak(workload, before)


def commit(stores: Stores, wanted: Callable[[str], bool], count: int) -> Iterator[Row | str]:
    """Time durable adds to a new brain against the least that a durable write can cost."""
    if not (stores.workload.has_targets and wanted(work := "One durable commit")):
        return
    path = stores.folder / "durable"
    with (stores.folder / "floor").open("wb", buffering=0) as file, bl.open(path) as brain:
        # Filled beforehand, so that a sync has no new blocks or file size to record.
        for _ in range(0, count * len(_RECORD), len(_PAGE)):
            file.write(_PAGE)
        descriptor = file.fileno()
        os.sync()  # Also keeps the write-back of earlier rows out of these timings.

        def add(number: int) -> None:
            brain.add(id=f"e{number}", metadata={"status": "open", "quantity": number})

        def write(number: int) -> None:
            os.pwrite(descriptor, _RECORD, number * len(_RECORD))
            os.fdatasync(descriptor)

        ours, floor = alternate((add, write), range(count), max(1, min(500, count // 20)))
    with bl.open(path) as brain:
        check_equal("commits after reopening", (brain.generation(), brain.count()), (count, count))

    peer, tenth = "write and `fdatasync`", count // 10
    yield Row(f"{work}, median", median(ours), median(floor), peer, 1 / _SLACK)
    yield Row(f"{work}, mean", fmean(ours), fmean(floor), peer, 1 / _SLACK)
    last, first = fmean(ours[-tenth:]), fmean(ours[:tenth])
    yield Row(f"{work}, mean of the last tenth", last, first, "its first tenth", 1 / _SLACK)
    yield (
        f"Over the {count:,} commits, the bare write's mean went from "
        f"{duration(fmean(floor[:tenth]))} in the first tenth to "
        f"{duration(fmean(floor[-tenth:]))} in the last."
    )
