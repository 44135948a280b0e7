"""The signals that a graph's properties give for (source, relation, target). A score is a weighted sum of them.

A plane holds every node's likeness, in one view, to the source, to its stored targets or to its neighbours. Each plane
is read at the target, over the target's neighbours, and over the target's stored sources.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from scipy import sparse
from scipy.special import log_expit, logit

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.statistics.targets import TARGET_FEATURES, pair_features, target_features
from kgplugin.models.properties.loops import range_means
from kgplugin.models.properties.spaces import Ranges, Space, space_of
from kgplugin.models.properties.views import PropertySettings, features_of, in_terms_of

PLANES_A_VIEW = 4  # the source, that bent, its stored targets, its neighbours
READINGS = 3
_PRIORS = len(TARGET_FEATURES) + 2  # and the role, and whether the target has no edges
_SPARSE = 4  # votes of the nearest few and of the nearest many; the target is the source, or is linked to it
_MOST_NEIGHBOURS, _MOST_OF_A_RELATION = 16, 64
_NEAREST, _TYPICAL = 64, 15
_FAINT_VOTE, _FAINT_COUNT = 0.01, 0.003
_MOST_VALUES = 2**23  # of one batch's planes
_CACHED_VALUES = 2**25


def num_planes(settings: PropertySettings) -> int:
    """A match has the source's two."""
    return PLANES_A_VIEW * len(settings.views) + 2 * len(settings.matches)


def num_signals(settings: PropertySettings) -> int:
    return READINGS * num_planes(settings) + _PRIORS + _SPARSE


@dataclass(frozen=True, eq=False)
class _Relation:
    edges: sparse.csr_array  # [holders, entities]
    holders: Ints
    targets: Ints
    sources_of_targets: Ranges
    priors: Floats  # [_PRIORS, entities]


class Signals:
    def __init__(self, graph: Graph, settings: PropertySettings, without: str | None = None) -> None:
        """`without` is the title of views to leave out. Those, and the views that the graph lacks, give zeros."""
        self.graph, self.settings, size = graph, settings, graph.num_entities
        found = [
            None if view.title == without else features_of(graph, view, settings.encoder) for view in settings.views
        ]
        self.spaces = [space_of(features, size) if features else None for features in found]
        pairs = ((found[first], found[second]) for first, second in settings.matches)
        self.matches = [space_of(in_terms_of(a, b), size, b) if a and b else None for a, b in pairs]
        self.linked: Mask = graph.adjacency.degree > 0
        self.batch_size = int(np.clip(_MOST_VALUES // max(size * num_planes(settings), 1), 1, 64))
        spaces, linked, remembered = self.spaces, self.linked, lru_cache(max(_CACHED_VALUES // (16 * size + 1), 2))
        # The caches must not keep `self` alive.
        self.role = role = remembered(lambda relation: _role(graph, spaces, linked, relation))
        self.relation = remembered(lambda relation: _relation(graph, relation, role(inverse(relation))))

    @cached_property
    def neighbours(self) -> Ranges:
        adjacency = self.graph.adjacency
        return adjacency.target, adjacency.offsets[:-1], adjacency.offsets[1:], _MOST_NEIGHBOURS


class Batch:
    """Some rows, each a source and a directed relation."""

    def __init__(self, signals: Signals, sources: Ints, relations: Ints) -> None:
        self._signals, self.sources, self.relations = signals, sources.astype(np.int64), relations
        settings, adjacency, rows = signals.settings, signals.graph.adjacency, np.arange(len(sources))
        self._planes = planes = np.zeros((num_planes(settings), len(sources), adjacency.num_entities), np.float32)
        itself = sources.astype(np.int32), rows, rows + 1, 1
        targets = adjacency.target, *adjacency.spans(sources, relations), _MOST_OF_A_RELATION
        groups = [itself, targets, _select(signals.neighbours, sources)][: 3 if signals.linked[sources].any() else 1]
        views, matches = np.split(planes, [PLANES_A_VIEW * len(settings.views)])
        self._likeness = np.zeros(planes.shape[1:], np.float32)
        for number, (view, space) in enumerate(zip(settings.views, signals.spaces, strict=True)):
            own, bent, *others = views[PLANES_A_VIEW * number :][:PLANES_A_VIEW]
            if space:
                space.likeness(groups, [own, *others][: len(groups)])
                space.bend(own, bent)
                self._likeness += np.float32(view.weight) * own
        for space, own, bent in zip(signals.matches, matches[::2], matches[1::2], strict=True):
            if space:
                space.likeness([itself], [own])
                space.bend(own, bent)
        # Else the source would find itself among the neighbours of every node that it is linked to.
        planes[:, rows, sources] = self._likeness[rows, sources] = 0
        self._groups: list[tuple[int, Ints]] = [(int(r), np.flatnonzero(relations == r)) for r in np.unique(relations)]

    def scores(self, weights: Floats) -> Floats:
        """float32 [rows, entities], under each row's weights [rows, signals]."""
        signals, (of_planes, of_priors, of_sparse) = self._signals, self._split(weights)
        planes = torch.from_numpy(self._planes).transpose(0, 1)
        scores, around, at_sources = (torch.from_numpy(of_planes) @ planes).numpy().transpose(1, 0, 2)
        scores = scores + range_means(np.ascontiguousarray(around.T), *signals.neighbours).T
        for number, rows in self._groups:
            relation = signals.relation(number)
            means = range_means(np.ascontiguousarray(at_sources[rows].T), *relation.sources_of_targets)
            scores[rows[:, None], relation.targets] += means.T
            scores[rows] += of_priors[rows] @ relation.priors
        for (rows, targets, values), weight in zip(self._sparse, of_sparse.T, strict=True):
            scores[rows, targets] += values * weight[rows]
        return scores

    def features(self, targets: Ints) -> Floats:
        """float32 [rows, width, signals] at some targets [rows, width]."""
        signals, adjacency, count = self._signals, self._signals.graph.adjacency, len(self._planes)
        features = np.zeros((*targets.shape, num_signals(signals.settings)), np.float32)
        for row, (own, relation) in enumerate(zip(targets, self.relations.tolist(), strict=True)):
            planes = self._planes[:, row].T
            sources = adjacency.target, *adjacency.spans(own, inverse(relation)), _MOST_OF_A_RELATION
            around, at_sources = (
                range_means(planes, *ranges) for ranges in (_select(signals.neighbours, own), sources)
            )
            priors = signals.relation(relation).priors[:, own].T
            features[row, :, : READINGS * count + _PRIORS] = np.hstack([planes[own], around, at_sources, priors])
        table = np.zeros(self._likeness.shape, np.float32)
        for number, (rows, places, values) in enumerate(self._sparse, -_SPARSE):
            table[rows, places] = values
            features[:, :, number], table[rows, places] = np.take_along_axis(table, targets, 1), 0
        return features

    def lifts(self, weights: Floats, rows: Ints, targets: Ints) -> Floats:
        """[links, views + 1]: how far each view raises the link's score over a typical target's, and then all signals.

        The votes of the nearest nodes are credited to the views by their part in those nodes' likeness.
        """
        settings, size = self._signals.settings, self._likeness.shape[1]
        place = np.arange(len(rows)) - np.searchsorted(rows, rows)
        asked = np.zeros((len(self.sources), _TYPICAL + place.max() + 1), np.int64)
        asked[:, :_TYPICAL], asked[rows, _TYPICAL + place] = np.arange(_TYPICAL) * size // _TYPICAL, targets
        terms = self.features(asked) * weights[:, None]
        terms = terms[rows, _TYPICAL + place] - np.median(terms[:, :_TYPICAL], 1)[rows]
        views = np.eye(len(settings.views))
        of_matches = views[np.array(settings.matches, int).reshape(-1, 2)].mean(1)
        owners = np.tile(np.vstack([views.repeat(PLANES_A_VIEW, 0), of_matches.repeat(2, 0)]), (READINGS, 1))
        nearest, (shares, _) = _nearest(self._likeness)
        own = np.take_along_axis(self._planes[: PLANES_A_VIEW * len(views) : PLANES_A_VIEW], nearest[None], 2)
        # What the nearest have in common with every other candidate decided nothing.
        parts = ((own - own.min(2, keepdims=True)) * shares).sum(2).T * [view.weight for view in settings.views]
        parts = parts.clip(min=0) / np.maximum(parts.clip(min=0).sum(1, keepdims=True), 1e-9)
        votes = terms[:, -_SPARSE:][:, :2].sum(1, keepdims=True)
        return np.column_stack([terms[:, : len(owners)] @ owners + votes * parts[rows], terms.sum(1)])

    def log_counts(self) -> Floats:
        """[rows]: how many edges of the relation the nodes most like the source have."""
        linked = np.flatnonzero(self._signals.linked)
        places, weights = _nearest(self._likeness[:, linked])
        start, stop = self._signals.graph.adjacency.spans(linked[places], self.relations[:, None])
        return np.log((np.mean(weights, 0) * (stop - start)).sum(1) + _FAINT_COUNT)

    def _split(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        of_planes, of_priors, of_sparse = np.split(weights, [READINGS * len(self._planes), -_SPARSE], 1)
        return np.ascontiguousarray(of_planes).reshape(len(weights), READINGS, len(self._planes)), of_priors, of_sparse

    @cached_property
    def _sparse(self) -> list[tuple[Ints, Ints, Floats]]:
        """Each of the sparse signals as (row, target, value)."""
        votes: list[list[tuple[Ints, Ints, Floats]]] = [[], []]
        for number, rows in self._groups:
            relation = self._signals.relation(number)
            places, weights = _nearest(self._likeness[rows[:, None], relation.holders])
            offsets, shape = places.shape[1] * np.arange(len(rows) + 1), (len(rows), len(relation.holders))
            for found, own in zip(votes, weights, strict=True):
                cast = sparse.csr_array((own.ravel(), places.ravel(), offsets), shape=shape) @ relation.edges
                found.append((np.repeat(rows, np.diff(cast.indptr)), cast.indices, np.log1p(cast.data / _FAINT_VOTE)))
        itself, linked, _ = pair_features(self._signals.graph, self.sources, self.relations)
        marks = [(rows, targets, np.ones(len(rows), np.float32)) for rows, targets in (itself, linked)]
        joined = (map(np.concatenate, zip(*found, strict=True)) for found in votes)
        return [*((rows, targets, values) for rows, targets, values in joined), *marks]


def _select(ranges: Ranges, chosen: Ints) -> Ranges:
    nodes, starts, stops, most = ranges
    return nodes, starts[chosen], stops[chosen], most


def _nearest(likeness: Floats) -> tuple[Ints, list[Floats]]:
    """Each row's leading columns, with weights that favour the first few and weights that do not.

    They count by their lead over the next one, so that the order among ties does not matter.
    """
    best, places = (part.numpy() for part in torch.from_numpy(likeness).topk(min(_NEAREST + 1, likeness.shape[1])))
    leads = np.maximum(best - (np.maximum(best[:, -1:], 0) if best.shape[1] > _NEAREST else 0), 0)
    leads = np.where(leads.any(1, keepdims=True), leads, best > 0)
    leads /= np.maximum(leads.max(1, keepdims=True, initial=0), 1e-9)
    return places, [own / np.maximum(own.sum(1, keepdims=True), 1e-9) for own in (leads**3, np.sqrt(leads))]


def _relation(graph: Graph, relation: int, role: Floats) -> _Relation:
    adjacency, roles = graph.adjacency, roles_of(graph.adjacency)
    holders, targets = (np.flatnonzero(roles.counts(way)) for way in (relation, inverse(relation)))
    edges, sizes = adjacency.by_relation.of(relation), roles.counts(relation)[holders].astype(np.int64)
    parts = np.ones(len(edges), np.float32), adjacency.target[edges], np.concatenate([[0], np.cumsum(sizes)])
    sources = adjacency.target, *adjacency.spans(targets, inverse(relation)), _MOST_OF_A_RELATION
    priors = np.vstack([target_features(graph, relation), role, adjacency.degree == 0], dtype=np.float32)
    return _Relation(sparse.csr_array(parts, shape=(len(holders), len(role))), holders, targets, sources, priors)


def _role(graph: Graph, spaces: list[Space | None], linked: Mask, relation: int) -> Floats:
    """float32 [entities]: the log of the chance that each has the relation, by its properties alone."""
    has = roles_of(graph.adjacency).counts(relation) > 0
    lacks = linked & ~has
    odds: Floats = np.zeros(len(has))
    if min(has.sum(), lacks.sum()) > 1:
        shares = (has / has.sum() - lacks / lacks.sum()).astype(np.float32)
        for rows in (space.rows for space in spaces if space):
            # A node's own row is taken out of the two means again.
            lengths = np.diff(rows.indptr) > 0 if sparse.issparse(rows) else rows[:, :8].any(1)
            odds += _discriminant(rows @ (shares @ rows) - shares * lengths, has, lacks)
        odds = _discriminant(odds, has, lacks)
    return log_expit(odds + logit((has.sum() + 0.5) / (linked.sum() + 1))).clip(min=-12).astype(np.float32)


def _discriminant(values: Floats, first: Mask, second: Mask) -> Floats:
    """The log odds of the first class, if the values are normal in both with one variance."""
    high, low = values[first].mean(), values[second].mean()
    gap = max(float(high - low), 0.0)
    return (values - (high + low) / 2) * gap / ((values[first].var() + values[second].var()) / 2 + gap**2 / 16 + 1e-12)
