"""An HTTP proxy on loopback that counts, delays and breaks the requests to an S3 server.

with S3Proxy(server.port, delay=0.03) as proxy:
    brain = bl.open(url, storage_options=server.options(proxy.endpoint))
    with proxy.recording() as traffic:
        brain.get("a")
    print(len(traffic), traffic.bytes_read, traffic.round_trips)
"""

import math
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    """One request. A listing has the method `LIST`, and its prefix as the key."""

    method: str
    bucket: str
    key: str
    query: dict[str, list[str]] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    sent: int
    start: float
    end: float = math.inf
    received: int = 0
    status: int | None = None


class Traffic(list[Request]):
    """Requests in the order of their arrival."""

    def only(self, method: str | None = None, key: str = "") -> "Traffic":
        """Select by regular expressions: for the whole method, and for a part of the key."""
        return Traffic(request for request in self if _matches(request, method, key))

    @property
    def bytes_read(self) -> int:
        return sum(request.received for request in self)

    @property
    def bytes_written(self) -> int:
        return sum(request.sent for request in self)

    @property
    def round_trips(self) -> int:
        """The longest chain of requests in which each began after the one before had ended.

        Requests that were issued together count once only if the proxy's delay is longer than
        the time that it takes to issue them.
        """
        count, reached = 0, -math.inf
        for request in sorted(self, key=lambda request: request.end):
            if request.start >= reached:
                count, reached = count + 1, request.end
        return count


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes


Forward = Callable[[], Reply]
# An action stands in for the server. It may call `forward` to reach the real one, and returns
# what the client gets: a reply, or None for a closed connection.
Action = Callable[[Request, Forward], Reply | None]


@dataclass
class Fault:
    action: Action
    method: str | None
    key: str
    times: float
    hits: int = 0


def error_reply(status: int, code: str, message: str = "injected") -> Reply:
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(status, {"content-type": "application/xml"}, body.encode())


def _matches(request: Request, method: str | None, key: str) -> bool:
    return bool(re.fullmatch(method or ".*", request.method) and re.search(key, request.key))


def _read_head(stream: BufferedReader) -> tuple[list[str], dict[str, str]]:
    first = stream.readline().decode("latin-1")
    if not first:
        raise ConnectionError("the peer hung up")
    headers = {}
    while line := stream.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return first.split(), headers


def _read_body(stream: BufferedReader, headers: dict[str, str]) -> bytes:
    if headers.pop("transfer-encoding", None) == "chunked":
        chunks = []
        while size := int(stream.readline().split(b";")[0], 16):
            chunks.append(stream.read(size))
            stream.readline()
        while stream.readline().strip():
            pass
        headers["content-length"] = str(sum(map(len, chunks)))
        return b"".join(chunks)
    length = int(headers.get("content-length", 0))
    body = stream.read(length)
    if len(body) < length:
        raise ConnectionError("the peer hung up inside a body")
    return body


def _encode(first: str, headers: dict[str, str], body: bytes) -> bytes:
    lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


class _Upstream:
    """One client's connection to the server, opened on demand and kept alive."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._link: tuple[socket.socket, BufferedReader] | None = None

    def exchange(self, verb: str, message: bytes) -> Reply:
        if self._link:
            with suppress(ConnectionError):  # The server may have closed an idle connection.
                return self._send(verb, message, *self._link)
            self.close()
        link = socket.create_connection(("127.0.0.1", self._port))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = link, link.makefile("rb")
        return self._send(verb, message, *self._link)

    def _send(
        self, verb: str, message: bytes, link: socket.socket, stream: BufferedReader
    ) -> Reply:
        with suppress(ConnectionError):  # The server may refuse before it has read the body.
            link.sendall(message)
        first, headers = _read_head(stream)
        while first[1] == "100":
            first, headers = _read_head(stream)
        reply = Reply(
            int(first[1]), headers, b"" if verb == "HEAD" else _read_body(stream, headers)
        )
        # MinIO hangs up after a 412, which S3 does not, so the client is spared it.
        if headers.pop("connection", None) == "close" or reply.status == 412:
            self.close()
        return reply

    def close(self) -> None:
        if self._link:
            for part in self._link:
                part.close()
        self._link = None


class S3Proxy:
    """Forward to a loopback port, adding `delay` seconds to each request.

    Headers pass through unchanged, Host included, so that signatures hold.
    """

    def __init__(self, upstream_port: int, *, delay: float = 0.0) -> None:
        self.delay = delay
        self.requests = Traffic()
        self.closed = threading.Event()
        self._upstream_port = upstream_port
        self._faults: list[Fault] = []
        self._clients: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "S3Proxy":  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed.set()
        with self._lock:
            for link in (self._listener, *self._clients):
                with suppress(OSError):
                    link.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def recording(self) -> Iterator[Traffic]:
        """Yield a list that, once the block has ended, holds the requests that began in it."""
        first, traffic = len(self.requests), Traffic()
        try:
            yield traffic
        finally:
            traffic.extend(self.requests[first:])

    def inject(
        self, action: Action, method: str | None = None, key: str = "", *, times: float = math.inf
    ) -> Fault:
        """Give the next `times` matching requests to `action`. The earliest match wins."""
        fault = Fault(action, method, key, times)
        with self._lock:
            self._faults.append(fault)
        return fault

    def heal(self) -> None:
        with self._lock:
            self._faults.clear()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        upstream = _Upstream(self._upstream_port)
        with self._lock:
            self._clients.add(client)
        with client, client.makefile("rb") as stream, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._relay(client, stream, upstream):
                pass
        upstream.close()
        with self._lock:
            self._clients.discard(client)

    def _relay(self, client: socket.socket, stream: BufferedReader, upstream: _Upstream) -> bool:
        """Serve one request, and tell whether the connection stays open."""
        first, headers = _read_head(stream)
        start = time.perf_counter()
        if headers.get("expect", "").lower() == "100-continue":
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = _read_body(stream, headers)
        verb, target = first[0], urlsplit(first[1])
        bucket, _, key = unquote(target.path).removeprefix("/").partition("/")
        query = parse_qs(target.query, keep_blank_values=True)
        request = Request(verb, bucket, key, query, headers, len(body), start)
        if verb == "GET" and not key:
            request.method, request.key = "LIST", query.get("prefix", [""])[0]

        def forward() -> Reply:
            return upstream.exchange(verb, _encode(" ".join(first), request.headers, body))

        action = self._admit(request)
        if self.delay:
            time.sleep(self.delay)
        try:
            reply = action(request, forward) if action else forward()
        finally:
            request.end = time.perf_counter()
        if reply is None:
            return False
        content = b"" if verb == "HEAD" else reply.body
        request.status, request.received = reply.status, len(content)
        length = reply.headers.setdefault("content-length", str(len(content)))
        client.sendall(_encode(f"HTTP/1.1 {reply.status} -", reply.headers, content))
        return verb == "HEAD" or int(length) == len(content)

    def _admit(self, request: Request) -> Action | None:
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.hits < fault.times and _matches(request, fault.method, fault.key):
                    fault.hits += 1
                    return fault.action
        return None
