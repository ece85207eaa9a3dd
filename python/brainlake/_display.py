"""How answers look in a terminal and a notebook. They show a page, never the whole."""

from __future__ import annotations

import html
import reprlib
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brainlake._brainlake import Record, Tabular, Version

_ROWS = 20
_COLUMNS = 16
_CELL = 48

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
_brief.maxdict = _brief.maxlist = 12


def _cell(value: Any) -> str:
    shown = "null" if value is None else str(value)
    if isinstance(value, datetime):
        shown = shown.replace("000+", "+") if value.microsecond else shown
    shown = shown if len(shown) <= _CELL else shown[: _CELL - 1] + "…"
    # A control character in users' text must not act on the terminal.
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in shown)


def _page(rows: Tabular) -> tuple[str, list[list[str]]]:
    """A caption, and the columns to show, each under its name."""
    head = rows._head(_ROWS).to_arrow().slice(0, _ROWS)
    columns = [
        [_cell(name), *map(_cell, column.to_pylist())]
        for name, column in zip(head.column_names, head.columns, strict=True)
        # Most engine fields are unset in most brains.
        if type(rows).__name__ == "Table"
        or not name.startswith("system.")
        or column.null_count < max(len(column), 1)
    ][:_COLUMNS]
    caption = f"{type(rows).__name__}: {len(rows):,} row{'' if len(rows) == 1 else 's'}"
    if len(head) < len(rows):
        caption += f", the first {len(head)} shown"
    if len(columns) < head.num_columns:
        caption += f"; {len(columns)} of {head.num_columns} columns"
    return caption, columns


def text(rows: Tabular) -> str:
    caption, columns = _page(rows)
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join(map(str.ljust, cells, widths)).rstrip() for cells in zip(*columns, strict=True)
    ]
    lines.insert(1, "  ".join("-" * width for width in widths))
    return "\n".join([caption, *lines])


def markup(rows: Tabular) -> str:
    caption, columns = _page(rows)
    lines = [
        "".join(
            f"<td>{html.escape(cell)}</td>" if place else f"<th>{html.escape(cell)}</th>"
            for cell in cells
        )
        for place, cells in enumerate(zip(*columns, strict=True))
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{caption}</caption>{body}</table>"


def record(record: Record) -> str:
    names = ["id", "from_id", "to_id", "type", "subtype", "rev", "data", "metadata"]
    values = ((name, getattr(record, name, None)) for name in names)
    shown = [f"{name}={_brief.repr(value)}" for name, value in values if value is not None]
    return f"{type(record).__name__}({', '.join(shown)})"


def version(version: Version) -> str:
    return (
        f"Version(generation={version.generation}, timestamp={version.timestamp.isoformat()}, "
        f"change={version.change!r}, entity={version.entity!r})"
    )
