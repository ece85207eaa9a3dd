"""Defined aggregates equal the ad-hoc answer at all times."""

import math
import random
import statistics
from fractions import Fraction

import pyarrow as pa
import pytest

import brainlake as bl
from churn import GROUPINGS, METRICS, assert_same, story
from support import in_threads, refused, rows

TOTAL = {"total": {"op": "sum", "field": "amount"}}
DEFINITIONS = {f"by {keys}": {"group_by": keys, "metrics": METRICS} for keys in GROUPINGS} | {
    "filtered": {"group_by": ["shop"], "where": {"units": {"gt": 1}}, "type": "a"},
    "hidden": {"group_by": ["system.visibility"], "include_internal": True},
}


def check(reader):
    for name, definition in DEFINITIONS.items():
        ours, ad_hoc = reader.query_aggregate(name), reader.aggregate(**definition)
        assert ours.to_arrow().schema.equals(ad_hoc.to_arrow().schema, check_metadata=True)
        assert_same(ours.to_pylist(), ad_hoc.to_pylist())


def test_it_follows_another_handle_and_any_generation(place, open_brain):
    watcher = open_brain()
    for name, definition in DEFINITIONS.items():
        watcher.define_aggregate(name, **definition)
    steps = story(seed=1)
    brain = place(*[lambda brain, step=step: (step(brain), check(watcher)) for step in steps])
    assert brain.generation() == len(steps)
    for generation in (14, 13, 9, 1, 12, 14):
        check(brain.as_of(generation))
    check(brain.as_of(5).with_([{"op": "remove", "id": f"e{at}"} for at in range(5)]))
    check(brain.as_of(6))


def test_it_follows_loads_compaction_and_a_field_that_changes_type(brain):
    brain.define_aggregate("totals", group_by=["shop"], metrics=TOTAL)
    assert rows(brain.query_aggregate("totals")) == []
    source = [{"id": at, "shop": f"s{at % 2}", "amount": at} for at in range(100)]
    brain.load(source, id="id")
    assert rows(brain.query_aggregate("totals")) == [("s0", 2450), ("s1", 2500)]
    brain.load([{"id": 1, "shop": "s0", "amount": 11}], id="id")
    assert rows(brain.query_aggregate("totals")) == [("s0", 2461), ("s1", 2499)]
    brain.update("0", metadata={"amount": 0.5})
    brain.compact()
    assert rows(brain.query_aggregate("totals")) == [("s0", 2461.5), ("s1", 2499.0)]
    brain.update("0", metadata={"amount": "a lot"})
    with refused(brain, bl.BadQueryParameterError, "a lot"):
        brain.query_aggregate("totals")
    brain.remove_many([str(at) for at in range(0, 100, 2)] + ["1"])
    brain.compact_history(brain.generation())
    assert rows(brain.query_aggregate("totals")) == [("s1", 2499.0)]


def test_floats_leave_no_trace():
    rng = random.Random(3)
    ops = ("sum", "variance", "max")
    with bl.open("memory://") as brain:
        brain.define_aggregate("x", metrics={op: {"op": op, "field": "x"} for op in ops})
        kept = [1e9 + rng.random() for _ in range(40)] + [5e-324, -1e-300]
        brain.add_many([{"metadata": {"x": value}} for value in kept])
        exact = (float(sum(map(Fraction, kept))), statistics.variance(kept), max(kept))
        before = rows(brain.query_aggregate("x"))
        assert before == [pytest.approx(exact, rel=1e-15)]
        assert before[0][0] == exact[0]
        for visitor in (1e300, math.inf, 1.7e308, -1e-200):
            brain.add(id="visitor", metadata={"x": visitor})
            assert rows(brain.query_aggregate("x"))[0][0] == math.fsum([*kept, visitor])
            brain.remove("visitor")
            assert rows(brain.query_aggregate("x")) == before


def test_the_answer_is_filtered_ordered_and_paged(brain):
    brain.add_many([{"metadata": {"shop": f"s{at % 4}", "amount": at}} for at in range(8)])
    brain.define_aggregate("totals", group_by="shop", metrics=TOTAL)
    options = {"having": {"total": {"gt": 4}}, "order_by": "total", "order": "desc"}
    page = brain.query_aggregate("totals", where={"shop": {"ne": "s3"}}, offset=1, **options)
    assert rows(page) == [("s1", 6)]
    assert rows(brain.query_aggregate("totals", limit=1)) == [("s0", 4)]


def test_a_definition_is_durable_replaceable_and_makes_no_generation(brain, open_brain):
    brain.add(metadata={"shop": "north", "amount": 2})
    brain.define_aggregate("a", group_by=["shop"])
    brain.define_aggregate("b", group_by=["not yet"], metrics=TOTAL)
    assert rows(brain.query_aggregate("a")) == [("north", 1)]
    other = open_brain()
    other.define_aggregate("a", metrics=TOTAL)
    assert rows(brain.query_aggregate("a")) == [(2,)]
    assert rows(other.query_aggregate("b")) == [(None, 2)]
    brain.remove_aggregate("b")
    assert (other.aggregates(), other.generation()) == (["a"], 1)
    for call in (other.query_aggregate, other.remove_aggregate):
        with refused(other, bl.BadQueryParameterError, '"a"'):
            call("b")


@pytest.mark.parametrize(
    ("definition", "error"),
    [
        ({"where": {"shop": {"startsWith": "n"}}}, bl.UnsupportedOperatorError),
        ({"where": {"shpo": "north"}}, bl.UnresolvableFieldError),
        ({"group_by": ["system.nothing"]}, bl.UnresolvableFieldError),
        ({"metrics": {"total": {"op": "sum", "field": "shop"}}}, bl.BadQueryParameterError),
        ({"metrics": {"total": {"op": "median"}}}, bl.BadQueryParameterError),
    ],
    ids=str,
)
def test_a_wrong_definition_is_not_stored(brain, definition, error):
    brain.add(metadata={"shop": "north"})
    with refused(brain, error):
        brain.define_aggregate("wrong", **definition)
    assert brain.aggregates() == []


def test_threads_that_write_and_ask_agree():
    with bl.open("memory://") as brain:
        brain.define_aggregate("totals", metrics=TOTAL)

        def work(_):
            for _ in range(30):
                view = brain.transact([{"op": "add", "metadata": {"amount": 1}}])
                assert rows(view.query_aggregate("totals")) == [(view.generation,)]

        in_threads(work)


@pytest.fixture
def large(open_brain):
    """A closed brain of many rows and few groups, whose tally the writer has saved."""
    rng, size = random.Random(0), 40_000
    source = {"id": range(size), "shop": [f"s{at % 3}" for at in range(size)]}
    with open_brain() as brain:
        metrics = TOTAL | {"shops": {"op": "distinctCount", "field": "shop"}}
        brain.define_aggregate("totals", group_by=["shop"], metrics=metrics)
        brain.load(pa.table(source | {"amount": [rng.random() for _ in range(size)]}), id="id")
        return rows(brain.aggregate(group_by=["shop"], metrics=metrics))


def test_a_new_process_reads_the_groups_and_not_the_rows(large, open_brain):
    brain = open_brain(read_only=True)
    brain.count(where={"system.id": ""})  # Reads what any question needs: the files' directories.
    before = brain.io_stats()["bytes_read"]
    assert rows(brain.query_aggregate("totals")) == large
    assert brain.io_stats()["bytes_read"] - before < 4000


def test_a_saved_tally_is_backed_up_swept_and_can_be_lost(large, open_brain, path, tmp_path):
    with open_brain(grace=0) as brain:
        brain.persist(tmp_path / "copy")
        brain.load([{"id": "new", "shop": "s9", "amount": 1.0}], id="id")
    with open_brain(grace=0) as brain:
        brain.cleanup()
    with bl.open(tmp_path / "copy") as copy:
        assert any(name.startswith("aggregates/") for name in copy.files())
        assert copy.verify().generation == 1
    (saved,) = (path / "aggregates").iterdir()
    saved.write_bytes(saved.read_bytes()[::-1])
    assert rows(open_brain().query_aggregate("totals")) == [*large, ("s9", 1.0, 1)]


def test_find_gives_the_groups_as_measurements(brain):
    brain.add_many([{"metadata": {"shop": [1, "a"][at % 2], "amount": at}} for at in range(4)])
    brain.define_aggregate("totals", group_by=["shop", "system.type"], metrics=TOTAL)
    brain.add(metadata={"shop": 1, "amount": 10})
    first, second = brain.find(aggregate="totals", order_by="total", order="desc")
    assert (first.type, first.score, first.id) == ("measurement", 1.0, 'totals:[1,"thing"]')
    assert first.metadata == {
        "__aggregate": "totals",
        "shop": 1,
        "system_type": "thing",
        "total": 12,
    }
    assert second.metadata["shop"] == "a"
    then = brain.as_of(1).find(aggregate="totals", where={"total": {"lt": 3}}, fields=["total"])
    assert then.to_pylist() == [{"system.id": first.id, "total": 2}]
    with refused(brain, bl.BadQueryParameterError, "define_aggregate"):
        brain.find(aggregate="totals", type="thing")
