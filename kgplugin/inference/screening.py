"""Chooses which rows a large completion scores, since most hold no link that is likely enough.

A random pilot shows which kinds of row do. Boosted trees learn that from what costs no model, and the rows are then
scored in their order until the rest is expected to hold very little.
"""

from collections.abc import Callable, Iterator

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.relations import inverse, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.rows import structure_of
from kgplugin.inference.scorer import LinkScorer

FEWEST_SCREENED = 20_000  # rows
_PILOT_SHARE, _PILOT_A_RELATION = 0.03, 16
_FEWEST_HITS = 50  # rows with a link, from which to learn
_SHARES = 0.05, 0.1, 0.15, 0.2, 1  # of the rows, at most, between two fits
_DOUBT = 10  # links
_LEFT = 0.005  # of all the links
_MOST_LEARNED_FROM, _CHUNK = 60_000, 8192


class Screen:
    def __init__(self, scorer: LinkScorer, sources: Ints, relations: Ints) -> None:
        """The rows are sorted by relation."""
        self._scorer, self._sources, self._relations = scorer, sources, relations
        self._scored = np.zeros(len(sources), bool)
        self._owners: list[Ints] = []  # of the links so far
        self._probabilities: list[Floats] = []
        self._random = np.random.default_rng(0)

    def record(self, rows: Ints, owners: Ints, probabilities: Floats) -> None:
        """`owners` are positions in `rows`."""
        self._scored[rows] = True
        self._owners.append(rows[owners])
        self._probabilities.append(probabilities)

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
        while not least() or np.count_nonzero(self._counts(0)) < _FEWEST_HITS:
            if self._scored.all():
                return
            yield np.flatnonzero(~self._scored & (draws < (reach := 4 * reach)))
        features, trust = self._features(), 1.0
        for share in _SHARES:
            counts, rest = self._counts(needed := least()), np.flatnonzero(~self._scored)
            if not len(rest):
                return
            expected = self._expected(features, counts, rest)
            order = np.argsort(-expected, kind="stable")
            left = trust * np.cumsum(expected[order][::-1])[::-1]
            chosen = order[left > _LEFT * (counts.sum() + left[0])][: int(share * count)]
            if len(chosen):
                yield np.sort(rest[chosen])
                # Trees are slow to expect nothing. The poorer half of this round shows by how much.
                poorer = chosen[len(chosen) // 2 :]
                trust = (self._counts(needed)[rest[poorer]].sum() + _DOUBT) / (expected[poorer].sum() + _DOUBT)

    def _counts(self, least: float) -> Ints:
        """Each row's links from `least`. Under a small limit few rows have one, and the next best count too."""
        owners, probabilities = np.concatenate(self._owners), np.concatenate(self._probabilities)
        best = np.zeros(len(self._scored))
        np.maximum.at(best, owners, probabilities)
        least = min(least, np.partition(best, -_FEWEST_HITS)[-_FEWEST_HITS])
        return np.bincount(owners[probabilities >= least], minlength=len(best))

    def _expected(self, features: Floats, counts: Ints, rows: Ints) -> Floats:
        """The number of links in each of these rows."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        some = self._random.permutation(np.flatnonzero(self._scored))[:_MOST_LEARNED_FROM]
        trees = HistGradientBoostingRegressor(
            "poisson", learning_rate=0.25, max_iter=50, max_leaf_nodes=16, l2_regularization=3, early_stopping=False
        )
        return trees.fit(features[some], counts[some]).predict(features[rows])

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
