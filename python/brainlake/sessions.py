"""Sessions."""

from brainlake._brainlake import Reader


class Sessions:
    """`brain.sessions`."""

    def __init__(self, brain: Reader) -> None:
        self._brain = brain
