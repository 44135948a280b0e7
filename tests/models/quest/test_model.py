from dataclasses import replace

import numpy as np
import pytest
import torch

from kgplugin.evaluation.ranking import Protocol
from kgplugin.evaluation.report import evaluate_links
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.vocabulary import Alignment, Vocabulary
from kgplugin.models.quest import Quest
from kgplugin.models.quest.spectral import laplacian
from kgplugin.progress import Progress
from tests.training.support import scorer_of

SMALL = {"rank": 8, "hidden": 32, "batchSize": 128}


@pytest.fixture(scope="module")
def split():
    """Six clubs whose members like each other. Likes of even members are sure, the rest are not."""
    random = np.random.default_rng(0)
    pairs = [(a, b) for a in range(72) for b in range(72) if a != b and a // 12 == b // 12 and random.random() < 0.8]
    graph = graph_of_triples([(f"p{a}", "likes", f"p{b}") for a, b in pairs])
    stated = np.array([0.3 if b % 2 else 0.85 for _, b in pairs]) + random.normal(0, 0.04, len(pairs))
    return split_graph(replace(graph, confidence=stated.clip(0.01, 1).astype(np.float32)))


def fit(graph, steps, **settings):
    model = Quest.create(graph, 10, SMALL | settings)
    trainer = model.trainer(graph, 0)
    losses = [trainer.step(step / steps) for step in range(steps)]
    assert np.isfinite(losses).all()
    return model


def bound(model, graph):
    return model.bind(graph, Alignment.identity(graph))


def triples_of(graph):
    return np.stack([graph.head, graph.type, graph.tail])


@pytest.fixture(scope="module")
def model(split):
    return fit(split.train, 300)


def test_it_learns_links_and_confidences(model, split):
    report, _ = evaluate_links(scorer_of(bound(model, split.train)), split.test, split.graph, Protocol(tails_only=True))
    assert report["wmrr"] > 0.4 and report["mse"] < 0.1 * report["mseOfMean"]


def test_intervals_cover_held_out_confidences(model, split):
    predicted, low, high = bound(model, split.train).estimate(triples_of(split.test), Progress())
    assert ((low <= predicted) & (predicted <= high)).all() and (high - low).mean() < 0.3
    assert ((low <= split.test.confidence) & (split.test.confidence <= high)).mean() > 0.75


def test_the_task_weights_and_the_generator_learn(model):
    assert (model.task_weights.log_lambdas.abs() > 0.01).all() and model.generator.last.weight.any()


@pytest.mark.parametrize(
    "switch",
    [
        {"spectral": False},
        {"smoothness": 0},
        {"smoothnessUntil": 1},
        {"pseudoLabels": False},
        {"taskWeights": False},
        {"distribution": False},
        {"evidence": False},
        {"ranking": "hinge"},
        {"ranking": "off"},
    ],
    ids=str,
)
def test_each_switch_changes_the_training(split, switch):
    assert not torch.equal(fit(split.train, 24).entities, fit(split.train, 24, **switch).entities)


def test_training_repeats(split):
    assert torch.equal(fit(split.train, 24).entities, fit(split.train, 24).entities)


def test_smoothness_ends_where_pseudo_labels_start(split):
    def entities_and_generator(elapsed, **settings):
        model = Quest.create(split.train, 10, SMALL | settings)
        trainer = model.trainer(split.train, 0)
        for _ in range(20):
            trainer.step(elapsed)
        return model.entities, model.generator.last.weight

    for elapsed, early in (0.09, True), (0.1, False):
        (smooth, generator), (plain, _) = entities_and_generator(elapsed), entities_and_generator(elapsed, smoothness=0)
        assert torch.equal(smooth, plain) == generator.any() == (not early)


def test_the_start_is_smooth_over_the_graph(split):
    graph = split.train
    matrix = laplacian(graph.num_entities, graph.head, graph.tail, graph.confidence)
    spectral, random = fit(graph, 1).entities.numpy(), Quest.create(graph, 10, SMALL).entities.numpy()
    assert spectral.std() == pytest.approx(random.std(), rel=0.1)
    assert (spectral * (matrix @ spectral)).sum() < 0.7 * (random * (matrix @ random)).sum()


@pytest.mark.parametrize("stated", [[0.5], [1, 0, np.nan], [np.nan, np.nan], None])
def test_tiny_graphs_train(stated):
    graph = graph_of_triples([(f"a{n}", "r", f"b{n}") for n in range(len(stated or "ab"))])
    graph = replace(graph, confidence=stated and np.array(stated, np.float32))
    estimates = bound(fit(graph, 40), graph).estimate_confidence(*torch.tensor([[0], [0], [1]]))
    assert (estimates is not None) == Quest.is_applicable(graph, {})
    assert estimates is None or 0 <= estimates.item() <= 1


def test_a_zero_is_learned_and_an_unknown_is_not():
    kinds = {"zero": [0.0], "unknown": [0.6, np.nan, np.nan], "sure": [1.0]}
    graph = graph_of_triples([(f"a{n}", type_, f"{type_}{n % 4}") for type_ in kinds for n in range(30)])
    graph = replace(graph, confidence=np.concatenate([np.resize(s, 30) for s in kinds.values()], dtype=np.float32))
    predicted = bound(fit(graph, 300), graph).estimate(triples_of(graph), Progress()).predicted
    assert predicted.reshape(3, 30).mean(1) == pytest.approx([0, 0.6, 1], abs=0.1)


def test_a_restored_model_estimates_alike_on_a_grown_graph(model, split):
    news = graph_of_triples([("new", "likes", "p1"), ("p2", "admires", "p3")])
    grown = concatenate([split.train, news])
    restored = Quest.restore(model.settings, model.state_dict()).bind(grown, Vocabulary.of(split.train).align(grown))
    after = restored.estimate(triples_of(grown), Progress()).predicted
    before = bound(model, split.train).estimate(triples_of(split.train), Progress()).predicted
    assert after[:-2] == pytest.approx(before, abs=1e-5)
    assert after[-2] < 0.5 and 0 <= after[-1] <= 1  # likes of p1 are unsure
