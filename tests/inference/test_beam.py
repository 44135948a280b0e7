from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kgplugin.inference.beam import SUREST_GUESS

from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.scorer import LinkScorer
from tests.training.support import TablePredictor, entity, random_table, towns

GRAPH = towns(people=6, towns=3, countries=2)
MEMBERSHIPS = st.lists(st.sampled_from([0, 0, 0.3, 0.8, 1]), min_size=11, max_size=11)


@settings(max_examples=30)
@given(MEMBERSHIPS, st.integers(0, 5))
def test_a_wide_beam_is_the_noisy_or_over_all_edges(memberships, relation):
    predictor, members, edges = (
        TablePredictor(GRAPH, random_table(GRAPH)),
        torch.tensor(memberships).float(),
        GRAPH.stored,
    )
    chances = torch.from_numpy(LinkScorer(predictor).guess(np.arange(11), relation))
    chances[edges.source[edges.relation == relation], edges.target[edges.relation == relation]] = 1
    expected = 1 - (1 - members[:, None] * chances).prod(0)
    with patch("kgplugin.inference.beam._NEGLIGIBLE", 0):
        projected = LinkScorer(predictor).project(members[None], torch.tensor([relation]))[0]
    torch.testing.assert_close(projected, expected, atol=1e-3, rtol=0)


def test_stored_edges_are_followed_from_beyond_the_beam_and_only_they_reach_one():
    graph = towns()
    predictor = TablePredictor(graph, 50 * random_table(graph))
    projected = LinkScorer(predictor).project(
        torch.ones(1, graph.num_entities), torch.tensor([graph.relation("BORN_IN")])
    )[0]
    is_town = np.array([key.startswith("t") for key in graph.keys.to_pylist()])
    assert (projected[is_town] == 1).all()
    assert projected[~is_town].max() <= SUREST_GUESS


def test_a_stored_statement_counts_only_under_its_qualifiers():
    graph = graph_of_triples([("a", "R", "b"), ("a", "R", "c")])
    graph = replace(graph, qualifiers=Qualifiers(np.arange(2), np.zeros(2, int), np.array([3, 4]), ("in",), ("x", "y")))
    projected = LinkScorer(TablePredictor(graph, random_table(graph))).project(
        torch.eye(3)[:1], torch.tensor([0]), [((0, 4),)]
    )
    assert (projected[0] == 1).tolist() == [False, False, True]


def test_affinity_tells_who_could_have_a_relation():
    graph = graph_of_triples([("a", "BORN", "t"), ("b", "BORN", "t"), ("a", "CITIZEN", "c")])
    affinity = roles_of(graph.adjacency).affinity(graph.relation("CITIZEN"))
    assert np.exp([affinity[entity(graph, key)] for key in "abt"]) == pytest.approx([1, 0.5, 0], abs=0.01)
