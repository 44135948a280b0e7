"""Which targets each rule reaches from one source, and with how much of a random walk's mass.

A step that would open more paths than its width keeps the heavy ones and an even sample of the rest, so a hub costs no
more than any other node. Paths never visit a node twice.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.index import EdgeIndex, among, as_int64, span
from kgplugin.models.qirl.keys import Bodies

WIDTH = 512  # of a rule's last step
_INNER_WIDTH = 128
_SLACK = 4  # the sample's rounding can add a path
_FRACTION = 16  # bits, of a position among the edges
_SCRAMBLE = 2654435761  # so that samples start at different edges, yet the same question gets the same answer


class Paths(NamedTuple):
    """Row d holds the paths of d steps."""

    nodes: Ints  # int32 [max_length + 1, width]
    parents: Ints  # int32 [max_length + 1, width], into the row before
    masses: Floats  # float32 [max_length + 1, width]
    counts: Ints  # int64 [max_length + 1]
    trail: Ints  # int32 [max_length + 1]: the nodes of the path that is being extended


class Firings(NamedTuple):
    """Each target that some rule reaches has a slot. Rule i's entries are bounds[i]:bounds[i + 1]."""

    slot_of: Ints  # int32 [entities], -1 for the others
    targets: Ints  # int32 [slots]
    latest: Ints  # int32 [slots]: its last entry
    bounds: Ints  # int32 [rules + 1]
    slots: Ints  # uint32 [entries]
    masses: Floats  # float32 [entries]


class Scratch(NamedTuple):
    """One thread's memory for a run of questions about one relation."""

    paths: Paths
    firings: Firings

    @classmethod
    def of(cls, entities: int, bodies: Bodies) -> "Scratch":
        rules, depth = len(bodies.steps), bodies.steps.shape[1] + 1
        width = WIDTH + _SLACK
        entries = rules * min(width, entities)
        slots = min(entries, entities)
        paths = Paths(
            np.empty((depth, width), np.int32),
            np.empty((depth, width), np.int32),
            np.empty((depth, width), np.float32),
            np.empty(depth, np.int64),
            np.empty(depth, np.int32),
        )
        firings = Firings(
            np.full(entities, -1, np.int32),
            np.empty(slots, np.int32),
            np.empty(slots, np.int32),
            np.empty(rules + 1, np.int32),
            np.empty(entries, np.uint32),
            np.empty(entries, np.float32),
        )
        return cls(paths, firings)


@compiled
def fire(index: EdgeIndex, bodies: Bodies, source: int, relation: int, hidden: int, scratch: Scratch) -> int:
    """Fill the firings and return the number of slots. The edge source -relation-> hidden is not walked."""
    paths, (slot_of, targets, latest, bounds, slots, masses) = scratch
    nodes, path_masses, counts = paths.nodes, paths.masses, paths.counts
    steps, lengths, shared = bodies
    nodes[0, 0], path_masses[0, 0], counts[0] = source, 1.0, 1
    used = entries = depth = as_int64(0)
    for rule in range(len(lengths)):
        bounds[rule] = first = entries
        length = lengths[rule]
        depth = min(depth, shared[rule])
        while depth < length and counts[depth]:
            step = steps[rule, depth]
            width = WIDTH if depth == length - 1 else _INNER_WIDTH
            barred = hidden if depth == 0 and step == relation else -1
            counts[depth + 1] = _extend(index, paths, depth, step, barred, width)
            depth += 1
        if depth < length:
            continue
        for path in range(counts[depth]):
            target = np.uint64(nodes[depth, path])
            slot = as_int64(slot_of[target])
            if slot < 0:
                slot_of[target] = slot = used
                targets[slot], latest[slot] = target, -1
                used += 1
            if latest[slot] < first:
                latest[slot], slots[entries], masses[entries] = entries, slot, path_masses[depth, path]
                entries += 1
            else:
                masses[latest[slot]] += path_masses[depth, path]
        if counts[depth] > _INNER_WIDTH:  # too wide for a longer rule to start from
            depth -= 1
    bounds[len(lengths)] = entries
    return used


@compiled
def walk(index: EdgeIndex, steps: Ints, length: int, source: int, paths: Paths) -> None:
    """Fill `paths` with those that one rule's firing counts. They end in row `length`."""
    paths.nodes[0, 0], paths.masses[0, 0], paths.counts[0] = source, 1.0, 1
    for depth in range(length):
        width = WIDTH if depth == length - 1 else _INNER_WIDTH
        paths.counts[depth + 1] = _extend(index, paths, depth, steps[depth], as_int64(-1), width)


@compiled
def release(firings: Firings, used: int) -> None:
    """Make the firings ready for the next source."""
    for slot in range(used):
        firings.slot_of[firings.targets[slot]] = -1


@compiled
def _extend(index: EdgeIndex, paths: Paths, depth: int, relation: int, barred: int, width: int) -> int:
    nodes, parents, masses, counts, trail = paths
    edges, alive = 0, 0.0
    for path in range(counts[depth]):
        start, stop = span(index, relation, nodes[depth, path])
        edges += stop - start
        alive += masses[depth, path] * (stop > start)
    if not edges:
        return 0
    lightest = alive / width if edges > width else 0.0
    count, owed = 0, 0.5
    for path in range(counts[depth]):
        start, stop = span(index, relation, nodes[depth, path])
        taken = stop - start
        if not taken:
            continue
        mass = masses[depth, path] / max(taken - (barred >= 0), 1)
        position, stride = start << _FRACTION, 1 << _FRACTION
        if mass < lightest:
            owed += masses[depth, path] / lightest
            taken, mass = min(int(owed), taken), lightest
            owed -= int(owed)
            if not taken:
                continue
            stride = ((stop - start) << _FRACTION) // taken
            position += (nodes[0, 0] + path) * _SCRAMBLE % stride
        ancestor, suspects = path, 1 << (barred & 63)  # a bit for each node to avoid, so that few need comparing
        for level in range(depth, -1, -1):
            trail[level], ancestor = nodes[level, ancestor], parents[level, ancestor]
            suspects |= 1 << (trail[level] & 63)
        for number in range(taken):
            target = index.targets[np.uint64((position + number * stride) >> _FRACTION)]
            if not (suspects >> (target & 63) & 1 and (target == barred or among(trail, depth + 1, target))):
                at = np.uint64(depth + 1), np.uint64(count)
                nodes[at], parents[at], masses[at] = target, path, mass
                count += 1
    return count
