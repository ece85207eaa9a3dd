"""`cynapse`, which is also `brainlake channels`."""

import json
import os
import shlex
import subprocess
import sys
import threading

import pytest

import brainlake as bl
from brainlake._brainlake import run_command
from brainlake.channels import open_store
from channeling import EXITS, GH, create, inbox, say, seqs
from support import WAIT

ID = "c3b1a2f0-1111-4222-8333-abcdefabcdef"
PROGRAM = [sys.executable, "-m", "brainlake", "channels"]


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CYNAPSE_HOME", str(tmp_path))
    monkeypatch.setenv("CYNAPSE_PARTICIPANT", "ada")


@pytest.fixture
def store():
    with open_store() as store:
        create(store)
        yield store


@pytest.fixture
def text(capfd):
    def run(line, exit_code=0):
        exited, printed = run_command("cynapse", shlex.split(line)), capfd.readouterr()
        assert (exited, printed.err) == (exit_code, ""), printed.out
        return printed.out

    return run


@pytest.fixture
def run(text):
    return lambda line: json.loads(text(f"{line} --json"))


@pytest.fixture
def refusal(text):
    def run(line, code):
        error = json.loads(text(f"--json {line}", EXITS.get(code, 1)))["error"]
        assert error["code"] == code
        lines = text(line, EXITS.get(code, 1)).splitlines()
        assert lines[:2] == [f"error: {error['message']}", f"help: {error['help']}"]
        assert error["message"]
        assert error["help"]
        return error

    return run


def listing(items):
    assert items
    return {"count": len(items), "items": items}


def test_channel_commands_print_what_the_methods_give(run, store):
    made = run(
        "channel create repo --type t --title -T --purpose P --store gh --native-id R_kgDOPfmJ6A"
        " --kind address --owner own --member bob --member a:b:lead --context c --context d"
        " --convention v --membership fixed --wake"
    )
    assert made == store.get_channel_by_subject(GH)
    assert [(member["participant"], member["role"]) for member in made["members"]] == [
        *[("own", "owner"), ("bob", "member"), ("a:b", "lead")]
    ]
    keys = ["title", "purpose", "context", "conventions", "traits"]
    assert [made[key] for key in keys] == [
        *["-T", "P", ["c", "d"], ["v"], {"membership": "fixed", "wake": True}]
    ]
    new = "channel create {} --type t --title T "
    assert run(new.format("dm") + "--key dm:a,b")["id"] == "91298375-2897-5190-9d11-03e761a101e6"
    assert run(new.format("kid") + "--anchor auth#1")["parent"]["seq"] == 1
    assert run(new.format("box") + "--kind address --owner a")["subjects"][0]["store"] == "cynapse"

    assert run("channel rename repo moved") == store.get_channel("moved")
    assert run("channel add-key repo --store x --native-id y") == store.get_channel("moved")
    assert run("channel resolve --store x --native-id y") == store.get_channel("moved")
    assert run("channel owner repo bob")["data"] == {"from": "own", "to": "bob"}
    assert run("channel pin auth#1") == store.entry("auth#2")
    flags = (
        "--type a --type b --exclude-type c --tag d --exclude-tag e --author f --exclude-author g"
    )
    assert run(f"channel view auth v {flags}")["data"]["filter"] == {
        "types": ["a", "b"],
        "excludeTypes": ["c"],
        "tags": ["d"],
        "excludeTags": ["e"],
        "authors": ["f"],
        "excludeAuthors": ["g"],
    }
    assert run("channel view auth all")["data"] == {"name": "all", "filter": {}}
    assert run("state lifecycle dm done")["data"]["to"] == "done"
    assert run("channel show auth --as bob") == store.brief("auth", "bob")
    assert run("channel show auth --as ''") == store.brief("auth")
    assert run("channel list") == listing(store.list_channels())
    for key, value in {"kind": "work", "type": "topic", "parent": "auth", "state": "done"}.items():
        assert run(f"channel list --{key} {value}") == listing(store.list_channels({key: value}))
    assert (run("channel tree"), run("channel tree kid")) == (store.tree(), store.tree("kid"))


def test_entry_commands(run, store, tmp_path):
    sent = run(
        "entry append auth --type note --body '- a list' --data '{\"$date\": [1.5]}' --tag b"
        f" --tag a --ref gh:a/b#1 --ref plain --parent auth#1 --id {ID} --as bob"
    )
    assert sent == store.entry(ID)
    keys = ["author", "body", "data", "tags", "parentSeq"]
    assert [sent[key] for key in keys] == ["bob", "- a list", {"$date": [1.5]}, ["a", "b"], 1]
    links = [bl.channels.render_ref(ref) for ref in ["gh:a/b#1", "plain"]]
    assert run("entry show auth#2") == sent | {"links": links}
    (tmp_path / "body").write_text("from a file\n")
    summary = run(f"entry append auth --type cynapse.summary --body x --body-file {tmp_path}/body")
    assert summary["body"] == "from a file\n"

    tagged = run("tag auth#2 c d --remove a --remove d")
    assert (tagged["id"], tagged["tags"]) == (ID, ["b", "c"])
    labels = [entry["data"] for entry in store.entries("auth", {"afterSeq": 3})]
    assert labels == [{"target": ID, "add": ["c", "d"]}, {"target": ID, "remove": ["a", "d"]}]
    store.define_view("auth", "v", {"authors": ["bob"]}, "ada")
    for flags, expected in {
        "--tag c": [2],
        "--unread": [2],
        "--from-summary --limit 2": [3, 4],
        "--view v": [2],
        "--root auth#1": [1, 2],
        "--after 4 --limit 0": [5, 6],
    }.items():
        assert seqs(run(f"entry list auth {flags}")["items"]) == expected
    assert run("entry list auth --meta-only") == listing(store.entries("auth", {"metaOnly": True}))

    assert run("unread") == listing(store.unread("ada"))
    assert run("read auth --to 1") == {"participant": "ada", "role": "reader", "cursor": 1}
    assert run("read auth")["cursor"] == 6
    changes = store.changes()
    assert run("changes") == listing(changes["channels"]) | {"token": changes["token"]}
    assert run(f"changes --since {changes['token']}")["count"] == 0


def test_participant_and_state_commands(run, refusal, store):
    hub = run("participant register acme:hub --kind service --name hub --self --as ''")
    assert hub == store.resolve_address("hub")
    hub = hub["participant"]["id"]
    sam = run(f"participant register acme:sam --kind agent --name Sam --as {hub}")["participant"]
    assert run("entry send Sam --type ask --body hi") == store.entries("Sam")[-1]
    store.add_participant({"id": "0", "kind": "human", "name": "Sam"})
    for line in ["participant resolve Sam", "entry send Sam --type t"]:
        candidates = refusal(line, "ambiguous_address")["candidates"]
        assert [candidate["id"] for candidate in candidates] == ["0", sam["id"]]
    assert run("participant resolve Sam --kind service --kind agent")["participant"] == sam
    assert run(f"participant rename {sam['id']} Max") == sam | {"name": "Max"}
    retired = run(f"participant retire {sam['id']}")
    assert run("participant list --status retired") == listing([retired])
    assert run(f"participant list --registered-by {hub}")["count"] == 2
    assert run("participant list") == listing(store.participants())

    state = run("state set auth k --kind q --status open --subject bob --entry auth#1 --value -1")
    assert [state] == store.states()
    assert (state["value"], state["entryId"]) == (-1, store.entry("auth#1")["id"])
    assert run("state list --channel auth --kind q --status open --subject bob") == listing([state])
    for flag in ["--channel hub", "--kind x", "--status resolved", "--subject x"]:
        assert run(f"state list {flag}")["count"] == 0


def test_an_empty_list_names_what_is_empty(run, text):
    def check(line, entity, **more):
        assert run(line) == {"count": 0, "entity": entity, "items": [], **more}
        assert text(line).splitlines()[0] == f"0 {entity} found"

    check("channel list", "channels")
    check("channel tree", "channels")
    check("participant list", "participants")
    check("state list", "state records")
    check("unread", "unread channels")
    with open_store() as store:
        check("changes", "changed channels", token=store.changes()["token"])
        create(store)
    check("entry list auth --after 1", "entries")
    check("entry list auth --unread", "unread entries")


def test_wait_gives_the_first_later_entry_by_another_in_the_whole_thread(run, refusal, store):
    say(store, author="bob", parent="auth#1")
    say(store, parent="auth#2")
    say(store, author="bob")
    say(store, parent="auth#3")
    refusal("entry wait auth#3 --timeout 0", "timeout")
    reply = threading.Timer(0.2, say, [store], {"author": "eve", "parent": "auth#1"})
    reply.start()
    assert run(f"entry wait auth#3 --timeout {WAIT}") == store.entry("auth#6")
    reply.join()
    say(store, author="bob", parent="auth#3")
    assert run("entry wait auth#3 --timeout 0")["seq"] == 6


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("channel create auth --type t --title T", "failure"),
        ("channel create x --type t --title T --kind address --owner a --key k", "failure"),
        ("entry send ada --type t", "failure"),
        ("entry append auth --type t --body-file nothing", "failure"),
        ("channel show x", "not_found"),
        ("channel resolve --store gh --native-id x", "not_found"),
        ("entry show auth#9", "not_found"),
        ("entry wait auth#9 --timeout 9", "not_found"),
        (f"entry append auth --type other --id {ID}", "id_conflict"),
        ("entry send nobody --type t", "unknown_address"),
        ("entry wait auth#1 --timeout 0.01", "timeout"),
        ("tag auth#1 fine --remove cynapse.handled", "not_address"),
        ("tag inbox#1 cynapse.handled --as bob", "not_owner"),
        ("changes --since ''", "invalid_token"),
        (
            "changes --since cyn1.YzNiMWEyZjAtMTExMS00MjIyLTgzMzMtYWJjZGVmYWJjZGVmOjE",
            "foreign_token",
        ),
        (f"channel list --db {__file__}", "storage"),
        ("gui --port 8000 --no-open", "gui_not_installed"),
    ],
)
def test_refusals_have_their_codes_and_write_nothing(refusal, store, line, code):
    say(store, id=ID)
    inbox(store)
    before = store.changes()
    refusal(line, code)
    assert store.changes() == before


@pytest.mark.parametrize(
    "line",
    [
        *["channel show", "channel create x --type t", "entry wait auth#1", "tag auth#1"],
        *["channel list --kind dm", "participant list --status x", "unread extra"],
        *["read auth --to -1", "read auth --to x", "entry list auth --limit=-1"],
        *["entry wait a#1 --timeout=-1", "entry wait a#1 --timeout nan"],
        *[f"entry append auth --type t --data {data}" for data in ["{", "[1]", "null"]],
        "state set auth k --kind k --status open --value nope",
        *[
            f"channel create x --type t --title T {flags}"
            for flags in ["--store gh", "--native-id x", "--kind address", "--membership x"]
        ],
        *[
            f"--as '' {line}"
            for line in [
                *["unread", "read auth", "entry list auth --unread", "entry wait a#1 --timeout 0"],
                *["entry append auth --type t", "entry send a --type t", "tag a#1 t"],
                *["channel create x --type t --title T", "channel pin a#1", "state lifecycle a b"],
                "participant register a:b --kind agent --name n",
            ]
        ],
    ],
)
def test_a_usage_error_exits_with_2_and_creates_no_store(refusal, tmp_path, line):
    refusal(line, "usage")
    assert list(tmp_path.iterdir()) == []


def test_a_usage_error_says_what_is_accepted(refusal):
    everywhere = {"--json", "--db", "--as", "--help", "--version"}
    assert set(refusal("read auth --nope", "usage")["options"]) == everywhere | {"--to"}
    assert set(refusal("--as entry --nope", "usage")["options"]) == everywhere
    assert "--meta-only" in refusal("entry --as x list --nope auth", "usage")["options"]
    for line in ["state", "state nope", "state --as x"]:
        assert refusal(line, "usage")["subcommands"] == ["list", "set", "lifecycle"]
    for line in ["", "nope"]:
        assert {"channel", "entry", "gui"} < set(refusal(line, "usage")["subcommands"])


def test_global_flags_go_anywhere(text, tmp_path):
    for line in ["-v", "entry list --version"]:
        assert text(line).split()[-1] == bl.__version__
    assert "channel" in text("-h")
    assert "--body-file" in text("entry append --help")
    made = text(f"--db {tmp_path}/own channel --json create x --as bob --type t --title T")
    with open_store(tmp_path / "own") as store:
        assert (store.get_channel("x"), store.entry("x#1")["author"]) == (json.loads(made), "bob")
    assert not (tmp_path / "cynapse.db").exists()


def test_text_shows_content_and_lets_none_of_it_drive_the_terminal(text, store):
    say(
        store, author="b\nob", body="one\n\x1b[2Jtwo\x9b", tags=["t"], refs=["npm:a"], data={"n": 1}
    )
    store.pin("auth#2", "ada")
    store.set_state("auth", {"key": "waiting", "kind": "q", "status": "open"}, "ada")
    time = store.entry("auth#2")["createdAt"]
    assert text("entry show auth#2").splitlines() == [
        rf"auth#2  {time}  b\nob  note  tags: t  refs: npm:a",
        "  one",
        r"  \u{1b}[2Jtwo\u{9b}",
        '  data: {"n":1}',
        "link: https://www.npmjs.com/package/a",
    ]
    brief = text("channel show auth")
    assert all(part in brief for part in ["auth  work  topic", "unread: 1", "waiting", "    one"])
    assert "\x1b" not in brief + text("channel show '\x1b'", 1) + text("'--\x1b'", 2)


def test_the_program_reads_stdin_exits_with_its_code_and_bears_a_closed_pipe(store):
    def call(line, **options):
        return subprocess.run([*PROGRAM, *line.split()], timeout=WAIT, check=False, **options)

    append = "entry append auth --type t --body-file -"
    assert call(append, input="piped é".encode()).returncode == 0
    assert store.entry("auth#2")["body"] == "piped é"
    assert call(append, input=b"\xff").returncode == 1
    read, write = os.pipe()
    os.close(read)
    for line, exit_code in [("entry list auth", 0), ("participant resolve nobody", 5)]:
        done = call(line, stdout=write, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (exit_code, b"")
    os.close(write)
