"""Backups: `persist` and `restore` between disk and S3, and copies made with other tools."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import product
from pathlib import Path

import pytest

import brainlake as bl
from locations import Location, tables
from minio_server import minio_server
from s3_faults import IMPATIENT, TABLE, Gate, after, deny, slow_down
from stories import answers, assert_carries_on, write_story
from support import WAIT, refused

BACKENDS = ["disk", "s3"]
ROUTES = list(product(BACKENDS, repeat=2))
every_route = pytest.mark.parametrize(("backend", "to"), ROUTES)


@pytest.fixture
def brain(home):
    return write_story(home.open())


@pytest.fixture
def paused(brain, watched, proxy):
    """Run a backup of `brain` to `watched` that stands still, mid-copy, for a `with` block."""

    @contextmanager
    def pause():
        with ThreadPoolExecutor(1) as pool, Gate() as gate:
            proxy.inject(gate, "PUT", watched.key + TABLE)
            running = pool.submit(watched.back_up, brain)
            gate.wait()
            yield running

    return pause


@every_route
def test_a_snapshot_stands_alone_and_opens_read_only(brain, home, locate, to):
    target, expected = locate(to), answers(brain)
    report = target.back_up(brain)
    assert report.generation == 7
    assert len(target.tables()) <= report.files <= len(target.sizes())
    assert 0 < report.bytes <= sum(target.sizes().values())
    brain.close()
    home.wipe()

    stored = target.contents()
    with target.open() as snapshot:
        assert answers(snapshot) == expected
        assert snapshot.transaction_log()[-3].meta == {"by": "story"}
        assert snapshot.verify().generation == 7
        for write in (snapshot.add, snapshot.compact, snapshot.cleanup):
            with refused(snapshot, bl.ReadOnlyError):
                write()
    assert target.contents() == stored


@every_route
def test_a_restored_brain_goes_its_own_way(brain, backend, locate, to):
    snapshot, target, expected = locate(backend), locate(to), answers(brain)
    snapshot.back_up(brain)
    assert_carries_on(brain)
    stored = snapshot.contents()
    with snapshot.restore_to(target) as restored:
        assert answers(restored) == expected
        restored.update("a", metadata={"n": 0}, if_rev=2)
        assert_carries_on(restored)
    target.open(grace=0).cleanup()
    assert snapshot.contents() == stored
    snapshot.wipe()
    reopened = target.open()
    assert (reopened.generation(), answers(reopened.as_of(7))) == (9, expected)


def test_an_empty_brain_and_a_brain_in_memory_can_be_backed_up(home, locate):
    with bl.open("memory://") as brain:
        assert home.back_up(brain).generation == home.open().generation() == 0
        later = locate("disk")
        later.back_up(write_story(brain))
        assert answers(later.open()) == answers(brain)


@every_route
def test_a_backup_is_one_cut_while_writers_and_cleanup_go_on(brain, home, locate, to):
    script = """
        for n in range(1, 41):
            brain.update_many([{"id": name, "metadata": {"n": n}} for name in ("e0", "e1")])
            if n % 4 == 0:
                brain.compact()
                brain.cleanup()
            if n % 8 == 1:
                print(brain.generation(), flush=True)
    """
    child = home.spawn(script, grace=0)
    cuts = []
    for line in child.stdout:
        target = locate(to)
        cuts.append((target, target.back_up(brain).generation))
        assert cuts[-1][1] >= int(line)
    assert (child.wait(WAIT), len(cuts)) == (0, 5)
    for target, generation in cuts:
        snapshot = target.open()
        assert snapshot.verify().generation == generation
        assert answers(snapshot, generation - 1) == answers(brain.as_of(generation), generation - 1)
        assert len(snapshot.history("e0")) == generation - 5


@pytest.mark.parametrize("to", BACKENDS)
def test_a_backup_survives_the_loss_of_the_files_it_was_copying(s3, watched, proxy, locate, to):
    writer, target = write_story(s3.open(grace=0)), locate(to)

    def replace_everything():
        writer.remove("e1")
        writer.compact()
        writer.cleanup()

    brain = watched.open(read_only=True)
    fault = proxy.inject(after(replace_everything), "GET|PUT", TABLE, times=1)
    generation = brain.persist(target.url).generation
    assert fault.hits == 1
    assert answers(target.open()) == answers(writer.as_of(generation))
    assert target.tables() == tables(target.open().files())


@pytest.mark.parametrize("backend", ["disk"])
def test_on_one_disk_tables_are_linked_and_the_log_is_not(brain, locate):
    target = locate("disk")
    target.back_up(brain)
    linked = {name for name in target.sizes() if Path(target.root, name).stat().st_nlink > 1}
    assert linked >= tables(brain.files())
    assert not any(name.startswith("log/") for name in linked)


def test_within_a_bucket_the_server_copies_in_parallel(s3, watched, proxy, locate):
    write_story(s3.open())
    brain, target = watched.open(read_only=True), locate("s3")
    proxy.delay = 0.25
    with proxy.recording() as traffic:
        brain.persist(target.url)
    copies = [put for put in traffic.only("PUT", TABLE) if "x-amz-copy-source" in put.headers]
    assert len(copies) >= len(tables(brain.files())) >= 6
    assert traffic.only("PUT", TABLE).round_trips <= 2
    assert answers(target.open()) == answers(brain)


def test_a_backup_goes_to_a_bucket_of_the_same_name_on_another_server(s3):
    brain = write_story(s3.open())
    with minio_server(region="eu-north-1") as server, Location.prefix(server) as target:
        target.back_up(brain)
        assert answers(target.open()) == answers(brain)


@pytest.mark.parametrize("holds", ["a snapshot", "a brain", "a thesis"])
def test_a_taken_target_is_left_alone(brain, backend, locate, holds):
    snapshot, target = locate(backend), locate(backend)
    snapshot.back_up(brain)
    if holds == "a snapshot":
        target.back_up(brain)
    elif holds == "a brain":
        target.open().close()
    else:
        target.write("thesis.txt", b"chapter one")
    stored = target.contents()
    with refused(brain, bl.SnapshotTargetExistsError):
        target.back_up(brain)
    with pytest.raises(bl.SnapshotTargetExistsError):
        snapshot.restore_to(target)
    assert target.contents() == stored


def test_of_two_backups_racing_for_a_target_one_is_refused(brain, home, s3, watched, proxy):
    other = home.open()
    proxy.inject(after(lambda: s3.back_up(other)), "PUT", times=1)
    with pytest.raises(bl.SnapshotTargetExistsError):
        watched.back_up(brain)
    assert answers(s3.open()) == answers(brain)


def test_restoring_from_nothing_makes_nothing(home, backend, locate):
    target = locate(backend)
    with pytest.raises(bl.StoreNotFoundError):
        home.restore_to(target)
    assert target.sizes() == home.sizes() == {}


def test_status_follows_a_backup_and_writers_do_not_wait_for_it(brain, paused, s3, locate):
    assert (brain.persist_status(), brain.persist_abort("nothing runs")) == (None, False)
    with paused() as running:
        status = brain.persist_status()
        assert (status.phase, status.generation) == ("copying", 7)
        assert status.files_copied < status.files_total
        assert isinstance(status.started_at, datetime)
        brain.add(id="meanwhile")
        with refused(brain, bl.CeremonyInProgressError):
            locate("disk").back_up(brain)
        with pytest.raises(bl.StoreUnreadableError):
            s3.open()
    assert running.result(WAIT).generation == s3.open().generation() == 7
    assert brain.persist_status() is None


def assert_is_no_snapshot(location, scratch):
    """What a failed backup left, if it left anything, can be neither opened nor restored."""
    stored = location.contents()
    error = bl.StoreUnreadableError if stored else bl.StoreNotFoundError
    for read_only in {True, not stored}:
        with pytest.raises(error):
            location.open(read_only=read_only)
    with pytest.raises(error):
        location.restore_to(scratch)
    assert location.contents() == stored


def test_an_aborted_backup_never_opens(brain, paused, s3, locate):
    with paused() as running:
        assert brain.persist_abort("the disk is needed")
    with pytest.raises(bl.PersistAbortedError, match="the disk is needed"):
        running.result(WAIT)
    assert_is_no_snapshot(s3, locate("disk"))
    assert locate("disk").back_up(brain).generation == 7


@pytest.mark.parametrize("backend", ["disk"])
def test_a_backup_that_fails_at_any_put_never_opens(brain, locate, proxy):
    with proxy.recording() as whole:
        locate("s3").through(proxy).back_up(brain)
    for allowed in range(len(whole.only("PUT"))):
        target = locate("s3")
        proxy.heal()
        proxy.inject(lambda request, forward: forward(), "PUT", times=allowed)
        proxy.inject(deny, "PUT|POST|DELETE")
        with pytest.raises(bl.StorageError):
            target.through(proxy).back_up(brain)
        assert_is_no_snapshot(target, locate("disk"))
        assert brain.persist_status() is None


@pytest.mark.parametrize("backend", ["disk"])
def test_a_failed_restore_leaves_no_brain_that_lacks_files(brain, locate, s3, watched, proxy):
    snapshot = locate("disk")
    snapshot.back_up(brain)
    proxy.inject(slow_down, "PUT", "/segments/")
    with pytest.raises(bl.StorageError):
        snapshot.restore_to(watched.using(**IMPATIENT))
    with pytest.raises((bl.StoreUnreadableError, bl.StoreNotFoundError)):
        s3.open(read_only=True)


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "open"])
def test_a_brain_synced_to_the_other_side_and_back_is_the_same(brain, home, locate, closed):
    expected = answers(brain)
    if closed:
        brain.close()
    there = home.copy_to(locate("disk" if home.on_s3 else "s3"))
    with there.open() as copy:
        assert answers(copy) == expected
        copy.update("a", metadata={"n": 8})
        expected = answers(copy)
    assert answers(there.open(read_only=True)) == expected

    back = there.copy_to(locate("s3" if home.on_s3 else "disk"))
    with back.open(grace=0) as copy:
        assert answers(copy) == expected
        assert_carries_on(copy)
        copy.cleanup()
    assert answers(back.open().as_of(8)) == expected


def test_a_synced_snapshot_is_still_sealed(brain, backend, locate):
    snapshot = locate(backend)
    snapshot.back_up(brain)
    copy = snapshot.copy_to(locate("disk" if snapshot.on_s3 else "s3")).open()
    assert answers(copy) == answers(brain)
    with refused(copy, bl.ReadOnlyError):
        copy.add()
