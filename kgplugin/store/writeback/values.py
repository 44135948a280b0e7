"""Predicted properties and labels, and the verdicts on them.

The prediction is a PREDICTED relationship from the node to itself, so it is listed, replaced and undone as a link is.
Its type is `.name` for a property and `:Name` for a label. Either verdict on it is a record.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from kgplugin.errors import InputError
from kgplugin.store.database import Database, Row
from kgplugin.store.value_forms import CONSTRUCTORS
from kgplugin.store.writeback.anchors import Execute
from kgplugin.store.writeback.records import ANCHORS, VALUE_VERDICT, with_ends
from kgplugin.store.writeback.transactions import locked

PROPERTY, LABEL = ".", ":"
_NODE = "MATCH (n) WHERE id(n) = $node"
_CASES = " ".join(f"WHEN '{function}' THEN {function}(x.value)" for function in CONSTRUCTORS.values())
_TYPED = f"CASE x.valueType {_CASES} ELSE x.value END"


def rejected_values(execute: Execute, types: Sequence[str] | None = None) -> dict[tuple[int, str], list[Any]]:
    """By node id and type."""
    records = execute(
        f"MATCH (x:{VALUE_VERDICT}) WHERE NOT x.accepted AND ($types IS NULL OR x.type IN $types) "
        f"RETURN {ANCHORS}, x.type AS type, x.value AS value",
        {"types": types},
    )
    rejected: dict[tuple[int, str], list[Any]] = {}
    for record in with_ends(execute, records):
        rejected.setdefault((record["source"], record["type"]), []).append(record["value"])
    return rejected


def settled(database: Database, predictions: Mapping[Any, Row]) -> set[Any]:
    """The keys of those whose node has the property or label by now, or whose value was rejected."""
    rejected = rejected_values(database.write, sorted({row["type"] for row in predictions.values()}))
    held = database.write(
        "UNWIND $rows AS row MATCH (n) WHERE id(n) = row.node WITH row, n, substring(row.type, 1) AS name "
        f"WHERE CASE WHEN row.type STARTS WITH '{LABEL}' THEN name IN labels(n) ELSE n[name] IS NOT NULL END "
        "RETURN row.key AS key",
        {"rows": [{"key": key, "node": row["source"], "type": row["type"]} for key, row in predictions.items()]},
    )
    wrong = (key for key, row in predictions.items() if row["value"] in rejected.get((row["source"], row["type"]), ()))
    return {*wrong, *(row["key"] for row in held)}


def apply(database: Database, node: int, record: int) -> None:
    """Give the node the value of an acceptance. A value of the user's own is never overwritten."""
    parameters = {"node": node, "x": record}
    both = f"{_NODE} MATCH (x) WHERE id(x) = $x WITH n, x, substring(x.type, 1) AS name"
    # The lock comes first, so that no value of the user's can commit between the check and the write.
    [found] = database.write(
        f"{both} {locked('n')} RETURN name, x.type STARTS WITH '{LABEL}' AS isLabel, "
        f"name IN labels(n) AS labelled, n[name] IS NOT NULL AS held, n[name] = {_TYPED} AS same",
        parameters,
    )
    if found["labelled"] if found["isLabel"] else found["same"]:
        database.write(f"{both} SET x._kgStoredBefore = true", parameters)
    elif found["isLabel"]:
        database.write(f"{both} SET n:$(name)", parameters)
    elif found["held"]:
        raise InputError(f"The node has its own value of '{found['name']}' by now, which stays. Reject the prediction.")
    else:
        database.write(f"{both} SET n[name] = {_TYPED}", parameters)


def take_back(database: Database, node: int, verdict: str) -> None:
    """Remove what an acceptance gave the node, unless the user has changed it since, or had set it before."""
    given = (
        f"{_NODE} MATCH (x:{VALUE_VERDICT} {{kgId: $id}}) WHERE x.accepted AND x._kgStoredBefore IS NULL "
        f"{locked('n')} WITH n, x, substring(x.type, 1) AS name WHERE x.type STARTS WITH"
    )
    parameters = {"node": node, "id": verdict}
    database.write(f"{given} '{LABEL}' REMOVE n:$(name)", parameters)
    database.write(f"{given} '{PROPERTY}' AND n[name] = {_TYPED} SET n[name] = null", parameters)
