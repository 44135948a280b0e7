"""How many answers a query would have on the complete graph."""

import numpy as np

from kgplugin.graph.arrays import Floats
from kgplugin.query.guided import Belief


def paper_count(memberships: Floats) -> float:
    """GNN-QE's estimate: the sum of the memberships above one half."""
    return float(memberships[memberships > 0.5].sum())


def estimate_count(belief: Belief) -> float:
    """The known answers, plus a damped sum over the guesses.

    Squaring silences the long tail of faint guesses. A query's guesses also tend to be wrong together, since they rest
    on the same few guessed edges, so their total levels off at 3 plus half the known answers.
    """
    known = belief.known.members(len(belief.memberships))
    guessed = float(np.square(np.delete(belief.memberships, known)).sum())
    return len(known) + guessed / (1 + guessed / (3 + len(known) / 2))
