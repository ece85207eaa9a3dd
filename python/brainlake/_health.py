"""The answers of `health`, `repair_index` and their kin."""

import json
import re
from dataclasses import dataclass, fields
from datetime import datetime, timedelta, timezone
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)
_hints = cache(get_type_hints)


@cache
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _read(hint: Any, value: Any) -> Any:
    """Turn parsed JSON into the type that a field declares."""
    origin, arguments = get_origin(hint), get_args(hint)
    if value is None:
        return None
    if origin is UnionType:
        return _read(arguments[0], value)
    if origin is list:
        return [_read(arguments[0], item) for item in value]
    if origin is dict:
        return {key: _read(arguments[1], item) for key, item in value.items()}
    if isinstance(value, dict):
        parts = _hints(hint).items()
        return hint(**{name: _read(part, value.get(_camel(name))) for name, part in parts})
    return _EPOCH + value * _MILLISECOND if hint is datetime else value


def _write(value: Any) -> Any:
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, list):
        return [_write(item) for item in value]
    if isinstance(value, dict):
        return {key: _write(item) for key, item in value.items()}
    return (value - _EPOCH) // _MILLISECOND if isinstance(value, datetime) else value


@dataclass(frozen=True, slots=True)
class Report:
    """An answer that is plain data."""

    @classmethod
    def _from_json(cls, text: str) -> Any:
        return _read(cls, json.loads(text))

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON values, with camelCase names and epoch milliseconds."""
        return {_camel(part.name): _write(getattr(self, part.name)) for part in fields(self)}


@dataclass(frozen=True, slots=True)
class HealthCheck(Report):
    """One condition of a brain, with the damaged `files`. `heal` says whether a repair mends it."""

    name: str
    status: Literal["pass", "warn", "fail"]
    heal: Literal["none", "repair"]
    serving: bool
    detail: str
    files: list[str]


@dataclass(frozen=True, slots=True, repr=False)
class Health(Report):
    """`healthy` means that no check fails, and `serving` that no data is lost or out of reach."""

    healthy: bool
    serving: bool
    heal: Literal["none", "repair"]
    generation: int
    checks: list[HealthCheck]

    def check(self, name: str) -> HealthCheck:
        """The check of that name."""
        return {check.name: check for check in self.checks}[name]

    def __repr__(self) -> str:
        passed = sum(check.status == "pass" for check in self.checks)
        head = f"Health(healthy={self.healthy}, serving={self.serving}, {passed} checks pass)"
        rest = [f"  {c.status} {c.name}: {c.detail}" for c in self.checks if c.status != "pass"]
        return "\n".join([head, *rest])


@dataclass(frozen=True, slots=True)
class RelationDuplicates(Report):
    """Of a generation's `relations`, `duplicated` share an identity, in so many `groups`."""

    generation: int
    relations: int
    groups: int
    duplicated: int


@dataclass(frozen=True, slots=True)
class RepairReport(Report):
    """The damaged files that were `healed` and left `unrepaired`, and the families `rebuilt`."""

    healthy: bool
    healed: list[str]
    unrepaired: list[str]
    rebuilt: list[str]
    relation_duplicates: RelationDuplicates | None
    summary: str


@dataclass(frozen=True, slots=True)
class OrphanCensus(Report):
    """The entries of the touch index, and those that point at no such version."""

    scanned: int
    retractable: int


@dataclass(frozen=True, slots=True)
class OrphanIdRetractionReceipt(Report):
    """One run of `retract_orphaned_index_ids`."""

    apply: bool
    generation: int
    started_at: datetime
    finished_at: datetime | None
    census: OrphanCensus
    retracted: int
    running: bool


@dataclass(frozen=True, slots=True)
class TouchIndexStatus(Report):
    """The touch index's pages, of which a repair must rebuild those `owed`.

    `backfilling` means that this handle is repairing, and `held` that it cannot write.
    """

    blocks: int
    indexed: int
    owed: int
    backfilling: bool
    held: bool
    block_size: int
    blocks_written_this_session: int


@dataclass(frozen=True, slots=True)
class TimeIndexStatus(Report):
    """The index from instants to generations, which has `failed` if a file of it is damaged."""

    state: Literal["ready", "failed"]
    entries: int
    bytes: int
    last_error: str | None


@dataclass(frozen=True, slots=True)
class IndexVerify(Report):
    """How far this handle has hashed the index files whole. `verify` does those remaining."""

    state: Literal["idle", "owed", "running", "done"]
    files_verified: int
    bytes_hashed: int
    files_torn: int
    files_remaining: int
    bytes_remaining: int


@dataclass(frozen=True, slots=True)
class HistoryDebt(Report):
    """The indexes by id and by time. A brain with no generation has no `time_index`."""

    touch_index: TouchIndexStatus
    time_index: TimeIndexStatus | None


@dataclass(frozen=True, slots=True)
class IndexDebt(Report):
    """What is owed on index files."""

    index_verify: IndexVerify


@dataclass(frozen=True, slots=True)
class MetadataDebt(Report):
    """The level at which the Brainy contract puts an `IndexDebt`."""

    debt: IndexDebt


@dataclass(frozen=True, slots=True)
class UpkeepDebt(Report):
    """The checkpoints and compaction that are owed. The tail is what is only in the log."""

    tail_commits: int
    tail_versions: int
    checkpoint_due: bool
    layers: int
    compaction_due: bool
    unindexed_vectors: int
    running: bool
    last_error: str | None


@dataclass(frozen=True, slots=True)
class MaintenanceDebt(Report):
    """The work that is owed on a brain."""

    history: HistoryDebt
    metadata: MetadataDebt
    upkeep: UpkeepDebt


@dataclass(frozen=True, slots=True)
class HistoryCounters(Report):
    """The touch index's pages that were not cached, and the versions that histories read."""

    touch_index_block_reads: int
    touching_walk_reads: int


@dataclass(frozen=True, slots=True)
class Provider(Report):
    """A part of the engine: built in, chosen by the caller, fallen back to a default, or absent."""

    source: Literal["native", "caller", "default", "none"]
    name: str


@dataclass(frozen=True, slots=True)
class Diagnostics(Report):
    """A handle, its brain, and its `providers` by the keys that `require_providers` takes."""

    version: str
    contract_version: int
    url: str
    brain_id: str
    format: int
    generation: int
    horizon: int
    read_only: bool
    snapshot: bool
    files: int
    bytes: int
    memory_limit: int
    cached_bytes: int
    providers: dict[str, Provider]
