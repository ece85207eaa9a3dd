"""The accords profile."""

import pickle
from contextlib import contextmanager
from itertools import product

import pytest

import brainlake as bl
from support import day, in_threads, refused

MOVES = {
    "decision": {"PROPOSED": ["DECIDED", "WITHDRAWN"], "DECIDED": ["SUPERSEDED"]},
    "action": {
        "OPEN": ["STARTED", "BLOCKED", "DONE", "CANCELLED"],
        "STARTED": ["BLOCKED", "DONE", "CANCELLED"],
        "BLOCKED": ["STARTED", "CANCELLED"],
    },
    "mandate": {"ACTIVE": ["SUSPENDED", "REVOKED"], "SUSPENDED": ["ACTIVE", "REVOKED"]},
}
STATUSES = sorted({to for moves in MOVES.values() for m in moves.items() for to in (m[0], *m[1])})


def no_model(texts):
    raise AssertionError(texts)


@pytest.fixture
def brain(clock):
    with bl.open("memory://", embedder=no_model, clock=clock) as brain:
        brain.declare_profile("accords")
        brain.accords.open("ada", "Pick a database", ["bob", "cy"], id="t")
        yield brain


@pytest.fixture
def accords(brain):
    return brain.accords


@contextmanager
def refusal(brain, error, **facts):
    with refused(brain, error) as caught:
        yield
    twin = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(twin, bl.AccordError)
    assert {name: getattr(twin, name) for name in facts} == facts


def resolve(accords):
    accords.clear("bob", "t")
    accords.clear("cy", "t")
    return accords.resolve("ada", "t", "brainlake")


def names(found):
    return [accord["id"] for accord in found]


def test_there_are_thirteen_doors(accords):
    assert len([name for name in dir(accords) if not name.startswith("_")]) == 13


def test_a_thread_is_talked_through_cleared_and_resolved(brain, accords, clock):
    clock.advance(seconds=1)
    accords.post("ada", "t", "Which?", kind="ask", scope="bob", recommendation="Ours", via="chat")
    accords.post("bob", "t", "Ours")
    resolved = resolve(accords)
    read = accords.get("t")
    timeline = read.pop("timeline")
    assert resolved == read
    assert (read["status"], read["resolution"], read["generation"]) == ("RESOLVED", "brainlake", 6)
    assert (read["owners"], read["parties"]) == (["ada"], ["ada", "bob", "cy"])
    assert [event["kind"] for event in timeline] == [
        "file",
        "ask",
        "note",
        "clear",
        "clear",
        "resolve",
    ]
    asked = {"text": "Which?", "scope": ["bob"], "recommendation": "Ours", "via": "chat"}
    assert (
        timeline[1]
        == {"number": 2, "kind": "ask", "actor": "ada", "at": "2026-01-01T00:00:01Z"} | asked
    )
    then = brain.as_of(2).accords.get("t")
    assert (then["status"], then["timeline"]) == ("OPEN", timeline[:2])


def test_a_resolved_thread_is_frozen(brain, accords):
    resolve(accords)
    for call in [
        lambda: accords.post("bob", "t", "One more thing"),
        lambda: accords.clear("bob", "t"),
        lambda: accords.invite("bob", "t", "dee"),
    ]:
        with refusal(brain, bl.ThreadResolvedError, id="t"):
            call()
    for reason in (None, " "):
        with refusal(brain, bl.ReasonRequiredError, id="t", status="OPEN"):
            accords.post("bob", "t", "Again", reopen=True, reason=reason)
    with refused(brain, bl.BadQueryParameterError, "reopen"):
        accords.transition("ada", "t", "OPEN", reason="Why not")


def test_a_round_reopens_a_thread_in_its_own_transaction(brain, accords):
    before = resolve(accords)["generation"]
    with refusal(brain, bl.AskUnaddressedError):
        accords.post("bob", "t", "?", kind="ask", recommendation="x", reopen=True, reason="Slow")
    thread = accords.post("bob", "t", "It is slow", reopen=True, reason="New figures")
    assert (thread["status"], thread["resolution"], thread["cleared"]) == ("OPEN", None, [])
    assert brain.generation() == thread["generation"] == before + 1
    reopened, note = accords.get("t")["timeline"][-2:]
    assert (reopened["kind"], reopened["actor"], reopened["reason"]) == (
        "reopen",
        "bob",
        "New figures",
    )
    assert note["text"] == "It is slow"
    with refusal(brain, bl.IllegalTransitionError, status="OPEN", legal=["RESOLVED"]):
        accords.post("bob", "t", "Again", reopen=True, reason="More")


def test_missed_rounds_are_carried_by_the_refusal(brain, accords):
    read = accords.post("bob", "t", "Seen")["generation"]
    accords.post("ada", "t", "Her own")
    accords.clear("cy", "t")
    brain.add()
    accords.post("ada", "t", "Nothing was missed", generation=read)
    accords.post("bob", "t", "First")
    now = accords.post("cy", "t", "Second")["generation"]
    missed = accords.get("t")["timeline"][-2:]
    for call in [
        lambda: accords.post("ada", "t", "Late", generation=read),
        lambda: accords.clear("ada", "t", generation=read),
        lambda: accords.resolve("ada", "t", "Done", generation=read),
    ]:
        with refusal(brain, bl.RoundsMovedError, id="t", missed=missed, generation=now):
            call()
    accords.post("ada", "t", "Caught up", generation=now)
    with refused(brain, bl.BadQueryParameterError):
        accords.post("ada", "t", "Ahead", generation=99)


def test_of_rounds_that_race_from_one_generation_one_lands(accords):
    read = accords.get("t")["generation"]

    def post(n):
        try:
            return accords.post(["ada", "bob", "cy"][n], "t", "Mine", generation=read)["events"]
        except bl.RoundsMovedError as error:
            return len(error.missed)

    assert sorted(in_threads(post, 3)) == [1, 1, 2]


def test_consent_must_be_whole_and_newer_than_the_last_round(brain, accords):
    with refusal(brain, bl.ConsentIncompleteError, id="t", outstanding=["bob", "cy"]):
        accords.resolve("ada", "t", "Done")
    assert accords.clear("bob", "t") == accords.clear("bob", "t")
    assert accords.invite("bob", "t", ["dee", "ada"]) == accords.invite("bob", "t", "dee")
    with refusal(brain, bl.ConsentIncompleteError, outstanding=["cy", "dee"]):
        accords.resolve("ada", "t", "Done")
    accords.post("dee", "t", "Wait")
    with refusal(brain, bl.ConsentIncompleteError, outstanding=["bob", "cy", "dee"]):
        accords.resolve("ada", "t", "Done")


def test_only_an_owner_settles_an_accord(brain, accords):
    accords.propose("ada", "Ship?", ["bob", "cy"], "Yes", id="d")
    accords.assign("ada", "Ship", "bob", id="a")
    accords.mandate("ada", "Test first", "bob", id="m")
    for call, owners in [
        (lambda: accords.resolve("bob", "t", "Done"), ["ada"]),
        (lambda: accords.decide("ada", "d", "Yes"), ["bob", "cy"]),
        (lambda: accords.transition("bob", "d", "WITHDRAWN", reason="No"), ["ada"]),
        (lambda: accords.transition("ada", "a", "DONE"), ["bob"]),
        (lambda: accords.transition("cy", "a", "CANCELLED", reason="No"), ["bob", "ada"]),
        (lambda: accords.transition("bob", "m", "REVOKED", reason="No"), ["ada"]),
    ]:
        with refusal(brain, bl.NotMyResolveError, owners=owners):
            call()
    decided = accords.decide("cy", "d", "Not yet", reason="A test fails", via="phone")
    assert (decided["status"], decided["resolution"]) == ("DECIDED", "Not yet")
    last = accords.get("d")["timeline"][-1]
    assert (last["reason"], last["via"]) == ("A test fails", "phone")


def test_only_a_party_takes_part(brain, accords):
    for call in [
        lambda: accords.post("dee", "t", "Hello"),
        lambda: accords.clear("dee", "t"),
        lambda: accords.invite("dee", "t", "dee"),
    ]:
        with refusal(brain, bl.NotAPartyError, actor="dee", parties=["ada", "bob", "cy"]):
            call()


@pytest.mark.parametrize("named", [[], ["dee"], ["bob", "dee"], ["ada"]])
def test_an_ask_names_other_parties(brain, accords, named):
    with refusal(brain, bl.AskUnaddressedError, named=named, parties=["ada", "bob", "cy"]):
        accords.post("ada", "t", "Which?", kind="ask", scope=named, recommendation="Ours")


@pytest.mark.parametrize("blank", [None, " "])
def test_a_decision_and_an_ask_need_a_recommendation(brain, accords, blank):
    with refusal(brain, bl.RecommendationError, field="recommendation"):
        accords.propose("ada", "Ship?", "bob", blank)
    with refusal(brain, bl.RecommendationError, field="recommendation"):
        accords.post("ada", "t", "Which?", kind="ask", scope="bob", recommendation=blank)


@pytest.mark.parametrize("kind", MOVES)
def test_only_the_legal_moves_are_made(brain, accords, kind):
    def move(id, status):
        if status == "DECIDED":
            return accords.decide("ada", id, "Yes")
        return accords.transition("ada", id, status, reason="Because")

    def filed_as(status):
        door = {"decision": accords.propose, "action": accords.assign, "mandate": accords.mandate}
        made = door[kind]("ada", "A matter", "ada", *["Yes"] * (kind == "decision"))
        for step in ["DECIDED"] * (status == "SUPERSEDED") + [status] * (status != made["status"]):
            move(made["id"], step)
        return made["id"]

    moves = MOVES[kind]
    for status, to in product({*moves, *(to for each in moves.values() for to in each)}, STATUSES):
        id, legal = filed_as(status), moves.get(status, [])
        if to in legal:
            assert move(id, to)["status"] == accords.get(id)["timeline"][-1]["status"] == to
        else:
            with refusal(
                brain, bl.IllegalTransitionError, status=status, requested=to, legal=legal
            ):
                move(id, to)


def test_setting_something_aside_needs_a_reason(brain, accords):
    accords.assign("ada", "Ship", "bob", id="a")
    with refusal(brain, bl.ReasonRequiredError, id="a", status="BLOCKED"):
        accords.transition("bob", "a", "BLOCKED")
    assert accords.transition("bob", "a", "DONE")["status"] == "DONE"


def test_transition_is_no_way_around_consent(brain, accords):
    accords.propose("ada", "Ship?", "ada", "Yes", id="d")
    with refused(brain, bl.BadQueryParameterError, "use resolve"):
        accords.transition("ada", "t", "RESOLVED")
    with refused(brain, bl.BadQueryParameterError, "use decide"):
        accords.transition("ada", "d", "DECIDED")


def test_related_entities_are_linked_and_a_schedule_is_an_instant(brain, accords):
    action = accords.assign("ada", "Migrate", "bob", schedule=day(9), related=["t", "t"])
    assert (action["schedule"], action["related"]) == ("2025-03-09T00:00:00Z", ["t"])
    assert brain.neighbors("t") == [action["id"]]
    assert names(accords.find(where={"schedule": {"lt": day(10)}})) == [action["id"]]


def test_accords_are_found_by_words_kind_and_fields(brain, accords, clock):
    clock.advance(seconds=1)
    accords.assign("ada", "Migrate", "bob", body="Move to the new database", id="a")
    accords.post("bob", "t", "A round keeps the thread's words")
    brain.add(metadata={"status": "OPEN", "kind": "action"})
    assert names(accords.find()) == names(accords.find(where={"status": "OPEN"})) == ["t", "a"]
    assert names(accords.find(limit=1)) == ["t"]
    assert sorted(names(accords.find("database"))) == ["a", "t"]
    assert names(accords.find("migrate")) == names(accords.find("database", kind="action")) == ["a"]
    assert brain.as_of(0).accords.find(where={"status": "OPEN"}) == []


def test_an_inbox_has_what_waits_on_an_actor(accords, clock):
    def inboxes():
        return {actor: names(accords.inbox(actor)) for actor in ("ada", "bob", "cy")}

    accords.propose("ada", "Ship?", "bob", "Yes", id="u")
    accords.assign("bob", "Ship", "cy", id="v")
    accords.mandate("cy", "Test first", "ada", id="w")
    assert inboxes() == {"ada": ["w"], "bob": ["t", "u"], "cy": ["t", "v"]}
    assert names(accords.inbox("bob", limit=1)) == ["t"]
    accords.clear("bob", "t")
    accords.clear("cy", "t")
    accords.decide("bob", "u", "Yes")
    accords.transition("cy", "v", "DONE")
    accords.transition("cy", "w", "SUSPENDED", reason="A rush")
    assert inboxes() == {"ada": ["t"], "bob": [], "cy": []}


BAD = {
    "a blank actor": (bl.BadQueryParameterError, lambda a: a.open(" ", "x")),
    "a blank title": (bl.BadQueryParameterError, lambda a: a.open("ada", "")),
    "a blank party": (bl.BadQueryParameterError, lambda a: a.open("ada", "x", [""])),
    "no scope": (bl.BadQueryParameterError, lambda a: a.assign("ada", "x", [])),
    "a bad schedule": (
        bl.BadQueryParameterError,
        lambda a: a.assign("a", "x", "b", schedule="soon"),
    ),
    "a blank round": (bl.BadQueryParameterError, lambda a: a.post("ada", "t", " ")),
    "a stray reason": (bl.BadQueryParameterError, lambda a: a.post("ada", "t", "x", reason="y")),
    "a stray scope": (bl.BadQueryParameterError, lambda a: a.post("ada", "t", "x", scope="bob")),
    "an unknown status": (bl.BadQueryParameterError, lambda a: a.transition("ada", "t", "done")),
    "a taken id": (bl.EntityExistsError, lambda a: a.open("ada", "x", id="t")),
    "a missing relation": (bl.EntityNotFoundError, lambda a: a.open("ada", "x", related="gone")),
    "an unknown id": (bl.EntityNotFoundError, lambda a: a.post("ada", "gone", "x")),
    "another entity": (bl.EntityNotFoundError, lambda a: a.get("accord-event:t:1")),
    "a long id": (bl.LimitExceededError, lambda a: a.open("ada", "x", id="x" * 901)),
    "a crowd": (bl.LimitExceededError, lambda a: a.invite("ada", "t", [*map(str, range(998))])),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused(brain, accords, case):
    error, call = BAD[case]
    with refused(brain, error):
        call(accords)
