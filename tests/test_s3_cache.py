"""`cache_dir` makes a restart warm, and nothing that happens to it changes an answer."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from s3_faults import TABLE
from stories import answers, write_story
from support import WAIT, flipped, rows, size_on_disk


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def expected(s3):
    with s3.open() as brain:
        return answers(write_story(brain))


@pytest.fixture
def restart(watched, proxy, cache, expected):
    """Ask a new handle everything, and return how many requests it made for tables."""

    def run():
        with proxy.recording() as traffic, watched.open(read_only=True, cache_dir=cache) as brain:
            assert answers(brain) == expected
        return len(traffic.only(key=TABLE))

    return run


def test_a_restart_is_warm(restart):
    assert restart() > 0
    assert restart() == 0


def test_a_warm_handle_still_sees_new_commits(restart, s3, cache):
    restart()
    writer = s3.open()
    writer.update("e1", metadata={"n": 77})
    writer.compact()
    assert s3.open(cache_dir=cache).get("e1").metadata["n"] == 77


@pytest.mark.parametrize("damage", ["flipped", "truncated", "emptied", "swapped"])
def test_a_damaged_cache_is_fetched_again_and_mended(restart, cache, damage):
    restart()
    files = {file: file.read_bytes() for file in cache.rglob("*") if file.is_file()}
    contents = list(files.values())
    for index, (file, content) in enumerate(files.items()):
        versions = {
            "flipped": flipped(content, range(0, len(content), 7)),
            "truncated": content[: len(content) // 2],
            "emptied": b"",
            "swapped": contents[index - 1],
        }
        file.write_bytes(versions[damage])
    assert restart() > 0
    assert restart() == 0


def test_the_cache_may_be_deleted_under_an_open_handle(restart, expected, s3, cache):
    restart()
    brain = s3.open(cache_dir=cache)
    shutil.rmtree(cache)
    assert answers(brain) == expected
    restart()
    assert restart() == 0


def test_the_cache_stays_within_its_limit(s3, cache):
    limit, count = 2**20, 100_000
    rng = np.random.default_rng(0)
    noise = {name: rng.integers(2**40, size=count) for name in "uvwxyz"}
    s3.open().load(pa.table({"id": np.arange(count), **noise}), id="id")
    assert sum(s3.sizes("segments/").values()) > 2 * limit
    for name, values in noise.items():
        with s3.open(read_only=True, cache_dir=cache, cache_dir_limit=limit) as brain:
            assert rows(brain.sql(f"SELECT sum({name}) FROM entities")) == [(values.sum(),)]
        assert 0 < size_on_disk(cache) <= limit


def test_the_limit_spares_files_that_are_not_the_caches(expected, s3, cache):
    cache.mkdir()
    (cache / "thesis.txt").write_text("chapter one" * 10_000)
    with s3.open(cache_dir=cache, cache_dir_limit=4096) as brain:
        assert answers(brain) == expected
    assert (cache / "thesis.txt").read_text() == "chapter one" * 10_000


def test_a_new_brain_at_an_old_url_gets_none_of_the_old_answers(s3, cache, clock):
    for value in (1, 2):
        with s3.open(clock=clock) as writer:
            writer.add(id="a", metadata={"n": value})
            writer.checkpoint()
            writer.add(id="b", metadata={"n": value})
        with s3.open(read_only=True, cache_dir=cache) as reader:
            assert [entity.metadata["n"] for entity in reader.find()] == [value, value]
        s3.wipe()


def test_processes_share_a_cache(restart, expected, s3, cache):
    script = "print(sum(entity.metadata['n'] for entity in brain.as_of(2).find()))"
    children = [s3.spawn(script, read_only=True, cache_dir=str(cache)) for _ in range(4)]
    restart()
    assert [child.communicate(timeout=WAIT)[0] for child in children] == ["2450\n"] * 4
    assert restart() == 0
