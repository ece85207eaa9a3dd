"""Export and import of the newest state, against DuckDB's `COPY TO` and reading that into a table.

DuckDB writes and reads only the id and the fields. An export also has each entity's type,
visibility, times and `rev`, and is synced. Both imports end durable, with an index by id.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import brainlake as bl
import peers
from answers import check_tables
from report import Row
from stores import Stores

_RUNS = 3
_FORMATS = [("JSON Lines", "jsonl", "read_json"), ("Parquet", "parquet", "read_parquet")]


def _race(work: str, sides: list[Callable[[], object]], reset: Callable[[], None]) -> Row:
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(_RUNS):
        reset()
        for side, samples in zip(sides, seconds, strict=True):
            began = time.perf_counter()
            side()
            samples.append(time.perf_counter() - began)
    return Row(work, median(seconds[0]), median(seconds[1]), "DuckDB", 1)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def _import(stores: Stores, file: Path, folder: Path) -> None:
    with bl.open(folder / "brain", memory_limit=stores.workload.memory_limit) as brain:
        brain.import_(file)


def _read_back(reader: str, file: Path, folder: Path) -> None:
    with peers.connect_duckdb(folder / "state.duckdb") as connection:
        connection.execute(f"CREATE TABLE state AS FROM {reader}('{file}')")
        connection.execute("CREATE INDEX by_id ON state (id); CHECKPOINT")


def _check(work: str, stores: Stores, folder: Path) -> None:
    """What went out and came back is the same on both sides."""
    roles = stores.workload.roles
    columns = f"{roles.few_keys}, {roles.many_keys}, {roles.measure}"
    with bl.open(folder / "brain") as brain, peers.connect_duckdb(folder / "state.duckdb") as peer:
        ours = brain.sql(f"SELECT system.id, {columns} FROM entities").to_arrow()
        check_tables(work, ours, peer.sql(f"SELECT id, {columns} FROM state").to_arrow_table())


def round_trips(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Time each format's way out, and its way back into a new store."""
    files, copies = stores.folder / "exports", stores.folder / "imports"
    for label, suffix, reader in _FORMATS:
        works = [f"`export` to {label}", f"`import_` from {label}"]
        chosen = [wanted(work) for work in works]
        if not any(chosen):
            continue
        ours, theirs = files / f"ours.{suffix}", files / f"theirs.{suffix}"
        state = f"SELECT * EXCLUDE (born, died) FROM versions WHERE died = {peers.NEVER}"
        writers: list[Callable[[], object]] = [
            partial(stores.brain.export, ours),
            partial(stores.duckdb.execute, f"COPY ({state}) TO '{theirs}'"),
        ]
        readers: list[Callable[[], object]] = [
            partial(_import, stores, ours, copies),
            partial(_read_back, reader, theirs, copies),
        ]
        rows = [
            _race(works[0], writers, partial(_empty, files)),
            _race(works[1], readers, partial(_empty, copies)),
        ]
        _check(works[1], stores, copies)
        shutil.rmtree(files)
        shutil.rmtree(copies)
        yield from (row for row, is_chosen in zip(rows, chosen, strict=True) if is_chosen)
