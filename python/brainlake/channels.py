"""Channels."""

from brainlake._brainlake import Reader


class Channels:
    """`brain.channels`."""

    def __init__(self, brain: Reader) -> None:
        self._brain = brain
