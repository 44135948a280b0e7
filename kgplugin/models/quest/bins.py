"""A confidence as a distribution over the 101 bins 0, 0.01, ... 1."""

import torch
from torch import Tensor

BINS = 101
COVERAGE = 0.9


def centres(like: Tensor) -> Tensor:
    return torch.linspace(0, 1, BINS, dtype=like.dtype, device=like.device)


def gaussian_log_targets(confidences: Tensor, sigma: float) -> Tensor:
    """[batch] -> [batch, BINS]"""
    distances = (centres(confidences) - confidences[:, None]) / sigma
    return (-distances.square() / 2).clamp(min=-30).log_softmax(1)  # the floor keeps slow subnormal numbers out


def point_estimates(distributions: Tensor, sigma: float) -> Tensor:
    """[batch, BINS] -> [batch]: the mean, stretched so that the targets of 0 and 1 give 0 and 1. Not clipped."""
    lowest = gaussian_log_targets(distributions.new_zeros(1), sigma).exp() @ centres(distributions)
    return (distributions @ centres(distributions) - lowest) / (1 - 2 * lowest)


def intervals(distributions: Tensor, estimates: Tensor) -> tuple[Tensor, Tensor]:
    """The ends [batch] of the central interval, widened where a skewed distribution leaves its estimate outside."""
    cumulative = distributions.cumsum(1)[:, :-1]
    low, high = ((cumulative < level).float().mean(1) for level in (0.5 - COVERAGE / 2, 0.5 + COVERAGE / 2))
    return low.minimum(estimates), high.maximum(estimates)
