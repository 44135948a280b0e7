"""Reads the whole database back as statements, over Bolt.

What a load wrote comes back exactly. What users added or changed since comes back as it stands now.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from neo4j import spatial, time

from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.names import RDF_TYPE, default_name, key_of
from kgloaders.natives import Constructed
from kgloaders.properties import Properties, node_key, node_properties, qualifier_key
from kgloaders.rdf.annotations import in_order
from kgloaders.statements import Qualifier, Statement, detail_json
from kgloaders.wikidata.nodes import WKT
from kgplugin.store.database import Database
from kgplugin.store.layout import STATEMENT, Layout
from kgplugin.store.reserved import BOOKKEEPING_LABEL, PREDICTED, RUN_MARK, is_fact, is_reserved
from kgplugin.store.statements import STATEMENT_FIELDS, link_of, properties_of, value_of

_NODES_AT_ONCE = 20_000
_ROWS_AT_ONCE = 50_000


def _key(node: str) -> str:
    return f"CASE WHEN {node}.uri IS :: STRING NOT NULL THEN {node}.uri ELSE '_:{0:016}n' + id({node}) END"


_SIZES = f"""
UNWIND range($first, $last) AS id MATCH (n) WHERE id(n) = id AND NOT n:{BOOKKEEPING_LABEL}
RETURN collect([id, COUNT {{ (n)-->() }}]) AS rows"""
_NODES = f"""
UNWIND $ids AS id MATCH (n) WHERE id(n) = id RETURN collect([{_key("n")}, labels(n), properties(n)]) AS rows"""
_LINKS = f"""
UNWIND $ids AS id MATCH (a)-[r]->(b) WHERE id(a) = id AND NOT b:{BOOKKEEPING_LABEL}
    AND ({is_fact("r")} OR ($predictions AND type(r) = '{PREDICTED}'))
RETURN collect([{_key("a")}, type(r), {_key("b")}, properties(r)]) AS rows"""
_STATEMENTS = f"""
UNWIND $keys AS key MATCH (s:{STATEMENT} {{_kgSubject: key}}) RETURN collect([{STATEMENT_FIELDS}]) AS rows"""


def read_contents(
    database: Database, layout: Layout, predictions: bool, on_progress: Callable[[float], None]
) -> Iterator[list[Statement]]:
    """The statements of each node in turn."""
    top = database.read("MATCH (n) RETURN coalesce(max(id(n)), -1) AS top")[0]["top"]
    for first in range(0, top + 1, _NODES_AT_ONCE):
        sizes = np.array(
            database.read(_SIZES, {"first": first, "last": min(first + _NODES_AT_ONCE - 1, top)})[0]["rows"]
        )
        if len(sizes):
            pages = np.cumsum(sizes[:, 1]) // _ROWS_AT_ONCE
            for ids in np.split(sizes[:, 0], np.flatnonzero(np.diff(pages)) + 1):
                on_progress(int(ids[0]) / (top + 1))
                yield from _page(database, layout, ids.tolist(), predictions)


def _page(database: Database, layout: Layout, ids: list[int], predictions: bool) -> Iterator[list[Statement]]:
    nodes = database.read(_NODES, {"ids": ids})[0]["rows"]
    by_subject: dict[str, list[Statement]] = defaultdict(list)
    for row in database.read(_LINKS, {"ids": ids, "predictions": predictions})[0]["rows"]:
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
        name == default_name(key) or any(text[:MAX_NAME_CHARACTERS] == name for _, text, _ in literals)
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
