"""A brain with every kind of index, the questions that use them, and ways to spoil its files."""

from support import day, flipped, found, ids, lists, rows

CHECKS = {
    "touch/": "touch-index",
    "edges/": "edge-index",
    "text/": "text-index",
    "vectors/": "vector-index",
    "aggregates/": "aggregate-tallies",
}
WORDS = ["red fox", "blue whale", "red panda", "green frog"]


def furnish(brain):
    """Leave two layers that end each other's versions, and a tail that ends some of both."""
    changes = [
        {"id": f"e{n}", "t": day(d), "n": n * d, "odd": n % 2, "about": WORDS[(n + d) % 4]}
        for d in (1, 2)
        for n in range(40)
    ]
    brain.define_aggregate("by_odd", group_by=["odd"], metrics={"n": {"op": "sum", "field": "n"}})
    brain.load(changes, id="id", time="t", text="about")
    brain.update_many([{"id": f"e{n}", "vector": [1, n]} for n in range(10)])
    brain.relate_many([{"from_id": f"e{n}", "to_id": f"e{n + 1}"} for n in range(9)])
    brain.relate("e0", "e5", "owes", subtype="cash", visibility="internal")
    brain.remove("e3")
    brain.checkpoint()
    brain.update("e1", metadata={"n": -1})
    brain.relate("e9", "e20")
    return brain


QUESTIONS = {
    "get": lambda b: [b.get(id).to_dict() for id in ("e0", "e1", "e30")],
    "gone": lambda b: b.get("e3"),
    "history": lambda b: [(v.generation, v.change) for v in b.history("e3")],
    "find": lambda b: found(b, {"n": {"lt": 12}}),
    "past": lambda b: [found(b.as_of(g), {"n": {"lt": 12}}) for g in (1, 2, 5)],
    "diff": lambda b: lists(b.diff(2, 8).entities),
    "related": lambda b: sorted(ids(b.related(node="e2"))),
    "related then": lambda b: sorted(ids(b.as_of(5).related(node="e2"))),
    "neighbors": lambda b: sorted(b.neighbors("e5", depth=3)),
    "words": lambda b: [(hit.id, hit.score) for hit in b.find("red", mode="text", limit=50)],
    "nearest": lambda b: ids(b.find(vector=[1, 2.2], limit=3)),
    "tally": lambda b: rows(b.query_aggregate("by_odd")),
    "sql": lambda b: rows(b.sql("SELECT count(*), sum(n) FROM entities")),
    "touches": lambda b: rows(b.sql("SELECT count(*) FROM touches")),
    "spans": lambda b: sorted(rows(b.spans("n")), key=str),
}


def ask(brain):
    return {name: question(brain) for name, question in QUESTIONS.items()}


def indexes(brain, folder=""):
    """Return the files in use that can be rebuilt."""
    derived = [name for name in brain.files() if name.startswith(tuple(CHECKS))]
    return sorted(name for name in derived if name.startswith(folder) and "/data/" not in name)


def spoil(location, names, how="deleted"):
    for name in names:
        content = location.read(name)
        # Deleted first, or a snapshot's hard link would share the damage.
        location.delete(name)
        if how == "truncated":
            location.write(name, content[: len(content) // 2])
        elif how == "flipped":
            location.write(name, flipped(content, range(0, len(content), 7)))


def graded(brain, status="fail"):
    return {check.name for check in brain.health().checks if check.status == status}
