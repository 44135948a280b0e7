"""The operations in plain torch: their definition, the kernels' oracle, and what runs where no kernel does."""

import torch
from torch import Tensor
from torch.nn import functional

from kgplugin.kernels.edges import (
    AMPLIFICATION_FLOOR,
    NORM_EPSILON,
    VARIANCE_FLOOR,
    Aggregation,
    Edges,
    Messages,
    Update,
)


def aggregate(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    bags = []
    for row, (states, vectors, seeds, query) in enumerate(zip(*messages, strict=True)):
        receiver, sender, relation, weight = edges.listed[row % len(edges.offsets)]
        sent = states.index_select(0, sender) * vectors.index_select(0, relation) * weight[:, None]
        boundary = seeds.detach()[:, None] * query
        index = receiver[:, None].expand_as(sent)
        if aggregation == "sum":
            bags.append(boundary.scatter_reduce(0, index, sent, "sum"))
            continue
        mean, largest, smallest = (boundary.scatter_reduce(0, index, sent, how) for how in ("mean", "amax", "amin"))
        variance = boundary.square().scatter_reduce(0, index, sent.square(), "mean") - mean.square()
        bags.append(torch.cat([mean, largest, smallest, variance.clamp(min=VARIANCE_FLOOR).sqrt()], 1))
    return torch.stack(bags)


def apply_update(edges: Edges, states: Tensor, bags: Tensor, update: Update, aggregation: Aggregation) -> Tensor:
    features = [states, bags]
    if aggregation == "pna":
        amplification = edges.amplification[..., None]
        features += [bags * amplification, bags / amplification.clamp(min=AMPLIFICATION_FLOOR)]
    mixed = functional.linear(torch.cat(features, 2), update.weight, update.bias)
    return states + functional.layer_norm(mixed, update.gain.shape, update.gain, update.shift, NORM_EPSILON).relu()


def propagate(edges: Edges, messages: Messages, update: Update, aggregation: Aggregation) -> Tensor:
    return apply_update(edges, messages.states, aggregate(edges, messages, aggregation), update, aggregation)


def read_out(states: Tensor, weight: Tensor, bias: Tensor, direction: Tensor) -> Tensor:
    return (functional.linear(states, weight) + bias[:, None]).relu() @ direction
