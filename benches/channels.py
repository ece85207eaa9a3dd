"""Channels: whether a call's cost grows with the store, and appends and searches beside SQLite."""

import random
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import fmean, median

import brainlake as bl
from answers import check_equal
from brainlake.channels import Channels, Entry, NewEntry, Search, open_store
from channel_peer import Peer
from report import Row, duration, grid, ratio, table, verdict
from timing import alternate, medians

_ENTRIES, _CHANNELS, _SMALL, _PAGE = 1_000_000, 1_000, 1_000, 50
# The reader is a member of as many channels as the small store has.
_JOINED, _AUTHORS, _TYPES, _TAGS = 10, 100, 20, 200
_WORDS = ["the", "build", "review", "token", "passes", "fails", "again", "after", "merge", "please"]


def _new(chance: random.Random) -> NewEntry:
    """Four in five are notes, and one in five has a tag."""
    return {
        "author": f"agent-{chance.randrange(_AUTHORS)}",
        "type": "note" if chance.random() < 0.8 else f"event.{chance.randrange(_TYPES)}",
        "tags": [f"tag-{chance.randrange(_TAGS)}"] if chance.random() < 0.2 else [],
        "body": " ".join(chance.choices(_WORDS, k=16)),
    }


def _build(path: Path, entries: int, channels: int) -> Iterator[Entry]:
    """Append to channels at random, one commit each, and give every entry."""
    chance = random.Random(0)
    with bl.open(path, durability="window") as brain:
        store = brain.channels
        store.register_participant({"key": "bench:hub", "kind": "service", "name": "hub"})
        for number in range(channels):
            store.create_channel(
                {"handle": f"c{number}", "type": "t", "title": "T", "author": "ada"}
            )
            if number < _JOINED:
                store.add_member(f"c{number}", "reader", "member", "ada")
        first = store.search()
        yield from first
        for _ in range(entries - len(first)):
            yield store.append(f"c{chance.randrange(channels)}", _new(chance))


def _calls(store: Channels, channels: int) -> dict[str, Callable[[int], object]]:
    """Each chooses what to ask by a number. Reads come first, as writes grow the store."""
    chance = random.Random(1)
    last = {change["handle"]: change["lastSeq"] for change in store.changes()["channels"]}
    handles = [f"c{chance.randrange(channels)}" for _ in range(4096)]
    starts = [chance.randrange(last[handle] - _PAGE) for handle in handles]
    new = [_new(chance) for _ in handles]
    token = store.changes()["token"]
    store.append("c0", new[0])
    return {
        f"A page of {_PAGE} `entries`, from anywhere": lambda n: store.entries(
            handles[n], {"afterSeq": starts[n], "limit": _PAGE}
        ),
        f"The newest {_PAGE} `entries` of a channel": lambda n: store.entries(
            handles[n], {"afterSeq": last[handles[n]] - _PAGE, "limit": _PAGE}
        ),
        f"`unread`, for a member of {_JOINED} channels": lambda _: store.unread("reader"),
        "`changes`, one entry after the token": lambda _: store.changes(token),
        "`mark_read`": lambda n: store.mark_read(handles[n], f"reader-{n}"),
        "`append`": lambda n: store.append(handles[n], new[n]),
        "Send: `resolve_address` and `append`": lambda n: store.append(
            store.resolve_address("hub")["channel"]["id"], new[n]
        ),
    }


def _growth(small: Channels, large: Channels, channels: int) -> list[list[str]]:
    lines, others = [], _calls(large, channels)
    for work, call in _calls(small, _JOINED).items():
        warm = range(200, 4096 if "entries" in work else 220)
        few, many = medians([call, others[work]], warm, range(200))
        lines.append(
            [work, duration(few), duration(many), ratio(many / few), verdict(many <= 2 * few)]
        )
    return lines


_SEARCHES: dict[str, Callable[[int], Search]] = {
    "a type": lambda n: {"types": [f"event.{n % _TYPES}"]},
    "a tag": lambda n: {"tags": [f"tag-{n}"]},
    "a type and an author": lambda n: {"types": [f"event.{n % _TYPES}"], "authors": [f"agent-{n}"]},
    "a tag and an author": lambda n: {"tags": [f"tag-{n}"], "authors": [f"agent-{n}"]},
    f"a type, the first {_PAGE}": lambda n: {"types": [f"event.{n % _TYPES}"], "limit": _PAGE},
}


def _searches(store: Channels, peer: Peer) -> Iterator[Row]:
    for what, search in _SEARCHES.items():
        queries = [search(number) for number in range(60)]
        found = store.search(queries[0])
        check_equal(f"search by {what}", found, peer.search(queries[0]))
        ours, theirs = medians([store.search, peer.search], queries[:20], queries[20:])
        yield Row(f"`search` by {what} ({len(found):,} found)", ours, theirs, "SQLite", 2)


def _appends(store: Channels, peer: Peer, channels: int) -> Iterator[Row]:
    chance = random.Random(2)
    work = [(f"c{chance.randrange(channels)}", _new(chance)) for _ in range(10_000)]
    sides: list[Callable[[tuple[str, NewEntry]], object]] = [
        lambda it: store.append(*it),
        lambda it: peer.append(*it),
    ]
    ours, theirs = alternate(sides, work, 1000)
    yield Row("A synced `append`, median", median(ours), median(theirs), "SQLite", 1)
    yield Row("A synced `append`, mean", fmean(ours), fmean(theirs), "SQLite", 1)
    pages = store.entries("c0"), peer.page("c0", 0, -1)
    contents = [
        [(it["seq"], it["author"], it["tags"], it["body"]) for it in page] for page in pages
    ]
    check_equal("a channel's entries", *contents)


def measure(
    folder: Path, wanted: Callable[[str], bool], entries: int = _ENTRIES, channels: int = _CHANNELS
) -> list[str]:
    """Return the parts of this section of the report."""
    if not wanted("Channels: append, entries, unread, changes, mark_read and search"):
        return []
    check_equal("entries", len(list(_build(folder / "small", _SMALL, _JOINED))), _SMALL)
    with closing(Peer(folder / "peer.db")) as peer:
        peer.copy(_build(folder / "large", entries, channels))
        with open_store(folder / "small") as small, open_store(folder / "large") as large:
            rows = [*_searches(large, peer), *_appends(large, peer, channels)]
            growth = _growth(small, large, channels)
    sizes = [f"{_SMALL:,} entries in {_JOINED} channels", f"{entries:,} in {channels:,}"]
    return [
        grid(["Work", *sizes, "Growth", "At most twice?"], "lrrrl", growth),
        table(rows, targets=True),
    ]
