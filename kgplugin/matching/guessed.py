"""Guessed relationships as Cypher values. Nothing is written, so each is a map that stands in for a relationship."""

from collections.abc import Callable
from typing import Any

from kgplugin.matching.blocks import GUESSES
from kgplugin.matching.patterns import Hop
from kgplugin.store.database import Row, quote

# What each function gives for a map that stands in for its argument.
FIELDS = {
    "TYPE": "_kgX._kgType",
    "STARTNODE": "_kgX._kgStart",
    "ENDNODE": "_kgX._kgEnd",
    "ID": "-1 - _kgX._kgLink",
    "ELEMENTID": "'guess:' + toString(_kgX._kgLink)",
    "PROPERTIES": "_kgX._kgProperties",
    "KEYS": "keys(_kgX._kgProperties)",
    "NODES": "_kgX._kgNodes",
    "RELATIONSHIPS": "_kgX._kgRelationships",
    "LENGTH": "size(_kgX._kgRelationships)",
}


def entry(node: int, link: int, score: float, type_: str, outgoing: bool) -> list[Any]:
    """A guess as `expansion` reads it."""
    return [node, link, score, type_, outgoing]


def expansion(hop: Hop, key: str | None, closes: bool, guard: str, qualifiers: str, why: str) -> str:
    """A clause that follows the hop over stored relationships and the guesses under `key`. `why` is its lineage."""
    start, end, variable = quote(hop.start), quote(hop.end), quote(hop.variable)

    def returned(relationship: str, lineage: str, node: str = end) -> str:
        return f"RETURN {relationship} AS {variable}, {lineage} AS {why}" + f", {node} AS {end}" * (not closes)

    branches = [f"MATCH {hop.text()}{guard} {returned(variable, '[]')}"]
    if key:
        place = f"toString(id({start}))" + f" + ' ' + toString(id({end}))" * closes
        found = "" if closes else f"MATCH ({end}) WHERE id({end}) = _kgG[0] "
        ends = (f"CASE WHEN _kgG[4] THEN {first} ELSE {second} END" for first, second in ((start, end), (end, start)))
        fields = "_kgLink: _kgG[1], _kgType: _kgG[3], _kgStart: {}, _kgEnd: {}".format(*ends)
        asked = f", {qualifiers[1:-1]}" if qualifiers else ""
        relationship = f"{{{fields}, _kgProperties: {qualifiers or '{}'}{asked}}}"
        factor = "[{link: _kgG[1], p: _kgG[2], known: false}]"
        branches.append(f"UNWIND ${GUESSES}.{key}[{place}] AS _kgG {found}{returned(relationship, factor)}")
    if hop.skippable:
        same = f"UNWIND CASE WHEN {start} = {end} THEN [1] END AS _kgG " * closes
        branches.append(same + returned("null", "[]", start))
    imported = ", ".join(dict.fromkeys([start, end] if closes else [start]))
    return f"CALL ({imported}) {{ {' UNION ALL '.join(branches)} }}"


def call(function: str, argument: str) -> str:
    """A function of a relationship or path that may be guessed. The outer map hides its type from Cypher's checker."""
    guessed = "CASE WHEN _kgX IS :: MAP THEN coalesce(_kgX._kgLink, _kgX._kgNodes) IS NOT NULL END"
    value = f"CASE WHEN {guessed} THEN {FIELDS[function]} ELSE {function}(_kgX) END"
    return f"{{x: [_kgX IN [{{x: {argument}}}.x] | {value}][0]}}.x"


def shown(value: Any, describe: Callable[[int], Row]) -> Any:
    """A returned value, with its guessed relationships and paths as plain maps."""
    if isinstance(value, list):
        return [shown(item, describe) for item in value]
    if not isinstance(value, dict):
        return value
    if "_kgLink" in value:
        return describe(value["_kgLink"]) | {"properties": value["_kgProperties"]}
    if "_kgNodes" in value:
        return {"nodes": value["_kgNodes"], "relationships": shown(value["_kgRelationships"], describe)}
    return {key: shown(item, describe) for key, item in value.items()}
