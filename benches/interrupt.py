"""How long Ctrl-C takes to stop a call."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import brainlake as bl
import report
from stores import Stores

_PRESSES = 6


def _worst(call: Callable[[], object], seconds: float) -> float:
    """Press at moments spread over the call's first seconds, and return the longest wait."""
    waits = []
    for press in range(_PRESSES):
        delay = seconds * (press + 0.5) / _PRESSES
        began = time.perf_counter()
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        with suppress(KeyboardInterrupt):
            call()
            time.sleep(seconds)
        waits.append(time.perf_counter() - began - delay)
    return max(waits)


def stops(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[str]:
    """Interrupt a load and three queries, all through their course."""
    if not (stores.workload.has_targets and wanted("Ctrl-C")):
        return
    stores.ensure_brain()
    # A shell's background job ignores SIGINT, and the cross join would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def load() -> None:
        folder = stores.folder / "interrupted"
        shutil.rmtree(folder, ignore_errors=True)
        with bl.open(folder, memory_limit=stores.workload.memory_limit) as brain:
            brain.load(stores.source(), id="id", time="time")

    with stores.open_brain() as brain:
        pairs = "SELECT max(a.system.rev + b.system.rev) FROM entity_versions a, entity_versions b"
        calls: dict[str, Callable[[], object]] = {
            "load": load,
            "scan of every version": lambda: brain.sql("SELECT * FROM entity_versions"),
            "sort of every version": lambda: brain.sql("SELECT * FROM entity_versions ORDER BY 1"),
        }
        lines = []
        for name, call in calls.items():
            call()
            began = time.perf_counter()
            call()
            lines.append([name, report.duration(_worst(call, time.perf_counter() - began))])
        lines.append(["cross join", report.duration(_worst(lambda: brain.sql(pairs), 1))])
    yield report.grid(["Ctrl-C during a", f"Longest of {_PRESSES} waits"], "lr", lines)
