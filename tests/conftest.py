"""Fixtures: a settable clock, places on disk and on S3, and brains whose rows lie in them.

A test that asks for a brain runs on both back ends, unless it also asks for the folder `path`.
"""

import os
import signal
from contextlib import ExitStack
from functools import partial
from itertools import count

import pytest

from locations import Location
from minio_server import minio_server
from s3_proxy import S3Proxy
from support import Clock

pytest.register_assert_rewrite("churn", "stories")

# On S3 only `split` runs: it has the log and segments both, and each case there costs more.
PLACEMENTS = [("disk", "log"), ("disk", "segment"), ("disk", "split"), ("s3", "split")]


def pytest_configure():
    # A shell's background job ignores SIGINT, and a test of Ctrl-C would then wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    asked = metafunc.fixturenames
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "backend" not in asked or any("backend" in names for names in chosen):
        return
    if "placement" in asked:
        metafunc.parametrize(("backend", "placement"), PLACEMENTS)
    else:
        metafunc.parametrize("backend", ["disk"] if "path" in asked else ["disk", "s3"])


@pytest.fixture(scope="session")
def minio():
    """Run the server, with the developer's own AWS settings out of reach."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        with minio_server() as server:
            yield server


@pytest.fixture
def proxy(minio):
    with S3Proxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def locate(request, tmp_path, monkeypatch):
    """Make empty locations, on "disk" or on "s3"."""
    numbers = count()

    def make(backend, **options):
        if backend == "disk":
            return made.enter_context(Location.folder(tmp_path / f"place-{next(numbers)}"))
        server = request.getfixturevalue("minio")
        # A client that drops its `storage_options` stays on loopback, and is refused there.
        for name, value in (server.environment() | {"AWS_SECRET_ACCESS_KEY": "decoy"}).items():
            monkeypatch.setenv(name, value)
        return made.enter_context(Location.prefix(server, **options))

    with ExitStack() as made:
        yield make


@pytest.fixture
def s3(locate):
    return locate("s3")


@pytest.fixture
def watched(s3, proxy):
    """The same prefix as `s3`, reached through the proxy."""
    with s3.through(proxy) as location:
        yield location
        proxy.heal()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "brain"


@pytest.fixture
def home(backend, locate, tmp_path):
    """Where the test's own brain lies."""
    with locate("s3") if backend == "s3" else Location.folder(tmp_path / "brain") as location:
        yield location


@pytest.fixture
def open_brain(home, clock):
    """Open handles on the test's brain, and close them afterwards."""
    return partial(home.open, clock=clock)


@pytest.fixture
def brain(open_brain):
    return open_brain()


@pytest.fixture
def place(placement, open_brain, clock):
    """Run write steps a second apart, and return a brain that holds the result.

    The rows end up in the log, in one segment, or spread over two segments and the log of a
    reopened brain. No answer may depend on which.
    """

    def run(*steps):
        brain = open_brain()
        last = len(steps)
        checkpoints = {
            "log": set(),
            "segment": {last},
            "split": {max(1, last // 3), max(1, 2 * last // 3)},
        }[placement]
        for number, step in enumerate(steps, start=1):
            clock.advance(seconds=1)
            step(brain)
            if number in checkpoints:
                brain.checkpoint()
        if placement == "split":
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
