"""One hop: from the network's logits on a neighbourhood to a fuzzy set over every entity."""

import torch
from torch import Tensor

from kgplugin.models.gnn_qe.subgraph_sampler import Subgraphs


def set_mass(sets: Tensor) -> Tensor:
    """How far each set has any member at all, float32 [batch, 1]. The network sees the set given that it has."""
    return sets.sum(1, keepdim=True).clamp(1e-30, 1)


def scatter_logits(subgraphs: Subgraphs, logits: Tensor) -> Tensor:
    """Logits [batch, entities]. Entities outside the neighbourhood come below most inside it, by their priority."""
    outside = subgraphs.priority.log().add_(logits.median(1, keepdim=True).values.clamp(max=-7))
    return outside.scatter_(1, subgraphs.nodes, logits)


def with_stored(guessed: Tensor, carried: Tensor) -> Tensor:
    """A stored edge or a guessed one."""
    return torch.addcmul(carried, 1 - carried, guessed)
