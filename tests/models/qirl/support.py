"""Random graphs, and the plainest possible reading of a rule."""

import numpy as np
from hypothesis import strategies as st

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.qirl import Qirl
from kgplugin.models.qirl.index import index_of

ENTITIES, TYPES = 7, 2
triples = st.lists(
    st.tuples(st.integers(0, ENTITIES - 1), st.integers(0, TYPES - 1), st.integers(0, ENTITIES - 1)),
    min_size=8,
    max_size=40,
)
relations = st.integers(0, 2 * TYPES - 1)
bodies = st.lists(relations, max_size=5).map(tuple)


def index_from(facts, entities=ENTITIES, types=TYPES):
    return index_of(Adjacency.build(entities, types, *np.array(facts).T))


def directed(facts):
    return {edge for h, r, t in facts for edge in ((h, 2 * r, t), (t, 2 * r + 1, h))}


def paths(facts, body, source):
    """Every path of distinct nodes along the body, with the chance that a random walk takes it."""
    edges, found = directed(facts), {(source,): 1.0}
    for step in body:
        longer = {}
        for path, mass in found.items():
            ends = [t for s, r, t in edges if (s, r) == (path[-1], step)]
            longer |= {(*path, end): mass / len(ends) for end in ends if end not in path}
        found = longer
    return found


def trained(graph, steps=10_000, **settings):
    model = Qirl.create(graph, 10, settings)
    trainer = model.trainer(graph, 0)
    for _ in range(steps):
        if not trainer.finished:
            trainer.step(0.0)
    return model


def bound(model, graph):
    return model.bind(graph, Alignment.identity(graph))
