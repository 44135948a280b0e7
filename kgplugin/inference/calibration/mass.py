"""Keeps the probabilities of each type and kind of gap from adding up to more facts than it can lack.

Where facts were held out, the fit sees to that. Where none were, its bias is extrapolated and nothing checks it.
"""

from dataclasses import replace

import numpy as np

from kgplugin.graph.arrays import Floats
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.features import GAPS, gaps_of
from kgplugin.inference.pair_scorer import PairScorer

_SLACK = 2  # for the noise of a sum that is estimated from a sample
_STEPS = 2.0 ** np.arange(4, -5, -1)  # of a bisection, in logits


def with_bounded_mass(scorer: PairScorer, unstored: Sample, missing: Floats) -> PairScorer:
    """Lowers the biases that need it. `missing` is [types, GAPS]."""
    cells = unstored.types * GAPS + gaps_of(unstored.features)

    def lowered(by: Floats) -> PairScorer:
        return replace(scorer, types=replace(scorer.types, bias=scorer.types.bias - np.pad(by, ((0, 1), (0, 0)))))

    def is_over(by: Floats) -> Floats:
        claimed = lowered(by).probabilities(unstored.features, unstored.types) * unstored.weights
        return np.bincount(cells, claimed, missing.size).reshape(missing.shape) > _SLACK * missing

    by = np.zeros_like(missing)
    for step in _STEPS if is_over(by).any() else ():
        by += step * is_over(by + step)
    return lowered(by)
