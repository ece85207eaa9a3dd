"""Going back to an earlier state."""

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from support import found, lists, refused, second, typed

TIERS = {"include_internal": True, "include_system": True}


def is_same(brain, a, b):
    difference = brain.diff(a, b, **TIERS)
    return lists(difference.entities) == lists(difference.relations) == ([], [], [])


@pytest.fixture
def changed(place):
    """A brain in which generation 3 has been changed in every way."""
    return place(
        lambda b: b.add_many(
            [{"id": name, "metadata": {"n": 1, "gone": None}} for name in ["a", "b", "c", "same"]]
        ),
        lambda b: b.add("secret", id="hidden", visibility="internal"),
        lambda b: b.relate_many([{"from_id": "a", "to_id": to, "weight": 0.5} for to in "bc"]),
        lambda b: b.update("a", metadata={"n": 1.0, "new": True}, unset=["gone"], type="other"),
        lambda b: b.remove_many(["b", "hidden"]),
        lambda b: b.update_relation(b.related(to_id="c")[0].id, type="moved"),
        lambda b: b.transact(
            [{"op": "add", "id": "d"}, {"op": "relate", "from_id": "d", "to_id": "a"}]
        ),
        lambda b: b.update("same", metadata={"n": 2}),
        lambda b: b.update("same", metadata={"n": 1}),
    )


def test_one_generation_restores_every_tier_and_the_relations_with_their_ids(changed):
    view = changed.revert(3, meta={"why": "undo"})
    assert view.generation == changed.generation() == 10
    assert changed.transaction_log(limit=1)[0].meta == {"why": "undo"}
    assert is_same(changed, 3, 10)
    assert typed(view.get("a").metadata) == typed({"n": 1, "gone": None})
    assert (view.get("hidden").data, view.get("d")) == ("secret", None)
    then = {relation.id: relation.to_id for relation in changed.as_of(3).related(node="a")}
    assert {relation.id: relation.to_id for relation in view.related(node="a")} == then
    assert changed.counts.by_type() == {"thing": 4}
    assert changed.counts.by_relationship_type() == {"relatedTo": 2}
    assert changed.relate("a", "b") in then


def test_only_the_ids_that_differ_get_their_next_rev_stamped_now(changed, clock):
    clock.advance(seconds=1)
    assert changed.revert(3).since(9).entities == ["a", "b", "d", "hidden"]
    got = {e.id: (e.rev, e.created_at, e.updated_at) for e in changed.find()}
    assert got == {
        "a": (3, second(1), second(10)),
        "b": (2, second(10), second(10)),
        "c": (1, second(1), second(1)),
        "same": (3, second(1), second(9)),
    }
    assert [version.change for version in changed.history("b")] == ["added", "removed", "added"]
    assert [version.change for version in changed.history("d")] == ["added", "removed"]


def test_a_revert_can_be_reverted(changed):
    changed.revert(0)
    assert (changed.count(**TIERS), changed.counts.relationships()) == (0, 0)
    changed.revert(9)
    assert is_same(changed, 9, 11)


def test_every_kind_of_point_will_do(changed):
    changed.tag("good", 3)
    for point in (bl.Tag("good"), second(4), changed.as_of(3)):
        changed.remove("c")
        assert "c" in found(changed.revert(point))


def test_nothing_to_undo_makes_no_generation(changed):
    assert changed.revert(7).generation == changed.revert(9).generation == 9


def test_a_point_that_cannot_be_read_is_refused(brain, open_brain):
    brain.add_many([{"id": "a"}])
    brain.remove("a")
    with refused(brain, bl.BadQueryParameterError):
        brain.revert(3)
    with refused(brain, bl.ReadOnlyError):
        open_brain(read_only=True).revert(1)
    brain.compact_history(before=2)
    with refused(brain, bl.GenerationCompactedError):
        brain.revert(1)


def test_many_ids_are_restored_in_layers(open_brain):
    brain, numbers = open_brain(), np.arange(20_000)
    brain.load(pa.table({"id": numbers, "n": numbers}), id="id")
    brain.load_relations(
        pa.table({"a": numbers[1:2000], "b": numbers[:1999]}), from_id="a", to_id="b"
    )
    brain.load(pa.table({"id": numbers + 1000, "n": -numbers}), id="id", snapshot=True)
    assert brain.counts.relationships() == 999
    assert brain.revert(2, meta={"why": "undo"}).generation == 4
    brain.close()

    brain = open_brain()
    assert is_same(brain, 2, 4)
    assert (brain.counts.entities(), brain.counts.relationships()) == (20_000, 1999)
    assert brain.aggregate(metrics={"sum": {"op": "sum", "field": "n"}}).to_pylist() == [
        {"sum": numbers.sum()}
    ]
    assert [(e.rev, e.metadata) for e in map(brain.get, ["5", "19999"])] == [
        (2, {"n": 5}),
        (3, {"n": 19_999}),
    ]
    assert brain.related(from_id="5")[0].id == brain.as_of(2).related(from_id="5")[0].id
    assert brain.transaction_log(limit=1)[0].meta == {"why": "undo"}
