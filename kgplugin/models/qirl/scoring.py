"""How the rules that fire add up to a score.

Rule i reaches target t with a mass m of its random walk. Three sums estimate the chance that t is right:

    S_k(t) = sum_i exp(gain_ik) * slope_ik * m^k        for k = 0, 1/2, 1

where slope_ik is the measured least-squares slope of "t is right" on m^k; for k = 0 that is the rule's precision. With
N entities,

    score(t) = sum_k w_k log(1 + N S_k) + w log(1 + N best precision) + sum_i vote_i sqrt(m / max m) + w . traits(t)

and a target that no rule reaches scores 0.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.relations import inverse
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.firing import Firings, Scratch, fire, release
from kgplugin.models.qirl.index import EdgeIndex, as_int64, span
from kgplugin.models.qirl.keys import Bodies

POWERS = 3
# A rule's columns: its gains and vote, their Adagrad moments, the sums behind each slope, the questions that it has
# met, and its share in answering them.
GAIN, VOTE, MOMENT, HITS, SQUARES, ASKED, CREDIT, RULE_COLUMNS = 0, 3, 4, 8, 11, 14, 15, 16
# A target's features, after its three sums: the best precision, 1, whether another relation joins it to the source,
# its edges of this relation, whether it has none and then how like their targets it is, and its degree.
BEST, FIRED, LINKED, POPULARITY, NEWCOMER, LIKENESS, DEGREE, FEATURES = range(3, 11)
FIRST_WEIGHTS = np.array([0.3, 0.3, 0.3, 0.3, 0, 0, 0, 0, 0, 0], np.float32)
SMOOTHING = 5.0  # wrong firings that every rule is assumed to have had
BLANK = 0.0


class RelationRules(NamedTuple):
    """All that is known of one directed relation."""

    relation: int
    bodies: Bodies
    rules: Floats  # float32 [rules, RULE_COLUMNS]
    weights: Floats  # float32 [2, FEATURES]: the weights, and their Adagrad moments
    likeness: Floats  # float32 [entities]: how much each resembles the relation's targets


class ScoreBuffers(NamedTuple):
    """One question's numbers."""

    sums: Floats  # float32 [slots, POWERS + 2]: the sums, the best precision, the votes
    features: Floats  # float32 [slots, FEATURES]
    scores: Floats  # float32 [slots]
    factors: Floats  # float32 [rules, POWERS + 1]: what multiplies each power of the mass, and the vote

    @classmethod
    def of(cls, firings: Firings) -> "ScoreBuffers":
        slots, rules = len(firings.targets), len(firings.bounds)
        shapes = (slots, POWERS + 2), (slots, FEATURES), (slots,), (rules, POWERS + 1)
        return cls(*(np.empty(shape, np.float32) for shape in shapes))


@compiled
def slope(rules: Floats, rule: int, power: int) -> float:
    fired = rules[rule, SQUARES]
    return rules[rule, HITS + power] / (rules[rule, SQUARES + power] + 1e-12) * fired / (fired + SMOOTHING)


@compiled
def score(
    index: EdgeIndex,
    head: RelationRules,
    sources: Ints,
    rows: Ints,
    out: Floats,
    scratch: Scratch,
    buffers: ScoreBuffers,
) -> None:
    """Write the scores of the targets that rules reach from sources[i] into out[rows[i]]."""
    for question in range(len(sources)):
        used = evaluate(index, head, sources[question], as_int64(-1), scratch, buffers)
        for slot in range(used):
            out[rows[question], scratch.firings.targets[slot]] = buffers.scores[slot]
        release(scratch.firings, used)


@compiled
def strengths(rules: Floats) -> Floats:
    """[rules]: each rule's precision on hidden edges, less the smoothing."""
    weights = np.empty(len(rules))
    for rule in range(len(rules)):
        weights[rule] = slope(rules, rule, as_int64(0))
    return weights


@compiled
def evaluate(
    index: EdgeIndex, head: RelationRules, source: int, hidden: int, scratch: Scratch, buffers: ScoreBuffers
) -> int:
    """Fire the rules and fill the buffers, as if the edge to `hidden` were not stored. Returns the number of slots."""
    used = fire(index, head.bodies, source, head.relation, hidden, scratch)
    slot_of, targets = scratch.firings.slot_of, scratch.firings.targets
    sums, features, scores, _ = buffers
    _add_up(head.rules, used, scratch.firings, buffers)
    one, entities = np.float32(1), np.float32(len(slot_of))
    for slot in range(used):
        for column in range(BEST + 1):
            features[slot, column] = np.log(one + entities * sums[slot, column])
        target = targets[slot]
        start, stop = span(index, inverse(head.relation), target)
        holders = stop - start - (target == hidden)
        degree = index.row_starts[target + 1] - index.row_starts[target] - (target == hidden) * (1 + (target == source))
        features[slot, FIRED], features[slot, LINKED] = 1, 0
        features[slot, POPULARITY] = np.log(np.float32(holders)) if holders > 1 else 0
        features[slot, NEWCOMER] = holders == 0
        features[slot, LIKENESS] = head.likeness[target] if holders == 0 else 0
        features[slot, DEGREE] = np.log(np.float32(1 + degree))
    for edge in range(index.row_starts[source], index.row_starts[source + 1]):
        target = index.row_targets[edge]
        if slot_of[target] >= 0 and index.row_relations[edge] != head.relation and target != source:
            features[slot_of[target], LINKED] = 1
    for slot in range(used):
        total = sums[slot, BEST + 1]
        for column in range(FEATURES):
            total += head.weights[0, column] * features[slot, column]
        scores[slot] = total
    return used


@compiled
def _add_up(rules: Floats, used: int, firings: Firings, buffers: ScoreBuffers) -> None:
    bounds, slots, masses = firings.bounds, firings.slots, firings.masses
    sums, factors = buffers.sums, buffers.factors
    for slot in range(used):
        for column in range(POWERS + 2):
            sums[slot, column] = 0
    for rule in range(len(rules)):
        if bounds[rule] == bounds[rule + 1]:
            continue
        heaviest = np.float32(0)
        entries = range(np.uint64(bounds[rule]), np.uint64(bounds[rule + 1]))
        for entry in entries:
            heaviest = max(heaviest, masses[entry])
        for power in range(POWERS):
            factors[rule, power] = slope(rules, rule, power) * np.exp(rules[rule, GAIN + power])
        factors[rule, VOTE] = 1 / np.sqrt(heaviest)
        flat, by_root, by_mass = factors[rule, 0], factors[rule, 1], factors[rule, 2]
        precision, vote = np.float32(slope(rules, rule, as_int64(0))), rules[rule, VOTE] * factors[rule, VOTE]
        for entry in entries:
            slot, mass = slots[entry], masses[entry]
            root = np.sqrt(mass)
            sums[slot, 0] += flat
            sums[slot, 1] += by_root * root
            sums[slot, 2] += by_mass * mass
            sums[slot, BEST] = max(sums[slot, BEST], precision)
            sums[slot, BEST + 1] += vote * root
