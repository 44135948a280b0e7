"""A graph as one block of bytes (an Arrow stream), for crossing Bolt."""

import numpy as np
import pyarrow as pa

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import Column, Kind, Properties
from kgplugin.graph.qualifiers import Qualifiers


def pack(graph: Graph, node_ids: Ints, relationship_ids: Ints, with_properties: bool = False) -> bytes:
    """Properties are left out unless they are asked for, so that no file of a model holds them."""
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
    for column in graph.properties if with_properties else ():
        name, is_text = f"{column.kind}/{column.name}", column.kind == Kind.TEXT
        columns |= {
            f"holders/{name}": column.entities,
            f"values/{name}": column.values if is_text else column.values.ravel(),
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

    def property_of(path: str) -> Column:
        kind, _, name = path.partition("/")
        entities, values = numbers(f"holders/{path}"), column[f"values/{path}"]
        if kind != Kind.TEXT:
            values = values.to_numpy().reshape(len(entities), *[-1] * (kind in (Kind.POINT, Kind.VECTOR)))
        return Column(name, Kind(kind), entities, values)

    graph = Graph(
        column["keys"],
        names("types"),
        numbers("head"),
        numbers("type"),
        numbers("tail"),
        numbers("confidence") if "confidence" in column else None,
        qualifiers,
        dict(zip(names("label_names"), members, strict=True)),
        Properties(tuple(property_of(name.partition("/")[2]) for name in column if name.startswith("holders/"))),
    )
    return graph, numbers("node_ids"), numbers("relationship_ids")
