"""Reads the properties of nodes and relationships as the loaders' values, the same over Bolt and through the jar."""

from typing import Any

from kgloaders.natives import Constructed
from kgloaders.property_graph.values import COORDINATES, Value, parser, to_json
from kgplugin.store.reserved import PREFIX

Properties = dict[str, Value]

_SCALARS = "STRING", "INTEGER", "FLOAT", "BOOLEAN"
_PLAIN = " | ".join([*_SCALARS, *(f"LIST<{scalar}>" for scalar in _SCALARS)])


def properties_expression(variable: str) -> str:
    """Cypher for what `read_properties` takes. The plugin's own properties and estimates are left out."""
    value = f"{variable}[k]"
    estimate = f"k = 'kgConfidence' AND coalesce({value} = {variable}._kgConfidenceValues[-1], false)"
    return f"""[k IN keys({variable}) WHERE NOT k STARTS WITH '{PREFIX}' AND NOT ({estimate}) |
        CASE WHEN {value} IS :: {_PLAIN} THEN [k, {value}]
        ELSE [k, [v IN [] + {value} | toString(v)], valueType({value})] END]"""


def read_properties(entries: list[list[Any]]) -> Properties:
    return {key: _constructed(value, *type_) if type_ else value for key, value, *type_ in entries}


def _constructed(texts: list[str], cypher_type: str) -> Value:
    name = cypher_type.removeprefix("LIST<").partition(" NOT NULL")[0].removeprefix("ZONED ").replace(" ", "").lower()
    values = list(map(parser(name), texts))
    return values if cypher_type.startswith("LIST") else values[0]


def comparable(value: Value) -> str | None:
    """Equal for a value that is to be written and for what Neo4j gives back of it."""
    return None if value is None else to_json(_respelt(value))


def _respelt(value: Value) -> Value:
    if type(value) is list:
        return list(map(_respelt, value))
    if type(value) is not Constructed or value.function == COORDINATES:
        return value
    point = "{{latitude: {}, longitude: {}}}".format
    return parser(value.function)(point(*value.text.split(" ")) if value.function == "point" else value.text)
