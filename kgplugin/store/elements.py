"""Reads the whole database as a property graph: its nodes by their own keys, and its relationships."""

from collections.abc import Callable, Iterator

import numpy as np

from kgloaders.limits import MAX_KEY_BYTES
from kgloaders.property_graph.header import ROW_KEY
from kgloaders.property_graph.values import text_of
from kgloaders.property_graph.writer import Row, node_row
from kgplugin.store.database import Database
from kgplugin.store.keys import Key, choose_key, key_expression
from kgplugin.store.properties import properties_expression, read_properties
from kgplugin.store.reserved import BOOKKEEPING_LABEL, is_fact, is_reserved

_NODES_AT_ONCE = 20_000
_ROWS_AT_ONCE = 50_000
_SIZES = f"""
UNWIND range($first, $last) AS id MATCH (n) WHERE id(n) = id AND NOT n:{BOOKKEEPING_LABEL}
RETURN collect([id, COUNT {{ (n)-->() }}]) AS rows"""


def pages(database: Database, on_progress: Callable[[float], None]) -> Iterator[list[int]]:
    """The ids of the user's nodes, in runs that start a bounded number of relationships."""
    top = database.read("MATCH (n) RETURN coalesce(max(id(n)), -1) AS top")[0]["top"]
    for first in range(0, top + 1, _NODES_AT_ONCE):
        last = min(first + _NODES_AT_ONCE - 1, top)
        if len(sizes := np.array(database.read(_SIZES, {"first": first, "last": last})[0]["rows"])):
            numbers = np.cumsum(sizes[:, 1]) // _ROWS_AT_ONCE
            for ids in np.split(sizes[:, 0], np.flatnonzero(np.diff(numbers)) + 1):
                on_progress(int(ids[0]) / (top + 1))
                yield ids.tolist()


def own_keys(database: Database, template: str) -> tuple[Key, str]:
    """The graph's keys, and Cypher that tells every node `n` apart: `template` with the key's in place of `KEY`."""
    key, _ = choose_key(database, None)
    usable = f"[key IN [{key_expression(key)}] WHERE 0 < size(key) <= {MAX_KEY_BYTES // 4}][0]"
    expression = template.replace("KEY", usable)
    distinct = f"MATCH (n) WHERE NOT n:{BOOKKEEPING_LABEL} RETURN count(n) = count(DISTINCT {expression}) AS distinct"
    return (key, expression) if database.read(distinct)[0]["distinct"] else ({}, template.replace("KEY", "null"))


def of_node(variable: str, expression: str) -> str:
    """An expression about `n`, for another node."""
    return f"[n IN [{variable}] | {expression}][0]"


class Elements:
    """The plugin's own nodes, properties and predictions are left out."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._key, self._id = own_keys(database, "coalesce(KEY, '#' + id(n))")

    def nodes(self, on_progress: Callable[[float], None]) -> Iterator[Row]:
        query = f"""UNWIND $ids AS id MATCH (n) WHERE id(n) = id
            RETURN collect([{self._id}, labels(n), {properties_expression("n")}, n.{ROW_KEY}]) AS rows"""
        for ids in pages(self._database, on_progress):
            for id_, labels, entries, row_key in self._database.read(query, {"ids": ids})[0]["rows"]:
                properties = read_properties(entries)
                names = {"": self._key} if isinstance(self._key, str) else self._key
                values = properties | ({} if row_key is None else {ROW_KEY: row_key})
                keys = (
                    name
                    for label, name in names.items()
                    if name in values and id_ in (text := text_of(values[name]), f"{label}:{text}")
                )
                key = next(keys, None)
                own = [label for label in labels if not is_reserved(label)]
                yield node_row(id_, own, key, values if key == ROW_KEY else properties)

    def relationships(self, on_progress: Callable[[float], None]) -> Iterator[Row]:
        query = f"""UNWIND $ids AS id MATCH (a)-[r]->(b) WHERE id(a) = id
                AND NOT b:{BOOKKEEPING_LABEL} AND {is_fact("r")}
            RETURN collect([{of_node("a", self._id)}, {of_node("b", self._id)}, type(r), {properties_expression("r")}])
            AS rows"""
        for ids in pages(self._database, on_progress):
            for *cells, entries in self._database.read(query, {"ids": ids})[0]["rows"]:
                yield Row(cells, read_properties(entries))
