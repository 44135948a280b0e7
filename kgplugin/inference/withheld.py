"""Links that are never guessed, because a review rejected them or their source denies them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kgplugin.graph.arrays import Ints


class Withheld:
    def __init__(self, num_entities: int, links: Iterable[tuple[int, int, int | None]] = ()) -> None:
        """A link is (source, directed relation, target). A target of None says that the source has no value at all."""
        self._num_entities = num_entities
        self._targets: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._valueless: defaultdict[int, set[int]] = defaultdict(set)
        for source, relation, target in links:
            if target is None:
                self._valueless[relation].add(source)
            else:
                self._targets[source, relation].append(target)
                self._targets[target, relation ^ 1].append(source)

    def valueless(self, relation: int) -> list[int]:
        return list(self._valueless.get(relation, ()))

    def targets(self, source: int, relation: int) -> Ints | list[int]:
        if source in self._valueless.get(relation, ()):
            return np.arange(self._num_entities)
        return self._targets.get((source, relation), []) + self.valueless(relation ^ 1)
