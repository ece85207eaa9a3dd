"""Journal."""

from brainlake._brainlake import Reader


class Journal:
    """`brain.journal`."""

    def __init__(self, brain: Reader) -> None:
        self._brain = brain
