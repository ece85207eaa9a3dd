"""Vectors are stored once, and a search ranks by those of its generation, exactly."""

import pickle
import random
import re

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from support import day, flipped, ids, refused, rows, tally

COMPASS = {"east": [1, 0], "north": [0, 2], "northeast": [3, 3], "west": [-1, 0], "zero": [0, 0]}


def scores(results):
    return [(hit.id, round(hit.score, 6)) for hit in results]


def plain_scan(vectors, query, k):
    """Rank by a plain float scan. Scores are rounded as the engine's are, and ties go by id."""

    def cosine(vector):
        a, b = (np.asarray(each, np.float32).astype(np.float64) for each in (vector, query))
        norms = np.linalg.norm(a) * np.linalg.norm(b)
        return round(float(a @ b / norms), 12) if norms else 0.0

    ranked = sorted((-cosine(vector), name) for name, vector in vectors.items())
    return [(name, -score) for score, name in ranked[:k]]


def check_ranking(results, expected):
    assert ids(results) == [name for name, _ in expected]
    assert [hit.score for hit in results] == pytest.approx([s for _, s in expected], abs=1e-11)


def column(vectors):
    flat = pa.array(np.asarray(vectors, np.float32).ravel())
    return pa.FixedSizeListArray.from_arrays(flat, len(vectors[0]))


def datasets(brain):
    return sorted({"/".join(name.split("/")[:2]) for name in brain.files() if "vectors/" in name})


def stored(brain, path):
    """Return every vector in the brain's Lance datasets, as pylance reads them."""
    tables = [lance.dataset(path / folder).to_table() for folder in datasets(brain)]
    return sorted(vector for table in tables for vector in table["vector"].to_pylist())


@pytest.fixture
def compass(place):
    def add(name):
        return lambda brain: brain.add(id=name, vector=COMPASS[name], metadata={"n": len(name)})

    return place(*map(add, COMPASS), lambda brain: brain.add(id="bare", metadata={"n": 4}))


def test_a_search_ranks_by_cosine_and_ties_go_by_id(compass):
    assert scores(compass.find(vector=[5, 0])) == [
        ("east", 1),
        ("northeast", 0.707107),
        ("north", 0),
        ("zero", 0),
        ("west", -1),
    ]
    assert ids(compass.find(vector=[0, 0], limit=3)) == ["east", "north", "northeast"]
    assert ids(compass.find(vector=np.array([1, 0]), threshold=0.5)) == ["east", "northeast"]
    assert ids(compass.find(vector=[1, 0], threshold=1)) == ["east"]
    assert ids(compass.find(vector=[1, 0], where={"n": 4}, limit=2)) == ["east", "zero"]
    assert ids(compass.find(vector=[1, 0], limit=2, offset=1)) == ["northeast", "north"]
    assert compass.find(vector=[1, 0], limit=0) == []
    assert ids(compass.as_of(2).find(vector=[1, 1])) == ["east", "north"]
    assert compass.as_of(0).find(vector=[1, 1]) == []


def test_similar_leaves_out_its_anchor(compass):
    assert ids(compass.similar("east", limit=2)) == ["northeast", "north"]
    assert ids(compass.similar(compass.get("east"), where={"n": 4})) == ["zero", "west"]
    assert ids(compass.similar([1, 0], threshold=0.9)) == ["east"]
    with refused(compass, bl.EntityNotFoundError):
        compass.similar("south")
    with refused(compass, bl.BadQueryParameterError, "no vector"):
        compass.similar("bare")


def test_a_vector_comes_only_when_asked_for(compass):
    assert compass.get("north").vector == compass.find(vector=[0, 1])[0].vector == []
    assert compass.get("north", include_vectors=True).vector == [0, 2]
    assert compass.batch_get(["bare", "west"], include_vectors=True)["west"].vector == [-1, 0]
    for options in ({}, {"order_by": "n"}, {"limit": 9}):
        found = compass.find(include_vectors=True, **options)
        assert {hit.id: hit.vector for hit in found} == COMPASS | {"bare": []}
        assert found.to_arrow()["system.vector"].to_pylist() == [h.vector or None for h in found]
    assert "system.vector" not in compass.find().to_arrow().column_names
    assert (
        "system.vector" not in compass.sql("SELECT * FROM entity_versions").to_arrow().column_names
    )
    assert compass.schema().to_arrow()["field"].to_pylist() == ["n"]

    hits = compass.find(vector=[0, 1], limit=2, include_vectors=True)
    assert hits.to_arrow()["system.score"].to_pylist() == [hit.score for hit in hits]
    copy = pickle.loads(pickle.dumps(hits[1]))
    assert (copy.score, copy.to_dict()["vector"]) == (hits[1].score, [3, 3])


def test_a_cursor_goes_on_at_the_same_generation(compass):
    page = compass.find(vector=[1, 0], limit=2)
    compass.remove("north")
    rest = compass.find(vector=[1, 0], limit=3, cursor=page.cursor)
    assert (ids(rest), rest.cursor) == (["north", "zero", "west"], None)
    with refused(compass, bl.BadQueryParameterError, "cursor"):
        compass.find(vector=[0, 1], cursor=page.cursor)


def test_a_changed_vector_is_a_change_and_a_what_if_ranks_by_its_own(compass):
    before = compass.now()
    compass.update("west", vector=[1, 0.1])
    compass.update("east", unset=["system.vector"])
    compass.checkpoint()
    assert compass.diff(before, compass.now()).entities.modified == ["east", "west"]
    dream = before.with_(
        [
            {"op": "update", "id": "north", "vector": [2, 0]},
            {"op": "update", "id": "west", "metadata": {"n": 0}},
        ]
    )
    assert ids(dream.find(vector=[1, 0])) == ["east", "north", "northeast", "zero", "west"]
    assert ids(compass.find(vector=[1, 0], limit=2)) == ["west", "northeast"]


@pytest.mark.parametrize(
    ("vector", "error", "match"),
    [
        ([1, 2, 3], bl.ValidationRefusedError, "3 dimensions"),
        ([1, float("nan")], bl.ValidationRefusedError, "item 1"),
        (np.array([np.inf, 0]), bl.ValidationRefusedError, "item 0"),
        ([1e300, 0], bl.ValidationRefusedError, "32-bit"),
        ([1, "2"], bl.ValidationRefusedError, "item 1"),
        ([[1, 2]], bl.ValidationRefusedError, "item 0"),
        ([], bl.ValidationRefusedError, "empty"),
        ([0.5] * 16_385, bl.LimitExceededError, "16384"),
    ],
)
def test_a_bad_vector_is_refused_before_anything_is_written(path, vector, error, match):
    with bl.open(path) as brain:
        brain.add(id="a", vector=[1, 0])
        with refused(brain, error, match):
            brain.add_many([{"vector": [0, 1]}, {"vector": vector}])
        with refused(brain, error, match):
            brain.update("a", vector=vector)
        asking = bl.BadQueryParameterError if error is bl.ValidationRefusedError else error
        with refused(brain, asking, match):
            brain.find(vector=vector)


def test_only_a_commit_sets_the_dimension(open_brain):
    brain, other = open_brain(), open_brain()
    with refused(brain, bl.EntityNotFoundError):
        brain.update("missing", vector=[1, 2, 3])
    with refused(brain, bl.ValidationRefusedError, "dimensions"):
        brain.add_many([{"vector": [1]}, {"vector": [1, 2, 3]}])
    brain.now().with_([{"op": "add", "vector": [1, 2, 3]}])
    brain.add(vector=[1, 2])
    with refused(brain, bl.ValidationRefusedError, "dimensions"):
        other.add(vector=[1, 2, 3])
    brain.checkpoint()
    with refused(brain, bl.ValidationRefusedError, "dimensions"):
        open_brain().add(vector=[1])


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.5},
        {"approximate": True},
        {"mode": "semantic"},
        {"vector": [1], "mode": "text"},
        {"vector": [1], "mode": "hybrid"},
        {"vector": [1], "threshold": 2},
        {"vector": [1], "order_by": "system.id"},
        {"query": "a", "vector": [1], "mode": "semantic"},
        {"query": "a", "mode": "text", "approximate": True},
        {"query": "a", "mode": "fuzzy"},
    ],
    ids=str,
)
def test_an_option_that_would_be_ignored_is_refused(options):
    with bl.open("memory://") as brain, refused(brain, bl.BadQueryParameterError):
        brain.find(**options)


def awkward_vector(rng, known, dimension):
    """Return a zero, a twin, a near twin, a spike or an ordinary vector, of any length."""
    twin = np.array(known[rng.integers(len(known))]) if known else np.ones(dimension)
    twin /= np.abs(twin).max() or 1
    vector = [
        np.zeros(dimension),
        twin,
        twin + rng.normal(size=dimension) * 1e-3,
        rng.normal(size=dimension) * 10.0 ** rng.integers(-6, 1, dimension),
        rng.integers(-1, 2, dimension),
        rng.normal(size=dimension),
    ][rng.integers(6)]
    return (vector * 2.0 ** rng.integers(-100, 100)).astype(np.float32).tolist()


@pytest.mark.parametrize(("seed", "dimension"), [(0, 1), (1, 3), (2, 33), (3, 70)])
def test_top_k_is_that_of_a_plain_float_scan_at_every_generation(path, seed, dimension):
    rng, choose = np.random.default_rng(seed), random.Random(seed)
    vectors, groups, known, states = {}, {}, [], [({}, {})]
    with bl.open(path) as brain:
        for step in range(14):
            ops = []
            for name in map(str, choose.sample(range(150), 50)):
                if name in groups and choose.random() < 0.15:
                    ops.append({"op": "remove", "id": name})
                    vectors.pop(name, None)
                    del groups[name]
                    continue
                groups[name] = choose.randrange(4)
                op = {
                    "op": "add",
                    "id": name,
                    "if_exists": "merge",
                    "metadata": {"g": groups[name]},
                }
                if choose.random() < 0.7:
                    known.append(awkward_vector(rng, known, dimension))
                    vectors[name] = op["vector"] = known[-1]
                ops.append(op)
            brain.transact(ops)
            states.append((dict(vectors), dict(groups)))
            if step % 2 and step < 12:
                brain.checkpoint()
        for _ in range(40):
            generation, k = choose.randrange(len(states)), choose.choice([1, 3, 10, 200])
            (vectors, groups), group = states[generation], choose.choice([None, 0])
            query, where = awkward_vector(rng, known, dimension), {"g": 0} if group == 0 else None
            chosen = {name: v for name, v in vectors.items() if group in (None, groups[name])}
            found = brain.as_of(generation).find(vector=query, limit=k, where=where)
            check_ranking(found, plain_scan(chosen, query, k))


def test_pylance_reads_the_vectors_and_an_unchanged_one_is_not_stored_again(path):
    with bl.open(path) as brain:
        brain.add(id="a", vector=[1, 2])
        brain.checkpoint()
        brain.update("a", metadata={"n": 1})
        brain.update("a", vector=[1, 2])
        brain.add(id="b", vector=[3, 4])
        brain.checkpoint()
        assert stored(brain, path) == [[1, 2], [3, 4]]
        brain.add(id="twin", vector=[1, 2])
        brain.checkpoint()
        assert ids(brain.find(vector=[1, 2], limit=3)) == ["a", "twin", "b"]
        brain.compact()
        assert (len(datasets(brain)), stored(brain, path)) == (1, [[1, 2], [3, 4]])


def vectors_of(reader):
    return {hit.id: hit.vector for hit in reader.find(include_vectors=True)}


@pytest.mark.parametrize("form", ["dicts", "lists", "large lists", "fixed", "parquet", "pandas"])
def test_a_load_takes_a_column_of_vectors(path, tmp_path, form):
    dicts = [{"id": "a", "v": [1, 2], "n": 1}, {"id": "b", "v": None, "n": 2}]
    kinds = {"large lists": pa.large_list(pa.float64()), "fixed": pa.list_(pa.float32(), 2)}
    source = pa.Table.from_pylist(dicts)
    source = source.set_column(1, "v", source["v"].cast(kinds.get(form, pa.list_(pa.int64()))))
    pq.write_table(source, tmp_path / "rows.parquet")
    others = {"dicts": dicts, "parquet": tmp_path / "rows.parquet", "pandas": source.to_pandas()}
    source = others.get(form, source)
    with bl.open(path) as brain:
        brain.add(id="b", vector=[3, 4])
        assert tally(brain.load(source, id="id", vector="v", nulls="keep")) == (1, 1, 0, 0)
        assert vectors_of(brain) == {"a": [1, 2], "b": [3, 4]}
        assert brain.get("a").metadata == {"n": 1}
        assert tally(brain.load(source, id="id", vector="v", columns=["n"])) == (0, 1, 0, 1)
        assert vectors_of(brain) == {"a": [1, 2], "b": []}
        with refused(brain, bl.BadQueryParameterError, "no column"):
            brain.load(source, vector="typo")


@pytest.mark.parametrize("bad", [[1.0], [1.0, float("nan")], [1.0, None], [1e300, 0.0], []])
def test_a_load_with_one_bad_vector_stores_nothing(path, bad):
    dicts = [{"v": [1.0, 2.0]}, {"v": bad}]
    with bl.open(path) as brain:
        for source in (dicts, pa.Table.from_pylist(dicts)):
            with refused(brain, bl.ValidationRefusedError, "row 2"):
                brain.load(source, vector="v")
        brain.add(vector=[1, 2, 3])
        assert not (path / "vectors").exists()


def test_a_load_beyond_memory_stores_each_vector_once(path):
    vectors = np.random.default_rng(0).normal(size=(900, 4096)).astype(np.float32)
    source = pa.table({"id": range(900), "v": column(vectors)})
    with bl.open(path, memory_limit=2**20) as brain:
        brain.load(source, id="id", vector="v")
        before = datasets(brain)
        assert (
            brain.load(source.append_column("n", [[1] * 900]), id="id", vector="v").updated == 900
        )
        assert len(before) == 2
        assert datasets(brain) == before
        for n in (0, 256, 500, 899):
            hit = brain.find(vector=vectors[n], limit=1, include_vectors=True)[0]
            assert (hit.id, hit.score, hit.vector) == (str(n), 1, vectors[n].tolist())


def test_a_revert_and_a_late_row_carry_vectors(brain):
    def load(*seen, **options):
        dicts = [{"id": name, "t": day(number), "v": vector} for name, number, vector in seen]
        return brain.load(dicts, id="id", time="t", vector="v", **options)

    load(("a", 1, [1, 0]), ("a", 3, [0, 1]), ("b", 4, [1, 1]))
    load(("a", 2, [-1, 0]), late="rewrite")
    assert [vectors_of(brain.as_of(day(n)))["a"] for n in (1, 2, 3)] == [[1, 0], [-1, 0], [0, 1]]
    before = brain.now()
    brain.revert(day(2))
    assert scores(brain.find(vector=[1, 0])) == [("a", -1)]
    changes = brain.diff(before, brain.now()).changes()
    assert ("a", "system.vector") in [row[:2] for row in rows(changes)]


def test_vectors_go_with_the_history_that_alone_held_them(path):
    with bl.open(path, grace=0) as brain:
        brain.add_many([{"id": str(n), "vector": [n, 1]} for n in range(3)])
        brain.checkpoint()
        brain.update("0", vector=[7, 1])
        brain.update("1", metadata={"kept": True})
        brain.remove("2")
        brain.compact_history(brain.generation())
        assert stored(brain, path) == [[1, 1], [7, 1]]
        brain.cleanup()
        brain.cleanup()
        assert sorted(f"vectors/{f.name}" for f in (path / "vectors").iterdir()) == datasets(brain)
        assert ids(brain.find(vector=[1, 0])) == ["0", "1"]


def test_a_snapshot_has_the_vectors_and_cleanup_keeps_those_in_use(home, locate):
    brain = home.open(grace=0, embedder=None)
    reader = home.open(read_only=True)
    for name, vector in COMPASS.items():
        brain.add(name, id=name, vector=vector)
        assert reader.get(name, include_vectors=True).vector == vector
        if name != "zero":
            brain.compact()
            brain.cleanup()
    assert {n for n in home.sizes() if n.startswith(("vectors", "text"))} <= set(brain.files())
    backup = locate("disk")
    backup.back_up(brain)
    expected = scores(brain.find("zero", vector=[1, 0]))
    home.wipe()
    restored = backup.restore_to(locate("s3" if home.on_s3 else "disk"))
    assert scores(restored.find("zero", vector=[1, 0])) == expected
    assert restored.verify().generation == 5


def test_damage_to_a_search_file_is_never_a_wrong_answer(home):
    with home.open(embedder=None) as brain:
        brain.add_many([{"id": n, "data": n, "vector": vector} for n, vector in COMPASS.items()])
        brain.checkpoint()
        files = [name for name in brain.files() if not name.endswith(".parquet")]
    assert {name.split("/")[0] for name in files} == {"vectors", "text"}
    for name in files:
        content = home.read(name)
        home.write(name, flipped(content, [len(content) // 2]))
        with home.open(read_only=True) as brain:
            with pytest.raises(bl.StoreUnreadableError, match=re.escape(name)):
                brain.verify()
            # Lance's manifest is there for other readers.
            if not name.endswith(".manifest"):
                with pytest.raises(bl.StoreUnreadableError, match=re.escape(name)):
                    brain.find("east", vector=[1, 0])
        home.write(name, content)


def test_an_approximate_search_is_filtered_first_and_finds_most_of_the_nearest(home):
    rng, count = np.random.default_rng(0), 9000
    vectors = rng.normal(size=(count, 6)).astype(np.float32)
    brain = home.open()
    source = pa.table({"id": range(count), "n": range(count), "v": column(vectors)})
    brain.load(source, id="id", vector="v")
    brain.wait_for_indexed()
    assert any(name.endswith("partitions.lance") for name in brain.files())
    brain.update("0", vector=(-vectors[0]).tolist())
    assert brain.find(vector=-vectors[0], approximate=True)[0].id == "0"
    assert brain.as_of(1).find(vector=vectors[0], approximate=True)[0].id == "0"

    recalled = 0
    for query in rng.normal(size=(30, 6)):
        exact, rough = (scores(brain.find(vector=query, approximate=a)) for a in (False, True))
        recalled += len(set(exact) & set(rough))
    assert recalled >= 0.95 * 300
    few = {"vector": vectors[1], "where": {"n": {"lt": 12}}}
    assert scores(brain.find(approximate=True, **few)) == scores(brain.find(**few))
    assert len(brain.find(vector=vectors[1], approximate=True, limit=3000)) == 3000
    expected = plain_scan({str(n): v for n, v in enumerate(vectors)}, vectors[5], 20)
    check_ranking(brain.as_of(1).find(vector=vectors[5], limit=20), expected)


@pytest.mark.parametrize("direction", [[1.0], [1.0, -2.0, 0.0]])
def test_vectors_of_one_direction_are_indexed_too(path, direction):
    vectors = np.outer(np.arange(8200), direction)
    with bl.open(path) as brain:
        brain.load(pa.table({"id": range(8200), "v": column(vectors)}), id="id", vector="v")
        brain.wait_for_indexed()
        found = brain.find(vector=direction, approximate=True)
        assert [hit.score for hit in found] == [1] * 10
        assert ids(brain.find(vector=direction, limit=3)) == ["1", "10", "100"]


def groups(page):
    return [(g.entity.id, [found.entity.id for found in g.duplicates]) for g in page.duplicates]


@pytest.fixture
def twins(brain):
    vectors = {"a": [1, 0], "b": [0, 1], "c": [1, 0.1], "d": [1, 0.3], "e": None, "f": [0, 5]}
    brain.add_many([{"id": name, "vector": vector} for name, vector in vectors.items()])
    brain.add(id="0", vector=[1, 0], visibility="internal")
    brain.checkpoint()
    brain.add(id="g", vector=[0, 1], type="other")
    return brain


def test_duplicates_are_grouped_under_the_first_id(twins):
    page = twins.find_duplicates()
    assert groups(page) == [("a", ["c", "d"]), ("b", ["f", "g"])]
    assert (page.generation, page.scanned, page.complete, page.cursor) == (3, 7, True, None)
    assert page.duplicates[0].duplicates[0].similarity == pytest.approx(1 / 1.01**0.5)
    assert groups(twins.find_duplicates(threshold=0.999, type="thing")) == [("b", ["f"])]
    assert groups(twins.as_of(1).find_duplicates())[1] == ("b", ["f"])
    assert twins.find_duplicates(scan=7).complete


def test_a_page_of_duplicates_is_bounded_and_its_cursor_outlasts_writes(twins):
    first = twins.find_duplicates(limit=1)
    assert (groups(first), first.scanned, first.complete) == ([("a", ["c", "d"])], 1, False)
    twins.remove("a")
    second = twins.find_duplicates(cursor=first.cursor, scan=2)
    assert (groups(second), second.scanned) == ([("b", ["f", "g"]), ("c", ["d"])], 2)
    assert twins.find_duplicates(cursor=second.cursor).scanned == 4
    other = twins.find(limit=1).cursor
    for options in ({"scan": 0}, {"scan": 50_001}, {"budget_ms": 99}, {"cursor": other}):
        with refused(twins, bl.BadQueryParameterError, next(iter(options))):
            twins.find_duplicates(**options)


def test_a_page_of_duplicates_stops_at_its_budget():
    with bl.open("memory://") as brain:
        vectors = np.random.default_rng(0).normal(size=(8000, 48)).tolist()
        brain.add_many([{"vector": vector} for vector in vectors])
        page = brain.find_duplicates(scan=50_000, budget_ms=100)
        assert 0 < page.scanned < 8000
        assert not page.complete
