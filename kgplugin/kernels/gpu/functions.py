"""The kernels as differentiable torch functions. The dense steps are left to torch's own GPU code."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from kgplugin.kernels.edges import STATISTICS, Aggregation, Edges, Messages, Update
from kgplugin.kernels.gpu import bags
from kgplugin.kernels.reference import apply_update, read_out

__all__ = ["aggregate", "propagate", "read_out"]


def aggregate(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    boundary = messages.seeds.detach()[..., None] * messages.query[:, None]
    tensors = (tensor.float().contiguous() for tensor in (messages.states, messages.vectors, boundary))
    return _Aggregate.apply(edges, aggregation, *tensors)


def propagate(edges: Edges, messages: Messages, update: Update, aggregation: Aggregation) -> Tensor:
    return apply_update(edges, messages.states, aggregate(edges, messages, aggregation), update, aggregation)


def _launch(kernel: Any, edges: Edges, aggregation: Aggregation, *tensors: Tensor) -> None:
    batch, nodes, width = tensors[0].shape
    graph = [column.contiguous() for column in (edges.offsets, edges.sender, edges.relation, edges.weight)]
    strides = (0, 0) if len(edges.offsets) == 1 else (nodes + 1, edges.sender.shape[1])
    grid = batch * nodes, -(-width // bags.COLUMNS.value)
    with torch.cuda.device_of(tensors[0]):
        kernel[grid](*graph, *tensors, *strides, nodes, edges.num_relations, width, aggregation == "pna", num_warps=1)


class _Aggregate(Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, aggregation: Aggregation, *inputs: Tensor) -> Tensor:
        batch, nodes, width = inputs[0].shape
        features = inputs[0].new_empty(batch, nodes, STATISTICS[aggregation] * width)
        _launch(bags.gather, edges, aggregation, *inputs, features)
        ctx.edges, ctx.aggregation = edges, aggregation
        ctx.save_for_backward(*inputs, features)
        return features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors, boundary, _ = ctx.saved_tensors
        gradients = torch.zeros_like(states), torch.zeros_like(vectors), torch.empty_like(boundary)
        _launch(bags.scatter, ctx.edges, ctx.aggregation, *ctx.saved_tensors, d_features.contiguous(), *gradients)
        return None, None, *gradients
