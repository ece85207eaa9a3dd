"""Memory."""

from brainlake._brainlake import Reader


class Memory:
    """`brain.memory`."""

    def __init__(self, brain: Reader) -> None:
        self._brain = brain
