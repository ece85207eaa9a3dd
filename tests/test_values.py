"""Values read back as they were written, wherever the rows lie."""

import math
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import brainlake as bl
from support import found, refused, rows, typed, utc

KEPT = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    0.1,
    5e-324,
    1.7976931348623157e308,
    2**53 + 1,
    2**63 - 1,
    -(2**63),
    "",
    "1",
    " Padded ",
    "nul\0inside",
    "żółć 🦆",
    "2026-01-01T00:00:00Z",
    date(1, 1, 1),
    date(2024, 2, 29),
    utc(1969, 12, 31, 23, 59, 59, 999_999),
    utc(9999, 12, 31, 1, 2, 3, 456_789),
    [],
    {},
    [1, 1.0, True, "1", None, [date(2020, 1, 1)], {"k": utc(2020, 1, 1)}],
    {"a": {"b": {"c": None}}, "empty": {}},
]


def test_every_kind_of_value_can_share_one_field(holding):
    entities = {f"e{number}": {"v": value} for number, value in enumerate(KEPT)}
    brain = holding(entities)
    assert {key: typed(brain.get(key).metadata) for key in entities} == typed(entities)
    assert {hit.id: typed(hit.metadata) for hit in brain.find()} == typed(entities)


def test_every_kind_of_value_survives_in_a_field_of_its_own(holding):
    metadata = {f"f{number}": value for number, value in enumerate(KEPT)}
    brain = holding(dict.fromkeys("abc", metadata))
    assert [typed(hit.metadata) for hit in brain.find()] == [typed(metadata)] * 3


def test_null_is_not_absence(holding):
    brain = holding({"null": {"v": None}, "absent": {}, "set": {"v": 1}})
    assert brain.get("null").metadata == {"v": None}
    assert brain.get("absent").metadata == {}


def test_negative_zero_keeps_its_sign_and_equals_zero(holding):
    brain = holding({"minus": {"v": -0.0}, "plus": {"v": 0.0}})
    assert math.copysign(1, brain.get("minus").metadata["v"]) == -1
    assert found(brain, {"v": 0}) == ["minus", "plus"]
    assert found(brain, {"v": {"lt": 0.0}}) == []


def test_awkward_keys_are_kept_apart(holding):
    metadata = {"a.b": 1, "a": {"b": 2, "c.d": 3}, "A": 4, "a b": 5, 'q"': 6, "名": 7, "a\\": 8}
    brain = holding(dict.fromkeys("xyz", metadata))
    assert [hit.metadata for hit in brain.find()] == [metadata] * 3


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (np.int32(7), 7),
        (np.uint64(7), 7),
        (np.float32(0.5), 0.5),
        (np.float64(1), 1.0),
        (np.bool_(True), True),
        (np.str_("x"), "x"),
        (np.datetime64("2020-01-02T03:04:05"), utc(2020, 1, 2, 3, 4, 5)),
        (pd.Timestamp("2020-01-02T03:04:05Z"), utc(2020, 1, 2, 3, 4, 5)),
        (float("nan"), None),
        ([float("nan")], [None]),
        (pd.NaT, None),
        (np.datetime64("NaT", "us"), None),
        (datetime(2020, 1, 2, 3), utc(2020, 1, 2, 3)),
        (datetime(2020, 1, 2, 3, tzinfo=timezone(timedelta(hours=2))), utc(2020, 1, 2, 1)),
        (Decimal("19.99"), 19.99),
    ],
    ids=repr,
)
def test_a_foreign_scalar_becomes_its_python_twin(brain, given, stored):
    brain.add(id="a", metadata={"v": given})
    assert typed(brain.get("a").metadata["v"]) == typed(stored)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(2**63, id="above int64"),
        pytest.param(-(2**63) - 1, id="below int64"),
        pytest.param(np.uint64(2**64 - 1), id="wide numpy int"),
        pytest.param(Decimal("0.12345678901234567890123"), id="long decimal"),
        pytest.param(pd.Timestamp("2020-01-01T00:00:00.000000001Z"), id="nanosecond"),
        pytest.param(b"bytes", id="bytes"),
        pytest.param(1j, id="complex"),
        pytest.param(object(), id="object"),
        pytest.param({1: "one"}, id="int key"),
        pytest.param([{"deep": 2**70}], id="nested"),
    ],
)
def test_what_cannot_be_kept_exactly_is_refused(brain, value):
    with refused(brain, bl.ValidationRefusedError):
        brain.add(metadata={"v": value})


def test_any_non_empty_string_is_an_id(holding):
    names = [" ", "a", "A", "a/b", "../up", "it's", "a\0b", "🦆", "17", "x" * 1024]
    brain = holding({name: {"name": name} for name in names})
    assert [brain.get(name).metadata["name"] for name in names] == names
    assert found(brain) == sorted(names)


def test_changing_a_returned_dict_does_not_reach_the_brain(brain):
    brain.add(id="a", metadata={"tags": ["x"]})
    brain.get("a").metadata["tags"].append("y")
    assert brain.get("a").metadata == {"tags": ["x"]}


def test_the_schema_lists_fields_with_their_types_and_rows(holding):
    brain = holding(
        {
            "a": {"n": 1, "on": date(2020, 1, 1), "tags": ["x"]},
            "b": {"n": 1.5, "on": utc(2020, 1, 1), "ok": True},
            "c": {"n": "many"},
        }
    )
    assert brain.schema().to_arrow().column_names == ["field", "types", "rows"]
    assert {field: (set(types), count) for field, types, count in rows(brain.schema())} == {
        "n": ({"int", "float", "str"}, 3),
        "on": ({"date", "datetime"}, 2),
        "tags": ({"list"}, 1),
        "ok": ({"bool"}, 1),
    }
