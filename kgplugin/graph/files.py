"""Graphs straight from files, with no database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.names import RDF_TYPE, Names
from kgloaders.natives import Constructed, native
from kgloaders.options import ReadOptions
from kgloaders.properties import qualifier_key
from kgloaders.read import Input, stage
from kgloaders.staging import IS_LINK, Staging
from kgloaders.statements import NO_VALUE, SOME_VALUE, decode_detail
from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.literals import literal_token
from kgplugin.graph.names import index_in
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.provenance import PROVENANCE

_Entry = tuple[int, str, str, bool]  # statement, qualifier name, entity key or literal token, whether an entity


@dataclass(frozen=True)
class _Facts:
    table: pa.Table
    entries: list[_Entry]
    labelled: dict[str, list[str]]  # label -> the keys of the ends that an edge list gives it


def read_graph(
    inputs: Input | Sequence[Input], options: ReadOptions | None = None, iris: Mapping[str, str] | None = None
) -> Graph:
    """The facts of one or several files, data frames or rdflib graphs."""
    return read_graphs([inputs], options, iris)[0]


def read_graphs(
    groups: Sequence[Input | Sequence[Input]],
    options: ReadOptions | None = None,
    iris: Mapping[str, str] | None = None,
) -> list[Graph]:
    """One graph for each group of inputs (train, valid, test), all numbered alike.

    Keys and types are those that a load would write. `iris` (type -> IRI) are the names that a database already has.
    """
    predicates = Names("predicates", iris)
    parts = [_read_facts(group, options or ReadOptions(), predicates) for group in groups]
    entries = [entry for part in parts for entry in part.entries]
    values = pa.array(list({value for _, _, value, entity in entries if entity}), pa.string())
    keys = _sorted_set([values, *(part.table[end] for part in parts for end in ("subject", "object"))])
    types = tuple(_sorted_set([part.table["predicate"] for part in parts]).to_pylist())
    vocabulary = Qualifiers(
        names=tuple(sorted({name for _, name, _, _ in entries})),
        literals=tuple(sorted({value for _, _, value, entity in entries if not entity})),
    )
    weighted = any(part.table["confidence"].null_count < part.table.num_rows for part in parts)
    graphs = [
        Graph(
            keys,
            types,
            _ids(part.table["subject"], keys),
            _ids(part.table["predicate"], types),
            _ids(part.table["object"], keys),
            part.table["confidence"].to_numpy().astype(np.float32) if weighted else None,
            _qualifiers(part.entries, keys, vocabulary),
        )
        for part in parts
    ]
    labels = _labels(graphs, predicates.find(RDF_TYPE))
    for label in parts[0].labelled if parts else ():
        members = _ids([key for part in parts for key in part.labelled.get(label, ())], keys)
        labels[label] = np.unique(members[members >= 0])
    return [replace(graph, labels=labels) for graph in graphs]


def _read_facts(inputs: Input | Sequence[Input], options: ReadOptions, predicates: Names) -> _Facts:
    with Staging(options, predicates=predicates) as staging:
        stage(inputs, staging)
        table = staging.table(
            f"SELECT subject, predicate, object, confidence, detail FROM statements WHERE {IS_LINK} ORDER BY ALL"
        )
        labelled = dict(staging.sql("SELECT label, list(DISTINCT key) FROM node_labels GROUP BY 1"))
    entries: list[_Entry] = []
    details = table["detail"]
    for row, detail in zip(np.flatnonzero(details.is_valid()).tolist(), details.drop_null().to_pylist(), strict=True):
        for name, text, datatype in decode_detail(detail).qualifiers:
            if (key := qualifier_key(name)) in PROVENANCE:
                continue
            if datatype is None:
                entries.append((row, key, text, True))
            elif datatype not in (SOME_VALUE, NO_VALUE):
                value = native(text, datatype)
                entries.append(
                    (row, key, literal_token(key, value.text if isinstance(value, Constructed) else value), False)
                )
    return _Facts(table, entries, labelled)


def _sorted_set(columns: list[pa.Array | pa.ChunkedArray]) -> pa.Array:
    return pc.unique(pa.concat_arrays([pc.unique(column) for column in columns])).sort()


def _ids(names: pa.ChunkedArray | list[str], known: pa.Array | Sequence[str]) -> Ints:
    if isinstance(names, list):
        return index_in(names, known).astype(np.int32)
    encoded = names.combine_chunks().dictionary_encode()
    return index_in(encoded.dictionary, known).astype(np.int32)[encoded.indices.to_numpy()]


def _qualifiers(entries: list[_Entry], keys: pa.Array, vocabulary: Qualifiers) -> Qualifiers:
    if not entries:
        return vocabulary
    statements, names, values, entity = map(list, zip(*entries, strict=True))
    return replace(
        vocabulary,
        statement=np.array(statements, np.int32),
        name=_ids(names, vocabulary.names),
        value=np.where(entity, _ids(values, keys), len(keys) + _ids(values, vocabulary.literals)),
    )


def _labels(graphs: list[Graph], rdf_type: str | None) -> dict[str, Ints]:
    """The labels that `rdf:type` gives. Only the first graph's count, so that held-out facts do not leak."""
    if not graphs or rdf_type not in graphs[0].types:
        return {}
    graph, classes = graphs[0], Names("classes")
    typed = graph.type == graph.types.index(rdf_type)
    pairs = np.unique(np.stack([graph.tail[typed], graph.head[typed]], axis=1), axis=0)
    tails, starts = np.unique(pairs[:, 0], return_index=True)
    members = zip(graph.keys.take(tails).to_pylist(), np.split(pairs[:, 1], starts[1:]), strict=False)
    return {classes.of(key): entities for key, entities in members if not key.startswith("_:")}
