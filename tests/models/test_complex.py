from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.adagrad import adagrad
from kgplugin.models.complex import ComplEx
from kgplugin.models.complex.gradients import automatic_gradients, manual_gradients
from kgplugin.models.complex.trainer import draw_batches, inclusion_probabilities
from tests.training.support import ask, towns

CPU = torch.device("cpu")


def test_a_score_is_the_real_part_of_the_complex_product():
    graph = graph_of_triples([("a", "R", "b")])
    model = ComplEx.create(graph, 1, {"rank": 1})
    model.trainer(graph, 0)
    model.entities[:] = torch.tensor([[1.0, 2.0], [3.0, -1.0]])
    model.relations[0] = torch.tensor([0.5, 2.0])
    expected = ((1 + 2j) * (0.5 + 2j) * (3 + 1j)).real
    assert ask(model.bind(graph, Alignment.identity(graph)), "a", "R")["b"] == pytest.approx(expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize(("negatives", "relation_prediction", "weighted"), [(5, 0.0, False), (1000, 0.7, True)])
def test_the_written_gradients_equal_autograd(dtype, tolerance, negatives, relation_prediction, weighted):
    graph = towns(people=24)
    torch.manual_seed(0)
    entities, relations = 0.5 * torch.randn(graph.num_entities, 14), 0.5 * torch.randn(graph.num_relations, 14)
    batch = next(draw_batches(graph.adjacency, 40, negatives, 0, CPU))
    if weighted:
        batch = replace(batch, weights=torch.rand(40), margin=0.5)
    expected = automatic_gradients(entities, relations, batch, 0.03, relation_prediction)
    found = manual_gradients(entities, relations, batch, 0.03, relation_prediction, dtype)
    assert found.loss == pytest.approx(expected.loss, abs=tolerance)
    torch.testing.assert_close(found.entities, expected.entities, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(found.relations, expected.relations, atol=tolerance, rtol=tolerance)


def test_the_sparse_update_equals_torchs_adagrad():
    table, squares, rows = torch.randn(6, 5), torch.zeros(6, 5), torch.tensor([4, 1])
    dense = table.clone().requires_grad_()
    optimizer = torch.optim.Adagrad([dense], lr=0.2)
    for gradients in torch.randn(3, 2, 5):
        dense.grad = torch.zeros(6, 5).index_copy(0, rows, gradients)
        optimizer.step()
        adagrad(table, squares, rows, gradients, 0.2)
    torch.testing.assert_close(table, dense.detach())


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any), st.integers(1, 30))
def test_chances_sum_to_the_number_of_candidates(degrees, count):
    degree = np.array(degrees)
    count = min(count, np.count_nonzero(degree))
    chances = inclusion_probabilities(degree, count)
    assert chances.sum() == pytest.approx(count)
    assert chances.max() <= 1
    assert np.array_equal(chances > 0, degree > 0)


def test_candidates_are_distinct_and_drawn_with_their_stated_chance():
    adjacency = towns(people=24).adjacency
    batches, drawn = draw_batches(adjacency, 16, 12, 0, CPU), np.zeros(adjacency.num_entities)
    for _ in range(1000):
        batch = next(batches)
        assert len(set(batch.rows.tolist())) == len(batch.rows)
        assert batch.rows[batch.targets].tolist() == adjacency.target[batch.edges].tolist()
        drawn[batch.rows[:12]] += 1 / 1000
    np.testing.assert_allclose(drawn, inclusion_probabilities(adjacency.degree, 12), atol=0.06)
