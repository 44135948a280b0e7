"""Estimates of a number from single pieces of evidence, each with its variance, after MrAP."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.properties.features import Encoding, encodings_of, numbers_of
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.graph.relations import type_of
from kgplugin.values.evidence import Evidence

_FEWEST_PAIRS = 8  # to fit a line to
_LEAST_VARIANCE = 1e-5  # values are in units of their standard deviation
_PRIOR_SIBLINGS = 2


class Votes(NamedTuple):
    name: str
    entities: Ints
    values: Floats
    variances: Floats


class Lines(NamedTuple):
    """y = intercept + slope x, for each group. A group with too few pairs has a variance of 1."""

    intercept: Floats
    slope: Floats
    variance: Floats


def fit_lines(groups: Ints, x: Floats, y: Floats, count: int) -> Lines:
    """Reweighted towards least absolute deviations, so that a few wild values decide nothing."""
    sizes, weights = np.bincount(groups, minlength=count), np.ones(len(x))
    for _ in range(4):
        total = np.bincount(groups, weights, count) + 1e-12
        mean_x, mean_y = (np.bincount(groups, weights * z, count) / total for z in (x, y))
        dx, dy = x - mean_x[groups], y - mean_y[groups]
        slope = np.bincount(groups, weights * dx * dy, count) / (np.bincount(groups, weights * dx * dx, count) + 1e-12)
        errors = np.abs(dy - slope[groups] * dx)
        spread = (np.bincount(groups, errors, count) + 0.5) / np.maximum(sizes - 2, 1)
        weights = 1 / (errors + 0.1 * spread[groups])
    variance = np.where(sizes >= _FEWEST_PAIRS, np.clip(2 * spread**2, _LEAST_VARIANCE, 1), 1)
    return Lines(mean_y - slope * mean_x, slope, variance)


def from_other_numbers(evidence: Evidence, known: Floats, highest: float) -> Iterator[Votes]:
    """A line from each other number of the node, and of its neighbours. `known` is NaN where the value is not."""
    everyone = np.arange(evidence.size)
    for column in evidence.columns:
        for values in _numbers_in(column, evidence.size, are_years=1000 < highest < 2200):
            for _, votes in _regressed(everyone, np.zeros_like(everyone), values, known):
                yield Votes(column.name, *votes)
            yield from from_neighbours(evidence, known, column.name, values)


def from_neighbours(evidence: Evidence, known: Floats, name: str, values: Floats) -> Iterator[Votes]:
    """For each relation, a line from the mean of the neighbours' `values`."""
    edges = np.flatnonzero(~np.isnan(values)[evidence.target])
    source, relation = evidence.source[edges], evidence.relation[edges]
    first = (np.diff(source, prepend=-1) != 0) | (np.diff(relation, prepend=-1) != 0)
    group = np.cumsum(first) - 1
    means = np.bincount(group, values[evidence.target[edges]]) / np.bincount(group)
    for number, votes in _regressed(source[first], relation[first], means, known):
        yield Votes(f"the {name} of its neighbours by {evidence.types[type_of(number)]}", *votes)


def from_siblings(evidence: Evidence, known: Floats) -> Votes:
    """The mean among the nodes that have the same link, such as the films of one actor."""
    values, ends = known[evidence.source], evidence.ends
    has, width = ~np.isnan(values), int(ends.max(initial=0)) + 1
    count, total, squares = (np.bincount(ends[has], values[has] ** power, width) for power in range(3))
    mean = total / np.maximum(count, 1)
    scatter, relation = np.maximum(squares - count * mean**2, 0), np.zeros(width, np.int64)
    relation[ends] = evidence.relation
    deviation = np.sqrt(scatter / np.maximum(count - 1, 1))
    typical = ((np.bincount(relation, deviation) + 1) / (np.bincount(relation, count > 1) + 1)) ** 2
    variance = (scatter + _PRIOR_SIBLINGS * typical[relation]) / (count - 1 + _PRIOR_SIBLINGS)
    variance = variance * (1 + 1 / np.maximum(count, 1)) + _LEAST_VARIANCE
    edges = np.flatnonzero(count[ends] > 0)
    return Votes("nodes with the same links", evidence.source[edges], mean[ends[edges]], variance[ends[edges]])


def from_estimates(evidence: Evidence, known: Floats, estimate: Floats, variance: Floats) -> Votes:
    """From the neighbours whose own values are only estimated."""
    source, relation, target = evidence.source, evidence.relation, evidence.target
    both = ~np.isnan(known[source] + known[target])
    lines = fit_lines(relation[both], known[target[both]], known[source[both]], 2 * len(evidence.types))
    edges = np.flatnonzero(np.isnan(known[target]) & (lines.variance[relation] < 1))
    relation, target = relation[edges], target[edges]
    values = lines.intercept[relation] + lines.slope[relation] * estimate[target]
    return Votes("estimates for its neighbours", source[edges], values, lines.variance[relation] + variance[target])


def pooled(votes: list[Votes], size: int, power: float) -> tuple[Floats, Floats]:
    """Each entity's mean vote, weighed by precision to this power, and their variance in that mean."""
    weight, total, spread = np.ones(size), np.zeros(size), np.ones(size)
    for _, entities, values, variances in votes:
        weights = variances**-power
        weight += np.bincount(entities, weights, size)
        total += np.bincount(entities, weights * values, size)
        spread += np.bincount(entities, weights * variances, size)
    return total / weight, spread / weight


def _regressed(
    entities: Ints, groups: Ints, x: Floats, known: Floats
) -> Iterator[tuple[int, tuple[Ints, Floats, Floats]]]:
    has = ~np.isnan(x)
    entities, groups, x = entities[has], groups[has], x[has]
    both = ~np.isnan(known[entities])
    lines = fit_lines(groups[both], x[both], known[entities[both]], int(groups.max(initial=0)) + 1)
    order = np.argsort(groups, kind="stable")
    offsets = np.searchsorted(groups[order], np.arange(len(lines.slope) + 1))
    for group in np.flatnonzero(lines.variance < 1).tolist():
        rows = order[offsets[group] : offsets[group + 1]]
        values = (lines.intercept[group] + lines.slope[group] * x[rows]).clip(np.nanmin(known), np.nanmax(known))
        yield group, (entities[rows], values, np.full(len(rows), lines.variance[group]))


def _numbers_in(column: Column, size: int, are_years: bool) -> Iterator[Floats]:
    """A property's numbers, a point's coordinates, or the first and last year in a text, if the values are years."""
    if column.kind == Kind.POINT:
        found = list(column.values.T)
    elif encodings_of(column) == (Encoding.BINS,):
        found = [numbers_of(column)]
    elif column.kind == Kind.TEXT and are_years:
        years = (pc.extract_regex(column.values, rf"^.*{lazy}\b(?P<y>[12]\d\d\d)\b") for lazy in ("?", ""))
        found = [year.flatten()[0].cast("float64").to_numpy(zero_copy_only=False) for year in years]
    else:
        found = []
    for numbers in found:
        values = np.full(size, np.nan)
        values[column.entities] = np.log(numbers) if is_skewed(numbers[~np.isnan(numbers)]) else numbers
        yield values


def is_skewed(numbers: Floats) -> bool:
    """Whether they are positive and spread over orders of magnitude, and so are best modelled by their logarithm."""
    return bool(len(numbers) and numbers.min() > 0 and np.quantile(numbers, 0.95) > 20 * np.quantile(numbers, 0.05))
