"""What a read on S3 costs, in requests, bytes and round trips."""

import time

import numpy as np
import pyarrow as pa
import pytest

from locations import Location
from s3_faults import COMMIT, TABLE, WRITES, deny
from stories import answers, write_story
from support import WAIT, day, found, millis, rows

KIB = 1024
SINGLE_COMMITS = 80
# Far longer than an unoptimized build needs to issue a batch, so that a batch counts as one trip.
LATENCY = 0.25


def timed_rows(keys, offsets, **columns):
    times = pa.array(millis(day(1)) + offsets, pa.timestamp("ms", "UTC"))
    return pa.table({"id": keys, "t": times, **columns})


@pytest.fixture(scope="module", params=[100, 100_000], ids="{} generations".format)
def aged(request, minio):
    """A brain that was loaded and then written commit by commit, and never tidied by hand.

    Generation g sets n = g, on an entity that has about ten versions.
    """
    generations = request.param
    entities = generations // 10
    numbers = np.arange(1, generations - SINGLE_COMMITS + 1)
    with Location.prefix(minio) as location:
        with location.open() as brain:
            brain.load(timed_rows(numbers % entities, numbers, n=numbers), id="id", time="t")
            for n in range(len(numbers) + 1, generations + 1):
                brain.update(str(n % entities), metadata={"n": n})
            assert brain.generation() == generations
        yield location, generations


@pytest.fixture(scope="module")
def large(minio):
    """Five million versions of noise that does not compress, five for each entity."""
    numbers, rng = np.arange(5_000_000), np.random.default_rng(0)
    noise = {name: rng.random(len(numbers)) for name in "xy"}
    with Location.prefix(minio) as location:
        with location.open(grace=0) as brain:
            source = timed_rows(numbers % 1_000_000, numbers // 50, n=numbers, **noise)
            brain.load(source, id="id", time="t")
            brain.cleanup()
        yield location


@pytest.fixture
def story(s3):
    return write_story(s3.open())


# Each takes the brain and its number of generations g, and gives (answer, expected answer).
QUESTIONS = {
    "get": lambda b, g: (b.get("0").metadata["n"], g),
    "past get": lambda b, g: (b.as_of(g // 10).get("1").metadata["n"], 1),
    "history": lambda b, g: (
        [version.entity.metadata["n"] for version in b.history("1")],
        list(range(1, g, g // 10)),
    ),
    "find": lambda b, g: (found(b.as_of(g // 10), {"n": 3}), ["3"]),
    "aggregate": lambda b, g: (
        rows(b.as_of(g // 2).aggregate(metrics={"top": {"op": "max", "field": "n"}})),
        [(g // 2,)],
    ),
    "instant": lambda b, g: (b.as_of(day(1).replace(microsecond=7000)).count(), 7),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_cold_first_answer_costs_little_at_any_age(aged, proxy, question):
    location, generations = aged
    proxy.delay = LATENCY
    with location.through(proxy) as watched, proxy.recording() as traffic:
        actual, expected = QUESTIONS[question](watched.open(read_only=True), generations)
    assert actual == expected
    assert traffic.round_trips <= 5
    assert len(traffic.only("LIST")) <= 3
    assert len(traffic.only("GET", COMMIT)) <= 70
    assert len(traffic.only("GET", TABLE)) <= 40
    assert traffic.bytes_read <= (256 if generations == 100 else 1024) * KIB


def test_a_commit_costs_the_same_at_any_age(aged, s3, watched, proxy):
    aged[0].copy_to(s3)
    brain = watched.open()
    brain.checkpoint()
    brain.update("1", metadata={"n": 0})
    with proxy.recording() as traffic:
        brain.update("1", metadata={"n": -1})
    assert [request.method for request in traffic] == ["PUT"]
    assert traffic.bytes_written < 4 * KIB


def test_a_history_reads_under_two_percent_of_a_large_brain(large, proxy):
    with large.through(proxy) as watched:
        history = watched.open(read_only=True).history("123456")
        assert [v.entity.metadata["n"] for v in history] == list(range(123_456, 5 * 10**6, 10**6))
    assert proxy.requests.bytes_read < 0.02 * sum(large.sizes().values())


def test_a_scan_fetches_only_its_columns_and_in_parallel(large, proxy):
    proxy.delay = LATENCY
    with large.through(proxy) as watched:
        view = watched.open(read_only=True).as_of(50_000)
        with proxy.recording() as traffic:
            assert 490_000 < view.count(where={"x": {"lt": 0.5}}) < 510_000
    assert traffic.bytes_read < 0.25 * sum(large.sizes().values())
    assert traffic.round_trips <= 4


def test_io_stats_agree_with_the_wire(large, proxy):
    with large.through(proxy) as watched:
        brain = watched.open(read_only=True)
        view, before = brain.now(), brain.io_stats()
        with proxy.recording() as traffic:
            assert view.get("77").metadata["n"] == 4_000_077
        assert brain.io_stats()["requests"] - before["requests"] == len(traffic) > 0
        assert brain.io_stats()["bytes_read"] - before["bytes_read"] == traffic.bytes_read


def test_a_reader_needs_only_get_and_list(story, watched, proxy, locate):
    fault = proxy.inject(deny, WRITES)
    with watched.open(read_only=True) as reader:
        assert answers(reader) == answers(story)
        story.add(id="new")
        story.compact()
        assert len(reader.history("new")) == 1
        assert reader.verify().generation == locate("disk").back_up(reader).generation
    assert fault.hits == 0
    assert {request.method for request in proxy.requests} <= {"GET", "LIST", "HEAD"}


def test_a_warm_read_checks_the_head_once_and_a_view_never(story, watched, proxy):
    brain = watched.open(read_only=True)
    view = brain.now()
    brain.get("e1"), brain.find()
    with proxy.recording() as on_brain:
        brain.get("e1"), brain.find()
    with proxy.recording() as on_view:
        view.get("e1"), view.find()
    assert [(request.method, request.status) for request in on_brain] == [("GET", 404)] * 2
    assert on_view == []


def test_a_reader_far_behind_catches_up_in_a_few_round_trips(story, watched, proxy):
    reader = watched.open(read_only=True)
    for _ in range(50):
        story.add()
    proxy.delay = LATENCY
    with proxy.recording() as traffic:
        assert reader.generation() == story.generation()
    assert traffic.round_trips <= 6


def test_max_staleness_saves_the_head_check(story, watched, proxy):
    stale = watched.open(max_staleness=3600)
    assert stale.get("new") is None
    story.add(id="new")
    with proxy.recording() as traffic:
        assert stale.get("new") is None
    assert traffic == []


def test_a_stale_handle_sees_its_own_writes_and_all_before_them(story, watched):
    stale = watched.open(max_staleness=3600)
    story.add(id="theirs")
    stale.add(id="ours")
    assert stale.batch_get(["theirs", "ours"]).keys() == {"theirs", "ours"}


def test_a_stale_handle_checks_the_head_before_it_refuses(story, watched):
    stale = watched.open(max_staleness=3600)
    story.add(id="new")
    stale.update("new", data="seen")
    assert story.get("new").data == "seen"


def test_staleness_runs_out(story, watched):
    stale = watched.open(read_only=True, max_staleness=0.2)
    story.add(id="new")
    deadline = time.monotonic() + WAIT
    while stale.get("new") is None and time.monotonic() < deadline:
        time.sleep(0.05)
    assert stale.get("new").rev == 1
