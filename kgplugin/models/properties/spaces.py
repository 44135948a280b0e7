"""One view of one graph, indexed for finding every node's likeness to a few."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from scipy import sparse

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.derived import derived
from kgplugin.graph.properties.features import Features
from kgplugin.models.properties.loops import Sparse, add_likeness, range_means

Ranges = tuple[Ints, Ints, Ints, int]  # nodes, the starts and stops of ranges in them, and the most to take of each


class Space(ABC):
    rows: Any  # [entities, width], sparse or dense

    @abstractmethod
    def likeness(self, groups: list[Ranges], outs: list[Floats]) -> None:
        """Fill each of `outs`, zeros [ranges, entities], with every entity's mean likeness to the nodes of a range."""

    @abstractmethod
    def bend(self, likeness: Floats, out: Floats) -> None:
        """A second curve, with which a linear model can follow how the odds of a link grow with likeness."""


def space_of(features: Features, num_entities: int, targets: Features | None = None) -> Space:
    """With `targets`, nodes are asked about by `features` and found by those."""
    if sparse.issparse(features.rows):
        return _SparseSpace(features.of_entities(num_entities), _inverted(targets or features))
    return _DenseSpace(features.of_entities(num_entities))


class _SparseSpace(Space):
    def __init__(self, rows: sparse.csr_array, index: Sparse) -> None:
        self.rows, self._arrays, self._index = rows, _arrays(rows), index

    def likeness(self, groups: list[Ranges], outs: list[Floats]) -> None:
        for ranges, out in zip(groups, outs, strict=True):
            add_likeness(self._arrays, self._index, *ranges, out)

    def bend(self, likeness: Floats, out: Floats) -> None:
        np.sqrt(likeness, out=out)


class _DenseSpace(Space):
    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    def likeness(self, groups: list[Ranges], outs: list[Floats]) -> None:
        queries = torch.from_numpy(np.concatenate([range_means(self.rows, *ranges) for ranges in groups]))
        products = (queries @ torch.from_numpy(self.rows).T).numpy()
        for out, part in zip(outs, np.split(products, len(groups)), strict=True):
            out[:] = part

    def bend(self, likeness: Floats, out: Floats) -> None:
        np.square(np.maximum(likeness, 0, out=out), out=out)


@derived
def _inverted(features: Features) -> Sparse:
    offsets, rows, values = _arrays(features.rows.T.tocsr())
    return offsets, features.holders[rows].astype(np.int32), values


def _arrays(matrix: sparse.csr_array) -> Sparse:
    """In the types that the loops are compiled for."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
