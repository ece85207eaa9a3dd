"""A store that misbehaves gives the right answer or a typed error, and loses nothing."""

from collections import Counter
from random import Random

import pytest

import brainlake as bl
from locations import tables
from s3_faults import (
    COMMIT,
    IMPATIENT,
    TABLE,
    WRITES,
    answer,
    cut_short,
    deny,
    hang_up,
    landed,
    slow_down,
    stall,
)
from s3_proxy import S3Proxy
from stories import answers, assert_carries_on, write_story
from support import found

PAGE = 1000  # The most keys that one listing gives.


@pytest.fixture
def expected(s3):
    with s3.open() as brain:
        return answers(write_story(brain))


def once_per_key(fault):
    """Break the first request for each key, and let the later ones through."""
    seen = Counter()

    def action(request, forward):
        seen[request.method, request.key] += 1
        return fault(request, forward) if seen[request.method, request.key] == 1 else forward()

    return action


@pytest.mark.parametrize(
    "fault",
    [slow_down, answer(500, "InternalError"), hang_up, cut_short],
    ids=["503", "500", "hang up", "cut short"],
)
def test_reads_ride_out_passing_faults(expected, watched, proxy, fault):
    proxy.inject(once_per_key(fault), "GET")
    assert answers(watched.open(read_only=True)) == expected


@pytest.mark.parametrize(("method", "key"), [("LIST", ""), ("GET", COMMIT), ("GET", TABLE)])
def test_a_read_that_times_out_is_sent_again(expected, watched, proxy, method, key):
    fault = proxy.inject(stall(proxy), method, key, times=1)
    assert answers(watched.using(timeout="1s").open(read_only=True)) == expected
    assert fault.hits == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_flaky_store_loses_nothing(watched, s3, proxy, seed):
    rng = Random(seed)
    faults = [slow_down, hang_up, landed(hang_up), landed(answer(500, "InternalError"))]

    def flaky(request, forward):
        return rng.choice(faults)(request, forward) if rng.random() < 0.1 else forward()

    proxy.inject(flaky)
    with watched.open(grace=0) as brain:
        brain.add(id="a", metadata={"n": 0})
        for n in range(1, 25):
            if n % 6 == 0:
                brain.load([{"id": "a", "n": n}], id="id")
                brain.compact()
                brain.cleanup()
            else:
                brain.update("a", metadata={"n": n})
    assert any(request.status in (None, 500, 503) for request in proxy.requests)
    reader = s3.open(read_only=True)
    assert [version.entity.metadata["n"] for version in reader.history("a")] == list(range(25))
    assert reader.verify().generation == 25


@pytest.mark.parametrize("kind", ["503", "time-out"])
@pytest.mark.parametrize("key", ["", COMMIT, TABLE], ids=["everything", "log", "tables"])
def test_a_lasting_fault_is_a_retryable_error(expected, watched, proxy, kind, key):
    proxy.inject(slow_down if kind == "503" else stall(proxy), key=key)
    impatient = watched.using(**IMPATIENT)
    with pytest.raises(bl.StorageError) as caught:
        answers(impatient.open(read_only=True))
    assert caught.value.retryable
    assert caught.value.help
    assert max(Counter((r.key, r.headers.get("range")) for r in proxy.requests).values()) <= 8


def test_a_handle_recovers_once_the_store_does(expected, watched, proxy):
    brain = watched.using(**IMPATIENT).open()
    proxy.inject(slow_down, key=TABLE)
    with pytest.raises(bl.StorageError):
        answers(brain)
    proxy.heal()
    assert answers(brain) == expected


def test_a_commit_that_the_store_keeps_refusing_writes_nothing(expected, watched, proxy):
    brain = watched.using(**IMPATIENT).open()
    proxy.inject(slow_down, "PUT", COMMIT)
    with pytest.raises((bl.StorageError, bl.CommitUnknownError)):
        brain.add(id="b")
    assert len(proxy.requests.only("PUT", COMMIT)) <= 20
    proxy.heal()
    assert answers(brain) == expected
    assert_carries_on(brain)


@pytest.mark.parametrize("key", [TABLE, "/manifest/"], ids=["tables", "manifest"])
def test_failed_upkeep_changes_no_answer(expected, watched, s3, proxy, key):
    brain = watched.using(**IMPATIENT).open()
    proxy.inject(slow_down, "PUT", key)
    with pytest.raises(bl.StorageError):
        brain.compact()
    proxy.heal()
    assert answers(brain) == answers(s3.open(read_only=True)) == expected
    assert_carries_on(brain)


def test_a_server_that_is_down_is_a_retryable_error(s3, minio):
    with S3Proxy(minio.port) as stopped:
        location = s3.through(stopped).using(**IMPATIENT)
    with pytest.raises(bl.StorageError) as caught:
        location.open()
    assert caught.value.retryable


@pytest.mark.parametrize("option", ["aws_access_key_id", "aws_secret_access_key"])
def test_wrong_keys_are_not_retried(expected, watched, proxy, option):
    with pytest.raises(bl.StorageError) as caught:
        watched.using(**{option: "mistaken"}).open()
    assert not caught.value.retryable
    assert {request.status for request in proxy.requests} == {403}
    assert max(Counter(request.key for request in proxy.requests).values()) == 1


def test_denied_writes_leave_a_handle_that_still_reads(expected, watched, proxy):
    proxy.inject(deny, WRITES)
    brain = watched.open()
    for write in (brain.add, brain.compact, lambda: brain.load([{"n": 1}])):
        with pytest.raises(bl.StorageError) as caught:
            write()
        assert not caught.value.retryable
    assert answers(brain) == expected


@pytest.mark.parametrize("key", [COMMIT, TABLE, "/manifest/"], ids=["log", "tables", "manifest"])
def test_a_denied_read_is_not_taken_for_a_missing_file(expected, watched, proxy, key):
    proxy.inject(deny, "GET", key)
    with pytest.raises(bl.StorageError) as caught:
        answers(watched.open(read_only=True))
    assert not caught.value.retryable


@pytest.mark.parametrize("read_only", [True, False])
def test_a_missing_bucket_is_named(locate, read_only):
    with pytest.raises(bl.StoreNotFoundError, match="no-such-bucket"):
        locate("s3", bucket="no-such-bucket").open(read_only=read_only)


def test_an_empty_prefix_is_not_made_a_brain_by_a_reader(s3):
    with pytest.raises(bl.StoreNotFoundError):
        s3.open(read_only=True)
    assert s3.sizes() == {}


@pytest.mark.parametrize("server", ["minio", "aws"])
def test_a_wrong_region_is_explained(watched, proxy, server):
    if server == "aws":
        proxy.inject(answer(301, "PermanentRedirect"))
    with pytest.raises(bl.StorageError) as caught:
        watched.using(aws_region="eu-north-1").open()
    assert not caught.value.retryable
    assert "region" in caught.value.help


def test_more_than_a_page_of_log_objects(s3, locate):
    count = PAGE + 100
    with s3.open() as writer:
        first = s3.sizes("manifest/").keys()
        for number in range(count):
            writer.add(f"version {number}.", id="a", if_exists="merge")
    # As if every writer had died before its manifest, so the tail is longer than one listing.
    for name in s3.sizes("manifest/").keys() - first:
        s3.delete(name)
    assert len(s3.sizes("log/")) > count

    brain = s3.open(grace=0)
    assert (brain.generation(), len(brain.history("a"))) == (count, count)
    backup = locate("disk")
    assert backup.back_up(brain).generation == backup.open().get("a").rev == count

    brain.compact_history(before=count)
    brain.cleanup()
    logs = [s3.read(name) for name in s3.sizes("log/")]
    assert sum(b"version " in content for content in logs) <= 1
    assert s3.open(read_only=True).get("a").rev == count


def test_more_than_a_page_of_abandoned_files(expected, s3):
    position = min(s3.sizes("segments/")).partition("-")[0]
    for number in range(PAGE + 100):
        s3.write(f"{position}-{number:016x}-entity.parquet", b"abandoned")
    brain = s3.open(grace=0)
    brain.cleanup()
    assert s3.tables() == tables(brain.files())
    assert answers(s3.open()) == expected


@pytest.mark.parametrize("suffix", ["2", "-old", " größe 100% #1+"])
def test_a_prefix_that_extends_another_is_another_brain(s3, suffix):
    s3.open().add(id="ours")
    with bl.open(s3.url + suffix, storage_options=s3.options, grace=0) as neighbour:
        neighbour.add(id="theirs")
        neighbour.compact()
        neighbour.cleanup()
    with bl.open(s3.url + suffix, storage_options=s3.options) as neighbour:
        assert found(neighbour) == ["theirs"]
    with bl.open(s3.url + "/", storage_options=s3.options) as ours:
        assert found(ours) == ["ours"]


@pytest.mark.parametrize(
    ("name", "value"), [("aws_regoin", "us-east-1"), ("max_retries", "many"), ("timeout", "soon")]
)
def test_a_meaningless_storage_option_is_pointed_out(watched, proxy, name, value):
    with pytest.raises(bl.BadQueryParameterError, match=f"{name}|{value}"):
        watched.using(**{name: value}).open()
    assert proxy.requests == []
