"""The journal profile at 1,000 and 1,000,000 deliveries, beside an indexed SQLite schema."""

import json
import random
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

import brainlake as bl
from answers import check_equal
from brainlake._brainlake import mint_id
from report import duration, grid, ratio, verdict
from timing import medians

# Deliveries, and the neurons that take turns to send them. Each must get enough to fill a page.
_SIZES = ((1_000, 10), (1_000_000, 1_000))
_PAGE = 50
_FLAT = 2
_CONTRACT = {
    "alias": "order.placed",
    "fields": [
        {"id": 0, "name": "order", "type": "integer"},
        {"id": 1, "name": "note", "type": "string"},
    ],
}
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA cache_size = -1000000;
    PRAGMA mmap_size = 4000000000;
    CREATE TABLE deliveries (
        synapse TEXT UNIQUE, correlation TEXT, causation TEXT, caller TEXT, sequence INTEGER,
        timestamp TEXT, alias TEXT, fields TEXT, UNIQUE (caller, sequence)
    );
    CREATE INDEX flows ON deliveries (correlation);
    CREATE TABLE outbox (
        delivery INTEGER, receiver TEXT, PRIMARY KEY (delivery, receiver)
    ) WITHOUT ROWID;
    CREATE TABLE incoming (
        receiver TEXT, position INTEGER, delivery INTEGER, PRIMARY KEY (receiver, position)
    ) WITHOUT ROWID;
"""
_SEND = """
    INSERT INTO deliveries
    SELECT ?1, ?2, NULL, ?3, coalesce(max(sequence), 0) + 1, ?4, ?5, ?6
    FROM deliveries WHERE caller = ?3 RETURNING rowid, *
"""
_RECEIVE = """
    INSERT INTO incoming
    SELECT ?2, coalesce(max(position), 0) + 1, ?1 FROM incoming WHERE receiver = ?2
"""
_READ = """
    SELECT position, deliveries.* FROM incoming JOIN deliveries ON deliveries.rowid = delivery
    WHERE receiver = ? AND position > ? ORDER BY position LIMIT ?
"""


def _delivery(row: tuple[Any, ...]) -> dict[str, Any]:
    _, synapse, correlation, causation, caller, sequence, timestamp, alias, fields = row
    return {
        "synapse": {"alias": alias, "fields": json.loads(fields)},
        "synapseId": synapse,
        "correlationId": correlation,
        "causationId": causation,
        "caller": caller,
        "sequence": sequence,
        "timestamp": timestamp,
    }


class _Peer:
    """The same calls on SQLite. It checks no payload, and keeps no history and no tallies."""

    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(_SCHEMA)

    def close(self) -> None:
        self.db.close()

    def send(
        self,
        caller: str,
        receivers: list[str],
        alias: str,
        fields: dict[str, Any],
        like: Any = None,
    ) -> dict[str, Any]:
        """Send, with the ids and the time of the delivery `like` if there is one."""
        if like:
            ids, now = (like["synapseId"], like["correlationId"]), like["timestamp"]
        else:
            ids = mint_id().replace("-", ""), mint_id().replace("-", "")
            now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        self.db.execute("BEGIN IMMEDIATE")
        [row] = self.db.execute(_SEND, (*ids, caller, now, alias, json.dumps(fields)))
        self.db.executemany("INSERT INTO outbox VALUES (?, ?)", [(row[0], to) for to in receivers])
        self.db.execute("COMMIT")
        return _delivery(row)

    def drain(self) -> None:
        self.db.execute("BEGIN IMMEDIATE")
        self.db.executemany(_RECEIVE, self.db.execute("SELECT * FROM outbox ORDER BY 1").fetchall())
        self.db.execute("DELETE FROM outbox")
        self.db.execute("COMMIT")

    def read(self, neuron: str, after: int, limit: int) -> dict[str, Any]:
        rows = self.db.execute(_READ, (neuron, after, limit))
        delta = [{"sequence": row[0], "delivery": _delivery(row)} for row in rows]
        return {"resumeSequence": after + len(delta), "delta": delta, "resetSnapshot": None}

    def get(self, synapse_id: str) -> dict[str, Any]:
        query = "SELECT 0, * FROM deliveries WHERE synapse = ?"
        return _delivery(self.db.execute(query, (synapse_id,)).fetchone())

    def flow(self, correlation_id: str) -> list[dict[str, Any]]:
        query = "SELECT 0, * FROM deliveries WHERE correlation = ? ORDER BY rowid"
        return [_delivery(row) for row in self.db.execute(query, (correlation_id,))]


class _Pair:
    """A brain and a SQLite database that hold the same deliveries."""

    def __init__(self, folder: Path, deliveries: int, neurons: int, stack: ExitStack) -> None:
        self.neurons, self.each = neurons, deliveries // neurons
        self.samples: list[Any] = []
        peer = stack.enter_context(closing(_Peer(folder / f"{deliveries}.sqlite")))
        peer.db.execute("PRAGMA synchronous = OFF")
        with bl.open(folder / str(deliveries), durability="window") as brain:
            journal = brain.journal
            journal.register_contract(_CONTRACT)
            for number in range(deliveries):
                sent = journal.send(*self.message(number))
                peer.send(*self.message(number), like=sent)
                if number % (deliveries // 1000) == 0:
                    self.samples.append(sent)
                if number % 1000 == 999:
                    journal.drain()
                    peer.drain()
        peer.db.executescript("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(TRUNCATE); ANALYZE")
        self.sides: list[Any] = [
            stack.enter_context(bl.open(folder / str(deliveries))).journal,
            peer,
        ]

    def neuron(self, number: int) -> str:
        return f"shop:dev/n{number % self.neurons}"

    def message(self, number: int) -> tuple[str, list[str], str, dict[str, Any]]:
        fields = {"order": number, "note": f"order {number} was placed and paid for"}
        return self.neuron(number), [self.neuron(number + 1)], "order.placed", fields


def _read(pair: _Pair, side: Any, number: int) -> object:
    after = number // pair.neurons % (pair.each - _PAGE)
    return side.read(pair.neuron(number), after=after, limit=_PAGE)


def _poll(pair: _Pair, side: Any, number: int) -> object:
    return side.read(pair.neuron(number), after=pair.each - 1, limit=_PAGE)


def _get(pair: _Pair, side: Any, number: int) -> object:
    return side.get(pair.samples[number % 1000]["synapseId"])


def _flow(pair: _Pair, side: Any, number: int) -> object:
    return side.flow(pair.samples[number % 1000]["correlationId"])


def _send(pair: _Pair, side: Any, number: int) -> object:
    sent = side.send(*pair.message(number))
    return sent["synapse"], sent["caller"], sent["sequence"]


def _relay(pair: _Pair, side: Any, number: int) -> object:
    sent = _send(pair, side, number)
    side.drain()
    return sent


_Work = Callable[[_Pair, Any, int], object]
# The work, how many calls to time, and whether it is meant to be flat. Writes come last.
_ROWS: dict[str, tuple[_Work, int, bool]] = {
    f"`read`, {_PAGE} entries from anywhere": (_read, 2000, True),
    "`read`, the newest entry": (_poll, 2000, True),
    "`get`": (_get, 2000, False),
    "`flow`": (_flow, 200, False),
    "`send`, synced": (_send, 400, True),
    "`send` and then `drain`": (_relay, 200, False),
}


def _line(name: str, pairs: list[_Pair]) -> list[str]:
    work, calls, flat = _ROWS[name]
    numbers = random.Random(name).sample(range(10**9), 2 * calls + 20)
    for pair in pairs:
        for number in numbers[:20]:
            check_equal(name, *(work(pair, side, number) for side in pair.sides))
    sides = [partial(work, pair, side) for pair in pairs for side in pair.sides]
    small, _, large, peer = medians(sides, numbers[20 : calls + 20], numbers[calls + 20 :])
    met = verdict(large <= _FLAT * small) if flat else ""
    times = [duration(small), duration(large), ratio(large / small), met]
    return [name, *times, duration(peer), ratio(peer / large)]


def measure(folder: Path, wanted: Callable[[str], bool]) -> list[str]:
    """Return this suite's part of the report."""
    if not (names := [name for name in _ROWS if wanted(name)]):
        return []
    with ExitStack() as stack:
        pairs = [_Pair(folder, *size, stack) for size in _SIZES]
        lines = [_line(name, pairs) for name in names]
    few, many = (f"{deliveries:,}" for deliveries, _ in _SIZES)
    header = ["Work", f"At {few}", f"At {many}", "Growth", f"Within {ratio(_FLAT, 0)}?"]
    return [grid([*header, f"SQLite at {many}", "Ratio"], "lrrrlrr", lines)]
