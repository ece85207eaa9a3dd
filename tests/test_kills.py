"""Real writers, killed at random moments. `KILLS` says how many times, for each kind of storage."""

import multiprocessing
import os
import random
import signal
import time
from contextlib import suppress
from multiprocessing.connection import wait

import pytest

import doomed
from support import WAIT

KILLS = int(os.environ.get("KILLS", "10"))
KILLS_A_BRAIN = 20
WRITERS = 2

# Forking from a process that has imported the package starts a writer in milliseconds.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["doomed"])


class Crew:
    """Writers on one brain, and what they have reported."""

    def __init__(self, home, durability):
        self.home, self.writers, self.generations = home, {}, {}
        self.options = {"embedder": None, "durability": durability, "grace": 0}
        self.options["storage_options"] = home.options

    def start(self, name):
        ours, theirs = CONTEXT.Pipe(duplex=False)
        arguments = (self.home.url, self.options, name, theirs)
        writer = self.writers[ours] = CONTEXT.Process(target=doomed.write, args=arguments)
        writer.start()
        self.home.callback(writer.kill)
        theirs.close()

    def listen(self, reports):
        with suppress(EOFError):
            while reports.poll():
                token, self.generations[token] = reports.recv()

    def kill(self, reports):
        writer = self.writers.pop(reports)
        writer.kill()
        writer.join(WAIT)
        assert writer.exitcode == -signal.SIGKILL, "the writer had failed by itself"
        self.listen(reports)
        reports.close()

    def check(self, brain):
        """Every acknowledged write is there once, at its generation, and every write is whole."""
        for reports in self.writers:
            self.listen(reports)
        acknowledged = {token: at for token, at in self.generations.items() if at}
        with brain.now() as view:
            log = {commit.meta["by"]: commit.generation for commit in view.transaction_log()}
            assert sorted(log.values()) == list(range(1, view.generation + 1))
            assert acknowledged.items() <= log.items()
            expected = {token: token for token in log}
            expected |= dict.fromkeys("ab", max(log, key=log.get)) if log else {}
            assert {entity.id: entity.metadata["by"] for entity in view.find()} == expected
            assert {v.entity.metadata["by"]: v.generation for v in view.history("a")} == log
        return log


@pytest.mark.parametrize("first", range(0, KILLS, KILLS_A_BRAIN))
@pytest.mark.parametrize(
    ("backend", "durability"), [("disk", "commit"), ("disk", "window"), ("s3", "commit")]
)
def test_killed_writers_lose_nothing_and_tear_nothing(home, durability, first):
    rng, crew = random.Random(first), Crew(home, durability)
    for name in range(first, min(KILLS, first + KILLS_A_BRAIN)):
        while len(crew.writers) < WRITERS:
            crew.start(f"{name}.{len(crew.writers)}")
        # One kill in four may come before a writer has even opened the brain.
        if name % 4:
            assert wait(list(crew.writers), WAIT)
        time.sleep(rng.random() * 0.15)
        crew.kill(rng.choice(list(crew.writers)))
        if crew.generations:
            with home.open(read_only=True) as brain:
                crew.check(brain)
    for reports in list(crew.writers):
        crew.kill(reports)
    with home.open(grace=0) as brain:
        assert crew.check(brain).keys() <= crew.generations.keys()
        assert any(crew.generations.values())
        brain.cleanup()
        assert brain.verify().generation == brain.generation()
        assert {name for name in home.sizes() if not name.startswith(("log/", "manifest/"))} == set(
            brain.files()
        )
