"""The memory profile: the laws M1 to M8."""

import pytest

import brainlake as bl
from support import ids, in_threads, refused

TURN = {"conversation_id": "c:1", "turn": 0, "gist": "Ada asked for a refund"}
TURN |= {"speaker": "person", "measured_tokens": 6}


@pytest.fixture
def brain(path):
    with bl.open(path, embedder=None) as brain:
        brain.declare_profile("memory")
        brain.add_many([{"id": "a", "metadata": {"processing": {"seen": 1}}}, {"id": "b"}])
        yield brain


def turn(brain, **change):
    return brain.memory.turn(**TURN | change)


def test_the_pair_addresses_the_turn(brain):
    assert turn(brain, asked="A refund?", done=" ") == {"id": "turn:c:1:0", "created": True}
    row = brain.get("turn:c:1:0")
    assert (row.type, row.subtype, row.data) == ("event", "conversation-turn", TURN["gist"])
    said = {"speaker": "person", "measuredTokens": 6, "asked": "A refund?"}
    assert row.metadata == {"conversationId": "c:1", "turn": 0, **said}
    for bad in (-1, 1.0, "1", True):
        with refused(brain, bl.BadQueryParameterError, "turn"):
            turn(brain, turn=bad)


@pytest.mark.parametrize(
    "lack", [{"conversation_id": None}, {"conversation_id": " "}, {"turn": None}]
)
def test_half_a_pair_names_the_record_to_read(brain, lack):
    with refused(brain, bl.StateRequiredError) as caught:
        turn(brain, **lack)
    assert caught.value.record == "turn:{conversationId}:{turn}"


def test_a_long_gist_is_refused_and_never_cut(brain):
    with refused(brain, bl.GistTooLongError) as caught:
        turn(brain, measured_tokens=513)
    assert (caught.value.measured, caught.value.budget) == (513, 512)
    long = "word " * 5000
    assert brain.get(turn(brain, gist=long, measured_tokens=512)["id"]).data == long
    with refused(brain, bl.BadQueryParameterError, "gist"):
        turn(brain, gist=" ")


def test_a_turn_happened_once(brain):
    assert sorted(in_threads(lambda _: turn(brain)["created"])) == [False, False, False, True]
    brain.memory.abstract(["turn:c:1:0"], "A refund")
    before = brain.generation()
    assert turn(brain, open="") == {"id": "turn:c:1:0", "created": False}
    assert brain.generation() == before
    for change in ({"gist": "Another"}, {"speaker": "tool"}, {"done": "Paid"}):
        with refused(
            brain, bl.TurnAlreadyRecordedError, f"its {next(iter(change))} differs"
        ) as caught:
            turn(brain, **change)
        assert (caught.value.id, caught.value.gist) == ("turn:c:1:0", TURN["gist"])


def test_the_speakers_are_four(brain):
    for n, speaker in enumerate(["person", "agent", "tool", "system"]):
        turn(brain, turn=n, speaker=speaker)
    assert ids(brain.find(where={"speaker": "tool"})) == ["turn:c:1:2"]
    for bad in ("user", "Person", None):
        with refused(brain, bl.BadQueryParameterError, "speaker"):
            turn(brain, turn=9, speaker=bad)


def test_the_counter_is_the_callers(brain):
    with refused(brain, bl.TokenCounterAbsentError):
        brain.memory.turn("c", 0, "a gist", "agent")
    with refused(brain, bl.BadQueryParameterError):
        turn(brain, measured_tokens=-1)


def test_gists_and_rollups_are_found_by_meaning(path):
    with bl.open(path, embedder=lambda texts: [[1, len(text) % 2] for text in texts]) as brain:
        brain.declare_profile("memory")
        gist = turn(brain, gist="odd")["id"]
        brain.memory.abstract([gist], "even", id="rollup")
        nearest = [brain.find(query, mode="semantic", limit=1)[0].id for query in ("x", "xx")]
        assert nearest == [gist, "rollup"]


def test_an_abstraction_writes_its_three_facts_in_one_generation(brain):
    before = brain.generation()
    made = brain.memory.abstract(["b", "a", "b"], "Both", metadata={"level": 1}, generation=before)
    assert made == {"id": made["id"], "absorbed": ["b", "a"], "generation": before + 1}
    rollup, mark = brain.get(made["id"]), {"abstractedIntoMemoryId": made["id"]}
    assert (rollup.subtype, rollup.data, rollup.metadata) == ("abstraction", "Both", {"level": 1})
    assert [brain.get(id).metadata["processing"] for id in "ab"] == [mark | {"seen": 1}, mark]
    edges = brain.related(to_id=made["id"], type="abstractedInto")
    assert (sorted(edge.from_id for edge in edges), brain.generation()) == (["a", "b"], before + 1)


def test_absorbing_again_keeps_the_first_rollup_whole(brain):
    for name in ("first", "second"):
        brain.memory.abstract(["a"], "Words", id=name)
    assert brain.get("a").metadata["processing"]["abstractedIntoMemoryId"] == "second"
    assert sorted(brain.neighbors("a")) == ["first", "second"]


def test_an_abstraction_absorbs_something(brain):
    with refused(brain, bl.AbsorbsEmptyError):
        brain.memory.abstract([], "Nothing")


def test_every_missing_id_is_named(brain):
    missing = [f"gone-{n}" for n in range(40)]
    with refused(brain, bl.AbsorbedRowMissingError) as caught:
        brain.memory.abstract(["a", *missing, "b"], "Some")
    assert caught.value.missing == missing


def test_an_abstraction_that_cannot_be_whole_writes_nothing(brain):
    brain.add(id="c", metadata={"processing": "done"})
    for error, absorbs, options in [
        (bl.ValidationRefusedError, ["a", "c"], {}),
        (bl.EntityExistsError, ["a"], {"id": "b"}),
        (bl.BadQueryParameterError, ["a"], {"text": ""}),
        (bl.BadQueryParameterError, ["a"], {"generation": 99}),
    ]:
        with refused(brain, error):
            brain.memory.abstract(absorbs, **{"text": "Some"} | options)


def test_a_commit_after_the_decision_refuses_the_abstraction(brain):
    decided = brain.generation()
    brain.remove("b")
    with refused(brain, bl.AbstractionMovedError) as caught:
        brain.memory.abstract(["a", "b"], "Both", generation=decided)
    assert (caught.value.generation, caught.value.retryable) == (decided, False)


def test_a_commit_during_the_call_is_not_retried(brain, path):
    def embed(texts):
        brain.add()
        return [[1.0] for _ in texts]

    pinned = brain.generation()
    with bl.open(path, embedder=embed) as slow, pytest.raises(bl.AbstractionMovedError) as caught:
        slow.memory.abstract(["a"], "Words", id="rollup")
    assert (caught.value.generation, brain.generation()) == (pinned, pinned + 1)
    assert brain.get("rollup") is None
