"""Loads from a CSV file and from a pandas frame, against DuckDB building its version table."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pyarrow import csv

import brainlake as bl
import peers
from answers import check_equal, check_tables
from report import Row
from stores import Stores

# Makes the rows known to DuckDB as `changes`.
SetUp = Callable[[DuckDBPyConnection], object]


def load(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Time each kind of source beside the faster of two ways to give it to DuckDB."""
    if stores.workload.single_commits or stores.workload.memory_limit is not None:
        return
    if wanted(work := "Timed `load` of a CSV file, with close"):
        file = stores.folder / "changes.csv"
        csv.write_csv(stores.source(), file, csv.WriteOptions(quoting_style="none"))
        rows = "FROM read_csv('{}')".format(str(file).replace("'", "''"))
        yield _race(
            work,
            stores,
            file,
            [
                lambda duckdb: duckdb.execute(f"CREATE TEMP TABLE changes AS {rows}"),
                lambda duckdb: duckdb.execute(f"CREATE TEMP VIEW changes AS {rows}"),
            ],
        )
        file.unlink()
    if wanted(work := "Timed `load` of a pandas frame, with close"):
        nullable = {pa.int64(): pd.Int64Dtype()}.get
        frame = pa.table(stores.source()).combine_chunks().to_pandas(types_mapper=nullable)
        yield _race(
            work,
            stores,
            frame,
            [
                lambda duckdb: duckdb.register("changes", frame),
                lambda duckdb: duckdb.register(
                    "changes", pa.Table.from_batches(pa.table(frame).to_batches(122_880))
                ),
            ],
        )


def _race(work: str, stores: Stores, source: Path | pd.DataFrame, set_ups: Sequence[SetUp]) -> Row:
    brain_path, duckdb_path = stores.folder / "from-source", stores.folder / "from-source.duckdb"

    def ours() -> float:
        shutil.rmtree(brain_path, ignore_errors=True)
        began = time.perf_counter()
        with bl.open(brain_path) as brain:
            brain.load(source, id="id", time="time")
        return time.perf_counter() - began

    def theirs(set_up: SetUp) -> float:
        duckdb_path.unlink(missing_ok=True)
        began = time.perf_counter()
        with peers.connect_duckdb(duckdb_path) as duckdb:
            set_up(duckdb)
            peers.write_versions(duckdb)
        return time.perf_counter() - began

    best = min(set_ups, key=theirs)
    rounds = [(ours(), theirs(best)) for _ in range(3)]
    with bl.open(brain_path) as brain, peers.connect_duckdb(duckdb_path) as duckdb:
        newest = duckdb.sql("SELECT max(born) FROM versions").fetchall()[0][0]
        check_equal("generations after the load", brain.generation(), newest)
        then = newest // 10
        rows = brain.as_of(then).find().to_arrow().select(["system.id", *stores.fields])
        query = f"SELECT id, {', '.join(stores.fields)} FROM {peers.as_of(then)}"
        check_tables(work, rows, duckdb.sql(query).to_arrow_table())
    shutil.rmtree(brain_path)
    duckdb_path.unlink()
    return Row(work, median(t for t, _ in rounds), median(t for _, t in rounds), "DuckDB", 1)
