"""Where a progress bar goes, and how it looks in a notebook."""

from __future__ import annotations

import os
import sys
from typing import Any, Literal


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def audience() -> Literal["notebook", "terminal", "nobody"]:
    """Who is there to see a bar. A terminal's is drawn only if stderr is one."""
    if os.environ.get("BRAINLAKE_PROGRESS") == "0":
        return "nobody"
    if not hasattr(_shell(), "kernel"):
        return "terminal"
    # A worker that a kernel has forked must not write to the kernel's sockets.
    workers = sys.modules.get("multiprocessing")
    return "nobody" if workers and workers.parent_process() else "notebook"


class NotebookBar:
    """One output of the running cell, which is redrawn in place and left empty."""

    def __init__(self) -> None:
        self._output = sys.modules["IPython.display"].DisplayHandle()
        self._output.display({"text/plain": ""}, raw=True)

    def draw(self, stage: str, done: int, total: int | None, amounts: str) -> None:
        extent = f' value="{done}" max="{total}"' if total else ""
        forms = {
            "text/plain": f"{stage} {amounts}",
            "text/html": f"{stage} <progress{extent}></progress> {amounts}",
        }
        self._output.update(forms, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": "", "text/html": ""}, raw=True)
