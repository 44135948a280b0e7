"""A verdict keeps the prediction that it settled, so that withdrawing it can put that back for review."""

import json

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import PREDICTED, RUN_MARK, review_id
from kgplugin.store.writeback.predictions import is_open
from kgplugin.store.writeback.verdicts import Verdict

KEPT = "_kgPrediction"
# What the verdict holds anyway, and under which name.
_HELD = {"rule": "kgRule", "evidence": "kgEvidence", "reasons": "kgReasons", "kgComments": "kgComments"}
_FITS_JSON = "all(item IN [] + p[key] WHERE item IS :: STRING | INTEGER | FLOAT | BOOLEAN)"


def keep(database: Database, match: str, x: int, prediction: int) -> None:
    """`match` finds the verdict `x`. Values that JSON cannot hold are left out."""
    [row] = database.write(
        f"MATCH ()-[p]->() WHERE id(p) = $p RETURN [key IN keys(p) WHERE NOT key IN $held AND {_FITS_JSON} "
        f"| [key, p[key]]] + [['createdAt', toString(p.createdAt)], ['kgId', {review_id('p')}]] AS values",
        {"p": prediction, "held": list(_HELD)},
    )
    database.write(f"{match} SET x.{KEPT} = $kept", {"x": x, "kept": json.dumps(dict(row["values"]))})


def kept(database: Database, verdict: Verdict) -> Row | None:
    """The properties of the verdict's prediction, with the comments made since."""
    match = f"MATCH (x:{verdict.record} {{kgId: $id}})" if verdict.record else "MATCH ()-[x]->() WHERE id(x) = $x"
    held = ", ".join(f"x.{name} AS {own}" for own, name in _HELD.items())
    [row] = database.write(f"{match} RETURN x.{KEPT} AS kept, {held}", {"x": verdict.relationship, "id": verdict.id})
    text = row.pop("kept")
    return json.loads(text) | row if text else None


def reopen(database: Database, verdict: Verdict, properties: Row) -> int | None:
    """The prediction's new relationship; None if its run was undone, or its link is settled or predicted otherwise."""
    link = {"source": verdict.source, "type": verdict.type, "target": verdict.target}
    if not is_open(database, link, properties):
        return None
    made = database.write(
        f"MATCH (run:_KgRun {{run: $values.{RUN_MARK}}}) WHERE run.status <> 'undoing' "
        f"MATCH (s) WHERE id(s) = $source MATCH (o) WHERE id(o) = $target CREATE (s)-[p:{PREDICTED}]->(o) "
        "SET p = $values, p.createdAt = datetime($values.createdAt) RETURN id(p) AS id",
        link | {"values": properties},
    )
    return made[0]["id"] if made else None
