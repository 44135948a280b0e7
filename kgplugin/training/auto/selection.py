"""Decides on validation which of the trained methods make up `auto`'s blend."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.budget import Allowance
from kgplugin.catalog.record import Selection
from kgplugin.evaluation.ranking import rank_questions
from kgplugin.evaluation.ranks import ranking_metrics
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.blend import equal_weights
from kgplugin.inference.ensemble import Ensemble
from kgplugin.training.auto.stacking import StackingSet, stacking_set
from kgplugin.training.loop import TrainingLoop, validation_questions

_LEAST_GAIN = 0.001  # of MRR, for which a member is worth its time at every query
_FEWEST_QUESTIONS = 300  # on which that can be told
_HOPELESS = 0.05  # of the best member's MRR; that shows on a few questions
_CHECKED_QUESTIONS = 4000
_SLOW = 3.0  # times the quickest member
_BULK_SECONDS = 60.0  # for scoring every stored (source, relation), within which no member counts as slow
_BULK_QUALITY = 0.85  # the share of the MRR that the quick members must keep


@dataclass(frozen=True, eq=False)
class Choice:
    selection: Selection
    ensembles: tuple[Ensemble, ...]
    validation: dict[str, Any]
    notes: list[str]


def choose(loops: Mapping[str, TrainingLoop], allowance: Allowance, fixed: Selection | None = None) -> Choice:
    """Never worse on validation than the best single method, unless the selection is `fixed` by an earlier training."""
    split = next(iter(loops.values())).split
    questions, num_relations = validation_questions(split), split.graph.num_relations
    keyless = [method for method, loop in loops.items() if not loop.model.needs_keys]
    if not len(questions):
        selection = Selection(list(loops), True, None, next(iter(keyless), None), list(loops))
        ensemble = Ensemble(tuple(loops), equal_weights(len(loops), num_relations))
        return Choice(selection, (ensemble,), {}, [f"With no validation edges, {', '.join(loops)} count equally."])

    predictors = {method: loop.predictor() for method, loop in loops.items()}
    examples = stacking_set(predictors, questions, allowance.share(0.6))
    members = fixed.ranking if fixed else _useful(examples)
    ensemble = Ensemble(tuple(members), examples.fit(members))
    blend = ensemble.blend(predictors, Alignment.identity(split.train))
    ranks = rank_questions(blend, questions, min(examples.count, _CHECKED_QUESTIONS), allowance.share(0.7))
    alone = {method: ranking_metrics(own[: len(ranks)]) for method, own in examples.ranks.items()}
    best, validation = max(alone, key=lambda method: alone[method]["mrr"]), ranking_metrics(ranks)
    scores = ", ".join(f"{method} {metrics['mrr']:.3f}" for method, metrics in alone.items())
    notes = [f"Validation MRR: {scores}; blending {', '.join(members)} gives {validation['mrr']:.3f}."]
    if fixed:
        selection = fixed
    else:
        blended = validation["mrr"] >= alone[best]["mrr"]
        members = members if blended else [best]
        fallback = max(keyless, key=examples.mrr) if keyless and not set(members) <= set(keyless) else None
        kept = [m for m, loop in loops.items() if m in (*members, fallback) or loop.model.is_required(split.train)]
        selection = Selection(
            members, blended, _quick(examples, members, len(split.train.adjacency) / 2), fallback, kept
        )
    if not selection.blended:
        ensemble = Ensemble(tuple(members), equal_weights(1, num_relations) if len(selection.kept) > 1 else None)
        validation = alone[members[0]]
        notes.append(f"So {members[0]} ranks alone.")
    ensembles = [ensemble]
    if quick := selection.bulk:
        ensembles.append(Ensemble(tuple(quick), examples.fit(quick)))
        notes.append(f"Whole-graph completion uses only {', '.join(quick)}, for speed.")
    if selection.fallback:
        notes.append(f"Nodes added later are scored by {selection.fallback}.")
    return Choice(selection, tuple(ensembles), validation, notes)


def _useful(examples: StackingSet) -> list[str]:
    """The members that the blend would miss. The slowest are the first to go."""
    best = max(map(examples.mrr, examples.ranks))
    members = [method for method in examples.ranks if examples.mrr(method) >= _HOPELESS * best]
    if examples.count >= _FEWEST_QUESTIONS and len(members) > 1:
        whole = examples.blended_mrr(members)
        for method in sorted(members, key=examples.seconds.__getitem__)[::-1]:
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
