"""The ragged kernels as differentiable torch functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from kgplugin.graph.arrays import Ints
from kgplugin.kernels.cpu import ragged
from kgplugin.kernels.cpu.plan import flat


class Compose(Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, vectors: Tensor, bags: ragged.BagArrays) -> Tensor:
        width = states.shape[1]
        if width % (2 * ragged.HEAD) or vectors.shape[1] != width:
            raise ValueError(f"Expected one multiple of {2 * ragged.HEAD}, got widths {width} and {vectors.shape[1]}.")
        out = torch.empty(len(bags[0]) - 1, width)
        ragged.compose_forward(flat(states, 0), flat(vectors, 0), bags, width, flat(out, 0))
        ctx.bags = bags
        ctx.save_for_backward(states, vectors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors = ctx.saved_tensors
        d_states, d_vectors = torch.zeros(states.shape), torch.zeros(vectors.shape)
        gradients = flat(d_out, 0), flat(d_states, 0), flat(d_vectors, 0)
        ragged.compose_backward(flat(states, 0), flat(vectors, 0), ctx.bags, states.shape[1], *gradients)
        return d_states, d_vectors, None


class Attend(Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, offsets: Ints) -> Tensor:
        if projected.shape[1] % (3 * ragged.HEAD):
            raise ValueError(f"Expected a multiple of {3 * ragged.HEAD}, got width {projected.shape[1]}.")
        width = projected.shape[1] // 3
        out = torch.zeros(len(projected), width)
        shares = np.empty(np.square(np.diff(offsets)).sum() * width // ragged.HEAD, np.float32)
        ctx.layout = offsets, width, shares
        ragged.attend_forward(flat(projected, 0), offsets, width, shares, flat(out, 0))
        ctx.save_for_backward(projected, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        projected, out = ctx.saved_tensors
        d_projected = torch.zeros(projected.shape)
        offsets, width, shares = ctx.layout
        gradients = flat(d_out, 0), flat(d_projected, 0)
        ragged.attend_backward(flat(projected, 0), offsets, width, shares, flat(out, 0), *gradients)
        return d_projected, None


class Point(Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, queries: Tensor, keys: Tensor, pointers: ragged.PointerArrays) -> Tensor:
        if not queries.shape[1] == keys.shape[1] == ragged.HEAD:
            raise ValueError(f"Expected width {ragged.HEAD}, got {queries.shape[1]} and {keys.shape[1]}.")
        ragged.point_forward(flat(queries, 0), flat(keys, 0), pointers, logits.detach().numpy())
        ctx.pointers = pointers
        ctx.mark_dirty(logits)
        ctx.save_for_backward(queries, keys)
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_logits: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys = ctx.saved_tensors
        d_queries, d_keys = torch.zeros(queries.shape), torch.zeros(keys.shape)
        gradients = flat(d_logits), flat(d_queries, 0), flat(d_keys, 0)
        ragged.point_backward(flat(queries, 0), flat(keys, 0), ctx.pointers, *gradients)
        return d_logits, d_queries, d_keys, None
