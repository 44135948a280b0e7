"""Writes predictions as one run. Links, duplicates and values all go through here."""

from collections.abc import Callable

from kgplugin.errors import InputError
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.store.database import Row
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback import predictions
from kgplugin.store.writeback.predictions import Target
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION, User, new_run
from kgplugin.store.writeback.transactions import Batches

IN_BATCHES = " Set background: true to commit in batches."


def write_predictions(
    context: Context, owner: User, snapshot: Snapshot, target: Target, links: list[Row], background: bool
) -> Row:
    """Returns the summary."""
    context.progress.report(message="writing")
    batches = Batches(context.database, context.progress, background)
    with new_run(batches, predictions.KIND, target.model, target.scope(owner), ownership.caller_of(context)) as run:
        context.progress.leaves = f"Run {run.id} is unfinished. `kgplugin undo {run.id}` takes back what it wrote."
        replaced = predictions.replace_links(run, owner, snapshot, target, links)
    return _summary(run.id, target.model, run.written, replaced, None)


def find_and_write(
    context: Context,
    model: str,
    find: Callable[[Context], tuple[Snapshot, Target, list[Row]]],
    limit: int,
    background: bool,
) -> Row:
    """For predictions that come from no trained model, and so are the caller's own."""

    def work(own: Context) -> Row:
        own.progress.leaves = "Nothing was written."
        return write_predictions(own, ownership.caller_of(own), *find(own), background)

    if background:
        return started(model, context.start_job("complete", model, work))
    refuse_if_too_many("limit", limit, IN_BATCHES)
    return work(context)


def started(model: str, job: str) -> Row:
    """The summary of a write that goes on in the background."""
    return _summary(None, model, None, None, job)


def refuse_if_too_many(key: str, links: int, hint: str = "") -> None:
    if links > MOST_IN_ONE_TRANSACTION:
        raise InputError(
            f"One transaction takes at most {MOST_IN_ONE_TRANSACTION:,} links; '{key}' is {links:,}.{hint}"
        )


def _summary(run: str | None, model: str, written: int | None, replaced: int | None, job: str | None) -> Row:
    return {
        "run": run,
        "model": model,
        "relationshipsWritten": written,
        "relationshipsReplaced": replaced,
        "jobId": job,
    }
