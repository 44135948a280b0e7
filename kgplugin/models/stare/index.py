"""All that a model derives from a graph's statements alone, built once for the trainer and every predictor."""

from functools import cached_property

import numpy as np

from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.models.stare.cooccurrence import Cooccurrences
from kgplugin.models.stare.neighbor_sampler import NeighborSampler
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import Numbering, read_statements


class StatementIndex:
    def __init__(self, graph: Graph, numbering: Numbering, settings: StarESettings) -> None:
        self.numbering, self.settings = numbering, settings
        self.origin, self.statements = read_statements(graph, numbering, settings.qualifiers)

    @cached_property
    def neighbor_sampler(self) -> NeighborSampler:
        return NeighborSampler(self.statements, self.settings)

    @cached_property
    def cooccurrence(self) -> Cooccurrences:
        return Cooccurrences(self.statements, self.settings)


@derived
def _latest(graph: Graph) -> dict[str, StatementIndex]:
    """Holds one index, so that retraining with other settings does not pile them up."""
    return {}


def index_of(graph: Graph, numbering: Numbering, settings: StarESettings) -> StatementIndex:
    index = _latest(graph).get("index")
    if not (
        index
        and index.settings == settings
        and np.array_equal(index.numbering.roles, numbering.roles)
        and np.array_equal(index.numbering.values, numbering.values)
    ):
        index = _latest(graph)["index"] = StatementIndex(graph, numbering, settings)
    return index
