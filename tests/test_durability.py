"""Concurrent writers, killed writers and damaged files."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import brainlake as bl
from support import WAIT, flipped, found, ids, in_threads


@pytest.fixture
def unclosed_log(home, path):
    """Return the log file of a writer that made 20 commits and died without closing."""
    script = """
        for n in range(20):
            brain.add(id=f"e{n:02}", metadata={"noise": random.Random(n).randbytes(2000).hex()})
        os._exit(0)
    """
    assert home.spawn(script).wait(WAIT) == 0
    return largest(path / "log")


@pytest.fixture
def checkpointed(path):
    """Write and close a brain whose rows are in a segment, and return what it holds."""
    with bl.open(path) as brain:
        brain.add_many([{"id": f"e{n}", "metadata": {"n": n, "s": f"v{n}"}} for n in range(500)])
        brain.checkpoint()
    return read_everything(path)


def largest(folder):
    return max((f for f in folder.rglob("*") if f.is_file()), key=lambda f: f.stat().st_size)


def flip(file, offsets):
    file.write_bytes(flipped(file.read_bytes(), offsets))


def written_length(log):
    """Return where the records end and the zeros that were filled in ahead begin."""
    return len(log.read_bytes().rstrip(b"\0"))


def read_everything(path):
    with bl.open(path) as brain:
        return {entity.id: entity.to_dict() for entity in brain.find()}


@pytest.mark.parametrize("handles", [1, 4])
def test_threads_get_a_generation_for_each_write(open_brain, handles):
    brains = [open_brain() for _ in range(handles)]

    def write(thread):
        brain = brains[thread % handles]
        return [
            brain.transact([{"op": "add", "id": f"{thread}-{n}"}]).generation for n in range(50)
        ]

    generations = [generation for each in in_threads(write) for generation in each]
    assert sorted(generations) == list(range(1, 201))
    assert [brain.count() for brain in brains] == [200] * handles


def test_readers_never_see_half_a_transaction_during_upkeep(brain):
    brain.add_many([{"id": name, "metadata": {"n": 0}} for name in "ab"])

    def transfer():
        for n in range(1, 101):
            brain.update_many(
                [{"id": "a", "metadata": {"n": n}}, {"id": "b", "metadata": {"n": -n}}]
            )

    def upkeep():
        for _ in range(10):
            brain.checkpoint()
            brain.compact()

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(transfer), pool.submit(upkeep)]
        while not all(job.done() for job in jobs):
            one, other = brain.find()
            assert one.metadata["n"] == -other.metadata["n"]
        for job in jobs:
            job.result()
    assert [version.entity.metadata["n"] for version in brain.history("a")] == list(range(101))


def test_overlapping_loads_merge(brain):
    in_threads(lambda t: brain.load([{"id": n, f"f{t}": t} for n in range(200)], id="id"))
    assert brain.generation() == 4
    assert brain.count() == brain.count(where={f"f{t}": t for t in range(4)}) == 200


def test_processes_lose_no_increment(home, brain):
    brain.add(id="counter", metadata={"n": 0})
    script = """
        done = 0
        while done < 25:
            seen = brain.get("counter")
            try:
                brain.update("counter", metadata={"n": seen.metadata["n"] + 1}, if_rev=seen.rev)
            except bl.RevisionConflictError:
                continue
            done += 1
            if done % 10 == 0:
                brain.compact()
        brain.close()
    """
    children = [home.spawn(script) for _ in range(4)]
    assert [child.wait(WAIT) for child in children] == [0] * 4
    assert [v.entity.metadata["n"] for v in brain.history("counter")] == list(range(101))


def test_processes_racing_to_create_a_brain_share_one_entity_and_edge(home):
    script = """
        brain.add(id="k", metadata={args[0]: True}, if_exists="merge")
        print(brain.relate("k", "k"))
        brain.close()
    """
    children = [home.spawn(script, name) for name in "wxyz"]
    edges = {child.communicate(timeout=WAIT)[0].strip() for child in children}
    assert [child.returncode for child in children] == [0] * 4
    with home.open() as brain:
        assert brain.get("k").metadata == dict.fromkeys("wxyz", True)
        assert ids(brain.related()) == list(edges)
        assert brain.generation() == 5


@pytest.mark.parametrize(
    ("backend", "durability"), [("disk", "commit"), ("disk", "window"), ("s3", "commit")]
)
def test_a_killed_writer_loses_no_acknowledged_commit(home, durability):
    script = """
        for n in itertools.count(brain.generation() + 1):
            brain.add_many([{"id": f"{n}{half}", "metadata": {"n": n}} for half in "ab"])
            print(n, flush=True)
            if n % 7 == 0:
                brain.checkpoint()
            if n % 20 == 0:
                brain.compact()
    """
    # Most kills follow a multiple of 7 or 20, so that they land in a checkpoint or a compaction.
    for target in (3, 14, 40, 63, 100):
        child = home.spawn(script, durability=durability)
        acknowledged = 0
        while acknowledged < target:
            acknowledged = int(child.stdout.readline())
        child.kill()
        acknowledged = max([acknowledged, *map(int, child.stdout.read().split())])
        child.wait(WAIT)
        with home.open() as brain, brain.now() as view:
            newest = view.generation
            assert newest in (acknowledged, acknowledged + 1)
            assert found(view) == sorted(f"{n + 1}{half}" for n in range(newest) for half in "ab")


@pytest.mark.parametrize("backend", ["disk"])
def test_window_writes_are_visible_to_another_handle_after_flush(open_brain):
    writer = open_brain(durability="window")
    for _ in range(100):
        writer.add()
    assert writer.count() == 100
    writer.flush()
    assert open_brain(read_only=True).count() == 100


@pytest.mark.usefixtures("checkpointed")
@pytest.mark.parametrize("folder", ["segments", "manifest"])
@pytest.mark.parametrize("damage", ["flipped", "truncated"])
def test_a_damaged_file_is_named(path, folder, damage):
    files = [file for file in (path / folder).rglob("*") if file.is_file()]
    for file in files:
        size = file.stat().st_size
        if damage == "flipped":
            flip(file, range(size // 8, size, 50))
        else:
            file.write_bytes(file.read_bytes()[: size // 2])
    with pytest.raises(bl.StoreUnreadableError) as caught:
        read_everything(path)
    assert any(file.name in str(caught.value) for file in files)


@pytest.mark.usefixtures("checkpointed")
def test_a_missing_segment_is_named(path):
    segment = largest(path / "segments")
    segment.unlink()
    with pytest.raises(bl.StoreUnreadableError) as caught:
        read_everything(path)
    assert segment.name in str(caught.value)


def test_no_flipped_byte_of_a_segment_changes_an_answer(path, checkpointed):
    segment = largest(path / "segments")
    size = segment.stat().st_size
    messages = []
    for offset in range(0, size, size // 25):
        flip(segment, [offset])
        try:
            assert read_everything(path) == checkpointed, offset
        except bl.StoreUnreadableError as error:
            messages.append(str(error))
        flip(segment, [offset])
    assert messages
    assert all(segment.name in message for message in messages)


def test_damage_in_the_middle_of_the_log_is_named_and_left_alone(path, unclosed_log):
    middle = written_length(unclosed_log) // 2
    flip(unclosed_log, range(middle, middle + 16))
    damaged = unclosed_log.read_bytes()
    with pytest.raises(bl.StoreUnreadableError) as caught:
        read_everything(path)
    assert unclosed_log.name in str(caught.value)
    assert unclosed_log.read_bytes() == damaged


def test_a_log_file_that_was_cut_short_is_damage(path, unclosed_log):
    unclosed_log.write_bytes(unclosed_log.read_bytes()[: written_length(unclosed_log) // 2])
    with pytest.raises(bl.StoreUnreadableError, match=unclosed_log.name):
        bl.open(path)


def test_a_torn_tail_is_dropped_and_written_over(path, unclosed_log):
    content = unclosed_log.read_bytes()
    kept = content[: written_length(unclosed_log) - 500]
    unclosed_log.write_bytes(kept.ljust(len(content), b"\0"))
    with bl.open(path) as brain:
        assert brain.generation() == 19
        brain.add(id="next")
    assert sorted(read_everything(path)) == [*(f"e{n:02}" for n in range(19)), "next"]
