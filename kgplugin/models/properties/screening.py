"""Finds the views that say something about a graph's links, from a sample of its edges.

Each test sets the likeness of two nodes against that of a control pair. With d the differences, sum(d) / sqrt(sum(d²))
is about standard normal at most if the view says nothing.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, distinct
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.features import Encoding, Features, encode, encodings_of
from kgplugin.graph.properties.sentences import readable_texts
from kgplugin.graph.properties.table import LABELS, Kind
from kgplugin.graph.relations import inverse
from kgplugin.models.properties.views import MOST_MATCHES, MOST_VIEWS, View, features_of, in_terms_of

_MOST_MATCHED = 8
_MOST_EDGES, _FEWEST_OF_A_RELATION = 12_000, 50
_OVER_ALL = 3.5  # standard deviations
_BY_CHANCE = 0.01  # bounds the chance that a useless view passes in some one relation
_MOST_FOR_ROLES = 3  # views that only tell which relations a node has


class Screened(NamedTuple):
    views: list[View]
    matches: list[tuple[int, int]]
    tell_links: bool  # and not only which relations a node has


@dataclass(frozen=True, eq=False)
class _Sample:
    """Edges, at most one for each (source, relation), with nodes to compare their sources to."""

    relation: Ints
    source: Ints
    target: Ints
    sibling: Ints  # another source of that target
    other_source: Ints  # of the relation
    other_target: Ints
    anyone: Ints


@derived
def screen(graph: Graph, encoder: str | None = None) -> Screened:
    if not graph.properties or not len(graph.adjacency):
        return Screened([], [], False)
    sample, size = _sample(graph.adjacency), graph.num_entities
    # On a large graph, only the sampled nodes are encoded.
    places = np.full(size, -1)
    sampled = distinct(np.concatenate(list(vars(sample).values())[1:]))
    places[sampled] = sampled
    found: dict[View, Features] = {}
    for whole in graph.properties:
        column = whole if len(whole.holders) <= 2 * len(sampled) else whole.moved(places)
        encodings = (Encoding.VALUES,) if whole.name == LABELS else encodings_of(column) if len(column) else ()
        found |= {View((column.name,), column.kind, encoding): encode(column, encoding) for encoding in encodings}
    if encoder and (texts := readable_texts(graph.properties)):
        view = View(tuple(column.name for column in texts), Kind.TEXT, Encoding.VECTOR)
        if features := features_of(graph, view, encoder):
            found[view] = features
    rows = {view: features.of_entities(size) for view, features in found.items()}

    links, roles, weights = {}, {}, {}
    for view in (view for view, features in found.items() if features.is_shared):
        to_target, to_other_target, to_sibling, to_other_source, to_anyone = (
            _likeness(rows[view], sample.source, rows[view], nodes)
            for nodes in (sample.target, sample.other_target, sample.sibling, sample.other_source, sample.anyone)
        )
        gains = to_target - to_other_target, to_sibling - to_other_source, to_other_source - to_anyone
        direct, by_sibling, roles[view] = (_evidence(gain, sample.relation) for gain in gains)
        links[view] = max(direct, by_sibling)
        gain = to_sibling - to_anyone  # the weight is that of Fisher's discriminant
        weights[view] = max(float(np.nanmean(gain) / (np.nanvar(gain) + 1e-4)), 0) if np.isfinite(gain).any() else 0
    matched = {}
    worded = [view for view in found if view.encoding in (Encoding.WORDS, Encoding.OPENING)][:_MOST_MATCHED]
    for first, second in permutations(worded, 2):
        if (mapped := in_terms_of(found[first], found[second]).of_entities(size)).nnz:
            own, other = (
                _likeness(mapped, sample.source, rows[second], n) for n in (sample.target, sample.other_target)
            )
            matched[first, second] = _evidence(own - other, sample.relation)
    return _chosen(links, roles, matched, weights)


def _chosen(
    links: dict[View, float],
    roles: dict[View, float],
    matched: dict[tuple[View, View], float],
    weights: dict[View, float],
) -> Screened:
    def passing[Key](evidence: dict[Key, float]) -> list[Key]:
        return sorted((key for key in evidence if evidence[key] >= 1), key=lambda key: -evidence[key])

    pairs = passing(matched)[:MOST_MATCHES]
    telling = [*passing(links)[: MOST_VIEWS // 2], *(view for pair in pairs for view in pair), *passing(links)]
    for_labels = [view for view in passing(roles) if view.title == LABELS]
    for_roles = [view for view in passing(roles) if view.title not in (LABELS, *(view.title for view in telling))]
    if not telling and not for_roles:
        return Screened([], [], False)
    # A property that tells nothing of the links is kept only for the nodes that would otherwise have none.
    views = list(dict.fromkeys([*for_labels, *telling, *for_roles[:_MOST_FOR_ROLES]]))[:MOST_VIEWS]
    matches = [(views.index(first), views.index(second)) for first, second in pairs if {first, second} <= {*views}]
    return Screened([replace(view, weight=round(weights.get(view, 0), 3)) for view in views], matches, bool(telling))


def _sample(adjacency: Adjacency) -> _Sample:
    random, index = np.random.default_rng(0), adjacency.by_relation
    most = max(_MOST_EDGES // max(int(np.count_nonzero(np.diff(index.offsets))), 1), _FEWEST_OF_A_RELATION)
    parts = []
    for relation in range(adjacency.num_relations):
        own = index.of(relation)
        own = own[random.choice(len(own), min(len(own), 4 * most), replace=False)]
        own = own[np.sort(np.unique(adjacency.source[own], return_index=True)[1])][:most]
        parts.append(np.stack([own, np.roll(own, 1)]))
    edges, others = np.concatenate(parts, 1)
    relation, source, target = adjacency.relation[edges], adjacency.source[edges], adjacency.target[edges]

    def sibling_at(targets: Ints) -> Ints:
        return adjacency.target[random.integers(*adjacency.spans(targets, inverse(relation)))]

    # Both are drawn in the same way, so that only the shared target sets them apart.
    siblings = sibling_at(target), sibling_at(adjacency.target[others])
    anyone = random.choice(np.flatnonzero(adjacency.degree), len(edges))
    return _Sample(relation, source, target, *siblings, adjacency.target[others], anyone)


def _likeness(rows: Any, nodes: Ints, other_rows: Any, others: Ints) -> Floats:
    """NaN where a node would be compared with itself."""
    first, second = rows[nodes], other_rows[others]
    products = first.multiply(second).sum(1) if sparse.issparse(rows) else np.einsum("ij,ij->i", first, second)
    return np.where(nodes == others, np.nan, products)


def _evidence(gains: Floats, relations: Ints) -> float:
    """It is 1 at the threshold. Likeness may also be lower among linked nodes, as of men and women who marry."""
    gains = np.nan_to_num(gains).round(5)
    sums, squares = np.bincount(relations, gains), np.bincount(relations, gains**2) + 1e-12
    in_one = np.sqrt(2 * np.log(max(int(np.count_nonzero(squares > 1e-9)), 2) / _BY_CHANCE))
    return max(sums.sum() / np.sqrt(squares.sum()) / _OVER_ALL, np.abs(sums / np.sqrt(squares)).max() / in_one)
