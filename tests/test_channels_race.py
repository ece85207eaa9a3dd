"""Channels under writers that race, and that are killed."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from itertools import count

import pytest

import brainlake as bl
from brainlake.channels import CynapseError, open_store
from channeling import create, say, seqs
from support import WAIT, in_threads

WRITER = """
import itertools, os, sys
from brainlake.channels import open_store

path, me, receipts = sys.argv[1:]
print(flush=True)
sys.stdin.readline()
with open_store(path) as store, open(receipts, "a", buffering=1) as told:
    about = {"type": "t", "title": "T", "author": me}
    store.create_channel({"handle": "race", "key": "race", **about})
    store.create_channel({"handle": me, **about})
    store.append_unless("race", {"author": me, "type": "claim"}, {"types": ["claim"]})
    for number in itertools.count():
        ref = me if number % 5 == 4 else "race"
        entry = store.append(ref, {"author": me, "type": "note", "body": str(number)})
        told.write(f"{entry['id']} {ref}#{entry['seq']}\\n")
        if os.path.exists(path + ".stop"):
            break
"""


def test_eight_processes_race_on_one_channel_and_some_are_killed(path, tmp_path):
    names = [f"w{number}" for number in range(8)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, path, name, tmp_path / name], **pipes)
        for name in names
    }
    seen, token, deadline = {}, None, time.monotonic() + WAIT

    def poll():
        nonlocal token
        changes = store.changes(token)
        token = changes["token"]
        for change in changes["channels"]:
            had = seen.setdefault(change["handle"], [])
            new = change["lastSeq"] - len(had)
            assert new > 0
            had += store.entries(change["channelId"], {"afterSeq": len(had), "limit": new})

    def poll_until_each_has(notes, among):
        while min(Counter(it["author"] for it in seen.get("race", []))[w] for w in among) < notes:
            assert time.monotonic() < deadline
            assert all(writers[name].poll() is None for name in among)
            poll()
            time.sleep(0.01)

    try:
        for writer in writers.values():
            writer.stdout.readline()
        for writer in writers.values():
            writer.stdin.close()
        with open_store(path) as store:
            for killed in range(4):
                poll_until_each_has(4 + 3 * killed, names[killed:])
                writers[names[killed]].kill()
            poll_until_each_has(20, names[4:])
            (tmp_path / "brain.stop").touch()
            exits = [writer.wait(WAIT) for writer in writers.values()]
            assert exits == [-signal.SIGKILL] * 4 + [0] * 4
            poll()
    finally:
        for writer in writers.values():
            writer.kill()
            writer.wait()
            writer.stdout.close()

    with open_store(path) as store:
        assert seen == {it["handle"]: store.entries(it["id"]) for it in store.list_channels()}
        assert all(seqs(entries) == list(range(1, len(entries) + 1)) for entries in seen.values())
        types = Counter(entry["type"] for entry in seen["race"])
        assert (types["cynapse.channel.created"], types["claim"]) == (1, 1)
        for name in names:
            receipts = [line.split() for line in (tmp_path / name).read_text().splitlines()]
            assert all(store.entry(place)["id"] == id for id, place in receipts)
            notes = store.search({"authors": [name], "types": ["note"]})
            assert sorted(int(note["body"]) for note in notes) == list(range(len(notes)))
            assert len(notes) - len(receipts) in (0, 1)
            others = sum(entry["author"] != name for entry in seen["race"])
            assert store.get_channel("race", name)["stats"]["unread"] == others


def test_handles_that_race_agree_on_one_outcome(open_brain):
    stores = [open_brain().channels for _ in range(3)]

    def work(number):
        store, me = stores[number], f"w{number}"
        channel = create(store, key="k", author=me)
        claim = store.append_unless("auth", {"author": me, "type": "claim"}, {"types": ["claim"]})
        store.mark_read("auth", "reader", say(store, author=me)["seq"])
        return channel["id"], claim["appended"]

    ids, won = zip(*in_threads(work, 3), strict=True)
    assert (len(set(ids)), sum(won), seqs(stores[0].entries("auth"))) == (1, 1, [1, 2, 3, 4, 5])
    assert stores[0].mark_read("auth", "reader", 0)["cursor"] == 5


def test_a_write_that_always_loses_is_busy_after_ten_seconds(path):
    calls = count()

    def clock():
        # A try reads the clock in its check, and again when it has the writers' lock.
        if next(calls) % 2 == 0:
            say(rival, author="rival")
        return 0

    with open_store(path) as rival, open_store(path, clock) as store:
        create(rival)
        with pytest.raises(CynapseError) as caught:
            say(store, author="loser")
        assert (caught.value.code, caught.value.exit_code) == ("busy", 1)
        assert bl.is_retryable(caught.value)
        assert store.search({"authors": ["loser"]}) == []


def test_a_forked_child_mints_other_ids_than_its_parent():
    bl.channels.uuidv7(5)
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        os.write(write, bl.channels.uuidv7(5).encode())
        os._exit(0)
    os.close(write)
    with open(read) as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert bl.channels.is_uuid(theirs)
    assert theirs != bl.channels.uuidv7(5)
