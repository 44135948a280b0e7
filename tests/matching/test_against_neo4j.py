"""With a model that knows the hidden edges, kg.match on the thinned graph is Neo4j on the whole one."""

import random
from collections import Counter

from tests.matching.support import (
    choose_hidden,
    load_example,
    matched_rows,
    neo4j_rows,
    on_relationships,
    plain,
    standing_in,
    without_ties,
)

FORMS = """
MATCH (u:A {name: 'n0'})-[:R]->()-[:S]->(m) WHERE NOT (u)-[:S]->(m) RETURN m.name
MATCH (a)-[:R]->(b)-[:S]->(c)-[:R]-(a) RETURN a, b, c
MATCH (a {name: 'n1'})-[:R]->(x)<-[:R]-(b) RETURN b.name, x.size > a.size
MATCH (a)-[r:R]->(b), (a)-[s]->(b) RETURN a.name, type(s), r, startNode(s).name, keys(s)
MATCH (a:A)-[r:R|S]-(b:B) WHERE r.since IS NULL AND a.size < b.size RETURN DISTINCT a.name ORDER BY a.name DESC LIMIT 3
MATCH (a)-[r:R]->(b) WHERE r.since > 3 RETURN a.name, r.since
MATCH (a)-[r:!R]->(b) WHERE r:S OR b.size = 1 RETURN type(r), count(*) ORDER BY type(r)
MATCH (a:A) OPTIONAL MATCH (a)-[:S]->(b:B) WHERE b.size > 0 RETURN a.name, b.name
MATCH (a) OPTIONAL MATCH (a)-[r:S]->(b:B) RETURN a.name, count(r), collect(b.name)
MATCH (a)-[:R]->(b) WITH a, count(b) AS n WHERE n > 1 MATCH (a)-[:S]-(c) RETURN a.name, n, sum(c.size)
MATCH (a)-[:R]->(b) WITH DISTINCT b ORDER BY b.name SKIP 1 LIMIT 4 MATCH (b)<-[:S]-(c) RETURN *
UNWIND ['n2', 'n3'] AS name MATCH ({name: name})-->(b) RETURN name, b.name AS `a ``b`
MATCH (a:A)-[:R]->(b) RETURN b.name AS x UNION MATCH (b)-[:S]->(:B) RETURN b.name AS x
MATCH (a:A)-[:R]->(b) RETURN b.name AS x UNION ALL MATCH (b:B) RETURN b.name AS x
MATCH (a) WHERE a.size = 0 OR NOT (EXISTS { (a)-[:S]->(:B) } AND exists((a)<-[:R]-())) RETURN a.name
MATCH (a) WHERE NOT EXISTS { MATCH (a)-[:R]->(b) WHERE NOT (b)-[:S]->(:A) } RETURN a.name
MATCH (a) WHERE COUNT { (a)-[:R]-() } > 4 RETURN a.name ORDER BY COUNT { (a)--() } DESC, a.name LIMIT 3
MATCH (a:B) RETURN a.name, [(a)-[:S]->(b) WHERE b.size > 0 | b.name], EXISTS { (a)-[:R]->(:B) } AS has
MATCH (a:B) RETURN COUNT { MATCH (a)-[:R]-()-[:S]-(c) RETURN DISTINCT c } AS n, COLLECT { MATCH (a)-->(b) RETURN b }
MATCH ({name: 'n4'})-[:R*1..3]->(b) RETURN b.name
MATCH (a)-[r:S*0..2]-(:A {name: 'n2'}) RETURN a.name, size(r)
MATCH p = ({size: 1})-[r:R WHERE r.since IS NULL]->{1,2}(b) RETURN p, length(p), [n IN nodes(p) | n.name]
MATCH (a {name: 'n6'}) (()-[:S]-()){2} (b) RETURN DISTINCT b
MATCH (a {name: 'n6'}) ((x)-[r:R]-(y) WHERE x.size <= y.size){1,2} (b) RETURN b, x, y, size(r)
MATCH (order:A)-[:R]->(end) /* RETURN 1 */ WITH order, end WHERE end.name <> 'LIMIT 1' RETURN count(DISTINCT order);
MATCH (a)-[:R]->(b) WITH collect(b) AS all UNWIND all AS b MATCH (b)-[:S]->(c:A) RETURN c.name, count(*)
MATCH (a:A WHERE NOT (a)-[:S]->(:A))-[:R]->(b) WITH * WHERE (b)-[:S]-() RETURN a, b
""".strip().splitlines()


def create_random_graph(kg, nodes=14, edges=60):
    draw = random.Random(1)
    kg.cypher("UNWIND range(0, $n - 1, 2) AS i CREATE (:A {name: 'n' + i, size: i % 3})", n=nodes)
    kg.cypher("UNWIND range(1, $n - 1, 2) AS i CREATE (:B {name: 'n' + i, size: i % 4})", n=nodes)
    for type_ in "RS":
        pairs = sorted({tuple(draw.sample(range(nodes), 2)) for _ in range(edges // 2)})
        kg.cypher(
            "UNWIND $pairs AS pair MATCH (a {name: 'n' + pair[0]}), (b {name: 'n' + pair[1]}) "
            f"CREATE (a)-[:{type_} {{since: pair[0]}}]->(b)",
            pairs=pairs,
        )


def random_query(draw):
    def hop():
        return draw.choice(["-[{}]->", "<-[{}]-", "-[{}]-"]).format(
            draw.choice([":R", ":S", ":R", ":S", "", ":R*1..2"])
        )

    def node(name):
        return f"({name}{draw.choice(['', '', ':A', ':B', ' {size: 1}'])})"

    pattern = node("a") + hop() + node("b") + draw.choice(["", hop() + node("c"), f"{hop()}(){hop()}(a)"])
    condition = draw.choice(
        ["true", "a.size < b.size", f"NOT (b){hop()}(a)", f"(b){hop()}(:A) OR a:B", f"COUNT {{ (a){hop()}() }} > 2"]
    )
    middle = draw.choice(["", "WITH DISTINCT a, b", f"OPTIONAL MATCH (b){hop()}{node('d')}", f"MATCH (a){hop()}(:B)"])
    end = draw.choice(["a, b", "DISTINCT b.size", "a.name, count(*)", "b.name ORDER BY b.name LIMIT 5", "avg(b.size)"])
    return f"MATCH {pattern} WHERE {condition} {middle} RETURN {end}"


def check(kg, queries, share, all_run=True):
    """Returns how many of the queries have other rows on the thinned graph."""
    hidden = choose_hidden(kg, share)
    on_relationships(kg, hidden, "SET r = {}")
    whole = {query: rows for query in queries if (rows := neo4j_rows(kg, query)) is not None}
    assert not all_run or list(whole) == queries
    on_relationships(kg, hidden, "DELETE r")
    changed, wrong = 0, []
    with standing_in(kg, dict.fromkeys(hidden.values(), 1.0)):
        for query, expected in whole.items():
            stored, rows = neo4j_rows(kg, query), kg.match(query, top_k=100_000)
            assert matched_rows(kg, query, top_k=0) == stored, query
            found = [plain(row["row"]) for row in rows]
            if Counter(found) != Counter(expected) or rows.notice or any(row["score"] != 1 for row in rows):
                wrong.append((query, rows.notice))
            elif "LIMIT" not in query:
                known = Counter(plain(row["row"]) for row in rows if row["known"])
                assert known <= Counter(stored), query
            changed += Counter(stored) != Counter(expected)
    assert not wrong, "\n".join(map(str, wrong))
    return changed


def test_each_form_of_query(kg_bolt):
    create_random_graph(kg_bolt)
    assert check(kg_bolt, FORMS, 0.35) > 0.7 * len(FORMS)


def test_random_queries(kg_bolt):
    create_random_graph(kg_bolt)
    draw = random.Random(0)
    assert check(kg_bolt, [random_query(draw) for _ in range(5)], 0.35) >= 2


def test_public_queries(kg_bolt, data):
    queries = [query for query in load_example(kg_bolt, data / "movies") if "[:ACTED_IN]" in query]
    assert check(kg_bolt, list(map(without_ties, random.Random(0).sample(queries, 5))), 0.2, all_run=False) >= 1
