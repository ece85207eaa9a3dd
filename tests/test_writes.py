"""The id, merge and revision laws of single and batched writes."""

import uuid

import pytest

import brainlake as bl
from support import START, found, refused, second


def test_an_omitted_id_is_a_fresh_uuid7(brain):
    minted = [brain.add() for _ in range(20)]
    assert len(set(minted)) == 20
    assert {uuid.UUID(name).version for name in minted} == {7}


def test_an_entity_has_defaults(brain):
    assert brain.add(id="a") == "a"
    entity = brain.get("a")
    assert (entity.type, entity.visibility, entity.rev) == ("thing", "public", 1)
    assert (entity.data, entity.subtype, entity.metadata) == (None, None, {})
    assert entity.created_at == entity.updated_at == START


def test_every_attribute_survives_an_update_of_another(place):
    given = {
        "type": "person",
        "subtype": "customer",
        "confidence": 0.9,
        "weight": 0.3,
        "service": "crm",
        "created_by": "importer",
    }
    brain = place(
        lambda b: b.add("some text", id="a", **given),
        lambda b: b.update("a", metadata={"n": 1}),
    )
    entity = brain.get("a")
    assert {name: getattr(entity, name) for name in given} == given
    assert entity.data == "some text"
    assert (entity.created_at, entity.updated_at) == (second(1), second(2))


def test_update_merges_by_top_level_key(place):
    brain = place(
        lambda b: b.add(id="a", metadata={"keep": 1, "drop": 2, "null": 3, "deep": {"x": 1}}),
        lambda b: b.update("a", metadata={"deep": {"y": 2}, "null": None}),
        lambda b: b.update("a", metadata={"new": 4}, unset=["drop", "never there"]),
    )
    entity = brain.get("a")
    assert entity.metadata == {"keep": 1, "null": None, "deep": {"y": 2}, "new": 4}
    assert entity.rev == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("data", "new text"),
        ("type", "place"),
        ("subtype", "city"),
        ("confidence", 0.5),
        ("weight", 0.25),
        ("visibility", "internal"),
    ],
)
def test_update_sets_an_attribute(brain, name, value):
    brain.add(id="a", metadata={"n": 1})
    brain.update("a", **{name: value})
    assert getattr(brain.get("a"), name) == value
    assert brain.get("a").metadata == {"n": 1}


def test_an_update_that_changes_nothing_still_writes_a_version(brain):
    brain.add(id="a", metadata={"n": 1})
    brain.update("a", metadata={"n": 1})
    assert (brain.generation(), brain.get("a").rev) == (2, 2)


@pytest.mark.parametrize("name", ["never", "gone"])
def test_updating_what_is_not_there_is_refused(place, name):
    brain = place(lambda b: b.add(id="gone"), lambda b: b.remove("gone"))
    with refused(brain, bl.EntityNotFoundError, name):
        brain.update(name, metadata={"n": 1})


def test_a_taken_id_is_refused_skipped_or_merged(holding):
    brain = holding({"taken": {"x": 1}})
    with refused(brain, bl.EntityExistsError, "if_exists"):
        brain.add(id="taken")
    assert brain.add(id="taken", metadata={"x": 2}, if_exists="skip") == "taken"
    assert brain.generation() == 1
    brain.add(id="taken", metadata={"y": 2}, if_exists="merge")
    assert (brain.get("taken").metadata, brain.get("taken").rev) == ({"x": 1, "y": 2}, 2)


def test_a_merging_add_keeps_the_type_it_does_not_name(brain):
    brain.add(id="a", type="person")
    brain.add(id="a", metadata={"n": 1}, if_exists="merge")
    assert brain.get("a").type == "person"


@pytest.mark.parametrize("if_exists", ["skip", "merge"])
def test_a_free_id_is_added_whatever_if_exists_says(brain, if_exists):
    brain.add(id="a", if_exists=if_exists)
    assert brain.get("a").rev == 1


def test_removing_what_is_not_there_makes_no_generation(place):
    brain = place(lambda b: b.add(id="gone"), lambda b: b.remove("gone"))
    brain.remove("gone")
    brain.remove("never")
    brain.remove_many(["gone", "never"])
    assert brain.generation() == 2


def test_an_id_added_again_starts_afresh_but_continues_its_rev(place):
    brain = place(
        lambda b: b.add(id="a", metadata={"old": 1}),
        lambda b: b.update("a", metadata={"old": 2}),
        lambda b: b.remove("a"),
        lambda b: b.add(id="a", metadata={"new": 1}),
    )
    entity = brain.get("a")
    assert (entity.rev, entity.metadata, entity.created_at) == (3, {"new": 1}, second(4))
    with refused(brain, bl.RevisionConflictError):
        brain.update("a", metadata={"new": 2}, if_rev=1)


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda b, rev: b.update("a", metadata={"n": 3}, if_rev=rev), id="update"),
        pytest.param(lambda b, rev: b.remove("a", if_rev=rev), id="remove"),
    ],
)
def test_if_rev_passes_only_the_current_revision(place, write):
    brain = place(lambda b: b.add(id="a"), lambda b: b.update("a", metadata={"n": 2}))
    with refused(brain, bl.RevisionConflictError) as caught:
        write(brain, 1)
    assert (caught.value.id, caught.value.expected, caught.value.actual) == ("a", 1, 2)
    write(brain, 2)
    assert brain.generation() == 3


def test_each_batch_is_one_generation(brain):
    added = brain.add_many([{"id": "a"}, {"id": "b"}, {"metadata": {"n": 0}}])
    assert added[:2] == ["a", "b"]
    brain.update_many([{"id": name, "metadata": {"n": 1}} for name in added])
    assert brain.count(where={"n": 1}) == 3
    brain.remove_many([added[2], {"id": "b", "if_rev": 2}])
    assert (found(brain), brain.generation()) == (["a"], 3)


@pytest.mark.parametrize(
    ("call", "items", "error"),
    [
        ("add_many", [{"id": "new"}, {"id": "a"}], bl.EntityExistsError),
        ("add_many", [{"id": "new"}, {"id": "new"}], bl.EntityExistsError),
        (
            "update_many",
            [{"id": "a", "data": "x"}, {"id": "z", "data": "x"}],
            bl.EntityNotFoundError,
        ),
        ("remove_many", ["a", {"id": "b", "if_rev": 9}], bl.RevisionConflictError),
        (
            "relate_many",
            [{"from_id": "a", "to_id": "b"}, {"from_id": "a", "to_id": "z"}],
            bl.EntityNotFoundError,
        ),
    ],
)
def test_one_bad_item_refuses_the_whole_batch(brain, call, items, error):
    brain.add_many([{"id": "a"}, {"id": "b"}])
    with refused(brain, error):
        getattr(brain, call)(items)
    assert [brain.get(name).rev for name in "ab"] == [1, 1]


@pytest.mark.parametrize("call", ["add_many", "update_many", "remove_many", "relate_many"])
def test_an_empty_batch_makes_no_generation(brain, call):
    getattr(brain, call)([])
    assert brain.generation() == 0


def test_batch_get_leaves_out_missing_ids(holding):
    brain = holding({"a": {"n": 1}, "b": {"n": 2}, "c": {"n": 3}})
    entities = brain.batch_get(["c", "missing", "a", "c"])
    assert entities == {"a": brain.get("a"), "c": brain.get("c")}
    assert brain.batch_get([]) == {}


def test_counts_follow_every_write(place):
    brain = place(
        lambda b: b.add_many([{"id": name, "type": "cat", "subtype": "tabby"} for name in "abc"]),
        lambda b: b.add(id="d", type="fish"),
        lambda b: b.update("a", type="dog"),
        lambda b: b.update("b", subtype="manx"),
        lambda b: b.remove("d"),
    )
    assert brain.counts.entities() == 3
    assert brain.counts.by_type() == {"cat": 2, "dog": 1}
    assert brain.counts.by_subtype("cat") == {"manx": 1, "tabby": 1}
    assert brain.as_of(2).counts.by_type() == {"cat": 3, "fish": 1}
