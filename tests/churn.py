"""Seeded stories of writes whose values are awkward to add up and to take away again."""

import math
import random
from datetime import date

import pytest

from support import utc

AMOUNTS = [0.1, 0.2, -0.3, 7.0, 1e15, -0.0, 0.0, 2.5e-8, None]
VALUES = {
    "shop": ["north", "south", "east", None],
    "amount": AMOUNTS,
    "units": [1, 2, 3, -(2**40), None],
    "tags": [["x"], ["x", "y"], [], None],
    "paid": [True, False],
    "day": [date(2025, 1, 1), date(2025, 3, 9)],
    "seen": [utc(2025, 1, 31, 23), utc(2025, 2, 1, 1), utc(2025, 7, 4)],
    "mixed": [1, "1", 1.0, True, [1]],
}
METRICS = (
    {"rows": {"op": "count"}}
    | {
        f"{op} {field}": {"op": op, "field": field}
        for op in ("count", "sum", "avg", "min", "max", "stddev", "variance", "distinctCount")
        for field in ("amount", "units")
    }
    | {
        f"{op} {field}": {"op": op, "field": field}
        for op in ("min", "max", "distinctCount")
        for field in ("shop", "paid", "day", "seen")
    }
    | {f"p{p}": {"op": "percentile", "field": "amount", "p": p} for p in (0, 0.3, 0.5, 1)}
    | {"kinds": {"op": "distinctCount", "field": "mixed"}}
    | {"numbers": {"op": "avg", "field": "mixed", "skipInvalid": True}}
)
GROUPINGS = [
    [],
    ["shop"],
    ["shop", "paid"],
    [{"field": "tags", "unnest": True}, "shop"],
    [{"field": "seen", "window": "month", "timezone": "America/New_York"}],
    ["mixed"],
]


def story(seed, length=14):
    """Return steps for the `place` fixture. The first carries every value of every field."""
    rng = random.Random(seed)

    def op():
        key = f"e{rng.randrange(9)}"
        if rng.random() < 0.2:
            return {"op": "remove", "id": key}
        metadata = {name: rng.choice(VALUES[name]) for name in rng.sample(sorted(VALUES), 4)}
        tier = rng.choice(["public"] * 5 + ["internal"])
        options = {"type": rng.choice("aab"), "visibility": tier, "if_exists": "merge"}
        return {"op": "add", "id": key, "metadata": metadata, **options}

    def every_value(at):
        return {name: values[at % len(values)] for name, values in VALUES.items()}

    first = [
        {"op": "add", "id": f"e{at}", "type": "a", "metadata": every_value(at)} for at in range(9)
    ]
    tick = {"op": "add", "id": "tick", "type": "clock", "if_exists": "merge"}
    batches = [first, *([op(), op(), op(), tick] for _ in range(length - 1))]
    return [lambda brain, ops=ops: brain.transact(ops) for ops in batches]


def assert_same(ours, ad_hoc):
    """Rows are equal, but for the last bits of the ad-hoc variance, which rounds as it goes."""
    assert len(ours) == len(ad_hoc)
    for row, expected in zip(ours, ad_hoc, strict=True):
        for name, value in expected.items():
            if name.startswith(("stddev", "variance")) and value is not None:
                assert math.isfinite(value)
                assert row[name] == pytest.approx(value, rel=1e-12), name
            else:
                assert row[name] == value, name
