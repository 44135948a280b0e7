"""Scores chosen answers from the links that they rest on, so that a query and `kg.score` agree.

Demand flows from the answers back to the anchors: each hop needs its beam, and the uncertain sources whose stored edges
reach its own needed targets. Values then flow forwards again, for just those entities.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, distinct, find_sorted
from kgplugin.graph.sets import NOTHING
from kgplugin.graph.stored_edges import StoredEdges
from kgplugin.inference.pair_scorer import BASES, Basis
from kgplugin.logic.program import NOT, Batch, Hop, Operator
from kgplugin.query.guided import Belief, GuidedSets

_SOURCES_A_TARGET, _FAINTEST_SOURCE = 4, 0.01


@dataclass(frozen=True, eq=False)
class Rescored:
    """Some entities' memberships in a subquery."""

    entities: Ints  # ascending
    values: Floats  # [3, entities]: the probability, and the ends of its interval
    basis: Basis | None = None  # the weakest among the guessed links; None if there is none

    def at(self, entities: Ints, rough: Belief) -> Floats:
        """[3, entities], with rough values for those that were not scored."""
        values, places = (
            np.tile(rough.memberships[entities].astype(float), (3, 1)),
            find_sorted(self.entities, entities),
        )
        values[:, places >= 0] = self.values[:, places[places >= 0]]
        return values


def rescore(
    sets: GuidedSets, batch: Batch, beliefs: Mapping[int, Belief], root: int, entities: Ints
) -> dict[int, Rescored]:
    """For `root` and each subquery beneath it."""
    needed, entering = {root: distinct(entities)}, {}
    for number in range(root, -1, -1):
        if (wanted := needed.get(number)) is None:
            continue
        step, operands = batch.subqueries[number]
        if isinstance(step, Hop):
            edges = sets.edges_of(step).distinct
            entering[number] = edges = edges.select(np.flatnonzero(np.isin(edges.target, wanted, kind="table")))
            wanted = np.concatenate([beliefs[number].beam, _uncertain_sources(edges, beliefs[operands[0]])])
        for operand in operands:
            needed[operand] = distinct(np.concatenate([needed.get(operand, NOTHING.ids), wanted]))

    scored: dict[int, Rescored] = {}
    for number in sorted(needed):
        (step, operands), wanted = batch.subqueries[number], needed[number]
        bases = [scored[operand].basis for operand in operands]
        if isinstance(step, Hop):
            values, basis = _follow(
                sets, step, entering[number], scored[operands[0]], beliefs[operands[0]], beliefs[number], wanted
            )
            bases.append(basis)
        elif isinstance(step, Operator):
            sides = [scored[operand].at(wanted, beliefs[operand]) for operand in operands]
            values = 1 - sides[0][[0, 2, 1]] if step is NOT else sets.join(step, *sides)
        else:
            values = np.tile(beliefs[number].memberships[wanted].astype(float), (3, 1))
        scored[number] = Rescored(wanted, values, min(filter(None, bases), key=BASES.index, default=None))
    return scored


def _uncertain_sources(edges: StoredEdges, sources: Belief) -> Ints:
    memberships = sources.memberships[edges.source]
    uncertain = np.flatnonzero((memberships >= _FAINTEST_SOURCE) & (memberships < 1))
    order = uncertain[np.lexsort((-memberships[uncertain], edges.target[uncertain]))]
    targets = edges.target[order]
    return edges.source[order[np.arange(len(order)) - np.searchsorted(targets, targets) < _SOURCES_A_TARGET]]


def _follow(
    sets: GuidedSets, hop: Hop, edges: StoredEdges, sources: Rescored, rough: Belief, belief: Belief, targets: Ints
) -> tuple[Floats, Basis | None]:
    # Numbered among the few entities involved, so that the work does not grow with the graph.
    starts, start = np.unique(edges.source, return_inverse=True)
    local = StoredEdges(edges.statement, len(targets) + start, np.searchsorted(targets, edges.target), edges.confidence)
    members = np.pad(sources.at(starts, rough), ((0, 0), (len(targets), 0)))
    values = np.stack([sets.carry(local, side)[: len(targets)] for side in members])
    open_ = values[1] < 1
    if sets.weighted:
        open_ &= ~belief.known.contains(targets)
    if not sets.scorer or not len(belief.beam) or not open_.any():
        return values, None
    links = sets.link_probabilities(hop, belief.beam, targets[open_])
    low, high, bases = sets.scorer.uncertainty(links.ravel(), np.full(links.size, hop.relation))
    sides = np.stack([links.ravel(), low, high]).reshape(3, *links.shape)
    absent = (1 - sources.at(belief.beam, rough)[:, :, None] * sides).prod(1)
    values[:, open_] += (1 - absent) * (1 - values[:, open_])
    return values, bases[0]
