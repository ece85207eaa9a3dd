"""Views and partitions that travel to other processes."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
from stories import answers, write_story
from support import WAIT, found

ROWS = 150_000


@pytest.fixture
def story(open_brain):
    return write_story(open_brain(grace=0))


@pytest.fixture
def elsewhere(home, request):
    """Evaluate an expression on `thing` in a process that has only its environment."""

    def run(thing, expression):
        script = (
            "import pickle, sys\n"
            "thing = pickle.load(sys.stdin.buffer)\n"
            f"pickle.dump({expression}, sys.stdout.buffer)"
        )
        settings = request.getfixturevalue("minio").environment() if home.on_s3 else {}
        result = subprocess.run(
            [sys.executable, "-c", script],
            input=pickle.dumps(thing),
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            timeout=WAIT,
            check=True,
        )
        return pickle.loads(result.stdout)

    return run


def gather(partitions):
    """Join the pieces, which `concat_tables` does only if their schemas are equal."""
    return pa.concat_tables(piece.to_arrow() for piece in partitions).sort_by("system.id")


def test_a_pickled_view_stays_at_its_generation(story):
    view = story.as_of(4)
    pickled = pickle.dumps(view)
    story.remove("a")
    story.compact()
    story.cleanup()
    copy = pickle.loads(pickled)
    assert (copy.generation, copy.timestamp) == (4, view.timestamp)
    assert answers(copy) == answers(view)
    assert len(pickled) < 1024


def test_a_view_opens_in_another_process(story, elsewhere):
    view = story.as_of(3)
    story.remove("a")
    assert elsewhere(view, "(thing.generation, thing.get('a'))") == (3, view.get("a"))


def test_releasing_a_copy_spares_the_original(story):
    view = story.now()
    pickle.loads(pickle.dumps(view)).release()
    assert view.count() == story.count() == 50


def test_a_view_of_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with bl.open("notes") as brain:
        brain.add(id="a")
        pickled = pickle.dumps(brain.now())
    monkeypatch.chdir(tmp_path.parent)
    assert found(pickle.loads(pickled)) == ["a"]


def test_a_view_in_memory_does_not_pickle():
    with bl.open("memory://") as brain, pytest.raises(bl.BrainyError, match="memory"):
        pickle.dumps(brain.now())


def test_a_view_refuses_another_brain_at_its_url(story, home, locate, monkeypatch):
    if home.on_s3:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", home.options["aws_secret_access_key"])
    pickled = pickle.dumps(story.as_of(2))
    backup = locate("disk")
    backup.back_up(story)
    story.close()
    home.wipe()
    assert backup.restore_to(home).generation() == 7
    with pytest.raises(bl.BrainyError) as caught:
        pickle.loads(pickled).count()
    assert not isinstance(caught.value, bl.StorageError)


def test_a_pickled_view_does_not_hold_the_horizon_back(story):
    with story.as_of(2) as view:
        pickled = pickle.dumps(view)
    assert story.compact_history(before=5) == 5
    with pytest.raises(bl.GenerationCompactedError):
        pickle.loads(pickled).count()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"where": {"n": {"gte": 2}}},
        {"where": {"n": 99}},
        {"type": "dog"},
        {"subtype": "x"},
        {"fields": ["n"]},
        {"include_internal": True},
    ],
    ids=str,
)
def test_partitions_hold_what_find_gives(place, options):
    brain = place(
        lambda b: b.add(id="a", type="cat", metadata={"n": 1, "only_a": "x"}),
        lambda b: b.add(id="b", type="dog", subtype="x", metadata={"n": 2}),
        lambda b: b.add(id="c", metadata={"n": 3}, visibility="internal"),
        lambda b: b.add(id="d", metadata={"n": 4}),
        lambda b: b.update("a", metadata={"n": 5.5}),
        lambda b: b.remove("d"),
    )

    def cells(table):
        return [{k: v for k, v in row.items() if v is not None} for row in table.to_pylist()]

    for reader in (brain, brain.as_of(4)):
        partitions = reader.partitions(count=3, **options)
        assert 1 <= len(partitions) <= 3
        expected = reader.find(order_by="system.id", **options).to_arrow()
        assert cells(gather(partitions)) == cells(expected)


def test_a_large_scan_splits_into_pieces_that_outlive_compaction(open_brain, elsewhere):
    brain = open_brain(grace=0)
    numbers = np.arange(ROWS)
    brain.load(pa.table({"id": numbers, "n": numbers}), id="id")
    brain.load(pa.table({"id": numbers[::3], "n": -numbers[::3]}), id="id")
    brain.update("1", metadata={"rare": "only here"})
    brain.remove("2")
    partitions = brain.partitions(count=4)
    assert 2 <= len(partitions) <= 4
    assert {piece.generation for piece in partitions} == {4}
    first = partitions[0].to_arrow()
    assert 0 < len(first) < 0.75 * ROWS

    # The other pieces are read from other files than the first, and must still complement it.
    brain.remove("4")
    brain.load(pa.table({"id": numbers[::2], "n": numbers[::2] + 0.5}), id="id")
    brain.compact()
    brain.cleanup()
    rest = elsewhere(partitions[1:], "[piece.to_arrow() for piece in thing]")
    table = pa.concat_tables([first, *rest])
    assert len(table) == ROWS - 1
    actual = dict(zip(table["system.id"].to_pylist(), table["n"].to_pylist(), strict=True))
    assert actual == {str(n): n if n % 3 else -n for n in range(ROWS) if n != 2}


def test_an_empty_brain_has_one_empty_partition(brain):
    (piece,) = brain.partitions()
    assert (piece.generation, len(piece.to_arrow())) == (0, 0)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"count": 0}, bl.BadQueryParameterError),
        ({"where": {"nn": 1}}, bl.UnresolvableFieldError),
        ({"where": {"n": {"like": 1}}}, bl.UnsupportedOperatorError),
    ],
    ids=["count", "field", "operator"],
)
def test_a_bad_scan_is_refused_before_it_is_split(story, options, error):
    with pytest.raises(error):
        story.partitions(**options)
