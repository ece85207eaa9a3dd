"""Actions for `S3Proxy.inject`: the ways in which a store and its network misbehave."""

import threading

from s3_proxy import error_reply
from support import WAIT

COMMIT = r"/log/\d{20}\.log$"
TABLE = r"/(segments|touch|edges|time)/"
WRITES = "PUT|POST|DELETE"
# Few retries keep short the tests in which a fault never clears.
IMPATIENT = {"max_retries": 1, "retry_timeout": 2, "timeout": "1s"}


def answer(status, code):
    """Answer with an error, without troubling the server."""
    return lambda request, forward: error_reply(status, code)


slow_down = answer(503, "SlowDown")
deny = answer(403, "AccessDenied")


def hang_up(request, forward):
    return None


def stall(proxy):
    """Say nothing for as long as the proxy lives."""

    def action(request, forward):
        proxy.closed.wait()

    return action


def cut_short(request, forward):
    """Hang up halfway through the body of a success."""
    reply = forward()
    if reply.status < 300:
        reply.body = reply.body[: len(reply.body) // 2]
    return reply


def landed(then, meanwhile=lambda: None):
    """Let the server do as it was asked, but give the client the outcome of `then`."""

    def action(request, forward):
        forward()
        meanwhile()
        return then(request, forward)

    return action


def after(work):
    """Keep the request waiting until `work` is done, which makes it lose any race with it."""

    def action(request, forward):
        work()
        return forward()

    return action


def ignore_condition(request, forward):
    """Report success where put-if-absent should have failed, as some stores do."""
    reply = forward()
    if reply.status == 412:
        reply.status, reply.headers, reply.body = 200, {"etag": '"0"'}, b""
    return reply


class Gate:
    """Holds requests back until the end of its `with` block."""

    def __init__(self):
        self._reached, self._opened = threading.Event(), threading.Event()

    def __call__(self, request, forward):
        self._reached.set()
        self._opened.wait(WAIT)
        return forward()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._opened.set()

    def wait(self):
        assert self._reached.wait(WAIT), "no request reached the gate"
