"""PREDICTED relationships: writing them, replacing them and taking that back.

A link that is predicted again is updated in place and remembers its earlier values. One that is no longer predicted
becomes a `_kgReplaced` relationship. So undo needs no node ids, which Neo4j reuses.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import PREDICTED, RUN_MARK
from kgplugin.store.runs import Run, Scope, write_in_batches

KIND = "links"
_VALUES = "confidence", "conflict", "rule", "evidence", "run", RUN_MARK
_PAST = f"p {{{', '.join(f'.{name}' for name in _VALUES)}, createdAt: toString(p.createdAt)}}"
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
        always = {"user": [user], "model": [self.model], "qualifiers": [self.qualifiers]}
        return always | {axis: list(values) for axis, values in axes.items() if values is not None}


def replace_links(database: Database, run: Run, target: Target, links: Sequence[Row]) -> int:
    """Make `links` the target's unreviewed predictions, and return how many earlier ones that replaced.

    A link has `source` and `target` ids, `type`, `confidence`, `conflict`, `rule` and `evidence`.
    """
    earlier = {
        (row["source"], row["type"], row["target"]): row
        for row in database.write(
            f"MATCH (s)-[p:{PREDICTED}]->(o) WHERE p.{RUN_MARK} IS NOT NULL AND p.model = $model AND p._kgUser = $user "
            "AND ($types IS NULL OR p.type IN $types) AND ($nodes IS NULL OR id(s) IN $nodes) "
            "AND ($labels IS NULL OR any(label IN labels(s) WHERE label IN $labels)) "
            "AND coalesce(p.qualifiers, '') = coalesce($qualifiers, '') "
            f"RETURN id(p) AS id, id(s) AS source, p.type AS type, id(o) AS target, {_PAST} AS past",
            vars(target) | {"user": database.user},
        )
    }
    replaced, new, again = len(earlier), [], []
    for link in links:
        values = {name: link.get(name) for name in _VALUES} | {"run": run.id, RUN_MARK: run.id}
        if old := earlier.pop((link["source"], link["type"], link["target"]), None):
            again.append({"id": old["id"], "values": values, "past": json.dumps(old["past"])})
        else:
            new.append({"source": link["source"], "target": link["target"], "values": values | {"type": link["type"]}})
    write_in_batches(
        database,
        f"{_BY_ID} CREATE (s)-[r:_kgReplaced]->(o) SET r = properties(p), r._kgReplacedBy = $run DELETE p",
        [{"id": old["id"]} for old in earlier.values()],
        run=run.id,
    )
    write_in_batches(
        database,
        f"{_BY_ID} SET p += row.values, p.createdAt = datetime(), p._kgPast = coalesce(p._kgPast, []) + row.past",
        again,
    )
    write_in_batches(
        database,
        "MATCH (s) WHERE id(s) = row.source MATCH (o) WHERE id(o) = row.target "
        f"CREATE (s)-[p:{PREDICTED} $shared]->(o) SET p += row.values, p.createdAt = datetime()",
        new,
        shared={"model": target.model, "qualifiers": target.qualifiers, "_kgUser": database.user},
    )
    run.written = len(links)
    return replaced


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
