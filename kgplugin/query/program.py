"""Queries as postfix programs, and the one interpreter that runs a batch of them in any algebra of sets.

`P(a) AND NOT P(b)` is `(Anchor(a), Hop(r), Anchor(b), Hop(s), NOT, AND)`.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.query.sets import EntitySet


@dataclass(frozen=True, slots=True)
class Anchor:
    entity: int


@dataclass(frozen=True, slots=True)
class Hop:
    """Follow a directed relation."""

    relation: int
    qualifiers: QualifierSet = ()
    edges: Adjacency | None = None  # the stored edges that meet the hop's conditions, where it has any


class Operator(enum.Enum):
    AND = "AND"
    OR = "OR"
    NOT = "NOT"


AND, OR, NOT = Operator.AND, Operator.OR, Operator.NOT

Leaf = Anchor | EntitySet
Step = Leaf | Hop | Operator
Program = tuple[Step, ...]

Value = TypeVar("Value")


class Algebra(Protocol[Value]):
    """What the steps mean for one kind of set."""

    def leaf(self, leaf: Leaf) -> Value: ...

    def conjoin(self, left: Value, right: Value) -> Value: ...

    def disjoin(self, left: Value, right: Value) -> Value: ...

    def negate(self, value: Value) -> Value: ...

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Value], last: bool) -> Sequence[Value]:
        """One wave of independent hops. No hop follows the `last` wave."""
        ...


class Batch:
    """Programs of any shapes as their distinct subqueries, each listed after its operands."""

    def __init__(self, programs: Sequence[Program]) -> None:
        numbers: dict[tuple[Step, tuple[int, ...]], int] = {}
        self.roots: list[int] = []
        for program in programs:
            stack: list[int] = []
            for step in program:
                arity = 2 if step is AND or step is OR else 1 if step is NOT or isinstance(step, Hop) else 0
                operands = tuple(sorted(stack.pop() for _ in range(arity)))
                stack.append(numbers.setdefault((step, operands), len(numbers)))
            (root,) = stack
            self.roots.append(root)
        self.subqueries = list(numbers)

    def run(self, algebra: Algebra[Value]) -> list[Value]:
        """The value of each program."""
        values = self.trace(algebra)
        return [values[root] for root in self.roots]

    def trace(self, algebra: Algebra[Value]) -> dict[int, Value]:
        """The value of every subquery, by its number."""
        values: dict[int, Value] = {}
        waves = self._waves()
        for wave in waves:
            hops = {number: step for number in wave if isinstance(step := self.subqueries[number][0], Hop)}
            if hops:
                inputs = [values[self.subqueries[number][1][0]] for number in hops]
                outputs = algebra.follow(list(hops.values()), inputs, wave is waves[-1])
                values.update(zip(hops, outputs, strict=True))
            for number in wave:
                step, operands = self.subqueries[number]
                if isinstance(step, Operator):
                    sides = [values[operand] for operand in operands]
                    if step is NOT:
                        values[number] = algebra.negate(*sides)
                    else:
                        values[number] = algebra.conjoin(*sides) if step is AND else algebra.disjoin(*sides)
                elif not isinstance(step, Hop):
                    values[number] = algebra.leaf(step)
        return values

    def _waves(self) -> list[list[int]]:
        """Subqueries grouped so that each runs as late as it can: the final hops of all programs share one wave."""
        hops_after = [0] * len(self.subqueries)
        for number, (step, operands) in reversed(list(enumerate(self.subqueries))):
            for operand in operands:
                hops_after[operand] = max(hops_after[operand], hops_after[number] + isinstance(step, Hop))
        waves: list[list[int]] = [[] for _ in range(max(hops_after, default=0) + 1)]
        for number, count in enumerate(hops_after):
            waves[-1 - count].append(number)
        return waves
