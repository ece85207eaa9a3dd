"""Write rules bind every writer and every way in."""

import textwrap
from datetime import date

import pyarrow as pa
import pytest

import brainlake as bl
from s3_faults import COMMIT, after
from support import day, found, refused, tally

Refused = bl.ValidationRefusedError
STATUSES = ["open", "closed"]


@pytest.fixture
def ruled(brain):
    brain.declare_field_values("status", STATUSES)
    brain.declare_subtype_rule("ticket", ["bug", "ask"])
    brain.declare_subtype_rule("blocks", ["hard", "soft"])
    brain.add(id="a", type="ticket", subtype="bug", metadata={"status": "open"})
    brain.add(id="b")
    return brain


def edge(**fields):
    return [{"from": "a", "to": "b", **fields}]


def in_transaction(brain):
    with brain.transaction() as tx:
        tx.add(id="fine")
        tx.update("a", metadata=BAD)


BAD = {"status": "lost"}
ENDS = {"from_id": "from", "to_id": "to"}
WAYS_IN = {
    "add": lambda b: b.add(metadata=BAD),
    "add, merging": lambda b: b.add(id="a", metadata=BAD, if_exists="merge"),
    "add, internal": lambda b: b.add(metadata=BAD, visibility="internal"),
    "add, no subtype": lambda b: b.add(type="ticket"),
    "add, other subtype": lambda b: b.add(type="ticket", subtype="rant"),
    "update": lambda b: b.update("a", metadata=BAD),
    "update, subtype": lambda b: b.update("a", subtype="rant"),
    "update, unset": lambda b: b.update("a", unset=["system.subtype"]),
    "update, type": lambda b: b.update("b", type="ticket"),
    "add_many": lambda b: b.add_many([{"id": "fine"}, {"metadata": BAD}]),
    "update_many": lambda b: b.update_many([{"id": "b", "metadata": BAD}]),
    "relate": lambda b: b.relate("a", "b", "blocks"),
    "relate, field": lambda b: b.relate("a", "b", metadata=BAD),
    "relate_many": lambda b: b.relate_many([{"from_id": "a", "to_id": "b", "type": "blocks"}]),
    "transact": lambda b: b.transact([{"op": "add"}, {"op": "add", "type": "ticket"}]),
    "transaction": in_transaction,
    "what-if": lambda b: b.now().with_([{"op": "add", "metadata": BAD}]),
    "what-if, of the past": lambda b: b.as_of(0).with_([{"op": "add", "metadata": BAD}]),
    "load": lambda b: b.load([BAD]),
    "load, arrow": lambda b: b.load(pa.table({"status": ["open", "lost"]})),
    "load, no subtype": lambda b: b.load([{"id": "c"}], id="id", type="ticket"),
    "load, null subtype": lambda b: b.load(
        [{"id": "a", "s": None}], id="id", type="ticket", subtype_column="s"
    ),
    "load, dry run": lambda b: b.load([BAD], dry_run=True),
    "load, snapshot": lambda b: b.load([{"id": "b", **BAD}], id="id", snapshot=True),
    "load, late": lambda b: b.load(
        [{"id": "b", "t": day(1), **BAD}], id="id", time="t", late="rewrite"
    ),
    "load_relations": lambda b: b.load_relations(edge(), **ENDS, type="blocks"),
    "load_relations, field": lambda b: b.load_relations(edge(**BAD), **ENDS),
    "load_many": lambda b: b.load_many([bl.Entities([{"n": 1}]), bl.Entities([BAD])]),
}


def test_every_way_in_is_refused(ruled):
    for way, write in WAYS_IN.items():
        with refused(ruled, Refused, "a rule of the brain") as caught:
            write(ruled)
        assert caught.value.field in ("status", "system.subtype"), way


def test_a_handles_own_rules_bind_every_way_in_and_no_other_handle(open_brain, path):
    strict, other = open_brain(), open_brain()
    strict.track_field("status", STATUSES)
    strict.require_subtype("ticket", ["bug", "ask"])
    strict.require_subtype("blocks")
    strict.add(id="a", type="ticket", subtype="bug")
    strict.add(id="b")
    strict.compact()
    for write in WAYS_IN.values():
        with refused(strict, Refused, "a rule of this handle"):
            write(strict)
    other.add(type="ticket", metadata=BAD)
    assert other.write_rules() == open_brain().write_rules() == []


def test_what_keeps_the_rules_goes_in(ruled, path):
    relation = ruled.relate("a", "b", "blocks", subtype="hard", metadata={"status": "open"})
    ruled.update_relation(relation, subtype="soft")
    with refused(ruled, Refused):
        ruled.update_relation(relation, subtype="firm")
    ruled.update("a", subtype="ask", metadata={"status": None})
    rows = [{"id": "c", "kind": "bug", "status": "closed"}, {"id": "a", "status": "open"}]
    assert tally(ruled.load(rows, id="id", type="ticket", subtype_column="kind")) == (1, 1, 0, 0)
    assert [ruled.get(id).subtype for id in "ac"] == ["ask", "bug"]
    assert ruled.get("c").metadata == {"status": "closed"}
    ruled.remove("a")
    ruled.load([{"id": "c", "gone": True}], id="id", type="ticket", removed="gone")
    assert found(ruled) == ["b"]


def test_a_load_sets_and_clears_subtypes(brain, path):
    def load(subtypes, **options):
        rows = pa.table({"id": ["a", "b"], "s": subtypes})
        brain.load(rows, id="id", subtype_column="s", **options)
        return [brain.get(id).subtype for id in "ab"]

    assert load(["x", "y"]) == ["x", "y"]
    assert load(["z", None], nulls="keep") == ["z", "y"]
    assert load(["z", None]) == ["z", None]
    assert brain.counts.by_subtype("thing") == {"z": 1}
    for bad in (["x", ""], [1, 2]):
        with refused(brain, Refused, "subtype"):
            load(bad)


def test_a_write_must_satisfy_both_kinds_of_rule(ruled, path):
    ruled.track_field("status", ["open", "lost"])
    for status in ("closed", "lost"):
        with refused(ruled, Refused):
            ruled.add(metadata={"status": status})
    ruled.add(metadata={"status": "open"})


def test_a_subtype_that_is_not_required_must_still_be_known(brain, path):
    brain.declare_subtype_rule("ticket", ["bug"], required=False)
    brain.add(type="ticket")
    with refused(brain, Refused, '"bug"') as caught:
        brain.add(type="ticket", subtype="rant")
    assert (caught.value.type, caught.value.value) == ("ticket", "rant")


@pytest.mark.parametrize("way", ["add", "load", "rare key"])
def test_values_match_as_eq_does(brain, path, way):
    brain.declare_field_values("v", [1, "a", date(2026, 1, 1), 2**53 + 1])
    brain.declare_field_values("in.ner", ["a"])

    def write(metadata):
        if way == "add":
            brain.add(metadata=metadata)
        else:
            brain.load([{"n": 0}] * (300 if way == "rare key" else 0) + [metadata], dry_run=True)

    for value in (1, 1.0, "a", date(2026, 1, 1), 2**53 + 1, None, [], [1, "a", None]):
        write({"v": value, "in": {"ner": "a"}})
    for value in (True, "1", "A", "a ", 2**53, float(2**53), "2026-01-01", [1, 2], {"a": 1}):
        with refused(brain, Refused):
            write({"v": value})
    for metadata in ({"in": {"ner": "b"}}, {"in.ner": "b"}):
        with refused(brain, Refused, "in.ner"):
            write(metadata)


def test_a_load_names_the_row_and_the_source(ruled):
    statuses = ["open"] * 20_000
    statuses[17_000] = statuses[19_000] = "lost"
    rows = pa.table({"id": [f"t{n}" for n in range(20_000)], "status": statuses})
    with refused(ruled, Refused, "row 17001") as caught:
        ruled.load_many([bl.Entities([{"n": 1}]), bl.Entities(rows, id="id")])
    error = caught.value
    assert (error.source, error.row, error.id, error.value) == (1, 17_001, "t17000", "lost")


def test_a_loads_rows_are_judged_one_by_one_within_a_millisecond(ruled, clock, path):
    clock.advance(seconds=1)
    times = [clock.now.replace(microsecond=n) for n in (1, 2)]
    rows = [{"id": "b", "t": times[0], **BAD}, {"id": "b", "t": times[1], "n": 1}]
    with refused(ruled, Refused, "row 1"):
        ruled.load(rows, id="id", time="t")


def test_a_write_answers_only_for_what_it_changes(place):
    brain = place(
        lambda b: b.add(id="old", type="ticket", metadata=BAD),
        lambda b: b.declare_field_values("status", STATUSES),
        lambda b: b.declare_subtype_rule("ticket"),
    )
    brain.update("old", metadata={"n": 1})
    brain.load([{"id": "old", "n": 2, **BAD}], id="id", type="ticket")
    brain.revert(1)
    assert brain.get("old").metadata == BAD
    with refused(brain, Refused):
        brain.update("old", metadata={"status": "gone"})
    brain.remove("old")
    with refused(brain, Refused):
        brain.add(id="old", type="ticket")


@pytest.mark.parametrize("others", [0, 2000])
def test_a_revert_cannot_bring_back_what_a_rule_forbids(brain, path, others):
    brain.add(id="a", metadata=BAD)
    brain.update("a", metadata={"status": "open"})
    brain.load([{"n": n} for n in range(others)])
    brain.declare_field_values("status", STATUSES)
    with refused(brain, Refused, 'the entity "a"'):
        brain.revert(1)
    brain.withdraw_field_values("status")
    assert brain.revert(1).get("a").metadata == BAD


def test_a_rewrite_does_not_judge_the_history_that_it_replays(brain, path):
    brain.load([{"id": "a", "t": day(5), **BAD}], id="id", time="t")
    brain.declare_field_values("status", STATUSES)
    brain.load([{"id": "a", "t": day(1), "status": "open"}], id="id", time="t", late="rewrite")
    assert [v.entity.metadata["status"] for v in brain.history("a")] == ["open", "lost"]


def test_rules_are_durable_make_no_generation_and_can_be_withdrawn(open_brain, locate):
    brain = open_brain()
    brain.declare_subtype_rule("ticket", ("bug", "bug", "ask"))
    brain.declare_field_values("status", ["old"])
    brain.declare_field_values("status", ["open", 1.5, date(2026, 1, 1)])
    brain.track_field("mood")
    durable = [
        bl.WriteRule("subtype", "ticket", ["bug", "ask"], required=True, durable=True),
        bl.WriteRule("field", "status", ["open", 1.5, date(2026, 1, 1)], False, durable=True),
    ]
    assert brain.generation() == 0
    assert brain.write_rules() == [*durable, bl.WriteRule("field", "mood", None, False, False)]
    brain.withdraw_field_values("mood", durable=False)
    brain.add(id="a")
    brain.compact()
    snapshot = locate("disk")
    snapshot.back_up(brain)
    assert brain.write_rules() == durable
    brain.close()
    for copy in (open_brain(), snapshot.restore_to(locate("disk"))):
        assert copy.write_rules() == durable
        with refused(copy, Refused):
            copy.add(type="ticket")
        copy.withdraw_subtype_rule("ticket")
        copy.add(type="ticket")
        assert copy.write_rules() == durable[1:]


def test_a_stale_handle_obeys_a_rule_and_its_withdrawal(open_brain):
    declarer = open_brain()
    declarer.add(id="a")
    writes = [
        lambda b: b.add(metadata=BAD),
        lambda b: b.load([BAD]),
        lambda b: b.as_of(1).with_([{"op": "add", "metadata": BAD}]),
    ]
    stale = [open_brain() for _ in writes]
    declarer.declare_field_values("status", STATUSES)
    for brain, write in zip(stale, writes, strict=True):
        with pytest.raises(Refused):
            write(brain)
    declarer.withdraw_field_values("status")
    for brain, write in zip(stale, writes, strict=True):
        write(brain)
    assert declarer.count(where=BAD) == 2


@pytest.mark.parametrize("way", ["add", "load"])
def test_a_write_on_s3_that_loses_the_race_to_a_rule_is_judged_again(s3, watched, proxy, way):
    brain, rival = watched.open(), s3.open()
    brain.load([{"n": 1}])
    declare = after(lambda: rival.declare_field_values("status", STATUSES))
    proxy.inject(declare, "PUT", COMMIT, times=1)
    with refused(brain, Refused):
        WAYS_IN[way](brain)


def test_a_rule_on_s3_stops_a_commit_whose_handle_learned_of_it_meanwhile(s3):
    """The clock is read once a write has taken its state, so it can stand in for another thread."""
    rival, armed = s3.open(), []

    def clock():
        if armed and armed.pop():
            rival.declare_field_values("status", STATUSES)
            brain.generation()
        return 0

    brain = s3.open(clock=clock)
    armed.append(True)
    with refused(brain, Refused):
        brain.add(metadata=BAD)


def test_a_rule_that_comes_while_a_load_is_reading_binds_it(open_brain):
    brain, rival = open_brain(), open_brain()

    def rows():
        yield {"id": "a", "status": "open"}
        rival.declare_field_values("status", STATUSES)
        yield {"id": "b", **BAD}

    with refused(brain, Refused, 'the entity "b"'):
        brain.load(rows(), id="id")


CHILD = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
def refuses(**metadata):
    try:
        brain.add(metadata=metadata)
    except bl.ValidationRefusedError:
        return True
brain.track_field("mood", ["calm"])
if os.fork() == 0:
    print(refuses(status="lost"), refuses(mood="wild"), refuses(mood="calm"), flush=True)
    os._exit(0)
os.wait()
"""


def test_another_process_obeys_and_a_fork_keeps_its_handles_rules(ruled, home):
    assert home.spawn(textwrap.dedent(CHILD)).stdout.read() == "True True None\n"


def test_a_declared_field_is_known_to_questions(open_brain):
    brain = open_brain()
    brain.declare_field_values("status", STATUSES)
    assert found(brain, {"anything": 1}) == [], "a brain with no rows refuses no name"
    brain.add(id="a", metadata={"n": 1})
    brain.track_field("mood")
    brain.checkpoint()
    other = open_brain()
    for reader in (brain, brain.as_of(1), other):
        assert found(reader, {"status": "open"}) == []
        assert found(reader, {"status": {"ne": "open"}}, order_by="status") == ["a"]
        assert reader.aggregate(group_by=["status"]).to_pylist() == [{"status": None, "count": 1}]
    assert found(brain, {"mood": "calm"}) == []
    brain.withdraw_field_values("status")
    for name in ("mood", "status"):
        with pytest.raises(bl.UnresolvableFieldError):
            found(other, {name: "x"})


def test_a_malformed_rule_is_refused(brain, path):
    for declare in (
        lambda: brain.declare_subtype_rule(""),
        lambda: brain.declare_subtype_rule("t", "bug"),
        lambda: brain.declare_subtype_rule("t", []),
        lambda: brain.require_subtype("t", [1]),
        lambda: brain.require_subtype("t", [""]),
        lambda: brain.declare_field_values("f", None),
        lambda: brain.declare_field_values("f", [["a"]]),
        lambda: brain.track_field("system.type", ["a"]),
        lambda: brain.track_field(7),
        lambda: brain.withdraw_field_values("f"),
        lambda: brain.withdraw_subtype_rule("t", durable=False),
    ):
        with refused(brain, bl.BadQueryParameterError):
            declare()
    assert brain.write_rules() == []
    with bl.open(path, read_only=True) as reader, pytest.raises(bl.ReadOnlyError):
        reader.declare_subtype_rule("t")


def test_damaged_rules_refuse_the_open(open_brain, home, path):
    with open_brain() as brain:
        brain.declare_field_values("status", ["wide open"])
        brain.add(id="a")
        brain.checkpoint()
    holders = [name for name, content in home.contents().items() if b"wide open" in content]
    for name in holders:
        home.write(name, home.read(name).replace(b"wide open", b"wide shut"))
    with pytest.raises(bl.StoreUnreadableError):
        open_brain()
