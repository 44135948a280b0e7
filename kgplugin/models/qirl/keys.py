"""The integer keys under which rules are sorted and stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Ints


@dataclass(frozen=True)
class RuleKeys:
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
