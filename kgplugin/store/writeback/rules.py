"""Rules in the graph: (:KgRule)-[:KG_IMPLIES]->(:KgRelation), with a KG_STEP for each relation of the body.

A rule's node keeps what each run made of it, and its label and edges show the last of these states. So a node lasts
from one write to the next, with whatever a user has attached to it, and undo only has to drop a state.
"""

import json
from collections.abc import Sequence

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import BOOKKEEPING_LABEL, RUN_MARK
from kgplugin.store.writeback.runs import Run, User, is_owned
from kgplugin.store.writeback.transactions import Batches, write_in_batches

KIND = "rules"
_RELATION = f"KgRelation:{BOOKKEEPING_LABEL}"
_BY_ID = "MATCH (rule) WHERE id(rule) = row.id"
_GONE = json.dumps(None)  # the state of a rule that its model no longer has


def replace_rules(run: Run, owner: User, model: str, types: Sequence[str] | None, rules: Sequence[Row]) -> int:
    """Make these the model's rules for `types` (None is all), and return how many earlier ones that replaced.

    A rule has `text`, `type`, `body` (a `type` and `inverse` for each step), `cypher`, `foundBy` and `counts`.
    """
    database, whose = run.database, owner.parameters() | {"model": model}
    earlier = database.write(
        f"MATCH (rule:_KgRule) WHERE {is_owned('rule')} AND ($types IS NULL OR rule.type IN $types) "
        "RETURN id(rule) AS id, rule.text AS text, rule._kgStates[-1] AS state",
        whose | {"types": types},
    )
    ids = {row["text"]: row["id"] for row in earlier}
    created = database.write(
        f"UNWIND $rows AS row CREATE (rule:{BOOKKEEPING_LABEL}:_KgRule {{text: row.text, type: row.type, "
        "model: $model, _kgOwner: $owner, _kgRuns: [], _kgStates: []}) RETURN id(rule) AS id, row.text AS text",
        whose | {"rows": [{"text": rule["text"], "type": rule["type"]} for rule in rules if rule["text"] not in ids]},
    )
    ids |= {row["text"]: row["id"] for row in created}
    replaced = {row["id"]: _GONE for row in earlier if row["state"] not in (None, _GONE)}
    states = replaced | {ids[rule["text"]]: json.dumps(rule | {"run": run.id}) for rule in rules}
    rows = [{"id": id_, "state": state} for id_, state in states.items()]
    push = "SET rule._kgRuns = rule._kgRuns + $run, rule._kgStates = rule._kgStates + row.state"
    write_in_batches(database, f"{_BY_ID} {push}", rows, run=run.id)
    _show(database, rows)
    run.written = len(rules)
    return len(replaced)


def undo(batches: Batches, run_id: str) -> tuple[int, int]:
    """How many rules were removed, and how many restored."""
    database = batches.database

    def drop_state() -> list[Row]:
        rows = database.write(
            "MATCH (rule:_KgRule) WHERE rule._kgRuns[-1] = $run "
            "WITH rule, rule._kgStates[-1] AS undone, coalesce(rule._kgStates[-2], $gone) AS state "
            "SET rule._kgRuns = rule._kgRuns[..-1], rule._kgStates = rule._kgStates[..-1] "
            "RETURN id(rule) AS id, undone, state",
            {"run": run_id, "gone": _GONE},
        )
        _show(database, rows)
        # A node that the user has linked to stays, and is the rule's again when that is next written.
        database.write("MATCH (rule:_KgRule) WHERE rule._kgRuns = [] AND NOT (rule)--() DELETE rule")
        return rows

    rows = batches.one(drop_state)
    return sum(row["undone"] != _GONE for row in rows), sum(row["state"] != _GONE for row in rows)


def _show(database: Database, rows: Sequence[Row]) -> None:
    """Give each rule's node the label and edges of its `state`."""
    write_in_batches(
        database,
        f"{_BY_ID} REMOVE rule:KgRule WITH rule MATCH (rule)-[edge:KG_IMPLIES|KG_STEP]->() "
        f"WHERE edge.{RUN_MARK} IS NOT NULL DELETE edge",
        [{"id": row["id"]} for row in rows],
    )
    rules = [json.loads(row["state"]) | {"id": row["id"]} for row in rows if row["state"] != _GONE]
    merged = database.write(
        f"UNWIND $types AS type MERGE (relation:{_RELATION} {{type: type}}) RETURN type, id(relation) AS id",
        {"types": sorted({atom["type"] for rule in rules for atom in (rule, *rule["body"])})},
    )
    relations = {row["type"]: row["id"] for row in merged}
    link = f"{_BY_ID} MATCH (relation) WHERE id(relation) = row.relation"
    mark = f"edge.run = row.run, edge.{RUN_MARK} = row.run"
    write_in_batches(
        database,
        f"{link} CREATE (rule)-[edge:KG_IMPLIES]->(relation) "
        f"SET rule:KgRule, rule.cypher = row.cypher, rule.foundBy = row.foundBy, edge = row.counts, {mark}",
        [rule | {"relation": relations[rule["type"]]} for rule in rules],
    )
    write_in_batches(
        database,
        f"{link} CREATE (rule)-[edge:KG_STEP {{position: row.position, inverse: row.inverse}}]->(relation) SET {mark}",
        [
            step | {"id": rule["id"], "run": rule["run"], "relation": relations[step["type"]], "position": position}
            for rule in rules
            for position, step in enumerate(rule["body"], 1)
        ],
    )
    database.write(f"MATCH (relation:{_RELATION}) WHERE NOT (relation)--() DELETE relation")
