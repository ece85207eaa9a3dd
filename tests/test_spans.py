"""Runs of one value, and diffs field by field."""

import json
from datetime import timedelta
from itertools import groupby

import pytest

import brainlake as bl
from churn import story
from support import refused, rows, second

COLUMNS = [
    "system.validFrom",
    "system.validTo",
    "system.duration",
    "system.previous",
    "system.next",
]


def runs(view, field, types):
    """Work the runs out from each id's history."""
    for key in [f"e{at}" for at in range(9)]:

        def value(version):
            entity = version.entity
            shown = entity and entity.visibility == "public" and entity.type in types
            return entity.metadata.get(field) if shown else None

        starts = [
            (held, next(group).timestamp) for held, group in groupby(view.history(key), value)
        ]
        padded = [(None, None), *starts, (None, None)]
        for (before, _), (held, start), (after, end) in zip(
            padded, starts, padded[2:], strict=False
        ):
            if held is not None:
                yield key, held, start, end, end and end - start, before, after


@pytest.mark.parametrize("seed", [0, 1])
def test_runs_follow_from_history(place, seed):
    brain = place(*story(seed, length=30))
    for view in (brain.now(), brain.as_of(17)):
        for field in ("shop", "amount", "paid", "seen", "tags"):
            assert rows(view.spans(field)) == list(runs(view, field, "ab"))
            assert rows(view.spans(field, type="a")) == list(runs(view, field, "a"))


@pytest.fixture
def ticket(place):
    def write(**metadata):
        return lambda brain: brain.add(id="t", metadata=metadata, if_exists="merge")

    return place(
        write(status="open", owner="ann"),
        write(owner="bo"),
        write(status="closed"),
        lambda brain: brain.remove("t"),
        write(status="closed", owner="ann"),
    )


def test_removal_is_a_gap_and_an_open_run_has_no_end(ticket):
    spans = ticket.spans("status")
    assert spans.to_arrow().column_names == ["system.id", "status", *COLUMNS]
    assert rows(spans) == [
        ("t", "open", second(1), second(3), timedelta(seconds=2), None, "closed"),
        ("t", "closed", second(3), second(4), timedelta(seconds=1), "open", None),
        ("t", "closed", second(5), None, None, None, None),
    ]
    assert rows(ticket.as_of(2).spans("status")) == [
        ("t", "open", second(1), None, None, None, None)
    ]


def test_where_tests_the_first_version_and_a_window_picks_whole_runs(ticket):
    def starts(**options):
        return [row[2] for row in rows(ticket.spans("status", **options))]

    assert starts(where={"owner": "ann"}) == [second(1), second(5)]
    assert starts(where={"owner": "bo", "system.id": "t"}) == [second(3)]
    assert starts(where={"system.id": "other"}) == []
    assert starts(start=2, end=3) == [second(1), second(3)]
    assert starts(start=second(4)) == [second(5)]
    for call, error in [
        (lambda: ticket.spans("staus"), bl.UnresolvableFieldError),
        (lambda: ticket.spans("system.id"), bl.BadQueryParameterError),
        (lambda: ticket.spans("status", start=3, end=2), bl.BadQueryParameterError),
    ]:
        with refused(ticket, error):
            call()


def test_equal_numbers_are_one_run_and_other_kinds_are_not(brain):
    for value in (1, 1.0, "1", True):
        brain.add(id="a", metadata={"x": value}, if_exists="merge")
    assert [json.loads(row[1]) for row in rows(brain.spans("x"))] == [1, "1", True]


def test_changes_has_a_row_for_each_field_that_differs(place):
    old = {"n": 1, "same": 1, "gone": None, "address": {"city": "Oslo", "zip": 1}}
    new = {"n": 1.0, "address": {"city": "Bern", "zip": 1}, "tags": ["x"]}
    brain = place(
        lambda brain: brain.add_many(
            [{"id": "a", "metadata": old}, {"id": "b", "metadata": {"n": 2}}]
        ),
        lambda brain: brain.update("a", metadata=new, unset=["gone"], subtype="big"),
        lambda brain: brain.remove("b"),
        lambda brain: brain.add(id="c", type="note"),
    )
    changes = brain.diff(1, 4).changes()
    assert changes.to_arrow().column_names == ["system.id", "field", "before", "after"]
    assert rows(changes) == [
        ("a", "address.city", '"Oslo"', '"Bern"'),
        ("a", "gone", "null", None),
        ("a", "n", "1", "1.0"),
        ("a", "system.subtype", None, '"big"'),
        ("a", "tags", None, '["x"]'),
        ("b", "n", "2", None),
        ("b", "system.type", '"thing"', None),
        ("c", "system.type", None, '"note"'),
    ]
    assert rows(brain.diff(4, 1).changes()) == [(*row[:2], row[3], row[2]) for row in rows(changes)]
    assert rows(brain.diff(2, 2).changes()) == []


def test_changes_shows_nothing_of_a_hidden_version(brain):
    brain.add(id="a", metadata={"x": 1})
    brain.update("a", metadata={"x": "secret"}, visibility="internal")
    assert {row[3] for row in rows(brain.diff(1, 2).changes())} == {None}
    assert rows(brain.diff(1, 2, include_internal=True).changes()) == [
        ("a", "system.visibility", '"public"', '"internal"'),
        ("a", "x", "1", '"secret"'),
    ]
