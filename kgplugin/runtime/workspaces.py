"""Finds each caller's workspace, and frees the memory of those who have gone."""

import gc
import sys
import threading
import time
from collections.abc import Hashable
from pathlib import Path

from kgplugin.runtime.context import Workspace
from kgplugin.runtime.enrolment import Enrolment, tidy
from kgplugin.runtime.register import Contents, Register
from kgplugin.store.database import Database

IDLE_SECONDS = 30 * 60
_EVICTION_SECONDS = 60
_MOST_REMEMBERED = 10_000


class Workspaces:
    def __init__(self, home: Path) -> None:
        self._register = Register(home / "catalogs")
        self._all: dict[tuple[str, str], Workspace] = {}
        self._found: dict[Hashable, tuple[Contents, Workspace]] = {}
        self._lock = threading.Lock()

    def of(self, database: Database) -> Workspace:
        """It asks the database nothing until the server's accounts or the register change."""
        key = database.name, database.user, database.accounts_version
        found = self._found.get(key)
        if found is None or found[0] is not self._register.read():
            if len(self._found) > _MOST_REMEMBERED:
                self._found.clear()
            found = self._found[key] = self._enrol(database)
        found[1].last_used = time.monotonic()
        return found[1]

    def evict_idle(self, now: float) -> None:
        evicted = False
        for workspace in list(self._all.values()):
            if workspace.calls or workspace.jobs.running():
                workspace.last_used = now
            elif now - workspace.last_used > IDLE_SECONDS and (workspace.mirrors or workspace.cache):
                workspace.evict()
                evicted = True
        if evicted:
            gc.collect()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    def keep_evicting(self) -> None:
        while True:
            time.sleep(_EVICTION_SECONDS)
            self.evict_idle(time.monotonic())

    def _enrol(self, database: Database) -> tuple[Contents, Workspace]:
        identity, register = database.identity(), self._register
        with self._lock:
            with register.editing() as contents:
                tidy(register.root)
                enrolment = Enrolment(register.root, contents, identity, database.users())
                owner = enrolment.owner(enrolment.database(database.name), database.user, identity.user)
            if (key := (owner.folder, owner.id)) not in self._all:
                self._all[key] = Workspace(register, owner)
            return register.read(), self._all[key]
