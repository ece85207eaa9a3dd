"""Commits on S3: one conditional PUT each, whatever happens to the request or its reply."""

import re
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

import brainlake as bl
from s3_faults import (
    COMMIT,
    IMPATIENT,
    Gate,
    after,
    answer,
    hang_up,
    ignore_condition,
    landed,
    slow_down,
    stall,
)
from support import WAIT, found, ids, in_threads, refused, tally

LARGE = Random(0).randbytes(100_000).hex()
STUB_BYTES = 1024


@pytest.fixture
def brain(watched):
    """A handle behind the proxy that has made its first write, and so its probe."""
    brain = watched.open()
    brain.add(id="a", metadata={"n": 0})
    return brain


@pytest.fixture
def rival(s3, brain):
    """A second writer, which no fault reaches."""
    return s3.open(grace=0)


def lose_race(proxy, work):
    return proxy.inject(after(work), "PUT", COMMIT, times=1)


def bury(brain):
    """Put every commit so far behind the horizon, and turn its log object into a stub."""
    brain.add(id="marker", if_exists="merge", metadata={"at": brain.generation()})
    brain.compact_history(before=brain.generation())
    brain.cleanup()


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda b: b.add(id="b"), id="add"),
        pytest.param(lambda b: b.update("a", metadata={"n": 1}, if_rev=1), id="update"),
        pytest.param(lambda b: b.remove("a"), id="remove"),
        pytest.param(lambda b: b.relate("a", "a"), id="relate"),
        pytest.param(lambda b: b.transact([{"op": "add"}] * 100), id="transact"),
    ],
)
def test_a_commit_is_one_conditional_put(brain, proxy, write):
    with proxy.recording() as traffic:
        write(brain)
    (put,) = traffic
    assert traffic.only("PUT", COMMIT) == [put]
    assert (put.headers["if-none-match"], put.status) == ("*", 200)


def test_a_small_commit_is_a_small_object(brain, proxy):
    with proxy.recording() as traffic:
        brain.add(id="b", metadata={"n": 1})
    assert 0 < traffic.bytes_written < 4096


def test_threads_share_puts_and_get_a_generation_each(brain, proxy):
    proxy.delay = 0.2
    with proxy.recording() as traffic:
        generations = in_threads(lambda _: brain.transact([{"op": "add"}]).generation, 64)
    assert sorted(generations) == list(range(2, 66))
    assert len(traffic.only("PUT", COMMIT)) <= 8


def test_a_refusal_in_a_shared_put_spares_the_others(brain, proxy):
    def add(thread):
        try:
            return brain.add(id=f"e{thread // 2}")
        except bl.EntityExistsError:
            return None

    proxy.delay = 0.1
    added = sorted(filter(None, in_threads(add, 16)))
    assert added == [f"e{n}" for n in range(8)]
    assert (found(brain), brain.generation()) == (["a", *added], 9)


def test_the_loser_of_a_race_builds_on_the_winner(brain, rival, proxy):
    lose_race(proxy, lambda: rival.update("a", metadata={"theirs": 1}))
    with proxy.recording() as traffic:
        brain.update("a", metadata={"ours": 1})
    assert [put.status for put in traffic.only("PUT", COMMIT)] == [412, 200]
    assert rival.get("a").metadata == {"n": 0, "theirs": 1, "ours": 1}
    assert [version.entity.rev for version in rival.history("a")] == [1, 2, 3]


RACES = {
    "EntityExistsError": (lambda b: b.add(id="b"), lambda b: b.add(id="b")),
    "EntityNotFoundError": (lambda b: b.remove("a"), lambda b: b.relate("a", "a")),
    "RevisionConflictError": (lambda b: b.update("a", data="x"), lambda b: b.remove("a", if_rev=1)),
    "GenerationConflictError": (
        lambda b: b.add(),
        lambda b: b.transact([{"op": "add"}], if_at_generation=1),
    ),
}


@pytest.mark.parametrize("error", RACES)
def test_the_loser_of_a_race_validates_again(brain, rival, proxy, error):
    winner, loser = RACES[error]
    lose_race(proxy, lambda: winner(rival))
    with pytest.raises(getattr(bl, error)):
        loser(brain)
    assert brain.generation() == rival.generation() == 2


def test_a_removal_cascades_to_an_edge_that_won_the_race(brain, rival, proxy):
    lose_race(proxy, lambda: rival.relate("a", "a"))
    brain.remove("a")
    assert (rival.generation(), rival.counts.relationships()) == (3, 0)


def test_two_racing_relates_make_one_edge(brain, rival, proxy):
    fault = lose_race(proxy, lambda: rival.relate("a", "a"))
    assert [brain.relate("a", "a")] == ids(rival.related())
    assert (fault.hits, rival.generation()) == (1, 2)


def test_a_load_that_loses_a_race_merges_with_the_winner(brain, rival, proxy):
    lose_race(proxy, lambda: rival.add(id="7", metadata={"theirs": 1}))
    report = brain.load([{"id": n, "ours": n} for n in range(5000)], id="id")
    assert (tally(report), report.generation) == ((4999, 1, 0, 0), 3)
    assert rival.get("7").metadata == {"theirs": 1, "ours": 7}


def test_a_compaction_that_loses_a_race_keeps_the_winner(brain, rival, proxy):
    def overtake():
        rival.update("a", metadata={"n": 1})
        rival.compact()

    lose_race(proxy, overtake)
    brain.compact()
    assert [version.entity.metadata["n"] for version in brain.history("a")] == [0, 1]
    assert brain.verify().generation == 2


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(landed(answer(500, "InternalError")), id="landed, 500"),
        pytest.param(landed(hang_up), id="landed, no reply"),
        pytest.param(hang_up, id="lost on the way"),
        pytest.param(answer(409, "ConditionalRequestConflict"), id="409 with nothing written"),
    ],
)
@pytest.mark.parametrize(
    "write",
    [lambda b: b.add(id="b"), lambda b: b.load([{"id": "b"}], id="id")],
    ids=["add", "load"],
)
def test_a_put_whose_fate_is_unclear_commits_once(brain, rival, proxy, fault, write):
    injected = proxy.inject(fault, "PUT", COMMIT, times=1)
    write(brain)
    assert (injected.hits, rival.generation(), len(rival.history("b"))) == (1, 2, 1)
    assert brain.transact([{"op": "add"}]).generation == 3


def test_a_landed_put_is_read_back_when_every_reply_times_out(brain, rival, watched, proxy):
    writer = watched.using(**IMPATIENT).open()
    proxy.inject(landed(stall(proxy)), "PUT", COMMIT)
    writer.add(id="b")
    assert (rival.generation(), found(rival)) == (2, ["a", "b"])


def test_a_lost_reply_is_not_confused_with_an_equal_commit(watched, s3, proxy, clock):
    ours, theirs = watched.open(clock=clock), s3.open(clock=clock)
    ours.add(id="a")

    def overtake(request, forward):
        theirs.update("a", metadata={"n": 1})

    proxy.inject(overtake, "PUT", COMMIT, times=1)
    ours.update("a", metadata={"n": 1})
    assert theirs.get("a").rev == 3


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_that_cannot_be_read_back_is_unknown(brain, rival, watched, proxy, lands):
    def go_dark(request, forward):
        proxy.inject(slow_down)
        if lands:
            forward()

    writer = watched.using(**IMPATIENT).open()
    proxy.inject(go_dark, "PUT", COMMIT, times=1)
    with pytest.raises(bl.CommitUnknownError) as caught:
        writer.add(id="b")
    assert caught.value.help
    assert not caught.value.retryable, "a blind retry could write twice"
    proxy.heal()
    writer.add(id="c")
    assert found(writer) == found(rival) == (["a", "b", "c"] if lands else ["a", "c"])


@pytest.mark.parametrize("status", [502, 504])
def test_a_commit_that_a_gateway_gives_up_on_is_unknown(brain, watched, proxy, status):
    writer = watched.using(**IMPATIENT).open()
    proxy.inject(answer(status, "Gateway"), "PUT", COMMIT)
    with pytest.raises(bl.CommitUnknownError):
        writer.add(id="b")


def test_a_load_that_has_lost_a_race_still_reports_damage(brain, rival, s3, proxy):
    def overtake():
        rival.load([{"id": "b", "n": 1}], id="id")
        s3.delete(max(file for file in rival.files() if file.startswith("segments/")))

    brain.checkpoint()
    lose_race(proxy, overtake)
    with pytest.raises(bl.StoreUnreadableError, match="segments/"):
        brain.load([{"id": "b", "n": 2}], id="id")


def missing(entries):
    """Leave a slice of its entries out of a listing, as one may those that change while it runs."""

    def action(request, forward):
        reply = forward()
        for entry in re.findall(rb"<Contents>.*?</Contents>", reply.body)[entries]:
            reply.body = reply.body.replace(entry, b"")
        reply.headers["content-length"] = str(len(reply.body))
        return reply

    return action


def test_a_gap_in_a_listing_of_the_log_is_no_damage(brain, watched, proxy):
    for name in "bcd":
        brain.add(id=name)
    proxy.inject(missing(slice(1, 2)), "LIST", "/log")
    assert found(watched.open()) == ["a", "b", "c", "d"]


def test_listings_that_miss_the_manifests_are_no_damage(rival, watched, proxy):
    bury(rival)
    proxy.inject(missing(slice(None)), "LIST", "/manifest", times=3)
    assert found(watched.open()) == ["a", "marker"]


def test_cleanup_leaves_stubs_and_frees_no_position(s3, rival):
    rival.add(LARGE, id="large")
    before = s3.sizes("log/")
    rival.checkpoint()
    rival.cleanup()
    stubs = s3.sizes("log/")
    assert stubs.keys() >= before.keys()
    assert max(before.values()) > 2**16 > max(stubs.values())
    assert stubs[max(before, key=before.get)] < STUB_BYTES
    assert s3.open().get("large").data == LARGE


def test_a_stalled_writer_does_not_commit_into_the_past(brain, rival, s3, proxy):
    def move_on():
        rival.add(LARGE, id="large")
        bury(rival)

    lose_race(proxy, move_on)
    assert brain.transact([{"op": "add", "id": "late"}]).generation == 4
    assert found(s3.open()) == ["a", "large", "late", "marker"]


def test_a_writer_finds_its_own_commit_in_a_stub(brain, rival, proxy):
    proxy.inject(landed(hang_up, meanwhile=lambda: bury(rival)), "PUT", COMMIT, times=1)
    brain.update("a", data=LARGE)
    assert (rival.generation(), rival.get("a").rev) == (3, 2)
    assert found(brain) == ["a", "marker"]


def test_an_idle_reader_that_meets_a_stub_loads_a_newer_manifest(s3, rival):
    reader = s3.open(read_only=True)
    assert found(reader) == ["a"]
    rival.add(LARGE, id="large")
    bury(rival)
    assert found(reader) == ["a", "large", "marker"]


def test_a_store_that_ignores_the_condition_is_refused(brain, watched, proxy):
    proxy.inject(ignore_condition, "PUT")
    writer = watched.open()
    for _ in range(2):
        with refused(writer, bl.StorageError, "If-None-Match") as caught:
            writer.add(id="b")
        assert not caught.value.retryable


def test_a_new_brain_on_such_a_store_takes_no_commit(watched, s3, proxy):
    proxy.inject(ignore_condition, "PUT")
    with pytest.raises(bl.StorageError):
        watched.open().add(id="a")
    assert s3.open().generation() == 0


def test_a_handle_probes_once_and_only_when_it_writes(brain, watched, proxy):
    with proxy.recording() as reading:
        writer = watched.open()
        writer.get("a")
    with proxy.recording() as writing:
        for _ in range(5):
            writer.add()
    assert reading.only("PUT") == []
    assert len(writing.only("PUT", "log/probe$")) == 1


def test_short_lived_writers_keep_the_tail_short(s3, watched, proxy):
    for number in range(200):
        with s3.open() as writer:
            writer.add(id=f"e{number}")
    with proxy.recording() as traffic:
        assert watched.open(read_only=True).count() == 200
    assert len(traffic.only("GET", COMMIT)) <= 70


def test_a_slow_checkpoint_does_not_hold_up_commits(brain, proxy):
    with ThreadPoolExecutor(1) as pool, Gate() as gate:
        proxy.inject(gate, "PUT", "/segments/")
        checkpoint = pool.submit(brain.checkpoint)
        gate.wait()
        brain.update("a", metadata={"n": 1})
        assert not checkpoint.done()
    checkpoint.result(WAIT)
    assert [version.entity.metadata["n"] for version in brain.history("a")] == [0, 1]


def test_the_window_is_for_local_disk_only(s3):
    with pytest.raises(bl.BadQueryParameterError):
        s3.open(durability="window")
    assert s3.sizes() == {}
