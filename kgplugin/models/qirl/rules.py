"""Chain rules, their text, and the integer keys under which they are sorted and stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Ints


class Rule(NamedTuple):
    """If a path of distinct nodes leads from x to y by the directed relations of `body`, then x -head-> y.

    The empty body joins each node to itself.
    """

    head: int
    body: tuple[int, ...]

    @classmethod
    def of(cls, row: Ints) -> "Rule":
        """From a row of `Keys.unpack`."""
        head, *body = row[row >= 0].tolist()
        return cls(head, tuple(body))

    def forwards(self) -> "Rule":
        """The same rule, stated in the direction of its head's relationship type."""
        return Rule(self.head ^ 1, tuple(step ^ 1 for step in reversed(self.body))) if self.head % 2 else self

    def variables(self) -> list[str]:
        """The names of the path's nodes, in order."""
        length = len(self.body)
        inner = ["z"] if length == 2 else [f"z{number}" for number in range(1, length)]
        return ["x", *inner, "y"] if length else ["x"]

    def text(self, types: Sequence[str]) -> str:
        """Such as `bornIn(x,z), locatedIn(z,y) => citizenOf(x,y)`."""
        rule = self.forwards()
        names = rule.variables()
        body = ", ".join(_atom(types, step, *names[at : at + 2]) for at, step in enumerate(rule.body))
        return f"{body or 'true'} => {_atom(types, rule.head, names[0], names[-1])}"


def _atom(types: Sequence[str], relation: int, source: str, target: str) -> str:
    name = types[relation // 2]
    if re.search(r"[\s(),`]", name):
        name = "`" + name.replace("`", "``") + "`"
    return f"{name}({target},{source})" if relation % 2 else f"{name}({source},{target})"


@dataclass(frozen=True)
class Keys:
    """A rule as one int64: digits for the head and each step. Sorted keys put rules with a common start together."""

    relations: int
    max_length: int

    @staticmethod
    def longest(relations: int) -> int:
        """The most steps that fit in a key."""
        return 63 // max(relations, 1).bit_length() - 1

    @cached_property
    def shifts(self) -> Ints:
        """int64 [1 + max_length]: where each digit lies."""
        return self.relations.bit_length() * np.arange(self.max_length, -1, -1)

    def pack(self, rows: Ints) -> Ints:
        """rows: [rules, 1 + max_length], the head and then the body, padded with -1."""
        return (rows + 1) @ (1 << self.shifts)

    def unpack(self, keys: Ints) -> Ints:
        return (((keys[:, None] >> self.shifts) & ((1 << self.relations.bit_length()) - 1)) - 1).astype(np.int32)

    def heads(self, keys: Ints) -> Ints:
        return (keys >> self.shifts[0]) - 1


class Bodies(NamedTuple):
    """The bodies of one head's rules in key order, so that the walks along a common start can be shared."""

    steps: Ints  # int32 [rules, max_length]
    lengths: Ints  # int64 [rules]
    shared: Ints  # int64 [rules]: the steps in common with the rule before

    @classmethod
    def of(cls, rows: Ints) -> "Bodies":
        steps = np.ascontiguousarray(rows[:, 1:], np.int32)
        shared = np.cumprod(steps == np.roll(steps, 1, axis=0), axis=1).sum(1)
        return cls(steps, (steps >= 0).sum(1), shared)
