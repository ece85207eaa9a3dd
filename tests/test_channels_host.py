"""Channels over HTTP."""

import pytest

import brainlake as bl
from channeling import spec
from hosting import serving


@pytest.fixture
def host(tmp_path):
    with serving("host", "--brains", tmp_path, "--embedder", "none") as host:
        yield host


def test_the_doors_give_what_the_methods_do_and_refuse_with_their_codes(host, tmp_path):
    def call(door, **given):
        return host.call(f"team/channels.{door}", given)

    call("createChannel", input=spec("auth", key="k"))
    call("addContext", ref="auth", contextRef="gh:a/b", author="ada")
    sent = call("append", ref="auth", input={"author": "bob", "type": "t", "data": {"a_b": 1}})
    assert sent["data"] == {"a_b": 1}
    with bl.open(tmp_path / "team") as brain:
        store = brain.channels
        assert (
            call("entries", ref="auth", query={"afterSeq": 2}) == [sent] == [store.entry("auth#3")]
        )
        assert call("getChannel", **{"ref": "auth", "as": "bob"}) == store.get_channel(
            "auth", "bob"
        )
        assert call("changes") == store.changes()
    assert call("getChannel", ref="nothing") is None
    for door, given, status, code in [
        ("brief", {"ref": "nothing"}, 404, "not_found"),
        ("createChannel", {"input": spec("other", key="k")}, 409, "id_conflict"),
        ("changes", {"since": ""}, 400, "invalid_token"),
    ]:
        reply = host.ask(f"team/channels.{door}", given)
        assert (reply.refusal, reply.json["error"]["code"]) == ((status, "CynapseError"), code)
