"""Which entities are the kind that a relation starts from, judged by the other relations that they have."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints

_CACHED_VALUES = 2**25
_RAREST_SHARE = 1e-3


class Roles:
    def __init__(self, adjacency: Adjacency) -> None:
        shape = adjacency.num_entities, adjacency.num_relations
        edges = np.ones(len(adjacency), np.float32), (adjacency.source, adjacency.relation)
        self._counts = sparse.csc_array(edges, shape=shape)
        self._has = sparse.csr_array(self._counts.sign())
        self._holders = np.maximum(np.diff(self._counts.indptr), 1)
        self._roles_held = np.diff(self._has.indptr)
        self.affinity = lru_cache(maxsize=max(_CACHED_VALUES // max(shape[0], 1), 2))(self._affinity)

    def counts(self, relation: int) -> Floats:
        """float32 [entities]: the edges of this relation that leave each."""
        span = slice(*self._counts.indptr[relation : relation + 2])
        counts = np.zeros(self._counts.shape[0], np.float32)
        counts[self._counts.indices[span]] = self._counts.data[span]
        return counts

    def affinities(self, entities: Ints, relations: Ints) -> Floats:
        """float32 [batch]"""
        pairs = zip(entities.tolist(), relations.tolist(), strict=True)
        return np.array([self.affinity(relation)[entity] for entity, relation in pairs], np.float32)

    def _affinity(self, relation: int) -> Floats:
        """float32 [entities]: 0 for those that have the relation, else the mean of log P(has it | has r) over their r."""
        holds = np.sign(self.counts(relation))
        log_shares = np.log((holds @ self._has) / self._holders + _RAREST_SHARE).astype(np.float32)
        overall = np.log(holds.mean() + _RAREST_SHARE)
        mean = np.where(self._roles_held, self._has @ log_shares / np.maximum(self._roles_held, 1), overall)
        return (np.minimum(mean, 0) * (1 - holds)).astype(np.float32)


_ROLES: WeakKeyDictionary[Adjacency, Roles] = WeakKeyDictionary()


def roles_of(adjacency: Adjacency) -> Roles:
    if adjacency not in _ROLES:
        _ROLES[adjacency] = Roles(adjacency)
    return _ROLES[adjacency]
