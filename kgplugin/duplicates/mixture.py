"""The probability that a pair are duplicates: Fellegi and Sunter's mixture, fitted by EM with no labels.

    odds = prior odds of the pair's strongest agreement x the product over its other fields of m(level) / u(level)

The prior is q(field, level) shared out among the rivals for that agreement. `m` is how duplicates compare. `u` is how
look-alikes compare that agree in a stronger field, so that a street, a town and a postcode count about once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from kgplugin.duplicates.comparison import Level
from kgplugin.duplicates.fields import Role
from kgplugin.graph.arrays import Floats, Ints, Mask, proportional_chances
from kgplugin.kernels.threads import compiled
from kgplugin.progress import Progress

LEVELS = len(Level)
# Priors, by level. Each weighs as much as `_PRIOR_PAIRS` pairs, so they decide only where the graph cannot.
_ODDS = np.array([1e-9, 1e-4, 1 / 64, 1 / 8, 1, 2, 4])
_AGREEING = np.array([0, 0.05, 0.05, 0.05, 0.1, 0.15, 0.6])
_LOOK_ALIKES = np.array([0, 0.8, 0.1, 0.04, 0.02, 0.02, 0.02])
_DUPLICATES = {
    Role.NAME: _AGREEING,
    Role.ATTRIBUTE: _AGREEING,
    Role.SYNONYM: np.array([0, 0.5, 0.1, 0.1, 0.1, 0.1, 0.1]),
    Role.NEIGHBOURS: np.array([0, 0.5, 0.125, 0.125, 0, 0.125, 0.125]),
    Role.LINK: np.array([0, 0.95, 0.05, 0, 0, 0, 0]),
}
_PRIOR_PAIRS = 10
# With no such bounds, the best fit to a graph without duplicates takes households or siblings for them.
_UNUSUAL = {Role.NAME: (Level.DIFFERENT, Level.OVERLAPPING, Level.SIMILAR), Role.LINK: (Level.OVERLAPPING,)}
_MOST_UNUSUAL = {Role.NAME: 0.25, Role.LINK: 0.05}
_MOST_CONFLICTING = 2  # duplicates of one record that differ from it in some property
_MOST_TELLING = np.log(100)  # one field: no look-alike is ruled out by a coincidence that the fit merely never met

_ITERATIONS, _SETTLED = 30, 1e-3
_FITTED_PAIRS = 100_000
_SHARES = expit(np.linspace(-14, 6, 201))
_GROWTHS = np.linspace(0, 0.75, 16)
_SCARCITIES = np.geomspace(0.05, 200, 100)


@dataclass(frozen=True)
class Aspect:
    """A column of the comparisons. Neighbours have one for each range of degrees."""

    role: Role
    degree: float = 0


@dataclass(frozen=True, eq=False)
class Patterns:
    levels: Ints  # int8 [pairs, aspects]
    rivals: Ints  # int32 [pairs, aspects]

    def select(self, rows: Ints | slice) -> "Patterns":
        return Patterns(self.levels[rows], self.rivals[rows])

    def strengths(self) -> Floats:
        return np.divide(_ODDS.astype(np.float32)[self.levels], self.rivals, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Mixture:
    records: int
    shares: Floats  # q [aspects, levels]: how many records with such a look-alike have a duplicate among them
    growth: float  # the chance that a record with k duplicates has another
    duplicates: Floats  # m [aspects, levels]
    look_alikes: Floats  # u [stronger aspect, its level, aspects, levels]
    penalties: Floats  # [aspects, levels]: the Lagrange multipliers of `_MOST_UNUSUAL`

    def weights(self, patterns: Patterns) -> Floats:
        """[pairs, aspects], which add up to the log-odds."""
        return self._weights(_Ranked(patterns))

    def _weights(self, pairs: "_Ranked") -> Floats:
        weights = _log_ratios(pairs.levels, pairs.rivals, pairs.order, self.duplicates, self.look_alikes, self.records)
        prior = self.shares.ravel()[pairs.cell] * _dilution(self.growth, pairs.anchor_rivals)
        weights[pairs.rows, pairs.anchor] = logit(prior)
        return weights - self.penalties.ravel()[pairs.cells]


class _Ranked:
    """Patterns with their aspects from the strongest agreement down. That one is the pair's anchor."""

    def __init__(self, patterns: Patterns) -> None:
        self.levels, self.rivals = patterns.levels, patterns.rivals
        self.order = np.argsort(-patterns.strengths(), axis=1, kind="stable")
        self.rows, self.anchor = np.arange(len(self.order)), self.order[:, 0]
        self.cells = np.arange(self.levels.shape[1]) * LEVELS + self.levels
        self.cell, self.anchor_rivals = self.cells[self.rows, self.anchor], self.rivals[self.rows, self.anchor]
        self.others = (self.levels != Level.MISSING) & (self.cells != self.cell[:, None])


def fit_mixture(aspects: Sequence[Aspect], patterns: Patterns, records: int, progress: Progress) -> Mixture:
    rows, counts = _sample(patterns)
    pairs, size = _Ranked(patterns.select(rows)), len(aspects)
    prior = np.array([_DUPLICATES[aspect.role] for aspect in aspects])
    shares, look_alikes = np.tile(_ODDS / (1 + _ODDS), (size, 1)), np.tile(_LOOK_ALIKES, (size, LEVELS, size, 1))
    duplicates = _fit_duplicates(aspects, prior, np.zeros_like(prior))
    model = Mixture(records, shares, 0.25, duplicates, look_alikes, np.zeros_like(prior))
    properties = np.array([aspect.role in (Role.NAME, Role.ATTRIBUTE) for aspect in aspects])
    conflicts = ((pairs.levels == Level.DIFFERENT) & properties).any(1)
    ceiling = np.where(conflicts, np.minimum(_MOST_CONFLICTING / pairs.anchor_rivals, 1), 1)
    chance = np.full(len(rows), np.inf)
    for iteration in range(_ITERATIONS + 1):
        progress.check()
        weights = model._weights(pairs)
        penalties, logits = _bounded(aspects, pairs.levels, weights.sum(1), counts * ceiling)
        chance, before = expit(logits) * ceiling, chance
        if iteration == _ITERATIONS or (iteration > 1 and np.abs(chance - before).max(initial=0) < _SETTLED):
            break
        # A field's `u` is learned mainly from pairs that the other fields show to be distinct. Else it would come to
        # describe the duplicates too.
        without = expit(logits[:, None] - weights) * ceiling[:, None]
        distinct = (counts * (1 - chance))[:, None] * (1 - without) ** 2 * pairs.others
        seen = np.bincount(pairs.cells.ravel(), ((counts * chance)[:, None] * pairs.others).ravel(), prior.size)
        model = replace(
            model,
            duplicates=_fit_duplicates(aspects, prior, seen.reshape(prior.shape)),
            look_alikes=_fit_look_alikes(_cooccurrences(pairs.levels, distinct)),
        )
        if iteration:
            fitted, growth = _fit_shares(shares.ravel(), pairs, counts * chance, counts * (1 - chance))
            model = replace(model, shares=fitted.reshape(shares.shape), growth=growth)
    return replace(model, penalties=penalties)


def _sample(patterns: Patterns) -> tuple[Ints, Floats]:
    """Pairs to fit on, mostly the likelier ones, and how many each stands for."""
    if len(patterns.levels) <= _FITTED_PAIRS:
        return np.arange(len(patterns.levels)), np.ones(len(patterns.levels))
    strength = np.sqrt(patterns.strengths().max(1), dtype=float)
    chances = proportional_chances(strength + strength.mean() / 4, _FITTED_PAIRS)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return rows, 1 / chances[rows]


def _dilution(growth: float, rivals: Ints | Floats) -> Floats:
    """The expected share of duplicates among a record's rivals, if it has any. Their number is geometric."""
    return (1 - growth ** rivals.astype(float)) / ((1 - growth) * rivals)


def _bounded(aspects: Sequence[Aspect], levels: Ints, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The least penalties that keep unusual duplicates a minority, and the logits under them."""
    penalties = np.zeros((len(aspects), LEVELS))
    for column, aspect in enumerate(aspects):
        if aspect.role in _UNUSUAL:
            unusual, most = np.isin(levels[:, column], _UNUSUAL[aspect.role]), _MOST_UNUSUAL[aspect.role]
            usual = ~unusual & (levels[:, column] != Level.MISSING)
            allowed = 1 + most / (1 - most) * (counts[usual] @ expit(logits[usual]))
            penalties[column, _UNUSUAL[aspect.role]] = penalty = _penalty(logits, counts, unusual, allowed)
            logits = logits - penalty * unusual
    return penalties, logits


def _penalty(logits: Floats, counts: Floats, chosen: Mask, allowed: float) -> float:
    logits, counts = logits[chosen], counts[chosen]

    def excess(penalty: float) -> float:
        return float(counts @ expit(logits - penalty)) - allowed

    return brentq(excess, 0, logits.max() + np.log(counts.sum()) + 1, xtol=0.01) if excess(0) > 0 else 0.0


def _fit_duplicates(aspects: Sequence[Aspect], prior: Floats, seen: Floats) -> Floats:
    """Duplicates with k neighbours share none with chance s / (s + k), as if each repeated at a Beta(1, s) rate.

    So records with many neighbours show how many look-alikes are duplicates, even if most records have just one.
    """
    smoothed = seen + _PRIOR_PAIRS * prior
    fitted = smoothed / smoothed.sum(1, keepdims=True)
    if columns := [column for column, aspect in enumerate(aspects) if aspect.role == Role.NEIGHBOURS]:
        none = _SCARCITIES[:, None] / (_SCARCITIES[:, None] + [aspects[column].degree for column in columns])
        likelihood = np.log(none) @ seen[columns, 1] + np.log1p(-none) @ seen[columns, 2:].sum(1)
        likelihood += _PRIOR_PAIRS / 2 * np.log(_SCARCITIES / (1 + _SCARCITIES) ** 2)
        fitted[columns, 1] = best = none[likelihood.argmax()]
        fitted[columns, 2:] *= ((1 - best) / fitted[columns, 2:].sum(1))[:, None]
    return fitted


def _fit_look_alikes(seen: Floats) -> Floats:
    """Where few pairs agree that far in the stronger field, those that agree a little less stand in."""
    fitted, below = np.zeros_like(seen), _LOOK_ALIKES
    for level in range(1, LEVELS):
        smoothed = seen[:, level] + _PRIOR_PAIRS * below
        fitted[:, level] = smoothed / smoothed.sum(-1, keepdims=True)
        below = 0.9 * fitted[:, level] + 0.1 * _LOOK_ALIKES
    return fitted


def _fit_shares(prior: Floats, pairs: _Ranked, same: Floats, distinct: Floats) -> tuple[Floats, float]:
    band = np.ceil(4 * np.log2(pairs.anchor_rivals)).astype(np.int64)
    bands = band.max(initial=0) + 1
    rivals = np.maximum(np.bincount(band, pairs.anchor_rivals, bands) / np.bincount(band, None, bands).clip(1), 1)
    same, distinct = (
        np.bincount(pairs.cell * bands + band, counts, len(prior) * bands).reshape(-1, bands)
        for counts in (same, distinct)
    )
    chance = np.array([np.outer(_dilution(growth, rivals), _SHARES) for growth in _GROWTHS])
    likelihood = same @ np.log(chance) + distinct @ np.log1p(-chance)  # [growths, cells, shares]
    likelihood += _PRIOR_PAIRS * (np.outer(prior, np.log(_SHARES)) + np.outer(1 - prior, np.log1p(-_SHARES)))
    best = (likelihood.max(2).sum(1) + _PRIOR_PAIRS * np.log1p(-_GROWTHS)).argmax()
    return _SHARES[likelihood[best].argmax(1)], float(_GROWTHS[best])


@compiled
def _log_ratios(levels: Ints, rivals: Ints, order: Ints, m: Floats, u: Floats, records: int) -> Floats:
    """log m / u of all but the anchor. `u` is the highest that chance, or any stronger agreement, accounts for."""
    ratios = np.zeros(levels.shape)
    for pair in range(len(levels)):
        for rank in range(1, levels.shape[1]):
            aspect = order[pair, rank]
            level = levels[pair, aspect]
            if level == 0:
                continue
            expected = rivals[pair, aspect] / records if level == LEVELS - 1 else 0.0
            for stronger in order[pair, : rank if level > 1 else 1]:
                expected = max(expected, u[stronger, levels[pair, stronger], aspect, level])
            ratio = np.log(m[aspect, level] / expected)
            ratios[pair, aspect] = min(ratio, _MOST_TELLING if level > 1 else 0.0)
    return ratios


@compiled
def _cooccurrences(levels: Ints, weights: Floats) -> Floats:
    aspects = levels.shape[1]
    seen = np.zeros((aspects, LEVELS, aspects, LEVELS))
    for pair in range(len(levels)):
        for aspect in range(aspects):
            if weights[pair, aspect]:
                for other in range(aspects):
                    seen[other, levels[pair, other], aspect, levels[pair, aspect]] += weights[pair, aspect]
    return seen
