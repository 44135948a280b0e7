"""Lets a batch of queries stop between its hops, of which one wave can hold tens of thousands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from kgplugin.logic.program import Algebra, Hop, Leaf, Value
from kgplugin.progress import Progress

_HOPS_AT_ONCE = 32


@dataclass(frozen=True)
class Cancellable(Generic[Value]):
    """The same algebra, with a check for cancellation before each step."""

    algebra: Algebra[Value]
    progress: Progress

    def leaf(self, leaf: Leaf) -> Value:
        return self._checked().leaf(leaf)

    def conjoin(self, left: Value, right: Value) -> Value:
        return self._checked().conjoin(left, right)

    def disjoin(self, left: Value, right: Value) -> Value:
        return self._checked().disjoin(left, right)

    def negate(self, value: Value) -> Value:
        return self._checked().negate(value)

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Value], last: bool) -> list[Value]:
        parts = (slice(start, start + _HOPS_AT_ONCE) for start in range(0, len(hops), _HOPS_AT_ONCE))
        return [value for part in parts for value in self._checked().follow(hops[part], inputs[part], last)]

    def _checked(self) -> Algebra[Value]:
        self.progress.check()
        return self.algebra
