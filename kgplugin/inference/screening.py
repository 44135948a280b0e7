"""Chooses which rows a large completion scores, since most hold no link that is likely enough.

A random pilot shows which kinds of row do. Boosted trees learn that from what costs no model, and the rows are then
scored in their order until the rest is expected to hold very little.
"""

from collections.abc import Callable, Iterator

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.relations import inverse, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.rows import structure_of
from kgplugin.inference.scorer import LinkScorer

FEWEST_SCREENED = 20_000  # rows
_PILOT_SHARE, _PILOT_A_RELATION = 0.03, 16
_FEWEST_HITS = 100  # rows with a link, and rows without, from which to learn
_FIRST_SHARE = 0.1  # of the rows: the best of these soon tell how likely a link must be to make the limit
_LEFT = 0.007  # of all rows that hold a link
_MOST_LEARNED_FROM, _CHUNK = 60_000, 8192


class Screen:
    def __init__(self, scorer: LinkScorer, sources: Ints, relations: Ints) -> None:
        """The rows are sorted by relation."""
        self._scorer, self._sources, self._relations = scorer, sources, relations
        self._best = np.full(len(sources), np.nan)  # of a scored row's links; 0 if it has none
        self._random = np.random.default_rng(0)

    def record(self, rows: Ints, owners: Ints, probabilities: Floats) -> None:
        """`owners` are positions in `rows`."""
        self._best[rows] = 0
        np.maximum.at(self._best, rows[owners], probabilities)

    def rounds(self, least: Callable[[], float]) -> Iterator[Ints]:
        """Rows to score and `record`, ascending. `least` is the probability that a link needs by now."""
        count = len(self._sources)
        if count < FEWEST_SCREENED:
            yield np.arange(count)
            return
        # In this order, the pilot is at the front.
        draws = self._random.random(count) / np.maximum(
            _PILOT_SHARE, _PILOT_A_RELATION / np.bincount(self._relations)[self._relations]
        )
        reach = 1
        yield np.flatnonzero(draws < reach)
        while not least() or min((hits := self._hits(least())).sum(), np.sum(~hits & self._scored)) < _FEWEST_HITS:
            if self._scored.all():
                return
            yield np.flatnonzero(~self._scored & (draws < (reach := 4 * reach)))
        features = self._features()
        for most in int(_FIRST_SHARE * count), count, count:
            yield np.sort(self._promising(features, self._hits(least()))[:most])

    @property
    def _scored(self) -> Mask:
        return ~np.isnan(self._best)

    def _hits(self, least: float) -> Mask:
        return (self._best >= least) & (self._best > 0)

    def _promising(self, features: Floats, hits: Mask) -> Ints:
        """The unscored rows, the likeliest first, as far as they are worth scoring."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        scored, rest = np.flatnonzero(self._scored), np.flatnonzero(~self._scored)
        if not len(rest):
            return rest
        # Under a small limit few rows still count, and the next best show what those are like.
        taught = self._best >= min(self._best[hits].min(initial=1), np.sort(self._best[scored])[-_FEWEST_HITS])
        some = self._random.permutation(scored)[:_MOST_LEARNED_FROM]
        trees = HistGradientBoostingClassifier(
            max_iter=80, max_leaf_nodes=16, l2_regularization=1, early_stopping=False
        )
        chances = trees.fit(features[some], taught[some]).predict_proba(features[rest])[:, -1]
        order = np.argsort(chances, kind="stable")
        spared = np.searchsorted(np.cumsum(chances[order]), _LEFT * (taught.sum() + chances.sum()))
        return rest[order[spared:][::-1]]

    def _features(self) -> Floats:
        cuts = np.flatnonzero(np.diff(self._relations, prepend=-1) | (np.arange(len(self._sources)) % _CHUNK == 0))
        parts = zip(np.split(self._sources, cuts[1:]), self._relations[cuts].tolist(), strict=True)
        return np.concatenate([_describe(self._scorer, *part) for part in parts], dtype=np.float32)


def _describe(scorer: LinkScorer, sources: Ints, relation: int) -> Floats:
    """What is stored at each source, the unstored link that its edges imply most, and what is known of the type."""
    graph, table, type_ = scorer.graph, scorer.pair_scorer.types, type_of(relation)
    relations, roles, implied = np.full(len(sources), relation), roles_of(graph.adjacency), np.zeros(len(sources))
    rows, targets, confidence = scorer.pair_scorer.implications.neighbours(graph.adjacency, sources, relations)
    rows, targets, confidence = rows[confidence > 0], targets[confidence > 0], confidence[confidence > 0]
    np.maximum.at(implied, rows, confidence * (graph.stored.find(sources[rows], relations[rows], targets) < 0))
    of_type = np.concatenate([table.bias[type_], table.log_sizes[type_], table.rough_bias[type_]])
    return np.column_stack(
        [
            structure_of(graph.adjacency, sources, relations),
            implied,
            roles.typicality(relation)[sources],
            roles.counts(inverse(relation))[sources],
            np.tile(of_type, (len(sources), 1)),
        ]
    )
