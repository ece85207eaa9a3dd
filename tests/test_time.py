"""Views, history, differences and the doors from dates to generations."""

import json
from datetime import date, datetime, timedelta

import pytest

import brainlake as bl
from support import MILLISECOND, START, found, lists, refused, rows, second, typed


@pytest.fixture
def story(place):
    """Six generations, of which generation n is stamped `second(n)`."""
    return place(
        lambda b: b.add(id="a", metadata={"n": 1, "old": True}),
        lambda b: b.add(id="b", metadata={"n": 1}),
        lambda b: b.transact(
            [{"op": "update", "id": "a", "metadata": {"n": 2}, "unset": ["old"]}],
            meta={"why": "audit", "ticket": 7},
        ),
        lambda b: b.remove("b"),
        lambda b: b.add(id="c", metadata={"n": 1}),
        lambda b: b.update("a", metadata={"n": 1, "old": True}),
    )


def generations(items):
    return [item.generation for item in items]


def parsed(text):
    return None if text is None else json.loads(text)


def test_a_view_answers_as_of_its_generation(story):
    seen = ["".join(found(story.as_of(generation), {"n": 1})) for generation in range(7)]
    assert seen == ["", "a", "ab", "b", "", "c", "ac"]


def test_a_view_never_changes(story):
    view = story.now()
    story.remove("a")
    story.add(id="d")
    story.compact()
    assert (view.generation, view.timestamp) == (6, second(6))
    assert found(view) == ["a", "c"]
    assert view.get("a").rev == 3


def test_a_view_shows_its_place_in_time(story):
    text = repr(story.as_of(3))
    assert "3" in text
    assert "2026-01-01" in text


@pytest.mark.parametrize(
    ("point", "inclusive", "exclusive"),
    [
        (3, 3, 2),
        (second(3), 3, 2),
        (second(3) - MILLISECOND, 2, 2),
        (second(3) + MILLISECOND, 3, 3),
        (second(3) + timedelta(microseconds=999), 3, 2),
        ("2026-01-01T00:00:03", 3, 2),
        ("2025-12-31T19:00:03-05:00", 3, 2),
        (date(2026, 1, 1), 0, 0),
        ("2026-01-02", 6, 6),
    ],
    ids=str,
)
def test_a_point_resolves_to_a_generation(story, point, inclusive, exclusive):
    assert story.as_of(point).generation == inclusive
    assert story.as_of(point, exclusive=True).generation == exclusive


@pytest.mark.parametrize(
    "point",
    [2, -1, 1_767_225_600_000, 2**70, 1.0, True, datetime(2026, 1, 2), "noon", "2026-02-30"],
)
def test_a_bad_point_is_refused(brain, point):
    brain.add()
    with refused(brain, bl.BadQueryParameterError):
        brain.as_of(point)


def test_an_instant_means_the_newest_of_commits_that_share_a_stamp(brain):
    brain.add()
    brain.add()
    assert brain.as_of(START).generation == 2
    assert brain.as_of(START, exclusive=True).generation == 0


def test_a_clock_that_steps_back_is_recorded_as_it_was(place, clock):
    def add_at(number):
        def step(brain):
            clock.now = second(number)
            brain.add()

        return step

    brain = place(*map(add_at, [10, 30, 40, 20, 50]))
    assert brain.as_of(4).timestamp == second(20)
    resolved = [brain.as_of(second(number)).generation for number in (9, 10, 20, 35, 49, 50)]
    assert resolved == [0, 1, 4, 4, 4, 5]


def test_a_view_sees_nothing_past_itself(story):
    view = story.as_of(3)
    assert generations(view.history("a")) == [1, 3]
    assert generations(view.history("c")) == []
    assert generations(view.transaction_log()) == [3, 2, 1]
    assert view.as_of(second(6)).generation == 3
    assert view.history("a").to_arrow()["system.untilGeneration"].to_pylist() == [3, None]
    with pytest.raises(bl.BadQueryParameterError):
        view.as_of(4)


def test_history_lists_versions_oldest_first(story):
    added, removed = story.history("b")
    assert (added.generation, added.timestamp, added.change) == (2, second(2), "added")
    assert added.entity == story.as_of(2).get("b")
    assert (removed.generation, removed.change, removed.entity) == (4, "removed", None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"since": 1}, [3, 6]),
        ({"until": 3}, [1, 3]),
        ({"since": second(1), "until": second(5)}, [3]),
        ({"limit": 2}, [3, 6]),
        ({"until": 5, "limit": 1}, [3]),
        ({"since": 6}, []),
    ],
    ids=str,
)
def test_history_takes_a_window(story, options, expected):
    versions = story.history("a", **options)
    assert generations(versions) == expected
    assert [v.change for v in versions] == ["added" if g == 1 else "updated" for g in expected]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        pytest.param(2, 5, (["c"], ["b"], ["a"]), id="forwards"),
        pytest.param(5, 2, (["b"], ["c"], ["a"]), id="backwards"),
        pytest.param(second(2), second(5), (["c"], ["b"], ["a"]), id="instants"),
        pytest.param(1, 6, (["c"], [], []), id="changes that were undone"),
        pytest.param(0, 3, (["a", "b"], [], []), id="from nothing"),
        pytest.param(3, 3, ([], [], []), id="no interval"),
    ],
)
def test_diff_compares_two_states(story, a, b, expected):
    assert lists(story.diff(a, b).entities) == expected


def test_diff_sees_types_and_attributes_but_not_revisions(place):
    brain = place(
        lambda b: b.add_many([{"id": name, "metadata": {"n": 1, "m": 2}} for name in "abcde"]),
        lambda b: b.update("a", metadata={"n": 1.0}),
        lambda b: b.update("b", subtype="new"),
        lambda b: b.update("c", metadata={"extra": None}),
        lambda b: b.update("d", metadata={"n": 1}),
        lambda b: b.remove("e"),
        lambda b: b.add(id="e", metadata={"m": 2, "n": 1}),
    )
    assert lists(brain.diff(1, 7).entities) == ([], [], ["a", "b", "c"])


def test_a_diff_is_a_table_of_ids(story):
    table = story.diff(2, 5).to_arrow()
    assert table.column_names == ["system.id", "system.kind", "system.change"]
    assert sorted(rows(table)) == [
        ("a", "entity", "modified"),
        ("b", "entity", "removed"),
        ("c", "entity", "added"),
    ]


def test_touched_ids_include_changes_that_were_undone(story):
    edge = story.relate("a", "c")
    assert list(story.changed_between(1, 6).entities) == ["a", "b", "c"]
    assert list(story.changed_between(3, 5).entities) == ["b", "c"]
    touched = story.now().since(story.as_of(5))
    assert (list(touched.entities), list(touched.relations)) == (["a"], [edge])


def test_the_transaction_log_is_newest_first_and_includes_both_bounds(story):
    assert generations(story.transaction_log()) == [6, 5, 4, 3, 2, 1]
    assert generations(story.transaction_log(start=2, end=second(4))) == [4, 3, 2]
    plain, noted = story.transaction_log(end=4, limit=2)
    assert plain.meta is None
    assert noted.timestamp == second(3)
    assert typed(noted.meta) == typed({"why": "audit", "ticket": 7})
    with refused(story, bl.BadQueryParameterError):
        story.transaction_log(start=4, end=2)


def test_generation_at_answers_with_the_commit_and_its_stamp(story):
    commit = story.generation_at(second(3.5))
    assert (commit.generation, commit.timestamp) == (3, second(3))
    assert story.generation_at("2030-01-01").generation == 6
    with refused(story, bl.NoGenerationAtError):
        story.generation_at(START)


def test_history_bounds_are_the_first_and_last_commits(story):
    bounds = story.history_bounds()
    assert (bounds.oldest.generation, bounds.oldest.timestamp) == (1, second(1))
    assert (bounds.newest.generation, bounds.newest.timestamp) == (6, second(6))


def test_a_new_brain_has_no_bounds(brain):
    with refused(brain, bl.NoGenerationAtError):
        brain.history_bounds()


def test_history_samples_are_spread_by_time_without_repeats(brain, clock):
    for number in (0, 1, 2, 3, 100):
        clock.now = second(number)
        brain.add()
    assert generations(brain.history_samples(2)) == [1, 5]
    assert generations(brain.history_samples(5)) == [1, 4, 5]
    assert generations(brain.history_samples(10_000)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("count", [0, -1, 10_001])
def test_a_sample_count_out_of_range_is_refused(brain, count):
    brain.add()
    with refused(brain, bl.BadQueryParameterError):
        brain.history_samples(count)
