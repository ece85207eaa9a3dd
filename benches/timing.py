"""Timing of rival calls under the same conditions."""

import gc
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


def alternate(
    sides: Sequence[Callable[[_T], object]], arguments: Sequence[_T], block: int
) -> list[list[float]]:
    """Return each side's seconds for each argument.

    The sides take turns by the block. Drift in the machine then falls on all of them, while
    each keeps the processor's caches and its own threads warm, as it would in use.
    """
    samples: list[list[float]] = [[] for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    gc.disable()
    try:
        for start in range(0, len(arguments), block):
            for call, seconds in turns:
                for argument in arguments[start : start + block]:
                    began = time.perf_counter()
                    call(argument)
                    seconds.append(time.perf_counter() - began)
            turns.reverse()
    finally:
        gc.enable()
    return samples


def medians(
    sides: Sequence[Callable[[_T], object]], warm: Sequence[_T], timed: Sequence[_T]
) -> list[float]:
    """Warm every side on some arguments, then return its median seconds on the others."""
    alternate(sides, warm, len(warm))
    return [statistics.median(seconds) for seconds in alternate(sides, timed, len(timed) // 4)]


def once(call: Callable[[], object]) -> float:
    """Return the seconds of one call."""
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def in_new_process(call: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Run a module-level function in a fresh interpreter, after that module's imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call, *args, **kwargs).result()
