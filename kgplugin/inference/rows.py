"""What a row of scores says about its unstored targets: the inputs of a calibration."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.memory import fitting_batch
from kgplugin.models.protocol import Predictor

Within = tuple[Adjacency, Ints]  # of a region: the whole graph, and each entity's id there

_LOWEST_LOG = -15.0
_BATCH_SCORES = 2**21  # that stay in the processor's cache
_GPU_BATCH_SCORES = 2**25
_BYTES_A_SCORE = 64  # with the copies that a blend and a calibration make


def batch_size(predictor: Predictor) -> int:
    """How many sources to score at once. On a GPU it follows the free memory, so ask once for each loop."""
    entities, device = max(predictor.graph.num_entities, 1), predictor.device
    scores = _BATCH_SCORES if device.type == "cpu" else _GPU_BATCH_SCORES
    is_slow = device.type == "cpu" and predictor.projector
    return fitting_batch(int(np.clip(scores // entities, 8, 32 if is_slow else 256)), _BYTES_A_SCORE * entities, device)


def stored_positions(
    graph: Graph, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None
) -> tuple[Tensor, Tensor]:
    """The stored edges of each row, as (row, target).

    A stored triple may still be missing under other qualifiers, so a row with qualifiers has none.
    """
    rows, edges = graph.stored.edges_from(sources.cpu().numpy(), relations.cpu().numpy())
    if qualifiers:
        plain = np.array([not given for given in qualifiers])[rows]
        rows, edges = rows[plain], edges[plain]
    return sources.new_tensor(rows), sources.new_tensor(graph.stored.target[edges])


@torch.no_grad()
def shares_and_context(
    predictor: Predictor,
    sources: Tensor,
    relations: Tensor,
    qualifiers: Sequence[QualifierSet] | None = None,
    hidden: Ints | None = None,
    within: Within | None = None,
) -> tuple[Tensor, Tensor]:
    """The inputs of a `Calibration`: log shares [batch, entities], -inf at stored targets; context [batch, CONTEXT].

    `hidden` gives each row one stored target that is to be treated as missing.
    """
    scores = predictor.score(sources, relations, qualifiers)
    at = stored_positions(predictor.graph, sources, relations, qualifiers)
    if hidden is not None:
        others = at[1] != sources.new_tensor(hidden)[at[0]]
        at = at[0][others], at[1][others]
    stored_scores = scores[at]
    scores[at] = -torch.inf

    best_score = scores.amax(1)
    log_shares = scores.log_softmax(1)
    log_shares[best_score.isinf()] = -torch.inf
    best_share = log_shares.amax(1)
    if predictor.blank is not None:
        log_shares.masked_fill_(scores == predictor.blank, -torch.inf)
    level = (best_score - best_share).nan_to_num(0.0)
    stored_odds = (stored_scores - level[at[0]]).exp().nan_to_num(0.0)
    log_mass = -torch.zeros_like(best_score).index_add_(0, at[0], stored_odds).log1p()

    learned = torch.stack(
        [torch.ones_like(log_mass), log_mass, best_share, level * predictor.has_absolute_scores], 1
    ).clamp(min=_LOWEST_LOG)
    adjacency, ids = predictor.graph.adjacency, sources.cpu().numpy()
    if within:  # a region's statistics depend on which sources it was drawn for
        adjacency, ids = within[0], within[1][ids]
    structure = structure_of(adjacency, ids, relations.cpu().numpy(), hidden is not None)
    return log_shares, torch.cat([learned, learned.new_tensor(structure)], 1)


def structure_of(adjacency: Adjacency, sources: Ints, relations: Ints, less_one_edge: bool) -> Floats:
    """The part of the context that needs no model, [batch, 4]."""
    start, stop = adjacency.spans(sources, relations)
    count, roles = stop - start - less_one_edge, roles_of(adjacency)
    rows = zip(sources.tolist(), relations.tolist(), count.tolist(), strict=True)
    affinity = [0.0 if stored else roles.likeness(relation)[source] for source, relation, stored in rows]
    degree = adjacency.degree[sources] - less_one_edge
    return np.column_stack([np.log(np.maximum(count, 1)), count == 0, affinity, np.log1p(degree)])
