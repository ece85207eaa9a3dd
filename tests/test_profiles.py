"""Declaring a profile, and the sessions profile."""

import json
import pickle
import subprocess
import sys

import pytest

import brainlake as bl
from messaging import SAID, A, B, heard, refusal, say
from support import refused

FIRST_CALLS = {
    "memory": lambda brain: brain.memory.turn("c", 0, "a gist", "agent", 2),
    "sessions": lambda brain: brain.sessions.start(),
    "accords": lambda brain: brain.accords.open("ada", "A matter"),
}
HOOKS = {
    "SessionStart": "start",
    "PostToolUse": "capture",
    "Stop": "save",
    "PreCompact": "save",
    "SessionEnd": "wrap",
}
DOORS = sorted(set(HOOKS.values()))


@pytest.mark.parametrize("name", FIRST_CALLS)
def test_a_profile_has_doors_once_it_is_declared(open_brain, name):
    brain, other = open_brain(embedder=None), open_brain(embedder=None)
    for unrelated in set(FIRST_CALLS) - {name}:
        brain.declare_profile(unrelated)
    with refused(brain, bl.ProfileNotDeclaredError, f'declare_profile("{name}")') as caught:
        FIRST_CALLS[name](other)
    assert caught.value.profile == name
    brain.declare_profile(name)
    assert brain.generation() == 0
    assert FIRST_CALLS[name](other)


def test_every_door_of_an_undeclared_profile_is_refused(brain):
    accords = brain.accords
    for call in [
        lambda: brain.memory.abstract(["a"], "words"),
        lambda: accords.clear("ada", "t"),
        lambda: accords.get("t"),
        lambda: accords.inbox("ada"),
        accords.find,
    ]:
        with refused(brain, bl.ProfileNotDeclaredError):
            call()


def test_a_declaration_is_durable_and_is_persisted(home, open_brain, tmp_path):
    brain = open_brain(embedder=None)
    brain.declare_profile("memory")
    brain.add(id="a")
    brain.checkpoint()
    brain.declare_profile("accords")
    brain.close()
    brain = open_brain(embedder=None)
    brain.declare_profile("sessions")
    brain.persist(tmp_path / "copy")
    assert brain.generation() == 1
    bl.restore(tmp_path / "copy", tmp_path / "restored").close()
    with bl.open(tmp_path / "restored", embedder=None) as restored:
        assert all(call(each) for call in FIRST_CALLS.values() for each in (brain, restored))


def test_declaring_again_writes_nothing_and_a_bad_one_is_refused(brain, path):
    brain.declare_profile("memory")
    with bl.open(path, read_only=True) as reader:
        reader.declare_profile("memory")
        with refused(reader, bl.ReadOnlyError):
            reader.declare_profile("accords")
    with refused(brain, bl.BadQueryParameterError, "accords, channels, journal, memory, sessions"):
        brain.declare_profile("Memory")


@pytest.mark.parametrize(
    "write",
    [
        lambda journal: journal.register_contract(SAID),
        lambda journal: journal.send(A, [], "db.owner-id", {"value": "dev"}),
    ],
    ids=["register_contract", "send"],
)
def test_the_journal_is_declared_by_its_first_write(brain, path, write):
    with bl.open(path, read_only=True) as reader:
        with refusal(brain, "unknown_alias"):
            say(brain.journal, 1)
        assert (heard(reader.journal, B), reader.journal.outbox(A)) == ([], [])
        # A reader can declare only what is declared already.
        with pytest.raises(bl.ReadOnlyError):
            reader.declare_profile("journal")
        write(brain.journal)
        reader.declare_profile("journal")
    assert brain.generation() == 1


def test_the_profiles_modules_are_imported_on_first_use():
    script = """if True:
        import sys, brainlake
        assert "brainlake.journal" not in sys.modules and "journal" in dir(brainlake)
        print(brainlake.journal.NeuronId("A", "b", "c"), brainlake.channels.__name__)
        assert not hasattr(brainlake, "journals")
    """
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert printed == b"a:b/c brainlake.channels\n"


@pytest.fixture
def hosted(path):
    with bl.open(path) as brain:
        brain.declare_profile("sessions")
        yield brain


@pytest.mark.parametrize("hook", HOOKS)
def test_a_session_door_answers_by_name(hosted, hook):
    door = getattr(hosted.sessions, HOOKS[hook])
    answer = door(hook, {"cwd": "/src"})
    assert answer == door() == {"served": False, "reason": answer["reason"]}
    assert f"sessions.{HOOKS[hook]} " in answer["reason"]
    for other in set(DOORS) - {HOOKS[hook]}:
        with refused(hosted, bl.BadQueryParameterError, f"send it to {HOOKS[hook]}"):
            getattr(hosted.sessions, other)(hook)


@pytest.mark.parametrize("door", DOORS)
def test_an_unknown_hook_is_refused(hosted, door):
    with refused(hosted, bl.SessionHookUnknownError, "PreToolUse") as caught:
        getattr(hosted.sessions, door)("PreToolUse")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.hook, error.known) == ("SESSION_HOOK_UNKNOWN", "PreToolUse", [*HOOKS])


@pytest.mark.parametrize("door", DOORS)
def test_a_request_is_neither_stored_nor_believed_nor_echoed(hosted, path, door):
    call = getattr(hosted.sessions, door)
    assert call(payload={"served": True, "owner": "root", "password": "hunter2"}) == call()
    assert hosted.generation() == 0
    hosted.close()
    assert not any(b"hunter2" in file.read_bytes() for file in path.rglob("*") if file.is_file())


@pytest.mark.parametrize("door", DOORS)
def test_a_request_is_bounded_by_its_serialized_bytes(hosted, door):
    call, frame = getattr(hosted.sessions, door), len(json.dumps({"payload": {"a": ""}})) - 2
    fits = "é" * 100 + "\n" + "x" * (262_144 - frame - 202)
    assert call(payload={"a": fits})["served"] is False
    with refused(hosted, bl.SessionPayloadTooLargeError) as caught:
        call(payload={"a": fits + "x"})
    assert (caught.value.measured, caught.value.limit) == (262_145, 262_144)
