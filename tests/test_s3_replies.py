"""The limits of S3, and the replies that its client would misread."""

import re
import time

import pytest

import brainlake as bl
from locations import Location
from s3_faults import COMMIT, IMPATIENT, TABLE, answer, cut_short, deny, hang_up, landed, slow_down
from s3_proxy import Reply
from stories import answers, assert_carries_on, write_story
from support import found


def below(location, folder):
    root = f"{location.root}/{folder}"
    return location.enter_context(
        Location(f"s3://{root}", root, location.filesystem, location.options)
    )


def test_a_listing_that_breaks_off_is_sent_again(s3, watched, proxy):
    expected = answers(write_story(s3.open()))
    fault = proxy.inject(cut_short, "LIST", times=2)
    assert answers(watched.open(read_only=True)) == expected
    assert fault.hits == 2


def test_a_listing_is_followed_through_short_and_empty_pages(s3, watched, proxy):
    expected = answers(write_story(s3.open()))

    def one_key_a_page(request, forward):
        page = int(request.query.pop("continuation-token", ["0"])[0])
        keys = re.findall(rb"<Contents>.*?</Contents>", listings[request.key])
        content = keys[page // 2] if page % 2 else b""
        more = f"<NextContinuationToken>{page + 1}</NextContinuationToken>".encode()
        more *= page + 1 < 2 * len(keys)
        return Reply(200, {}, b"<ListBucketResult>" + content + more + b"</ListBucketResult>")

    def remember(request, forward):
        reply = forward()
        listings[request.key] = reply.body
        return reply

    listings = {}
    proxy.inject(remember, "LIST")
    watched.open(read_only=True)
    proxy.heal()
    fault = proxy.inject(one_key_a_page, "LIST")
    assert answers(watched.open(read_only=True)) == expected
    assert fault.hits > 10


@pytest.mark.parametrize(
    ("status", "code", "method", "key"),
    [
        (400, "RequestTimeout", "PUT", COMMIT),
        (409, "OperationAborted", "PUT", TABLE),
        (409, "OperationAborted", "GET", COMMIT),
    ],
)
def test_a_reply_that_says_to_retry_is_retried(s3, watched, proxy, status, code, method, key):
    brain = watched.open()
    s3.open().add(id="a")
    fault = proxy.inject(answer(status, code), method, key, times=1)
    assert found(brain) == ["a"]
    assert_carries_on(brain)
    assert fault.hits == 1


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [
        (400, "EntityTooLarge", "storage_options"),
        (403, "InvalidObjectState", "archive"),
        (403, "RequestTimeTooSkewed", "clock"),
    ],
)
def test_a_reply_that_will_not_change_is_not_retryable(watched, proxy, status, code, remedy):
    brain = watched.open()
    proxy.inject(answer(status, code), "PUT|GET")
    with pytest.raises(bl.StorageError, match=code) as caught:
        brain.add()
    assert not caught.value.retryable
    assert remedy in caught.value.help


def test_a_delete_that_is_denied_inside_a_success_is_not_retryable(watched, proxy):
    brain = watched.open(grace=0)
    brain.cleanup()
    (old,) = watched.sizes("manifest/")
    error = f"<Key>{watched.key}/{old}</Key><Code>AccessDenied</Code><Message>no</Message>"
    reply = Reply(200, {}, f"<DeleteResult><Error>{error}</Error></DeleteResult>".encode())
    proxy.inject(lambda request, forward: reply, "POST")
    with pytest.raises(bl.StorageError, match="denied access") as caught:
        brain.cleanup()
    assert not caught.value.retryable


@pytest.mark.parametrize("folder", ["redirects", "NoSuchBucket", "ExpiredToken"])
def test_a_word_in_the_url_is_not_taken_for_the_stores_reply(watched, proxy, folder):
    brain = below(watched.using(**IMPATIENT), folder).open()
    assert found(brain) == []
    proxy.inject(slow_down, "PUT")
    with pytest.raises(bl.StorageError) as caught:
        brain.add()
    assert caught.value.retryable


@pytest.mark.parametrize("first", [hang_up, answer(504, "GatewayTimeout")], ids=["lost", "504"])
def test_a_refused_retry_does_not_settle_the_attempt_before_it(watched, proxy, first):
    brain = watched.using(**IMPATIENT).open()
    brain.add()
    proxy.inject(first, "PUT", COMMIT, times=1)
    proxy.inject(slow_down, "PUT", COMMIT)
    with pytest.raises(bl.CommitUnknownError):
        brain.add()


def test_a_commit_that_landed_before_access_ended_is_not_called_refused(s3, watched, proxy):
    brain = watched.open()
    brain.add()
    proxy.inject(landed(hang_up, lambda: proxy.inject(deny)), "PUT", COMMIT, times=1)
    with pytest.raises(bl.CommitUnknownError):
        brain.add()
    assert s3.open().count() == 2


def delayed(request, forward):
    time.sleep(2.1)
    return forward()


def test_a_large_upload_or_a_copy_may_outlast_the_timeout(watched, proxy, locate):
    brain = watched.using(timeout="2s").open()
    brain.add()
    fault = proxy.inject(delayed, "PUT", "/blobs/")
    brain.vfs.write_file("/large", bytes(4 * 2**20))
    brain.persist(locate("s3").url)
    assert fault.hits == 2


def test_the_longest_folder_leaves_room_for_every_name(s3):
    def folder(length):
        return ("/".join(["x" * 99] * 9))[: length - len(s3.key) - 2] + "y"

    with pytest.raises(bl.LimitExceededError):
        below(s3, folder(801)).open()
    brain = below(s3, folder(800)).open()
    brain.add("words", vector=[1, 2])
    brain.checkpoint()
    brain.repair_index(rebuild="all")
    assert brain.verify().files == len(brain.files())
