"""Cheap evidence on where a relation leads from a fuzzy set, for every entity. Compiled; one query a call.

Each hint is a non-negative score. Together they choose the neighbourhood, and they are the network's first features.
`hidden` marks the edges that traversal dropout removed: no hint may betray them.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.kernels.cpu.tiles import TILE, load, multiply_add, splat, store, total
from kgplugin.kernels.threads import compiled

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
HINTS = NEAR_AND_TYPICAL + 1

_WALKED_EDGES = 2**15  # by one step of the walk, from the entities that hold most of it
_BIN_SHIFT = 20  # positive floats order as their bits do; these bins are an eighth of an octave


class Layout(NamedTuple):
    """The columns of an `Adjacency`."""

    offsets: Ints
    relation: Ints
    target: Ints


@compiled
def strongest(score: Floats, cost: Floats, budget: float, chosen: Ints) -> int:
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
def walk(layout: Layout, hidden: Mask, degree: Floats, hints: Floats, flow: Floats, chosen: Ints) -> None:
    """`hints` is [HINTS, entities] with MEMBER filled in. `flow` and `chosen` are scratch."""
    offsets, target = layout.offsets, layout.target
    for step in range(WALK_1, WALK_3 + 1):
        before, after = hints[step - 1], hints[step]
        for entity in range(len(flow)):
            flow[entity] = before[entity] / max(degree[entity], np.float32(1))
        for entity in chosen[: strongest(flow, degree, float(_WALKED_EDGES), chosen)]:
            amount = flow[entity]
            for edge in range(np.uint64(offsets[entity]), np.uint64(offsets[entity + 1])):
                after[np.uint32(target[edge])] += np.float32(0) if hidden[edge] else amount


@compiled
def follow(sources: Ints, targets: Ints, degree: Floats, hints: Floats, carried: Floats, fan_out: Floats) -> None:
    """The hints from the relation's own visible edges. `carried` gets the max-product projection along them."""
    member, zero, one = hints[MEMBER], np.float32(0), np.float32(1)
    sharing = np.zeros(len(member), np.float32)
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        carried[target] = max(carried[target], member[source])
        hints[STORED, target] += member[source]
        hints[POPULAR, target] += one
        fan_out[source] += one
    for edge in range(len(sources)):
        sharing[sources[edge]] += hints[STORED, targets[edge]] / hints[POPULAR, targets[edge]]
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        outside = max(one - member[source], zero)
        closeness = outside * (hints[WALK_1, source] + hints[WALK_2, source]) / np.sqrt(degree[source])
        hints[SHARED, target] += outside * sharing[source] / np.sqrt(fan_out[source])
        hints[ALIKE, target] += closeness
        hints[MOST_ALIKE, target] += closeness * closeness


@compiled
def mix(hints: Floats, totals: Floats, priority: Floats) -> None:
    """Add the last hint. Then give each hint's total, and their sum as distributions. Rows are whole tiles long."""
    first, second, third, typical = hints[WALK_1], hints[WALK_2], hints[WALK_3], hints[TYPICAL]
    for entity in range(0, len(priority), TILE):
        near = load(first, entity) + load(second, entity) + load(third, entity)
        store(hints, NEAR_AND_TYPICAL * len(priority) + entity, near * load(typical, entity))
    for hint in range(HINTS):
        row, summed = hints[hint], splat(0)
        for entity in range(0, len(row), TILE):
            summed = summed + load(row, entity)
        totals[hint] = total(summed) + np.float32(1e-30)
        scale = splat(1 / totals[hint])
        for entity in range(0, len(row), TILE):
            store(priority, entity, multiply_add(load(row, entity), scale, load(priority, entity)))
