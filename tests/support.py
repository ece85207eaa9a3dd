"""Small helpers that several test modules share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import pytest

import brainlake as bl

WAIT = 120  # Seconds after which something that should have happened counts as a hang.
UTC = timezone.utc
MILLISECOND = timedelta(milliseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
START = datetime(2026, 1, 1, tzinfo=UTC)


class Clock:
    """A clock that moves only when told to, so that tests know every stamp."""

    def __init__(self):
        self.now = START

    def __call__(self):
        return millis(self.now)

    def advance(self, **delta):
        self.now += timedelta(**delta)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def day(number):
    """Return a day of March 2025, which is in the test clock's past."""
    return utc(2025, 3, number)


def second(number):
    """Return the stamp that the `place` fixture gives its step of that number."""
    return START + timedelta(seconds=number)


def millis(instant):
    return (instant - EPOCH) // MILLISECOND


def ids(records):
    return [record.id for record in records]


def found(reader, where=None, **options):
    """Return the matching ids, sorted because an unordered find promises no order."""
    return sorted(ids(reader.find(where=where, **options)))


def contents(reader):
    return {entity.id: entity.metadata for entity in reader.find()}


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def lists(changes):
    return list(changes.added), list(changes.removed), list(changes.modified)


def tally(report):
    return report.added, report.updated, report.removed, report.unchanged


def typed(value):
    """Pair each scalar with its type, since Python holds 1, 1.0 and True equal."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return type(value).__name__, value


def size_on_disk(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def flipped(content, offsets):
    damaged = bytearray(content)
    for offset in offsets:
        damaged[offset] ^= 0xFF
    return bytes(damaged)


def in_threads(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


@contextmanager
def refused(brain, error, match=None):
    """Expect `error`, with a remedy, and a brain that is left as it was."""

    def state():
        return brain.generation(), brain.counts.entities(), brain.counts.relationships()

    before = state()
    with pytest.raises(error) as caught:
        yield caught
    assert isinstance(caught.value, bl.BrainyError)
    assert caught.value.help, "the refusal has no remedy"
    assert match is None or match in f"{caught.value} {caught.value.help}", caught.value
    assert state() == before, "the refusal wrote something"
