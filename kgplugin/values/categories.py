"""Categories and labels: ridge regressions and label propagation, stacked by a logistic regression.

The stack is fitted on predictions for holders whose values were hidden, so its output is a probability.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize, nnls
from scipy.special import expit, log_expit, log_softmax, logit, softmax

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.progress import Progress
from kgplugin.values.evidence import Evidence, folds, narrowed, ridge

_HOPS, _RESTART = 10, 0.1  # of personalised PageRank, as in APPNP
_FEW_HOLDERS, _MOST_WORK, _HOLDERS_AT_ONCE = 1_000, 10**9, 64
_SPREAD = "the values and properties of nodes nearby"
_BY_TYPE = "its neighbours' values"
_REASONS = 3


class CategoryModel:
    def __init__(self, evidence: Evidence, holders: Ints, truth: Floats, exclusive: bool, progress: Progress) -> None:
        """`truth` is [holders, classes] of 0 and 1. With `exclusive`, each row has one 1."""
        self._evidence, self._holders, self._truth, self._exclusive = evidence, holders, truth, exclusive
        self._prior = (truth.sum(0) + 0.5) / (len(truth) + (truth.shape[1] / 2 if exclusive else 1))
        self._blocks = [narrowed(block.rows, holders) for block in evidence.blocks]
        self._names = [block.name for block in evidence.blocks] + [_BY_TYPE] + [_SPREAD] * 4
        examples, parts = folds(len(holders))
        visible = [np.setdiff1d(np.arange(len(holders)), part) for part in parts] + [np.arange(len(holders))]
        fits, own = [], []
        for number, shown in enumerate(visible):
            progress.report(number / len(visible) / 2, "fitting")
            fits.append([ridge(rows[holders[shown]], truth[shown] - self._prior) for rows in self._blocks])
        for part, weights in zip(parts, fits, strict=False):
            own.append(np.stack([rows[holders[part]] @ w for rows, w in zip(self._blocks, weights, strict=True)], -1))
        alone = np.concatenate(own)
        self._trust = nnls(alone.reshape(-1, len(self._blocks)), (truth[examples] - self._prior).ravel())[0]
        self._walk = _walk(evidence)
        self._kernel = self._smoothed_kernel()
        nearby = []
        for number, (part, shown, weights) in enumerate(zip(parts, visible, fits, strict=False)):
            progress.report(0.5 + number / len(visible) / 2)
            nearby.append(np.stack([scores[holders[part]] for scores in self._from_others(shown, weights)], -1))
        held_out = np.concatenate([alone, np.concatenate(nearby)], -1)
        self._weights, self._others = fits[-1], list(self._from_others(visible[-1], fits[-1]))
        self._fit_stack(held_out, truth[examples])
        self._held_out, self._place = held_out, np.full(evidence.size, -1)
        self._place[holders[examples]] = np.arange(len(examples))

    def predict(self, entities: Ints) -> tuple[Floats, Floats]:
        """The probabilities [entities, classes], and each expert's part in their log-odds, on a further axis."""
        own = (rows[entities] @ weights for rows, weights in zip(self._blocks, self._weights, strict=True))
        parts = np.stack([*own, *(scores[entities] for scores in self._others)], -1)
        # A holder is scored as it was when its own values were hidden.
        place = self._place[entities]
        parts[place >= 0] = self._held_out[place[place >= 0]]
        parts *= self._stack
        logits = parts.sum(-1) + self._offsets
        return softmax(logits, 1) if self._exclusive else expit(logits), parts

    def reasons(self, parts: Floats) -> list[str]:
        """What spoke most for one class."""
        totals: dict[str, float] = {}
        for name, part in zip(self._names, parts.tolist(), strict=False):
            totals[name] = totals.get(name, 0) + part
        least = max(*totals.values(), 0.1) / 10
        return [name for name in sorted(totals, key=lambda name: -totals[name]) if totals[name] > least][:_REASONS]

    def _from_others(self, shown: Ints, weights: list[Floats]) -> Iterator[Floats]:
        """The experts that read other nodes' values, each [entities, classes], given only those `shown`."""
        evidence, entities, truth = self._evidence, self._holders[shown], self._truth[shown]
        known = np.zeros((evidence.size, truth.shape[1]), np.float32)
        known[entities] = truth
        edge, value = sparse.csr_array(known)[evidence.target].nonzero()
        by_type = evidence.tokens(evidence.source[edge], evidence.relation[edge] * truth.shape[1] + value)
        yield by_type @ ridge(by_type[entities], truth - self._prior)
        walk, blocks = self._walk, list(zip(self._trust, self._blocks, weights, strict=True))
        reached = _propagated(walk, np.c_[known, np.isin(np.arange(evidence.size), entities)].astype(np.float32))
        shares = (reached[:, :-1] + 1e-4 * self._prior) / (reached[:, -1:] + 1e-4)
        yield shares - self._prior
        yield np.log((shares + 0.01) / (self._prior + 0.01)) / 4
        guessed = np.zeros_like(known) + sum(trust * (rows @ fitted) for trust, rows, fitted in blocks if trust)
        guessed[entities] = truth - self._prior
        yield _propagated(walk, guessed)
        if self._kernel is not None:
            kernel = self._kernel[entities][:, shown] + np.eye(len(shown), dtype=np.float32)
            dual = np.zeros_like(self._truth)
            dual[shown] = np.linalg.solve(kernel, truth - self._prior)
            yield self._kernel @ dual

    def _smoothed_kernel(self) -> Floats | None:
        """[entities, holders]: the likeness of their properties after those are propagated, as in SGC.

        It learns most from few holders, and is affordable only then.
        """
        evidence, holders = self._evidence, self._holders
        blocks = [
            (trust, b.rows) for trust, b in zip(self._trust, evidence.blocks, strict=True) if trust and b.is_property
        ]
        work = _HOPS * self._walk.nnz + sum(rows.size for _, rows in blocks)
        if not blocks or not len(evidence.source) or len(holders) > _FEW_HOLDERS or work * len(holders) > _MOST_WORK:
            return None
        kernel = np.zeros((evidence.size, len(holders)), np.float32)
        kernel[holders, np.arange(len(holders))] = 1
        for part in np.array_split(kernel, len(holders) // _HOLDERS_AT_ONCE + 1, axis=1):
            around = _propagated(self._walk, np.ascontiguousarray(part))
            alike = np.sum([float(trust) * (rows @ (rows.T @ around)) for trust, rows in blocks], 0)
            part[:] = _propagated(self._walk, alike)
        kernel -= kernel[holders].mean(0)
        kernel -= kernel.mean(1, keepdims=True)
        return kernel / max(float(kernel[holders].diagonal().mean()), 1e-12)

    def _fit_stack(self, scores: Floats, truth: Floats) -> None:
        """Each expert has one weight for all classes, with an exponential prior, so that useless ones get none."""
        start = np.log(self._prior) if self._exclusive else logit(self._prior)
        scale = np.maximum(np.sqrt((scores**2).sum(1).mean(0)), 0.05)
        scores, experts = scores / scale, scores.shape[-1]

        def loss(values: Floats) -> tuple[float, Floats]:
            logits = scores @ values[:experts].astype(np.float32) + start + values[experts:] / 2
            if self._exclusive:
                logs = log_softmax(logits, 1)
                misfit, errors = -(truth * logs).sum(), np.exp(logs) - truth
            else:
                misfit, errors = -log_expit((2 * truth - 1) * logits).sum(), expit(logits) - truth
            slopes = np.r_[errors.ravel().astype(np.float32) @ scores.reshape(-1, experts), errors.sum(0) / 2]
            shifts = values[experts:]
            return misfit + values[:experts].sum() + shifts @ shifts / 2, slopes + np.r_[np.ones(experts), shifts]

        def fit(used: Mask, first: Floats) -> OptimizeResult:
            bounds = [(0, None if is_used else 0) for is_used in used] + [(None, None)] * len(start)
            return minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": 100})

        best = fit(np.ones(experts, bool), np.zeros(experts + len(start)))
        # Few holders lend some weight to any expert by chance, so each must earn its place by the BIC.
        for expert in np.argsort(best.x[:experts]) if len(truth) <= _FEW_HOLDERS else ():
            if best.x[expert] > 0:
                fewer = fit((best.x[:experts] > 0) & (np.arange(experts) != expert), best.x)
                best = fewer if fewer.fun < best.fun + np.log(len(truth)) / 2 else best
        fitted = best.x
        self._stack, self._offsets = fitted[:experts] / scale, start + fitted[experts:] / 2


def _walk(evidence: Evidence) -> sparse.csr_array:
    ends, shape = (evidence.source, evidence.target), (evidence.size, evidence.size)
    joined = sparse.csr_array((np.ones(len(evidence.source), bool), ends), shape) + sparse.eye_array(*shape, dtype=bool)
    scale = (joined.sum(1) ** -0.5).astype(np.float32)
    return (joined * scale * scale[:, None]).tocsr()


def _propagated(walk: sparse.csr_array, start: Floats) -> Floats:
    scores = start
    for _ in range(_HOPS if start.any() else 0):
        scores = (1 - _RESTART) * (walk @ scores) + _RESTART * start
    return scores
