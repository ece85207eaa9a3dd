"""How actors coordinate: threads and their rounds, decisions, actions and mandates."""

# The methods give what the engine's doors do, which mypy sees as Any.
# mypy: disable-error-code="no-any-return"

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias, TypedDict

from brainlake._profile import Namespace

__all__ = ["Accord", "Accords", "Changed", "Event", "Kind", "Timeline"]

Kind: TypeAlias = Literal["thread", "decision", "action", "mandate"]
_Names: TypeAlias = str | Sequence[str]


class Accord(TypedDict):
    """A thread, a decision, an action or a mandate. `actor` filed it."""

    id: str
    kind: Kind
    status: str
    title: str
    body: str | None
    actor: str
    owners: list[str]
    parties: list[str]
    cleared: list[str]
    owedBy: list[str]
    recommendation: str | None
    resolution: str | None
    schedule: str | None
    related: list[str]
    events: int


class Changed(Accord):
    """An accord, and a generation at which it stood so."""

    generation: int


class _Event(TypedDict):
    number: int
    kind: str
    actor: str
    at: str


class Event(_Event, total=False):
    """One step in a timeline. A thread's rounds are those of the kinds "note" and "ask"."""

    text: str
    scope: list[str]
    recommendation: str
    status: str
    reason: str
    resolution: str
    via: str


class Timeline(Changed):
    """An accord with all its events, oldest first."""

    timeline: list[Event]


class Accords(Namespace):
    """`brain.accords`, once `declare_profile("accords")` has been called.

    A word means the same at every door. `actor` is who acts, `id` the accord, `scope` whom it is
    for, `related` the entities that it is about, and `via` how the actor's word reached the record.
    `generation` is when the actor last read a thread: if others have posted since, the call is
    refused with `RoundsMovedError`.
    """

    _profile = "accords"

    def open(
        self,
        actor: str,
        title: str,
        scope: _Names | None = None,
        *,
        body: str | None = None,
        related: _Names | None = None,
        id: str | None = None,
    ) -> Changed:
        """Open a thread, which the actor owns. `scope` has its other parties."""
        return self._call(
            "open", actor=actor, title=title, scope=scope, body=body, related=related, id=id
        )

    def invite(self, actor: str, id: str, scope: _Names, *, via: str | None = None) -> Changed:
        """Make more actors parties to an open thread."""
        return self._call("invite", actor=actor, id=id, scope=scope, via=via)

    def post(
        self,
        actor: str,
        id: str,
        text: str,
        *,
        kind: Literal["note", "ask"] = "note",
        scope: _Names | None = None,
        recommendation: str | None = None,
        reopen: bool = False,
        reason: str | None = None,
        generation: int | None = None,
        via: str | None = None,
    ) -> Changed:
        """Add a round to a thread, after which every party must clear it anew.

        An "ask" is put to the parties in `scope`, with a `recommendation`. A resolved thread takes
        a round only with `reopen` and a `reason`.
        """
        return self._call(
            "post",
            actor=actor,
            id=id,
            text=text,
            kind=kind,
            scope=scope,
            recommendation=recommendation,
            reopen=reopen,
            reason=reason,
            generation=generation,
            via=via,
        )

    def clear(
        self, actor: str, id: str, *, generation: int | None = None, via: str | None = None
    ) -> Changed:
        """Give a party's consent to resolving a thread as it stands."""
        return self._call("clear", actor=actor, id=id, generation=generation, via=via)

    def resolve(
        self,
        actor: str,
        id: str,
        resolution: str,
        *,
        generation: int | None = None,
        via: str | None = None,
    ) -> Changed:
        """Close a thread that every other party has cleared, as its owner."""
        return self._call(
            "resolve", actor=actor, id=id, resolution=resolution, generation=generation, via=via
        )

    def propose(
        self,
        actor: str,
        title: str,
        scope: _Names,
        recommendation: str | None = None,
        *,
        body: str | None = None,
        related: _Names | None = None,
        id: str | None = None,
    ) -> Changed:
        """Put a decision to those in `scope`. With no recommendation it is refused."""
        return self._call(
            "propose",
            actor=actor,
            title=title,
            scope=scope,
            recommendation=recommendation,
            body=body,
            related=related,
            id=id,
        )

    def decide(
        self,
        actor: str,
        id: str,
        resolution: str,
        *,
        reason: str | None = None,
        via: str | None = None,
    ) -> Changed:
        """Settle a decision, as one of those it was put to."""
        return self._call(
            "decide", actor=actor, id=id, resolution=resolution, reason=reason, via=via
        )

    def assign(
        self,
        actor: str,
        title: str,
        scope: _Names,
        *,
        body: str | None = None,
        schedule: date | str | None = None,
        related: _Names | None = None,
        id: str | None = None,
    ) -> Changed:
        """Give an action to those in `scope`. `schedule` is the instant at which it is due."""
        return self._call(
            "assign",
            actor=actor,
            title=title,
            scope=scope,
            body=body,
            schedule=schedule,
            related=related,
            id=id,
        )

    def mandate(
        self,
        actor: str,
        title: str,
        scope: _Names,
        *,
        body: str | None = None,
        schedule: date | str | None = None,
        related: _Names | None = None,
        id: str | None = None,
    ) -> Changed:
        """Bind those in `scope` by a standing instruction. `schedule` is when to review it."""
        return self._call(
            "mandate",
            actor=actor,
            title=title,
            scope=scope,
            body=body,
            schedule=schedule,
            related=related,
            id=id,
        )

    def transition(
        self, actor: str, id: str, status: str, *, reason: str | None = None, via: str | None = None
    ) -> Changed:
        """Move a decision, an action or a mandate. Setting one aside needs a `reason`."""
        return self._call("transition", actor=actor, id=id, status=status, reason=reason, via=via)

    def get(self, id: str) -> Timeline:
        """Return an accord with its timeline."""
        return self._call("get", id=id)

    def find(
        self,
        query: str | None = None,
        *,
        kind: Kind | None = None,
        where: Mapping[str, Any] | None = None,
        limit: int | None = None,
    ) -> list[Accord]:
        """Return the accords that match, oldest first, or the ten that best match some words."""
        return self._call("find", query=query, kind=kind, where=where, limit=limit)

    def inbox(self, actor: str, *, limit: int | None = None) -> list[Accord]:
        """Return the accords in which it is an actor's move, and the mandates that bind them."""
        return self._call("inbox", actor=actor, limit=limit)
