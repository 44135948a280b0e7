"""Calibration on a world whose every fact has a known chance, with a model that knows those chances."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from kgplugin.budget import Allowance
from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.holdout import other_folds, split_graph
from kgplugin.inference.calibration.fit import Known, calibrate
from kgplugin.inference.calibration.mass import with_bounded_mass
from kgplugin.inference.calibration.reliability import Bin, bin_of, calibration_error
from kgplugin.inference.calibration.sample import Sample, draw_sample
from kgplugin.inference.calibration.verdicts import Judged, refit, review_sample
from kgplugin.inference.features import GAPS, PLAIN, gaps_of
from tests.training.support import random_table, table_scorer

ENTITIES, TYPES = 400, 6


@pytest.fixture(scope="module")
def world():
    random = np.random.default_rng(0)
    logits = random.normal(-18, 8, (ENTITIES, TYPES, ENTITIES))
    logits[np.arange(ENTITIES), :, np.arange(ENTITIES)] = -50
    head, type_, tail = (random.random(logits.shape) < expit(logits)).nonzero()
    truth = Graph(pa.array(map(str, range(ENTITIES))), tuple("ABCDEF"), head, type_, tail)
    both_ways = np.stack([logits, logits.transpose(2, 1, 0)], 2).reshape(ENTITIES, 2 * TYPES, ENTITIES)
    return truth, both_ways


def calibrated(table, graph, folds=1, completeness=None):
    split = split_graph(graph)
    samples = [
        draw_sample(table_scorer(fold.train, table, restored=graph), fold.valid, Allowance())
        for fold in (split, *islice(other_folds(split, 0), folds - 1))
    ]
    return calibrate(Sample.of_folds(samples), graph, Known(completeness))


def thinned(truth, rates):
    chances = np.broadcast_to(rates, TYPES)[truth.type]
    return truth.select(np.flatnonzero(np.random.default_rng(1).random(truth.num_statements) > chances))


def proposals(truth, graph, table, pair_scorer):
    sources, relations = np.mgrid[:ENTITIES, : 2 * TYPES : 2].reshape(2, -1)
    scorer = table_scorer(graph, table, pair_scorer)
    rows, targets, confidence = scorer.propose(sources, relations, 20, least=0.02)
    return confidence, truth.stored.find(sources[rows], relations[rows], targets) >= 0, relations[rows] // 2


# An estimated completeness has noise of its own, which scales every confidence, and most where little is missing.
@pytest.mark.parametrize(
    ("hidden", "stated", "most_error"), [(0.1, None, 0.12), (0.1, 0.9, 0.06), (0.4, None, 0.04), (0.4, 0.6, 0.04)]
)
def test_confidences_hold_although_facts_are_missing(world, hidden, stated, most_error):
    truth, table = world
    graph = thinned(truth, hidden)
    pair_scorer, reliability = calibrated(table, graph, 3, stated)
    assert reliability.completeness == pytest.approx(1 - hidden, abs=0.04)

    confidence, true, _ = proposals(truth, graph, table, pair_scorer)
    assert calibration_error(confidence, true) < most_error
    assert reliability.bins[-1].held_out < 0.7 < reliability.bins[-1].precision < 1  # a naive fit states the first
    assert true[confidence >= reliability.threshold(0.8)].mean() > 0.8 - most_error
    with pytest.raises(InputError, match="does not reach a precision of 1"):
        reliability.threshold(1.0)


def test_completeness_is_estimated_for_each_type(world):
    rates = np.array([0.05, 0.5] * 3)
    pair_scorer, reliability = calibrated(world[1], graph := thinned(world[0], rates), 3)
    assert [row.completeness for row in reliability.types.values()] == pytest.approx(1 - rates, abs=0.07)
    assert calibration_error(*proposals(world[0], graph, world[1], pair_scorer)[:2]) < 0.075


def test_a_model_that_knows_nothing_is_sure_of_nothing(world):
    _, reliability = calibrated(random_table(world[0]), world[0])
    assert reliability.bins[-1].lowest <= 0.2


def test_a_gap_cannot_claim_many_more_facts_than_it_lacks(world):
    split = split_graph(graph := thinned(world[0], 0.2))
    sample = draw_sample(table_scorer(split.train, world[1], restored=graph), split.valid, Allowance())
    fitted, others = calibrate(sample, graph)[0], sample.select(~sample.held_out)
    own = (others.types == 0) & (gaps_of(others.features) == PLAIN)
    bias = fitted.types.bias.copy()
    bias[0, PLAIN] += 12
    inflated = replace(fitted, types=replace(fitted.types, bias=bias))
    bounded = with_bounded_mass(inflated, others, np.full((TYPES, GAPS), 1000.0))
    before, after = (scorer.probabilities(others.features, others.types) for scorer in (inflated, bounded))
    assert before[own] @ others.weights[own] > 5000
    assert after[own] @ others.weights[own] == pytest.approx(2000, rel=0.1)
    assert np.array_equal(before[~own], after[~own])


def test_a_stated_completeness_is_used(world):
    _, reliability = calibrated(world[1], world[0], 1, {"A": 0.3})
    assert reliability.types["A"].completeness == pytest.approx(0.3, abs=0.06)
    assert [row.basis for row in reliability.types.values()] == ["stated", *["assumed"] * 5]


@pytest.fixture(scope="module")
def overconfident(world):
    """A scorer, its bins, and links whose odds are a seventh of what it claims."""
    pair_scorer, _ = calibrated(world[1], world[0])
    random = np.random.default_rng(2)
    logits, types = np.sort(random.uniform(-2, 4, 5000)), random.integers(TYPES, size=5000)
    claimed = expit(logits)
    bins = [
        Bin(n / 10, own.sum(), claimed[own].mean(), 0, 0) for n in range(1, 10) if (own := bin_of(claimed) == n).any()
    ]
    return pair_scorer, bins, Judged(logits, types, random.random(5000) < expit(logits - 2), np.ones(5000, bool))


def test_a_hundred_verdicts_correct_the_probabilities(overconfident):
    pair_scorer, bins, links = overconfident
    sample = links.select(review_sample(expit(links.logits), 100))
    assert set(bin_of(expit(sample.logits))) == set(range(1, 10))
    refitted = refit(pair_scorer, sample, bins)
    before, after = (calibration_error(each.of_logits(*links[:2]), links.true) for each in (pair_scorer, refitted))
    assert after < 0.1 < 0.25 < before
    assert set(refitted.bases(links.types)) == {"reviewed"}
    np.testing.assert_allclose(refit(refitted, sample, bins).of_logits(*links[:2]), refitted.of_logits(*links[:2]))


def test_known_negatives_lower_the_probabilities_but_not_to_nothing(overconfident):
    pair_scorer, bins, links = overconfident
    listed = ~links.true & (np.random.default_rng(3).random(5000) < 0.3)
    refitted = refit(pair_scorer, links._replace(reviewed=~links.reviewed).select(listed), bins)
    assert calibration_error(refitted.of_logits(*links[:2]), links.true) < 0.15
    assert set(refitted.bases(links.types)) == {"assumed"}
