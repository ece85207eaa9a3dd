"""What-if views answer as a brain would that had really committed their ops."""

import pickle
import random

import pytest

import brainlake as bl
from support import found, lists, refused, rows

IDS = "abcdef"


def some_ops(rng):
    def op():
        key, other = rng.sample(IDS, 2)
        metadata = {rng.choice(["n", "m"]): rng.choice([1, 2, 2.5])}
        add = {"op": "add", "id": key, "metadata": metadata, "if_exists": "merge"}
        ends = [{"op": "add", "id": end, "if_exists": "skip"} for end in (key, other)]
        relate = {"op": "relate", "from_id": key, "to_id": other}
        return rng.choice([[add], [add], [{"op": "remove", "id": key}], [*ends, relate]])

    return [*op(), *op(), {"op": "add", "id": "z", "if_exists": "merge"}]


def answers(view):
    newest = view.generation
    edges = [view.related(node=key) for key in IDS]
    return {
        "get": [view.get(key) for key in IDS],
        "history": [view.history(key).to_pylist() for key in IDS],
        "find": view.find(order_by="system.id").to_pylist(),
        "counts": (view.count(), view.counts.relationships()),
        "edges": [sorted((edge.from_id, edge.to_id) for edge in own) for own in edges],
        "versions": view.sql(
            "SELECT * FROM entity_versions ORDER BY system.generation, system.id"
        ).to_pylist(),
        "commits": (rows(view.sql("SELECT * FROM commits ORDER BY 1")), view.transaction_log()),
        "diffs": [lists(view.diff(older, newest).entities) for older in range(newest)],
        "time": (view.timestamp, view.as_of("2030-01-01").generation),
    }


@pytest.mark.parametrize("seed", range(2))
def test_a_what_if_on_any_generation_equals_the_real_thing(place, clock, seed):
    rng = random.Random(seed)
    story = [some_ops(rng) for _ in range(6)]
    brain = place(*[lambda brain, ops=ops: brain.transact(ops) for ops in story])
    before, stamps = answers(brain.now()), [commit.timestamp for commit in brain.transaction_log()]
    for base in (0, 1, 3, 5, 6):
        first, then, now = some_ops(rng), some_ops(rng), clock.now
        with bl.open("memory://", clock=clock) as twin:
            for ops, clock.now in zip(story[:base], reversed(stamps), strict=False):
                twin.transact(ops)
            clock.now = now
            once = brain.as_of(base).with_(first)
            assert answers(once) == answers(twin.transact(first))
            assert answers(once.with_(then)) == answers(twin.transact(then))
    assert answers(brain.now()) == before


def test_it_outlives_commits_and_compaction(brain):
    brain.add(id="a", metadata={"n": 1})
    what_if = brain.now().with_([{"op": "add", "id": "b"}, {"op": "remove", "id": "a"}])
    assert what_if.receipt.ids == ["b", "a"]
    brain.add(id="c", metadata={"other": 1})
    brain.compact()
    assert brain.compact_history(2) == 1
    assert (found(what_if), what_if.count()) == (["b"], 1)
    assert "other" not in what_if.find().to_arrow().column_names
    assert found(brain) == ["a", "c"]


def test_it_is_checked_as_a_transaction_is_and_stays_in_its_process(brain):
    brain.add_many([{"id": "a"}, {"id": "b"}])
    view = brain.now()
    with refused(brain, bl.EntityNotFoundError):
        view.with_([{"op": "update", "id": "nobody"}])
    assert view.with_([]).generation == 1
    what_if = view.with_([{"op": "add", "id": "c"}])
    brain.add(id="d")
    assert lists(what_if.diff(view, what_if).entities) == (["c"], [], [])
    page = what_if.find(limit=2)
    assert [entity.id for entity in what_if.find(limit=2, cursor=page.cursor)] == ["c"]
    for call in (
        lambda: pickle.dumps(what_if),
        lambda: brain.diff(view, what_if),
        lambda: brain.tag("t", what_if),
        lambda: brain.find(limit=2, cursor=page.cursor),
    ):
        with refused(brain, bl.BadQueryParameterError):
            call()
