"""What is particular to GNN-QE: its neighbourhoods, its dropout, and learning rules that hold for new entities."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment, Vocabulary
from kgplugin.logic.dropout import PairedDropout
from kgplugin.models.gnn_qe import GnnQe, heuristics
from kgplugin.models.gnn_qe.subgraph_sampler import NODE_FEATURES, SubgraphSampler

CPU = torch.device("cpu")
CITIZEN_OF = 4  # directed
quick = settings(max_examples=25, deadline=None, derandomize=True)


def graph_of(entities, types, triples):
    return Graph(pa.nulls(entities, pa.string()), types, *np.array(triples, np.int32).reshape(-1, 3).T)


def random_graph(seed, entities=40, statements=150):
    triples = np.random.default_rng(seed).integers([entities - 1, 3, entities - 1], size=(statements, 3))
    return graph_of(entities, ("a", "b", "c"), triples)


def world(seed, people):
    """People are citizens of the country that they live in, and visit another. The first ten lack their citizenship."""
    rng = np.random.default_rng(seed)
    towns, countries = people + np.arange(20), people + 20 + np.arange(10)
    home, visited = rng.integers(20, size=(2, people))
    triples = [(town, 1, countries[number % 10]) for number, town in enumerate(towns)]
    triples += [(person, 0, towns[home[person]]) for person in range(people)]
    triples += [(person, 3, towns[visited[person]]) for person in range(people)]
    triples += [(person, 2, countries[home[person] % 10]) for person in range(10, people)]
    return graph_of(people + 31, ("LIVES_IN", "IN", "CITIZEN_OF", "VISITED"), triples), countries[home[:10] % 10]


def trained(steps, **overrides):
    graph, _ = world(0, 60)
    model = GnnQe.create(graph, 1, {"layers": 2, "batchSize": 16, "learningRate": 0.01} | overrides)
    trainer = model.trainer(graph, 0)
    for step in range(steps):
        trainer.step(step / steps)
    return model, Vocabulary.of(graph)


def rule_accuracy(model, vocabulary):
    graph, countries = world(1, 80)
    scores = model.bind(graph, vocabulary.align(graph)).score(torch.arange(10), torch.full((10,), CITIZEN_OF))
    return (scores.argmax(1).numpy() == countries).mean()


@pytest.mark.parametrize("overrides", [{}, {"aggregation": "sum", "neighborhood": 40}, {"projection": "compgcn"}])
def test_learns_a_rule_that_holds_for_new_entities(overrides):
    assert rule_accuracy(*trained(80, **overrides)) >= 0.9


def test_nothing_is_guessed_without_evidence():
    model, vocabulary = trained(2)
    graph, _ = world(1, 80)
    graph = replace(graph, types=(*graph.types[:3], "NEW"))
    predictor, isolated, new = model.bind(graph, vocabulary.align(graph)), graph.num_entities - 1, 6
    scores = predictor.score(torch.tensor([0, isolated, 0]), torch.tensor([new, CITIZEN_OF, CITIZEN_OF]))
    assert scores[:2].isneginf().all()
    assert scores[2].isfinite().tolist() == predictor.scorable.tolist() == [True] * isolated + [False]

    sets = torch.zeros(2, graph.num_entities)
    sets[0, 0] = 0.5
    projected = predictor.project(sets, torch.tensor([new, CITIZEN_OF]))
    visited = graph.tail[(graph.head == 0) & (graph.type == 3)].item()
    assert projected.nonzero().tolist() == [[0, visited]]
    assert projected[0, visited] == 0.5


def test_a_graph_that_has_lost_every_edge():
    model, _ = trained(1)
    graph = world(0, 60)[0].select(np.arange(0))
    assert model.bind(graph, Alignment.identity(graph)).score(torch.tensor([0]), torch.tensor([0])).isneginf().all()


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="projection"):
        GnnQe.create(random_graph(0), 1, {"projection": "rgcn"})


@quick
@given(st.integers(0, 999), st.integers(1, 60))
def test_strongest_takes_the_best_up_to_its_budget(seed, budget):
    rng = np.random.default_rng(seed)
    score = (2.0 ** rng.integers(-30, 5, 50) * (rng.random(50) < 0.8)).astype(np.float32)
    chosen = np.empty(51, np.uint32)
    chosen = chosen[: heuristics.top_within_budget(score, np.ones_like(score), float(budget), chosen)]
    assert len(set(chosen)) == len(chosen)
    assert sorted(score[chosen]) == sorted(score[score > 0])[-budget:]


@quick
@given(st.integers(0, 999), st.integers(2, 50), st.integers(1, 8))
def test_a_neighborhood_is_a_bounded_part_of_the_graph(seed, size, fan_in):
    adjacency = random_graph(seed).adjacency
    sets = np.random.default_rng(seed).random((2, 40), np.float32) ** 9
    subgraphs = SubgraphSampler(adjacency, size, fan_in).sample(sets, np.array([0, 3]), CPU)
    for nodes, (receiver, sender, relation, _) in zip(subgraphs.nodes.numpy(), subgraphs.edges.listed, strict=True):
        assert len(set(nodes)) == min(size, 40)
        edges = adjacency.find(nodes[receiver.numpy()], relation.numpy(), nodes[sender.numpy()])
        assert (edges >= 0).all() and len(set(edges)) == len(edges)
        inside = np.bincount(adjacency.source, np.isin(adjacency.target, nodes), 40)[nodes]
        heard = np.bincount(receiver, minlength=len(nodes))
        assert (heard <= fan_in).all() and (heard == inside)[inside <= fan_in].all()


@quick
@given(st.integers(0, 999))
def test_hidden_edges_leave_no_trace(seed):
    graph = random_graph(seed)
    adjacency, relation = graph.adjacency, np.array([2 * graph.type[0]])
    walked = adjacency.edges_from(graph.head[:1], relation)[1]
    hidden = PairedDropout(adjacency, 0.25, np.random.default_rng(seed)).draw(walked, sure=1)
    thinned = graph.select(np.flatnonzero(~np.isin(adjacency.find(graph.head, 2 * graph.type, graph.tail), hidden)))
    assert len(thinned.adjacency) == len(adjacency) - len(hidden)

    sets = np.eye(40, dtype=np.float32)[graph.head[:1]]
    masked = SubgraphSampler(adjacency, 40, 99).sample(sets, relation, CPU, [hidden])
    removed = SubgraphSampler(thinned.adjacency, 40, 99).sample(sets, relation, CPU)
    # What is typical of a relation's targets is counted once, over the whole graph.
    local = sorted(set(range(NODE_FEATURES - 1)) - {heuristics.TYPICAL, heuristics.NEAR_AND_TYPICAL})
    torch.testing.assert_close(masked.node_features[..., local], removed.node_features[..., local])
    torch.testing.assert_close((masked.carried, masked.set_features), (removed.carried, removed.set_features))
    torch.testing.assert_close(masked.edges.listed[0][:3], removed.edges.listed[0][:3])


def test_dropout_imitates_how_edges_go_missing():
    graph = graph_of(100, ("a", "b"), [(node, kind, node + 1) for node in range(99) for kind in range(2)])
    dropout = PairedDropout(graph.adjacency, 0.25, np.random.default_rng(0))
    dropout.match_missingness(graph_of(100, graph.types, [(node, 0, node + 2) for node in range(90)]).adjacency)
    assert dropout.whole_link > 0.95
    assert len(dropout.draw(graph.adjacency.find(np.array([5]), 0, np.array([6])), sure=1)) == 4
    dropout.match_missingness(graph_of(100, graph.types, [(node + 1, 0, node) for node in range(90)]).adjacency)
    assert dropout.whole_link < 0.5
