"""Time `health` and `repair_index` on a brain with a long history.

python benches/repair.py [--versions N]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

import brainlake as bl


def millis(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def build(path: Path, versions: int) -> None:
    """Load ten versions of each id, a generation for each millisecond."""
    rows = np.arange(versions)
    times = pa.array(1_700_000_000_000 + rows // 10, pa.timestamp("ms", "UTC"))
    with bl.open(path, embedder=None) as brain:
        table = pa.table({"id": rows % (versions // 10), "t": times, "n": rows})
        brain.load(table, id="id", time="t")


def answers(brain: bl.Brain) -> list[list[int]]:
    return [[version.generation for version in brain.history(str(id))] for id in range(10)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=int, default=5_000_000)
    versions = parser.parse_args().versions
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "brain")
        build(path, versions)
        with bl.open(path, embedder=None) as brain:
            timings = {"health(), first call": millis(brain.health)}
            timings["health(), again"] = statistics.median(millis(brain.health) for _ in range(50))
            timings["repair_index(), nothing damaged"] = millis(brain.repair_index)
            timings["retract_orphaned_index_ids()"] = millis(brain.retract_orphaned_index_ids)
            expected = answers(brain)
        shutil.rmtree(path / "touch")
        with bl.open(path, embedder=None) as brain:
            assert not brain.health().healthy
            timings["repair_index(), touch/ deleted"] = millis(brain.repair_index)
            assert brain.health().healthy
            assert answers(brain) == expected
    print(f"| {versions:,} versions | ms |\n| --- | --- |")
    for work, took in timings.items():
        print(f"| `{work}` | {took:,.2f} |")


if __name__ == "__main__":
    main()
