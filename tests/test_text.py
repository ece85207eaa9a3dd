"""BM25 ranks by the words, and the statistics, of the reader's own generation."""

import math
import os
import random
from collections import Counter

import pytest

import brainlake as bl
from support import ids, refused, rows

NOTES = {
    "en": "The runners were RUNNING through Zürich's well-known streets.",
    "fr": "Un cafe\N{COMBINING ACUTE ACCENT} crème, s'il vous plaît",
    "ru": "Быстрая коричневая лиса",
    "el": "ΟΔΟΣ Αθηνάς",
    "zh": "我们今天在北京吃烤鸭",
    "ja": "明日は東京で会議があります",
    "th": "ฉันชอบกินข้าวผัด",
    "hi": "मुझे हिन्दी पसंद है",
    "ar": "مرحبا بالعالم",
    "ko": "안녕하세요 세계",
    "code": "see snake_case at example.com, ticket T-17",
    "dict": {"title": "Invoice", "lines": [{"item": "gasket", "count": 40}]},
    "long": "filler " * 20_000 + "needle",
}
QUERIES = {
    "en": ["run", "zurich", "known", "street"],
    "fr": ["café", "CREME", "plait"],
    "ru": ["ЛИСА"],
    "el": ["οδος"],
    "zh": ["北京", "烤鸭"],
    "ja": ["東京", "会議"],
    "th": ["ชอบ"],
    "hi": ["हिन्दी"],
    "ar": ["مرحبا"],
    "ko": ["세계"],
    "code": ["snake", "example", "17", "\N{FULLWIDTH LATIN CAPITAL LETTER T}"],
    "dict": ["invoice", "gaskets", "40"],
    "long": ["needle"],
}


def bm25(texts, query):
    """Score texts of plain words by the textbook formula, best first and then by id."""
    counts = {name: Counter(text.split()) for name, text in texts.items() if text}
    mean = sum(words.total() for words in counts.values()) / max(len(counts), 1)
    scores = Counter()
    for term in sorted(set(query.split())):
        having = [name for name, words in counts.items() if term in words]
        rarity = math.log(1 + (len(counts) - len(having) + 0.5) / (len(having) + 0.5))
        for name in having:
            count, length = counts[name][term], counts[name].total()
            scores[name] += rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length / mean))
    return sorted(scores.items(), key=lambda pair: (-round(pair[1], 9), pair[0]))


def pairs(results):
    return [(hit.id, hit.score) for hit in results]


def test_words_are_found_in_any_script(place):
    brain = place(*(lambda brain, name=name: brain.add(NOTES[name], id=name) for name in NOTES))
    for name, queries in QUERIES.items():
        for query in queries:
            assert ids(brain.find(query, mode="text")) == [name], query
    for query in ("", " ?! ", "title", "absent", "x" * 100_000):
        assert brain.find(query, mode="text") == []


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_of_the_generation_wherever_the_rows_lie(path, seed):
    choose, words = random.Random(seed), [f"w{n}" for n in range(400)]

    def phrase(length):
        return " ".join(choose.choices(words, [1 / (n + 1) for n in range(400)], k=length))

    texts, groups, states = {}, {}, [({}, {})]
    with bl.open(path, embedder=None) as brain:
        for step in range(12):
            ops = []
            for name in map(str, choose.sample(range(300), 80)):
                if name in groups and choose.random() < 0.2:
                    ops.append({"op": "remove", "id": name})
                    texts.pop(name, None)
                    del groups[name]
                    continue
                groups[name] = choose.randrange(3)
                op = {
                    "op": "add",
                    "id": name,
                    "if_exists": "merge",
                    "metadata": {"g": groups[name]},
                }
                if choose.random() < 0.7:
                    texts[name] = op["data"] = phrase(choose.randrange(12))
                ops.append(op)
            brain.transact(ops)
            states.append((dict(texts), dict(groups)))
            if step % 2 and step < 10:
                brain.checkpoint()
        asked = []
        for _ in range(30):
            generation, k = choose.randrange(len(states)), choose.choice([1, 10, 500])
            (texts, groups), query = states[generation], phrase(choose.randrange(1, 5))
            where = choose.choice([None, {"g": 0}])
            expected = [hit for hit in bm25(texts, query) if not where or groups[hit[0]] == 0][:k]
            options = {"query": query, "limit": k, "where": where, "mode": "text"}
            found = pairs(brain.as_of(generation).find(**options))
            assert [score for _, score in found] == pytest.approx([s for _, s in expected])
            assert all(
                score == pytest.approx(dict(bm25(texts, query))[n]) for n, score in found[:3]
            )
            assert found == sorted(found, key=lambda hit: (-hit[1], hit[0]))
            asked.append((generation, options, found))
        brain.add_many([{"data": phrase(30)} for _ in range(50)])
        brain.compact()
        for generation, options, found in asked:
            assert pairs(brain.as_of(generation).find(**options)) == found


def test_hidden_rows_and_relations_have_no_say(brain):
    brain.add_many([{"id": "a", "data": "red fox"}, {"id": "b", "data": "grey wolf pack"}])
    before = pairs(brain.find("fox wolf"))
    brain.add("fox fox", id="secret", visibility="internal")
    brain.relate("a", "b", data="fox")
    assert pairs(brain.find("fox wolf")) == before
    assert ids(brain.find("fox", include_internal=True)) == ["secret", "a"]
    assert ids(brain.find("fox wolf", mode="text", threshold=before[0][1])) == ["a"]


def test_a_what_if_scores_as_the_commit_would(brain):
    brain.add_many([{"id": "a", "data": "red fox"}, {"id": "b", "data": "grey wolf"}])
    view, ops = brain.now(), [{"op": "update", "id": "b", "data": "a fox and a fox"}]
    expected = pairs(brain.transact(ops).find("fox wolf"))
    brain.add("fox", id="later")
    brain.checkpoint()
    assert pairs(view.with_(ops).find("fox wolf")) == expected


@pytest.fixture
def both():
    """Words favour low numbers, and the vector [1, 0] high ones."""
    with bl.open("memory://") as brain:
        brain.add_many(
            [
                {"id": f"{n:03}", "data": "key " + "pad " * n if n % 3 else "no", "vector": [n, 90]}
                for n in range(260)
            ]
        )
        yield brain


def test_a_hybrid_search_fuses_the_ranks_of_both(both):
    where, fused = {"system.id": {"lt": "030"}}, Counter()
    for leg in ({"query": "key", "mode": "text"}, {"vector": [1, 0]}):
        for rank, hit in enumerate(both.find(where=where, limit=30, **leg), start=1):
            fused[hit.id] += 1 / (60 + rank)
    expected = sorted(fused.items(), key=lambda pair: (-pair[1], pair[0]))[:10]
    assert pairs(both.find("key", vector=[1, 0], where=where)) == expected
    assert ids(both.find("absent", vector=[1, 0], threshold=0.9445)) == ["259"]


def test_the_pages_of_a_hybrid_search_follow_on(both):
    pages = [both.find("key", vector=[1, 0], limit=70)]
    while pages[-1].cursor:
        pages.append(both.find("key", vector=[1, 0], limit=70, cursor=pages[-1].cursor))
    whole = pairs(both.find("key", vector=[1, 0], limit=1000))
    assert [hit for page in pages for hit in pairs(page)] == whole
    assert len(whole) == 260


def test_a_brain_of_its_callers_vectors_refuses_to_guess_a_querys(both):
    for mode in (None, "hybrid", "semantic"):
        with refused(both, bl.BadQueryParameterError, 'mode="text"'):
            both.find("key", mode=mode)
    assert "text" in both.explain(query="key", mode="text")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_searches_and_indexes(path):
    with bl.open(path, embedder=None) as brain:
        brain.add_many([{"data": f"word{n}", "vector": [n, 1]} for n in range(600)])
        brain.checkpoint()
        assert len(brain.find("word0", mode="text")) == 1
        if (child := os.fork()) == 0:
            status = 1
            try:
                brain.add("word99", vector=[-1, 0])
                brain.checkpoint()
                status = len(brain.find("word99", vector=[-1, 0], threshold=0.9)) - 2
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


def test_sql_searches_at_its_readers_generation(brain):
    brain.add("red fox", id="a", metadata={"n": 1})
    brain.add("fox", id="hidden", visibility="internal")
    before = brain.now()
    brain.add("a fox and a wolf", id="b", metadata={"n": 2})
    query = "SELECT system.id, system.score FROM search($1, 5) ORDER BY system.score DESC"
    for reader in (brain, before):
        assert rows(reader.sql(query, ["fox wolf"])) == pairs(reader.find("fox wolf"))
    assert rows(brain.sql("SELECT n FROM search('fox', 1, 'text')")) == [(1,)]
    assert len(brain.sql("SELECT * FROM search('fox', 9)", include_internal=True)) == 3
    assert rows(brain.sql("SELECT n FROM search('absent', 9)")) == []
    for arguments in ("'fox', NULL", "'fox', -1", "NULL, 1", "'fox', 1, 'fuzzy'"):
        with refused(brain, bl.BadQueryParameterError, "search"):
            brain.sql(f"SELECT * FROM search({arguments})")
