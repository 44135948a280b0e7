"""How many answers a query would have on the complete graph: the sum of their probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.relations import type_of
from kgplugin.graph.sets import EntitySet
from kgplugin.logic.exact import ExactSets, crisp
from kgplugin.logic.program import AND, NOT, Hop, Operator
from kgplugin.query.answers import Answers

_MOST_RESCORED, _LEAST_RESCORED = 1000, 0.02
_WORLDS = 100
_SUREST = 1 - 1e-6


class Count(NamedTuple):
    expected: float
    low: float
    high: float


def paper_count(memberships: Floats) -> float:
    """GNN-QE's estimate: the sum of the memberships above one half."""
    return float(memberships[memberships > 0.5].sum())


def expected_count(answers: Answers, root: int) -> float:
    """The likely answers are scored from their links. The long tail of faint ones keeps its rough scores."""
    memberships, known = answers.beliefs[root].memberships.astype(float), answers.known(root)
    chosen = np.concatenate(
        [known[memberships[known] < 1][:_MOST_RESCORED], answers.likely(root, _MOST_RESCORED, _LEAST_RESCORED)]
    )
    memberships[chosen] = [answer.score for answer in answers.of(root, chosen)]
    return float(memberships.sum())


def count_with_interval(answers: Answers, root: int) -> Count:
    """The 90% interval is that of the count in sampled graphs, since answers that share a guess go together."""
    expected, worlds = expected_count(answers, root), _Worlds(answers, root)
    low, high = np.quantile([worlds.count() for _ in range(_WORLDS if worlds.is_uncertain else 1)], [0.05, 0.95])
    return Count(expected, min(float(low), expected), max(float(high), expected))


class _Worlds:
    def __init__(self, answers: Answers, root: int) -> None:
        self._answers, self._random = answers, np.random.default_rng(0)
        self._exact = ExactSets(answers.sets.graph.stored)
        self._numbers: Sequence[int] = sorted(number for wave in answers.batch.waves([root]) for number in wave)
        # For each hop, the running sum of the expected number of guessed edges into each target.
        guesses = {number: answers.beliefs[number].guessed for number in self._numbers}
        self._rates = {
            n: np.cumsum(-np.log1p(-np.minimum(g, _SUREST), dtype=float)) for n, g in guesses.items() if g is not None
        }
        self.is_uncertain = bool(self._rates)

    def count(self) -> int:
        level, sets = self._random.standard_normal(), dict[int, EntitySet]()
        for number in self._numbers:
            step, operands = self._answers.batch.subqueries[number]
            sides = [sets[operand] for operand in operands]
            if isinstance(step, Hop):
                [stored] = self._exact.follow([step], sides, last=False)
                sets[number] = stored | EntitySet.of(self._guesses(number, step, sides[0], level))
            elif isinstance(step, Operator):
                sets[number] = ~sides[0] if step is NOT else sides[0] & sides[1] if step is AND else sides[0] | sides[1]
            else:
                sets[number] = crisp(step)
        return len(sets[self._numbers[-1]].members(self._answers.sets.graph.num_entities))

    def _guesses(self, number: int, hop: Hop, sources: EntitySet, level: float) -> Ints:
        """In proportion to how much of the beam holds in this world, and to how incomplete the world's graph is."""
        beliefs, scorer = self._answers.beliefs, self._answers.sets.scorer
        if number not in self._rates or not scorer:
            return np.empty(0, np.int64)
        beam, rates = beliefs[number].beam, self._rates[number]
        expected = beliefs[self._answers.batch.subqueries[number][1][0]].memberships[beam].sum()
        error = scorer.pair_scorer.errors(np.array([type_of(hop.relation)]))[1][0]
        scale = sources.contains(beam).sum() / expected * np.exp(error * level - error**2 / 2)
        draws = min(self._random.poisson(scale * rates[-1]), 20 * len(rates))
        return np.searchsorted(rates, rates[-1] * self._random.random(draws), side="right")
