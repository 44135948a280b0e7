"""Reads nodes' properties, and keeps them as they were read, so that fresh rows can replace stale ones."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from kgloaders.property_graph.values import parser
from kgplugin.graph.arrays import Ints
from kgplugin.graph.properties.table import Column
from kgplugin.graph.properties.values import LONGEST_TEXT, NARROWEST_VECTOR, columns_of
from kgplugin.memory import free_memory, require_memory
from kgplugin.store.sync.columns import Nodes, replace_rows
from kgplugin.store.sync.scan import Scan

_SAMPLED_NODES = 2000
_BYTES_A_ROW = 8  # of `Scan.in_parts`
_COPIES = 8  # of a value as it is read: the rows, the column, its features and their inverted index
_SHARE_OF_FREE_MEMORY = 0.5
_ON_EARTH = "4326", "4979"
_POINT = pa.struct(dict.fromkeys(("x", "y", "z", "longitude", "latitude"), pa.float64()))
_TYPES = {
    "text": pa.large_string(),
    **dict.fromkeys(("texts", "dates"), pa.large_list(pa.large_string())),
    "number": pa.float64(),
    "numbers": pa.large_list(pa.float64()),
    "embedding": pa.large_list(pa.float32()),
    "points": pa.large_list(_POINT),
}
_ENTRIES = "UNWIND keys(n) AS name WITH n, name WHERE name IN $names WITH n, name, n[name] AS value"
_NUMERIC = "INTEGER | FLOAT | LIST<INTEGER> | LIST<FLOAT>"

Tables = Mapping[str, pa.Table]  # by the name of a type in _TYPES: `id` and `value`, sorted by id


@dataclass(frozen=True, eq=False)
class Property:
    """One property of a projection's nodes."""

    name: str
    tables: Tables = field(default_factory=dict)

    def updated(self, stale: Ints, fresh: "Property") -> "Property":
        """Itself, if the fresh rows equal the stale ones."""
        tables = {}
        for form in sorted({*self.tables, *fresh.tables}):
            old, new = (side.tables.get(form) or _table(form, [], []) for side in (self, fresh))
            if len(table := replace_rows(old, stale, new)):
                tables[form] = table if table is old else table.sort_by("id").combine_chunks()
        same = tables.keys() == self.tables.keys() and all(table is self.tables[form] for form, table in tables.items())
        return self if same else Property(self.name, tables)

    @property
    def bytes_each(self) -> int:
        """Of a node that has it, at most."""
        return max((table.nbytes // len(table) for table in self.tables.values()), default=0)

    def same_as(self, other: "Property") -> bool:
        return self.tables == other.tables

    def columns(self, nodes: Nodes) -> list[Column]:
        parts = defaultdict(list)
        for form, table in self.tables.items():
            parts[form == "dates"].append((nodes.positions(table["id"].to_numpy()), table["value"].chunk(0)))
        return [column for dated in sorted(parts) for column in columns_of(self.name, parts[dated], dated)]


def read_properties(scan: Scan, names: Collection[str], ids: Ints, bytes_each: int) -> dict[str, Property]:
    """Of the given nodes. Every name is in the result."""
    returned = (
        f"{_ENTRIES} RETURN name, valueType(value) AS type, collect(id(n)) AS ids, collect(CASE "
        f"WHEN value IS :: {_NUMERIC} THEN value WHEN value IS :: STRING THEN left(value, {LONGEST_TEXT}) "
        "ELSE [item IN [] + value | toStringOrNull(item)] END) AS values"
    )
    weight = 1 + bytes_each // _BYTES_A_ROW
    found: dict[str, dict[str, list[pa.Table]]] = {name: defaultdict(list) for name in names}
    for row in scan.in_parts("(n)", "n", ids, returned, weight, names=list(names)) if names else ():
        for form, table in _tables(row["type"], row["ids"], row["values"]).items():
            found[row["name"]][form].append(table)
    return {
        name: Property(name, {f: pa.concat_tables(forms[f]).sort_by("id").combine_chunks() for f in sorted(forms)})
        for name, forms in found.items()
    }


def export_properties(scan: Scan, names: Collection[str], nodes: Nodes) -> dict[str, Property]:
    """Of all the projection's nodes, unless that would not fit in memory."""
    size = sum(estimated_sizes(scan, names, nodes.ids).values())
    require_memory(_COPIES * size, f"reading {len(names):,} properties of {len(nodes.ids):,} nodes")
    return read_properties(scan, names, nodes.ids, size // max(len(nodes.ids), 1))


def affordable(scan: Scan, names: Collection[str], node_ids: Ints) -> list[str]:
    """The smallest of the properties, as many as leave room for other work."""
    sizes, room = estimated_sizes(scan, names, node_ids), _SHARE_OF_FREE_MEMORY * free_memory() / _COPIES
    ordered = sorted(names, key=lambda name: (sizes.get(name, 0), name))
    totals = np.cumsum([sizes.get(name, 0) for name in ordered])
    return sorted(name for name, total in zip(ordered, totals, strict=True) if total <= room)


def estimated_sizes(scan: Scan, names: Collection[str], node_ids: Ints) -> dict[str, int]:
    """The bytes of each property, from a sample of the nodes."""
    sample = np.unique(np.random.default_rng(0).choice(node_ids, min(len(node_ids), _SAMPLED_NODES), replace=False))
    returned = (
        f"{_ENTRIES} UNWIND [] + value AS item WITH name, {{value: item}}.value AS item "
        f"RETURN name, sum(CASE WHEN item IS :: STRING THEN 16 + size(left(item, {LONGEST_TEXT})) ELSE 4 END) AS bytes"
    )
    rows = scan.in_parts("(n)", "n", sample, returned, names=list(names))
    return {row["name"]: row["bytes"] * len(node_ids) // len(sample) for row in rows}


def _tables(cypher_type: str, ids: Ints, values: list[Any]) -> Tables:
    """From values of one type, as `valueType` names it."""
    item, is_list = cypher_type.removeprefix("LIST<").partition(" NOT NULL")[0], cypher_type.startswith("LIST")
    if item in ("INTEGER", "FLOAT"):
        if not is_list:
            return {"number": _table("number", ids, np.array(values, np.float64))}
        lengths = np.array([len(value) if isinstance(value, list) else 0 for value in values])  # bytes are not read
        long = (lengths >= NARROWEST_VECTOR) & (item == "FLOAT")
        forms = {"embedding": np.flatnonzero(long), "numbers": np.flatnonzero(~long & (lengths > 0))}
        return {
            form: _table(
                form, ids[rows], [np.array(values[row], _TYPES[form].value_type.to_pandas_dtype()) for row in rows]
            )
            for form, rows in forms.items()
            if len(rows)
        }
    if item == "POINT":
        return {"points": _table("points", ids, [list(map(_point, value)) for value in values])}
    form = "text" if item == "STRING" and not is_list else "dates" if "DATE" in item else "texts"
    return {form: _table(form, ids, values)}


def _table(form: str, ids: Sequence[int] | Ints, values: Any) -> pa.Table:
    return pa.table({"id": pa.array(ids, pa.int64()), "value": pa.array(values, _TYPES[form], from_pandas=True)})


def _point(text: str) -> dict[str, float]:
    srid, *numbers = parser("point")(text).text.split()
    axes = ("longitude", "latitude") if srid in _ON_EARTH else ("x", "y", "z")
    return dict(zip(axes, map(float, numbers), strict=False))
