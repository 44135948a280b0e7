"""Leave-one-out neighbourhood features of a triple's confidence. The triple's own statements never count.

Two things are read. Parallel triples are the others between the same two entities: an inverse often carries the very
same confidence. Groups are the triples that share its head or tail, with or without its type.
"""

from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, expand_ranges, find_sorted
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, is_backwards, type_of
from kgplugin.graph.statistics.confidence import type_means

FEATURES = 25
_MOST_PARALLEL = 16  # of one triple; keeps the work linear where hundreds of types join a pair
_SMALLEST_ERROR = 1e-3
_SPREAD = 0.25  # of confidences, roughly; features are in this unit


@dataclass(frozen=True)
class _Sums:
    """Sums of some columns for each code."""

    codes: Ints  # ascending
    sums: Floats  # [codes + 1, columns]; the last row is zero and stands for any other code

    @classmethod
    def of(cls, codes: Ints, columns: Floats) -> "_Sums":
        distinct, group = np.unique(codes, return_inverse=True)
        return cls(distinct, np.stack([np.bincount(group, column, len(distinct) + 1) for column in columns.T], 1))

    def __getitem__(self, codes: Ints) -> Floats:
        return self.sums[find_sorted(self.codes, codes)]


class ConfidenceFeatures:
    def __init__(self, graph: Graph) -> None:
        stated = np.full(graph.num_statements, np.nan) if graph.confidence is None else graph.confidence
        rated = ~np.isnan(stated)
        self._entities, self._relations, self._means = graph.num_entities, graph.num_relations, type_means(graph)
        heads, types, tails = (ids[rated].astype(np.int64) for ids in (graph.head, graph.type, graph.tail))
        forwards = self._code(heads, directed(types), tails)
        backwards = self._code(tails, directed(types, True), heads)
        both_ways = _Sums.of(np.concatenate([forwards, backwards]), _moments(np.tile(stated[rated], 2), 2))
        # Each rated triple in both directions, sorted by pair, with the mean of its statements.
        self._codes, self._values = both_ways.codes, both_ways.sums[:-1, 1] / both_ways.sums[:-1, 0]

        first = np.unique(forwards, return_index=True)[1]
        heads, types, tails = heads[first], types[first], tails[first]
        values = self._own_values(heads, types, tails)
        deviations = _moments(values - self._means[types], 3)
        self._groups = [_Sums.of(codes, deviations) for codes in self._group_codes(heads, types, tails)]
        owner, parallel, kinds = self._parallel(heads, types, tails)
        self._disagreement = _Sums.of(kinds, _moments(np.square(values[owner] - self._values[parallel]), 2))

    def features(self, heads: Ints, types: Ints, tails: Ints) -> Floats:
        """float32 [batch, FEATURES]. The first is the confidence of the best parallel triple, or -1 without one."""
        heads, types, tails = (ids.astype(np.int64) for ids in (heads, types, tails))
        own = self._own_values(heads, types, tails)
        columns = [*self._parallel_features(heads, types, tails, own), (self._means[types] - 0.5) / _SPREAD]
        own_deviations = np.nan_to_num(_moments(own - self._means[types], 3)) * ~np.isnan(own)[:, None]
        for group, codes in zip(self._groups, self._group_codes(heads, types, tails), strict=True):
            count, total, squares = (group[codes] - own_deviations).T
            mean = total / np.maximum(count, 1)
            spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
            columns += [np.log1p(count) / 2, total / (count + 1) / _SPREAD, spread / _SPREAD, count == 0]
        return np.stack(columns, 1, dtype=np.float32)

    def _parallel_features(self, heads: Ints, types: Ints, tails: Ints, own: Floats) -> list[Floats]:
        """A parallel triple weighs more, the less its type has differed from the triple's type on other pairs."""
        owner, parallel, kinds = self._parallel(heads, types, tails)
        values = self._values[parallel]
        # How often this very pair is in the sums: twice, if the parallel triple is this one's mirror image.
        counted = ~np.isnan(own[owner]) * np.where(type_of(kinds % self._relations) == types[owner], 2, 1)
        count, squares = self._disagreement[kinds].T
        squares = np.maximum(squares - counted * np.nan_to_num(np.square(own[owner] - values)), 0)
        precisions = 1 / (_SMALLEST_ERROR + (squares + _SPREAD**2) / np.maximum(count - counted + 1, 1))

        order = np.lexsort([-precisions, owner])
        best = order[np.diff(owner[order], prepend=-1) != 0]
        best_value, best_precision = np.full(len(heads), -1.0), np.zeros(len(heads))
        best_value[owner[best]], best_precision[owner[best]] = values[best], precisions[best]
        deviations = (values - self._means[types[owner]]) / _SPREAD
        number, weight, total, total_squares, plain_total = (
            np.bincount(owner, weights, len(heads))
            for weights in (None, precisions, precisions * deviations, precisions * deviations**2, deviations)
        )
        mean = total / np.maximum(weight, 1e-9)
        return [
            best_value,
            np.where(number, best_value - self._means[types], 0) / _SPREAD,
            np.where(number, np.log(np.maximum(best_precision, 1e-9)) - 4, 0),
            np.log1p(number),
            np.log1p(weight) / 4,
            mean,
            np.sqrt(np.maximum(total_squares / np.maximum(weight, 1e-9) - mean**2, 0)),
            plain_total / np.maximum(number, 1),
        ]

    def _parallel(self, heads: Ints, types: Ints, tails: Ints) -> tuple[Ints, Ints, Ints]:
        """For each parallel triple: the one that it belongs to, its place in `_codes`, a code for both relations."""
        first = self._code(heads, 0, tails)
        start, stop = np.searchsorted(self._codes, first), np.searchsorted(self._codes, first + self._relations)
        owner, parallel = expand_ranges(start, np.minimum(stop, start + _MOST_PARALLEL))
        relations = self._codes[parallel] - first[owner]
        # A loop is its own inverse.
        other = (type_of(relations) != types[owner]) | (is_backwards(relations) & (heads != tails)[owner])
        return owner[other], parallel[other], (types[owner] * self._relations + relations)[other]

    def _own_values(self, heads: Ints, types: Ints, tails: Ints) -> Floats:
        """NaN for a triple that has no stated confidence."""
        found = find_sorted(self._codes, self._code(heads, directed(types), tails))
        values = np.full(len(found), np.nan)
        values[found >= 0] = self._values[found[found >= 0]]
        return values

    def _code(self, sources: Ints, relations: Ints | int, targets: Ints) -> Ints:
        return np.add((sources * self._entities + targets) * self._relations, relations)

    def _group_codes(self, heads: Ints, types: Ints, tails: Ints) -> list[Ints]:
        return [heads * self._relations + types, tails * self._relations + types, heads, tails]


def _moments(values: Floats, count: int) -> Floats:
    """[values, count]: 1, x, x^2 ..."""
    return np.vander(values.astype(np.float64), count, increasing=True)


@derived
def confidence_features(graph: Graph) -> ConfidenceFeatures:
    return ConfidenceFeatures(graph)
