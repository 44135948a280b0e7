"""How the weights are learned: each stored edge is hidden in turn, and must win a softmax over the unstored targets.

Relations share no weight, so threads can learn different ones at once.
"""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.firing import Firings, Scratch, release
from kgplugin.models.qirl.index import EdgeIndex, as_int64, span
from kgplugin.models.qirl.scoring import (
    ASKED,
    BLANK,
    CREDIT,
    FEATURES,
    HITS,
    MOMENT,
    POWERS,
    SQUARES,
    VOTE,
    RelationRules,
    ScoreBuffers,
    evaluate,
)

# Adagrad's rates: for the gains and the vote, and for each feature.
_RULE_RATES = 0.2, 0.2, 0.2, 0.05
_FEATURE_RATES = 0.05, 0.05, 0.05, 0.05, 0.3, 0.5, 0.1, 0.3, 0.1, 0.1
_FIRST_MOMENT = 0.3  # keeps Adagrad from taking a full step on a tiny first gradient
_COMPETES = VOTE + 1


@compiled
def learn(
    index: EdgeIndex, head: RelationRules, edges: Ints, size: int, scratch: Scratch, buffers: ScoreBuffers
) -> float:
    """One step for each of the edges, which are among the relation's `size`. Returns their summed loss."""
    firings, scores = scratch.firings, buffers.scores
    entities, loss = len(firings.slot_of), 0.0
    # For each slot: the loss's gradient by each sum and by the votes, and whether the target competes.
    errors = np.empty((len(scores), _COMPETES + 1), np.float32)
    for edge in edges:
        source, target = as_int64(index.sources[edge]), as_int64(index.targets[edge])
        used = evaluate(index, head, source, target, scratch, buffers)
        answer = firings.slot_of[target]
        start, stop = span(index, head.relation, source)
        for stored in range(start, stop):
            slot = firings.slot_of[index.targets[stored]]
            if slot >= 0 and slot != answer:
                scores[slot] = -np.inf
        highest = np.float32(BLANK)
        for slot in range(used):
            highest = max(highest, scores[slot])
        loss += float(highest - (scores[answer] if answer >= 0 else BLANK))
        total = max(entities - used, 1) * np.exp(BLANK - highest)
        for slot in range(used):
            errors[slot, _COMPETES] = scores[slot] > -np.inf
            scores[slot] = errors[slot, _COMPETES] * np.exp(max(scores[slot] - highest, np.float32(-40)))
            total += scores[slot]
        loss += np.log(total)
        for slot in range(used):
            errors[slot, VOTE] = error = np.float32(scores[slot] / total - (slot == answer))
            for power in range(POWERS):
                summed = np.float32(1 / entities) + buffers.sums[slot, power]
                errors[slot, power] = error * head.weights[0, power] / summed
        _update_relation(head.weights, used, errors, buffers.features)
        _update_rules(head.rules, answer, size, errors, firings, buffers)
        release(firings, used)
    return loss


@compiled
def _update_relation(weights: Floats, used: int, errors: Floats, features: Floats) -> None:
    gradient = np.zeros(FEATURES, np.float32)
    for slot in range(used):
        for column in range(FEATURES):
            gradient[column] += errors[slot, VOTE] * features[slot, column]
    for column in range(FEATURES):
        weights[1, column] += gradient[column] ** 2
        weights[0, column] -= _FEATURE_RATES[column] * gradient[column] / np.sqrt(_FIRST_MOMENT + weights[1, column])


@compiled
def _update_rules(
    rules: Floats, answer: int, size: int, errors: Floats, firings: Firings, buffers: ScoreBuffers
) -> None:
    """Step each rule's weights. Its slopes are measured until it has met each of the relation's `size` edges once."""
    bounds, slots, masses, factors = firings.bounds, firings.slots, firings.masses, buffers.factors
    for rule in range(len(rules)):
        rules[rule, ASKED] += 1
        if bounds[rule] == bounds[rule + 1]:
            continue
        flat = by_root = by_mass = by_vote = fired = total = squares = right = np.float32(0)
        for entry in range(np.uint64(bounds[rule]), np.uint64(bounds[rule + 1])):
            slot, mass = slots[entry], masses[entry]
            root, competes = np.sqrt(mass), errors[slot, _COMPETES]
            flat += errors[slot, 0]
            by_root += errors[slot, 1] * root
            by_mass += errors[slot, 2] * mass
            by_vote += errors[slot, VOTE] * root
            fired += competes
            total += competes * mass
            squares += competes * mass * mass
            if slot == answer:
                right = mass
        for column, summed in enumerate((flat, by_root, by_mass, by_vote)):
            gradient = summed * factors[rule, column]
            rules[rule, MOMENT + column] += gradient**2
            moment = _FIRST_MOMENT + rules[rule, MOMENT + column]
            rules[rule, column] -= _RULE_RATES[column] * gradient / np.sqrt(moment)
        hits, spreads = (np.float32(right > 0), np.sqrt(right), right), (fired, total, squares)
        for power in range(POWERS):
            if right > 0:
                rules[rule, CREDIT] += factors[rule, power] * hits[power] / (buffers.sums[answer, power] + 1e-9)
            if rules[rule, ASKED] <= size:
                rules[rule, HITS + power] += hits[power]
                rules[rule, SQUARES + power] += spreads[power]
