"""The errors. Each says what was wrong and the remedy, and has its facts as attributes."""

import re
from typing import Any

__all__ = [
    "AbsorbedRowMissingError",
    "AbsorbsEmptyError",
    "AbstractionMovedError",
    "AccordError",
    "AskUnaddressedError",
    "BadQueryParameterError",
    "BadRepairScopeError",
    "BrainyError",
    "CeremonyInProgressError",
    "CeremonyReadOnlyError",
    "CeremonyUnavailableError",
    "ClosedError",
    "CommitUnknownError",
    "ConsentIncompleteError",
    "CynapseError",
    "EntityExistsError",
    "EntityNotFoundError",
    "ExportFieldsProjectionUnavailableError",
    "ExportRowLimitExceededError",
    "FormatTooNewError",
    "GenerationCompactedError",
    "GenerationConflictError",
    "GistTooLongError",
    "GraphIndexNotReadyError",
    "IllegalTransitionError",
    "InternalError",
    "JournalError",
    "LimitExceededError",
    "MetadataIndexNotReadyError",
    "ModelUnavailableError",
    "NoGenerationAtError",
    "NotAPartyError",
    "NotMyResolveError",
    "PersistAbortedError",
    "ProfileNotDeclaredError",
    "ProjectionConflictError",
    "ProviderRequiredError",
    "ReadOnlyError",
    "ReasonRequiredError",
    "RecommendationError",
    "RelationIdentityConflictError",
    "RelationNotFoundError",
    "RepairStoppedError",
    "RevisionConflictError",
    "RoundsMovedError",
    "SessionHookUnknownError",
    "SessionPayloadTooLargeError",
    "SnapshotTargetExistsError",
    "SqlError",
    "StateRequiredError",
    "StorageError",
    "StoreNotFoundError",
    "StoreUnreadableError",
    "ThreadResolvedError",
    "TimeIndexNotReadyError",
    "TokenCounterAbsentError",
    "TurnAlreadyRecordedError",
    "UnresolvableFieldError",
    "UnsupportedOperatorError",
    "VFSError",
    "ValidationRefusedError",
    "VectorIndexNotReadyError",
    "WorkingStateHasNoHistoryError",
    "is_retryable",
]


class BrainyError(Exception):
    """The base of every error that brainlake raises.

    Attributes:
        code: The kind of error, such as "ENTITY_NOT_FOUND".
        help: The remedy.
        retryable: Whether the same call may succeed later.
    """

    code = "BRAINY"

    def __init__(
        self, message: str = "", *, help: str = "", retryable: bool = False, **facts: Any
    ) -> None:
        super().__init__(message)
        self.help = help
        self.retryable = retryable
        self.__dict__.update(facts)

    def __init_subclass__(cls) -> None:
        words = re.findall("[A-Z][a-z]+|[A-Z]+(?![a-z])", cls.__name__.removesuffix("Error"))
        cls.code = "_".join(words).upper()


def is_retryable(error: object) -> bool:
    """Whether this is an error of brainlake's after which the same call may succeed later."""
    return isinstance(error, BrainyError) and error.retryable


class BadQueryParameterError(BrainyError, ValueError):
    """An argument was refused."""


class BadRepairScopeError(BadQueryParameterError, TypeError):
    """`repair_index` was given an `only` that it does not know."""


class CeremonyInProgressError(BrainyError):
    """The handle is persisting, or checking its ids, already."""


class CeremonyUnavailableError(BrainyError):
    """The touch index, which the orphan-id ceremony walks, is damaged."""

    file: str


class ClosedError(BrainyError):
    """The brain was closed, or the View was released."""


class CommitUnknownError(BrainyError):
    """Storage failed during a commit, which may or may not be stored."""


class CynapseError(BrainyError):
    """A refusal of the channels profile. `code` says which, such as "not_found"."""

    exit_code: int
    details: dict[str, Any]


class EntityExistsError(BrainyError):
    """An add or an import named an id that is taken."""

    id: str


class EntityNotFoundError(BrainyError):
    """A write named an entity that is not there."""

    id: str


class ExportFieldsProjectionUnavailableError(BrainyError):
    """An export named `fields` on a View of the past, or on a what-if."""

    generation: int


class ExportRowLimitExceededError(BrainyError):
    """An export selected more entities than its `limit`, and wrote nothing."""

    candidates: int
    limit: int


class FormatTooNewError(BrainyError):
    """A newer brainlake wrote the brain or the export."""

    file: str
    format: int


class GenerationCompactedError(BrainyError):
    """The generation was given up by `compact_history`."""

    generation: int
    horizon: int


class GenerationConflictError(BrainyError):
    """The brain is not at the generation that `if_at_generation` gave."""

    expected: int
    actual: int


class GraphIndexNotReadyError(BrainyError):
    """`when_serving` found the edge index damaged."""

    family: str


class InternalError(BrainyError):
    """A fault in brainlake itself."""


class JournalError(BrainyError):
    """A refusal of the journal profile. `code` says which, such as "unknown_alias"."""


class LimitExceededError(BrainyError):
    """An input or a query is past a stated limit."""


class MetadataIndexNotReadyError(BrainyError):
    """`when_serving` found the touch index, a text index or a saved tally damaged."""

    family: str


class ModelUnavailableError(BrainyError):
    """The embedding model cannot be fetched, is damaged, or is not one that brainlake runs."""

    model: str


class NoGenerationAtError(BrainyError):
    """Nothing was committed at or before the instant."""


class PersistAbortedError(BrainyError):
    """`persist_abort` or `close` stopped the persist, and its target is unsealed."""

    reason: str


class ProjectionConflictError(BrainyError):
    """`fields` came with an `option` that adds to whole records, such as `include_vectors`."""

    option: str


class ProviderRequiredError(BrainyError):
    """Providers that `require_providers` named are missing, or are the engine's defaults."""

    keys: list[str]


class ReadOnlyError(BrainyError):
    """A write was made on a brain that was opened read-only."""


class CeremonyReadOnlyError(ReadOnlyError):
    """A ceremony was started on a brain that cannot store its receipt."""


class RelationIdentityConflictError(BrainyError):
    """Another relation has the ends, type and subtype that an update would give."""

    id: str
    existing_id: str


class RelationNotFoundError(BrainyError):
    """An update named a relation that is not there."""

    id: str


class RepairStoppedError(BrainyError):
    """`close` stopped a repair or the orphan-id ceremony. What was finished is kept."""


class RevisionConflictError(BrainyError):
    """The record is not at the `rev` that `if_rev` gave. `actual` is None if it is gone."""

    id: str
    expected: int
    actual: int | None


class SnapshotTargetExistsError(BrainyError):
    """The target of a persist or restore is not empty."""

    url: str


class SqlError(BrainyError):
    """The SQL is wrong, or is not a read."""


class StorageError(BrainyError):
    """The disk or the object store failed. Nothing was written."""


class StoreNotFoundError(BrainyError):
    """There is no brain at the place, or there is something else."""

    url: str


class StoreUnreadableError(BrainyError):
    """One of the brain's files is damaged or missing."""

    file: str


class TimeIndexNotReadyError(BrainyError):
    """`when_serving` found the time index damaged."""

    family: str


class UnresolvableFieldError(BrainyError):
    """A field name means nothing in this brain."""

    field: str


class UnsupportedOperatorError(BrainyError):
    """A filter has an operator that `where` does not serve."""

    operator: str
    field: str


class VFSError(BrainyError):
    """The file system refused a call. `code` is the POSIX name of the reason, such as "ENOENT"."""

    path: str
    syscall: str


class VectorIndexNotReadyError(BrainyError):
    """`when_serving` found a vector index damaged."""

    family: str


class ValidationRefusedError(BrainyError):
    """The data was refused, and nothing was written."""


class WorkingStateHasNoHistoryError(BrainyError):
    """The entity was latest-only at the generation, so its content then is not kept."""

    id: str
    generation: int


class ProfileNotDeclaredError(BrainyError):
    """A door of a profile was called before `declare_profile`."""

    profile: str


class StateRequiredError(BrainyError):
    """`memory.turn` lacks half of the pair that addresses its `record`."""

    record: str


class TokenCounterAbsentError(BrainyError):
    """`memory.turn` was given no `measured_tokens`."""


class GistTooLongError(LimitExceededError):
    """A turn's gist has more tokens than the budget."""

    measured: int
    budget: int


class TurnAlreadyRecordedError(BrainyError):
    """The turn was recorded with other content. `gist` is the recorded one."""

    id: str
    gist: str


class AbsorbsEmptyError(BrainyError):
    """`memory.abstract` was given nothing to absorb."""


class AbsorbedRowMissingError(BrainyError):
    """`memory.abstract` named entities that are not there. `missing` has every one."""

    missing: list[str]


class AbstractionMovedError(BrainyError):
    """Something was committed after the `generation` that an abstraction was pinned to."""

    generation: int


class SessionHookUnknownError(BrainyError):
    """A session's door was given a hook that is not among those `known`."""

    hook: str
    known: list[str]


class SessionPayloadTooLargeError(LimitExceededError):
    """A session's request has too many bytes."""

    measured: int
    limit: int


class AccordError(BrainyError):
    """The base of the refusals of the accords profile."""


class AskUnaddressedError(AccordError):
    """An ask `named` nobody, or someone who is not one of the thread's other `parties`."""

    id: str
    named: list[str]
    parties: list[str]


class ConsentIncompleteError(AccordError):
    """The parties who are `outstanding` have not cleared the thread since its last round."""

    id: str
    outstanding: list[str]


class IllegalTransitionError(AccordError):
    """The `requested` status is not among those that are `legal` after the present one."""

    id: str
    status: str
    requested: str
    legal: list[str]


class NotAPartyError(AccordError):
    """The actor is not one of the thread's `parties`."""

    id: str
    actor: str
    parties: list[str]


class NotMyResolveError(AccordError):
    """The move is for one of the `owners` to make."""

    id: str
    actor: str
    owners: list[str]


class ReasonRequiredError(AccordError):
    """A move to this `status` must say why."""

    id: str
    status: str


class RecommendationError(AccordError):
    """A decision or an ask came without a recommendation."""

    field: str


class RoundsMovedError(AccordError):
    """Others have posted the `missed` rounds since the thread was read. `generation` has them."""

    id: str
    missed: list[dict[str, Any]]
    generation: int


class ThreadResolvedError(AccordError):
    """The thread is resolved, and only a round that reopens it may follow."""

    id: str
