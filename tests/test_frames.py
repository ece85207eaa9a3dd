"""Frames from pandas, Polars, pyarrow and DuckDB load as their owners expect."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import brainlake as bl
from support import contents, day, refused, typed, utc


@pytest.fixture
def brain():
    with bl.open("memory://") as brain:
        yield brain


@pytest.fixture(params=["frame", "parquet"])
def handed(request, tmp_path):
    def through_file(frame):
        frame.to_parquet(tmp_path / "frame.parquet")
        return tmp_path / "frame.parquet"

    return through_file if request.param == "parquet" else lambda frame: frame


def loaded(brain, source, **options):
    brain.load(source, id="id", **options)
    return typed([metadata.get("v") for _, metadata in sorted(contents(brain).items())])


@pytest.mark.parametrize(
    ("index", "id", "expected"),
    [
        (None, "n", {"1": {}, "2": {}}),
        ([7, 3], "n", {"1": {}, "2": {}}),
        ([7, 3], "index", {"7": {"n": 1}, "3": {"n": 2}}),
        (["a", "b"], "n", {"1": {"index": "a"}, "2": {"index": "b"}}),
        (pd.Index(["a", "b"], name="key"), "key", {"a": {"n": 1}, "b": {"n": 2}}),
        (pd.RangeIndex(9, 4, -3, name="key"), "n", {"1": {"key": 9}, "2": {"key": 6}}),
        (pd.Index([1, 2], name="n"), "n", {"1": {}, "2": {}}),
        (
            pd.MultiIndex.from_arrays([["a", "b"], ["x", "y"]], names=["key", None]),
            "key",
            {"a": {"level_1": "x", "n": 1}, "b": {"level_1": "y", "n": 2}},
        ),
    ],
)
def test_an_index_is_a_column_unless_it_only_numbers_rows(brain, handed, index, id, expected):
    brain.load(handed(pd.DataFrame({"n": [1, 2]}, index=index)), id=id)
    assert contents(brain) == expected


def test_an_index_of_times_can_be_the_time(brain, handed):
    frame = pd.DataFrame({"id": "a", "n": [1, 2]}, pd.date_range("2025-03-01", periods=2))
    brain.load(handed(frame), id="id", time="index")
    assert [version.timestamp for version in brain.history("a")] == [day(1), day(2)]


def test_a_plain_range_can_be_the_id(brain):
    brain.load(pd.DataFrame([[5, 6]]), id="index")
    assert contents(brain) == {"0": {"0": 5, "1": 6}}


def test_levels_of_column_names_are_joined(brain):
    frame = pd.DataFrame({"id": ["a", "a"], "n": [1, 2]}).groupby("id").agg({"n": ["min", "max"]})
    brain.load(frame, id="id")
    assert contents(brain) == {"a": {"n.min": 1, "n.max": 2}}


def objects(*cells):
    return pd.Series(cells, dtype=object), list(cells)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([2**60 + 1, None], "Int64"), [2**60 + 1, None]),
        (pd.array([True, None], "boolean"), [True, None]),
        (pd.array([0.5, None], "Float32"), [0.5, None]),
        (pd.array(["a", None], "string"), ["a", None]),
        (pd.array([1, None], "int8[pyarrow]"), [1, None]),
        (pd.arrays.SparseArray([0, 3]), [0, 3]),
        (pd.Categorical(["a", None], ["b", "a"]), ["a", None]),
        (pd.Categorical([1, "a"]), [1, "a"]),
        (pd.cut([1, 99], [0, 10]), ["(0, 10]", None]),
        (pd.PeriodIndex(["2025-03", None], freq="M"), ["2025-03", None]),
        (pd.to_datetime(["2025-03-01 01:00+01:00", None]), [day(1), None]),
        objects(1, "a", 2.5, True, day(1), date(2025, 3, 1), None),
        objects(2**60 + 1, 0.5),
        objects(1, 2.0),
        objects({"a": 1}, {"b": {"$date": None}}, {}),
        objects([1, "a"], [], [[2.5]], "b"),
        objects([1, None], []),
        objects(None, None),
        (objects("a", np.nan, pd.NA, pd.NaT)[0], ["a", None, None, None]),
        (objects(Decimal("0.10"), np.int8(1), (1, 2))[0], [0.1, 1, [1, 2]]),
        (pd.Series([np.array([0.5, 1]), np.array([2.0])]), [[0.5, 1.0], [2.0]]),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_a_pandas_column_keeps_its_values(brain, column, expected):
    frame = pd.DataFrame({"id": range(len(column)), "v": column})
    assert loaded(brain, frame) == typed(expected)


def test_naive_times_among_objects_are_in_the_time_zone(brain):
    frame = pd.DataFrame({"id": [0, 1], "v": [datetime(2025, 7, 1, 12), "soon"]})
    assert loaded(brain, frame, timezone="Asia/Tokyo") == typed([utc(2025, 7, 1, 3), "soon"])


@pytest.mark.parametrize(
    "odd", [[1, 2**70], ["a", object()], ["a", b"b"], [1j, 2j], pd.to_timedelta([1, 2], "s")]
)
def test_a_column_that_cannot_be_kept_is_refused_unless_left_out(brain, odd):
    frame = pd.DataFrame({"id": [0, 1], "v": [1, 2], "odd_one": odd})
    with refused(brain, bl.ValidationRefusedError, "odd_one"):
        brain.load(frame, id="id")
    assert loaded(brain, frame, columns=["v"]) == typed([1, 2])


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["a", None], pl.Categorical),
        (["a", None], pl.Enum(["b", "a"])),
        ([None, None], pl.Null),
        ([[1, None], None], pl.List(pl.Int16)),
        ([[0.5], None], pl.Array(pl.Float32, 1)),
        ([{"k": ["a"]}, None], pl.Struct({"k": pl.List(pl.Categorical)})),
        ([day(1), None], pl.Datetime("ns", "UTC")),
    ],
    ids=str,
)
def test_a_polars_column_keeps_its_values(brain, lazy, cells, dtype):
    frame = pl.DataFrame({"id": [0, 1], "v": pl.Series(cells, dtype=dtype), "left": [b"", b""]})
    assert loaded(brain, frame.lazy() if lazy else frame, columns=["v"]) == typed(cells)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("'a'::ENUM ('b', 'a')", "a"),
        ("MAP {'k': [1]}", {"k": [1]}),
        ("{'k': NULL::INT}", {"k": None}),
        ("'a'::UNION(n INT, s TEXT)", "a"),
        ("1.25::DECIMAL(30, 2)", 1.25),
        ("TIMESTAMPTZ '2025-03-01 01:00:00+01'", day(1)),
    ],
)
def test_a_duckdb_column_keeps_its_values(brain, sql, expected):
    assert loaded(brain, duckdb.sql(f"SELECT 0 AS id, {sql} AS v")) == typed([expected])


def test_arrow_extension_types_keep_their_meaning(brain):
    table = pa.table({"id": pa.array([UUID(int=1).bytes], pa.uuid())})
    table = table.append_column("v", pa.array([1], pa.int8()).cast(pa.bool8()))
    brain.load(pa.dataset.dataset(table), id="id")
    assert typed(contents(brain)) == typed({str(UUID(int=1)): {"v": True}})


def test_a_mixed_field_comes_back_from_a_table(brain):
    cells = [1, "1", {"$date": [2.5]}]
    with bl.open("memory://") as other:
        other.load([{"id": row, "v": cell} for row, cell in enumerate(cells)], id="id")
        brain.load(other.find().to_arrow(), id="system.id", columns=["v"])
    assert typed([brain.get(str(row)).metadata["v"] for row in range(3)]) == typed(cells)
