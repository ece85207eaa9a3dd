"""`scan_facts`: every generation's after-images, in order, wherever they lie."""

import json
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import brainlake as bl
from support import contents, day, flipped, millis, refused, second


def facts(reader, **options):
    return [fact for batch in reader.scan_facts(**options) for fact in batch]


def summary(reader, **options):
    return [
        (fact.generation, [(op.kind, op.type, op.change) for op in fact.ops])
        for fact in facts(reader, **options)
    ]


@pytest.fixture
def story(place):
    return place(
        lambda b: b.add_many([{"id": "b", "vector": [0, 1]}, {"id": "a", "metadata": {"n": 1}}]),
        lambda b: b.relate("a", "b", "likes"),
        lambda b: b.transact(
            [{"op": "update", "id": "a", "metadata": {"n": 2.5}}], meta={"by": "ada"}
        ),
        lambda b: b.add(id="w", retention="latest-only"),
        lambda b: b.add(id="h", type="note", visibility="internal"),
        lambda b: b.remove("b"),
    )


def test_each_generation_comes_with_what_it_wrote(story):
    before = [fact.to_dict() for fact in facts(story)]
    assert summary(story) == [
        (1, [("noun", "thing", "added")] * 2),
        (2, [("verb", "likes", "added")]),
        (3, [("noun", "thing", "updated")]),
        (4, []),
        (5, [("noun", "note", "added")]),
        (6, [("noun", "thing", "removed"), ("verb", "likes", "removed")]),
    ]
    first, _, third, *_, last = facts(story)
    assert [op.record for op in first.ops] == [story.as_of(1).get(name) for name in "ab"]
    assert (third.timestamp, third.meta, first.meta) == (second(3), {"by": "ada"}, None)
    assert (last.ops[0].id, last.ops[0].record, last.op_count) == ("b", None, 2)
    op = {"kind": "noun", "id": "a", "type": "thing", "change": "updated"}
    assert json.loads(json.dumps(third.to_dict())) == {
        "generation": 3,
        "timestamp": millis(second(3)),
        "meta": {"by": "ada"},
        "ops": [op | {"record": story.get("a").to_dict()}],
    }
    story.compact()
    assert [fact.to_dict() for fact in facts(story)] == before


def test_windows_kinds_batches_and_vectors(story):
    def generations(reader=story, **options):
        return [[fact.generation for fact in batch] for batch in reader.scan_facts(**options)]

    assert generations(from_generation=2, to_generation=4, batch_size=2) == [[2, 3], [4]]
    assert generations(from_generation=0, to_generation=99) == [[1, 2, 3, 4, 5, 6]]
    assert generations(from_generation=7) == generations(from_generation=3, to_generation=2) == []
    assert generations(story.as_of(2)) == [[1, 2]]
    assert [len(ops) for _, ops in summary(story, kinds=["verb"])] == [0, 1, 0, 0, 0, 1]
    assert [len(ops) for _, ops in summary(story, kinds="entity")] == [2, 0, 1, 0, 1, 1]
    assert [op.record.vector for op in facts(story, include_vectors=True)[0].ops] == [[], [0, 1]]
    what_if = story.as_of(1).with_([{"op": "remove", "id": "a"}])
    assert summary(what_if, from_generation=2) == [(2, [("noun", "thing", "removed")])]


def test_batches_are_tables_of_one_schema(story):
    batches = list(story.scan_facts(batch_size=2, include_vectors=True))
    entities = pa.concat_tables(batch.entities.to_arrow() for batch in batches)
    assert entities.select(["system.generation", "system.id", "n"]).to_pydict() == {
        "system.generation": [1, 1, 3, 5, 6],
        "system.id": ["a", "b", "a", "h", "b"],
        "n": [1, None, 2.5, None, None],
    }
    relations = pa.concat_tables(batch.relations.to_arrow() for batch in batches)
    assert relations["system.change"].to_pylist() == ["added", "removed"]


def test_fields_narrow_records_and_tables(story):
    (batch,) = story.scan_facts(fields=["n", "system.sourceId"])
    op = batch.facts[2].ops[0]
    assert (op.change, op.record) == ("updated", story.get("a", fields=["n", "system.type"]))
    assert batch.entities.to_pylist()[2] == {
        "system.id": "a",
        "system.type": "thing",
        "n": 2.5,
        "system.generation": 3,
        "system.change": "updated",
    }
    assert [row["system.sourceId"] for row in batch.relations.to_pylist()] == ["a", "a"]
    assert [fact.op_count for fact in story.changes(fields=[])] == [2, 1, 1, 2]
    with refused(story, bl.UnresolvableFieldError):
        story.scan_facts(fields=["system.nothing"])
    with refused(story, bl.ProjectionConflictError):
        story.changes(fields=["n"], include_vectors=True)


def test_bad_arguments_are_refused(brain):
    wrong = {"kinds": ["nouns"], "batch_size": 0, "from_generation": -1, "to_generation": "2"}
    for name, value in wrong.items():
        with refused(brain, bl.BadQueryParameterError):
            brain.scan_facts(**{name: value})


def test_replaying_loads_reverts_and_rewrites_gives_every_state(brain):
    random = Random(0)

    def changes(days):
        picks = [(name, at) for at in days for name in random.sample("abcdef", 3)]
        return [
            {"id": name, "at": day(at), "n": random.random(), "gone": random.random() < 0.2}
            for name, at in picks
        ]

    timed = {"id": "id", "time": "at", "removed": "gone"}
    brain.load(changes(range(2, 20, 2)), **timed)
    brain.load(changes([5, 11]), **timed, late="rewrite")
    brain.revert(3)
    state = {}
    for fact in facts(brain):
        for op in fact.ops:
            state.pop(op.id, None)
            state |= {op.id: op.record.metadata} if op.record else {}
        assert state == contents(brain.as_of(fact.generation))
    assert fact.generation == brain.generation()
    assert [fact.steps_back_to for fact in facts(brain) if fact.steps_back_to] == [2]


def timed_rows(count, per_generation):
    numbers = pa.array(range(count))
    return pa.table(
        {
            "id": pc.bit_wise_and(pc.multiply(numbers, 7919), 4095),
            "at": pc.divide(numbers, per_generation).cast(pa.timestamp("ms", "UTC")),
            "n": numbers,
        }
    )


def test_a_scan_goes_on_through_upkeep_and_reads_only_its_window(open_brain, home):
    with open_brain() as writer:
        writer.load(timed_rows(60_000, 20), id="id", time="at")
    brain = open_brain(grace=0)
    scan = brain.scan_facts(batch_size=100)
    tables = [next(scan).entities.to_arrow()]
    brain.add(id="later")
    brain.compact()
    brain.cleanup()
    table = pa.concat_tables(tables + [batch.entities.to_arrow() for batch in scan])
    assert scan.to_generation == 3000
    assert table["system.generation"].to_pylist() == [n // 20 + 1 for n in range(60_000)]
    assert sorted(table["n"].to_pylist()) == list(range(60_000))

    def bytes_read(**window):
        reader = open_brain(read_only=True)
        list(reader.scan_facts(**window))
        return reader.io_stats()["bytes_read"]

    # On S3 a file this small is fetched whole.
    if not home.on_s3:
        assert bytes_read(from_generation=100, to_generation=110) < bytes_read() / 2


def test_a_generation_larger_than_memory_is_one_fact_read_in_parts(open_brain, path):
    brain, count = open_brain(memory_limit=1 << 20), 30_000
    brain.load(pa.table({"id": range(count), "text": [f"{n:0600}" for n in range(count)]}), id="id")
    brain.add(id="later")
    (batch,) = brain.scan_facts()
    large, small = batch
    assert (large.op_count, small.op_count) == (count, 1)
    assert sorted(int(op.id) for op in large.iter_ops()) == list(range(count))
    assert len(batch.entities) == count + 1
    brain.close()
    assert len(small.ops) == 1
    with pytest.raises(bl.ClosedError):
        next(large.iter_ops())


def test_it_stops_loudly_at_the_horizon(brain):
    brain.load(timed_rows(600, 1), id="id", time="at")
    scan = brain.scan_facts()
    assert len(next(scan)) == 256
    brain.compact_history(before=500)
    for read in (lambda: next(scan), lambda: next(scan), brain.scan_facts):
        with refused(brain, bl.GenerationCompactedError) as caught:
            read()
        assert caught.value.horizon == 500
    assert [fact.op_count for fact in facts(brain, from_generation=500)] == [1] * 101


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_it_stops_loudly_at_a_gap_or_damage(open_brain, home, fault):
    with open_brain() as brain:
        brain.add(id="a")
        brain.checkpoint()
        (first,) = home.sizes("segments/")
        brain.add(id="b")
        brain.checkpoint()
    if fault == "missing":
        home.delete(first)
    else:
        home.write(first, flipped(home.read(first), range(4, 200)))
    reader = open_brain(read_only=True)
    with pytest.raises(bl.StoreUnreadableError, match=first):
        facts(reader)
    assert [op.id for op in facts(reader, from_generation=2)[0].ops] == ["b"]
