"""Makes Neo4j give a deleted node's or relationship's id to a new one."""

from tests.support import eventually


def replace_node(kg, old, new):
    """Delete the node `(:old)`, and create `(:new)` with its id, which is returned."""
    [row] = kg.cypher(f"MATCH (n {old}) WITH n, id(n) AS id DETACH DELETE n RETURN id")
    create = f"UNWIND range(1, 500) AS i CREATE (n:{new}) SET n.spare = true WITH n WHERE id(n) = $id REMOVE n.spare"
    eventually(lambda: kg.cypher(f"{create} RETURN 1", id=row["id"]))
    kg.cypher("MATCH (n {spare: true}) DELETE n")
    return row["id"]


def take_relationship_id(kg, id_, start, type_, end, **properties):
    """Create a relationship between these node ids, with a deleted one's id."""
    create = (
        "MATCH (a) WHERE id(a) = $start MATCH (b) WHERE id(b) = $end UNWIND range(1, 500) AS i "
        f"CREATE (a)-[r:{type_} {{spare: true}}]->(b) WITH r WHERE id(r) = $id SET r = $properties RETURN 1"
    )
    eventually(lambda: kg.cypher(create, id=id_, start=start, end=end, properties=properties))
    kg.cypher("MATCH ()-[r {spare: true}]->() DELETE r")
