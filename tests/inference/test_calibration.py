"""Calibration on a world whose every fact has a known chance, with a model that knows those chances."""

from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from kgplugin.inference.proposals import plausible_sources
from kgplugin.training.calibration_sample import draw_sample
from scipy.special import expit

from kgplugin.budget import Allowance
from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.holdout import other_folds, split_graph
from kgplugin.inference.calibration.fit import calibrate
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.scorer import LinkScorer
from kgplugin.inference.withheld import Withheld
from tests.training.support import TablePredictor, random_table, towns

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


def calibrated(table, splits, completeness=None):
    first, *others = (
        draw_sample(lambda graph, *_: LinkScorer(TablePredictor(graph, table)), split, Allowance()) for split in splits
    )
    return calibrate(sum(others, first), 2 * TYPES, completeness)


# An estimated completeness has noise of its own, which scales every confidence.
@pytest.mark.parametrize(
    ("hidden", "stated", "most_error"), [(0.1, None, 0.075), (0.1, 0.9, 0.05), (0.4, None, 0.075), (0.4, 0.6, 0.05)]
)
def test_confidences_hold_although_facts_are_missing(world, hidden, stated, most_error):
    truth, table = world
    graph = truth.select(np.flatnonzero(np.random.default_rng(1).random(truth.num_statements) > hidden))
    split = split_graph(graph)
    served = TablePredictor(graph, table)
    calibration, reliability = calibrated(table, [split, *islice(other_folds(split, 0), 4)], stated)
    assert reliability.completeness == pytest.approx(1 - hidden, abs=0.03)

    sources, relations = np.array([(s, r) for r in range(0, 2 * TYPES, 2) for s in plausible_sources(served, r)]).T
    rows, targets, confidence = LinkScorer(served, calibration).propose(sources, relations, 10)
    true = truth.stored.find(sources[rows], relations[rows], targets) >= 0
    bins = (10 * confidence).astype(int)
    assert np.abs(np.bincount(bins, confidence - true)[1:]).sum() / np.count_nonzero(bins) < most_error
    assert reliability.bins[-1].held_out < 0.6 < reliability.bins[-1].precision  # what a naive fit would have stated
    assert true[confidence >= reliability.threshold(0.8)].mean() > 0.75
    with pytest.raises(InputError, match="does not reach a precision of 1"):
        reliability.threshold(1.0)


def test_a_model_that_knows_nothing_is_sure_of_nothing(world):
    split = split_graph(world[0])
    _, reliability = calibrated(random_table(split.graph), [split])
    assert reliability.bins[-1].lowest <= 0.2


def test_a_stated_completeness_is_used(world):
    split = split_graph(world[0])
    assert calibrated(world[1], [split], 0.3)[1].completeness == 0.3


def test_proposals_leave_out_stored_excluded_and_looping_links():
    graph = towns(people=24)
    predictor, sources = TablePredictor(graph, random_table(graph)), np.arange(graph.num_entities)
    relations = np.full(len(sources), graph.relation("BORN_IN"))
    rows, targets, confidence = LinkScorer(predictor).propose(
        sources, relations, 1000, Candidates(graph, Withheld([(3, relations[0], 5)]))
    )
    stored = {(h, t) for h, r, t in zip(graph.head, graph.type, graph.tail, strict=True) if r == 1}
    expected = {(a, b) for a in sources for b in sources if a != b} - stored - {(3, 5)}
    assert set(zip(rows, targets, strict=True)) == expected
    assert (np.diff(confidence)[np.diff(rows) == 0] <= 0).all()
