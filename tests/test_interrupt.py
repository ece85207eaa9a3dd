"""Ctrl-C stops a call, leaves nothing half done, and the brain still answers.

Each call here would go on for minutes, or for ever. `benches/interrupt.py` times the stop.
"""

import fcntl
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from s3_faults import COMMIT, TABLE, Gate, stall
from support import WAIT, found, rows

PAIRS = "range(1000000) a, range(1000000) b"
ENDLESS = {
    "cross join": f"SELECT max(a.value + b.value) FROM {PAIRS}",
    "no pair matches": f"SELECT * FROM {PAIRS} WHERE a.value + b.value < 0",
    "skewed join": "SELECT * FROM range(1000000) a JOIN range(1000000) b"
    " ON a.value % 2 = b.value % 2 AND a.value + b.value < 0",
    "recursion": "WITH RECURSIVE n AS (SELECT 1 i UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
    "long text": f"SELECT max(a.value + b.value) FROM {PAIRS}" + " " * 1000,
}


def press():
    os.kill(os.getpid(), signal.SIGINT)


@contextmanager
def meanwhile(*steps):
    """Run steps on another thread: each a function, or seconds to wait."""

    def run():
        for step in steps:
            step() if callable(step) else time.sleep(step)

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(run)
        yield
        done.result()


@contextmanager
def interrupted(when=0.3):
    with meanwhile(when, press), pytest.raises(KeyboardInterrupt) as caught:
        yield caught


@contextmanager
def locked(path):
    """Hold the writers' lock, as a long load in another process does."""
    with open(path / "log" / "head") as head:
        fcntl.flock(head, fcntl.LOCK_EX)
        yield


def comes_to_rest():
    """Whether the process stops using the processor."""
    for _ in range(20):
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.01:
            return True
    return False


def numbers(start, count):
    return pa.record_batch({"n": np.arange(start, start + count)})


@pytest.fixture
def local(path):
    with bl.open(path) as brain:
        brain.add(id="a")
        yield brain


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_query_stops(local, kind):
    with interrupted():
        local.sql(ENDLESS[kind])
    assert comes_to_rest()
    assert rows(local.sql("SELECT count(*) FROM entities a, entities b")) == [(1,)]


def test_an_interrupted_stream_never_passes_for_a_whole_one(local):
    reader = local.sql_batches(ENDLESS["cross join"])
    with interrupted():
        reader.read_next_batch()
    assert comes_to_rest()
    with pytest.raises(bl.ClosedError, match="interrupted"):
        reader.read_all()


def test_a_scan_stops_before_it_has_read_everything(local, path):
    local.load(pa.table(numbers(0, 300_000)))
    query = "SELECT max(levenshtein(n::text, repeat('x', $1))) FROM (FROM entities LIMIT $2)"
    # Slow enough, in any build, that the whole scan would take seconds.
    width, took = 1, 0
    while took < 0.1:
        width, began = 2 * width, time.process_time()
        local.sql(query, [width, 8192])
        took = time.process_time() - began
    with bl.open(path) as cold:
        with interrupted(0.1):
            cold.sql("SELECT max(levenshtein(n::text, repeat('x', $1))) FROM entities", [width])
        stopped = cold.io_stats()["requests"]
        assert rows(cold.sql("SELECT max(n) FROM entities")) == [(299_999,)]
        assert cold.io_stats()["requests"] > stopped


def test_a_load_stops_and_leaves_nothing(local, path):
    batch = numbers(0, 10_000)
    source = pa.RecordBatchReader.from_batches(batch.schema, [batch] * 100_000)
    with interrupted():
        local.load(source, id="n")
    assert (local.generation(), found(local)) == (1, ["a"])
    assert not list(path.rglob("*.parquet"))


def test_a_load_that_is_writing_its_files_deletes_them(s3, watched, proxy):
    brain = watched.open()
    with Gate() as gate:
        proxy.inject(gate, "PUT", "/time/")
        with interrupted(gate.wait):
            brain.load([{"n": 1}])
        assert (brain.generation(), s3.tables()) == (0, set())
    proxy.heal()
    assert brain.load([{"n": 1}]).generation == 1


def test_a_persist_stops_unsealed(local, s3, watched, proxy):
    local.checkpoint()
    proxy.inject(stall(proxy), "PUT", TABLE)
    with interrupted(0.5):
        watched.back_up(local)
    assert local.persist_status() is None
    with pytest.raises(bl.StoreUnreadableError, match="unsealed"):
        s3.open()


@pytest.mark.parametrize("call", ["open", "count"])
def test_a_wait_for_s3_stops(watched, proxy, call):
    brain = watched.open()
    brain.add()
    with Gate() as gate:
        proxy.inject(gate, "GET")
        with interrupted(gate.wait):
            watched.open() if call == "open" else brain.count()
    assert brain.count() == 1


def test_a_write_that_waits_for_the_lock_stops_and_spares_the_others(local, path):
    with ThreadPoolExecutor(1) as pool:
        with locked(path):
            # First as the leader of the threads' commits, and then behind one.
            other = pool.submit(lambda: (time.sleep(0.1), local.add(id="other")))
            for _ in range(2):
                with interrupted():
                    local.add(id="stopped")
        other.result(WAIT)
    assert found(local) == ["a", "other"]


def test_a_commit_on_its_way_is_seen_through(s3, watched, proxy):
    brain = watched.open()
    gate = Gate()
    proxy.inject(gate, "PUT", COMMIT)
    with (
        meanwhile(gate.wait, press, 0.4, gate.__exit__),
        pytest.raises(KeyboardInterrupt) as caught,
    ):
        brain.add(id="a")
    assert caught.value.__cause__ is None
    assert found(s3.open()) == ["a"]


def test_a_second_press_gives_up_on_a_commit_and_says_so(watched, proxy):
    brain = watched.open()
    with Gate() as gate:
        proxy.inject(gate, "PUT", COMMIT)
        with meanwhile(gate.wait, press, 0.4, press), pytest.raises(KeyboardInterrupt) as caught:
            brain.add(id="a")
    assert isinstance(caught.value.__cause__, bl.CommitUnknownError)


@contextmanager
def handling(handler):
    before = signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_handler_that_does_not_raise_lets_the_call_go_on(local, path):
    handled, lock = threading.Event(), locked(path)
    lock.__enter__()
    steps = (0.2, press, lambda: handled.wait(WAIT), lambda: lock.__exit__(None, None, None))
    with handling(handled.set), meanwhile(*steps):
        local.add(id="b")
    assert found(local) == ["a", "b"]


def test_a_handler_may_close_the_brain_and_exit(local, path):
    def leave():
        local.close()
        raise SystemExit(3)

    with locked(path), handling(leave), meanwhile(0.2, press), pytest.raises(SystemExit):
        local.add(id="b")
    with bl.open(path) as again:
        assert found(again) == ["a"]
