"""Which entities are the kind that a relation starts from, judged by the other relations that they have."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats
from kgplugin.graph.statistics.cooccurrence import incidence

_CACHED_VALUES = 2**27
_RAREST_SHARE = 1e-3


class Roles:
    def __init__(self, adjacency: Adjacency) -> None:
        shape = adjacency.num_entities, adjacency.num_relations
        edges = np.ones(len(adjacency), np.float32), (adjacency.source, adjacency.relation)
        self._counts = sparse.csc_array(edges, shape=shape)
        self._has = incidence(adjacency)
        self._holders = np.maximum(np.diff(self._counts.indptr), 1)
        self._roles_held = np.diff(self._has.indptr).astype(np.float32)
        self._cache: dict[tuple[str, int], Floats] = {}

    def counts(self, relation: int) -> Floats:
        """float32 [entities]: the edges of this relation that leave each."""
        span = slice(*self._counts.indptr[relation : relation + 2])
        counts = np.zeros(self._counts.shape[0], np.float32)
        counts[self._counts.indices[span]] = self._counts.data[span]
        return counts

    def likeness(self, relation: int) -> Floats:
        """float32 [entities]: the mean of log P(has this relation | has r) over each one's other relations r."""
        return self._cached("likeness", relation, self._likeness)

    def affinity(self, relation: int) -> Floats:
        """float32 [entities]: 0 for those that have the relation, and their likeness for the rest."""
        return self._cached("affinity", relation, lambda r: self.likeness(r) * (self.counts(r) == 0))

    def _likeness(self, relation: int) -> Floats:
        holds = np.sign(self.counts(relation))
        log_shares = np.log(holds @ self._has / self._holders + _RAREST_SHARE).astype(np.float32)
        log_shares[relation] = 0
        others = self._roles_held - holds
        mean = np.where(others, self._has @ log_shares / np.maximum(others, 1), np.log(holds.mean() + _RAREST_SHARE))
        return np.minimum(mean, 0, dtype=np.float32)

    def _cached(self, kind: str, relation: int, compute: Callable[[int], Floats]) -> Floats:
        if (values := self._cache.get((kind, relation))) is None:
            if len(self._cache) * self._counts.shape[0] > _CACHED_VALUES:
                self._cache.clear()
            values = self._cache[kind, relation] = compute(relation)
        return values


_by_adjacency: WeakKeyDictionary[Adjacency, Roles] = WeakKeyDictionary()


def roles_of(adjacency: Adjacency) -> Roles:
    if adjacency not in _by_adjacency:
        _by_adjacency[adjacency] = Roles(adjacency)
    return _by_adjacency[adjacency]
