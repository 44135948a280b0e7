"""The rank of an answer among its rivals, with ties at their mean rank, and the metrics of such ranks."""

from typing import Any

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask


def mean_ranks(answers: Floats, rivals: Floats, competing: Mask) -> Floats:
    """answers: [batch]. rivals, competing: [batch, any], or one row for all. A NaN counts against the answer."""
    shape = len(answers), rivals.shape[-1]
    rivals, competing = np.broadcast_to(rivals, shape), np.broadcast_to(competing, shape)
    ranks = np.empty(len(answers))
    # Row by row, since counting along an axis is several times slower.
    for number, (answer, row, competes) in enumerate(zip(answers, rivals, competing, strict=True)):
        below, level = np.count_nonzero(competes & (row < answer)), np.count_nonzero(competes & (row == answer))
        ranks[number] = 1 + np.count_nonzero(competes) - below - level / 2
    return ranks


def ranking_metrics(ranks: Floats) -> dict[str, Any]:
    return {"mrr": float((1 / ranks).mean())} | {f"hits{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}


def standard_error(values: Floats, facts: Ints) -> float | None:
    """Of the mean. The two rankings of one fact are not independent, so they count as one observation."""
    fact = np.unique(facts, return_inverse=True)[1]
    means = np.bincount(fact, values) / np.bincount(fact)
    return float(means.std(ddof=1) / np.sqrt(len(means))) if len(means) > 1 else None
