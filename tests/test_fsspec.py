"""The file system through fsspec, as pandas and pyarrow use it."""

import errno
import pickle

import fsspec
import pandas as pd
import pyarrow.dataset as ds
import pytest

import brainlake as bl
from support import START


@pytest.fixture
def fs(path, brain):
    return fsspec.filesystem("brainlake", brain=brain)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_pandas_reads_a_file_as_it_was_last_week(path, brain, clock, form):
    url, read = f"brainlake://reports/sales.{form}", getattr(pd, f"read_{form}")
    for total in (1, 2):
        write = getattr(pd.DataFrame({"total": [total]}), f"to_{form}")
        write(url, index=False, storage_options={"brain": brain})
        clock.advance(days=7)
    assert read(url, storage_options={"brain": str(path)}).total.tolist() == [2]
    for then in ({"brain": path, "as_of": START}, {"brain": brain.as_of(START)}):
        assert read(url, storage_options=then).total.tolist() == [1]


def test_the_usual_calls_work(brain, fs):
    fs.pipe({"/d/a.txt": b"abcdef", "/d/sub/b.bin": b"b"})
    with fs.open("/d/a.txt", "a") as file:
        file.write("g")
    assert fs.ls("brainlake://d", detail=False) == ["/d/a.txt", "/d/sub"]
    assert (fs.glob("/**/*.bin"), fs.du("/"), fs.modified("d/a.txt")) == (
        ["/d/sub/b.bin"],
        8,
        START,
    )
    assert [fs.cat_file("/d/a.txt", *ends) for ends in [(1, 3), (-2,), (3, 1)]] == [
        b"bc",
        b"fg",
        b"",
    ]
    fs.copy("/d", "/copy", recursive=True)
    before = brain.generation()
    fs.mv("/d", "/e", recursive=True)
    fs.rm("/copy/sub", recursive=True)
    assert brain.generation() == before + 2
    assert fs.find("/") == ["/copy/a.txt", "/e/a.txt", "/e/sub/b.bin"]
    assert len(brain.vfs.history("/e/a.txt")) == 2


def test_pyarrow_reads_a_folder_as_a_dataset(fs):
    for part in (1, 2):
        pd.DataFrame({"n": [part]}).to_parquet(f"/set/{part}.parquet", filesystem=fs)
    assert sorted(ds.dataset("/set", filesystem=fs).to_table()["n"].to_pylist()) == [1, 2]


def test_refusals_are_os_errors(brain, fs):
    fs.pipe_file("/d/a", b"a")
    for error, call in [
        (FileNotFoundError, lambda: fs.open("/nope")),
        (FileExistsError, lambda: fs.mkdir("/d")),
        (FileExistsError, lambda: fs.pipe_file("/d/a", b"", mode="create")),
        (IsADirectoryError, lambda: fs.cat_file("/d")),
    ]:
        with pytest.raises(error):
            call()
    with pytest.raises(OSError, match="past") as caught:
        fsspec.filesystem("brainlake", brain=brain, as_of=1).rm("/d/a")
    assert caught.value.errno == errno.EROFS


def test_a_url_is_opened_for_what_is_asked_and_pickles(path):
    fs = fsspec.filesystem("brainlake", brain=str(path), embedder=None)
    with pytest.raises(bl.StoreNotFoundError):
        fs.ls("/")
    assert not path.exists()
    fs.pipe_file("/a", b"text")
    assert pickle.loads(pickle.dumps(fs)).cat_file("/a") == b"text"
    with pytest.raises(bl.BadQueryParameterError, match="no brain"):
        fsspec.filesystem("brainlake")
