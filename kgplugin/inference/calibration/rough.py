"""Simpler scorers that are fitted to follow the pair scorer: from one end alone, and under qualifiers."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import softplus

from kgplugin.graph.arrays import Floats
from kgplugin.inference.calibration.optimize import Parameters, minimize
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.features import HEAD, TAIL
from kgplugin.inference.pair_scorer import PairScorer
from kgplugin.inference.rows import CONTEXT, SHARE

_COLUMNS = np.array([[end + SHARE, *range(end + TAIL - len(CONTEXT), end + TAIL)] for end in (HEAD, TAIL)])
_LEAST_SLOPE = 0.2  # a higher score must mean a likelier link


def with_rough_terms(scorer: PairScorer, links: Sample, probabilities: Floats) -> PairScorer:
    """Regress the probabilities of unstored links on what each end sees."""
    features, types = links.features[:, _COLUMNS], torch.from_numpy(links.types)
    weights = links.weights / links.weights[probabilities >= np.median(probabilities)].mean()
    mean = np.average(features, 0, weights * probabilities + 1e-12)
    by_type = np.bincount(links.types, weights * probabilities, len(scorer.types.bias)).astype(float)
    x, counts, targets = (
        torch.from_numpy(values).float() for values in (features - mean, weights[:, None], probabilities[:, None])
    )
    start = {
        "weights": torch.from_numpy(PairScorer.unfitted(scorer.implications).rough_weights),
        "constant": torch.full([2], -2.0).double(),
        "bias": torch.zeros(len(by_type), 2).double(),
    }

    def loss(parameters: Parameters) -> Tensor:
        biases = (parameters["constant"] + parameters["bias"]).float().index_select(0, types)
        logits = (x * parameters["weights"].float()).sum(2) + biases
        prior = (parameters["weights"] - start["weights"]).square().sum() + parameters["bias"].square().sum() / 4
        return (counts * (softplus(logits) - targets * logits)).sum(dtype=torch.float64) + prior

    information = dict.fromkeys(start, by_type.sum() + 1) | {"bias": by_type[:, None] + 1}
    fitted = {name: value.numpy() for name, value in minimize(loss, start, information).items()}
    fitted["weights"][:, 0] = np.maximum(fitted["weights"][:, 0], _LEAST_SLOPE)
    table = replace(scorer.types, rough_bias=fitted["constant"] + fitted["bias"] - (fitted["weights"] * mean).sum(1))
    return replace(scorer, rough_weights=fitted["weights"], types=table)


def with_qualified_terms(scorer: PairScorer, links: Sample, probabilities: Floats) -> PairScorer:
    """The sample has no qualifiers, and what it shows of popularity does not hold under them.

    So the prior's weights stay, with the constant at which they claim as many links in all.
    """
    everywhere = np.ones(len(probabilities), bool)

    def shifted(constant: float) -> PairScorer:
        return replace(scorer, qualified_weights=np.append(scorer.qualified_weights[:-1], constant))

    def gap(constant: float) -> float:
        claimed = shifted(constant).probabilities(links.features, links.types, everywhere)
        return float(abs(np.log((links.weights @ claimed + 1e-9) / (links.weights @ probabilities + 1e-9))))

    return shifted(minimize_scalar(gap, bounds=(-30, 30), options={"xatol": 0.05}).x)
