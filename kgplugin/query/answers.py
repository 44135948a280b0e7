"""A belief as ranked answers."""

import numpy as np

from kgplugin.graph.arrays import best_first
from kgplugin.inference.beam import SUREST_GUESS
from kgplugin.query.guided import Belief


def top_answers(
    belief: Belief, weighted: bool, top_k: int, min_score: float = 0, most_known: int | None = None
) -> list[tuple[int, float, bool]]:
    """(entity, score, known): the known answers, then the best guesses. Unweighted, a known answer scores 1."""
    scores = np.minimum(belief.memberships, np.float32(SUREST_GUESS))
    known = belief.known.members(len(scores))
    scores[known] = 0
    guessed = best_first(scores, np.flatnonzero(scores >= max(min_score, np.finfo(np.float32).tiny)), top_k)
    scores[known] = belief.memberships[known] if weighted else 1
    known = best_first(scores, known[scores[known] >= min_score], most_known)
    return [
        (entity, score, is_known)
        for entities, is_known in ((known, True), (guessed, False))
        for entity, score in zip(entities.tolist(), scores[entities].tolist(), strict=True)
    ]


def score_of(belief: Belief, entity: int, weighted: bool) -> tuple[float, bool]:
    """One entity's score and whether it is known, as `top_answers` gives them."""
    membership = belief.memberships[entity]
    if entity in belief.known:
        return float(membership) if weighted else 1.0, True
    return float(min(membership, np.float32(SUREST_GUESS))), False
