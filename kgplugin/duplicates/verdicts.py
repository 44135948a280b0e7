"""Refits the log-odds to the pairs that people have judged, by Bayesian logistic regression."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from kgplugin.duplicates.mixture import LEVELS
from kgplugin.graph.arrays import Floats, Ints, Mask

# The standard deviations of the priors: of a shift for all pairs, of one for each field's level, and of the slope.
_SHIFT_SPREAD, _LEVEL_SPREAD, _SLOPE_SPREAD = 1.0, 0.5, 0.25


def refitted(logits: Floats, levels: Ints, judged: Ints, true: Mask) -> Floats:
    """All pairs' log-odds, after the verdicts on the rows `judged`."""
    if not len(judged):
        return logits
    aspects = levels.shape[1]
    cells = (np.arange(aspects) * LEVELS + levels[judged]).ravel()
    seen = _LEVEL_SPREAD * (cells % LEVELS > 0), cells, np.arange(len(judged) + 1) * aspects
    general = np.column_stack([np.full(len(judged), _SHIFT_SPREAD), _SLOPE_SPREAD * logits[judged]])
    design = sparse.hstack([general, sparse.csr_array(seen, (len(judged), aspects * LEVELS))], format="csr")
    signs = np.where(true, 1, -1)

    def loss(values: Floats) -> tuple[float, Floats]:
        margins = signs * (logits[judged] + design @ values)
        return values @ values / 2 - log_expit(margins).sum(), values - design.T @ (signs * expit(-margins))

    # A slope below zero would turn the order round.
    bounds = [(None, None), (-1 / _SLOPE_SPREAD, None)] + [(None, None)] * (aspects * LEVELS)
    values = minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=bounds).x
    moved = (1 + _SLOPE_SPREAD * values[1]) * logits + _SHIFT_SPREAD * values[0]
    for aspect, shifts in enumerate(values[2:].reshape(aspects, LEVELS)):
        moved += _LEVEL_SPREAD * shifts[levels[:, aspect]]
    return moved
