"""An honest report on held-out statements: by type, and beside baselines that learn nothing."""

from typing import Any

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.errors import InputError
from kgplugin.evaluation.classification import ScoredLinks
from kgplugin.evaluation.link_ranking import rank_links
from kgplugin.evaluation.ranking import (
    Popularity,
    Protocol,
    Questions,
    confidence_metrics,
    error_metrics,
    rank_questions,
)
from kgplugin.evaluation.ranks import ranking_metrics, standard_error
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import is_forwards, type_of
from kgplugin.graph.splits import FEWEST_TEST_TRIPLES
from kgplugin.graph.statistics.confidence import type_means
from kgplugin.inference.scorer import LinkScorer


def evaluate_links(
    scorer: LinkScorer,
    test: Graph,
    known: Graph,
    protocol: Protocol | None = None,
    allowance: Allowance | None = None,
    negatives: Graph | None = None,
) -> tuple[dict[str, Any], Floats]:
    """The report and the ranks, of a random sample if time runs out. `known` holds every true statement."""
    predictor, graph, allowance = scorer.predictor, scorer.graph, allowance or Allowance()
    if protocol is None:
        qualified = predictor.uses_qualifiers and len(test.qualifiers) > 0
        protocol = Protocol(filter_by_qualifiers=qualified, linked_candidates_only=qualified)
    questions = Questions.of(test, known, protocol)
    if not len(questions):
        raise InputError("There are no test statements to judge the model on.")
    ranks = rank_links(scorer, questions, allowance.share(0.85))
    links = ScoredLinks.of(scorer, test, known, negatives, allowance.share(1))
    baseline = rank_questions(Popularity(graph), questions, len(ranks), Allowance.unlimited(allowance.budget.progress))
    sources, relations, answers = (
        ids[: len(ranks)] for ids in (questions.sources, questions.relations, questions.answers)
    )

    facts = np.arange(len(ranks)) // (1 if protocol.tails_only else 2)
    report = _scores(ranks, baseline, facts) | links.metrics() | confidence_metrics(predictor, questions, ranks)
    if "mse" in report:
        report |= _errors_of_means(graph, questions.confidence[: len(ranks)], relations)
    by_type = []
    for type_ in np.unique(type_of(relations)).tolist():
        own = type_of(relations) == type_
        by_type.append(
            {"type": graph.types[type_]} | _scores(ranks[own], baseline[own], facts[own]) | links.metrics(type_)
        )
    notes = []
    statements = int(test.positive.sum())
    if statements < FEWEST_TEST_TRIPLES:
        notes.append(f"{statements} test statements are too few for these scores to mean much.")
    if len(ranks) < len(questions):
        notes.append(f"The time allowed a random {len(ranks):,} of {len(questions):,} rankings.")
    if (seen := graph.adjacency.find(sources, relations, answers) >= 0).any():
        notes.append(f"{seen.mean():.1%} of the test triples are also in the model's graph, which inflates the scores.")
        report["mrrUnseen"] = None if seen.all() else ranking_metrics(ranks[~seen])["mrr"]
    if (unknown := ~(scorer.scorable[sources] & scorer.scorable[answers])).any():
        notes.append(
            f"{unknown.mean():.1%} of the test triples have a node that the model does not know. They count as misses."
        )
    return report | {
        "statements": statements,
        "types": sorted(by_type, key=lambda row: -row["rankings"]),
        "notes": notes,
    }, ranks


def _scores(ranks: Floats, baseline: Floats, facts: Ints) -> dict[str, Any]:
    popularity = ranking_metrics(baseline)
    beside = {"popularityMrr": popularity["mrr"], "popularityHits10": popularity["hits10"]}
    return {"rankings": len(ranks)} | ranking_metrics(ranks) | {"mrrError": standard_error(1 / ranks, facts)} | beside


def _errors_of_means(graph: Graph, stated: Floats, relations: np.ndarray) -> dict[str, Any]:
    """The errors of always guessing the graph's mean confidence, and the type's."""
    if graph.confidence is None or np.isnan(graph.confidence).all():
        return {}
    rated = ~np.isnan(stated) & is_forwards(relations)
    guesses = {"OfMean": np.nanmean(graph.confidence), "OfTypeMean": type_means(graph)[type_of(relations[rated])]}
    return {
        metric + name: value
        for name, guess in guesses.items()
        for metric, value in error_metrics(guess, stated[rated]).items()
    }
