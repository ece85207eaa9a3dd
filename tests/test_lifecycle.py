"""Opening, closing and sharing a brain."""

import pytest

import brainlake as bl
from support import found, refused


def test_the_contract_version_is_two():
    assert bl.contract_version() == 2


def test_a_new_brain_is_empty(brain):
    assert brain.generation() == 0
    assert brain.get("a") is None
    assert brain.count() == 0
    assert found(brain) == []
    assert len(brain.related(node="a")) == 0
    assert len(brain.history("a")) == 0
    assert len(brain.schema()) == 0


def test_upkeep_calls_can_be_repeated_and_make_no_generation(brain):
    for written, name in enumerate("ab"):
        for call in (brain.init, brain.flush, brain.checkpoint, brain.compact):
            call()
            call()
        assert brain.generation() == written
        brain.add(id=name)
    assert found(brain) == ["a", "b"]


@pytest.mark.parametrize("durability", ["commit", "window"])
def test_a_reopened_brain_carries_on(path, durability):
    with bl.open(path, durability=durability) as brain:
        brain.add(id="a", metadata={"n": 1})
    with bl.open(str(path)) as brain:
        brain.update("a", metadata={"n": 2})
        assert brain.generation() == 2
        assert brain.as_of(1).get("a").metadata == {"n": 1}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with bl.open("~/notes") as brain:
        brain.add(id="a")
    with bl.open(tmp_path / "notes", read_only=True) as brain:
        assert found(brain) == ["a"]


def test_a_folder_name_may_hold_awkward_characters(tmp_path):
    folder = tmp_path / "größe 100% #1"
    with bl.open(folder) as brain:
        brain.add(id="a")
        brain.checkpoint()
    with bl.open(folder) as brain:
        assert found(brain) == ["a"]
    assert list(tmp_path.iterdir()) == [folder]


def test_memory_brains_keep_history_and_share_nothing():
    with bl.open("memory://") as one, bl.open("memory://") as other:
        one.add(id="a")
        one.checkpoint()
        one.remove("a")
        one.compact()
        assert found(one.as_of(1)) == ["a"]
        assert found(one) == []
        assert other.generation() == 0


@pytest.mark.parametrize("name", ["thesis.txt", "drafts/thesis.txt"])
def test_a_place_that_holds_something_else_is_left_alone(home, name):
    home.write(name, b"chapter one")
    with pytest.raises(bl.BrainyError):
        home.open()
    assert home.contents() == {name: b"chapter one"}


def test_read_only_does_not_create_a_brain(path):
    with pytest.raises(bl.StoreNotFoundError):
        bl.open(path, read_only=True)
    assert not path.exists()


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda b: b.add(id="b"), id="add"),
        pytest.param(lambda b: b.update("a", metadata={"n": 1}), id="update"),
        pytest.param(lambda b: b.remove("a"), id="remove"),
        pytest.param(lambda b: b.relate("a", "a"), id="relate"),
        pytest.param(lambda b: b.transact([{"op": "add"}]), id="transact"),
        pytest.param(lambda b: b.load([{"n": 1}]), id="load"),
        pytest.param(lambda b: b.checkpoint(), id="checkpoint"),
        pytest.param(lambda b: b.compact(), id="compact"),
        pytest.param(lambda b: b.compact_history(before=1), id="compact_history"),
        pytest.param(lambda b: b.cleanup(), id="cleanup"),
    ],
)
def test_a_read_only_handle_refuses_to_write(brain, open_brain, write):
    brain.add(id="a")
    reader = open_brain(read_only=True)
    with refused(reader, bl.ReadOnlyError):
        write(reader)


def test_a_handle_sees_what_another_committed(brain, open_brain):
    reader = open_brain(read_only=True)
    brain.add(id="a")
    assert found(reader) == ["a"]
    brain.add(id="b")
    brain.compact()
    brain.remove("a")
    assert found(reader) == ["b"]
    assert reader.generation() == 3


def test_a_stale_handle_checks_the_head_before_it_does_nothing(brain, open_brain):
    stale = open_brain(max_staleness=3600)
    assert stale.get("a") is None
    brain.add(id="a")
    stale.remove("a")
    assert brain.get("a") is None


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda b: b.get("a"), id="get"),
        pytest.param(lambda b: b.find(), id="find"),
        pytest.param(lambda b: b.sql("SELECT 1"), id="sql"),
        pytest.param(lambda b: b.now(), id="now"),
        pytest.param(lambda b: b.add(), id="add"),
    ],
)
def test_a_closed_brain_refuses(path, call):
    with bl.open(path) as brain:
        brain.add(id="a")
    with pytest.raises(bl.ClosedError):
        call(brain)


def test_a_released_view_refuses_and_the_brain_carries_on(brain):
    brain.add(id="a")
    with brain.now() as view:
        assert found(view) == ["a"]
    with pytest.raises(bl.ClosedError):
        view.get("a")
    view.release()
    assert found(brain) == ["a"]


def test_records_outlive_their_brain(brain):
    brain.add(id="a", metadata={"n": 1})
    brain.checkpoint()
    entity, results = brain.get("a"), brain.find()
    brain.close()
    assert entity.metadata == results[0].metadata == {"n": 1}


def test_an_unknown_durability_is_refused(path):
    with pytest.raises(bl.BadQueryParameterError):
        bl.open(path, durability="eventually")
    assert not path.exists()
