"""The map from a model's scores to the probability that an unstored edge is true.

    z = slope * log share(v) + weights . context(u, r) + bias(r)
    logit P(u -r-> v) = z + bend * ramp(z)

`share` is the softmax of the scores over the unstored targets: it says where a missing edge leads. `context` says
whether (u, r) lacks an edge at all. exp(z) is about the expected number of such edges, and the chance of at least one
nears 1 faster than a sigmoid does: the ramp lets the upper half of the curve be steeper.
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
RAMP_START, RAMP_LENGTH = -0.5, 2.5


@dataclass(frozen=True)
class Calibration:
    """The defaults need no held-out edges: they take the softmax times the number of stored targets for the odds."""

    slope: float = 1.0
    weights: tuple[float, ...] = (0.0, 0.5, 0.0, 0.0, 0.5, 0.0, 0.5, 0.0)  # one for each of CONTEXT
    bias: tuple[float, ...] = ()  # for each directed relation; empty means zero
    bend: float = 0.0

    def offsets(self, context: Tensor, relations: Tensor) -> Tensor:
        """The part of the logit that all targets share, float32 [batch]. context: [batch, CONTEXT]."""
        offsets = context @ context.new_tensor(self.weights)
        return offsets + context.new_tensor([self.bias[r] for r in relations.tolist()]) if self.bias else offsets

    def probabilities(self, log_shares: Tensor, context: Tensor, relations: Tensor) -> Tensor:
        """float32 [batch, targets]"""
        logits = torch.add(self.offsets(context, relations)[:, None], log_shares, alpha=self.slope)
        return logits.add_((logits - RAMP_START).clamp_(0, RAMP_LENGTH), alpha=self.bend).sigmoid_()

    def aligned(self, relations: Ints) -> "Calibration":
        """For a graph whose relations are these of the model's, or -1 for new ones."""
        if not self.bias:
            return self
        return replace(self, bias=tuple(self.bias[r] if r >= 0 else 0.0 for r in relations.tolist()))
