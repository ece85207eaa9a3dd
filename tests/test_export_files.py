"""`include_content` carries files, and `import_` joins them to a brain's tree."""

import json
from random import Random

import pytest

import brainlake as bl
from s3_faults import COMMIT, after
from support import day, refused, tally

FORMATS = ["jsonl", "jsonl.gz", "parquet"]
LARGE = Random(0).randbytes(2**20 + 70_000)


def tree(reader):
    """Each path's bytes and metadata, but for the ids of folders."""
    vfs, found = reader.vfs, {}
    for entry in vfs.readdir("/", recursive=True, with_file_types=True):
        entity = reader.get(entry.entity_id)
        metadata = {key: value for key, value in entity.metadata.items() if key != "parent"}
        content = vfs.read_file(entry.path) if entry.type == "file" else None
        found[entry.path] = content, entity.type, entity.data, entity.retention, metadata
    return found


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export"


@pytest.fixture
def source(clock):
    with bl.open("memory://", embedder=None, clock=clock) as brain:
        vfs = brain.vfs
        vfs.write_file("/docs/a.md", "# Hello", mode=0o600, metadata={"due": day(1), "n": 1.0})
        vfs.write_file("/docs/deep/twin.md", "# Hello")
        vfs.write_file("/docs/deep/empty", b"")
        vfs.write_file("/cursor", "7", retention="latest-only")
        vfs.setxattr("/docs/a.md", "colour", "red")
        vfs.symlink("deep/twin.md", "/docs/link")
        vfs.mkdir("/void")
        brain.relate(brain.add(id="ada"), vfs.stat("/docs/a.md").entity_id, "wrote")
        yield brain


@pytest.fixture
def copy(clock):
    with bl.open("memory://", embedder=None, clock=clock) as brain:
        yield brain


@pytest.mark.parametrize(("backend", "format"), [*(("disk", f) for f in FORMATS), ("s3", "jsonl")])
def test_files_come_back_whole_in_one_generation(source, open_brain, file, format):
    source.vfs.write_file("/large.bin", LARGE)
    report = source.export(file, format=format, include_content=True)
    assert (report.entities, report.relations) == (11, 1)
    with open_brain(grace=0) as brain:
        brain.declare_subtype_rule("document")
        brain.declare_field_values("name", ["none of these"])
        assert brain.import_(file, dry_run=True) == brain.import_(file)
        assert brain.generation() == 1
        assert tally(brain.import_(file)) == (0, 0, 0, 12)
        brain.compact()
        brain.cleanup()
        assert sum(name.startswith("blobs/") for name in brain.files()) == 3
    brain = open_brain()
    brain.verify()
    assert brain.health().healthy
    assert tree(brain) == tree(source)
    assert brain.vfs.read_file("/docs/link") == b"# Hello"
    assert brain.neighbors("ada", include_system=True) == [source.vfs.stat("/docs/a.md").entity_id]
    brain.vfs.rename("/docs", "/papers")
    brain.vfs.write_file("/cursor", "8", retention="latest-only")
    assert brain.vfs.readdir("/papers") == ["a.md", "deep", "link"]


def test_a_selector_picks_files_with_their_folders(source, copy, file):
    source.export(file, where={"name": "twin.md"}, include_content=True)
    copy.import_(file)
    assert list(tree(copy)) == ["/docs", "/docs/deep", "/docs/deep/twin.md"]
    with refused(source, bl.ExportRowLimitExceededError):
        source.export(file, where={"name": "twin.md"}, include_content=True, limit=3)
    with refused(source, bl.ProjectionConflictError, "include_content"):
        source.export(file, fields=["path"], include_content=True)
    assert source.export(file).entities == 1


def test_a_view_exports_the_files_of_its_time(source, copy, file):
    then, before = source.generation(), tree(source)
    source.vfs.write_file("/docs/a.md", "changed")
    source.vfs.rmdir("/docs/deep", recursive=True)
    source.as_of(then).export(file, include_content=True, include_system=True)
    copy.import_(file)
    del before["/cursor"]  # Working state has no past.
    assert tree(copy) == before


def test_files_join_a_tree_by_their_paths(source, copy, clock, file):
    source.export(file, include_content=True)
    clock.advance(days=1)
    copy.vfs.write_file("/docs/a.md", "mine")
    copy.vfs.write_file("/docs/own.md", "kept")
    own = copy.vfs.stat("/docs/a.md").entity_id
    with refused(copy, bl.EntityExistsError, "/docs/a.md"):
        copy.import_(file)
    assert copy.import_(file, if_exists="skip").skipped == 3, "the file, its folder and the root"
    assert copy.vfs.read_file("/docs/a.md") == b"mine"
    assert copy.import_(file, if_exists="replace").updated == 3
    assert copy.neighbors("ada", include_system=True) == [own]
    assert len(copy.vfs.history("/docs/a.md")) == 2
    assert copy.vfs.read_file("/docs/own.md") == b"kept"
    copy.vfs.unlink("/docs/own.md")
    assert tree(copy) == tree(source)


def test_folders_that_both_have_are_no_conflict(source, copy, clock, file):
    source.export(file, include_content=True)
    clock.advance(days=1)
    copy.vfs.mkdir("/docs", mode=0o700)
    copy.import_(file)
    assert copy.vfs.stat("/docs").mode == 0o700
    assert copy.vfs.readdir("/docs") == ["a.md", "deep", "link"]


def test_what_was_moved_or_removed_since_is_put_back(source, file):
    before = tree(source)
    source.export(file, include_content=True)
    source.vfs.rename("/docs/deep", "/moved")
    source.vfs.unlink("/docs/a.md")
    source.import_(file)
    after = tree(source)
    assert {path: after.pop(path) for path in before} == before
    assert list(after) == ["/moved", "/moved/empty", "/moved/twin.md"]
    assert len(source.neighbors("ada", include_system=True)) == 1


def test_a_folder_never_takes_the_place_of_a_file(source, copy, file):
    source.export(file, include_content=True)
    copy.vfs.write_file("/docs", "a file")
    with refused(copy, bl.VFSError, "/docs") as caught:
        copy.import_(file, if_exists="replace")
    assert caught.value.code == "EEXIST"


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_files_without_contents_are_listed_and_not_imported(source, copy, file, format):
    report = source.export(file, format=format, include_system=True)
    assert (report.entities, report.relations) == (10, 9)
    assert b"system.blob" not in file.read_bytes()
    assert copy.import_(file) == bl.LoadReport(1, 0, 0, 0, generation=1, skipped=18)
    assert tree(copy) == {}
    assert source.import_(file).unchanged == 2


def test_damaged_or_edited_files_are_refused(source, copy, file):
    source.export(file, include_content=True)
    whole = [json.loads(line) for line in file.read_text().splitlines()]
    at = {line.get("metadata", {}).get("path"): n for n, line in enumerate(whole)}

    def edited(number, **change):
        line = whole[number] | change
        if "metadata" in change:
            line["metadata"] = whole[number]["metadata"] | change["metadata"]
        return [*whole[:number], line, *whole[number + 1 :]]

    for lines in (
        whole[:-1],
        edited(len(whole) - 1, bytes="AAAA"),
        edited(len(whole) - 1, bytes="!"),
        edited(0, content=False),
        edited(at["/docs/a.md"], metadata={"path": "/docs/../a.md"}),
        edited(at["/docs/a.md"], metadata={"path": "/nowhere/a.md"}),
        edited(at["/docs/a.md"], metadata={"path": "/cursor/a.md"}),
        edited(at["/docs/a.md"], metadata={"path": "/cursor"}),
        edited(at["/docs/a.md"], metadata={"vfsType": "pipe"}),
        edited(at["/docs/a.md"], id="mine"),
        edited(at["/docs/a.md"], visibility="public"),
        edited(at["/docs/link"], metadata={"symlinkTarget": ""}),
        edited(at["/"], metadata={"path": "/root"}),
    ):
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        with refused(copy, bl.ValidationRefusedError, str(file)):
            copy.import_(file)

    lies = edited(at["/docs/a.md"], metadata={"size": 999, "name": "b", "parent": "ada"})
    file.write_text("".join(json.dumps(line) + "\n" for line in lies))
    copy.import_(file)
    assert tree(copy) == tree(source)


def test_an_import_on_s3_that_loses_a_race_stores_contents_once(source, s3, watched, proxy, file):
    source.export(file, include_content=True)
    brain, rival = watched.open(), s3.open()
    brain.load([{"n": 1}])
    proxy.inject(after(lambda: rival.vfs.mkdir("/docs")), "PUT", COMMIT, times=1)
    with proxy.recording() as traffic:
        brain.import_(file)
    assert len(traffic.only("PUT", "blobs/")) == 2
    assert rival.vfs.read_file("/docs/deep/twin.md") == b"# Hello"
