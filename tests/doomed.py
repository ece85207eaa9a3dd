"""A writer that works until it is killed, and reports each write before and after it is made."""

import itertools
import random

import brainlake as bl


def write(url, options, name, reports):
    """Each write adds an entity named for it, and gives its name to the entities `a` and `b`."""
    rng, brain = random.Random(name), bl.open(url, **options)
    for number in itertools.count():
        token, roll = f"{name}-{number}", rng.random()
        ids, meta = [token, "a", "b"], {"by": token}
        reports.send((token, None))
        if roll < 0.1:
            made = brain.load([{"id": id, **meta} for id in ids], id="id", meta=meta)
        else:
            # Some are large, so that the log often moves to a new file.
            content = meta | {"bulk": "x" * rng.choice([0, 0, 0, 20_000])}
            ops = [{"op": "add", "id": id, "metadata": content, "if_exists": "merge"} for id in ids]
            made = brain.transact(ops, meta=meta)
        reports.send((token, made.generation))
        if roll > 0.95:
            brain.close()
            brain = bl.open(url, **options)
        elif roll > 0.75:
            rng.choice([brain.checkpoint, brain.checkpoint, brain.compact, brain.cleanup])()
