"""The journal, memory, sessions and accords over HTTP."""

import inspect

import pytest

import brainlake as bl
from hosting import serving
from messaging import SAID, A, B, counts

PROFILES = ["accords", "journal", "memory", "sessions"]


@pytest.fixture(scope="module")
def brains(tmp_path_factory):
    return tmp_path_factory.mktemp("brains")


@pytest.fixture(scope="module")
def host(brains):
    with serving("host", "--brains", brains, "--embedder", "none") as host:
        for name in PROFILES:
            host.call("team/declareProfile", {"name": name})
        yield host


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def test_every_method_is_a_door_with_the_same_arguments(host):
    with bl.open("memory://") as brain:
        for profile in PROFILES:
            namespace = getattr(brain, profile)
            for name in (name for name in dir(namespace) if not name.startswith("_")):
                reply = host.ask(f"team/{profile}.{camel(name)}", {"nonsense": 1})
                listed = reply.json["error"]["help"].removeprefix("give ").split(", ")
                ours = set(inspect.signature(getattr(namespace, name)).parameters) - {"handler"}
                assert set(listed) - {"asOf", "with"} == set(map(camel, ours)), name


def test_the_journal_gives_what_its_methods_do_as_of_any_generation(host, brains):
    host.call("team/journal.registerContract", {"contract": SAID})
    message = {"caller": A, "receivers": [B], "alias": "said", "fields": {"n": 1}}
    message["commandId"] = bl.journal.CommandId.new()
    sent = host.call("team/journal.send", message)
    assert host.call("team/journal.send", message) == sent
    with bl.open(brains / "team") as brain:
        before = brain.generation()
        assert host.call("team/journal.drain") == counts(1)
        assert brain.journal.get(sent["synapseId"]) == sent
        assert host.call("team/journal.read", {"neuron": B}) == brain.journal.read(B)
    assert host.call("team/journal.read", {"neuron": B, "asOf": before})["delta"] == []
    for change, status, code in [
        ({"fields": {"n": 2}}, 409, "command_conflict"),
        ({"receivers": "app:prod/b"}, 403, "forbidden"),
        ({"commandId": None, "alias": "sang"}, 404, "unknown_alias"),
        ({"commandId": None, "fields": {}}, 400, "invalid_payload"),
    ]:
        reply = host.ask("team/journal.send", message | change)
        assert (reply.refusal, reply.json["error"]["code"]) == ((status, "JournalError"), code)


def test_the_others_answer_and_refuse_by_name(host):
    turn = {"conversationId": "c", "turn": 0, "gist": "Hello", "speaker": "agent"}
    assert host.call("team/memory.turn", turn | {"measuredTokens": 1})["id"] == "turn:c:0"
    assert host.call("team/sessions.save", {"hook": "Stop"})["served"] is False
    filing = {"actor": "ada", "title": "Ship", "scope": "bob"}
    action = host.call("team/accords.assign", filing | {"schedule": "2027-03-01"})
    assert host.call("team/accords.inbox", {"actor": "bob"})[0]["schedule"] == action["schedule"]
    done = {"actor": "ada", "id": action["id"], "status": "DONE"}
    for door, given, refusal in [
        ("memory.turn", turn, (400, "TokenCounterAbsentError")),
        ("memory.turn", turn | {"turn": None}, (400, "StateRequiredError")),
        ("memory.turn", turn | {"measuredTokens": 2}, (409, "TurnAlreadyRecordedError")),
        ("memory.abstract", {"absorbs": ["x"], "text": "y"}, (404, "AbsorbedRowMissingError")),
        ("sessions.wrap", {"hook": "Bye"}, (400, "SessionHookUnknownError")),
        ("sessions.wrap", {"payload": {"a": "x" * 2**18}}, (413, "SessionPayloadTooLargeError")),
        ("accords.propose", filing, (400, "RecommendationError")),
        ("accords.transition", done, (403, "NotMyResolveError")),
    ]:
        assert host.ask(f"team/{door}", given).refusal == refusal
