"""PREDICTED relationships: writing them, replacing them and taking that back.

A link that is predicted again is updated in place, keeps its id and remembers its earlier values. One that is no longer
predicted becomes a record.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kgplugin.provenance import PROVENANCE
from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import PREDICTED, RUN_MARK, VALUES, is_fact, is_reserved, review_id
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback import records, values
from kgplugin.store.writeback.packed_paths import PATHS, pack_paths
from kgplugin.store.writeback.records import ANCHORS, REPLACED
from kgplugin.store.writeback.runs import Run, Scope, User, is_owned
from kgplugin.store.writeback.transactions import Batches, by_ids, delete_own, write_in_batches
from kgplugin.store.writeback.unchanged import unchanged_nodes
from kgplugin.store.writeback.verdicts import rejected_under

KIND = "links"
# Before a qualifier's name: the property that holds its value where JSON cannot, as with a date.
TYPED = "_kgTyped."
# What each run sets. `_kgColumns` names the further properties that came with the link.
_VALUES = "confidence", "conflict", "rule", "evidence", "run", RUN_MARK, "_kgColumns", PATHS
# Any other property of a prediction, unless it is reserved or in `_kgColumns`, is a reviewer's.
OWN_PROPERTIES = *_VALUES, "type", "model", "qualifiers", "createdAt", "kgId"
_ENDS = "source", "type", "target"
_MATCH_ENDS = "MATCH (s) WHERE id(s) = row.source MATCH (o) WHERE id(o) = row.target"
_OWN = f"x.{RUN_MARK} IS NOT NULL AND {is_owned('x')} AND coalesce(x.qualifiers, '') = coalesce($qualifiers, '')"
_IN_SCOPE = (
    "($types IS NULL OR x.type IN $types) AND ($nodes IS NULL OR id(s) IN $nodes) "
    "AND ($labels IS NULL OR any(label IN labels(s) WHERE label IN $labels)) "
    "AND ($targets IS NULL OR id(o) IN $targets) "
    "AND ($target_labels IS NULL OR any(label IN labels(o) WHERE label IN $target_labels))"
)
_BY_ID = "MATCH ()-[x]->() WHERE id(x) = row.id"


@dataclass(frozen=True)
class Target:
    """Which of a model's predictions a run replaces. None does not limit."""

    model: str
    types: Sequence[str] | None = None
    labels: Sequence[str] | None = None  # of the sources
    nodes: Sequence[int] | None = None  # the sources' ids
    qualifiers: str | None = None  # JSON; here None stands for no qualifiers
    targets: Sequence[int] | None = None  # the targets' ids
    target_labels: Sequence[str] | None = None
    typed_qualifiers: Mapping[str, Any] = field(default_factory=dict)  # those whose values the JSON holds as text

    def scope(self, owner: User) -> Scope:
        axes = {"types": self.types, "nodes": self.nodes, "targets": self.targets}
        always: dict[str, Sequence[object]] = {"model": [self.model], "qualifiers": [self.qualifiers]}
        return always | {"user": owner.aliases()} | {axis: list(ids) for axis, ids in axes.items() if ids is not None}


def replace_links(run: Run, owner: User, snapshot: Snapshot, target: Target, links: Sequence[Row]) -> int:
    """Make `links` the unreviewed predictions of the owner's model, and return how many earlier ones that replaced.

    A link has the snapshot's node ids as `source` and `target`, and a `type`. Its other plain values, such as
    `confidence`, become properties. Each batch looks at the graph again under the writers' lock, so a verdict or
    another run in between cannot cause a duplicate.
    """
    database = run.database
    parameters: Row = vars(target) | owner.parameters() | {"run": run.id}
    parameters["typed"] = {TYPED + name: value for name, value in parameters.pop("typed_qualifiers").items()}

    def write(numbers: Sequence[int]) -> list[Row]:
        same = unchanged_nodes(database, snapshot, (links[n][end] for n in numbers for end in ("source", "target")))
        batch = {f"{run.id}-{n}": links[n] for n in numbers if {links[n]["source"], links[n]["target"]} <= same}
        return _write_batch(database, batch, parameters)

    counts = run.each(range(len(links)), write)
    run.written += counts["new"] + counts["again"]
    for axis in "nodes", "targets":
        if parameters[axis] is not None:
            parameters[axis] = list(unchanged_nodes(database, snapshot, parameters[axis]))
    stale = f"{_OWN} AND x.{RUN_MARK} <> $run AND {_IN_SCOPE}"
    return counts["again"] + records.detach_all(run, REPLACED, PREDICTED, stale, parameters, {"_kgReplacedBy": run.id})


def _write_batch(database: Database, links: Mapping[str, Row], parameters: Row) -> list[Row]:
    """Links by the id that each gets if it is new. Counts the `new` ones, and those predicted `again`."""
    written = {id_: _values(link, parameters["run"]) for id_, link in links.items()}
    columns = sorted({name for link in written.values() for name in link})
    new, again = [], []
    for id_, old in _unsettled(database, links, parameters | {"columns": columns}).items():
        if old:
            past = dict(old["past"])
            changed = dict.fromkeys(past) | written[id_]
            again.append({"id": old["id"], "values": changed, "past": json.dumps(past, default=str)})
        else:
            new.append({key: links[id_][key] for key in _ENDS} | {"id": id_, "values": written[id_]})
    stamp = "x += row.values, x += $typed, x._kgOwner = $owner, x.createdAt = datetime()"
    database.write(
        f"UNWIND $rows AS row {_BY_ID} SET x.kgId = {review_id('x')} "
        f"SET {stamp}, x._kgPast = coalesce(x._kgPast, []) + row.past",
        parameters | {"rows": again},
    )
    [made] = database.write(
        f"UNWIND $rows AS row {_MATCH_ENDS} CREATE (s)-[x:{PREDICTED} {{kgId: row.id, type: row.type, model: $model, "
        f"qualifiers: $qualifiers}}]->(o) SET {stamp} RETURN count(*) AS count",
        parameters | {"rows": new},
    )
    return [{"new": made["count"], "again": len(again)}]


def _values(link: Row, run_id: str) -> Row:
    further = {
        name: value
        for name, value in link.items()
        if name not in (*_ENDS, *OWN_PROPERTIES, *PROVENANCE) and not is_reserved(name) and _is_plain(value)
    }
    marks = {"run": run_id, RUN_MARK: run_id, "_kgColumns": list(further) or None, PATHS: pack_paths(link.get("paths"))}
    return {name: link.get(name) for name in _VALUES} | further | marks


def _is_plain(value: object) -> bool:
    """Whether a property can hold it: text, a number, a truth value, or a list of one of these."""
    items = value if isinstance(value, list) else [value]
    return any(all(isinstance(item, kind) for item in items) for kind in (str, int, float))


def _unsettled(database: Database, links: Mapping[Any, Row], parameters: Row) -> dict[Any, Row | None]:
    """The links that are neither stored nor rejected, each with the model's prediction of it, if any."""
    if parameters["model"] == VALUES:
        settled = values.settled(database, links)
        links = {key: link for key, link in links.items() if key not in settled}
    rejected = rejected_under(database.write, parameters["qualifiers"])
    rows = [{"key": key} | {end: link[end] for end in _ENDS} for key, link in links.items()]
    rows = [row for row in rows if (row["source"], row["type"], row["target"]) not in rejected]
    unsettled: dict[Any, Row | None] = dict.fromkeys(row["key"] for row in rows)
    between = database.write(
        f"UNWIND $rows AS row {_MATCH_ENDS} MATCH (s)-[x]->(o) WITH row, x, {is_fact('x')} AS stored WHERE CASE "
        "WHEN stored THEN type(x) = row.type AND ($qualifiers IS NULL OR x.kgQualifiers = $qualifiers) "
        f"ELSE type(x) = '{PREDICTED}' AND x.type = row.type AND {_OWN} END "
        "RETURN row.key AS key, stored, id(x) AS id, CASE WHEN NOT stored THEN "
        "[name IN $columns + coalesce(x._kgColumns, []) | [name, x[name]]] + [['createdAt', toString(x.createdAt)]] "
        "END AS past",
        parameters | {"rows": rows},
    )
    unsettled |= {row["key"]: row for row in between}
    stored = {row["key"] for row in between if row["stored"]}
    return {key: old for key, old in unsettled.items() if key not in stored}


def is_open(database: Database, link: Row, prediction: Row) -> bool:
    """Whether the link is neither settled nor predicted by the model that made a prediction with these properties."""
    names = {"model": "model", "qualifiers": "qualifiers", "owner": "_kgOwner", "ownerName": "_kgUser"}
    whose = {parameter: prediction.get(name) for parameter, name in names.items()}
    return _unsettled(database, {0: link | {"value": prediction.get("value")}}, whose | {"columns": []}) == {0: None}


def undo(batches: Batches, run_id: str) -> tuple[int, int]:
    """How many predictions were removed, and how many restored."""
    database, run = batches.database, {"run": run_id}
    written = f"()-[x:{PREDICTED}]->()", f"x.{RUN_MARK} = $run"
    replaced = f"(x:{REPLACED})", "x._kgReplacedBy = $run"
    anchors: set[str] = set()

    def take_back(ids: Sequence[int]) -> list[Row]:
        rows = database.write(f"{by_ids(*written)} RETURN id(x) AS id, x._kgPast[-1] AS past", run | {"ids": ids})
        again = [{"id": row["id"], "values": json.loads(row["past"])} for row in rows if row["past"]]
        write_in_batches(database, f"{_BY_ID} DELETE x", [row for row in rows if not row["past"]])
        write_in_batches(
            database,
            f"{_BY_ID} SET x.kgId = {review_id('x')} SET x += row.values, "
            "x.createdAt = datetime(row.values.createdAt), "
            "x._kgPast = CASE WHEN size(x._kgPast) > 1 THEN x._kgPast[..-1] END",
            again,
        )
        return [{"removed": len(rows), "restored": len(again)}]

    def restore(ids: Sequence[int]) -> list[Row]:
        rows = database.write(
            f"{by_ids(*replaced)} RETURN id(x) AS id, {ANCHORS}, x.type AS type, x.value AS value, "
            "{model: x.model, qualifiers: x.qualifiers, owner: x._kgOwner, ownerName: x._kgUser, columns: []} AS whose",
            run | {"ids": ids},
        )
        anchors.update(records.anchors_of(rows))
        return [{"restored": _restore(database, rows) if rows else 0}]

    counts = batches.each(batches.ids(*written, run), take_back) + batches.each(batches.ids(*replaced, run), restore)
    records.release(batches, anchors)
    return counts["removed"], counts["restored"]


def _restore(database: Database, rows: Sequence[Row]) -> int:
    """Turn one run's records back into predictions, but for links that were settled or lost an end meanwhile."""
    links = {row["id"]: row for row in records.with_ends(database.write, rows)}
    wanted = [links[id_] for id_, old in _unsettled(database, links, rows[0]["whose"]).items() if not old]
    write_in_batches(
        database,
        f"MATCH (x) WHERE id(x) = row.id {_MATCH_ENDS} CREATE (s)-[p:{PREDICTED}]->(o) SET p = properties(x) "
        "REMOVE p._kgReplacedBy, p._kgSource, p._kgTarget",
        [{key: link[key] for key in ("id", "source", "target")} for link in wanted],
    )
    write_in_batches(database, f"MATCH (x) WHERE id(x) = row {delete_own('x')}", [row["id"] for row in rows])
    return len(wanted)
