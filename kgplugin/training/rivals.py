"""For a doubted triple, the unstored one with one other end that a model finds likelier."""

import numpy as np
import torch

from kgplugin.graph.arrays import Ints, best_first, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse, oriented
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.models.complex.gradients import multiply
from kgplugin.models.quest import Quest
from kgplugin.progress import Progress

_MOST_CANDIDATES = 1024  # the commonest values of a relation
_CHUNK = 1024


def likelier_triples(model: Quest, graph: Graph, trained_on: Graph, triples: Ints, progress: Progress) -> Ints:
    """[2, triples]: heads and tails, or -1. The end that changes is the one that has more edges of the type.

    So a person gets another country, and not a country another person.
    """
    rivals, roles = np.full((2, triples.shape[1]), -1), roles_of(trained_on.adjacency)
    for type_ in np.unique(triples[1]).tolist():
        relation = max(directed(type_), directed(type_, True), key=lambda r: np.count_nonzero(roles.counts(r)))
        popularity = roles.counts(inverse(relation))
        candidates = np.sort(best_first(popularity, np.flatnonzero(popularity), _MOST_CANDIDATES))
        of_type, vectors = np.flatnonzero(triples[1] == type_), model.entities[candidates]
        for own in np.array_split(of_type, len(of_type) // _CHUNK + 1) if len(candidates) else ():
            progress.check()
            sources, targets = oriented(relation, triples[0, own], triples[2, own])
            starts, row = np.unique(sources, return_inverse=True)
            queries = multiply(model.entities[starts], model.relations[np.full(len(starts), relation)])
            scores = (queries @ vectors.T).detach().numpy()
            rows, edges = graph.stored.edges_from(starts, relation)
            rows = np.concatenate([rows, np.arange(len(starts))])
            columns = find_sorted(candidates, np.concatenate([graph.stored.target[edges], starts]))
            scores[rows[columns >= 0], columns[columns >= 0]] = -np.inf
            stated = torch.linalg.vecdot(queries[row], model.entities[targets]).detach().numpy()
            # The model knows nothing of a node whose edges are all in this fold.
            wins = (scores.max(1)[row] > stated) & (trained_on.adjacency.degree[sources] > 0)
            rivals[:, own[wins]] = np.stack(oriented(relation, sources, candidates[scores.argmax(1)[row]]))[:, wins]
    return rivals
