"""The native module. Its public names are exported from `brainlake`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from os import PathLike
from types import GenericAlias
from typing import (
    IO,
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    final,
    overload,
)

import numpy.typing as npt
import pandas as pd
import polars as pl
import pyarrow as pa
from matplotlib.axes import Axes
from typing_extensions import Buffer, CapsuleType, Self, TypeVar, Unpack, disjoint_base

from brainlake._feed import Subscription
from brainlake._health import (
    Diagnostics,
    Health,
    HistoryCounters,
    MaintenanceDebt,
    OrphanIdRetractionReceipt,
    RepairReport,
    TouchIndexStatus,
)
from brainlake._transaction import Transaction
from brainlake._types import (
    Commit,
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
from brainlake.accords import Accords
from brainlake.channels import Channels
from brainlake.journal import Journal
from brainlake.memory import Memory
from brainlake.sessions import Sessions

_Url: TypeAlias = str | PathLike[str]
_StorageOptions: TypeAlias = Mapping[str, str | bool | int]
# A datetime must be aware, a date is its midnight in UTC, and a string is ISO 8601.
_Instant: TypeAlias = datetime | date | str
# An int is always a generation.
_Point: TypeAlias = int | _Instant | Tag | View
_Names: TypeAlias = str | Sequence[str]
_Vector: TypeAlias = Sequence[float] | npt.NDArray[Any]
_Embedder: TypeAlias = str | PathLike[str] | Callable[[list[str]], Iterable[Any]] | None
_Dict: TypeAlias = Mapping[str, Any]
_Direction: TypeAlias = Literal["outgoing", "incoming", "both"]
_Kind: TypeAlias = Literal["noun", "verb", "entity", "relation"]
_Order: TypeAlias = Literal["asc", "desc"]
_Retention: TypeAlias = Literal["history", "latest-only"]
_Visibility: TypeAlias = Literal["public", "internal"]
_T_co = TypeVar("_T_co", covariant=True)
_R_co = TypeVar("_R_co", bound=Record, covariant=True, default=Entity | Relation)

class _Csv(TypedDict, total=False):
    delimiter: str
    quote: str
    escape: str
    comment: str
    decimal: Literal[".", ","]
    encoding: str
    skip: int
    footer: int
    pad: bool
    names: Sequence[str]
    null: str | Sequence[str]
    types: Mapping[str, Literal["text", "int", "float", "bool", "time"]]

class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...

class _FindArguments(TypedDict, total=False):
    where: _Dict | None
    type: _Names | None
    subtype: _Names | None
    service: _Names | None
    connected: _Dict | None
    order_by: str | None
    order: _Order
    limit: int | None
    offset: int
    cursor: str | None
    fields: _Names | None
    include_internal: bool
    include_system: bool

__all__ = [
    "VFS_ROOT",
    "Brain",
    "Changes",
    "Counts",
    "Delivery",
    "Diff",
    "Dirent",
    "Entities",
    "Entity",
    "Fact",
    "FactBatch",
    "FactOp",
    "FactScan",
    "FileVersion",
    "History",
    "Partition",
    "Reader",
    "Record",
    "Relation",
    "Relations",
    "Results",
    "Sequential",
    "Stat",
    "Table",
    "Tabular",
    "Version",
    "Vfs",
    "VfsReader",
    "View",
    "__version__",
    "call_door",
    "contract_version",
    "mint_id",
    "open",
    "restore",
    "restore_partition",
    "restore_record",
    "restore_version",
    "restore_view",
    "run_command",
]

__version__: str

def open(
    url: _Url,
    *,
    read_only: bool = False,
    storage_options: _StorageOptions | None = None,
    embedder: _Embedder = "default",
    durability: Literal["commit", "window"] = "commit",
    memory_limit: int | None = None,
    max_staleness: float | None = None,
    cache_dir: _Url | None = None,
    cache_dir_limit: int | None = None,
    grace: float | None = None,
    clock: Callable[[], float] | None = None,
) -> Brain:
    """Opens a brain. An empty place becomes one, and a snapshot opens read-only.

    Args:
        url: A folder, "s3://bucket/prefix" or "memory://".
        read_only: Refuse writes, and create nothing.
        storage_options: The keys of object_store, such as "aws_endpoint", "aws_region" and
            "allow_http", and also "aws_profile", "max_retries" and "retry_timeout" (seconds).
        embedder: What turns `data` and queries into vectors: a model's name on the Hugging Face
            hub, its folder, a function from a list of texts to vectors, or None. "default" is the
            model that the brain has recorded, and all-MiniLM-L6-v2 for a new one.
        durability: With "window", for local disk only, a write returns before it is synced.
        memory_limit: Bytes for caches and queries together. By default, half of the memory.
        max_staleness: Seconds for which reads may miss other handles' commits, to save requests.
        cache_dir: A folder that keeps what was read from S3. It is safe to share and to delete.
        cache_dir_limit: The most bytes to keep there. By default, 10 GiB.
        grace: Seconds for which replaced files are kept. By default 60 on disk and 600 on S3.
        clock: Gives the time for commits' stamps, in milliseconds since the epoch.

    Raises:
        StoreNotFoundError: The bucket is missing or, with `read_only`, the brain is.
        StoreUnreadableError: The brain is damaged, or is a snapshot that was never sealed.
        StorageError: The disk or the object store failed, or denied access.
    """

def restore(
    snapshot: _Url, target: _Url, *, storage_options: _StorageOptions | None = None
) -> Brain:
    """Copies a sealed snapshot to an empty place, and opens the copy as a new, writable brain."""

def contract_version() -> int:
    """The major version of the Brainy API contract that brainlake follows."""

def call_door(target: Reader | None, profile: str, door: str, arguments: dict[str, Any]) -> Any:
    """Calls a profile's door on a Brain or a View, or on None if it needs neither."""

def run_command(program: str, arguments: Sequence[str]) -> int:
    """Runs the `brainlake` or `cynapse` command in this process, and gives its exit code."""

def mint_id() -> str:
    """A new UUIDv7."""

def restore_record(text: str) -> Entity | Relation:
    """Unpickles a record."""

def restore_version(generation: int, timestamp: int, change: int, entity: Record | None) -> Version:
    """Unpickles a version."""

def restore_view(text: str) -> View:
    """Unpickles a View."""

def restore_partition(text: str) -> Partition:
    """Unpickles a partition."""

@disjoint_base
class Reader:
    """The reads: as of the newest generation on a Brain, and as of its own on a View.

    Lists and counts leave out the "internal" and "system" tiers of visibility, unless
    `include_internal` or `include_system` asks for them.
    """

    def get(
        self, id: str, *, fields: _Names | None = None, include_vectors: bool = False
    ) -> Entity | None:
        """The entity with an id, or None. With `fields`, it has only those."""

    def batch_get(
        self, ids: Iterable[str], *, fields: _Names | None = None, include_vectors: bool = False
    ) -> dict[str, Entity]:
        """The entities that exist among some ids, by id."""

    def find(
        self,
        query: str | None = None,
        *,
        vector: _Vector | None = None,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        connected: _Dict | None = None,
        order_by: str | None = None,
        order: _Order = "asc",
        limit: int | None = None,
        offset: int = 0,
        cursor: str | None = None,
        fields: _Names | None = None,
        aggregate: str | None = None,
        include_vectors: bool = False,
        include_internal: bool = False,
        include_system: bool = False,
        mode: Literal["hybrid", "semantic", "text"] | None = None,
        threshold: float | None = None,
        approximate: bool = False,
    ) -> Results[Entity]:
        """The entities that match.

        Args:
            where: A filter, such as `{"status": "open", "priority": {"gte": 3}}`.
            order_by: A field. Ties go by id, and nulls come last in either order.
            cursor: An earlier answer's `cursor`, to go on from there at the same generation.
            fields: The fields to read, beside the id. By default, all.
            aggregate: Find among this defined aggregate's groups, as "measurement" entities.

        Raises:
            UnresolvableFieldError: No row has ever carried a field that was named.
            UnsupportedOperatorError: `where` has an unknown operator.
        """

    def similar(
        self,
        to: str | Entity | _Vector,
        *,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        limit: int | None = 10,
        offset: int = 0,
        cursor: str | None = None,
        fields: _Names | None = None,
        include_vectors: bool = False,
        include_internal: bool = False,
        include_system: bool = False,
        threshold: float | None = None,
        approximate: bool = False,
    ) -> Results[Entity]:
        """The entities nearest to an id, an entity or a vector, best first, without the anchor."""

    def find_duplicates(
        self,
        *,
        threshold: float = 0.85,
        type: _Names | None = None,
        limit: int = 100,
        scan: int = 200,
        budget_ms: int = 2000,
        cursor: str | None = None,
    ) -> DuplicatesPage:
        """One page of the groups of entities whose vectors are nearly the same.

        Args:
            threshold: The least cosine similarity of a duplicate.
            type: The types to examine and to match.
            limit: The most groups on the page.
            scan: The most entities to examine, in order of id: 1 to 50,000.
            budget_ms: When to stop: 100 to 60,000.
            cursor: That of the page before. It outlasts writes.
        """

    def embed(self, data: Any) -> list[float]:
        """The vector that adding this `data` would store."""

    def embed_batch(self, items: Iterable[Any]) -> list[list[float]]:
        """A vector for each item, in order."""

    def explain(self, **arguments: Unpack[_FindArguments]) -> str:
        """Runs a `find` with these arguments, and gives its plan with the pages that it read."""

    def count(
        self,
        *,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        connected: _Dict | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> int:
        """How many entities match."""

    def partitions(
        self,
        *,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        connected: _Dict | None = None,
        fields: _Names | None = None,
        include_internal: bool = False,
        include_system: bool = False,
        count: int | None = None,
    ) -> list[Partition]:
        """Splits a `find` into disjoint, picklable pieces of one generation.

        Args:
            count: The most pieces to give; by default, about one for each million rows. There
                is always at least one, and a small brain gives fewer than asked.
        """

    @property
    def counts(self) -> Counts:
        """Counts by kind, type and subtype."""

    @property
    def vfs(self) -> VfsReader:
        """The file system."""

    def schema(
        self,
        *,
        type: _Names | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Table:
        """A row for each metadata field: its name, its types, and how many rows carry it."""

    def related(
        self,
        *,
        node: str | None = None,
        from_id: str | None = None,
        to_id: str | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        where: _Dict | None = None,
        fields: _Names | None = None,
        limit: int | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Results[Relation]:
        """The relations of `node` in either direction, or from `from_id` and to `to_id`, or all."""

    def neighbors(
        self,
        id: str,
        *,
        direction: _Direction = "both",
        verb_type: _Names | None = None,
        depth: int = 1,
        limit: int | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> list[str]:
        """The ids of the entities within `depth` hops of one, nearest first, without that one."""

    def path(
        self,
        from_id: str,
        to_id: str,
        *,
        direction: _Direction = "outgoing",
        verb_type: _Names | None = None,
        max_depth: int | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> list[str] | None:
        """The ids along a path of the fewest hops, both ends included, or None if there is none."""

    def aggregate(
        self,
        *,
        group_by: str | Sequence[str | _Dict] = (),
        metrics: Mapping[str, _Dict] | None = None,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        connected: _Dict | None = None,
        having: _Dict | None = None,
        order_by: str | None = None,
        order: _Order = "asc",
        limit: int | None = None,
        offset: int = 0,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Table:
        """A row for each group: its keys, then its metrics.

        Args:
            group_by: Fields, or dicts with a "field" and either a "window" or "unnest".
            metrics: Such as `{"total": {"op": "sum", "field": "amount"}}`. By default, a count.
            having: A filter on the answer's columns.
        """

    def query_aggregate(
        self,
        name: str,
        *,
        where: _Dict | None = None,
        having: _Dict | None = None,
        order_by: str | None = None,
        order: _Order = "asc",
        limit: int | None = None,
        offset: int = 0,
    ) -> Table:
        """A defined aggregate, at a cost that follows its groups and not its rows.

        Args:
            where: A filter on the answer's keys and metrics, as `having` is.
        """

    def aggregates(self) -> list[str]:
        """The names of the defined aggregates."""

    def timeline(
        self,
        *,
        every: str | timedelta | None = None,
        points: int | Iterable[_Point] | None = None,
        start: _Point | None = None,
        end: _Point | None = None,
        timezone: str = "UTC",
        group_by: str | Sequence[str | _Dict] = (),
        metrics: Mapping[str, _Dict] | None = None,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Table:
        """An aggregate as of each of many moments, after `system.time` and `system.generation`.

        A group that appears at any moment has a row at every one.

        Args:
            every: The step of a grid, such as "15m", "1h", "1d", "1w", "1mo" or "1y".
            points: A count of evenly spread moments (by default 100), or a list of them.
            start: The first moment. By default, the moments just cover all history.
            end: The last moment, which is included.
            timezone: The grid's calendar, and that of a `start` or `end` with no offset.
        """

    def lookup(
        self,
        source: _ArrowStream | Iterable[_Dict] | _Url,
        *,
        id: _Names,
        time: str,
        id_prefix: str = "",
        fields: _Names | None = None,
        exclusive: bool = False,
        tolerance: str | timedelta | float | None = None,
        prefix: str = "",
        timezone: str = "UTC",
        csv: _Csv | None = None,
        time_format: str | Mapping[str, str] | None = None,
        storage_options: _StorageOptions | None = None,
    ) -> Table:
        """The point-in-time join: a source's rows, each with its entity as of the row's time.

        It adds the `fields` and `system.validFrom`, which are null where the entity was unborn or
        removed. The source, its ids and its times are read as `load` reads them.

        Args:
            fields: By default, the metadata of the types that the ids have.
            exclusive: Leave out what was written in the row's own millisecond.
            tolerance: Give nulls where the last write is older than this, such as "90m".
            prefix: Put before the name of each added column.
        """

    def spans(
        self,
        field: str,
        *,
        type: _Names | None = None,
        subtype: _Names | None = None,
        where: _Dict | None = None,
        start: _Point | None = None,
        end: _Point | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Table:
        """A row for each unbroken run of one value of a field, by id and then by time.

        Each has its `system.validFrom`, `system.validTo` and `system.duration`, and the values
        beside it as `system.previous` and `system.next`. Null, absence and removal are gaps.

        Args:
            where: Tests a run's first version.
            start: Leaves out the runs that had ended by then. The others are not cut.
            end: Leaves out the runs that began later.
        """

    def sql(
        self,
        text: str,
        params: Sequence[Any] | _Dict | None = None,
        tables: dict[str, Any] | None = None,
        *,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Table:
        """Runs one read-only query.

        The tables are `entities`, `relations`, one for each entity type, `entity_versions`,
        `relation_versions`, `commits`, `touches`, `history(id)`, `diff(a, b)` and
        `search(text, k)`. To read a table
        in the past, follow its name with `VERSION AS OF 42`, `VERSION AS OF 'tag'` or
        `FOR SYSTEM_TIME AS OF '2026-06-01'`.

        Args:
            params: A list for `$1`, `$2` and so on, or a dict for `$name`. Each must be used.
            tables: Outside Arrow data to join with, by name.

        Raises:
            SqlError: The query is not valid, or would write.
        """

    def sql_batches(
        self,
        text: str,
        params: Sequence[Any] | _Dict | None = None,
        tables: dict[str, Any] | None = None,
        *,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> pa.RecordBatchReader:
        """The same as `sql`, with each batch worked out as it is read, in bounded memory."""

    def _repr_html_(self) -> str | None: ...
    def now(self) -> View:
        """A View of this moment, which later writes do not change."""

    def as_of(self, point: _Point, *, exclusive: bool = False) -> View:
        """A View at a generation or an instant or, with `exclusive`, just before it.

        Raises:
            GenerationCompactedError: `compact_history` has given that moment up.
        """

    def history(
        self,
        id: str,
        *,
        since: _Point | None = None,
        until: _Point | None = None,
        limit: int | None = None,
    ) -> History:
        """An id's versions after `since` and up to `until`. `limit` keeps the newest."""

    def diff(
        self, a: _Point, b: _Point, *, include_internal: bool = False, include_system: bool = False
    ) -> Diff:
        """How the state at `b` differs from that at `a`, by content."""

    def changed_between(self, a: _Point, b: _Point) -> Touched:
        """The ids written after `a` and up to `b`, whether or not their content changed."""

    def scan_facts(
        self,
        *,
        from_generation: int | None = None,
        to_generation: int | None = None,
        kinds: _Kind | Sequence[_Kind] | None = None,
        batch_size: int = 256,
        fields: _Names | None = None,
        include_vectors: bool = False,
    ) -> FactScan:
        """Every generation of a window, both ends included, with what it wrote in any tier.

        `kinds` narrows each fact's ops, and `batch_size` is the most facts in a batch.

        Raises:
            GenerationCompactedError: The scan has met history that was given up.
            StoreUnreadableError: It has met a damaged or missing file.
        """

    def changes(
        self,
        since: _Point = 0,
        *,
        follow: bool = False,
        timeout: float | None = None,
        kinds: _Kind | Sequence[_Kind] | None = None,
        fields: _Names | None = None,
        include_vectors: bool = False,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Changes:
        """The commits after a point, by any process. One with no op to show is passed over.

        With `follow` it waits for new ones, until it or the brain is closed, or none has come for
        `timeout` seconds.
        """

    def transaction_log(
        self, *, start: _Point | None = None, end: _Point | None = None, limit: int | None = None
    ) -> list[Commit]:
        """The commits from `start` to `end`, both included, newest first, up to `limit`."""

    def generation_at(self, instant: _Instant) -> Commit:
        """The newest commit stamped at or before an instant.

        Raises:
            NoGenerationAtError: There is none.
        """

    @property
    def accords(self) -> Accords:
        """Threads, rounds, decisions, actions and mandates."""

    @property
    def channels(self) -> Channels:
        """Channels of entries, and their participants."""

    def _drain_journal(self, arguments: dict[str, Any], handler: Callable[[str, Any], bool]) -> Any:
        """`journal.drain` with a handler, which returns whether it succeeded."""

    @property
    def journal(self) -> Journal:
        """Durable messages between neurons."""

    @property
    def memory(self) -> Memory:
        """An agent's conversation turns and abstractions."""

    @property
    def sessions(self) -> Sessions:
        """The hooks of an agent's session."""

    def tags(self) -> dict[str, int]:
        """The generation of each tag, by name. A View leaves out those past it."""

    def write_rules(self) -> list[WriteRule]:
        """The rules that a write through this handle must satisfy, the durable ones first."""

    def export(
        self,
        url: _Url,
        *,
        format: Literal["jsonl", "jsonl.gz", "parquet"] | None = None,
        ids: _Names | None = None,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        connected: _Dict | None = None,
        include_internal: bool = False,
        include_system: bool = False,
        fields: _Names | None = None,
        include_vectors: bool = False,
        include_content: bool = False,
        limit: int | None = None,
        storage_options: _StorageOptions | None = None,
    ) -> ExportReport:
        """Writes the entities that match, and the relations among them, to one file.

        The file appears, or replaces one, only once it is whole. `Brain.import_` reads it back.

        Args:
            url: A path, or an s3:// URL.
            format: By default, what the name ends in, or else JSON Lines.
            ids: Only these entities. The other filters are those of `find`, and all must hold.
            fields: Only these fields, beside the id, type, subtype, visibility and creation time.
            include_vectors: Also write the vectors, and which model made them.
            include_content: Let the filters reach files, and write their folders and contents.
            limit: The most entities that may match. It refuses, and never cuts short.
            storage_options: How to reach an s3:// URL. By default, as the brain is reached.

        Raises:
            ExportFieldsProjectionUnavailableError: `fields` on a View of the past or a what-if.
            ExportRowLimitExceededError: More entities match than `limit`.
            ProjectionConflictError: `fields` came with `include_vectors` or `include_content`.
        """

    def history_bounds(self) -> HistoryBounds:
        """The oldest and the newest commit."""

    def history_samples(self, n: int) -> list[Commit]:
        """The commits in force at `n` instants spread evenly over history, each once, in order."""

@final
class Brain(Reader):
    """An open brain. Threads may share it, and any number of processes may open the same one.

    A write with `if_rev` raises `RevisionConflictError` unless the record has that `rev`.
    """

    @staticmethod
    def _open_channels(
        path: str | PathLike[str] | None, clock: Callable[[], float] | None
    ) -> Brain: ...
    @property
    def vfs(self) -> Vfs:
        """The file system."""

    def add(
        self,
        data: Any = None,
        *,
        id: str | None = None,
        type: str = "thing",
        subtype: str | None = None,
        metadata: _Dict | None = None,
        vector: _Vector | None = None,
        confidence: float | None = None,
        weight: float | None = None,
        visibility: _Visibility = "public",
        service: str | None = None,
        created_by: Any = None,
        retention: _Retention = "history",
        if_exists: Literal["error", "skip", "merge"] = "error",
    ) -> str:
        """Adds an entity and gives its id, which by default is a new UUIDv7.

        A "latest-only" version is left out of history, and is dropped once it has ended.

        Raises:
            EntityExistsError: The id is taken, and `if_exists` is "error".
        """

    def update(
        self,
        id: str,
        *,
        metadata: _Dict | None = None,
        unset: _Names | None = None,
        data: Any = None,
        vector: _Vector | None = None,
        type: str | None = None,
        subtype: str | None = None,
        confidence: float | None = None,
        weight: float | None = None,
        visibility: _Visibility | None = None,
        retention: _Retention = "history",
        if_rev: int | None = None,
    ) -> None:
        """Merges into an entity by top-level key, and drops the keys in `unset`.

        `retention` is this write's own: it is not taken over from the version before.

        Raises:
            EntityNotFoundError: No entity has the id.
        """

    def remove(self, id: str, *, if_rev: int | None = None) -> None:
        """Removes an entity and its relations, if it is there."""

    def relate(
        self,
        from_id: str,
        to_id: str,
        type: str = "relatedTo",
        *,
        subtype: str | None = None,
        weight: float = 1.0,
        confidence: float | None = None,
        data: Any = None,
        metadata: _Dict | None = None,
        evidence: Any = None,
        visibility: _Visibility = "public",
        service: str | None = None,
        created_by: Any = None,
    ) -> str:
        """Relates two entities, unless they are related so already, and gives the relation's id.

        Raises:
            EntityNotFoundError: An end is missing.
        """

    def unrelate(self, id: str, *, if_rev: int | None = None) -> None:
        """Removes a relation, if it is there."""

    def update_relation(
        self,
        id: str,
        *,
        metadata: _Dict | None = None,
        unset: _Names | None = None,
        data: Any = None,
        type: str | None = None,
        subtype: str | None = None,
        confidence: float | None = None,
        weight: float | None = None,
        evidence: Any = None,
        visibility: _Visibility | None = None,
        if_rev: int | None = None,
    ) -> None:
        """Merges into a relation.

        Raises:
            RelationNotFoundError: No relation has the id.
            RelationIdentityConflictError: Another has these ends with the new type and subtype.
        """

    def add_many(self, items: Iterable[_Dict]) -> list[str]:
        """Adds, from dicts of `add`'s arguments, in one generation. Gives the ids."""

    def update_many(self, items: Iterable[_Dict]) -> None:
        """Updates, from dicts of `update`'s arguments, in one generation."""

    def remove_many(self, items: Iterable[str | _Dict]) -> None:
        """Removes, from ids or dicts of `remove`'s arguments, in one generation."""

    def relate_many(self, items: Iterable[_Dict]) -> list[str]:
        """Relates, from dicts of `relate`'s arguments, in one generation. Gives the ids."""

    def transact(
        self,
        ops: Iterable[_Dict],
        *,
        meta: _Dict | None = None,
        if_at_generation: int | None = None,
    ) -> View:
        """Applies ops, such as `{"op": "remove", "id": "a"}`, in order and atomically.

        Returns:
            A View of the result, whose `receipt` has each op's id.

        Raises:
            GenerationConflictError: `if_at_generation` is not the newest generation.
        """

    def transaction(
        self, *, meta: _Dict | None = None, if_at_generation: int | None = None
    ) -> Transaction:
        """A context manager that collects writes, and commits them as one on a clean exit."""

    def load(
        self,
        source: _ArrowStream | Iterable[_Dict] | _Url,
        *,
        id: _Names | None = None,
        id_prefix: str = "",
        type: str = "thing",
        type_column: str | None = None,
        subtype_column: str | None = None,
        columns: _Names | None = None,
        text: str | None = None,
        vector: str | None = None,
        time: str | None = None,
        timezone: str = "UTC",
        removed: str | None = None,
        at: _Instant | None = None,
        snapshot: bool = False,
        allow_empty: bool = False,
        csv: _Csv | None = None,
        time_format: str | Mapping[str, str] | None = None,
        storage_options: _StorageOptions | None = None,
        nulls: Literal["clear", "keep"] = "clear",
        duplicates: Literal["error", "last"] = "error",
        late: Literal["error", "rewrite"] = "error",
        meta: _Dict | None = None,
        dry_run: bool = False,
    ) -> LoadReport:
        """Loads rows as entities, atomically. A known id is merged.

        Args:
            source: Arrow data (such as a pandas or Polars frame), dicts, or the path, glob or
                URL of CSV, JSON, Parquet or Arrow files.
            id: The column of ids, or a list of columns to join with "|". By default, minted.
            type_column: The column of types, in place of `type`.
            subtype_column: The column of subtypes, which merges as metadata does.
            columns: The columns that become metadata. By default, all that have no other role.
            text: The column that becomes `data`.
            time: The column of times. Each millisecond becomes a generation with that stamp.
            timezone: The zone of naive times, in any column.
            removed: The column that is true where a row is a removal.
            at: The stamp of the whole load.
            snapshot: Also remove the entities of the source's types that it lacks.
            allow_empty: Accept a snapshot with no rows.
            csv: How CSV files are spelled, where that cannot be read off them.
            time_format: A `strftime` pattern for times that are text, or one for each column.
            storage_options: How to reach an s3:// source. By default, as the brain is reached.
            nulls: Whether a null cell drops its key or leaves it as it was.
            duplicates: What to do with different rows for one id and time.
            late: What to do with rows from before the newest commit. "rewrite" corrects the past:
                instants then include them, while old generations, tags and Views do not.
            meta: Kept with the commits, for `transaction_log`.
            dry_run: Give the report that the load would give, and write nothing.

        Raises:
            ValidationRefusedError: A row was refused, so nothing was written.
        """

    def define_aggregate(
        self,
        name: str,
        *,
        group_by: str | Sequence[str | _Dict] = (),
        metrics: Mapping[str, _Dict] | None = None,
        where: _Dict | None = None,
        type: _Names | None = None,
        subtype: _Names | None = None,
        service: _Names | None = None,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> None:
        """Defines an aggregate for `query_aggregate`, in place of any other of that name.

        It is durable, makes no generation, and may group by or measure fields that no row has yet.
        """

    def remove_aggregate(self, name: str) -> None:
        """Drops a defined aggregate, which must exist."""

    def load_relations(
        self,
        source: _ArrowStream | Iterable[_Dict] | _Url,
        *,
        from_id: _Names,
        to_id: _Names,
        from_prefix: str = "",
        to_prefix: str = "",
        type: str = "relatedTo",
        subtype_column: str | None = None,
        missing: Literal["error", "skip"] = "error",
        type_column: str | None = None,
        columns: _Names | None = None,
        text: str | None = None,
        time: str | None = None,
        timezone: str = "UTC",
        removed: str | None = None,
        at: _Instant | None = None,
        snapshot: bool = False,
        allow_empty: bool = False,
        csv: _Csv | None = None,
        time_format: str | Mapping[str, str] | None = None,
        storage_options: _StorageOptions | None = None,
        nulls: Literal["clear", "keep"] = "clear",
        duplicates: Literal["error", "last"] = "error",
        late: Literal["error", "rewrite"] = "error",
        meta: _Dict | None = None,
        dry_run: bool = False,
    ) -> LoadReport:
        """Loads rows as relations, as `load` does entities.

        A row is about the relation that has its ends, type and subtype, and merges into it.

        Args:
            from_id: The column or columns of the source's id. `to_id` is the target's.
            from_prefix: Put before each of those, as `id_prefix` is. `to_prefix` is for targets.
            subtype_column: The column of subtypes, null where there is none.
            missing: What to do with a row whose ends are not both there at its time.

        Raises:
            EntityNotFoundError: A row lacks an end, so nothing was written.
            ValidationRefusedError: A row was refused, so nothing was written.
        """

    def load_many(
        self,
        sources: Iterable[Entities | Relations],
        *,
        late: Literal["error", "rewrite"] = "error",
        meta: _Dict | None = None,
        dry_run: bool = False,
    ) -> LoadReport:
        """Loads several sources as one, atomically, interleaved by time.

        Within a millisecond entities come before relations. The report counts the rows of all.
        """

    def revert(self, point: _Point, *, meta: _Dict | None = None) -> View:
        """Restores the state at a point in one new generation, and gives a View of it.

        Only the ids that differ are written, each as its next `rev`. History is kept.
        """

    def import_(
        self,
        url: _Url,
        *,
        if_exists: Literal["error", "skip", "replace"] = "error",
        meta: _Dict | None = None,
        dry_run: bool = False,
        storage_options: _StorageOptions | None = None,
    ) -> LoadReport:
        """Reads back what `export` wrote, atomically, as one generation.

        Records keep their ids and content. Each is its id's next `rev`, stamped now, and one that
        the brain has already writes nothing.

        Args:
            url: A path, or an s3://, http:// or https:// URL.
            if_exists: What to do with an id that the brain has with other content, and with a
                relation that it has under another id.
            meta: Kept with the commit, for `transaction_log`.
            dry_run: Give the report that the import would give, and write nothing.
            storage_options: How to reach an s3:// URL. By default, as the brain is reached.

        Raises:
            EntityExistsError: An id is taken.
            RelationIdentityConflictError: The brain has a relation under another id.
            ValidationRefusedError: The file is cut short or no export, or a record breaks a rule.
            VFSError: A path is a folder in the export and not in the brain, or the reverse.
        """

    def declare_subtype_rule(
        self, type: str, values: Iterable[str] | None = None, required: bool = True
    ) -> None:
        """Binds every writer to a rule on the subtypes of a type of entity or relation.

        It is durable, makes no generation, and replaces the type's earlier rule.

        Args:
            values: The subtypes that are allowed. By default, any.
            required: Whether a record of the type must have one.
        """

    def require_subtype(
        self, type: str, values: Iterable[str] | None = None, required: bool = True
    ) -> None:
        """The same as `declare_subtype_rule`, for this handle only."""

    def declare_field_values(self, field: str, values: Iterable[Any]) -> None:
        """Makes every writer keep a metadata field among `values`, or null or absent.

        A list passes if all its items do. The rule is durable, makes no generation, and replaces
        the field's earlier one. Questions may name the field from then on.
        """

    def track_field(self, field: str, values: Iterable[Any] | None = None) -> None:
        """The same as `declare_field_values`, for this handle only.

        Without `values`, it just lets questions name the field.
        """

    def withdraw_subtype_rule(self, type: str, *, durable: bool = True) -> None:
        """Drops a type's rule, which must exist. With `durable=False`, it is this handle's."""

    def withdraw_field_values(self, field: str, *, durable: bool = True) -> None:
        """Drops a field's rule, which must exist. With `durable=False`, it is this handle's."""

    def tag(self, name: str, point: _Point | None = None, *, replace: bool = False) -> int:
        """Names a point, by default the newest generation, and gives its generation.

        A tag is durable, makes no generation, and holds `compact_history` back.

        Args:
            replace: Move the tag if it names another generation, which is otherwise refused.
        """

    def declare_profile(self, name: str) -> None:
        """Declares a profile, such as "memory". That is durable, and makes no generation."""

    def untag(self, name: str) -> None:
        """Drops a tag, which must exist."""

    def generation(self) -> int:
        """The newest generation, which is 0 in a new brain."""

    def init(self) -> None:
        """Checks that the brain is open. `open` has done everything else."""

    def flush(self) -> None:
        """Puts every write so far on stable storage."""

    def close(self) -> None:
        """Flushes and lets go of every file. The brain's Views close too."""

    def checkpoint(self) -> None:
        """Folds the log into Parquet files now. Writers do this by themselves."""

    def compact(self) -> None:
        """Merges files now, which changes no answer. Writers do this by themselves."""

    def cleanup(self) -> None:
        """Deletes now what has been out of use for `grace`. Writers do this by themselves."""

    def on_change(
        self,
        callback: Callable[[Fact], object],
        *,
        since: _Point | None = None,
        kinds: _Kind | Sequence[_Kind] | None = None,
        fields: _Names | None = None,
        include_vectors: bool = False,
        include_internal: bool = False,
        include_system: bool = False,
    ) -> Subscription:
        """Calls `callback` on a thread of its own with each commit after `since`, or from now on.

        The callback may write to the brain, and delays no writer.
        """

    def compact_history(self, before: _Point) -> int:
        """Gives up the history before a point, for good.

        Returns:
            The horizon: the oldest generation that can still be read. Tags and this process's
            unreleased Views hold it back.
        """

    def persist(
        self, url: _Url, *, storage_options: _StorageOptions | None = None
    ) -> PersistReport:
        """Copies the brain as of one generation into a sealed snapshot, while writers go on.

        Args:
            url: An empty folder or S3 prefix.
            storage_options: For the target. By default, a brain on S3 uses its own.

        Raises:
            SnapshotTargetExistsError: The target is not empty.
            CeremonyInProgressError: This handle is already persisting.
            PersistAbortedError: `persist_abort` was called.
        """

    def persist_status(self) -> PersistStatus | None:
        """How far this handle's running `persist` has come, or None if there is none."""

    def persist_abort(self, reason: str) -> bool:
        """Stops this handle's running `persist`, and says whether there was one to stop."""

    def verify(self) -> VerifyReport:
        """Reads every file of the brain or snapshot, and checks every checksum.

        Raises:
            StoreUnreadableError: A file, which it names, is damaged or missing.
        """

    def health(self) -> Health:
        """Grades each named condition of the brain. It lists files, and scans no data.

        A missing or truncated file is named at once. Damaged bytes are named once a read, `verify`
        or a repair on this handle has met them, or at once in a small index file.
        """

    def is_ready(self) -> bool:
        """Whether the brain is open, and `health` says that it is serving."""

    def when_serving(
        self, families: str | Sequence[str] | None = None, *, timeout: float | None = None
    ) -> None:
        """Returns once the brain is serving and the named indexes are whole.

        Args:
            families: "all", or some of "metadata", "graph", "text", "vector", "aggregate", "time".
            timeout: Seconds to wait. By default, for as long as this handle is repairing.

        Raises:
            MetadataIndexNotReadyError: Or its twin for the graph, vector or time index.
            StoreUnreadableError: Data is lost, so the brain is not serving.
        """

    def repair_index(
        self, *, rebuild: str | Sequence[str] | None = None, only: Sequence[str] | None = None
    ) -> RepairReport:
        """Finds the damaged indexes and rebuilds them, while reads and writes go on.

        Args:
            rebuild: Indexes to rebuild even if sound: "all", or some of "metadata", "graph",
                "text", "vector" and "aggregate".
            only: `["provider"]` leaves out hashing the data and counting duplicate relations.

        Raises:
            RepairStoppedError: The brain was closed meanwhile.
        """

    def retract_orphaned_index_ids(self, *, apply: bool = False) -> OrphanIdRetractionReceipt:
        """Counts the entries of the touch index that no stored version bears out.

        With `apply` it takes them out. The receipt is stored either way.
        """

    def orphaned_index_ids_status(self) -> OrphanIdRetractionReceipt | None:
        """The run of that ceremony which this handle has in hand, or else the stored receipt."""

    def maintenance_debt(self) -> MaintenanceDebt:
        """The work that is owed on indexes and files."""

    def touch_index_status(self) -> TouchIndexStatus:
        """How much of the touch index is there, and how much a repair must rebuild."""

    def history_counters(self) -> HistoryCounters:
        """What this handle has read to answer for the histories of ids."""

    def diagnostics(self) -> Diagnostics:
        """Describes the handle, its brain and its providers."""

    def require_providers(self, keys: str | Sequence[str]) -> None:
        """Checks that none of these keys of `diagnostics().providers` is missing or a default.

        Raises:
            ProviderRequiredError: Some are, and its `keys` lists them.
        """

    def wait_for_indexed(self) -> None:
        """Returns once `approximate=True` has an index for every large set of vectors."""

    def files(self) -> list[str]:
        """The Parquet and Lance files and the blobs in use, relative to the brain's folder."""

    def io_stats(self) -> dict[str, int]:
        """The "requests" made of storage and the "bytes_read" since the brain was opened."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Entities:
    """A source of entities for `Brain.load_many`. The arguments are those of `Brain.load`."""

    def __new__(
        cls,
        source: _ArrowStream | Iterable[_Dict] | _Url,
        *,
        id: _Names | None = None,
        id_prefix: str = "",
        type: str = "thing",
        type_column: str | None = None,
        subtype_column: str | None = None,
        columns: _Names | None = None,
        text: str | None = None,
        vector: str | None = None,
        time: str | None = None,
        timezone: str = "UTC",
        removed: str | None = None,
        at: _Instant | None = None,
        snapshot: bool = False,
        allow_empty: bool = False,
        csv: _Csv | None = None,
        time_format: str | Mapping[str, str] | None = None,
        storage_options: _StorageOptions | None = None,
        nulls: Literal["clear", "keep"] = "clear",
        duplicates: Literal["error", "last"] = "error",
    ) -> Self: ...

@final
class Relations:
    """A source of relations for `Brain.load_many`, with the arguments of `Brain.load_relations`."""

    def __new__(
        cls,
        source: _ArrowStream | Iterable[_Dict] | _Url,
        *,
        from_id: _Names,
        to_id: _Names,
        from_prefix: str = "",
        to_prefix: str = "",
        type: str = "relatedTo",
        subtype_column: str | None = None,
        missing: Literal["error", "skip"] = "error",
        type_column: str | None = None,
        columns: _Names | None = None,
        text: str | None = None,
        time: str | None = None,
        timezone: str = "UTC",
        removed: str | None = None,
        at: _Instant | None = None,
        snapshot: bool = False,
        allow_empty: bool = False,
        csv: _Csv | None = None,
        time_format: str | Mapping[str, str] | None = None,
        storage_options: _StorageOptions | None = None,
        nulls: Literal["clear", "keep"] = "clear",
        duplicates: Literal["error", "last"] = "error",
    ) -> Self: ...

@final
class View(Reader):
    """A brain as of one generation. It never changes.

    It pickles without credentials: those come from a handle that is open in the process that
    unpickles it, or else from that process's environment.
    """

    @property
    def generation(self) -> int:
        """The generation that it is pinned at."""

    @property
    def timestamp(self) -> datetime | None:
        """When its generation was committed. Generation 0 has no time."""

    @property
    def receipt(self) -> Receipt | None:
        """For the View that a transaction gave, the id of each op. Otherwise None."""

    def since(self, older: _Point) -> Touched:
        """The ids written after an older View or point, up to this View."""

    def with_(self, ops: Iterable[_Dict]) -> View:
        """This View as it would be after a transaction of `ops`. Nothing is written.

        The answer takes the next generation's number, has a `receipt`, and cannot be pickled.
        """

    def release(self) -> None:
        """Ends the View's use. Reads on it are refused from then on."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class FactOp:
    """What one generation did to one id."""

    __hash__: ClassVar[None]  # type: ignore[assignment]
    @property
    def kind(self) -> Literal["noun", "verb"]:
        """An entity is a "noun", and a relation a "verb"."""

    @property
    def id(self) -> str:
        """The entity's or relation's id."""

    @property
    def type(self) -> str:
        """Its type or verb, which a removal has too."""

    @property
    def change(self) -> Literal["added", "updated", "removed"]:
        """The generation's net effect."""

    @property
    def record(self) -> Entity | Relation | None:
        """The entity or relation afterwards, or None if it was removed."""

    def to_dict(self) -> dict[str, Any]:
        """The op under the contract's names."""

    def __eq__(self, other: object, /) -> bool: ...

@final
class Fact:
    """One generation, with the after-image of each id that it wrote."""

    @property
    def generation(self) -> int:
        """Its number."""

    @property
    def timestamp(self) -> datetime:
        """Its stamp."""

    @property
    def meta(self) -> dict[str, Any] | None:
        """What its writer gave as `meta`."""

    @property
    def steps_back_to(self) -> int | None:
        """If it begins a rewrite for late rows, the generation whose state it restores."""

    @property
    def op_count(self) -> int:
        """How many ops it has."""

    @property
    def ops(self) -> list[FactOp]:
        """A new list of its ops: the entities, then the relations."""

    def iter_ops(self) -> Iterator[FactOp]:
        """The same ops, a few at a time, for a generation such as a large load."""

    def _ops_from(self, first: int) -> list[FactOp]: ...
    def to_dict(self) -> dict[str, Any]:
        """The generation and its ops under the contract's names, with times in milliseconds."""

@final
class FactBatch:
    """The facts of some consecutive generations. Iterate over it, or read its ops as tables."""

    @property
    def facts(self) -> list[Fact]:
        """A new list of its facts, in order."""

    @property
    def entities(self) -> Table:
        """A row for each op on an entity, in order."""

    @property
    def relations(self) -> Table:
        """A row for each op on a relation, in order."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Fact]: ...

@final
class FactScan:
    """The batches of `scan_facts`. After an error it stays where it was."""

    @property
    def to_generation(self) -> int:
        """The last generation that it will give."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> FactBatch: ...

@final
class Changes:
    """Commits, each once and in order. After an error or a timeout it can go on."""

    @property
    def generation(self) -> int:
        """The last generation that it has given or passed over: the `since` to resume from."""

    def close(self) -> None:
        """Ends it, from any thread, even while it waits."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Fact: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Delivery:
    """The engine's side of a `Subscription`."""

    def next(self) -> Fact | None: ...
    def generation(self) -> int: ...
    def is_active(self) -> bool: ...
    def close(self, timeout: float | None) -> None: ...
    def cancel(self) -> None: ...

@final
class Partition:
    """One piece of a scan. It pickles as a View does, and stays valid across compaction."""

    @property
    def generation(self) -> int:
        """The generation that it is pinned at."""

    def to_arrow(self) -> pa.Table:
        """Reads the piece's rows. All the pieces of a scan have the same schema."""

@final
class Counts:
    """Counts of live records. Those of the newest generation need no scan."""

    def entities(self, *, include_internal: bool = False, include_system: bool = False) -> int:
        """How many entities there are."""

    def relationships(self, *, include_internal: bool = False, include_system: bool = False) -> int:
        """How many relations there are."""

    def by_type(
        self, *, include_internal: bool = False, include_system: bool = False
    ) -> dict[str, int]:
        """How many entities there are of each type."""

    def by_subtype(
        self, type: str, *, include_internal: bool = False, include_system: bool = False
    ) -> dict[str, int]:
        """How many entities of a type there are of each subtype."""

    def by_relationship_type(
        self, *, include_internal: bool = False, include_system: bool = False
    ) -> dict[str, int]:
        """How many relations there are of each type."""

VFS_ROOT: Final[str]

_FileType: TypeAlias = Literal["file", "directory", "symlink"]
_FileData: TypeAlias = Buffer | str | IO[bytes] | IO[str] | Iterable[Buffer | str]
_FileOrder: TypeAlias = Literal["name", "size", "modified", "created"]

@disjoint_base
class VfsReader:
    """The files as of one generation, to read. Paths start at the root, "/"."""

    @overload
    def read_file(
        self,
        path: _Url,
        *,
        as_of: _Point | None = None,
        encoding: None = None,
        offset: int = 0,
        length: int | None = None,
    ) -> bytes:
        """A file's bytes, or with an `encoding` its text. `as_of` takes the path as it was."""

    @overload
    def read_file(
        self,
        path: _Url,
        *,
        as_of: _Point | None = None,
        encoding: str,
        offset: int = 0,
        length: int | None = None,
    ) -> str: ...
    def open(
        self,
        path: _Url,
        mode: str = "rb",
        *,
        as_of: _Point | None = None,
        encoding: str | None = None,
        newline: str | None = None,
        metadata: _Dict | None = None,
        retention: Literal["history", "latest-only"] | None = None,
        embed: bool = True,
    ) -> IO[Any]:
        """A file object, which streams. The mode is "r", "w", "a" or "x", with "b" for bytes.

        What is written is committed on closing, and is dropped if a `with` block fails.
        """

    @overload
    def readdir(
        self,
        path: _Url,
        *,
        with_file_types: Literal[False] = False,
        with_metadata: bool = False,
        recursive: bool = False,
        type: _FileType | None = None,
        sort: _FileOrder = "name",
        order: _Order = "asc",
        limit: int | None = None,
        offset: int = 0,
    ) -> list[str]:
        """The names in a folder, or `with_file_types` a Dirent for each.

        A recursive listing's names are paths from that folder.
        """

    @overload
    def readdir(
        self,
        path: _Url,
        *,
        with_file_types: Literal[True],
        with_metadata: bool = False,
        recursive: bool = False,
        type: _FileType | None = None,
        sort: _FileOrder = "name",
        order: _Order = "asc",
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Dirent]: ...
    def stat(self, path: _Url) -> Stat:
        """What a path leads to."""

    def lstat(self, path: _Url) -> Stat:
        """The same, but a link at its end is not followed."""

    def exists(self, path: _Url) -> bool:
        """Whether a path leads to anything."""

    def readlink(self, path: _Url) -> str:
        """A link's target, as it was given."""

    def realpath(self, path: _Url) -> str:
        """Where a path leads, with no link on the way."""

    def get_metadata(self, path: _Url) -> dict[str, Any]:
        """The metadata of a path's entity: the file system's keys beside your own."""

    def getxattr(self, path: _Url, name: str) -> Any:
        """The value of an extended attribute, or None if it is not set."""

    def listxattr(self, path: _Url) -> list[str]:
        """The names of the extended attributes, in order."""

    @overload
    def history(
        self,
        path: _Url,
        *,
        since: _Point | None = None,
        until: _Point | None = None,
        limit: int | None = None,
    ) -> list[FileVersion]:
        """The contents that a file has had, oldest first, or for a list of paths a dict of those.

        A path that is gone answers for the last file that had it. `since` is exclusive, `until`
        inclusive, and `limit` keeps the newest.
        """

    @overload
    def history(
        self,
        path: list[str] | tuple[_Url, ...],
        *,
        since: _Point | None = None,
        until: _Point | None = None,
        limit: int | None = None,
    ) -> dict[str, list[FileVersion]]: ...
    def search(
        self,
        query: str,
        *,
        path: _Url = "/",
        where: _Dict | None = None,
        limit: int = 10,
        mode: Literal["hybrid", "semantic", "text"] | None = None,
        threshold: float | None = None,
    ) -> Results[Entity]:
        """The entities of the files whose text best matches a query, within the folder `path`."""

    def find_similar(
        self,
        path: _Url,
        *,
        where: _Dict | None = None,
        limit: int = 10,
        threshold: float | None = None,
    ) -> Results[Entity]:
        """The entities of the files whose text is nearest in meaning to that of another."""

@final
class Vfs(VfsReader):
    """A brain's file system. Each write is one generation, or a refusal that changes nothing."""

    def write_file(
        self,
        path: _Url,
        data: _FileData,
        *,
        encoding: str | None = None,
        mode: int | None = None,
        metadata: _Dict | None = None,
        retention: Literal["history", "latest-only"] | None = None,
        embed: bool = True,
        exclusive: bool = False,
    ) -> None:
        """Write a file, and make the folders that it lacks.

        Args:
            data: Bytes, text, a file object or an iterable of pieces; up to 1 GB.
            encoding: For text. By default UTF-8.
            mode: Permission bits. By default what the file has, or 0o644.
            metadata: Merged into the file's own.
            retention: "latest-only" keeps no earlier version. The first write decides, and each
                later write to such a file must give one of the two.
            embed: Whether the start of a text, which is searchable, also gets a vector.
            exclusive: Refuses a path that is taken.
        """

    def append_file(
        self,
        path: _Url,
        data: _FileData,
        *,
        encoding: str | None = None,
        mode: int | None = None,
        metadata: _Dict | None = None,
        retention: Literal["history", "latest-only"] | None = None,
        embed: bool = True,
    ) -> None:
        """Add to the end of a file, or make it. The whole is stored again."""

    def mkdir(
        self,
        path: _Url,
        *,
        recursive: bool = False,
        mode: int | None = None,
        metadata: _Dict | None = None,
    ) -> None:
        """Make a folder. `recursive` makes missing parents too, and accepts one that is there."""

    def rmdir(self, path: _Url, *, recursive: bool = False) -> None:
        """Remove an empty folder or, with `recursive`, any folder and all that it holds."""

    def unlink(self, path: _Url) -> None:
        """Remove a file or a link. Its history stays."""

    def rename(self, path: _Url, to: _Url, *, overwrite: bool = False) -> None:
        """Move a file, a link, or a folder with all that it holds, in one generation.

        With `overwrite`, it takes the place of a file, a link or an empty folder.
        """

    def move(self, path: _Url, to: _Url, *, overwrite: bool = False) -> None:
        """The same as `rename`."""

    def copy(self, path: _Url, to: _Url, *, overwrite: bool = False) -> None:
        """Copy a file, or a folder with all that it holds, in one generation.

        With `overwrite`, a file that is there gets a new version, and folders merge.
        """

    def symlink(self, target: _Url, path: _Url) -> None:
        """Make a link at `path`. A relative `target` starts from the link's folder."""

    def set_metadata(
        self, path: _Url, metadata: _Dict | None = None, *, unset: _Names | None = None
    ) -> None:
        """Merge keys into a path's metadata, and drop those in `unset`."""

    def setxattr(self, path: _Url, name: str, value: Any) -> None:
        """Set an extended attribute, to any value that metadata holds."""

    def removexattr(self, path: _Url, name: str) -> None:
        """Drop an extended attribute, if it is set."""

    def chmod(self, path: _Url, mode: int) -> None:
        """Set the permission bits, which are kept and never enforced."""

    def chown(self, path: _Url, uid: int, gid: int) -> None:
        """Set the owner and the group. -1 leaves one as it is."""

    def utimes(self, path: _Url, atime: _Instant, mtime: _Instant) -> None:
        """Set the times of access and of modification."""

@final
class Stat:
    """A file, a folder or a link, as of one generation."""

    __hash__: ClassVar[None]  # type: ignore[assignment]

    @property
    def path(self) -> str:
        """Where it lies, with no link on the way."""

    @property
    def name(self) -> str:
        """The last part of its path."""

    @property
    def type(self) -> _FileType:
        """ "file", "directory" or "symlink"."""

    @property
    def entity_id(self) -> str:
        """The id of its entity, which a rename keeps."""

    @property
    def size(self) -> int:
        """The bytes in a file, or in a link's target."""

    @property
    def hash(self) -> str | None:
        """The BLAKE3 hash of a file's contents, in hex."""

    @property
    def mime_type(self) -> str | None:
        """A file's media type."""

    @property
    def mode(self) -> int:
        """Its permission bits, which are kept and never enforced."""

    @property
    def uid(self) -> int:
        """The owner that `chown` gave it, or 0."""

    @property
    def gid(self) -> int:
        """The group that `chown` gave it, or 0."""

    @property
    def atime(self) -> datetime:
        """When it was made, or what `utimes` set. A read never writes."""

    @property
    def mtime(self) -> datetime:
        """When its contents were written, or what `utimes` set."""

    @property
    def ctime(self) -> datetime:
        """When anything about it last changed."""

    @property
    def birthtime(self) -> datetime:
        """When it was made."""

    def is_file(self) -> bool:
        """Whether it is a file."""

    def is_directory(self) -> bool:
        """Whether it is a folder."""

    def is_symbolic_link(self) -> bool:
        """Whether it is a link."""

    def to_dict(self) -> dict[str, Any]:
        """The same under the contract's camelCase names, with times in epoch milliseconds."""

    def __eq__(self, other: object, /) -> bool: ...

@final
class Dirent:
    """One entry of a listing."""

    __hash__: ClassVar[None]  # type: ignore[assignment]

    @property
    def name(self) -> str:
        """The last part of its path."""

    @property
    def path(self) -> str:
        """Where it lies, with no link on the way."""

    @property
    def type(self) -> _FileType:
        """ "file", "directory" or "symlink"."""

    @property
    def entity_id(self) -> str:
        """The id of its entity, which a rename keeps."""

    @property
    def metadata(self) -> dict[str, Any] | None:
        """Its entity's metadata, if the listing was `with_metadata`."""

    def is_file(self) -> bool:
        """Whether it is a file."""

    def is_directory(self) -> bool:
        """Whether it is a folder."""

    def is_symbolic_link(self) -> bool:
        """Whether it is a link."""

    def stat(self) -> Stat:
        """What `lstat` gives for it, with no further read."""

    def to_dict(self) -> dict[str, Any]:
        """The same under the contract's camelCase names, with times in epoch milliseconds."""

    def __eq__(self, other: object, /) -> bool: ...

@final
class FileVersion:
    """A write that changed a file's contents."""

    __hash__: ClassVar[None]  # type: ignore[assignment]

    @property
    def generation(self) -> int:
        """The generation of the write, for `as_of`."""

    @property
    def timestamp(self) -> datetime:
        """That generation's stamp."""

    @property
    def path(self) -> str:
        """The path that the file had then."""

    @property
    def entity_id(self) -> str:
        """The id of its entity, which a rename keeps."""

    @property
    def size(self) -> int:
        """The bytes in a file, or in a link's target."""

    @property
    def hash(self) -> str | None:
        """The BLAKE3 hash of a file's contents, in hex."""

    @property
    def mime_type(self) -> str | None:
        """A file's media type."""

    def to_dict(self) -> dict[str, Any]:
        """The same under the contract's camelCase names, with times in epoch milliseconds."""

    def __eq__(self, other: object, /) -> bool: ...

@disjoint_base
class Record:
    """What entities and relations have in common. What a read's `fields` left out is None."""

    def _repr_html_(self) -> str: ...
    @property
    def id(self) -> str:
        """The name that it has in its brain."""

    @property
    def type(self) -> str | None:
        """An entity's type, or a relation's verb."""

    @property
    def subtype(self) -> str | None:
        """A finer kind within its type."""

    @property
    def visibility(self) -> Literal["public", "internal", "system"] | None:
        """Its tier. Lists leave out all but "public" ones, unless asked."""

    @property
    def data(self) -> Any:
        """Its text, or whatever else was given as `data`."""

    @property
    def metadata(self) -> dict[str, Any]:
        """A new dict each time, so changing it changes nothing else."""

    @property
    def confidence(self) -> float | None:
        """How sure its writer was of it."""

    @property
    def weight(self) -> float | None:
        """How much it counts, as its writer set it."""

    @property
    def service(self) -> str | None:
        """The service that wrote it."""

    @property
    def created_by(self) -> Any:
        """Who or what made it."""

    @property
    def created_at(self) -> datetime | None:
        """The stamp of the commit that added it."""

    @property
    def updated_at(self) -> datetime | None:
        """The stamp of the commit that wrote this version."""

    @property
    def rev(self) -> int | None:
        """Its revision, from 1. Pass it as `if_rev` to write only if nobody else has."""

    def to_dict(self) -> dict[str, Any]:
        """The record under the contract's camelCase names, with times in epoch milliseconds."""

    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Entity(Record):
    """An entity as of one generation."""

    @property
    def score(self) -> float:
        """How well it matched. It is 1.0 where nothing ranks."""

    @property
    def retention(self) -> _Retention | None:
        """It is "latest-only" if this version is left out of history."""

    @property
    def vector(self) -> list[float]:
        """The embedding, which is empty unless it was asked for."""

@final
class Relation(Record):
    """A relation as of one generation."""

    @property
    def from_id(self) -> str | None:
        """The id of the entity that it leaves."""

    @property
    def to_id(self) -> str | None:
        """The id of the entity that it reaches."""

    @property
    def evidence(self) -> Any:
        """What its writer gave in support of it."""

@final
class Version:
    """What one generation did to one id."""

    __hash__: ClassVar[None]  # type: ignore[assignment]
    def _repr_html_(self) -> str: ...
    @property
    def generation(self) -> int:
        """The generation that wrote it."""

    @property
    def timestamp(self) -> datetime:
        """That generation's stamp."""

    @property
    def change(self) -> Literal["added", "updated", "removed"]:
        """What the generation did to the id, on the whole."""

    @property
    def entity(self) -> Entity | Relation | None:
        """The entity or relation afterwards, or None if it was removed."""

    def __eq__(self, other: object, /) -> bool: ...

@disjoint_base
class Tabular:
    """What every answer with rows can be turned into."""

    def to_arrow(self) -> pa.Table:
        """The rows as a pyarrow table."""

    def to_pandas(self) -> pd.DataFrame:
        """The rows as a pandas frame."""

    def to_polars(self) -> pl.DataFrame:
        """The rows as a Polars frame."""

    def to_pylist(self) -> list[dict[str, Any]]:
        """The rows as dicts, by column name."""

    def __len__(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> CapsuleType: ...
    def _slice(self, start: int, stop: int) -> Table: ...
    def _repr_html_(self) -> str: ...

@final
class Table(Tabular):
    """Rows in Arrow: the answer of `aggregate`, `timeline`, `sql` and their like."""

    def plot(
        self, *, x: str | None = None, y: _Names | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draws the rows with matplotlib, a panel for each metric, and gives the first panel.

        It draws lines over a time or a run of numbers, and otherwise bars.

        Args:
            x: The column to draw along. By default the first time, or else the first key.
            y: The columns to draw. By default the metrics.
            ax: Where to draw, if there is one metric. By default a new figure.
        """

class Sequential(Tabular, Generic[_T_co]):
    """An answer that is a sequence as well as a table."""

    __hash__: ClassVar[None]  # type: ignore[assignment]
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> _T_co: ...
    @overload
    def __getitem__(self, index: slice, /) -> list[_T_co]: ...
    def __iter__(self) -> Iterator[_T_co]: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...
    def __eq__(self, other: object, /) -> bool: ...
    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        """The place of the first item that equals a value."""

    def count(self, value: object) -> int:
        """How many items equal a value."""

@final
class Results(Sequential[_R_co]):
    """The records that a read found: a sequence of them, and a table."""

    @property
    def cursor(self) -> str | None:
        """Pass this to `find`, with the same arguments, for the next page. None on the last."""

@final
class History(Sequential[Version]):
    """An id's versions, oldest first: a sequence of them, and a table."""

@final
class Diff(Tabular):
    """How one state differs from another. As a table it has a row for each id."""

    def changes(self) -> Table:
        """A row for each field that differs: `system.id`, `field`, `before` and `after`.

        The last two are JSON text, or null where the field is absent. The brain must be open.
        """

    @property
    def entities(self) -> IdChanges:
        """The ids of the entities that were added, removed and modified."""

    @property
    def relations(self) -> IdChanges:
        """The ids of the relations that were added, removed and modified."""
