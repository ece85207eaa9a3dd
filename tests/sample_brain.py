"""The brain in `sample/`, which has every kind of file and value, and the questions put to it.

    python tests/sample_brain.py

writes it again, with its snapshot and its answers. Do that only after a change to a format that has
not been released, and read the difference in `sample/answers.txt`.
"""

import hashlib
import math
import shutil
from datetime import date
from pathlib import Path

import brainlake as bl
from support import Clock, day, found, ids, lists, rows, utc

SAMPLE = Path(__file__).with_name("sample")
PARTITIONED = 8192  # The fewest vectors that are put in partitions.
VALUES = {
    "null": None,
    "true": True,
    "false": False,
    "int": 2**53 + 1,
    "least": -(2**63),
    "greatest": 2**63 - 1,
    "float": 1.0,
    "tiny": 5e-324,
    "zero": -0.0,
    "infinite": -math.inf,
    "str": 'naïve 脳 🧠 "\\\0\n',
    "empty": "",
    "datetime": utc(1969, 12, 31, 23, 59, 59, 999_999),
    "last": utc(9999, 12, 31, 23, 59, 59, 999_999),
    "date": date(1, 1, 1),
    "list": [1, 1.0, "1", None, [date(2026, 2, 3)], {"k": math.inf}],
    "dict": {"city": "Oslo", "at": utc(2026, 2, 3), "$date": 1, "none": {}},
    "$datetime": "a key like a tag",
}
WORDS = ["red fox", "blue whale", "red panda", "green frog"]
LARGE_FILE = bytes(range(256)) * 260  # Two blocks, so its blob has a trailer.


def changes(days):
    return [
        {"id": f"t{n}", "t": day(d), "n": n * d, "odd": n % 2, "about": WORDS[(n + d) % 4]}
        for d in days
        for n in range(6)
    ]


def write_brain(folder, crowd=PARTITIONED):
    """Make the history, with `crowd` vectors for partitions, and leave its end in the log."""
    clock = Clock()
    with bl.open(folder, embedder=None, clock=clock, grace=0) as brain:
        ticket = {"id": "id", "time": "t", "text": "about", "type": "ticket"}
        brain.load(changes([1, 2, 4]), **ticket)
        brain.load(changes([3])[:2], **ticket, late="rewrite")
        brain.compact_history(before=2)
        points = [{"id": n, "v": [n % 128 - 63.5, n // 128 - 31.5]} for n in range(crowd)]
        brain.load(points, id="id", vector="v", type="point")
        brain.wait_for_indexed()

        def step():
            clock.advance(seconds=1)
            return brain

        # Beside so many rows, a key that one of them has gets no column.
        many = [{"id": f"f{n}", "type": "filler"} for n in range(300)]
        step().add_many([*many, {"id": "rest", "metadata": VALUES}])
        brain.checkpoint()
        step().add({"k": [1]}, id="columns", metadata=VALUES, subtype="s", vector=[0.1, 900])
        step().add(id="hidden", visibility="internal", confidence=0.5, weight=0.25, service="x")
        step().relate("t0", "t1", "blocks", subtype="hard", metadata=VALUES, evidence={"by": 1})
        step().relate("t1", "t2", created_by={"who": "sample"})
        step().relate("t2", "t3")
        step().remove("t3")
        step().add(id="cursor", metadata={"at": 0})
        for at in (1, 2, 3):
            step().update("cursor", metadata={"at": at}, retention="latest-only")
        step().vfs.write_file("/docs/small.txt", "first", embed=False)
        step().vfs.write_file("/docs/large.bin", LARGE_FILE)
        step().vfs.symlink("small.txt", "/docs/link")
        step().transact([{"op": "update", "id": "t0", "unset": ["odd"]}], meta=VALUES)
        brain.tag("layers")
        brain.declare_subtype_rule("person", ["staff"])
        brain.declare_field_values("odd", [0, 1])
        metrics = {op: {"op": op, "field": "n"} for op in ("sum", "stddev", "max", "distinctCount")}
        brain.define_aggregate("by_odd", group_by=["odd"], metrics=metrics, type="ticket")
        brain.checkpoint()
        brain.repair_index(rebuild=["graph"])
        brain.cleanup()

        step().transact([{"op": "add", "id": "log", "metadata": VALUES}], meta=VALUES)
        step().update("t1", data="red kite", metadata={"n": -1}, vector=[900, 0.1])
        step().relate("t4", "t0", "blocks")
        step().remove("t5")
        step().vfs.append_file("/docs/small.txt", ", second")
        brain.tag("end")


def write_snapshot(folder):
    with bl.open("memory://", embedder=None, clock=Clock()) as brain:
        brain.add(id="kept", metadata={"n": 1})
        brain.persist(folder)


FEW = ["ticket", "thing"]


def records(results):
    """Leave out the ids that were minted, so that the answers outlast a new sample."""
    minted = ("id",) if results and isinstance(results[0], bl.Relation) else ()
    return sorted(str({k: v for k, v in r.to_dict().items() if k not in minted}) for r in results)


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()[:16]


QUESTIONS = {
    "generation": lambda b: b.generation(),
    "counts": lambda b: (b.counts.by_type(), b.counts.relationships()),
    "declared": lambda b: (b.tags(), b.aggregates(), b.write_rules()),
    "bounds": lambda b: b.history_bounds().oldest.generation,
    "values": lambda b: [b.get(id).metadata for id in ("rest", "columns", "log")],
    "entities": lambda b: records(b.find(type=FEW, include_internal=True, include_vectors=True)),
    "filter": lambda b: found(b, {"dict.city": "Oslo", "int": 2**53 + 1}),
    "past": lambda b: [
        rows(b.as_of(g).aggregate(group_by=["n"], type="ticket")) for g in (2, 3, 6)
    ],
    "instant": lambda b: b.as_of(day(3)).get("t1").metadata,
    "history": lambda b: [
        [(v.generation, v.change, v.timestamp) for v in b.history(id)]
        for id in ("t1", "t3", "cursor")
    ],
    "working": lambda b: b.get("cursor").metadata,
    "commits": lambda b: [(c.generation, c.timestamp, c.meta) for c in b.transaction_log()],
    "diff": lambda b: lists(b.diff(bl.Tag("layers"), bl.Tag("end")).entities),
    "feed": lambda b: [fact.generation for fact in b.changes(since=9)],
    "relations": lambda b: records(b.related()),
    "neighbors": lambda b: sorted(b.neighbors("t0", depth=3)),
    "words": lambda b: [(h.id, round(h.score, 4)) for h in b.find("red", mode="text", limit=9)],
    "nearest": lambda b: [ids(b.find(vector=v, limit=1)) for v in ([0.1, 900], [900, 0.1])],
    "approximate": lambda b: ids(b.find(vector=[-63.5, -31.5], limit=1, approximate=True)),
    "tally": lambda b: rows(b.query_aggregate("by_odd")),
    "timeline": lambda b: rows(b.timeline(points=[2, 6, bl.Tag("end")], type="ticket")),
    "spans": lambda b: sorted(rows(b.spans("n", type="ticket")), key=str),
    "sql": lambda b: rows(b.sql("SELECT count(*), sum(n) FROM entity_versions")),
    "touches": lambda b: rows(b.sql("SELECT count(*) FROM touches")),
    "folder": lambda b: b.vfs.readdir("/", recursive=True),
    "file": lambda b: [b.vfs.read_file("/docs/link", as_of=at) for at in (bl.Tag("layers"), None)],
    "large file": lambda b: digest(b.vfs.read_file("/docs/large.bin")),
}


def transcript(brain):
    return [f"{name}: {question(brain)}" for name, question in QUESTIONS.items()]


if __name__ == "__main__":
    shutil.rmtree(SAMPLE, ignore_errors=True)
    write_brain(SAMPLE / "brain")
    write_snapshot(SAMPLE / "snapshot")
    with bl.open(SAMPLE / "brain", read_only=True, embedder=None) as sample:
        (SAMPLE / "answers.txt").write_text("\n".join([*transcript(sample), ""]), encoding="utf-8")
