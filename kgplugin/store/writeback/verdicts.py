"""Accepting and rejecting predictions."""

import json
from collections.abc import Mapping
from typing import Any

from kgplugin.errors import InputError
from kgplugin.store.database import Database, NodeRef, RelationshipRef, Row, quote
from kgplugin.store.reserved import PREDICTED, RUN_MARK

# Under other names, so that provenance is never read as a qualifier or as the fact's own confidence.
_PROVENANCE = (
    "r.kgModel = p.model, r.kgRun = p.run, r.kgPredictedConfidence = p.confidence, r.kgRule = p.rule, "
    "r.kgEvidence = p.evidence, r.kgReasons = p.reasons, r.kgReviewedAt = datetime(), r.kgReviewedBy = $user"
)


def record_verdict(database: Database, relationship: int, accepted: bool) -> Row:
    """Replace a prediction, and every other of the same link, by a fact or by the memory of its rejection."""
    match = f"MATCH (s)-[p:{PREDICTED}]->(o) WHERE id(p) = $id AND p.{RUN_MARK} IS NOT NULL"
    found = database.write(
        f"{match} RETURN id(s) AS source, p.type AS type, id(o) AS target, p.qualifiers AS qualifiers",
        {"id": relationship},
    )
    if not found:
        raise InputError(f"Relationship {relationship} is not an unreviewed {PREDICTED} relationship.")
    link = found[0]
    qualifiers = link["qualifiers"]
    properties = json.loads(qualifiers or "{}") if accepted else {"type": link["type"], "qualifiers": qualifiers}
    [made] = database.write(
        f"{match} CREATE (s)-[r:{quote(link['type']) if accepted else '_kgRejected'} $properties]->(o) "
        f"SET {_PROVENANCE} RETURN id(r) AS id",
        {"id": relationship, "properties": properties, "user": database.user},
    )
    database.write(
        f"MATCH (s)-[p:{PREDICTED}|_kgReplaced]->(o) WHERE id(s) = $source AND id(o) = $target AND p.type = $type "
        f"AND p.{RUN_MARK} IS NOT NULL AND coalesce(p.qualifiers, '') = coalesce($qualifiers, '') DELETE p",
        link,
    )
    return {
        "source": NodeRef(link["source"]),
        "type": link["type"],
        "target": NodeRef(link["target"]),
        "verdict": "accepted" if accepted else "rejected",
        "relationship": RelationshipRef(made["id"]) if accepted else None,
    }


def qualifiers_text(qualifiers: Mapping[str, Any] | None) -> str | None:
    """As a prediction and its rejection hold them."""
    return json.dumps(qualifiers, sort_keys=True, default=str) if qualifiers else None


def rejected_links(database: Database, qualifiers: str | None) -> list[tuple[int, str, int]]:
    """(source id, type, target id) of the links rejected outright or under these qualifiers."""
    rows = database.read(
        "MATCH (s)-[r:_kgRejected]->(o) WHERE r.qualifiers IS NULL OR r.qualifiers = $qualifiers "
        "RETURN id(s) AS source, r.type AS type, id(o) AS target",
        {"qualifiers": qualifiers},
    )
    return [(row["source"], row["type"], row["target"]) for row in rows]
