"""A small history with something in every kind of file, and all that it answers."""

from support import day, found, lists, rows


def write_story(brain):
    """Leave rows in a loaded segment, in a checkpoint and in the log's tail."""
    changes = [
        {"id": f"e{n}", "t": day(d), "n": n * d, "odd": n % 2} for d in (1, 2) for n in range(50)
    ]
    brain.load(changes, id="id", time="t")
    brain.transact([{"op": "add", "id": "a", "metadata": {"n": -1}}], meta={"by": "story"})
    brain.relate("a", "e1")
    brain.remove("e2")
    brain.checkpoint()
    brain.update("a", metadata={"n": -2})
    brain.relate("e3", "a", "owes")
    return brain


def answers(reader, since=1):
    """Return what each generation holds, for comparing two brains or two moments of one."""
    newest = reader.transaction_log(limit=1)[0].generation
    result = []
    for generation in range(since, newest + 1):
        with reader.as_of(generation) as view:
            result.append(
                (
                    view.timestamp,
                    [entity.to_dict() for entity in view.find(order_by="system.id")],
                    found(view, {"n": {"lt": 5}}),
                    sorted(edge.id for edge in view.related(node="a")),
                    lists(view.diff(since, generation).entities),
                    rows(view.sql("SELECT count(*), sum(n) FROM entities")),
                )
            )
    return result


def assert_carries_on(brain):
    """Check that a brain takes a write, and keeps it through upkeep."""
    before = brain.generation()
    brain.add(id=f"after {before}", metadata={"n": 1000})
    brain.compact()
    assert brain.generation() == before + 1
    assert brain.get(f"after {before}").rev == 1
    assert brain.verify().generation == before + 1
