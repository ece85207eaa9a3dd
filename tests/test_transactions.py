"""A batch applies in order, as one generation or not at all."""

import pytest

import brainlake as bl
from support import found, ids, refused


def test_later_ops_see_earlier_ones(brain):
    view = brain.transact(
        [
            {"op": "add", "id": "a", "metadata": {"x": 1}},
            {"op": "update", "id": "a", "metadata": {"y": 2}, "if_rev": 1},
            {"op": "add", "id": "b"},
            {"op": "relate", "from_id": "a", "to_id": "b"},
        ]
    )
    assert view.generation == brain.generation() == 1
    assert list(view.receipt.ids) == ["a", "a", "b", *ids(view.related(node="a"))]
    (version,) = brain.history("a")
    assert version.change == "added"
    assert (version.entity.metadata, version.entity.rev) == ({"x": 1, "y": 2}, 2)


def test_the_returned_view_stays_at_its_commit(brain):
    view = brain.transact([{"op": "add", "id": "a"}])
    brain.remove("a")
    assert found(view) == ["a"]


def test_remove_then_add_is_an_update_that_drops_fields_and_edges(place):
    brain = place(
        lambda b: b.add(id="a", metadata={"old": 1}),
        lambda b: b.relate("a", "a"),
        lambda b: b.transact(
            [{"op": "remove", "id": "a"}, {"op": "add", "id": "a", "metadata": {"new": 1}}]
        ),
    )
    assert [version.change for version in brain.history("a")] == ["added", "updated"]
    assert (brain.get("a").metadata, brain.get("a").rev) == ({"new": 1}, 2)
    assert len(brain.related(node="a")) == 0


def test_a_removal_cascades_to_edges_of_its_own_batch(brain):
    brain.transact(
        [
            {"op": "add", "id": "a"},
            {"op": "add", "id": "b"},
            {"op": "relate", "from_id": "a", "to_id": "b"},
            {"op": "remove", "id": "b"},
        ]
    )
    assert found(brain) == ["a"]
    assert len(brain.related(node="a")) == brain.counts.relationships() == 0


@pytest.mark.parametrize(
    ("op", "error"),
    [
        ({"op": "add", "id": "new"}, bl.EntityExistsError),
        ({"op": "update", "id": "old", "data": "x"}, bl.EntityNotFoundError),
        ({"op": "update", "id": "new", "data": "x", "if_rev": 7}, bl.RevisionConflictError),
        ({"op": "relate", "from_id": "new", "to_id": "old"}, bl.EntityNotFoundError),
        ({"op": "update_relation", "id": "r", "weight": 0.5}, bl.RelationNotFoundError),
        ({"op": "add", "metadata": {"system.id": 1}}, bl.ValidationRefusedError),
        ({"op": "upsert", "id": "new"}, bl.BadQueryParameterError),
        ({"op": "add", "metdata": {}}, bl.BadQueryParameterError),
        ({"op": "remove"}, bl.BadQueryParameterError),
        ({"id": "new"}, bl.BadQueryParameterError),
    ],
    ids=str,
)
def test_one_bad_op_undoes_the_batch(brain, op, error):
    brain.add(id="old")
    with refused(brain, error):
        brain.transact([{"op": "add", "id": "new"}, {"op": "remove", "id": "old"}, op])
    assert found(brain) == ["old"]
    brain.add(id="new")
    assert brain.get("new").rev == 1


def test_a_batch_of_no_ops_makes_no_generation(brain):
    brain.add(id="a")
    view = brain.transact(
        [{"op": "remove", "id": "z"}, {"op": "add", "id": "a", "if_exists": "skip"}]
    )
    assert view.generation == brain.generation() == 1
    assert list(view.receipt.ids) == ["z", "a"]


@pytest.mark.parametrize("expected", [0, 1])
def test_if_at_generation_must_be_the_newest(brain, open_brain, expected):
    brain.add(id="a")
    open_brain().add(id="b")
    ops = [{"op": "add", "id": "c"}]
    with refused(brain, bl.GenerationConflictError) as caught:
        brain.transact(ops, if_at_generation=expected)
    assert (caught.value.expected, caught.value.actual) == (expected, 2)
    assert brain.transact(ops, if_at_generation=2).generation == 3


def test_a_checkpoint_does_not_count_as_a_conflict(brain):
    brain.add(id="a")
    brain.compact()
    assert brain.transact([{"op": "remove", "id": "a"}], if_at_generation=1).generation == 2


def test_a_transaction_block_commits_on_exit(brain):
    brain.add(id="old")
    with brain.transaction() as tx:
        tx.add(id="a")
        minted = tx.add(metadata={"n": 1})
        tx.update("a", metadata={"n": 2})
        tx.relate("a", minted)
        tx.remove("old")
        assert found(brain) == ["old"]
    assert brain.generation() == 2
    assert found(brain) == sorted(["a", minted])
    assert brain.related(from_id="a")[0].to_id == minted


def test_an_exception_abandons_a_transaction_block(brain):
    def fail_midway():
        with brain.transaction() as tx:
            tx.add(id="a")
            raise KeyError

    with pytest.raises(KeyError):
        fail_midway()
    assert brain.generation() == 0
