"""Properties that only say again what a link says, and so give a held-out link away.

One kind names the linked node, as a foreign key does. The other has a code for it, as a list of genres has.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kgplugin.graph.arrays import Floats, Ints, Mask, distinct, expand_ranges
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.graph.relations import type_of
from kgplugin.graph.statistics.roles import roles_of

_MOST_ROWS, _FEWEST_OF_A_RELATION, _LONGEST_ROW = 20_000, 60, 100
_FEWEST_SOURCES, _FEWEST_OF_A_CODE, _MOST_NAMESAKES = 8, 3, 2
# Of a property's values, and of the links. A value may stand for a link that the graph lacks.
_MOST, _HALF, _NEARLY_ALL = 0.7, 0.5, 0.95
_LEAST_SHARE = 0.05  # of the nodes that have the property
_SEPARATORS, _LONGEST_LIST = r"\s*[,;|]\s*", 60  # characters on average, of a text that is also split into words


@dataclass(frozen=True, eq=False)
class _Sample:
    """Rows, each a source and a directed relation. An item is a relation and a target."""

    sources: Ints
    relations: Ints
    edges: sparse.csr_array  # [rows, items]
    item_relations: Ints
    targets: Ints  # [items]
    within_a_kind: Mask  # [relations]: its ends mostly have the same labels


def restating_properties(graph: Graph) -> dict[str, str]:
    """For each such property, a relationship type that it restates."""
    columns = [column for column in graph.properties if column.kind in (Kind.TEXT, Kind.NUMBER)]
    if not columns or not len(graph.adjacency):
        return {}
    sample = _sample(graph)
    keyed = np.flatnonzero(graph.keys.is_valid())
    keys = Column("", Kind.TEXT, keyed, graph.keys.take(keyed))
    names = [(column.name, *_texts(column, sample.targets)) for column in (keys, *columns)]
    found: dict[str, str] = {}
    for column in columns:
        for rows, texts in _spellings(*_texts(column, sample.sources)):
            coded = texts.dictionary_encode()
            size = len(coded.dictionary)
            # A value is counted apart in each relation.
            codes, values = np.unique(sample.relations[rows] * size + coded.indices.to_numpy(), return_inverse=True)
            held = _incidence(rows, values, (len(sample.sources), len(codes)))
            naming = _naming(sample, column.name, names, coded.dictionary, codes)
            for stands_for in naming, _coding(sample, held):
                restated = _restated(sample, held, stands_for, graph.num_relations)
                if relations := [relation for relation in restated.tolist() if _is_typical(graph, column, relation)]:
                    found.setdefault(column.name, graph.types[type_of(relations[0])])
    return found


def _is_typical(graph: Graph, column: Column, relation: int) -> bool:
    """A name that every node has does not merely restate what a few of them are linked to."""
    return bool((roles_of(graph.adjacency).counts(relation)[column.holders] > 0).mean() >= _LEAST_SHARE)


def _restated(sample: _Sample, held: sparse.csr_array, stands_for: sparse.csr_array, num_relations: int) -> Ints:
    """The relations that it restates, if each value stands for those items, [values, items]."""

    def by_relation(matrix: sparse.csr_array) -> Floats:
        return np.bincount(sample.relations, (matrix > 0).sum(1) * has_values, num_relations)

    has_values = np.diff(held.indptr) > 0
    given_away = (held @ stands_for).multiply(sample.edges)
    precision = by_relation((sample.edges @ stands_for.T).multiply(held)) / np.maximum(by_relation(held), 1)
    recall = by_relation(given_away) / np.maximum(by_relation(sample.edges), 1)
    sources = np.bincount(sample.relations, np.diff(given_away.indptr) > 0, num_relations)
    targets = np.bincount(sample.item_relations[distinct(given_away.indices)], minlength=num_relations)
    mostly = (precision >= _MOST) | ((precision >= _HALF) & (recall >= _NEARLY_ALL))
    return np.flatnonzero(mostly & (sources >= _FEWEST_SOURCES) & (targets > 1))


def _naming(
    sample: _Sample, name: str, names: list[tuple[str, Ints, pa.Array]], dictionary: pa.Array, codes: Ints
) -> sparse.csr_array:
    """[values, items]: the value is the target's key, or a property of it that few others of the relation share."""
    pairs = []
    for other, items, texts in names:
        places = pc.index_in(texts, value_set=dictionary).fill_null(-1).to_numpy()
        # Two nodes of one kind that agree in a property, as duplicates do, are evidence.
        kept = (places >= 0) & ~(sample.within_a_kind[sample.item_relations[items]] & (other == name))
        wanted = sample.item_relations[items[kept]] * len(dictionary) + places[kept]
        known = np.isin(wanted, codes)
        pairs.append(np.stack([np.searchsorted(codes, wanted[known]), items[kept][known]]))
    values, bearers = np.concatenate(pairs, 1)
    named = _incidence(values, bearers, (len(codes), len(sample.targets)))
    return sparse.diags_array((np.diff(named.indptr) <= _MOST_NAMESAKES).astype(np.float32)) @ named


def _coding(sample: _Sample, held: sparse.csr_array) -> sparse.csr_array:
    """[values, items]: nearly all of the target's sources have the value, and most that have it are among them."""
    together = (held.T @ sample.edges).tocoo()
    of_values, of_items = held.sum(0), (np.diff(held.indptr) > 0) @ sample.edges
    counts, (values, items) = together.data, together.coords
    bound = (
        (counts >= _FEWEST_OF_A_CODE)
        & (counts >= _MOST * of_values[values])
        & (counts >= _NEARLY_ALL * of_items[items])
    )
    # A value that nearly every source has tells no targets apart.
    sources = np.bincount(sample.relations, np.diff(held.indptr) > 0)
    bound &= of_values[values] < _NEARLY_ALL * sources[sample.item_relations[items]]
    return _incidence(values[bound], items[bound], together.shape)


def _sample(graph: Graph) -> _Sample:
    adjacency, random, size = graph.adjacency, np.random.default_rng(0), graph.num_entities
    starts = np.flatnonzero(np.diff(adjacency.codes // size, prepend=-1))
    stops = np.append(starts[1:], len(adjacency))
    short = random.permutation(np.flatnonzero(stops - starts <= _LONGEST_ROW))
    short = short[np.argsort(adjacency.relation[starts[short]], kind="stable")]
    ordered = adjacency.relation[starts[short]]
    most = max(_MOST_ROWS // adjacency.num_relations, _FEWEST_OF_A_RELATION)
    chosen = short[np.arange(len(short)) - np.searchsorted(ordered, ordered) < most]
    rows, edges = expand_ranges(starts[chosen], stops[chosen])
    relations = adjacency.relation[edges].astype(np.int64)
    codes, items = np.unique(relations * size + adjacency.target[edges], return_inverse=True)
    kinds = np.zeros(size)
    for bearers in graph.labels.values():
        kinds[bearers] += random.random()
    alike = np.where(kinds[adjacency.source[edges]] == kinds[adjacency.target[edges]], 1, -1)
    return _Sample(
        adjacency.source[starts[chosen]],
        adjacency.relation[starts[chosen]].astype(np.int64),
        _incidence(rows, items, (len(chosen), len(codes))),
        *np.divmod(codes, size),
        np.bincount(relations, alike, adjacency.num_relations) > 0,
    )


def _texts(column: Column, entities: Ints) -> tuple[Ints, pa.Array]:
    """The entities' values, as (position in `entities`, text in lower case)."""
    owners, at = expand_ranges(*(np.searchsorted(column.entities, entities, side) for side in ("left", "right")))
    values = column.values.take(at) if column.kind == Kind.TEXT else pa.array(column.values[at])
    return owners, pc.utf8_lower(values.cast(pa.large_string()))


def _spellings(owners: Ints, texts: pa.Array) -> Iterator[tuple[Ints, pa.Array]]:
    """The values whole, and as lists that were written as text."""
    if not len(texts):
        return
    yield owners, texts
    is_short = pc.mean(pc.utf8_length(texts)).as_py() <= _LONGEST_LIST
    for separators in _SEPARATORS, *[r"[\s,;|]+"] * is_short:
        lists = pc.split_pattern_regex(pc.utf8_trim(texts, "[] "), separators)
        if len(parts := pc.utf8_trim(lists.flatten(), "'\"")) > len(texts):
            yield owners[pc.list_parent_indices(lists).to_numpy()], parts


def _incidence(rows: Ints, columns: Ints, shape: tuple[int, ...]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape).sign()
