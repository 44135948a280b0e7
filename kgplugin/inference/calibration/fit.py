"""Fits confidences to held-out edges, over the links that completion would propose.

A proposal that is not a held-out edge is not thereby false: it may be a fact that the graph lacks. If edges go missing
at random, held-out ones and unknown ones turn up in a fixed ratio K at every score, so

    held-out edges / other proposals = K * the share of those proposals that are true

and the second factor is the confidence. K is that quotient among the surest proposals, which are taken to be nearly
all true (Elkan and Noto, 2008), unless the user states how complete the graph is.
"""

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_expit

from kgplugin.graph.arrays import Floats
from kgplugin.graph.relations import is_forwards
from kgplugin.inference.calibration.curve import RAMP_LENGTH, RAMP_START, Calibration
from kgplugin.inference.calibration.reliability import Bin, Reliability
from kgplugin.inference.calibration.sample import Sample

_USUAL_COMPLETENESS = 0.75
# A model that is sure of nothing looks like a graph that lacks nearly everything, so the estimate has a floor.
_COMPLETENESS_RANGE = 0.5, 0.98
_USUAL_BEND = 1.0  # near 1 - exp(-exp(z))
_PULL, _PULL_ON_BIAS, _PULL_ON_BEND = 0.5, 2.0, 4.0  # the precisions of the priors
_FEWEST_ON_TOP = 150  # held-out edges, among the proposals that are taken to be true
_TRUE_ON_TOP = 0.96
_CAUTION = 6  # standard errors; the best of many cuts looks better than it is
_BINS = 10


def calibrate(
    sample: Sample | None, num_relations: int, completeness: float | None = None
) -> tuple[Calibration, Reliability | None]:
    if sample is None:
        return Calibration(), None
    share = sample.held_out_share

    def ratio_at(completeness: float) -> float:
        return share * completeness / (1 - completeness)

    if completeness is None:
        usual = ratio_at(_USUAL_COMPLETENESS)
        ratio = _ceiling(_unbiased_scores(sample, usual), sample, usual)
        completeness = float(np.clip(ratio / (ratio + share), *_COMPLETENESS_RANGE))
    weights, bias, bend = _regress(sample, num_relations, ratio_at(completeness))
    calibration = Calibration(float(weights[0]), tuple(weights[1:].tolist()), tuple(bias.round(4).tolist()), bend)
    logits = sample.features @ weights + bias[sample.relations]
    bins = _bins(expit(logits + bend * _ramp(logits)), sample, ratio_at(completeness))
    return calibration, Reliability(completeness, bins) if bins else None


def _ramp(logits: Floats) -> Floats:
    return np.clip(logits - RAMP_START, 0, RAMP_LENGTH)


def _regress(sample: Sample, num_biases: int, ratio: float) -> tuple[Floats, Floats, float]:
    """The features' weights, each relation's bias and the bend, under odds(held out) = ratio * confidence."""
    default, width = Calibration(), sample.features.shape[1]
    prior = np.concatenate([[default.slope], default.weights, np.zeros(num_biases), [_USUAL_BEND]])
    pull = np.concatenate([np.full(width, _PULL), np.full(num_biases, _PULL_ON_BIAS), [_PULL_ON_BEND]])

    def by_parameter(features: Floats, values: Floats, of_bend: float) -> Floats:
        of_biases = np.bincount(sample.relations, values, num_biases)[:num_biases]
        return np.concatenate([values @ features, of_biases, [of_bend]])

    # Parameters are searched in units of their rough standard errors, which takes far fewer steps.
    held_out = sample.held_out * sample.weights
    unit = 1 / np.sqrt(by_parameter(np.square(sample.features), held_out, held_out.sum() / 100) + pull)

    def objective(steps: Floats) -> tuple[float, Floats]:
        change = steps * unit
        weights, bias, [bend] = np.split(prior + change, [width, -1])
        logits = sample.features @ weights + (bias[sample.relations] if num_biases else 0)
        ramp = _ramp(logits)
        log_confidence = log_expit(logits + bend * ramp)
        confidence = np.exp(log_confidence)
        odds = ratio * confidence
        loss = np.log1p(odds) @ sample.weights - log_confidence @ held_out
        errors = (sample.weights * odds / (1 + odds) - held_out) * (1 - confidence)
        steepness = 1 + bend * ((ramp > 0) & (ramp < RAMP_LENGTH))
        gradient = by_parameter(sample.features, errors * steepness, errors @ ramp)
        return loss + pull @ np.square(change) / 2, (gradient + pull * change) * unit

    # A higher score must mean a higher confidence.
    lowest = np.concatenate([[0.2], np.full(len(prior) - 2, -np.inf), [-0.8]])
    bounds = Bounds((lowest - prior) / unit)
    steps = minimize(objective, 0 * prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}).x
    weights, bias, [bend] = np.split(prior + unit * steps, [width, -1])
    return weights, bias, float(bend)


def _unbiased_scores(sample: Sample, ratio: float) -> Floats:
    """Each half is scored by a fit to the other, since a fit puts its own held-out edges first."""
    first = np.random.default_rng(0).random(len(sample.weights)) < 0.5
    one, other = (sample.features @ _regress(sample.select(half), 0, ratio)[0] for half in (first, ~first))
    return np.where(first, other, one)


def _ceiling(scores: Floats, sample: Sample, usual: float) -> float:
    """Held-out edges over other proposals, above the score at which that is surely highest (Garg et al., 2021)."""
    order = np.argsort(-scores)
    held_out, weights = sample.held_out[order], sample.weights[order]
    found, others = np.cumsum(weights * held_out) + 0.5, np.cumsum(weights * ~held_out) + 0.5
    folds = max(1 / sample.scale, 1)  # all of them see the same unknown facts
    variance = 1 / found + folds * (np.cumsum(np.square(weights) * ~held_out) + weights.max()) / np.square(others)
    error = np.sqrt(2 * variance)  # a link is seen from both its ends
    log_ratio = np.log(found / others)
    enough = found >= min(_FEWEST_ON_TOP, found[-1] / 2)
    best = np.argmax(np.where(enough, log_ratio - _CAUTION * error, -np.inf))
    trust = 1 / (1 + error[best] ** 2)  # few edges leave it near the usual ratio
    found_ratio = log_ratio[best] - np.log(_TRUE_ON_TOP)
    return float(np.exp(trust * found_ratio + (1 - trust) * np.log(usual)))


def _bins(confidence: Floats, sample: Sample, ratio: float) -> list[Bin]:
    """Of the forward proposals, since a backward one is the same link."""
    forward = is_forwards(sample.relations)
    number = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    bins = []
    for index in range(_BINS):
        inside = forward & (number == index)
        if (unknown := inside & ~sample.held_out).any():
            found, others = sample.weights[inside & sample.held_out].sum(), sample.weights[unknown].sum()
            mean = np.average(confidence[unknown], weights=sample.weights[unknown])
            values = others * sample.scale, mean, found / (found + others), min(found / others / ratio, 1.0)
            bins.append(Bin(index / _BINS, *map(float, values)))
    return bins
