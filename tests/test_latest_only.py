"""`retention="latest-only"`: seen only from the present, the same before and after upkeep."""

import pickle
from random import Random

import numpy as np
import pytest

import brainlake as bl
from support import WAIT, contents, found, lists, refused, rows, second

WORKING = {"retention": "latest-only"}
NO_HISTORY = bl.WorkingStateHasNoHistoryError
METRICS = {"count": {"op": "count"}, "sum": {"op": "sum", "field": "n"}}


def beat(brain, n, entity_id="w", **options):
    brain.add(id=entity_id, metadata={"n": n}, if_exists="merge", **WORKING, **options)


@pytest.fixture
def story(place):
    """`w` is ordinary in generations 1 and 5, and working state in 2 to 4 and from 6."""
    return place(
        lambda b: b.add_many([{"id": name, "metadata": {"n": 1}} for name in ("a", "w")]),
        lambda b: b.update("w", metadata={"n": 2}, **WORKING),
        lambda b: b.update_many([{"id": "w", "metadata": {"n": 3}, **WORKING}]),
        lambda b: b.transact(
            [{"op": "update", "id": "w", "metadata": {"n": 4}, **WORKING}]
        ).release(),
        lambda b: b.update("w", metadata={"n": 5}),
        lambda b: beat(b, 6),
        lambda b: b.update("a", metadata={"n": 7}),
    )


def before_and_after_upkeep(brain):
    yield
    brain.compact()
    yield


def test_the_present_has_it_and_the_past_does_not(story):
    for _ in before_and_after_upkeep(story):
        for reader in (story, story.now(), story.as_of(7)):
            entity = reader.get("w")
            assert (entity.metadata, entity.rev, entity.retention) == ({"n": 6}, 6, "latest-only")
            assert (found(reader), reader.count()) == (["a", "w"], 2)
        assert found(story, {"system.retention": "latest-only"}) == ["w"]
        assert story.get("w").to_dict()["retention"] == "latest-only"
        assert story.as_of(5).get("w").retention == "history"
        for generation in (2, 3, 4, 6):
            then = story.as_of(generation)
            assert (found(then), then.count(), found(then.now())) == (["a"], 1, ["a"])
            assert rows(story.sql(f"SELECT n FROM entities VERSION AS OF {generation}")) == [(1,)]
            with refused(story, NO_HISTORY, '"w"') as caught:
                then.get("w")
            assert (caught.value.id, caught.value.generation) == ("w", generation)
            with pytest.raises(NO_HISTORY):
                then.batch_get(["a", "w"])


def test_history_leaves_it_out_and_ends_the_version_before_it(story):
    spans = "SELECT system.generation, system.untilGeneration FROM {} ORDER BY 1"
    for _ in before_and_after_upkeep(story):
        assert [version.generation for version in story.history("w")] == [1, 5]
        assert [version.generation for version in story.history("w", limit=1)] == [5]
        assert [version.generation for version in story.history("w", until=4, limit=1)] == [1]
        for table in ("history('w')", "entity_versions WHERE system.id = 'w'"):
            assert rows(story.sql(spans.format(table))) == [(1, 2), (5, 6)]
        runs = story.spans("n", where={"system.id": "w"}).to_pylist()
        assert [(run["n"], run["system.validTo"]) for run in runs] == [
            (1, second(2)),
            (5, second(6)),
        ]


def test_diffs_never_mention_it(story):
    for _ in before_and_after_upkeep(story):
        for a, b in [(1, 3), (2, 4), (3, 5), (5, 6)]:
            assert lists(story.diff(a, b).entities) == ([], [], [])
        assert lists(story.diff(1, 5).entities) == ([], [], ["w"])
        assert lists(story.diff(0, 7).entities) == (["a"], [], [])
        assert story.changed_between(1, 4).entities == []
        assert story.now().since(5).entities == ["a"]


def test_timeline_and_lookup_agree_with_as_of(story):
    probes = [{"id": "w", "at": second(number)} for number in range(1, 8)]
    for _ in before_and_after_upkeep(story):
        line = story.timeline(points=list(range(1, 8)), metrics=METRICS).to_pylist()
        assert [row["sum"] for row in line] == [2, 1, 1, 1, 6, 1, 13]
        joined = story.lookup(probes, id="id", time="at").to_pylist()
        assert [row["n"] for row in joined] == [1, None, None, None, 5, None, 6]


def test_a_load_and_a_removal_on_top_of_it_are_history(story, clock):
    story.load([{"id": "w", "n": 6}], id="id")
    beat(story, 9)
    story.remove("w")
    for _ in before_and_after_upkeep(story):
        versions = [(version.generation, version.change) for version in story.history("w")]
        assert versions == [(1, "added"), (5, "updated"), (8, "updated"), (10, "removed")]


def test_a_revert_restores_what_history_has_and_leaves_the_rest(brain):
    brain.add_many([{"id": name, "metadata": {"n": 0}} for name in ("a", "was")])
    for name in ("stays", "gone"):
        beat(brain, 1, name)
        brain.relate("a", name)
    target = brain.generation()
    for name in ("stays", "gone", "was", "new"):
        beat(brain, 2, name)
    brain.remove("gone")
    brain.unrelate(brain.related(from_id="a")[0].id)
    brain.compact()
    brain.revert(target)
    assert contents(brain) == {"a": {"n": 0}, "was": {"n": 0}, "stays": {"n": 2}}
    assert [relation.to_id for relation in brain.related(from_id="a")] == ["stays"]
    assert brain.counts.entities() == 3


@pytest.mark.parametrize("compacted", [False, True])
def test_a_rewrite_replays_it_and_refuses_to_build_on_what_has_ended(story, compacted):
    if compacted:
        story.compact()
    late = {"id": "id", "time": "at", "late": "rewrite"}
    with refused(story, NO_HISTORY, '"w"'):
        story.load([{"id": "w", "at": second(3.5), "n": 0}], **late)
    story.load(
        [{"id": "a", "at": second(2.5), "n": 0}, {"id": "w", "at": second(5.5), "n": 0}], **late
    )
    for _ in before_and_after_upkeep(story):
        assert contents(story) == {"a": {"n": 7}, "w": {"n": 6}}
        assert (story.get("w").rev, story.get("w").retention) == (7, "latest-only")
        assert [version.entity.metadata["n"] for version in story.history("w")] == [1, 5, 0]
        assert contents(story.as_of(second(3))) == {"a": {"n": 0}}


def test_a_view_of_the_present_keeps_its_own_through_upkeep_by_any_handle(brain, open_brain):
    brain.add(id="w", data="first", vector=[1, 0], metadata={"n": 0}, **WORKING)
    views = [open_brain().now(), brain.transact([{"op": "add", "id": "a"}])]
    for n in range(1, 4):
        beat(brain, n, data="later", vector=[n, 1])
        brain.compact()
    for view in views:
        assert view.get("w", include_vectors=True).vector == [1, 0]
        assert contents(view)["w"] == {"n": 0}
        assert [hit.id for hit in view.find("first", mode="text")] == ["w"]
        assert view.with_([{"op": "update", "id": "w"}]).get("w").metadata == {"n": 0}
    assert len(brain.as_of(3).find("later", mode="text")) == 0
    assert len(brain.as_of(3).find(vector=[1, 1])) == 0


def test_a_view_outlives_another_process_s_upkeep_or_is_refused(brain, home, path):
    brain.add(id="a", type="other")
    beat(brain, 0)
    view = brain.now()
    sent = pickle.dumps(view)
    script = """
        brain.update("w", metadata={"n": 1}, retention="latest-only")
        brain.compact()
    """
    assert home.spawn(script).wait(WAIT) == 0
    assert contents(view)["w"] == view.get("w").metadata == {"n": 0}
    copy = pickle.loads(sent)
    assert found(copy, type="other") == ["a"]
    for read in (lambda: copy.get("w"), lambda: copy.find(where={"n": 0}), copy.count):
        with refused(brain, NO_HISTORY, "is gone"):
            read()


@pytest.mark.parametrize("name", ["all.jsonl", "all.parquet"])
def test_an_import_keeps_it_latest_only(brain, path, tmp_path, name):
    brain.add(id="a")
    beat(brain, 1)
    brain.export(tmp_path / name)
    with bl.open("memory://") as copy:
        copy.import_(tmp_path / name)
        copy.add(id="later")
        assert [copy.get(name).retention for name in "aw"] == ["history", "latest-only"]
        assert (found(copy.as_of(1)), len(copy.history("w"))) == (["a"], 0)
    if name.endswith("jsonl"):
        edited = tmp_path / "edited.jsonl"
        edited.write_text((tmp_path / name).read_text().replace("latest-only", "dropped"))
        with refused(brain, bl.ValidationRefusedError, "retention"):
            brain.import_(edited)


def test_a_snapshot_has_the_present_and_none_of_what_has_ended(brain, locate):
    for n in ("spent" * 5, "live"):
        beat(brain, n)
    copy = locate("disk")
    copy.back_up(brain)
    assert contents(copy.open()) == {"w": {"n": "live"}}
    assert b"spent" not in b"".join(copy.contents().values())


def test_bad_retentions_are_refused(brain):
    brain.add_many([{"id": "a"}, {"id": "b"}])
    with refused(brain, bl.ValidationRefusedError, "latest-only"):
        brain.add(retention="latest")
    with refused(brain, bl.BadQueryParameterError, "relation"):
        brain.relate_many([{"from_id": "a", "to_id": "b", **WORKING}])


def test_compaction_takes_back_segments_vectors_and_log(open_brain, home):
    brain, random = open_brain(grace=0), np.random.default_rng(0)
    brain.add_many([{"id": f"a{n}", "vector": random.random(512)} for n in range(50)])
    secrets = [random.bytes(12).hex() for _ in range(12)]
    for n, secret in enumerate(secrets):
        beat(brain, secret, vector=random.random(512))
        if n % 5 == 4:
            brain.checkpoint()
    brain.compact()
    brain.cleanup()
    brain.close()
    brain = open_brain(grace=0)
    brain.cleanup()
    stored = b"".join(home.contents().values())
    assert [secret for secret in secrets[:-1] if secret.encode() in stored] == []
    assert sum(home.sizes("vectors/").values()) < 53 * (5 * 512 + 24) + 4000
    assert len(brain.find(vector=random.random(512), limit=100)) == 51
    brain.verify()
    assert brain.health().healthy


def test_default_upkeep_keeps_the_size_level(open_brain, home, path):
    random, size = np.random.default_rng(0), 0
    for _ in range(7):
        with open_brain(grace=0) as brain:
            for _ in range(3):
                items = [
                    {"id": f"w{n}", "data": random.bytes(500).hex(), "vector": random.random(256)}
                    for n in range(100)
                ]
                brain.add_many([item | WORKING | {"if_exists": "merge"} for item in items])
        size = size or sum(home.sizes().values())
    assert sum(home.sizes().values()) < 2 * size


@pytest.mark.parametrize("seed", range(2))
def test_every_generation_matches_a_model_whatever_upkeep_has_run(open_brain, path, seed):
    brain, random = open_brain(), Random(seed)
    brain.define_aggregate("all", metrics=METRICS)
    states, views = [{}], []

    def check(reader, state, *, present):
        seen = {name: n for name, (n, working) in state.items() if present or not working}
        assert contents(reader) == {name: {"n": n} for name, n in seen.items()}
        expected = [(len(seen), sum(seen.values()) if seen else None)]
        assert rows(reader.query_aggregate("all")) == expected

    for n in range(1, 70):
        name, state = random.choice("abc"), dict(states[-1])
        if name in state and random.random() < 0.15:
            brain.remove(name)
            del state[name]
        else:
            state[name] = (n, random.random() < 0.75)
            retention = "latest-only" if state[name][1] else "history"
            brain.add(id=name, metadata={"n": n}, if_exists="merge", retention=retention)
        states.append(state)
        check(brain, state, present=True)
        if random.random() < 0.1:
            views = [*views[-2:], brain.now()]
        random.choice([brain.checkpoint] * 3 + [brain.compact] + [brain.flush] * 12)()
    for _ in before_and_after_upkeep(brain):
        for view in views:
            check(view, states[view.generation], present=True)
        for generation, state in enumerate(states[:-1]):
            check(brain.as_of(generation), state, present=False)
            other = random.randrange(len(states))
            pairs = {name: (state.get(name), states[other].get(name)) for name in "abc"}
            differ = [
                name
                for name, pair in pairs.items()
                if pair[0] != pair[1] and not any(side and side[1] for side in pair)
            ]
            assert sorted(sum(lists(brain.diff(generation, other).entities), [])) == differ  # noqa: RUF017
