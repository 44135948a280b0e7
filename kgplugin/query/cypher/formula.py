"""A pattern as a logical formula. NOT stands only before a subpattern: on a condition, it is left to Neo4j."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from kgplugin.query.cypher.tokens import Place


@dataclass(frozen=True, eq=False)
class Variable:
    """A node of the pattern. Two of one name in different scopes are different variables."""

    name: str | None
    written: str  # its name, or the whole node pattern if it has none
    place: Place


@dataclass(frozen=True)
class Parameter:
    name: str
    place: Place


@dataclass(frozen=True)
class Expression:
    """Cypher for Neo4j to evaluate."""

    parts: tuple[str | Parameter, ...]
    repeatable: bool = True  # false if it calls a function, which might read the clock or draw a random number

    def within(self, before: str, after: str = "") -> "Expression":
        return Expression((before, *self.parts, after), self.repeatable)


@dataclass(frozen=True, eq=False)
class Condition:
    """A test of one node, of parameters alone, or with `others` a comparison between nodes."""

    variable: Variable | None
    place: Place
    expression: Expression
    key: str | None = None  # from a property map: `expression` is the value of this property
    labels: bool = False  # from a node pattern: `expression` is a label expression, such as `A|B`
    label: str | None = None  # the condition is that the node has this label
    node: Parameter | None = None  # the condition is that the node is this parameter...
    among: bool = False  # ...or that it is one of its items
    pins: bool = False  # it names particular nodes, which makes the variable an anchor
    others: frozenset[Variable] = frozenset()

    @property
    def free(self) -> frozenset[Variable]:
        return self.others.union([self.variable] if self.variable else [])


@dataclass(frozen=True, eq=False)
class Link:
    """A relationship pattern from `source` to `target`."""

    source: Variable
    target: Variable
    place: Place
    directed: bool
    types: tuple[tuple[str, Place], ...]  # empty for any type
    lengths: range
    properties: tuple[tuple[str, Expression], ...]
    clause: Place  # of its MATCH, in which a relationship is used once

    @property
    def free(self) -> frozenset[Variable]:
        return frozenset([self.source, self.target])


@dataclass(frozen=True, eq=False)
class AllOf:
    """Every part holds, for some choice of the `local` variables."""

    parts: tuple["Formula", ...]
    place: Place
    local: frozenset[Variable] = frozenset()

    @cached_property
    def free(self) -> frozenset[Variable]:
        return frozenset().union(*(part.free for part in self.parts)) - self.local


@dataclass(frozen=True, eq=False)
class AnyOf:
    parts: tuple["Formula", ...]
    place: Place

    @cached_property
    def free(self) -> frozenset[Variable]:
        return frozenset().union(*(part.free for part in self.parts))


@dataclass(frozen=True, eq=False)
class Absent:
    """The subpattern has no match."""

    part: "Formula"
    place: Place
    written: str

    @property
    def free(self) -> frozenset[Variable]:
        return self.part.free


Formula = Condition | Link | AllOf | AnyOf | Absent


@dataclass(frozen=True, eq=False)
class Branch:
    """One side of a UNION, or the whole pattern."""

    formula: Formula
    returned: Variable


@dataclass(frozen=True, eq=False)
class Pattern:
    branches: tuple[Branch, ...]
    limit: int | Parameter | None = None


def conjuncts(formula: Formula) -> Iterator[Formula]:
    """Variables are never shared between scopes, so nested conjunctions can be read as one."""
    if isinstance(formula, AllOf):
        for part in formula.parts:
            yield from conjuncts(part)
    else:
        yield formula


Tests = Mapping[Variable, list[Condition]]


def blocks(formula: Formula, outer: Tests | None = None) -> Iterator[tuple[list[Link], Tests]]:
    """The links of each conjunction at any depth, with the conditions on single nodes that hold there."""
    parts = list(conjuncts(formula))
    tests = {variable: list(conditions) for variable, conditions in (outer or {}).items()}
    for part in parts:
        if isinstance(part, Condition) and part.variable and not part.others:
            tests.setdefault(part.variable, []).append(part)
    yield [part for part in parts if isinstance(part, Link)], tests
    for part in parts:
        for inner in part.parts if isinstance(part, AnyOf) else [part.part] if isinstance(part, Absent) else ():
            yield from blocks(inner, tests)
