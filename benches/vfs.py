"""The file system in an old brain: one file's history and a listing, beside reads and writes."""

import os
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

import brainlake as bl
from answers import check_equal
from report import duration, grid, verdict
from timing import medians, once

_GENERATIONS = 693_000
_ENTRIES, _VERSIONS, _BLOB = 100, 100, 256 * 2**20
_START = int(datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp() * 1000)
_NAMES = [f"note-{number:03}.md" for number in range(_ENTRIES)]


def _build(path: Path, generations: int) -> list[int]:
    """Spread two files' versions and a folder's entries evenly over a brain's generations.

    The others each change one of 10,000 entities. Return the generations of the first file's.
    """
    now, written = _START, []
    with bl.open(path, embedder=None, durability="window", clock=lambda: now) as brain:
        for step in range(_VERSIONS):
            brain.vfs.write_file("/projects/plans/plan.md", f"Plan, draft {step}. " * 50)
            written.append(brain.generation())
            brain.vfs.write_file("/projects/old/plan.md", f"Old plan, draft {step}. " * 50)
            brain.vfs.write_file(f"/projects/notes/{_NAMES[step]}", f"Note {step}. " * 100)
            count = generations * (step + 1) // _VERSIONS - brain.generation() - 1
            numbers = np.arange(count)
            stamps = pa.array(now + 1 + numbers, pa.timestamp("ms", "UTC"))
            now += count + 1
            filler = pa.table({"id": numbers % 10_000, "n": numbers + step, "at": stamps})
            brain.load(filler, id="id", time="at")
        brain.vfs.rename("/projects/old", "/projects/archive")
        check_equal("generations", brain.generation(), generations)
    return written


def _warm(call: Callable[[], object]) -> float:
    return medians([lambda _: call()], range(50), range(400))[0]


def _first(path: Path, call: Callable[[bl.Vfs], object]) -> float:
    """Time a new handle's opening and first answer."""

    def ask() -> None:
        with bl.open(path, embedder=None, read_only=True) as brain:
            call(brain.vfs)

    return median(once(ask) for _ in range(5))


def _reads(path: Path, written: list[int]) -> list[list[str]]:
    def history(vfs: bl.Vfs) -> list[int]:
        return [version.generation for version in vfs.history("/projects/plans/plan.md")]

    def retired(vfs: bl.Vfs) -> list[int]:
        return [version.generation - 1 for version in vfs.history("/projects/old/plan.md")]

    def listing(vfs: bl.Vfs) -> list[str]:
        entries = vfs.readdir("/projects/notes", with_file_types=True, with_metadata=True)
        return [(entry.metadata or {})["name"] for entry in entries]

    def past(vfs: bl.Vfs) -> bytes:
        return vfs.read_file("/projects/plans/plan.md", as_of=written[50] + 1)

    works: list[tuple[str, Callable[[bl.Vfs], object], object, float | None]] = [
        (f"`history` of a file with {_VERSIONS} versions", history, written, 1e-3),
        ("The same for a path whose folder was renamed", retired, written, 1e-3),
        (f"`readdir` of {_ENTRIES} entries, with metadata", listing, _NAMES, 5e-3),
        ("`read_file` of 800 bytes, as of the past", past, b"Plan, draft 50. " * 50, None),
    ]
    lines = []
    with bl.open(path, embedder=None) as brain:
        for work, call, expected, target in works:
            check_equal(work, call(brain.vfs), expected)
            warm = _warm(lambda call=call: call(brain.vfs))  # type: ignore[misc]
            goal = [f"< {duration(target)}", verdict(warm < target)] if target else ["", ""]
            lines.append([work, duration(_first(path, call)), duration(warm), *goal])
    return lines


def _write_synced(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _transfers(path: Path, plain: Path, size: int) -> list[list[str]]:
    """The plain file is synced, but has no name to commit, no hash and no checksums."""
    large = np.random.default_rng(0).bytes(size)
    with bl.open(path, embedder=None) as brain:
        vfs = brain.vfs
        small = medians(
            [
                lambda number: vfs.write_file(f"/small/{number}", b"%d" % number * 250),
                lambda number: _write_synced(plain / str(number), b"%d" % number * 250),
            ],
            range(1000, 1020),
            range(2000, 2200),
        )
        write = [
            once(lambda: vfs.write_file("/large", large)),
            once(lambda: _write_synced(plain / "large", large)),
        ]
        read = [once(lambda: vfs.read_file("/large")), once((plain / "large").read_bytes)]
        check_equal("a large file", vfs.read_file("/large") == large, True)
    works = {"Write 1 kB": small, f"Write {size >> 20} MiB": write, f"Read {size >> 20} MiB": read}
    return [[work, *map(duration, seconds)] for work, seconds in works.items()]


def measure(
    folder: Path, wanted: Callable[[str], bool], generations: int = _GENERATIONS, size: int = _BLOB
) -> list[str]:
    """Return the parts of this section of the report."""
    if not wanted("Files: history, readdir, read_file and write_file"):
        return []
    reads = _reads(folder / "brain", _build(folder / "brain", generations))
    (folder / "plain").mkdir()
    transfers = _transfers(folder / "brain", folder / "plain", size)
    return [
        f"The brain has {generations:,} generations.",
        grid(["Work", "Open and ask", "Warm", "Target", "Met?"], "lrrrl", reads),
        grid(["Work", "brainlake", "A plain file"], "lrr", transfers),
    ]
