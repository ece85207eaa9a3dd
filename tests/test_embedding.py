"""`data` is embedded on every way in, by the one model that the brain has recorded."""

import threading
from pathlib import Path

import numpy as np
import pytest

import brainlake as bl
import made_up_model
from support import WAIT, day, ids, refused, rows, tally

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Letters:
    """Embeds a text as its counts of a, b and c, and remembers what it was asked."""

    def __init__(self):
        self.calls = []

    def __call__(self, texts):
        self.calls.append(texts)
        return np.array([[text.count(letter) for letter in "abc"] for text in texts])


@pytest.fixture
def letters():
    return Letters()


@pytest.fixture
def brain(open_brain, letters):
    return open_brain(embedder=letters)


def vector(reader, name):
    return reader.get(name, include_vectors=True).vector


def test_data_is_embedded_on_every_way_in(brain, letters):
    brain.add("a", id="add")
    brain.add_many([{"id": "many", "data": "ab"}, {"id": "twin", "data": "ab"}, {"id": "update"}])
    brain.update("update", data={"title": "b", "tags": ["c", "c"]})
    with brain.transaction() as tx:
        tx.add("ccc", id="tx")
        tx.add("aaa", id="own", vector=[9, 9, 8])
        tx.relate("tx", "own", data="abc")
    dream = brain.now().with_([{"op": "add", "id": "dream", "data": "bb"}])
    assert {hit.id: hit.vector for hit in dream.find(include_vectors=True)} == {
        "add": [1, 0, 0],
        "many": [1, 1, 0],
        "twin": [1, 1, 0],
        "update": [0, 1, 2],
        "tx": [0, 0, 3],
        "own": [9, 9, 8],
        "dream": [0, 2, 0],
    }
    assert letters.calls == [["a"], ["ab"], ["c\nc\nb"], ["ccc"], ["bb"]]
    assert brain.embed("ab") == vector(brain, "many")
    assert brain.embed_batch(["c", "a"]) == [[0, 0, 1], [1, 0, 0]]
    assert ids(brain.find("c", mode="semantic", limit=2)) == ["tx", "update"]
    assert brain.find("ccc")[0].score == 2 / 61


def test_text_that_did_not_change_is_not_embedded(brain, letters):
    brain.add("ab", id="x")
    brain.update("x", data="ab")
    brain.checkpoint()
    brain.update("x", metadata={"n": 1})
    brain.add("ab", id="x", if_exists="merge")
    brain.add("ab", id="x", if_exists="skip")
    assert (letters.calls, vector(brain, "x")) == ([["ab"]], [1, 1, 0])
    brain.update("x", data="c")
    assert (vector(brain, "x"), vector(brain.as_of(1), "x")) == ([0, 0, 1], [1, 1, 0])


def test_a_models_vector_never_outlives_its_text(brain, open_brain):
    brain.add_many([{"id": "x", "data": "a"}, {"id": "y", "data": "b"}])
    brain.update("x", unset=["system.text"])
    without = open_brain(embedder=None)
    without.update("y", data="b")
    assert (vector(brain, "x"), vector(brain, "y")) == ([], [0, 1, 0])
    without.update("y", data="c")
    assert vector(brain, "y") == []
    brain.update("y", data="c")
    assert vector(brain, "y") == [0, 0, 1]


def test_a_load_embeds_each_new_text_once(brain, letters):
    def load(*texts, **options):
        dicts = [{"id": str(n), "body": text} for n, text in enumerate(texts)]
        return tally(brain.load(dicts, id="id", text="body", **options))

    assert load("a", "b", "a", dry_run=True) == load("a", "b", "a") == (3, 0, 0, 0)
    assert load("a", "c", None, dry_run=True) == load("a", "c", None) == (0, 2, 0, 1)
    assert letters.calls == [["a", "b"], ["c"]]
    assert [vector(brain, name) for name in "012"] == [[1, 0, 0], [0, 0, 1], []]
    assert [row[:2] for row in rows(brain.diff(1, 2).changes())] == [
        ("1", "system.text"),
        ("2", "system.text"),
    ]
    mixed = [{"id": "0", "body": "b", "v": [5, 5, 5]}, {"id": "1", "body": "bb", "v": None}]
    brain.load(mixed, id="id", text="body", vector="v")
    assert [vector(brain, name) for name in "01"] == [[5, 5, 5], [0, 2, 0]]


def test_a_timed_load_that_is_run_again_embeds_and_writes_nothing(brain, letters):
    dicts = [{"id": "x", "t": day(n + 1), "body": text} for n, text in enumerate("aba")]
    brain.load(dicts, id="id", time="t", text="body")
    assert tally(brain.load(dicts, id="id", time="t", text="body")) == (0, 0, 0, 3)
    assert letters.calls == [["a", "b"]]
    assert vector(brain.as_of(day(2)), "x") == [0, 1, 0]


def test_others_commit_while_a_write_is_being_embedded(path):
    entered, released = threading.Event(), threading.Event()

    def slow(texts):
        entered.set()
        assert released.wait(WAIT)
        return [[1.0]] * len(texts)

    with bl.open(path, embedder=slow) as brain:
        writer = threading.Thread(target=brain.add, args=["text"], kwargs={"id": "slow"})
        writer.start()
        assert entered.wait(WAIT)
        brain.add(id="quick")
        released.set()
        writer.join()
        assert [brain.history(name)[0].generation for name in ("quick", "slow")] == [1, 2]


@pytest.mark.parametrize(
    ("embedder", "error", "match"),
    [
        (lambda texts: 1 / 0, bl.ModelUnavailableError, "ZeroDivisionError"),
        (lambda texts: [[1.0]], bl.ValidationRefusedError, "1 vectors for 2 texts"),
        (lambda texts: [[1.0], [1.0, 2.0]], bl.ValidationRefusedError, "dimensions"),
        (lambda texts: [[1.0], [np.nan]], bl.ValidationRefusedError, "NaN"),
        (lambda texts: None, bl.ValidationRefusedError, "embedder"),
        (Path("/no/such/folder"), bl.ModelUnavailableError, "/no/such/folder"),
    ],
)
def test_a_failure_to_embed_stores_nothing(path, letters, embedder, error, match):
    with bl.open(path, embedder=embedder) as brain:
        with refused(brain, error, match):
            brain.add_many([{"data": "a"}, {"data": "b"}])
        with refused(brain, error, match):
            brain.load([{"data": "a"}, {"data": "b"}], text="data")
    with bl.open(path, embedder=letters) as brain:
        assert vector(brain, brain.add("a")) == [1, 0, 0]


def test_a_brain_with_no_text_needs_no_model(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with bl.open(path) as brain:
        brain.add(metadata={"n": 1})
        assert brain.find("anything") == brain.find("anything", mode="semantic") == []
        with refused(brain, bl.ModelUnavailableError, MINILM):
            brain.add("text")


def test_a_brain_of_its_callers_vectors_has_no_model_until_it_is_given_one(open_brain, letters):
    own = open_brain(embedder="default")
    own.add_many([{"id": "x", "data": "a", "vector": [1, 0, 0]}, {"id": "y", "data": "b"}])
    own.update("x", data="changed")
    assert (vector(own, "x"), vector(own, "y")) == ([1, 0, 0], [])
    with refused(own, bl.BadQueryParameterError, "no model"):
        own.embed("a")
    with refused(own, bl.ValidationRefusedError, "dimensions"):
        open_brain(embedder=lambda texts: [[1, 2]]).add("a")
    given = open_brain(embedder=letters)
    assert ids(given.find("a", mode="semantic")) == ["x"]
    given.add("c")
    with refused(own, bl.ModelUnavailableError, "function"):
        own.add("c")
    with pytest.raises(bl.BadQueryParameterError, match="another model"):
        open_brain(embedder=MINILM)


@pytest.mark.parametrize("embedder", [3, "", ["model"]])
def test_what_is_no_embedder_is_refused(path, embedder):
    with pytest.raises(bl.BadQueryParameterError, match="embedder"):
        bl.open(path, embedder=embedder)
    assert not path.exists()


def test_the_default_model_finds_by_meaning_and_words_beyond_its_window(path):
    with bl.open(path) as brain:
        brain.add("A puppy barks at the postman", id="dog")
        brain.add("Interest rates rose again. " * 80 + "Zanzibar", id="money")
        assert vector(brain, "dog") == brain.embed("A puppy barks at the postman")
    for embedder in ("default", MINILM):
        with bl.open(path, embedder=embedder) as brain:
            assert ids(brain.find("noisy pet", mode="semantic")) == ["dog", "money"]
            assert ids(brain.find("zanzibar", limit=1)) == ["money"]
    for other in ("some/other-model", Letters()):
        with pytest.raises(bl.BadQueryParameterError, match=MINILM):
            bl.open(path, embedder=other)


def test_a_folder_is_recorded_and_told_by_what_it_holds(path, tmp_path, monkeypatch):
    def folder(name, changes=None):
        for file, content in made_up_model.model_files(changes).items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_bytes(content)
        return tmp_path / name

    monkeypatch.chdir(folder("first"))
    with bl.open(path, embedder=".") as brain:
        brain.add("a b c", id="x")
    monkeypatch.chdir(tmp_path)
    for embedder in ("default", folder("copy")):
        with bl.open(path, embedder=embedder) as brain:
            assert brain.embed("a b c") == vector(brain, "x")

    weights = {name: -values for name, values in made_up_model.WEIGHTS.items()}
    retrained = {"model.safetensors": made_up_model.safetensors(weights)}
    with pytest.raises(bl.BadQueryParameterError, match="another model"):
        bl.open(path, embedder=folder("other", retrained))
    folder("first", retrained)
    with bl.open(path) as brain, refused(brain, bl.BadQueryParameterError, "another model"):
        brain.add("d")
