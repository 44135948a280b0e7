"""The map from a model's scores to the probability that an unstored edge is true.

    logit P(u -r-> v) = slope * log share(v) + weights . context(u, r) + bias(r)

`share` is the softmax of the scores over the unstored targets: it says where a missing edge leads. `context` says
whether (u, r) lacks an edge at all.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kgplugin.graph.arrays import Ints

CONTEXT = (
    "constant",
    "log of the softmax mass on unstored targets",
    "log share of the best target",
    "log of the sum of exp(score) over unstored targets",
    "log count of stored targets",
    "no stored target",
    "affinity of the source for the relation",
    "log degree of the source",
)


@dataclass(frozen=True)
class Calibration:
    """The defaults need no held-out edges: they take the softmax times the number of stored targets for the odds."""

    slope: float = 1.0
    weights: tuple[float, ...] = (0.0, 0.5, 0.0, 0.0, 0.5, 0.0, 0.5, 0.0)  # one for each of CONTEXT
    bias: tuple[float, ...] = ()  # for each directed relation; empty means zero

    def offsets(self, context: Tensor, relations: Tensor) -> Tensor:
        """The part of the logit that all targets share, float32 [batch]. context: [batch, CONTEXT]."""
        offsets = context @ context.new_tensor(self.weights)
        return offsets + context.new_tensor([self.bias[r] for r in relations.tolist()]) if self.bias else offsets

    def probabilities(self, log_shares: Tensor, context: Tensor, relations: Tensor) -> Tensor:
        """float32 [batch, targets]"""
        return torch.add(self.offsets(context, relations)[:, None], log_shares, alpha=self.slope).sigmoid_()

    def aligned(self, relations: Ints) -> "Calibration":
        """For a graph whose relations are these of the model's, or -1 for new ones."""
        if not self.bias:
            return self
        return replace(self, bias=tuple(self.bias[r] if r >= 0 else 0.0 for r in relations.tolist()))
