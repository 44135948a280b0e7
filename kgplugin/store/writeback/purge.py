"""Removes what the plugin wrote to a database, and nothing else."""

from collections import Counter
from typing import NamedTuple

from kgplugin.store.reserved import BOOKKEEPING_LABEL, PREDICTED, PREFIX, RUN_MARK
from kgplugin.store.writeback import confidences
from kgplugin.store.writeback.anchors import GIVEN_KEY
from kgplugin.store.writeback.records import OLD_REJECTION, OLD_REPLACED, REJECTION, REPLACED, VALUE_VERDICT
from kgplugin.store.writeback.review import FORGET_ACCEPTANCE
from kgplugin.store.writeback.transactions import LOCK, Batches, delete_own, drop_lock
from kgplugin.store.writeback.verdicts import IS_ACCEPTED

COLUMNS = "runs", "predictions", "rejections", "acceptances", "confidences", "rules", "loadRecords"


class _Step(NamedTuple):
    column: str | None  # that counts it
    pattern: str
    condition: str
    action: str


_DELETE = delete_own("x")
_HAS_RESERVED = f"any(key IN keys(x) WHERE key STARTS WITH '{PREFIX}')"
_STRIP = f"FOREACH (key IN [name IN keys(x) WHERE name STARTS WITH '{PREFIX}'] | SET x[key] = null)"
_OF_MODELS = (
    # First, so that a run that is still writing stops.
    _Step("runs", "(x:_KgRun)", "true", _DELETE),
    _Step("predictions", f"()-[x:{PREDICTED}]->()", f"x.{RUN_MARK} IS NOT NULL", "DELETE x"),
    _Step(None, f"()-[x:{OLD_REPLACED}]->()", "true", "DELETE x"),
    _Step(None, f"(x:{REPLACED})", "true", _DELETE),
    _Step("rejections", f"()-[x:{OLD_REJECTION}]->()", "true", "DELETE x"),
    _Step("rejections", f"(x:{REJECTION})", "true", _DELETE),
    _Step("rejections", f"(x:{VALUE_VERDICT})", "NOT x.accepted", _DELETE),
    _Step("acceptances", f"(x:{VALUE_VERDICT})", "x.accepted", _DELETE),
    _Step(None, "(x)", f"x.{GIVEN_KEY} IS NOT NULL", f"REMOVE x.{GIVEN_KEY}"),
    _Step("acceptances", "()-[x]->()", IS_ACCEPTED, FORGET_ACCEPTANCE),
    _Step("confidences", "()-[x]->()", confidences.IS_ESTIMATED, confidences.ERASE),
    _Step(None, "(:_KgRule)-[x:KG_IMPLIES|KG_STEP]->()", f"x.{RUN_MARK} IS NOT NULL", "DELETE x"),
    _Step("rules", "(x:_KgRule)", "true", _DELETE),
    _Step(None, f"(x:KgRelation:{BOOKKEEPING_LABEL})", "true", _DELETE),
    # What `delete_own` once left, because the user had linked to it.
    _Step(None, f"(x:{BOOKKEEPING_LABEL})", "size(labels(x)) = 1", _DELETE),
)
_IS_OF_LOADS = (
    f"NOT x:_KgRun|_KgRule|{REPLACED}|{REJECTION}|{VALUE_VERDICT}|{LOCK} "
    f"AND any(label IN labels(x) WHERE label STARTS WITH '{BOOKKEEPING_LABEL}' AND label <> '{BOOKKEEPING_LABEL}')"
)
_OF_LOADS = (
    _Step("loadRecords", f"(x:{BOOKKEEPING_LABEL})", _IS_OF_LOADS, _DELETE),
    _Step(None, "(x)", f"NOT x:{BOOKKEEPING_LABEL} AND {_HAS_RESERVED}", _STRIP),
    _Step(None, "()-[x]->()", _HAS_RESERVED, _STRIP),
)


def purge(batches: Batches, loads: bool, dry_run: bool) -> dict[str, int]:
    """Counts by kind. With `loads`, also what loads keep beside the data."""
    database, counts = batches.database, Counter[str | None]()
    steps = _OF_MODELS + _OF_LOADS if loads else _OF_MODELS
    for number, step in enumerate(steps):
        batches.progress.report(number / len(steps), "removing")
        if not dry_run:
            action = f"{step.action} RETURN count(*) AS count"
            counts[step.column] += batches.update(step.pattern, step.condition, action)["count"]
        elif step.column:
            query = f"MATCH {step.pattern} WHERE {step.condition} RETURN count(*) AS count"
            counts[step.column] += database.write(query)[0]["count"]
    if not dry_run:
        batches.one(lambda: drop_lock(database))
    return {column: counts[column] for column in COLUMNS}
