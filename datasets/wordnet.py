"""WordNet: 117,659 meanings of English words, each with a gloss, and the pointers between them.

WordNet 3.0 Copyright 2006 by Princeton University. All rights reserved. Its licence heads each of
its data files. Princeton University, "About WordNet", https://wordnet.princeton.edu, 2010.

The files come from Debian's `wordnet-base`, or from the `dict` folder of Princeton's download.
Name that folder as `folder`, or in WNSEARCHDIR.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

_PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}

# By the number of the lexicographer file.
_TOPICS = """
    adj.all adj.pert adv.all noun.Tops noun.act noun.animal noun.artifact noun.attribute noun.body
    noun.cognition noun.communication noun.event noun.feeling noun.food noun.group noun.location
    noun.motive noun.object noun.person noun.phenomenon noun.plant noun.possession noun.process
    noun.quantity noun.relation noun.shape noun.state noun.substance noun.time verb.body
    verb.change verb.cognition verb.communication verb.competition verb.consumption verb.contact
    verb.creation verb.emotion verb.motion verb.perception verb.possession verb.social verb.stative
    verb.weather adj.ppl
"""

_POINTERS = {
    "@": "kindOf",
    "@i": "instanceOf",
    "#m": "memberOf",
    "#p": "partOf",
    "#s": "substanceOf",
    ";c": "inTopic",
    ";r": "inRegion",
    ";u": "inUsage",
    "*": "entails",
    ">": "causes",
    "<": "participleOf",
    "\\": "pertainsTo",
    "^": "seeAlso",
    "!": "oppositeOf",
    "&": "similarTo",
    "=": "attribute",
    "+": "derivation",
    "$": "verbGroup",
}


def default_folder() -> Path:
    """Return where the files are looked for when no folder is named."""
    return Path(os.environ.get("WNSEARCHDIR") or "/usr/share/wordnet")


def synsets(folder: str | Path | None = None, *, topic: str | None = None) -> pa.Table:
    """Return a row for each meaning: `id`, `part` of speech, `topic`, `name`, `words`, `gloss`.

    An id such as `n02084071` holds the part of speech and WordNet's offset. `name` is the first of
    the `words`. A `topic` such as "noun.animal" keeps that slice alone.
    """
    rows = []
    for synset, its_topic, fields, gloss in _lines(folder, topic):
        spellings = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        # An adjective may end in a mark of where it stands, such as "(p)".
        words = [re.sub(r"\((a|p|ip)\)$", "", word).replace("_", " ") for word in spellings]
        rows.append((synset, _PARTS[synset[0]], its_topic, words[0], words, gloss))
    return _table(rows, "id", "part", "topic", "name", "words", "gloss")


def pointers(folder: str | Path | None = None, *, topic: str | None = None) -> pa.Table:
    """Return a row for each pointer between two of the `synsets`: `from_id`, `type`, `to_id`.

    A pointer that only mirrors another is left out: a dog is a `kindOf` canine, and the kinds of
    canine are found by following that backwards. Pointers between words join their synsets.
    """
    known, rows = [], {}
    for synset, _, fields, _ in _lines(folder, topic):
        known.append(synset)
        start = 5 + 2 * int(fields[3], 16)
        for at in range(start, start + 4 * int(fields[start - 1]), 4):
            symbol, offset, part = fields[at : at + 3]
            if symbol in _POINTERS:
                rows[synset, _POINTERS[symbol], part.replace("s", "a") + offset] = True
    table = _table(list(rows), "from_id", "type", "to_id")
    return table.filter(pc.is_in(table["to_id"], pa.array(known)))


def _table(rows: Sequence[tuple[object, ...]], *names: str) -> pa.Table:
    return pa.table({name: [row[at] for row in rows] for at, name in enumerate(names)})


def _lines(
    folder: str | Path | None, topic: str | None
) -> Iterator[tuple[str, str, list[str], str]]:
    topics = _TOPICS.split()
    if topic not in (None, *topics):
        raise ValueError(f"there is no topic {topic!r}: choose one of {', '.join(topics)}")
    place = Path(folder or default_folder()).expanduser()
    for letter, part in _PARTS.items():
        path = place / f"data.{part}"
        if not path.exists():
            raise FileNotFoundError(
                f"{path} is missing: run `apt-get install wordnet-base`, "
                "or name WordNet's dict folder in WNSEARCHDIR"
            )
        for line in path.read_text("utf-8").splitlines():
            # The licence is indented.
            if not line.startswith(" ") and topic in (None, topics[int(line[9:11])]):
                head, _, gloss = line.partition("|")
                yield letter + line[:8], topics[int(line[9:11])], head.split(), gloss.strip()
