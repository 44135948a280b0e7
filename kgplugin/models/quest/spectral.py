"""The spectral start: the smallest non-trivial eigenvectors of the confidence-weighted Laplacian L = D - A.

Each connected component has an eigenvector of eigenvalue 0 that only marks it. All of those count as trivial.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints

_GUARD = 8  # a block is wider than needed by this fraction, so that its last wanted vector converges
_MOST_ITERATIONS = 60
_SWEEPS = 6
_STEP, _MOMENTUM = 1.25, 0.35  # of a heavy-ball iteration on D^-1 L, whose eigenvalues lie in [0, 2]
_DEPENDENT = 1e-4  # the squared length below which single precision cannot tell a direction from the others


def laplacian(num_entities: int, heads: Ints, tails: Ints, weights: Floats) -> sparse.csr_array:
    """float32 [entities, entities]. Weights add up over both directions and all types; loops cancel."""
    proper = heads != tails
    links = sparse.csr_array((weights[proper], (heads[proper], tails[proper])), (num_entities,) * 2, np.float32)
    links = links + links.T
    links.eliminate_zeros()
    return sparse.csr_array(sparse.diags_array(links.sum(1)) - links)


def smallest_eigenvectors(matrix: sparse.csr_array, count: int, seed: int, tolerance: float = 0.05) -> Iterator[Tensor]:
    """Ever better estimates, float32 [entities, at most count], so that a caller can stop when its time is up.

    They end when each residual is below `tolerance` times the largest eigenvalue wanted, or after 60 iterations.
    """
    num_components, component = connected_components(matrix, directed=False)
    available = matrix.shape[0] - num_components
    count = min(count, available)
    block = count + count // _GUARD + 2
    if available <= 4 * block:
        linked = np.flatnonzero(np.bincount(component)[component] > 1)
        exact = np.zeros((matrix.shape[0], count), np.float32)
        dense = matrix[linked][:, linked].toarray().astype(np.float64)
        exact[linked] = np.linalg.eigh(dense)[1][:, len(linked) - available :][:, :count]
        yield torch.from_numpy(exact)
    else:
        yield from _Lobpcg(matrix, component).iterate(count, block, seed, tolerance)


class _Lobpcg:
    """Knyazev (2001), within the vectors that sum to zero on each component.

    SciPy's takes such constraints only as a dense matrix. Neither it nor `eigsh` can be paused between iterations,
    as a training step must be, and restarting it converges more slowly.
    """

    def __init__(self, matrix: sparse.csr_array, component: Ints) -> None:
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support a beta
            self._matrix = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
        degree = torch.from_numpy(matrix.diagonal())[:, None]
        self._inverse_degree = torch.where(degree > 0, 1 / degree, 0.0)
        self._ceiling = 3 * degree.max()
        self._component = torch.from_numpy(component).long()
        self._sizes = self._component.bincount()[:, None]

    def iterate(self, count: int, block: int, seed: int, tolerance: float) -> Iterator[Tensor]:
        noise = torch.randn(len(self._component), block, generator=torch.Generator().manual_seed(seed))
        basis = self._solve(noise.mul_(self._inverse_degree / self._inverse_degree.max()))
        for _ in range(_MOST_ITERATIONS):
            values, mixture = self._ritz(basis, block)
            direction = basis[:, block:] @ mixture[block:]
            vectors = torch.addmm(direction, basis[:, :block], mixture[:block])
            yield vectors[:, :count]
            residuals = (self._matrix @ vectors).addcmul_(vectors, values, value=-1)
            active = residuals.square().sum(0).sqrt() > tolerance * values[count - 1]
            if not active[:count].any():
                return
            basis = torch.cat([vectors, self._solve(residuals[:, active]), direction[:, active]], 1)

    def _ritz(self, basis: Tensor, block: int) -> tuple[Tensor, Tensor]:
        """The lowest eigenvalues within the basis's span [block], and their coefficients [basis, block]."""
        gram, energy = (basis.T @ basis).double(), (basis.T @ (self._matrix @ basis)).double()
        # Rounding lets the trivial vectors back in, so they are given an eigenvalue above all others.
        trivial = self._sums(basis).div_(self._sizes.sqrt())
        energy += self._ceiling * (trivial.T @ trivial)
        scale = gram.diagonal().clamp(min=1e-30).rsqrt()[:, None]
        lengths, axes = torch.linalg.eigh(gram * scale * scale.T)
        kept = min(int((lengths <= _DEPENDENT).sum()), len(lengths) - block)
        whitening = scale * axes[:, kept:] * lengths[kept:].clamp(min=1e-12).rsqrt()
        values, vectors = torch.linalg.eigh(whitening.T @ energy @ whitening)
        return values[:block].float(), (whitening @ vectors[:, :block]).float()

    def _solve(self, right: Tensor) -> Tensor:
        """Roughly the pseudo-inverse of L times `right`, [entities, columns]."""
        step = _STEP * self._inverse_degree
        velocity = right * step
        solution = velocity.clone()
        for _ in range(_SWEEPS):
            solution += velocity.mul_(_MOMENTUM).addcmul_(torch.addmm(right, self._matrix, solution, alpha=-1), step)
        return solution.sub_((self._sums(solution) / self._sizes).index_select(0, self._component))

    def _sums(self, vectors: Tensor) -> Tensor:
        """[components, columns]"""
        return vectors.new_zeros(len(self._sizes), vectors.shape[1]).index_add_(0, self._component, vectors)
