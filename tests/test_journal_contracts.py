"""The contract registry, and the payloads that it checks and reads."""

from datetime import date

import pytest

import brainlake as bl
from messaging import A, B, refusal
from support import in_threads, typed

HEX = "0f8fad5bd9cb469fa16570867728950e"


def field(id, name, type="string", **more):
    return {"id": id, "name": name, "type": type, **more}


def optional(id, name, type="string", **more):
    return field(id, name, type, optional=True, **more)


TEXT, MOOD, NOTE = field(0, "text"), optional(1, "mood", default="calm"), optional(2, "note")
CHAT = {"alias": "chat", "symbol": "IChat", "grainType": "chat", "methods": ["Say", "Read"]}
CHAT |= {"fields": [TEXT, MOOD, NOTE], "retiredIds": [9]}


def fields(*listed, **more):
    return {"fields": list(listed), **more}


def plus(*added):
    return fields(TEXT, MOOD, NOTE, *added)


@pytest.fixture
def brain():
    with bl.open("memory://") as brain:
        brain.journal.register_contract(CHAT)
        yield brain


@pytest.fixture
def journal(brain):
    return brain.journal


def payload(journal, alias, given):
    sent = journal.send(A, [], alias, given)
    assert journal.get(sent["synapseId"]) == sent
    return sent["synapse"]["fields"]


VIOLATIONS = {
    "a blank alias": ({"alias": "", "symbol": None}, "invalid_contract", None),
    "a spaced alias": ({"alias": "a b", "symbol": None}, "invalid_contract", None),
    "a long alias": ({"alias": "a" * 901, "symbol": None}, "invalid_contract", None),
    "a spaced method": ({"methods": ["Say", "Read", " "]}, "invalid_contract", None),
    "a negative id": (plus(optional(-1, "x")), "invalid_contract", -1),
    "a repeated id": (plus(optional(2, "x")), "invalid_contract", 2),
    "a repeated name": (plus(optional(3, "x"), optional(4, "x")), "invalid_contract", 4),
    "an unknown type": (plus(optional(3, "x", "Chat")), "invalid_contract", 3),
    "an ill-typed default": (plus(optional(3, "x", "integer", default=1.5)), "invalid_contract", 3),
    "a bad nested default": (plus(optional(3, "x", "chat", default={})), "invalid_contract", 3),
    "a negative retired id": ({"retiredIds": [-2]}, "invalid_contract", -2),
    "an unknown key": ({"feilds": []}, "invalid_contract", None),
    "no fields": ({"fields": None}, "invalid_contract", None),
    "a malformed field": (plus({"id": "3"}), "invalid_contract", None),
    "a renamed alias": ({"alias": "chat2"}, "alias_renamed", None),
    "another grain type": ({"grainType": "room"}, "identity_changed", None),
    "no grain type": ({"grainType": None}, "identity_changed", None),
    "a dropped method": ({"methods": ["Say"]}, "alias_removed", None),
    "a moved name": (
        fields(TEXT, MOOD, optional(3, "note"), retiredIds=[2]),
        "field_id_changed",
        3,
    ),
    "another type": (fields(TEXT, MOOD, optional(2, "note", "array")), "field_id_reused", 2),
    "a retired id": (plus(optional(9, "x")) | {"retiredIds": []}, "field_id_reused", 9),
    "an id retired in use": ({"retiredIds": [2]}, "field_id_reused", 2),
    "an unretired drop": (fields(TEXT, MOOD), "field_removed", 2),
    "a required drop": (fields(MOOD, NOTE, retiredIds=[0]), "field_removed", 0),
    "a new required field": (plus(field(3, "x")), "field_required", 3),
    "optional made required": (fields(TEXT, MOOD, field(2, "note")), "field_required", 2),
    "another default": (fields(TEXT, MOOD | {"default": "x"}, NOTE), "default_changed", 1),
    "a new default": (fields(TEXT, MOOD, NOTE | {"default": "x"}), "default_changed", 2),
    "a dropped default": (fields(TEXT, optional(1, "mood"), NOTE), "default_changed", 1),
}


@pytest.mark.parametrize("case", VIOLATIONS)
def test_a_violation_is_listed_and_refused(brain, journal, case):
    change, code, field_id = VIOLATIONS[case]
    with refusal(brain, code):
        listed = journal.check_contract(CHAT | change)
        journal.register_contract(CHAT | change)
    assert listed == [{"code": code} | ({} if field_id is None else {"fieldId": field_id})]


def test_every_violation_is_listed_in_order_and_the_first_is_raised(brain, journal):
    journal.register_contract({"alias": "room", "symbol": "IRoom", "fields": []})
    changed = MOOD | {"default": "x"}, field(5, "note"), optional(9, "y"), optional(6, "z", "nope")
    broken = {"alias": "chat", "symbol": "IRoom", **fields(*changed)}
    assert [tuple(each.values()) for each in journal.check_contract(broken)] == [
        ("invalid_contract", 6),
        ("alias_renamed",),
        ("identity_changed",),
        ("alias_removed",),
        ("field_id_changed", 5),
        ("field_id_reused", 9),
        ("field_removed", 0),
        ("field_removed", 2),
        ("field_required", 5),
        ("default_changed", 1),
    ]
    with refusal(brain, "invalid_contract", "nope") as caught:
        journal.register_contract(broken)
    assert caught.value.field_id == 6


def test_the_built_in_contracts_have_their_field_ids_and_cannot_change(brain, journal):
    built_in = [each for each in journal.contracts() if each["alias"] != "chat"]
    envelope = "synapse synapseId correlationId causationId caller sequence timestamp"
    names = {"synapse-delivery": envelope, "neuron-id": "type owner name"}
    names["actor-context"] = "principalId username"
    names |= {
        f"{id}-id": "value" for id in ("owner", "principal", "command", "correlation", "synapse")
    }
    assert {c["alias"]: [(f["id"], f["name"]) for f in c["fields"]] for c in built_in} == {
        f"db.{alias}": list(enumerate(listed.split())) for alias, listed in names.items()
    }
    for contract in built_in:
        with refusal(brain, "reserved_alias"):
            assert journal.register_contract(contract) == contract
            journal.register_contract(contract | fields(*contract["fields"], optional(20, "x")))


def test_each_change_is_a_version_and_a_repeat_is_none(brain, journal):
    before = brain.generation()
    shuffled = CHAT | fields(NOTE, MOOD, TEXT | {"optional": False}, retiredIds=[])
    for repeat in (CHAT, journal.contract("chat"), shuffled | {"methods": ["Read", "Say"]}):
        assert journal.check_contract(repeat) == []
        assert journal.register_contract(repeat) == CHAT | {"version": 1}
    assert brain.generation() == before
    changes = [
        {"symbol": "IRoom"},
        {"methods": ["Say", "Read", "Leave"]},
        fields(optional(0, "words"), MOOD, NOTE, optional(3, "to", "db.neuron-id")),
        fields(optional(0, "words"), MOOD, retiredIds=[2, 3, 9]),
    ]
    versions = [CHAT | {"version": 1}]
    for change in changes:
        versions.append(versions[-1] | change | {"version": len(versions) + 1})
        assert journal.register_contract(versions[-2] | change) == versions[-1]
    assert [journal.contract("chat", version) for version in range(1, 6)] == versions
    assert journal.contracts()[0] == journal.contract("chat") == versions[-1]


def test_a_symbol_that_was_renamed_is_free(brain, journal):
    journal.register_contract(CHAT | {"symbol": "IChatV1"})
    assert journal.register_contract(CHAT | {"alias": "chat.v2"})["version"] == 1
    with refusal(brain, "alias_renamed"):
        journal.register_contract(CHAT | {"alias": "chat.v3", "symbol": "IChatV1"})


def test_threads_that_register_one_change_make_one_version(journal):
    change = CHAT | plus(optional(3, "x"))
    assert in_threads(lambda _: journal.register_contract(change)["version"]) == [2] * 4


def test_an_alias_is_exact(brain, journal):
    for alias in ("Chat", " chat", "x" * 5000, None):
        with refusal(brain, "unknown_alias"):
            journal.send(A, [B], alias, {"text": "hi"})
        with refusal(brain, "unknown_alias"):
            journal.contract(alias)
    for version in (0, 2):
        with refusal(brain, "not_found"):
            journal.contract("chat", version)
    assert journal.register_contract({"alias": "Chat", "fields": []})["version"] == 1


@pytest.mark.parametrize(
    "bad",
    [{}, {"text": None}, {"text": "", "txet": ""}, {"text": "", "x": None}, {"text": 1}, [], None],
)
def test_a_missing_unknown_or_ill_typed_field_is_invalid(brain, journal, bad):
    with refusal(brain, "invalid_payload"):
        journal.send(A, [B], "chat", bad)


ACTOR = {"principalId": HEX, "username": "ada"}
TYPES = {
    "string": (["", "é"], [1, date(2026, 1, 1)]),
    "integer": ([0, -(2**63)], [1.0, True, "1"]),
    "number": ([1, 1.0], [True, "1", float("inf"), float("nan")]),
    "boolean": ([False], [0, "true"]),
    "array": ([[], [1, None, {"a": [2.0]}]], [{}, "ab"]),
    "object": ([{}, {"0": {"$date": 1}, "a.b": None, "system.id": 1}], [[], "{}"]),
    "chat": ([{"text": "", "mood": "x", "note": "y"}], [{}, "chat", {"text": "", "x": 1}]),
    "db.neuron-id": ([A], ["a", {"type": "a", "owner": "b", "name": "c"}]),
    "db.owner-id": (["dev"], ["a b"]),
    "db.synapse-id": ([HEX], ["0" * 32, {"value": HEX}]),
    "db.actor-context": ([ACTOR], [ACTOR | {"username": ""}]),
}


@pytest.mark.parametrize("type", TYPES)
def test_a_type_takes_its_own_values_and_gives_them_back(brain, journal, type):
    journal.register_contract({"alias": "one", "fields": [field(7, "v", type)]})
    good, bad = TYPES[type]
    for value in good:
        read = payload(journal, "one", {"v": value})["v"]
        assert typed(read) == typed(value)
    for value in bad:
        with refusal(brain, "invalid_payload", '"v"'):
            journal.send(A, [], "one", {"v": value})


def test_a_delivery_can_be_a_payload(journal):
    sent = journal.send(A, [], "chat", {"text": "hi"})
    assert payload(journal, "db.synapse-delivery", sent) == sent


def test_payloads_are_read_with_the_newest_names_and_defaults(brain, journal):
    quote = [field(0, "of", "chat"), optional(1, "reply", "chat", default={"text": "ok"})]
    journal.register_contract({"alias": "quote", "fields": quote})
    assert payload(journal, "chat", {"text": "a"}) == {"text": "a", "mood": "calm", "note": None}
    sent = journal.send(A, [B], "quote", {"of": {"text": "b", "note": "n"}})
    journal.drain()
    then = brain.now()
    newer = fields(field(0, "words"), MOOD, optional(3, "loud", "boolean", default=False))
    journal.register_contract(CHAT | newer | {"retiredIds": [2]})
    expected = {"of": {"words": "b", "mood": "calm", "loud": False}, "reply": {"words": "ok"}}
    assert journal.read(B)["delta"][0]["delivery"]["synapse"]["fields"] == expected
    assert then.journal.get(sent["synapseId"]) == sent
    assert journal.register_contract(journal.contract("quote"))["version"] == 1
    assert brain.get(f"journal:outgoing:{A}/2").metadata["payload"] == {"0": {"0": "b", "2": "n"}}


def test_a_contract_may_hold_itself(journal):
    reply = optional(3, "reply", "chat", default={"text": "ok"})
    stored = journal.register_contract(CHAT | fields(field(0, "words"), MOOD, NOTE, reply))
    assert stored == journal.contract("chat")
    assert payload(journal, "chat", {"words": "a"})["reply"] == {"words": "ok"}
    deep = {"words": "a"}
    for _ in range(70):
        deep = {"words": "a", "reply": deep}
    with pytest.raises(bl.LimitExceededError):
        journal.send(A, [], "chat", deep)
