"""Softmax regression over each question's candidates, with weights for each group of questions."""

import torch
from torch import Tensor

_MOST_VALUES = 2**22  # of the examples' Hessians at a time


def regress(
    features: Tensor,
    offsets: Tensor,
    groups: Tensor,
    prior: Tensor,
    pull: float,
    steps: int,
    start: Tensor | None = None,
) -> tuple[Tensor, float]:
    """By Newton's method, the weights [groups, features] under which each group's answers are likeliest, and the loss.

    features: [examples, candidates, features], where candidate 0 is the answer. `offsets` are added to the logits: -inf
    for padding. `pull` is the precision of a normal prior around `prior`.
    """

    def logits(weights: Tensor) -> Tensor:
        return (features @ weights[groups, :, None])[:, :, 0] + offsets

    def losses(weights: Tensor) -> Tensor:
        penalty = pull / 2 * (weights - prior).square().sum(1)
        return penalty.index_add_(0, groups, -logits(weights).log_softmax(1)[:, 0])

    weights = prior if start is None else start
    loss, width = losses(weights), prior.shape[1]
    for _ in range(steps):
        gradient, hessian = pull * (weights - prior), (pull * torch.eye(width)).repeat(len(prior), 1, 1)
        parts = (table.split(_MOST_VALUES // width**2 + 1) for table in (features, logits(weights).softmax(1), groups))
        for own, shares, group in zip(*parts, strict=True):
            mean = (shares[:, None] @ own)[:, 0]
            centred = (own - mean[:, None]).mul_(shares[:, :, None].sqrt())
            gradient.index_add_(0, group, mean - own[:, 0])
            hessian.index_add_(0, group, centred.mT @ centred)
        full_step, before = torch.linalg.solve(hessian, gradient), weights
        for size in 1.0, 0.4, 0.1:
            tried = before - size * full_step
            better = (tried_loss := losses(tried)) < loss
            weights, loss = torch.where(better[:, None], tried, weights), torch.where(better, tried_loss, loss)
    return weights, float(loss.sum()) / max(len(groups), 1)
