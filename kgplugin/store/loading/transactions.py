"""A load's transactions. They take turns by a lock on the layout's node, never on a node of the user's."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from kgplugin.errors import Cancelled
from kgplugin.store.database import Database, retrying
from kgplugin.store.layout import lock
from kgplugin.store.loading.outcome import Outcome


def commit(database: Database, total: Outcome, work: Callable[[Outcome], None]) -> None:
    """Run `work` in a transaction, again if that fails in passing, and add the outcome of the run that commits."""
    abandoned = threading.Event()
    done: Future[list[Any]] = Future()

    def attempt() -> list[Any]:
        outcome = Outcome()
        with database.transaction():
            lock(database)
            work(outcome)
            if abandoned.is_set():
                raise Cancelled("The load was stopped.")
        return [outcome]

    def run() -> None:
        try:
            done.set_result(retrying(attempt))
        except BaseException as error:
            done.set_exception(error)

    total.is_begun = True
    try:
        if threading.current_thread() is threading.main_thread():
            # Ctrl-C comes to this thread. Inside the driver it would first wait for the running statement to end.
            threading.Thread(target=run, daemon=True).start()
        else:
            run()
        total.update(done.result()[0])
    finally:
        abandoned.set()
