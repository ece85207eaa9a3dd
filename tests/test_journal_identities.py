"""The journal's identities."""

import copy
import json
import pickle
from itertools import combinations
from uuid import UUID

import pytest

import brainlake as bl
from brainlake.journal import (
    ActorContext,
    CommandId,
    CorrelationId,
    NeuronId,
    OwnerId,
    PrincipalId,
    SynapseId,
    grain_type_of,
)

HYPHENS = "0F8FAD5B-D9CB-469F-A165-70867728950E"
HEX = "0f8fad5bd9cb469fa16570867728950e"
UUIDS = [PrincipalId, CommandId, CorrelationId, SynapseId]
BAD_PARTS = ["", " ", "a b", "a/b", "a\tb", "a\n", "a\N{NO-BREAK SPACE}b", None, 7]


def assert_invalid(make, *arguments):
    with pytest.raises(bl.JournalError) as caught:
        make(*arguments)
    assert caught.value.code == "invalid_identity"
    assert caught.value.help


@pytest.mark.parametrize("kind", UUIDS)
def test_a_uuid_parses_either_way_and_prints_as_hex(kind):
    assert {str(kind(given)) for given in (HYPHENS, HEX, UUID(HEX))} == {HEX}
    assert kind.parse(HYPHENS) == kind(HEX) == HEX
    assert kind(HEX).value == UUID(HEX)


@pytest.mark.parametrize("kind", UUIDS)
def test_a_nil_or_malformed_uuid_is_invalid(kind):
    for bad in ["0" * 32, UUID(int=0), "", "dev", HEX[1:], f"{{{HYPHENS}}}", f" {HEX}", None, 7]:
        assert_invalid(kind, bad)


@pytest.mark.parametrize("kind", UUIDS)
def test_new_ids_differ(kind):
    made = {kind.new() for _ in range(100)}
    assert len(made) == 100
    assert all(type(each) is kind and kind(str(each)) == each for each in made)


def test_the_types_are_distinct():
    for one, other in combinations([*UUIDS, OwnerId], 2):
        assert one(HEX) != other(HEX)
        assert_invalid(other, one(HEX))
        assert_invalid(one, other(HEX))


@pytest.mark.parametrize("bad", BAD_PARTS)
def test_a_part_is_not_empty_and_has_no_slash_or_whitespace(bad):
    assert_invalid(OwnerId, bad)
    assert_invalid(NeuronId, bad, "dev", "x")
    assert_invalid(NeuronId, "chat", bad, "x")
    assert_invalid(NeuronId, "chat", "dev", bad)


def test_only_a_neurons_type_is_lowercased():
    neuron = NeuronId("Chat", OwnerId("Dev:1"), "Main:é")
    assert (neuron.type, neuron.owner, neuron.name) == ("chat", OwnerId("Dev:1"), "Main:é")
    assert (str(neuron), neuron.grain_key) == ("chat:Dev:1/Main:é", "Dev:1/Main:é")
    assert NeuronId.parse("CHAT:Dev:1/Main:é") == neuron != NeuronId("chat", "dev:1", "Main:é")
    assert_invalid(NeuronId, "a:b", "dev", "x")


@pytest.mark.parametrize(
    "bad",
    ["", "chat", "chat:dev", "dev/x", ":dev/x", "c:/x", "c:dev/", "c:d/x/y", "c:d/" + "x" * 900],
)
def test_a_malformed_neuron_is_invalid(bad):
    assert_invalid(NeuronId.parse, bad)


def test_a_principals_neuron_has_its_id_before_the_trimmed_local_name():
    assert NeuronId.for_principal("Chat", "dev", HYPHENS, " main ") == f"chat:dev/{HEX}.main"
    for bad in ["", "  ", "a b", "a/b"]:
        assert_invalid(NeuronId.for_principal, "chat", "dev", HEX, bad)
    assert_invalid(NeuronId.for_principal, "chat", "dev", OwnerId(HEX), "main")


def test_an_actor_has_a_principal_and_a_username():
    assert ActorContext(UUID(HEX), "ada") == {"principalId": HEX, "username": "ada"}
    for bad in [(HEX, ""), (HEX, " \t"), (HEX, None), ("dev", "ada")]:
        assert_invalid(ActorContext, *bad)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("IChat", True), "chat"),
        (("IChat", False), "ichat"),
        (("Inbox", True), "inbox"),
        (("I", True), "i"),
        (("ChatGrain",), "chat"),
        (("Grain",), "grain"),
        (("IChatGrain", True), "chatgrain"),
        (("InboxGrain", True), "inbox"),
        (("IChat", True, "Ui.Chat"), "ui.chat"),
    ],
)
def test_a_grain_type_is_declared_or_derived(arguments, expected):
    assert grain_type_of(*arguments) == expected


def test_a_grain_type_must_be_a_neurons_type():
    for bad in [("",), ("a b",), ("Chat", False, ""), ("Chat", False, "a:b")]:
        assert_invalid(grain_type_of, *bad)


def test_identities_can_be_pickled_copied_and_written_as_json():
    for made in [OwnerId("dev"), SynapseId(HEX), NeuronId("a", "b", "c"), ActorContext(HEX, "ada")]:
        for twin in (pickle.loads(pickle.dumps(made)), copy.deepcopy(made)):
            assert (type(twin), twin, repr(twin)) == (type(made), made, repr(made))
        assert json.loads(json.dumps(made)) == made
