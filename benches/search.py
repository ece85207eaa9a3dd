"""Search by vectors and by words, beside FAISS, LanceDB and SQLite's FTS5."""

import re
import sqlite3
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import faiss
import lancedb
import numpy as np
import numpy.typing as npt
import pyarrow as pa

import brainlake as bl
import wordnet
from answers import DisagreementError
from cold import peak_rss
from report import Row, duration, grid, megabytes, ratio, table
from timing import in_new_process, medians

_Floats = npt.NDArray[np.float32]
_Wanted = Callable[[str], bool]

_DIMENSION = 384
_K = 10
_WARM, _TIMED = 200, 200
_RECALL = 0.95
# A brain is loaded in this many generations. Each also moves one in fifty of the earlier entities
# to another group, so that the past has ended versions.
_STEPS = 20


@dataclass(frozen=True)
class _Corpus:
    name: str
    vectors: _Floats
    queries: _Floats


def _unit(vectors: npt.NDArray[Any]) -> _Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def _clustered(count: int, seed: int) -> _Floats:
    """Make up vectors around 1,000 centres, with as much noise as signal."""
    centres = np.random.default_rng(0).standard_normal((1000, _DIMENSION), np.float32)
    random = np.random.default_rng(seed)
    noise = random.standard_normal((count, _DIMENSION), np.float32)
    return _unit(centres[random.integers(len(centres), size=count)] + noise)


def _column(vectors: _Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])


def _glosses() -> tuple[list[str], list[str]]:
    """Return WordNet's definitions, and as queries some of its example sentences."""
    glosses = wordnet.synsets()["gloss"].to_pylist()
    examples = sorted({found for gloss in glosses for found in re.findall(r'"(\w[^"]+)"', gloss)})
    chosen = np.random.default_rng(0).choice(len(examples), _WARM + _TIMED, replace=False)
    return [gloss.partition('"')[0] for gloss in glosses], [examples[at] for at in chosen]


def _real(cache: Path) -> _Corpus:
    """Embed WordNet once, and keep the vectors for later runs."""
    kept = cache / "brainlake-wordnet-minilm.npy"
    if not kept.exists():
        texts = [text for part in _glosses() for text in part]
        with bl.open("memory://") as brain:
            parts = [brain.embed_batch(texts[at : at + 4096]) for at in range(0, len(texts), 4096)]
        np.save(kept, np.concatenate([np.asarray(part, np.float32) for part in parts]))
    vectors = np.load(kept)
    return _Corpus("WordNet", vectors[: -_WARM - _TIMED], vectors[-_WARM - _TIMED :])


def _fill(folder: Path, count: int, **columns: pa.Array) -> tuple[bl.Brain, list[Any]]:
    """Load a brain in steps. Return it, and each generation's groups of the entities so far."""
    brain, random = bl.open(folder, embedder=None), np.random.default_rng(0)
    source = pa.table({"id": np.arange(count), "group": np.arange(count) % 10, **columns})
    groups, states = np.arange(count) % 10, [np.arange(0)]
    for step in range(_STEPS):
        start, end = count * step // _STEPS, count * (step + 1) // _STEPS
        moved = random.choice(start, start // 50, replace=False)
        groups[moved] = (groups[moved] + 1) % 10
        rows = source.take(np.concatenate([moved, np.arange(start, end)]))
        rows = rows.set_column(1, "group", pa.array(groups[rows["id"].to_numpy()]))
        roles: dict[str, Any] = {name: name for name in columns}
        brain.load(rows, id="id", **roles)
        states.append(groups[:end].copy())
    brain.compact()
    return brain, states


def _ids(results: Iterable[bl.Entity]) -> list[int]:
    return [int(hit.id) for hit in results]


def _time(sides: Sequence[Callable[[int], object]]) -> list[float]:
    return medians(sides, range(_WARM), range(_WARM, _WARM + _TIMED))


def _past(query: int) -> int:
    """Vary the generation over the last quarter of history."""
    return _STEPS - 1 - query % (_STEPS // 4)


def _exact(corpus: _Corpus, brain: bl.Brain, states: list[Any]) -> Iterator[Row]:
    flat, queries = faiss.IndexFlatIP(_DIMENSION), corpus.queries
    flat.add(corpus.vectors)
    bitmaps = {
        (generation, group): np.packbits(states[generation] == group, bitorder="little")
        for generation in range(_STEPS + 1)
        for group in range(10)
    }

    def theirs(query: int, selector: Any = None) -> Any:
        options = faiss.SearchParameters(sel=selector) if selector else None
        return flat.search(queries[query : query + 1], _K, params=options)[0][0]

    cases: dict[str, list[Callable[[int], Any]]] = {
        "": [lambda q: brain.find(vector=queries[q]), theirs],
        ", as of g": [
            lambda q: brain.as_of(_past(q)).find(vector=queries[q]),
            lambda q: theirs(q, faiss.IDSelectorRange(0, len(states[_past(q)]), True)),
        ],
        ", as of g, a tenth passing a filter": [
            lambda q: brain.as_of(_past(q)).find(vector=queries[q], where={"group": q % 10}),
            lambda q: theirs(q, faiss.IDSelectorBitmap(bitmaps[_past(q), q % 10])),
        ],
    }
    seconds = []
    for name, (ours, peer) in cases.items():
        work = f"Exact top 10, {corpus.name}{name}"
        if not all(np.allclose([h.score for h in ours(q)], peer(q), atol=1e-5) for q in range(20)):
            raise DisagreementError(work)
        seconds.append(_time([ours, peer]))
        yield Row(work, seconds[-1][0], seconds[-1][1], "FAISS flat", 3)
    yield Row(f"Exact, {corpus.name}: the past", seconds[1][0], seconds[0][0], "now", 1 / 1.5)


def _approximate(corpus: _Corpus, brain: bl.Brain, folder: Path) -> Iterator[Row | list[str]]:
    queries, timed = corpus.queries, range(_WARM, _WARM + _TIMED)
    similarities = queries @ corpus.vectors.T
    tenth = np.partition(similarities, -_K, axis=1)[:, -_K]

    def recall(search: Callable[[int], Sequence[int]]) -> float:
        return fmean((similarities[q, search(q)] >= tenth[q] - 1e-6).sum() / _K for q in timed)

    def tuned(search: Callable[..., Sequence[int]]) -> Callable[[int], Sequence[int]]:
        """Return the search at the least effort that reaches the recall, or else at the most."""

        def suffices(effort: int) -> bool:
            return recall(partial(search, effort=effort)) >= _RECALL

        efforts = sorted({int(1.15**power) for power in range(44)})
        least = efforts[bisect_left(efforts[:-1], True, key=suffices)]
        return partial(search, effort=least)

    def lance(kind: str) -> Callable[[int], Sequence[int]]:
        rows = pa.table({"id": np.arange(len(corpus.vectors)), "vector": _column(corpus.vectors)})
        stored = lancedb.connect(folder / "lancedb").create_table(f"{kind}{len(rows)}", rows)
        stored.create_index(metric="dot", index_type=kind)

        def search(query: int, effort: int) -> Sequence[int]:
            ask = stored.search(queries[query]).distance_type("dot").select(["id", "_distance"])
            ask = ask.ef(max(effort, 2 * _K)) if "HNSW" in kind else ask.nprobes(effort)
            # Its codes alone fall short of the recall, and more effort is a slow way to make up.
            return list(ask.refine_factor(2).limit(_K).to_arrow()["id"].to_pylist())

        return tuned(search)

    def hnsw() -> Callable[[int], Sequence[int]]:
        graph = faiss.IndexHNSWFlat(_DIMENSION, 16, faiss.METRIC_INNER_PRODUCT)
        graph.add(corpus.vectors)

        def search(query: int, effort: int) -> Sequence[int]:
            options = faiss.SearchParametersHNSW(efSearch=effort)
            return list(graph.search(queries[query : query + 1], _K, params=options)[1][0])

        return tuned(search)

    brain.wait_for_indexed()
    searches: dict[str, Callable[[int], Sequence[int]]] = {
        "brainlake": lambda q: _ids(brain.find(vector=queries[q], approximate=True)),
        "LanceDB IVF_SQ": lance("IVF_SQ"),
    }
    # Graphs are slow to build, and vectors that were made in clusters favour partitions anyway.
    if corpus.name == "WordNet":
        searches |= {"LanceDB IVF_HNSW_SQ": lance("IVF_HNSW_SQ"), "FAISS HNSW": hnsw()}
    *times, past = _time(
        [
            *searches.values(),
            lambda q: _ids(brain.as_of(_past(q)).find(vector=queries[q], approximate=True)),
        ]
    )
    for (name, search), seconds in zip(searches.items(), times, strict=True):
        yield [corpus.name, name, f"{recall(search):.3f}", duration(seconds)]
    yield Row(f"Approximate top 10, {corpus.name}", times[0], min(times[1:3]), "LanceDB", 2)
    yield Row(f"Approximate, {corpus.name}: the past", past, times[0], "now", 1 / 1.5)


def _bm25(folder: Path) -> Iterator[Row | str]:
    texts, sentences = _glosses()
    peer = sqlite3.connect(folder / "fts5.sqlite")
    peer.execute("PRAGMA mmap_size = 1000000000")
    peer.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61')")
    peer.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))
    peer.execute("INSERT INTO texts (texts) VALUES ('optimize')")
    peer.commit()
    words = [re.findall(r"[a-z0-9]+", sentence.lower()) for sentence in sentences]
    brain, _ = _fill(folder / "words", len(texts), text=pa.array(texts))
    for name, count in (("a sentence", 100), ("three long words", 3), ("one long word", 1)):
        terms = [sorted(set(each), key=lambda word: (-len(word), word))[:count] for each in words]
        plain, joined = [" ".join(t) for t in terms], [" OR ".join(t) for t in terms]

        def ours(q: int, reader: bl.Brain | bl.View = brain, asked: list[str] = plain) -> list[int]:
            return _ids(reader.find(asked[q], mode="text"))

        def theirs(q: int, asked: list[str] = joined) -> list[int]:
            query = "SELECT rowid, text FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 10"
            return [row[0] for row in peer.execute(query, [asked[q]])]

        # The two stem a little differently, and FTS5 gives the commonest words no weight.
        both = [(set(ours(q)), set(theirs(q))) for q in range(50)]
        shared = sum(len(a & b) for a, b in both) / sum(len(b) for _, b in both)
        if shared < 0.7:
            raise DisagreementError(f"BM25 of {name}: only {shared:.0%} of the hits are shared")
        now, peers, past = _time([ours, theirs, lambda q: ours(q, brain.as_of(_past(q)))])
        yield Row(f"BM25 top 10, {name}", now, peers, f"FTS5, {shared:.0%} the same", 2)
        yield Row(f"BM25, {name}: the past", past, now, "now", 1 / 1.5)
    brain.close()


def _duplicates(corpus: _Corpus, folder: Path) -> Row:
    brain, _ = _fill(folder / "duplicates", 77_000, vector=_column(corpus.vectors[:77_000]))
    with brain:
        cursor, began = brain.find_duplicates().cursor, time.perf_counter()
        page = brain.find_duplicates(cursor=cursor, scan=1000, limit=1000, budget_ms=60_000)
        each = (time.perf_counter() - began) / page.scanned
    return Row("`find_duplicates` at 77,000 rows, a candidate", each, 0.002, "the limit", 1)


def _million(folder: Path) -> str:
    """Load and search in a process of its own, whose peak memory is then the engine's."""
    before, began = peak_rss(), time.perf_counter()
    batches = (
        pa.record_batch(
            {"id": np.arange(at * 5000, (at + 1) * 5000), "v": _column(_clustered(5000, at + 1))}
        )
        for at in range(200)
    )
    schema = pa.schema({"id": pa.int64(), "v": pa.list_(pa.float32(), _DIMENSION)})
    with bl.open(folder / "million", memory_limit=10**9) as brain:
        brain.load(pa.RecordBatchReader.from_batches(schema, batches), id="id", vector="v")
        loaded = time.perf_counter()
        brain.wait_for_indexed()
        indexed, queries = time.perf_counter(), _clustered(_WARM + _TIMED, 1)
        if any(brain.find(vector=queries[q])[0].score < 0.4 for q in range(5)):
            raise DisagreementError("a million vectors: the query's own cluster was not found")
        sides: list[Callable[[int], object]] = [
            lambda q: brain.find(vector=queries[q]),
            lambda q: brain.find(vector=queries[q], approximate=True),
        ]
        exact, rough = medians(sides, range(20), range(20, 100))
    return (
        f"A million vectors under a `memory_limit` of 1 GB: making and loading them took "
        f"{duration(loaded - began)} and the index {duration(indexed - loaded)}. A search took "
        f"{duration(exact)}, or {duration(rough)} if approximate ({ratio(exact / rough, 0)}). "
        f"Peak RSS grew by {megabytes(peak_rss() - before)}."
    )


def measure(folder: Path, wanted: _Wanted) -> list[str]:
    """Return the parts of the report."""
    results: list[Row | str | list[str]] = []
    corpora: dict[str, Callable[[], _Corpus]] = {
        "made up": lambda: _Corpus("made up", _clustered(200_000, 1), _clustered(400, 2)),
        "WordNet": lambda: _real(folder.parent),
    }
    for name, make in corpora.items():
        exact, rough = (wanted(f"{work} top 10, {name}") for work in ("Exact", "Approximate"))
        if exact or rough:
            corpus = make()
            brain, states = _fill(
                folder / name, len(corpus.vectors), vector=_column(corpus.vectors)
            )
            with brain:
                results += _exact(corpus, brain, states) if exact else []
                results += _approximate(corpus, brain, folder) if rough else []
    if wanted("BM25 top 10"):
        results += _bm25(folder)
    if wanted("`find_duplicates`"):
        results.append(_duplicates(_real(folder.parent), folder))
    if wanted("A million vectors"):
        results.append(in_new_process(_million, folder))

    parts = [result for result in results if isinstance(result, str)]
    if recalls := [result for result in results if isinstance(result, list)]:
        parts.insert(0, grid(["Vectors", "Index", "Recall at 10", "Time"], "llrr", recalls))
    if rows := [result for result in results if isinstance(result, Row)]:
        about = (
            "The made-up vectors are 200,000 around 1,000 centres. WordNet's are its 117,659 "
            "definitions by all-MiniLM-L6-v2, and its queries are its example sentences. All have "
            "384 dimensions. Each peer's index is tuned to the least effort for a recall of 0.95."
        )
        parts = [about, table(rows, targets=True), *parts]
    return parts
