"""Many processes at once give one serial history, and each of them finishes."""

import json
from select import select

from support import WAIT

WRITERS, WRITES, LOADERS, LOADS, ROWS = 8, 15, 2, 3, 500

# Each child says when it is ready, and waits for the others, so that all of them overlap.
TOGETHER = """
    import json, time
    print("ready", flush=True)
    while brain.get("go") is None:
        time.sleep(0.05)
"""
WRITER = """
    generations = []
    for n in range(int(args[1])):
        ops = [{"op": "update", "id": name, "metadata": {args[0]: n}} for name in "xy"]
        generations.append(brain.transact(ops).generation)
    print(json.dumps(generations))
"""
LOADER = """
    for n in range(int(args[1])):
        names = ["x", "y", *map(str, range(int(args[2])))]
        brain.load([{"id": name, args[0]: n} for name in names], id="id")
"""
JANITOR = """
    rounds = 0
    while not rounds or brain.get("stop") is None:
        getattr(brain, args[0])()
        rounds += 1
        time.sleep(0.2)
"""


def test_eight_writers_share_ids_while_others_load_compact_and_clean_up(home):
    def start(script, *args):
        return home.spawn(TOGETHER + script + "    brain.close()", *args, grace=0)

    brain = home.open()
    brain.add_many([{"id": "x"}, {"id": "y"}])
    writers = {f"w{n}": start(WRITER, f"w{n}", WRITES) for n in range(WRITERS)}
    loaders = {f"l{n}": start(LOADER, f"l{n}", LOADS, ROWS) for n in range(LOADERS)}
    janitors = [start(JANITOR, "compact"), start(JANITOR, "cleanup")]
    workers = [*writers.values(), *loaders.values()]
    for child in workers + janitors:
        assert child.stdout.readline() == "ready\n"
    brain.add(id="go")
    assert [child.wait(WAIT) for child in workers] == [0] * len(workers)
    brain.add(id="stop")
    assert [child.wait(WAIT) for child in janitors] == [0, 0]

    # Each version must be the one before it plus exactly one process's next step.
    reader = home.open(read_only=True)
    history = list(reader.history("x"))
    steps = {name: [] for name in writers | loaders}
    state = {}
    for rev, version in enumerate(history[1:], start=2):
        ((name, n),) = version.entity.metadata.items() - state.items()
        assert (n, version.entity.rev) == (len(steps[name]), rev)
        steps[name].append(version.generation)
        state[name] = n
        assert version.entity.metadata == state

    for name, child in writers.items():
        assert steps[name] == json.loads(child.stdout.read()), name
    assert [(v.generation, v.entity.metadata) for v in reader.history("y")] == [
        (v.generation, v.entity.metadata) for v in history
    ]
    assert reader.count(where=dict.fromkeys(loaders, LOADS - 1)) == ROWS + 2
    assert reader.verify().generation == 3 + WRITERS * WRITES + LOADERS * LOADS


def test_a_load_finishes_beside_writers_that_never_pause(home):
    script = """
        for n in itertools.count():
            brain.add(id=str(n % 50), metadata={args[0]: n}, if_exists="merge")
            if n == 0:
                print("busy", flush=True)
    """
    brain = home.open()
    writers = [home.spawn(script, name) for name in "vw"]
    for child in writers:
        assert select([child.stdout], [], [], WAIT)[0], "a writer starved"
        assert child.stdout.readline() == "busy\n"
    loader = home.spawn('brain.load([{"id": n, "loaded": n} for n in range(20_000)], id="id")')
    assert loader.wait(WAIT) == 0
    assert [child.poll() for child in writers] == [None, None]
    assert brain.count(where={"loaded": {"gte": 0}}) == 20_000
