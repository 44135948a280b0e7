import numpy as np

from kgplugin.query.regions import Regions
from tests.query.support import graph_of


def test_a_region_is_a_bounded_subgraph_with_the_sources_neighbours_and_the_commonest_targets():
    random = np.random.default_rng(0)
    triples = random.integers((20_000, 2, 20_000), size=(60_000, 3))
    triples[:5000, 1:] = 0, 7  # a hub
    graph = graph_of(triples, 20_000, 2)
    edges, source = graph.stored, 11
    for start in 7, source:
        region = Regions(graph, 400).around(np.array([start]), np.ones(1), 0)
        assert len(region.entities) <= 601
        head, tail = region.entities[region.graph.head], region.entities[region.graph.tail]
        assert (edges.find(head, 2 * region.graph.type, tail) >= 0).all()
    assert {7, *edges.target[edges.source == source]} <= set(region.entities)
