"""Gathers the samples that a training's ensembles are calibrated on.

A small graph has too few validation edges for that, but it trains quickly. So its members are trained again with other
edges held out, and every fold adds to the sample. Those extra models are thrown away.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from kgplugin.graph.splits import Split, other_folds
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.ensemble import Ensemble, bind_ensembles
from kgplugin.models.protocol import Model
from kgplugin.training.calibration_sample import draw_sample
from kgplugin.training.loop import TrainingLoop

_FEW_EDGES, _ENOUGH_EDGES = 3000, 12_000  # held out, in both directions


def wants_folds(split: Split) -> bool:
    return not split.supplied and 0 < len(split.valid.adjacency) <= _FEW_EDGES


def gather_samples(
    loops: Mapping[str, TrainingLoop], ensembles: Sequence[Ensemble], seconds: float, fold_seconds: float, seed: int
) -> list[Sample | None]:
    """One for each ensemble. A split is sampled for at most `seconds`, and other folds take `fold_seconds` in all."""
    first = next(iter(loops.values()))
    split, budget = first.split, first.budget
    used = {method: loops[method] for ensemble in ensembles for method in ensemble.members}

    def draw(models: Mapping[str, Model], fold: Split) -> list[Sample | None]:
        binders = [partial(bind_ensembles, {m: models[m].eval() for m in e.members}, [e], None) for e in ensembles]
        return [draw_sample(bind, fold, budget.allowance("calibration", seconds / len(binders))) for bind in binders]

    began = budget.now()
    samples = draw({method: loop.model for method, loop in used.items()}, split)
    if not wants_folds(split) or not budget.decide("folds", fold_seconds > 0):
        return samples
    steps = {
        m: budget.decide("fold steps", loop.steps_to_near_best())
        for m, loop in used.items()
        if loop.model.is_transductive
    }
    cost = (
        budget.now() - began + budget.timed * sum(used[m].seconds * n / max(used[m].steps, 1) for m, n in steps.items())
    )
    allowance = budget.allowance("folds", fold_seconds)
    for number, fold in enumerate(other_folds(split, seed), 1):
        if number * len(split.valid.adjacency) >= _ENOUGH_EDGES or not allowance.has_time(cost):
            break
        began = budget.now()
        budget.report(f"Calibrating on fold {number + 1}")
        models = {m: (loop.again_on(fold, steps[m], seed) if m in steps else loop).model for m, loop in used.items()}
        samples = [
            old + new if old and new else old or new for old, new in zip(samples, draw(models, fold), strict=True)
        ]
        cost = budget.now() - began
    return samples
