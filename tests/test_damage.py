"""Whatever befalls a file, every read gives the right answer or an error that names the file.

`DAMAGE_FLIPS=200 pytest tests/test_damage.py` flips a bit at so many places in each file.
"""

import os
import shutil
from random import Random

import pytest

import brainlake as bl
from locations import Location
from sample_brain import QUESTIONS, SAMPLE, write_brain
from stories import assert_carries_on
from support import WAIT, flipped, found

FLIPS = int(os.environ.get("DAMAGE_FLIPS", "2"))
KINDS = ["log", "manifest", "segments", "touch", "edges", "time", "vectors", "text"]
KINDS += ["aggregates", "blobs"]


def harms(content, rng):
    """Yield each harm's name, and what it leaves of a file."""
    used = len(content.rstrip(b"\0")) or len(content)
    yield "deleted", None
    yield "emptied", b""
    yield "cut", content[: rng.randrange(len(content))]
    yield "zeroed", bytes(len(content))
    for flip in range(FLIPS):
        at, bit = (flip * used + rng.randrange(used)) // FLIPS, 1 << rng.randrange(8)
        yield f"bit {bit} at {at}", content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :]


def outcomes(location):
    """Return each question's answer, or its refusal."""

    def attempt(question, subject):
        try:
            return question(subject)
        except bl.StoreUnreadableError as error:
            return error

    brain = attempt(lambda _: location.open(read_only=True), None)
    if isinstance(brain, Exception):
        return dict.fromkeys(QUESTIONS, brain)
    with brain:
        return {name: attempt(question, brain) for name, question in QUESTIONS.items()}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The sample's history without its crowd, its files in use, and its answers."""
    with Location.folder(tmp_path_factory.mktemp("sound") / "brain") as location:
        write_brain(location.url, crowd=3)
        own = [name for name in location.sizes() if name.startswith(("log/", "manifest/"))]
        yield location, [*location.open(read_only=True).files(), *own], outcomes(location)


def check_harms(location, names, expected):
    """Harm each file in each way in turn, and return how many reads were refused."""
    refusals = 0
    for number, name in enumerate(names):
        content = location.read(name)
        for harm, left in harms(content, Random(number)):
            location.delete(name) if left is None else location.write(name, left)
            for question, outcome in outcomes(location).items():
                if not isinstance(outcome, Exception):
                    assert outcome == expected[question], (name, harm, question)
                    continue
                refusals += 1
                # Nothing lists these files, so the error names the missing place in the log.
                if left is None and name.startswith(("log/", "manifest/")):
                    assert outcome.file.startswith("log/")
                else:
                    assert outcome.file == name, (harm, question, outcome)
                assert outcome.file in str(outcome)
            location.write(name, content)
    return refusals


@pytest.mark.parametrize("kind", KINDS)
def test_no_harm_to_a_file_changes_an_answer(sound, locate, kind):
    source, names, expected = sound
    assert not any(isinstance(answer, Exception) for answer in expected.values())
    names = [name for name in names if name.startswith(f"{kind}/")]
    assert names
    refusals = check_harms(source.copy_to(locate("disk")), names, expected)
    # A tally that cannot be read is counted again.
    assert (refusals == 0) == (kind == "aggregates")


def test_a_bucket_tells_the_same_harms_from_its_own_failures(sound, s3):
    source, names, expected = sound
    firsts = {name.split("/")[0]: name for name in sorted(names, reverse=True)}
    chosen = [firsts[kind] for kind in ("manifest", "time", "text", "blobs")]
    assert check_harms(source.copy_to(s3), chosen, expected)


def test_harm_to_partitions_is_named(locate):
    location = Location.folder(SAMPLE / "brain").copy_to(locate("disk"))
    names = [name for name in location.sizes() if name.endswith("partitions.lance")]
    assert check_harms(location, names, outcomes(location))


def logs(path):
    """Return the log's files, oldest first."""
    return sorted((path / "log").glob("*.log"), reverse=True)


@pytest.mark.parametrize("durability", ["commit", "window"])
def test_no_byte_before_a_clean_close_is_taken_for_a_torn_tail(path, durability):
    with bl.open(path, durability=durability) as brain:
        brain.add(id="a")
        brain.add(id="b")
    (log,) = logs(path)
    content = log.read_bytes()
    close = content.rindex(b'{"notice":"close"}') - 56
    for offset in range(0, close, 3):
        log.write_bytes(flipped(content, [offset]))
        with pytest.raises(bl.StoreUnreadableError, match=log.name):
            bl.open(path, read_only=True)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_young_brain_that_loses_its_log_is_not_taken_for_a_new_one(path, read_only):
    with bl.open(path) as brain:
        brain.add(id="a")
    (log,) = logs(path)
    log.unlink()
    with pytest.raises(bl.StoreUnreadableError, match=log.name):
        bl.open(path, read_only=read_only)


@pytest.mark.parametrize("origin", ["new", "restored"])
def test_the_loss_of_any_log_file_is_named(path, origin):
    with bl.open(path) if origin == "new" else bl.restore(SAMPLE / "snapshot", path) as brain:
        for _ in range(3):
            brain.add(metadata={"text": "x" * 70_000})
    assert len(logs(path)) > 2
    for log in logs(path):
        content = log.read_bytes()
        log.unlink()
        with pytest.raises(bl.StoreUnreadableError, match=log.name):
            bl.open(path, read_only=True)
        log.write_bytes(content)


@pytest.mark.parametrize("left", [None, b"", bytes(8), b"\1" + bytes(7), b"\xff" * 8], ids=repr)
def test_the_hint_of_the_logs_end_is_not_needed(path, left):
    with bl.open(path) as brain:
        brain.add(id="a")
        brain.add(id="b")
    head = path / "log/head"
    head.unlink() if left is None else head.write_bytes(left)
    with bl.open(path, read_only=True) as reader, bl.open(path) as writer:
        assert found(reader) == ["a", "b"]
        assert_carries_on(writer)
        assert reader.generation() == 3


def test_a_writer_whose_lock_was_deleted_writes_no_more(path):
    with bl.open(path) as first:
        first.add(id="a")
        (path / "log/head").unlink()
        with bl.open(path) as second:
            with pytest.raises(bl.StorageError, match="log/head"):
                first.add(id="b")
            second.add(id="c")
    with bl.open(path) as brain:
        assert found(brain) == ["a", "c"]


def test_a_killed_writers_log_loses_at_most_its_last_commit(home, path):
    assert home.spawn("[brain.add() for _ in range(3)]; os._exit(0)").wait(WAIT) == 0
    (log,) = logs(path)
    content = log.read_bytes()
    last = content.rindex(b'{"commit"') - 56
    for offset in range(0, len(content.rstrip(b"\0")), 5):
        log.write_bytes(flipped(content, [offset]))
        if offset < last:
            with pytest.raises(bl.StoreUnreadableError, match=log.name):
                bl.open(path, read_only=True)
        else:
            with bl.open(path, read_only=True) as brain:
                assert brain.generation() == 2


def test_a_damaged_manifest_gives_way_to_the_one_before(s3):
    """The recipe in docs/backup.md."""
    with s3.open() as brain:
        for id in "ab":
            brain.add(id=id)
            brain.checkpoint()
    newest = min(s3.sizes("manifest/"))
    s3.write(newest, b"?")
    with pytest.raises(bl.StoreUnreadableError, match=newest):
        s3.open()
    s3.delete(newest)
    assert found(s3.open()) == ["a", "b"]
    assert_carries_on(s3.open())


def test_a_good_copy_of_a_file_mends_the_brain(sound, locate, tmp_path):
    """The recipe in docs/backup.md."""
    source, names, expected = sound
    location = source.copy_to(locate("disk"))
    source.open(read_only=True).persist(tmp_path / "snapshot")
    for name in names:
        if name.startswith(("segments/", "time/", "blobs/")) or "/data/" in name:
            location.delete(name)
            with pytest.raises(bl.StoreUnreadableError) as caught:
                location.open(read_only=True).verify()
            shutil.copy(tmp_path / "snapshot" / caught.value.file, f"{location.root}/{name}")
    assert outcomes(location) == expected
