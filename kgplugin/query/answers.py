"""A subquery's best answers, with their probabilities."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Ints, best_first
from kgplugin.inference.pair_scorer import Basis
from kgplugin.inference.scorer import ROUGH_SLACK, shortlist_size
from kgplugin.logic.program import Batch
from kgplugin.query.guided import Belief, GuidedSets
from kgplugin.query.rescoring import rescore


class Answer(NamedTuple):
    entity: int
    score: float
    known: bool
    low: float
    high: float
    basis: Basis | None  # None if the score rests on stored facts alone


class Answers:
    """Of the subqueries that `roots` need."""

    def __init__(self, sets: GuidedSets, batch: Batch, roots: Sequence[int]) -> None:
        self.sets, self.batch = sets, batch
        self.beliefs: Mapping[int, Belief] = batch.trace(sets, roots)

    def of(self, number: int, entities: Ints) -> list[Answer]:
        belief = self.beliefs[number]
        scored = rescore(self.sets, self.batch, self.beliefs, number, entities)[number]
        (scores, low, high), known = scored.at(entities, belief).tolist(), belief.known.contains(entities).tolist()
        bases = [scored.basis if least < most else None for least, most in zip(low, high, strict=True)]
        return list(map(Answer, entities.tolist(), scores, known, low, high, bases))

    def best(self, number: int, top_k: int, min_score: float = 0, most_known: int | None = None) -> list[Answer]:
        """The known answers, then the best guesses."""
        memberships, known = self.beliefs[number].memberships, self.known(number)
        entities = np.concatenate(
            [
                best_first(memberships, known, most_known and shortlist_size(most_known)),
                self.likely(number, shortlist_size(top_k), min_score / ROUGH_SLACK),
            ]
        )
        answers = sorted(
            (answer for answer in self.of(number, entities) if answer.score >= min_score),
            key=lambda answer: (-answer.score, answer.entity),
        )
        return [a for a in answers if a.known][:most_known] + [a for a in answers if a.score and not a.known][:top_k]

    def known(self, number: int) -> Ints:
        return self.beliefs[number].known.members(self.sets.graph.num_entities)

    def likely(self, number: int, count: int, least: float = 0) -> Ints:
        """The best guesses by their rough scores."""
        memberships = self.beliefs[number].memberships
        possible = memberships >= max(least, float(np.finfo(np.float32).tiny))
        possible[self.known(number)] = False
        return best_first(memberships, np.flatnonzero(possible), count)
