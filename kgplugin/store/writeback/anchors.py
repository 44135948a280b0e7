"""Refers to a node without a relationship to it, in a way that outlasts the reuse and renumbering of internal ids."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from kgplugin.store.database import Database, Parameters, Row, quote
from kgplugin.store.keys import is_entity, key_candidates

# The key that a node is given if it has none of its own.
GIVEN_KEY = "_kgKey"

# `Database.read` for committed data, or `Database.write` for what the open transaction sees.
Execute = Callable[[str, Parameters], list[Row]]


class _Anchor(NamedTuple):
    """Stored as a JSON list."""

    id: int  # where to look first
    labels: list[str]  # the node has at least one of them
    name: str
    value: str | int


def anchor_nodes(database: Database, ids: Collection[int]) -> dict[int, str]:
    """Each node's anchor, as text."""
    anchors: list[_Anchor] = []
    groups = "MATCH (n) WHERE id(n) IN $ids RETURN labels(n) AS labels, collect(id(n)) AS ids"
    for group in database.write(groups, {"ids": list(ids)}):
        left = set(group["ids"])
        for labels, name in key_candidates(database, group["labels"]):
            rows = database.write(
                "MATCH (n) WHERE id(n) IN $ids AND n[$name] IS :: STRING NOT NULL | INTEGER NOT NULL "
                "RETURN id(n) AS id, n[$name] AS value",
                {"ids": list(left), "name": name},
            )
            unique = _only_holders(database.write, labels, name, [row["value"] for row in rows])
            anchors += [_Anchor(id_, labels, name, value) for value, id_ in unique.items()]
            if not (left := left - set(unique.values())):
                break
        else:
            rows = database.write(
                f"MATCH (n) WHERE id(n) IN $ids SET n.{GIVEN_KEY} = coalesce(n.{GIVEN_KEY}, randomUUID()) "
                f"RETURN id(n) AS id, n.{GIVEN_KEY} AS value",
                {"ids": list(left)},
            )
            anchors += [_Anchor(row["id"], group["labels"], GIVEN_KEY, row["value"]) for row in rows]
    return {anchor.id: json.dumps(anchor) for anchor in anchors}


def locate(execute: Execute, texts: Iterable[str]) -> dict[str, int]:
    """The node id of each anchor whose node is still there."""
    anchors = {text: _Anchor(*json.loads(text)) for text in set(texts)}
    if not anchors:
        return {}
    rows = execute(
        f"UNWIND $rows AS row MATCH (n) WHERE id(n) = row.id AND n[row.name] = row.value AND {is_entity()} "
        "AND (row.labels = [] OR any(label IN labels(n) WHERE label IN row.labels)) RETURN row.text AS text",
        {"rows": [anchor._asdict() | {"text": text} for text, anchor in anchors.items()]},
    )
    found = {row["text"]: anchors.pop(row["text"]).id for row in rows}
    moved: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for text, anchor in anchors.items():
        moved[anchor.name, *anchor.labels].append(text)
    for (name, *labels), group in moved.items():
        holders = _only_holders(execute, labels, name, [anchors[text].value for text in group])
        found |= {text: holders[anchors[text].value] for text in group if anchors[text].value in holders}
    return found


def given_keys(texts: Iterable[str]) -> dict[str, str | int]:
    """The values of those anchors whose nodes were given a key."""
    anchors = ((text, _Anchor(*json.loads(text))) for text in set(texts))
    return {text: anchor.value for text, anchor in anchors if anchor.name == GIVEN_KEY}


def _only_holders(
    execute: Execute, labels: Sequence[str], name: str, values: Sequence[str | int]
) -> dict[str | int, int]:
    """The node id for each value that exactly one node has."""
    rows = execute(
        f"MATCH (n) WHERE {is_entity(labels)} AND n.{quote(name)} IN $values "
        f"WITH n.{quote(name)} AS value, collect(id(n)) AS ids WHERE size(ids) = 1 RETURN value, ids[0] AS id",
        {"values": list(values)},
    )
    return {row["value"]: row["id"] for row in rows}
