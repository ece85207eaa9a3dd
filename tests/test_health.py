"""Each check of `health` can fail, and the doors beside it answer from the brain's own state."""

import ctypes
import ctypes.util
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import brainlake as bl
from damage import furnish, graded, indexes, spoil
from s3_faults import IMPATIENT, Gate, deny
from support import START, WAIT, flipped, millis, refused

NAMES = [
    "index-initialized",
    "manifest-residency",
    "replay-clean",
    "durable-state-present",
    "time-index",
    "touch-index",
    "edge-index",
    "text-index",
    "vector-index",
    "aggregate-tallies",
    "index-verify",
    "upkeep",
    "relation-identity-duplicates",
    "seeded-records",
    "guardrails-legacy-visibility",
]
on_disk = pytest.mark.parametrize("backend", ["disk"])


def named(brain, folder):
    return [name for name in brain.files() if name.startswith(folder)]


def test_a_sound_brain_passes_every_check(brain, locate):
    snapshot = locate("disk")
    assert brain.health().healthy
    snapshot.back_up(furnish(brain))
    with bl.open("memory://", embedder=None) as in_memory:
        for reader in (brain, snapshot.open(), furnish(in_memory)):
            health = reader.health()
            assert (health.healthy, health.serving, health.heal) == (True, True, "none")
            assert [(c.name, c.status) for c in health.checks] == [(n, "pass") for n in NAMES]
            assert reader.is_ready()
            reader.when_serving("all")
    assert health.generation == 8
    assert pickle.loads(pickle.dumps(health)) == health
    assert json.loads(json.dumps(health.to_dict()))["checks"][0]["name"] == NAMES[0]


@on_disk
def test_a_closed_brain_is_not_ready(brain):
    brain.close()
    assert not brain.is_ready()
    for door in ("health", "when_serving", "repair_index", "diagnostics", "history_counters"):
        with pytest.raises(bl.ClosedError):
            getattr(brain, door)()


def test_health_reads_no_data_and_writes_nothing_on_s3(s3, watched, proxy):
    furnish(s3.open()).close()
    brain = watched.open()
    with proxy.recording() as first:
        brain.health()
    before = brain.io_stats()["bytes_read"]
    brain.health()
    assert brain.io_stats()["bytes_read"] == before
    assert not first.only("GET", "/(segments|time)/.*parquet|/data/.*lance")
    assert not first.only("PUT|POST|DELETE")


@on_disk
def test_health_stays_good_beside_a_writer_that_compacts_and_sweeps(open_brain):
    brain, reader = open_brain(grace=0), open_brain(read_only=True)

    def churn():
        for number in range(12):
            brain.add(f"row {number}")
            brain.compact()
            brain.cleanup()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(churn)
        while not writer.done():
            for health in (brain.health(), reader.health()):
                assert health.healthy, health
        writer.result()


def test_a_warm_handle_notices_a_lost_segment_and_its_return(brain, home):
    name = named(furnish(brain), "segments/")[0]
    content = home.read(name)
    assert brain.is_ready()
    home.delete(name)
    health = brain.health()
    assert (health.healthy, health.serving, health.heal) == (False, False, "none")
    assert graded(brain) == {"durable-state-present"}
    assert name in repr(health)
    assert not brain.is_ready()
    with pytest.raises(bl.StoreUnreadableError, match=name):
        brain.when_serving(timeout=0.01)
    home.write(name, content)
    assert brain.health().healthy


def test_a_lost_blob_is_named_at_once_and_a_damaged_one_by_a_repair(brain, home):
    for number in range(3):
        brain.vfs.write_file("/kept", bytes([number]) * 100)
        brain.vfs.write_file("/working", bytes([number]) * 200, retention="latest-only")
        brain.checkpoint()
    # The blobs of working state that has ended go, and that is no damage.
    home.open(grace=0).cleanup()
    assert brain.health().healthy
    lost, torn, *_ = named(brain, "blobs/")
    spoil(home, [lost])
    assert brain.health().check("durable-state-present").files == [lost]
    spoil(home, [torn], "flipped")
    touch = indexes(brain, "touch/")
    spoil(home, touch)
    report = home.open().repair_index()
    assert (report.healed, report.unrepaired) == (touch, sorted([lost, torn]))


def test_among_many_blobs_a_lost_one_is_named_once_it_is_met(path):
    with bl.open(path, embedder=None) as brain:
        for number in range(33):
            brain.vfs.write_file(f"/0/{number}", b"contents")
        # Each copy doubles the versions that name the blob.
        for number in range(1, 8):
            brain.vfs.mkdir(f"/{number}")
            brain.vfs.copy(f"/{number - 1}", f"/{number}/a")
            brain.vfs.move(f"/{number - 1}", f"/{number}/b")
        brain.checkpoint()
        (name,) = named(brain, "blobs/")
        (path / name).rename(path / "aside")
        assert brain.health().healthy
        with pytest.raises(bl.StoreUnreadableError):
            brain.vfs.read_file("/7" + "/a" * 7 + "/0")
        assert brain.health().check("durable-state-present").files == [name]
        (path / "aside").rename(path / name)
        assert brain.health().healthy


@on_disk
def test_damaged_bytes_are_named_until_verify_passes_them(brain, home):
    names = named(furnish(brain), "segments/")
    contents = {name: home.read(name) for name in names}
    spoil(home, names, "flipped")
    with pytest.raises(bl.StoreUnreadableError):
        brain.verify()
    assert brain.health().check("durable-state-present").files == names
    for name, content in contents.items():
        home.write(name, content)
    brain.verify()
    assert brain.health().healthy


@on_disk
def test_a_lost_time_index_has_failed(brain, home):
    assert brain.maintenance_debt().history.time_index is None
    status = furnish(brain).maintenance_debt().history.time_index
    assert (status.state, status.entries, status.last_error) == ("ready", 8, None)
    assert status.bytes == sum(home.sizes("time/").values())
    spoil(home, named(brain, "time/")[:1])
    assert graded(brain) == {"time-index", "durable-state-present"}
    status = brain.maintenance_debt().history.time_index
    assert (status.state, status.entries) == ("failed", 6)
    assert "missing" in status.last_error
    with pytest.raises(bl.TimeIndexNotReadyError) as caught:
        brain.when_serving(["time"])
    assert not bl.is_retryable(caught.value)


@on_disk
@pytest.mark.parametrize(
    ("folder", "family", "error"),
    [
        ("touch/", "metadata", bl.MetadataIndexNotReadyError),
        ("edges/", "graph", bl.GraphIndexNotReadyError),
        ("vectors/", "vector", bl.VectorIndexNotReadyError),
    ],
)
def test_a_lost_index_holds_back_only_those_who_wait_for_it(brain, home, folder, family, error):
    spoil(home, indexes(furnish(brain), folder))
    assert brain.is_ready()
    brain.when_serving()
    brain.when_serving(["text", "time"])
    with refused(brain, error, "repair_index") as caught:
        brain.when_serving(family)
    assert (caught.value.family, caught.value.retryable) == (family, False)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(brain.when_serving, family, timeout=WAIT)
        home.open().repair_index()
        waiter.result()
    with refused(brain, bl.BadQueryParameterError, "graph"):
        brain.when_serving(["grpah"])


def test_a_damaged_manifest_is_named(brain, home):
    assert furnish(brain).health().healthy
    name = min(home.sizes("manifest/"))
    spoil(home, [name], "truncated")
    assert graded(brain) == {"manifest-residency"}
    assert brain.health().check("manifest-residency").files == [name]
    assert not brain.is_ready()
    assert brain.repair_index(only=["provider"]).unrepaired == [name]


@pytest.mark.parametrize("how", ["deleted", "truncated"])
def test_a_lost_end_of_the_log_is_named(brain, home, how):
    assert furnish(brain).health().healthy
    spoil(home, [min(home.sizes("log/"))], how)
    assert graded(brain) == {"replay-clean"}
    assert not brain.is_ready()


def test_a_probe_that_throws_calls_for_no_repair_on_s3(s3, watched, proxy):
    furnish(s3.open()).close()
    brain = watched.using(**IMPATIENT).open()
    proxy.inject(deny, "GET|HEAD", "/touch/")
    health = brain.health()
    assert (health.healthy, health.serving, health.heal) == (False, True, "none")
    assert "could not be checked" in health.check("touch-index").detail
    proxy.inject(deny)
    health = brain.health()
    assert (health.serving, health.heal) == (False, "none")
    assert health.check("index-initialized").status == "fail"
    proxy.heal()
    assert brain.health().healthy


def test_failed_upkeep_is_a_warning_until_it_succeeds(path):
    with bl.open(path) as brain:
        for number in range(3):
            brain.add(id=str(number))
            brain.checkpoint()
        segment = path / named(brain, "segments/")[0]
        content = segment.read_bytes()
    segment.write_bytes(flipped(content, range(len(content))))
    with bl.open(path, embedder=None) as brain:
        brain.add(id="3")
        with pytest.raises(bl.StoreUnreadableError):
            brain.checkpoint()
        assert graded(brain, "warn") == {"upkeep"}
        debt = brain.maintenance_debt().upkeep
        assert (debt.layers, debt.compaction_due) == (4, True)
        assert segment.name in debt.last_error
        segment.write_bytes(content)
        brain.checkpoint()
        debt = brain.maintenance_debt().upkeep
        assert (debt.layers, debt.compaction_due, debt.last_error) == (1, False, None)


@on_disk
@pytest.mark.parametrize(
    ("name", "harmless", "metadata"),
    [
        ("seeded-records", {"seeded": True}, {"_seeded": True}),
        ("guardrails-legacy-visibility", {"visibility": 9.5}, {"visibility": "internal"}),
    ],
)
def test_a_telltale_key_is_a_warning(brain, name, harmless, metadata):
    brain.add(metadata=harmless)
    assert graded(brain, "warn") == set()
    brain.add(metadata=metadata)
    assert graded(brain, "warn") == {name}
    assert brain.health().healthy


def test_duplicate_relations_are_counted_by_a_repair_and_kept_on_s3(s3, locate):
    name = "relation-identity-duplicates"
    with s3.open() as brain:
        brain.add_many([{"id": "a"}, {"id": "b"}])
        brain.relate_many([{"from_id": "a", "to_id": "b", "subtype": s} for s in ("x", "y")])
        assert brain.repair_index(only=["provider"]).relation_duplicates is None
        assert "no pass yet" in brain.health().check(name).detail
        assert brain.repair_index().relation_duplicates.to_dict() == {
            "generation": 2,
            "relations": 2,
            "groups": 0,
            "duplicated": 0,
        }
    # No writer makes a duplicate, but syncing two copies that have gone their own ways can.
    copy = s3.copy_to(locate("s3"))
    ours, theirs = s3.open(), copy.open()
    ours.relate("a", "b")
    theirs.add(id="c")
    theirs.relate("a", "b", visibility="internal")
    newest = min(copy.sizes("log/"))
    s3.write(newest, copy.read(newest))
    assert ours.health().check(name).status == "pass"
    found = ours.repair_index().relation_duplicates
    assert (found.relations, found.groups, found.duplicated) == (4, 1, 2)
    assert graded(s3.open(read_only=True), "warn") == {name}
    assert ours.counts.relationships(include_internal=True) == 4


def test_the_ceremony_stores_its_receipt(brain, home):
    assert furnish(brain).orphaned_index_ids_status() is None
    files = brain.files()
    receipt = brain.retract_orphaned_index_ids()
    assert receipt.to_dict() == {
        "apply": False,
        "generation": 8,
        "startedAt": millis(START),
        "finishedAt": millis(START),
        "census": {"scanned": 80 + 10 + 10 + 3, "retractable": 0},
        "retracted": 0,
        "running": False,
    }
    assert (brain.generation(), brain.files()) == (8, files)
    brain.compact()
    reader = home.open(read_only=True)
    assert reader.orphaned_index_ids_status() == receipt
    with pytest.raises(bl.CeremonyReadOnlyError):
        reader.retract_orphaned_index_ids()
    spoil(home, indexes(brain, "touch/"))
    with refused(brain, bl.CeremonyUnavailableError, "repair_index"):
        brain.retract_orphaned_index_ids(apply=True)
    assert brain.orphaned_index_ids_status() == receipt


@pytest.mark.skipif(not ctypes.util.find_library("xxhash"), reason="needs libxxhash")
def test_the_ceremony_retracts_the_ids_of_an_index_that_is_wrong(locate):
    homes, manifests = [locate("disk"), locate("disk")], []
    for home, keys in zip(homes, ["abcz", "abxz"], strict=True):
        with home.open() as brain:
            brain.load([{"id": key} for key in keys], id="id")
        name = min(home.sizes("manifest/"))
        manifests.append((name, json.loads(home.read(name).split(b"\n")[1])))
    # Give the first brain the second's index, checksums and all.
    (name, ours), (_, theirs) = manifests
    touch = ours["layers"][0]["entities"]["touch"] = theirs["layers"][0]["entities"]["touch"]
    homes[0].write(touch["path"], homes[1].read(touch["path"]))
    body, xxh3 = json.dumps(ours).encode(), ctypes.CDLL(ctypes.util.find_library("xxhash"))
    xxh3.XXH3_64bits_withSeed.restype = ctypes.c_uint64
    checksum = xxh3.XXH3_64bits_withSeed(body, ctypes.c_size_t(len(body)), ctypes.c_uint64(1))
    homes[0].write(name, json.dumps({"format": 1, "checksum": checksum}).encode() + b"\n" + body)

    brain = homes[0].open()
    receipt = brain.retract_orphaned_index_ids()
    assert (receipt.census.retractable, receipt.retracted) == (1, 0)
    assert brain.get("x") is not None
    receipt = brain.retract_orphaned_index_ids(apply=True)
    assert (receipt.census.retractable, receipt.retracted) == (1, 1)
    assert brain.get("x") is None
    assert brain.get("c").id == "c"


def test_a_running_ceremony_shows_refuses_another_and_stops_at_close_on_s3(s3, watched, proxy):
    furnish(s3.open()).close()
    brain = watched.open()
    with ThreadPoolExecutor(1) as pool, Gate() as gate:
        proxy.inject(gate, "GET", "/segments/")
        run = pool.submit(brain.retract_orphaned_index_ids)
        gate.wait()
        status = brain.orphaned_index_ids_status()
        assert (status.running, status.finished_at) == (True, None)
        with pytest.raises(bl.CeremonyInProgressError):
            brain.retract_orphaned_index_ids()
        brain.close()
        with pytest.raises(bl.RepairStoppedError):
            run.result(WAIT)
    assert s3.open().orphaned_index_ids_status() is None


@on_disk
def test_the_debt_counts_blocks_files_and_the_tail(brain, home):
    assert brain.maintenance_debt().metadata.debt.index_verify.state == "idle"
    brain.load(pa.table({"id": range(9000)}), id="id")
    brain.add_many([{"id": "a"}, {"id": "b"}])
    debt = brain.maintenance_debt()
    assert (debt.upkeep.tail_commits, debt.upkeep.tail_versions) == (1, 2)
    assert debt.to_dict()["history"]["touchIndex"] == {
        "blocks": 3,
        "indexed": 3,
        "owed": 0,
        "backfilling": False,
        "held": False,
        "blockSize": 4096,
        "blocksWrittenThisSession": 3,
    }
    hashed = debt.metadata.debt.index_verify
    assert (hashed.state, hashed.bytes_hashed) == ("done", sum(home.sizes("touch/").values()))
    brain.checkpoint()
    spoil(home, indexes(brain)[:1])
    status = home.open(read_only=True).touch_index_status()
    assert (status.blocks, status.indexed, status.owed, status.held) == (4, 1, 3, True)
    assert brain.maintenance_debt().metadata.debt.index_verify.files_torn == 1
    brain.repair_index()
    status = brain.touch_index_status()
    assert (status.owed, status.blocks_written_this_session) == (0, 7)


@on_disk
def test_the_counters_show_that_a_history_reads_only_its_own(brain, home):
    for number in range(5):
        brain.load(pa.table({"id": range(2000), "n": [number] * 2000}), id="id")
    brain.compact()
    reader, counted = home.open(), []
    for window in ({}, {}, {"limit": 2}):
        reader.history("17", **window)
        counted.append(tuple(reader.history_counters().to_dict().values()))
    assert counted == [(1, 5), (1, 10), (1, 12)]


def test_providers_are_reported_and_enforced(brain, home):
    facts = furnish(brain).diagnostics()
    assert (facts.version, facts.contract_version, facts.generation) == (bl.__version__, 2, 8)
    assert facts.bytes == sum(home.sizes()[name] for name in brain.files())
    assert facts.providers["storage"].name == ("s3" if home.on_s3 else "disk")
    assert facts.to_dict()["providers"]["embeddings"]["source"] == "none"
    brain.require_providers(["metadataIndex", "graphIndex", "clock"])
    with refused(brain, bl.BadQueryParameterError, "vectorIndex"):
        brain.require_providers(["hnsw"])
    with bl.open("memory://") as plain, pytest.raises(bl.ProviderRequiredError) as caught:
        plain.require_providers(["storage", "embeddings", "clock", "diskCache"])
    assert caught.value.keys == ["embeddings", "clock", "diskCache"]
    with bl.open("memory://", embedder=lambda texts: [[1.0]] * len(texts)) as own:
        own.require_providers("embeddings")


def test_only_our_own_errors_are_retryable():
    assert bl.is_retryable(bl.StorageError(retryable=True))
    assert not bl.is_retryable(bl.RepairStoppedError())
    assert not bl.is_retryable(TimeoutError())
