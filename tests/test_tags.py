"""Tags: durable names for generations."""

import pickle

import pytest

import brainlake as bl
from support import found, lists, refused, second


@pytest.fixture
def three(holding):
    return holding({"a": {}, "b": {}, "c": {}})


def test_a_tag_is_a_point_and_makes_no_generation(three):
    assert three.tag("first", 1) == 1
    assert three.tag("by time", second(2)) == 2
    assert three.tag("newest") == 3
    assert three.tag("again", bl.Tag("first")) == 1
    assert three.generation() == 3
    assert three.tags() == {"first": 1, "by time": 2, "newest": 3, "again": 1}
    assert found(three.as_of(bl.Tag("by time"))) == ["a", "b"]
    assert three.as_of(bl.Tag("by time"), exclusive=True).generation == 1
    assert lists(three.diff(bl.Tag("first"), bl.Tag("newest")).entities) == (["b", "c"], [], [])
    assert len(three.history("a", since=bl.Tag("first"))) == 0
    assert pickle.loads(pickle.dumps(bl.Tag("first"))) == bl.Tag("first")


def test_a_tag_moves_only_when_told_to(three):
    three.tag("t", 1)
    assert three.tag("t", 1) == 1
    with refused(three, bl.BadQueryParameterError, "replace=True"):
        three.tag("t", 2)
    assert three.tag("t", 2, replace=True) == 2
    three.untag("t")
    assert three.tags() == {}


def test_what_names_nothing_is_refused(three):
    three.tag("audit")
    for call in (lambda: three.as_of(bl.Tag("audti")), lambda: three.untag("audti")):
        with refused(three, bl.BadQueryParameterError, '"audit"'):
            call()
    with refused(three, bl.BadQueryParameterError, "Tag(name)"):
        three.as_of("audit")
    for name, point in [("", 1), (None, 1), (7, 1), ("late", 4)]:
        with refused(three, bl.BadQueryParameterError):
            three.tag(name, point)
    with refused(three, bl.LimitExceededError):
        three.tag("x" * 1025)
    assert three.tags() == {"audit": 3}


def test_a_view_sees_no_tag_past_itself(three):
    view = three.as_of(2)
    three.tag("early", 1)
    three.tag("late", 3)
    assert view.tags() == {"early": 1}
    with refused(three, bl.BadQueryParameterError, "past this view"):
        view.as_of(bl.Tag("late"))


def test_tags_reach_other_handles_and_backups(brain, open_brain, tmp_path):
    brain.add(id="a")
    other = open_brain()
    view = other.now()
    brain.tag("kept")
    assert view.as_of(bl.Tag("kept")).generation == 1
    other.tag("dropped", 0)
    brain.untag("dropped")
    brain.compact()
    brain.persist(tmp_path / "copy")
    brain.close()
    assert open_brain().tags() == {"kept": 1}
    with bl.open(tmp_path / "copy") as copy:
        assert copy.tags() == {"kept": 1}
        with pytest.raises(bl.ReadOnlyError):
            copy.tag("new")


def test_a_tag_of_any_handle_holds_history_back(three, open_brain):
    open_brain().tag("hold", 2)
    assert three.compact_history(3) == 2
    assert found(three.as_of(bl.Tag("hold"))) == ["a", "b"]
    with refused(three, bl.GenerationCompactedError):
        three.tag("gone", 1)
    three.untag("hold")
    assert three.compact_history(3) == 3
