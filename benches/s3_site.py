"""A private S3 server behind a proxy that delays and records every request."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from statistics import median, median_high
from typing import Any

import brainlake as bl
from minio_server import Minio, minio_server
from report import duration
from s3_proxy import S3Proxy, Traffic

DELAY = 0.030


@dataclass(frozen=True)
class Sample:
    """One call: its answer, its time, and the requests that began meanwhile."""

    answer: Any
    seconds: float
    traffic: Traffic


@dataclass(frozen=True)
class Cost:
    """The medians of some samples."""

    seconds: float
    requests: int
    round_trips: int

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Cost":
        """Take each median by itself."""
        return cls(
            median(sample.seconds for sample in samples),
            median_high(len(sample.traffic) for sample in samples),
            median_high(sample.traffic.round_trips for sample in samples),
        )

    def cells(self) -> list[str]:
        """Format the three figures for a table."""
        return [duration(self.seconds), f"{self.requests:,}", f"{self.round_trips:,}"]


class Site:
    """Two ways to one bucket: `near` has no delay and is for setting up, `far` is measured."""

    def __init__(self, server: Minio, proxy_process: ProcessPoolExecutor) -> None:
        self.server = server
        self._proxy_process = proxy_process
        self.near = server.options()
        self.far = server.options(proxy_process.submit(_endpoint, server.port).result())

    def url(self, name: str) -> str:
        """Return the URL of a prefix in the bucket."""
        return f"s3://{self.server.bucket}/{name}"

    def open(self, name: str, *, read_only: bool = False) -> bl.Brain:
        """Open a new handle through the proxy."""
        return bl.open(self.url(name), read_only=read_only, storage_options=self.far)

    def sample(self, call: Callable[..., object], *arguments: object) -> Sample:
        """Time a call, and collect its requests."""
        began = time.perf_counter()
        answer = call(*arguments)
        ended = time.perf_counter()
        traffic = self._proxy_process.submit(_traffic, self.server.port, began, ended).result()
        return Sample(answer, ended - began, traffic)


@contextmanager
def start() -> Iterator[Site]:
    """Run the server, and the proxy in a process of its own, where it takes no client's GIL."""
    # The user's own settings must not lead a client to a real account.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    with (
        minio_server() as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as proxy_process,
    ):
        yield Site(server, proxy_process)


@cache
def _proxy(port: int) -> S3Proxy:
    return S3Proxy(port, delay=DELAY)


def _endpoint(port: int) -> str:
    return _proxy(port).endpoint


def _traffic(port: int, began: float, ended: float) -> Traffic:
    # On Linux, all processes share the clock of `perf_counter`.
    return Traffic(request for request in _proxy(port).requests if began <= request.start <= ended)
