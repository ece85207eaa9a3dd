"""The `brainlake` and `cynapse` commands, as the package installs them."""

import signal
import sys

from brainlake._brainlake import run_command


def _run(program: str) -> int:
    # Ctrl-C is the command's to handle, and must not be raised again once it has.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(program, sys.argv[1:])


def brainlake() -> int:
    """Runs `brainlake`, and gives its exit code."""
    return _run("brainlake")


def cynapse() -> int:
    """Runs `cynapse`, and gives its exit code."""
    return _run("cynapse")


if __name__ == "__main__":
    sys.exit(brainlake())
