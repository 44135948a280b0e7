"""Guessed relationships as Cypher values. Nothing is written, so each is a map that stands in for a relationship."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from kgplugin.matching.blocks import LINKS, Step
from kgplugin.matching.patterns import Pattern
from kgplugin.store.database import Row, quote

ROW = "_kgFound"  # a list: the values of variables, the number of matches that have them, and their links
LINEAGE = f"[_kgL IN {ROW}[-1] | {{link: _kgL, p: ${LINKS}[_kgL][0], known: false}}]"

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


def with_ends(pattern: Pattern, names: Collection[str]) -> list[str]:
    """The nodes and then the relationships among these variables. A relationship brings its ends."""
    hops = [hop for hop in pattern.hops if hop.variable in names]
    ends = {end for hop in hops for end in (hop.start, hop.end)}
    return [node for node in pattern.nodes if node in names or node in ends] + [hop.variable for hop in hops]


def binding(step: Step, names: Sequence[str]) -> str:
    """Clauses that give these variables the values at the start of the list `ROW`. The ends of hops must be bound."""
    values = {name: f"{ROW}[{at}]" for at, name in enumerate(names)}
    nodes = {quote(name): value for name, value in values.items() if name in step.pattern.nodes}
    found = " AND ".join(f"id({node}) = {value}" for node, value in nodes.items())
    text = f"MATCH {', '.join(f'({node})' for node in nodes)} WHERE {found}\n" * bool(nodes)
    for hop in step.pattern.hops:
        if value := values.get(hop.variable):
            stored = f"head(COLLECT {{ MATCH ()-[_kgR]->() WHERE id(_kgR) = {value} RETURN _kgR }})"
            link, start, end = f"${LINKS}[-2 - {value}]", quote(hop.start), quote(hop.end)
            ends = (f"CASE id({start}) WHEN {link}[2] THEN {a} ELSE {b} END" for a, b in ((start, end), (end, start)))
            fields = f"_kgLink: -2 - {value}, _kgType: {link}[1], " + "_kgStart: {}, _kgEnd: {}".format(*ends)
            asked = step.guessable.get(hop.variable)
            fields += f", _kgProperties: {asked}, {asked[1:-1]}" if asked else ", _kgProperties: {}"
            either = f"CASE WHEN {value} >= 0 THEN {stored} WHEN {value} < -1 THEN {{{fields}}} END"
            text += f"WITH *, {either} AS {quote(hop.variable)}\n"
    return text


def unwinding(step: Step, table: str) -> str:
    """Clauses with a row for each match that the engine found for the seeds. `LINEAGE` is then its lineage."""
    key = " + ' ' + ".join(f"toString(id({quote(seed)}))" for seed in step.seeds) or "''"
    repeats = f"UNWIND range(1, {ROW}[-2]) AS _kgRepeat\n" * (not step.merges)
    return f"UNWIND ${table}[{key}] AS {ROW}\n{binding(step, step.kept)}{repeats}"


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
