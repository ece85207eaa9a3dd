"""The results as Markdown."""

import os
import platform
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import brainlake as bl

_TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Row:
    """One comparison, in which less is better. `target` is the least peer/brainlake ratio."""

    work: str
    ours: float
    theirs: float
    peer: str
    target: float
    unit: Literal["seconds", "bytes"] = "seconds"

    @property
    def ratio(self) -> float:
        """How many times better brainlake did."""
        return self.theirs / self.ours


def table(rows: Sequence[Row], *, targets: bool) -> str:
    """Format the rows, with or without a verdict on each."""
    header = ["Work", "brainlake", "Peer", "Ratio", "Target", "Met?"]
    lines = []
    for row in rows:
        show = megabytes if row.unit == "bytes" else duration
        lines.append(
            [
                row.work,
                show(row.ours),
                f"{show(row.theirs)} ({row.peer})",
                ratio(row.ratio),
                f"≥ {row.target:.2g}{_TIMES}",
                verdict(row.ratio >= row.target),
            ]
        )
    width = len(header) if targets else 4
    return grid(header[:width], "lrrrrl"[:width], [line[:width] for line in lines])


def grid(header: Sequence[str], sides: str, lines: Sequence[Sequence[str]]) -> str:
    """Format any cells. `sides` aligns each column, with an `l` or an `r`."""
    rule = ["---:" if side == "r" else "---" for side in sides]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))


def verdict(met: bool) -> str:
    """Say whether a target was met, so that a miss stands out."""
    return "yes" if met else "**no**"


def ratio(value: float, decimals: int = 2) -> str:
    """Format a factor."""
    return f"{value:.{decimals}f}{_TIMES}"


def size(count: int) -> str:
    """Format a number of bytes in the unit that suits it."""
    if count >= 10**6:
        return megabytes(count)
    return f"{count / 1000:.1f} kB" if count >= 1000 else f"{count} B"


def duration(seconds: float) -> str:
    """Format a time in the unit that suits it."""
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def megabytes(count: float) -> str:
    """Format a number of bytes."""
    return f"{count / 1e6:,.1f} MB"


def preamble(folder: Path) -> str:
    """Describe the hardware, the software and how to read the tables."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    packages = (f"{name} {metadata.version(name)}" for name in ("duckdb", "pyarrow"))
    return (
        f"- Hardware: {proc_field('cpuinfo', 'model name') or platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB, {_file_system(folder)}.\n"
        f"- Software: {platform.system()} {platform.release()}, "
        f"Python {platform.python_version()}, brainlake {bl.__version__}, {', '.join(packages)}, "
        f"SQLite {sqlite3.sqlite_version}.\n"
        "- Times are medians unless marked. A ratio is the peer's figure over brainlake's, "
        "so above 1 brainlake is ahead."
    )


def proc_field(file: str, name: str) -> str:
    """Return a `name: value` line's value from a file under /proc, or nothing."""
    lines = Path("/proc", file).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def _file_system(folder: Path) -> str:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    folder = folder.resolve()
    return next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "unknown")
