"""The duplicates among a graph's nodes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from kgplugin.duplicates import SAME_AS
from kgplugin.duplicates.blocking import NEAREST
from kgplugin.duplicates.fields import Field, Role, incidence, property_field, set_field, value_codes
from kgplugin.duplicates.matching import match, one_to_one, pair_codes, places
from kgplugin.duplicates.verdicts import refitted
from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Floats, Ints, Mask, best_first, distinct, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.memory import require_memory
from kgplugin.progress import Progress

MOST_PROPERTIES = 24
# Matched against a property's name in snake case.
_A_NAME = re.compile(r"(^|_)(\w*name|title|label)$")
_AN_ID = re.compile(r"(^|_)(id|uuid|guid|key|uri|iri)$")
_PROVENANCE = re.compile(r"(^|_)(created|updated|modified|imported|ingested|loaded|source)(_|$)")
_LONGEST_NAME = 8  # words, on average
_BYTES_A_PAIR, _BYTES_A_COMPARISON = 80, 13


class Duplicate(NamedTuple):
    source: int  # an entity
    target: int
    confidence: float
    evidence: list[str]


@dataclass(frozen=True)
class Search:
    labels: Sequence[str] | None = None  # their nodes are compared with each other; by default, those that share one
    properties: Sequence[str] | None = None
    across: str | None = None
    min_confidence: float = 0.5
    limit: int | None = None
    verdicts: Mapping[tuple[int, int], bool] = field(default_factory=dict)  # on pairs that were proposed
    excluded: Sequence[tuple[int, int]] = ()  # known to be distinct


def find_duplicates(graph: Graph, search: Search, progress: Progress | None = None) -> list[Duplicate]:
    """Most confident first, without the pairs that are judged, or joined by a path of SAME_AS."""
    progress = progress or Progress()
    linked = _Links(graph)
    groups = [group for group in _groups(graph, search) if len(group) > 1]
    found: list[Duplicate] = []
    for number, members in enumerate(groups):
        progress.report(number / len(groups), "finding candidates")
        found += _within(graph, members, linked, search, progress)
    return sorted(found, key=lambda pair: -pair.confidence)[: search.limit]


def in_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()


class _Links:
    def __init__(self, graph: Graph) -> None:
        same = graph.positive & (graph.type == (graph.types.index(SAME_AS) if SAME_AS in graph.types else -1))
        self.same = np.stack([graph.head[same], graph.tail[same]])
        self.cluster = connected_components(
            _square(graph.head[same], graph.tail[same], graph.num_entities), directed=False
        )[1]
        other = graph.positive & ~same & (graph.head != graph.tail)
        ends = np.r_[graph.head[other], graph.tail[other]], np.r_[graph.tail[other], graph.head[other]]
        self.joined = _square(*ends, graph.num_entities)
        self.neighbours = incidence(ends[0], self.cluster[ends[1]], graph.num_entities)


def _square(rows: Ints, columns: Ints, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size, size))


def _groups(graph: Graph, search: Search) -> list[Ints]:
    """The sets of nodes that are compared with each other. Each gets a model of its own."""
    if search.labels:
        return [distinct(np.concatenate([graph.labels.get(label, np.empty(0, int)) for label in search.labels]))]
    if search.across or not graph.labels:
        return [np.arange(graph.num_entities)]
    bearers = _labels(graph)
    kinds = connected_components(bearers.T @ bearers, directed=False)[1]
    kind = np.full(graph.num_entities, -1)
    for label, members in enumerate(graph.labels.values()):
        kind[members] = kinds[label]
    order = np.argsort(kind, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(kind[order])) + 1)


def _labels(graph: Graph) -> sparse.csr_array:
    members = list(graph.labels.values())
    labels = np.repeat(np.arange(len(members)), list(map(len, members)))
    return incidence(np.concatenate(members), labels, graph.num_entities)


def _within(graph: Graph, members: Ints, linked: _Links, search: Search, progress: Progress) -> list[Duplicate]:
    count, place = len(members), np.full(graph.num_entities, -1)
    place[members] = np.arange(count)

    def among(pairs: Ints | Sequence[tuple[int, int]]) -> tuple[Ints, Ints]:
        """Those of two different members as [2, pairs], and their positions."""
        ends = place[np.array(pairs, np.int64).reshape(-1, 2).T]
        rows = np.flatnonzero((ends.min(0) >= 0) & (ends[0] != ends[1]))
        return ends[:, rows], rows

    properties = graph.properties.moved(place)
    sources = _sources(properties.find(search.across), count, search) if search.across else np.full(count, -1)
    fields = _property_fields([column for column in properties if column.name != search.across], count, search)
    if not fields:
        return []
    if graph.labels and not (search.labels or search.across):
        labels = _labels(graph)[members]
        if (labels := labels[:, labels.sum(0) < count]).nnz:
            fields.append(set_field("labels", Role.ATTRIBUTE, labels))
    if (neighbours := linked.neighbours[members]).nnz:
        fields.append(set_field("neighbours", Role.NEIGHBOURS, neighbours))
    pairs = count * (NEAREST + 2 * sum(field.spelling is not None for field in fields))
    require_memory(pairs * (_BYTES_A_PAIR + _BYTES_A_COMPARISON * (len(fields) + 4)), f"comparing {count:,} nodes")

    joined, (judged, positions), (same, _) = (
        linked.joined[members][:, members],
        among([*search.verdicts]),
        among(linked.same.T),
    )
    found = match(fields, sources, joined if joined.nnz else None, np.c_[judged, same], progress)
    first, second = found.first, found.second
    codes, true = pair_codes(first, second, count), np.array([*search.verdicts.values()], bool)[positions]
    rows = find_sorted(codes, pair_codes(judged[0], judged[1], count))
    logits = refitted(found.logits, found.patterns.levels, rows, true)
    known = linked.cluster[members[first]] == linked.cluster[members[second]]
    known[rows[true]] = True
    closed = np.c_[judged, among(search.excluded)[0]]
    settled = known | np.isin(codes, pair_codes(closed[0], closed[1], count))
    if search.across:
        confidence = _exclusive(np.where(settled, -np.inf, logits), *places(first, second, sources), known, search)
    else:
        confidence = np.where(settled, 0, expit(logits))
    rows = best_first(
        confidence, np.flatnonzero((confidence >= search.min_confidence) & (confidence > 0)), search.limit
    )
    columns = members[first[rows]].tolist(), members[second[rows]].tolist(), confidence[rows].tolist()
    return list(map(Duplicate, *columns, found.evidence(rows)))


def _exclusive(logits: Floats, left: Ints, right: Ints, known: Mask, search: Search) -> Floats:
    """Zero for all but the likeliest pair in each place, and for places that known duplicates fill."""
    taken = np.zeros(2 * len(left), bool)
    taken[left[known]] = taken[right[known]] = True
    logits = np.where(taken[left] | taken[right], -np.inf, logits)
    likely, confidence = np.where(logits > -np.inf, one_to_one(logits, left, right), 0), np.zeros(len(left))
    for row in best_first(likely, np.flatnonzero((likely >= search.min_confidence) & (likely > 0))).tolist():
        if not (taken[left[row]] or taken[right[row]]):
            taken[left[row]] = taken[right[row]] = True
            confidence[row] = likely[row]
    return confidence


def _sources(column: Column | None, count: int, search: Search) -> Ints:
    if column is None:
        raise unknown("property of those nodes", search.across or "", ())
    if len(column.holders) < len(column) or column.kind == Kind.VECTOR:
        raise InputError(f"'across' needs a property with one value a node, and '{column.name}' holds lists.")
    sources = np.full(count, -1)
    sources[column.entities] = value_codes(column)
    return sources


def _property_fields(columns: Sequence[Column], count: int, search: Search) -> list[Field]:
    columns = [column for column in columns if column.kind != Kind.VECTOR and len(column.holders) > 1]
    if search.properties is None:
        columns = list(_telling(columns))
    else:
        columns = [column for column in columns if column.name in search.properties]
    names = _names(columns)
    columns = sorted(columns, key=lambda column: (column not in names, -len(column.holders)))[:MOST_PROPERTIES]
    return [property_field(column, Role.NAME if column in names else Role.ATTRIBUTE, count) for column in columns]


def _telling(columns: Sequence[Column]) -> Iterator[Column]:
    """Duplicates have identifiers and provenance of their own. An identifier serves where there is no name."""
    identifiers = [c for c in columns if _AN_ID.search(in_snake_case(c.name)) and _distinct_values(c) == len(c)]
    rest = [c for c in columns if c not in identifiers and not _PROVENANCE.search(in_snake_case(c.name))]
    yield from rest
    if not _names(rest):
        yield from (column for column in identifiers if column.kind == Kind.TEXT)


def _names(columns: Sequence[Column]) -> list[Column]:
    """The texts that are called a name or title, or else the short text that tells most nodes apart."""
    texts = [column for column in columns if column.kind == Kind.TEXT]
    if called := [column for column in texts if _A_NAME.search(in_snake_case(column.name))]:
        return called
    short = [c for c in texts if pc.mean(pc.count_substring(c.values, " ")).as_py() < _LONGEST_NAME]
    return sorted((c for c in short if 2 * _distinct_values(c) > len(c)), key=_distinct_values)[-1:]


def _distinct_values(column: Column) -> int:
    return int(value_codes(column).max()) + 1
