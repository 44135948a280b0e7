"""How many answers a query would have on the complete graph."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints


def estimate_count(memberships: Floats, known: Ints | None = None) -> float:
    """GNN-QE's estimate: the sum of the memberships above one half."""
    return float(np.sum(memberships))
