"""Calibration on several folds of a small graph, and on the sampled rows of a large one."""

import numpy as np
import pytest

from kgplugin.budget import Budget
from kgplugin.catalog.record import Recipe
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.inference import columns
from kgplugin.inference.ensemble import Ensemble
from kgplugin.inference.rows import BEST, SHARE
from kgplugin.models.complex import ComplEx
from kgplugin.progress import Progress
from kgplugin.training import api
from kgplugin.training.cross_fitting import gather_sample
from kgplugin.training.loop import TrainingLoop
from kgplugin.training.planning import plan
from tests.training.support import town_facts, towns, triples_of


def test_each_fold_adds_edges_that_its_model_has_not_seen():
    random = np.random.default_rng(0)
    split = split_graph(graph_of_triples([(str(a), "R", str(b)) for a, b in random.integers(30, size=(300, 2))]))
    run = TrainingLoop(ComplEx.create(split.train, 1, {"regularization": 0}), split, 0, Budget(60, Progress()))
    run.take_steps(100)
    alone, folded = (gather_sample({"complex": run}, [Ensemble(("complex",))], Recipe(), 60, s) for s in (0, 60))
    assert folded.held_out.sum() > 5 * alone.held_out.sum()
    unstored = [sample.weights[~sample.held_out].sum() for sample in (alone, folded)]
    assert unstored[1] == pytest.approx(unstored[0], rel=0.5)
    # Random edges cannot be guessed, so only those of a model's own training would come first.
    first = np.isclose(folded.features[:, SHARE], folded.features[:, BEST])
    assert first[folded.held_out].mean() < 0.3


def test_a_large_graph_is_completed_and_calibrated_on_sampled_rows(monkeypatch):
    monkeypatch.setattr(columns, "MAX_DENSE", 1000)
    facts = town_facts(people=3000, towns=300, countries=100)
    hidden = {fact for fact in facts if hash_of(fact) < 0.1}
    graph = graph_of_triples([fact for fact in facts if fact not in hidden])
    model = api.train(graph, method="rules", minutes=0.05, steps=40)

    scorer, relation = model.bind(graph), graph.relation("CITIZEN_OF")
    sources = scorer.plausible_sources(relation)
    rows, targets, confidence = scorer.propose(sources, np.full(len(sources), relation), 10)
    keys, sure = graph.keys.to_pylist(), confidence > 0.5
    written = {(keys[s], "CITIZEN_OF", keys[t]) for s, t in zip(sources[rows[sure]], targets[sure], strict=True)}
    assert not written & set(triples_of(graph))
    assert len(written & hidden) > max(0.9 * len(written), 200)


def hash_of(fact):
    return np.random.default_rng(list("".join(fact).encode())).random()


@pytest.mark.parametrize(("minutes", "methods"), [(0.001, ["rules", "complex"]), (1, ["rules", "complex", "gnn-qe"])])
def test_a_method_is_left_out_of_a_budget_in_which_it_would_learn_nothing(minutes, methods):
    tried, notes = plan(Recipe(minutes=minutes, device="cpu"), towns())
    assert tried == methods
    assert ("gnn-qe is tried from" in " ".join(notes)) == ("gnn-qe" not in methods)
