"""The confidence head, a small network from a triple to logits over the bins, and its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgplugin.kernels.layers import Linear
from kgplugin.models.quest.bins import BINS, centres, point_estimates
from kgplugin.models.quest.features import FEATURES
from kgplugin.models.quest.settings import QuestSettings

# Against narrow targets the divergence is some 50 times the squared error, which would then count for nothing.
_ERROR_WEIGHT = 20.0
_COPY_GAIN = 4.0


@dataclass(frozen=True)
class Triples:
    ends: Tensor  # float32 [batch, 2 * width]: the head's vector, then the tail's
    types: Tensor  # int64 [batch]
    features: Tensor  # float32 [batch, FEATURES]

    def __getitem__(self, rows: slice) -> "Triples":
        return Triples(self.ends[rows], self.types[rows], self.features[rows])

    def detach(self) -> "Triples":
        return Triples(self.ends.detach(), self.types, self.features)


class ConfidenceHead(nn.Module):
    """The first layer is factored into the ends, the type and the features. It starts at the uniform distribution."""

    def __init__(self, settings: QuestSettings, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.sigma, self._distribution = settings.sigma, settings.distribution
        self.from_ends = Linear(4 * settings.rank, hidden, generator, bias=False)
        self.from_type = nn.Parameter(torch.zeros(settings.relations // 2 + 1, hidden))  # the last is for new types
        self.from_evidence = Linear(FEATURES, hidden, generator)
        self.middle = Linear(hidden, hidden, generator)
        # The extra output says how far to copy a parallel triple's confidence.
        self.last = Linear(hidden, BINS + 1, generator)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, triples: Triples) -> Tensor:
        """float32 [batch, BINS]"""
        first = self.from_ends(triples.ends) + self.from_evidence(triples.features)
        first = (first + self.from_type.index_select(0, triples.types)).relu()
        logits, copy = self.last(self.middle(first).relu()).split([BINS, 1], 1)
        near_parallel = 1 / (1 + ((centres(logits) - triples.features[:, :1]) / (2 * self.sigma)).square())
        return torch.addcmul(logits, copy, near_parallel, value=_COPY_GAIN)

    def losses(self, logits: Tensor, log_targets: Tensor, confidences: Tensor) -> Tensor:
        """KL(target || prediction) plus the estimate's squared error, [batch]. logits, log_targets: [batch, BINS]."""
        log_predicted = logits.log_softmax(1)
        errors = _ERROR_WEIGHT * (point_estimates(log_predicted.exp(), self.sigma) - confidences).square()
        return errors + (log_targets.exp() * (log_targets - log_predicted)).sum(1) if self._distribution else errors
