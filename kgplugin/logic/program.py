"""Queries as postfix programs, and the one interpreter that runs a batch of them in any algebra of sets.

`P(a) AND NOT P(b)` is `(Anchor(a), Hop(r), Anchor(b), Hop(s), NOT, AND)`.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.sets import EntitySet
from kgplugin.graph.stored_edges import Selection


@dataclass(frozen=True, slots=True)
class Anchor:
    entity: int


@dataclass(frozen=True, slots=True)
class Hop:
    """Follow a directed relation."""

    relation: int
    qualifiers: QualifierSet = ()
    statements: Selection | None = None  # the stored statements that match the hop's property map, where it has one


class Operator(enum.Enum):
    AND = "AND"
    OR = "OR"
    NOT = "NOT"


AND, OR, NOT = Operator.AND, Operator.OR, Operator.NOT

Leaf = Anchor | EntitySet
Step = Leaf | Hop | Operator
Program = tuple[Step, ...]
Subquery = tuple[Step, tuple[int, ...]]  # a step and the numbers of its operands


class Algebra[Value](Protocol):
    """What the steps mean for one kind of set."""

    def leaf(self, leaf: Leaf) -> Value: ...

    def conjoin(self, left: Value, right: Value) -> Value: ...

    def disjoin(self, left: Value, right: Value) -> Value: ...

    def negate(self, value: Value) -> Value: ...

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Value], last: bool) -> Sequence[Value]:
        """One wave of independent hops. No hop follows the `last` wave."""
        ...


class Batch:
    """Queries of any shapes as their distinct subqueries, each numbered after its operands."""

    def __init__(self, programs: Sequence[Program] = ()) -> None:
        self.subqueries: list[Subquery] = []
        self._numbers: dict[Subquery, int] = {}
        self.roots = [self._add_program(program) for program in programs]

    def add(self, step: Step, *operands: int) -> int:
        """The number of a subquery. One that the batch already holds keeps its number, and so is computed once."""
        subquery = step, tuple(sorted(operands))
        if subquery not in self._numbers:
            self._numbers[subquery] = len(self.subqueries)
            self.subqueries.append(subquery)
        return self._numbers[subquery]

    def run[Value](self, algebra: Algebra[Value]) -> list[Value]:
        """The value of each program."""
        values = self.trace(algebra, self.roots)
        return [values[root] for root in self.roots]

    def trace[Value](self, algebra: Algebra[Value], roots: Sequence[int]) -> dict[int, Value]:
        """The values of `roots` and of every subquery beneath them, by number."""
        values: dict[int, Value] = {}
        waves = self.waves(roots)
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

    def waves(self, roots: Sequence[int]) -> list[list[int]]:
        """What `roots` need, grouped so that each runs as late as it can: all final hops share the last wave."""
        hops_after = dict.fromkeys(roots, 0)
        for number in range(max(roots, default=-1), -1, -1):
            if number in hops_after:
                step, operands = self.subqueries[number]
                for operand in operands:
                    hops_after[operand] = max(hops_after.get(operand, 0), hops_after[number] + isinstance(step, Hop))
        waves: list[list[int]] = [[] for _ in range(max(hops_after.values(), default=0) + 1)]
        for number in sorted(hops_after):
            waves[-1 - hops_after[number]].append(number)
        return waves

    def _add_program(self, program: Program) -> int:
        stack: list[int] = []
        for step in program:
            arity = 2 if step is AND or step is OR else 1 if step is NOT or isinstance(step, Hop) else 0
            stack.append(self.add(step, *(stack.pop() for _ in range(arity))))
        (root,) = stack
        return root
