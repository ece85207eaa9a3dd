"""The host's doors, over HTTP."""

import base64
import http.client
import json
import re
from uuid import uuid4

import pyarrow as pa
import pytest
from openapi_spec_validator import validate

import brainlake as bl
from hosting import serving
from support import millis, utc

ARROW = {"Accept": "application/vnd.apache.arrow.stream"}
ROWS = [
    {"id": "T-1", "at": "2025-06-01", "status": "open", "n": 1},
    {"id": "T-2", "at": "2025-06-02", "status": "open", "n": 2},
    {"id": "T-1", "at": "2025-06-05", "status": "closed", "n": 3},
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("brains")


@pytest.fixture(scope="module")
def host(root):
    with serving("host", "--brains", root, "--embedder", "none") as host:
        yield host


@pytest.fixture
def name(host):
    name = uuid4().hex
    host.call(f"{name}/load", {"rows": ROWS, "id": "id", "time": "at", "type": "ticket"})
    return name


@pytest.fixture
def call(host, name):
    return lambda door, /, **given: host.call(f"{name}/{door}", given)


@pytest.fixture
def refusal(host, name):
    return lambda door, /, **given: host.ask(f"{name}/{door}", given).refusal


def events(response, count):
    found, event = [], {}
    while len(found) < count and (line := response.readline().decode()):
        field, _, value = line.rstrip("\n").partition(": ")
        if field:
            event[field] = value
        elif event:
            found.append(event)
            event = {}
    return found


def test_writes_take_camel_case_and_the_contracts_names(call):
    assert call("add", id="a", metadata={"snake_key": 1, "camelKey": 2}, createdBy="me") == "a"
    assert call("update", id="a", metadata={"$date": 5}, ifRev=1) is None
    assert call("get", id="a")["metadata"] == {"snake_key": 1, "camelKey": 2, "$date": 5}
    relation = call("relate", **{"from": "a", "to": "T-1"})
    assert call("relate", fromId="a", toId="T-1") == relation
    ops = [{"op": "updateRelation", "id": relation, "weight": 2}, {"op": "add", "id": "b"}]
    done = call("transact", ops=ops, ifAtGeneration=6, meta={"by": "me"})
    assert (done["generation"], done["receipt"]) == (7, {"ids": [relation, "b"]})
    assert call("related", node="a")[0]["weight"] == 2
    assert call("neighbors", id="a", direction="outgoing") == ["T-1"]
    assert call("path", **{"from": "a", "to": "T-1"}) == ["a", "T-1"]
    assert call("addMany", items=[{"id": "c"}, {"id": "b", "ifExists": "skip"}]) == ["c", "b"]
    call("removeMany", items=["c", {"id": "b"}])
    assert list(call("batchGet", ids=["a", "b", "c"])) == ["a"]
    assert call("get", id="b") is None
    assert call("transactionLog", **{"from": 7, "to": 7})[0]["meta"] == {"by": "me"}


def test_values_come_back_exactly(host, name):
    metadata = '{"a":1,"b":1.0,"c":9007199254740993,"d":null,"e":"\\u0000é","f":[{"g":1e+300}]}'
    host.call(f"{name}/add", f'{{"id": "v", "metadata": {metadata}}}'.encode())
    assert metadata in host.ask(f"{name}/get", {"id": "v"}).body.decode()
    reply = host.ask(f"{name}/add", b'{"metadata": {"n": 99999999999999999999999}}')
    assert reply.refusal == (400, "ValidationRefusedError")


def test_any_read_takes_as_of(call):
    call("tag", name="first", point=1)
    stamp = millis(utc(2025, 6, 1))
    for point in [1, "2025-06-01", "first", {"tag": "first"}, {"at": stamp}, {"before": 2}]:
        assert call("now", asOf=point) == {"generation": 1, "timestamp": stamp}
    assert call("get", id="T-1", asOf=1)["metadata"]["status"] == "open"
    assert [hit["id"] for hit in call("find", asOf=1)] == ["T-1"]
    assert call("counts.byType", asOf=1) == call("counts/byType", asOf=1) == {"ticket": 1}
    assert call("sql", text="select sum(n) as n from ticket", asOf=2) == [{"n": 3}]
    assert len(call("history", id="T-1", asOf=2)) == 1
    assert call("count", **{"with": [{"op": "remove", "id": "T-1"}]}) == 1
    assert call("generation") == 3


def test_the_questions_about_time(call):
    first, last = (
        {"generation": g, "timestamp": millis(utc(2025, 6, d))} for g, d in [(1, 1), (3, 5)]
    )
    assert call("historyBounds") == {"oldest": first, "newest": last}
    assert call("historySamples", n=2) == [first, last]
    assert call("generationAt", at=first["timestamp"] + 1) == first
    assert call("changedBetween", a=1, b=2) == {"entities": ["T-2"], "relations": []}
    assert call("diff", a=2, b=3)["entities"]["modified"] == ["T-1"]
    assert [row["count"] for row in call("timeline", points=[1, "2025-06-03"])] == [1, 2]
    (span,) = [row for row in call("spans", field="status") if row["system.next"]]
    assert span["system.duration"] == 4 * 86_400_000
    joined = call(
        "lookup", rows=[{"k": "T-1", "t": "2025-06-03"}], id="k", time="t", fields="status"
    )
    assert joined[0]["status"] == "open"
    assert [fact["ops"][0]["id"] for fact in call("scanFacts", fromGeneration=2)] == ["T-2", "T-1"]


def test_aggregates_rules_and_vectors(call, refusal):
    metrics = {"total": {"op": "sum", "field": "n"}}
    call("defineAggregate", name="sums", groupBy=["status"], metrics=metrics)
    expected = [{"status": "open", "total": 2}, {"status": "closed", "total": 3}]
    assert call("queryAggregate", name="sums", orderBy="total") == expected
    assert call("aggregate", groupBy="status", metrics=metrics, orderBy="total") == expected
    call("declareFieldValues", field="status", values=["open", "closed"])
    assert refusal("add", metadata={"status": "lost"}) == (400, "ValidationRefusedError")
    call("addMany", items=[{"id": "x", "vector": [1, 0]}, {"id": "y", "vector": [1, 0.01]}])
    assert [hit["id"] for hit in call("similar", to="x")] == ["y"]
    assert call("findDuplicates")["duplicates"][0]["duplicates"][0]["entity"]["id"] == "y"


def test_the_file_system(call, refusal):
    data = base64.b64encode(bytes(range(256))).decode()
    call("vfs", op="writeFile", path="/a/b", data=data, options={"encoding": "base64"})
    call("vfs.writeFile", path="/a/c", data="één", metadata={"k": 1})
    assert call("vfs.readFile", path="/a/b", encoding="base64") == data
    assert call("vfs", op="readFile", path="/a/c") == "één"
    assert refusal("vfs.readFile", path="/a/b") == (400, "BadQueryParameterError")
    options = {"withFileTypes": True, "withMetadata": True}
    assert call("vfs", op="readdir", path="/a", options=options)[1]["metadata"]["k"] == 1
    histories = call("vfs", op="history", paths=["/a/c", "/none"])
    assert {path: len(versions) for path, versions in histories.items()} == {"/a/c": 1, "/none": 0}
    assert refusal("vfs.stat", path="/etc/passwd") == (404, "VFSError")
    assert refusal("vfs", op="format") == (404, "UnknownDoorError")


def test_tables_come_as_arrow_and_pages_have_a_cursor(host, name, root):
    with bl.open(root / name, read_only=True) as brain:
        for door, given, expected in [
            ("find", {"orderBy": "n"}, brain.find(order_by="n")),
            ("sql", {"text": "select * from commits"}, brain.sql("select * from commits")),
            ("history", {"id": "T-1"}, brain.history("T-1")),
        ]:
            reply = host.ask(f"{name}/{door}", given, headers=ARROW)
            assert reply.headers["content-type"] == ARROW["Accept"]
            assert pa.ipc.open_stream(reply.body).read_all() == expected.to_arrow()
    assert host.call(f"{name}/count", headers=ARROW) == 2
    cursor = host.ask(f"{name}/find", {"limit": 1}).headers["brainlake-cursor"]
    last = host.ask(f"{name}/find", {"limit": 1, "cursor": cursor})
    assert (last.json[0]["id"], last.headers["brainlake-cursor"]) == ("T-2", None)


def test_a_long_answer_streams_and_never_ends_short_in_silence(host, root):
    with bl.open(root / "long") as brain:
        brain.load(pa.table({"n": range(200_000)}))
    reply = host.ask("long/sql", {"text": "select n from thing"})
    assert reply.headers["transfer-encoding"] == "chunked"
    assert sorted(row["n"] for row in reply.json) == list(range(200_000))
    text = "select n, 1 / (n - 199999) from (select n from thing order by n limit 200000)"
    with pytest.raises(http.client.IncompleteRead):
        host.ask("long/sql", {"text": text})


@pytest.mark.parametrize(
    ("door", "body", "expected"),
    [
        ("get", b"{", (400, "BadQueryParameterError")),
        ("get", b"[]", (400, "BadQueryParameterError")),
        ("get", b"\xff", (400, "BadQueryParameterError")),
        ("get", b'{"id": "a"} {}', (400, "BadQueryParameterError")),
        ("get", b"[" * 100_000, (400, "BadQueryParameterError")),
        ("get", {}, (400, "BadQueryParameterError")),
        ("get", {"id": None}, (400, "BadQueryParameterError")),
        ("get?asOf=1", {"id": "T-1"}, (400, "BadQueryParameterError")),
        ("get", {"id": "a", "asOf": 99}, (400, "BadQueryParameterError")),
        ("get", {"id": "a", "asOf": {"at": 2**63 - 1, "x": 1}}, (400, "BadQueryParameterError")),
        ("add", {"asOf": 1}, (400, "BadQueryParameterError")),
        ("relate", {"from": "a", "fromId": "b", "to": "c"}, (400, "BadQueryParameterError")),
        ("find", {"limt": 1}, (400, "BadQueryParameterError")),
        ("find", {"where": {"statsu": 1}}, (400, "UnresolvableFieldError")),
        ("sql", {"text": "drop table ticket"}, (400, "SqlError")),
        ("update", {"id": "nobody"}, (404, "EntityNotFoundError")),
        ("generationAt", {"at": -(2**63)}, (404, "NoGenerationAtError")),
        ("nothing", {}, (404, "UnknownDoorError")),
        ("add", {"id": "T-1"}, (409, "EntityExistsError")),
        ("update", {"id": "T-1", "ifRev": 1}, (409, "RevisionConflictError")),
        (
            "transact",
            {"ops": [{"op": "add"}], "ifAtGeneration": 1},
            (409, "GenerationConflictError"),
        ),
        ("add", {"id": "x" * 1025}, (413, "LimitExceededError")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_has_a_fitting_status(host, name, call, door, body, expected):
    reply = host.ask(f"{name}/{door}", body)
    assert reply.refusal == expected
    error = reply.json["error"]
    assert (error["retryable"], bool(error["help"]), bool(error["code"])) == (False, True, True)
    assert call("generation") == 3


def test_a_refusal_carries_its_facts_and_spells_arguments_as_json(host, name, call):
    error = host.ask(f"{name}/update", {"id": "T-1", "ifRev": 1}).json["error"]
    assert (error["code"], error["id"]) == ("REVISION_CONFLICT", "T-1")
    call("tag", name="t", point=1)
    assert '"replace": true' in host.ask(f"{name}/tag", {"name": "t"}).json["error"]["help"]
    assert host.ask(f"{name}/get", method="GET").refusal == (405, "MethodNotAllowedError")
    assert host.ask("/nowhere").refusal == (404, "UnknownDoorError")


def test_a_read_starts_no_brain(host, root):
    for door in ["count", "health", "compact", "changes", "flush"]:
        assert host.ask(f"absent/{door}").refusal == (404, "StoreNotFoundError")
    assert not (root / "absent").exists()


@pytest.mark.parametrize(
    "brain", ["..", ".", ".keys", "%2e%2e", "a%2Fb", "..%2Fout", "a%5Cb", "a%00", "%ff", "x" * 256]
)
def test_a_name_is_one_plain_segment(host, root, brain):
    before = sorted(root.parent.iterdir()), sorted(root.iterdir())
    assert host.ask(f"{brain}/add").refusal == (400, "BadQueryParameterError")
    assert (sorted(root.parent.iterdir()), sorted(root.iterdir())) == before


def test_no_request_names_a_file(host, name, tmp_path, refusal):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    for door in ["loadFile", "export", "import", "persistTo", "restore"]:
        assert refusal(door, file=str(file)) == (404, "UnknownDoorError")
    assert refusal("load", rows=str(file))[0] == refusal("load", source=str(file))[0] == 400
    for text in [f"select * from '{file}'", f"copy ticket to '{file}.2'"]:
        assert refusal("sql", text=text) == (400, "SqlError")


def test_no_answer_shows_a_place(host, name, root):
    bodies = [host.ask(f"{name}/{door}").body for door in ["diagnostics", "explain", "repairIndex"]]
    (root / "junk").mkdir()
    (root / "junk/secret.txt").touch()
    (root / "file").touch()
    bodies += [host.ask(f"{brain}/add").body for brain in ["junk", "file"]]
    next((root / name / "segments").iterdir()).unlink()
    bodies += [host.ask(f"{name}/{door}").body for door in ["verify", "health"]]
    assert b"StoreUnreadableError" in bodies[-2]
    assert not [body for body in bodies if root.name.encode() in body or b"secret" in body]


def test_no_answer_shows_a_model(tmp_path):
    (model := tmp_path / "private-model").mkdir()
    with serving("host", "--brains", tmp_path / "brains", "--embedder", model) as host:
        refused = host.ask("b/add", {"data": "text"})
        assert refused.json["error"]["name"] == "ModelUnavailableError"
        assert b"private-model" not in refused.body + host.ask("b/diagnostics").body


def test_the_feed_follows_any_writer_and_resumes(host, name, root):
    response = host.send(f"{name}/changes", {"since": 2}).getresponse()
    assert response.headers["content-type"] == "text/event-stream"
    later = host.send(f"{name}/onChange", method="GET").getresponse()
    with bl.open(root / name) as brain:
        brain.add(id="new\n\ndata: x")
        expected = [fact.to_dict() for fact in brain.changes(2)]
    assert [json.loads(event["data"]) for event in events(response, 2)] == expected
    assert [event["id"] for event in events(later, 1)] == ["4"]
    path = f"{name}/changes?follow=false&since=0"
    again = host.send(path, method="GET", headers={"Last-Event-ID": "2"}).getresponse()
    assert [event["id"] for event in events(again, 9)] == ["3", "4"]


def test_the_openapi_document_is_valid_and_every_path_is_served(host, name):
    document = host.call("/openapi.json", method="GET")
    validate(document)
    assert len(document["paths"]) > 100
    for path, item in document["paths"].items():
        schema = item["post"]["requestBody"]["content"]["application/json"]["schema"]
        error = host.ask(path.format(brain=name), {"unheardOf": 1}).json["error"]
        assert "unheardOf" in error["message"], path
        assert set(schema["properties"]) <= set(re.findall(r"\w+", error["help"]))


def test_no_door_fails_on_values_of_the_wrong_kind(host, name):
    tried, values = (
        set(),
        [None, True, -1, 2**63 - 1, 1e308, "", "T-1", [], [None], [[]], {}, {"at": 2**62}],
    )
    for path, item in host.call("/openapi.json", method="GET")["paths"].items():
        schema = item["post"]["requestBody"]["content"]["application/json"]["schema"]
        usual = {"string": "T-1", "integer": 1, "array": [], "object": {}}
        kinds = {key: str(about.get("type")) for key, about in schema["properties"].items()}
        needed = {key: usual.get(kinds[key], "T-1") for key in schema["required"]}
        if "text/event-stream" in str(item) or "ceremonies" in path:
            continue
        connection = host.connect()
        # Doors that share an argument share the code that reads it.
        senses = {(key, about.get("description")) for key, about in schema["properties"].items()}
        fresh, tried = senses - tried, tried | senses
        for key, _ in fresh:
            for value in values:
                reply = host.ask(path.format(brain=name), needed | {key: value}, over=connection)
                assert reply.status < 500, (path, key, value, reply.body, host.log[-500:])
        connection.close()


def test_health_metrics_and_the_log(host, call):
    assert host.call("/healthz", method="GET", key=None) == {"status": "ok"}
    call("isReady")
    metrics = host.ask("/metrics", method="GET").body.decode()
    assert re.search(r'brainlake_requests_total\{door="isReady",status="200"\} \d+', metrics)
    assert 'brainlake_request_seconds_count{door="isReady"}' in metrics
    assert "/load" in host.log
    assert "the-service-key" not in host.log
