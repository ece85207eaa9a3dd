"""Channels in a plain indexed SQLite schema, with synced commits. It gives the same dicts."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from brainlake.channels import Entry, NewEntry, Search, uuidv7

# A search by a type, an author or a tag reads its index in the order of its answer.
_SCHEMA = """
    CREATE TABLE clock (entries INTEGER);
    CREATE TABLE participants (id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE channels (id TEXT PRIMARY KEY, handle TEXT UNIQUE, last INTEGER, change INTEGER);
    CREATE TABLE entries (
        id TEXT UNIQUE, channel TEXT, seq INTEGER, author TEXT, type TEXT, tags TEXT, refs TEXT,
        body TEXT, data TEXT, created TEXT, recorded TEXT, UNIQUE (channel, seq)
    );
    CREATE TABLE tags (tag TEXT, entry TEXT, PRIMARY KEY (tag, entry)) WITHOUT ROWID;
    CREATE INDEX by_change ON channels (change);
    CREATE INDEX by_type ON entries (type, id);
    CREATE INDEX by_author ON entries (author, id);
    INSERT INTO clock VALUES (0);
"""
_SELECT = "SELECT e.*, c.handle FROM entries e CROSS JOIN channels c ON c.id = e.channel"


def _entry(row: Sequence[Any]) -> Entry:
    id, channel, seq, author, type, tags, refs, body, data, created, recorded, handle = row
    entry: Entry = {
        "id": id,
        "channelId": channel,
        "channel": handle,
        "seq": seq,
        "author": author,
        "type": type,
        "tags": [] if tags == "[]" else json.loads(tags),
        "refs": [] if refs == "[]" else json.loads(refs),
        "body": body,
        "createdAt": created,
        "recordedAt": recorded,
    }
    if data:
        entry["data"] = json.loads(data)
    return entry


class Peer:
    """The calls that are measured, and no more of the contract than they need."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        pragmas = ["journal_mode=WAL", "synchronous=FULL", "cache_size=-2000000"]
        for pragma in [*pragmas, f"mmap_size={2**32}"]:
            self._db.execute(f"PRAGMA {pragma}")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        """Let go of the file."""
        self._db.close()

    def _insert(self, entry: Entry) -> None:
        tags, data = entry["tags"], entry.get("data")
        lists = [json.dumps(items) if items else "[]" for items in (tags, entry["refs"])]
        place = (entry["id"], entry["channelId"], entry["seq"], entry["author"], entry["type"])
        content = (
            entry["body"],
            data and json.dumps(data),
            entry["createdAt"],
            entry["recordedAt"],
        )
        self._db.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*place, *lists, *content),
        )
        for tag in tags:
            self._db.execute("INSERT INTO tags VALUES (?, ?)", (tag, entry["id"]))

    def copy(self, entries: Iterable[Entry]) -> None:
        """Take in entries that brainlake wrote, in one transaction."""
        self._db.execute("BEGIN")
        channels = {}
        for count, entry in enumerate(entries, 1):
            self._insert(entry)
            channels[entry["channelId"]] = (
                entry["channelId"],
                entry["channel"],
                entry["seq"],
                count,
            )
        self._db.executemany("INSERT INTO channels VALUES (?, ?, ?, ?)", channels.values())
        self._db.executescript(
            """
            UPDATE clock SET entries = (SELECT count(*) FROM entries);
            INSERT INTO participants SELECT DISTINCT author FROM entries;
            ANALYZE;
            PRAGMA wal_checkpoint(TRUNCATE);
            """
        )

    def append(self, handle: str, new: NewEntry) -> Entry:
        """Append an entry that is no reply."""
        run, now = self._db.execute, time.time()
        stamp = datetime.fromtimestamp(now, timezone.utc).isoformat("T", "milliseconds")[:-6] + "Z"
        run("BEGIN IMMEDIATE")
        [(change,)] = run("UPDATE clock SET entries = entries + 1 RETURNING entries")
        [(channel, seq)] = run(
            "UPDATE channels SET last = last + 1, change = ? WHERE handle = ? RETURNING id, last",
            (change, handle),
        )
        run("INSERT OR IGNORE INTO participants VALUES (?)", (new["author"],))
        entry: Entry = {
            "id": uuidv7(int(now * 1000)),
            "channelId": channel,
            "channel": handle,
            "seq": seq,
            "author": new["author"],
            "type": new["type"],
            "tags": sorted(set(new.get("tags", []))),
            "refs": new.get("refs", []),
            "body": new.get("body", ""),
            "createdAt": stamp,
            "recordedAt": stamp,
        }
        self._insert(entry)
        run("COMMIT")
        return entry

    def page(self, handle: str, after: int, limit: int) -> list[Entry]:
        """List a channel's entries after a seq."""
        where = "e.channel = (SELECT id FROM channels WHERE handle = ?) AND seq > ?"
        rows = self._db.execute(
            f"{_SELECT} WHERE {where} ORDER BY seq LIMIT ?", (handle, after, limit)
        )
        return list(map(_entry, rows))

    def search(self, search: Search) -> list[Entry]:
        """Find entries by types, authors and tags."""
        tests = [
            ("e.type IN ({})", search.get("types")),
            ("e.author IN ({})", search.get("authors")),
            ("e.id IN (SELECT entry FROM tags WHERE tag IN ({}))", search.get("tags")),
        ]
        where = " AND ".join(
            test.format(",".join("?" * len(items))) for test, items in tests if items
        )
        values = [*(item for _, items in tests for item in items or []), search.get("limit", -1)]
        rows = self._db.execute(f"{_SELECT} WHERE {where} ORDER BY e.id LIMIT ?", values)
        return list(map(_entry, rows))
