"""Crisp sets of entities. They stay as small as their members, or as their complement."""

from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Ints, Mask, distinct, find_sorted


@dataclass(frozen=True, eq=False)
class EntitySet:
    """The entities `ids`, or with `inverted` all the others. Compared by identity, so it can key a subquery."""

    ids: Ints  # ascending, distinct
    inverted: bool = False

    @classmethod
    def of(cls, ids: Ints) -> "EntitySet":
        return cls(distinct(ids))

    def __invert__(self) -> "EntitySet":
        return EntitySet(self.ids, not self.inverted)

    def __and__(self, other: "EntitySet") -> "EntitySet":
        if self.inverted and other.inverted:
            return EntitySet(distinct(np.concatenate([self.ids, other.ids])), inverted=True)
        listed, test = sorted((self, other), key=lambda side: (side.inverted, len(side.ids)))
        return EntitySet(listed.ids[test.contains(listed.ids)])

    def __or__(self, other: "EntitySet") -> "EntitySet":
        return ~(~self & ~other)

    def __contains__(self, entity: int) -> bool:
        return bool(self.contains(np.array([entity]))[0])

    def contains(self, entities: Ints) -> Mask:
        return (find_sorted(self.ids, entities) >= 0) != self.inverted

    def mask(self, num_entities: int) -> Mask:
        mask = np.full(num_entities, self.inverted)
        mask[self.ids] = not self.inverted
        return mask

    def members(self, num_entities: int) -> Ints:
        return np.flatnonzero(self.mask(num_entities)) if self.inverted else self.ids


NOTHING = EntitySet(np.empty(0, np.int64))
EVERYTHING = ~NOTHING
