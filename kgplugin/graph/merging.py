"""Graphs that were numbered apart, brought into one numbering by their keys and names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.names import index_in
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.splits import Split


def concatenate(graphs: Sequence[Graph]) -> Graph:
    """All statements in order. The first graph keeps its ids, labels and properties. New names are added after."""
    first = graphs[0]
    keys, entities = _unite([graph.keys for graph in graphs])
    types, type_ids = _unite([graph.types for graph in graphs])
    names, name_ids = _unite([graph.qualifiers.names for graph in graphs])
    literals, literal_ids = _unite([graph.qualifiers.literals for graph in graphs])
    starts = np.cumsum([0, *(graph.num_statements for graph in graphs)])
    columns = []
    for number, graph in enumerate(graphs):
        entries, entity = graph.qualifiers, entities[number]
        values = np.concatenate([entity, len(keys) + literal_ids[number]])
        triples = entity[graph.head], type_ids[number][graph.type], entity[graph.tail]
        columns.append(
            (*triples, starts[number] + entries.statement, name_ids[number][entries.name], values[entries.value])
        )
    head, type_, tail, statement, name, value = (
        np.concatenate(parts).astype(np.int32) for parts in zip(*columns, strict=True)
    )
    confidence = None
    if any(graph.confidence is not None for graph in graphs):
        stated = [np.full(g.num_statements, np.nan) if g.confidence is None else g.confidence for g in graphs]
        confidence = np.concatenate(stated, dtype=np.float32)
    qualifiers = Qualifiers(statement, name, value, tuple(names.to_pylist()), tuple(literals.to_pylist()))
    return replace(
        first,
        keys=keys,
        types=tuple(types.to_pylist()),
        head=head,
        type=type_,
        tail=tail,
        confidence=confidence,
        qualifiers=qualifiers,
    )


def supplied_split(train: Graph, valid: Graph | None = None, test: Graph | None = None) -> Split:
    """The user's own split, unchanged."""
    whole = concatenate([graph for graph in (train, valid, test) if graph is not None])
    return Split.of_sizes(whole, train.num_statements, valid.num_statements if valid else 0)


def with_properties_of(graph: Graph, other: Graph) -> Graph:
    """With the properties that the same nodes have in another graph.

    Nodes are matched by key. Those without one are matched by place, if the two graphs list the same keys.
    """
    same = graph.keys.cast(pa.large_string()).equals(other.keys.cast(pa.large_string()))
    return graph.with_properties(other.properties if same else other.properties.moved(index_in(other.keys, graph.keys)))


def graph_of_triples(triples: Sequence[tuple[str, str, str]]) -> Graph:
    """From (source key, type, target key)."""
    entities: dict[str, int] = {}
    types: dict[str, int] = {}
    rows = [
        (
            entities.setdefault(head, len(entities)),
            types.setdefault(type_, len(types)),
            entities.setdefault(tail, len(entities)),
        )
        for head, type_, tail in triples
    ]
    head_ids, type_ids, tail_ids = np.array(rows, np.int32).reshape(-1, 3).T.copy()
    return Graph(pa.array(list(entities), pa.string()), tuple(types), head_ids, type_ids, tail_ids)


def _unite(lists: Sequence[pa.Array | Sequence[str]]) -> tuple[pa.Array, list[Ints]]:
    """The first list followed by the others' new names, and where each list's names are in that."""
    united = pa.array(lists[0], pa.large_string())
    places: list[Ints] = [np.arange(len(united))]
    for names in lists[1:]:
        found = index_in(names, united).astype(np.int64)
        new = np.flatnonzero(found < 0)
        found[new] = len(united) + np.arange(len(new))
        united = pa.concat_arrays([united, pa.array(names, pa.large_string()).take(new)])
        places.append(found)
    return united, places
