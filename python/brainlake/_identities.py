"""The journal's identities. Each is the string that it prints as, checked by the engine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import UUID

from brainlake._brainlake import call_door, mint_id
from brainlake.errors import JournalError

if TYPE_CHECKING:
    from typing_extensions import Self


def _pure(door: str, **arguments: object) -> Any:
    return call_door(None, "journal", door, arguments)


def plain(value: object, kind: type[_Identity]) -> object:
    """An identity as the engine takes it. There it is text, so its type is checked here."""
    if isinstance(value, str) and not isinstance(value, _Identity):
        return value
    if isinstance(value, _Identity) and not isinstance(value, kind):
        remedy = f"give a {kind.__name__}, or a plain string"
        message = f"{value!r} is not a {kind.__name__}; {remedy}"
        raise JournalError(message, help=remedy, code="invalid_identity")
    return value.hex if isinstance(value, UUID) else value


class _Identity(str):
    __slots__ = ()

    @classmethod
    def parse(cls, text: str | UUID) -> Self:
        """Read one from the text that it prints as."""
        return str.__new__(cls, _pure("parse_id", kind=cls.__name__, value=plain(text, cls)))

    def __eq__(self, other: object) -> bool:
        other_kind = isinstance(other, _Identity) and type(other) is not type(self)
        return not other_kind and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class OwnerId(_Identity):
    """A workspace, such as "dev". It is never a user."""

    __slots__ = ()

    def __new__(cls, value: str) -> Self:
        return cls.parse(value)


class _UuidIdentity(_Identity):
    __slots__ = ()

    def __new__(cls, value: str | UUID) -> Self:
        return cls.parse(value)

    @classmethod
    def new(cls) -> Self:
        """Make a new one."""
        return cls.parse(mint_id())

    @property
    def value(self) -> UUID:
        """The UUID that it holds."""
        return UUID(self)


class PrincipalId(_UuidIdentity):
    """A user."""

    __slots__ = ()


class CommandId(_UuidIdentity):
    """A request, which is carried out once however often it is sent."""

    __slots__ = ()


class CorrelationId(_UuidIdentity):
    """A flow of deliveries."""

    __slots__ = ()


class SynapseId(_UuidIdentity):
    """A delivery."""

    __slots__ = ()


class NeuronId(_Identity):
    """The address of an actor, which prints as `type:owner/name`. Only the type is lowercased."""

    _parts: list[str]

    def __new__(cls, type: str, owner: str, name: str) -> Self:
        return cls._of(_pure("neuron_id", type=type, owner=plain(owner, OwnerId), name=name))

    @classmethod
    def _of(cls, answer: list[str]) -> Self:
        neuron = str.__new__(cls, answer[0])
        neuron._parts = answer[1:]
        return neuron

    @classmethod
    def parse(cls, text: str | UUID) -> Self:
        """Read one from `type:owner/name`."""
        return cls._of(_pure("parse_id", kind="NeuronId", value=plain(text, cls)))

    @classmethod
    def for_principal(cls, type: str, owner: str, principal: str | UUID, local: str) -> Self:
        """Make a user's own neuron, which no other actor may name."""
        given = {"owner": plain(owner, OwnerId), "principal": plain(principal, PrincipalId)}
        return cls._of(_pure("neuron_id_for_principal", type=type, local=local, **given))

    @property
    def type(self) -> str:
        """Its type, in lower case."""
        return self._parts[0]

    @property
    def owner(self) -> OwnerId:
        """Its workspace."""
        return OwnerId(self._parts[1])

    @property
    def name(self) -> str:
        """Its name within its type and workspace."""
        return self._parts[2]

    @property
    def grain_key(self) -> str:
        """`owner/name`."""
        return self._parts[3]

    def __reduce__(self) -> tuple[Any, ...]:
        return NeuronId, tuple(self._parts[:3])

    def __repr__(self) -> str:
        return f"NeuronId{tuple(self._parts[:3])!r}"


class ActorContext(dict[str, str]):
    """The user on whose behalf a call is made: the dict `{principalId, username}`, checked."""

    def __init__(self, principalId: str | UUID, username: str) -> None:
        value = {"principalId": plain(principalId, PrincipalId), "username": username}
        super().__init__(_pure("parse_id", kind="ActorContext", value=value))


def grain_type_of(name: str, interface: bool = False, declared: str | None = None) -> str:
    """Return the neuron type of a class or an interface, in lower case.

    It is `declared`, or else the name without an interface's leading `I` or a `Grain` suffix.
    """
    return str(_pure("grain_type_of", name=name, interface=interface, declared=declared))
