"""The identity, direction and cascade laws of relations."""

import pytest

import brainlake as bl
from support import ids, lists, refused, second


def edges(relations):
    return sorted(f"{r.from_id}{r.to_id} {r.type} {r.subtype or ''}".strip() for r in relations)


@pytest.fixture
def graph(place):
    return place(
        lambda b: b.add_many([{"id": name} for name in "abcd"]),
        lambda b: b.relate("a", "b", "knows", metadata={"since": 2019, "via": "club"}),
        lambda b: b.relate("a", "b", "knows", subtype="work", metadata={"since": 2024}),
        lambda b: b.relate("b", "a", "owes", weight=0.5),
        lambda b: b.relate("b", "c", "knows"),
        lambda b: b.relate("c", "c"),
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"node": "a"}, ["ab knows", "ab knows work", "ba owes"]),
        ({"from_id": "b"}, ["ba owes", "bc knows"]),
        ({"to_id": "a"}, ["ba owes"]),
        ({"from_id": "a", "to_id": "b", "type": "knows"}, ["ab knows", "ab knows work"]),
        ({"from_id": "a", "subtype": "work"}, ["ab knows work"]),
        ({"type": "owes"}, ["ba owes"]),
        ({"node": "c"}, ["bc knows", "cc relatedTo"]),
        ({"node": "d"}, []),
        ({"node": "unknown"}, []),
        ({"node": "a", "where": {"since": {"lt": 2020}}}, ["ab knows"]),
        ({"where": {"system.verb": "knows", "system.sourceId": "b"}}, ["bc knows"]),
        ({"where": {"system.targetId": "a", "system.weight": 0.5}}, ["ba owes"]),
    ],
    ids=str,
)
def test_related_selects_edges(graph, arguments, expected):
    assert edges(graph.related(**arguments)) == expected


def test_related_takes_a_limit(graph):
    assert len(graph.related(node="b", limit=2)) == 2


def test_a_relation_has_defaults(graph):
    (loop,) = graph.related(from_id="c")
    assert (loop.weight, loop.rev, loop.visibility, loop.metadata) == (1.0, 1, "public", {})
    assert loop.created_at == loop.updated_at == second(6)


def test_a_projected_relation_keeps_its_identity(graph):
    (whole,) = graph.related(subtype="work")
    (part,) = graph.related(subtype="work", fields=["system.weight"])
    assert (part.id, edges([part]), part.weight) == (whole.id, ["ab knows work"], 1.0)
    assert not part.metadata


def test_relating_again_returns_the_same_id_and_writes_nothing(graph):
    (existing,) = graph.related(subtype="work")
    assert graph.relate("a", "b", "knows", subtype="work", weight=0.1) == existing.id
    assert graph.generation() == 6
    assert graph.related(subtype="work")[0] == existing


def test_a_batch_holds_one_edge_per_identity(graph):
    edge = {"from_id": "a", "to_id": "d"}
    first, reverse, repeat = graph.relate_many([edge, {"from_id": "d", "to_id": "a"}, edge])
    assert first == repeat != reverse
    assert (len(graph.related(node="d")), graph.generation()) == (2, 7)


@pytest.mark.parametrize("ends", [("a", "nobody"), ("nobody", "a")])
def test_a_missing_end_is_refused(graph, ends):
    with refused(graph, bl.EntityNotFoundError, "nobody"):
        graph.relate(*ends)


def test_unrelate_removes_one_edge_once(graph):
    (edge,) = graph.related(subtype="work")
    graph.unrelate(edge.id)
    graph.unrelate(edge.id)
    graph.unrelate("unknown")
    assert edges(graph.related(from_id="a")) == ["ab knows"]
    assert graph.generation() == 7
    assert graph.relate("a", "b", "knows", subtype="work") != edge.id


def test_removal_cascades_in_one_generation_and_for_good(graph):
    doomed = sorted(ids(graph.related(node="b")))
    graph.remove("b")
    assert lists(graph.diff(6, 7).relations) == ([], doomed, [])
    graph.add(id="b")
    assert edges(graph.related()) == ["cc relatedTo"]
    assert graph.counts.relationships() == 1
    assert sorted(ids(graph.as_of(6).related(node="b"))) == doomed


def test_update_relation_moves_the_identity_and_keeps_the_rest(graph):
    (edge,) = graph.related(subtype="work")
    graph.update_relation(edge.id, type="manages", metadata={"team": "x"})
    (moved,) = graph.related(from_id="a", type="manages")
    assert (moved.id, moved.subtype, moved.rev) == (edge.id, "work", 2)
    assert moved.metadata == {"since": 2024, "team": "x"}
    assert graph.relate("a", "b", "manages", subtype="work") == edge.id
    assert graph.relate("a", "b", "knows", subtype="work") != edge.id


def test_a_move_onto_a_taken_identity_is_refused(graph):
    (plain,) = graph.related(where={"since": 2019})
    with refused(graph, bl.RelationIdentityConflictError):
        graph.update_relation(plain.id, subtype="work")
    with refused(graph, bl.RelationIdentityConflictError):
        graph.transact(
            [
                {"op": "relate", "from_id": "a", "to_id": "b", "type": "likes"},
                {"op": "update_relation", "id": plain.id, "type": "likes"},
            ]
        )


def test_updating_an_unknown_relation_is_refused(graph):
    with refused(graph, bl.RelationNotFoundError):
        graph.update_relation("unknown", weight=0.5)


def test_a_relation_has_a_history(graph):
    (edge,) = graph.related(type="owes")
    graph.update_relation(edge.id, weight=0.75)
    graph.remove("a")
    versions = list(graph.history(edge.id))
    assert [(v.generation, v.change) for v in versions] == [
        (4, "added"),
        (7, "updated"),
        (8, "removed"),
    ]
    assert [v.entity.weight for v in versions[:2]] == [0.5, 0.75]


def test_relations_are_counted_by_type(graph):
    assert graph.counts.by_relationship_type() == {"knows": 3, "owes": 1, "relatedTo": 1}
    assert graph.as_of(3).counts.by_relationship_type() == {"knows": 2}
