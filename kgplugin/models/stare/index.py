"""All that a model derives from a graph's statements alone, built once for the trainer and every predictor."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from kgplugin.graph.graph import Graph
from kgplugin.models.stare.companions import Companions
from kgplugin.models.stare.neighbourhoods import Neighbours
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import Numbering, read_statements


class Index:
    def __init__(self, graph: Graph, numbering: Numbering, settings: StarESettings) -> None:
        self.numbering, self.settings = numbering, settings
        self.origin, self.statements = read_statements(graph, numbering, settings.qualifiers)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.statements, self.settings)

    @cached_property
    def companions(self) -> Companions:
        return Companions(self.statements, self.settings)


_LATEST: WeakKeyDictionary[Graph, Index] = WeakKeyDictionary()


def index_of(graph: Graph, numbering: Numbering, settings: StarESettings) -> Index:
    index = _LATEST.get(graph)
    if not (
        index
        and index.settings == settings
        and np.array_equal(index.numbering.roles, numbering.roles)
        and np.array_equal(index.numbering.values, numbering.values)
    ):
        index = _LATEST[graph] = Index(graph, numbering, settings)
    return index
