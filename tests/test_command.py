"""The `brainlake` command, as a user runs it."""

import csv
import fcntl
import io
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager
from datetime import date
from importlib import metadata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from hosting import COMMAND
from support import WAIT, flipped, millis, utc

CHANGES = """ticket,at,status,amount
T-1,2025-06-01,open,1.5
T-2,2025-06-02,open,-3.5
T-1,2025-06-05,closed,2.5
"""
LOAD = ["--id", "ticket", "--type", "ticket", "--time", "at"]
ENDLESS = "select count(*) from thing a, thing b, thing c where a.n + b.n + c.n < 0"


def run(*arguments, code=0, stdin=b""):
    line = [*COMMAND, *map(str, arguments)]
    result = subprocess.run(line, input=stdin, capture_output=True, timeout=WAIT, check=False)
    assert result.returncode == code, result.stderr.decode()
    return result


def answer(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def complaint(*arguments, code=1):
    result = run(*arguments, code=code)
    assert result.stdout == b""
    return result.stderr.decode()


@pytest.fixture
def source(tmp_path):
    (tmp_path / "changes.csv").write_text(CHANGES)
    return tmp_path / "changes.csv"


@pytest.fixture
def tickets(path, source):
    with bl.open(path) as brain:
        brain.load(source, id="ticket", type="ticket", time="at")
    return path


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    count = 40_000
    times = pa.array(range(count), pa.timestamp("s", "UTC"))
    with bl.open(folder) as brain:
        brain.load(pa.table({"id": range(count), "n": range(count), "t": times}), id="id", time="t")
    return folder


def holding(path, **fields):
    with bl.open(path) as brain:
        brain.add(id="a", metadata=fields)
    return path


@contextmanager
def terminal(*arguments, columns=80, env=None):
    """Run the command on a terminal, and give its process, its input and a way to await text."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    process = subprocess.Popen(
        # Opening the terminal by name makes it the session's own.
        ["sh", "-c", 'exec "$@" <>"$0"', os.ttyname(theirs), *COMMAND, *map(str, arguments)],
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        env=os.environ | {"TERM": "xterm"} | (env or {}),
    )

    def until(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], WAIT)[0], seen
            seen += os.read(ours, 1)
        return seen.decode()

    try:
        yield process, lambda text: os.write(ours, text.encode()), until
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_load_then_read_as_of_any_kind_of_point(path, source):
    report = answer("load", path, source, *LOAD)
    assert report == {
        "added": 2, "updated": 1, "removed": 0, "unchanged": 0, "skipped": 0, "generation": 3,
    }  # fmt: skip
    assert answer("tag", path, "first", 1) == 1
    assert answer("get", path, "T-1")["metadata"] == {"status": "closed", "amount": 2.5}
    for point in [1, "2025-06-01", "2025-06-01T23:00:00+02:00", "first", '{"tag": "first"}']:
        assert answer("get", path, "T-1", "--as-of", point)["metadata"]["status"] == "open"
    assert answer("count", path, "--where", '{"status": "open"}', "--as-of", 2) == 2


def test_json_is_the_librarys_answer(tickets):
    with bl.open(tickets, read_only=True) as brain:
        assert answer("get", tickets, "T-2") == brain.get("T-2").to_dict()
        expected = [entity.to_dict() | {"score": 1.0} for entity in brain.find(order_by="amount")]
        assert answer("find", tickets, "--order-by", "amount") == expected
        assert answer("history", tickets, "T-1") == [
            {
                "generation": version.generation,
                "timestamp": millis(version.timestamp),
                "change": version.change,
                "entity": version.entity.to_dict(),
            }
            for version in brain.history("T-1")
        ]
    assert answer("diff", tickets, 1)["entities"] == {
        "added": ["T-2"], "modified": ["T-1"], "removed": [],
    }  # fmt: skip
    assert {"system.id": "T-1", "field": "amount", "before": 1.5, "after": 2.5} in answer(
        "diff", tickets, 1, 3, "--changes"
    )
    timeline = answer("timeline", tickets, "--every", "2d", "--where", '{"status": "open"}')
    assert [(row["system.time"], row["count"]) for row in timeline] == [
        (millis(utc(2025, 6, day)), count) for day, count in [(1, 1), (3, 2), (5, 1)]
    ]
    info = answer("info", tickets)
    assert (info["generation"], info["types"]) == (3, {"ticket": 2})
    assert info["firstCommitAt"] == millis(utc(2025, 6, 1))


READS = [
    (["get", "T-1"], 1),
    (["find"], 2),
    (["find", "--where", '{"status": "none"}'], 0),
    (["sql", "select * from ticket"], 2),
    (["history", "T-1"], 2),
    (["diff", 1, 3], 2),
    (["timeline", "--points", 4], 4),
    (["log"], 3),
    (["info"], 1),
]


@pytest.mark.parametrize(("read", "count"), READS, ids=str)
def test_every_read_has_every_format(tickets, read, count):
    def output(format):
        return run(read[0], tickets, *read[1:], "--format", format).stdout

    assert len(list(csv.DictReader(io.StringIO(output("csv").decode())))) == count
    assert len([json.loads(line) for line in output("jsonl").splitlines()]) == count
    assert len(pq.read_table(pa.BufferReader(output("parquet")))) == count
    assert len(output("table").splitlines()) >= count + 2


def test_values_keep_their_types(path):
    big, when = 2**53 + 1, utc(2025, 1, 2, 3, 4, 5, 6)
    holding(path, big=big, one=1.0, far=float("inf"), when=when, day=date(2025, 1, 2), mix=[1, "a"])
    expected = {"big": big, "one": 1.0, "far": "Infinity", "day": "2025-01-02", "mix": [1, "a"]}
    expected["when"] = "2025-01-02T03:04:05.000006Z"
    assert answer("get", path, "a")["metadata"] == expected
    assert answer("sql", path, 'select big, one, far, "when", day, mix from thing') == [expected]
    assert answer("count", path, "--where", json.dumps({"big": big})) == 1
    assert answer("count", path, "--where", json.dumps({"big": big - 1})) == 0
    stored = pq.read_table(pa.BufferReader(run("find", path, "--format", "parquet").stdout))
    assert stored.select(["big", "when"]).to_pylist() == [{"big": big, "when": when}]


@pytest.mark.parametrize("command", [["find"], ["get", "a"], ["history", "a"]], ids=str)
def test_a_table_cannot_steer_the_terminal(path, command):
    holding(path, **{"na\x1bme": "\x1b]0;x\x07\r\n\x9b\u202e"})
    text = run(command[0], path, *command[1:]).stdout.decode()
    assert r"\u{1b}]0;x\u{7}\r\n\u{9b}\u{202e}" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert "\x1b" not in complaint("find", path, "--where", '{"na\\u001bmes": 1}')


def test_csv_keeps_formulas_as_text_unless_raw(path):
    texts = {"=h": "=1+1", "b": "+x", "c": "-x", "d": "@x", "e": "\t=x", "f": " =x"}
    holding(path, **texts, n=-3, plain='a,"b"\n')

    def row(*flags):
        text = run("find", path, "--format", "csv", *flags).stdout.decode()
        return next(csv.DictReader(io.StringIO(text, newline="")))

    others = {"n": "-3", "plain": 'a,"b"\n'}
    guarded = {name.replace("=", "'="): f"'{text}" for name, text in texts.items()}
    assert (guarded | others).items() <= row().items()
    assert (texts | others).items() <= row("--raw").items()


def test_a_table_fits_a_terminal_and_is_whole_in_a_pipe(path):
    holding(path, **{f"field_{n}": "日本語" * 30 for n in range(9)})
    with terminal("find", path, columns=70) as (_, _, until):
        lines = until("Not shown: ").splitlines()
    assert max(len(line) + len(re.findall("[日本語]", line)) for line in lines) <= 70
    assert run("find", path).stdout.decode().count("日本語" * 30) == 9


NEED_A_BRAIN = [
    *(read for read, _ in READS),
    *(["health"], ["verify"], ["repair"], ["compact"], ["tag", "x"], ["revert", 0], ["ui"]),
    *(["export", "out.jsonl"], ["persist", "copy"]),
]


@pytest.mark.parametrize("command", NEED_A_BRAIN, ids=str)
def test_only_a_load_or_an_import_starts_a_brain(path, command):
    assert "holds no brain" in complaint(command[0], path, *command[1:])
    assert not path.exists()


def test_a_dry_run_starts_no_brain(path, source):
    assert answer("load", path, source, *LOAD, "--dry-run")["added"] == 2
    assert not path.exists()


def test_reads_change_no_file(tickets):
    def files():
        return {file: file.read_bytes() for file in tickets.rglob("*") if file.is_file()}

    before = files()
    for read, _ in READS:
        run(read[0], tickets, *read[1:])
    assert files() == before


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["nothing"],
        ["get", "b"],
        ["find", "b", "--nothing"],
        ["find", "b", "--where", "{bad"],
        ["find", "b", "--where", "[]"],
        ["find", "b", "--limit", "many"],
        ["find", "b", "--format", "xml"],
        ["find", "b", "--json", "--format", "csv"],
        ["find", "b", "--raw"],
        ["find", "b", "--memory-limit", "lots"],
        ["host"],
    ],
    ids=str,
)
def test_wrong_usage_exits_with_2(arguments):
    assert complaint(*arguments, code=2)


def test_a_refusal_gives_the_remedy_in_flags(tickets, tmp_path):
    assert "status" in complaint("find", tickets, "--where", '{"statsu": 1}')
    assert "2026-06-01T12:00:00Z" in complaint("find", tickets, "--as-of", "2025-13-01")
    assert "nope" in complaint("sql", tickets, "select nope from ticket", "--format", "csv")
    assert '"nobody"' in complaint("get", tickets, "nobody")
    late = tmp_path / "late.csv"
    late.write_text("ticket,at,status\nT-3,2025-06-03,open\n")
    assert "--late rewrite" in complaint("load", tickets, late, *LOAD)
    assert "--from-id" in complaint("load", tickets, late, *LOAD, "--missing", "skip")
    run("load", tickets, late, *LOAD, "--late", "rewrite")
    assert answer("count", tickets, "--as-of", "2025-06-04") == 3
    assert "hunter2" not in complaint("info", "s3://b/c", "--storage-options", "hunter2", code=2)


@pytest.mark.parametrize("format", ["table", "csv", "json", "jsonl", "parquet"])
def test_a_closed_pipe_is_no_error(many, format):
    line = [*COMMAND, "find", many, "--format", format]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.wait(WAIT), process.stderr.read()) == (0, b"")


def test_a_full_disk_is_an_error(tickets):
    with open("/dev/full", "wb") as full:
        line = [*COMMAND, "find", tickets]
        result = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, b"could not be written" in result.stderr) == (1, True)


@pytest.mark.parametrize("limit", [0, 1, 16_384, 16_385, 40_000, 50_000])
def test_a_long_log_has_each_commit_once(many, limit):
    generations = [commit["generation"] for commit in answer("log", many, "--limit", limit)]
    assert generations == list(range(40_000, 0, -1))[:limit]


def test_a_limited_find_says_how_to_go_on(tickets):
    first = run("find", tickets, "--limit", 1, "--json")
    cursor = first.stderr.decode().split()[-1]
    pages = json.loads(first.stdout) + answer("find", tickets, "--limit", 1, "--cursor", cursor)
    assert [entity["id"] for entity in pages] == ["T-1", "T-2"]


def test_standard_input_relations_and_search(path):
    notes = b"id;note\na;the printer is on fire\nb;all is well\n"
    run("load", path, "-", "--id", "id", "--text", "note", "--embedder", "none", stdin=notes)
    run("load", path, "-", "--from-id", "x", "--to-id", "y", stdin=b'{"x": "a", "y": "b"}')
    assert [hit["id"] for hit in answer("find", path, "printer", "--mode", "text")] == ["a"]
    assert [(edge["from"], edge["to"]) for edge in answer("related", path, "b")] == [("a", "b")]


def test_tags_revert_and_compact(tickets):
    run("tag", tickets, "start", 1)
    assert "--replace" in complaint("tag", tickets, "start")
    assert answer("tag", tickets) == {"start": 1}
    assert answer("revert", tickets, "start", "--meta", '{"why": "undo"}')["generation"] == 4
    assert answer("log", tickets, "--limit", 1)[0]["meta"] == {"why": "undo"}
    assert [entity["id"] for entity in answer("find", tickets)] == ["T-1"]
    run("tag", tickets, "start", "--delete")
    run("compact", tickets)
    assert answer("count", tickets, "--as-of", 2) == 2
    assert answer("compact", tickets, "--history-before", 3) == 3
    assert complaint("count", tickets, "--as-of", 2)


def test_health_fails_until_a_repair(tickets):
    assert answer("health", tickets)["healthy"]
    next((tickets / "touch").iterdir()).unlink()
    assert not answer("health", tickets, code=1)["healthy"]
    run("repair", tickets)
    assert answer("verify", tickets)["generation"] == 3
    segment = next((tickets / "segments").iterdir())
    segment.write_bytes(flipped(segment.read_bytes(), [20]))
    assert segment.name in complaint("verify", tickets)


@pytest.mark.parametrize("backend", ["disk", "s3"])
def test_copies_go_to_and_from_any_place(tickets, locate, backend):
    snapshot, restored, imported, exports = (locate(backend) for _ in range(4))
    pairs = (snapshot.options or {}).items()
    reach = [f"--storage-options={key}={value}" for key, value in pairs]
    file = f"{exports.url}.parquet"
    assert answer("persist", tickets, snapshot.url, *reach)["generation"] == 3
    assert "not empty" in complaint("persist", tickets, snapshot.url, *reach)
    run("restore", snapshot.url, restored.url, *reach)
    assert answer("count", restored.url, "--as-of", 1, *reach) == 1
    assert answer("export", tickets, file, "--as-of", 1, *reach)["entities"] == 1
    assert answer("import", imported.url, file, *reach)["added"] == 1
    assert imported.open().get("T-1").metadata == {"status": "open", "amount": 1.5}


def test_a_script_of_queries(tickets):
    script = "select 'é;' as a; -- b;\n;select count(*) as a\nfrom ticket".encode()
    printed = run("sql", tickets, "--format", "jsonl", "--as-of", 1, stdin=script).stdout
    assert [json.loads(line) for line in printed.splitlines()] == [{"a": "é;"}, {"a": 1}]
    run("sql", tickets, stdin=b"select nope; select 1", code=1)
    assert answer("sql", tickets, "select $1 + 1 as n", "--params", "[41]") == [{"n": 42}]


def test_the_prompt_survives_mistakes_and_remembers(many, tmp_path):
    home = {"HOME": str(tmp_path)}
    with terminal("sql", many, env=home) as (process, type_in, until):
        for text, expected in [("select nope;", "error:"), ("select 6 *\r7;", "1 row")]:
            until("sql> ")
            type_in(f"{text}\r")
            printed = until(expected)
        assert "42" in printed
        until("sql> ")
        type_in("\x04")
        assert process.wait(WAIT) == 0
    with terminal("sql", many, env=home) as (process, type_in, until):
        until("sql> ")
        type_in("\x1b[A\r")
        assert "42" in until("1 row")


def test_ctrl_c_stops_a_query(many):
    line = [*COMMAND, "sql", many]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(line, **pipes) as process:
        process.stdin.write(f"select 1; {ENDLESS}".encode())
        process.stdin.close()
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(WAIT) == 130
        assert b"Traceback" not in process.stderr.read()


def test_long_work_shows_progress_on_a_terminal(path, tmp_path):
    os.mkfifo(fifo := tmp_path / "slow.jsonl")
    feed = ["sh", "-c", 'exec yes \'{"n": 1}\' > "$0"', fifo]
    with subprocess.Popen(feed), terminal("load", path, fifo) as (process, type_in, until):
        until(" rows")
        type_in("\x03")
        assert process.wait(WAIT) == 130
    assert answer("info", path)["generation"] == 0


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_flags(shell):
    assert b"as-of" in run("completions", shell).stdout


@pytest.mark.parametrize("program", ["brainlake", "cynapse"])
def test_the_package_installs_the_command(program):
    (script,) = [file for file in metadata.files("brainlake") if file.name == program]
    site = Path(bl.__file__).parent.parent
    # pip's `--target` moves the scripts after it has listed them.
    found = next(file for file in (site / "bin" / program, script.locate()) if file.exists())
    assert bl.__version__ in subprocess.check_output([found, "--version"], text=True)
