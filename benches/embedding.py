"""The default embedding model, against the same model on ONNX Runtime."""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import brainlake as bl
import wordnet
from answers import DisagreementError
from onnx_model import OnnxModel
from report import Row, table
from timing import medians

_LEAST_COSINE = 0.999
_SETTLE_SECONDS = 0.5

_Texts = list[str]


def _alone(side: Callable[[_Texts], object], warm: list[_Texts], timed: list[_Texts]) -> float:
    time.sleep(_SETTLE_SECONDS)
    return medians((side,), warm, timed)[0]


def _compare(brain: bl.Brain, peer: OnnxModel, work: str, calls: list[_Texts]) -> Row:
    """The peer is timed with each of several batch sizes, and its best counts."""
    sizes = [size for size in (1, 8, 32) if size <= len(calls[0])]
    sides: list[Callable[[_Texts], object]] = [
        brain.embed_batch,
        *(partial(peer.embed, batch=size) for size in sizes),
    ]
    warm = max(1, len(calls) // 5)
    # One side after another, since ONNX Runtime's idle threads spin and would take a core.
    ours, *theirs = (_alone(side, calls[:warm], calls[warm:]) for side in sides)
    cosine = (np.asarray(brain.embed_batch(calls[-1])) * peer.embed(calls[-1])).sum(1).min()
    if cosine < _LEAST_COSINE:
        raise DisagreementError(f"{work}: two vectors have a cosine of {cosine}")
    best, size = min(zip(theirs, sizes, strict=True))
    return Row(work, ours, best, f"ONNX Runtime, batches of {size}", 1)


def measure(folder: Path, wanted: Callable[[str], bool]) -> list[str]:
    """Return the parts of the report."""
    # Each is how many calls, the texts in a call, the glosses in a text, and its most words.
    shapes = {
        "Embedding one query of up to 8 words": (500, 1, 1, 8),
        "Embedding one text of 150 words": (50, 1, 30, 150),
        "Embedding 500 glosses": (5, 500, 1, None),
        "Embedding 32 texts of 150 words": (5, 32, 30, 150),
    }
    if not (shapes := {work: shape for work, shape in shapes.items() if wanted(work)}):
        return []
    glosses, rng, peer = wordnet.synsets()["gloss"].to_pylist(), random.Random(0), OnnxModel()

    def text(count: int, words: int | None) -> str:
        return " ".join(" ".join(rng.sample(glosses, count)).split()[:words])

    with bl.open(folder / "brain") as brain:
        rows = [
            _compare(
                brain,
                peer,
                work,
                [[text(count, words) for _ in range(texts)] for _ in range(calls)],
            )
            for work, (calls, texts, count, words) in shapes.items()
        ]
    return [table(rows, targets=True)]
