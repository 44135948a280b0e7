"""kg.accept, kg.reject, kg.run.list and kg.undo."""

import importlib

from kgplugin.errors import InputError
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.store.database import RelationshipRef, Row
from kgplugin.store.writeback import runs
from kgplugin.store.writeback.verdicts import record_verdict

# Each kind of run, and the module of `store` whose `undo` takes it back.
_WRITERS = {"links": "predictions", "confidence": "confidences", "rules": "rules"}
_TASKS_THAT_MAKE_RUNS = "complete", "confidence"


class UndoOptions(Options):
    background: bool = False


def accept(context: Context, relationship: object, config: Options) -> list[Row]:
    """Turn a PREDICTED relationship, or the one with this element id, into a fact that keeps its provenance."""
    return _review(context, relationship, accepted=True)


def reject(context: Context, relationship: object, config: Options) -> list[Row]:
    """Remove a PREDICTED relationship, or the one with this element id, and never propose that link again."""
    return _review(context, relationship, accepted=False)


def list_runs(context: Context, config: Options) -> list[Row]:
    """The runs that can be undone, newest first. A background run that was cut off is `unfinished`."""
    return [{key: run[key] for key in run if key != "scope"} for run in runs.list_runs(context.database)]


def undo(context: Context, run: str, config: UndoOptions) -> list[Row]:
    """Remove what a run wrote and restore what it replaced. Verdicts stay."""
    if not config.background:
        return [_undo(context, run, background=False)]
    runs.undoable(context.database, run)
    job = context.start_job("undo", run, lambda own: _undo(own, run, background=True))
    return [{"run": run, "removed": None, "restored": None, "jobId": job}]


def _undo(context: Context, run: str, background: bool) -> Row:
    database = context.database
    with runs.atomically(database, unless=background):
        runs.take_turns(database)
        kind = runs.undoable(database, run)["kind"]
        if any(job.row()["task"] in _TASKS_THAT_MAKE_RUNS for job in context.jobs.running()):
            raise InputError("A job is still writing. Wait for it, or cancel it, before undoing a run.")
        removed, restored = importlib.import_module(f"kgplugin.store.writeback.{_WRITERS[kind]}").undo(database, run)
        runs.forget(database, run)
    return {"run": run, "removed": removed, "restored": restored, "jobId": None}


def _review(context: Context, relationship: object, accepted: bool) -> list[Row]:
    database = context.database
    with database.transaction():
        runs.take_turns(database)
        return [record_verdict(database, _id_of(context, relationship), accepted)]


def _id_of(context: Context, relationship: object) -> int:
    if isinstance(relationship, RelationshipRef):
        return relationship.id
    if isinstance(relationship, str):
        query = "MATCH ()-[r]->() WHERE elementId(r) = $id RETURN id(r) AS id"
        if rows := context.database.write(query, {"id": relationship}):
            return rows[0]["id"]
    raise InputError(f"Expected a PREDICTED relationship or its element id, not {relationship!r}.")
