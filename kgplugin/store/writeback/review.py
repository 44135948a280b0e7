"""Accepting and rejecting links, commenting on them, and withdrawing a verdict. The caller holds the writers' lock."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from kgplugin.errors import InputError
from kgplugin.provenance import PROVENANCE
from kgplugin.store.database import Database, Row, quote
from kgplugin.store.reserved import BOOKKEEPING_LABEL, PREDICTED, PREFIX, RUN_MARK, VALUES, is_fact, review_id
from kgplugin.store.writeback import records, reopening, values
from kgplugin.store.writeback.anchors import anchor_nodes
from kgplugin.store.writeback.predictions import OWN_PROPERTIES, TYPED
from kgplugin.store.writeback.qualifier_types import type_qualifiers
from kgplugin.store.writeback.records import ANCHORS, REJECTION, VALUE_VERDICT
from kgplugin.store.writeback.runs import User
from kgplugin.store.writeback.transactions import Batches, delete_own, locked
from kgplugin.store.writeback.verdicts import (
    IS_ACCEPTED,
    Verdict,
    acceptance_verdicts,
    rejection_verdicts,
    value_verdicts,
)

_ELEMENT_ID = re.compile(r"\d+:[0-9a-f-]{36}:\d+")
_ENDS = "MATCH (s) WHERE id(s) = $source MATCH (o) WHERE id(o) = $target"
_RELATIONSHIP, _NODE = "MATCH ()-[x]->() WHERE id(x) = $x", "MATCH (x) WHERE id(x) = $x"
_PREDICTION = "MATCH ()-[p]->() WHERE id(p) = $p"
_HAS_ID = f"{review_id('p')} = $id"
# Under other names, so that it is never read as the fact's own confidence.
_CLAIM = (
    f"x.kgId = {review_id('p')}, x.kgModel = p.model, x.kgRun = p.{RUN_MARK}, x.kgPredictedConfidence = p.confidence, "
    "x.kgRule = p.rule, x.kgEvidence = p.evidence, x.kgReasons = p.reasons"
)
_SIGNATURE = "x.kgReviewedAt = datetime(), x.kgReviewedBy = $reviewerName, x._kgReviewer = $reviewer"
# `_kgStoredBefore` is on a link that the user had created when it was accepted.
FORGET_ACCEPTANCE = "REMOVE " + ", ".join(
    f"x.{name}" for name in (*PROVENANCE, "_kgReviewer", "_kgStoredBefore", reopening.KEPT)
)


@dataclass(frozen=True)
class Link:
    source: int  # a node id
    type: str
    target: int
    qualifiers: str | None
    prediction: int | None = None  # the relationship's id
    is_value: bool = False  # a property or label of the source

    def parameters(self, reviewer: User) -> Row:
        return vars(self) | {"p": self.prediction, "reviewer": reviewer.id, "reviewerName": reviewer.name}


def prediction_at(database: Database, relationship: int) -> Link:
    if not (found := _predictions(database, "id(p) = $id", {"id": relationship})):
        raise InputError(f"Relationship {relationship} is not an unreviewed {PREDICTED} relationship.")
    return found[0]


def prediction_with(database: Database, id_: str) -> Link:
    if found := _predictions(database, _HAS_ID, {"id": id_}):
        return found[0]
    raise _unknown(id_, "unreviewed prediction", "It was reviewed, replaced or undone, or never existed.")


def predictions_of(database: Database, link: Link, any_qualifiers: bool = False) -> list[Link]:
    """Every model's, most confident first."""
    condition = "id(s) = $source AND id(o) = $target AND p.type = $type"
    found = _predictions(database, condition, vars(link))
    return [other for other in found if any_qualifiers or other.qualifiers == link.qualifiers]


def accept(database: Database, link: Link, reviewer: User, comment: str | None) -> Verdict:
    """Replace every prediction of the link by one fact. If the user has stored it meanwhile, that is the fact."""
    if link.is_value:
        return _judge_value(database, link, True, reviewer, comment)
    parameters = link.parameters(reviewer)
    parameters["names"] = type_qualifiers(database, parameters["p"], link.type, link.qualifiers)
    value = f"p['{TYPED}' + name]"
    stored = database.write(
        f"{_PREDICTION} {_ENDS} MATCH (s)-[x:{quote(link.type)}]->(o) WHERE {is_fact('x')} "
        f"AND all(name IN $names WHERE all(item IN [] + {value} WHERE item IN [] + x[name])) "
        f"RETURN id(x) AS x, {IS_ACCEPTED} AS accepted ORDER BY accepted DESC, x LIMIT 1",
        parameters,
    )
    [fact] = stored or database.write(
        f"{_PREDICTION} {_ENDS} CREATE (s)-[x:{quote(link.type)}]->(o) "
        f"FOREACH (name IN $names | SET x[name] = {value}) RETURN id(x) AS x, false AS accepted",
        parameters,
    )
    if not fact["accepted"]:
        database.write(
            f"{_PREDICTION} {_RELATIONSHIP} SET {_CLAIM}, {_SIGNATURE}, x.kgQualifiers = p.qualifiers, "
            "x._kgStoredBefore = $stored",
            parameters | {"x": fact["x"], "stored": bool(stored) or None},
        )
        reopening.keep(database, _RELATIONSHIP, fact["x"], parameters["p"])
    _absorb(database, _RELATIONSHIP, fact["x"], [link, *predictions_of(database, link)])
    _add_comment(database, _RELATIONSHIP, fact["x"], reviewer, comment)
    return acceptance_verdicts(database.write, "id(x) = $x", x=fact["x"])[0]


def reject(database: Database, link: Link, reviewer: User, comment: str | None) -> Verdict:
    """Replace every prediction of the link, if there is any, by the record of its rejection."""
    if link.is_value:
        return _judge_value(database, link, False, reviewer, comment)
    parameters = link.parameters(reviewer)
    if link.prediction is None and (earlier := _earlier_rejection(database, link)):
        return _comment_on_verdict(database, earlier, reviewer, comment)
    anchors = anchor_nodes(database, {link.source, link.target})
    if not {link.source, link.target} <= anchors.keys():
        raise InputError("A node of that link has been deleted.")
    [record] = database.write(
        f"CREATE (x:{BOOKKEEPING_LABEL}:{REJECTION} {{kgId: $id, type: $type, qualifiers: $qualifiers, "
        f"_kgSource: $from, _kgTarget: $to}}) SET {_SIGNATURE} RETURN id(x) AS x",
        parameters | {"id": uuid.uuid4().hex[:16], "from": anchors[link.source], "to": anchors[link.target]},
    )
    others = predictions_of(database, link, any_qualifiers=link.qualifiers is None)
    if link.prediction is not None:
        database.write(f"{_PREDICTION} {_NODE} SET {_CLAIM}", parameters | record)
        reopening.keep(database, _NODE, record["x"], link.prediction)
        others.insert(0, link)
    _absorb(database, _NODE, record["x"], others)
    _add_comment(database, _NODE, record["x"], reviewer, comment)
    return rejection_verdicts(database.write, "id(x) = $x", **record)[0]


def _judge_value(database: Database, link: Link, accepted: bool, reviewer: User, comment: str | None) -> Verdict:
    """Others' predictions of another value stay after a rejection."""
    parameters = link.parameters(reviewer) | {"accepted": accepted}
    if (anchor := anchor_nodes(database, {link.source}).get(link.source)) is None:
        raise InputError("That node has been deleted.")
    [record] = database.write(
        f"{_PREDICTION} CREATE (x:{BOOKKEEPING_LABEL}:{VALUE_VERDICT} {{type: $type, accepted: $accepted, "
        "value: p.value, valueType: p.valueType, _kgSource: $anchor, _kgTarget: $anchor}) "
        f"SET {_CLAIM}, {_SIGNATURE} RETURN id(x) AS x, x.value AS value",
        parameters | {"anchor": anchor},
    )
    if accepted:
        values.apply(database, link.source, record["x"])
    reopening.keep(database, _NODE, record["x"], parameters["p"])
    settled = "id(s) = $source AND p.type = $type AND ($accepted OR p.value = $value)"
    _absorb(database, _NODE, record["x"], [link, *_predictions(database, settled, parameters | record)])
    _add_comment(database, _NODE, record["x"], reviewer, comment)
    return value_verdicts(database.write, "id(x) = $x", x=record["x"])[0]


def is_stored(database: Database, link: Link) -> bool:
    query = f"{_ENDS} MATCH (s)-[x:{quote(link.type)}]->(o) WHERE {is_fact('x')} RETURN 1"
    return bool(database.write(query, vars(link)))


def verdict_with(database: Database, id_: str, what: str = "verdict") -> Verdict:
    condition = f"{review_id('x')} = $id"
    for find in rejection_verdicts, value_verdicts, acceptance_verdicts:
        if found := find(database.write, condition, id=id_):
            return found[0]
    raise _unknown(id_, what, "kg.verdict.list gives the ids.")


def withdraw(batches: Batches, verdict: Verdict) -> None:
    """A rejected link may be proposed again. An accepted one is deleted, unless the user had stored it before."""
    database = batches.database
    if verdict.record is None:
        fact = {"x": verdict.relationship}
        database.write(f"{_RELATIONSHIP} AND x._kgStoredBefore IS NULL DELETE x", fact)
        database.write(f"{_RELATIONSHIP} {FORGET_ACCEPTANCE}", fact)
        return
    if verdict.record == VALUE_VERDICT:
        values.take_back(database, verdict.source, verdict.id)
    match = f"MATCH (x:{verdict.record} {{kgId: $id}})"
    anchors = records.anchors_of(database.write(f"{match} RETURN {ANCHORS}", {"id": verdict.id}))
    database.write(f"{match} {delete_own('x')}", {"id": verdict.id})
    records.release(batches, anchors)


def comment_on(database: Database, subject: int | str, author: User, text: str) -> Row:
    """The `id` and `comments` of a prediction, given as its relationship or its id, or of a verdict."""
    if isinstance(subject, int):
        link = prediction_at(database, subject)
    elif found := _predictions(database, _HAS_ID, {"id": subject}):
        link = found[0]
    else:
        verdict = _comment_on_verdict(database, verdict_with(database, subject, "prediction or verdict"), author, text)
        return {"id": verdict.id, "comments": verdict.comments}
    _add_comment(database, _RELATIONSHIP, link.prediction, author, text)
    returned = f"RETURN {review_id('x')} AS id, x.kgComments AS comments"
    return database.write(f"{_RELATIONSHIP} {returned}", {"x": link.prediction})[0]


def _comment_on_verdict(database: Database, verdict: Verdict, author: User, text: str | None) -> Verdict:
    if verdict.record:
        _add_comment(database, f"MATCH (x:{verdict.record} {{kgId: $x}})", verdict.id, author, text)
        return verdict_with(database, verdict.id)
    _add_comment(database, _RELATIONSHIP, verdict.relationship, author, text)
    return acceptance_verdicts(database.write, "id(x) = $x", x=verdict.relationship)[0]


def _add_comment(database: Database, match: str, x: object, author: User, text: str | None) -> None:
    if text:
        entry = f"{datetime.now(UTC):%Y-%m-%d} {author.name}: {text}"
        database.write(f"{match} SET x.kgComments = [] + coalesce(x.kgComments, []) + $entry", {"x": x, "entry": entry})


def _absorb(database: Database, match: str, x: int, predictions: Sequence[Link]) -> None:
    """Delete the predictions, and move what reviewers put on them to `x`. No value there is overwritten."""
    for prediction in dict.fromkeys(link.prediction for link in predictions):
        database.write(
            f"{_PREDICTION} {match} {locked('p')} WITH p, x FOREACH (name IN [key IN keys(p) WHERE NOT "
            f"(key STARTS WITH '{PREFIX}' OR key IN $own + coalesce(p._kgColumns, [])) AND x[key] IS NULL] "
            "| SET x[name] = p[name]) SET x.kgComments = CASE WHEN p.kgComments IS NULL THEN x.kgComments "
            "ELSE [] + coalesce(x.kgComments, []) + p.kgComments END DELETE p",
            {"p": prediction, "x": x, "own": [*OWN_PROPERTIES, *PROVENANCE]},
        )


def _predictions(database: Database, condition: str, parameters: Row) -> list[Link]:
    rows = database.write(
        f"MATCH (s)-[p:{PREDICTED}]->(o) WHERE p.{RUN_MARK} IS NOT NULL AND {condition} RETURN id(s) AS source, "
        "p.type AS type, id(o) AS target, p.qualifiers AS qualifiers, id(p) AS prediction, "
        f"p.model = '{VALUES}' AS is_value ORDER BY p.confidence DESC",
        parameters,
    )
    return [Link(**row) for row in rows]


def _earlier_rejection(database: Database, link: Link) -> Verdict | None:
    condition = "x.type = $type AND coalesce(x.qualifiers, '') = coalesce($qualifiers, '')"
    found = rejection_verdicts(database.write, condition, type=link.type, qualifiers=link.qualifiers)
    return next((verdict for verdict in found if (verdict.source, verdict.target) == (link.source, link.target)), None)


def _unknown(id_: str, what: str, hint: str) -> InputError:
    if _ELEMENT_ID.fullmatch(id_):
        return InputError(
            f"'{id_}' is an element id. Neo4j reuses those, so it may be another link's by now. Give the relationship "
            "itself, or the id from kg.prediction.list or kg.verdict.list."
        )
    return InputError(f"No {what} has the id '{id_}'. {hint}")
