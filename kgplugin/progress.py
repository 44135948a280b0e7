"""How long work reports on itself and learns that it should stop."""

import threading
from collections.abc import Callable
from typing import Any

from kgplugin.errors import Cancelled


class Progress:
    """Shared by one piece of work and whoever watches it. Work calls `check` or `report` several times a second."""

    def __init__(self, listener: Callable[["Progress"], None] | None = None) -> None:
        self.fraction = 0.0
        self.message = ""
        self.leaves = ""  # what stays behind if the work stops now, and what to do about it
        self.log: list[dict[str, Any]] = []
        self.cancelled = threading.Event()
        self._listener = listener

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("The work was cancelled.")

    def report(self, fraction: float | None = None, message: str | None = None) -> None:
        self.check()
        if fraction is not None:
            self.fraction = min(max(fraction, 0.0), 1.0)
        if message is not None:
            self.message = message
        if self._listener:
            self._listener(self)

    def record(self, **entry: Any) -> None:
        """Add a line to the job's log, such as a validation score."""
        self.log.append(entry)
