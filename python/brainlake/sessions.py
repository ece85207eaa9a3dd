"""The doors that a terminal plugin's hooks call. A self-hosted brain serves none of them."""

# The methods give what the engine's doors do, which mypy sees as Any.
# mypy: disable-error-code="no-any-return"

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from brainlake._profile import Namespace

__all__ = ["NotServed", "Sessions"]

_Payload: TypeAlias = Mapping[str, Any] | None


class NotServed(TypedDict):
    """The answer that a call was not served, and why."""

    served: Literal[False]
    reason: str


class Sessions(Namespace):
    """`brain.sessions`, once `declare_profile("sessions")` has been called.

    Each door takes the name of the hook that fired, which is by default its own, and what the
    harness gave that hook. It stores nothing.
    """

    _profile = "sessions"

    def start(self, hook: str | None = None, payload: _Payload = None) -> NotServed:
        """Answer the hook `SessionStart`."""
        return self._call("start", hook=hook, payload=payload)

    def capture(self, hook: str | None = None, payload: _Payload = None) -> NotServed:
        """Answer the hook `PostToolUse`."""
        return self._call("capture", hook=hook, payload=payload)

    def save(self, hook: str | None = None, payload: _Payload = None) -> NotServed:
        """Answer the hook `Stop` or `PreCompact`."""
        return self._call("save", hook=hook, payload=payload)

    def wrap(self, hook: str | None = None, payload: _Payload = None) -> NotServed:
        """Answer the hook `SessionEnd`."""
        return self._call("wrap", hook=hook, payload=payload)
