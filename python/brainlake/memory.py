"""An agent's memory: the gist of each turn of a conversation, and abstractions over entities."""

# The methods give what the engine's doors do, which mypy sees as Any.
# mypy: disable-error-code="no-any-return"

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from brainlake._profile import Namespace

__all__ = ["Abstracted", "Memory", "Recorded"]


class Recorded(TypedDict):
    """A turn's id. `created` is false for a repeat, which wrote nothing."""

    id: str
    created: bool


class Abstracted(TypedDict):
    """A rollup's id, what it absorbed, and the generation that wrote it all."""

    id: str
    absorbed: list[str]
    generation: int


class Memory(Namespace):
    """`brain.memory`, once `declare_profile("memory")` has been called."""

    _profile = "memory"

    def turn(
        self,
        conversation_id: str | None = None,
        turn: int | None = None,
        gist: str | None = None,
        speaker: Literal["person", "agent", "tool", "system"] | None = None,
        measured_tokens: int | None = None,
        *,
        asked: str | None = None,
        done: str | None = None,
        open: str | None = None,
    ) -> Recorded:
        """Record what one exchange was about. An identical repeat writes nothing.

        The first five arguments are required. They have defaults so that leaving one out gets
        the contract's own refusal, such as `TokenCounterAbsentError`.

        Args:
            conversation_id: Which conversation.
            turn: Its position there, from 0.
            gist: What it was about. It becomes the entity's `data`.
            speaker: Who spoke.
            measured_tokens: The gist's length by your own tokenizer, at most 512.
            asked: What it asked.
            done: What it did.
            open: What it left open.
        """
        return self._call(
            "turn",
            conversation_id=conversation_id,
            turn=turn,
            gist=gist,
            speaker=speaker,
            measured_tokens=measured_tokens,
            asked=asked,
            done=done,
            open=open,
        )

    def abstract(
        self,
        absorbs: Sequence[str],
        text: str,
        *,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        generation: int | None = None,
    ) -> Abstracted:
        """Write a rollup, and mark and link the entities that it absorbs, in one transaction.

        Args:
            absorbs: The ids that it stands for.
            text: Your own prose, which becomes the rollup's `data`.
            id: The rollup's id. By default a minted one.
            metadata: The rollup's metadata.
            generation: When you decided. Any later commit is `AbstractionMovedError`. By default,
                the newest when the call begins.
        """
        return self._call(
            "abstract", absorbs=absorbs, text=text, id=id, metadata=metadata, generation=generation
        )
