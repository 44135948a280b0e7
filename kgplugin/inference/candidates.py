"""Which links may be guessed at all, whatever a model scores.

Both ends must have an edge, and a label that the relationship type has been seen with at that end. An entity links to
itself only by a type that has a stored self-loop.
"""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.graph import Graph

_DENSE = 50  # edges an entity


class Candidates:
    """The limits on one graph's guesses. Masks are shared: do not change them."""

    def __init__(self, graph: Graph) -> None:
        self.connected: Mask = graph.adjacency.degree > 0  # [entities]
        self._source, self._relation = graph.adjacency.source, graph.adjacency.relation
        if len(graph.adjacency) > _DENSE * graph.num_entities:  # one edge of each source and relation is enough
            first = np.diff(graph.adjacency.codes // graph.num_entities, prepend=-1) != 0
            self._source, self._relation = self._source[first], self._relation[first]
        self._kinds = _kinds(graph.labels, graph.num_entities)
        self._targets: dict[int, Mask] = {}
        self._looping = set(graph.type[graph.positive & (graph.head == graph.tail)].tolist())

    def targets(self, relation: int) -> Mask:
        """bool [entities]: where a guessed edge of this directed relation may end."""
        if relation not in self._targets:
            reached = np.zeros(len(self.connected), bool)
            reached[self._source[self._relation == relation ^ 1]] = True
            self._targets[relation] = self.connected & (self._kinds @ (self._kinds.T @ reached))
        return self._targets[relation]

    def sources(self, relation: int) -> Mask:
        """bool [entities]: where it may start."""
        return self.targets(relation ^ 1)

    def loops(self, relation: int) -> bool:
        """Whether it may end where it starts."""
        return relation // 2 in self._looping


_by_graph: WeakKeyDictionary[Graph, Candidates] = WeakKeyDictionary()


def candidates_of(graph: Graph) -> Candidates:
    """Built once for each graph."""
    if graph not in _by_graph:
        _by_graph[graph] = Candidates(graph)
    return _by_graph[graph]


def _kinds(labels: Mapping[str, Ints], num_entities: int) -> sparse.csr_array:
    """bool [entities, kinds]: the labels that tell entities apart, and a last kind for entities with none of them.

    An umbrella label would let genes pass for drugs, so it is no kind. That is the loaders' `Resource`, a label on
    every entity, or one that only ever comes with a rarer label.
    """
    rarest = np.full(num_entities, num_entities)
    for bearers in labels.values():
        rarest[bearers] = np.minimum(rarest[bearers], len(bearers))
    kinds = [
        bearers
        for label, bearers in labels.items()
        if label != "Resource" and len(bearers) < num_entities and (rarest[bearers] == len(bearers)).any()
    ]
    plain = np.ones(num_entities, bool)
    for bearers in kinds:
        plain[bearers] = False
    kinds.append(np.flatnonzero(plain))
    offsets = np.cumsum([0, *map(len, kinds)])
    columns = np.ones(offsets[-1], bool), np.concatenate(kinds), offsets
    return sparse.csc_array(columns, shape=(num_entities, len(kinds))).tocsr()
