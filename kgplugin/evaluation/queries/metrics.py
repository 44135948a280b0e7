"""The benchmark protocol for complex queries.

A hard answer is ranked among the entities that are neither easy nor hard answers, with ties at their mean rank. Means
run over a query's hard answers, then over the queries of a shape, then over shapes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch

from kgplugin.evaluation.queries.hardness import count_missing_edges
from kgplugin.evaluation.ranks import mean_ranks, ranking_metrics
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.inference.scorer import LinkScorer, shortlist_size
from kgplugin.logic.program import NOT, Batch, Program
from kgplugin.logic.projector import Projector
from kgplugin.logic.shapes import Query
from kgplugin.progress import Progress
from kgplugin.query.answers import Answers
from kgplugin.query.counting import expected_count, paper_count
from kgplugin.query.fuzzy import execute
from kgplugin.query.guided import GuidedSets

Answerer = Callable[[Program], tuple[Floats, float]]  # every entity's score, and the estimated number of answers
_SHORTLIST = shortlist_size(10)


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a model did on one query."""

    query: Query
    ranks: Floats  # [hard answers]
    estimated: float  # its number of answers


def as_users_ask(scorer: LinkScorer | None, graph: Graph) -> Answerer:
    """The guided executor. Its leading answers are scored from their links; the rest follow in their rough order."""

    def answer(program: Program) -> tuple[Floats, float]:
        batch = Batch([program])
        answers, (root,) = Answers(GuidedSets(scorer, graph), batch, batch.roots), batch.roots
        scores, leading = answers.beliefs[root].memberships.astype(float) - 1, answers.likely(root, _SHORTLIST)
        scores[leading] = [found.score or -1 for found in answers.of(root, leading)]
        return scores, expected_count(answers, root)

    return answer


def as_published(projector: Projector, num_entities: int, device: torch.device) -> Answerer:
    """GNN-QE's own executor and count."""

    @torch.no_grad()
    def answer(program: Program) -> tuple[Floats, float]:
        scores = execute([program], projector, num_entities, device)[0].cpu().numpy()
        return scores, paper_count(scores)

    return answer


def rank_answers(answer: Answerer, queries: Sequence[Query], progress: Progress | None = None) -> list[Outcome]:
    outcomes = []
    for number, query in enumerate(queries):
        if progress:
            progress.report(number / len(queries), f"{number:,} of {len(queries):,} queries")
        scores, count = answer(query.program)
        outcomes.append(Outcome(query, _hard_ranks(scores, query), count))
    return outcomes


def summarize(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    """Metrics for each shape, then `avg_p` and `avg_n`: their means over the shapes without and with negation."""
    by_shape = _by_shape(outcomes)
    rows = {
        shape: {"queries": len(group)} | _mean_metrics([outcome.ranks for outcome in group]) | _count_metrics(group)
        for shape, group in by_shape.items()
    }
    for name, negated in (("avg_p", False), ("avg_n", True)):
        if parts := [rows[shape] for shape, group in by_shape.items() if (NOT in group[0].query.program) == negated]:
            rows[name] = {key: _mean([part[key] for part in parts]) for key in parts[0]}
            rows[name]["queries"] = sum(part["queries"] for part in parts)
    return rows


def summarize_by_missing_edges(
    outcomes: Sequence[Outcome], observed: Adjacency, full: Adjacency
) -> dict[tuple[str, int], dict[str, Any]]:
    """Metrics for each shape and each number of edges that `observed` lacks on the cheapest way to an answer."""
    rows = {}
    for shape, group in _by_shape(outcomes).items():
        ranks: defaultdict[int, list[Floats]] = defaultdict(list)
        for outcome in group:
            missing: Ints = count_missing_edges(outcome.query.program, outcome.query.hard, observed, full)
            for count in np.unique(missing[missing >= 0]).tolist():
                ranks[count].append(outcome.ranks[missing == count])
        for count in sorted(ranks):
            rows[shape, count] = {"queries": len(ranks[count])} | _mean_metrics(ranks[count])
    return rows


def _by_shape(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.query.shape].append(outcome)
    return groups


def _mean(values: Sequence[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def _count_metrics(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    from scipy.stats import spearmanr  # slow to import

    true = np.array([len(outcome.query.easy) + len(outcome.query.hard) for outcome in outcomes])
    estimated = np.array([outcome.estimated for outcome in outcomes])
    varies = np.ptp(true) > 0 and np.ptp(estimated) > 0
    return {
        "mape": float((np.abs(estimated - true) / true).mean()),
        "spearman": float(spearmanr(true, estimated).statistic) if varies else None,
    }


def _hard_ranks(scores: Floats, query: Query) -> Floats:
    competing = np.ones(len(scores), bool)
    competing[query.easy] = competing[query.hard] = False
    return mean_ranks(scores[query.hard], scores, competing)


def _mean_metrics(ranks: Sequence[Floats]) -> dict[str, Any]:
    of_queries = list(map(ranking_metrics, ranks))
    return {name: fmean(metrics[name] for metrics in of_queries) for name in of_queries[0]}
