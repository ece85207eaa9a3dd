"""Answers as Arrow, pandas and Polars, and records as values."""

import json
import pickle
from datetime import date

import pyarrow as pa
import pytest

import brainlake as bl
from support import day, found, ids, millis, second, typed

ANSWERS = {
    "results": lambda b: b.find(order_by="system.id"),
    "relations": lambda b: b.related(),
    "history": lambda b: b.history("a"),
    "diff": lambda b: b.diff(0, 2),
    "sql": lambda b: b.sql("SELECT * FROM entities"),
    "aggregate": lambda b: b.aggregate(group_by=["n"]),
}
RECORDS = {
    "entity": lambda b: b.get("a"),
    "projection": lambda b: b.get("a", fields=["n"]),
    "hit": lambda b: b.find(limit=1)[0],
    "relation": lambda b: b.related()[0],
    "version": lambda b: b.history("a")[0],
}


@pytest.fixture
def small(place):
    return place(
        lambda b: b.add("text", id="a", metadata={"n": 1, "on": day(1), "home": {"city": "Oslo"}}),
        lambda b: b.add(id="b", metadata={"n": 2, "note": "<b>bold</b>"}),
        lambda b: b.update("a", metadata={"n": 3}),
        lambda b: b.relate_many([{"from_id": "a", "to_id": end} for end in "ab"]),
    )


def column(brain, name):
    return brain.find(order_by="system.id").to_arrow()[name]


@pytest.mark.parametrize("kind", ANSWERS)
def test_every_answer_converts_and_displays(small, kind):
    answer = ANSWERS[kind](small)
    table = answer.to_arrow()
    assert table.num_rows == 2
    assert pa.table(answer).to_pylist() == table.to_pylist()
    for frame in (answer.to_pandas(), answer.to_polars()):
        assert (len(frame), list(frame.columns)) == (2, table.column_names)
    assert " at 0x" not in repr(answer)
    assert "<table" in answer._repr_html_()


def test_html_escapes_values(small):
    assert "<b>bold" not in small.sql("SELECT note FROM entities")._repr_html_()


def test_columns_are_flat_and_named_like_fields(small):
    first = small.find(order_by="system.id").to_arrow().to_pylist()[0]
    expected = {
        "system.id": "a",
        "system.type": "thing",
        "system.text": "text",
        "system.createdAt": second(1),
        "system.updatedAt": second(3),
        "n": 3,
        "home.city": "Oslo",
        "note": None,
    }
    assert {name: first[name] for name in expected} == expected


def test_fields_choose_the_columns_even_of_an_empty_answer(small):
    for where in ({"n": 2}, {"n": 99}):
        names = small.find(where=where, fields=["n"]).to_arrow().column_names
        assert set(names) - {"system.score"} == {"system.id", "n"}


def test_a_field_of_one_kind_keeps_its_type(holding):
    metadata = {"b": True, "i": 2**53 + 1, "f": 1.0, "s": "x", "d": date(2020, 1, 1), "t": day(1)}
    brain = holding({"a": metadata, "b": dict.fromkeys(metadata), "c": {}})
    for name, value in metadata.items():
        assert typed(column(brain, name).to_pylist()) == typed([value, None, None])


def test_ints_and_floats_share_a_float_column(holding):
    values = column(holding({"a": {"v": 1}, "b": {"v": 2.5}}), "v")
    assert (values.type, values.to_pylist()) == (pa.float64(), [1.0, 2.5])


@pytest.mark.parametrize("values", [[1, "1"], [True, 1], [2**53 + 1, 0.5], [[1], "x"]], ids=str)
def test_any_other_mixture_is_json_text(holding, values):
    texts = column(holding({"a": {"v": values[0]}, "b": {"v": values[1]}}), "v")
    assert texts.type.extension_name == "arrow.json"
    assert typed([json.loads(text) for text in texts.to_pylist()]) == typed(values)


def test_a_removal_is_a_history_row_without_fields(small):
    small.remove("a")
    table = small.history("a").to_arrow().to_pydict()
    assert table["system.change"] == ["added", "updated", "removed"]
    assert table["system.generation"] == [1, 3, 5]
    assert table["system.untilGeneration"] == [3, 5, None]
    assert table["n"] == [1, 3, None]


def test_results_are_a_sequence(small):
    results = small.find(order_by="n")
    assert ids(results) == ids(results) == ["b", "a"]
    assert (results[0].id, results[-1].id, ids(results[1:])) == ("b", "a", ["a"])
    assert not small.find(where={"n": 99})
    with pytest.raises(IndexError):
        results[2]


def test_records_are_frozen(small):
    for record in (small.get("a"), small.related()[0]):
        with pytest.raises(AttributeError):
            record.type = "other"


def test_to_dict_uses_camel_case_and_epoch_milliseconds(small):
    entity = small.get("b").to_dict()
    assert (entity["id"], entity["createdAt"]) == ("b", millis(second(2)))
    assert json.loads(json.dumps(entity))["metadata"] == {"n": 2, "note": "<b>bold</b>"}
    relation = small.related(to_id="b")[0].to_dict()
    assert (relation["from"], relation["to"]) == ("a", "b")


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_survives_pickling(small, kind):
    record = RECORDS[kind](small)
    copy = pickle.loads(pickle.dumps(record))
    assert type(copy) is type(record)
    assert copy == record


def test_records_of_different_versions_differ(small):
    assert isinstance(small.get("a"), bl.Entity)
    assert small.get("a") != small.as_of(1).get("a")


def test_a_pickled_view_reopens_at_its_generation(small):
    pickled = pickle.dumps(small.as_of(1))
    small.remove("a")
    with pickle.loads(pickled) as view:
        assert (view.generation, found(view)) == (1, ["a"])
