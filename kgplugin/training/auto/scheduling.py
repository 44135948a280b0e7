"""How the training time is shared: among the methods of `auto`, and among the variants of one method."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kgplugin.clock import clock
from kgplugin.training.auto.stacking import gather
from kgplugin.training.loop import Budget, Run, validation_questions

_TRIAL_SHARE = 0.3
_LEAST_PROMISE = 0.003  # of MRR
_FEWEST_QUESTIONS = 300  # on which two settings can be told apart
_MOST_VARIANTS = 3

Starter = Callable[[str, float, Mapping[str, Any]], Run]  # method, its likely seconds, changes to its settings


def share_time(runs: dict[str, Run], methods: list[str], start: Starter, seconds: float, budget: Budget) -> None:
    """Train `methods`, leaving each one's best run in `runs`. Those already there carry on."""
    deadline = clock.now() + seconds

    def left() -> float:
        return max(deadline - clock.now(), 0.0)

    for method in methods:
        if method not in runs and (left() or not runs):
            runs[method] = start(method, seconds / min(len(methods), 2), {})
        if method in runs and len(methods) > 1:
            run = runs[method]
            run.advance(min(_TRIAL_SHARE * seconds / len(methods), left()), run.elapsed + _TRIAL_SHARE)

    if len(methods) == 1:
        runs[methods[0]].advance(left())
    else:
        promises = _promises(runs, 0.02 * seconds, budget)
        # The least promising go first, so that the time that they leave goes to the best.
        for method in sorted(promises, key=promises.__getitem__):
            if left():
                runs[method].advance(left() * promises[method] / sum(promises.values()))
            del promises[method]
    for method in runs:
        _try_variants(runs, method, start, left)


def _promises(runs: Mapping[str, Run], seconds: float, budget: Budget) -> dict[str, float]:
    """Each unfinished method's claim on the remaining time: what the blend owes to it, and how fast it still learns."""
    unfinished = [method for method, run in runs.items() if not run.converged]
    questions = validation_questions(next(iter(runs.values())).split)
    if len(questions) < _FEWEST_QUESTIONS or len(unfinished) < 2:
        return dict.fromkeys(unfinished, 1.0)
    examples = gather({method: run.predictor() for method, run in runs.items()}, questions, seconds, budget.progress)
    whole, best = examples.blended_mrr(list(runs)), max(runs, key=examples.mrr)
    promises = {}
    for method in unfinished:
        owed = whole - examples.blended_mrr([other for other in runs if other != method])
        promise = max(owed, 0.0) + runs[method].recent_gain() * examples.mrr(method) / examples.mrr(best) / 2
        budget.progress.record(method=method, seconds=round(budget.spent, 1), addsToBlend=owed, promise=promise)
        model = runs[method].model
        if promise >= _LEAST_PROMISE or method == best or model.is_required(runs[method].split.train):
            promises[method] = math.sqrt(max(promise, _LEAST_PROMISE))
    return promises


def _try_variants(runs: dict[str, Run], method: str, start: Starter, left: Callable[[], float]) -> None:
    """Climb from a converged model to a neighbour in its settings, while there is time to train one as long."""
    tried = [msgspec.to_builtins(runs[method].model.settings)]
    while runs[method].converged and len(tried) <= _MOST_VARIANTS and left() > runs[method].seconds:
        best = runs[method]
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
            runs[method] = rival
