"""The matrix of heads by items, and its factors. An item is a (type, tail)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.relations import is_forwards, type_of

_OVERSAMPLING, _POWER_ITERATIONS = 16, 4
_STEEPNESS = 6  # 2 would be ridge regression
_FAINTEST = 1e-3  # of the largest singular value


@dataclass(frozen=True, eq=False)
class Interactions:
    matrix: sparse.csr_array  # float32 [entities, items], of ones
    tails: Ints  # [items], ascending within a type
    offsets: Ints  # [types + 1], into the items

    @classmethod
    def of(cls, adjacency: Adjacency) -> Self:
        edges, size = is_forwards(adjacency.relation), adjacency.num_entities
        codes = type_of(adjacency.relation[edges]).astype(np.int64) * size + adjacency.target[edges]
        codes, items = np.unique(codes, return_inverse=True)
        rows = np.searchsorted(adjacency.source[edges], np.arange(size + 1))
        matrix = sparse.csr_array((np.ones(len(items), np.float32), items, rows), shape=(size, len(codes)))
        return cls(matrix, codes % size, np.searchsorted(codes, size * np.arange(adjacency.num_relations // 2 + 1)))

    def items_of(self, type_: int) -> slice:
        return slice(*self.offsets[type_ : type_ + 2])


def normalised(matrix: sparse.csr_array, of_heads: float, of_items: float) -> tuple[sparse.csr_array, Floats, Floats]:
    """Each entry over its head's degree and its item's, to these powers. Then those two divisors."""
    lengths, counts = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=matrix.shape[1])
    heads, items = (
        np.maximum(n, 1).astype(np.float32) ** power for n, power in ((lengths, of_heads), (counts, of_items))
    )
    values = 1 / (np.repeat(heads, lengths) * items[matrix.indices])
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape), heads, items


def leading_directions(matrix: sparse.csr_array, rank: int, seed: int) -> tuple[Floats, Floats]:
    """The left singular vectors [rows, rank] and values [rank], by subspace iteration. Missing ones are zeros."""
    held = np.flatnonzero(np.diff(matrix.indptr))
    rows, width = matrix[held], min(rank + _OVERSAMPLING, len(held), matrix.shape[1])
    basis = np.random.default_rng(seed).standard_normal((len(held), width), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = torch.linalg.qr(torch.from_numpy(rows @ (rows.T @ basis))).Q.contiguous().numpy()
    projected = rows.T @ basis
    squares, rotation = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    kept = np.flatnonzero(squares > _FAINTEST**2 * squares.max(initial=0))[::-1][:rank]
    vectors, values = np.zeros((matrix.shape[0], rank), np.float32), np.zeros(rank, np.float32)
    vectors[held, : len(kept)], values[: len(kept)] = basis @ rotation[:, kept].astype(np.float32), squares[kept] ** 0.5
    return vectors, values


def filter_gains(values: Floats, half: int) -> Floats:
    """f(value) / value², for the low-pass filter f under which direction number `half` passes half of its signal."""
    found, gains = int(np.count_nonzero(values)), np.zeros(len(values), np.float32)
    own = values[:found].astype(np.float64)
    gains[:found] = 1 / (1 + (own[min(half, found - 1) :][:1] / own) ** _STEEPNESS) / own**2
    return gains
