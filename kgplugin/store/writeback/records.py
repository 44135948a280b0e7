"""Rejected links and replaced predictions, as nodes that no relationship joins to the user's.

Version 0.1 kept them as `_kgRejected` and `_kgReplaced` relationships. Writers migrate those.
"""

from collections.abc import Iterable, Sequence

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import BOOKKEEPING_LABEL, review_id
from kgplugin.store.writeback.anchors import GIVEN_KEY, Execute, anchor_nodes, given_keys, locate
from kgplugin.store.writeback.transactions import Batches, by_ids

REJECTION, REPLACED = "_KgRejection", "_KgReplaced"
VALUE_VERDICT = "_KgValueVerdict"
OLD_REJECTION, OLD_REPLACED = "_kgRejected", "_kgReplaced"
# Columns that `with_ends` takes, of a record `x`.
ANCHORS = "x._kgSource AS source, x._kgTarget AS target"
# So that a small write never carries a huge migration. What is left is moved by later writes.
_MOST_MIGRATED_IN_PASSING = 100_000


def detach(database: Database, label: str, links: Sequence[Row], properties: Row | None = None) -> list[Row]:
    """Turn relationships, each an `id`, `source` and `target`, into records. Returns their `count`."""
    anchors = anchor_nodes(database, {link[end] for link in links for end in ("source", "target")})
    rows = [link | {end: anchors.get(link[end]) for end in ("source", "target")} for link in links]
    return database.write(
        f"UNWIND $rows AS row MATCH ()-[r]->() WHERE id(r) = row.id CREATE (x:{BOOKKEEPING_LABEL}:{label}) "
        f"SET x = properties(r), x += $properties, x.kgId = {review_id('r')}, "
        "x._kgSource = row.source, x._kgTarget = row.target DELETE r RETURN count(*) AS count",
        {"rows": rows, "properties": properties or {}},
    )


def detach_all(
    batches: Batches,
    label: str,
    type_: str,
    condition: str,
    parameters: Row,
    properties: Row | None = None,
    most: int | None = None,
) -> int:
    """Turn each `(s)-[x:type_]->(o)` that meets the condition into a record, and count them."""
    pattern, database = f"(s)-[x:{type_}]->(o)", batches.database
    query = f"{by_ids(pattern, condition)} RETURN id(x) AS id, id(s) AS source, id(o) AS target"
    return batches.each(
        batches.ids(pattern, condition, parameters)[:most],
        lambda ids: detach(database, label, database.write(query, parameters | {"ids": ids}), properties),
    )["count"]


def with_ends(execute: Execute, records: Sequence[Row]) -> list[Row]:
    """The records whose nodes are both still there, with node ids for `source` and `target`."""
    ids = locate(execute, anchors_of(records))
    return [
        record | {"source": ids[record["source"]], "target": ids[record["target"]]}
        for record in records
        if record["source"] in ids and record["target"] in ids
    ]


def anchors_of(records: Iterable[Row]) -> set[str]:
    return {record[end] for record in records for end in ("source", "target")}


def release(batches: Batches, anchors: Iterable[str]) -> None:
    """After their records were deleted, take back the keys that nodes were given and that no record needs."""
    database, given = batches.database, given_keys(anchors)

    def take_back(batch: Sequence[str]) -> list[Row]:
        [remaining] = database.write(
            f"MATCH (x:{REJECTION}|{REPLACED}|{VALUE_VERDICT}) UNWIND [x._kgSource, x._kgTarget] AS anchor "
            f"WITH anchor WHERE anchor CONTAINS '{GIVEN_KEY}' RETURN collect(DISTINCT anchor) AS anchors"
        )
        needed = set(given_keys(remaining["anchors"]).values())
        ids = locate(database.write, (anchor for anchor in batch if given[anchor] not in needed))
        return database.write(f"MATCH (n) WHERE id(n) IN $ids REMOVE n.{GIVEN_KEY}", {"ids": list(ids.values())})

    batches.each(list(given), take_back)


def migrate(batches: Batches, undoing: str | None = None) -> None:
    """Every rejection is moved, and every prediction that the run to be undone replaced."""
    [old] = batches.database.write(
        f"RETURN COUNT {{ ()-[:{OLD_REJECTION}]->() }} + COUNT {{ ()-[:{OLD_REPLACED}]->() }} AS count"
    )
    if not old["count"]:
        return
    detach_all(batches, REJECTION, OLD_REJECTION, "true", {})
    most = None if batches.background else _MOST_MIGRATED_IN_PASSING
    detach_all(batches, REPLACED, OLD_REPLACED, "true", {}, most=most)
    if undoing:
        detach_all(batches, REPLACED, OLD_REPLACED, "x._kgReplacedBy = $run", {"run": undoing})
