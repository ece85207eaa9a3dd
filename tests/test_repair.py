"""A damaged index is named, never gives a wrong answer, and is rebuilt by `repair_index`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from damage import CHECKS, QUESTIONS, ask, furnish, graded, indexes, spoil
from s3_faults import Gate
from support import WAIT, flipped, ids, in_threads, refused


@pytest.fixture
def furnished(open_brain):
    """The closed brain's answers, and its files."""
    with furnish(open_brain()) as brain:
        return ask(brain), brain.files()


def right_or_refused(brain, expected):
    refusals = set()
    for name, question in QUESTIONS.items():
        try:
            assert question(brain) == expected[name], name
        except bl.StoreUnreadableError as error:
            assert "repair_index" in error.help, name
            refusals.add(name)
    return refusals


@pytest.mark.parametrize("folder", CHECKS)
@pytest.mark.parametrize(
    ("backend", "how"),
    [("disk", "deleted"), ("disk", "flipped"), ("s3", "deleted")],
)
def test_a_lost_index_is_named_refused_and_restored(home, furnished, folder, how):
    expected, _ = furnished
    lost = indexes(home.open(read_only=True), folder)
    spoil(home, lost, how)
    brain = home.open()
    health = brain.health()
    assert (health.healthy, health.serving, health.heal) == (False, True, "repair")
    assert graded(brain) == {CHECKS[folder], "index-verify"}
    assert sorted(health.check(CHECKS[folder]).files) == lost != []
    assert bool(right_or_refused(brain, expected)) == (folder != "aggregates/")

    report = brain.repair_index()
    assert (report.healthy, report.healed, report.unrepaired) == (True, lost, [])
    assert "complete" in report.summary
    assert len(indexes(brain, folder)) == len(lost)
    for reader in (brain, home.open(read_only=True)):
        assert ask(reader) == expected
        assert reader.verify().generation == 8


@pytest.mark.parametrize("how", ["truncated", "flipped"])
def test_every_index_at_once_is_restored_for_a_handle_that_met_the_damage(home, furnished, how):
    expected, files = furnished
    reader = home.open(read_only=True)
    spoil(home, indexes(reader), how)
    assert right_or_refused(reader, expected)
    assert graded(reader) == {*CHECKS.values(), "index-verify"}
    assert len(home.open().repair_index(only=["provider"]).rebuilt) == 5
    assert ask(reader) == expected
    assert reader.health().healthy
    assert {name for name in files if name.startswith(("segments", "time"))} <= set(reader.files())


@pytest.mark.parametrize("backend", ["disk"])
def test_a_rebuilt_index_has_the_bytes_of_the_first(home, furnished):
    brain, rng = home.open(), np.random.default_rng(0)
    # Several pages, so that the order of a segment's rows is not that of their births.
    for _ in range(3):
        brain.load(pa.table({"id": range(6000), "n": rng.integers(9, size=6000)}), id="id")
    brain.compact()
    brain.compact_history(3)

    def stored():
        return [home.read(name) for name in brain.files() if name.startswith(("touch", "edges"))]

    before, old = stored(), indexes(brain)
    report = brain.repair_index(rebuild="all")
    assert report.rebuilt == ["metadata", "graph", "text", "vector", "aggregate"]
    assert report.healed == []
    assert not set(old) & set(brain.files())
    assert stored() == before


@pytest.mark.parametrize("backend", ["disk"])
def test_only_what_is_asked_for_or_damaged_is_rebuilt(home, furnished):
    brain, files = home.open(grace=0), set(furnished[1])
    assert brain.repair_index().rebuilt == []
    spoil(home, indexes(brain, "touch/")[:1])
    lost = {*indexes(brain, "touch/")[:1], *indexes(brain, "edges/")}
    assert brain.repair_index(rebuild=["graph"]).rebuilt == ["metadata", "graph"]
    assert files - set(brain.files()) == lost
    brain.cleanup()
    assert home.tables() <= set(brain.files())
    assert ask(home.open()) == furnished[0]


def test_repair_finds_damage_in_a_large_index_that_no_read_has_met(home):
    keys = [f"{key:x}" for key in np.random.default_rng(0).integers(2**62, size=20_000)]
    with home.open() as brain:
        brain.load(pa.table({"id": keys}), id="id")
        (name,) = indexes(brain)
    content = home.read(name)
    home.write(name, flipped(content, [len(content) // 3]))
    reader, verifier, brain = home.open(), home.open(), home.open()
    assert reader.health().healthy
    assert reader.maintenance_debt().metadata.debt.index_verify.state == "owed"
    with pytest.raises(bl.StoreUnreadableError, match="repair_index"):
        reader.batch_get(keys[::50])
    with pytest.raises(bl.StoreUnreadableError, match="repair_index"):
        verifier.verify()
    assert graded(reader) == graded(verifier) == {"touch-index", "index-verify"}
    assert brain.repair_index(only=["provider"]).healed == [name]
    assert len(reader.batch_get(keys[::50])) == 400
    assert reader.health().healthy


def test_lost_partitions_are_rebuilt(home):
    vectors = np.random.default_rng(0).normal(size=(8200, 4)).astype("float32")
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 4)
    with home.open() as brain:
        brain.load(pa.table({"id": range(8200), "v": column}), id="id", vector="v")
        brain.wait_for_indexed()
        (name,) = [name for name in brain.files() if "partitions" in name]
    home.delete(name)
    brain = home.open()
    assert brain.health().check("vector-index").files == [name]
    assert ids(brain.find(vector=vectors[7], limit=1)) == ["7"]
    with pytest.raises(bl.StoreUnreadableError, match="repair_index"):
        brain.find(vector=vectors[7], approximate=True)
    assert brain.repair_index().healed == [name]
    assert ids(brain.find(vector=vectors[7], limit=1, approximate=True)) == ["7"]
    assert brain.maintenance_debt().upkeep.unindexed_vectors == 0


@pytest.mark.parametrize("part", ["segments/", "time/", "/data/"])
@pytest.mark.parametrize(("backend", "how"), [("disk", "flipped"), ("s3", "deleted")])
def test_repair_does_not_claim_damaged_data(home, furnished, part, how):
    name = next(name for name in furnished[1] if part in name)
    brain = home.open()
    edges = indexes(brain, "edges/")
    spoil(home, [name, *edges], how)
    report = brain.repair_index(rebuild="all")
    assert (report.healthy, report.healed, report.unrepaired) == (False, edges, [name])
    check = brain.health().check("durable-state-present")
    assert (check.status, check.heal, check.files) == ("fail", "none", [name])
    with pytest.raises(bl.StoreUnreadableError) as caught:
        brain.verify()
    assert "repair_index" not in caught.value.help


@pytest.mark.parametrize("backend", ["disk"])
def test_the_index_of_a_lost_segment_stays_unrepaired(home, furnished):
    lost = [name for name in furnished[1] if name.endswith("-relation.parquet")]
    spoil(home, lost)
    report = home.open().repair_index()
    assert (report.healed, report.unrepaired) == ([], sorted(lost))
    assert report.relation_duplicates is None


def test_writes_upkeep_and_closing_do_no_harm_to_a_damaged_brain(home, furnished):
    expected, _ = furnished
    with home.open(grace=0) as brain:
        spoil(home, indexes(brain))
        with refused(brain, bl.StoreUnreadableError, "repair_index"):
            brain.add(id="e30")
        brain.add(id="new")
        brain.checkpoint()
        brain.cleanup()
    with home.open(grace=0) as brain:
        assert right_or_refused(brain.as_of(8), expected)
        assert brain.repair_index().healthy
        brain.compact()
        assert ask(brain.as_of(8)) == expected
        assert brain.get("new").rev == 1


def test_handles_that_repair_at_once_all_end_healthy(home, furnished):
    handles = [home.open(grace=0) for _ in range(3)]
    spoil(home, indexes(handles[0]))
    reports = in_threads(lambda at: handles[at % 3].repair_index())
    assert [report.unrepaired for report in reports] == [[]] * 4
    handles[0].cleanup()
    assert ask(home.open()) == furnished[0]
    assert handles[1].verify().generation == 8


def test_a_snapshot_with_damaged_indexes_restores_to_a_sound_brain(home, locate):
    brain = furnish(locate("disk").open())
    home.back_up(brain)
    snapshot = home.open()
    spoil(home, indexes(snapshot, "touch/"))
    spoil(home, indexes(snapshot, "vectors/"), "flipped")
    with pytest.raises(bl.ReadOnlyError):
        snapshot.repair_index()
    restored = home.restore_to(locate("s3" if home.on_s3 else "disk"))
    assert restored.verify().generation == 8
    assert ask(restored) == ask(brain)


def test_a_streaming_query_keeps_the_indexes_that_a_repair_replaces(path):
    with furnish(bl.open(path, embedder=None)) as reader, bl.open(path, grace=0) as brain:
        brain.repair_index(rebuild="metadata")
        held = indexes(reader, "touch/")
        batches = reader.sql_batches("SELECT n FROM entities")
        brain.repair_index(rebuild="metadata")
        brain.cleanup()
        assert all((path / name).exists() for name in held)
        assert batches.read_all().num_rows == 39
        del batches
        brain.cleanup()
        assert not any((path / name).exists() for name in held)


@pytest.mark.parametrize("backend", ["disk"])
def test_a_bad_scope_is_refused(brain):
    for only in (["graph"], [], "all", 3):
        with refused(brain, TypeError, "provider"):
            brain.repair_index(only=only)
    for rebuild in (["time"], "everything", 3):
        with refused(brain, bl.BadQueryParameterError):
            brain.repair_index(rebuild=rebuild)


@pytest.fixture
def held_repair(s3, watched, proxy):
    """A brain without its touch index, whose repair will wait at a gate to store the new one."""
    with furnish(s3.open()) as brain:
        expected = ask(brain)
        spoil(s3, indexes(brain, "touch/"))
    with ThreadPoolExecutor(2) as pool, Gate() as gate:
        proxy.inject(gate, "PUT", "/touch/", times=1)
        yield watched.open(), pool, gate, expected


def test_reads_writes_and_compaction_go_on_during_a_repair_on_s3(s3, held_repair):
    brain, pool, gate, expected = held_repair
    with gate:
        repair = pool.submit(brain.repair_index)
        gate.wait()
        waiter = pool.submit(brain.when_serving, "metadata")
        assert brain.touch_index_status().backfilling
        assert brain.maintenance_debt().metadata.debt.index_verify.state == "running"
        with pytest.raises(bl.MetadataIndexNotReadyError) as caught:
            brain.when_serving("metadata", timeout=0)
        assert bl.is_retryable(caught.value)
        brain.add(id="new")
        assert brain.get("new").rev == 1
        assert not waiter.done()
        s3.open().compact()
    assert repair.result(WAIT).healthy
    waiter.result(WAIT)
    assert ask(brain.as_of(8)) == expected
    assert brain.verify().generation == 9


def test_closing_stops_a_repair_on_s3(s3, held_repair):
    brain, pool, gate, expected = held_repair
    log = s3.sizes("log/")
    repair = pool.submit(brain.repair_index)
    gate.wait()
    brain.close()
    with pytest.raises(bl.RepairStoppedError, match="aborted at phase rebuild"):
        repair.result(WAIT)
    assert s3.sizes("log/") == log
    brain = s3.open()
    assert brain.repair_index().healthy
    assert ask(brain) == expected


def test_ctrl_c_stops_a_repair_on_s3(held_repair):
    brain, pool, gate, expected = held_repair
    pool.submit(lambda: (gate.wait(), os.kill(os.getpid(), signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        brain.repair_index()
    assert not brain.touch_index_status().backfilling
    assert brain.repair_index().healthy
    assert ask(brain) == expected
