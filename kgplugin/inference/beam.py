"""The beam adapter: any scorer of single sources becomes a projection of fuzzy sets.

    y(v) = 1 - prod_u (1 - x(u) p(u, r, v))

A stored edge has p = 1 and is followed from every member of the set. Guessed edges have their calibrated probability
and are followed from the strongest members only. After CQD (Arakelyan et al., 2021) and QTO (Bai et al., 2023).
"""

from collections.abc import Callable

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.stored_edges import qualified_edges

SUREST_GUESS = 1 - 1e-4
_NEGLIGIBLE = 1e-3  # of the strongest member's weight


def choose_beam(graph: Graph, members: Floats, relation: int, scorable: Mask, width: int) -> Ints:
    """The members most likely to have a missing edge: strong ones of the kind that the relation starts from."""
    priority = members * scorable * np.exp(roles_of(graph.adjacency).affinity(relation))
    beam = np.flatnonzero(priority > _NEGLIGIBLE * priority.max(initial=0))
    return beam[np.argpartition(-priority[beam], width)[:width]] if len(beam) > width else beam


def project_beam(
    graph: Graph, members: Floats, relation: int, qualifiers: QualifierSet, beam: Ints, guess: Callable[[Ints], Floats]
) -> Floats:
    """float32 [entities]. `guess` gives the probabilities of the unstored edges from the beam, [beam, entities]."""
    stored = qualified_edges(graph, relation, qualifiers).carry(members, weighted=False, independent=True)
    guessed = 0 - np.expm1(np.log1p(guess(beam) * (-SUREST_GUESS * members[beam, None])).sum(0))
    return np.where(stored == 1, stored, np.minimum(stored + guessed * (1 - stored), np.float32(SUREST_GUESS)))
