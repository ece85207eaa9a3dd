"""Contents on storage: sharing, checksums, backups, and cleanup beside writers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import brainlake as bl
from s3_faults import COMMIT, Gate, after
from support import WAIT, flipped, refused

BLOCK = 2**16
LARGE = random.Random(0).randbytes(17 * 2**20 + 5)


def blobs(brain):
    return {file for file in brain.files() if file.startswith("blobs/")}


def test_equal_contents_are_stored_once(home, brain):
    brain.vfs.write_file("/a", "same")
    brain.vfs.write_file("/b", "same")
    brain.vfs.write_file("/a", "other")
    brain.vfs.copy("/a", "/c")
    brain.checkpoint()
    home.open().vfs.write_file("/d", "same")
    brain.vfs.write_file("/empty", "")
    assert sorted(home.read(name) for name in home.sizes("blobs/")) == [b"other", b"same"]
    assert blobs(brain) == set(home.sizes("blobs/"))


def test_any_range_of_any_size_reads_back(path, brain):
    for size in (1, BLOCK, BLOCK + 1, 3 * BLOCK):
        brain.vfs.write_file("/f", [LARGE[: size // 3], LARGE[size // 3 : size]])
        for offset in (0, 1, BLOCK - 1, BLOCK, size - 1, size, size + 1):
            for length in (0, 2, BLOCK + 1, None):
                read = brain.vfs.read_file("/f", offset=offset, length=length)
                assert read == LARGE[:size][offset:][:length]


def test_a_large_file_streams_and_a_range_fetches_only_its_blocks(brain):
    brain.vfs.write_file("/large", LARGE)
    assert brain.vfs.read_file("/large") == LARGE
    before = brain.io_stats()["bytes_read"]
    assert brain.vfs.read_file("/large", offset=9 * 2**20, length=9) == LARGE[9 * 2**20 :][:9]
    assert brain.io_stats()["bytes_read"] - before < 2 * BLOCK


@pytest.mark.parametrize("offset", [BLOCK + 7, -1], ids=["block", "checksums"])
def test_damage_is_named_and_never_read(path, home, brain, offset):
    brain.vfs.write_file("/f", LARGE[: 5 * BLOCK])
    [name] = blobs(brain)
    home.write(name, flipped(home.read(name), [offset]))
    for call in [
        lambda: brain.vfs.read_file("/f"),
        lambda: brain.vfs.read_file("/f", offset=BLOCK, length=1),
        lambda: brain.vfs.append_file("/f", b"more"),
        brain.verify,
    ]:
        with refused(brain, bl.StoreUnreadableError) as caught:
            call()
        assert caught.value.file == name


@pytest.mark.parametrize("left", [None, b"content", b"Contents"])
def test_a_damaged_blob_is_mended_by_writing_it_again(home, brain, left):
    brain.vfs.write_file("/a", "contents")
    home.write(*blobs(brain), left) if left else home.delete(*blobs(brain))
    for call in (lambda: brain.vfs.read_file("/a"), brain.verify):
        with refused(brain, bl.StoreUnreadableError, "blobs/"):
            call()
    brain.vfs.write_file("/b", "contents")
    assert brain.vfs.read_file("/a") == b"contents"
    brain.verify()
    assert brain.is_ready()


def test_a_snapshot_has_every_version_and_needs_no_other_brain(home, backend, locate, brain):
    brain.vfs.write_file("/a", "old")
    brain.checkpoint()
    brain.vfs.write_file("/a", LARGE[: 2 * BLOCK])
    for beat in "12":
        brain.vfs.write_file("/beat", beat, retention="latest-only")
    snapshot = locate(backend)
    report = snapshot.back_up(brain)
    brain.close()
    home.wipe()
    assert len(snapshot.sizes("blobs/")) == 3
    restored = snapshot.restore_to(locate("disk"))
    assert restored.verify().bytes == report.bytes > 2 * BLOCK
    assert restored.vfs.read_file("/a", as_of=1) == b"old"
    assert (restored.vfs.read_file("/a"), restored.vfs.read_file("/beat")) == (
        LARGE[: 2 * BLOCK],
        b"2",
    )


def test_a_snapshot_that_has_lost_its_indexes_still_restores_its_files(path, locate, brain):
    for beat in "12":
        brain.vfs.write_file("/beat", beat, retention="latest-only")
        brain.checkpoint()
    snapshot = locate("disk")
    snapshot.back_up(brain)
    for name in snapshot.sizes("touch/"):
        snapshot.delete(name)
    assert snapshot.restore_to(locate("disk")).vfs.read_file("/beat") == b"2"


def test_cleanup_frees_only_what_history_has_given_up(home):
    brain = home.open(grace=0)
    for path, text in [("/a", "old"), ("/a", "shared"), ("/b", "shared"), ("/a", "new")]:
        brain.vfs.write_file(path, text)
    home.write("blobs/README", b"mine")
    brain.compact()
    brain.cleanup()
    assert brain.vfs.read_file("/a", as_of=1) == b"old"
    brain.compact_history(before=4)
    brain.cleanup()
    assert sorted(home.read(name) for name in home.sizes("blobs/")) == [b"mine", b"new", b"shared"]


def test_replaced_working_state_stays_for_the_grace_period(path, home, brain):
    for beat in "12":
        brain.vfs.write_file("/beat", beat, retention="latest-only")
    brain.cleanup()
    assert len(home.sizes("blobs/")) == 2


def give_up(brain):
    brain.compact_history(before=brain.generation())
    brain.cleanup()


def test_a_write_whose_shared_blob_is_swept_before_its_commit_stores_it_again(s3, watched, proxy):
    janitor = s3.open(grace=0)
    janitor.vfs.write_file("/old", "contents")
    janitor.vfs.unlink("/old")
    [shared], writer = blobs(janitor), watched.open()
    proxy.inject(after(lambda: give_up(janitor)), "PUT", COMMIT, times=1)
    writer.vfs.write_file("/new", "contents")
    assert shared not in s3.sizes()
    assert janitor.vfs.read_file("/new") == b"contents"


def test_a_write_whose_own_blob_is_swept_before_its_commit_stores_it_again(s3, watched, proxy):
    janitor, writer = s3.open(grace=0), watched.open()
    proxy.inject(after(janitor.cleanup), "PUT", COMMIT, times=1)
    writer.vfs.write_file("/new", "contents")
    assert len(proxy.requests.only("PUT", "/blobs/")) == 2
    assert janitor.vfs.read_file("/new") == b"contents"


def test_a_stalled_sweep_cannot_delete_what_a_later_write_relies_on(s3, watched, proxy):
    writer = s3.open()
    writer.vfs.write_file("/old", "contents")
    writer.vfs.unlink("/old")
    with ThreadPoolExecutor(1) as pool:
        with Gate() as gate:
            proxy.inject(
                after(lambda: proxy.inject(gate, "DELETE|POST")), "LIST", "/blobs", times=1
            )
            sweep = pool.submit(give_up, watched.open(grace=0))
            gate.wait()
            writer.vfs.write_file("/new", "contents")
        sweep.result(WAIT)
    assert len(s3.sizes("blobs/")) == 1
    assert writer.vfs.read_file("/new") == b"contents"


def test_writers_on_disk_lose_nothing_to_sweeps_without_grace(path, home):
    janitor, writer = home.open(grace=0), home.open(grace=0)
    contents = [LARGE[number % 7 : number % 7 + 2**18] for number in range(40)]

    def write():
        for number, content in enumerate(contents):
            writer.vfs.write_file("/beat", content[::-1], retention="latest-only")
            writer.vfs.write_file(f"/{number}", content)
            assert writer.vfs.read_file(f"/{number}") == content
            writer.vfs.unlink(f"/{number}")

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            give_up(janitor)
        writing.result()
    give_up(janitor)
    assert [home.read(name)[: 2**18] for name in home.sizes("blobs/")] == [contents[-1][::-1]]


def test_a_brain_in_memory_holds_files_too():
    with bl.open("memory://", embedder=None) as brain:
        brain.vfs.write_file("/f", LARGE[: 9 * 2**20])
        brain.compact()
        assert brain.vfs.read_file("/f", offset=8 * 2**20) == LARGE[8 * 2**20 : 9 * 2**20]


def test_a_read_whose_working_state_is_swept_starts_again(s3, watched, proxy):
    def replace():
        writer.vfs.write_file("/beat", "new", retention="latest-only")
        writer.cleanup()

    writer = s3.open(grace=0)
    writer.vfs.write_file("/beat", "old", retention="latest-only")
    proxy.inject(after(replace), "GET", "/blobs/", times=1)
    child = watched.spawn('print(brain.vfs.read_file("/beat"))')
    assert child.communicate(timeout=WAIT)[0] == "b'new'\n"
