"""The kernels as differentiable torch functions. Matrix products are left to torch's own GPU code."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable
from torch.nn.functional import linear
from triton import cdiv, next_power_of_2

from kgplugin.graph.derived import derived
from kgplugin.kernels.edges import STATISTICS, Aggregation, Edges, Messages, Update
from kgplugin.kernels.gpu import bags, dense
from kgplugin.kernels.reference import read_out

__all__ = ["aggregate", "propagate", "read_out"]


class Tier(NamedTuple):
    """How a program is shaped for nodes of up to this degree. A hub on one warp would hold up the whole launch."""

    degree: int
    edges: int
    lanes: int
    warps: int


TIERS = Tier(96, 4, 128, 1), Tier(2**62, 128, 32, 8)
_DENSE_TILE = 2048  # values of one program


def aggregate(edges: Edges, messages: Messages, aggregation: Aggregation) -> Tensor:
    states, vectors, seeds, query = (tensor.float().contiguous() for tensor in messages)
    return _Aggregate.apply(edges, aggregation, seeds.detach(), states, vectors, query)


def propagate(edges: Edges, messages: Messages, update: Update, aggregation: Aggregation) -> Tensor:
    """A scaler commutes with the linear map, so the bags are mapped first and never stored three times."""
    states, features = messages.states.float().contiguous(), aggregate(edges, messages, aggregation)
    width, described = states.shape[2], features.shape[2]
    by_scaler = update.weight[:, width:].unflatten(1, (-1, described)).transpose(0, 1).flatten(0, 1)
    parts, own = linear(features, by_scaler), linear(states, update.weight[:, :width], update.bias)
    return _Finish.apply(parts, own, edges.amplification, update.gain.contiguous(), update.shift.contiguous(), states)


@derived
def _tiers(edges: Edges) -> list[tuple[Tier, Tensor]]:
    """Each tier's places among the graphs' nodes, the longest work first."""
    degrees, order = edges.offsets.diff().flatten().sort(descending=True)
    counts = torch.stack([(degrees > tier.degree).sum() for tier in TIERS[:-1]]).tolist()[::-1]
    return [(tier, places) for tier, places in zip(TIERS[::-1], order.tensor_split(counts), strict=True) if len(places)]


def _launch_on_bags(kernel: Any, edges: Edges, aggregation: Aggregation, *tensors: Tensor) -> None:
    batch, nodes, width = tensors[1].shape
    graph = [column.contiguous() for column in (edges.offsets, edges.sender, edges.relation, edges.weight)]
    lanes = batch // len(edges.offsets) * width
    sizes = edges.sender.shape[1], nodes, edges.num_relations, lanes, width, aggregation == "pna"
    with torch.cuda.device_of(tensors[0]):
        for tier, places in _tiers(edges):
            block = min(tier.lanes, next_power_of_2(lanes))
            launch = kernel[len(places), cdiv(lanes, block)]
            launch(places, *graph, edges.bag_size, *tensors, *sizes, tier.edges, block, num_warps=tier.warps)


class _Aggregate(Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, aggregation: Aggregation, *inputs: Tensor) -> Tensor:
        batch, nodes, width = inputs[1].shape
        features = inputs[1].new_empty(batch, nodes, STATISTICS[aggregation] * width)
        _launch_on_bags(bags.gather, edges, aggregation, *inputs, features)
        ctx.edges, ctx.aggregation = edges, aggregation
        ctx.save_for_backward(*inputs, features)
        return features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        _, states, *shared, _ = saved = ctx.saved_tensors
        d_states = torch.zeros_like(states)
        copies = [tensor.new_zeros(len(tensor), bags.COPIES.value, *tensor.shape[1:]) for tensor in shared]
        _launch_on_bags(bags.scatter, ctx.edges, ctx.aggregation, *saved, d_features.contiguous(), d_states, *copies)
        return None, None, None, d_states, *(gradient.sum(1) for gradient in copies)


def _dense_shape(parts: Tensor, own: Tensor, amplification: Tensor) -> tuple[int, tuple[int, ...]]:
    """The number of programs, and the kernels' last arguments."""
    batch, nodes, width = own.shape
    columns = next_power_of_2(width)
    rows = max(_DENSE_TILE // columns, 1)
    return cdiv(batch * nodes, rows), (
        batch * nodes,
        amplification.numel(),
        width,
        parts.shape[2] > width,
        rows,
        columns,
    )


class _Finish(Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        (programs, sizes), out = _dense_shape(*inputs[:3]), torch.empty_like(inputs[-1])
        with torch.cuda.device_of(out):
            dense.finish[(programs,)](*inputs, out, *sizes)
        ctx.save_for_backward(*inputs[:-1])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        parts, own, amplification, *_ = saved = ctx.saved_tensors
        programs, sizes = _dense_shape(parts, own, amplification)
        d_parts, d_own, d_norm = (
            torch.empty_like(parts),
            torch.empty_like(own),
            own.new_empty(programs, 2, own.shape[2]),
        )
        with torch.cuda.device_of(own):
            dense.unfinish[(programs,)](*saved, d_out.contiguous(), d_parts, d_own, d_norm, *sizes)
        return d_parts, d_own, None, *d_norm.sum(0), d_out
