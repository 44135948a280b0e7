"""PREDICTED relationships: writing them, replacing them and taking that back.

A link that is predicted again is updated in place and remembers its earlier values. One that is no longer predicted
becomes a `_kgReplaced` relationship. So undo needs no node ids, which Neo4j reuses.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from kgplugin.progress import Progress
from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import PREDICTED, RUN_MARK
from kgplugin.store.writeback.runs import BATCH, Run, Scope, take_turns, write_in_batches

KIND = "links"
_VALUES = "confidence", "conflict", "rule", "evidence", "reasons", "elsewhere", "run", RUN_MARK
_PAST = f"p {{{', '.join(f'.{name}' for name in _VALUES)}, createdAt: toString(p.createdAt)}}"
_ENDS = "source", "type", "target"
_OWN = "p.model = $model AND p._kgUser = $user AND coalesce(p.qualifiers, '') = coalesce($qualifiers, '')"
_BY_ID = "MATCH (s)-[p]->(o) WHERE id(p) = row.id"


@dataclass(frozen=True)
class Target:
    """Which of a model's predictions a run replaces. None does not limit."""

    model: str
    types: Sequence[str] | None = None
    labels: Sequence[str] | None = None  # of the sources
    nodes: Sequence[int] | None = None  # the sources' ids
    qualifiers: str | None = None  # JSON; here None stands for no qualifiers

    def scope(self, user: str) -> Scope:
        axes = {"types": self.types, "nodes": self.nodes}
        always: dict[str, Sequence[object]] = {"user": [user], "model": [self.model], "qualifiers": [self.qualifiers]}
        return always | {axis: list(values) for axis, values in axes.items() if values is not None}


def replace_links(database: Database, run: Run, target: Target, links: Sequence[Row], progress: Progress) -> int:
    """Make `links` the target's unreviewed predictions, and return how many earlier ones that replaced.

    A link has `source` and `target` ids, `type`, `confidence`, `conflict`, `rule` and `evidence`. Each batch looks at
    the graph again under the writers' lock, so a verdict or another run in between cannot cause a duplicate.
    """
    parameters = vars(target) | {"user": database.user, "run": run.id}
    replaced = 0
    for start in range(0, len(links), BATCH):
        progress.check()
        with database.transaction():
            take_turns(database)
            written, again = _write_batch(database, links[start : start + BATCH], parameters)
        run.written += written
        replaced += again
    while True:
        progress.check()
        with database.transaction():
            take_turns(database)
            [row] = database.write(
                f"MATCH (s)-[p:{PREDICTED}]->(o) WHERE {_OWN} AND p.{RUN_MARK} <> $run "
                "AND ($types IS NULL OR p.type IN $types) AND ($nodes IS NULL OR id(s) IN $nodes) "
                f"AND ($labels IS NULL OR any(label IN labels(s) WHERE label IN $labels)) WITH * LIMIT {BATCH} "
                "CREATE (s)-[r:_kgReplaced]->(o) SET r = properties(p), r._kgReplacedBy = $run DELETE p "
                "RETURN count(*) AS count",
                parameters,
            )
        replaced += row["count"]
        if row["count"] < BATCH:
            return replaced


def _write_batch(database: Database, links: Sequence[Row], parameters: Row) -> tuple[int, int]:
    """How many links were written, and how many of those had been predicted before."""
    ends = "MATCH (s) WHERE id(s) = row.source MATCH (o) WHERE id(o) = row.target"
    between = database.write(
        f"UNWIND $rows AS row {ends} MATCH (s)-[p]->(o) WITH row, p, p.{RUN_MARK} IS NOT NULL AS ours "
        f"WHERE CASE WHEN ours THEN type(p) = '{PREDICTED}' AND p.type = row.type AND {_OWN} "
        "WHEN type(p) = '_kgRejected' THEN p.type = row.type AND (p.qualifiers IS NULL OR p.qualifiers = $qualifiers) "
        "ELSE type(p) = row.type AND $qualifiers IS NULL END "
        f"RETURN row.index AS index, id(p) AS id, CASE WHEN ours THEN {_PAST} END AS past",
        parameters | {"rows": [{"index": i, **{key: link[key] for key in _ENDS}} for i, link in enumerate(links)]},
    )
    settled = {row["index"] for row in between if not row["past"]}
    earlier = {row["index"]: row for row in between if row["past"]}
    new, again = [], []
    for index, link in enumerate(links):
        values = {name: link.get(name) for name in _VALUES} | dict.fromkeys(("run", RUN_MARK), parameters["run"])
        if index in settled:
            continue
        if old := earlier.get(index):
            again.append({"id": old["id"], "values": values, "past": json.dumps(old["past"])})
        else:
            new.append({key: link[key] for key in _ENDS} | {"values": values})
    write_in_batches(
        database,
        f"{_BY_ID} SET p += row.values, p.createdAt = datetime(), p._kgPast = coalesce(p._kgPast, []) + row.past",
        again,
    )
    [made] = database.write(
        f"UNWIND $rows AS row {ends} CREATE (s)-[p:{PREDICTED} {{type: row.type, model: $model, "
        "qualifiers: $qualifiers, _kgUser: $user, createdAt: datetime()}]->(o) SET p += row.values "
        "RETURN count(*) AS count",
        parameters | {"rows": new},
    )
    return made["count"] + len(again), len(again)


def undo(database: Database, run_id: str) -> tuple[int, int]:
    """How many predictions were removed, and how many restored."""
    written = database.write(
        f"MATCH ()-[p:{PREDICTED}]->() WHERE p.{RUN_MARK} = $run RETURN id(p) AS id, p._kgPast[-1] AS past",
        {"run": run_id},
    )
    again = [{"id": row["id"], "values": json.loads(row["past"])} for row in written if row["past"]]
    write_in_batches(database, f"{_BY_ID} DELETE p", [row for row in written if not row["past"]])
    write_in_batches(
        database,
        f"{_BY_ID} SET p += row.values, p.createdAt = datetime(row.values.createdAt), "
        "p._kgPast = CASE WHEN size(p._kgPast) > 1 THEN p._kgPast[..-1] END",
        again,
    )
    replaced = database.write(
        "MATCH (s)-[p:_kgReplaced]->(o) WHERE p._kgReplacedBy = $run RETURN id(p) AS id", {"run": run_id}
    )
    write_in_batches(
        database,
        f"{_BY_ID} CREATE (s)-[r:{PREDICTED}]->(o) SET r = properties(p) REMOVE r._kgReplacedBy DELETE p",
        replaced,
    )
    return len(written), len(again) + len(replaced)
