"""A database that remembers every version of everything.

Start with `open`, which gives a `Brain`. `Brain.as_of` gives a `View` of any earlier moment, and
both answer the same reads.
"""

from collections.abc import Sequence as _Sequence

from brainlake import errors
from brainlake._brainlake import (
    VFS_ROOT,
    Brain,
    Changes,
    Counts,
    Diff,
    Dirent,
    Entities,
    Entity,
    Fact,
    FactBatch,
    FactOp,
    FactScan,
    FileVersion,
    History,
    Partition,
    Relation,
    Relations,
    Results,
    Stat,
    Table,
    Version,
    Vfs,
    VfsReader,
    View,
    __version__,
    contract_version,
    open,
    restore,
)
from brainlake._brainlake import Sequential as _Sequential
from brainlake._feed import Subscription
from brainlake._health import (
    Diagnostics,
    Health,
    HealthCheck,
    HistoryCounters,
    MaintenanceDebt,
    OrphanIdRetractionReceipt,
    RepairReport,
    TouchIndexStatus,
)
from brainlake._transaction import Transaction
from brainlake._types import (
    Commit,
    Duplicate,
    DuplicateGroup,
    DuplicatesPage,
    ExportReport,
    HistoryBounds,
    IdChanges,
    LoadReport,
    PersistReport,
    PersistStatus,
    Receipt,
    Tag,
    Touched,
    VerifyReport,
    WriteRule,
)
from brainlake.errors import *  # noqa: F403

# They are not registered as a Sequence, which Polars would read as a column of objects.
for _method in ("index", "count"):
    setattr(_Sequential, _method, getattr(_Sequence, _method))

__all__ = [
    "VFS_ROOT",
    "Brain",
    "Changes",
    "Commit",
    "Counts",
    "Diagnostics",
    "Diff",
    "Dirent",
    "Duplicate",
    "DuplicateGroup",
    "DuplicatesPage",
    "Entities",
    "Entity",
    "ExportReport",
    "Fact",
    "FactBatch",
    "FactOp",
    "FactScan",
    "FileVersion",
    "Health",
    "HealthCheck",
    "History",
    "HistoryBounds",
    "HistoryCounters",
    "IdChanges",
    "LoadReport",
    "MaintenanceDebt",
    "OrphanIdRetractionReceipt",
    "Partition",
    "PersistReport",
    "PersistStatus",
    "Receipt",
    "Relation",
    "Relations",
    "RepairReport",
    "Results",
    "Stat",
    "Subscription",
    "Table",
    "Tag",
    "TouchIndexStatus",
    "Touched",
    "Transaction",
    "VerifyReport",
    "Version",
    "Vfs",
    "VfsReader",
    "View",
    "WriteRule",
    "__version__",
    "contract_version",
    "open",
    "restore",
]
__all__ += errors.__all__
