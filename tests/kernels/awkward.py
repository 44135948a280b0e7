"""Inputs that kernels get wrong, and the comparison with the reference."""

import torch

from kgplugin.kernels import reference
from kgplugin.kernels.edges import LAYER_INPUTS, Edges, Messages, Update

RELATIONS = 3


def awkward_edges(nodes, count, graphs=1):
    """Node 0 is a hub and the last node is isolated. There are self-loops, parallel edges and masked edges."""
    receiver = torch.randint(max(nodes - 1, 1), (graphs, count))
    receiver[:, : count // 3] = 0
    receiver = receiver.sort().values
    sender = torch.randint(max(nodes - 1, 1), (graphs, count))
    relation = torch.randint(RELATIONS, (graphs, count))
    sender[:, ::5] = receiver[:, ::5]
    sender[:, 1:3], relation[:, 1:3] = sender[:, :1], relation[:, :1]
    offsets = torch.searchsorted(receiver, torch.arange(nodes + 1).repeat(graphs, 1))
    weight = torch.tensor([0, 0.5, 1, 1, 1])[torch.randint(5, (graphs, count))]
    return Edges(offsets, sender.int(), relation.int(), weight, RELATIONS)


def tied_messages(batch, nodes, width):
    """Small whole numbers, so that maxima tie often and exactly."""
    shapes = (batch, nodes, width), (batch, RELATIONS, width), (batch, width)
    states, vectors, query = (torch.randint(-2, 3, shape).float().requires_grad_() for shape in shapes)
    return Messages(states, vectors, torch.randint(3, (batch, nodes)) / 2, query)


def random_update(width, aggregation):
    weight = torch.randn(width, LAYER_INPUTS[aggregation] * width) / width
    return Update(*(tensor.requires_grad_() for tensor in (weight, *torch.randn(3, width))))


def assert_same(actual, expected, inputs):
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    direction = torch.randn_like(expected)
    results = ([out, *torch.autograd.grad(out, inputs, direction)] for out in (actual, expected))
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4 * max(1, theirs.abs().max().item()))


def assert_matches_reference(code, edges, messages, aggregation):
    update = random_update(messages.states.shape[2], aggregation)
    update = Update(*(tensor.to(messages.states.device) for tensor in update))
    assert_same(*(each.aggregate(edges, messages, aggregation) for each in (code, reference)), messages)
    outputs = (each.propagate(edges, messages, update, aggregation) for each in (code, reference))
    assert_same(*outputs, [*messages, *update])
