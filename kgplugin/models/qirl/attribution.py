"""Splits a target's score among the stored paths that fired the rules.

Each sum's term of the score goes to the rules by their parts in that sum, and a rule's part goes to its paths by their
mass in its random walk.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.firing import Paths, Scratch, release, walk
from kgplugin.models.qirl.index import EdgeIndex, as_int64, has_edge
from kgplugin.models.qirl.scoring import (
    BEST,
    FEATURES,
    POPULARITY,
    POWERS,
    VOTE,
    RelationRules,
    ScoreBuffers,
    evaluate,
    slope,
)

MOST_PATHS = 10  # for each link
_FAINT = 1e-6  # every rule that fires has this much, so that a score below zero is split too


class Attribution(NamedTuple):
    """For some links of one relation. A link's paths are in no order, and an unused place has the share 0."""

    scores: Floats  # float32 [links, 3]: the score, its part that the paths carry, and the row's best unstored score
    rules: Ints  # int64 [links, MOST_PATHS]
    shares: Floats  # float64 [links, MOST_PATHS], of the part that the paths carry
    nodes: Ints  # int32 [links, MOST_PATHS, max_length + 1]

    @classmethod
    def room_for(cls, links: int, head: RelationRules) -> "Attribution":
        places = links, MOST_PATHS
        nodes = np.zeros((*places, head.bodies.steps.shape[1] + 1), np.int32)
        return cls(np.zeros((links, 3), np.float32), np.zeros(places, np.int64), np.zeros(places), nodes)


@compiled
def attribute(
    index: EdgeIndex,
    head: RelationRules,
    sources: Ints,
    targets: Ints,
    scratch: Scratch,
    buffers: ScoreBuffers,
    out: Attribution,
) -> None:
    """Equal sources are adjacent, so that the rules fire once for each."""
    firings, used, best, usual = scratch.firings, as_int64(0), 0.0, 0.0
    parts = np.empty(len(head.rules))
    for link in range(len(sources)):
        source, target = sources[link], targets[link]
        if not link or source != sources[link - 1]:
            release(firings, used)
            used = evaluate(index, head, source, as_int64(-1), scratch, buffers)
            best = usual = 0.0
            for slot in range(used):
                usual += _prior(head, buffers, slot) / used
                if buffers.scores[slot] > best and not has_edge(index, source, head.relation, firings.targets[slot]):
                    best = buffers.scores[slot]
        slot = as_int64(firings.slot_of[target])
        if slot < 0:
            continue
        out.scores[link, 0], out.scores[link, 2] = buffers.scores[slot], best
        out.scores[link, 1] = buffers.scores[slot] - max(_prior(head, buffers, slot) - usual, 0.0)
        _split_among_rules(head, scratch, buffers, slot, parts)
        while parts.max() > out.shares[link].min():  # no path has more than its rule
            rule = as_int64(parts.argmax())
            length = head.bodies.lengths[rule]
            walk(index, head.bodies.steps[rule], length, source, scratch.paths)
            _keep_strongest(scratch.paths, length, target, rule, parts[rule], out, link)
            parts[rule] = 0
    release(firings, used)


@compiled
def _prior(head: RelationRules, buffers: ScoreBuffers, slot: int) -> float:
    """What the target's own traits add, whichever path leads to it."""
    total = 0.0
    for column in range(POPULARITY, FEATURES):
        total += head.weights[0, column] * buffers.features[slot, column]
    return total


@compiled
def _split_among_rules(head: RelationRules, scratch: Scratch, buffers: ScoreBuffers, slot: int, parts: Floats) -> None:
    bounds, slots, masses = scratch.firings.bounds, scratch.firings.slots, scratch.firings.masses
    sums, features, _, factors = buffers
    for rule in range(len(parts)):
        parts[rule] = 0
        for entry in range(np.uint64(bounds[rule]), np.uint64(bounds[rule + 1])):
            if slots[entry] != slot:
                continue
            part = head.rules[rule, VOTE] * factors[rule, VOTE] * np.sqrt(masses[entry]) + 0.0
            for power in range(POWERS):
                own = factors[rule, power] * masses[entry] ** (power / 2) / (sums[slot, power] + 1e-30)
                part += head.weights[0, power] * features[slot, power] * own
            if np.float32(slope(head.rules, rule, as_int64(0))) == sums[slot, BEST]:
                part += head.weights[0, BEST] * features[slot, BEST]
            parts[rule] = max(part, _FAINT)
            break
    parts /= parts.sum()


@compiled
def _keep_strongest(
    paths: Paths, length: int, target: int, rule: int, part: float, out: Attribution, link: int
) -> None:
    total = 0.0
    for path in range(paths.counts[length]):
        if paths.nodes[length, path] == target:
            total += paths.masses[length, path]
    for path in range(paths.counts[length]):
        if paths.nodes[length, path] != target:
            continue
        share, place = part * paths.masses[length, path] / total, out.shares[link].argmin()
        if share > out.shares[link, place]:
            out.rules[link, place], out.shares[link, place], ancestor = rule, share, path
            for depth in range(length, -1, -1):
                out.nodes[link, place, depth], ancestor = paths.nodes[depth, ancestor], paths.parents[depth, ancestor]
