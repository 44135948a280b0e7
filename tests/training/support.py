"""Small graphs whose missing facts are known, and a predictor with a table for a model."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.pair_scorer import PairScorer
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Predictor


def town_facts(people=240, towns=24, countries=6):
    """Citizenship follows birthplace."""
    facts = [(f"t{t}", "IN", f"c{t % countries}") for t in range(towns)]
    facts += [(f"p{p}", "BORN_IN", f"t{p % towns}") for p in range(people)]
    return facts + [(f"p{p}", "CITIZEN_OF", f"c{p % countries}") for p in range(people)]


def towns(**sizes):
    return graph_of_triples(town_facts(**sizes))


def entity(graph, key):
    return graph.keys.to_pylist().index(key)


def triples_of(graph):
    keys = graph.keys.to_pylist()
    return [(keys[h], graph.types[r], keys[t]) for h, r, t in zip(graph.head, graph.type, graph.tail, strict=True)]


def ask(predictor, key, type_):
    """The scores of one (source, type), by key."""
    graph = predictor.graph
    scores = predictor.score(torch.tensor([entity(graph, key)]), torch.tensor([graph.relation(type_)]))
    return dict(zip(graph.keys.to_pylist(), scores[0].tolist(), strict=True))


class TablePredictor(Predictor):
    """table: [entities, relations, entities]"""

    def __init__(self, graph, table):
        self.graph, self.device, self.scorable = graph, torch.device("cpu"), np.ones(graph.num_entities, bool)
        self.table = torch.as_tensor(table, dtype=torch.float32)

    def score(self, sources, relations, qualifiers=None):
        return self.table[sources, relations]


def random_table(graph, seed=0):
    return np.random.default_rng(seed).normal(size=(graph.num_entities, graph.num_relations, graph.num_entities))


def scorer_of(predictor, pair_scorer=None, restored=None):
    blend, unfitted = (
        BlendPredictor({"only": predictor}, ["only"]),
        PairScorer.unfitted(Implications.of(predictor.graph.adjacency)),
    )
    return LinkScorer(blend, blend, pair_scorer or unfitted, restored)


def table_scorer(graph, table, pair_scorer=None, restored=None):
    return scorer_of(TablePredictor(graph, table), pair_scorer, restored)


def even_scorer(graph, probability):
    """Every link that may be guessed is as likely."""
    blank = PairScorer.unfitted(Implications.of(graph.adjacency))
    blank.types.bias[:] = blank.types.rough_bias[:] = logit(probability)
    blank.types.checked[:] = 1e9
    flat = replace(blank, weights=0 * blank.weights, rough_weights=1e-9 * blank.rough_weights)
    return table_scorer(graph, 0 * random_table(graph), flat)
