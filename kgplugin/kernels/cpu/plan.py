"""How one call's work is cut up for the threads, and how tensors reach the kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats
from kgplugin.kernels.edges import Edges
from kgplugin.kernels.threads import share_out

MIN_NODES = 1024  # fewer are not worth waking a thread for
EDGES_PER_NODE = 24  # a node's dense steps cost about as much as this many edges


class Piece(NamedTuple):
    """A range of one query's nodes."""

    row: int
    part: int
    start: int
    stop: int


class Plan:
    """Whole queries go to each thread. Only a small batch has its queries cut into parts."""

    def __init__(self, batch: int, nodes: int, edges: Edges | None = None, finely: bool = False) -> None:
        """Cutting `finely` lets a quick thread cover for a slow one. It suits work that needs no buffers."""
        self.batch, threads = batch, torch.get_num_threads()
        wanted = 4 * threads if finely and threads > 1 else threads
        self.parts = max(1, min(-(-wanted // max(batch, 1)), nodes // MIN_NODES))
        self.pieces = []
        for row in range(batch):
            bounds = [0, nodes]
            if self.parts > 1:
                cost = np.arange(nodes + 1) * EDGES_PER_NODE
                if edges:
                    cost += edges.offsets[row % len(edges.offsets)].numpy()
                bounds = np.searchsorted(cost, np.linspace(0, cost[-1], self.parts + 1)).tolist()
            self.pieces += [Piece(row, part, bounds[part], bounds[part + 1]) for part in range(self.parts)]

    def run(self, work: Callable[[Piece], None]) -> None:
        share_out(work, self.pieces)

    def buffers(self, *shapes: tuple[int, ...]) -> "Buffers":
        return Buffers([torch.empty(self.batch, self.parts, *shape) for shape in shapes])


class Buffers:
    """Gradients that every piece adds to. Each has its own, so there are no atomics and sums are repeatable."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._tensors = tensors
        self._arrays = [flat(tensor, 2) for tensor in tensors]

    def cleared(self, piece: Piece) -> tuple[Floats, ...]:
        """Zeroed by the thread that is about to use them, which leaves them in its cache."""
        arrays = tuple(array[piece.row, piece.part] for array in self._arrays)
        for array in arrays:
            array.view(np.uint8).fill(0)
        return arrays

    def by_query(self) -> list[Tensor]:
        return [tensor[:, 0] if tensor.shape[1] == 1 else tensor.sum(1) for tensor in self._tensors]

    def summed(self) -> list[Tensor]:
        return [tensor.sum((0, 1)) for tensor in self._tensors]


def flat(tensor: Tensor, keep: int = 1) -> Any:
    """The tensor as a contiguous array, with all but the first `keep` axes merged."""
    array = np.ascontiguousarray(tensor.detach().numpy())
    return array.reshape(*array.shape[:keep], tensor.shape[keep:].numel())


def by_row(batch: int, *tensors: Tensor) -> list[Any]:
    """For each query, its flat part of every tensor. A tensor with a batch of one is shared by every query."""
    columns = [list(flat(tensor)) for tensor in tensors]
    return list(zip(*(column * batch if len(column) == 1 else column for column in columns), strict=True))


def scratch(size: int) -> Floats:
    """Uninitialised floats that start on a cache line."""
    array = np.empty(size + 16, np.float32)
    start = -array.__array_interface__["data"][0] % 64 // 4
    return array[start : start + size]
