"""The `brainlake` and `cynapse` commands, as the package installs them."""

import sys

from brainlake._brainlake import run_command


def brainlake() -> int:
    """Runs `brainlake`, and gives its exit code."""
    return run_command("brainlake", sys.argv[1:])


def cynapse() -> int:
    """Runs `cynapse`, and gives its exit code."""
    return run_command("cynapse", sys.argv[1:])


if __name__ == "__main__":
    sys.exit(brainlake())
