"""Array types and the index arithmetic that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def find_sorted(haystack: Ints, needles: Ints) -> Ints:
    """The position of each needle in the sorted haystack, or -1."""
    if not len(haystack):
        return np.full(len(needles), -1, np.int64)
    positions = np.minimum(np.searchsorted(haystack, needles), len(haystack) - 1)
    return np.where(haystack[positions] == needles, positions, -1)


def expand_ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every position in the ranges [start, stop), as (which range, position)."""
    sizes = stops - starts
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (stops - np.cumsum(sizes))[owner]


def distinct(ids: Ints) -> Ints:
    """Ascending and without repeats. Several times faster than `np.unique`, which hashes."""
    ids = np.sort(ids)
    first = np.ones(len(ids), bool)
    np.not_equal(ids[1:], ids[:-1], out=first[1:])
    return ids[first]


def best_first(scores: Floats, entities: Ints, count: int | None = None) -> Ints:
    """The `count` best of the entities. Ties keep their order."""
    if count is not None and 0 < count < len(entities):
        among = scores[entities]
        entities = entities[among >= np.partition(among, -count)[-count]]
    return entities[np.argsort(-scores[entities], kind="stable")][:count]


def proportional_chances(weights: Floats, count: int) -> Floats:
    """Chances that add up to `count`, in proportion to the weights as far as none passes 1."""
    chances = np.zeros(len(weights))
    while (open_ := (chances < 1) & (weights > 0)).any():
        chances[open_] = weights[open_] * (count - np.sum(chances >= 1)) / weights[open_].sum()
        if chances.max() <= 1:
            break
        chances = np.minimum(chances, 1)
    return chances
