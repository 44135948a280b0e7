"""Every write by a model belongs to a run, which is a node, so that it commits and rolls back with what it wrote."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from kgplugin.errors import InputError, unknown
from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import BOOKKEEPING_LABEL

# What a run may touch, by axis, such as {"model": ["m"], "types": ["KNOWS"]}. An axis that is left out is not limited.
Scope = Mapping[str, Sequence[Any]]

MOST_IN_ONE_TRANSACTION = 100_000
BATCH = 10_000


@dataclass
class Run:
    id: str
    written: int = 0


def take_turns(database: Database) -> None:
    """Hold, until the transaction ends, a lock that all the plugin's writers take.

    Any node serves if all agree on it, and borrowing the first leaves nothing behind in the graph.
    """
    database.write(f"MATCH (n) WHERE NOT n:{BOOKKEEPING_LABEL} WITH n LIMIT 1 SET n._kgLock = 1 REMOVE n._kgLock")


def atomically(database: Database, unless: bool) -> AbstractContextManager[None]:
    return nullcontext() if unless else database.transaction()


@contextmanager
def new_run(database: Database, kind: str, model: str, scope: Scope, background: bool = False) -> Iterator[Run]:
    """The enclosed writes are one run: atomic or, in the background, unfinished until the block ends."""
    run = Run(uuid.uuid4().hex[:12])
    with atomically(database, unless=background):
        with database.transaction():
            take_turns(database)
            database.write(
                "OPTIONAL MATCH (earlier:_KgRun) WITH coalesce(max(earlier.number), 0) + 1 AS number "
                f"CREATE (run:{BOOKKEEPING_LABEL}:_KgRun $run) SET run.number = number, run.createdAt = datetime()",
                {
                    "run": {"run": run.id, "kind": kind, "model": model, "user": database.user}
                    | {"scope": json.dumps(scope), "status": "unfinished"}
                },
            )
        yield run
        database.write(
            "MATCH (run:_KgRun {run: $id}) SET run.status = 'finished', run.written = $written",
            {"id": run.id, "written": run.written},
        )


def write_in_batches(database: Database, query: str, rows: Sequence[Any], **parameters: Any) -> list[Row]:
    """Run `UNWIND rows AS row query`, and return all batches' rows. Outside a transaction each commits by itself."""
    batches = (parameters | {"rows": rows[start : start + BATCH]} for start in range(0, len(rows), BATCH))
    return [row for batch in batches for row in database.write(f"UNWIND $rows AS row {query}", batch)]


def list_runs(database: Database) -> list[Row]:
    """Newest first, as the open transaction sees them."""
    return database.write(
        "MATCH (n:_KgRun) RETURN n.run AS run, n.kind AS kind, n.model AS model, n.status AS status, "
        "n.written AS written, toString(n.createdAt) AS createdAt, n.user AS user, n.scope AS scope "
        "ORDER BY n.number DESC"
    )


def undoable(database: Database, run_id: str) -> Row:
    """The run, unless a later one overlaps it."""
    runs = list_runs(database)
    ids = [run["run"] for run in runs]
    if run_id not in ids:
        raise unknown("run", run_id, ids)
    run = runs[ids.index(run_id)]
    for later in runs[: ids.index(run_id)]:
        if later["kind"] == run["kind"] and _overlap(json.loads(later["scope"]), json.loads(run["scope"])):
            raise InputError(f"The later run {later['run']} overlaps run {run_id}. Undo that one first.")
    return run


def forget(database: Database, run_id: str) -> None:
    database.write("MATCH (run:_KgRun {run: $id}) DETACH DELETE run", {"id": run_id})


def _overlap(first: Scope, second: Scope) -> bool:
    return all(set(first[axis]) & set(second[axis]) for axis in first.keys() & second.keys())
