"""What the profiles' namespaces share."""

from typing import Any, ClassVar

from brainlake._brainlake import Reader, call_door


class Namespace:
    """The doors of one profile, on a Brain or a View."""

    _profile: ClassVar[str]

    def __init__(self, brain: Reader) -> None:
        self._brain = brain

    def _call(self, door: str, /, **arguments: object) -> Any:
        return call_door(self._brain, self._profile, door, arguments)

    def __repr__(self) -> str:
        return f"<{self._profile} of {self._brain!r}>"
