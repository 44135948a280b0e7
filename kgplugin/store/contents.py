"""Reads the whole database back as statements, over Bolt.

What a load wrote comes back exactly. What users added or changed since comes back as it stands now.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from neo4j import spatial, time

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.names import RDF_TYPE, default_name, key_of
from kgloaders.natives import Constructed
from kgloaders.properties import Properties, node_key, node_properties, qualifier_key
from kgloaders.rdf.annotations import in_order
from kgloaders.statements import Qualifier, Statement, detail_json
from kgloaders.wikidata.nodes import WKT
from kgplugin.store.database import Database
from kgplugin.store.elements import of_node, own_keys, pages
from kgplugin.store.layout import STATEMENT, Layout
from kgplugin.store.reserved import BOOKKEEPING_LABEL, PREDICTED, RUN_MARK, VALUES, is_fact, is_reserved
from kgplugin.store.statements import STATEMENT_FIELDS, link_of, properties_of, value_of

_URI = "CASE WHEN n.uri IS :: STRING NOT NULL THEN n.uri END"
_KEY = f"coalesce({_URI}, KEY, '_:{0:016}n' + id(n))"
_STATEMENTS = f"""
UNWIND $keys AS key MATCH (s:{STATEMENT} {{_kgSubject: key}}) RETURN collect([{STATEMENT_FIELDS}]) AS rows"""


def read_contents(
    database: Database, layout: Layout, predictions: bool, on_progress: Callable[[float], None]
) -> Iterator[list[Statement]]:
    """The statements of each node in turn. A node without a `uri` goes by its own key, or is blank."""
    has_others = database.read(f"MATCH (n) WHERE NOT n:{BOOKKEEPING_LABEL} AND {_URI} IS NULL RETURN 1 LIMIT 1")
    key = own_keys(database, _KEY)[1] if has_others else None
    start, end = (of_node(node, key) if key else f"{node}.uri" for node in "ab")
    nodes = f"UNWIND $ids AS id MATCH (a) WHERE id(a) = id RETURN collect([{start}, labels(a), properties(a)]) AS rows"
    links = f"""UNWIND $ids AS id MATCH (a)-[r]->(b) WHERE id(a) = id AND NOT b:{BOOKKEEPING_LABEL}
        AND ({is_fact("r")} OR ($predictions AND type(r) = '{PREDICTED}' AND r.model <> '{VALUES}'))
        RETURN collect([{start}, type(r), {end}, properties(r)]) AS rows"""
    for ids in pages(database, on_progress):
        rows = (database.read(query, {"ids": ids, "predictions": predictions})[0]["rows"] for query in (nodes, links))
        yield from _page(database, layout, *rows)


def _page(database: Database, layout: Layout, nodes: list[Any], links: list[Any]) -> Iterator[list[Statement]]:
    by_subject: dict[str, list[Statement]] = defaultdict(list)
    for row in links:
        by_subject[row[0]].append(_link(layout, *row) if row[3] else Statement(*row[:3]))
    for row in database.read(_STATEMENTS, {"keys": [key for key, _, _ in nodes]})[0]["rows"]:
        by_subject[row[0]].append(Statement(*row))
    for key, labels, properties in nodes:
        statements = by_subject.pop(key, [])
        yield statements + _about_node(layout, key, labels, properties, statements)


def _link(layout: Layout, subject: str, type_: str, target: str, properties: dict[str, Any]) -> Statement:
    exact = (properties.get(key) for key in ("_kgGraph", "_kgId", "confidence", "_kgDetail"))
    link = link_of(subject, type_, target, *exact)
    if type_ == PREDICTED and RUN_MARK in properties:
        link = link._replace(predicate=properties.pop("type"), asserted=False)
    if properties.get("kgConfidence") == properties.get("_kgConfidenceValues", [None])[-1]:
        properties.pop("kgConfidence", None)
    detail = link.details()
    expected = properties_of(link._replace(asserted=True), detail)
    changed = _changed(expected, properties)
    kept = [qualifier for qualifier in detail.qualifiers if qualifier_key(qualifier[0]) not in changed]
    added = [
        (key, text, None if layout.qualifiers.get(key) and datatype == "string" else datatype)
        for key, text, datatype in _literals(changed, properties)
    ]
    stale = detail.confidence and float(detail.confidence[1]) != link.confidence
    if not changed and not stale:
        return link
    detail.qualifiers = in_order(kept + added)
    if stale and detail.confidence:
        detail.confidence = None if link.confidence is None else (detail.confidence[0], repr(link.confidence), "double")
    return link._replace(detail=detail_json(detail))


def _about_node(
    layout: Layout, key: str, labels: list[str], properties: dict[str, Any], others: list[Statement]
) -> list[Statement]:
    values = [value_of(key, text) for text in properties.get("_kgValues", ())]
    literals = sorted(s[1:4] for s in values + others if s.datatype and s.asserted)
    expected = node_properties(literals) | {"uri": key}
    name = properties.get("name")
    if isinstance(name, str) and (
        (name == default_name(key) and "uri" in properties)
        or any(text[:MAX_NAME_CHARACTERS] == name for _, text, _ in literals)
    ):
        expected["name"] = name
    changed = _changed(expected, properties)
    values = [value for value in values if node_key(value.predicate) not in changed]
    values += [Statement(key, *literal) for literal in _literals(changed, properties)]
    own = [label for label in labels if label != "Resource" and not is_reserved(label)]
    if own:
        rdf_type = layout.predicates.of(RDF_TYPE)
        stated = {statement.object for statement in others if statement.predicate == rdf_type}
        classes = (key_of(layout.classes.iri(label)) for label in own)
        values += [Statement(key, rdf_type, class_) for class_ in classes if class_ not in stated]
    return values


def _changed(expected: Properties, actual: dict[str, Any]) -> set[str]:
    keys = (key for key in expected.keys() | actual.keys() if not is_reserved(key))
    return {key for key in keys if _comparable(expected.get(key)) != _comparable(actual.get(key))}


def _comparable(value: Any) -> Any:
    """A value in the driver's types, and with its own type, since 1 == 1.0 == True."""
    if isinstance(value, list):
        return list(map(_comparable, value))
    if isinstance(value, Constructed):
        if value.function == "point":
            value = spatial.WGS84Point(tuple(map(float, value.text.split(" ")))[::-1])
        else:
            kind = _TEMPORAL[value.function.removeprefix("local")]
            value = kind.from_iso_format(value.text.replace("Z", "+00:00"))
    return type(value), value


_TEMPORAL: dict[str, Any] = {"date": time.Date, "datetime": time.DateTime, "time": time.Time, "duration": time.Duration}
_DATATYPES = {
    bool: "boolean",
    int: "integer",
    float: "double",
    time.Date: "date",
    time.DateTime: "dateTime",
    time.Time: "time",
    time.Duration: "duration",
}


def _literals(keys: set[str], properties: dict[str, Any]) -> Iterator[Qualifier]:
    for key in sorted(keys & properties.keys()):
        for value in properties[key] if isinstance(properties[key], list) else [properties[key]]:
            if isinstance(value, spatial.Point):
                yield key, f"Point({' '.join(map(str, value))})", WKT
            elif isinstance(value, bytes | bytearray):
                yield key, base64.b64encode(value).decode(), "base64Binary"
            elif isinstance(value, bool | float):
                yield key, str(value).lower().replace("inf", "INF").replace("nan", "NaN"), _DATATYPES[type(value)]
            else:
                yield key, str(value), _DATATYPES.get(type(value), "string")
