"""Gathers the sample that a training's pair scorer is fitted on.

A small graph has too few validation edges for that, but it trains quickly. So its members are trained again with other
edges held out, and every fold adds to the sample. Those extra models are thrown away.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

from kgplugin.catalog.record import Recipe
from kgplugin.graph.holdout import other_folds
from kgplugin.graph.splits import Split
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.calibration.sample import Sample, draw_sample
from kgplugin.inference.ensemble import Assembly, Ensemble
from kgplugin.inference.pair_scorer import PairScorer
from kgplugin.models.protocol import Model
from kgplugin.training.loop import TrainingLoop

_FEW_EDGES, _ENOUGH_EDGES, _MOST_FOLDS = 4000, 16_000, 10  # held out, in both directions


def wants_folds(split: Split) -> bool:
    return not split.supplied and 0 < len(split.valid.adjacency) <= _FEW_EDGES


def gather_sample(
    loops: Mapping[str, TrainingLoop],
    ensembles: Sequence[Ensemble],
    recipe: Recipe,
    seconds: float,
    fold_seconds: float,
) -> Sample:
    """A split is sampled for at most `seconds`, and the other folds take `fold_seconds` in all."""
    first = next(iter(loops.values()))
    split, budget = first.split, first.budget
    used = {method: loops[method] for method in ensembles[0].members}

    def draw(models: Mapping[str, Model], fold: Split, number: int) -> Sample:
        assembly = Assembly(ensembles, None, PairScorer.unfitted(Implications.of(fold.train.adjacency)))
        scorer = assembly.bind(models, fold.train, restored=fold.known)
        return draw_sample(scorer, fold.valid, budget.allowance("calibration", seconds), recipe.seed + number)

    began = budget.now()
    samples = [draw({method: loop.model for method, loop in used.items()}, split, 0)]
    if not wants_folds(split) or not budget.decide("folds", fold_seconds > 0):
        return Sample.of_folds(samples)
    steps = {
        m: budget.decide("fold steps", loop.steps_to_near_best())
        for m, loop in used.items()
        if loop.model.is_transductive
    }
    cost = (
        budget.now() - began + budget.timed * sum(used[m].seconds * n / max(used[m].steps, 1) for m, n in steps.items())
    )
    allowance, most = (
        budget.allowance("folds", fold_seconds),
        min(_ENOUGH_EDGES // len(split.valid.adjacency), _MOST_FOLDS),
    )
    for number, fold in enumerate(islice(other_folds(split, recipe.seed, recipe.target), most - 1), 1):
        if not allowance.has_time(cost):
            break
        began = budget.now()
        budget.report(f"Calibrating on fold {number + 1}")
        models = {
            m: (loop.again_on(fold, steps[m], recipe.seed) if m in steps else loop).model for m, loop in used.items()
        }
        samples.append(draw(models, fold, number))
        cost = budget.now() - began
    return Sample.of_folds(samples)
