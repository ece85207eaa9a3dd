"""The file system's tree, its refusals, and its rows among the entities."""

import io
import pickle
import random
from datetime import timedelta
from pathlib import PurePosixPath

import pytest

import brainlake as bl
from support import START, WAIT, day, ids, in_threads, refused, second


def tree(reader):
    """Map each path to a file's bytes, a link's target or None, and check the rows against it."""
    vfs = reader.vfs
    entries = vfs.readdir("/", with_file_types=True, with_metadata=True, recursive=True)
    rows = reader.find(where={"system.visibility": "system"}, include_system=True)
    assert sorted(one.entity_id for one in entries) == sorted(set(ids(rows)) - {bl.VFS_ROOT})
    links = reader.related(where={"system.visibility": "system"}, include_system=True)
    assert sorted((link.from_id, link.to_id) for link in links) == sorted(
        (one.metadata["parent"], one.entity_id) for one in entries
    )
    assert all(vfs.lstat(one.path).entity_id == one.entity_id for one in entries)
    read = {"file": vfs.read_file, "symlink": vfs.readlink, "directory": lambda _: None}
    return {one.path: read[one.type](one.path) for one in entries}


@pytest.fixture
def vfs(brain):
    brain.vfs.write_file("/d/f", "one")
    brain.vfs.mkdir("/empty")
    brain.vfs.symlink("loop", "/loop")
    return brain.vfs


def test_a_new_brain_has_an_empty_root_and_no_generation(brain):
    assert brain.vfs.readdir("/") == []
    assert brain.vfs.stat("/").entity_id == bl.VFS_ROOT == "00000000-0000-0000-0000-000000000000"
    assert len(brain.vfs.search("anything")) == 0
    assert brain.generation() == 0


def test_a_tree_reads_the_same_wherever_its_rows_lie(place):
    brain = place(
        lambda b: b.vfs.write_file("/a/b/one.txt", "één"),
        lambda b: b.vfs.write_file("a//./x/../empty", b""),
        lambda b: b.vfs.append_file(PurePosixPath("/a/b/one.txt"), b"\x00\xff"),
        lambda b: b.vfs.symlink("b/one.txt", "/a/link"),
        lambda b: b.vfs.copy("/a", "/c"),
        lambda b: b.vfs.rename("/a/b", "/b"),
        lambda b: b.vfs.unlink("/a/empty"),
    )
    whole = "één".encode() + b"\x00\xff"
    assert brain.generation() == 7
    assert tree(brain) == {
        "/a": None,
        "/a/link": "b/one.txt",
        "/b": None,
        "/b/one.txt": whole,
        "/c": None,
        "/c/b": None,
        "/c/b/one.txt": whole,
        "/c/empty": b"",
        "/c/link": "b/one.txt",
    }
    assert (brain.vfs.read_file("/c/link"), brain.vfs.exists("/a/link")) == (whole, False)
    assert tree(brain.as_of(1)) == {"/a": None, "/a/b": None, "/a/b/one.txt": "één".encode()}
    assert brain.vfs.read_file("/a/b/one.txt", as_of=second(2), encoding="utf-8") == "één"


def test_stat_describes_a_file(path, brain, clock):
    brain.vfs.write_file("/p/a.json", "{}", mode=0o600)
    clock.advance(seconds=1)
    brain.vfs.write_file("/p/a.json", "[1]")
    clock.advance(seconds=1)
    brain.vfs.chown("/p/a.json", 7, -1)
    stat = brain.vfs.stat("/p/a.json")
    assert (stat.size, stat.mode, stat.uid, stat.gid) == (3, 0o600, 7, 0)
    assert (stat.birthtime, stat.mtime, stat.ctime) == (START, second(1), second(2))
    assert (stat.is_file(), stat.is_directory(), stat.is_symbolic_link()) == (True, False, False)
    assert stat.to_dict()["mimeType"] == stat.mime_type == "application/json"
    brain.vfs.chmod("/p", 0o700)
    brain.vfs.utimes("/p", day(1), day(2))
    folder = brain.vfs.stat("/p")
    assert (folder.type, folder.mode, folder.atime, folder.mtime) == (
        "directory",
        0o700,
        day(1),
        day(2),
    )


def test_a_listing_has_each_entrys_own_metadata(path, brain, clock):
    vfs = brain.vfs
    vfs.mkdir("/top/sub", recursive=True, metadata={"team": "red"})
    for name, content in [("z", "1"), ("sub/a", "333"), ("m", "22")]:
        clock.advance(seconds=1)
        vfs.write_file(f"/top/{name}", content, metadata={"n": len(content)})
    vfs.write_file("/top/z", "1", metadata={"seen": day(1)})
    entries = vfs.readdir("/top", with_file_types=True, with_metadata=True, recursive=True)
    assert [one.name for one in entries] == ["m", "sub", "a", "z"]
    assert [one.metadata for one in entries] == [
        brain.get(one.entity_id).metadata for one in entries
    ]
    assert (entries[1].metadata["team"], entries[3].metadata["n"]) == ("red", 1)
    plain = vfs.readdir("/top", with_file_types=True)[0]
    assert plain.metadata is None
    assert plain.to_dict() == {
        "name": "m",
        "path": "/top/m",
        "type": "file",
        "entityId": plain.entity_id,
    }
    assert vfs.readdir("/top", recursive=True, type="file", sort="size") == ["z", "m", "sub/a"]
    assert vfs.readdir("/top", sort="created", order="desc", offset=1, limit=1) == ["z"]
    assert vfs.readdir("/top", sort="modified") == ["sub", "m", "z"]


REFUSALS = [
    ("ENOENT", lambda v: v.read_file("/nope")),
    ("ENOENT", lambda v: v.read_file("/d/f", as_of=0)),
    ("ENOENT", lambda v: v.mkdir("/x/y")),
    ("ENOENT", lambda v: v.unlink("/d/g")),
    ("ENOENT", lambda v: v.rename("/d/f", "/x/y")),
    ("ENOENT", lambda v: v.history("/never")),
    ("EEXIST", lambda v: v.mkdir("/d")),
    ("EEXIST", lambda v: v.mkdir("/d/f", recursive=True)),
    ("EEXIST", lambda v: v.rename("/d", "/empty")),
    ("EEXIST", lambda v: v.copy("/empty", "/d")),
    ("EEXIST", lambda v: v.symlink("/d", "/loop")),
    ("EEXIST", lambda v: v.write_file("/d/f", "x", exclusive=True)),
    ("EEXIST", lambda v: v.open("/d/f", "x")),
    ("EISDIR", lambda v: v.read_file("/d")),
    ("EISDIR", lambda v: v.write_file("/", "x")),
    ("EISDIR", lambda v: v.unlink("/d")),
    ("EISDIR", lambda v: v.history("/d")),
    ("EISDIR", lambda v: v.rename("/d/f", "/empty", overwrite=True)),
    ("ENOTDIR", lambda v: v.readdir("/d/f")),
    ("ENOTDIR", lambda v: v.write_file("/d/f/g", "x")),
    ("ENOTDIR", lambda v: v.rmdir("/d/f")),
    ("ENOTDIR", lambda v: v.copy("/empty", "/d/f", overwrite=True)),
    ("ENOTEMPTY", lambda v: v.rmdir("/d")),
    ("ENOTEMPTY", lambda v: v.rename("/empty", "/d", overwrite=True)),
    ("EACCES", lambda v: v.rmdir("/", recursive=True)),
    ("EACCES", lambda v: v.rename("/", "/x")),
    ("EINVAL", lambda v: v.readdir("/", with_metadata=True)),
    ("EINVAL", lambda v: v.rename("/d", "/d/inner")),
    ("EINVAL", lambda v: v.copy("/", "/d/inner")),
    ("EINVAL", lambda v: v.copy("/d/f", "/d/f", overwrite=True)),
    ("EINVAL", lambda v: v.readlink("/d/f")),
    ("EINVAL", lambda v: v.stat("")),
    ("EINVAL", lambda v: v.write_file("/a\0b", "x")),
    ("EINVAL", lambda v: v.chmod("/d", -1)),
    ("EINVAL", lambda v: v.write_file("/new", "x", metadata={"size": 1})),
    ("EINVAL", lambda v: v.mkdir("/new", metadata={"system.type": "x"})),
    ("EINVAL", lambda v: v.set_metadata("/d", {"attributes": {}})),
    ("EINVAL", lambda v: v.set_metadata("/d", unset=["path"])),
    ("ELOOP", lambda v: v.realpath("/loop")),
    ("ENAMETOOLONG", lambda v: v.write_file("/" + "n" * 256, "x")),
    ("ENOSPC", lambda v: v.write_file("/new", bytes(10**9 + 1))),
]


def test_a_refusal_has_its_posix_code_and_writes_nothing(path, home, brain, vfs):
    blobs = home.sizes("blobs/")
    for number, (code, call) in enumerate(REFUSALS):
        with refused(brain, bl.VFSError) as caught:
            call(vfs)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (number, error.code) == (number, code)
        assert error.syscall
        assert isinstance(error.path, str)
    assert home.sizes("blobs/") == blobs


def test_an_argument_of_the_wrong_kind_is_refused(path, brain, vfs):
    for call in [
        lambda: vfs.write_file("/new", 7),
        lambda: vfs.write_file("/new", {"a": 1}),
        lambda: vfs.write_file("/new", [b"fine", None]),
        lambda: vfs.write_file("/new", b"x", encoding="utf-8"),
        lambda: vfs.write_file("/new", "x", encoding="nope"),
        lambda: vfs.write_file("/new", "x", retention="forever"),
        lambda: vfs.append_file("/d/f", "x", encoding="utf-16"),
        lambda: vfs.write_file(None, "x"),
        lambda: vfs.read_file("/d/f", offset=-1),
        lambda: vfs.read_file("/d/f", encoding="utf-16"),
        lambda: vfs.open("/d/f", "r+"),
        lambda: vfs.open("/d/f", "wb", as_of=1),
        lambda: vfs.history("/d/f", limit=-1),
        lambda: vfs.history([], since=99),
    ]:
        with refused(brain, bl.BadQueryParameterError):
            call()


def test_views_and_read_only_brains_do_not_write(path, home, brain, vfs):
    assert not hasattr(brain.now().vfs, "write_file")
    for reader in (brain.now(), home.open(read_only=True)):
        with refused(brain, bl.ReadOnlyError):
            reader.vfs.open("/new", "wb")
    with refused(brain, bl.ReadOnlyError):
        home.open(read_only=True).vfs.mkdir("/new")


def test_what_changes_nothing_makes_no_generation(path, brain, vfs):
    before = brain.generation()
    vfs.mkdir("/d", recursive=True)
    vfs.rename("/d/f", "/d/f")
    vfs.removexattr("/d", "absent")
    assert brain.generation() == before


def test_links_are_followed_on_the_way_and_at_the_end(path, brain, vfs):
    vfs.symlink("../d", "/empty/up")
    vfs.symlink("/empty/up/new", "/dangling")
    assert (vfs.exists("/dangling"), vfs.exists("/loop"), vfs.exists("/d/f/g")) == (False,) * 3
    vfs.write_file("/dangling", "two")
    assert (vfs.realpath("/dangling"), vfs.readdir("/empty/up")) == ("/d/new", ["f", "new"])
    assert (vfs.lstat("/dangling").type, vfs.stat("/dangling").type) == ("symlink", "file")
    vfs.rmdir("/empty", recursive=True)
    vfs.unlink("/dangling")
    assert tree(brain) == {"/d": None, "/d/f": b"one", "/d/new": b"two", "/loop": "loop"}


def test_attributes_and_metadata_outlast_writes_and_moves(path, brain, vfs):
    vfs.setxattr("/d/f", "user.tags", ["a", 1])
    vfs.setxattr("/d/f", "gone", True)
    vfs.set_metadata("/d/f", {"keep": 1, "drop": 2})
    vfs.removexattr("/d/f", "gone")
    vfs.set_metadata("/d/f", unset=["drop"])
    vfs.write_file("/d/f", "two")
    vfs.move("/d/f", "/g")
    assert (vfs.listxattr("/g"), vfs.getxattr("/g", "gone")) == (["user.tags"], None)
    metadata = vfs.get_metadata("/g")
    assert (
        metadata["attributes"]
        == {"user.tags": vfs.getxattr("/g", "user.tags")}
        == {"user.tags": ["a", 1]}
    )
    assert (metadata["keep"], "drop" in metadata) == (1, False)


def test_overwriting_replaces_a_file_and_merges_folders(path, brain, vfs):
    vfs.write_file("/e/f", "two")
    vfs.write_file("/e/g", "three")
    vfs.copy("/e", "/d", overwrite=True)
    assert [version.size for version in vfs.history("/d/f")] == [3, 3]
    moved = vfs.stat("/e/g").entity_id
    vfs.rename("/e/g", "/e/f", overwrite=True)
    vfs.rename("/e", "/empty", overwrite=True)
    assert vfs.stat("/empty/f").entity_id == moved
    files = {path: content for path, content in tree(brain).items() if type(content) is bytes}
    assert files == {"/d/f": b"two", "/d/g": b"three", "/empty/f": b"three"}


@pytest.mark.parametrize("doublings", [2, 7], ids=["in the log", "in layers"])
def test_a_folder_of_any_size_moves_in_one_generation(path, open_brain, brain, doublings):
    vfs = brain.vfs
    for number in range(65):
        vfs.write_file(f"/big/{number}", b"")
    for number in range(doublings):
        vfs.copy("/big", "/twin")
        vfs.rename("/twin", f"/big/twin-{number}")
    names, before = vfs.readdir("/big", recursive=True), brain.generation()
    assert len(names) == 66 * 2**doublings - 1
    vfs.rename("/big", "/moved")
    touched = brain.changed_between(before, before + 1)
    assert (len(touched.entities), len(touched.relations)) == (len(names) + 1, 2)
    other = open_brain()
    assert other.generation() == before + 1
    assert other.vfs.readdir("/moved", recursive=True) == names
    assert other.as_of(before).vfs.stat(f"/big/{names[-1]}").path == f"/big/{names[-1]}"
    vfs.rmdir("/moved", recursive=True)
    assert (brain.generation(), brain.counts.entities(include_system=True)) == (before + 2, 1)
    assert brain.counts.relationships(include_system=True) == 0


def test_file_objects_stream_and_commit_on_closing(path, brain, vfs):
    with vfs.open("/t.txt", "w", encoding="utf-16", metadata={"n": 1}) as file:
        file.writelines(["a\n", "b\n"])
        assert not vfs.exists("/t.txt")
    with vfs.open("/t.txt", "r", encoding="utf-16") as file:
        vfs.unlink("/t.txt")
        assert list(file) == ["a\n", "b\n"]
    for mode, piece in [("w", "lost"), ("ab", b"lost")]:
        with pytest.raises(KeyError), vfs.open("/d/f", mode) as file:
            file.write(piece)
            raise KeyError
    with vfs.open("/d/f", "ab") as file:
        file.write(memoryview(b"-two"))
    with vfs.open("/d/f") as file:
        assert (file.seek(-3, io.SEEK_END), file.read(2), file.read()) == (4, b"tw", b"o")
    for data in (io.BytesIO(b"ab"), io.StringIO("ab"), iter(["a", b"b"]), bytearray(b"ab")):
        vfs.write_file("/any", data)
        assert vfs.read_file("/any") == b"ab"
        vfs.unlink("/any")


def test_rows_are_system_entities_under_the_root(path, brain):
    brain.vfs.write_file("/docs/a.md", "text")
    brain.vfs.write_file("/docs/b.png", b"\x89PNG")
    brain.vfs.write_file("/docs/c", b"\0")
    assert (brain.count(), brain.counts.relationships(), len(brain.find())) == (0, 0, 0)
    rows = {row.metadata["path"]: row for row in brain.find(include_system=True)}
    assert {path: row.type for path, row in rows.items()} == {
        "/": "collection",
        "/docs": "collection",
        "/docs/a.md": "document",
        "/docs/b.png": "media",
        "/docs/c": "file",
    }
    assert rows["/"].id == bl.VFS_ROOT
    assert brain.neighbors(bl.VFS_ROOT, verb_type="contains", include_system=True) == [
        rows["/docs"].id
    ]


def test_ordinary_doors_cannot_change_the_tree(path, brain, vfs):
    file, folder = vfs.stat("/d/f").entity_id, vfs.stat("/empty").entity_id
    link = brain.related(to_id=file, include_system=True)[0].id
    mine = brain.relate(folder, file, "mentions")
    brain.relate(folder, brain.add(id="mine"), "contains")
    pair = [{"a": vfs.stat("/d").entity_id, "b": file}]
    for call in [
        lambda: brain.update(file, metadata={"path": "/x"}),
        lambda: brain.add(id=file, if_exists="merge", visibility="public"),
        lambda: brain.remove(bl.VFS_ROOT),
        lambda: brain.unrelate(link),
        lambda: brain.update_relation(link, type="other"),
        lambda: brain.relate(folder, file, "contains"),
        lambda: brain.update_relation(mine, type="contains"),
        lambda: brain.now().with_([{"op": "remove", "id": file}]),
        lambda: brain.load([{"id": file, "size": 9}], id="id", type="document"),
        lambda: brain.load([{"id": file, "gone": True}], id="id", removed="gone", type="document"),
        lambda: brain.load_relations(pair, from_id="a", to_id="b", type="contains"),
    ]:
        with refused(brain, bl.ValidationRefusedError, "file"):
            call()
    brain.load([{"id": "doc"}], id="id", type="document", snapshot=True)
    assert tree(brain) == {"/d": None, "/d/f": b"one", "/empty": None, "/loop": "loop"}
    vfs.rmdir("/empty")
    assert (brain.counts.relationships(), brain.get("mine").id) == (0, "mine")


def test_an_import_cannot_pass_its_rows_off_as_files(path, tmp_path, brain, vfs):
    file, folder = vfs.stat("/d/f").entity_id, vfs.stat("/empty").entity_id
    brain.add_many([{"id": "first"}, {"id": "second"}])
    brain.relate("first", "second", "contains")
    brain.export(out := tmp_path / "rows.jsonl")
    lines = out.read_text()
    [relation] = [line for line in lines.splitlines() if '"contains"' in line]
    for text in (
        lines.replace('"first"', f'"{file}"'),
        lines.replace(relation, relation.replace("first", folder).replace("second", file)),
    ):
        out.write_text(text)
        with refused(brain, bl.ValidationRefusedError, "file system"):
            brain.import_(out, if_exists="replace")


def test_write_rules_do_not_bind_files(path, brain, vfs):
    vfs.write_file("/d/f", "two")
    brain.declare_subtype_rule("document")
    brain.declare_field_values("name", ["allowed"])
    vfs.write_file("/other", "text")
    brain.revert(1)
    assert tree(brain) == {"/d": None, "/d/f": b"one"}


def test_the_roots_id_cannot_be_taken_first(path, brain):
    with refused(brain, bl.ValidationRefusedError):
        brain.add(id=bl.VFS_ROOT)


def test_search_finds_files_by_words_and_by_meaning(path, open_brain):
    asked = []

    def letters(texts):
        asked.extend(texts)
        return [[text.count(letter) + 0.1 for letter in "abc"] for text in texts]

    brain = open_brain(embedder=letters)
    vfs = brain.vfs
    brain.add("aaa")
    for name, text in {"/x/a": "aaa", "/x/b": "bbb", "/x0/a": "aab aaa"}.items():
        vfs.write_file(name, text, metadata={"kind": name[-1]})
    vfs.write_file("/binary", b"aaa\0")
    vfs.write_file("/beat", "aaaa", retention="latest-only")
    vfs.write_file("/plain", "ccc", embed=False)
    vfs.write_file("/long", "." + "é" * 5000)
    vfs.append_file("/long", "more")
    vfs.copy("/x/b", "/copy")
    assert asked == ["aaa", "aaa", "bbb", "aab aaa", "." + "é" * 4095]

    def paths(hits):
        return [hit.metadata["path"] for hit in hits]

    assert paths(vfs.search("a", mode="semantic", limit=2)) == ["/x/a", "/x0/a"]
    assert paths(vfs.search("aaa", mode="text", path="/x")) == ["/x/a"]
    assert paths(vfs.search("ccc", mode="text")) == ["/plain"]
    assert paths(vfs.search("aaa", path="/x", where={"kind": "b"})) == ["/x/b"]
    assert paths(vfs.find_similar("/x/b", limit=1)) == ["/copy"]


APPENDS = """
won = 0
for number in range(8):
    brain.vfs.append_file("/logs/all", f"{args[0]}.{number} ")
    try:
        brain.vfs.write_file(f"/locks/{number}", args[0], exclusive=True)
        won += 1
    except bl.VFSError as error:
        assert error.code == "EEXIST"
print(won)
"""


def test_racing_processes_lose_no_append_and_share_no_name(home, brain):
    children = [home.spawn(APPENDS, name) for name in "abc"]
    assert sum(int(child.communicate(timeout=WAIT)[0]) for child in children) == 8
    expected = [f"{name}.{number}" for name in "abc" for number in range(8)]
    assert sorted(tree(brain)["/logs/all"].decode().split()) == expected


def test_racing_moves_make_no_cycle(path, open_brain, brain):
    def move(number):
        inner, outer = ("a", "b") if number else ("b", "a")
        try:
            return handles[number].vfs.rename(f"/{inner}", f"/{outer}/{inner}")
        except bl.VFSError as error:
            return error.code

    handles = [open_brain(), open_brain()]
    for _ in range(5):
        brain.vfs.mkdir("/a")
        brain.vfs.mkdir("/b")
        assert set(in_threads(move, 2)) == {None, "ENOENT"}
        assert len(tree(brain)) == 2
        brain.vfs.rmdir(brain.vfs.readdir("/")[0], recursive=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_story_matches_a_model_through_reverts_and_a_rewrite(path, brain, clock, seed):
    rng, vfs, states, model = random.Random(seed), brain.vfs, {}, {}

    def within(top):
        return [path for path in model if f"{path}/".startswith(f"{top}/")]

    while len(states) < 45:
        clock.advance(seconds=1)
        path, to = ("/" + "/".join(rng.choices("ab", k=rng.randint(1, 3))) for _ in "12")
        action = rng.choice(["write", "write", "remove", "rename", "rename", "copy", "revert"])
        try:
            if action == "write":
                vfs.write_file(path, content := b"%d" % rng.randrange(4))
                model |= {path[:end]: None for end in range(2, len(path), 2)} | {path: content}
            elif action == "remove":
                vfs.rmdir(path, recursive=True) if model.get(path) is None else vfs.unlink(path)
                model = {other: model[other] for other in model.keys() - within(path)}
            elif action == "revert" and states:
                brain.revert(instant := rng.choice(list(states)))
                model = dict(states[instant])
            elif action != "revert":
                getattr(vfs, action)(path, to, overwrite=True)
                take = model.pop if action == "rename" else model.get
                model |= {to + other[len(path) :]: take(other) for other in within(path)}
        except bl.VFSError:
            continue
        states[clock.now] = dict(model)
        if rng.random() < 0.1:
            brain.checkpoint()
    early = list(states)[3] - timedelta(milliseconds=1)
    brain.load([{"id": "late", "at": early}], id="id", time="at", late="rewrite")
    brain.compact()
    for instant, state in states.items():
        assert tree(brain.as_of(instant)) == state
    assert brain.counts.relationships(include_system=True) == len(model)
    for path in {path for state in states.values() for path in state if state[path]}:
        last = [state[path] for state in states.values() if state.get(path)][-1]
        if model.get(path, b"") is not None:
            newest = vfs.history(path)[-1]
            assert vfs.read_file(newest.path, as_of=newest.generation) == last
