"""Load a year of flights into a brain, reopen it, and ask about the February 2013 blizzard."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import brainlake as bl
import flights

BEFORE = "2013-02-08T05:00:00Z"
DURING = "2013-02-09T00:00:00Z"
AFTER = "2013-02-10T05:00:00Z"
MOST_DELAYED = "2013-01-09_HA51_JFK"
CANCELLATIONS = """\
SELECT carrier, count(*) AS cancelled
FROM entities
WHERE status = 'cancelled' AND system.id >= '2013-02-08'
GROUP BY carrier
ORDER BY cancelled DESC, carrier
LIMIT 5"""


@contextmanager
def step(title: str) -> Iterator[None]:
    """Print the title with the time that the block took."""
    start = time.perf_counter()
    yield
    print(f"\n== {title} ({(time.perf_counter() - start) * 1e3:,.2f} ms)", flush=True)


def load(path: Path) -> None:
    """Write every status change into a new brain."""
    changes = flights.changes()
    with step(f"Load {len(changes):,} status changes"), bl.open(path) as brain:
        report = brain.load(changes, id="id", type="flight", time="time")
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    print(f"{report.added:,} flights, {report.generation:,} generations, {size / 1e6:.1f} MB")


def ask(path: Path) -> None:
    """Put four questions to the brain's past."""
    with step("Reopen the brain"):
        brain = bl.open(path)
    with brain:
        with step(f"Flights by status in the blizzard, as of {DURING}"):
            statuses = brain.as_of(DURING).aggregate(group_by=["status"], order_by="status")
        print(statuses)

        with step(f"History of {MOST_DELAYED}, the longest delay of the year"):
            history = brain.history(MOST_DELAYED)
        print(history)

        with step(f"Diff from {BEFORE} to {AFTER}"):
            changed = brain.diff(BEFORE, AFTER).entities
        print(
            f"{len(changed.added):,} added, {len(changed.modified):,} modified, "
            f"{len(changed.removed):,} removed"
        )

        with step(f"SQL as of {AFTER}: who cancelled most in the blizzard?"):
            carriers = brain.as_of(AFTER).sql(CANCELLATIONS)
        print(f"{CANCELLATIONS}\n\n{carriers}")


def main() -> None:
    """Run the demo in a folder that is removed afterwards."""
    print("Flights from New York in 2013 (nycflights13, CC0). Times are UTC.")
    print("The times of scheduling, cancellation and diversion are our conventions, not data.")
    # The system's temporary folder is often in memory, which would flatter the load.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="brainlake-demo-", dir=cache) as folder:
        load(Path(folder) / "flights")
        ask(Path(folder) / "flights")


if __name__ == "__main__":
    main()
