import numpy as np

from kgplugin.inference.regions import Regions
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


def test_a_region_holds_where_a_route_leads_although_a_walk_would_not_get_there():
    noise = np.random.default_rng(0).integers((5000, 1, 5000), size=(200_000, 3))
    graph = graph_of(np.array([*noise, (0, 1, 5000), (5000, 0, 7), (7, 1, 5001), (5001, 1, 5002)]), 6000, 2)
    regions, asked = Regions(graph, 100), (np.array([0]), np.ones(1), 0)
    assert 5002 not in regions.around(*asked).entities
    assert 5002 in regions.around(*asked, routes=[(2, 0, 2, 2)]).entities
