"""What a graph's stated confidences say of its types."""

import numpy as np

from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph


def type_means(graph: Graph) -> Floats:
    """float32 [types]: the mean stated confidence, which is the whole graph's for a type that has none."""
    if graph.confidence is None or (unknown := np.isnan(graph.confidence)).all():
        return np.ones(len(graph.types), np.float32)
    types, stated = graph.type[~unknown], graph.confidence[~unknown]
    counts, sums = (np.bincount(types, weights, len(graph.types)) for weights in (None, stated))
    return np.where(counts, sums / np.maximum(counts, 1), stated.mean()).astype(np.float32)
