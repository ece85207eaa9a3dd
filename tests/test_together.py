"""Files, entities, late rows, reverts, upkeep and repair, mixed at random in one brain."""

import shutil
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

import brainlake as bl
from support import typed

EVERY_TIER = {"include_internal": True, "include_system": True}


def content(record):
    ends = (record.from_id, record.to_id) if isinstance(record, bl.Relation) else None
    return record.type, ends, typed(record.metadata)


def records(reader):
    every = [*reader.find(**EVERY_TIER), *reader.related(**EVERY_TIER)]
    return {record.id: content(record) for record in every}


def tree(reader):
    entries = reader.vfs.readdir("/", recursive=True, with_file_types=True)
    return {e.path: reader.vfs.read_file(e.path) if e.type == "file" else None for e in entries}


def steps(brain, random, clock):
    file, other = ("/" + "/".join(random.choices("abc", k=random.randint(1, 3))) for _ in "12")
    id, value, vfs = random.choice("xyz"), random.choice([1, 1.0, "a", None]), brain.vfs
    late = {"id": id, "n": value, "t": clock.now - timedelta(seconds=random.uniform(1, 20))}
    return [
        *[lambda: vfs.write_file(file, random.choice([b"", b"some words", b"\0"]))] * 3,
        *[lambda: brain.add(id=id, metadata={"n": value}, if_exists="merge")] * 2,
        lambda: vfs.append_file(file, b"more"),
        lambda: vfs.rename(file, other, overwrite=True),
        lambda: vfs.copy(file, other),
        lambda: vfs.rmdir(file, recursive=True),
        lambda: brain.remove(id),
        lambda: brain.relate(id, vfs.stat(file).entity_id),
        lambda: brain.load([late], id="id", time="t", late="rewrite"),
        lambda: brain.revert(random.randint(0, brain.generation())),
        brain.checkpoint,
        brain.compact,
        brain.cleanup,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_past_the_feed_and_an_export_agree(open_brain, path, clock, tmp_path, seed):
    random, brain, past = Random(seed), open_brain(embedder=None, grace=0), {}
    for number in range(60):
        clock.advance(seconds=1)
        with suppress(bl.VFSError, bl.EntityNotFoundError):
            random.choice(steps(brain, random, clock))()
        if number % 20 == 19:
            brain.checkpoint()
            brain.close()
            shutil.rmtree(path / "touch")
            brain = open_brain(embedder=None, grace=0)
            assert brain.repair_index().healthy
        past[brain.generation()] = records(brain), tree(brain)
    assert any(files for _, files in past.values())

    for generation, state in past.items():
        view = brain.as_of(generation)
        assert (records(view), tree(view)) == state

    mirror, seen = {}, {0}
    for fact in brain.changes(0, **EVERY_TIER):
        mirror |= {op.id: op.record and content(op.record) for op in fact.ops}
        if fact.generation in past:
            seen.add(fact.generation)
            assert {id: kept for id, kept in mirror.items() if kept} == past[fact.generation][0]
    assert seen >= past.keys()

    export = tmp_path / ["state.jsonl", "state.parquet"][seed % 2]
    brain.export(export, include_content=True, **EVERY_TIER)
    with bl.open("memory://", embedder=None) as copy:
        copy.import_(export)
        assert (records(copy), tree(copy)) == past[brain.generation()]
