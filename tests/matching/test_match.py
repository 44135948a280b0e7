"""kg.match through its three faces, with a trained model."""

import json

import pytest

from kgplugin.errors import InputError
from tests.docs_examples import DOCS, commands, statements
from tests.matching.support import plain, standing_in
from tests.support import everything, towns_with_model, train

CITIZEN = "MATCH (p:Person {name: $name})-[r:CITIZEN_OF]->(c) RETURN c.name, r"


def test_rows_scores_and_values(kg, cli):
    towns_with_model(kg)
    [row] = kg.match(CITIZEN, params={"name": "p0"}, top_k=1)
    [link] = row["guessed"]
    assert (row["row"]["c.name"], row["known"], row["columns"]) == ("c0", False, ["c.name", "r"])
    assert (link["source"]["name"], link["type"], link["target"]["name"]) == ("p0", "CITIZEN_OF", "c0")
    assert row["row"]["r"] == link | {"properties": {}}
    assert row["score"] == link["score"] == pytest.approx(kg.score([["p0", "CITIZEN_OF", "c0"]])[0]["score"], abs=1e-5)
    [again] = kg.match("MATCH (p)-[:CITIZEN_OF]->(c) WHERE p = $p RETURN c", params={"p": link["source"]}, top_k=1)
    assert again["row"]["c"]["name"] == "c0"

    values = "MATCH path = (:Person {name: 'p1'})-[r:BORN_IN]->(t) RETURN path, r, t, date('2020-02-29') AS day, [1.5]"
    assert [plain(row["row"]) for row in kg.match(values, top_k=0)] == list(map(plain, kg.cypher(values)))

    printed = cli("match", CITIZEN, "-p", "name=p0", "-k", 1, "--csv").stdout.splitlines()
    assert printed[0] == "c.name,r,score,known,guessed" and printed[1].endswith("false,(p0)-[:CITIZEN_OF]->(c0)")
    assert json.loads(cli("match", "RETURN 1 AS score", "--json").stdout)["row"] == {"score": 1}

    nothing = "MATCH p = shortestPath((:Person {name: 'p0'})-[:IN*]-(:Country)) RETURN p"
    assert kg.match(nothing) == kg.cypher("CALL kg.match($query) YIELD row RETURN row", query=nothing) == []
    [row] = kg.cypher("CALL kg.match($query)", query=nothing)
    assert row["row"] is None and "`p = shortestPath(" in row["notice"] and "stored facts" in row["notice"]
    assert "stored facts" in cli("match", nothing).stderr
    with pytest.raises(InputError, match="stored facts"):
        kg.match(nothing, strict=True)


def test_writes_and_bad_queries_are_refused(kg_either):
    kg = kg_either
    towns_with_model(kg)
    before = everything(kg)
    for query, message in {
        "MATCH (n) DETACH DELETE n": "only reads, but DETACH",
        "MATCH (n)-->(m) CALL (n) { SET n.x = 1 } RETURN m": "only reads, but SET",
        "DROP INDEX x IF EXISTS": "only reads, but DROP",
        "CALL kg.model.drop('m')": "only reads, but kg.model.drop",
        "CALL db.createLabel('X')": "Neo4j cannot run",
        "USE system SHOW USERS": "takes no USE",
        "MATCH (a)-->(b) RETURN c": "`c` not defined",
        "MATCH (a)-->(b {name: $name}) RETURN a": "name",
        "MATCH (a)-->(b RETURN a": "bracket is still open",
        "MATCH (a)-->(b) RETURN": "Neo4j cannot run",
        " ; ": "empty",
    }.items():
        with pytest.raises(InputError, match=message):
            kg.match(query)
    assert everything(kg) == before and "X" not in [row["label"] for row in kg.cypher("CALL db.labels()")]
    [row] = kg.match("WITH {set: 'DELETE n'} AS create RETURN create.set AS merge")
    assert row["row"] == {"merge": "DELETE n"}


def test_predictions_are_not_facts(kg):
    towns_with_model(kg)
    queries = [
        "MATCH (n) RETURN count(n)",
        "MATCH (:Person {name: 'p0'})-[r]->(x) RETURN *",
        "MATCH (p:Person) WHERE NOT (p)-->(:Country) RETURN sum(COUNT { (p)--() }), sum(size([(p)-->(x) | x]))",
        "MATCH p = shortestPath((:Person {name: 'p0'})-[*]-(:Country {name: 'c0'})) RETURN length(p)",
        "MATCH p = ANY SHORTEST (:Person {name: 'p0'})-->+(:Country) RETURN length(p)",
        "CALL () { MATCH ()-[r:PREDICTED]->() RETURN r } RETURN count(r)",
    ]
    expected = [list(map(plain, kg.cypher(query))) for query in queries]
    assert kg.complete.write(types=["CITIZEN_OF"], top_k=1)[0]["relationshipsWritten"]
    assert [[plain(row["row"]) for row in kg.match(query, top_k=0)] for query in queries] == expected
    rows = kg.match("MATCH (:Person {name: 'p0'})-[r]->(x) RETURN type(r) AS type", top_k=1)
    assert [(row["row"]["type"], row["known"]) for row in rows] == [("BORN_IN", True), ("CITIZEN_OF", False)]


def test_projections_qualifiers_and_limits(kg_bolt, monkeypatch):
    kg = kg_bolt
    [ids] = kg.cypher(
        "CREATE (a:N {name: 'a'})-[:R {role: 'x'}]->(b:N {name: 'b'})-[:R {role: 'y'}]->(c:N {name: 'c'}), "
        "(a)-[:R]->(:Other {name: 'o'}), (a)-[:S]->(c) RETURN id(a) AS a, id(b) AS b, id(c) AS c"
    )
    kg.graph.project("part", labels=["N"], types=["R"], qualifiers=["role"])
    chances = {(ids["a"], "R", ids["c"]): 0.7, (ids["c"], "R", ids["a"]): 0.6}
    qualified = "MATCH ({name: 'a'})-[r:R {role: 'x'}]->(x) RETURN x.name AS name, r.role AS role"
    with standing_in(kg, chances, "part", uses_qualifiers=True):
        for top_k, scores in (0, {"b": 1}), (5, {"b": 1, "c": 0.7}):
            rows = kg.match("MATCH ({name: 'a'})-->(x) RETURN x.name AS name", top_k=top_k)
            assert {row["row"]["name"]: row["score"] for row in rows} == scores
        assert [row["row"] for row in kg.match(qualified)] == [{"name": name, "role": "x"} for name in "bc"]
        monkeypatch.setattr("kgplugin.matching.guessing.MOST_LINKS", 1)
        [row] = kg.match("MATCH ()-[r:R]->() RETURN count(r) AS n")
        assert row["row"] == {"n": 3} and "cut short" in row["notice"]
    with standing_in(kg, chances, "part"):
        [row] = kg.match(qualified)
        assert row["known"] and "cannot use qualifiers" in row["notice"]


def test_a_hub_and_the_limit_of_a_join(kg_bolt, monkeypatch):
    """There are 27 million paths to each end."""
    kg = kg_bolt
    [ids] = kg.cypher(
        "CREATE (a:N {name: 'a'}), (x:Hub), (y:Hub), (z:Hub), (new:N {name: 'new'})<-[:U]-(:Hub) "
        "FOREACH (i IN range(1, 300) | CREATE (a)-[:P]->(:N)-[:Q]->(x)-[:R]->(:N)-[:S]->(y)-[:T]->(:N)-[:V]->(z)"
        "FOREACH (last IN CASE WHEN i = 1 THEN [1] END | CREATE (z)-[:U]->(:N {name: 'old'}))) "
        "RETURN id(z) AS z, id(new) AS new"
    )
    query = "MATCH ({name: 'a'})-[:P]->()-[:Q]->()-[:R]->()-[:S]->()-[:T]->()-[:V]->()-[:U]->(n) RETURN DISTINCT n.name"
    with standing_in(kg, {(ids["z"], "U", ids["new"]): 0.4}):
        rows = kg.match(query)
        assert [(row["row"]["n.name"], row["score"]) for row in rows] == [("old", 1), ("new", pytest.approx(0.4))]
        monkeypatch.setattr("kgplugin.matching.search.MOST_ROWS", 100)
        rows = kg.match("MATCH ({name: 'a'})-[:P]->(n) RETURN n")
        assert len(rows) == 300 and "cut short" in rows.notice


def test_guessed_rows_are_written_for_review(kg):
    towns_with_model(kg)
    query = "MATCH (source:Person {name: 'p0'})-[:CITIZEN_OF]->(target) RETURN source, target"
    [guess] = kg.match(query, top_k=1)
    assert kg.match.write(query, "VOTES_IN", top_k=1)[0]["relationshipsWritten"] == 1
    written = kg.cypher("MATCH (a)-[p:PREDICTED]->(b) RETURN a.name, p.type, b.name, p.confidence")
    assert [list(row.values()) for row in written] == [["p0", "VOTES_IN", "c0", pytest.approx(guess["score"])]]
    with pytest.raises(InputError, match="source and target"):
        kg.match.write("MATCH (a)-[:IN]->(b) RETURN a, b", "X")


def test_the_examples_of_the_manual_run(kg, cli):
    kg.load(DOCS.parent / "examples" / "countries.ttl")
    train(kg)
    for statement in statements("match.md"):
        assert kg.cypher(statement), statement
    for arguments in commands("match.md"):
        assert cli(*arguments).stdout, arguments
