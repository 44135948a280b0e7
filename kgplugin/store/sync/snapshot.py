"""A projection of the database at one moment, with the way back to Neo4j's ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Ints, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.store.sync.projection import Projection


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The same object is handed out until the projection's data changes, so it can key a cache."""

    graph: Graph
    projection: Projection  # with its keys resolved; a model stores this
    node_ids: Ints  # int64 [entities], ascending
    relationship_ids: Ints  # int64 [statements], ascending
    notes: tuple[str, ...] = ()  # what the user should be told, such as which property became the key

    def entities_of(self, node_ids: Sequence[int] | Ints) -> Ints:
        """The entity of each node, or -1 for one outside the projection."""
        return find_sorted(self.node_ids, np.asarray(node_ids, np.int64))

    def statements_of(self, relationship_ids: Sequence[int] | Ints) -> Ints:
        """The statement of each relationship, or -1 for one outside the projection."""
        return find_sorted(self.relationship_ids, np.asarray(relationship_ids, np.int64))
