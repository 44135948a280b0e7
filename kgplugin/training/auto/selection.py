"""Decides on validation which of the trained methods make up `auto`'s blend."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.catalog.trained_model import Head
from kgplugin.evaluation.ranking import rank, ranking_metrics
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.blend import equal_weights
from kgplugin.progress import Progress
from kgplugin.training.auto.stacking import StackingSet, gather
from kgplugin.training.loop import Run, validation_questions

_LEAST_GAIN = 0.001  # of MRR, for which a member is worth its time at every query
_FEWEST_QUESTIONS = 300  # on which that can be told
_HOPELESS = 0.05  # of the best member's MRR; that shows on a few questions
_CHECKED_QUESTIONS = 4000
_SLOW = 3.0  # times the quickest member
_BULK_SECONDS = 60.0  # for scoring every stored (source, relation), within which no member counts as slow
_BULK_QUALITY = 0.85  # the share of the MRR that the quick members must keep


@dataclass(frozen=True, eq=False)
class Choice:
    heads: tuple[Head, ...]
    kept: list[str]  # the heads' members, the fallback, and any method that the graph needs
    fallback: str | None
    validation: dict[str, Any]
    notes: list[str]


def choose(runs: Mapping[str, Run], seconds: float, progress: Progress) -> Choice:
    """The result is never worse on validation than the best single method."""
    split = next(iter(runs.values())).split
    questions, num_relations = validation_questions(split), split.graph.num_relations
    keyless = [method for method, run in runs.items() if not run.model.needs_keys]
    if not len(questions):
        head = Head(tuple(runs), equal_weights(len(runs), num_relations))
        note = f"With no validation edges, {', '.join(runs)} count equally."
        return Choice((head,), list(runs), next(iter(keyless), None), {}, [note])

    predictors = {method: run.predictor() for method, run in runs.items()}
    examples = gather(predictors, questions, 0.6 * seconds, progress)
    members = _useful(examples)
    head = Head(tuple(members), examples.fit(members))
    blend = head.bind(predictors, Alignment.identity(split.train))
    ranks = rank(blend, questions, min(examples.count, _CHECKED_QUESTIONS), 0.3 * seconds, progress)
    alone = {method: ranking_metrics(own[: len(ranks)]) for method, own in examples.ranks.items()}
    best, validation = max(alone, key=lambda method: alone[method]["mrr"]), ranking_metrics(ranks)
    scores = ", ".join(f"{method} {metrics['mrr']:.3f}" for method, metrics in alone.items())
    notes = [f"Validation MRR: {scores}; blending {', '.join(members)} gives {validation['mrr']:.3f}."]

    blended = validation["mrr"] >= alone[best]["mrr"]
    if not blended:
        members, validation = [best], alone[best]
        notes.append(f"So {best} ranks alone.")
    fallback = max(keyless, key=examples.mrr) if keyless and not set(members) <= set(keyless) else None
    kept = [m for m, run in runs.items() if m in members or m == fallback or run.model.is_required(split.train)]
    if not blended:
        head = Head((best,), equal_weights(1, num_relations) if len(kept) > 1 else None)
    heads = [head]
    if quick := _quick(examples, members, rows=len(split.train.adjacency) / 2):
        heads.append(Head(tuple(quick), examples.fit(quick)))
        notes.append(f"Whole-graph completion uses only {', '.join(quick)}, for speed.")
    if fallback:
        notes.append(f"Nodes added later are scored by {fallback}.")
    return Choice(tuple(heads), kept, fallback, validation, notes)


def _useful(examples: StackingSet) -> list[str]:
    """The members that the blend would miss. The slowest are the first to go."""
    best = max(map(examples.mrr, examples.ranks))
    members = [method for method in examples.ranks if examples.mrr(method) >= _HOPELESS * best]
    if examples.count >= _FEWEST_QUESTIONS and len(members) > 1:
        whole = examples.blended_mrr(members)
        for method in sorted(members, key=examples.seconds.__getitem__, reverse=True):
            others = [other for other in members if other != method]
            if others and examples.blended_mrr(others) > whole - _LEAST_GAIN:
                members = others
    return members


def _quick(examples: StackingSet, members: list[str], rows: float) -> list[str] | None:
    """The members for bulk work, if that should be fewer than all."""
    seconds = np.array([examples.seconds[method] for method in members])
    slow = (seconds > _SLOW * seconds.min()) & (seconds * rows > _BULK_SECONDS)
    quick = [method for method, is_slow in zip(members, slow, strict=True) if not is_slow]
    return (
        quick if slow.any() and examples.blended_mrr(quick) >= _BULK_QUALITY * examples.blended_mrr(members) else None
    )
