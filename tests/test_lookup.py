"""The point-in-time join never leaks the future."""

import random
from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

import brainlake as bl
from churn import story
from support import MILLISECOND, START, day, refused, rows, second


@pytest.mark.parametrize("count", [12, 600])
def test_each_row_gets_what_get_gives_as_of_its_time(place, count):
    brain, rng = place(*story(seed=5, length=20)), random.Random(count)
    probes = [
        {"key": f"e{rng.randrange(10)}", "when": START + rng.randrange(45) * 500 * MILLISECOND}
        for _ in range(count)
    ]
    fields = ["shop", "amount", "tags"]
    for reader, exclusive in [(brain, False), (brain, True), (brain.as_of(11), False)]:
        expected = []
        for probe in probes:
            entity = reader.as_of(probe["when"], exclusive=exclusive).get(probe["key"])
            added = {name: entity and entity.metadata.get(name) for name in fields}
            expected.append(probe | added | {"system.validFrom": entity and entity.updated_at})
        joined = reader.lookup(probes, id="key", time="when", fields=fields, exclusive=exclusive)
        assert joined.to_pylist() == expected


@pytest.fixture
def prices():
    with bl.open("memory://") as brain:
        changes = [
            {"sku": 7, "time": day(1), "price": 10, "size": {"h": 1}},
            {"sku": 7, "time": day(3), "price": 12},
            {"sku": 7, "time": day(9), "gone": True},
        ]
        options = {"id": "sku", "id_prefix": "p", "time": "time", "removed": "gone"}
        brain.load(changes, type="product", **options)
        brain.add(id="other", type="note", metadata={"sku": "x"})
        yield brain


def join(brain, source, **options):
    return brain.lookup(source, **{"id": "sku", "time": "at", "id_prefix": "p"} | options)


def prices_at(brain, times, **options):
    joined = join(brain, [{"sku": 7, "at": at} for at in times], **options)
    return joined.to_arrow()["price"].to_pylist()


def test_by_default_it_adds_the_fields_of_the_ids_types(prices):
    source = [
        {"sku": 7, "at": day(2)},
        {"sku": 8, "at": day(2)},
        {"sku": None, "at": day(2)},
        {"sku": 7},
    ]
    joined = join(prices, source)
    assert joined.to_arrow().column_names == ["at", "sku", "price", "size.h", "system.validFrom"]
    assert [row[2:] for row in rows(joined)] == [(10, 1, day(1)), *[(None, None, None)] * 3]
    assert prices_at(prices, ["2020-01-01"]) == [None]
    assert len(join(prices, [], prefix="_")) == 0


def test_tolerance_and_removal_give_nulls(prices):
    times = [day(3), day(4), day(4) + MILLISECOND, day(9), "2030-01-01"]
    assert prices_at(prices, times[:4]) == [12, 12, 12, None]
    for tolerance in ("1d", "24h", timedelta(days=1), 86_400):
        assert prices_at(prices, times, tolerance=tolerance) == [12, 12, None, None, None]
    assert prices_at(prices, times[:2], tolerance=timedelta(0)) == [12, None]


def test_ids_and_times_are_read_as_a_load_reads_them(prices):
    assert prices_at(prices, [date(2025, 3, 3), "2025-03-03T00:30+01:00"]) == [12, 10]
    evening = datetime(2025, 3, 2, 20)
    assert prices_at(prices, [evening]) == [10]
    assert prices_at(prices, [evening], timezone="America/New_York") == [12]
    frame = pd.DataFrame(
        {"sku": [7.0, None], "at": pd.to_datetime(["2025-03-02 23:59:59.999999999"] * 2)}
    )
    assert join(prices, frame).to_arrow()["price"].to_pylist() == [10, None]
    mixed = join(prices, [{"sku": 7, "at": day(2)}, {"sku": "7", "at": day(4)}])
    assert mixed.to_arrow()["price"].to_pylist() == [10, 12]
    prices.load([{"a": "x|y", "b": 2, "n": 5}], id=["a", "b"])
    joined = prices.lookup([{"a": "x|y", "b": 2, "at": "2999-01-01"}], id=["a", "b"], time="at")
    assert joined.to_arrow()["n"].to_pylist() == [5]


def test_a_prefix_settles_a_clash_and_lets_joins_chain(prices):
    source = pa.table({"sku": [7], "at": [day(2)], "later": [day(4)], "price": [9]})
    with refused(prices, bl.BadQueryParameterError, "prefix"):
        join(prices, source)
    first = join(prices, source, fields=["price", "system.rev"], prefix="then_")
    both = join(prices, first, time="later", fields="price", prefix="later_").to_pylist()[0]
    assert [both[name] for name in ("price", "then_price", "then_system.rev", "later_price")] == [
        9,
        10,
        1,
        12,
    ]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"id": "skew"}, bl.BadQueryParameterError),
        ({"time": "sku"}, bl.ValidationRefusedError),
        ({"fields": ["prise"]}, bl.UnresolvableFieldError),
        ({"tolerance": "1mo"}, bl.BadQueryParameterError),
        ({"tolerance": timedelta(hours=-1)}, bl.BadQueryParameterError),
    ],
    ids=str,
)
def test_what_cannot_be_joined_is_refused(prices, options, error):
    with refused(prices, error):
        join(prices, [{"sku": 7, "at": second(0)}], **options)


def test_a_time_that_was_given_up_is_refused(prices):
    prices.compact_history(2)
    assert prices_at(prices, [day(4), None]) == [12, None]
    with refused(prices, bl.GenerationCompactedError):
        prices_at(prices, [day(2)])
