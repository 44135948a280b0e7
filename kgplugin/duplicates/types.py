"""The relationship types that mean the same: duplicates whose neighbours are the pairs of nodes that they join."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from kgplugin.duplicates.fields import Role, incidence, property_field, set_field
from kgplugin.duplicates.matching import match, pair_codes
from kgplugin.duplicates.nodes import in_snake_case
from kgplugin.graph.arrays import best_first
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.progress import Progress


class Synonyms(NamedTuple):
    source: str
    target: str
    confidence: float
    inverse: bool  # the two point opposite ways
    evidence: list[str]


def find_synonyms(graph: Graph, min_confidence: float, limit: int | None, progress: Progress) -> list[Synonyms]:
    if (count := len(graph.types)) < 2:
        return []
    head, type_, tail = (column[graph.positive] for column in (graph.head, graph.type, graph.tail))
    pairs = np.unique(pair_codes(head, tail, graph.num_entities), return_inverse=True)[1]
    names = Column("name", Kind.TEXT, np.arange(count), pa.array(map(in_snake_case, graph.types), pa.large_string()))
    fields = [
        property_field(names, Role.SYNONYM, count),
        set_field("pairs of nodes", Role.NEIGHBOURS, incidence(type_, pairs, count)),
    ]
    found = match(fields, np.full(count, -1), None, np.empty((2, 0), np.int64), progress)
    confidence = expit(found.logits)
    rows = best_first(confidence, np.flatnonzero(confidence >= min_confidence), limit)
    first, second = found.first[rows], found.second[rows]
    forward, backward = (incidence(type_, 2 * pairs + way, count) for way in (head < tail, head > tail))
    forward.resize(count, width := 2 * len(pairs))
    backward.resize(count, width)
    along, against = ((forward[first] * other[second]).sum(1) for other in (forward, backward))
    return [
        Synonyms(graph.types[a], graph.types[b], float(chance), bool(inverse), evidence)
        for a, b, chance, inverse, evidence in zip(
            first, second, confidence[rows], against > along, found.evidence(rows), strict=True
        )
    ]
