"""Fits confidences to held-out edges, over the links that completion would propose.

A proposal that is not a held-out edge is not thereby false: it may be a fact that the graph lacks. If edges go missing
at random, held-out ones and unknown ones turn up in a fixed ratio K at every score, so

    held-out edges / other proposals = K * the share of those proposals that are true

and the second factor is the confidence. K is that quotient among the surest proposals, which are taken to be nearly
all true (Elkan and Noto, 2008), unless the user states how complete the graph is.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from kgplugin.graph.arrays import Floats
from kgplugin.graph.splits import Split
from kgplugin.models.calibration import Calibration
from kgplugin.models.protocol import Predictor
from kgplugin.progress import Progress
from kgplugin.training.calibration_sample import Sample, draw_sample
from kgplugin.training.reliability import Bin, Reliability

_USUAL_COMPLETENESS = 0.75
# A model that is sure of nothing looks like a graph that lacks nearly everything, so the estimate has a floor.
_COMPLETENESS_RANGE = 0.5, 0.98
_PULL, _PULL_ON_BIAS = 0.5, 2.0  # the precisions of the priors
_FEWEST_ON_TOP = 150  # held-out edges, among the proposals that are taken to be true
_BINS = 10


def calibrate(
    predictor: Predictor, split: Split, seconds: float, progress: Progress, completeness: float | None = None
) -> tuple[Calibration, Reliability | None]:
    """`predictor` is bound to the split's training graph."""
    whole, held_out = split.train_and_valid if split.supplied else split.graph, split.valid.adjacency
    sample = draw_sample(predictor, whole, held_out, seconds, progress) if len(held_out) else None
    if sample is None:
        return Calibration(), None
    return fit(sample, whole.num_relations, len(held_out) / len(whole.adjacency), completeness)


def fit(
    sample: Sample, num_relations: int, held_out_share: float, completeness: float | None
) -> tuple[Calibration, Reliability | None]:
    def ratio_at(completeness: float) -> float:
        return held_out_share * completeness / (1 - completeness)

    if completeness is None:
        usual = ratio_at(_USUAL_COMPLETENESS)
        ratio = _ceiling(_unbiased_scores(sample, usual), sample, usual)
        completeness = float(np.clip(ratio / (ratio + held_out_share), *_COMPLETENESS_RANGE))
    weights, bias = _regress(sample, num_relations, ratio_at(completeness))
    calibration = Calibration(float(weights[0]), tuple(weights[1:].tolist()), tuple(bias.round(4).tolist()))
    bins = _bins(expit(sample.features @ weights + bias[sample.relations]), sample, ratio_at(completeness))
    return calibration, Reliability(completeness, bins) if bins else None


def _regress(sample: Sample, num_biases: int, ratio: float) -> tuple[Floats, Floats]:
    """The features' weights and each relation's bias, under odds(held out) = ratio * sigmoid(their sum)."""
    default, width = Calibration(), sample.features.shape[1]
    prior = np.concatenate([[default.slope], default.weights, np.zeros(num_biases)])
    pull = np.concatenate([np.full(width, _PULL), np.full(num_biases, _PULL_ON_BIAS)])

    def by_parameter(features: Floats, values: Floats) -> Floats:
        return np.concatenate([values @ features, np.bincount(sample.relations, values, num_biases)[:num_biases]])

    # Parameters are searched in units of their rough standard errors, which takes far fewer steps.
    unit = 1 / np.sqrt(by_parameter(np.square(sample.features), sample.held_out.astype(float)) + pull)

    def objective(steps: Floats) -> tuple[float, Floats]:
        change = steps * unit
        weights, bias = np.split(prior + change, [width])
        logits = sample.features @ weights + (bias[sample.relations] if num_biases else 0)
        log_confidence = log_expit(logits)
        confidence = np.exp(log_confidence)
        odds = ratio * confidence
        loss = np.log1p(odds) @ sample.weights - log_confidence[sample.held_out].sum()
        errors = (sample.weights * odds / (1 + odds) - sample.held_out) * (1 - confidence)
        return loss + pull @ np.square(change) / 2, (by_parameter(sample.features, errors) + pull * change) * unit

    # A higher score must mean a higher confidence.
    bounds = [((0.2 - prior[0]) / unit[0], None)] + [(None, None)] * (len(prior) - 1)
    steps = minimize(objective, 0 * prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}).x
    weights, bias = np.split(prior + unit * steps, [width])
    return weights, bias


def _unbiased_scores(sample: Sample, ratio: float) -> Floats:
    """Each half is scored by a fit to the other, since a fit puts its own held-out edges first."""
    first = np.random.default_rng(0).random(len(sample.weights)) < 0.5
    one, other = (sample.features @ _regress(sample.select(half), 0, ratio)[0] for half in (first, ~first))
    return np.where(first, other, one)


def _ceiling(scores: Floats, sample: Sample, usual: float) -> float:
    """Held-out edges over other proposals, above the score at which that is surely highest (Garg et al., 2021)."""
    order = np.argsort(-scores)
    held_out, weights = sample.held_out[order], sample.weights[order]
    found, others = np.cumsum(held_out) + 0.5, np.cumsum(weights * ~held_out) + 0.5
    variance = 1 / found + (np.cumsum(np.square(weights) * ~held_out) + weights.max()) / np.square(others)
    error = np.sqrt(2 * variance)  # a link is seen from both its ends
    log_ratio = np.log(found / others)
    enough = found >= min(_FEWEST_ON_TOP, found[-1] / 2)
    best = np.argmax(np.where(enough, log_ratio - 3 * error, -np.inf))
    trust = 1 / (1 + error[best] ** 2)  # few edges leave it near the usual ratio
    found_ratio = log_ratio[best] - error[best] / 2  # the best of many cuts looks better than it is
    return float(np.exp(trust * found_ratio + (1 - trust) * np.log(usual)))


def _bins(confidence: Floats, sample: Sample, ratio: float) -> list[Bin]:
    """Of the forward proposals, since a backward one is the same link."""
    forward = sample.relations % 2 == 0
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
