"""Files of every format, by path, folder, glob and URL. CSV's spellings are in test_csv.py."""

import gzip
import json
import os
import random
import threading
from base64 import b64encode
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from support import contents, day, found, refused, typed, utc

ROWS = [{"id": "007", "name": "Zoë", "age": 30}, {"id": "b", "name": 'a,"b"\nc', "age": 40}]
EXPECTED = {row["id"]: {"name": row["name"], "age": row["age"]} for row in ROWS}


def written(write):
    def encode(rows):
        sink = pa.BufferOutputStream()
        write(pa.Table.from_pylist(rows), sink)
        return sink.getvalue().to_pybytes()

    return encode


def ipc(new, **options):
    def write(table, sink):
        with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write(table)

    return written(write)


TABS = pa.csv.WriteOptions(delimiter="\t")
FORMATS = {
    "csv": written(pa.csv.write_csv),
    "tsv": written(lambda table, sink: pa.csv.write_csv(table, sink, TABS)),
    "json": lambda rows: json.dumps(rows, indent=2).encode(),
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "parquet": written(pq.write_table),
    "feather": ipc(pa.ipc.new_file, compression="lz4"),
    "arrows": ipc(pa.ipc.new_stream),
}


@pytest.fixture
def brain():
    with bl.open("memory://") as brain:
        yield brain


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return write


@pytest.mark.parametrize("name", ["rows.{}", "ROWS.{}.gz", "download", "download.gz"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_loads_alike(brain, save, kind, name):
    content = FORMATS[kind](ROWS)
    if name.endswith(".gz"):
        content = gzip.compress(content[:9]) + gzip.compress(content[9:])
    brain.load(save(name.format(kind), content), id="id")
    assert typed(contents(brain)) == typed(EXPECTED)


@pytest.mark.parametrize("pattern", ["{}", "{}/*/*", "{}/**/part-?.*", "file://{}/a/part-*"])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_folders_and_globs_give_their_data_files(brain, save, tmp_path, kind, pattern):
    for number, row in enumerate(ROWS):
        save(f"out [1]/a/part-{number}.{kind}", FORMATS[kind]([row]))
    for aside in ["a/_SUCCESS", "a/.part-0.crc", "README.md", f"_temporary/0/left.{kind}"]:
        save(f"out [1]/{aside}", "not data")
    brain.load(pattern.format(tmp_path / "out [1]"), id="id")
    assert contents(brain) == EXPECTED


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_pipe_loads(brain, tmp_path, kind):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(FORMATS[kind](ROWS),), daemon=True).start()
    brain.load(pipe, id="id")
    assert contents(brain) == EXPECTED


def test_a_glob_reads_files_of_any_formats_in_order_of_name(brain, save, tmp_path):
    for number, kind in enumerate(["csv", "jsonl", "parquet", "csv"]):
        save(f"{number}.{kind}", FORMATS[kind]([{"id": "a", "n": number}]))
    brain.load(tmp_path / "*", id="id", duplicates="last")
    assert contents(brain) == {"a": {"n": 3}}
    with refused(brain, bl.BadQueryParameterError, "both CSV and JSON"):
        brain.load(tmp_path, id="id")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_partition_folders_are_columns(brain, save, tmp_path, kind):
    save(f"year=2025/zip=02134/0.{kind}", FORMATS[kind]([{"id": "a"}]))
    save(f"year=__HIVE_DEFAULT_PARTITION__/zip=9%2F4/0.{kind}", FORMATS[kind]([{"id": "b"}]))
    brain.load(tmp_path, id="id", columns=["year", "zip"])
    assert contents(brain) == {"a": {"year": 2025, "zip": "02134"}, "b": {"zip": "9/4"}}


@pytest.mark.parametrize("name", ["none.csv", "none/*.csv", "[", "gs://user:hunter2@bucket/a.csv"])
def test_a_source_that_is_not_there_is_refused(brain, name):
    with refused(brain, bl.BadQueryParameterError) as caught:
        brain.load(name)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("book.xlsx", b"PK\x03\x04rest", "workbook"),
        ("page.csv", b"<!doctype html><p>Sign in", "web page"),
        ("rows.parquet", b"id\na\n", "as Parquet"),
        ("rows.csv.gz", gzip.compress(b"id\n" + b"a\n" * 999)[:-9], "rows.csv.gz"),
        ("rows.csv", b"", "no header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_refused(brain, save, name, content, told):
    with refused(brain, bl.ValidationRefusedError, told):
        brain.load(save(name, content))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_file_loads_or_is_refused(brain, save, kind):
    content, rng = FORMATS[kind](ROWS), random.Random(kind)
    refusals = 0
    for _ in range(30):
        damaged = bytearray(content[: rng.choice([len(content), rng.randrange(len(content))])])
        if len(damaged) == len(content):
            damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        try:
            brain.load(save(f"rows.{kind}", bytes(damaged)), id="id")
        except (bl.ValidationRefusedError, bl.BadQueryParameterError):
            refusals += 1
    assert refusals > 5


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("parquet", {"csv": {"delimiter": ";"}}),
        ("json", {"csv": {}}),
        ("dicts", {"csv": {"delimiter": ";"}}),
        ("dicts", {"storage_options": {"aws_region": "eu-west-1"}}),
        ("csv", {"storage_options": {"aws_region": "eu-west-1"}}),
        *((kind, {"time_format": "%d/%m/%Y"}) for kind in ["dicts", "csv", "parquet"]),
        *((kind, {"time_format": {"born": "%d/%m/%Y"}}) for kind in ["dicts", "csv", "parquet"]),
    ],
    ids=str,
)
def test_an_option_that_does_not_apply_is_refused(brain, save, kind, options):
    source = ROWS if kind == "dicts" else save(f"rows.{kind}", FORMATS[kind](ROWS))
    with refused(brain, bl.BadQueryParameterError, next(iter(options))):
        brain.load(source, id="id", **options)


def test_json_keeps_its_types_and_leaves_absent_keys_alone(brain, save):
    brain.add(id="a", metadata={"kept": 1, "dropped": 1})
    values = {"i": 2**63 - 1, "f": 1.0, "g": 0.1 + 0.2, "s": '}"$\\', "inf": float("inf")}
    values |= {"$date": 1, "deep": {"$date": 1, "$$": [1, "1", None, {}]}, "day": "2025-03-01"}
    line = json.dumps({"id": "a", "dropped": float("nan"), **values})
    brain.load(save("a.jsonl", f"\ufeff{line}\r\n  \r\n"), id="id")
    assert typed(brain.get("a").metadata) == typed({"kept": 1, **values})


@pytest.mark.parametrize("number", ["18446744073709551617", "-9223372036854775809", "1e999"])
def test_a_json_number_is_never_rounded(brain, save, number):
    file = save("a.jsonl", f'{{"id": "a"}}\n{{"id": "b", "n": {{"deep": [{number}]}}, "m": 1}}')
    with refused(brain, bl.ValidationRefusedError, f'line 2: the number {number} in "n"'):
        brain.load(file, id="id")
    brain.load(file, id="id", columns=["m"])
    brain.load(save("b.jsonl", f'{{"id": {number}}}'), id="id")
    assert found(brain) == sorted(["a", "b", number])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{"id": "a"}\n{"id": "b"\n{"id": "c"}', 2),
        ('[{"id": "a"},\n{"id": "b"}', 2),
        ('[{"id": "a"},\n{\n"id": b}]', 3),
        ('{"id": "a"}\n\n[1, 2]', 3),
        ('{"id": "a"}\n\n{"id": null}', 3),
        ('{"id": "a"}\n{"id": "Zo\xeb"}', 2),
    ],
)
def test_a_fault_in_json_is_refused_with_its_line(brain, save, text, line):
    with refused(brain, bl.ValidationRefusedError, f"a.json, line {line}:") as caught:
        brain.load(save("a.json", text.encode("latin-1")), id="id")
    assert caught.value.line == line


@pytest.mark.parametrize("kind", ["dicts", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("value", "time_format", "expected"),
    [
        ("31 Jan 2025 14:05", None, utc(2025, 1, 31, 14, 5)),
        ("03/04/2025", "%d/%m/%Y", utc(2025, 4, 3)),
        ("03/04/25 1:02:03.5 PM", "%m/%d/%y %I:%M:%S.%f %p", utc(2025, 3, 4, 13, 2, 3, 500_000)),
        ("01/Mar/2025:01:00 +0100", "%d/%b/%Y:%H:%M %z", day(1)),
        (20250301, "%Y%m%d", day(1)),
        ("2025-03", "%Y-%m", day(1)),
        (1740787200, "epoch_s", day(1)),
        (1740787200.25, "epoch_s", utc(2025, 3, 1, 0, 0, 0, 250_000)),
        (1740787200000, "epoch_ms", day(1)),
        (45717.5, "spreadsheet", utc(2025, 3, 1, 12)),
    ],
    ids=str,
)
def test_time_format_reads_the_times_of_any_source(brain, save, kind, value, time_format, expected):
    rows = [{"id": "a", "t": value}]
    source = rows if kind == "dicts" else save(f"a.{kind}", FORMATS[kind](rows))
    if time_format:
        with refused(brain, bl.ValidationRefusedError, "time_format"):
            brain.load(source, id="id", time="t")
    brain.load(source, id="id", time="t", time_format=time_format)
    assert brain.get("a").created_at == expected


def test_time_format_can_name_other_columns(brain):
    rows = [{"id": "a", "t": "2025-03-01", "born": 19900403}]
    brain.load(rows, id="id", time="t", time_format={"born": "%Y%m%d"})
    assert typed(contents(brain)) == typed({"a": {"born": date(1990, 4, 3)}})


@pytest.mark.parametrize("time_format", ["DD/MM/YYYY", "%Q", "%H %Z", "%S,%f", 5, {"t": 5}])
def test_a_time_format_that_cannot_work_is_refused(brain, time_format):
    with refused(brain, bl.BadQueryParameterError, "time_format"):
        brain.load([{"id": "a", "t": "1"}], id="id", time="t", time_format=time_format)


@pytest.mark.parametrize("pattern", ["", "/", "/*.{}.gz", "/part-?.*", "/part-[01].*"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_bucket_is_reached_as_the_brain_is(locate, kind, pattern):
    files, brain = locate("s3"), locate("s3").open()
    for number, row in enumerate(ROWS):
        files.write(f"part-{number}.{kind}.gz", gzip.compress(FORMATS[kind]([row])))
    files.write("_logs/part-2.txt", b"not data")
    brain.load(files.url + pattern.format(kind), id="id")
    assert contents(brain) == EXPECTED


def test_a_bucket_is_reached_with_its_own_options(brain, s3):
    rows = [{"id": str(number), "text": str(number) * 3_000_000} for number in range(3)]
    s3.write("large.parquet", written(lambda *to: pq.write_table(*to, compression="none"))(rows))
    url = f"{s3.url}/large.parquet"
    wrong = s3.options | {"aws_secret_access_key": "hunter2-hunter2"}
    with refused(brain, bl.StorageError, "denied access") as caught:
        brain.load(url, storage_options=wrong)
    assert "hunter2" not in repr(vars(caught.value)) + str(caught.value)
    for bad in [f"{url}.not", f"{s3.url}/*.csv", f"{url}?X-Amz-Signature=hunter2"]:
        with refused(brain, bl.BadQueryParameterError) as caught:
            brain.load(bad, storage_options=s3.options)
        assert "hunter2" not in str(caught.value)
    brain.load(url, id="id", storage_options=s3.options)
    assert contents(brain) == {row["id"]: {"text": row["text"]} for row in rows}


class Site(BaseHTTPRequestHandler):
    """Serves `ROWS` in chunks and with no ranges, as a server that makes them up would."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        route, _, query = self.path[1:].partition("?")
        login = "Basic " + b64encode(b"me:hunter2@").decode()
        allowed = query == "key=hunter2" or self.headers["Authorization"] == login
        status = {"moved": 302, "gone": 404}.get(route, 200 if allowed else 403)
        body = FORMATS.get(route, FORMATS["csv"])(ROWS)
        self.send_response(status)
        self.send_header("Location", "/csv?key=hunter2")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(body), body, b"0\r\n\r\n" * (route != "cut")))

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "url", [*(f"{{}}/{kind}?key=hunter2" for kind in FORMATS), "me:hunter2%40@{}/csv", "{}/moved"]
)
def test_a_web_address_loads(brain, site, url):
    brain.load("http://" + url.format(site), id="id")
    assert contents(brain) == EXPECTED


@pytest.mark.parametrize(
    ("route", "error"),
    [("gone", bl.BadQueryParameterError), ("cut", bl.StorageError), ("csv", bl.StorageError)],
)
def test_a_failed_download_loads_nothing_and_shows_no_secret(brain, site, route, error):
    query = "key=hunter2" + "-stale" * (route == "csv")
    with refused(brain, error, f"{site}/{route}") as caught:
        brain.load(f"http://me:hunter2@{site}/{route}?{query}", id="id")
    assert "hunter2" not in repr(vars(caught.value)) + str(caught.value)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream], ids=["file", "stream"])
def test_no_length_in_an_arrow_file_is_taken_on_trust(tmp_path, writer, compression):
    table = pa.table({"id": ["a", "b"] * 40, "kind": pa.array(["x"] * 80).dictionary_encode()})
    sink, path = pa.BufferOutputStream(), tmp_path / "rows.arrow"
    with writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(table)
    content, outcomes = sink.getvalue().to_pybytes(), set()
    with bl.open("memory://") as brain:
        # The sixth byte of any word that is a length makes it terabytes.
        for at in range(5, len(content), 8):
            path.write_bytes(content[:at] + b"\x7f" + content[at + 1 :])
            try:
                outcomes.add(brain.load(path, dry_run=True).added)
            except bl.BrainyError as error:
                outcomes.add(type(error))
    assert {80, bl.ValidationRefusedError} <= outcomes
