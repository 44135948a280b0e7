"""Operations on lists of uneven length, with no padding: their definitions in torch, and the choice of kernel.

Widths are multiples of `HEAD`, and a complex vector holds its real parts, then its imaginary ones. Kernels index with
these columns unchecked.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, expand_ranges
from kgplugin.kernels.cpu import ragged_functions
from kgplugin.kernels.cpu.ragged import HEAD


class Bags(NamedTuple):
    """Bag b holds `weight[i] * states[state[i]] * vectors[vector[i]]` for i from offsets[b] to offsets[b + 1]."""

    offsets: Ints  # int64 [bags + 1]
    state: Ints  # int64 [items]
    vector: Ints  # int64 [items]
    weight: Floats  # float32 [items]


class Pointers(NamedTuple):
    """Pointer p adds `gate(p) * weight[i]` to `logits[row[p], column[i]]` for i from start[p] to stop[p].

    Its gate is the dot product of `queries[query[p]]` with the sum of `keys[key[p]]`.
    """

    row: Ints  # int64 [pointers]
    query: Ints  # int64 [pointers]
    key: Ints  # int64 [pointers, parts]
    start: Ints  # int64 [pointers]
    stop: Ints  # int64 [pointers]
    column: Ints  # int64 [targets]
    weight: Floats  # float32 [targets]


def compose(states: Tensor, vectors: Tensor, bags: Bags) -> Tensor:
    """The sum of each bag's complex products, float32 [bags, width]. The width is a multiple of 2 * HEAD."""
    if states.is_cpu:
        return ragged_functions.Compose.apply(states.float(), vectors.float(), tuple(bags))
    return compose_reference(states, vectors, bags)


def attend(projected: Tensor, offsets: Ints) -> Tensor:
    """Self-attention within each run of tokens, float32 [tokens, width]; zero for tokens past the last run.

    projected: [tokens, 3 * width], the queries, keys and values. offsets: int64 [runs + 1].
    """
    if projected.is_cpu:
        return ragged_functions.Attend.apply(projected.float(), offsets)
    return attend_reference(projected, offsets)


def point(logits: Tensor, queries: Tensor, keys: Tensor, pointers: Pointers) -> Tensor:
    """Add the pointers to float32 logits [rows, columns], in place. queries: [any, HEAD]. keys: [any, HEAD]."""
    if logits.is_cpu:
        return ragged_functions.Point.apply(logits, queries.float(), keys, tuple(pointers))
    return point_reference(logits, queries, keys, pointers)


def compose_reference(states: Tensor, vectors: Tensor, bags: Bags) -> Tensor:
    owner, _ = expand_ranges(bags.offsets[:-1], bags.offsets[1:])
    bag, state, vector, weight = _beside(states, owner, *bags[1:])
    left, right = (torch.complex(*side.float().chunk(2, 1)) for side in (states[state], vectors[vector]))
    products = left * right * weight[:, None]
    sums = weight.new_zeros(len(bags.offsets) - 1, states.shape[1])
    return sums.index_add(0, bag, torch.cat([products.real, products.imag], 1))


def attend_reference(projected: Tensor, offsets: Ints) -> Tensor:
    run, _ = expand_ranges(offsets[:-1], offsets[1:])
    runner, other = _beside(projected, *expand_ranges(offsets[run], offsets[run + 1]))
    queries, keys, values = projected.float().unflatten(1, (3, -1, HEAD)).unbind(1)
    scores = (queries[runner] * keys[other]).sum(2) / HEAD**0.5
    zeros = scores.new_zeros(queries.shape[:2])
    top = zeros.scatter_reduce(0, runner[:, None].expand_as(scores), scores.detach(), "amax", include_self=False)
    odds = (scores - top[runner]).exp()
    shares = odds / zeros.index_add(0, runner, odds)[runner]
    return torch.zeros_like(values).index_add(0, runner, shares[..., None] * values[other]).flatten(1)


def point_reference(logits: Tensor, queries: Tensor, keys: Tensor, pointers: Pointers) -> Tensor:
    owner, target = expand_ranges(pointers.start, pointers.stop)
    row, column, weight = _beside(logits, pointers.row[owner], pointers.column[target], pointers.weight[target])
    pointer, query, key = _beside(logits, owner, pointers.query, pointers.key)
    gates = (queries[query].float() * keys[key].sum(1)).sum(1)
    return logits.index_put_((row, column), gates[pointer] * weight, accumulate=True)


def _beside(tensor: Tensor, *arrays: Ints | Floats) -> list[Tensor]:
    return [torch.as_tensor(array, device=tensor.device) for array in arrays]
