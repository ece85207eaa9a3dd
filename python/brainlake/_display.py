"""How things look in a terminal and a notebook. Each shows a page, never the whole."""

from __future__ import annotations

import html
import reprlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from brainlake.errors import BrainyError

if TYPE_CHECKING:
    import pyarrow as pa

    from brainlake._brainlake import Reader, Record, Tabular, Version

_ROWS = 20
_COLUMNS = 20
_CELL = 48
# A history's caption or its neighbouring rows tell these already.
_IMPLIED = {
    "system.id",
    "system.untilGeneration",
    "system.validTo",
    "system.createdAt",
    "system.updatedAt",
    "system.rev",
}
_DEFAULTS = {"system.score": 1.0, "system.visibility": "public"}

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
_brief.maxdict = _brief.maxlist = 12


def cell(value: Any, width: int = _CELL) -> str:
    """A value on one short line."""
    if isinstance(value, datetime):
        exact = "milliseconds" if value.microsecond % 1000 == 0 else "microseconds"
        precision = exact if value.microsecond else "seconds" if value.second else "minutes"
        value = value.isoformat(" ", precision).replace("+00:00", "Z")
    elif isinstance(value, float):
        value = float(f"{value:.10g}")
    shown = "null" if value is None else str(value)
    shown = shown if len(shown) <= width else shown[: width - 1] + "…"
    # A control character in users' text must not act on the terminal.
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in shown)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _values(column: pa.ChunkedArray) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        # SQL can make times that Python has no value for.
        return list(column.cast("string").to_pylist())


@dataclass
class _Column:
    cells: list[str]
    """Its name, then its values."""
    numeric: bool


def _title(rows: Tabular, page: pa.Table) -> str:
    kind = type(rows).__name__
    if kind == "History" and len(page):
        return f"History of {cell(page['system.id'][0].as_py())}: {_counted(len(rows), 'version')}"
    if kind == "Diff":
        changes = rows.to_arrow()["system.change"].value_counts().to_pylist()
        counts = {change["values"]: change["counts"] for change in changes}
        words = ("added", "removed", "modified")
        return "Diff: " + ", ".join(f"{counts.get(word, 0):,} {word}" for word in words)
    return f"{kind}: {_counted(len(rows), 'row')}"


def _page(rows: Tabular, width: int | None) -> tuple[str, list[_Column]]:
    """A caption, and the first and last rows of the columns that fit."""
    import pyarrow as pa

    kind, count, half = type(rows).__name__, len(rows), _ROWS // 2
    ranges = [(0, count)] if count <= _ROWS else [(0, half), (count - half, count)]
    page = pa.concat_tables(rows._slice(*bounds).to_arrow() for bounds in ranges)
    columns: list[_Column] = []
    for name, column in zip(page.column_names, page.columns, strict=True):
        values = _values(column)
        # Most engine fields are unset in most brains.
        unset = name.startswith("system.") and all(v in (None, _DEFAULTS.get(name)) for v in values)
        if kind == "Table" or not (unset or (kind == "History" and name in _IMPLIED)):
            cells = [cell(name), *map(cell, values)]
            if count > _ROWS:
                cells.insert(1 + half, "…")
            numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            columns.append(_Column(cells, numeric))
        if len(columns) == _COLUMNS:
            break
    if width:
        ends = accumulate(2 + max(map(len, column.cells)) for column in columns)
        columns = columns[: max(1, sum(end <= width + 2 for end in ends))]
    caption = _title(rows, page)
    if count and len(columns) < page.num_columns:
        caption += f"; {len(columns)} of {page.num_columns} columns"
    return caption, columns


def text(rows: Tabular) -> str:
    caption, columns = _page(rows, shutil.get_terminal_size((160, 0)).columns)
    padded = []
    for column in columns:
        width, pad = max(map(len, column.cells)), str.rjust if column.numeric else str.ljust
        name, *values = (pad(shown, width) for shown in column.cells)
        padded.append([name, "-" * width, *values])
    return "\n".join([caption, *("  ".join(line).rstrip() for line in zip(*padded, strict=True))])


def _tag(name: str, content: str, numeric: bool = False) -> str:
    side = "right" if numeric else "left"
    return f'<{name} style="text-align: {side}; white-space: pre">{html.escape(content)}</{name}>'


def _table(caption: str, head: str, lines: Iterable[str]) -> str:
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    # The classes keep MathJax from reading users' dollar signs as formulas.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore">{_tag("caption", caption)}'
        f"{head and f'<thead><tr>{head}</tr></thead>'}<tbody>{body}</tbody></table>"
    )


def markup(rows: Tabular) -> str:
    caption, columns = _page(rows, None)
    head = "".join(_tag("th", column.cells[0], column.numeric) for column in columns)
    body = ([_tag("td", shown, column.numeric) for shown in column.cells[1:]] for column in columns)
    return _table(caption, head, map("".join, zip(*body, strict=True)))


def _card(caption: str, facts: list[tuple[str, Any]]) -> str:
    """Names and their values, a pair to a line."""
    most = 2 * _ROWS
    if len(facts) > most:
        facts = [*facts[:most], ("…", f"{len(facts) - most:,} more")]
    lines = (_tag("th", cell(name)) + _tag("td", cell(value, 100)) for name, value in facts)
    return _table(caption, "", lines)


def _set(record: Record, *names: str) -> list[tuple[str, Any]]:
    values = ((name, getattr(record, name, None)) for name in names)
    return [(name, value) for name, value in values if value is not None]


def record(record: Record) -> str:
    names = ["id", "from_id", "to_id", "type", "subtype", "rev", "data", "metadata"]
    shown = [f"{name}={_brief.repr(value)}" for name, value in _set(record, *names)]
    return f"{type(record).__name__}({', '.join(shown)})"


def _fields(record: Record) -> list[tuple[str, Any]]:
    own = _set(record, "from_id", "to_id", "type", "subtype", "rev", "updated_at", "data")
    return own + [(f"metadata.{key}", value) for key, value in record.metadata.items()]


def record_markup(record: Record) -> str:
    return _card(f"{type(record).__name__} {cell(record.id)}", _fields(record))


def version(version: Version) -> str:
    return (
        f"Version(generation={version.generation}, timestamp={version.timestamp.isoformat()}, "
        f"change={version.change!r}, entity={version.entity!r})"
    )


def version_markup(version: Version) -> str:
    facts = [("generation", version.generation), ("timestamp", version.timestamp)]
    entity = version.entity
    own = [("id", entity.id), *_fields(entity)] if entity else []
    return _card(f"Version: {version.change}", facts + own)


def id_lists(answer: Any) -> str:
    """The `repr` of a dataclass whose fields are lists of ids."""
    shown = []
    for field in fields(answer):
        ids = getattr(answer, field.name)
        more = [f"… {len(ids) - _ROWS // 2:,} more"] if len(ids) > _ROWS // 2 else []
        shown.append(f"{field.name}=[{', '.join([*map(_brief.repr, ids[: _ROWS // 2]), *more])}]")
    return f"{type(answer).__name__}({', '.join(shown)})"


def _few(counts: dict[str, int]) -> str:
    largest = sorted(counts.items(), key=lambda item: -item[1])[:5]
    shown = [f"{count:,} {cell(name, 24)}" for name, count in largest]
    return ", ".join(shown) + (", …" if len(counts) > len(largest) else "") or "none"


def reader_markup(reader: Reader, url: str) -> str | None:
    """None for one that cannot be read, which leaves a notebook to show its `repr`."""
    try:
        with reader.now() as view:
            bounds = view.history_bounds() if view.generation else None
            facts = [
                ("generation", f"{view.generation:,}"),
                ("since", bounds and bounds.oldest.timestamp),
                ("last commit", bounds and bounds.newest.timestamp),
                ("entities", _few(view.counts.by_type())),
                ("relations", _few(view.counts.by_relationship_type())),
            ]
            tags = list(view.tags())
    except BrainyError:
        return None
    facts.append(("tags", ", ".join(tags[:_ROWS])))
    facts = [fact for fact in facts if fact[1]]
    return _card(f"{type(reader).__name__} at {cell(url, 200)}", facts)
