"""Chain rules, their text, and AMIE's measures of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgplugin.graph.arrays import Ints
from kgplugin.graph.relations import inverse, is_backwards, type_of

Pairs = list[tuple[int, int]]


class Rule(NamedTuple):
    """If a path of distinct nodes leads from x to y by the directed relations of `body`, then x -head-> y.

    The empty body joins each node to itself.
    """

    head: int
    body: tuple[int, ...]

    @classmethod
    def of(cls, row: Ints) -> "Rule":
        """From the head and then the body, padded with -1."""
        head, *body = row[row >= 0].tolist()
        return cls(head, tuple(body))

    def forwards(self) -> "Rule":
        """The same rule, stated in the direction of its head's relationship type."""
        return Rule(inverse(self.head), tuple(map(inverse, reversed(self.body)))) if is_backwards(self.head) else self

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

    def words(self, types: Mapping[int, str]) -> str:
        """Such as `If X born in Z and Z located in Y, then X citizen of Y`."""
        rule = self.forwards()
        names = [name.upper() for name in rule.variables()]

        def fact(relation: int, source: str, target: str) -> str:
            return f" {types[type_of(relation)]} ".join(
                (target, source) if is_backwards(relation) else (source, target)
            )

        body = " and ".join(fact(step, *names[at : at + 2]) for at, step in enumerate(rule.body))
        head = fact(rule.head, names[0], names[-1])
        return f"If {body}, then {head}" if body else head


def _atom(types: Sequence[str], relation: int, source: str, target: str) -> str:
    name = types[type_of(relation)]
    if re.search(r"[\s(),`]", name):
        name = "`" + name.replace("`", "``") + "`"
    return f"{name}({target},{source})" if is_backwards(relation) else f"{name}({source},{target})"


@dataclass(frozen=True)
class RuleCounts:
    """Over distinct pairs (x, y)."""

    support: int  # pairs for which both the body and the head hold
    body_pairs: int
    pca_body_pairs: int  # those whose x has some value of the head's relation
    head_pairs: int
    support_is_sampled: bool
    body_is_sampled: bool
    examples: Pairs
    counter_examples: Pairs
    proposals: Pairs

    @property
    def confidence(self) -> float:
        return self.support / max(self.body_pairs, 1)

    @property
    def pca_confidence(self) -> float:
        return self.support / max(self.pca_body_pairs, 1)

    @property
    def head_coverage(self) -> float:
        return self.support / max(self.head_pairs, 1)
