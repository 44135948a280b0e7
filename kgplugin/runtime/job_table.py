"""Work that outlives its call. Each job has a file, so that a crash leaves a trace."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kgplugin.errors import Cancelled, KgError, RetryableError, to_text, unknown
from kgplugin.paths import write_atomically
from kgplugin.progress import Progress
from kgplugin.store.database import Row

_KEPT_JOBS = 100
_MOST_RUNNING = 16
_LAUNCH_SECONDS = 60
_log = logging.getLogger(__name__)


class Job:
    def __init__(self, folder: Path, task: str, subject: str, work: Callable[[Any], Row]) -> None:
        self.id = str(uuid.uuid4())
        self.progress = Progress()
        self.ended = threading.Event()
        self._unstarted = [work]  # whoever takes it ends the job
        self._start_by = time.monotonic() + _LAUNCH_SECONDS
        self._file = folder / f"{self.id}.json"
        self._row: Row = {"jobId": self.id, "task": task, "subject": subject, "status": "running", "began": time.time()}
        # The system frees this lock when the process dies, which tells a lost job from another process's.
        self._alive = FileLock(self._file.with_suffix(".lock"), thread_local=False)
        self._alive.acquire()
        try:
            self._save(self.row())
        except BaseException:
            self._alive.release()
            self._file.with_suffix(".lock").unlink(missing_ok=True)
            raise

    def row(self) -> Row:
        progress = self.progress
        message = f"It is stopping. {progress.leaves}".strip() if progress.cancelled.is_set() else progress.message
        live = {"progress": progress.fraction, "message": message, "log": list(progress.log), "result": None}
        return live | {"seconds": time.time() - self._row["began"]} | self._row

    def run(self, context: object) -> None:
        if not (work := self._take()):
            return
        outcome: Row
        try:
            result = work(context)
            outcome = {"status": "done", "result": result, "progress": 1.0, "message": self.progress.message}
        except Cancelled as error:
            outcome = {"status": "cancelled", "message": f"{error} {self.progress.leaves}".strip()}
        except Exception as error:
            if not isinstance(error, KgError):
                _log.exception("Job %s failed", self.id)
            text = to_text(KgError(error) if isinstance(error, OSError) else error)
            outcome = {"status": "failed", "message": f"{text} {self.progress.leaves}".strip()}
        self._end(outcome)

    def abandon(self, reason: str) -> None:
        """Fail the job, unless it has started."""
        if self._take():
            self._end({"status": "failed", "message": to_text(RetryableError(f"The job did not start. {reason}"))})

    def abandon_if_overdue(self) -> None:
        if time.monotonic() >= self._start_by:
            self.abandon(f"Neo4j did not take it up within {_LAUNCH_SECONDS} s.")

    def _take(self) -> Callable[[Any], Row] | None:
        try:
            return self._unstarted.pop()
        except IndexError:
            return None

    def _end(self, outcome: Row) -> None:
        try:
            self._row = self.row() | outcome
            self._save(self._row)
        except OSError:
            _log.exception("The end of job %s is known only to this process", self.id)
        finally:
            self._alive.release()
            self.ended.set()

    def _save(self, row: Row) -> None:
        write_atomically(self._file, json.dumps(row, default=str).encode())


class JobTable:
    """One user's jobs in one database."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._own: dict[str, Job] = {}

    def running(self) -> list[Job]:
        return [job for job in map(self.own, list(self._own)) if job and not job.ended.is_set()]

    def add(self, task: str, subject: str, work: Callable[[Any], Row]) -> Job:
        with self._lock:
            if len(self.running()) >= _MOST_RUNNING:
                raise RetryableError(f"{_MOST_RUNNING} jobs are running already. Wait for one, or cancel it.")
            for old in self.rows()[_KEPT_JOBS:]:
                if old["status"] != "running":
                    self._own.pop(old["jobId"], None)
                    for file in self._folder.glob(f"{old['jobId']}.*"):
                        file.unlink(missing_ok=True)
            job = Job(self._folder, task, subject, work)
            self._own[job.id] = job
            return job

    def own(self, job_id: str) -> Job | None:
        """The job, if this process started it."""
        if job := self._own.get(job_id):
            job.abandon_if_overdue()
        return job

    def row(self, job_id: str) -> Row:
        if job := self.own(job_id):
            return job.row()
        if job_id not in self._stored_ids():
            raise unknown("job", job_id, ())
        file = self._folder / f"{job_id}.json"
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                row = json.loads(file.read_bytes())
        except Timeout:
            return json.loads(file.read_bytes())
        lost = {"status": "failed", "message": to_text(RetryableError("The engine stopped before the job ended."))}
        return row | lost if row["status"] == "running" else row

    def rows(self) -> list[Row]:
        return sorted(map(self.row, self._stored_ids()), key=lambda row: -row["began"])

    def _stored_ids(self) -> list[str]:
        return [file.stem for file in self._folder.glob("*.json")]
