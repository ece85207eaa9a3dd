"""Files in the past: their versions, paths that are gone, and working state."""

import pyarrow as pa
import pytest

import brainlake as bl
from support import MILLISECOND, refused, second
from test_vfs import tree

WORKING = {"retention": "latest-only"}


def generations(versions):
    return [version.generation for version in versions]


def blobs(brain):
    return {file for file in brain.files() if file.startswith("blobs/")}


@pytest.fixture
def story(place):
    return place(
        lambda b: b.vfs.write_file("/d/a", "1"),
        lambda b: b.vfs.write_file("/d/a", "22"),
        lambda b: b.vfs.write_file("/d/a", "22"),
        lambda b: b.vfs.set_metadata("/d/a", {"seen": True}),
        lambda b: b.vfs.rename("/d", "/e"),
        lambda b: b.vfs.write_file("/e/a", "1"),
        lambda b: b.vfs.write_file("/d/gone", "first"),
        lambda b: b.vfs.unlink("/d/gone"),
        lambda b: b.vfs.write_file("/d/gone", "second"),
        lambda b: b.vfs.rmdir("/d", recursive=True),
        lambda b: b.vfs.write_file("/d", "now a file"),
    )


def test_history_follows_a_file_and_counts_equal_contents_once(story):
    versions = story.vfs.history("/e/a")
    assert [(one.generation, one.timestamp, one.path, one.size) for one in versions] == [
        (1, second(1), "/d/a", 1),
        (2, second(2), "/d/a", 2),
        (6, second(6), "/e/a", 1),
    ]
    assert versions[0].hash == versions[2].hash == versions[2].to_dict()["hash"] != versions[1].hash
    assert [story.vfs.read_file(one.path, as_of=one.generation) for one in versions] == [
        b"1",
        b"22",
        b"1",
    ]
    assert generations(story.as_of(5).vfs.history("/e/a")) == [1, 2]


def test_a_window_is_exactly_a_part_of_the_whole_history(story):
    for path, whole in {"/e/a": [1, 2, 6], "/d/a": [1, 2]}.items():
        for since in range(8):
            for until in range(since, 8):
                for limit in (None, 0, 1, 2):
                    inside = [one for one in whole if since < one <= until]
                    found = story.vfs.history(path, since=since, until=until, limit=limit)
                    assert generations(found) == inside[::-1][:limit][::-1]
    assert generations(story.vfs.history("/e/a", since=second(2))) == [6]


def test_a_retired_path_answers_for_its_last_file_in_a_batch_too(story):
    assert generations(story.vfs.history("/d/gone")) == [9]
    assert story.vfs.read_file("/d/gone", as_of=7) == b"first"
    batch = story.vfs.history(["/d/a", "/never", "e/a"])
    assert {path: generations(found) for path, found in batch.items()} == {
        "/d/a": [1, 2],
        "/never": [],
        "e/a": [1, 2, 6],
    }


def test_history_that_was_given_up_is_refused_and_never_made_up(story):
    story.compact_history(before=10)
    with refused(story, bl.GenerationCompactedError):
        story.vfs.read_file("/d/a", as_of=2)
    with refused(story, bl.VFSError, "no versions"):
        story.vfs.history("/d/gone")
    assert generations(story.vfs.history("/e/a")) == [6]


def test_history_and_a_listing_read_no_more_of_an_old_brain(locate, clock):
    def cost(age):
        with locate("disk") as home, home.open(clock=clock) as brain:
            brain.vfs.write_file("/d/a", "1")
            brain.vfs.rename("/d", "/e")
            stamps = [clock.now + (1 + n) * MILLISECOND for n in range(age)]
            clock.advance(days=1)
            brain.load(pa.table({"id": range(age), "at": stamps}), id="id", time="at")
            before = brain.io_stats()["bytes_read"]
            assert generations(brain.vfs.history("/d/a")) == [1]
            assert brain.vfs.readdir("/e") == ["a"]
            return brain.io_stats()["bytes_read"] - before

    assert 0 < cost(50_000) < 1.5 * cost(5_000)


def test_working_state_keeps_one_blob_and_its_space_comes_back(home):
    brain = home.open(grace=0)
    for number in range(12):
        brain.vfs.write_file("/beat", bytes([number]) * 5000, **WORKING)
        assert len(blobs(brain)) == 1
        if number == 5:
            brain.checkpoint()
    brain.vfs.append_file("/beat", b"!", **WORKING)
    brain.cleanup()
    assert list(home.sizes("blobs/").values()) == [5001]
    assert home.open().vfs.read_file("/beat") == b"\x0b" * 5000 + b"!"
    assert brain.vfs.get_metadata("/beat")["workingState"] is True
    brain.vfs.unlink("/beat")
    brain.cleanup()
    assert home.sizes("blobs/") == {}


def test_writers_free_working_state_by_themselves(path, home):
    with home.open(grace=0) as brain:
        for number in range(30):
            brain.vfs.write_file("/beat", str(number), **WORKING)
    assert len(home.sizes("blobs/")) < 10


def test_working_state_has_no_past(place):
    brain = place(
        lambda b: b.vfs.write_file("/kept", "k"),
        *[lambda b, n=n: b.vfs.write_file("/beat", n, **WORKING) for n in "123"],
        lambda b: b.vfs.write_file("/gone", "g", **WORKING),
        lambda b: b.vfs.unlink("/gone"),
    )
    for call in [
        lambda: brain.vfs.read_file("/beat", as_of=2),
        lambda: brain.vfs.read_file("/beat", as_of=6),
        lambda: brain.vfs.history("/beat"),
        lambda: brain.vfs.history("/gone"),
        lambda: brain.vfs.history(["/kept", "/beat"]),
    ]:
        with refused(brain, bl.WorkingStateHasNoHistoryError) as caught:
            call()
        assert caught.value.path in ("/beat", "/gone")
    assert brain.as_of(5).vfs.readdir("/") == ["kept"]
    assert list(brain.changed_between(2, 4).entities) == []


def test_the_first_write_decides_a_files_class(path, brain):
    vfs = brain.vfs
    vfs.write_file("/beat", "1", **WORKING)
    vfs.write_file("/kept", "1")
    for call in (vfs.write_file, vfs.append_file):
        with refused(brain, bl.WorkingStateHasNoHistoryError, "latest-only"):
            call("/beat", "2")
    with refused(brain, bl.WorkingStateHasNoHistoryError):
        vfs.copy("/kept", "/beat", overwrite=True)
    with refused(brain, bl.VFSError, "EINVAL"):
        vfs.write_file("/kept", "2", **WORKING)
    vfs.write_file("/beat", "1", retention="history")
    vfs.write_file("/beat", "3")
    assert generations(vfs.history("/beat")) == [3, 4]
    assert "workingState" not in vfs.get_metadata("/beat")


def test_a_view_and_an_open_file_keep_just_their_own_working_state(path, home):
    brain = home.open(grace=0)
    brain.vfs.write_file("/beat", "viewed", **WORKING)
    view = brain.now()
    brain.vfs.write_file("/beat", "opened", **WORKING)
    with brain.vfs.open("/beat") as file:
        for text in ("dropped", "newest"):
            brain.vfs.write_file("/beat", text, **WORKING)
        brain.cleanup()
        assert len(home.sizes("blobs/")) == 3
        brain.compact()
        brain.cleanup()
        assert (view.vfs.read_file("/beat"), file.read()) == (b"viewed", b"opened")
    view.release()
    brain.cleanup()
    assert len(home.sizes("blobs/")) == 1


def test_working_state_that_another_process_deleted_is_refused_by_name(path, home, brain):
    brain.vfs.write_file("/beat", "old", **WORKING)
    view, file = brain.now(), brain.vfs.open("/beat")
    script = 'brain.vfs.write_file("/beat", "new", retention="latest-only"); brain.cleanup()'
    assert home.spawn(script, grace=0).wait() == 0
    with refused(brain, bl.VFSError, "ESTALE"):
        file.read()
    with refused(brain, bl.WorkingStateHasNoHistoryError):
        view.vfs.read_file("/beat")


def test_a_revert_puts_working_state_back_in_its_place(place):
    brain = place(
        *[
            lambda b, n=n: b.vfs.write_file(f"/d/{n}", n, **WORKING)
            for n in ("stays", "moves", "goes")
        ],
        lambda b: b.vfs.write_file("/d/stays", "newer", **WORKING),
        lambda b: b.vfs.unlink("/d/goes"),
        lambda b: b.vfs.write_file("/d/goes", "another"),
        lambda b: b.vfs.rename("/d/moves", "/moved"),
        lambda b: b.vfs.rename("/d", "/e"),
    )
    brain.revert(3)
    assert tree(brain) == {"/d": None, "/d/moves": b"moves", "/d/stays": b"newer"}
    assert brain.counts.relationships(include_system=True) == 3
