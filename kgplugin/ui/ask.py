"""The Ask view: a query's stored and guessed rows, and the reasons for a guess."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from markupsafe import Markup
from msgspec import Meta, Struct
from neo4j.graph import Node, Path, Relationship

from kgplugin.client.client import Client
from kgplugin.errors import DatabaseError, InputError
from kgplugin.store.database import quote
from kgplugin.store.reserved import BOOKKEEPING_LABEL, is_fact
from kgplugin.ui.drawing import Edge, draw
from kgplugin.ui.layout import columns_by_distance
from kgplugin.ui.reasons import drawings, vertex_of
from kgplugin.ui.rendering import percent, render
from kgplugin.verbs import NODE_MARK

_MOST_ROWS = 200  # stored ones, and as many guessed ones
_MOST_NODES, _MOST_EDGES = 30, 60
_PLACE = re.compile(r"line (\d+), column (\d+)")
_QUOTED_LINE = re.compile(r' \(line \d+, column \d+ \(offset: \d+\)\)\n"(.*)"\n *\^')
_AN_EDGE = f"""
MATCH (a:!{BOOKKEEPING_LABEL})-[r]->(:!{BOOKKEEPING_LABEL}) WHERE {is_fact("r")} WITH a, r LIMIT 1
RETURN labels(a)[0] AS label, type(r) AS type, [key IN keys(a) WHERE a[key] IS :: STRING | [key, a[key]]] AS texts"""
_BETWEEN = f"""
MATCH (a) WHERE elementId(a) IN $ids MATCH (b) WHERE elementId(b) IN $ids WITH a, b SKIP 0 MATCH (a)-[r]->(b)
WHERE {is_fact("r")} RETURN DISTINCT elementId(a) AS source, type(r) AS type, elementId(b) AS target LIMIT $limit"""


class Query(Struct):
    cypher: str = ""
    params: str = "{}"
    model: str | None = None
    guesses: Annotated[int, Meta(ge=0, le=_MOST_ROWS)] | None = None


class Guess(Struct):
    source: str  # an element id
    type: str
    target: str
    model: str | None = None

    def scope(self) -> dict[str, Any]:
        """Of a completion that finds this link alone."""
        ends = {"nodes": [{NODE_MARK: self.source}], "targets": [{NODE_MARK: self.target}]}
        return ends | {"model": self.model, "types": [self.type], "limit": 1}


def example(kg: Client, form: Query) -> dict[str, str]:
    """A first query that fits this graph."""
    if not (edges := kg.database.read(_AN_EDGE)):
        return {}
    [edge] = edges
    texts, label = dict(edge["texts"]), f":{_written(edge['label'])}" if edge["label"] else ""
    key = next((key for key in ("name", "title", *texts) if key in texts), None)
    anchor, limit = ("", " LIMIT 25") if key is None else (f" {{{_written(key)}: $start}}", "")
    return {
        "cypher": f"MATCH (a{label}{anchor})-[:{_written(edge['type'])}]->(b)\nRETURN a, b{limit}",
        "params": "" if key is None else json.dumps({"start": texts[key]}, ensure_ascii=False),
    }


def run(kg: Client, form: Query) -> Markup:
    if not form.cypher.strip():
        raise InputError("Type a query first.")
    try:
        rows = kg.call("match", form.cypher, model=form.model, params=_parameters(form.params), top_k=form.guesses)
    except (InputError, DatabaseError) as error:
        if (offset := _offset_of(str(error), form.cypher)) is None:
            raise
        return render("ask.html", "mistake", message=_QUOTED_LINE.sub("", str(error)), query=form.cypher, offset=offset)
    stored, guessed = ([row for row in rows if bool(row["known"]) is known] for known in (True, False))
    kept = set(map(id, stored[:_MOST_ROWS] + guessed[:_MOST_ROWS]))
    drawing, whole = _drawing(kg, guessed[:_MOST_ROWS] + stored[:_MOST_ROWS])
    return render(
        "ask.html",
        "answers",
        rows=[row for row in rows if id(row) in kept],
        stored=len(stored),
        guessed=len(guessed),
        notice=rows.notice,
        drawing=drawing,
        whole=whole,
        values=_values,
    )


def why(kg: Client, form: Guess) -> Markup:
    if not (links := kg.complete.stream(**form.scope())):
        raise InputError("That link is no longer guessed. It may be stored or rejected by now: run the query again.")
    return render("ask.html", "why", link=links[0], drawing=drawings(kg, links)[0], values=_values(links[0]))


def send(kg: Client, form: Guess) -> dict[str, str]:
    [summary] = kg.complete.write(**form.scope())
    if not summary["relationshipsWritten"]:
        kg.undo(summary["run"])
        raise InputError("That link was stored or rejected meanwhile. Run the query again.")
    return {"run": summary["run"]}


def _written(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else quote(name)


def _parameters(text: str) -> dict[str, Any]:
    try:
        parameters = json.loads(text)
    except (ValueError, RecursionError):
        parameters = None
    if not isinstance(parameters, dict):
        raise InputError('The parameters must be a JSON object, such as {"name": "Ada"}.')
    return parameters


def _offset_of(message: str, query: str) -> int | None:
    """Where in the query an error is. Neo4j quotes the line that it means, which may begin with a prefix of ours."""
    if not (place := _PLACE.search(message)):
        return None
    lines, (line, column) = query.split("\n"), map(int, place.groups())
    if not 0 < line <= len(lines):
        return None
    if quoted := _QUOTED_LINE.search(message):
        if (start := quoted[1].rfind(lines[line - 1].rstrip())) < 0:
            return None
        column -= start
    if not 0 < column <= len(lines[line - 1]) + 1:
        return None
    return sum(len(text) + 1 for text in lines[: line - 1]) + column - 1


def _values(link: Mapping[str, Any]) -> dict[str, str]:
    """For a `Guess`."""
    return {"source": link["source"].element_id, "type": link["type"], "target": link["target"].element_id}


def _nodes_in(value: Any) -> Iterator[str]:
    match value:
        case Node():
            yield value.element_id
        case Relationship() | Path():
            yield from (node.element_id for node in value.nodes if node is not None)
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _nodes_in(item)


def _drawing(kg: Client, rows: Sequence[Mapping[str, Any]]) -> tuple[Markup | None, bool]:
    """The first rows' nodes, with their guesses and the stored edges between them; and whether that is all."""
    ids, guesses, whole = dict[str, None](), dict[tuple[str, ...], Edge](), True
    for row in rows:
        more = ids | dict.fromkeys(_nodes_in([row["guessed"], row["row"]]))
        if len(more) > _MOST_NODES or len(guesses) >= _MOST_EDGES:
            whole = False
            continue
        ids = more
        for link in row["guessed"]:
            ends = source, type_, target = tuple((values := _values(link)).values())
            guesses[ends] = Edge(source, type_, target, "guessed", f"guessed, {percent(link['score'])}", values)
    if not ids:
        return None, whole
    # A relationship brings only the ids of its nodes.
    nodes = kg.database.read("UNWIND $ids AS id MATCH (n) WHERE elementId(n) = id RETURN n", {"ids": list(ids)})
    vertices = {row["n"].element_id: vertex_of(row["n"]) for row in nodes}
    between = kg.database.read(_BETWEEN, {"ids": list(vertices), "limit": _MOST_EDGES + 1})
    edges = [*guesses.values(), *(Edge(*row.values()) for row in between[:_MOST_EDGES])]
    edges = [edge for edge in edges if {edge.source, edge.target} <= vertices.keys()]
    columns = columns_by_distance(vertices, ((edge.source, edge.target) for edge in edges))
    drawing = draw(vertices, edges, columns, "The rows as a graph") if vertices else None
    return drawing, whole and len(between) <= _MOST_EDGES


ACTIONS = example, run, why, send
