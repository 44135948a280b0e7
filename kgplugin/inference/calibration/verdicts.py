"""Refits the probabilities to links that people have judged: Platt scaling, with a shift for each type.

Links that are merely known to be false were listed because they are, so they cannot count as verdicts. They count
against the number of proposals as likely as they are, of whose false ones an unknown share is listed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, logsigmoid

from kgplugin.graph.arrays import Floats, Ints, Mask, proportional_chances
from kgplugin.inference.calibration.optimize import Parameters, minimize
from kgplugin.inference.calibration.reliability import LOWEST_PROPOSED, Bin, Reliability, bin_of
from kgplugin.inference.pair_scorer import PairScorer

# The standard deviations of the priors. A type's shift is as uncertain as its completeness.
_SHIFT_SPREAD, _LOG_SHARPNESS_SPREAD, _LISTED_SPREAD = 0.5, 0.25, 3.0
_FOLDS = 5


class Judged(NamedTuple):
    logits: Floats  # as training left them, so that refitting twice changes nothing
    types: Ints
    true: Mask
    reviewed: Mask  # chosen before the outcome was known; the others are known negatives

    def select(self, chosen: Mask) -> "Judged":
        return Judged(self.logits[chosen], self.types[chosen], self.true[chosen], self.reviewed[chosen])


def refit(scorer: PairScorer, judged: Judged, bins: Sequence[Bin] = ()) -> PairScorer:
    """`bins` count the graph's proposals. Known negatives tell nothing without them."""
    bins = [row for row in bins if row.lowest >= LOWEST_PROPOSED]
    judged = judged.select(judged.reviewed | (expit(judged.logits) >= LOWEST_PROPOSED) & bool(bins))
    types, reviewed, count = judged.types, judged.reviewed, len(scorer.types.shift)
    table = replace(scorer.types, verdicts=np.bincount(types, reviewed, count).astype(float))
    scorer, own = replace(scorer, types=table), np.hypot(table.level_error, table.logit_error)
    spreads = {
        "log sharpness": np.array(_LOG_SHARPNESS_SPREAD),
        "shift": np.hypot(_SHIFT_SPREAD, own[types].mean() if len(types) else 0),
        "type shift": own * (table.verdicts > 0) + 1e-6,
        "listed": np.array(_LISTED_SPREAD),
    }
    given, ceilings, truth = (
        torch.tensor(x, dtype=torch.float64) for x in (judged.logits, scorer.ceilings(types), judged.true)
    )
    of_bins, proposals = torch.tensor([(logit(row.confidence), row.proposals) for row in bins]).reshape(-1, 2).T
    negatives = int(np.count_nonzero(~reviewed))

    def probabilities(values: Parameters) -> Tensor:
        shifts = (values["shift"] + values["type shift"]).index_select(0, torch.from_numpy(types))
        return ceilings * (values["log sharpness"].exp() * given + shifts).sigmoid()

    def loss(values: Parameters) -> Tensor:
        total = binary_cross_entropy(probabilities(values), truth, reduction="sum")
        if negatives:
            false = proposals @ (-values["log sharpness"].exp() * of_bins - values["shift"]).sigmoid()
            total = total + values["listed"].sigmoid() * false - negatives * logsigmoid(values["listed"])
        return total + sum(
            (values[name] / torch.as_tensor(spread)).square().sum() / 2 for name, spread in spreads.items()
        )

    start = {name: torch.zeros(np.shape(spread), dtype=torch.float64) for name, spread in spreads.items()}
    fitted = minimize(loss, start, {name: spread**-2 + 1 for name, spread in spreads.items()}, 100)
    claimed = probabilities(fitted).numpy()
    information = np.bincount(types, claimed * (1 - claimed) * reviewed, count)
    shrinkage = 1 / (1 + information * own**2)
    of_shift = 1 / (spreads["shift"] ** -2 + (information * shrinkage).sum())
    errors = np.sqrt(own**2 * shrinkage + of_shift * shrinkage**2)
    table = replace(table, shift=(fitted["shift"] + fitted["type shift"]).numpy(), shift_error=errors)
    return replace(scorer, sharpness=fitted["log sharpness"].exp().numpy(), types=table)


def cross_validated(scorer: PairScorer, judged: Judged, bins: Sequence[Bin]) -> Floats:
    """Each judged link's probability after a refit that has not seen its verdict."""
    probabilities, folds = np.zeros(len(judged.true)), np.argsort(np.argsort(judged.logits)) % _FOLDS
    for fold in range(_FOLDS):
        left_out = (folds == fold) & judged.reviewed
        refitted = refit(scorer, judged.select(~left_out), bins)
        probabilities[left_out] = refitted.of_logits(judged.logits[left_out], judged.types[left_out])
    return probabilities


def with_verdicts(reliability: Reliability, scorer: PairScorer, judged: Judged, names: Sequence[str]) -> Reliability:
    """What a refitted `scorer` makes of the training's table, and how far each type's claims were off."""
    shift = np.average(scorer.types.shift[:-1], weights=scorer.types.checked[:-1] + 1e-9)

    def moved(probability: float) -> float:
        return float(expit(scorer.sharpness * logit(probability) + shift))

    bins = [
        Bin(moved(row.lowest), row.proposals, moved(row.confidence), row.held_out, moved(row.confidence))
        for row in reliability.bins
    ]
    logits, types, _, _ = judged.select(judged.reviewed)
    before, after = (np.bincount(types, x, len(names)) + 1 for x in (expit(logits), scorer.of_logits(logits, types)))
    corrections = dict(zip(names, (after / before).tolist(), strict=True))
    by_type = {
        name: msgspec.structs.replace(row, correction=corrections[name]) for name, row in reliability.types.items()
    }
    return msgspec.structs.replace(reliability, types=by_type, reviewed=bins if len(judged.true) else [])


def review_sample(probabilities: Floats, size: int) -> Ints:
    """Positions among links that are sorted by probability. Each tenth of the range gets the root of its share."""
    if len(probabilities) <= size:
        return np.arange(len(probabilities))
    tenth = bin_of(probabilities)
    chances = proportional_chances(np.bincount(tenth)[tenth] ** -0.5, size)
    return np.searchsorted(np.cumsum(chances)[:-1], 0.5 + np.arange(size))
