"""Tunes the filter on edges that it hides from itself, and then factorises all edges."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize_scalar
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats
from kgplugin.models.gf_cf.factors import Interactions, filter_gains, leading_directions, normalised
from kgplugin.models.protocol import Trainer

_NORMALISATIONS = (0.4, 0.4), (0.25, 0.25)  # a and b
_DAMPINGS = 0.1, 0.0  # b - c: the rows' popular items count less
_HALVES = 2, 6, 12, 24, 48, 96, 192
_KNEES = 0.04, 0.15, 0.6
_HIDDEN_SHARE = 0.1
_MOST_SCORES, _MOST_ROWS, _MOST_TYPES = 2**24, 3000, 8
_TOP = 20


class GfCfTrainer(Trainer):
    """Every step leaves a whole model. One that was tuned before only factorises the new edges."""

    def __init__(self, weights: Mapping[str, Tensor], adjacency: Adjacency, seed: int) -> None:
        self._weights, self._seed, self._interactions = weights, seed, Interactions.of(adjacency)
        self._rank = len(weights["gains"])
        self._untried = [] if weights["half_at"] else list(_NORMALISATIONS)
        self._best = -1.0
        matrix, self._random = self._interactions.matrix, np.random.default_rng(seed)
        hidden = self._random.random(matrix.nnz) < _HIDDEN_SHARE
        self._seen, self._hidden = (_entries(matrix, kept) for kept in (~hidden, hidden))

    def step(self, elapsed: float) -> float:
        if not self._untried or self._tune(*self._untried.pop(0)):
            a, b, _ = self._weights["powers"].tolist()
            matrix = normalised(self._interactions.matrix, a, b)[0]
            directions, values = leading_directions(matrix, self._rank, self._seed)
            self._set(directions=directions, gains=filter_gains(values, int(self._weights["half_at"])))
        self.finished = not self._untried
        return 1 - max(self._best, 0.0)

    def _tune(self, a: float, b: float) -> bool:
        """Whether some filter with this normalisation is the best so far."""
        matrix, of_heads, of_items = normalised(self._seen, a, b)
        directions, values = leading_directions(matrix, self._rank, self._seed)
        items = matrix.T @ directions
        heads, blocks = matrix @ items * of_heads[:, None], list(self._blocks(backwards=False))

        def vectors(half: int, damping: float) -> tuple[Floats, Floats]:
            return heads * filter_gains(values, half), items * of_items[:, None] ** (1 - damping / b)

        def gains(half: int, damping: float) -> Floats:
            left, right = vectors(half, damping)
            found = [_discounted_gain(left[rows] @ right[columns].T, *marks) for rows, columns, *marks in blocks]
            return np.concatenate([[0], *found])

        # A narrow filter stands up better to changes in the graph, so a wider one must be clearly better.
        widest = max(int(np.count_nonzero(values)) // 2, _HALVES[0])
        tried = {half: gains(half, _DAMPINGS[0]) for half in _HALVES if half <= widest}
        best = max(tried.values(), key=np.mean)
        half = next(h for h, own in tried.items() if (best - own).mean() <= (best - own).std() / np.sqrt(len(best)))
        merits = {_DAMPINGS[0]: tried[half].mean()} | {other: gains(half, other).mean() for other in _DAMPINGS[1:]}
        damping = max(merits, key=merits.__getitem__)
        if merits[damping] <= self._best:
            return False
        self._best, (left, right) = float(merits[damping]), vectors(half, damping)
        forwards = _fit_curve([(left[rows] @ right[columns].T, *marks) for rows, columns, *marks in blocks])
        backwards = _fit_curve([(right[rows] @ left[own].T, *marks) for rows, own, *marks in self._blocks(True)])
        knees, slopes = np.array([forwards, backwards]).T
        self._set(powers=np.array([a, b, b - damping]), half_at=np.array(half), knees=knees, slopes=slopes)
        return True

    def _blocks(self, backwards: bool) -> Iterator[tuple[np.ndarray, ...]]:
        """For the largest types: some rows that have hidden edges, their columns, and which are seen and hidden."""
        offsets, random = self._interactions.offsets, np.random.default_rng(self._seed)
        sizes = np.bincount(np.searchsorted(offsets, self._hidden.indices, "right") - 1, minlength=1)
        for type_ in np.argsort(-sizes, kind="stable")[: min(_MOST_TYPES, np.count_nonzero(sizes))].tolist():
            own = self._interactions.items_of(type_)
            rows = np.flatnonzero(np.diff(self._interactions.matrix[:, own].indptr))
            columns, (seen, hidden) = (
                np.arange(own.start, own.stop),
                (m[rows][:, own] for m in (self._seen, self._hidden)),
            )
            if backwards:
                rows, columns, seen, hidden = columns, rows, seen.T.tocsr(), hidden.T.tocsr()
            most = sizes[type_] / sizes.sum() * min(_MOST_SCORES / len(columns), _MOST_ROWS) + 8
            chosen = random.permutation(np.flatnonzero(np.diff(hidden.indptr)))[: int(most)]
            yield rows[chosen], columns, seen[chosen].toarray() > 0, hidden[chosen].toarray() > 0

    def _set(self, **arrays: np.ndarray) -> None:
        for name, values in arrays.items():
            self._weights[name].copy_(torch.from_numpy(values))


def _entries(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    offsets = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], offsets), shape=matrix.shape)


def _discounted_gain(scores: Floats, seen: np.ndarray, hidden: np.ndarray) -> Floats:
    """Each row's NDCG among its leading columns."""
    top = torch.from_numpy(scores).masked_fill_(torch.from_numpy(seen), -torch.inf).topk(min(_TOP, seen.shape[1]))
    discounts = 1 / np.log2(np.arange(top.indices.shape[1]) + 2)
    ideal = np.cumsum(discounts)[np.minimum(hidden.sum(1), len(discounts)) - 1]
    return np.take_along_axis(hidden, top.indices.numpy(), 1) @ discounts / ideal


def _fit_curve(blocks: list[tuple[np.ndarray, ...]]) -> tuple[float, float]:
    """The knee and the slope under which the hidden edges are likeliest in their rows' softmax."""
    fits = []
    for knee in _KNEES:
        tables = []
        for whole in blocks:
            scores, seen, hidden = (part[: len(part) // 16 + 16] for part in whole)
            spread = np.sqrt(np.square(scores).mean(1, keepdims=True)) + 1e-20
            logits = np.arcsinh(scores / (knee * spread))
            tables.append((torch.from_numpy(np.where(seen, -np.inf, logits)), hidden.sum(1), logits[hidden].sum()))

        def loss(slope: float, tables: list = tables) -> float:
            return sum((slope * logits).logsumexp(1).numpy() @ counts - slope * own for logits, counts, own in tables)

        found = minimize_scalar(loss, bounds=(0.1, 10), options={"xatol": 0.05})
        fits.append((found.fun, knee, found.x))
    return min(fits)[1:]
