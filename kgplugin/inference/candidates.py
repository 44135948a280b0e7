"""Which links may be guessed at all, whatever a model scores.

Both ends must have an edge or a property, and a label that the relationship type has been seen with at that end. An
entity links to itself only by a type that has a stored self-loop. A withheld link is never guessed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.withheld import Withheld


class Candidates:
    """The limits on one graph's guesses. Masks are shared: do not change them."""

    def __init__(
        self, graph: Graph, withheld: Withheld | None = None, any_label: bool = False, wanted: Mask | None = None
    ) -> None:
        """`any_label` lifts the limit on labels. `wanted` is bool [entities]: the only targets that are asked for."""
        self.wanted = wanted
        self.graph, self.withheld, self.any_label = graph, withheld or Withheld(), any_label

    @property
    def connected(self) -> Mask:
        """bool [entities]: those that have an edge or a property."""
        return _connected(self.graph)

    def sources(self, relation: int) -> Mask:
        """bool [entities]: where a guessed edge of this directed relation may start."""
        allowed = self.connected if self.any_label else _well_labelled(self.graph, relation)
        if valueless := self.withheld.valueless(relation):
            allowed = allowed.copy()
            allowed[valueless] = False
        return allowed

    def targets(self, relation: int) -> Mask:
        """bool [entities]: where it may end."""
        allowed = self.sources(inverse(relation))
        return allowed if self.wanted is None else allowed & self.wanted

    def allows(self, sources: Ints, relations: Ints, targets: Ints) -> Mask:
        allowed = np.zeros(len(sources), bool)
        for relation in np.unique(relations).tolist():
            own = np.flatnonzero(relations == relation)
            starts, rows = np.unique(sources[own], return_inverse=True)
            barred_rows, barred = self.barred(starts, np.full(len(starts), relation))
            free = ~np.isin(
                rows * self.graph.num_entities + targets[own], barred_rows * self.graph.num_entities + barred
            )
            allowed[own] = self.sources(relation)[sources[own]] & self.targets(relation)[targets[own]] & free
        return allowed

    def restrict(self, open_: Mask, sources: Ints, relations: Ints) -> None:
        """Clear the links that may not be guessed, in bool [rows, entities]."""
        for relation in np.unique(relations).tolist():
            own = np.flatnonzero(relations == relation)
            open_[own] &= self.targets(relation) & self.sources(relation)[sources[own], None]
        open_[self.barred(sources, relations)] = False

    def barred(self, sources: Ints, relations: Ints) -> tuple[Ints, Ints]:
        """The single links that are ruled out although both ends are allowed, as (row, target)."""
        looping = looping_types(self.graph)
        cells = [
            (row, target)
            for row, (source, relation) in enumerate(zip(sources.tolist(), relations.tolist(), strict=True))
            for target in self.withheld.targets(relation).get(source, [])
            + [source] * (type_of(relation) not in looping)
        ]
        rows, targets = np.array(cells, np.int64).reshape(-1, 2).T
        return rows, targets


@derived
def _connected(graph: Graph) -> Mask:
    connected = graph.adjacency.degree > 0
    for column in graph.properties:
        connected[column.holders] = True
    return connected


@derived
def _well_labelled(graph: Graph, relation: int) -> Mask:
    if not graph.labels:
        return _connected(graph) & roles_of(graph.adjacency).counts(relation).any()
    kinds = _kinds_of(graph)
    return _connected(graph) & (kinds @ (kinds.T @ (roles_of(graph.adjacency).counts(relation) > 0)))


@derived
def looping_types(graph: Graph) -> set[int]:
    return set(graph.type[graph.positive & (graph.head == graph.tail)].tolist())


@derived
def _kinds_of(graph: Graph) -> sparse.csr_array:
    return _kinds(graph.labels, graph.num_entities)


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
