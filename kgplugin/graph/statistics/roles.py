"""Which entities are the kind that a relation starts from, judged by the other relations that they have."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats
from kgplugin.graph.derived import derived
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.cooccurrence import incidence

_CACHED_VALUES = 2**27
_RAREST_SHARE = 1e-3


class Roles:
    def __init__(self, adjacency: Adjacency) -> None:
        shape = adjacency.num_entities, adjacency.num_relations
        edges = np.ones(len(adjacency), np.float32), (adjacency.source, adjacency.relation)
        self._counts = sparse.csc_array(edges, shape=shape)
        self.incidence = incidence(adjacency)
        self._holders = np.diff(self._counts.indptr)
        self._roles_held = np.diff(self.incidence.indptr).astype(np.float32)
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

    def typicality(self, relation: int) -> Floats:
        """float32 [entities]: the mean of P(has this relation | has r) over each one's relations r of other types."""
        return self._cached("typicality", relation, self._typicality)

    def _likeness(self, relation: int) -> Floats:
        log_shares = np.log(self._shared(relation) / np.maximum(self._holders, 1) + _RAREST_SHARE)
        prior = np.log(np.sign(self.counts(relation)).mean() + _RAREST_SHARE)
        return np.minimum(self._mean_over_relations(log_shares, [relation], prior), 0)

    def _typicality(self, relation: int) -> Floats:
        shares = self._shared(relation) / (self._holders + 1)
        return self._mean_over_relations(shares, [relation, inverse(relation)], 0.0)

    def _shared(self, relation: int) -> Floats:
        """float32 [relations]: the entities that have both it and `relation`."""
        return np.sign(self.counts(relation)) @ self.incidence

    def _mean_over_relations(self, values: Floats, ignored: list[int], default: float) -> Floats:
        """float32 [entities]: the mean of values [relations] over each one's relations other than the `ignored`."""
        values = values.astype(np.float32)
        values[ignored] = 0
        others = self._roles_held - sum(np.sign(self.counts(relation)) for relation in ignored)
        return np.where(others, self.incidence @ values / np.maximum(others, 1), default).astype(np.float32)

    def _cached(self, kind: str, relation: int, compute: Callable[[int], Floats]) -> Floats:
        if (values := self._cache.get((kind, relation))) is None:
            if len(self._cache) * self._counts.shape[0] > _CACHED_VALUES:
                self._cache.clear()
            values = self._cache[kind, relation] = compute(relation)
        return values


@derived
def roles_of(adjacency: Adjacency) -> Roles:
    return Roles(adjacency)
