"""`verify` reads every stored byte that an answer rests on, and names a file that is wrong."""

import re

import pytest

import brainlake as bl
from locations import tables
from stories import write_story
from support import flipped


@pytest.fixture(params=["brain", "snapshot"])
def subject(request, home, locate):
    with home.open() if request.param == "brain" else locate("disk").open() as brain:
        write_story(brain)
        if request.param == "snapshot":
            home.back_up(brain)
    return home


def verify(location):
    with location.open(read_only=True) as brain:
        return brain.verify()


def names(name):
    return pytest.raises(bl.StoreUnreadableError, match=re.escape(name.rpartition("/")[2]))


def test_a_sound_brain_is_counted(subject):
    used, sizes = tables(subject.open(read_only=True).files()), subject.sizes()
    report = verify(subject)
    assert report.generation == 7
    assert len(used) <= report.files <= len(sizes)
    assert sum(sizes[name] for name in used) <= report.bytes <= sum(sizes.values())


def test_one_flipped_byte_anywhere_in_a_table_is_found(subject):
    for name in tables(subject.open(read_only=True).files()):
        content = subject.read(name)
        for offset in (0, len(content) // 3, len(content) - 20, len(content) - 1):
            subject.write(name, flipped(content, [offset]))
            with names(name):
                verify(subject)
        subject.write(name, content)


@pytest.mark.parametrize("damage", ["missing", "truncated", "extended"])
def test_a_table_of_the_wrong_length_is_found(subject, damage):
    name = min(tables(subject.open(read_only=True).files()))
    content = subject.read(name)
    subject.delete(name)
    if damage != "missing":
        subject.write(name, content[:-1] if damage == "truncated" else content + b"\0")
    with names(name):
        verify(subject)


@pytest.mark.parametrize("folder", ["segments/", "manifest/"])
def test_a_warm_handle_verifies_storage_and_not_its_caches(subject, tmp_path, folder):
    brain = subject.open(read_only=True, cache_dir=tmp_path / "cache" if subject.on_s3 else None)
    assert len(brain.find()) == 50
    brain.verify()
    for name in subject.sizes(folder):
        content = subject.read(name)
        subject.write(name, flipped(content, [len(content) // 2]))
    with pytest.raises(bl.StoreUnreadableError, match=folder):
        brain.verify()


@pytest.mark.parametrize("damage", ["flipped", "missing"])
def test_damage_inside_the_tail_on_s3_is_never_a_shorter_history(s3, damage):
    with s3.open() as brain:
        brain.add()
        before = s3.sizes("log/").keys()
        brain.add()
        (name,) = s3.sizes("log/").keys() - before
        brain.add()
    content = s3.read(name)
    s3.delete(name)
    if damage == "flipped":
        s3.write(name, flipped(content, [len(content) // 2]))
    with names(name):
        s3.open().count()


def test_a_snapshot_that_lacks_any_file_is_never_a_shorter_history(home, locate):
    home.back_up(write_story(locate("disk").open()))
    for name, content in home.contents().items():
        home.delete(name)
        try:
            assert verify(home).generation == 7, name
            assert not tables([name])
        except (bl.StoreUnreadableError, bl.StoreNotFoundError):
            pass
        home.write(name, content)
