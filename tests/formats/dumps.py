"""A whole database as JSON, and back. Restoring gives new internal ids, as copying a database does."""

import json

import neo4j.time

from kgplugin.store.database import quote


def dump(kg):
    contents = {
        "nodes": kg.cypher("MATCH (n) RETURN id(n) AS id, labels(n) AS labels, properties(n) AS properties"),
        "relationships": kg.cypher(
            "MATCH (a)-[r]->(b) RETURN id(a) AS start, id(b) AS end, type(r) AS type, properties(r) AS properties"
        ),
    }
    return json.dumps(contents, default=lambda time: {type(time).__name__: str(time)})


def as_time(value):
    kind = next(iter(value), None)
    return getattr(neo4j.time, kind).from_iso_format(value[kind]) if kind in ("DateTime", "Date") else value


def restore(kg, text):
    stored = json.loads(text, object_hook=as_time)
    kg.cypher(
        "UNWIND $nodes AS node CREATE (n) SET n = node.properties, n.restored = node.id SET n:$(node.labels)",
        nodes=stored["nodes"],
    )
    for type_ in {row["type"] for row in stored["relationships"]}:
        kg.cypher(
            "UNWIND $rows AS row MATCH (a {restored: row.start}), (b {restored: row.end}) "
            f"CREATE (a)-[r:{quote(type_)}]->(b) SET r = row.properties",
            rows=[row for row in stored["relationships"] if row["type"] == type_],
        )
    kg.cypher("MATCH (n) REMOVE n.restored")
