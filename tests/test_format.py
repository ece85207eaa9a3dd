"""Format 1: the committed sample, a newer format, and reading without brainlake."""

import json
import re
import struct
from pathlib import Path

import duckdb
import pytest

import brainlake as bl
from locations import Location
from sample_brain import SAMPLE, VALUES, transcript, write_brain
from stories import assert_carries_on
from support import typed

MANUAL = (Path(__file__).parents[1] / "docs/format.md").read_text(encoding="utf-8")
ANSWERS = (SAMPLE / "answers.txt").read_text(encoding="utf-8").splitlines()

# What a later version might write, with the right checksums.
NEWER_MANIFEST = b'{"format":2,"checksum":18025308901796221692}\n{"new":true}'
NEWER_LOG = b"BRAINLOG" + struct.pack("<5Q", 2, 0, 96, 96, 12958017105038160613) + bytes(48)


@pytest.fixture
def sample(home):
    return Location.folder(SAMPLE / "brain").copy_to(home)


def test_the_sample_gives_its_answers(sample):
    brain = sample.open(read_only=True)
    assert transcript(brain) == ANSWERS
    assert brain.verify().files == len(brain.files())
    for id in ("rest", "columns", "log"):
        assert typed(brain.get(id).metadata) == typed(VALUES)


def test_the_sample_takes_upkeep_and_writes(sample):
    brain = sample.open(grace=0)
    brain.compact()
    brain.repair_index(rebuild="all")
    brain.cleanup()
    assert transcript(sample.open(read_only=True)) == ANSWERS
    assert_carries_on(brain)


def test_the_script_makes_a_brain_like_the_sample(path):
    write_brain(path)
    with bl.open(path, read_only=True, embedder=None) as brain:
        assert transcript(brain) == ANSWERS


def test_the_sample_snapshot_restores(path):
    with bl.restore(SAMPLE / "snapshot", path) as brain:
        assert brain.get("kept").metadata == {"n": 1}
        assert_carries_on(brain)


def test_the_sample_has_every_kind_of_file_that_the_manual_names():
    table = MANUAL.split("## Names")[1].split("\n\n")[1].splitlines()[2:-1]
    patterns = [name for row in table for name in re.findall("`(.*?)`", row.split("|")[1])]
    patterns += re.findall(r"`((?:part_0_\w+|partitions)\.lance)`", MANUAL)
    names = "\n".join(Location.folder(SAMPLE).sizes())
    assert len(patterns) > 12
    for pattern in patterns:
        assert re.search(re.sub("<.*?>", ".+", pattern), names), pattern


def test_the_manual_names_every_key_of_a_manifest():
    newest = min((SAMPLE / "brain/manifest").iterdir())
    envelope, manifest = map(json.loads, newest.read_text().splitlines())
    assert envelope["format"] == 1
    segments = [layer["entities"] or {} for layer in manifest["layers"]]
    for part in (manifest, manifest["declared"], *manifest["layers"], *segments):
        assert [key for key in part if not re.search(rf"[`.]{key}`", MANUAL)] == []


def upgrade(location, file):
    """Add a file in format 2, where the brain's log ends."""
    firsts = [2**64 - 1 - int(name[4:24]) for name in location.sizes("log/1")]
    end = max(firsts) + 1
    numeral = f"{2**64 - 1 - end:020}"
    name = f"log/{numeral}.log" if file == "log" else f"manifest/{numeral}-{end}.json"
    location.write(name, NEWER_LOG if file == "log" else NEWER_MANIFEST)
    return name


@pytest.fixture
def plain(home):
    """A writable brain, each of whose log files holds one record and has no room for more."""
    Location.folder(SAMPLE / "snapshot").copy_to(home)
    home.delete("manifest/0-copy")
    home.delete("manifest/0-sealed")
    home.open().close()
    return home


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("file", ["manifest", "log"])
def test_a_newer_format_is_refused_and_left_alone(plain, file, read_only):
    name = upgrade(plain, file)
    before = plain.contents()
    with pytest.raises(bl.FormatTooNewError, match="upgrade") as caught:
        plain.open(read_only=read_only)
    assert (caught.value.file, caught.value.format) == (name, 2)
    assert plain.contents() == before


def test_an_open_handle_commits_nothing_once_the_log_is_newer(plain):
    brain = plain.open(grace=0)
    upgrade(plain, "log")
    before = plain.contents()
    writes = [
        brain.add,
        lambda: brain.load([{"n": 1}]),
        lambda: brain.tag("t"),
        lambda: brain.vfs.write_file("/a", b"a"),
        lambda: brain.compact_history(1),
        lambda: brain.repair_index(rebuild="all"),
        brain.cleanup,
    ]
    for write in writes:
        with pytest.raises(bl.FormatTooNewError):
            write()
    brain.close()
    after = plain.contents()
    assert before.items() <= after.items()
    assert [name for name in after.keys() - before if name.endswith((".log", ".json"))] == []


def recipe(name):
    return re.search(rf'^{name} = """(.*?)"""', MANUAL, re.DOTALL | re.MULTILINE)[1]


def test_duckdb_alone_reads_every_generation_by_the_manuals_recipe(path):
    Location.folder(SAMPLE / "brain").copy_to(Location.folder(path))
    with bl.open(path, embedder=None) as brain:
        brain.checkpoint()
        kept = range(brain.history_bounds().oldest.generation, brain.generation() + 1)
        everything = {"include_internal": True, "include_system": True}
        everything["where"] = {"system.retention": {"ne": "latest-only"}}
        expected = {
            g: sorted((e.id, e.rev, e.metadata.get("n")) for e in brain.as_of(g).find(**everything))
            for g in kept
        }
    db = duckdb.connect()
    [(files,)] = db.execute(recipe("segments"), {"brain": str(path)}).fetchall()
    for generation in kept:
        state = db.sql(recipe("as_of"), params={"files": files, "generation": generation})
        n = """coalesce("n:int", ("system.rest" ->> 'n')::BIGINT)"""
        assert state.select(f'"system.id", "system.rev", {n}').fetchall() == expected[generation]

    state = state.to_arrow_table()
    row = state.slice(state["system.id"].to_pylist().index("columns"), 1).to_pylist()[0]
    for key, value in VALUES.items():
        if not isinstance(value, list | dict | None):
            assert row[f"{key}:{type(value).__name__}"] == value
