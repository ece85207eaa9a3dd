"""Durable messages between addressable actors, compatible with DigitalBrain's wire contracts.

`brain.journal` has the calls, and this module the types. Records are plain dicts, in which
identities appear as their strings. Every refusal is a `JournalError`, whose `code` says which.
"""

# The methods give what the engine's doors do, which mypy sees as Any.
# mypy: disable-error-code="no-any-return"

import logging
from collections.abc import Callable, Iterable, Mapping
from inspect import iscoroutine
from typing import Any, Literal, TypeAlias, TypedDict
from uuid import UUID

from brainlake._identities import (
    ActorContext,
    CommandId,
    CorrelationId,
    NeuronId,
    OwnerId,
    PrincipalId,
    SynapseId,
    grain_type_of,
    plain,
)
from brainlake._profile import Namespace
from brainlake.errors import BadQueryParameterError, JournalError

__all__ = [
    "AbandonedRow",
    "ActorContext",
    "CommandId",
    "Contract",
    "CorrelationId",
    "Delivery",
    "Drained",
    "Entry",
    "Field",
    "Journal",
    "JournalError",
    "NeuronId",
    "OutboxRow",
    "OwnerId",
    "Page",
    "PrincipalId",
    "ResetSnapshot",
    "Synapse",
    "SynapseId",
    "Tally",
    "Violation",
    "grain_type_of",
]

_log = logging.getLogger("brainlake")
_Actor: TypeAlias = Mapping[str, str | UUID] | None


class Synapse(TypedDict):
    """A payload, with every field of its contract's newest version."""

    alias: str
    fields: dict[str, Any]


class Delivery(TypedDict):
    """A message as it was sent. `sequence` counts its caller's sends."""

    synapse: Synapse
    synapseId: str
    correlationId: str
    causationId: str | None
    caller: str
    sequence: int
    timestamp: str


class Entry(TypedDict):
    """A delivery, and its place in one journal."""

    sequence: int
    delivery: Delivery


class Tally(TypedDict):
    """How many entries of one alias a journal has."""

    synapseType: str
    recorded: int


class ResetSnapshot(TypedDict):
    """What a journal holds, for a reader whose cursor is past its end."""

    totalRecorded: int
    lastSequence: int
    earliestRetainedSequence: int
    retainedCount: int
    tallies: list[Tally]


class Page(TypedDict):
    """The entries past a cursor, and the cursor to go on from."""

    resumeSequence: int
    delta: list[Entry]
    resetSnapshot: ResetSnapshot | None


class OutboxRow(TypedDict):
    """A delivery that has not reached every receiver."""

    delivery: Delivery
    pending: list[str]
    depth: int
    attempts: int


class AbandonedRow(OutboxRow):
    """A row that was given up."""

    reason: Literal["depth", "attempts", "age"]


class Drained(TypedDict):
    """What a pass over the outbox did, counted per receiver."""

    delivered: int
    pending: int
    abandoned: int


class _Field(TypedDict):
    id: int
    name: str
    type: str


class Field(_Field, total=False):
    """One numbered field of a payload."""

    optional: bool
    default: Any


class _Contract(TypedDict):
    alias: str
    fields: list[Field]


class Contract(_Contract, total=False):
    """The shape of the payloads of one alias. A stored one has its `version`."""

    symbol: str
    grainType: str
    methods: list[str]
    retiredIds: list[int]
    version: int


class _Violation(TypedDict):
    code: str


class Violation(_Violation, total=False):
    """A rule that a contract breaks."""

    fieldId: int


def _actor(actor: _Actor) -> object:
    if isinstance(actor, Mapping):
        return {**actor, "principalId": plain(actor.get("principalId"), PrincipalId)}
    return actor


def _bad_handler(fault: str) -> BadQueryParameterError:
    remedy = "give a plain function of a receiver and a delivery"
    return BadQueryParameterError(f"the handler {fault}; {remedy}", help=remedy)


class Journal(Namespace):
    """`brain.journal`. On a View, the reads answer as of its generation.

    With an `actor`, a call may not name a neuron that is scoped to another principal. With none,
    the caller is trusted.
    """

    _profile = "journal"

    def send(
        self,
        caller: str,
        receivers: str | Iterable[str] | None,
        alias: str,
        fields: Mapping[str, Any],
        cause: str | UUID | None = None,
        correlation: str | UUID | None = None,
        command_id: str | UUID | None = None,
        actor: _Actor = None,
    ) -> Delivery:
        """Append a delivery to the caller's outgoing journal, and to the outbox for its receivers.

        Args:
            caller: The neuron that sends.
            receivers: Neurons of the same owner. With none, it is only recorded.
            alias: The contract that `fields` must fit.
            fields: The payload.
            cause: The delivery that led to this one.
            correlation: Its flow. By default its cause's, or else a new one.
            command_id: Makes a repeat give the first delivery and write nothing.
            actor: The user on whose behalf it is sent.
        """
        if isinstance(receivers, Iterable) and not isinstance(receivers, str | Mapping):
            receivers = list(receivers)
        return self._call(
            "send",
            caller=caller,
            receivers=receivers,
            alias=alias,
            fields=fields,
            cause=plain(cause, SynapseId),
            correlation=plain(correlation, CorrelationId),
            command_id=plain(command_id, CommandId),
            actor=_actor(actor),
        )

    def get(self, synapse_id: str | UUID, actor: _Actor = None) -> Delivery:
        """Return the delivery with an id."""
        return self._call("get", synapse_id=plain(synapse_id, SynapseId), actor=_actor(actor))

    def causes(self, synapse_id: str | UUID, actor: _Actor = None) -> list[Delivery]:
        """Return a delivery's ancestors, root first."""
        return self._call("causes", synapse_id=plain(synapse_id, SynapseId), actor=_actor(actor))

    def flow(self, correlation_id: str | UUID, actor: _Actor = None) -> list[Delivery]:
        """Return the deliveries of a flow, in commit order."""
        flow = plain(correlation_id, CorrelationId)
        return self._call("flow", correlation_id=flow, actor=_actor(actor))

    def read(
        self,
        neuron: str,
        kind: Literal["incoming", "outgoing"] = "incoming",
        after: int = 0,
        limit: int | None = None,
        actor: _Actor = None,
    ) -> Page:
        """Return the entries of one of a neuron's journals that lie past the cursor `after`."""
        return self._call(
            "read", neuron=neuron, kind=kind, after=after, limit=limit, actor=_actor(actor)
        )

    def outbox(self, caller: str, actor: _Actor = None) -> list[OutboxRow]:
        """Return a caller's rows that have receivers pending, oldest first."""
        return self._call("outbox", caller=caller, actor=_actor(actor))

    def abandoned(self, caller: str, actor: _Actor = None) -> list[AbandonedRow]:
        """Return a caller's rows that were given up, oldest first."""
        return self._call("abandoned", caller=caller, actor=_actor(actor))

    def drain(
        self,
        caller: str | None = None,
        handler: Callable[[NeuronId, Delivery], object] | None = None,
        actor: _Actor = None,
    ) -> Drained:
        """Make one pass over the outbox, and append each delivery to its receivers' journals.

        Args:
            caller: Whose rows. By default, those of every caller that the actor may name.
            handler: Is called first for each receiver, and may be again after a crash. An
                `Exception` from it is logged to the "brainlake" logger and leaves the receiver
                pending. Anything else that it raises, such as `KeyboardInterrupt`, ends the pass.
            actor: The user on whose behalf it is done.
        """
        if handler is None:
            return self._call("drain", caller=caller, actor=_actor(actor))
        if not callable(handler):
            raise _bad_handler(f"{handler!r} cannot be called")

        def succeeds(receiver: str, delivery: Delivery) -> bool:
            try:
                result = handler(NeuronId.parse(receiver), delivery)
            except Exception:  # noqa: BLE001
                _log.exception("a drain handler failed for %r", receiver)
                return False
            if iscoroutine(result):
                result.close()
                raise _bad_handler("is async, and nothing would await it")
            return True

        return self._brain._drain_journal({"caller": caller, "actor": _actor(actor)}, succeeds)

    def register_contract(self, contract: Contract | Mapping[str, Any]) -> Contract:
        """Register a contract, or a compatible change to one, and return it as stored."""
        return self._call("register_contract", contract=contract)

    def check_contract(self, contract: Contract | Mapping[str, Any]) -> list[Violation]:
        """Return every reason why a contract would be refused. It writes nothing."""
        return self._call("check_contract", contract=contract)

    def contract(self, alias: str, version: int | None = None) -> Contract:
        """Return one version of a contract, by default the newest."""
        return self._call("contract", alias=alias, version=version)

    def contracts(self) -> list[Contract]:
        """Return the newest version of every contract, those built in too, in order of alias."""
        return self._call("contracts")
