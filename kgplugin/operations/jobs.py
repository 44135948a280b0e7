"""kg.job.list, kg.job.wait and kg.job.cancel."""

import time
from typing import Annotated

from msgspec import Meta

from kgplugin.errors import InputError, KgError, from_text
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.store.database import Database, Row

_POLL_SECONDS = 0.05
_LOCK_CHECK_SECONDS = 1.0
_CANCEL_SECONDS = 5.0


class WaitOptions(Options):
    seconds: Annotated[float, Meta(ge=0)] | None = None


def list_jobs(context: Context, config: Options) -> list[Row]:
    """Your jobs in this database, newest first. `status` is running, done, failed or cancelled."""
    return [_public(row) for row in context.jobs.rows()]


def wait(context: Context, job_id: str, config: WaitOptions) -> list[Row]:
    """Wait for a job to end, or for `seconds`. A job that failed raises its error."""
    began = checked = time.monotonic()
    job = context.jobs.own(job_id)
    while (row := context.jobs.row(job_id))["status"] == "running":
        now = time.monotonic()
        if config.seconds is not None and now - began >= config.seconds:
            break
        context.progress.check()
        if now - checked > _LOCK_CHECK_SECONDS and row["task"] != "train":
            checked = now
            _refuse_if_blocking(context.database)
        (job.ended if job else context.progress.cancelled).wait(_POLL_SECONDS)
    if row["status"] == "failed":
        raise from_text(row["message"]) or KgError(row["message"])
    return [_public(row)]


def cancel(context: Context, job_id: str, config: Options) -> list[Row]:
    """Stop a job. Batches that it has committed stay."""
    if job := context.jobs.own(job_id):
        if not job.progress.cancelled.is_set():
            job.progress.cancelled.set()
            job.ended.wait(_CANCEL_SECONDS)
    elif context.jobs.row(job_id)["status"] == "running":
        raise InputError(f"Job {job_id} runs in another process. Stop it there.")
    return [_public(context.jobs.row(job_id))]


def _public(row: Row) -> Row:
    message = str(from_text(row["message"]) or row["message"])
    return {column: value for column, value in row.items() if column != "began"} | {"message": message}


def _refuse_if_blocking(database: Database) -> None:
    """Neo4j cannot see that the waiting transaction depends on the job, so it would never report this deadlock."""
    if database.is_blocking_others():
        raise InputError(
            "This transaction holds locks that the job may need, so it might never end. "
            "Commit first, then call kg.job.wait in a transaction of its own."
        )
