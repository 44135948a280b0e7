"""Which links may be guessed at all, whatever a model scores.

Both ends must have an edge, and a label that the relationship type has been seen with at that end. An entity links to
itself only by a type that has a stored self-loop. A withheld link is never guessed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from kgplugin.graph.arrays import Ints, Mask, find_sorted
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.withheld import Withheld


class Candidates:
    """The limits on one graph's guesses. Masks are shared: do not change them."""

    def __init__(self, graph: Graph, withheld: Withheld | None = None, any_label: bool = False) -> None:
        """`any_label` lifts the limit on labels."""
        self.graph, self.withheld, self.any_label = graph, withheld or Withheld(), any_label

    @property
    def connected(self) -> Mask:
        """bool [entities]: those that have an edge."""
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
        return self.sources(inverse(relation))

    def of_source(self, source: int, relation: int, among: Ints | None = None) -> Mask:
        """bool [entities]: the allowed targets of one source; or bool [among], for some entities in ascending order."""
        allowed = self.targets(relation)
        allowed = (allowed if among is None else allowed[among]) & self.sources(relation)[source]
        withheld = self.withheld.targets(relation).get(source, [])
        barred = np.array(withheld if type_of(relation) in _looping(self.graph) else [*withheld, source], np.int64)
        places = barred if among is None else find_sorted(among, barred)
        allowed[places[places >= 0]] = False
        return allowed


@derived
def _connected(graph: Graph) -> Mask:
    return graph.adjacency.degree > 0


@derived
def _well_labelled(graph: Graph, relation: int) -> Mask:
    if not graph.labels:
        return _connected(graph) & roles_of(graph.adjacency).counts(relation).any()
    kinds = _kinds_of(graph)
    return _connected(graph) & (kinds @ (kinds.T @ (roles_of(graph.adjacency).counts(relation) > 0)))


@derived
def _looping(graph: Graph) -> set[int]:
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
