"""How far two records agree in a field, and how many other records agree as well."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from kgplugin.duplicates.fields import Field, Role
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.kernels.threads import compiled


class Level(IntEnum):
    MISSING = 0
    DIFFERENT = 1
    OVERLAPPING = 2
    SIMILAR = 3
    CONTAINED = 4
    CLOSE = 5
    EQUAL = 6


class Comparison(NamedTuple):
    level: Ints  # int8 [pairs]
    rivals: Ints  # int32 [pairs]: the records that share what the two agree on, less one
    shared: Ints  # int32 [pairs]: tokens


def compare(field: Field, first: Ints, second: Ints) -> Comparison:
    tokens, spelling = field.tokens, field.spelling
    stems = spelling.stems if spelling else np.empty(0, np.int64)
    weight, shared, rarest, rarest_unshared, contained = _overlap(
        tokens.indptr, tokens.indices, field.weights, field.frequency, stems, first, second
    )
    cosine = weight / np.sqrt(np.maximum(field.totals[first] * field.totals[second], 1e-18))
    level, rivals = np.full(len(first), Level.DIFFERENT, np.int8), rarest - 1
    if spelling:
        texts = spelling.texts[first], spelling.texts[second]
        alike = process.cpdist(*texts, scorer=Indel.normalized_similarity, score_cutoff=0.8)
        # "Part 1" is no misspelling of "Part 2", and "Alien" is not short for "Alien 3".
        renumbered = spelling.numbers[first] != spelling.numbers[second]
        alike[renumbered], contained[renumbered] = 0, False
        one_letter = (1 - alike) * (spelling.lengths[first] + spelling.lengths[second]) < 2.5
        close = (alike >= 0.95) | (one_letter & (alike >= 0.85)) | (cosine > 0.999)
        level[shared > 0] = Level.OVERLAPPING
        level[(cosine >= 0.5) | (alike >= 0.8)] = Level.SIMILAR
        level[contained] = Level.CONTAINED
        level[close] = Level.CLOSE
        # A misspelling is a rare word. Where both spellings are common, they are two words.
        by_spelling = np.maximum(field.holders[first] + field.holders[second] - 1, rarest_unshared)
        rivals = np.where(close | (shared == 0), by_spelling, rivals)
    else:
        for lowest, name in (0.1, Level.OVERLAPPING), (0.3, Level.SIMILAR), (0.6, Level.CLOSE):
            level[cosine >= lowest] = name
    equal = field.values[first] == field.values[second]
    level[equal] = Level.EQUAL
    if field.role != Role.NEIGHBOURS:
        rivals[equal] = field.holders[first[equal]] - 1
    level[(field.values[first] < 0) | (field.values[second] < 0)] = Level.MISSING
    return Comparison(level, np.maximum(rivals, 1).astype(np.int32), shared)


@compiled
def _overlap(
    starts: Ints, tokens: Ints, weights: Floats, frequency: Ints, stems: Ints, first: Ints, second: Ints
) -> tuple[Floats, Ints, Ints, Ints, Mask]:
    """Of each pair: the weight and number of shared tokens, the frequency of the rarest of those and of the others,
    and whether one record's words are all the other's, or abbreviations.
    """
    weight, contained = np.zeros(len(first)), np.zeros(len(first), np.bool_)
    shared, rarest, unshared = np.zeros((3, len(first)), np.int32)
    longest = np.diff(starts).max()
    own_a, own_b = np.empty(longest, np.int64), np.empty(longest, np.int64)
    for pair in range(len(first)):
        a, a_stop, b, b_stop = (
            starts[first[pair]],
            starts[first[pair] + 1],
            starts[second[pair]],
            starts[second[pair] + 1],
        )
        size_a = size_b = 0
        while a < a_stop or b < b_stop:
            if a < a_stop and b < b_stop and tokens[a] == tokens[b]:
                token, a, b = tokens[a], a + 1, b + 1
                weight[pair] += weights[token]
                rarest[pair] = min(rarest[pair], frequency[token]) if shared[pair] else frequency[token]
                shared[pair] += 1
                continue
            if b == b_stop or (a < a_stop and tokens[a] < tokens[b]):
                token = own_a[size_a] = tokens[a]
                a, size_a = a + 1, size_a + 1
            else:
                token = own_b[size_b] = tokens[b]
                b, size_b = b + 1, size_b + 1
            unshared[pair] = min(unshared[pair], frequency[token]) if unshared[pair] else frequency[token]
        if len(stems) and shared[pair]:
            a = b = abbreviated = 0
            while a < size_a and b < size_b:
                if max(own_a[a], own_b[b]) < stems[min(own_a[a], own_b[b])]:
                    a, b, abbreviated = a + 1, b + 1, abbreviated + 1
                elif own_a[a] < own_b[b]:
                    a += 1
                else:
                    b += 1
            contained[pair] = abbreviated == min(size_a, size_b)
    return weight, shared, rarest, unshared, contained
