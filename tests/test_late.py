"""Late rows, which correct the past by appending to it."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import brainlake as bl
import flights
from support import day, found, lists, millis, refused, rows, size_on_disk, tally

VERSIONS = """
    SELECT system.id, system.generation, system.untilGeneration, system.validFrom, system.validTo
    FROM entity_versions ORDER BY 1, 2
"""


def row(name, number, **content):
    return {"id": name, "t": day(number), **content}


def rewrite(brain, *batch, **options):
    removed = "gone" if any("gone" in item for item in batch) else None
    return brain.load(batch, id="id", time="t", removed=removed, late="rewrite", **options)


def log(reader, **window):
    return [(c.timestamp.day, c.meta) for c in reversed(reader.transaction_log(**window))]


def story(reader, name, **window):
    return [(v.generation, v.timestamp.day, v.change) for v in reader.history(name, **window)]


@pytest.fixture
def early(place, clock):
    """Generations 1 to 4, on the 2nd, 4th, 6th and 8th."""

    def on(number, *ops):
        def commit(brain):
            now, clock.now = clock.now, day(number)
            brain.transact(ops, meta={"on": number})
            clock.now = now

        return commit

    return place(
        on(2, {"op": "add", "id": "a", "metadata": {"x": 1}}, {"op": "add", "id": "still"}),
        on(4, {"op": "update", "id": "a", "metadata": {"y": 1}}),
        on(6, {"op": "add", "id": "b"}, {"op": "relate", "from_id": "a", "to_id": "b"}),
        on(8, {"op": "update", "id": "a", "metadata": {"x": 2}}),
    )


def test_the_refusal_names_the_remedy(early):
    with refused(early, bl.ValidationRefusedError, 'late="rewrite"') as caught:
        early.load([row("a", 3), row("c", 7), row("c", 9)], id="id", time="t")
    assert caught.value.late == 2
    with refused(early, bl.BadQueryParameterError, "time"):
        early.load([{"id": "a"}], id="id", at=day(3), late="rewrite")


def test_a_step_back_is_followed_by_the_later_generations_and_the_new_ones(early):
    mine = {"load": 1}
    report = rewrite(early, row("a", 5, z=1), row("c", 6), row("c", 9), meta=mine)
    assert (tally(report), report.generation) == ((1, 2, 0, 0), 10)
    assert log(early, start=5) == [
        (5, mine),
        (5, mine),
        (6, {"on": 6}),
        (6, mine),
        (8, {"on": 8}),
        (9, mine),
    ]
    then, again = early.as_of(2), early.as_of(5)
    assert [again.get(name) for name in ("a", "b", "still")] == [
        then.get("a"),
        None,
        then.get("still"),
    ]
    assert again.counts.relationships() == 0
    assert early.generation_at(day(5)).generation == 6


def test_a_late_row_holds_until_the_next_version_which_keeps_its_content(early):
    rewrite(early, row("a", 3, z=1), row("b", 1, z=1))
    got = [(v.timestamp.day, v.entity.rev, v.entity.metadata) for v in early.history("a")]
    assert got == [
        (2, 1, {"x": 1}),
        (3, 2, {"x": 1, "z": 1}),
        (4, 3, {"x": 1, "y": 1}),
        (8, 4, {"x": 2, "y": 1}),
    ]
    assert [version.change for version in early.history("b")] == ["added", "updated"]
    assert (early.get("b").rev, early.get("b").created_at) == (2, day(1))


def test_old_generations_tags_and_views_answer_as_before(early):
    view, before = early.now(), rows(early.sql(VERSIONS))
    early.tag("known")
    rewrite(early, row("a", 3, z=1))
    early.compact()
    for old in (view, early.as_of(4), early.as_of(bl.Tag("known"))):
        assert rows(old.sql(VERSIONS)) == before
        assert old.as_of(day(3)).get("a").metadata == {"x": 1}
        assert story(old, "a") == [(1, 2, "added"), (2, 4, "updated"), (4, 8, "updated")]
    assert early.as_of(day(3)).get("a").metadata == {"x": 1, "z": 1}


def test_histories_show_the_line_without_the_step_back(early):
    rewrite(early, row("c", 3))
    line = [(1, 2, "added"), (7, 4, "updated"), (9, 8, "updated")]
    assert story(early, "a") == line
    assert (story(early, "a", limit=2), story(early, "a", since=day(2))) == (line[1:], line[1:])
    assert story(early, "a", until=day(3)) == story(early.as_of(5), "a") == line[:1]
    assert early.history("a", until=day(3)).to_arrow()["system.validTo"].to_pylist() == [day(4)]
    assert rows(early.sql(VERSIONS)) == [
        ("a", 1, 7, day(2), day(4)),
        ("a", 7, 9, day(4), day(8)),
        ("a", 9, None, day(8), None),
        ("b", 8, None, day(6), None),
        ("c", 6, None, day(3), None),
        ("still", 1, None, day(2), None),
    ]
    first = "SELECT system.id FROM entity_versions WHERE system.generation < 2 ORDER BY 1"
    assert rows(early.sql(first)) == [("a",), ("still",)]
    assert lists(early.diff(day(2), day(4)).entities) == (["c"], [], ["a"])
    assert lists(early.diff(4, 9).entities) == (["c"], [], [])
    assert lists(early.diff(4, 9).relations) == ([], [], [])


def test_bounds_and_samples_follow_the_line(early):
    rewrite(early, row("c", 1))
    bounds = early.history_bounds()
    assert (bounds.oldest.generation, bounds.oldest.timestamp) == (6, day(1))
    assert (bounds.newest.generation, bounds.newest.timestamp) == (10, day(8))
    assert [commit.generation for commit in early.history_samples(8)] == [6, 7, 8, 9, 10]


def test_a_late_removal_cascades_and_relations_without_an_end_are_left_out(early):
    (relation,) = early.related()
    rewrite(early, row("a", 7, gone=True))
    assert [version.change for version in early.history(relation.id)] == ["added", "removed"]
    assert [len(early.as_of(day(number)).related()) for number in (6, 7, 8)] == [1, 0, 0]
    assert (early.get("a").rev, early.get("a").created_at) == (3, day(8))

    rewrite(early, row("a", 5, gone=True))
    assert (len(early.history(relation.id)), len(early.as_of(day(6)).related())) == (0, 0)
    assert [(number, change) for _, number, change in story(early, "a")] == [
        (2, "added"),
        (4, "updated"),
        (5, "removed"),
        (8, "added"),
    ]


def test_a_late_relation_keeps_the_id_that_it_was_later_given(early):
    rewrite(early, row("b", 1))
    (known,) = early.related()
    batch = [{"a": "a", "b": "b", "t": day(3), "n": 1}]
    early.load_relations(batch, from_id="a", to_id="b", time="t", late="rewrite")
    got = [(v.timestamp.day, v.change, v.entity.metadata) for v in early.history(known.id)]
    assert got == [(3, "added", {"n": 1}), (6, "updated", {})]


def test_a_removal_finds_what_a_late_row_of_the_same_load_added(early):
    batch = [row("c", 3), row("c", 5, gone=True), row("c", 7, gone=True)]
    assert tally(rewrite(early, *batch)) == (1, 0, 1, 1)
    assert ["c" in found(early.as_of(day(number))) for number in (3, 5)] == [True, False]
    again = rewrite(early, *batch)
    assert (tally(again), again.generation) == ((0, 0, 0, 3), 10)


def test_a_refused_rewrite_leaves_nothing(early):
    with refused(early, bl.ValidationRefusedError, "id_prefix"):
        rewrite(early, row("c", 1), row("b", 3), type="other")


def test_rows_that_are_not_late_need_no_step_back(early):
    assert rewrite(early, row("a", 8, z=1), row("a", 9, z=2)).generation == 6


@pytest.mark.parametrize("horizon", [3, 5, 6])
@pytest.mark.parametrize("backend", ["disk"])
def test_the_line_survives_compact_history_and_a_backup(brain, tmp_path, horizon):
    brain.load([row("a", 2), row("a", 4), row("b", 6), row("a", 8)], id="id", time="t")
    rewrite(brain, row("c", 3))
    versions = rows(brain.sql(VERSIONS))
    assert brain.compact_history(before=horizon) == horizon
    brain.persist(tmp_path / "snapshot")
    with bl.restore(tmp_path / "snapshot", tmp_path / "copy") as copy:
        for reader in (brain, copy):
            assert rows(reader.sql(VERSIONS)) == versions
            assert story(reader, "a") == [(1, 2, "added"), (7, 4, "updated"), (9, 8, "updated")]
            assert (story(reader, "b"), reader.history_bounds().oldest.generation) == (
                [(8, 6, "added")],
                6,
            )
        rewrite(copy, row("a", 3, n=1))
        assert [generation for generation, *_ in story(copy, "a")] == [1, 11, 12, 14]
    with refused(brain, bl.GenerationCompactedError, "leave out the rows before 2025-03-03"):
        rewrite(brain, row("c", 2))


def test_the_cost_follows_the_history_after_the_first_late_row(tmp_path):
    def cost(size):
        """Bytes read and written to correct the last 100 of `size` generations."""
        folder, numbers = tmp_path / str(size), np.arange(size)
        stamps = pa.array(millis(day(1)) + 2 * numbers, pa.timestamp("ms", "UTC"))
        ids = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 7, "0")
        noise = np.random.default_rng(0).random(size)
        with bl.open(folder) as brain:
            brain.load(pa.table({"id": ids, "t": stamps, "x": noise}), id="id", time="t")
        with bl.open(folder) as brain:
            files = set(brain.files())
            late = {"id": "late", "t": day(1) + timedelta(milliseconds=2 * size - 201)}
            assert rewrite(brain, late).generation == size + 102
            read = brain.io_stats()["bytes_read"]
            written = sum((folder / file).stat().st_size for file in set(brain.files()) - files)
        return read, written, size_on_disk(folder) - size_on_disk(folder / "log")

    small, large = cost(2 * 8192), cost(32 * 8192)
    assert large[2] > 12 * small[2]
    assert large[0] < 1.5 * small[0]
    assert large[1] < 1.5 * small[1]
    assert large[0] + large[1] < large[2] / 10


def test_february_corrects_the_end_of_january(path):
    changes = flights.changes()
    january, february = (
        changes.filter(pc.starts_with(changes["id"], month)) for month in ("2013-01", "2013-02")
    )
    roles = {"id": "id", "type": "flight", "time": "time"}
    line = """
        SELECT system.id, system.rev, system.change, system.createdAt, system.validFrom,
            system.validTo, status, arr_delay
        FROM entity_versions ORDER BY 1, 2
    """
    with bl.open(path) as brain, bl.open("memory://") as once:
        brain.load(january, **roles)
        with refused(brain, bl.ValidationRefusedError) as caught:
            brain.load(february, **roles)
        assert caught.value.late == 926
        brain.load(february, **roles, late="rewrite")
        once.load(pa.concat_tables([january, february]), **roles)
        assert brain.sql(line).to_arrow() == once.sql(line).to_arrow()
        assert lists(brain.diff("2013-01-31T12:00", "2013-02-01T02:00").entities) == lists(
            once.diff("2013-01-31T12:00", "2013-02-01T02:00").entities
        )


def test_vectors_and_words_follow_the_line(open_brain, clock):
    brain = open_brain(embedder=None)
    for number, text, vector in [(2, "red fox", [1, 0]), (4, "blue whale", [0, 1])]:
        clock.now = day(number)
        brain.add(text, id="a", vector=vector, if_exists="merge")
    rewrite(brain, row("a", 3, n=1), row("b", 1))
    then = brain.as_of(day(3))
    assert list(then.get("a", include_vectors=True).vector) == [1, 0]
    assert [[hit.score for hit in r.find(vector=[1, 0])] for r in (then, brain)] == [[1], [0]]
    assert [len(reader.find("fox", mode="text")) for reader in (then, brain)] == [1, 0]
    assert list(brain.revert(day(3)).get("a", include_vectors=True).vector) == [1, 0]


@pytest.mark.parametrize("backend", ["s3"])
def test_a_rewrite_that_loses_a_race_replays_the_winner_too(open_brain, clock):
    clock.now = day(8)
    rival, calls = open_brain(), []
    rival.load([row("a", 2), row("a", 6)], id="id", time="t")

    def interfering():
        # A load asks for the time once to read its rows, and then once in each attempt.
        calls.append(None)
        if len(calls) == 2:
            rival.add(id="b")
        return clock()

    brain = open_brain(clock=interfering)
    assert rewrite(brain, row("a", 4)).generation == 7
    assert (story(rival, "b"), rival.get("a").rev) == ([(7, 8, "added")], 3)
