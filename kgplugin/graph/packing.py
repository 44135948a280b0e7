"""A graph as one block of bytes (an Arrow stream), for crossing Bolt."""

import numpy as np
import pyarrow as pa

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import Qualifiers


def pack(graph: Graph, node_ids: Ints, relationship_ids: Ints) -> bytes:
    qualifiers = graph.qualifiers
    columns = {
        "node_ids": node_ids,
        "relationship_ids": relationship_ids,
        "label_names": list(graph.labels),
        "label_members": pa.array(list(graph.labels.values()), pa.list_(pa.int64())),
        **{name: getattr(graph, name) for name in ("keys", "types", "head", "type", "tail")},
        **{f"qualifier_{name}": value for name, value in vars(qualifiers).items()},
        **({} if graph.confidence is None else {"confidence": graph.confidence}),
    }
    # The columns differ in length, so each is the one list of a one-row table.
    table = pa.table({name: pa.LargeListArray.from_arrays([0, len(c)], pa.array(c)) for name, c in columns.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(packed: bytes) -> tuple[Graph, Ints, Ints]:
    """The graph, its node ids and its relationship ids."""
    table = pa.ipc.open_stream(packed).read_all()
    column = {name: table[name][0].values for name in table.column_names}

    def numbers(name: str) -> np.ndarray:
        return column[name].to_numpy()

    def names(name: str) -> tuple[str, ...]:
        return tuple(column[name].to_pylist())

    qualifiers = Qualifiers(
        numbers("qualifier_statement"),
        numbers("qualifier_name"),
        numbers("qualifier_value"),
        names("qualifier_names"),
        names("qualifier_literals"),
    )
    members = (entities.values.to_numpy() for entities in column["label_members"])
    graph = Graph(
        column["keys"],
        names("types"),
        numbers("head"),
        numbers("type"),
        numbers("tail"),
        numbers("confidence") if "confidence" in column else None,
        qualifiers,
        dict(zip(names("label_names"), members, strict=True)),
    )
    return graph, numbers("node_ids"), numbers("relationship_ids")
