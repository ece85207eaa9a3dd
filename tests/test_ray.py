"""`read_brain` on a local Ray cluster with two workers."""

import importlib
import os
import pickle
import subprocess
import sys
from datetime import date
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pytest

import brainlake as bl
from minio_server import minio_server
from s3_proxy import S3Proxy

ROWS = 300_000


@pytest.fixture(scope="module")
def server():
    with minio_server() as server:
        yield server


@pytest.fixture(scope="module")
def ray(server, tmp_path_factory):
    """A cluster that stays on loopback. Its workers have the keys in their environment."""
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks metadata services which cloud it is on, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        **server.environment(),
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system; or Ray swaps the loopback address for the one that faces the internet.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    assert "ray" not in sys.modules, "Ray reads its settings when it is imported"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        import ray

        ray.init(
            address="local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=256 * 2**20,
            _node_ip_address="127.0.0.1",
        )
        try:
            ray.data.DataContext.get_current().enable_progress_bars = False
            yield ray
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def read_brain(ray):
    return importlib.import_module("brainlake.ray").read_brain


def fill(brain, count):
    """Load tickets, and close a third of them in a second generation."""
    ids = [f"t{number:06}" for number in range(count)]
    table = pa.table({"id": ids, "status": ["open"] * count, "amount": range(count)})
    brain.load(table, id="id", type="ticket", at="2024-01-01")
    closed = pa.table({"id": ids[::3], "status": ["closed"] * len(ids[::3])})
    brain.load(closed, id="id", type="ticket", at="2024-02-01")


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """A path, and a handle on it. The third generation is still in the log."""
    path = tmp_path_factory.mktemp("tickets")
    with bl.open(path) as brain:
        fill(brain, ROWS)
        with brain.transaction() as tx:
            tx.remove("t000001")
            tx.add(id="ann", type="person", subtype="agent", service="desk")
            tx.add(id="bob", type="person", visibility="internal")
        yield path, brain


def blocks(ray, dataset):
    return ray.get(dataset.to_arrow_refs())


def assert_same(ray, dataset, results):
    found = pa.concat_tables(block for block in blocks(ray, dataset) if len(block))
    assert found.sort_by("system.id").equals(results.to_arrow().sort_by("system.id"))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"where": {"status": "closed", "amount": {"gte": 1000}}, "fields": ["amount"]},
        {"type": "person"},
        {"type": "person", "include_internal": True},
        {"subtype": "agent", "service": "desk"},
    ],
    ids=str,
)
def test_gives_what_find_gives(ray, read_brain, tickets, arguments):
    path, brain = tickets
    assert_same(ray, read_brain(path, **arguments, override_num_blocks=4), brain.find(**arguments))


@pytest.mark.parametrize("point", [1, "2024-01-15", date(2024, 1, 15)])
def test_as_of(ray, read_brain, tickets, point):
    path, brain = tickets
    dataset = read_brain(path, as_of=point, fields=["status"])
    assert_same(ray, dataset, brain.as_of(1).find(fields=["status"]))


def test_generation_zero_is_empty_and_not_the_newest(read_brain, tickets):
    assert read_brain(tickets[0], as_of=0).count() == 0


def test_no_match_keeps_the_columns(read_brain, tickets):
    dataset = read_brain(tickets[0], where={"status": "lost"}, fields=["amount"])
    assert dataset.count() == 0
    assert dataset.columns() == ["system.id", "amount"]


def test_number_of_blocks(read_brain, tickets):
    def count(**arguments):
        return read_brain(tickets[0], fields=["amount"], **arguments).materialize().num_blocks()

    assert count() == 1
    assert count(override_num_blocks=6) >= 6


def test_ray_can_aggregate_and_limit(read_brain, tickets):
    dataset = read_brain(tickets[0], as_of=2, fields=["amount"], override_num_blocks=2)
    assert dataset.sum("amount") == sum(range(ROWS))
    assert dataset.limit(7).count() == 7


def test_mixed_and_nested_values(read_brain, brain, path):
    brain.add(id="a", metadata={"mixed": 1, "tags": ["x"], "address": {"city": "Oslo"}})
    brain.add(id="b", metadata={"mixed": "one"})
    fields = ["mixed", "tags", "address.city"]
    rows = sorted(read_brain(path, fields=fields).take_all(), key=lambda row: row["system.id"])
    assert rows == brain.find(fields=fields).to_pylist()


def test_stays_at_its_generation_through_writes_and_compaction(ray, read_brain, open_brain, path):
    brain = open_brain(grace=0)
    brain.add_many({"id": f"e{number}", "metadata": {"n": number}} for number in range(100))
    brain.checkpoint()
    expected, dataset, files = brain.find(), read_brain(path), brain.files()
    expected.to_arrow()
    brain.update_many({"id": f"e{number}", "metadata": {"n": -1}} for number in range(100))
    brain.checkpoint()
    brain.compact()
    brain.cleanup()
    assert not all((path / file).exists() for file in files)
    assert_same(ray, dataset, expected)


def test_history_that_was_given_up_is_an_error(read_brain, brain, path):
    brain.add(id="a", metadata={"n": 1})
    dataset = read_brain(path)
    brain.update("a", metadata={"n": 2})
    assert brain.compact_history(before=2) == 2
    with pytest.raises(bl.GenerationCompactedError):
        dataset.take_all()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"where": {"staus": "open"}}, bl.UnresolvableFieldError),
        ({"as_of": 99}, bl.BadQueryParameterError),
        ({"override_num_blocks": 0}, bl.BadQueryParameterError),
        ({"worker_storage_options": {"aws_region": "us-east-1"}}, bl.BadQueryParameterError),
    ],
)
def test_mistakes_are_refused_by_the_call(read_brain, tickets, arguments, error):
    with pytest.raises(error):
        read_brain(tickets[0], **arguments)


def test_a_missing_brain_is_not_created(read_brain, path):
    with pytest.raises(bl.StoreNotFoundError):
        read_brain(path)
    assert not path.exists()


def test_two_workers_read_at_once(ray, read_brain, server, on_s3, tmp_path):
    options = server.options()

    def meet():
        import time

        Path(tmp_path, str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return options

    dataset = read_brain(
        on_s3,
        fields=["amount"],
        storage_options=options,
        worker_storage_options=meet,
        override_num_blocks=2,
    )
    assert sum(map(len, blocks(ray, dataset))) == ROWS
    assert len({int(name) for name in os.listdir(tmp_path)} - {os.getpid()}) == 2


@pytest.fixture(scope="module")
def on_s3(server):
    url = f"s3://{server.bucket}/{uuid4().hex}"
    with bl.open(url, storage_options=server.options()) as brain:
        fill(brain, ROWS)
    return url


def test_s3_workers_use_their_environment_and_read_only_what_is_asked(read_brain, server, on_s3):
    def read(**arguments):
        with S3Proxy(server.port) as proxy:
            dataset = read_brain(on_s3, storage_options=server.options(proxy.endpoint), **arguments)
            with proxy.recording() as traffic:
                rows = dataset.materialize().count()
        assert {request.method for request in traffic} <= {"GET", "HEAD", "LIST"}
        return rows, traffic.bytes_read

    rows, whole = read()
    few, narrow = read(where={"amount": {"lt": 10}}, fields=["status"])
    assert (rows, few) == (ROWS, 10)
    assert 0 < narrow < whole


def test_worker_storage_options_come_before_the_environment(read_brain, server, on_s3):
    wrong = {**server.options(), "aws_secret_access_key": "dummy-wrong-key"}
    dataset = read_brain(
        on_s3, storage_options=server.options(), worker_storage_options=lambda: wrong
    )
    with pytest.raises(bl.StorageError):
        dataset.take(1)


def test_no_credentials_reach_the_tasks(read_brain, server, on_s3, monkeypatch):
    monkeypatch.setattr("brainlake.ray.read_datasource", lambda source, **_: source)
    source = read_brain(on_s3, storage_options=server.options())
    sent = pickle.dumps((source, source.get_read_tasks(2)))
    assert server.endpoint.encode() in sent
    assert server.secret_key.encode() not in sent
    assert server.access_key.encode() not in sent


def test_without_ray_the_import_says_how_to_get_it():
    script = "import sys; sys.modules['ray'] = None; import brainlake; import brainlake.ray"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert "pip install 'brainlake[ray]'" in result.stderr.splitlines()[-1]
