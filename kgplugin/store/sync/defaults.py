"""Fills in what a projection leaves out, from the data."""

from msgspec.structs import replace

from kgplugin.errors import InputError, unknown
from kgplugin.provenance import PROVENANCE
from kgplugin.store.database import Database, quote
from kgplugin.store.keys import choose_key, is_entity
from kgplugin.store.layout import qualifier_properties
from kgplugin.store.reserved import is_fact, is_reserved
from kgplugin.store.sync.projection import Projection

_DEFAULT_CONFIDENCE = "confidence"
_ESTIMATED = "MATCH ()-[r]->() WHERE r._kgConfidenceValues IS NOT NULL RETURN 1 LIMIT 1"


def with_defaults(database: Database, projection: Projection) -> Projection:
    """The projection with its key, qualifiers and confidence decided."""
    if projection.resolved:
        return projection
    properties = tokens(database, "propertyKey")
    _check_names(database, projection, properties)
    key, notes = choose_key(database, projection.labels) if projection.key is None else (projection.key, [])
    confidence = projection.confidence
    if candidate := confidence or (_DEFAULT_CONFIDENCE in properties and _DEFAULT_CONFIDENCE):
        found, fault = _inspect_confidence(database, projection, candidate)
        if fault and confidence:
            raise InputError(fault)
        notes += [f"{fault} It is not used."] if fault else []
        confidence = confidence or (candidate if found and not fault else None)
    named = projection.qualifiers
    qualifiers = qualifier_properties(database).keys() - set(PROVENANCE) if named is None else set(named)
    return replace(
        projection,
        key=key,
        confidence=confidence,
        qualifiers=sorted(qualifiers - {confidence}),
        notes=notes,
        resolved=True,
    )


def tokens(database: Database, kind: str) -> list[str]:
    """The database's names of one kind: `label`, `relationshipType` or `propertyKey`."""
    return database.read(f"CALL db.{kind}s() YIELD {kind} RETURN collect({kind}) AS names")[0]["names"]


def property_names(database: Database) -> list[str]:
    """Those that the user's nodes may have."""
    return [name for name in tokens(database, "propertyKey") if not is_reserved(name) and name not in PROVENANCE]


def _check_names(database: Database, projection: Projection, properties: list[str]) -> None:
    key = projection.key
    per_label = key if isinstance(key, dict) else {}
    named = [key if isinstance(key, str) else None, *per_label.values(), projection.confidence]
    _check("property", [name for name in [*named, *(projection.qualifiers or ())] if name is not None], properties)
    if "kgConfidence" in [projection.confidence, *(projection.qualifiers or ())] and database.read(_ESTIMATED):
        raise InputError("'kgConfidence' holds a model's estimates, and those never feed training.")
    if labels := [*(projection.labels or ()), *per_label]:
        _check("label", labels, tokens(database, "label"))
    if projection.types:
        _check("relationship type", projection.types, tokens(database, "relationshipType"))


def _check(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def _inspect_confidence(database: Database, projection: Projection, name: str) -> tuple[bool, str | None]:
    """Whether any fact has the property, and what is wrong with its values."""
    [row] = database.read(
        f"MATCH (a)-[r]->(b) WHERE r.{quote(name)} IS NOT NULL AND {is_fact('r')} "
        f"AND {is_entity(projection.labels, 'a')} AND {is_entity(projection.labels, 'b')} "
        f"AND ($types IS NULL OR type(r) IN $types) WITH r, r.{quote(name)} AS value "
        "WITH CASE WHEN NOT coalesce(0 <= value <= 1, false) "
        "THEN [elementId(r), type(r), coalesce(toStringOrNull(value), 'a list')] END AS bad "
        "RETURN count(*) AS found, count(bad) AS wrong, min(bad) AS example",
        {"types": projection.types or None},
    )
    if not row["wrong"]:
        return bool(row["found"]), None
    element, type_, value = row["example"]
    return True, (
        f"The property '{name}' is not a number from 0 to 1 on {row['wrong']:,} of {row['found']:,} relationships: "
        f"it is {value} on the {type_} relationship {element}."
    )
