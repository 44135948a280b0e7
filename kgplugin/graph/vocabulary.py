"""The names that a model was trained on, and how a later graph maps onto them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.literals import nearest_literals
from kgplugin.graph.names import index_in
from kgplugin.graph.relations import directed, is_backwards


@dataclass(frozen=True, eq=False)
class Alignment:
    """For each id of a graph, the model's row for it, or -1 where the model has never seen it."""

    entities: Ints  # [entities]
    relations: Ints  # [relations], directed
    qualifier_names: Ints  # [qualifier names]
    literals: Ints  # [literals]; a new number or year between two known ones counts as the nearer

    @classmethod
    def identity(cls, graph: Graph) -> "Alignment":
        """For the graph that the model is being trained on."""
        sizes = graph.num_entities, graph.num_relations, len(graph.qualifiers.names), len(graph.qualifiers.literals)
        return cls(*(np.arange(size) for size in sizes))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    keys: pa.Array
    types: tuple[str, ...]
    qualifier_names: tuple[str, ...]
    literals: tuple[str, ...]

    @classmethod
    def of(cls, graph: Graph) -> "Vocabulary":
        return cls(graph.keys, graph.types, graph.qualifiers.names, graph.qualifiers.literals)

    def align(self, graph: Graph) -> Alignment:
        types = np.repeat(index_in(graph.types, self.types), 2)
        literals = index_in(graph.qualifiers.literals, self.literals).copy()
        unseen = np.flatnonzero(literals < 0)
        tokens = [graph.qualifiers.literals[place] for place in unseen.tolist()]
        for place, nearest in nearest_literals(tokens, self.literals).items() if tokens else ():
            literals[unseen[place]] = nearest
        return Alignment(
            index_in(graph.keys, self.keys),
            np.where(types < 0, -1, directed(types, is_backwards(np.arange(len(types))))),
            index_in(graph.qualifiers.names, self.qualifier_names),
            literals,
        )
