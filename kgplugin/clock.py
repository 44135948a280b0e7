"""The clock that budgets run on. It stands still while numba compiles or loads a kernel.

Compiling takes some seconds, once after each installation. A short first training would otherwise spend its whole
budget on that, and leave an untrained model.
"""

import threading
import time
from collections.abc import Callable

from numba.core import event


class _Clock(event.Listener):
    def __init__(self) -> None:
        self.source: Callable[[], float] = time.monotonic  # benchmarks on a busy machine count CPU time instead
        self._lock = threading.Lock()
        self._compiling = 0
        self._stopped_at = self._lost = 0.0

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compiling else self.source()) - self._lost

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._compiling:
                self._stopped_at = self.source()
            self._compiling += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._compiling == 1:
                self._lost += self.source() - self._stopped_at
            self._compiling = max(self._compiling - 1, 0)


clock = _Clock()
event.register("numba:compiler_lock", clock)
