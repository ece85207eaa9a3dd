"""A naive brain that keeps a whole copy of the state for each generation.

It shares no code with the engine and is written to be obviously right, not fast.
"""

import operator
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import groupby

from support import UTC, typed

ABSENT = object()
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPPOSITES = {"ne": "eq", "noneOf": "in", "excludes": "contains", "missing": "exists"}


class RefusedError(Exception):
    """The engine must refuse, with the error class that this one names."""


@dataclass(frozen=True)
class Row:
    """A version of an entity or, if it has ends, of a relation."""

    id: str
    type: str
    created_at: datetime
    updated_at: datetime
    rev: int
    metadata: dict = field(default_factory=dict)
    subtype: str | None = None
    visibility: str = "public"
    data: str | None = None
    from_id: str | None = None
    to_id: str | None = None

    @property
    def kind(self):
        return "entity" if self.from_id is None else "relation"

    @property
    def identity(self):
        return self.from_id, self.to_id, self.type, self.subtype

    @property
    def content(self):
        return self.identity, self.visibility, self.data, typed(self.metadata)

    def value(self, name):
        scalars = {
            "system.id": self.id,
            "system.type": self.type,
            "system.subtype": self.subtype,
            "system.createdAt": self.created_at,
            "system.updatedAt": self.updated_at,
        }
        if name in scalars:
            return scalars[name]
        value = self.metadata
        for key in name.split("."):
            value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
        return value


@dataclass(frozen=True)
class Version:
    generation: int
    change: str
    row: Row  # For a removal, the row that it ended.


class Draft:
    """The next generation while it is being written."""

    def __init__(self, model, stamp):
        self.rows = dict(model.states[-1])
        self.revs = dict(model.revs)
        self.stamp = stamp
        self.created = set()
        self.ended = {}

    def apply(self, op, minted):
        """Apply an op of `transact`, and return its id. A new relation takes the id `minted`."""
        arguments = {key: value for key, value in op.items() if key != "op"}
        if op["op"] == "relate":
            return self.relate(minted, **arguments)
        getattr(self, op["op"])(arguments.pop("id"), **arguments)
        return op["id"]

    def add(self, name, if_exists="error", **attributes):
        if name not in self.rows:
            self.created.add(name)
            self._put(Row(name, created_at=self.stamp, updated_at=self.stamp, rev=0, **attributes))
        elif if_exists == "merge":
            self.update(name, **attributes)
        elif if_exists == "error":
            raise RefusedError("EntityExistsError")

    def update(self, name, metadata=None, unset=(), if_rev=None, **attributes):
        if name not in self.rows:
            raise RefusedError("EntityNotFoundError")
        row = self.rows[name]
        if if_rev not in (None, row.rev):
            raise RefusedError("RevisionConflictError")
        merged = {k: v for k, v in (row.metadata | (metadata or {})).items() if k not in unset}
        self._put(replace(row, metadata=merged, **attributes))

    def remove(self, name):
        for row in list(self.rows.values()):
            if name in (row.id, row.from_id, row.to_id):
                self.ended[row.id] = self.rows.pop(row.id)

    unrelate = remove

    def relate(self, minted, **attributes):
        if not {attributes["from_id"], attributes["to_id"]} <= self.rows.keys():
            raise RefusedError("EntityNotFoundError")
        identity = tuple(attributes.get(key) for key in ("from_id", "to_id", "type", "subtype"))
        for row in self.rows.values():
            if row.identity == identity:
                return row.id
        self.add(minted, **attributes)
        return minted

    def update_relation(self, name, **attributes):
        if name not in self.rows:
            raise RefusedError("RelationNotFoundError")
        self.update(name, **attributes)
        if sum(row.identity == self.rows[name].identity for row in self.rows.values()) > 1:
            raise RefusedError("RelationIdentityConflictError")

    def load_row(self, cells, entity_type, *, timed, nulls):
        """Apply a loaded row, and return the report's word for what it did."""
        name = cells["id"]
        old = self.rows.get(name)
        if cells.get("gone"):
            self.remove(name)
            return "removed" if old else "unchanged"
        cells = {key: value for key, value in cells.items() if key not in ("id", "time", "gone")}
        metadata = {key: value for key, value in cells.items() if value is not None}
        if old is None:
            self.add(name, type=entity_type, metadata=metadata)
            return "added"
        self.update(name, metadata, unset=cells.keys() - metadata if nulls == "clear" else ())
        if timed or self.rows[name].content != old.content:
            return "updated"
        self.rows[name], self.revs[name] = old, old.rev
        return "unchanged"

    def _put(self, row):
        self.revs[row.id] = self.revs.get(row.id, 0) + 1
        self.rows[row.id] = replace(row, rev=self.revs[row.id], updated_at=self.stamp)


class Model:
    def __init__(self):
        self.states = [{}]
        self.stamps = [None]
        self.versions = []
        self.revs = {}
        self.horizon = 0

    @property
    def generation(self):
        return len(self.states) - 1

    def commit(self, draft):
        before, after = self.states[-1], draft.rows
        born = self.generation + 1
        versions = [
            Version(born, "updated" if name in before else "added", row)
            for name, row in after.items()
            if row is not before.get(name)
        ]
        versions += [Version(born, "removed", draft.ended[name]) for name in before.keys() - after]
        if versions:
            self.states.append(after)
            self.stamps.append(draft.stamp)
            self.versions += versions
            self.revs = draft.revs

    def load(self, rows, entity_type, now, *, snapshot, nulls):
        """Load rows, timed if they have a `time`, and return the report's four counts."""
        outcomes = []
        rows = sorted(rows, key=lambda cells: cells.get("time", now))
        for stamp, group in groupby(rows, key=lambda cells: cells.get("time", now)):
            draft = Draft(self, stamp)
            for cells in group:
                timed = "time" in cells
                outcomes.append(draft.load_row(cells, entity_type, timed=timed, nulls=nulls))
            if snapshot:
                listed = {cells["id"] for cells in rows}
                for row in self.rows(self.generation, "entity", internal=True):
                    if row.type == entity_type and row.id not in listed:
                        draft.remove(row.id)
                        outcomes.append("removed")
            self.commit(draft)
        return tuple(map(outcomes.count, ("added", "updated", "removed", "unchanged")))

    def rows(self, generation, kind, *, internal=False):
        """Return the rows alive at a generation, by id."""
        return [
            row
            for _, row in sorted(self.states[generation].items())
            if row.kind == kind and (internal or row.visibility == "public")
        ]

    def generation_at(self, instant):
        stamped = range(1, self.generation + 1)
        return max((g for g in stamped if self.stamps[g] <= instant), default=0)

    def history(self, name, generation):
        return [v for v in self.versions if v.row.id == name and v.generation <= generation]

    def kept(self, name, generation):
        """Return the history that is left: what was alive at the horizon, and all since."""
        versions = self.history(name, generation)
        old = [v for v in versions if v.generation <= self.horizon]
        return [v for v in old[-1:] if v.change != "removed"] + versions[len(old) :]

    def touched(self, a, b, kind):
        rows = [version.row for version in self.versions if a < version.generation <= b]
        return sorted({row.id for row in rows if row.kind == kind})

    def diff(self, a, b, kind):
        old, new = ({r.id: r.content for r in self.rows(g, kind, internal=True)} for g in (a, b))
        modified = [name for name in old if name in new and old[name] != new[name]]
        return sorted(new.keys() - old), sorted(old.keys() - new), modified


def rank(value):
    """Return a scalar's kind, numbered in sort order, and what it compares by within it."""
    if isinstance(value, bool):
        return 0, value
    if isinstance(value, int | float):
        return 1, value
    if isinstance(value, datetime):
        return 2, value
    if isinstance(value, date):
        return 2, datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, str):
        return 3, value
    return 4, None


def is_null(value):
    return value is None or value is ABSENT


def passes(value, name, operand):
    if name in OPPOSITES:
        return not passes(value, OPPOSITES[name], operand)
    if name in RANGES:
        return rank(value)[0] == rank(operand)[0] and RANGES[name](rank(value), rank(operand))
    tests = {
        "eq": lambda: is_null(value) if operand is None else rank(value) == rank(operand),
        "in": lambda: any(passes(value, "eq", item) for item in operand),
        "between": lambda: passes(value, "gte", operand[0]) and passes(value, "lte", operand[1]),
        "contains": lambda: isinstance(value, list) and passes(operand, "in", value),
        "hasAll": lambda: all(passes(value, "contains", item) for item in operand),
        "exists": lambda: (value is not ABSENT) == operand,
    }
    return tests[name]()


def matches(row, where):
    def clause(key, test):
        if key == "not":
            return not matches(row, test)
        if key in ("allOf", "anyOf"):
            return (all if key == "allOf" else any)(matches(row, each) for each in test)
        tests = test if isinstance(test, dict) else {"eq": test}
        return all(passes(row.value(key), *each) for each in tests.items())

    return all(clause(key, test) for key, test in where.items())


def ordered(rows, name, order):
    """Sort rows that come by id. The sort is stable, so ties stay by id in both directions."""
    present = [row for row in rows if not is_null(row.value(name))]
    present.sort(key=lambda row: rank(row.value(name)), reverse=order == "desc")
    return present + [row for row in rows if is_null(row.value(name))]


def summarise(rows, key, name):
    """Return (key, rows, sum, min, max, distinct values) of a field for each group."""
    groups = {}
    for row in ordered(rows, key, "asc"):
        group = None if is_null(row.value(key)) else row.value(key)
        groups.setdefault(group, []).append(row.value(name))
    summary = []
    for group, cells in groups.items():
        values = [cell for cell in cells if not is_null(cell)]
        extremes = (sum(values), min(values), max(values)) if values else (None, None, None)
        summary.append((group, len(cells), *extremes, len(set(values))))
    return summary
