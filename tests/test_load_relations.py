"""Loading relations, several sources at once, composite ids and dry runs."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import brainlake as bl
import flights
from support import day, found, refused, rows, tally

ENDS = {"from_id": "from", "to_id": "to"}
TIMED = {"time": "t", "removed": "gone"}


def edge(source, target, **more):
    return {"from": source, "to": target, **more}


def edges(reader):
    return sorted((r.from_id, r.type, r.to_id, r.metadata) for r in reader.related())


@pytest.fixture(params=["dicts", "arrow"])
def source(request):
    return list if request.param == "dicts" else pa.Table.from_pylist


@pytest.fixture
def abc(brain):
    brain.load([{"id": name} for name in "abc"], id="id", at=day(1))
    return brain


def test_rows_become_the_relations_that_relate_makes(abc, source):
    report = abc.load_relations(source([edge("a", "b", n=1), edge("a", "c", n=2)]), **ENDS)
    assert (tally(report), report.skipped, report.generation) == ((2, 0, 0, 0), 0, 2)
    (loaded,) = abc.related(to_id="b")
    assert abc.relate("a", "b") == loaded.id
    abc.unrelate(loaded.id)
    abc.relate("a", "b", metadata={"n": 1})
    assert abc.related(to_id="b")[0].to_dict() | {"id": loaded.id} == loaded.to_dict()
    assert abc.counts.by_relationship_type() == {"relatedTo": 2}


def test_a_known_relation_is_merged_and_keeps_its_id_and_weight(place, source):
    brain = place(
        lambda b: b.add_many([{"id": name} for name in "abc"]),
        lambda b: b.relate("a", "b", "owns", weight=0.5, metadata={"x": 1, "y": 1}),
        lambda b: b.relate("a", "c", "owns", metadata={"x": 2}),
    )
    (before,) = brain.related(to_id="b")
    batch = source([edge("a", "b", x=2), edge("a", "c", x=2), edge("b", "a", x=3)])
    assert tally(brain.load_relations(batch, **ENDS, type="owns")) == (1, 1, 0, 1)
    (after,) = brain.related(to_id="b")
    assert (after.id, after.rev, after.weight) == (before.id, 2, 0.5)
    assert after.metadata == {"x": 2, "y": 1}
    again = brain.load_relations(batch, **ENDS, type="owns")
    assert (tally(again), again.generation) == ((0, 0, 0, 3), 4)


def test_a_relation_that_has_moved_no_longer_holds_its_old_key(place):
    brain = place(
        lambda b: b.add_many([{"id": name} for name in "ab"]),
        lambda b: b.relate("a", "b", "old"),
        lambda b: b.update_relation(b.related()[0].id, type="new"),
    )
    batch = [edge("a", "b", verb=verb, n=1) for verb in ("old", "new")]
    assert tally(brain.load_relations(batch, **ENDS, type_column="verb")) == (1, 1, 0, 0)


def test_type_and_subtype_tell_relations_apart(abc, source):
    kinds = [("owns", None), ("owns", "half"), ("rents", None)]
    batch = source([edge("a", "b", verb=verb, how=how, note="why") for verb, how in kinds])
    abc.load_relations(batch, **ENDS, type_column="verb", subtype_column="how", text="note")
    got = [(r.type, r.subtype, r.data, r.metadata) for r in abc.related()]
    assert sorted(got, key=str) == sorted([(*kind, "why", {}) for kind in kinds], key=str)


def test_a_missing_end_is_refused_or_skipped(abc, source):
    abc.remove("c")
    batch = source([edge("a", "b"), edge("a", "zed"), edge("c", "a"), edge("c", "a")])
    with refused(abc, bl.EntityNotFoundError, 'missing="skip"') as caught:
        abc.load_relations(batch, **ENDS)
    assert (caught.value.id, caught.value.row, caught.value.missing) == ("zed", 2, 3)
    report = abc.load_relations(batch, **ENDS, missing="skip")
    assert (tally(report), report.skipped) == ((1, 0, 0, 0), 3)
    assert "skipped=3" in repr(report)


def test_timed_rows_give_a_relation_its_history(abc, source):
    batch = source(
        [
            edge("a", "b", t=day(number), gone=gone, n=number)
            for number, gone in [(2, False), (3, False), (4, True), (5, True), (6, False)]
        ]
    )
    assert tally(abc.load_relations(batch, **ENDS, **TIMED)) == (2, 1, 1, 1)
    (first,), (second,) = abc.as_of(day(3)).related(), abc.related()
    assert [version.change for version in abc.history(first.id)] == ["added", "updated", "removed"]
    assert (first.rev, second.rev, second.created_at) == (2, 1, day(6))
    assert tally(abc.load_relations(batch, **ENDS, **TIMED)) == (0, 0, 0, 5)
    with refused(abc, bl.ValidationRefusedError, "rewrite"):
        abc.load_relations([edge("b", "c", t=day(2))], **ENDS, time="t")


def test_rows_that_disagree_are_refused_unless_the_last_wins(abc):
    batch = [edge("a", "b", n=1), edge("a", "b", n=2)]
    with refused(abc, bl.ValidationRefusedError, 'from "a" to "b"'):
        abc.load_relations(batch, **ENDS)
    abc.load_relations(batch, **ENDS, duplicates="last")
    assert edges(abc) == [("a", "relatedTo", "b", {"n": 2})]


def test_a_snapshot_removes_the_relations_of_its_types_that_it_lacks(abc):
    abc.load_relations([edge("a", "b"), edge("a", "c")], **ENDS, type="owns")
    abc.relate("a", "c", "knows")
    report = abc.load_relations([edge("a", "b")], **ENDS, type="owns", snapshot=True)
    assert tally(report) == (0, 0, 1, 1)
    assert edges(abc) == [("a", "knows", "c", {}), ("a", "owns", "b", {})]


@pytest.mark.parametrize("backend", ["disk"])
@pytest.mark.parametrize(
    ("row", "options", "error"),
    [
        (edge("a", None), {}, bl.ValidationRefusedError),
        (edge("a", "b", v=None), {"type_column": "v"}, bl.ValidationRefusedError),
        (edge("a", "b", v=""), {"subtype_column": "v"}, bl.ValidationRefusedError),
        (edge("a", "b"), {"subtype_column": "v"}, bl.BadQueryParameterError),
        (edge("a", "b"), {"missing": "add"}, bl.BadQueryParameterError),
        (edge("a", "b"), {"to_id": None}, bl.BadQueryParameterError),
        (edge("a", "b"), {"to_id": []}, bl.BadQueryParameterError),
        (edge("a", "b"), {"late": "rewrite"}, bl.BadQueryParameterError),
    ],
    ids=str,
)
def test_bad_rows_and_options_are_refused(abc, row, options, error):
    with refused(abc, error):
        abc.load_relations([row], **ENDS | options)


def test_an_option_of_another_call_is_a_type_error():
    with bl.open("memory://") as brain:
        for call in (
            lambda: brain.load([], missing="skip"),
            lambda: brain.load_relations([], **ENDS, id="id"),
            lambda: brain.load_many([], time="t"),
            lambda: bl.Entities([], meta={}),
        ):
            with pytest.raises(TypeError, match="unexpected keyword"):
                call()


def test_sources_are_interleaved_by_time(brain, source):
    people = [
        {"id": name, "t": day(number), "gone": gone}
        for name, number, gone in [
            ("a", 1, False),
            ("b", 2, False),
            ("b", 4, True),
            ("b", 6, False),
        ]
    ]
    knows = [edge("a", "b", t=day(number)) for number in (1, 2, 5, 7)]
    sources = [
        bl.Relations(source(knows), **ENDS, time="t", missing="skip"),
        bl.Entities(source(people), id="id", **TIMED),
    ]
    report = brain.load_many(sources, meta={"batch": 1})
    assert (tally(report), report.skipped, report.generation) == ((5, 0, 1, 0), 2, 5)
    assert [len(brain.as_of(day(number)).related()) for number in range(1, 8)] == [
        0,
        1,
        1,
        0,
        0,
        0,
        1,
    ]
    assert {commit.meta["batch"] for commit in brain.transaction_log()} == {1}
    assert brain.load_many(sources).generation == 5


def test_sources_without_a_time_share_a_generation_and_merge_in_order(brain):
    report = brain.load_many(
        [
            bl.Entities([{"id": "a", "x": 1}, {"id": "b", "x": 1}], id="id"),
            bl.Relations([edge("a", "b")], **ENDS),
            bl.Entities([{"key": "a", "y": 2}], id="key"),
            bl.Entities([{"id": "old"}], id="id", at=day(1)),
        ]
    )
    assert (tally(report), report.generation) == ((4, 1, 0, 0), 2)
    assert (brain.get("a").metadata, found(brain.as_of(1))) == ({"x": 1, "y": 2}, ["old"])


def test_one_bad_source_refuses_them_all(brain):
    good = bl.Entities([{"id": "a"}], id="id")
    with refused(brain, bl.EntityNotFoundError, "source 1"):
        brain.load_many([good, bl.Relations([edge("a", "b")], **ENDS)])
    with refused(brain, bl.BadQueryParameterError, "snapshot"):
        brain.load_many([good, bl.Entities([{"id": "b"}], id="id", snapshot=True)])
    with refused(brain, bl.BadQueryParameterError, "Entities"):
        brain.load_many([[{"id": "a"}]])
    assert brain.load_many([]).generation == 0


@pytest.mark.parametrize("backend", ["disk"])
@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("eu", 17), "p:eu|17"),
        ((17.0, date(2013, 1, 9)), "p:17|2013-01-09"),
        (("a|b", "c"), r"p:a\|b|c"),
        (("a\\", "|b"), r"p:a\\|\|b"),
    ],
)
def test_a_list_of_columns_is_a_composite_id(brain, source, parts, expected):
    batch = source([{"x": parts[0], "y": parts[1]}])
    brain.load(batch, id=["x", "y"], id_prefix="p:")
    assert [(entity.id, entity.metadata) for entity in brain.find()] == [(expected, {})]
    ends = {"from_id": ["x", "y"], "to_id": ["x", "y"], "from_prefix": "p:", "to_prefix": "p:"}
    brain.load_relations(batch, **ends)
    assert edges(brain) == [(expected, "relatedTo", expected, {})]


def test_a_null_part_of_an_id_is_refused_with_its_row(brain, source):
    with refused(brain, bl.ValidationRefusedError, "row 2"):
        brain.load(source([{"x": 1, "y": 1}, {"x": 1, "y": None}]), id=["x", "y"])


def test_a_dry_run_gives_the_true_report_on_a_read_only_handle(abc, open_brain):
    reader, batch = open_brain(read_only=True), [{"id": "a"}, {"id": "b", "n": 1}, {"id": "d"}]
    foreseen = [
        handle.load(batch, id="id", snapshot=True, dry_run=True) for handle in (reader, abc)
    ]
    with refused(abc, bl.UnresolvableFieldError):
        abc.count(where={"n": 1})
    assert abc.generation() == 1
    with refused(reader, bl.ValidationRefusedError, "id_prefix"):
        reader.load(batch, id="id", type="other", dry_run=True)
    with refused(reader, bl.ReadOnlyError):
        reader.load(batch, id="id")
    assert foreseen == [abc.load(batch, id="id", snapshot=True)] * 2
    assert tally(foreseen[0]) == (1, 1, 1, 1)


def test_a_load_larger_than_memory_is_rewritten_piece_by_piece(path):
    """Wide ids make several pieces of few rows. Each node's edge is removed with either end."""
    count, numbers = 6000, np.arange(6000)
    names = np.array([f"{number:0900}" for number in numbers])

    def at(number, rows=count):
        return pa.array([day(number)] * rows)

    nodes = pa.concat_tables(
        pa.table({"id": names, "t": at(n), "n": numbers + n}) for n in (1, 5, 6)
    )
    links = pa.table({"from": names, "to": np.roll(names, 1), "t": at(2)})
    with bl.open(path, memory_limit=40 << 20) as brain:
        brain.load_many(
            [
                bl.Entities(nodes, id="id", time="t"),
                bl.Relations(links.to_reader(500), **ENDS, time="t"),
            ]
        )
        assert len(list((path / "edges").iterdir())) > 1
        gone = pa.table({"id": names[::3], "t": at(3, count // 3), "gone": [True] * (count // 3)})
        early = links.set_column(2, "t", at(1))
        report = brain.load_many(
            [
                bl.Entities(gone, id="id", **TIMED),
                bl.Relations(early.to_reader(500), **ENDS, time="t"),
            ],
            late="rewrite",
        )
        assert tally(report) == (count, 0, count // 3, 0)
        counts = [
            (view.count(), view.counts.relationships())
            for view in map(brain.as_of, map(day, (1, 3, 5)))
        ]
        assert counts == [(count, count), (4000, 2000), (count, 2000)]
        changes = "SELECT system.change, count(*) FROM relation_versions GROUP BY 1"
        assert sorted(rows(brain.sql(changes))) == [
            ("added", count),
            ("removed", 4000),
            ("updated", count),
        ]
        assert rows(brain.sql("SELECT count(DISTINCT system.id) FROM relation_versions")) == [
            (count,)
        ]


def test_flights_to_airports_that_are_not_listed_are_skipped(path):
    changes = flights.changes()
    scheduled = changes.filter(pc.equal(changes["status"], "scheduled")).select(["id", "dest"])
    with bl.open(path) as brain:
        brain.load(flights.data_file("airports.csv"), id="faa", columns=[])
        sources = [
            bl.Entities(scheduled, id="id", type="flight"),
            bl.Relations(scheduled, from_id="id", to_id="dest", missing="skip"),
        ]
        report = brain.load_many(sources, dry_run=True)
    assert (report.skipped, report.added) == (7602, 2 * 336_776 - 7602)
