from types import SimpleNamespace

import numpy as np
import torch

from kgplugin.budget import Allowance
from kgplugin.evaluation.ranking import Questions, rank_questions
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.blend import BlendPredictor, equal_weights
from kgplugin.training.auto.selection import choose
from kgplugin.training.auto.stacking import stacking_set
from tests.training.support import TablePredictor, random_table, towns

SPLIT = split_graph(towns(people=900, towns=60, countries=30))


def expert(types, seed, skill=5.0):
    """Noise, but for the types that it knows."""
    table, edges = random_table(SPLIT.graph, seed), SPLIT.graph.adjacency
    known = np.isin(edges.relation // 2, [SPLIT.graph.types.index(name) for name in types])
    table[edges.source[known], edges.relation[known], edges.target[known]] += skill
    return TablePredictor(SPLIT.train, table)


def chosen(**members):
    model = SimpleNamespace(scores_later_nodes=lambda: False, is_required=lambda graph: False)
    runs = {name: SimpleNamespace(split=SPLIT, model=model, predictor=lambda m=m: m) for name, m in members.items()}
    choice = choose(runs, Allowance())
    return choice, choice.ensembles[0].blend(members, Alignment.identity(SPLIT.train))


def mrr(predictor):
    return np.mean(1 / rank_questions(predictor, Questions.of(SPLIT.test, SPLIT.graph)))


def test_each_relation_leans_on_the_member_that_knows_it():
    births, citizens = expert(["BORN_IN"], 1), expert(["CITIZEN_OF"], 2)
    choice, blend = chosen(births=births, citizens=citizens)
    assert mrr(blend) > max(mrr(births), mrr(citizens)) + 0.3
    weights = choice.ensembles[0].weights
    born, citizen = (weights[SPLIT.graph.relation(name), :4].reshape(2, 2).sum(1) for name in ("BORN_IN", "CITIZEN_OF"))
    assert born[0] > born[1]
    assert citizen[1] > citizen[0]


def test_a_useless_member_is_dropped_and_costs_nothing():
    good = expert(SPLIT.graph.types, 1, skill=9)
    choice, _ = chosen(noise=expert([], 2), good=good)
    assert choice.selection.kept == ["good"]
    assert choice.validation["mrr"] >= np.mean(1 / rank_questions(good, Questions.of(SPLIT.valid, SPLIT.graph)))


def test_the_blend_scores_as_it_was_fitted():
    graph = towns(people=40, towns=8, countries=4)  # so few entities that all are candidates
    train = graph.select(np.arange(0, graph.num_statements, 2))
    members = {name: TablePredictor(train, random_table(graph, seed)) for seed, name in enumerate("ab")}
    questions = Questions.of(graph, graph)
    examples = stacking_set(members, questions, Allowance())
    weights = np.random.default_rng(0).normal(size=examples.fit(["a", "b"]).shape).astype(np.float32)
    fitted = (examples.features * torch.from_numpy(weights)[examples.relations, None]).sum(2)
    expected = 1 + ((fitted > 0) & ~examples.absent).sum(1)
    assert rank_questions(BlendPredictor(members, ["a", "b"], weights), questions).tolist() == expected.tolist()


def test_an_entity_that_one_member_lacks_falls_to_the_other():
    keyed, keyless = expert([], 1), expert(SPLIT.graph.types, 2)
    keyed.scorable[7] = False
    keyed.table[7] = keyed.table[:, :, 7] = -torch.inf
    members, weights = {"keyed": keyed, "keyless": keyless}, equal_weights(1, SPLIT.graph.num_relations)
    rows = torch.tensor([7, 8]), torch.tensor([2, 2])
    alone = BlendPredictor(members, ["keyed"], weights).score(*rows)
    assert alone[0].max() == alone[1, 7] == -torch.inf
    helped = BlendPredictor(members, ["keyed"], weights, keyless).score(*rows)
    assert helped.isfinite().all()
    assert helped[0].argsort().tolist() == keyless.score(*rows)[0].argsort().tolist()
