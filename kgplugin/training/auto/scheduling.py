"""How the training time is shared: among the methods of `auto`, and among the variants of one method."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kgplugin.budget import Budget
from kgplugin.training.auto.selection import LEAST_NETWORK_GAIN
from kgplugin.training.auto.stacking import stacking_set
from kgplugin.training.loop import TrainingLoop, validation_questions

_TRIAL_SHARE = 0.3
_LEAST_PROMISE = 0.003  # of MRR
_FEWEST_QUESTIONS = 300  # on which two settings can be told apart
_MOST_VARIANTS = 3

Starter = Callable[[str, float, Mapping[str, Any]], TrainingLoop]  # method, its likely seconds, changes to its settings


def share_time(
    loops: dict[str, TrainingLoop], methods: list[str], start: Starter, seconds: float, budget: Budget
) -> None:
    """Train `methods`, leaving each one's best loop in `loops`. Those already there carry on."""
    deadline = budget.now() + seconds

    def left() -> float:
        return max(deadline - budget.now(), 0.0)

    for method in methods:
        if method not in loops and (left() or not loops):
            loops[method] = start(method, seconds / min(len(methods), 2), {})
        if method in loops and len(methods) > 1:
            loop = loops[method]
            loop.advance(min(_TRIAL_SHARE * seconds / len(methods), left()), loop.elapsed + _TRIAL_SHARE)

    if len(methods) == 1:
        loops[methods[0]].advance(left())
    else:
        promises = _promises(loops, 0.02 * seconds, budget)
        # The least promising go first, so that the time that they leave goes to the best.
        for method in sorted(promises, key=promises.__getitem__):
            if left():
                loops[method].advance(left() * promises[method] / sum(promises.values()))
            del promises[method]
    for method in loops:
        _try_variants(loops, method, start, left)


def _promises(loops: Mapping[str, TrainingLoop], seconds: float, budget: Budget) -> dict[str, float]:
    """Each unfinished method's claim on the remaining time: what the blend owes to it, and how fast it still learns."""
    unfinished = [method for method, loop in loops.items() if not loop.converged]
    questions = validation_questions(next(iter(loops.values())).split)
    if len(questions) < _FEWEST_QUESTIONS or len(unfinished) < 2:
        return dict.fromkeys(unfinished, 1.0)
    predictors = {method: loop.predictor() for method, loop in loops.items()}
    examples = stacking_set(predictors, questions, budget.allowance("trial", seconds))
    whole, best = examples.blended_mrr(list(loops)), max(loops, key=examples.mrr)
    promises = {}
    for method in unfinished:
        owed = whole - examples.blended_mrr([other for other in loops if other != method])
        promise = max(owed, 0.0) + loops[method].recent_gain() * examples.mrr(method) / examples.mrr(best) / 2
        budget.progress.record(method=method, seconds=round(budget.spent, 1), addsToBlend=owed, promise=promise)
        model = loops[method].model
        least = LEAST_NETWORK_GAIN * whole / 2 if predictors[method].projector else _LEAST_PROMISE
        if promise >= least or method == best or model.is_required(loops[method].split.train):
            promises[method] = math.sqrt(max(promise, _LEAST_PROMISE))
    return promises


def _try_variants(loops: dict[str, TrainingLoop], method: str, start: Starter, left: Callable[[], float]) -> None:
    """Climb from a converged model to a neighbour in its settings, while there is time to train one as long."""
    tried = [msgspec.to_builtins(loops[method].model.settings)]
    while loops[method].converged and len(tried) <= _MOST_VARIANTS and left() > loops[method].seconds:
        best = loops[method]
        current = msgspec.to_builtins(best.model.settings)
        untried = [current | change for change in best.model.variants() if current | change not in tried]
        if not untried or len(validation_questions(best.split)) < _FEWEST_QUESTIONS:
            return
        tried.append(untried[0])
        rival = start(method, left(), untried[0])
        if rival.model.settings == best.model.settings:  # the user has fixed that setting
            continue
        rival.sample_size = best.sample_size
        rival.advance(min(left(), 2 * best.seconds))
        if rival.merit > best.merit:
            rival.converged = True
            loops[method] = rival
