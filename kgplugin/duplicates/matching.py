"""From fields to scored pairs of records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from kgplugin.duplicates.blocking import candidate_pairs
from kgplugin.duplicates.comparison import Level, compare
from kgplugin.duplicates.fields import Field, Role
from kgplugin.duplicates.mixture import Aspect, Mixture, Patterns, fit_mixture
from kgplugin.graph.arrays import Floats, Ints, distinct
from kgplugin.progress import Progress

_DEGREES = 1, 2.5, 5.5, 10  # typical of 1, 2-3, 4-7 and more neighbours
_PAIRS_AT_ONCE = 200_000
_ROUNDS = 20
_SUREST = 25  # in log-odds
_WORDS = {
    Level.DIFFERENT: "different",
    Level.OVERLAPPING: "a little in common",
    Level.SIMILAR: "similar",
    Level.CONTAINED: "one is short for the other",
    Level.CLOSE: "nearly equal",
    Level.EQUAL: "equal",
}


@dataclass(frozen=True, eq=False)
class Matches:
    """Candidate pairs, ascending."""

    fields: Sequence[Field]
    first: Ints
    second: Ints
    patterns: Patterns
    mixture: Mixture
    logits: Floats

    def evidence(self, rows: Ints) -> list[list[str]]:
        """What each pair agrees and differs in, from the most telling agreement down. It quotes no value."""
        patterns = self.patterns.select(rows)
        weights, strengths = self.mixture.weights(patterns), patterns.strengths()
        weights[np.arange(len(rows)), strengths.argmax(1)] = np.inf
        found: list[list[tuple[float, str]]] = [[] for _ in rows]
        start = 0
        for field in self.fields:
            own = slice(start, start := start + len(_aspects(field)))
            compared = compare(field, self.first[rows], self.second[rows])
            for lines, weight, *comparison in zip(found, weights[:, own].sum(1), *compared, strict=True):
                if comparison[0] != Level.MISSING:
                    lines.append((weight, _in_words(field, *comparison)))
        for row in np.flatnonzero(patterns.levels[:, start:] == Level.OVERLAPPING):
            found[row].append((weights[row, start], "they are linked to each other"))
        return [[text for _, text in sorted(lines, reverse=True)] for lines in found]


def match(
    fields: Sequence[Field], sources: Ints, links: sparse.csr_array | None, also: Ints, progress: Progress
) -> Matches:
    """`links` is true where two records are joined. `also` [2, pairs] are scored even if they are no candidates."""
    records = len(sources)
    first, second = candidate_pairs(fields, sources, progress)
    if also.size:
        first, second = np.divmod(
            distinct(np.r_[first * records + second, pair_codes(also[0], also[1], records)]), records
        )
    aspects = [aspect for field in fields for aspect in _aspects(field)] + [Aspect(Role.LINK)] * (links is not None)
    shape = len(first), len(aspects)
    patterns = Patterns(np.zeros(shape, np.int8), np.ones(shape, np.int32))
    batches = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(first), _PAIRS_AT_ONCE)]
    for batch in batches:
        progress.report(message="comparing")
        _fill(patterns.select(batch), fields, links, first[batch], second[batch])
    mixture, logits = fit_mixture(aspects, patterns, records, progress), np.zeros(len(first))
    for batch in batches:
        progress.report(message="scoring")
        logits[batch] = mixture.weights(patterns.select(batch)).sum(1)
    return Matches(fields, first, second, patterns, mixture, logits)


def pair_codes(first: Ints, second: Ints, records: int) -> Ints:
    """One number for each pair, whichever way round it is given."""
    return np.minimum(first, second).astype(np.int64) * records + np.maximum(first, second)


def places(first: Ints, second: Ints, sources: Ints) -> tuple[Ints, Ints]:
    """Each end's place for a duplicate from the other's source. A record with no source takes a place of its own."""
    count, own = int(sources.max()) + 1, np.arange(len(first))
    codes = [
        np.where(sources[other] >= 0, end.astype(np.int64) * count + sources[other], -1 - own - shift)
        for end, other, shift in ((first, second, 0), (second, first, len(first)))
    ]
    numbers = np.unique(np.concatenate(codes), return_inverse=True)[1]
    return numbers[: len(first)], numbers[len(first) :]


def one_to_one(logits: Floats, left: Ints, right: Ints) -> Floats:
    """The probabilities when each place holds at most one pair, by belief propagation."""
    odds, ends = np.tile(np.exp(np.minimum(logits, _SUREST)), 2), np.r_[left, right]
    free = np.ones(len(ends))  # the odds that no other pair wants this end
    for _ in range(_ROUNDS):
        claims = odds * np.roll(free, len(left))
        free = np.sqrt(free / (1 + np.maximum(np.bincount(ends, claims)[ends] - claims, 0)))
    return expit(np.log(odds * free * np.roll(free, len(left)) + 1e-300)[: len(left)])


def _aspects(field: Field) -> list[Aspect]:
    return [Aspect(field.role, degree) for degree in (_DEGREES if field.role == Role.NEIGHBOURS else [0])]


def _fill(
    patterns: Patterns, fields: Sequence[Field], links: sparse.csr_array | None, first: Ints, second: Ints
) -> None:
    rows, column = np.arange(len(first)), 0
    for field in fields:
        level, rivals, _ = compare(field, first, second)
        degree = np.clip(np.minimum(field.sizes[first], field.sizes[second]), 1, 2 ** (len(_aspects(field)) - 1))
        columns = column + np.log2(degree).astype(np.int64)
        patterns.levels[rows, columns], patterns.rivals[rows, columns] = level, rivals
        column += len(_aspects(field))
    if links is not None:
        patterns.levels[:, column] = np.where(links[first, second], Level.OVERLAPPING, Level.DIFFERENT)
        patterns.rivals[:, column] = np.iinfo(np.int32).max  # so that it is never the anchor


def _in_words(field: Field, level: int, rivals: int, shared: int) -> str:
    if field.role == Role.NEIGHBOURS:
        return f"{field.name}: {shared or 'none'} shared"
    common = f", and held by {rivals + 1:,}" if level == Level.EQUAL and rivals > 1 else ""
    return f"{field.name}: {_WORDS[Level(level)]}{common}"
