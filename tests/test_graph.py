"""Walks of the graph: `neighbors`, `connected` and `path`, and the index under `related`."""

import pickle
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import brainlake as bl
import wordnet
from locations import Location
from support import day, found, ids, refused, rows

TIERS = ["public", "public", "public", "internal"]
# Ids and types that begin with one another, and with the bytes that close a key's parts.
NODES = ["a", "a\0", "a\1", "a\0\0", "ab", "b", "0", "é", "1:a", "c"]
TYPES = ["t", "t\0", "tt"]
SIDES = {"outgoing": [0], "incoming": [1], "both": [0, 1]}
STARTS = {"outgoing": "from", "incoming": "to", "both": "node"}


def relating(*pairs, **more):
    return lambda b: b.relate_many([{"from_id": x, "to_id": y, **more} for x, y in pairs])


@pytest.fixture
def town(place):
    """a → b → c → d → a by road, a → e by rail, and z alone."""
    return place(
        lambda b: b.add_many(
            [{"id": n, "metadata": {"size": at}} for at, n in enumerate("abcdez")]
        ),
        relating("ab", "bc", type="road"),
        relating("cd", "da", type="road"),
        relating("ae", type="rail"),
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "ebd"),
        ({"direction": "outgoing"}, "eb"),
        ({"direction": "incoming", "depth": 2}, "dc"),
        ({"verb_type": "road", "direction": "outgoing", "depth": 10**18}, "bcd"),
        ({"verb_type": ["road", "rail", "road"], "depth": 2}, "ebdc"),
        ({"verb_type": []}, ""),
        ({"depth": 2, "limit": 2}, "eb"),
        ({"limit": 0}, ""),
    ],
    ids=str,
)
def test_neighbors_come_nearest_first(town, options, expected):
    assert town.neighbors("a", **options) == list(expected)


def test_a_path_is_the_shortest_of_its_generation(town):
    assert town.path("a", "d") == list("abcd")
    assert town.path("a", "d", direction="both") == town.path("a", "d", direction="incoming")
    assert town.path("a", "d", direction="both") == ["a", "d"]
    assert town.path("a", "d", max_depth=2) is town.path("a", "e", verb_type="road") is None
    assert town.as_of(2).path("a", "d") is town.path("a", "z") is None
    assert (town.path("z", "z"), town.path("y", "y"), town.neighbors("y")) == (["z"], None, [])


def test_connected_is_a_filter_like_any_other(town):
    near = {"connected": {"from": "a", "via": "road", "depth": 3}}
    assert found(town, {"size": {"gte": 2}}, **near) == ["c", "d"]
    assert (town.count(**near), town.as_of(2).count(**near)) == (3, 2)
    assert rows(town.aggregate(metrics={"n": {"op": "sum", "field": "size"}}, **near)) == [(6,)]
    assert found(town, connected={"to": "a"}) == ["d"]
    assert found(town, connected={"node": "a", "limit": 2}) == ["b", "e"]
    assert found(town, connected={"node": "z"}) == []
    pieces = pickle.loads(pickle.dumps(town.partitions(count=2, **near)))
    assert sorted(n for p in pieces for n in p.to_arrow()["system.id"].to_pylist()) == list("bcd")

    first = town.find(order_by="size", order="desc", limit=2, **near)
    town.remove("b")
    rest = town.find(order_by="size", order="desc", cursor=first.cursor, **near)
    assert ids(first) + ids(rest) == list("dcb")
    with refused(town, bl.BadQueryParameterError, "cursor"):
        town.find(order_by="size", order="desc", cursor=first.cursor, connected={"to": "a"})


@pytest.mark.parametrize("mode", ["text", "semantic", "hybrid"])
def test_a_hop_a_filter_and_a_search_make_one_find(open_brain, mode):
    brain = open_brain(embedder=lambda texts: [[t.count("red"), t.count("cup"), 1] for t in texts])
    texts = {"shop": "red", "far": "red", "sold": "red", "mug": "red cup", "cup": "red cup cup cup"}
    brain.add_many(
        [{"id": k, "data": v, "metadata": {"left": k != "sold"}} for k, v in texts.items()]
    )
    *_, mug = brain.relate_many([{"from_id": "shop", "to_id": to} for to in ("sold", "cup", "mug")])
    brain.checkpoint()
    brain.unrelate(mug)
    question = {"mode": mode, "where": {"left": True}, "connected": {"from": "shop"}, "limit": 2}
    assert ids(brain.as_of(2).find("red", **question)) == ["mug", "cup"]
    assert ids(brain.find("red", **question)) == ["cup"]
    assert ids(brain.as_of(1).find("red", **question)) == []


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda b: b.neighbors("a", direction="out"), '"outgoing"'),
        (lambda b: b.neighbors("a", depth=0), "depth"),
        (lambda b: b.neighbors("a", limit=-1), "limit"),
        (lambda b: b.neighbors("a", verb_type=3), "verb_type"),
        (lambda b: b.neighbors(1), "not an id"),
        (lambda b: b.path("a", None), "not an id"),
        (lambda b: b.path("a", "b", max_depth=1.5), "max_depth"),
        (lambda b: b.find(connected="a"), "connected"),
        (lambda b: b.find(connected={}), '"from"'),
        (lambda b: b.find(connected={"from": "a", "to": "b"}), "2 entities"),
        (lambda b: b.count(connected={"from": "a", "type": "t"}), '"via"'),
        (lambda b: b.partitions(connected={"node": "a", "depth": -1}), "connected: depth"),
    ],
)
def test_a_walk_that_makes_no_sense_is_refused(call, says):
    with bl.open("memory://") as brain, refused(brain, bl.BadQueryParameterError, says):
        call(brain)


def test_an_ended_relation_never_comes_back(place):
    brain = place(
        lambda b: b.add_many([{"id": name} for name in "ABC"]),
        lambda b: b.relate("A", "B"),
        lambda b: b.unrelate(b.related()[0].id),
        lambda b: b.relate("A", "C"),
    )
    for reader, expected in [(brain, ["C"]), (brain.as_of(3), []), (brain.as_of(2), ["B"])]:
        assert [edge.to_id for edge in reader.related(node="A")] == expected
        assert reader.neighbors("A") == found(reader, connected={"from": "A"}) == expected


def test_a_walk_neither_lists_nor_crosses_what_is_hidden(place):
    brain = place(
        lambda b: b.add_many([{"id": name} for name in "abcd"]),
        relating("ab", "bc"),
        relating("ad", visibility="internal"),
        lambda b: b.update("b", visibility="internal"),
    )
    assert brain.neighbors("a", depth=2) == found(brain, connected={"from": "a", "depth": 2}) == []
    assert brain.path("a", "c") is brain.path("a", "d") is None
    assert brain.neighbors("a", depth=2, include_internal=True) == ["b", "d", "c"]
    assert brain.as_of(3).neighbors("a", depth=2) == ["b", "c"]
    assert (brain.neighbors("b"), brain.path("a", "b")) == (["c", "a"], ["a", "b"])


class Plain:
    """One generation's graph, read by scans, and walked in the plainest way."""

    def __init__(self, reader, internal):
        self.shown = set(found(reader, include_internal=internal))
        self.edges = list(reader.related(include_internal=internal))

    def steps(self, node, direction, types):
        """Return (other end, relation), in the order that the docs give."""
        steps = [
            ((side, edge.type, ends[1 - side], edge.subtype or ""), edge)
            for edge in self.edges
            for side in SIDES[direction]
            if (ends := (edge.from_id, edge.to_id))[side] == node and edge.type in (types or TYPES)
        ]
        return [(key[2], edge) for key, edge in sorted(steps, key=lambda step: step[0])]

    def distances(self, start, direction, types, also=None):
        reached, queue = {start: 0}, [start]
        for node in queue:
            for other, _ in self.steps(node, direction, types):
                if other not in reached and (other in self.shown or other == also):
                    reached[other] = reached[node] + 1
                    queue.append(other)
        return reached


def check_walks(reader, rng, nodes=NODES):
    internal = rng.random() < 0.5
    plain, tiers = Plain(reader, internal), {"include_internal": internal}
    for start in rng.sample(nodes, 4):
        direction, depth = rng.choice(list(SIDES)), rng.randint(1, 4)
        types, limit = rng.choice([None, None, rng.sample(TYPES, 2)]), rng.choice([None, 1, 3])
        walk = {"direction": direction, "verb_type": types, **tiers}

        distances = plain.distances(start, direction, types)
        near = [node for node, hops in distances.items() if 0 < hops <= depth][:limit]
        assert reader.neighbors(start, depth=depth, limit=limit, **walk) == near
        clause = {STARTS[direction]: start, "via": types, "depth": depth, "limit": limit}
        assert found(reader, connected=clause, **tiers) == sorted(near)

        steps = plain.steps(start, direction, types)
        end = {"outgoing": "from_id", "incoming": "to_id", "both": "node"}[direction]
        asked, edges = {end: start, "type": types, **tiers}, {edge.id: edge for _, edge in steps}
        in_order = [edges[key] for key in dict.fromkeys(edge.id for _, edge in steps)]
        assert list(reader.related(limit=limit, **asked)) == in_order[:limit]
        marked = [edge for edge in in_order if edge.subtype == "s"]
        assert list(reader.related(subtype="s", limit=limit, **asked)) == marked[:limit]

        goal = rng.choice([node for node in nodes if node != start])
        between = [edge for node, edge in plain.steps(start, "outgoing", types) if node == goal]
        assert list(reader.related(from_id=start, to_id=goal, type=types, **tiers)) == between
        hops = plain.distances(start, direction, types, also=goal).get(goal)
        path = reader.path(start, goal, max_depth=depth, **walk)
        if hops is None or hops > depth:
            assert path is None
        else:
            assert (path[0], path[-1], len(path)) == (start, goal, hops + 1)
            assert plain.shown.issuperset(path[1:-1])
            assert all(y in dict(plain.steps(x, direction, types)) for x, y in pairwise(path))


def some_op(reader, rng):
    nodes, edges = found(reader, include_internal=True), reader.related(include_internal=True)
    edge = rng.choice(sorted(edges, key=lambda e: (e.from_id, e.to_id, e.type))) if edges else None
    kind = {"type": rng.choice(TYPES), "subtype": rng.choice([None, "s", "\0"])}
    tier, roll = {"visibility": rng.choice(TIERS)}, rng.random()
    if roll < 0.12 or len(nodes) < 6:
        return {"op": "add", "id": rng.choice(NODES), "if_exists": "merge", **tier}
    if roll < 0.65 or not edge:
        ends = {"from_id": rng.choice(nodes), "to_id": rng.choice(nodes)}
        return {"op": "relate", **ends, **kind, **tier}
    if roll < 0.87:
        return {"op": "update_relation", "id": edge.id, **rng.choice([kind, tier, {"weight": 0.5}])}
    if roll < 0.97:
        return {"op": "unrelate", "id": edge.id}
    return {"op": "remove", "id": rng.choice(nodes)}


@pytest.mark.parametrize(("backend", "seed"), [*(("disk", seed) for seed in range(3)), ("s3", 4)])
def test_walks_agree_with_a_plain_model_whatever_happens(open_brain, backend, seed):
    rng, brain, horizon = random.Random(seed), open_brain(), 0
    for step in range(120):
        past = rng.randint(horizon, brain.generation())
        try:
            brain.transact([some_op(brain, rng) for _ in range(rng.randint(1, 3))])
            if step % 8 == 0:
                with brain.as_of(past) as view, view.with_([some_op(view, rng)]) as what_if:
                    check_walks(what_if, rng)
        except (bl.RelationIdentityConflictError, bl.RelationNotFoundError, bl.EntityNotFoundError):
            pass
        if rng.random() < 0.2:
            brain.checkpoint()
        if step == 70:
            brain.compact()
        if step == 90:
            past = horizon = brain.compact_history(before=past)
        if step % 30 == 29:
            brain.close()
            brain = open_brain()
        if step % (4 if backend == "disk" else 10) == 0:
            with brain.as_of(past) as view:
                check_walks(rng.choice([brain, view]), rng)
    assert brain.counts.relationships() > 10


def add_fan(brain, count, parts=1):
    """Relate a hub to leaves, in several loads that each hold leaves from all over."""
    leaves = [f"n-{number:06}" for number in range(count)]
    edges = pa.table({"a": pa.repeat("hub", count), "b": leaves, "n": range(count)})
    brain.add(id="hub")
    brain.load(edges.select(["b", "n"]), id="b")
    for part in range(parts):
        brain.load_relations(edges.take(np.arange(part, count, parts)), from_id="a", to_id="b")
    return leaves


def test_an_entity_with_relations_on_many_pages_is_read_walked_and_removed(path):
    with bl.open(path) as brain:
        leaves = add_fan(brain, 12_000, parts=2)
        brain.relate_many(
            [{"from_id": leaf, "to_id": "hub", "type": "back"} for leaf in leaves[:600]]
        )
        brain.remove_many([{"id": leaves.pop(at)} for at in (11_000, 4096, 300, 0)])
        brain.update(leaves.pop(1), visibility="internal")
        full = brain.generation()
        assert brain.neighbors("hub") == leaves
        assert brain.neighbors("hub", limit=5000) == leaves[:5000]
        assert brain.neighbors("hub", direction="incoming") == leaves[:597]
        assert brain.neighbors(leaves[-1], depth=2, limit=3) == ["hub", *leaves[:2]]
        assert brain.path(leaves[0], leaves[-1]) == [leaves[0], "hub", leaves[-1]]
        assert brain.path(leaves[-1], leaves[0]) is None
        assert brain.count(where={"n": {"gte": 10_000}}, connected={"from": "hub"}) == 1999
        assert len(brain.related(node="hub")) == 11_996 + 598
        late = brain.related(from_id="hub", where={"n": {"gt": 10_998}}, limit=2)
        assert [edge.metadata["n"] for edge in late] == [10_999, 11_001]
        assert [edge.to_id for edge in brain.related(from_id="hub", to_id=leaves[-9])] == [
            leaves[-9]
        ]

        brain.remove("hub")
        brain.add(id="hub")
        for tidy in (brain.checkpoint, brain.compact):
            tidy()
            assert brain.neighbors("hub") == brain.neighbors(leaves[0]) == []
            assert brain.counts.relationships() == 0
            assert brain.as_of(full).neighbors("hub") == leaves


def test_a_walk_is_right_before_and_after_a_layers_ends_are_resolved(open_brain):
    """The first few relations are looked up one by one, and then all the ends are read."""
    brain = open_brain()
    leaves = add_fan(brain, 400)
    brain.remove_many([{"id": leaf} for leaf in leaves[:100:2]])
    brain.add_many([{"id": leaf} for leaf in leaves[:100:2]])
    fresh = open_brain(read_only=True).now()
    assert [fresh.neighbors(leaf) for leaf in leaves[:100]] == [[], ["hub"]] * 50


@pytest.fixture(scope="module")
def wide(minio):
    with Location.prefix(minio) as location:
        with location.open() as brain:
            leaves = add_fan(brain, 100_000)
            brain.remove(leaves[1])
            brain.add(id="few")
            brain.relate_many([{"from_id": "few", "to_id": leaf} for leaf in leaves[::5000]])
        yield location, leaves


@pytest.mark.parametrize(
    ("question", "expected", "trips"),
    [
        (lambda b: b.neighbors("hub", limit=2), [0, 2], 3),
        (lambda b: b.neighbors("n-077777", depth=2, limit=2)[1:], [0], 4),
        (lambda b: b.path("hub", "n-077777")[1:], [77_777], 4),
        (lambda b: [r.to_id for r in b.related(node="hub", limit=2)], [0, 2], 4),
        (lambda b: [r.to_id for r in b.related(from_id="hub", to_id="n-077777")], [77_777], 3),
    ],
)
def test_a_small_question_about_a_hub_fetches_little(wide, proxy, question, expected, trips):
    location, leaves = wide
    with location.through(proxy) as watched:
        view = watched.open(read_only=True).now()
        proxy.delay = 0.15
        with proxy.recording() as traffic:
            assert question(view) == [leaves[at] for at in expected]
    assert traffic.round_trips <= trips
    assert traffic.bytes_read < 0.15 * sum(location.sizes().values())


def test_a_hop_from_many_entities_is_fetched_together(wide, proxy):
    location, leaves = wide
    with location.through(proxy) as watched:
        view = watched.open(read_only=True).now()
        proxy.delay = 0.15
        with proxy.recording() as traffic:
            assert view.neighbors("few", depth=2) == [*leaves[::5000], "hub"]
    assert traffic.round_trips <= 4


def test_walks_follow_reverts_and_late_rows(open_brain):
    rng, brain, nodes = random.Random(0), open_brain(), list("abcdef")
    brain.load([{"id": node} for node in nodes], id="id", at=day(1))

    def load(number):
        changes = {
            (rng.choice(nodes), rng.choice(TYPES), rng.choice(nodes)): rng.random() < 0.3
            for _ in range(25)
        }
        source = [
            {"a": a, "type": type_, "b": b, "gone": gone, "t": day(number)}
            for (a, type_, b), gone in changes.items()
        ]
        options = {"type_column": "type", "time": "t", "removed": "gone", "late": "rewrite"}
        brain.load_relations(source, from_id="a", to_id="b", missing="skip", **options)

    for number in (4, 8, 6, 2):
        load(number)
    brain.load(
        [{"id": "a", "t": day(5), "x": True}], id="id", time="t", removed="x", late="rewrite"
    )
    assert brain.neighbors("a") == []
    brain.revert(3)
    assert brain.neighbors("a", depth=3) == brain.as_of(3).neighbors("a", depth=3) != []
    for generation in range(brain.generation() + 1):
        check_walks(brain.as_of(generation), rng, nodes)


@pytest.mark.skipif(
    not wordnet.default_folder().is_dir(), reason="needs `apt-get install wordnet-base`"
)
def test_wordnet_is_walked_as_its_pointers_say(path):
    meanings, pointers = wordnet.synsets(topic="noun.food"), wordnet.pointers(topic="noun.food")
    names = dict(zip(*(meanings[name].to_pylist() for name in ("id", "name")), strict=True))
    by_name = {name: key for key, name in names.items()}
    with bl.open(path) as brain:
        brain.load(meanings, id="id")
        brain.load_relations(pointers, from_id="from_id", to_id="to_id", type_column="type")
        assert (brain.count(), brain.counts.relationships()) == (2573, len(pointers))
        steps = brain.path(by_name["Stilton"], by_name["cheese"], verb_type="kindOf")
        assert [names[key] for key in steps] == ["Stilton", "bleu", "cheese"]
        kinds = brain.find(connected={"to": by_name["bleu"], "via": "kindOf"})
        assert {"Roquefort", "gorgonzola"} <= {kind.metadata["name"] for kind in kinds}


def test_wordnet_names_the_file_that_it_lacks(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"data\.noun.*wordnet-base"):
        wordnet.synsets(tmp_path)
