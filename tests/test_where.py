"""The operator law and the field-addressing law."""

from datetime import date

import pytest

import brainlake as bl
from support import found, refused, second, utc

VALUES = {
    "null": None,
    "true": True,
    "one": 1,
    "one_f": 1.0,
    "half": 2.5,
    "big": 2**53 + 1,
    "big_f": float(2**53),
    "digit": "1",
    "word": "open",
    "upper": "Open",
    "padded": "open ",
    "date": date(2025, 3, 1),
    "noon": utc(2025, 3, 1, 12),
    "list": ["open", 1, None],
    "empty": [],
    "dict": {"k": 1},
}
EVERYONE = {*VALUES, "absent"}

MATCHES = [
    (1, "one one_f"),
    (None, "null absent"),
    ({"eq": 1.0}, "one one_f"),
    ({"eq": True}, "true"),
    ({"eq": "1"}, "digit"),
    ({"eq": "open"}, "word"),
    ({"eq": 2**53 + 1}, "big"),
    ({"eq": 2**53}, "big_f"),
    ({"eq": utc(2025, 3, 1, 12)}, "noon"),
    ({"eq": date(2025, 3, 1)}, "date"),
    ({"in": [2.5, "Open", None]}, "half upper null absent"),
    ({"in": []}, ""),
    ({"gt": 1}, "half big big_f"),
    ({"gt": float(2**53)}, "big"),
    ({"gte": 1, "lt": 2.5}, "one one_f"),
    ({"lte": 2.5}, "one one_f half"),
    ({"lt": "a"}, "digit upper"),
    ({"gt": "open"}, "padded"),
    ({"between": [1, 2.5]}, "one one_f half"),
    ({"between": [2.5, 1]}, ""),
    ({"gte": date(2025, 3, 1)}, "date noon"),
    ({"gt": utc(2025, 3, 1)}, "noon"),
    ({"between": ["2025-03-01T06:00:00Z", "2025-03-02"]}, "noon"),
    ({"contains": "open"}, "list"),
    ({"contains": 1.0}, "list"),
    ({"contains": True}, ""),
    ({"contains": "pen"}, ""),
    ({"hasAll": [1, "open"]}, "list"),
    ({"hasAll": [1, "shut"]}, ""),
    ({"exists": False}, "absent"),
    ({"missing": True}, "absent"),
    ({"exists": True}, " ".join(VALUES)),
    ({"missing": False}, " ".join(VALUES)),
]
OPPOSITES = {"eq": "ne", "in": "noneOf", "contains": "excludes"}


@pytest.fixture
def mixed(holding):
    return holding({"absent": {}} | {name: {"v": value} for name, value in VALUES.items()})


@pytest.fixture
def people(place):
    return place(
        lambda b: b.add(
            id="a",
            type="person",
            subtype="staff",
            service="hr",
            confidence=0.5,
            metadata={"age": 30, "type": "admin", "home": {"city": "Oslo", "geo": {"lat": 60}}},
        ),
        lambda b: b.add(id="b", type="person", metadata={"age": 40, "home": "none", "level": 3}),
        lambda b: b.add(id="c", type="robot", metadata={"id": "a", "system": "on", "os.name": "x"}),
    )


@pytest.mark.parametrize(("test", "expected"), MATCHES, ids=[str(test) for test, _ in MATCHES])
def test_an_operator_splits_the_rows_in_two(mixed, test, expected):
    inside = set(expected.split())
    outside = sorted(EVERYONE - inside)
    assert found(mixed, {"v": test}) == sorted(inside)
    assert mixed.count(where={"v": test}) == len(inside)
    assert found(mixed, {"not": {"v": test}}) == outside
    for operator, opposite in OPPOSITES.items():
        if isinstance(test, dict) and operator in test:
            assert found(mixed, {"v": {opposite: test[operator]}}) == outside


def test_long_spellings_are_aliases(mixed):
    aliases = {
        "equals": "eq",
        "notEquals": "ne",
        "greaterThan": "gt",
        "greaterThanOrEqual": "gte",
        "lessThan": "lt",
        "lessThanOrEqual": "lte",
    }
    for long, short in aliases.items():
        assert found(mixed, {"v": {long: 2.5}}) == found(mixed, {"v": {short: 2.5}}), long
    assert found(mixed, {"v": {"oneOf": [2.5]}}) == ["half"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, "abc"),
        ({"age": {"gte": 30}, "level": 3}, "b"),
        ({"allOf": [{"age": {"gt": 20}}, {"age": {"lt": 35}}]}, "a"),
        ({"anyOf": [{"age": 30}, {"system": "on"}]}, "ac"),
        ({"not": {"anyOf": [{"age": 30}, {"not": {"level": None}}]}}, "c"),
        ({"allOf": []}, "abc"),
        ({"anyOf": []}, ""),
        ({"home.city": "Oslo"}, "a"),
        ({"home.geo.lat": {"gte": 60}}, "a"),
        ({"home.city": {"missing": True}}, "bc"),
        ({"home": {"exists": True}}, "ab"),
        ({"os.name": "x"}, "c"),
        ({"type": "admin"}, "a"),
        ({"type": "person"}, ""),
        ({"id": "a"}, "c"),
        ({"system.id": {"in": ["a", "z"]}}, "a"),
        ({"system.type": "person"}, "ab"),
        ({"system.subtype": None}, "bc"),
        ({"system.service": {"ne": "hr"}}, "bc"),
        ({"system.confidence": {"lte": 0.5}}, "a"),
        ({"system.visibility": "public"}, "abc"),
        ({"system.createdAt": {"gte": second(2)}}, "bc"),
        ({"system.updatedAt": {"lt": "2026-01-01T00:00:02Z"}}, "a"),
        ({"unheard_of": {"exists": True}}, ""),
        ({"unheard_of": {"missing": True}}, "abc"),
    ],
    ids=str,
)
def test_filters_combine_and_address_fields(people, where, expected):
    assert found(people, where) == list(expected)


def test_type_subtype_and_service_narrow_a_find(people):
    assert found(people, type="person") == ["a", "b"]
    assert found(people, type=["robot", "unicorn"]) == ["c"]
    assert found(people, subtype="staff") == found(people, service="hr") == ["a"]
    assert people.count(type="person", where={"age": 40}) == 1


def test_an_unknown_field_is_refused_with_the_nearest_name(people):
    for ask in (
        lambda: people.find(where={"levle": 3}),
        lambda: people.count(where={"not": {"levle": 3}}),
        lambda: people.find(order_by="levle"),
        lambda: people.aggregate(group_by=["levle"]),
    ):
        with refused(people, bl.UnresolvableFieldError, "level"):
            ask()


def test_a_bare_engine_name_points_to_its_system_spelling(people):
    with refused(people, bl.UnresolvableFieldError, "system.createdAt"):
        people.find(order_by="createdAt")


@pytest.mark.parametrize("name", ["colour", "data", "vector", "_rev", "rev", "text", "level"])
def test_only_the_engine_scalars_live_under_system(brain, name):
    brain.add("text", id="a")
    with refused(brain, bl.UnresolvableFieldError):
        brain.find(where={f"system.{name}": 1})


def test_any_field_resolves_on_a_brain_that_never_held_a_row(brain):
    assert found(brain, {"anything": 1}, order_by="whatever") == []


def test_a_field_stays_known_after_its_last_row_is_gone(place):
    brain = place(lambda b: b.add(id="a", metadata={"rare": 1}), lambda b: b.remove("a"))
    brain.compact()
    assert found(brain, {"rare": 1}) == []


@pytest.mark.parametrize("metadata", [{"system.id": "x"}, {"system.x": 1}, {"system": {"a": 1}}])
def test_the_system_namespace_cannot_be_written(brain, metadata):
    brain.add(id="a")
    for write in (
        lambda: brain.add(metadata=metadata),
        lambda: brain.update("a", metadata=metadata),
        lambda: brain.relate("a", "a", metadata=metadata),
        lambda: brain.load([metadata]),
    ):
        with refused(brain, bl.ValidationRefusedError):
            write()


@pytest.mark.parametrize("operator", ["startsWith", "endsWith", "length", "matches"])
def test_text_operators_point_to_sql(brain, operator):
    brain.add(metadata={"title": "x"})
    with refused(brain, bl.UnsupportedOperatorError, "LIKE") as caught:
        brain.find(where={"title": {operator: "x"}})
    assert operator in str(caught.value)
    assert "title" in str(caught.value)


@pytest.mark.parametrize("operator", ["is", "isNot", "greaterEqual", "$gt", "EQ"])
def test_an_unknown_operator_is_refused_even_with_no_rows(brain, operator):
    with refused(brain, bl.UnsupportedOperatorError, operator):
        brain.find(where={"v": {operator: 1}})


@pytest.mark.parametrize(
    "where",
    [
        {"v": {"in": "abc"}},
        {"v": {"noneOf": 1}},
        {"v": {"hasAll": "x"}},
        {"v": {"between": [1]}},
        {"v": {"between": [1, 2, 3]}},
        {"v": {"exists": "yes"}},
        {"v": {"gt": None}},
        {"v": {"gt": [1]}},
        {"v": {"eq": [1]}},
        {"anyOf": {"v": 1}},
        {"not": [{"v": 1}]},
    ],
    ids=str,
)
def test_an_operand_of_the_wrong_shape_is_refused(brain, where):
    brain.add(metadata={"v": 1})
    with refused(brain, bl.BadQueryParameterError):
        brain.find(where=where)
