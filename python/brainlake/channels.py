"""Channels of entries, and the participants who write and read them, after cynapse's contract.

`brain.channels` has the calls. This module adds the ids, references and the default store.
"""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from brainlake._brainlake import Brain, View, call_door
from brainlake._channel_types import (
    Address,
    Anchor,
    Briefing,
    Changes,
    Channel,
    ChannelChange,
    ChannelKind,
    ChannelQuery,
    ChannelTree,
    Child,
    Conditional,
    Entry,
    Filter,
    Member,
    Membership,
    NewChannel,
    NewEntry,
    NewMember,
    NewParticipant,
    NewState,
    Participant,
    ParticipantKind,
    ParticipantQuery,
    ParticipantStatus,
    Query,
    Registration,
    RenderedRef,
    SavedView,
    Search,
    StateQuery,
    StateRecord,
    StateStatus,
    Stats,
    Subject,
    Traits,
    Unless,
    Unread,
)
from brainlake._profile import Namespace
from brainlake.errors import CynapseError

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "CYNAPSE_NAMESPACE",
    "HANDLED_TAG",
    "Address",
    "Anchor",
    "Briefing",
    "Changes",
    "Channel",
    "ChannelChange",
    "ChannelKind",
    "ChannelQuery",
    "ChannelTree",
    "Channels",
    "Child",
    "Conditional",
    "CynapseError",
    "Entry",
    "Filter",
    "Member",
    "Membership",
    "NewChannel",
    "NewEntry",
    "NewMember",
    "NewParticipant",
    "NewState",
    "Participant",
    "ParticipantKind",
    "ParticipantQuery",
    "ParticipantStatus",
    "Query",
    "Registration",
    "RenderedRef",
    "SavedView",
    "Search",
    "StateQuery",
    "StateRecord",
    "StateStatus",
    "Stats",
    "Subject",
    "Traits",
    "Unless",
    "Unread",
    "channel_id_of",
    "channel_key",
    "is_uuid",
    "open_store",
    "render_ref",
    "resolve_db_path",
    "timestamp_of",
    "uuidv5",
    "uuidv7",
]


def _call(door: str, /, **arguments: object) -> Any:
    return call_door(None, "channels", door, arguments)


CYNAPSE_NAMESPACE: str
HANDLED_TAG: str
CYNAPSE_NAMESPACE, HANDLED_TAG = _call("constants")


class Channels(Namespace):
    """The channels of a Brain, or as a View saw them. A refusal is a `CynapseError`.

    A `ref` is a channel's id, or any handle that it has had. An `eref` is an entry's id, or
    `<ref>#<seq>`. A change to a channel is logged in it, and most give the entry that logs them.
    """

    _profile = "channels"

    def add_participant(self, input: NewParticipant) -> Participant:
        """Adds a participant, or sets its kind and name. It gets no address channel."""
        answer: Participant = self._call("add_participant", input=input)
        return answer

    def participants(self, query: ParticipantQuery | None = None) -> list[Participant]:
        """Participants, by id."""
        answer: list[Participant] = self._call("participants", query=query)
        return answer

    def register_participant(self, input: Registration) -> Address:
        """Registers a participant with an address channel, or revives one that was retired."""
        answer: Address = self._call("register_participant", input=input)
        return answer

    def retire_participant(self, id: str, author: str) -> Participant:
        """Stops a participant from being addressed by name."""
        answer: Participant = self._call("retire_participant", id=id, author=author)
        return answer

    def rename_participant(self, id: str, name: str, author: str) -> Participant:
        """Renames a participant and its address channel."""
        answer: Participant = self._call("rename_participant", id=id, name=name, author=author)
        return answer

    def resolve_address(self, name: str, kinds: list[ParticipantKind] | None = None) -> Address:
        """The one live participant whose id, name or address handle this is."""
        answer: Address = self._call("resolve_address", name=name, kinds=kinds)
        return answer

    def create_channel(self, input: NewChannel) -> Channel:
        """Creates a channel, or gives the one that has its derived id."""
        answer: Channel = self._call("create_channel", input=input)
        return answer

    def register_address(self, input: NewChannel) -> Channel:
        """Creates an address channel for something that has no id of its own."""
        answer: Channel = self._call("register_address", input=input)
        return answer

    def get_channel(self, ref: str, as_: str | None = None) -> Channel | None:
        """A channel. With `as_`, its stats count what that reader has yet to read."""
        answer: Channel | None = self._call("get_channel", ref=ref, **{"as": as_})
        return answer

    def get_channel_by_subject(self, subject: Subject) -> Channel | None:
        """The channel that a subject leads to."""
        answer: Channel | None = self._call("get_channel_by_subject", subject=subject)
        return answer

    def add_subject(self, ref: str, subject: Subject, author: str) -> Channel:
        """Makes another subject lead to a channel."""
        answer: Channel = self._call("add_subject", ref=ref, subject=subject, author=author)
        return answer

    def set_owner(self, ref: str, owner: str, author: str) -> Entry:
        """Hands an address channel over. The old owner stays as a member."""
        answer: Entry = self._call("set_owner", ref=ref, owner=owner, author=author)
        return answer

    def list_channels(self, query: ChannelQuery | None = None) -> list[Channel]:
        """Channels, oldest first."""
        answer: list[Channel] = self._call("list_channels", query=query)
        return answer

    def children(self, ref: str) -> list[Channel]:
        """The channels that branched from one, oldest first."""
        answer: list[Channel] = self._call("children", ref=ref)
        return answer

    def tree(self, ref: str | None = None) -> list[ChannelTree]:
        """The tree under a channel, or those under all that have no parent."""
        answer: list[ChannelTree] = self._call("tree", ref=ref)
        return answer

    def brief(self, ref: str, as_: str | None = None) -> Briefing:
        """A channel with its open state records, pinned entries, views and children."""
        answer: Briefing = self._call("brief", ref=ref, **{"as": as_})
        return answer

    def rename_channel(self, ref: str, handle: str, author: str) -> Channel:
        """Gives a channel a new handle. The old one still leads to it."""
        answer: Channel = self._call("rename_channel", ref=ref, handle=handle, author=author)
        return answer

    def add_member(self, ref: str, participant: str, role: str, author: str) -> Entry:
        """Adds a member, or sets a member's role."""
        answer: Entry = self._call(
            "add_member", ref=ref, participant=participant, role=role, author=author
        )
        return answer

    def add_context(self, ref: str, context_ref: str, author: str) -> Entry:
        """Adds a reference to a channel's context."""
        answer: Entry = self._call("add_context", ref=ref, context_ref=context_ref, author=author)
        return answer

    def pin(self, eref: str, author: str) -> Entry:
        """Pins an entry in its channel."""
        answer: Entry = self._call("pin", eref=eref, author=author)
        return answer

    def set_lifecycle(self, ref: str, state: str, author: str) -> Entry:
        """Sets a channel's `state`, to any word."""
        answer: Entry = self._call("set_lifecycle", ref=ref, state=state, author=author)
        return answer

    def define_view(self, ref: str, name: str, filter: Filter, author: str) -> Entry:
        """Saves a filter under a name, in place of any that had it."""
        answer: Entry = self._call("define_view", ref=ref, name=name, filter=filter, author=author)
        return answer

    def views(self, ref: str) -> list[SavedView]:
        """A channel's saved views, by name."""
        answer: list[SavedView] = self._call("views", ref=ref)
        return answer

    def append(self, ref: str, input: NewEntry) -> Entry:
        """Appends an entry. Sending one again under the same id gives the stored one."""
        answer: Entry = self._call("append", ref=ref, input=input)
        return answer

    def append_unless(self, ref: str, input: NewEntry, unless: Unless) -> Conditional:
        """Appends an entry, unless another in the channel matches."""
        answer: Conditional = self._call("append_unless", ref=ref, input=input, unless=unless)
        return answer

    def entry(self, ref: str, seq: int | None = None) -> Entry | None:
        """The entry that `ref` names, or with `seq` that entry of the channel `ref`."""
        answer: Entry | None = self._call("entry", ref=ref, seq=seq)
        return answer

    def entries(self, ref: str, query: Query | None = None) -> list[Entry]:
        """A channel's entries, by seq."""
        answer: list[Entry] = self._call("entries", ref=ref, query=query)
        return answer

    def search(self, query: Search | None = None) -> list[Entry]:
        """The entries of any channel that match, by id."""
        answer: list[Entry] = self._call("search", query=query)
        return answer

    def add_tags(self, eref: str, tags: list[str], author: str) -> Entry:
        """Adds tags to an entry."""
        answer: Entry = self._call("add_tags", eref=eref, tags=tags, author=author)
        return answer

    def remove_tags(self, eref: str, tags: list[str], author: str) -> Entry:
        """Removes tags from an entry."""
        answer: Entry = self._call("remove_tags", eref=eref, tags=tags, author=author)
        return answer

    def mark_read(self, ref: str, participant: str, seq: int | None = None) -> Member:
        """Moves a participant's cursor to `seq`, by default the last, and never backwards."""
        answer: Member = self._call("mark_read", ref=ref, participant=participant, seq=seq)
        return answer

    def unread(self, participant: str) -> list[Unread]:
        """The channels in which a participant has something to read, by handle."""
        answer: list[Unread] = self._call("unread", participant=participant)
        return answer

    def set_state(self, ref: str, input: NewState, author: str) -> StateRecord:
        """Replaces what a channel holds under a key."""
        answer: StateRecord = self._call("set_state", ref=ref, input=input, author=author)
        return answer

    def states(self, query: StateQuery | None = None) -> list[StateRecord]:
        """State records, by when they last changed."""
        answer: list[StateRecord] = self._call("states", query=query)
        return answer

    def changes(self, since: str | None = None) -> Changes:
        """The channels that have gained an entry since a token, or all, and the next token."""
        answer: Changes = self._call("changes", since=since)
        return answer

    def close(self) -> None:
        """Closes the Brain, or releases the View."""
        if isinstance(self._brain, Brain):
            self._brain.close()
        elif isinstance(self._brain, View):
            self._brain.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(
    path: str | PathLike[str] | None = None, clock: Callable[[], float] | None = None
) -> Channels:
    """The channels of a brain, by default at `resolve_db_path()`. It is made if missing.

    `clock` gives milliseconds since the epoch.
    """
    return Brain._open_channels(path, clock).channels


def uuidv5(name: str) -> str:
    """The id that a name derives."""
    answer: str = _call("uuidv5", name=name)
    return answer


def uuidv7(ms: int | None = None) -> str:
    """A new id for a time, by default now. Those of one millisecond sort as they were minted."""
    answer: str = _call("uuidv7", ms=ms)
    return answer


def timestamp_of(id: str) -> int:
    """The milliseconds in a UUIDv7."""
    answer: int = _call("timestamp_of", id=id)
    return answer


def is_uuid(text: str) -> bool:
    """Whether text is a UUID with hyphens, in either case."""
    answer: bool = _call("is_uuid", text=text)
    return answer


def channel_key(subject: Subject) -> str:
    """The name that a subject's channel id derives from."""
    answer: str = _call("channel_key", subject=subject)
    return answer


def channel_id_of(subject: Subject) -> str:
    """The id of a channel that is created for a subject."""
    answer: str = _call("channel_id_of", subject=subject)
    return answer


def render_ref(ref: str) -> RenderedRef:
    """A reference's URL, if it has one, and its Markdown."""
    answer: RenderedRef = _call("render_ref", ref=ref)
    return answer


def resolve_db_path() -> str:
    """`$CYNAPSE_HOME/cynapse.db`. A home that is unset or empty is `~/.cynapse`."""
    answer: str = _call("resolve_db_path")
    return answer
