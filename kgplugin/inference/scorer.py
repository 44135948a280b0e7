"""A model bound to a graph, with its scores as probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.inference.beam import choose_beam, project_beam
from kgplugin.inference.calibration.curve import Calibration
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.proposals import Proposals, shortlist
from kgplugin.inference.rows import Within, batch_size, shares_and_context
from kgplugin.models.protocol import Predictor

_FEW_SOURCES = 2  # these get the whole model even if part of it is slow
_BEAM, _BEAM_BESIDE_NETWORK = 32, 8


@dataclass(frozen=True, eq=False)
class LinkScorer:
    predictor: Predictor
    calibration: Calibration = field(default_factory=Calibration)
    quick: "LinkScorer | None" = None  # the same without the members that are too slow for bulk work
    within: Within | None = None

    @property
    def graph(self) -> Graph:
        return self.predictor.graph

    def in_bulk(self) -> "LinkScorer":
        return self.quick or self

    def guess(self, sources: Ints, relation: int, qualifiers: QualifierSet = ()) -> Floats:
        """The probability of each unstored edge, float32 [sources, entities]; 0 where it cannot be scored."""
        predictor, size = self.predictor, batch_size(self.predictor)
        probabilities = np.empty((len(sources), self.graph.num_entities), np.float32)
        for start in range(0, len(sources), size):
            part = torch.tensor(sources[start : start + size], dtype=torch.int64, device=predictor.device)
            relations = torch.full_like(part, relation)
            given = [qualifiers] * len(part) if qualifiers and predictor.uses_qualifiers else None
            inputs = shares_and_context(predictor, part, relations, given, within=self.within)
            probabilities[start : start + size] = self.calibration.probabilities(*inputs, relations).cpu().numpy()
        return probabilities

    @torch.no_grad()
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        """A graph network sees all of a large set, and the beam its strongest members: take their geometric mean."""
        network = self.predictor.projector
        if network and network is self.predictor:
            return network.project(sets, relations, qualifiers)
        projected = np.zeros(sets.shape, np.float32)
        for row, (members, relation) in enumerate(zip(sets.cpu().numpy(), relations.tolist(), strict=True)):
            given, width = qualifiers[row] if qualifiers else (), _BEAM_BESIDE_NETWORK if network else _BEAM
            beam = choose_beam(self.graph, members, relation, self.predictor.scorable, width)
            guess = partial(
                (self if len(beam) <= _FEW_SOURCES else self.in_bulk()).guess, relation=relation, qualifiers=given
            )
            projected[row] = project_beam(self.graph, members, relation, given, beam, guess)
            if network and not given and np.count_nonzero(members) > _FEW_SOURCES:
                own = network.project(sets[row : row + 1], relations[row : row + 1])
                projected[row] = np.sqrt(projected[row] * own[0].cpu().numpy())
        return torch.from_numpy(projected).to(sets.device)

    def propose(
        self,
        sources: Ints,
        relations: Ints,
        top_k: int,
        candidates: Candidates | None = None,
        qualifiers: QualifierSet = (),
    ) -> Proposals:
        """The `top_k` likeliest unstored targets of each (source, directed relation), as (row, target, confidence).

        Rows are in order, and each has its best target first.
        """
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
        size, candidates = batch_size(self.predictor), candidates or Candidates(self.graph)
        for start in range(0, len(sources), size):
            part = slice(start, start + size)
            best = shortlist(
                self.predictor, sources[part], relations[part], top_k, candidates, qualifiers, within=self.within
            )
            confidences = self.calibration.probabilities(best.log_shares, best.context, torch.tensor(relations[part]))
            at = best.log_shares.isfinite().numpy().nonzero()
            found.append((start + at[0], best.targets.numpy()[at], confidences.numpy()[at]))
        rows, targets, confidence = map(np.concatenate, zip(*found, strict=True))
        return rows, targets, confidence
