"""The ordering, projection and visibility laws, and paging."""

from datetime import date

import pytest

import brainlake as bl
from support import found, ids, lists, refused, rows, second, utc


@pytest.fixture
def ranked(holding):
    return holding(
        {
            "e": {"n": 2},
            "b": {"n": None},
            "f": {"n": 10},
            "a": {},
            "d": {"n": 2.0},
            "g": {"n": -1.5},
            "c": {"n": 2},
        }
    )


@pytest.fixture
def tiers(place):
    return place(
        lambda b: b.add(id="open", metadata={"n": 1}),
        lambda b: b.add(id="hidden", visibility="internal", metadata={"n": 2}),
        lambda b: b.relate("open", "open", visibility="internal"),
    )


@pytest.mark.parametrize(("order", "expected"), [("asc", "gcdefab"), ("desc", "fcdegab")])
def test_ties_go_by_id_and_nulls_last_in_both_directions(ranked, order, expected):
    assert ids(ranked.find(order_by="n", order=order)) == list(expected)
    for limit in range(8):
        assert ids(ranked.find(order_by="n", order=order, limit=limit)) == list(expected[:limit])
    assert ids(ranked.find(order_by="n", order=order, offset=2, limit=4)) == list(expected[2:6])


def test_a_mixed_field_sorts_by_kind_then_value(holding):
    ascending = [
        *(False, True),
        *(-5, 0.5, float(2**53), 2**53 + 1),
        *(utc(2020, 1, 1, 12), date(2020, 1, 2), utc(2020, 1, 2, 12)),
        *("10", "9", "Z", "a", "\uffff", "🦆"),
        [0],
    ]
    names = [f"e{99 - position}" for position in range(len(ascending))]
    brain = holding({name: {"v": value} for name, value in zip(names, ascending, strict=True)})
    assert ids(brain.find(order_by="v")) == names
    assert ids(brain.find(order_by="v", order="desc")) == names[::-1]


def test_engine_scalars_order_too(ranked):
    assert ids(ranked.find(order_by="system.createdAt")) == list("ebfadgc")
    assert ids(ranked.find(order_by="system.id", order="desc")) == list("gfedcba")


def test_an_unordered_page_goes_by_id(ranked):
    assert ids(ranked.find(limit=3)) == list("abc")
    assert ids(ranked.find(offset=5)) == list("fg")
    assert ids(ranked.find(offset=50)) == []


def test_find_has_no_default_limit(brain):
    brain.add_many([{}] * 300)
    assert len(brain.find()) == 300


@pytest.mark.parametrize(
    "options",
    [{"limit": -1}, {"offset": -1}, {"order_by": "n", "order": "up"}, {"cursor": "made up"}],
    ids=str,
)
def test_a_bad_option_is_refused(brain, options):
    brain.add(metadata={"n": 1})
    with refused(brain, bl.BadQueryParameterError):
        brain.find(**options)


@pytest.mark.parametrize("limit", [1, 3, 7])
@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "abcdefg"), ({"order_by": "n", "order": "desc"}, "fcdegab")],
    ids=["by id", "by field"],
)
def test_a_cursor_pages_through_one_generation(ranked, options, expected, limit):
    pages = [ranked.find(limit=limit, **options)]
    ranked.remove("g")
    ranked.update("e", metadata={"n": 99})
    ranked.add(id="cc", metadata={"n": 2})
    ranked.compact()
    while pages[-1].cursor is not None and len(pages) < 10:
        pages.append(ranked.find(limit=limit, cursor=pages[-1].cursor, **options))
    assert [ids(page) for page in pages] == [
        list(expected[start : start + limit]) for start in range(0, 7, limit)
    ]


def test_a_cursor_of_another_brain_is_refused(brain):
    with bl.open("memory://") as other:
        for each in (brain, other):
            each.add_many([{"id": "a"}, {"id": "b"}])
        with refused(other, bl.BadQueryParameterError):
            other.find(limit=1, cursor=brain.find(limit=1).cursor)


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda b, fields: b.get("a", fields=fields), id="get"),
        pytest.param(lambda b, fields: b.batch_get(["a"], fields=fields)["a"], id="batch_get"),
        pytest.param(lambda b, fields: b.find(fields=fields)[0], id="find"),
    ],
)
def test_fields_trim_a_record(place, read):
    metadata = {"x": 1, "y": 2, "null": None, "home": {"city": "Oslo", "zip": "0150"}}
    brain = place(lambda b: b.add("text", id="a", weight=0.5, metadata=metadata))
    entity = read(brain, ["x", "null", "home.city", "unheard_of", "system.createdAt"])
    assert (entity.id, entity.created_at) == ("a", second(1))
    assert entity.metadata == {"x": 1, "null": None, "home": {"city": "Oslo"}}
    assert (entity.type, entity.data, entity.weight, entity.updated_at) == (None,) * 4


def test_filter_and_order_may_use_fields_that_are_not_returned(ranked):
    hits = ranked.find(where={"n": {"gt": 0}}, order_by="n", order="desc", fields=["system.type"])
    assert [(hit.id, hit.type, hit.score) for hit in hits] == [(n, "thing", 1.0) for n in "fcde"]
    assert not any(hit.metadata for hit in hits)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["open"]),
        ({"include_system": True}, ["open"]),
        ({"include_internal": True}, ["hidden", "open"]),
    ],
    ids=str,
)
def test_internal_rows_are_listed_only_on_request(tiers, options, expected):
    assert found(tiers, **options) == expected
    assert tiers.count(**options) == len(expected)
    assert rows(tiers.aggregate(**options)) == [(len(expected),)]
    assert rows(tiers.sql("SELECT count(*) FROM entities", **options)) == [(len(expected),)]
    assert lists(tiers.diff(0, 3, **options).entities) == (expected, [], [])
    assert len(tiers.related(node="open", **options)) == len(expected) - 1


def test_internal_rows_stay_out_of_counts_and_filters(tiers):
    assert (tiers.counts.entities(), tiers.counts.relationships()) == (1, 0)
    assert found(tiers, {"system.id": "hidden"}) == []
    assert found(tiers, {"system.visibility": "internal"}) == []


def test_an_internal_row_answers_to_its_id(tiers):
    assert tiers.get("hidden").visibility == "internal"
    assert list(tiers.batch_get(["hidden"])) == ["hidden"]
    assert len(tiers.history("hidden")) == 1


def test_visibility_is_versioned(tiers):
    tiers.update("hidden", visibility="public")
    tiers.update("open", visibility="internal")
    seen = [found(tiers.as_of(generation)) for generation in (3, 4, 5)]
    assert seen == [["open"], ["hidden", "open"], ["hidden"]]


def test_callers_cannot_write_the_system_tier(tiers):
    with refused(tiers, bl.ValidationRefusedError):
        tiers.add(visibility="system")
    with refused(tiers, bl.ValidationRefusedError):
        tiers.update("open", visibility="system")
