"""A statement as the properties of a relationship or of a statement node, and back."""

from typing import Any

import msgspec

from kgloaders.natives import Constructed, native
from kgloaders.properties import Properties, statement_properties
from kgloaders.property_graph.values import COORDINATES
from kgloaders.statements import NO_VALUE, SOME_VALUE, Detail, Statement

# Cypher for what `link_of` and `statement_of` take.
LINK_FIELDS = "r._kgGraph, r._kgId, r.confidence, r._kgDetail"
STATEMENT_FIELDS = (
    "s._kgSubject, s._kgType, s._kgObject, s._kgDatatype, s._kgGraph, s._kgId, s.confidence, s._kgDetail, s._kgAsserted"
)

# Whether a statement denies a link, and its properties as `as_parameters` gives them.
Creation = tuple[bool, dict[str, Any], list[list[Any]]]

_COORDINATES = """[p IN [[part IN split(text, ' ') | toFloat(part)]] | CASE size(p)
    WHEN 3 THEN point({srid: toInteger(p[0]), x: p[1], y: p[2]})
    ELSE point({srid: toInteger(p[0]), x: p[1], y: p[2], z: p[3]}) END][0]"""

_decode_value = msgspec.json.Decoder(tuple[str, str, str, str | None]).decode


def is_node_value(statement: Statement) -> bool:
    """Whether it is kept on its subject's node alone."""
    return statement.is_plain and statement.asserted and statement.datatype not in (None, SOME_VALUE, NO_VALUE)


def value_text(statement: Statement) -> str:
    """An entry of a node's `_kgValues`."""
    return msgspec.json.encode(statement[1:5]).decode()


def value_of(subject: str, text: str) -> Statement:
    return Statement(subject, *_decode_value(text))


def link_of(subject: str, type_: str, target: str, graph: Any, id_: Any, confidence: Any, detail: Any) -> Statement:
    """Users may have put anything in `confidence`."""
    number = float(confidence) if type(confidence) in (int, float) else None
    return Statement(subject, type_, target, None, graph, id_, number, detail)


def properties_of(statement: Statement, detail: Detail) -> Properties:
    properties = statement_properties(detail, statement.id) if statement.detail else {}
    exact = {"_kgGraph": statement.graph, "_kgId": statement.id, "_kgDetail": statement.detail}
    own: dict[str, Any] = {"confidence": statement.confidence, **exact}
    if not statement.is_link:
        own |= {
            "_kgSubject": statement.subject,
            "_kgType": statement.predicate,
            "_kgObject": statement.object,
            "_kgDatatype": statement.datatype,
            "_kgAsserted": statement.asserted,
        }
        if statement.datatype not in (None, SOME_VALUE, NO_VALUE):
            own["_kgValue"] = native(statement.object, statement.datatype)
    return properties | {key: value for key, value in own.items() if value is not None}


def creation_of(statement: Statement, detail: Detail) -> Creation:
    denied_link = statement.datatype is None and detail.denies
    denies = statement.datatype == NO_VALUE if statement.asserted else denied_link
    return denies, *as_parameters(properties_of(statement, detail))


def as_parameters(properties: dict[str, Any]) -> tuple[dict[str, Any], list[list[Any]]]:
    """Plain values, and [key, function, texts, whether a list] for those that `set_constructed` must construct."""
    plain, constructed = {}, []
    for key, value in properties.items():
        if type(value) is Constructed:
            constructed.append([key, value.function, [value.text], False])
        elif type(value) is list and value and type(value[0]) is Constructed:
            constructed.append([key, value[0].function, [item.text for item in value], True])
        else:
            plain[key] = value
    return plain, constructed


def set_constructed(variable: str, constructed: str) -> str:
    """Cypher that sets what `as_parameters` could not give as plain values."""
    functions = "date", "datetime", "localdatetime", "time", "localtime", "duration"
    cases = " ".join(f"WHEN '{function}' THEN {function}(text)" for function in functions)
    cases += f" WHEN '{COORDINATES}' THEN {_COORDINATES}"
    point = "point({latitude: toFloat(split(text, ' ')[0]), longitude: toFloat(split(text, ' ')[1])})"
    return f"""
    FOREACH (c IN {constructed} | FOREACH (values IN [[text IN c[2] | CASE c[1] {cases} ELSE {point} END]] |
        SET {variable}[c[0]] = CASE WHEN c[3] THEN values ELSE values[0] END))"""
