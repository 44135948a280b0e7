"""A row's lineage: the condition on guessed links under which the query gives it (Dalvi and Suciu, 2007).

In Cypher it is a list of factors that must all hold. A factor is a map: `{link}`, or `{any}` or `{none}` of several
lineages. Each also has `known`, whether it holds on the stored facts, and `p`, its chance if its parts shared no link.
Here the lineage becomes a formula, whose probability allows for shared links.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from kgplugin.graph.arrays import Floats, Ints

Chances = Sequence[float] | Mapping[int, float]  # by link

SAMPLES = 20_000
_MOST_EXPANSIONS = 200


def joined(lineages: Sequence[str]) -> str:
    return f"({' + '.join(lineages)})" if lineages else "[]"


def chance(lineage: str) -> str:
    """A factor that comes twice counts once."""
    once = f"reduce(_kgAll = [], _kgF IN {lineage} | CASE WHEN _kgF IN _kgAll THEN _kgAll ELSE _kgAll + [_kgF] END)"
    return f"reduce(_kgP = 1.0, _kgF IN {once} | _kgP * _kgF.p)" if lineage != "[]" else "1.0"


def is_known(lineage: str) -> str:
    return f"all(_kgF IN {lineage} WHERE _kgF.known)"


def any_of(ways: str, negated: bool = False) -> str:
    """The lineage of "one of these lineages holds", or of "none does"."""
    absent = f"reduce(_kgQ = 1.0, _kgWay IN _kgWays | _kgQ * (1 - {chance('_kgWay')}))"
    known = f"any(_kgWay IN _kgWays WHERE {is_known('_kgWay')})"
    if negated:
        plain, factor = "size(_kgWays) = 0", f"{{none: _kgWays, p: {absent}, known: NOT {known}}}"
    else:
        plain, factor = "[] IN _kgWays", f"{{any: _kgWays, p: 1 - {absent}, known: {known}}}"
    return f"[_kgWays IN [{ways}] WHERE NOT {plain} | {factor}]"


@dataclass(frozen=True)
class All:
    """All of the parts hold, or if `negated`, not all of them. A part is a formula, or the number of a link."""

    parts: frozenset["All | int"]
    negated: bool = False

    @cached_property
    def links(self) -> frozenset[int]:
        return frozenset().union(*map(links_of, self.parts))


Formula = All | int
TRUE, FALSE = All(frozenset()), All(frozenset(), True)


def conjunction(parts: Iterable[Formula]) -> Formula:
    flat: set[Formula] = set()
    for part in parts:
        flat |= part.parts if isinstance(part, All) and not part.negated else {part}
    if FALSE in flat:
        return FALSE
    return flat.pop() if len(flat) == 1 else All(frozenset(flat))


def negation(formula: Formula) -> Formula:
    if isinstance(formula, int):
        return All(frozenset([formula]), True)
    return conjunction(formula.parts) if formula.negated else All(formula.parts, True)


def disjunction(parts: Iterable[Formula]) -> Formula:
    return negation(conjunction(map(negation, parts)))


def formula_of(lineage: Any, of_link: Callable[[int], Formula] = int) -> Formula:
    if isinstance(lineage, list):
        return conjunction(formula_of(part, of_link) for part in lineage) if lineage else TRUE
    if "link" in lineage:
        return of_link(lineage["link"])
    some = disjunction(formula_of(way, of_link) for way in lineage["any" if "any" in lineage else "none"])
    return some if "any" in lineage else negation(some)


def holds_without_guesses(formula: Formula) -> bool:
    return isinstance(formula, All) and all(map(holds_without_guesses, formula.parts)) != formula.negated


def supporting(formula: Formula, positive: bool = True) -> set[int]:
    """The links that speak for the formula."""
    if isinstance(formula, int):
        return {formula} if positive else set()
    return set().union(*(supporting(part, positive != formula.negated) for part in formula.parts))


def probability(formula: Formula, chances: Chances) -> float:
    """Exact, by Shannon expansion. Where that would take long, it is the share of `SAMPLES` random graphs."""
    try:
        return _Expansion(chances).probability(formula)
    except OverflowError:
        return float(sample([formula], chances.__getitem__).mean())


class _Expansion:
    def __init__(self, chances: Chances) -> None:
        self._chances = chances
        self._found: dict[frozenset[Formula], float] = {}
        self._expansions = 0

    def probability(self, formula: Formula) -> float:
        if isinstance(formula, int):
            return self._chances[formula]
        if (all_hold := self._found.get(formula.parts)) is None:
            all_hold = self._found[formula.parts] = prod(map(self._together, _independent_groups(formula.parts)))
        return float(1 - all_hold if formula.negated else all_hold)

    def _together(self, parts: list[Formula]) -> float:
        if len(parts) == 1:
            return self.probability(parts[0])
        self._expansions += 1
        if self._expansions > _MOST_EXPANSIONS:
            raise OverflowError
        uses = Counter(link for part in parts for link in links_of(part))
        link = max(uses, key=lambda link: (uses[link], link))
        cases = (TRUE, self._chances[link]), (FALSE, 1 - self._chances[link])
        return sum(
            weight * self.probability(conjunction(_given(part, link, value) for part in parts))
            for value, weight in cases
            if weight
        )


def links_of(formula: Formula) -> frozenset[int]:
    return frozenset([formula]) if isinstance(formula, int) else formula.links


def _independent_groups(parts: frozenset[Formula]) -> list[list[Formula]]:
    uses = Counter(link for part in parts for link in links_of(part))
    alone = {part for part in parts if all(uses[link] == 1 for link in links_of(part))}
    parts -= alone
    groups, first_user = DisjointSet(parts), dict[int, Formula]()
    for part in parts:
        for link in links_of(part):
            groups.merge(first_user.setdefault(link, part), part)
    return [*([part] for part in alone), *map(list, groups.subsets())]


def _given(formula: Formula, link: int, value: All) -> Formula:
    if isinstance(formula, int):
        return value if formula == link else formula
    if link not in formula.links:
        return formula
    rest = conjunction(_given(part, link, value) for part in formula.parts)
    return negation(rest) if formula.negated else rest


def sample(formulas: Iterable[Formula], chance_of: Callable[[int], float | Floats]) -> Ints:
    """[SAMPLES]: how many of the formulas hold in each random graph. A link's chance may differ by graph."""

    @cache
    def bits(formula: Formula) -> NDArray[np.uint8]:
        if isinstance(formula, int):
            return np.packbits(np.random.default_rng(formula).random(SAMPLES) < chance_of(formula))
        holds = reduce(np.bitwise_and, map(bits, formula.parts), np.full(SAMPLES // 8, 255, np.uint8))
        return ~holds if formula.negated else holds

    counts = np.zeros(SAMPLES, np.int64)
    for formula, repeats in Counter(formulas).items():
        counts += np.unpackbits(bits(formula)).astype(np.int64) * repeats
    return counts
