"""From other libraries' tables to Arrow streams. None of those libraries is imported here first."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def _is(source: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def prepare(source: Any, wanted: list[str] | None) -> tuple[Any, list[tuple[int, list[object]]]]:
    """The source as a stream if it can be one, and the columns that Arrow cannot hold, by place."""
    if _is(source, "pandas", "DataFrame"):
        return _from_pandas(source, wanted)
    if _is(source, "polars", "LazyFrame"):
        present = source.collect_schema().names()
        narrow = wanted is not None and set(wanted) <= set(present)
        source = (source.select(*dict.fromkeys(wanted or ())) if narrow else source).collect()
    if _is(source, "polars", "DataFrame"):
        import pyarrow as pa

        # Polars gives a column of nulls a buffer, which only pyarrow overlooks.
        return pa.RecordBatchReader.from_stream(source), []
    if _is(source, "pyarrow.dataset", "Dataset"):
        return source.scanner().to_reader(), []
    if _is(source, "pyarrow.dataset", "Scanner"):
        return source.to_reader(), []
    return source, []


def _name(label: object) -> str:
    if isinstance(label, tuple):
        return ".".join(str(part) for part in label if part != "")
    return str(label)


def _from_pandas(
    frame: pd.DataFrame, wanted: list[str] | None
) -> tuple[pa.Table, list[tuple[int, list[object]]]]:
    import pyarrow as pa

    columns = [(_name(label), column) for label, column in frame.items()]
    for level, label in enumerate(frame.index.names):
        values = frame.index.get_level_values(level).to_series(index=frame.index)
        # The engine knows this name from pandas' own files.
        name = f"__index_level_{level}__" if label is None else _name(label)
        if not any(other == name and column.equals(values) for other, column in columns):
            columns.append((name, values))

    arrays, objects = [], []
    for place, (name, column) in enumerate(columns):
        array = None
        if wanted is None or name in wanted or name.startswith("__index_level_"):
            array = _array(column)
            if array is None:
                objects.append((place, column.tolist()))
        arrays.append(pa.nulls(len(frame)) if array is None else array)
    return pa.Table.from_arrays(arrays, [name for name, _ in columns]), objects


def _array(column: pd.Series[Any]) -> pa.Array | pa.ChunkedArray | None:
    """The column in Arrow, unless that could change a value, as from 1 to 1.0."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    held = column.cat.categories if is_categorical else column
    if isinstance(held.dtype, (pd.PeriodDtype, pd.IntervalDtype)):
        column = column.cat.rename_categories(str) if is_categorical else column.astype("string")
    elif held.dtype == object and pd.api.types.infer_dtype(held) not in ("string", "empty"):
        dtypes = {cell.dtype if isinstance(cell, np.ndarray) else None for cell in held}
        if len(dtypes) > 1 or not all(dtype is not None and dtype.kind == "f" for dtype in dtypes):
            return None
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None
