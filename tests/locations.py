"""A folder or an S3 prefix behind one interface, so that a test can run on either."""

import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from pyarrow import fs

import brainlake as bl

PRELUDE = """
import itertools, os, random, sys
import brainlake as bl
args = sys.argv[1:]
url, options = {url!r}, {options!r}
brain = bl.open(url, **options)
"""


class Location(ExitStack):
    """Leaving it closes the handles and kills the children that it started.

    Files are read and written with pyarrow, never through the engine or a proxy.
    """

    def __init__(self, url, root, filesystem, options=None):
        super().__init__()
        self.url, self.root, self.filesystem, self.options = url, root, filesystem, options

    @classmethod
    def folder(cls, path):
        return cls(str(path), str(path), fs.LocalFileSystem())

    @classmethod
    def prefix(cls, server, bucket=None):
        root = f"{bucket or server.bucket}/{uuid4().hex}/brain"
        return cls(f"s3://{root}", root, server.filesystem, server.options())

    @property
    def on_s3(self):
        return self.options is not None

    @property
    def key(self):
        """The prefix within its bucket, for selecting a proxy's requests."""
        return self.root.partition("/")[2]

    def using(self, **options):
        """Return the same prefix with some `storage_options` changed."""
        return self.enter_context(
            Location(self.url, self.root, self.filesystem, self.options | options)
        )

    def through(self, proxy):
        return self.using(aws_endpoint=proxy.endpoint)

    def _keywords(self, options):
        """A test that wants a model asks for one."""
        options = {"embedder": None} | options
        return {"storage_options": self.options} | options if self.on_s3 else options

    def open(self, **options):
        return self.enter_context(bl.open(self.url, **self._keywords(options)))

    def spawn(self, script, *args, **options):
        """Run a script in a child process, with `brain` open and its arguments in `args`."""
        prelude = PRELUDE.format(url=self.url, options=self._keywords(options))
        command = [sys.executable, "-c", prelude + textwrap.dedent(script), *map(str, args)]
        child = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(child.kill)
        return child

    def back_up(self, brain):
        return brain.persist(self.url, storage_options=self.options)

    def restore_to(self, target):
        options = self.options or target.options
        return target.enter_context(bl.restore(self.url, target.url, storage_options=options))

    def sizes(self, folder=""):
        """Map each file's relative name to its size."""
        selector = fs.FileSelector(self.root, recursive=True, allow_not_found=True)
        files = [info for info in self.filesystem.get_file_info(selector) if info.is_file]
        sizes = {info.path.removeprefix(f"{self.root}/"): info.size for info in files}
        return {name: sizes[name] for name in sorted(sizes) if name.startswith(folder)}

    def tables(self):
        """Return the names of the stored Parquet files, in use or not."""
        return tables(self.sizes())

    def contents(self):
        return {name: self.read(name) for name in self.sizes()}

    def read(self, name):
        with self.filesystem.open_input_stream(f"{self.root}/{name}", compression=None) as file:
            return file.read()

    def write(self, name, content):
        if not self.on_s3:
            Path(self.root, name).parent.mkdir(parents=True, exist_ok=True)
        with self.filesystem.open_output_stream(f"{self.root}/{name}", compression=None) as file:
            file.write(content)

    def delete(self, name):
        self.filesystem.delete_file(f"{self.root}/{name}")

    def wipe(self):
        self.filesystem.delete_dir(self.root)

    def copy_to(self, target):
        """Copy file by file, as `aws s3 sync` does, and return the target."""
        for name in self.sizes():
            target.write(name, self.read(name))
        return target


def tables(names):
    return {name for name in names if name.startswith(("segments/", "touch/", "edges/", "time/"))}
