"""Decides on validation which of the trained methods make up `auto`'s blend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
LEAST_NETWORK_GAIN = 0.1  # of the blend's MRR: a graph network runs once for each link asked about from its tail
_FEWEST_QUESTIONS = 300  # on which that can be told
_HOPELESS = 0.05  # of the best member's MRR; that shows on a few questions
_CHECKED_QUESTIONS = 4000


@dataclass(frozen=True, eq=False)
class Choice:
    selection: Selection
    ensembles: tuple[Ensemble, ...]
    validation: dict[str, Any]
    notes: list[str]
    later: Ensemble | None = None


def choose(loops: Mapping[str, TrainingLoop], allowance: Allowance, fixed: Selection | None = None) -> Choice:
    """Never worse on validation than the best single method, unless the selection is `fixed` by an earlier training."""
    split = next(iter(loops.values())).split
    questions, num_relations = validation_questions(split), split.graph.num_relations
    keyless = [method for method, loop in loops.items() if loop.model.scores_later_nodes()]
    if not len(questions):
        selection = Selection(list(loops), True, None, next(iter(keyless), None), list(loops))
        ensemble = Ensemble(tuple(loops), equal_weights(len(loops), num_relations))
        return Choice(selection, (ensemble,), {}, [f"With no validation edges, {', '.join(loops)} count equally."])

    predictors = {method: loop.predictor() for method, loop in loops.items()}
    networks = [method for method, predictor in predictors.items() if predictor.projector]
    examples = stacking_set(predictors, questions, allowance.share(0.6))
    members = fixed.ranking if fixed else useful_members(examples, networks)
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
        fallback = (
            max(keyless, key=lambda m: (m not in networks, examples.mrr(m)))
            if keyless and not set(members) <= set(keyless)
            else None
        )
        quick = [method for method in members if method not in networks]
        later = [m for m in keyless if m not in networks and m in (*members, fallback)] if fallback else []
        kept = [m for m, loop in loops.items() if m in (*members, fallback) or loop.model.is_required(split.train)]
        backward = quick if 0 < len(quick) < len(members) else None
        selection = Selection(members, blended, backward, fallback, kept, later if len(later) > 1 else None)
    if not selection.blended:
        ensemble = Ensemble(tuple(members), equal_weights(1, num_relations) if len(selection.kept) > 1 else None)
        validation = alone[members[0]]
        notes.append(f"So {members[0]} ranks alone.")
    ensembles = [ensemble]
    if backward := selection.backward:
        ensembles.append(Ensemble(tuple(backward), examples.fit(backward)))
    if selection.fallback:
        notes.append(f"Nodes added later are scored by {', '.join(selection.later or [selection.fallback])}.")
    for_later = Ensemble(tuple(selection.later), examples.fit(selection.later)) if selection.later else None
    return Choice(selection, tuple(ensembles), validation, notes, for_later)


def useful_members(examples: StackingSet, networks: Sequence[str]) -> list[str]:
    """The members that the blend would miss. The slowest to score are the first to go."""
    best = max(map(examples.mrr, examples.ranks))
    members = [method for method in examples.ranks if examples.mrr(method) >= _HOPELESS * best]
    whole = examples.blended_mrr(members)
    for method in reversed(members):
        others = [other for other in members if other != method]
        least = LEAST_NETWORK_GAIN * whole if method in networks else _LEAST_GAIN
        if (
            others
            and (method in networks or examples.count >= _FEWEST_QUESTIONS)
            and examples.blended_mrr(others) > whole - least
        ):
            members, whole = others, examples.blended_mrr(others) if method in networks else whole
    return members
