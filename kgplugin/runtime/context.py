"""What every verb is given."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from kgplugin.memory import require_memory
from kgplugin.progress import Progress
from kgplugin.runtime.job_table import Job, JobTable
from kgplugin.store.database import Database, Row
from kgplugin.store.sync.defaults import with_defaults
from kgplugin.store.sync.mirror import Mirror
from kgplugin.store.sync.projection import Projection, ProjectionFolder
from kgplugin.store.sync.snapshot import Snapshot

_MOST_MIRRORS = 4


class Workspace:
    """All that belongs to one user in one database, for as long as the process lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.jobs = JobTable(folder / "jobs")
        self.projections = ProjectionFolder(folder / "graphs")
        self.calls: set[Progress] = set()
        self.cache: dict[Any, Any] = {}
        self.mirrors: dict[bytes, Mirror] = {}  # the most recently used last
        self._lock = threading.Lock()

    def mirror(self, projection: Projection) -> Mirror:
        key = msgspec.json.encode(projection, order="deterministic")
        with self._lock:
            mirror = self.mirrors.pop(key) if key in self.mirrors else Mirror(projection)
            self.mirrors[key] = mirror
            if len(self.mirrors) > _MOST_MIRRORS:
                del self.mirrors[next(iter(self.mirrors))]
            return mirror


class Context:
    def __init__(
        self,
        database: Database,
        workspace: Workspace,
        progress: Progress | None = None,
        launch: Callable[[Job], None] | None = None,
    ) -> None:
        self.database = database
        self.workspace = workspace
        self.progress = progress or Progress()
        self.folder, self.cache, self.jobs = workspace.folder, workspace.cache, workspace.jobs
        self._launch = launch or self._launch_here

    def projection(self, name: str | None = None) -> Projection:
        """A named projection, or the whole database."""
        return Projection() if name is None else self.workspace.projections.read(name)

    def snapshot(self, projection: Projection | None = None) -> Snapshot:
        """The projection as of now."""
        resolved = with_defaults(self.database, projection or Projection())
        return self.workspace.mirror(resolved).snapshot(self.database, self.progress)

    def start_job(self, task: str, subject: str, work: Callable[["Context"], Row]) -> str:
        """Run `work` in the background as the same user, and return the job's id."""
        job = self.jobs.add(task, subject, work)
        try:
            self._launch(job)
        except BaseException as error:
            job.abandon(str(error))
            raise
        return job.id

    def require_memory(self, size: int, what: str) -> None:
        require_memory(size, what)

    def _launch_here(self, job: Job) -> None:
        context = Context(self.database, self.workspace, job.progress)
        threading.Thread(target=job.run, args=(context,), name=f"job-{job.id}").start()
