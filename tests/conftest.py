"""Fixtures: a settable clock, an empty brain, and brains whose rows lie in different places."""

from functools import partial

import pytest

import brainlake as bl
from support import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "brain"


@pytest.fixture
def open_brain(path, clock):
    """Open handles on the test's folder, and close them afterwards."""
    handles = []

    def open_handle(**options):
        handles.append(bl.open(path, clock=clock, **options))
        return handles[-1]

    yield open_handle
    for handle in handles:
        handle.close()


@pytest.fixture
def brain(open_brain):
    return open_brain()


@pytest.fixture(params=["log", "segment", "split"])
def place(request, open_brain, clock):
    """Run write steps a second apart, and return a brain that holds the result.

    The rows end up in the log, in one segment, or spread over two segments and the log of a
    reopened brain. No answer may depend on which.
    """

    def run(*steps):
        brain = open_brain()
        count = len(steps)
        checkpoints = {
            "log": set(),
            "segment": {count},
            "split": {max(1, count // 3), max(1, 2 * count // 3)},
        }[request.param]
        for number, step in enumerate(steps, start=1):
            clock.advance(seconds=1)
            step(brain)
            if number in checkpoints:
                brain.checkpoint()
        if request.param == "split":
            brain.close()
            return open_brain()
        return brain

    return run


@pytest.fixture
def holding(place):
    """Like `place`, for a mapping from id to metadata."""

    def add(entity_id, metadata, brain):
        brain.add(id=entity_id, metadata=metadata)

    return lambda entities: place(*(partial(add, *item) for item in entities.items()))
