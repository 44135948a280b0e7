"""The links that completion proposes. Calibration is fitted on these same ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference.candidates import candidates_of
from kgplugin.inference.guesses import batch_size, shares_and_context
from kgplugin.models.protocol import Predictor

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
    allowed = candidates_of(predictor.graph).sources(relation) & predictor.scorable
    if np.count_nonzero(allowed) > _FEW_SOURCES:
        allowed &= roles_of(predictor.graph.adjacency).affinity(relation) > _LOWEST_AFFINITY
    return np.flatnonzero(allowed)


def shortlist(
    predictor: Predictor,
    sources: Ints,
    relations: Ints,
    top_k: int,
    excluded: tuple[Ints, Ints] | None = None,
    qualifiers: QualifierSet = (),
    hidden: Ints | None = None,
) -> Shortlist:
    source_ids, relation_ids = (
        torch.tensor(ids, dtype=torch.int64, device=predictor.device) for ids in (sources, relations)
    )
    given = [qualifiers] * len(sources) if qualifiers and predictor.uses_qualifiers else None
    log_shares, context = shares_and_context(predictor, source_ids, relation_ids, given, hidden)
    table, candidates = log_shares.cpu().numpy(), candidates_of(predictor.graph)
    for row, (source, relation) in enumerate(zip(sources.tolist(), relations.tolist(), strict=True)):
        np.copyto(table[row], -np.inf, where=~candidates.targets(relation))
        if not candidates.loops(relation):
            table[row, source] = -np.inf
        if not candidates.sources(relation)[source]:
            table[row] = -np.inf
    if excluded:
        table[excluded] = -np.inf
    best, targets = torch.from_numpy(table).topk(min(top_k, table.shape[1]))
    return Shortlist(targets, best, context.cpu())


def propose(
    predictor: Predictor,
    sources: Ints,
    relations: Ints,
    top_k: int,
    excluded: tuple[Ints, Ints] | None = None,
    qualifiers: QualifierSet = (),
) -> tuple[Ints, Ints, Floats]:
    """The `top_k` likeliest unstored targets of each (source, directed relation), as (row, target, confidence).

    `excluded` lists (row, target) that must not be proposed. Rows are in order, and each has its best target first.
    """
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    size = batch_size(predictor)
    for start in range(0, len(sources), size):
        part, left_out = slice(start, start + size), None
        if excluded:
            within = (excluded[0] >= start) & (excluded[0] < start + size)
            left_out = excluded[0][within] - start, excluded[1][within]
        best = shortlist(predictor, sources[part], relations[part], top_k, left_out, qualifiers)
        confidences = predictor.calibration.probabilities(best.log_shares, best.context, torch.tensor(relations[part]))
        at = best.log_shares.isfinite().numpy().nonzero()
        found.append((start + at[0], best.targets.numpy()[at], confidences.numpy()[at]))
    rows, targets, confidence = map(np.concatenate, zip(*found, strict=True))
    return rows, targets, confidence
