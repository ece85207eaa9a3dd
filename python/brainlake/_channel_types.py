"""The dicts that `brain.channels` takes and gives. A key that is unset is left out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired

ParticipantKind = Literal["agent", "human", "service"]
ParticipantStatus = Literal["live", "retired"]
ChannelKind = Literal["address", "work"]
Membership = Literal["open", "fixed"]
StateStatus = Literal["open", "resolved"]


class Subject(TypedDict):
    """An outside thing that a channel is about."""

    store: str
    nativeId: str


class NewParticipant(TypedDict):
    """A participant under an id of the caller's choosing."""

    id: str
    kind: ParticipantKind
    name: str


class Participant(NewParticipant):
    """Someone who writes or reads."""

    status: ParticipantStatus
    key: NotRequired[str]
    registeredBy: NotRequired[str]


class Registration(TypedDict):
    """A participant under the id that its key derives."""

    key: str
    kind: ParticipantKind
    name: str
    registeredBy: NotRequired[str]


class ParticipantQuery(TypedDict, total=False):
    """Which participants to list."""

    status: ParticipantStatus
    registeredBy: str


class NewMember(TypedDict):
    """A member that a channel starts with."""

    participant: str
    role: str


class Member(NewMember):
    """A participant's place in a channel. `cursor` is the last seq read."""

    cursor: int


class Traits(TypedDict, total=False):
    """Hints for whoever runs a channel. A channel always has `membership` and `wake`."""

    membership: Membership
    wake: bool
    retention: str
    defaultView: str


class NewChannel(TypedDict):
    """A channel. Its id derives from the first of `subject`, `anchor` and `key` that is given."""

    handle: str
    type: str
    title: str
    author: str
    purpose: NotRequired[str]
    anchor: NotRequired[str]
    key: NotRequired[str]
    subject: NotRequired[Subject]
    kind: NotRequired[ChannelKind]
    owner: NotRequired[str]
    traits: NotRequired[Traits]
    conventions: NotRequired[list[str]]
    state: NotRequired[str]
    members: NotRequired[list[NewMember]]
    context: NotRequired[list[str]]


class Anchor(TypedDict):
    """The entry that a channel branched from."""

    channelId: str
    entryId: str
    seq: int


class Stats(TypedDict):
    """How much a channel holds."""

    entries: int
    lastSeq: int
    lastAt: NotRequired[str]
    unread: NotRequired[int]


class Child(TypedDict):
    """A channel as its parent's briefing lists it."""

    id: str
    handle: str
    type: str
    title: str
    state: str


class Channel(Child):
    """An ordered log of entries."""

    kind: ChannelKind
    owner: NotRequired[str]
    subjects: list[Subject]
    aliases: list[str]
    purpose: NotRequired[str]
    parent: NotRequired[Anchor]
    members: list[Member]
    context: list[str]
    traits: Traits
    pinned: list[int]
    conventions: list[str]
    stats: Stats
    createdAt: str


class ChannelQuery(TypedDict, total=False):
    """Which channels to list."""

    kind: ChannelKind
    type: str
    parent: str
    state: str


class ChannelTree(TypedDict):
    """A channel and all that branched from it."""

    channel: Channel
    children: list[ChannelTree]


class Address(TypedDict):
    """A participant, with its address channel if it has one."""

    participant: Participant
    channel: NotRequired[Channel]


class NewEntry(TypedDict):
    """An entry. With an `id`, the append is safe to repeat."""

    id: NotRequired[str]
    author: str
    type: str
    tags: NotRequired[list[str]]
    parent: NotRequired[str]
    refs: NotRequired[list[str]]
    body: NotRequired[str]
    data: NotRequired[dict[str, Any]]


class Entry(TypedDict):
    """One item of a channel. `channel` is the present handle."""

    id: str
    channelId: str
    channel: str
    seq: int
    author: str
    type: str
    tags: list[str]
    parent: NotRequired[str]
    parentSeq: NotRequired[int]
    root: NotRequired[str]
    rootSeq: NotRequired[int]
    refs: list[str]
    body: str
    data: NotRequired[dict[str, Any]]
    createdAt: str
    recordedAt: str


class Filter(TypedDict, total=False):
    """Which entries. Any item of a list may match, and every list that is not empty must hold."""

    types: list[str]
    excludeTypes: list[str]
    tags: list[str]
    excludeTags: list[str]
    authors: list[str]
    excludeAuthors: list[str]


class Unless(Filter, total=False):
    """The entries that stop an `append_unless`. `parent` keeps to direct replies."""

    parent: str


class Conditional(TypedDict):
    """The `entry` that was appended, or the `existing` match."""

    appended: bool
    entry: NotRequired[Entry]
    existing: NotRequired[Entry]


class Query(Filter, total=False):
    """Which of a channel's entries to list. A `limit` of 0 is no limit."""

    afterSeq: int
    limit: int
    view: str
    unreadFor: str
    fromSummary: bool
    root: str
    metaOnly: bool


class Search(Filter, total=False):
    """Which entries to find across channels. A `limit` of 0 is no limit."""

    channels: list[str]
    limit: int
    metaOnly: bool


class SavedView(TypedDict):
    """A filter under a name."""

    channelId: str
    name: str
    filter: Filter


class NewState(TypedDict):
    """What to hold under a key."""

    key: str
    kind: str
    status: StateStatus
    subject: NotRequired[str]
    entryId: NotRequired[str]
    value: NotRequired[Any]


class StateRecord(NewState):
    """What a channel holds under a key."""

    channelId: str
    seq: int
    updatedAt: str


class StateQuery(TypedDict, total=False):
    """Which state records to list."""

    channel: str
    kind: str
    status: StateStatus
    subject: str


class Briefing(TypedDict):
    """What a newcomer to a channel needs."""

    channel: Channel
    states: list[StateRecord]
    pinned: list[Entry]
    views: list[SavedView]
    children: list[Child]


class Unread(TypedDict):
    """How much of a channel a participant has yet to read."""

    channelId: str
    handle: str
    count: int


class ChannelChange(TypedDict):
    """A channel that has gained entries."""

    channelId: str
    handle: str
    lastSeq: int


class Changes(TypedDict):
    """What has changed, and the token to ask with next."""

    token: str
    channels: list[ChannelChange]


class RenderedRef(TypedDict):
    """A reference as a link."""

    ref: str
    url: NotRequired[str]
    markdown: str
