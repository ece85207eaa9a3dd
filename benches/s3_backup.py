"""`persist` against a plain parallel copy of the same files."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import median

from pyarrow import fs

import brainlake as bl
from answers import check_equal
from report import Row, megabytes, table
from s3_peers import filesystem
from s3_site import Site
from stores import Stores

_THREADS = 16
_REPEATS = 3
_TARGET = 0.8
_PART = 8 * 2**20


def persist(site: Site, stores: Stores, name: str, newest: int) -> Iterator[str]:
    """Time each route for a workload that is both on disk and under `name` in the bucket."""
    client, rows = filesystem(site.far), []

    def place(medium: str, label: str) -> str:
        return site.url(label) if medium == "S3" else str(stores.folder / label)

    def options(url: str) -> dict[str, str] | None:
        return site.far if _on_s3(url) else None

    def back_up(brain: bl.Brain, url: str) -> bl.PersistReport:
        return brain.persist(url, storage_options=options(url))

    with site.open(name) as remote:
        brains = {"disk": stores.brain, "S3": remote}
        # A snapshot beside each brain has exactly the files that `persist` has to move.
        reports = {
            medium: back_up(brain, place(medium, "files")) for medium, brain in brains.items()
        }
        for source, target in product(("disk", "S3"), repeat=2):
            brain, files = brains[source], place(source, "files")
            ours, theirs = [], []
            for repeat in range(_REPEATS):
                snapshot = place(target, f"snapshot-{source}-{repeat}")
                copy = place(target, f"copy-{source}-{repeat}")
                ours.append(site.sample(back_up, brain, snapshot).seconds)
                theirs.append(site.sample(_copy, client, files, copy).seconds)
            work = f"`persist`, {source} to {target}"
            for url in (snapshot, copy):
                with bl.open(url, storage_options=site.near if _on_s3(url) else None) as result:
                    check_equal(work, result.verify().generation, newest)
            rows.append(Row(work, median(ours), median(theirs), "plain copy", _TARGET))
    yield table(rows, targets=True)
    yield (
        f"The snapshot is {reports['S3'].files} files, {megabytes(reports['S3'].bytes)}. The plain "
        f"copy moves them on {_THREADS} threads with pyarrow, large ones in parallel parts. It "
        "syncs what it writes to disk, and copies on the server within S3. From disk to disk, "
        "`persist` makes hard links."
    )


def _on_s3(url: str) -> bool:
    return url.startswith("s3://")


def _download(client: fs.S3FileSystem, key: str, path: str) -> None:
    with client.open_input_file(key) as remote, open(path, "wb") as local:

        def fetch(offset: int) -> None:
            os.pwrite(local.fileno(), remote.read_at(_PART, offset), offset)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(fetch, range(0, remote.size(), _PART)))


def _copy(client: fs.S3FileSystem, source: str, target: str) -> None:
    reader = client if _on_s3(source) else fs.LocalFileSystem()
    root = source.removeprefix("s3://")

    def copy_file(file: fs.FileInfo) -> None:
        path = target.removeprefix("s3://") + file.path.removeprefix(root)
        if _on_s3(source) and _on_s3(target):
            client.copy_file(file.path, path)
        elif _on_s3(target):
            with client.open_output_stream(path, compression=None) as output:
                output.write(Path(file.path).read_bytes())
        else:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            if _on_s3(source):
                _download(client, file.path, path)
            else:
                shutil.copyfile(file.path, path)
            with open(path, "rb") as written:
                os.fsync(written.fileno())

    listed = reader.get_file_info(fs.FileSelector(root, recursive=True))
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(copy_file, [file for file in listed if file.is_file]))
