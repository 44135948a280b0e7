"""Reads what the database already says about a batch's subjects, inside the batch's transaction."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from kgloaders.statements import Statement
from kgplugin.store.database import Database, quote
from kgplugin.store.layout import STATEMENT
from kgplugin.store.loading.prepared import Prepared
from kgplugin.store.properties import Properties, properties_expression, read_properties
from kgplugin.store.reserved import is_fact
from kgplugin.store.statements import LINK_FIELDS, STATEMENT_FIELDS, link_of, value_of

_LINKS = f"""
UNWIND $subjects AS subject MATCH (a)-[r{{types}}]->(b) WHERE id(a) = subject
    AND ((id(b) IN $targets AND type(r) IN $types) OR ($reified AND r._kgId IS NOT NULL)) AND {is_fact("r")}
RETURN collect([id(r), {properties_expression("r")}, a.uri, type(r), b.uri, {LINK_FIELDS}]) AS rows"""
_TYPES_IN_USE = """
CALL db.relationshipTypes() YIELD relationshipType AS type WHERE type IN $types RETURN collect(type) AS types"""
_STATEMENTS = f"""
UNWIND $keys AS key MATCH (s:{STATEMENT} {{_kgSubject: key}}) RETURN collect([id(s), {STATEMENT_FIELDS}]) AS rows"""
_VALUES = f"""
UNWIND $subjects AS subject MATCH (n) WHERE id(n) = subject
RETURN collect([n.uri, coalesce(n._kgValues, []), n._kgRevision, {properties_expression("n")}]) AS rows"""


@dataclass
class Stored:
    """One subject's statements, each with the id of its relationship or statement node (None for a node's value)."""

    statements: dict[Statement, int | None] = field(default_factory=dict)
    revision: int | None = None
    entries: dict[int | None, list[Any]] = field(default_factory=dict)  # of properties, by relationship

    def properties(self, link: int | None = None) -> Properties:
        """As they are now: of a relationship, or of the subject's node."""
        return read_properties(self.entries.get(link, []))


def read_stored(database: Database, batch: Prepared, node_ids: dict[str, int], by_type: bool) -> dict[str, Stored]:
    """Of relationships, only those that the batch could repeat or, having ids, replace."""
    subjects = {key: node_ids[key] for key in batch.subjects if key in node_ids}
    stored: dict[str, Stored] = defaultdict(Stored)
    if not subjects:
        return stored
    ids = list(subjects.values())
    # Naming the types spares a walk over all of a hub's relationships, but needs a new plan each time.
    types = database.write(_TYPES_IN_USE, {"types": batch.types})[0]["types"] if by_type else batch.types
    query = _LINKS.replace("{types}", ":" + "|".join(map(quote, types)) if by_type else "")
    targets = [node_ids[key] for key in batch.targets if key in node_ids]
    parameters = {"subjects": ids, "targets": targets, "types": types, "reified": batch.has_ids}
    for id_, entries, *fields in database.write(query, parameters)[0]["rows"] if types else ():
        subject, link = stored[fields[0]], _as_loaded(link_of(*fields))
        # Of two copies, the one with fewer properties is the load's.
        if link not in subject.statements or len(entries) < len(subject.entries[subject.statements[link]]):
            subject.statements[link], subject.entries[id_] = id_, entries
    if database.write(f"MATCH (s:{STATEMENT}) RETURN count(s) AS n")[0]["n"]:
        for id_, *fields in database.write(_STATEMENTS, {"keys": list(subjects)})[0]["rows"]:
            stored[fields[0]].statements[Statement(*fields)] = id_
    nodes = database.write(_VALUES, {"subjects": ids})[0]["rows"] if batch.has_literals else ()
    for key, values, revision, entries in nodes:
        stored[key].statements.update((value_of(key, text), None) for text in values)
        stored[key].revision, stored[key].entries[None] = revision, entries
    return stored


def _as_loaded(link: Statement) -> Statement:
    """An annotation keeps the confidence that was loaded, whatever the property says now."""
    stated = link.detail and '"confidence":' in link.detail and link.details().confidence
    return link._replace(confidence=float(stated[1])) if stated else link
