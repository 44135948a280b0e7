"""A guessed link beside the stored paths that speak for it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from markupsafe import Markup
from neo4j.graph import Node

from kgplugin.client.client import Client
from kgplugin.client.values import name_of
from kgplugin.store.reserved import is_fact
from kgplugin.ui.drawing import Edge, Vertex, draw
from kgplugin.ui.rendering import labels_of, percent

_STILL_STORED = f"""
UNWIND $edges AS edge MATCH (a) WHERE elementId(a) = edge[0] MATCH (b) WHERE elementId(b) = edge[2]
WITH edge, a, b WHERE EXISTS {{ (a)-[r]->(b) WHERE type(r) = edge[1] AND {is_fact("r")} }} RETURN edge, a, b"""

_Fact = tuple[str, str, str]  # with element ids


def vertex_of(node: Node, style: Literal["plain", "main"] = "plain") -> Vertex:
    return Vertex(name_of(node), labels_of(node), style)


def drawings(kg: Client, links: Sequence[Mapping[str, Any]]) -> list[Markup]:
    """One for each link. A path that has lost an edge since it was found is left out."""
    edges = {tuple(edge) for link in links for path in link["paths"] or () for edge in path["edges"]}
    rows = kg.database.read(_STILL_STORED, {"edges": list(edges)}) if edges else []
    stored = {tuple(row["edge"]) for row in rows}
    nodes = {row[end].element_id: row[end] for row in rows for end in "ab"}

    def drawing(link: Mapping[str, Any]) -> Markup:
        paths = ([tuple(edge) for edge in path["edges"]] for path in link["paths"] or ())
        return _drawing(link, [path for path in paths if stored.issuperset(path)], nodes)

    return list(map(drawing, links))


def _drawing(link: Mapping[str, Any], paths: Sequence[Sequence[_Fact]], nodes: Mapping[str, Node]) -> Markup:
    source, target = link["source"].element_id, link["target"].element_id
    vertices = {node.element_id: vertex_of(node, "main") for node in (link["source"], link["target"])}
    columns = {source: 0}
    for path in paths:
        # A path's edges are in order from the source, whichever way each one points.
        inner = dict.fromkeys(node for head, _, tail in path for node in (head, tail) if node not in (source, target))
        for column, node in enumerate(inner, 1):
            vertices.setdefault(node, vertex_of(nodes[node]))
            columns.setdefault(node, column)
    columns.setdefault(target, max(columns.values()) + 1)
    guess = Edge(source, link["type"], target, "guessed", f"guessed, {percent(link['confidence'])}")
    facts = dict.fromkeys(fact for path in paths for fact in path)
    return draw(vertices, [guess, *(Edge(*fact) for fact in facts)], columns, "The guessed link and its stored paths")
