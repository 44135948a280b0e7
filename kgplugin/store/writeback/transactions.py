"""How writers take turns, and how they split their work into batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from kgplugin.progress import Progress
from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import BOOKKEEPING_LABEL
from kgplugin.store.retry import retrying

BATCH = 10_000
LOCK = "_KgLock"


def locked(variable: str) -> str:
    """Cypher that takes the write lock of a node or relationship, and changes nothing."""
    return f"SET {variable}._kgLock = 1 REMOVE {variable}._kgLock"


def take_turns(database: Database) -> None:
    """Hold, until the transaction ends, a lock that all the plugin's writers take.

    A lock node excludes others only once it is committed. Two first writers may each make one, so all are locked.
    """
    ids = "RETURN collect(id(n)) AS ids"
    while True:
        held = database.write(f"MATCH (n:{LOCK}) WITH n ORDER BY id(n) {locked('n')} {ids}")[0]["ids"]
        # The writer that was waited for may have deleted the nodes.
        present = database.write(f"MATCH (n:{LOCK}) {ids}")[0]["ids"]
        if not present:
            database.write_apart(f"CREATE (:{BOOKKEEPING_LABEL}:{LOCK})")
        elif set(present) <= set(held):
            return


def atomically(database: Database, unless: bool) -> AbstractContextManager[None]:
    return nullcontext() if unless else database.transaction()


class Batches:
    """Writes under the writers' lock. In the background each batch commits; otherwise all join the open transaction."""

    def __init__(self, database: Database, progress: Progress, background: bool) -> None:
        self.database, self.progress, self.background = database, progress, background

    def one(self, work: Callable[[], list[Row]]) -> list[Row]:
        """`work` runs again if Neo4j breaks a deadlock by ending a background batch."""

        def attempt() -> list[Row]:
            self.progress.check()
            with self.database.transaction():
                self.begin()
                return work()

        return retrying(attempt) if self.background else attempt()

    def begin(self) -> None:
        take_turns(self.database)

    def each(self, rows: Sequence[Any], work: Callable[[Sequence[Any]], list[Row]]) -> Counter[str]:
        """`work` returns rows of counts, and this their sums."""
        total: Counter[str] = Counter()
        for start in range(0, len(rows), BATCH):
            for counts in self.one(partial(work, rows[start : start + BATCH])):
                total.update(counts)
        return total

    def ids(self, pattern: str, condition: str, parameters: Mapping[str, Any]) -> list[int]:
        """Of each `x`. A batch must check the condition again, since Neo4j reuses the ids of what was deleted."""
        query = f"MATCH {pattern} WHERE {condition} RETURN collect(id(x)) AS ids"
        return self.database.write(query, parameters)[0]["ids"]

    def update(self, pattern: str, condition: str, action: str, **parameters: Any) -> Counter[str]:
        """Run `action`, which may return counts, on each `x` of the pattern that meets the condition."""
        query = f"{by_ids(pattern, condition)} {action}"
        return self.each(
            self.ids(pattern, condition, parameters), lambda ids: self.database.write(query, parameters | {"ids": ids})
        )


def by_ids(pattern: str, condition: str) -> str:
    """Cypher that finds each `x` of `$ids` that still meets the condition."""
    return f"UNWIND $ids AS id MATCH {pattern} WHERE id(x) = id AND ({condition})"


def write_in_batches(database: Database, query: str, rows: Sequence[Any], **parameters: Any) -> list[Row]:
    """Run `UNWIND rows AS row query` in the open transaction, and return all batches' rows."""
    batches = (parameters | {"rows": rows[start : start + BATCH]} for start in range(0, len(rows), BATCH))
    return [row for batch in batches for row in database.write(f"UNWIND $rows AS row {query}", batch)]


def delete_own(variable: str) -> str:
    """Cypher that deletes a node of the plugin's. One that the user has linked to only loses its meaning."""
    return (
        f"WITH {variable}, EXISTS {{ ({variable})--() }} AS linked "
        f"FOREACH (label IN [name IN labels({variable}) WHERE linked AND name <> '{BOOKKEEPING_LABEL}' "
        f"AND (name STARTS WITH '{BOOKKEEPING_LABEL}' OR name IN ['KgRule', 'KgRelation'])] "
        f"| REMOVE {variable}:$(label)) "
        f"FOREACH (_ IN CASE WHEN linked THEN [] ELSE [1] END | DELETE {variable})"
    )


def drop_lock(database: Database) -> list[Row]:
    """The next writer makes a new one."""
    return database.write(f"MATCH (n:{LOCK}) {delete_own('n')}")
