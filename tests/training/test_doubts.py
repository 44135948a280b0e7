from dataclasses import replace

import numpy as np
import pytest

from kgplugin.errors import Cancelled, InputError
from kgplugin.graph.merging import graph_of_triples
from kgplugin.progress import Progress
from kgplugin.training import doubts
from kgplugin.training.doubts import assign_folds, find_doubts


def clubs(*more):
    pairs = [(a, b) for a in range(48) for b in range(48) if a != b and a // 12 == b // 12 and (a + b) % 5]
    return graph_of_triples([*more, *[(f"p{a}", "knows", f"p{b}") for a, b in pairs]])


def test_errors_lead_even_when_repeated_and_no_model_sees_what_it_judges(monkeypatch):
    graph = clubs(("p0", "knows", "p20"), ("p0", "knows", "p20"), ("p20", "knows", "p0"), ("p30", "knows", "p45"))
    seen, describe = [], doubts._features

    def watched(model, trained_on, triples, *rest):
        seen.append((trained_on.stored.find(triples[0], 2 * triples[1], triples[2]) >= 0).any())
        return describe(model, trained_on, triples, *rest)

    monkeypatch.setattr(doubts, "_features", watched)
    found = find_doubts(graph, 600, 0, Progress())
    assert set(np.argsort(-found.doubt)[:4]) == {0, 1, 2, 3} and np.median(found.doubt) < 0.05
    assert np.isnan(found.estimates.predicted).all()
    assert seen and not any(seen)


def test_a_triple_shares_its_fold_with_its_inverse():
    graph = clubs()
    folds = assign_folds(graph, np.random.default_rng(0))
    fold_of = dict(zip(zip(graph.head, graph.tail, strict=True), folds, strict=True))
    assert all(fold == fold_of[tail, head] for (head, tail), fold in fold_of.items())
    assert np.ptp(np.bincount(folds)) <= 2


def test_too_few_edges_are_refused():
    graph = clubs()
    zeros = replace(graph, confidence=(np.arange(graph.num_statements) < 3).astype(np.float32))
    with pytest.raises(InputError, match="Only 3 pairs"):
        find_doubts(zeros, 1, 0, Progress())


def test_it_can_be_cancelled():
    progress = Progress(lambda own: own.cancelled.set())
    with pytest.raises(Cancelled):
        find_doubts(clubs(), 600, 0, progress)
