"""Reads verdicts. An acceptance is the provenance on its relationship, and a rejection is a record."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import VALUES, is_fact, review_id
from kgplugin.store.writeback.anchors import Execute
from kgplugin.store.writeback.records import ANCHORS, OLD_REJECTION, REJECTION, VALUE_VERDICT, with_ends

IS_ACCEPTED = f"x.kgReviewedAt IS NOT NULL AND x.kgRun IS NOT NULL AND {is_fact('x')}"
_ENDS = "id(s) AS source, id(o) AS target"
# Provenance may have come back through a file, in other types.
_ABOUT = (
    f"toStringOrNull({review_id('x')}) AS id, toStringOrNull(x.kgModel) AS model, "
    "toFloatOrNull(x.kgPredictedConfidence) AS confidence, toStringOrNull(x.kgReviewedBy) AS reviewed_by, "
    "split(toStringOrNull(x.kgReviewedAt), '[')[0] AS reviewed_at, x._kgReviewer AS reviewer_id, "
    "[] + coalesce(x.kgComments, []) AS comments"
)


@dataclass(frozen=True)
class Verdict:
    id: str  # never reused; that of the prediction, if there was one
    source: int  # a node id
    type: str
    target: int
    qualifiers: str | None  # as `qualifiers_text` gives them
    accepted: bool
    model: str | None
    confidence: float | None  # that was claimed; None, like the model, for a link that was never proposed
    reviewed_at: str  # ISO 8601
    reviewed_by: str | None
    reviewer_id: str | None
    comments: list[str]
    relationship: int | None = None  # of an accepted link
    value: Any = None  # of a verdict on a property or label

    @property
    def record(self) -> str | None:
        """The label of the node that holds it. An accepted link holds its own."""
        return VALUE_VERDICT if self.model == VALUES else None if self.accepted else REJECTION


def list_verdicts(database: Database, accepted: bool | None = None) -> list[Verdict]:
    """The committed verdicts whose nodes exist, newest first. Finding the accepted links reads every relationship."""
    verdicts = [] if accepted else rejection_verdicts(database.read)
    if accepted is not False:
        verdicts += acceptance_verdicts(database.read)
    verdicts += (verdict for verdict in value_verdicts(database.read) if accepted in (None, verdict.accepted))
    return sorted(verdicts, key=lambda verdict: (verdict.reviewed_at or "", verdict.id), reverse=True)


def acceptance_verdicts(execute: Execute, condition: str = "true", **parameters: Any) -> list[Verdict]:
    """Those whose relationship `x` meets the condition."""
    rows = execute(
        f"MATCH (s)-[x]->(o) WHERE {IS_ACCEPTED} AND ({condition}) "
        f"RETURN {_ENDS}, type(x) AS type, x.kgQualifiers AS qualifiers, id(x) AS relationship, {_ABOUT}",
        parameters,
    )
    return [Verdict(accepted=True, **row) for row in rows]


def rejection_verdicts(execute: Execute, condition: str = "true", **parameters: Any) -> list[Verdict]:
    """Those whose record `x` meets the condition."""
    rows = _rejections(execute, condition, f"x.type AS type, x.qualifiers AS qualifiers, {_ABOUT}", parameters)
    return list({row["id"]: Verdict(accepted=False, **row) for row in rows}.values())


def value_verdicts(execute: Execute, condition: str = "true", **parameters: Any) -> list[Verdict]:
    """Those on properties and labels whose record `x` meets the condition."""
    columns = f"x.type AS type, null AS qualifiers, x.accepted AS accepted, x.value AS value, {_ABOUT}"
    records = execute(f"MATCH (x:{VALUE_VERDICT}) WHERE {condition} RETURN {ANCHORS}, {columns}", parameters)
    return [Verdict(**row) for row in with_ends(execute, records)]


def qualifiers_text(qualifiers: Mapping[str, Any] | None) -> str | None:
    """As a prediction and its rejection hold them."""
    return json.dumps(qualifiers, sort_keys=True, default=str) if qualifiers else None


def rejected_links(database: Database, qualifiers: str | None) -> list[tuple[int, str, int]]:
    """(source id, type, target id) of the links rejected outright or under these qualifiers."""
    return list(rejected_under(database.read, qualifiers))


def rejected_under(execute: Execute, qualifiers: str | None) -> set[tuple[int, str, int]]:
    condition = "x.qualifiers IS NULL OR x.qualifiers = $qualifiers"
    rows = _rejections(execute, condition, "x.type AS type", {"qualifiers": qualifiers})
    return {(row["source"], row["type"], row["target"]) for row in rows}


def _rejections(execute: Execute, condition: str, columns: str, parameters: Row) -> list[Row]:
    # The old form first, so that one which is migrated between the two reads is seen twice and not missed.
    old = execute(f"MATCH (s)-[x:{OLD_REJECTION}]->(o) WHERE {condition} RETURN {_ENDS}, {columns}", parameters)
    records = execute(f"MATCH (x:{REJECTION}) WHERE {condition} RETURN {ANCHORS}, {columns}", parameters)
    return old + with_ends(execute, records)
