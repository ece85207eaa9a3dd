"""Collecting writes for one `transact`."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from brainlake._brainlake import mint_id
from brainlake.errors import ClosedError

if TYPE_CHECKING:
    from collections.abc import Mapping

    from typing_extensions import Self

    from brainlake._brainlake import Brain, View


class Transaction:
    """Collects writes in a `with` block, and commits them as one generation on a clean exit.

    Each method takes the arguments of the `Brain` method of the same name.

    Attributes:
        view: After the commit, the View that it gave, with its receipt.
    """

    def __init__(
        self, brain: Brain, meta: Mapping[str, Any] | None, if_at_generation: int | None
    ) -> None:
        self._brain = brain
        self._meta = meta
        self._if_at_generation = if_at_generation
        self._ops: list[dict[str, Any]] | None = None
        self.view: View | None = None

    def __enter__(self) -> Self:
        self._ops = []
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        ops, self._ops = self._ops or [], None
        if failure is None:
            self.view = self._brain.transact(
                ops, meta=self._meta, if_at_generation=self._if_at_generation
            )

    def _collect(self, op: str, arguments: dict[str, Any]) -> None:
        if self._ops is None:
            remedy = "write inside `with brain.transaction() as tx:`"
            raise ClosedError(f"the transaction is not open; {remedy}", help=remedy)
        # A copy, because callers reuse and change their dicts before the block ends.
        self._ops.append({**copy.deepcopy(arguments), "op": op})

    def add(self, data: Any = None, *, id: str | None = None, **arguments: Any) -> str:
        """Adds an entity and gives its id, which later writes in the block may use."""
        id = mint_id() if id is None else id
        self._collect("add", {"data": data, "id": id, **arguments})
        return id

    def update(self, id: str, **arguments: Any) -> None:
        """Merges into an entity."""
        self._collect("update", {"id": id, **arguments})

    def remove(self, id: str, **arguments: Any) -> None:
        """Removes an entity and its relations."""
        self._collect("remove", {"id": id, **arguments})

    def relate(self, from_id: str, to_id: str, type: str = "relatedTo", **arguments: Any) -> None:
        """Relates two entities. The relation's id is in `view.receipt` after the commit."""
        self._collect("relate", {"from_id": from_id, "to_id": to_id, "type": type, **arguments})

    def unrelate(self, id: str, **arguments: Any) -> None:
        """Removes a relation."""
        self._collect("unrelate", {"id": id, **arguments})

    def update_relation(self, id: str, **arguments: Any) -> None:
        """Merges into a relation."""
        self._collect("update_relation", {"id": id, **arguments})
