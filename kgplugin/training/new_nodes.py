"""Checks the probabilities of new nodes' links: it hides all edges of some nodes, and fits a logistic regression.

A hidden edge counts as true and any other link as false. So the number is the chance that the graph would store the
link once the node is described as fully as the others are.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from kgplugin.budget import Allowance
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.episodes import Episode, draw_episode
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.calibration.missing import USUAL_ODDS
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.new_nodes import TERMS, NewNodeFit, NewRows
from kgplugin.inference.rows import batch_size
from kgplugin.models.protocol import Model, PropertyReader

_HIDDEN_NODES, _MOST_EPISODES = 0.05, 12
_MOST_ROWS, _FEWEST_ROWS, _MOST_LISTED = 6000, 300, 500_000
_LINKS_A_ROW, _MOST_FACTS_A_ROW = 12, 12  # expected, in the sample
_PRIOR = np.array([1.0, 0, 0, 1, 0, 0])  # the odds are the share times the size of the row
_WEIGHT_SPREAD, _BIAS_SPREAD, _CONSTANT_SPREAD = 0.5, 0.5, 5.0


class _Links(NamedTuple):
    terms: Floats
    from_new: Mask
    relations: Ints
    true: Mask
    weights: Floats


def fit_new_nodes(model: Model, graph: Graph, allowance: Allowance, seed: int) -> NewNodeFit:
    random = np.random.default_rng(seed + 1)
    eligible = np.zeros(graph.num_entities, bool)
    for column in graph.properties.select(model.property_names):
        eligible[column.holders] = True
    wanted = int(np.clip(len(graph.adjacency), _FEWEST_ROWS, _MOST_ROWS))
    nothing = np.empty(0, np.int64)
    parts = [_Links(np.empty((0, len(TERMS))), nothing > 0, nothing, nothing > 0, np.empty(0))]
    for number in range(_MOST_EPISODES):
        if wanted <= 0 or (number and not allowance.has_time()):
            break
        episode = draw_episode(graph, eligible, _HIDDEN_NODES, 0, random)
        predictor = model.bind(episode.visible, Alignment.identity(graph))
        reader = predictor.property_reader
        assert reader
        sources, relations, weights = _rows(reader, episode, wanted, random)
        for part in allowance.batches(len(sources), batch_size(predictor), 16):
            rows = NewRows(reader, episode.visible, sources[part], relations[part])
            parts.append(_links(rows, weights[part], reader.new, episode, random))
            wanted -= len(rows.sources)
    links = _Links(*map(np.concatenate, zip(*parts, strict=True)))
    return _fit(links, graph.num_relations, _isolated_shift(graph.adjacency.degree[eligible]))


def _isolated_shift(degrees: Ints) -> float:
    """The log of the share of a usual node's edges that an isolated one lacks.

    In a sparse graph many nodes are isolated by chance, and lack just one edge. By Good and Turing's estimate, their
    number follows from that of the nodes with one edge.
    """
    isolated = np.count_nonzero(degrees == 0)
    by_chance = USUAL_ODDS * np.count_nonzero(degrees == 1)
    if isolated in (0, len(degrees)):
        return 0.0
    lacking = by_chance / degrees[degrees > 0].mean() + max(isolated - by_chance, 0)
    return float(np.log(min(lacking / isolated, 1)))


def _rows(
    reader: PropertyReader, episode: Episode, most: int, random: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """A sample of rows in random order, and how many each stands for. Two in three start at a new node."""
    graph, hidden = episode.visible, episode.hidden

    def listed(ends: Mask, count: int) -> tuple[Ints, Ints, Floats]:
        room, candidates = _MOST_LISTED // graph.num_relations + 1, Candidates(graph)
        found: list[tuple[Ints, Ints, Floats, Floats]] = []
        for relation in range(graph.num_relations):
            own = np.flatnonzero(ends & candidates.sources(relation))
            kept = random.permutation(own)[:room]
            answered = np.subtract(*hidden.spans(kept, relation)) < 0
            likely = np.where(episode.new[kept], np.exp(reader.role(relation)[kept]), 0)
            importance = answered + likely / 2 + 0.1 * (roles_of(graph.adjacency).counts(relation)[kept] > 0) + 0.002
            found.append(
                (kept, np.full(len(kept), relation), importance, np.full(len(kept), len(own) / max(len(kept), 1)))
            )
        sources, relations, importance, stands_for = map(np.concatenate, zip(*found, strict=True))
        chances = importance * min(count / max(importance.sum(), 1e-9), 1)
        drawn = random.random(len(chances)) < chances
        return sources[drawn], relations[drawn], stands_for[drawn] / np.minimum(chances[drawn], 1)

    new = listed(episode.new, 2 * most // 3 + 1)
    linked = listed(graph.adjacency.degree > 0, len(new[0]) // 2 + 1)
    sources, relations = np.hstack([new[:2], linked[:2]])
    weights = np.append(new[2], linked[2])
    order = random.permutation(len(sources))
    return sources[order], relations[order], weights[order]


def _links(rows: NewRows, weights: Floats, new: Mask, episode: Episode, random: np.random.Generator) -> _Links:
    """By Poisson sampling: the hidden edges, and other links by their share."""
    graph, from_new = episode.visible, new[rows.sources]
    open_ = np.where(from_new[:, None], episode.new | (graph.adjacency.degree > 0), episode.new)
    Candidates(graph).restrict(open_, rows.sources, rows.relations)
    shares = torch.from_numpy(np.where(open_, rows.log_shares, -np.inf)).softmax(1).nan_to_num_()
    roots = shares.sqrt()
    chances = ((shares + roots / roots.sum(1, keepdim=True).clamp(min=1e-9)) * (_LINKS_A_ROW / 2)).numpy()
    owners, edges = episode.hidden.edges_from(rows.sources, rows.relations)
    facts = owners, episode.hidden.target[edges]
    chances[facts] = np.maximum(chances[facts], open_[facts] * _MOST_FACTS_A_ROW / np.bincount(owners)[owners])
    at, targets = (random.random(chances.shape, np.float32) < chances).nonzero()
    true = episode.hidden.find(rows.sources[at], rows.relations[at], targets) >= 0
    stands_for = weights[at] / np.minimum(chances[at, targets], 1)
    return _Links(rows.terms(at, targets), from_new[at], rows.relations[at], true, stands_for)


def _fit(links: _Links, num_relations: int, isolated_shift: float) -> NewNodeFit:
    weights, bias = np.empty((2, len(TERMS))), np.empty((2, num_relations + 1))
    for end in 0, 1:
        weights[end], bias[end] = _regress(_Links(*(part[links.from_new == end] for part in links)), num_relations)
    facts = np.bincount(links.relations[links.true & links.from_new], minlength=num_relations)
    return NewNodeFit(
        weights,
        bias,
        np.append(facts + facts[inverse(np.arange(num_relations))], 0).astype(float),
        np.array(isolated_shift),
    )


def _regress(links: _Links, num_relations: int) -> tuple[Floats, Floats]:
    """The weights, and each relation's bias."""
    count, signs = len(links.true), np.where(links.true, 1, -1)
    # A drawn fact tells as much as one fact, however many it stands for.
    weights = links.weights * (links.true.sum() + 1) / (links.weights[links.true].sum() + 1)
    centre = links.terms[links.true].mean(0) if links.true.any() else np.zeros(len(TERMS))
    own = sparse.csr_array((np.ones(count), links.relations, np.arange(count + 1)), shape=(count, num_relations + 1))
    design = sparse.hstack([links.terms - centre, np.ones((count, 1)), own], format="csr")
    spreads = np.repeat([_WEIGHT_SPREAD, _CONSTANT_SPREAD, _BIAS_SPREAD], [len(TERMS), 1, num_relations + 1])
    # In units of each parameter's rough standard error, the descent is quick.
    units, base = (design.power(2).T @ (weights * links.true) + spreads**-2) ** -0.5, links.terms @ _PRIOR

    def loss(scaled: Floats) -> tuple[float, Floats]:
        values = scaled * units
        margins = signs * (base + design @ values)
        gradient = values / spreads**2 - design.T @ (weights * signs * expit(-margins))
        return np.square(values / spreads).sum() / 2 - weights @ log_expit(margins), gradient * units

    bounds = [(-0.8 / units[0], None), (0, None), *[(None, None)] * (len(spreads) - 2)]  # a larger share is never worse
    values = units * minimize(loss, np.zeros(len(spreads)), jac=True, bounds=bounds, options={"maxiter": 100}).x
    slopes, constant, biases = np.split(values, [len(TERMS), len(TERMS) + 1])
    return _PRIOR + slopes, biases + constant - centre @ slopes
