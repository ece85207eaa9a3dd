"""Ad-hoc aggregates."""

import statistics
from datetime import date

import pytest

import brainlake as bl
from support import refused, rows, typed, utc

AMOUNTS = [10, 20, 20, 70, 5]
TOTAL = {"total": {"op": "sum", "field": "amount"}}


@pytest.fixture
def sales(holding):
    return holding(
        {
            "a": {"shop": "north", "amount": 10, "paid": True, "tags": ["x", "y"]},
            "b": {"shop": "south", "amount": 20, "paid": True, "tags": ["y"]},
            "c": {"shop": "north", "amount": 20, "paid": False},
            "d": {"shop": "south", "amount": 70, "paid": True},
            "e": {"shop": None, "amount": 5},
            "f": {"amount": None},
            "g": {"shop": "east"},
        }
    )


def measure(reader, metric, **options):
    ((value,),) = rows(reader.aggregate(metrics={"value": metric}, **options))
    return value


def test_the_default_is_one_count(sales):
    assert sales.aggregate().to_pylist() == [{"count": 7}]
    assert rows(sales.as_of(2).aggregate()) == [(2,)]


@pytest.mark.parametrize(
    ("metric", "expected", "over_none"),
    [
        ({"op": "count"}, 5, 0),
        ({"op": "sum"}, 125, None),
        ({"op": "avg"}, 25, None),
        ({"op": "min"}, 5, None),
        ({"op": "max"}, 70, None),
        ({"op": "stddev"}, statistics.stdev(AMOUNTS), None),
        ({"op": "variance"}, statistics.variance(AMOUNTS), None),
        ({"op": "distinctCount"}, 4, 0),
        ({"op": "percentile", "p": 0}, 5, None),
        ({"op": "percentile", "p": 0.875}, 45, None),
        ({"op": "percentile", "p": 1}, 70, None),
    ],
    ids=str,
)
def test_an_op_skips_nulls(sales, metric, expected, over_none):
    metric = {**metric, "field": "amount"}
    assert measure(sales, metric) == pytest.approx(expected)
    assert measure(sales, metric, where={"shop": "east"}) == over_none
    assert measure(sales, metric, where={"shop": "nowhere"}) == over_none


def test_one_value_has_no_sample_variance(sales):
    assert measure(sales, {"op": "variance", "field": "amount"}, where={"amount": 5}) is None


def test_whole_numbers_are_summed_exactly(holding):
    brain = holding({"a": {"n": 2**53}, "b": {"n": 1}, "c": {"n": 2}})
    assert typed(measure(brain, {"op": "sum", "field": "n"})) == typed(2**53 + 3)


def test_groups_sort_by_key_and_absence_groups_with_null(sales):
    table = sales.aggregate(group_by=["shop"], metrics={"rows": {"op": "count"}, **TOTAL})
    assert table.to_arrow().column_names == ["shop", "rows", "total"]
    assert rows(table) == [("east", 1, None), ("north", 2, 30), ("south", 2, 90), (None, 2, 5)]


def test_several_keys_keep_their_types(sales):
    table = sales.aggregate(group_by=["paid", "amount"], where={"amount": {"between": [10, 20]}})
    expected = [[False, 20, 1], [True, 10, 1], [True, 20, 1]]
    assert typed([list(row) for row in rows(table)]) == typed(expected)


def test_engine_scalars_are_keys_and_type_narrows(sales):
    sales.add(type="refund", metadata={"amount": -3})
    assert rows(sales.aggregate(group_by=["system.type"])) == [("refund", 1), ("thing", 7)]
    assert rows(sales.aggregate(metrics=TOTAL, type="refund")) == [(-3,)]
    assert rows(sales.aggregate(group_by=["shop"], type="unicorn")) == []


def test_having_order_and_limit_apply_to_groups(sales):
    def shops(**options):
        return [
            row[0] for row in rows(sales.aggregate(group_by=["shop"], metrics=TOTAL, **options))
        ]

    assert shops(having={"total": {"gte": 30}}) == ["north", "south"]
    assert shops(order_by="total", order="desc") == ["south", "north", None, "east"]
    assert shops(order_by="shop", order="desc", limit=2) == ["south", "north"]
    assert shops(having={"total": {"gt": 5}}, order_by="total", limit=1) == ["north"]


def test_unnest_counts_a_row_under_each_item(sales):
    table = sales.aggregate(
        group_by=[{"field": "tags", "unnest": True}],
        metrics=TOTAL,
        where={"tags": {"exists": True}},
    )
    assert rows(table) == [("x", 10), ("y", 30)]


@pytest.mark.parametrize(
    ("window", "start"),
    [
        ({"window": "hour"}, utc(2025, 8, 17, 2)),
        ({"window": "day"}, utc(2025, 8, 17)),
        ({"window": "week"}, utc(2025, 8, 11)),
        ({"window": "month"}, utc(2025, 8, 1)),
        ({"window": "quarter"}, utc(2025, 7, 1)),
        ({"window": "year"}, utc(2025, 1, 1)),
        ({"window": "day", "timezone": "America/New_York"}, utc(2025, 8, 16, 4)),
        ({"window": "year", "timezone": "America/New_York"}, utc(2025, 1, 1, 5)),
    ],
    ids=str,
)
def test_a_window_is_keyed_by_its_first_instant(holding, window, start):
    brain = holding(
        {"a": {"t": utc(2025, 8, 17, 2, 5)}, "b": {"t": utc(2025, 8, 17, 2, 55)}, "c": {}}
    )
    assert rows(brain.aggregate(group_by=[{"field": "t", **window}])) == [(start, 2), (None, 1)]


def test_min_and_max_take_any_one_kind(holding):
    brain = holding(
        {"a": {"s": "b", "d": date(2020, 1, 1)}, "b": {"s": "C", "d": date(2021, 1, 1)}}
    )
    assert measure(brain, {"op": "min", "field": "s"}) == "C"
    assert measure(brain, {"op": "max", "field": "d"}) == date(2021, 1, 1)


def test_a_value_of_the_wrong_kind_is_refused_unless_skipped(holding):
    brain = holding({"a": {"v": 1}, "b": {"v": 1.0}, "c": {"v": "n/a"}, "d": {"v": 2.5}})
    total = {"op": "sum", "field": "v"}
    with refused(brain, bl.BadQueryParameterError, "n/a"):
        measure(brain, total)
    with refused(brain, bl.BadQueryParameterError):
        measure(brain, {"op": "max", "field": "v"})
    assert measure(brain, {**total, "skipInvalid": True}) == 4.5
    assert measure(brain, total, where={"v": {"ne": "n/a"}}) == 4.5
    assert measure(brain.as_of(2), total) == 2
    assert measure(brain, {"op": "distinctCount", "field": "v"}) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"metrics": {"m": {"op": "median", "field": "n"}}},
        {"metrics": {"m": {"op": "sum"}}},
        {"metrics": {"m": {"op": "percentile", "field": "n"}}},
        {"metrics": {"m": {"op": "percentile", "field": "n", "p": 50}}},
        {"group_by": [{"field": "system.createdAt", "window": "fortnight"}]},
        {"group_by": [{"field": "system.createdAt", "window": "day", "timezone": "Nowhere"}]},
    ],
    ids=str,
)
def test_a_malformed_aggregate_is_refused(brain, options):
    brain.add(metadata={"n": 1})
    with refused(brain, bl.BadQueryParameterError):
        brain.aggregate(**options)
