"""The executor that answers users: the model's guesses, guided by what is stored.

It departs from plain fuzzy execution in three ways. A stored edge counts as true, and a guessed one as less. Guesses
keep to the `Candidates`. Whatever the stored facts match under a NOT is excluded outright, and guesses there count
for less.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from kgplugin.graph.arrays import Floats, Mask, best_first
from kgplugin.graph.graph import Graph
from kgplugin.graph.sets import EntitySet
from kgplugin.graph.stored_edges import StoredEdges, stored_edges
from kgplugin.inference.beam import SUREST_GUESS
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.withheld import Withheld
from kgplugin.logic.exact import ExactSets, crisp
from kgplugin.logic.fuzzy_sets import FuzzySets
from kgplugin.logic.norms import LOGICS, LogicName
from kgplugin.logic.program import Batch, Hop, Leaf, Program
from kgplugin.logic.projector import Projector

# A negated branch tends to resemble the rest of its query, so its guesses at full weight would sink the true answers.
NEGATED_GUESS_WEIGHT = 0.05
_HOPS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Belief:
    """A subquery's answers."""

    memberships: Floats  # float32 [entities]
    known: EntitySet  # its exact answers on the stored facts


class GuidedSets:
    """The algebra of beliefs. Only the model runs on `device`."""

    def __init__(
        self,
        projector: Projector | None,
        graph: Graph,
        device: torch.device | str = "cpu",
        logic: LogicName = "product",
        weighted: bool = False,
        any_label: bool = False,
        withheld: Withheld | None = None,
    ) -> None:
        """With no projector nothing is guessed.

        `weighted` counts a stored edge as its confidence. `any_label` lifts the limit on the labels of guesses.
        """
        self.graph = graph
        self.weighted = weighted
        self._logic = LOGICS[logic]
        self._model = None if projector is None else FuzzySets(projector, graph.num_entities, device)
        self._exact = ExactSets(graph.stored)
        self._candidates = Candidates(graph, withheld, any_label)

    def execute(self, programs: Sequence[Program]) -> list[Belief]:
        return Batch(programs).run(self)

    def leaf(self, leaf: Leaf) -> Belief:
        known = crisp(leaf)
        return Belief(known.mask(self.graph.num_entities).astype(np.float32), known)

    def conjoin(self, left: Belief, right: Belief) -> Belief:
        memberships = self._logic.conjoin(torch.from_numpy(left.memberships), torch.from_numpy(right.memberships))
        return Belief(memberships.numpy(), left.known & right.known)

    def disjoin(self, left: Belief, right: Belief) -> Belief:
        memberships = self._logic.disjoin(torch.from_numpy(left.memberships), torch.from_numpy(right.memberships))
        return Belief(memberships.numpy(), left.known | right.known)

    def negate(self, value: Belief) -> Belief:
        memberships = 1 - value.memberships
        if not self.weighted:
            memberships[value.known.members(len(memberships))] = 0
        return Belief(memberships, ~value.known)

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Belief], last: bool) -> list[Belief]:
        guesses = self.guess(hops, [belief.memberships for belief in inputs])
        exact = self._exact.follow(hops, [belief.known for belief in inputs], last)
        beliefs = []
        for hop, belief, guessed, known in zip(hops, inputs, guesses, exact, strict=True):
            edges = self.edges_of(hop)
            carried = edges.carry(belief.memberships, self.weighted)
            if self.weighted:  # models count stored edges in full, but the stated confidence stands
                guessed -= edges.carry(belief.memberships, weighted=False) - carried
                guessed[known.ids] = 0
            if hop.negated:
                guessed *= NEGATED_GUESS_WEIGHT
            beliefs.append(Belief(np.maximum(guessed, carried), known))
        return beliefs

    def edges_of(self, hop: Hop) -> StoredEdges:
        return hop.statements.edges(hop.relation) if hop.statements else stored_edges(self.graph, hop.relation)

    def guess(self, hops: Sequence[Hop], inputs: Sequence[Floats]) -> list[Floats]:
        """What the model alone makes of each hop, within the candidates."""
        guesses = [np.zeros_like(members) for members in inputs]
        if self._model is None:
            return guesses
        asked = [
            (position, sources)
            for position, (hop, members) in enumerate(zip(hops, inputs, strict=True))
            for sources in self._separated(members * self._candidates.sources(hop.relation), hop.relation)
        ]
        for start in range(0, len(asked), _HOPS_AT_ONCE):
            chunk = asked[start : start + _HOPS_AT_ONCE]
            sets = [torch.from_numpy(sources).to(self._model.device) for _, sources in chunk]
            with torch.no_grad():
                outputs = self._model.follow([hops[position] for position, _ in chunk], sets, last=False)
            for (position, sources), output in zip(chunk, outputs, strict=True):
                guessed = output.cpu().numpy() * self._allowed(sources, hops[position].relation)
                guesses[position] += guessed * (1 - guesses[position])
        return [guessed * np.float32(SUREST_GUESS) for guessed in guesses]

    def _separated(self, members: Floats, relation: int) -> Iterator[Floats]:
        """The set in parts. A source with a withheld link goes alone, since a projection hides who reached a target."""
        special = np.fromiter(self._candidates.withheld.targets(relation), np.int64)
        for source in best_first(members, special[members[special] > 0], _HOPS_AT_ONCE):
            yield members * (np.arange(len(members)) == source)
        members[special] = 0
        if members.any():
            yield members

    def _allowed(self, sources: Floats, relation: int) -> Mask:
        present = np.flatnonzero(sources)
        if len(present) == 1:
            return self._candidates.of_source(int(present[0]), relation)
        return self._candidates.targets(relation)
