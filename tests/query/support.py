"""Small graphs, and projectors whose output can be worked out by hand."""

import numpy as np
import pyarrow as pa
import torch

from kgplugin.graph.graph import Graph
from kgplugin.logic.program import Batch
from kgplugin.query.answers import Answers
from kgplugin.query.guided import GuidedSets


def graph_of(triples, num_entities, num_types=1, confidence=None, labels=None):
    head, type_, tail = np.array(triples, np.int32).reshape(-1, 3).T
    return Graph(
        pa.array([f"e{entity}" for entity in range(num_entities)]),
        tuple(f"T{number}" for number in range(num_types)),
        head,
        type_,
        tail,
        None if confidence is None else np.array(confidence, np.float32),
        labels={label: np.array(bearers) for label, bearers in (labels or {}).items()},
    )


def random_graph(seed, num_entities=30, num_types=3, size=150):
    random = np.random.default_rng(seed)
    return graph_of(random.integers((num_entities, num_types, num_entities), size=(size, 3)), num_entities, num_types)


def answers_to(scorer, graph, program, **options):
    batch = Batch([program])
    [root] = batch.roots
    return Answers(GuidedSets(scorer, graph, **options), batch, [root]), root


class Table:
    """Projects by the best product over a table of edge probabilities, [relations, sources, targets]."""

    def __init__(self, table):
        self.table = table
        self.calls = []

    @classmethod
    def of(cls, graph, elsewhere=0.0):
        edges = graph.stored
        table = np.full((graph.num_relations, graph.num_entities, graph.num_entities), elsewhere, np.float32)
        table[edges.relation, edges.source, edges.target] = 1
        return cls(torch.from_numpy(table))

    def project(self, sets, relations, qualifiers=None):
        self.calls.append(relations.tolist())
        return (sets[:, :, None] * self.table[relations]).amax(1)
