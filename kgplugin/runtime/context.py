"""What every verb is given."""

import threading
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from kgplugin.errors import InputError
from kgplugin.memory import require_memory
from kgplugin.progress import Progress
from kgplugin.runtime.job_table import Job, JobTable
from kgplugin.runtime.register import Owner, Register, projections_in
from kgplugin.store.database import Database, Row
from kgplugin.store.sync.defaults import with_defaults
from kgplugin.store.sync.mirror import Mirror
from kgplugin.store.sync.projection import Projection
from kgplugin.store.sync.snapshot import Snapshot

_MOST_MIRRORS = 4


@dataclass(frozen=True)
class Caller:
    id: str  # stays through a renaming, and never passes to a later user of the same name
    is_admin: bool


class Workspace:
    """All that belongs to one user in one database."""

    def __init__(self, register: Register, owner: Owner) -> None:
        self.register, self.owner_id = register, owner.id
        self.folder = register.root / owner.folder
        self.jobs = JobTable(self.folder / "jobs")
        self.projections = projections_in(self.folder)
        self.calls: set[Progress] = set()
        self.cache: dict[Any, Any] = {}
        self.mirrors: dict[bytes, Mirror] = {}  # the most recently used last
        self.last_used = time.monotonic()
        self._privileges: Hashable = None  # under which the mirrors were read
        self._lock = threading.Lock()

    def mirror(self, projection: Projection, privileges: Hashable) -> Mirror:
        """Look-ups and bound models hang on a mirror's snapshot, so none of them outlives the privileges either."""
        key = msgspec.json.encode(projection, order="deterministic")
        with self._lock:
            if privileges != self._privileges:
                self.mirrors, self._privileges = {}, privileges
            mirror = self.mirrors.pop(key) if key in self.mirrors else Mirror(projection)
            self.mirrors[key] = mirror
            if len(self.mirrors) > _MOST_MIRRORS:
                del self.mirrors[next(iter(self.mirrors))]
            return mirror

    def evict(self) -> None:
        """Let go of graphs and models. The next call reads them again."""
        with self._lock:
            self.mirrors = {}
            self.cache.clear()


class Context:
    def __init__(
        self,
        database: Database,
        workspace: Workspace,
        progress: Progress | None = None,
        launch: Callable[[Job], None] | None = None,
        yielded: Collection[str] | None = None,
    ) -> None:
        self._yielded = yielded
        self.database = database
        self.workspace = workspace
        self.progress = progress or Progress()
        self.folder, self.cache, self.jobs = workspace.folder, workspace.cache, workspace.jobs
        self._launch = launch or self._launch_here

    @cached_property
    def caller(self) -> Caller:
        return Caller(self.workspace.owner_id, self.database.is_admin())

    def yields_any(self, columns: Collection[str]) -> bool:
        """Whether the caller reads one of these. Only a Cypher call can leave columns out."""
        return self._yielded is None or any(column in columns for column in self._yielded)

    def require_admin(self, to: str) -> None:
        if not self.caller.is_admin:
            raise InputError(f"Only an administrator, who may assign roles, can {to}.")

    def projection(self, name: str | None = None) -> Projection:
        """A named projection, or the whole database."""
        return Projection() if name is None else self.workspace.projections.read(name)

    def snapshot(self, projection: Projection | None = None, properties: Collection[str] | None = ()) -> Snapshot:
        """The projection as of now. Its graph holds the named `properties` of its nodes; None is all that fit."""
        resolved = with_defaults(self.database, projection or Projection())
        mirror = self.workspace.mirror(resolved, self.database.privileges)
        return mirror.snapshot(self.database, self.progress, properties)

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
