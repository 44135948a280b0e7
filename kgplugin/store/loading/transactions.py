"""A load's transactions. They take turns by a lock on the layout's node, never on a node of the user's."""

from collections.abc import Callable

from kgplugin.store.database import Database
from kgplugin.store.layout import lock
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.retry import retrying


def commit(database: Database, total: Outcome, work: Callable[[Outcome], None]) -> None:
    """Run `work` in a transaction, again if that fails in passing, and add the outcome of the run that commits."""

    def attempt() -> Outcome:
        outcome = Outcome()
        with database.transaction():
            lock(database)
            work(outcome)
        return outcome

    total.update(retrying(attempt))
