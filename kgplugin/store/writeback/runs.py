"""Every write by a model belongs to a run, which is a node, so that it commits and rolls back with what it wrote."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kgplugin.errors import Cancelled, InputError, unknown
from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import BOOKKEEPING_LABEL, PREDICTED, RUN_MARK
from kgplugin.store.sync.defaults import tokens
from kgplugin.store.writeback.records import OLD_REPLACED, REPLACED, migrate
from kgplugin.store.writeback.transactions import Batches, atomically, delete_own, drop_lock

# What a run may touch, by axis, such as {"model": ["m"], "types": ["KNOWS"]}. An axis that is left out is not limited.
Scope = Mapping[str, Sequence[Any]]

MOST_IN_ONE_TRANSACTION = 100_000
ORPHANED = "orphaned"

# Where a run that wrote last leaves its id: its kind, the pattern of `x`, and the id.
_TRACES = (
    ("links", f"()-[x:{PREDICTED}]->()", f"x.{RUN_MARK}"),
    ("links", f"(x:{REPLACED})", "x._kgReplacedBy"),
    ("links", f"()-[x:{OLD_REPLACED}]->()", "x._kgReplacedBy"),
    ("rules", "(x:_KgRule)", "x._kgRuns[-1]"),
)
_CONFIDENCE_TRACE = "confidence", "()-[x]->()", "x._kgConfidenceRuns[-1]"


@dataclass(frozen=True)
class User:
    id: str  # stable, where a name can pass to someone else
    name: str | None  # all that version 0.1 stored of a user
    is_admin: bool = False

    def may_change(self, owner_id: str | None, owner_name: str | None) -> bool:
        """Whether something that was stored with this owner is theirs to take back."""
        return self.is_admin or (owner_id == self.id if owner_id else bool(owner_name) and owner_name == self.name)

    def aliases(self) -> list[str]:
        """For the `user` axis of a scope."""
        return sorted({self.id, self.name or self.id})

    def parameters(self) -> Row:
        """For `is_owned`."""
        return {"owner": self.id, "ownerName": self.name}


def is_owned(variable: str) -> str:
    """A Cypher condition: a prediction or rule comes from `$model` of the owner in `User.parameters`."""
    owned = f"coalesce({variable}._kgOwner = $owner, {variable}._kgUser = $ownerName, false)"
    return f"{variable}.model = $model AND {owned}"


class Run(Batches):
    """Its batches stop once it is undone, so that nothing is written that no run accounts for."""

    def __init__(self, batches: Batches) -> None:
        super().__init__(batches.database, batches.progress, batches.background)
        self.id = uuid.uuid4().hex[:12]
        self.written = 0

    def begin(self) -> None:
        super().begin()
        if not self.database.write("MATCH (:_KgRun {run: $id, status: 'unfinished'}) RETURN 1", {"id": self.id}):
            raise Cancelled(f"Run {self.id} was undone or deleted while it was writing.")


@contextmanager
def new_run(batches: Batches, kind: str, model: str, scope: Scope, caller: User) -> Iterator[Run]:
    """The enclosed writes are one run: atomic or, in the background, unfinished until the block ends."""
    database, run = batches.database, Run(batches)
    properties = {"run": run.id, "kind": kind, "model": model, "user": caller.name, "userId": caller.id}
    with atomically(database, unless=batches.background):
        migrate(batches)
        batches.one(
            lambda: database.write(
                "OPTIONAL MATCH (earlier:_KgRun) WITH coalesce(max(earlier.number), 0) + 1 AS number "
                f"CREATE (run:{BOOKKEEPING_LABEL}:_KgRun $run) SET run.number = number, run.createdAt = datetime()",
                {"run": properties | {"scope": json.dumps(scope), "status": "unfinished"}},
            )
        )
        yield run
        database.write(
            "MATCH (run:_KgRun {run: $id, status: 'unfinished'}) SET run.status = 'finished', run.written = $written",
            {"id": run.id, "written": run.written},
        )


def list_runs(database: Database) -> list[Row]:
    """Newest first, as the open transaction sees them. Runs whose nodes were deleted come last."""
    runs = _recorded(database)
    return runs + _orphaned(database, [run["run"] for run in runs])


def undoable(database: Database, run_id: str, caller: User) -> Row:
    """The run, unless it is someone else's or a later one overlaps it."""
    runs = _recorded(database)
    if all(run["run"] != run_id for run in runs):
        runs = list_runs(database)
    ids = [run["run"] for run in runs]
    if run_id not in ids:
        raise unknown("run", run_id, ids)
    run = runs[ids.index(run_id)]
    if not caller.may_change(run["userId"], run["user"]):
        whose = f"its owner, {run['user']}, or " if run["user"] else ""
        raise InputError(f"Only {whose}an administrator can undo run {run_id}.")
    # An orphaned run is listed only for what it was the last to write, so nothing lies on top of that.
    for later in runs[: ids.index(run_id)] if run["status"] != ORPHANED else ():
        if later["kind"] == run["kind"] and _overlap(json.loads(later["scope"]), json.loads(run["scope"])):
            raise InputError(f"The later run {later['run']} overlaps run {run_id}. Undo that one first.")
    return run


def begin_undo(database: Database, run_id: str, caller: User) -> list[Row]:
    """The run, as one row. If it is still writing, it stops at its next batch."""
    run = undoable(database, run_id, caller)
    database.write("MATCH (run:_KgRun {run: $id}) SET run.status = 'undoing'", {"id": run_id})
    return [run]


def forget(database: Database, run_id: str) -> list[Row]:
    database.write(f"MATCH (run:_KgRun {{run: $id}}) {delete_own('run')}", {"id": run_id})
    return [] if _recorded(database) else drop_lock(database)


def _recorded(database: Database) -> list[Row]:
    return database.write(
        "MATCH (n:_KgRun) RETURN n.run AS run, n.kind AS kind, n.model AS model, n.status AS status, "
        "n.written AS written, toString(n.createdAt) AS createdAt, n.user AS user, n.userId AS userId, "
        "n.scope AS scope ORDER BY n.number DESC"
    )


def _orphaned(database: Database, recorded: Sequence[str]) -> list[Row]:
    # Looking for confidences reads every relationship.
    estimated = "_kgConfidenceRuns" in tokens(database, "propertyKey")
    found = {}
    for kind, pattern, run in (*_TRACES, _CONFIDENCE_TRACE) if estimated else _TRACES:
        for row in database.write(
            f"MATCH {pattern} WITH x, {run} AS run WHERE run IS NOT NULL AND NOT run IN $recorded "
            f"RETURN run, {'null' if kind == 'confidence' else 'min(x.model)'} AS model, count(*) AS count",
            {"recorded": list(recorded)},
        ):
            known = {"run": row["run"], "kind": kind, "model": row["model"], "status": ORPHANED}
            found[row["run"]] = known | dict.fromkeys(("written", "createdAt", "user", "userId", "scope"))
    return [found[run] for run in sorted(found)]


def _overlap(first: Scope, second: Scope) -> bool:
    return all(set(first[axis]) & set(second[axis]) for axis in first.keys() & second.keys())
