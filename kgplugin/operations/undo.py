"""kg.run.list, kg.undo and kg.purge."""

from kgplugin.errors import InputError
from kgplugin.options import Options
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.store.database import Row
from kgplugin.store.writeback import confidences, predictions, records, rules, runs
from kgplugin.store.writeback import purge as purging
from kgplugin.store.writeback.transactions import Batches, atomically

_UNDO = {predictions.KIND: predictions.undo, confidences.KIND: confidences.undo, rules.KIND: rules.undo}
_TASKS_THAT_MAKE_RUNS = "complete", "confidence"


class UndoOptions(Options):
    background: bool = False


class PurgeOptions(Options):
    loads: bool = False
    dry_run: bool = False
    background: bool = False


def list_runs(context: Context, config: Options) -> list[Row]:
    """The runs that can be undone, newest first.

    A background run that was cut off is `unfinished`, and one whose node was deleted is `orphaned`.
    """
    listed = runs.list_runs(context.database)
    return [{key: run[key] for key in run if key not in ("scope", "userId")} for run in listed]


def undo(context: Context, run: str, config: UndoOptions) -> list[Row]:
    """Remove what a run wrote and restore what it replaced. Verdicts stay. For its owner or an administrator."""
    runs.undoable(context.database, run, ownership.caller_of(context))
    if not config.background:
        return [_undo(context, run, background=False)]
    job = context.start_job("undo", run, lambda own: _undo(own, run, background=True))
    return [{"run": run, "removed": None, "restored": None, "jobId": job}]


def purge(context: Context, config: PurgeOptions) -> list[Row]:
    """Remove every prediction, verdict, estimated confidence, rule and run. It is for an administrator, and final.

    Accepted links and loaded data stay. `loads` also removes what loads keep beside the data.
    """
    if not ownership.caller_of(context).is_admin:
        raise InputError("Only an administrator can purge a database.")
    if not config.background:
        return [_purge(context, config)]
    job = context.start_job("purge", context.database.name, lambda own: _purge(own, config))
    return [dict.fromkeys(purging.COLUMNS) | {"jobId": job}]


def _undo(context: Context, run: str, background: bool) -> Row:
    _refuse_while_writing(context, "undoing a run")
    database, batches = context.database, Batches(context.database, context.progress, background)
    with atomically(database, unless=background):
        [undone] = batches.one(lambda: runs.begin_undo(database, run, ownership.caller_of(context)))
        records.migrate(batches, undoing=run)
        removed, restored = _UNDO[undone["kind"]](batches, run)
        batches.one(lambda: runs.forget(database, run))
    return {"run": run, "removed": removed, "restored": restored, "jobId": None}


def _purge(context: Context, config: PurgeOptions) -> Row:
    if not config.dry_run:
        _refuse_while_writing(context, "purging")
    with atomically(context.database, unless=config.background):
        batches = Batches(context.database, context.progress, config.background)
        return {**purging.purge(batches, config.loads, config.dry_run), "jobId": None}


def _refuse_while_writing(context: Context, doing: str) -> None:
    if any(job.row()["task"] in _TASKS_THAT_MAKE_RUNS for job in context.jobs.running()):
        raise InputError(f"A job is still writing. Wait for it, or cancel it, before {doing}.")
