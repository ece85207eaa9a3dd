"""The host's keys, ceremonies, bounds and shutdown."""

import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pytest

import brainlake as bl
from hosting import COMMAND, SERVICE_KEY, serving
from s3_faults import answer
from support import WAIT, in_threads

ENDLESS = {"text": "select count(*) from thing a, thing b, thing c where a.n + b.n + c.n < 0"}
SCOPE = (403, "KeyScopeError")


def key_command(*arguments):
    line = [*COMMAND, "key", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True).stdout or "null")


def eventually(condition):
    deadline = time.monotonic() + WAIT
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return outcome


def finished(host, ceremony):
    def ended():
        run = host.call(f"b/ceremonies/{ceremony}", method="GET")
        return run["state"] != "running" and run

    return eventually(ended)


@pytest.fixture
def root(tmp_path):
    with bl.open(tmp_path / "brains/b") as brain:
        brain.load(pa.table({"id": range(20_000), "n": range(20_000)}), id="id", meta={"by": "x"})
    return tmp_path / "brains"


def test_the_host_never_serves_openly(root):
    with serving("host", "--brains", root, key=None) as host:
        assert host.url.startswith("http://127.0.0.1:")
        made_up = host.printed.split()[2]
        assert host.call("b/count", key=made_up) == 20_000
        for key in [None, "", made_up[:-1], made_up + "0", "bl_000000000000_0"]:
            for path, method in [
                ("b/count", "POST"),
                ("absent/nothing", "POST"),
                ("/metrics", "GET"),
                ("/openapi.json", "GET"),
            ]:
                reply = host.ask(path, key=key, method=method)
                assert reply.refusal == (401, "UnauthorizedError")
                assert reply.headers["www-authenticate"] == "Bearer"
    with serving("host", "--brains", root) as host:
        assert SERVICE_KEY not in host.printed


def test_a_key_reaches_one_brain_within_its_scope_until_revoked(root):
    with serving("host", "--brains", root) as host:
        read, write = (
            key_command("mint", "b", "--brains", root, "--scope", scope, "--label", "app")
            for scope in ("read", "write")
        )
        assert host.call("b/count", key=read["key"]) == 20_000
        assert host.call("b/add", {"id": "new"}, key=write["key"]) == "new"
        for door, body in [("add", {}), ("tag", {}), ("vfs", {"op": "mkdir", "path": "/a"})]:
            assert host.ask(f"b/{door}", body, key=read["key"]).refusal == SCOPE
        for brain in ["B", "b2"]:
            assert host.ask(f"{brain}/add", key=write["key"]).refusal == SCOPE
        assert host.ask("/metrics", method="GET", key=write["key"]).refusal == SCOPE
        wrong = write["key"][:-64] + read["key"][-64:]
        assert host.ask("b/count", key=wrong).status == 401

        listed = key_command("list", "--brains", root)
        assert [(key["id"], key["scope"], key["label"]) for key in listed] == [
            (read["id"], "read", "app"),
            (write["id"], "write", "app"),
        ]
        stored = b"".join(file.read_bytes() for file in root.rglob("*") if file.is_file())
        assert read["key"][-64:].encode() not in stored + json.dumps(listed).encode()
        key_command("revoke", read["id"], "--brains", root)
        assert host.ask("b/count", key=read["key"]).status == 401
        assert host.ask("b/count", key=write["key"]).status == 200


def test_the_whole_history_needs_the_service_key_by_every_way(root):
    key = key_command("mint", "b", "--brains", root, "--scope", "write")["key"]
    doors = "transactionLog scanFacts changes onChange repairIndex compactHistory persist"
    doors += " persistStatus retractOrphanedIndexIds ceremonies/persist ceremonies/orphan-ids"
    tables = ["commits", '"COMMITS"', "commits version as of 1", "entity_versions", "touches"]
    with serving("host", "--brains", root) as host:
        for door in doors.split():
            assert host.ask(f"b/{door}", key=key).refusal == SCOPE, door
        assert host.ask("b/ceremonies/persist", method="GET", key=key).refusal == SCOPE
        for table in tables:
            for form in ["{}", "explain {}", "with c as ({}) select * from c", "select ({})"]:
                query = {"text": form.format(f"select count(*) from {table}")}
                assert host.ask("b/sql", query, key=key).refusal == SCOPE, query
                assert host.ask("b/sql", query).status == 200
        assert len(host.call("b/sql", {"text": "select * from history('1')"}, key=key)) == 1
        for door, body in [("historyBounds", {}), ("historySamples", {"n": 1}), ("now", {})]:
            assert b"by" not in host.ask(f"b/{door}", body, key=key).body


def test_the_persist_ceremony(root, tmp_path):
    (snapshots := tmp_path / "snapshots").mkdir()
    with serving("host", "--brains", root, "--snapshots-dir", snapshots) as host:
        assert host.call("b/ceremonies/persist", method="GET")["state"] == "none"
        names = ["", ".", "..", ".x", "a/b", "a\\b", "x" * 256, str(tmp_path), 1, None]
        for body in [*({"name": name} for name in names), {"name": "a", "path": "/a"}]:
            assert host.ask("b/ceremonies/persist", body).refusal == (400, "BadQueryParameterError")
        assert list(snapshots.iterdir()) == []

        started = host.call("b/ceremonies/persist", {"name": "night"})
        run = finished(host, "persist")
        assert started["state"] == "running"
        assert run == started | {
            "state": "done",
            "finishedAt": run["finishedAt"],
            "receipt": {"generation": 1, "name": "night"},
        }
        again = host.ask("b/ceremonies/persist", {"name": "night"})
        assert again.refusal == (409, "SnapshotTargetExistsError")
        assert tmp_path.name.encode() not in again.body
    with bl.open(snapshots / "b/night") as snapshot:
        assert snapshot.count() == 20_000


@pytest.mark.parametrize("place", [None, "missing", "file", "brains", "brains/b", ".", "linked"])
def test_a_root_for_snapshots_must_be_a_folder_apart(root, tmp_path, place):
    (tmp_path / "file").touch()
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/b").symlink_to(root)
    flags = ["--snapshots-dir", tmp_path / place] if place else []
    with serving("host", "--brains", root, *flags) as host:
        reply = host.ask("b/ceremonies/persist", {"name": "n"})
    assert reply.refusal == (409, f"SnapshotRoot{'Unusable' if place else 'NotConfigured'}Error")
    assert tmp_path.name.encode() not in reply.body


def test_the_orphan_ceremony_outlives_its_host(root):
    with serving("host", "--brains", root) as host:
        assert host.call("b/ceremonies/orphan-ids", method="GET")["state"] == "none"
        host.call("b/ceremonies/orphan-ids")
        receipt = finished(host, "orphan-ids")["receipt"]
        assert (receipt["apply"], receipt["census"]["scanned"]) == (False, 20_000)
    with serving("host", "--brains", root, "--read-only") as host:
        run = finished(host, "orphan-ids")
        assert (run["state"], run["runId"], run["receipt"]) == ("done", None, receipt)
        assert host.ask("b/ceremonies/orphan-ids").refusal == (403, "CeremonyReadOnlyError")
        assert host.ask("b/add").refusal == (403, "ReadOnlyError")


def test_brains_keys_and_snapshots_on_s3(watched, proxy):
    reach = [f"--storage-options={key}={value}" for key, value in watched.options.items()]
    brains = ["--brains", f"{watched.url}/brains", *reach]
    key = key_command("mint", "b", "--scope", "write", *brains)["key"]
    with serving("host", *brains, "--snapshots-dir", f"{watched.url}/snapshots") as host:
        assert host.ask("b/count", key=key).refusal == (404, "StoreNotFoundError")
        host.call("b/add", {"id": "a"}, key=key)
        proxy.delay = 0.2
        run = host.call("b/ceremonies/persist", {"name": "n"})
        second = host.ask("b/ceremonies/persist", {"name": "m"})
        proxy.delay = 0
        assert second.refusal == (409, "CeremonyInProgressError")
        assert second.json["error"]["run"] == run
        assert finished(host, "persist")["receipt"] == {"generation": 1, "name": "n"}
        assert host.ask("b/persist", {"name": "n"}).refusal == (409, "SnapshotTargetExistsError")


def test_a_large_body_is_refused_however_it_is_sent(root):
    with serving("host", "--brains", root, "--max-body", "1KB") as host:
        assert host.call("b/count", b"{}".ljust(1000)) == 20_000
        for size in [1001, 20_000_000]:
            assert host.ask("b/count", b"{}".ljust(size)).refusal == (413, "LimitExceededError")
        connection = host.connect()
        headers = {"Authorization": f"Bearer {SERVICE_KEY}"}
        connection.request("POST", "/v1/brains/b/count", iter([b" " * 600] * 2), headers)
        assert connection.getresponse().status == 413


def test_a_slow_read_is_stopped(root):
    with serving("host", "--brains", root, "--timeout", 0.5) as host:
        reply = host.ask("b/sql", ENDLESS)
        assert (reply.refusal, reply.json["error"]["timeoutMs"]) == (
            (413, "LimitExceededError"),
            500,
        )
        eventually(lambda: host.gauge("requests_running") == 0)


def test_too_much_work_is_turned_away_and_hanging_up_cancels(root):
    bounds = ["--max-requests", 1, "--max-waiting", 1, "--max-feeds", 1, "--timeout", 3600]
    with serving("host", "--brains", root, *bounds) as host:
        feed = host.send("b/onChange")
        events = feed.getresponse()
        assert host.ask("b/changes").refusal == (503, "HostBusyError")
        endless = host.send("b/sql", ENDLESS)
        eventually(lambda: host.gauge("requests_running") == 1)
        waiting = host.send("b/count")
        eventually(lambda: host.gauge("requests_waiting") == 1)
        refused = host.ask("b/count")
        assert (refused.refusal, refused.headers["retry-after"]) == ((503, "HostBusyError"), "1")
        assert refused.json["error"]["retryable"]

        for open_end in (endless, events, feed):
            open_end.close()
        assert waiting.getresponse().read() == b"20000\n"
        eventually(lambda: host.gauge("feeds_open") == 0)


def test_idle_brains_are_closed(tmp_path):
    with serving("host", "--brains", tmp_path, "--max-brains", 2) as host:
        in_threads(lambda n: [host.call(f"b{m}/add", {"id": str(n)}) for m in range(12)])
        assert [host.call(f"b{m}/count") for m in range(12)] == [4] * 12
        assert host.gauge("brains_open") == 2


def test_64_clients_lose_nothing_and_sigterm_finishes_their_writes(root):
    def client(number):
        acknowledged, connection = [], host.connect()
        try:
            for turn in count():
                entity = {"id": f"c{number}-{turn}", "type": "new"}
                acknowledged.append(host.call("b/add", entity, over=connection))
                assert host.call("b/get", {"id": entity["id"]}, over=connection)["type"] == "new"
        except ConnectionError:
            return acknowledged

    with serving("host", "--brains", root) as host, ThreadPoolExecutor(64) as pool:
        feed = host.send("b/onChange", {"kinds": ["verb"]}).getresponse()
        idle = socket.create_connection(("127.0.0.1", host.port))
        clients = [pool.submit(client, number) for number in range(64)]
        try:
            eventually(lambda: host.call("b/generation") > 1500)
        finally:
            os.kill(host.process.pid, signal.SIGTERM)
        assert host.process.wait(WAIT) == 0
        feed.read()
        idle.close()
    with bl.open(root / "b") as brain:
        stored = {entity.id for entity in brain.find(type="new")}
    assert stored == {name for each in clients for name in each.result()}


def test_a_failing_store_is_named_only_in_the_log(watched, proxy):
    options = watched.options | {"max_retries": 0}
    reach = [f"--storage-options={key}={value}" for key, value in options.items()]
    with serving("host", "--brains", watched.url, *reach) as host:
        host.call("b/add", {"id": "a"})
        host.call("b/checkpoint")
        proxy.inject(answer(403, "AccessDenied"))
        doors = ["health", "maintenanceDebt", "whenServing", "repairIndex", "add", "count"]
        replies = [host.ask(f"b/{door}") for door in doors]
        assert replies[-1].json["error"]["name"] == "StorageError"
        places = [watched.key.encode(), str(proxy.port).encode(), b"://"]
        assert [reply.body for reply in replies if any(p in reply.body for p in places)] == []
        eventually(lambda: watched.key in host.log)
        proxy.heal()
        assert host.call("b/add", {"id": "b"}) == "b"
