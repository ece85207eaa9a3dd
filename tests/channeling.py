"""What the tests of channels share."""

from contextlib import contextmanager

import pytest

from brainlake.channels import CynapseError

EXITS = {"usage": 2, "timeout": 3, "ambiguous_address": 4, "unknown_address": 5}
NOW = "2026-01-01T00:00:00.000Z"
GH = {"store": "gh", "nativeId": "R_kgDOPfmJ6A"}


@contextmanager
def fails(store, code="failure", match=""):
    """Expect a refusal with a code and a next step, which writes nothing."""
    before = store._brain.generation()
    with pytest.raises(CynapseError) as caught:
        yield caught
    error = caught.value
    assert (error.code, error.exit_code) == (code, EXITS.get(code, 1)), error
    assert error.help
    assert match in str(error)
    assert store._brain.generation() == before


def spec(handle, **more):
    return {"handle": handle, "type": "topic", "title": "T", "author": "ada"} | more


def create(store, handle="auth", **more):
    return store.create_channel(spec(handle, **more))


def inbox(store, handle="inbox", owner="ada"):
    return store.register_address(spec(handle, owner=owner))


def say(store, ref="auth", author="ada", type="note", **more):
    return store.append(ref, {"author": author, "type": type} | more)


def seqs(entries):
    return [entry["seq"] for entry in entries]


def logged(entry):
    return entry["type"].removeprefix("cynapse."), entry["author"], entry["data"]


def log(store, ref="auth", after=0):
    return [logged(entry) for entry in store.entries(ref, {"afterSeq": after})]
