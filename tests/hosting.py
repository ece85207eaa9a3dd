"""Running the command, its host and a browser, for tests and benchmarks."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from playwright.sync_api import Browser

# What the installed script does.
COMMAND = [sys.executable, "-c", "import sys, brainlake_command as c; sys.exit(c.brainlake())"]
SERVICE_KEY = "the-service-key"
WAIT = 120


@dataclass
class Reply:
    """A whole response."""

    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def refusal(self) -> tuple[int, str]:
        """The status, and the error's name."""
        return self.status, self.json["error"]["name"]


@dataclass
class Host:
    """A host that is listening on loopback."""

    process: "subprocess.Popen[str]"
    url: str
    printed: str
    log_file: IO[bytes]

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @property
    def log(self) -> str:
        return os.pread(self.log_file.fileno(), 1 << 26, 0).decode()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT)

    def send(
        self,
        path: str,
        body: object = None,
        *,
        key: str | None = SERVICE_KEY,
        method: str = "POST",
        headers: Mapping[str, str] | None = None,
        over: http.client.HTTPConnection | None = None,
    ) -> http.client.HTTPConnection:
        """Send a request. A path with no leading slash is `brain/door`."""
        connection = over or self.connect()
        keyed = {"Authorization": f"Bearer {key}"} if key is not None else {}
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = path if path.startswith("/") else f"/v1/brains/{path}"
        connection.request(method, url, payload, keyed | dict(headers or {}))
        return connection

    def ask(self, path: str, body: object = None, **options: Any) -> Reply:
        connection = self.send(path, body, **options)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            if not options.get("over"):
                connection.close()

    def call(self, path: str, body: object = None, **options: Any) -> Any:
        """Return a door's answer, which must be a 200."""
        reply = self.ask(path, body, **options)
        assert reply.status == 200, reply.body
        return reply.json

    def gauge(self, name: str) -> int:
        lines = self.ask("/metrics", method="GET").body.decode().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"brainlake_{name} "))


@contextmanager
def serving(
    *arguments: object, key: str | None = SERVICE_KEY, command: Sequence[str] = COMMAND
) -> Iterator[Host]:
    """Run `brainlake host` or `brainlake ui` on a free port."""
    environment = os.environ | {"BRAINLAKE_SERVICE_KEY": key or ""}
    line = [*command, *map(str, arguments), "--port", "0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            host = Host(process, "", "", log)
            while "http://" not in host.printed:
                said = process.stdout.readline() if process.stdout else ""
                assert said, host.log
                host.printed += said
            host.url = host.printed.split()[-1]
            yield host
        finally:
            process.kill()


@contextmanager
def browser() -> Iterator["Browser"]:
    """Run the Chromium that is on PATH, headless."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "The page's tests need `chromium` or `google-chrome` on PATH."
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=[f"--disable-{part}" for part in quiet]
        )
