"""What the files on disk look like, and brains that do not fit in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import brainlake as bl
from support import day, found, ids, rows, size_on_disk

MEMORY_LIMIT = 16 * 2**20


def segments(brain, path):
    return [path / name for name in brain.files() if name.startswith("segments/")]


def test_the_manifest_lists_relative_paths_of_real_files(brain, path):
    brain.add_many([{"id": "a"}, {"id": "b"}])
    brain.relate("a", "b")
    brain.checkpoint()
    assert all((path / name).is_file() for name in brain.files())
    assert {name.split("/")[0] for name in brain.files()} >= {"segments", "touch", "edges", "time"}


def test_segments_are_plain_parquet_with_typed_columns(brain, path):
    metadata = {"count": 7, "price": 2.5, "label": "x", "flag": True, "due": day(1)}
    brain.add_many([{"metadata": metadata}] * 100)
    brain.checkpoint()
    (segment,) = segments(brain, path)
    table = pq.read_table(segment)
    assert table.num_rows == 100
    first = table.to_pylist()[0]
    for field, value in metadata.items():
        cells = [cell for name, cell in first.items() if field in name]
        assert any(type(cell) is type(value) and cell == value for cell in cells), field


def test_every_listed_table_opens_in_pyarrow(brain, path):
    brain.add(id="a")
    brain.relate("a", "a")
    brain.checkpoint()
    tables = [name for name in brain.files() if not name.startswith(("log/", "manifest/"))]
    assert tables
    assert all(pq.read_table(path / name).num_rows for name in tables)


def test_compaction_merges_files(brain):
    for number in range(40):
        brain.add(id=f"e{number:02}")
        brain.checkpoint()
    brain.compact()
    assert len(brain.files()) <= 12
    assert found(brain) == [f"e{number:02}" for number in range(40)]


def test_distinct_keys_do_not_each_get_a_column(brain, path):
    def metadata(row):
        return {"common": row} | {f"key{row}_{n}": n for n in range(10)}

    brain.add_many([{"id": f"e{row}", "metadata": metadata(row)} for row in range(10_000)])
    brain.compact()
    assert 0 < max(len(pq.read_schema(file)) for file in segments(brain, path)) < 600
    assert brain.get("e9876").metadata == metadata(9876)
    assert found(brain, {"key9876_5": 5}) == ["e9876"]
    assert brain.count(where={"key9876_5": {"missing": True}}) == 9999


def test_a_brain_larger_than_its_memory_limit_loads_and_answers(path):
    count, batch_rows = 200_000, 5000

    def noise(number):
        return np.random.default_rng(number).bytes(128).hex()

    def batch(start):
        numbers = np.arange(start, start + batch_rows)
        texts = [noise(number) for number in numbers]
        return pa.record_batch({"id": numbers, "n": numbers, "odd": numbers % 2, "noise": texts})

    batches = map(batch, range(0, count, batch_rows))
    with bl.open(path, memory_limit=MEMORY_LIMIT) as brain:
        source = pa.RecordBatchReader.from_batches(batch(0).schema, batches)
        assert brain.load(source, id="id").added == count
        brain.load([{"id": n, "odd": 2} for n in range(0, count, 1000)], id="id")
        brain.compact()
    assert size_on_disk(path) > MEMORY_LIMIT

    with bl.open(path, memory_limit=MEMORY_LIMIT) as brain:
        assert rows(brain.as_of(1).aggregate(group_by=["odd"])) == [(0, 100_000), (1, 100_000)]
        assert rows(brain.aggregate(group_by=["odd"])) == [(0, 99_800), (1, 100_000), (2, 200)]
        assert found(brain, {"noise": noise(123_456)}) == ["123456"]
        assert ids(brain.find(order_by="n", order="desc", limit=2)) == ["199999", "199998"]
        assert brain.get("77000").metadata == {"n": 77_000, "odd": 2, "noise": noise(77_000)}
        assert rows(brain.sql("SELECT sum(length(noise)) FROM entities")) == [(256 * count,)]
