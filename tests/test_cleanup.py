"""Cleanup removes what is replaced or abandoned, and nothing that anyone still needs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from locations import tables
from s3_faults import COMMIT, TABLE, Gate, after, deny, hang_up
from stories import answers, assert_carries_on, write_story
from support import WAIT, found, tally

LOAD = 'brain.load([{"id": n, "n": n} for n in range(5000)], id="id")'


def tidy(brain):
    brain.compact()
    brain.cleanup()


def strays(location, brain):
    return location.tables() - tables(brain.files())


def test_replaced_files_go_and_every_answer_stays(home):
    brain = write_story(home.open(grace=0))
    expected, replaced = answers(brain), tables(brain.files())
    tidy(brain)
    assert home.tables() == tables(brain.files()) != replaced
    assert len(home.sizes("manifest/")) <= 2
    assert answers(brain) == answers(home.open()) == expected


def test_replaced_files_stay_for_the_grace_period(home):
    brain = write_story(home.open())
    replaced = tables(brain.files())
    tidy(brain)
    assert strays(home, brain)
    assert home.tables() >= replaced


def test_grace_counts_from_replacement_not_from_creation(home, clock):
    brain = write_story(home.open(clock=clock, grace=3600))
    replaced = tables(brain.files())
    clock.advance(days=1)
    tidy(brain)
    assert home.tables() >= replaced


def test_writers_clean_up_by_themselves(home):
    with home.open(grace=0) as brain:
        for number in range(40):
            brain.add(id=f"e{number}")
            brain.checkpoint()
    assert len(home.sizes("segments/")) < 20
    assert home.open().count() == 40


def test_cleanup_leaves_other_peoples_files(home):
    brain = write_story(home.open(grace=0))
    names = ["NOTES.txt", "exports/june.parquet", "segments/README"]
    for name in names:
        home.write(name, b"mine")
    tidy(brain)
    assert [home.read(name) for name in names] == [b"mine"] * 3


def test_a_view_elsewhere_outlives_its_files(home):
    brain = write_story(home.open(grace=0))
    expected = answers(brain)
    view = home.open(read_only=True).now()
    brain.remove("e1")
    tidy(brain)
    assert answers(view) == expected


@pytest.mark.parametrize("key", ["/manifest/.", TABLE], ids=["manifest", "table"])
def test_a_read_whose_file_vanishes_starts_again(s3, watched, proxy, key):
    brain = write_story(s3.open(grace=0))
    expected = answers(brain)
    proxy.inject(after(lambda: tidy(brain)), "GET", key, times=1)
    assert answers(watched.open(read_only=True)) == expected
    assert 404 in [request.status for request in proxy.requests.only("GET", key)]


@pytest.mark.parametrize(
    "work",
    [
        pytest.param(lambda b: len(b.history("7")) > 0, id="history"),
        pytest.param(lambda b: b.count(where={"noise": {"gte": 0}}) == 50_000, id="count"),
        pytest.param(lambda b: b.verify().generation > 1, id="verify"),
        pytest.param(lambda b: b.update("7", data="x") or b.get("7").data == "x", id="update"),
        pytest.param(lambda b: b.load([{"id": 7, "n": 1}], id="id").updated == 1, id="load"),
        pytest.param(lambda b: b.compact() or b.verify().generation > 1, id="compact"),
    ],
)
def test_work_goes_on_when_its_files_vanish_time_after_time(s3, watched, proxy, work):
    janitor = s3.open(grace=0)
    noise = np.random.default_rng(0).random(50_000)
    janitor.load(pa.table({"id": np.arange(len(noise)), "noise": noise}), id="id")
    janitor.add()
    brain, turn, vanished = watched.open(), threading.Lock(), []

    def vanish(request, forward):
        with turn:
            if len(vanished) < 5 and request.key.removeprefix(f"{s3.key}/") in janitor.files():
                janitor.add()
                tidy(janitor)
                vanished.append(request.key)
        return forward()

    proxy.inject(vanish, "GET", "/segments/")
    assert work(brain)
    assert vanished


@pytest.mark.parametrize("job", [LOAD, "brain.compact()"], ids=["load", "compaction"])
def test_a_job_killed_before_its_commit_leaves_only_litter(s3, watched, proxy, job):
    brain = write_story(s3.open(grace=0))
    brain.checkpoint()
    brain.cleanup()
    expected = answers(brain)

    def kill(request, forward):
        child.kill()
        return hang_up(request, forward)

    proxy.inject(kill, "PUT", COMMIT)
    child = watched.spawn(job)
    assert child.wait(WAIT) < 0
    assert strays(s3, brain)
    brain.cleanup()
    assert not strays(s3, brain)
    assert answers(s3.open()) == expected
    assert_carries_on(brain)


def test_a_load_killed_midway_leaves_only_litter(home):
    script = """
        import pyarrow as pa

        def batch(start):
            noise = [random.randbytes(200).hex() for _ in range(5000)]
            return pa.record_batch({"id": range(start, start + 5000), "noise": noise})

        def batches():
            yield from map(batch, range(0, 100_000, 5000))
            os.kill(os.getpid(), 9)

        brain.load(pa.RecordBatchReader.from_batches(batch(0).schema, batches()), id="id")
    """
    brain = write_story(home.open(grace=0))
    tidy(brain)
    expected, before = answers(brain), sum(home.sizes().values())
    assert home.spawn(script, memory_limit=16 * 2**20).wait(WAIT) < 0
    brain.cleanup()
    assert not strays(home, brain)
    assert sum(home.sizes().values()) < before + 2**21
    assert answers(home.open()) == expected


@pytest.mark.parametrize("job", ["load", "compaction"])
def test_a_job_whose_files_were_swept_stages_them_again(s3, watched, proxy, job):
    janitor = write_story(s3.open(grace=0))
    janitor.checkpoint()
    janitor.cleanup()
    brain, expected = watched.open(), answers(janitor)
    batch = [{"id": n, "n": n} for n in range(5000)]
    work = brain.compact if job == "compaction" else lambda: brain.load(batch, id="id")
    with ThreadPoolExecutor(1) as pool, Gate() as gate:
        proxy.inject(gate, "PUT", COMMIT, times=1)
        running = pool.submit(work)
        gate.wait()
        assert strays(s3, janitor)
        janitor.cleanup()
        assert not strays(s3, janitor)
    report = running.result(WAIT)
    reader = s3.open(read_only=True)
    reader.verify()
    assert answers(reader.as_of(7)) == expected
    if job == "load":
        assert (tally(report), reader.count()) == ((5000, 0, 0, 0), 5050)


def test_a_slow_cleanup_spares_files_begun_after_its_sweep(s3, watched, proxy):
    writer = write_story(s3.open())
    writer.compact()
    janitor = watched.open(grace=0)
    with ThreadPoolExecutor(1) as pool, Gate() as gate:
        proxy.inject(gate, "LIST", "segments")
        running = pool.submit(janitor.cleanup)
        gate.wait()
        writer.load([{"id": "new", "n": 1}], id="id")
        writer.checkpoint()
    running.result(WAIT)
    reader = s3.open(read_only=True)
    assert reader.verify().generation == 8
    assert "new" in found(reader)


def test_a_writer_without_the_right_to_delete_still_writes(watched, proxy, s3):
    proxy.inject(deny, "DELETE|POST")
    with watched.open(grace=0) as brain:
        for number in range(10):
            brain.add(id=f"e{number}")
            brain.compact()
    janitor = s3.open(grace=0)
    janitor.cleanup()
    assert (janitor.count(), strays(s3, janitor)) == (10, set())
