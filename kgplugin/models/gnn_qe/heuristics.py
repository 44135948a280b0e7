"""Link-prediction heuristics (random walks, shared neighbours, popularity) from a fuzzy set. One query a call.

Each is a non-negative score for every entity. They choose the neighbourhood, and are the network's first features.
`hidden` marks the edges that traversal dropout removed: no heuristic may betray them.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.kernels.cpu.tiles import TILE, load, multiply_add, splat, store, total
from kgplugin.kernels.threads import compiled
from kgplugin.kernels.walks import walk_step

(
    MEMBER,  # of the input set
    WALK_1,  # where a random walk from the set is after one step
    WALK_2,
    WALK_3,
    STORED,  # the memberships that stored edges of the relation bring here, summed
    SHARED,  # reached by the relation from sources that share a stored answer with the set
    ALIKE,  # reached by the relation from sources close to the set
    MOST_ALIKE,  # the same, trusting the closest far more
    POPULAR,  # the edges of the relation that end here
    TYPICAL,  # how often entities with this one's other relations are targets of the relation
    NEAR_AND_TYPICAL,
) = range(11)
HEURISTICS = NEAR_AND_TYPICAL + 1

_WALKED_EDGES = 2**15  # by one step of the walk, from the entities that hold most of it
_BIN_SHIFT = 20  # positive floats order as their bits do; these bins are an eighth of an octave


class Csr(NamedTuple):
    """The columns of an `Adjacency`."""

    offsets: Ints
    relation: Ints
    target: Ints


@compiled
def top_within_budget(score: Floats, cost: Floats, budget: float, chosen: Ints) -> int:
    """Fill `chosen` with the entities of highest positive score until their costs reach the budget; count them."""
    bits = score.view(np.uint32)
    spent = np.zeros(1 << (32 - _BIN_SHIFT), np.float32)
    count = 0
    for entity in range(len(score)):
        chosen[count] = entity
        count += score[entity] > 0
    for entity in chosen[:count]:
        spent[bits[entity] >> _BIN_SHIFT] += cost[entity]
    boundary = len(spent) // 2 - 1
    while boundary > 0 and spent[boundary] < budget:
        budget -= spent[boundary]
        boundary -= 1
    kept = 0
    for entity in chosen[:count]:
        chosen[kept] = entity
        level = np.int64(bits[entity] >> _BIN_SHIFT)
        kept += bool(level > boundary)
        if level == boundary and budget > 0:
            budget -= cost[entity]
            kept += 1
    return kept


@compiled
def walk(csr: Csr, hidden: Mask, degree: Floats, scores: Floats, flow: Floats, chosen: Ints) -> None:
    """A random walk. `scores` is [HEURISTICS, entities] with MEMBER filled in. `flow` and `chosen` are scratch."""
    offsets, target = csr.offsets, csr.target
    for step in range(WALK_1, WALK_3 + 1):
        before, after = scores[step - 1], scores[step]
        for entity in range(len(flow)):
            flow[entity] = before[entity] / max(degree[entity], np.float32(1))
        frontier = chosen[: top_within_budget(flow, degree, float(_WALKED_EDGES), chosen)]
        edges, masses = walk_step(offsets, frontier, flow[frontier], offsets[1:][frontier] - offsets[frontier])
        for at in range(len(edges)):
            edge = np.uint64(edges[at])
            after[np.uint32(target[edge])] += np.float32(0) if hidden[edge] else masses[at]


@compiled
def follow(sources: Ints, targets: Ints, degree: Floats, scores: Floats, carried: Floats, fan_out: Floats) -> None:
    """The heuristics from the relation's own visible edges. `carried` gets the max-product projection along them."""
    member, zero, one = scores[MEMBER], np.float32(0), np.float32(1)
    sharing = np.zeros(len(member), np.float32)
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        carried[target] = max(carried[target], member[source])
        scores[STORED, target] += member[source]
        scores[POPULAR, target] += one
        fan_out[source] += one
    for edge in range(len(sources)):
        sharing[sources[edge]] += scores[STORED, targets[edge]] / scores[POPULAR, targets[edge]]
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        outside = max(one - member[source], zero)
        closeness = outside * (scores[WALK_1, source] + scores[WALK_2, source]) / np.sqrt(degree[source])
        scores[SHARED, target] += outside * sharing[source] / np.sqrt(fan_out[source])
        scores[ALIKE, target] += closeness
        scores[MOST_ALIKE, target] += closeness * closeness


@compiled
def mix(scores: Floats, totals: Floats, priority: Floats) -> None:
    """Add the last heuristic. Then give each one's total, and their sum as distributions. Rows are whole tiles long."""
    first, second, third, typical = scores[WALK_1], scores[WALK_2], scores[WALK_3], scores[TYPICAL]
    for entity in range(0, len(priority), TILE):
        near = load(first, entity) + load(second, entity) + load(third, entity)
        store(scores, NEAR_AND_TYPICAL * len(priority) + entity, near * load(typical, entity))
    for heuristic in range(HEURISTICS):
        row, summed = scores[heuristic], splat(0)
        for entity in range(0, len(row), TILE):
            summed = summed + load(row, entity)
        totals[heuristic] = total(summed) + np.float32(1e-30)
        scale = splat(1 / totals[heuristic])
        for entity in range(0, len(row), TILE):
            store(priority, entity, multiply_add(load(row, entity), scale, load(priority, entity)))
