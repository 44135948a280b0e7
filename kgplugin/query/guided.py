"""The executor that answers users: the model's guesses, guided by what is stored.

A hop is `y(v) = 1 - product over u of (1 - x(u) p(u, r, v))`. A stored edge has p = 1 and is followed from every member
of the set. Guessed edges are followed from a beam of the strongest members, as in CQD (Arakelyan et al., 2021).

This pass uses rough probabilities, to find the likely answers. `rescoring` then scores those from their links.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from kgplugin.graph.arrays import Floats, Ints, best_first
from kgplugin.graph.graph import Graph
from kgplugin.graph.sets import NOTHING, EntitySet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.stored_edges import StoredEdges, stored_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.inference.scorer import LinkScorer
from kgplugin.inference.withheld import Withheld
from kgplugin.logic.exact import ExactSets, crisp
from kgplugin.logic.norms import LOGICS, LogicName
from kgplugin.logic.program import AND, Hop, Leaf, Operator
from kgplugin.progress import Progress

BEAM = 16
_NEGLIGIBLE = 1e-3  # of the strongest member's weight


@dataclass(frozen=True, eq=False)
class Belief:
    """A subquery's answers."""

    memberships: Floats  # float32 [entities]
    known: EntitySet  # its exact answers on the stored facts
    beam: Ints = field(default_factory=lambda: NOTHING.ids)  # of a hop: the sources that it guessed from
    guessed: Floats | None = None  # of a hop: the probability that a guessed edge reaches each entity


class GuidedSets:
    """The algebra of beliefs, for one call."""

    def __init__(
        self,
        scorer: LinkScorer | None,
        graph: Graph,
        logic: LogicName = "product",
        weighted: bool = False,
        any_label: bool = False,
        withheld: Withheld | None = None,
        progress: Progress | None = None,
    ) -> None:
        """With no scorer nothing is guessed.

        `weighted` counts a stored edge as its confidence. `any_label` lifts the limit on the labels of guesses.
        """
        self.scorer, self.graph, self.weighted = scorer, graph, weighted
        self._logic, self._exact = LOGICS[logic], ExactSets(graph.stored)
        self._candidates, self._memo = Candidates(graph, withheld, any_label), RowMemo(progress)

    def leaf(self, leaf: Leaf) -> Belief:
        self._memo.progress.check()
        known = crisp(leaf)
        return Belief(known.mask(self.graph.num_entities).astype(np.float32), known)

    def join(self, operator: Operator, left: Floats, right: Floats) -> Floats:
        norm = self._logic.conjoin if operator is AND else self._logic.disjoin
        return norm(torch.from_numpy(left), torch.from_numpy(right)).numpy()

    def conjoin(self, left: Belief, right: Belief) -> Belief:
        return Belief(self.join(AND, left.memberships, right.memberships), left.known & right.known)

    def disjoin(self, left: Belief, right: Belief) -> Belief:
        return Belief(self.join(Operator.OR, left.memberships, right.memberships), left.known | right.known)

    def negate(self, value: Belief) -> Belief:
        return Belief(1 - value.memberships, ~value.known)

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Belief], last: bool) -> list[Belief]:
        beliefs = []
        for hop, sources in zip(hops, inputs, strict=True):
            self._memo.progress.check()
            [known] = self._exact.follow([hop], [sources.known], last)
            carried = self.carry(self.edges_of(hop), sources.memberships)
            beam = self._beam(sources.memberships, hop.relation)
            if not self.scorer or not len(beam):
                beliefs.append(Belief(carried, known))
                continue
            guessed = self.scorer.spread(
                beam, sources.memberships[beam], hop.relation, self._candidates, hop.qualifiers, self._memo
            )
            if self.weighted:  # the stated confidence stands
                guessed[known.ids] = 0
            beliefs.append(Belief(carried + guessed * (1 - carried), known, beam, guessed))
        return beliefs

    def carry(self, edges: StoredEdges, memberships: Floats) -> Floats:
        """Weighted, an answer counts by its best stored path."""
        return edges.carry(memberships, self.weighted, independent=not self.weighted)

    def edges_of(self, hop: Hop) -> StoredEdges:
        return hop.statements.edges(hop.relation) if hop.statements else stored_edges(self.graph, hop.relation)

    def link_probabilities(self, hop: Hop, sources: Ints, targets: Ints) -> Floats:
        """[sources, targets]: of each guessed edge; 0 where it is stored or may not be guessed."""
        probabilities = np.zeros((len(sources), len(targets)))
        if self.scorer:
            starts, ends = np.repeat(sources, len(targets)), np.tile(targets, len(sources))
            relations = np.full(len(starts), hop.relation)
            stored = (hop.statements.graph if hop.qualifiers and hop.statements else self.graph).stored
            open_ = np.flatnonzero(
                self._candidates.allows(starts, relations, ends) & (stored.find(starts, relations, ends) < 0)
            )
            given = [hop.qualifiers] * len(open_) if hop.qualifiers else None
            probabilities.flat[open_] = self.scorer.score(
                starts[open_], relations[open_], ends[open_], given, self._memo
            )
        return probabilities

    def _beam(self, members: Floats, relation: int) -> Ints:
        """The members most likely to have a missing edge: strong ones of the kind that the relation starts from."""
        if not self.scorer:
            return NOTHING.ids
        priority = members * (self._candidates.sources(relation) & self.scorer.scorable)
        if np.count_nonzero(priority) > BEAM:
            priority = priority * np.exp(roles_of(self.graph.adjacency).affinity(relation))
            priority[priority <= _NEGLIGIBLE * priority.max()] = 0
        return best_first(priority, np.flatnonzero(priority), BEAM)
