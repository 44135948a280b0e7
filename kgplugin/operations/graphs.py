"""kg.graph.project, list, drop and export."""

import time
from typing import Any

import msgspec

from kgplugin.errors import InputError, unknown
from kgplugin.graph.packing import pack
from kgplugin.options import Options
from kgplugin.paths import checked_name
from kgplugin.runtime.context import Context
from kgplugin.store.database import NodeRef, Row
from kgplugin.store.keys import key_expression
from kgplugin.store.sync.defaults import with_defaults
from kgplugin.store.sync.projection import Projection, Selection


class ExportOptions(Options):
    graph: str | None = None


def project(context: Context, name: str, config: Selection) -> list[Row]:
    """Name a subgraph, replacing any of that name. It follows the database from then on."""
    checked_name("graph", name)
    if config.cypher and config.around is not None:
        raise InputError("Give either 'cypher' or 'around', not both.")
    for option in "labels", "types", "around":
        if getattr(config, option) == []:
            raise InputError(f"'{option}' is empty, so the graph would be too. Leave it out to take all.")
    projection = Projection(**msgspec.structs.asdict(config))
    if config.around:
        key = with_defaults(context.database, projection).key or {}
        projection = msgspec.structs.replace(
            projection, key=key, around=[_key_of(context, key, n) for n in config.around]
        )
    if not _is_plain(config.params):
        raise InputError("A projection is stored, so its 'params' must be text, numbers, booleans or lists of them.")
    resolved, began = with_defaults(context.database, projection), time.perf_counter()
    snapshot = context.snapshot(resolved)
    sync = {"syncMillis": 1000 * (time.perf_counter() - began), "notes": list(snapshot.notes)}
    context.workspace.projections.write(name, projection)
    graph = snapshot.graph
    sizes = {"nodes": graph.num_entities, "relationships": graph.num_statements, "types": list(graph.types)}
    return [{"name": name, **sizes, "configuration": snapshot.projection.configuration(), **sync}]


def list_graphs(context: Context, config: Options) -> list[Row]:
    """Your projections in this database."""
    return [_describe(context, name) for name in context.workspace.projections.names()]


def drop(context: Context, name: str, config: Options) -> list[Row]:
    """Forget a projection. Models trained on it keep their own copy of its definition."""
    row = _describe(context, name)
    context.workspace.projections.remove(name)
    return [row]


def export(context: Context, config: ExportOptions) -> list[Row]:
    """A projection as packed columns. `kg.tensors()` in Python reads them."""
    snapshot = context.snapshot(context.projection(config.graph))
    return [
        {"graph": pack(snapshot.graph, snapshot.node_ids, snapshot.relationship_ids), "notes": list(snapshot.notes)}
    ]


def _describe(context: Context, name: str) -> Row:
    return {"name": name, "configuration": context.projection(name).configuration()}


def _key_of(context: Context, key: str | dict[str, str], node: object) -> str:
    full = key_expression(key)
    condition = (
        "id(n) = $id" if isinstance(node, NodeRef) else f"$id IN [{full}, {key_expression(key, prefixed=False)}]"
    )
    given = node.id if isinstance(node, NodeRef) else str(node)
    rows = context.database.read(f"MATCH (n) WHERE {condition} RETURN {full} AS key LIMIT 2", {"id": given})
    if not rows:
        raise unknown("node", given, ())
    if len(rows) > 1 or rows[0]["key"] is None:
        raise InputError(f"Node '{given}' in 'around' has no key of its own. Name the key property with 'key'.")
    return rows[0]["key"]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)
