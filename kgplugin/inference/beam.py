"""The beam adapter: any scorer of single sources becomes a projection of fuzzy sets.

    y(v) = 1 - prod_u (1 - x(u) p(u, r, v))

A stored edge has p = 1 and is followed from every member of the set. Guessed edges have their calibrated probability
and are followed from the strongest members only. After CQD (Arakelyan et al., 2021) and QTO (Bai et al., 2023).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.guesses import batch_size, guess
from kgplugin.models.protocol import Predictor

SUREST_GUESS = 1 - 1e-4
FEW_SOURCES = 2  # these get the whole model even if part of it is slow
_NEGLIGIBLE = 1e-3  # of the strongest member's weight


class BeamPredictor(Predictor):
    """A subclass sets `graph`, `device` and `scorable`, and implements `score`."""

    beam_width = 32

    @torch.no_grad()
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        projected = torch.zeros_like(sets)
        for row, (members, relation) in enumerate(zip(sets.cpu().numpy(), relations.tolist(), strict=True)):
            given = qualifiers[row] if qualifiers else ()
            log_absent = self._follow_guesses(members, relation, given)
            stored = self._follow_stored(members, relation, given)
            soft = -(log_absent + sets.new_tensor(stored)).expm1()
            projected[row] = torch.where(sets.new_tensor(stored).isinf(), 1.0, soft.clamp(max=SUREST_GUESS))
        return projected

    def _follow_stored(self, members: Floats, relation: int, qualifiers: QualifierSet) -> Floats:
        """log P(no stored edge reaches v), [entities]"""
        sources, targets = self._stored_edges(members, relation, qualifiers)
        with np.errstate(divide="ignore"):
            return np.bincount(targets, np.log1p(-members[sources]), len(members)).astype(np.float32)

    def _stored_edges(self, members: Floats, relation: int, qualifiers: QualifierSet) -> tuple[Ints, Ints]:
        graph = self.graph
        if qualifiers:
            matches = graph.positive & (graph.type == relation // 2)
            entries = graph.qualifiers
            for name, value in qualifiers:
                matching = entries.statement[(entries.name == name) & (entries.value == value)]
                matches &= np.bincount(matching, minlength=graph.num_statements) > 0
            ends = graph.head[matches], graph.tail[matches]
            return ends[relation % 2], ends[1 - relation % 2]
        sources = np.flatnonzero(members * roles_of(graph.adjacency).counts(relation))
        owner, edges = graph.adjacency.edges_from(sources, relation)
        return sources[owner], graph.adjacency.target[edges]

    def _follow_guesses(self, members: Floats, relation: int, qualifiers: QualifierSet) -> Tensor:
        """log P(no guessed edge reaches v), [entities]"""
        log_absent = torch.zeros(len(members), device=self.device)
        beam = self._beam(members, relation)
        predictor = self if len(beam) <= FEW_SOURCES else self.in_bulk()
        size = batch_size(self)
        for start in range(0, len(beam), size):
            part = beam[start : start + size]
            sources = torch.as_tensor(part, device=self.device)
            given = [qualifiers] * len(part) if qualifiers and self.uses_qualifiers else None
            probabilities = guess(predictor, sources, torch.full_like(sources, relation), given)
            weights = log_absent.new_tensor(members[part] * SUREST_GUESS)
            log_absent += probabilities.mul_(-weights[:, None]).log1p_().sum(0)
        return log_absent

    def _beam(self, members: Floats, relation: int) -> Ints:
        """The members most likely to have a missing edge: strong ones of the kind that the relation starts from."""
        priority = members * self.scorable * np.exp(roles_of(self.graph.adjacency).affinity(relation))
        beam = np.flatnonzero(priority > _NEGLIGIBLE * priority.max(initial=0))
        if len(beam) > self.beam_width:
            beam = beam[np.argpartition(-priority[beam], self.beam_width)[: self.beam_width]]
        return beam
