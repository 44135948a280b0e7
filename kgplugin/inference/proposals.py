"""The links that completion proposes. Calibration is fitted on these same ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.rows import Within, shares_and_context
from kgplugin.models.protocol import Predictor

Proposals = tuple[Ints, Ints, Floats]  # row, target, confidence

_LOWEST_AFFINITY = -3.5
_FEW_SOURCES = 500  # so few that all can be tried


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The best allowed targets of each row, best first."""

    targets: Tensor  # int64 [rows, k]
    log_shares: Tensor  # float32 [rows, k]; -inf where a row has fewer
    context: Tensor  # float32 [rows, CONTEXT]


def plausible_sources(predictor: Predictor, relation: int) -> Ints:
    """The entities worth completing for a directed relation: of the right label, and like those that have it."""
    allowed = Candidates(predictor.graph).sources(relation) & predictor.scorable
    if np.count_nonzero(allowed) > _FEW_SOURCES:
        allowed &= roles_of(predictor.graph.adjacency).affinity(relation) > _LOWEST_AFFINITY
    return np.flatnonzero(allowed)


def shortlist(
    predictor: Predictor,
    sources: Ints,
    relations: Ints,
    top_k: int,
    candidates: Candidates,
    qualifiers: QualifierSet = (),
    hidden: Ints | None = None,
    within: Within | None = None,
) -> Shortlist:
    source_ids, relation_ids = (
        torch.tensor(ids, dtype=torch.int64, device=predictor.device) for ids in (sources, relations)
    )
    given = [qualifiers] * len(sources) if qualifiers and predictor.uses_qualifiers else None
    log_shares, context = shares_and_context(predictor, source_ids, relation_ids, given, hidden, within)
    table, among = log_shares.cpu().numpy(), within and within[1]
    for row, source, relation in zip(table, sources if among is None else among[sources], relations, strict=True):
        np.copyto(row, -np.inf, where=~candidates.of_source(int(source), int(relation), among))
    best, targets = torch.from_numpy(table).topk(min(top_k, table.shape[1]))
    return Shortlist(targets, best, context.cpu())
