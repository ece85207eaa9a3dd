"""`export` writes a selection to one file, and refuses before it makes any."""

import gzip
import json
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from s3_faults import IMPATIENT, answer
from support import day, flipped, millis, refused


def lines(file):
    header, *records = map(json.loads, file.read_text().splitlines())
    return header, records


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "export.jsonl"


@pytest.fixture
def held(out):
    """Export, and give the entities' ids and the relations' ends."""

    def run(reader, **options):
        report = reader.export(out, **options)
        _, records = lines(out)
        entities = sorted(record["id"] for record in records if record["kind"] == "entity")
        relations = sorted(r["from"] + r["to"] for r in records if r["kind"] == "relation")
        assert (report.entities, report.relations) == (len(entities), len(relations))
        assert report.bytes == out.stat().st_size
        return "".join(entities), relations

    return run


STEPS = [
    lambda b: b.add("text", id="a", type="ticket", subtype="bug", vector=[1, 0], weight=0.5),
    lambda b: b.add(id="b", type="ticket", service="mail", metadata={"n": 2}),
    lambda b: b.relate("a", "b", "blocks"),
    lambda b: b.add(id="c", type="person", metadata={"n": 3}),
    lambda b: b.add(id="h", visibility="internal"),
    lambda b: b.relate_many([{"from_id": a, "to_id": z} for a, z in ("bc", "ah", "cc")]),
    lambda b: b.relate("c", "a", visibility="internal"),
    lambda b: b.update("a", metadata={"n": 1, "at": {"city": "Oslo", "zip": 1}, "on": day(1)}),
    lambda b: b.remove(b.add(id="gone")),
]


@pytest.fixture
def shop(brain):
    for step in STEPS:
        step(brain)
    return brain


def test_the_selector_picks_entities_and_the_relations_among_them(place, held):
    shop = place(*STEPS)
    assert held(shop) == ("abc", ["ab", "bc", "cc"])
    assert held(shop, include_internal=True) == ("abch", ["ab", "ah", "bc", "ca", "cc"])
    assert held(shop, ids=["b", "c", "c", "gone", "never", "h"]) == ("bc", ["bc", "cc"])
    assert held(shop, ids=[]) == ("", [])
    assert held(shop, type="ticket") == ("ab", ["ab"])
    assert held(shop, subtype="bug") == ("a", [])
    assert held(shop, service="mail") == ("b", [])
    assert held(shop, where={"n": {"gte": 2}}, ids=["a", "b"]) == ("b", [])
    assert held(shop, connected={"from": "a", "depth": 2}) == ("bc", ["bc", "cc"])
    assert held(shop.as_of(3)) == ("ab", ["ab"])
    what_if = shop.as_of(4).with_(
        [{"op": "remove", "id": "b"}, {"op": "relate", "from_id": "a", "to_id": "c"}]
    )
    assert held(what_if) == ("ac", ["ac"])


def test_a_large_selection_has_the_relations_among_it(brain, path, out):
    count, random = 18_000, Random(0)
    brain.load(pa.table({"id": list(map(str, range(count))), "n": range(count)}), id="id")
    pairs = {(random.randrange(count), random.randrange(count)) for _ in range(2000)}
    brain.load_relations([{"a": a, "z": z} for a, z in pairs], from_id="a", to_id="z")
    brain.relate("5000", "5001", visibility="internal")
    for least in (0, 1000):
        brain.export(out, where={"n": {"gte": least}})
        _, records = lines(out)
        edges = [(int(r["from"]), int(r["to"])) for r in records if r["kind"] == "relation"]
        assert sorted(edges) == sorted(pair for pair in pairs if min(pair) >= least)
        assert len({record["id"] for record in records}) == count - least + len(edges)


def test_a_line_is_the_records_dict(shop, path, out):
    shop.export(out, include_vectors=True)
    header, records = lines(out)
    assert header == {
        "kind": "brainlake-export",
        "version": 1,
        "generation": shop.generation(),
        "entities": 3,
        "relations": 3,
        "fields": None,
        "vectors": True,
        "content": False,
        "space": {"dimension": 2, "model": None},
    }
    by_id = {record["id"]: record for record in records}
    assert by_id["a"]["metadata"]["on"] == {"$datetime": millis(day(1)) * 1000}
    by_id["a"]["metadata"]["on"] = day(1)
    for kind, originals in [
        ("entity", shop.batch_get(list("abc"), include_vectors=True).values()),
        ("relation", shop.related(node="b")),
    ]:
        for original in originals:
            assert by_id[original.id] == {"kind": kind, **original.to_dict()}
    shop.export(out)
    assert all("vector" not in record for record in lines(out)[1])


def test_other_tools_read_typed_columns_from_parquet(shop, path, out):
    file = out.with_suffix(".parquet")
    shop.export(file, include_vectors=True)
    query = """
        SELECT "system.id", n, "at"->>'city', epoch_ms("on"), "system.vector"
        FROM read_parquet($file) WHERE "system.kind" = 'entity' ORDER BY 1
    """
    assert duckdb.execute(query, {"file": str(file)}).fetchall() == [
        ("a", 1, "Oslo", millis(day(1)), [1, 0]),
        ("b", 2, None, None, None),
        ("c", 3, None, None, None),
    ]


def test_the_format_follows_the_name_unless_it_is_given(shop, path, out):
    def start(name, **options):
        shop.export(out.with_name(name), **options)
        return out.with_name(name).read_bytes()

    assert start("a.PARQUET")[:4] == start("b.jsonl", format="parquet")[:4] == b"PAR1"
    assert start("dump") == start("c.ndjson") == gzip.decompress(start("d.jsonl.gz"))
    for name, options in [("e.csv", {}), ("f.parquet.gz", {}), ("g", {"format": "xml"})]:
        with refused(shop, bl.BadQueryParameterError):
            start(name, **options)


@pytest.mark.parametrize("extra", [[], ["at.city"]])
def test_fields_keep_the_identity_and_never_the_data(place, out, extra):
    shop = place(*STEPS)
    fields = ["n", "system.weight", "data", "system.text", "nothing", "system.nothing", *extra]
    shop.now().export(out, ids=["a", "b"], fields=fields)
    by_id = {record["id"]: record for record in lines(out)[1]}
    assert by_id["a"] == {
        "kind": "entity",
        "id": "a",
        "type": "ticket",
        "subtype": "bug",
        "visibility": "public",
        "createdAt": millis(shop.get("a").created_at),
        "weight": 0.5,
        "metadata": {"n": 1} | ({"at": {"city": "Oslo"}} if extra else {}),
    }
    (relation,) = shop.related(from_id="a", to_id="b")
    assert by_id[relation.id] == {"kind": "relation", **relation.to_dict()}

    shop.export(out, format="parquet", ids=["a"], fields=fields)
    (row,) = pq.read_table(out).to_pylist()
    filled = {name.removeprefix("system.") for name, value in row.items() if value is not None}
    identity = {"kind", "id", "type", "subtype", "visibility", "createdAt"}
    assert filled == identity | {"n", "weight"} | ({"at"} if extra else set())


def test_fields_and_vectors_conflict_on_every_door(shop, path, out):
    both = {"fields": ["n"], "include_vectors": True}
    for read in (
        lambda: shop.get("a", **both),
        lambda: shop.get("never", **both),
        lambda: shop.batch_get([], **both),
        lambda: shop.find(**both),
        lambda: shop.find(vector=[1, 0], **both),
        lambda: shop.similar("a", **both),
        lambda: shop.explain(**both),
        lambda: shop.as_of(1).export(out, **both),
    ):
        with refused(shop, bl.ProjectionConflictError, "include_vectors"):
            read()
    assert not out.exists()


def test_fields_need_the_live_view(shop, out):
    for view in (shop.as_of(2), shop.now().with_([{"op": "add"}])):
        with refused(shop, bl.ExportFieldsProjectionUnavailableError):
            view.export(out, fields=["n"])
    assert not out.exists()


def test_limit_is_a_ceiling(shop, path, out, held):
    with refused(shop, bl.ExportRowLimitExceededError) as caught:
        shop.export(out, limit=2)
    assert (caught.value.candidates, caught.value.limit) == (3, 2)
    assert list(out.parent.iterdir()) == []
    assert held(shop, limit=3)[0] == "abc"
    assert held(shop, limit=0, type="nothing")[0] == ""


def test_limit_refuses_before_any_record_is_read(open_brain, path, out):
    random = Random(0)
    with open_brain() as brain:
        brain.load([{"bulk": random.randbytes(500).hex()} for _ in range(1000)])
    brain = open_brain()
    with pytest.raises(bl.ExportRowLimitExceededError):
        brain.export(out, limit=999)
    assert brain.io_stats()["bytes_read"] < 100_000
    brain.export(out)
    assert brain.io_stats()["bytes_read"] > 500_000


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_a_failed_export_leaves_the_old_file_and_no_other(open_brain, home, path, out, format):
    with open_brain() as brain:
        brain.load([{"id": "a"}, {"id": "b"}], id="id")
        brain.load([{"note": Random(n).randbytes(500).hex()} for n in range(100)])
        name = max(file for file in brain.files() if file.startswith("segments/"))
    content = home.read(name)
    home.write(name, flipped(content, [len(content) // 2]))
    assert open_brain().export(out, fields=[]).entities == 102, "only the notes are damaged"
    out.write_text("last week's")
    with pytest.raises(bl.StoreUnreadableError):
        open_brain().export(out, format=format)
    assert [file.read_text() for file in out.parent.iterdir()] == ["last week's"]


def test_an_export_never_replaces_one_of_the_brains_files(brain, home):
    brain.add(id="a")
    brain.checkpoint()
    for file in brain.files():
        with refused(brain, bl.BadQueryParameterError, "own files"):
            brain.export(f"{home.url}/{file}")
    brain.export(f"{home.url}/beside.jsonl")
    assert brain.verify().generation == 1


def test_a_place_that_cannot_hold_a_file_is_refused(shop, path, out):
    folder = out.parent
    for url in (
        folder,
        f"{folder}/new/",
        folder / "no" / "x",
        "memory://",
        "https://127.0.0.1/x",
        7,
    ):
        with refused(shop, bl.BadQueryParameterError):
            shop.export(url)
    with refused(shop, bl.BadQueryParameterError, "storage_options"):
        shop.export(out, storage_options={"aws_region": "x"})
    with refused(shop, bl.UnresolvableFieldError):
        shop.export(out, where={"typo": 1})
    assert list(folder.iterdir()) == []


@pytest.fixture
def bulky():
    """More than one part of an upload."""
    with bl.open("memory://", embedder=None) as brain:
        brain.load([{"id": str(n), "x": str(n) * 6_000_000} for n in range(3)], id="id")
        yield brain


def test_a_large_export_goes_to_s3_in_parts_or_not_at_all(bulky, watched, proxy):
    url, options = f"{watched.url}/all.jsonl", watched.options | IMPATIENT
    proxy.inject(answer(403, "AccessDenied"), "PUT", "all.jsonl")
    with proxy.recording() as traffic, pytest.raises(bl.StorageError):
        bulky.export(url, storage_options=options)
    assert watched.sizes() == {}
    assert traffic.only("DELETE"), "the upload was not aborted"
    proxy.heal()
    with proxy.recording() as traffic:
        report = bulky.export(url, storage_options=watched.options)
    assert len(traffic.only("PUT")) == 2
    assert watched.sizes() == {"all.jsonl": report.bytes}
    assert bulky.import_(url, storage_options=watched.options).unchanged == 3
