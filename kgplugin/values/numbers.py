"""Numbers and dates: pooled votes, corrected by a quantile regression forest, with conformal intervals."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.progress import Progress
from kgplugin.values.evidence import Evidence, folds, narrowed, ridge
from kgplugin.values.votes import (
    Votes,
    from_estimates,
    from_neighbours,
    from_other_numbers,
    from_siblings,
    is_skewed,
    pooled,
)

_MOST_VOTES = 200
_MOST_FEATURED_VOTES = 24
_TREES, _LEAF, _DRAWS = 100, 5, 4
_REASONS = 3


class Estimates(NamedTuple):
    value: Floats
    low: Floats
    high: Floats
    coverage: float  # what was asked for, or less where the holders are too few to vouch for that


class NumberModel:
    def __init__(self, evidence: Evidence, holders: Ints, values: Floats, progress: Progress) -> None:
        self._evidence, self._range = evidence, (float(values.min()), float(values.max()))
        self._logarithmic = is_skewed(values)
        values = np.log(values) if self._logarithmic else values
        self._centre, self._unit = float(np.median(values)), float(values.std()) or 1.0
        known = np.full(evidence.size, np.nan)
        known[holders] = (values - self._centre) / self._unit
        examples, parts = folds(len(holders))
        examples = holders[examples]

        def worth(votes: Votes) -> float:
            return float(np.log(votes.variances[0]) * np.sqrt(evidence.held[votes.entities].sum()))

        self._from_others = sorted(from_other_numbers(evidence, known, self._range[1]), key=worth)[:_MOST_VOTES]
        self._votes = sorted([*self._from_others, *from_neighbours(evidence, known, "value", known)], key=worth)
        self._blocks = [narrowed(block.rows, holders) for block in evidence.blocks]
        held_out = []
        for number, part in enumerate(parts):
            progress.report(number / (len(parts) + 2), "fitting")
            shown = known.copy()
            shown[holders[part]] = np.nan
            held_out.append(self._describe(shown, holders[part])[0])
        self._features, self._siblings = self._describe(known, np.arange(evidence.size))
        progress.report(len(parts) / (len(parts) + 1))
        self._fit_forest(np.concatenate(held_out), known[examples])

    def predict(self, entities: Ints, coverage: float) -> Estimates:
        """The median, and an interval that holds this share of the values that were hidden."""
        features = self._features[entities]
        count = len(self._errors)
        rank = min(math.ceil(coverage * (count + 1)), count)
        middle, below, above = _quantiles(self._draws(features), coverage)
        out_of_bag = _quantiles(self._out_of_bag, coverage)
        misses = self._errors - out_of_bag[0]
        stretch = np.sort(np.maximum(-misses / out_of_bag[1], misses / out_of_bag[2]))[rank - 1]
        middle += features[:, 0]
        value, low, high = map(self._in_units, (middle, middle - stretch * below, middle + stretch * above))
        value = value.clip(*self._range)
        # A count or a price does not go below zero.
        low = np.maximum(low, 0 if self._range[0] >= 0 else -np.inf)
        return Estimates(value, np.minimum(low, value), np.maximum(high, value), min(coverage, rank / (count + 1)))

    def reasons(self, entities: Ints) -> list[list[str]]:
        """The most precise kinds of evidence that each entity has."""
        named = [*self._votes, self._siblings]
        variances, place = np.ones((len(entities), len(named)), np.float32), np.full(self._evidence.size, -1)
        place[entities] = np.arange(len(entities))
        for column, votes in enumerate(named):
            asked = place[votes.entities] >= 0
            np.minimum.at(variances[:, column], place[votes.entities[asked]], votes.variances[asked])
        best = np.argsort(variances, axis=1, kind="stable")[:, :_REASONS].tolist()
        return [[*{named[n].name: 0 for n in own if row[n] < 0.8}] for row, own in zip(variances, best, strict=True)]

    def _describe(self, known: Floats, entities: Ints) -> tuple[Floats, Votes]:
        """[entities, features]: the pooled vote, then what other estimates differ from it, then how sure they are."""
        evidence, size = self._evidence, self._evidence.size
        siblings = from_siblings(evidence, known)
        votes = [*self._votes, siblings]
        # Without the hidden values, which would come back to their holders through their neighbours' estimates.
        first = pooled([*self._from_others, siblings, *from_neighbours(evidence, known, "value", known)], size, 2)
        further = from_estimates(evidence, known, *first)
        base, variance = (column[entities] for column in pooled([*votes, further], size, 2))
        pools = [pooled(votes, size, 2), pooled(votes, size, 1), pooled(votes, size, 6), pooled([further], size, 2)]
        pools += [pooled([siblings], size, power) for power in (1, 2, 6)] + [pooled(self._votes, size, 2)]
        estimates = [estimate[entities] for estimate, _ in pools]
        shown = np.flatnonzero(~np.isnan(known))
        centre = known[shown].mean()
        for rows in self._blocks:
            estimates.append(centre + rows[entities] @ ridge(rows[shown], known[shown, None] - centre)[:, 0])
        for single in self._votes[:_MOST_FEATURED_VOTES]:
            values = np.full(size, np.nan)
            values[single.entities] = single.values
            estimates.append(values[entities])
        sureness = [variance, *(spread[entities] for _, spread in pools)]
        columns = [base, *(np.nan_to_num(estimate - base) for estimate in estimates), *sureness]
        return np.column_stack(columns).astype(np.float32), siblings

    def _fit_forest(self, features: Floats, values: Floats) -> None:
        """Its leaves hold the errors of the pooled vote. Splitting on their root keeps wild ones from deciding."""
        self._errors = errors = values - features[:, 0]
        forest = RandomForestRegressor(
            _TREES, min_samples_leaf=_LEAF, max_features=0.25, max_samples=int(0.7 * len(values)), random_state=0
        )
        self._forest = forest.fit(features, np.sign(errors) * np.sqrt(np.abs(errors)))
        leaves, random = forest.apply(features), np.random.default_rng(0)
        self._leaves, in_bag = [], np.zeros(leaves.shape, bool)
        for tree, rows in enumerate(forest.estimators_samples_):
            in_bag[rows, tree] = True
            rows = rows[np.argsort(leaves[rows, tree], kind="stable")]
            offsets = np.searchsorted(leaves[rows, tree], np.arange(leaves[:, tree].max() + 2))
            picks = offsets[:-1, None] + random.random((len(offsets) - 1, _DRAWS)) * np.diff(offsets)[:, None]
            self._leaves.append(errors[rows[np.minimum(picks.astype(int), len(rows) - 1)]].astype(np.float32))
        self._out_of_bag = np.where(in_bag.repeat(_DRAWS, 1), np.nan, self._draws(features))

    def _draws(self, features: Floats) -> Floats:
        """[entities, draws]: errors of the holders that share a leaf with each."""
        leaves = self._forest.apply(features)
        return np.hstack([errors[leaves[:, tree]] for tree, errors in enumerate(self._leaves)])

    def _in_units(self, values: Floats) -> Floats:
        values = values.astype(float) * self._unit + self._centre
        return np.exp(np.minimum(values, 700)) if self._logarithmic else values


def _quantiles(draws: Floats, coverage: float) -> tuple[Floats, Floats, Floats]:
    """Each row's median, and how far its central interval reaches below and above that. NaN is no draw."""
    ordered, last = np.sort(draws, 1), np.count_nonzero(~np.isnan(draws), 1) - 1
    shares = (1 - coverage) / 2, 0.5, (1 + coverage) / 2
    low, middle, high = (ordered[np.arange(len(draws)), np.rint(share * last).astype(int)] for share in shares)
    least = (high - low) / 10 + 1e-6
    return middle, middle - low + least, high - middle + least
