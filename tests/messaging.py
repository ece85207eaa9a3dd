"""What the journal's tests share."""

from contextlib import contextmanager

import brainlake as bl
from support import refused

A, B, C = "app:dev/a", "app:dev/b", "app:dev/c"
SAID = {"alias": "said", "fields": [{"id": 0, "name": "n", "type": "integer"}]}


@contextmanager
def refusal(brain, code, match=None):
    """Expect a JournalError of a code, and a brain that is left as it was."""
    with refused(brain, bl.JournalError, match) as caught:
        yield caught
    assert caught.value.code == code, caught.value


def say(journal, n, receivers=(B,), caller=A, **options):
    return journal.send(caller, receivers, "said", {"n": n}, **options)


def number(delivery):
    return delivery["synapse"]["fields"]["n"]


def heard(journal, neuron, kind="incoming"):
    return [number(entry["delivery"]) for entry in journal.read(neuron, kind)["delta"]]


def counts(delivered=0, pending=0, abandoned=0):
    return {"delivered": delivered, "pending": pending, "abandoned": abandoned}
