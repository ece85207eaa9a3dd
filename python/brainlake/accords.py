"""Accords."""

from brainlake._brainlake import Reader


class Accords:
    """`brain.accords`."""

    def __init__(self, brain: Reader) -> None:
        self._brain = brain
