"""Gathers the samples that a training's heads are calibrated on.

A small graph has too few validation edges for that, but it trains quickly. So its members are trained again with other
edges held out, and every fold adds to the sample. Those extra models are thrown away.
"""

from collections.abc import Mapping
from functools import partial

from kgplugin.catalog.trained_model import bind_heads
from kgplugin.clock import clock
from kgplugin.graph.splits import Split, other_folds
from kgplugin.inference.calibration.sample import Sample, draw_sample
from kgplugin.models.protocol import Model
from kgplugin.training.auto.selection import Choice
from kgplugin.training.loop import Run

_FEW_EDGES, _ENOUGH_EDGES = 3000, 12_000  # held out, in both directions


def wants_folds(split: Split) -> bool:
    return not split.supplied and 0 < len(split.valid.adjacency) <= _FEW_EDGES


def gather_samples(
    runs: Mapping[str, Run], choice: Choice, seconds: float, fold_seconds: float, seed: int
) -> list[Sample | None]:
    """One for each head. A split is sampled for at most `seconds`, and the other folds take `fold_seconds` in all."""
    first = next(iter(runs.values()))
    split, budget = first.split, first.budget
    used = {method: runs[method] for head in choice.heads for method in head.members}

    def draw(models: Mapping[str, Model], fold: Split) -> list[Sample | None]:
        binders = [
            partial(bind_heads, {m: models[m].eval() for m in head.members}, [head], None) for head in choice.heads
        ]
        return [draw_sample(bind, fold, seconds / len(binders), budget.progress) for bind in binders]

    began = clock.now()
    samples = draw({method: run.model for method, run in used.items()}, split)
    if not wants_folds(split):
        return samples
    cost = clock.now() - began + sum(run.seconds_to_near_best() for run in used.values() if run.model.is_transductive)
    deadline = clock.now() + fold_seconds
    for number, fold in enumerate(other_folds(split, seed), 1):
        if (began := clock.now()) + cost > deadline or number * len(split.valid.adjacency) >= _ENOUGH_EDGES:
            break
        budget.report(f"Calibrating on fold {number + 1}")
        models = {
            method: (run.again_on(fold) if run.model.is_transductive else run).model for method, run in used.items()
        }
        samples = [
            old + new if old and new else old or new for old, new in zip(samples, draw(models, fold), strict=True)
        ]
        cost = clock.now() - began
    return samples
