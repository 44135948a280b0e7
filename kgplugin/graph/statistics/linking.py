"""Whether the two ends of an edge are also joined in some other way. Some graphs lack only edges whose ends are not."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Mask, find_sorted

_FEWEST_EXPECTED = 30


def otherwise_linked(adjacency: Adjacency) -> Mask:
    """bool [edges]: another edge joins the same two entities."""
    _, pair, edges = np.unique(adjacency.pair_codes(), return_inverse=True, return_counts=True)
    return (edges[pair] > 1) & (adjacency.source != adjacency.target)


def linked_ratio(missing: Adjacency, stored: Adjacency) -> float | None:
    """How often missing edges are otherwise linked, over how often stored ones are. None if too few would be."""
    expected = len(missing) * np.count_nonzero(otherwise_linked(stored)) / max(len(stored), 1)
    if expected < 2 * _FEWEST_EXPECTED:  # each triple is two edges
        return None
    return (1 + np.count_nonzero(find_sorted(np.sort(stored.pair_codes()), missing.pair_codes()) >= 0)) / expected
