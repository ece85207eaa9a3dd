"""The table in docs/contract.md, and the sentences of the contract that no feature's tests hold."""

import gc
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import brainlake as bl
from support import found, ids, refused, rows, second

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs" / "contract.md").read_text()
LAWS = [
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in PAGE.splitlines()
    if line.startswith("| ") and not line.startswith(("| ---", "| Contract |"))
]


def test_every_row_names_a_test_that_exists_or_gives_a_reason():
    assert len(LAWS) > 100
    for law, _, tests, departure in LAWS:
        named = re.findall(r"`(\w+)::(\w+)`", tests)
        assert len(named) == tests.count("::"), law
        assert named or departure.startswith("Not applicable: "), law
        for module, name in named:
            assert f"\ndef test_{name}(" in (TESTS / f"test_{module}.py").read_text(), law


def test_every_name_in_the_table_is_there(brain):
    owners = [bl, bl.Brain, bl.View, brain.vfs, brain.counts]
    owners += [brain.memory, brain.sessions, brain.accords]
    for law, ours, _, _ in LAWS:
        for name in re.findall(r"`(?:\w+\.)?(\w+)(?:\(.*?\))?`", ours):
            assert any(hasattr(owner, name) for owner in owners), (law, name)


def holds(folder):
    descriptors = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            descriptors.append(os.readlink(link))
    maps = Path("/proc/self/maps").read_text().splitlines()
    return [hold for hold in descriptors + maps if str(folder) in hold]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_closing_lets_go_of_every_file_whatever_outlives_it(path):
    brain = bl.open(path, embedder=None)
    brain.add("words", id="a", vector=[1, 0])
    brain.relate("a", "a")
    brain.checkpoint()
    view = brain.now()
    kept = [view.get("a"), brain.history("a"), brain.related(node="a"), brain.find(vector=[1, 0])]
    kept += [view.find("words", mode="text"), brain.sql("SELECT * FROM entities")]
    assert holds(path)
    brain.close()
    assert holds(path) == []
    script = "import sys, brainlake; brainlake.open(sys.argv[1]).add(id='b')"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert kept[0].data == "words"


def test_a_users_field_may_have_any_name_of_the_engines(holding):
    names = ["type", "createdAt", "level", "vector", "data", "_rev", "connections", "system", "id"]
    brain = holding({"a": dict.fromkeys(names, 2), "b": dict.fromkeys(names, 1)})
    for name in names:
        assert found(brain, {name: 2}) == ["a"]
        assert ids(brain.find(order_by=name)) == ["b", "a"]
        assert rows(brain.aggregate(group_by=name)) == [(1, 1), (2, 1)]
        assert brain.get("a", fields=[name]).metadata == {name: 2}
    assert (brain.get("a").type, brain.get("a").rev) == ("thing", 1)


@pytest.mark.parametrize("name", ["vector", "connections", "level", "data", "_rev", "text", "rev"])
def test_plumbing_cannot_be_filtered_ordered_or_grouped_by(brain, name):
    brain.add("text", id="a", vector=[1.0])
    for field in (name, f"system.{name}"):
        for read in (
            lambda field: brain.find(where={field: 1}),
            lambda field: brain.find(order_by=field),
            lambda field: brain.aggregate(group_by=field),
        ):
            with refused(brain, bl.UnresolvableFieldError):
                read(field)


def test_every_scalar_of_the_engine_can_be_addressed(place):
    common = {"subtype": "s", "confidence": 0.5, "weight": 0.25, "service": "v", "created_by": "me"}
    brain = place(
        lambda b: b.add_many([{"id": "a", "type": "t", **common}, {"id": "b"}]),
        lambda b: b.relate("a", "b", "t", **common),
    )
    shared = {"subtype": "s", "confidence": 0.5, "weight": 0.25, "service": "v", "createdBy": "me"}
    for name, value in (shared | {"id": "a", "type": "t"}).items():
        assert found(brain, {f"system.{name}": value}) == ["a"]
    for name, value in {
        "visibility": "public",
        "createdAt": second(1),
        "updatedAt": second(1),
    }.items():
        assert found(brain, {f"system.{name}": value}) == ["a", "b"]
    ends = {"verb": "t", "sourceId": "a", "targetId": "b", "visibility": "public"}
    for name, value in (shared | ends | {"createdAt": second(2), "updatedAt": second(2)}).items():
        assert len(brain.related(where={f"system.{name}": value})) == 1
        assert len(brain.related(where={f"system.{name}": {"ne": value}})) == 0


def test_a_relations_projection_reaches_its_data_and_evidence(place):
    brain = place(
        lambda b: b.add(id="a"),
        lambda b: b.relate(
            "a", "a", data="why", evidence={"method": "explicit"}, metadata={"n": 1}
        ),
    )
    (data,) = brain.related(node="a", fields=["system.data"])
    (evidence,) = brain.related(node="a", fields=["system.evidence", "n"])
    assert (data.data, data.evidence, data.metadata) == ("why", None, {})
    assert (evidence.data, evidence.evidence) == (None, {"method": "explicit"})
    assert evidence.metadata == {"n": 1}


def test_a_negation_tells_case_and_padding_apart(holding):
    brain = holding({"same": {"s": "a"}, "upper": {"s": "A"}, "padded": {"s": " a"}})
    for test in ({"ne": "a"}, {"noneOf": ["a"]}):
        assert found(brain, {"s": test}) == ["padded", "upper"]


def test_a_view_that_is_dropped_stops_holding_history_back(brain):
    for id in "abc":
        brain.add(id=id)
    view = brain.as_of(1)
    assert brain.compact_history(before=3) == 1
    del view
    gc.collect()
    assert brain.compact_history(before=3) == 3


def test_the_dial_knows_the_horizon(place):
    brain = place(*(lambda b: b.add() for _ in range(5)))
    brain.compact_history(before=3)
    with refused(brain, bl.GenerationCompactedError):
        brain.generation_at(second(2))
    assert brain.generation_at(second(3)).generation == 3
    assert brain.history_bounds().oldest.generation == 3
    assert [commit.generation for commit in brain.history_samples(9)] == [3, 4, 5]


def test_duplicates_are_not_sought_among_hidden_rows(open_brain):
    brain = open_brain(embedder=None)
    brain.vfs.write_file("/note.txt", "text")
    brain.add(id="a", vector=[1, 0])
    brain.add(id="b", vector=[1, 0], visibility="internal")
    page = brain.find_duplicates()
    assert (page.duplicates, page.scanned, page.complete) == ([], 1, True)
