"""`import_` reads an export back to an equal state, or writes nothing."""

import json
import math
from datetime import date
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brainlake as bl
from support import START, day, refused, tally, typed, utc

Refused = bl.ValidationRefusedError
FORMATS = ["jsonl", "jsonl.gz", "parquet"]
EVERYTHING = {"include_internal": True, "include_vectors": True}
VALUES = [
    *(1, 1.0, True, "1", None, 2**53 + 1, -(2**63), 0.1 + 0.2, 1e300, 5e-324, -math.inf),
    *("", 'a "line"\n\u2028\0\\ 😀', "2026-01-01", date(1, 1, 1), utc(9999, 1, 2, 3, 4, 5, 6)),
    *([], {}, [1, 1.0, None, [day(1)]], {"$date": 1, "$$": {"in": date(2026, 1, 1)}, "no": None}),
]
KEYS = ["$date", "a.b", "", "system", "kind", "id", "metadata", 'q"\n']


def state(reader):
    """Every record with its types, but for what an import sets anew."""
    records = [*reader.find(**EVERYTHING), *reader.related(include_internal=True)]
    dicts = {record.id: record.to_dict() for record in records}
    for record in dicts.values():
        del record["createdAt"], record["updatedAt"], record["_rev"]
    return typed(dicts)


@pytest.fixture
def fresh(clock):
    def open_one(**options):
        opened.append(bl.open("memory://", **{"embedder": None, "clock": clock} | options))
        return opened[-1]

    opened = []
    yield open_one
    for brain in opened:
        brain.close()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export"


def add_values(brain):
    brain.add_many(
        {"id": f"v{n}", "data": value, "metadata": {"mixed": value, f"own{n}": value}}
        for n, value in enumerate(VALUES)
    )


def add_others(brain):
    brain.add(id="keys", metadata=dict.fromkeys(KEYS, 1) | {"own0": None, "own14": None})
    scalars = {"subtype": "s", "confidence": 1, "weight": -0.0, "service": "", "created_by": [1]}
    brain.add(id="all", type="t", visibility="internal", vector=[0.1, 1e-40, 3e38], **scalars)
    brain.add(id="bare")
    brain.relate("all", "bare", "r", data={"a": 1.0}, evidence={"on": day(1)}, **scalars)
    brain.relate("all", "bare", "r", visibility="internal", metadata={"mixed": 2.0, "own0": "x"})
    brain.update_relation(brain.relate("bare", "bare"), unset=["system.weight"])


def test_values_vectors_and_relations_come_back_equal(place, fresh, file):
    brain = place(add_values, add_others, lambda b: b.update("v1", vector=[1, 2, 3]))
    for format in FORMATS:
        brain.export(file, format=format, **EVERYTHING)
        copy = fresh()
        report = copy.import_(file, meta={"from": format})
        assert (tally(report), report.generation) == ((len(VALUES) + 6, 0, 0, 0), 1)
        assert state(copy) == state(brain)
        assert math.copysign(1, copy.get("all").weight) == -1
        assert copy.transaction_log()[0].meta == {"from": format}
        assert copy.counts.by_type() == brain.counts.by_type()
        assert copy.find(where={"own5": 2**53 + 1})[0].id == "v5"
        assert copy.find(vector=[1, 2, 3])[0].id == "v1"
        assert copy.neighbors("all", include_internal=True) == ["bare"]
        # The brain's own export changes nothing, so every stored byte of content was the same.
        assert tally(brain.import_(file)) == (0, 0, 0, len(VALUES) + 6)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_rare_and_countless_keys_come_back_equal(fresh, file, format):
    brain, random = fresh(), Random(0)
    brain.load({"id": n, "n": n, f"k{n % 700}": random.choice(VALUES)} for n in range(1400))
    brain.add(metadata={"n": None, "k1": None})
    brain.export(file, format=format)
    copy = fresh()
    copy.import_(file)
    assert state(copy) == state(brain)


def test_an_import_beyond_the_memory_limit_is_one_generation(fresh, file):
    brain, count, random = fresh(), 3000, Random(0)
    rows = {"id": range(count), "bulk": [random.randbytes(5000).hex() for _ in range(count)]}
    brain.load(pa.table(rows), id="id")
    brain.load_relations(
        [{"a": n, "z": (n * 7) % count} for n in range(count)], from_id="a", to_id="z"
    )
    brain.export(file, format="parquet")
    copy = fresh(memory_limit=2**20)
    assert copy.import_(file).generation == 1
    assert sum(name.endswith("entity.parquet") for name in copy.files()) > 2
    assert state(copy) == state(brain)


def test_an_import_reads_s3_and_commits_there(s3, locate, fresh):
    source = fresh()
    add_others(source)
    url, brain = f"{locate('s3').url}/all.parquet", s3.open()
    source.export(url, storage_options=s3.options, **EVERYTHING)
    brain.import_(url)
    assert state(s3.open()) == state(source)


def test_an_empty_export_imports_as_nothing(fresh, file):
    for format in FORMATS:
        fresh().export(file, format=format, **EVERYTHING)
        assert fresh().import_(file) == bl.LoadReport(0, 0, 0, 0, generation=0)


@pytest.fixture
def pair(fresh, file):
    """A brain of two related entities, and its export."""
    source = fresh()
    source.add(id="a", metadata={"n": 1})
    source.add(id="b", metadata={"n": 0})
    source.update("b", metadata={"n": 2})
    source.relate("a", "b")
    source.export(file)
    return source


def test_records_are_stamped_now_as_their_ids_next_rev(pair, brain, path, clock, file):
    brain.remove(brain.add(id="a"))
    clock.advance(days=1)
    brain.import_(file)
    assert [brain.get(id).rev for id in "ab"] == [2, 1]
    assert brain.get("b").created_at == brain.get("b").updated_at == clock.now != START
    assert [version.change for version in brain.history("a")] == ["added", "removed", "added"]
    assert brain.as_of(2).count() == 0


def test_an_id_with_other_content_is_refused_skipped_or_replaced(pair, place, file):
    brain = place(
        lambda b: b.add(id="a", type="other", metadata={"n": 1.0, "more": 1}),
        lambda b: b.add(id="mine"),
    )
    with refused(brain, bl.EntityExistsError, "if_exists") as caught:
        brain.import_(file)
    assert caught.value.id == "a"
    planned = brain.import_(file, if_exists="skip", dry_run=True)
    assert brain.generation() == 2
    assert brain.import_(file, if_exists="skip") == planned == bl.LoadReport(2, 0, 0, 0, 3, 1)
    assert brain.get("a").type == "other"
    assert tally(brain.import_(file, if_exists="replace")) == (0, 1, 0, 2)
    assert (brain.get("a").rev, brain.counts.by_type()) == (2, {"thing": 3})
    brain.remove("mine")
    brain.compact()
    assert state(brain) == state(pair)


def test_a_relation_that_the_brain_has_under_another_id(pair, place, file):
    brain = place(
        lambda b: b.add(id="a", metadata={"n": 1}),
        lambda b: b.add(id="b", metadata={"n": 2}),
        lambda b: b.relate("a", "b"),
    )
    own = brain.related()[0].id
    with refused(brain, bl.RelationIdentityConflictError) as caught:
        brain.import_(file)
    assert caught.value.existing_id == own
    assert brain.import_(file, if_exists="skip").skipped == 1
    assert brain.generation() == 3
    assert tally(brain.import_(file, if_exists="replace")) == (1, 0, 1, 2)
    assert state(brain) == state(pair)
    assert brain.counts.relationships() == len(brain.related(node="a")) == 1


def test_relations_that_swapped_their_types_keep_their_ids(pair, fresh, file):
    first, second = pair.related()[0].id, pair.relate("a", "b", "other")
    pair.export(file)
    before = state(pair)
    for id, type in [(first, "spare"), (second, "relatedTo"), (first, "other")]:
        pair.update_relation(id, type=type)
    assert tally(pair.import_(file, if_exists="replace")) == (0, 2, 0, 2)
    assert state(pair) == before
    assert pair.relate("a", "b", "other") == second


class Letters:
    def __init__(self):
        self.texts = []

    def __call__(self, texts):
        self.texts += texts
        return np.array([[text.count(letter) for letter in "abc"] for text in texts])


def test_vectors_come_with_their_model_and_are_not_made_again(fresh, file):
    source, letters = fresh(embedder=Letters()), Letters()
    source.add("aab", id="a")
    source.add("ccc", id="own", vector=[9, 9, 9])
    source.export(file, include_vectors=True)
    copy, bare = fresh(embedder=letters), fresh(embedder="default")
    copy.import_(file)
    assert state(copy) == state(source)
    assert {"aab", "ccc"}.isdisjoint(letters.texts)
    assert copy.find("aa", mode="semantic")[0].id == "a"
    bare.import_(file)
    with pytest.raises(bl.ModelUnavailableError, match="embedded by a function"):
        bare.find("aa", mode="semantic")

    used, wider = fresh(embedder=Letters()), fresh()
    used.add("abc")
    wider.add(vector=[1, 2])
    named = '{"name":"another/model","fingerprint":[1.0]}'
    file.write_text(file.read_text().replace('{"name":null,"fingerprint":[]}', named))
    for other in (fresh(embedder=Letters()), used, wider):
        with refused(other, Refused):
            other.import_(file)


def test_text_is_embedded_where_the_export_has_no_vectors(fresh, file):
    letters = Letters()
    source, copy = fresh(embedder=letters), fresh(embedder=Letters())
    source.add("aab", id="a")
    source.add(id="own", vector=[9, 9, 9], metadata={"n": 1})
    source.export(file)
    copy.import_(file)
    assert [entity.vector for entity in copy.find(order_by="system.id", **EVERYTHING)] == [
        [2, 1, 0],
        [],
    ]
    before = state(source)
    assert tally(source.import_(file)) == (0, 0, 0, 2)
    assert letters.texts.count("aab") == 1
    source.update("a", data="c")
    source.update("own", metadata={"n": 2})
    source.import_(file, if_exists="replace")
    assert state(source) == before


def test_a_projection_is_imported_but_replaces_nothing(pair, fresh, file):
    pair.export(file, fields=[])
    assert tally(fresh().import_(file)) == (3, 0, 0, 0)
    with refused(pair, bl.BadQueryParameterError, "only some fields"):
        pair.import_(file, if_exists="replace")


@pytest.mark.parametrize(("format", "where"), [("jsonl", "line 3"), ("parquet", "row 2")])
def test_write_rules_bind_an_import(pair, fresh, file, format, where):
    pair.export(file, format=format)
    copy = fresh()
    copy.declare_field_values("n", [1])
    for dry_run in (False, True):
        with refused(copy, Refused, where):
            copy.import_(file, dry_run=dry_run)
    copy.withdraw_field_values("n")
    copy.require_subtype("relatedTo")
    with refused(copy, Refused, "requires a subtype"):
        copy.import_(file)
    assert copy.files() == []


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_short_anywhere_is_refused(pair, fresh, file, format):
    pair.export(file, format=format)
    whole, copy = file.read_bytes(), fresh()
    line_ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for length in {*range(0, len(whole) - 1, len(whole) // 100), *line_ends, len(whole) - 2}:
        file.write_bytes(whole[:length])
        with refused(copy, Refused, str(file)):
            copy.import_(file)


def test_a_foreign_file_is_refused(pair, fresh, file):
    newer = file.read_text().replace('"version":1', '"version":2')
    copy = fresh()
    for content in (b"id,n\n1,2\n", b'{"id": "a"}\n', b"[]", Random(0).randbytes(999)):
        file.write_bytes(content)
        with refused(copy, Refused, "not a brainlake export"):
            copy.import_(file)
    pq.write_table(pair.find().to_arrow(), file)
    with refused(copy, Refused, "not a brainlake export"):
        copy.import_(file)
    file.write_text(newer)
    with refused(copy, bl.FormatTooNewError):
        copy.import_(file)
    for url in (file.with_name("none"), file.parent):
        with refused(copy, bl.BadQueryParameterError):
            copy.import_(url)


def edit(file, change):
    header, *records = map(json.loads, file.read_text().splitlines())
    change(records)
    header["relations"] = sum(record.get("kind") == "relation" for record in records)
    header["entities"] = len(records) - header["relations"]
    file.write_text("".join(json.dumps(line) + "\r\n" for line in [header, *records]))


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


EDITS = [
    (0, {"id": "b"}, Refused),
    (0, {"id": ""}, Refused),
    (0, {"id": 7}, Refused),
    (0, {"id": "x" * 1025}, bl.LimitExceededError),
    (0, {"type": None}, Refused),
    (0, {"kind": "thing"}, Refused),
    (0, {"colour": "red"}, Refused),
    (0, {"from": "b"}, Refused),
    (0, {"subtype": ""}, Refused),
    (0, {"visibility": "secret"}, Refused),
    (0, {"visibility": "system"}, Refused),
    (0, {"bytes": "AAAA"}, Refused),
    (0, {"weight": "heavy"}, Refused),
    (0, {"weight": {"$infinity": 1}}, Refused),
    (0, {"vector": [1.0]}, Refused),
    (0, {"metadata": [1]}, Refused),
    (0, {"metadata": {"system.type": "x"}}, Refused),
    (0, {"metadata": {"system": {"id": 1}}}, Refused),
    (0, {"metadata": {"n": 2**63}}, Refused),
    (0, {"metadata": {"n": {"$date": 10**9}}}, Refused),
    (0, {"metadata": nested(70)}, bl.LimitExceededError),
    (2, {"to": None}, Refused),
    (2, {"to": "nobody"}, bl.EntityNotFoundError),
    (2, {"vector": [1.0]}, Refused),
]


def test_an_edited_record_is_held_to_what_add_takes(pair, fresh, file):
    copy = fresh()
    for at, change, error in EDITS:
        pair.export(file)
        edit(file, lambda records, at=at, change=change: records[at].update(change))
        with refused(copy, error, "line "):
            copy.import_(file)
    for twin in ({"id": "twin"}, {"type": "twin"}):
        pair.export(file)
        edit(file, lambda records, twin=twin: records.append(records[2] | twin))
        with refused(copy, Refused, "twice"):
            copy.import_(file)
    pair.export(file)
    edit(file, lambda records: records[2].update({"to": "a"}))
    with refused(pair, Refused, "between other entities"):
        pair.import_(file, if_exists="replace")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_that_an_editor_saved_again_is_taken(pair, fresh, tmp_path, encoding):
    file = tmp_path / "saved.jsonl"
    pair.export(file)
    file.write_bytes(f"\n{file.read_text()}".replace("\n", "\r\n\r\n").encode(encoding))
    copy = fresh()
    copy.import_(file)
    assert state(copy) == state(pair)


def test_a_sound_edit_is_taken(pair, fresh, file):
    def change(records):
        del records[0], records[0]["visibility"]
        records[1]["weight"] = 1
        records.reverse()

    edit(file, change)
    copy = fresh()
    copy.add(id="a", metadata={"n": 1})
    copy.import_(file)
    assert state(copy) == state(pair)


def test_a_read_only_brain_takes_only_a_dry_run(pair, open_brain, path, file):
    open_brain().close()
    reader = open_brain(read_only=True)
    assert reader.import_(file, dry_run=True).added == 3
    with refused(reader, bl.ReadOnlyError):
        reader.import_(file)
