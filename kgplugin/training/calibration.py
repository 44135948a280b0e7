"""Fits confidences to held-out edges, over the links that completion would propose.

A proposal that is not a held-out edge is not thereby false: it may be a fact that the graph lacks. If edges go missing
at random, held-out ones and unknown ones turn up in a fixed ratio K at every score, so

    odds(a proposal is held out) = K * P(it is true | it is not held out)

and the second factor is the confidence. K is the level at which those odds flatten out among the surest proposals,
which are taken to be nearly all true (Elkan and Noto, 2008), unless the user states how complete the graph is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.splits import Split
from kgplugin.models.calibration import Calibration
from kgplugin.models.guesses import batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.models.roles import roles_of
from kgplugin.progress import Progress
from kgplugin.training.proposals import plausible_sources, shortlist
from kgplugin.training.ranking import Batches
from kgplugin.training.reliability import Bin, Reliability

_TOP_K = 10
_MOST_ROWS = 15_000  # of each stratum
_USUAL_COMPLETENESS = 0.75
_PULL = 2.0  # the precision of the prior on the weights and on each relation's bias
_BINS = 20


@dataclass(frozen=True, eq=False)
class Sample:
    """Proposals on the training graph."""

    features: Floats  # [proposals, 1 + CONTEXT]: the log share, then the context
    relations: Ints
    held_out: Mask
    weights: Floats  # how many proposals each stands for, with 1 for a held-out edge
    scale: float  # the weights times this count proposals in the whole graph


def calibrate(
    predictor: Predictor, split: Split, seconds: float, progress: Progress, completeness: float | None = None
) -> tuple[Calibration, Reliability | None]:
    """`predictor` is bound to the split's training graph."""
    sample = draw_sample(predictor, split, seconds, progress)
    if sample is None or not sample.held_out.any() or sample.held_out.all():
        return Calibration(), None
    held_out, stored = len(split.valid.adjacency), len(split.train_and_valid.adjacency)
    if not split.supplied:
        stored = len(split.graph.adjacency)
    share = completeness or _USUAL_COMPLETENESS
    expected = np.log(held_out / stored * share / (1 - share))
    weights, bias = _fit_odds(sample, split.graph.num_relations, expected)
    log_odds = sample.features @ weights + bias[sample.relations]
    log_ratio, slope, shift = _fit_ceiling(log_odds, sample, expected, fixed=completeness is not None)
    weights, bias = slope * weights, slope * bias
    weights[1] += shift
    calibration = Calibration(float(weights[0]), tuple(weights[1:].tolist()), tuple(bias.round(4).tolist()))
    bins = _bins(expit(slope * log_odds + shift), sample, np.exp(log_ratio))
    return calibration, Reliability(float(stored / (stored + held_out / np.exp(log_ratio))), bins) if bins else None


def draw_sample(predictor: Predictor, split: Split, seconds: float, progress: Progress) -> Sample | None:
    """Rows with a held-out edge are rare, so each stratum of rows is sampled equally and weighted back."""
    strata, sizes = _strata(predictor, split, progress)
    stratum = np.concatenate([np.full(len(rows), number) for number, rows in enumerate(strata)])
    order = np.argsort(np.concatenate([np.arange(len(rows)) for rows in strata]), kind="stable")
    sources, relations = np.divmod(np.concatenate(strata)[order], split.graph.num_relations)
    if not sizes[0]:
        return None
    batches = Batches(len(order), batch_size(predictor), seconds, progress)
    lists = [shortlist(predictor, sources[part], relations[part], _TOP_K) for part in batches]
    log_shares, targets, context = (
        torch.cat([getattr(best, name) for best in lists]).numpy() for name in ("log_shares", "targets", "context")
    )
    stratum = stratum[order][: batches.done]
    weights = sizes / np.maximum(np.bincount(stratum, minlength=len(sizes)), 1)
    rows, places = np.isfinite(log_shares).nonzero()
    edges = sources[rows], relations[rows], targets[rows, places]
    held_out = split.valid.adjacency.find(*edges) >= 0
    # Our own test edges are stored facts when the model is served, so they are not proposals.
    kept = held_out | split.supplied | (split.test.stored.find(*edges) < 0)
    features = np.column_stack([log_shares[rows, places], context[rows]]).astype(np.float64)
    relative = weights[stratum[rows]] / weights[0]
    return Sample(features[kept], edges[1][kept], held_out[kept], relative[kept], weights[0])


def _strata(predictor: Predictor, split: Split, progress: Progress) -> tuple[list[Ints], Floats]:
    """Random rows (source * relations + relation) with a held-out edge, with only stored ones, and with none; and how
    many there are of each.
    """
    random = np.random.default_rng(0)
    num_relations = split.graph.num_relations
    with_held_out, with_stored = roles_of(split.valid.adjacency), roles_of(split.train.adjacency)
    strata, sizes = [[np.empty(0, np.int64)] for _ in range(3)], np.zeros(3)
    keep = min(1.0, 100 * _MOST_ROWS / (num_relations * split.graph.num_entities))  # bounds the memory
    for relation in range(num_relations):
        progress.check()
        sources = plausible_sources(predictor, relation)
        kinds = np.where(
            with_held_out.counts(relation)[sources], 0, np.where(with_stored.counts(relation)[sources], 1, 2)
        )
        sizes += np.bincount(kinds, minlength=3)
        for kind, rows in enumerate(strata):
            chosen = sources[kinds == kind]
            rows.append((chosen[random.random(len(chosen)) < keep] if kind == 2 else chosen) * num_relations + relation)
    return [random.permutation(np.concatenate(rows))[:_MOST_ROWS] for rows in strata], sizes


def _minimize(objective: Callable[[Floats], tuple[float, Floats]], start: Floats, bounds: list[tuple]) -> Floats:
    bounds = bounds + [(None, None)] * (len(start) - len(bounds))
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}).x


def _log_loss(log_odds: Floats, held_out: Mask, weights: Floats) -> tuple[float, Floats]:
    """The weighted loss, and its derivative by each of the log odds."""
    loss = np.logaddexp(0, np.where(held_out, -log_odds, log_odds)) @ weights
    return float(loss), (expit(log_odds) - held_out) * weights


def _fit_odds(sample: Sample, num_relations: int, log_ratio: float) -> tuple[Floats, Floats]:
    """A logistic regression of being held out: the features' weights, and each relation's bias."""
    default = Calibration()
    prior = np.concatenate([[default.slope], default.weights, np.zeros(num_relations)])
    prior[1] += log_ratio
    width = sample.features.shape[1]
    # Parameters are searched in units of their standard errors, which takes far fewer steps.
    curvature = (
        np.square(sample.features[sample.held_out]).sum(0),
        np.bincount(sample.relations, sample.held_out, num_relations),
    )
    unit = 1 / np.sqrt(np.concatenate(curvature) + _PULL)

    def objective(steps: Floats) -> tuple[float, Floats]:
        change = steps * unit
        weights, bias = np.split(prior + change, [width])
        loss, errors = _log_loss(sample.features @ weights + bias[sample.relations], sample.held_out, sample.weights)
        gradient = np.concatenate([errors @ sample.features, np.bincount(sample.relations, errors, num_relations)])
        return loss + _PULL / 2 * float(change @ change), (gradient + _PULL * change) * unit

    # A higher score must mean a higher confidence.
    fitted = prior + unit * _minimize(objective, np.zeros(len(prior)), [((0.2 - prior[0]) / unit[0], None)])
    return fitted[:width], fitted[width:]


def _fit_ceiling(log_odds: Floats, sample: Sample, expected: float, fixed: bool) -> Floats:
    """Fit odds = K * sigmoid(slope * log_odds + shift) where most held-out edges lie, as (log K, slope, shift)."""
    top = log_odds >= np.quantile(log_odds[sample.held_out], 0.15)
    centered, held_out, weights = log_odds[top] - expected, sample.held_out[top], sample.weights[top]
    prior, pull = np.array([expected, 1.5, 1.0]), np.array([1.0, 2.0, 0.1])

    def objective(values: Floats) -> tuple[float, Floats]:
        inner = values[1] * centered + values[2]
        loss, errors = _log_loss(values[0] + log_expit(inner), held_out, weights)
        inner_errors = errors * expit(-inner)
        gradient = np.array([errors.sum(), inner_errors @ centered, inner_errors.sum()])
        return loss + float(pull @ np.square(values - prior)) / 2, gradient + pull * (values - prior)

    log_ratio, slope, shift = _minimize(objective, prior, [(expected, expected) if fixed else (None, None), (0.5, 4)])
    return np.array([log_ratio, slope, shift - slope * expected])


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
