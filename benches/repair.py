"""`health` and `repair_index`, on a copy of a brain. No peer has either."""

import shutil
from collections.abc import Callable, Iterator

import brainlake as bl
import report
from answers import check_equal
from stores import Stores
from timing import medians, once


def repairs(stores: Stores, wanted: Callable[[str], bool]) -> Iterator[str]:
    """Time the operator's calls on a sound brain, and the repair of one without its touch index."""
    if not (stores.workload.has_targets and wanted("`health` and `repair_index`")):
        return
    stores.ensure_brain()
    path = shutil.copytree(stores.brain_path, stores.folder / "repaired")
    with bl.open(path) as brain:
        seconds = {
            "`health`, first call": once(brain.health),
            "`health`, again": medians([lambda _: brain.health()], [0], range(48))[0],
            "`repair_index`, with nothing damaged": once(brain.repair_index),
            "`retract_orphaned_index_ids`": once(brain.retract_orphaned_index_ids),
        }
        expected = {entity.id: brain.history(entity.id) for entity in brain.find(limit=10)}
    shutil.rmtree(path / "touch")
    with bl.open(path) as brain:
        check_equal("health without touch/", brain.health().healthy, False)
        seconds["`repair_index`, with `touch/` deleted"] = once(brain.repair_index)
        check_equal("repaired histories", {id: brain.history(id) for id in expected}, expected)
    shutil.rmtree(path)
    lines = [[work, report.duration(took)] for work, took in seconds.items()]
    yield report.grid(["Work", "Time"], "lr", lines)
