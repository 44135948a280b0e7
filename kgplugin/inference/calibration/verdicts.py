"""Refits the probabilities to links that people have judged: Platt scaling, with a shift for each type."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from kgplugin.graph.arrays import Floats, Ints, Mask, proportional_chances
from kgplugin.inference.calibration.optimize import Parameters, minimize
from kgplugin.inference.pair_scorer import PairScorer

# The standard deviations of the priors. A type's shift is as uncertain as its completeness.
_SHIFT_SPREAD, _LOG_SHARPNESS_SPREAD = 0.5, 0.25


def refit(scorer: PairScorer, logits: Floats, types: Ints, accepted: Mask) -> PairScorer:
    """`logits` are those of the judged links as training left them, so that refitting twice changes nothing."""
    table = replace(scorer.types, verdicts=np.bincount(types, minlength=len(scorer.types.shift)).astype(float))
    scorer, own = replace(scorer, types=table), np.hypot(table.level_error, table.logit_error)
    spreads = {
        "log sharpness": np.array(_LOG_SHARPNESS_SPREAD),
        "shift": np.hypot(_SHIFT_SPREAD, own[types].mean() if len(types) else 0),
        "type shift": own,
    }
    given, ceilings, truth = (
        torch.from_numpy(values.astype(float)) for values in (logits, scorer.ceilings(types), accepted)
    )

    def probabilities(values: Parameters) -> Tensor:
        shifts = (values["shift"] + values["type shift"]).index_select(0, torch.from_numpy(types))
        return ceilings * (values["log sharpness"].exp() * given + shifts).sigmoid()

    def loss(values: Parameters) -> Tensor:
        prior = sum((values[name] / torch.as_tensor(spread)).square().sum() / 2 for name, spread in spreads.items())
        return binary_cross_entropy(probabilities(values), truth, reduction="sum") + prior

    start = {name: torch.zeros(np.shape(spread), dtype=torch.float64) for name, spread in spreads.items()}
    fitted = minimize(loss, start, {name: spread**-2 + 1 for name, spread in spreads.items()}, 100)
    claimed = probabilities(fitted).numpy()
    information = np.bincount(types, claimed * (1 - claimed), len(own))
    of_shift = 1 / (spreads["shift"] ** -2 + (information / (1 + information * own**2)).sum())
    shrinkage = 1 / (1 + information * own**2)
    errors = np.sqrt(own**2 * shrinkage + of_shift * shrinkage**2)
    table = replace(table, shift=(fitted["shift"] + fitted["type shift"]).numpy(), shift_error=errors)
    return replace(scorer, sharpness=fitted["log sharpness"].exp().numpy(), types=table)


def review_sample(probabilities: Floats, size: int) -> Ints:
    """Positions among links that are sorted by probability. Each tenth of the range gets the root of its share."""
    if len(probabilities) <= size:
        return np.arange(len(probabilities))
    tenth = np.minimum((10 * probabilities).astype(int), 9)
    chances = proportional_chances(np.bincount(tenth)[tenth] ** -0.5, size)
    return np.searchsorted(np.cumsum(chances)[:-1], 0.5 + np.arange(size))
