"""Negative sampling: triples that a graph does not state, made by corrupting one end of those that it does."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, Mask, distinct
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed


def corrupt(graph: Graph, triples: Ints, at_head: Mask, entities: Ints) -> tuple[Ints, Mask]:
    """Put `entities` in place of each triple's head or tail, and filter out the results that are stored.

    triples: [3, triples], as heads, types and tails. Returns those left, [3, left], and which they are, [triples].
    """
    heads, types, tails = triples
    heads, tails = np.where(at_head, entities, heads), np.where(at_head, tails, entities)
    unstored = graph.stored.find(heads, directed(types), tails) < 0
    return np.stack([heads, types, tails])[:, unstored], unstored


def typed_negatives(adjacency: Adjacency, relations: Ints, random: np.random.Generator) -> Ints:
    """A target for each directed relation: four in five are among its stored targets, the rest any linked entity."""
    width = adjacency.num_entities
    ends = np.sort(adjacency.relation.astype(np.int64) * width + adjacency.target)
    choices = []
    for pool in ends, distinct(ends):  # as often as the relation leads there, then evenly
        bounds = np.searchsorted(pool, np.arange(adjacency.num_relations + 1) * width)
        choices.append(pool[random.integers(bounds[relations], bounds[relations + 1])] % width)
    choices.append(random.choice(np.flatnonzero(adjacency.degree), len(relations)))
    return np.choose(random.choice(3, len(relations), p=[0.4, 0.4, 0.2]), choices)
