"""Stable identities for nodes, since Neo4j reuses its own ids."""

from collections.abc import Iterator, Sequence

from kgloaders.property_graph.header import ROW_KEY
from kgplugin.store.database import Database, quote
from kgplugin.store.layout import Layout
from kgplugin.store.reserved import BOOKKEEPING_LABEL, is_reserved

Key = str | dict[str, str]

# Keys of these nodes are never prefixed, so that they equal the names in the files they were loaded from.
_LOADED_LABEL = "Resource"
# What neosemantics keeps about itself.
_FOREIGN_BOOKKEEPING = "_GraphConfig", "_NsPrefDef", "_MapDef", "_MapNs"
_PREFERRED = "uri", "iri", "id", "uuid", "key", "identifier", "code", "name", "title"
_LABELS_BY_SIZE = "UNWIND labels(n) AS label RETURN label, count(*) AS nodes ORDER BY nodes DESC, label"
_SAMPLE = 100
_MOST_TRIED = 6


def is_entity(labels: Sequence[str] | None = None, variable: str = "n") -> str:
    """A Cypher condition: the node is the user's data, and has one of the labels."""
    hidden = "|".join((BOOKKEEPING_LABEL, *_FOREIGN_BOOKKEEPING))
    wanted = f" AND {variable}:{'|'.join(map(quote, labels))}" if labels else ""
    return f"NOT {variable}:{hidden}{wanted}"


def key_expression(key: Key, prefixed: bool = True) -> str:
    """Cypher for the key of node `n`. Keys that differ by label read `Label:value`."""
    if isinstance(key, str):
        return f"toStringOrNull(n.{quote(key)})"
    cases = [
        f"WHEN n:{quote(label)} THEN {_prefix(label) if prefixed else ''}toStringOrNull(n.{quote(name)})"
        for label, name in sorted(key.items(), key=lambda item: (item[0] != _LOADED_LABEL, item[0]))
    ]
    return f"CASE {' '.join(cases)} END" if cases else "null"


def _prefix(label: str) -> str:
    text = label.replace("\\", "\\\\").replace("'", "\\'")
    return "" if label == _LOADED_LABEL else f"'{text}:' + "


def choose_key(database: Database, labels: Sequence[str] | None) -> tuple[Key, list[str]]:
    """Keys from uniqueness constraints, else from properties that are unique in the data, with notes that say so.

    Of those, the keys of node files come first, and the ids that such files did not store come last.
    """
    chosen, loaded = _constrained(database, labels), Layout.read(database).keys
    notes = []
    stages: list[list[str] | None] = [[name for name in loaded if name != ROW_KEY], None]
    if ROW_KEY in loaded:
        # Nodes without a label can have no key by label.
        stages.insert(1 if database.read("MATCH (n:!%) RETURN 1 LIMIT 1") else 2, [ROW_KEY])
    for names in (stage for stage in stages if stage != []):
        if not chosen and (name := _unique_property(database, is_entity(labels), names=names)):
            return name, [f"No uniqueness constraint applies, so the key is '{name}', which is unique in the data."]
        for row in database.read(f"MATCH (n) WHERE {_keyless(labels, chosen)} {_LABELS_BY_SIZE}"):
            label = row["label"]
            uncovered = database.read(f"MATCH (n:{quote(label)}) WHERE {_keyless(labels, chosen)} RETURN 1 LIMIT 1")
            if uncovered and (name := _unique_property(database, is_entity(labels), label, names)):
                chosen[label] = name
                notes.append(f"The key of :{label} is '{name}', which is unique in the data.")
    return chosen, notes


def key_candidates(database: Database, labels: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """Properties that may identify a node with these labels, best first, each with the labels that it holds among."""
    yield from (([label], name) for label, name in _constraints(database) if label in labels)
    yield from ((list(labels), name) for name in _unique_in_sample(database, f"MATCH (n) WHERE {is_entity(labels)}"))


def _keyless(labels: Sequence[str] | None, chosen: dict[str, str]) -> str:
    return is_entity(labels) + "".join(f" AND NOT n:{quote(label)}" for label in chosen)


def _constraints(database: Database) -> list[tuple[str, str]]:
    """(label, property), best first."""
    single = [(row["label"], row["properties"][0]) for row in database.constraints() if len(row["properties"]) == 1]
    return sorted(single, key=lambda pair: _preference(pair[1]))


def _constrained(database: Database, labels: Sequence[str] | None) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for label, name in _constraints(database):
        # A constraint says nothing of nodes that lack its property.
        used = f"MATCH (n:{quote(label)}) WHERE n.{quote(name)} IS NOT NULL AND {is_entity(labels)} RETURN 1 LIMIT 1"
        if label not in chosen and database.read(used):
            chosen[label] = name
    return chosen


def _unique_property(
    database: Database, condition: str, label: str | None = None, names: list[str] | None = None
) -> str | None:
    """One of `names`, if they are given."""
    match = f"MATCH (n{':' + quote(label) if label else ''}) WHERE {condition}"
    for name in _unique_in_sample(database, match, names):
        unique = f"{match} RETURN count(n) = count(DISTINCT {key_expression(name)}) AS unique"
        if database.read(unique)[0]["unique"]:
            return name
    return None


def _unique_in_sample(database: Database, match: str, among: list[str] | None = None) -> list[str]:
    sample = database.read(
        f"{match} WITH n LIMIT {_SAMPLE} WITH collect(n) AS nodes UNWIND nodes AS n "
        "UNWIND keys(n) AS name WITH size(nodes) AS size, name, n[name] AS value WHERE value IS :: STRING | INTEGER "
        "WITH size, name, count(DISTINCT value) AS values, count(toIntegerOrNull(value) = value OR null) AS numbers "
        "WHERE values = size RETURN name, numbers"
    )
    if among:
        return sorted((row["name"] for row in sample if row["name"] in among), key=_preference)
    # A number that merely happens to be unique, such as a rank or an age, would pass from one node to another.
    names = [row["name"] for row in sample if not row["numbers"] or _preference(row["name"])[0] <= len(_PREFERRED)]
    return sorted((name for name in names if not is_reserved(name)), key=_preference)[:_MOST_TRIED]


def _preference(name: str) -> tuple[float, str]:
    folded = name.casefold()
    if folded in _PREFERRED:
        return _PREFERRED.index(folded), name
    like_an_id = folded.endswith(("_id", "_key")) or name.endswith(("Id", "ID", "Key"))
    return _PREFERRED.index("name") - 0.5 if like_an_id else len(_PREFERRED) + 1, name
