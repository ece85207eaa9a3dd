"""`compact_history`: what it keeps, what it refuses afterwards, and what is really gone."""

import pickle
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from stories import answers, write_story
from support import day, found, refused, rows, second

SECRET = "zz" + Random(0).randbytes(12).hex()


@pytest.fixture
def brain(place):
    """Six generations, a second apart."""
    return place(
        lambda b: b.add_many([{"id": name, "metadata": {"n": 1}} for name in ("a", "old", "gone")]),
        lambda b: b.update("a", metadata={"n": 2}),
        lambda b: b.remove("gone"),
        lambda b: b.update("a", metadata={"n": 4}),
        lambda b: b.update("a", metadata={"n": 5}),
        lambda b: b.relate("a", "old"),
    )


def holders(location):
    """Return the files that hold the secret, as plain bytes or in a compressed Parquet page."""

    def holds(content):
        if SECRET.encode() in content:
            return True
        is_parquet = content.startswith(b"PAR1")
        return is_parquet and SECRET in str(pq.read_table(pa.BufferReader(content)).to_pydict())

    return [name for name, content in location.contents().items() if holds(content)]


@pytest.mark.parametrize("point", [4, second(4)], ids=["generation", "instant"])
def test_answers_from_the_horizon_on_are_unchanged(brain, open_brain, point):
    expected = answers(brain, since=4)
    assert brain.compact_history(before=point) == 4
    assert answers(brain, since=4) == answers(open_brain(), since=4) == expected
    assert brain.generation() == 6


def test_history_starts_with_the_version_alive_at_the_horizon(brain):
    brain.compact_history(before=4)
    assert [(v.generation, v.entity.rev) for v in brain.history("a")] == [(4, 3), (5, 4)]
    assert [(v.generation, v.timestamp) for v in brain.history("old")] == [(1, second(1))]
    assert [version.entity for version in brain.history("gone") if version.entity] == []
    versions = "SELECT n FROM entity_versions WHERE n IS NOT NULL ORDER BY n"
    assert rows(brain.sql(versions)) == [(1,), (4,), (5,)]


def test_reads_behind_the_horizon_are_refused(brain, open_brain):
    brain.compact_history(before=4)
    reads = [
        lambda b: b.as_of(3),
        lambda b: b.as_of(second(3)),
        lambda b: b.as_of(4, exclusive=True),
        lambda b: b.as_of(5).as_of(1),
        lambda b: b.diff(3, 6),
        lambda b: b.changed_between(2, 6),
    ]
    for reader in (brain, open_brain(read_only=True)):
        for read in reads:
            with refused(reader, bl.GenerationCompactedError) as caught:
                read(reader)
            assert caught.value.horizon == pickle.loads(pickle.dumps(caught.value)).horizon == 4


def test_the_horizon_never_moves_back_or_past_the_head(brain):
    assert brain.compact_history(before=4) == 4
    assert brain.compact_history(before=4) == brain.compact_history(before=2) == 4
    with refused(brain, bl.BadQueryParameterError):
        brain.compact_history(before=7)
    assert brain.compact_history(before=6) == 6
    assert found(brain) == ["a", "old"]


def test_a_view_holds_the_horizon_back_until_it_is_released(brain):
    with brain.as_of(2) as view:
        assert brain.compact_history(before=5) == 2
        assert found(view, {"n": 1}) == ["gone", "old"]
    assert brain.compact_history(before=5) == 5


def test_an_id_removed_behind_the_horizon_continues_its_revs(brain):
    brain.compact_history(before=6)
    brain.compact()
    brain.add(id="gone")
    assert brain.get("gone").rev == 2


def test_a_view_in_another_process_is_told_that_its_past_is_gone(home, tmp_path):
    script = """
        import time
        view = brain.as_of(1)
        print("pinned", flush=True)
        while not os.path.exists(args[0]):
            time.sleep(0.05)
        try:
            print(len(view.find()))
        except bl.GenerationCompactedError as error:
            print("horizon", error.horizon)
    """
    brain = home.open(grace=0)
    # Too large for the child to have fetched it whole when it opened.
    for seed in (1, 2):
        noise = np.random.default_rng(seed).random(100_000)
        brain.load(pa.table({"id": np.arange(len(noise)), "noise": noise}), id="id")
    child = home.spawn(script, tmp_path / "go", read_only=True)
    assert child.stdout.readline() == "pinned\n"
    assert brain.compact_history(before=2) == 2
    brain.cleanup()
    (tmp_path / "go").touch()
    # A local file that is already open can still be read, and then the old answer is right too.
    assert child.stdout.readline() in (["horizon 2\n"] + ["100000\n"] * (not home.on_s3))


def test_a_snapshot_keeps_the_horizon(home, locate):
    brain, backup = write_story(home.open()), locate("disk")
    brain.compact_history(before=4)
    backup.back_up(brain)
    restored = backup.restore_to(locate("disk"))
    assert answers(restored, since=4) == answers(brain, since=4)
    with pytest.raises(bl.GenerationCompactedError):
        restored.as_of(3)


@pytest.mark.parametrize("lying_in", ["log", "segment", "compacted segment"])
def test_what_is_given_up_is_gone_from_every_stored_byte(home, lying_in):
    brain = home.open(grace=0)
    loaded = [{"id": "loaded", "t": day(d), "v": v} for d, v in ((1, SECRET), (2, "plain"))]
    brain.load(loaded, id="id", time="t")
    brain.add(SECRET, id="updated", metadata={"v": SECRET, "deep": [{"v": SECRET}]})
    brain.add(SECRET, id="removed", metadata={"v": SECRET})
    brain.relate("updated", "removed", metadata={"v": SECRET})
    if lying_in != "log":
        brain.checkpoint()
    brain.update("updated", data="plain", metadata={"v": "plain"}, unset=["deep"])
    brain.remove("removed")
    if lying_in == "compacted segment":
        brain.compact()
    assert holders(home)

    brain.compact_history(before=brain.generation())
    brain.cleanup()
    assert holders(home) == []
    assert found(home.open(), {"v": "plain"}) == ["loaded", "updated"]


def test_a_merge_of_newer_layers_does_not_revive_what_they_ended(path):
    with bl.open(path) as brain:
        brain.load([{"id": f"e{n}", "v": "first"} for n in range(5000)], id="id")
        # Enough small layers that merging them is due just as the horizon moves.
        for step in range(4):
            brain.checkpoint()
            brain.update("e0", metadata={"v": f"later {step}"})
        brain.compact_history(before=brain.generation())
        found = brain.find(where={"system.id": "e0"})
        assert [entity.metadata for entity in found] == [{"v": "later 3"}]
        assert brain.count(where={"v": "first"}) == 4999
