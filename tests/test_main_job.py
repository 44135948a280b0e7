"""The main job from end to end: load, train, ask, write back, undo."""

import json

import pytest

from kgplugin.cli.common import Invocation
from kgplugin.cli.demo import tour
from tests.support import everything

QUESTION = "MATCH (p)-[:bornIn]->()-[:locatedIn]->(c {name: $c}) WHERE NOT (p)-[:citizenOf]->({name: 'c1'}) RETURN p"


@pytest.fixture
def people(tmp_path):
    rows = [(f"t{t}", "locatedIn", f"c{t % 4}") for t in range(12)]
    rows += [(f"p{p}", "bornIn", f"t{p % 12}") for p in range(120)]
    rows += [(f"p{p}", "citizenOf", f"c{p % 4}") for p in range(120) if p % 7]
    (tmp_path / "people.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return tmp_path / "people.tsv"


def test_from_cypher_in_every_version_of_it(kg, server, people):
    [*_, cypher] = kg.cypher("CALL dbms.components() YIELD name, versions")
    versions = cypher["versions"] if cypher["name"] == "Cypher" else ["5"]
    (server.folder / "import" / "people.tsv").write_bytes(people.read_bytes())
    wait = "YIELD jobId AS id CALL kg.job.wait(id) YIELD status, result RETURN status, result"
    assert kg.cypher(f"CALL kg.load('people.tsv') {wait}")[0]["result"]["stored"] == 234
    assert (
        kg.cypher(f"CALL kg.train('m', {{method: 'gnn-qe', steps: 120, minutes: 0.1}}) {wait}")[0]["status"] == "done"
    )
    before = everything(kg)
    for version in versions:

        def run(query, **parameters):
            return kg.cypher(f"CYPHER {version} {query}", **parameters)  # noqa: B023

        answers = run(
            "CALL kg.query($q, {params: {c: 'c0'}}) YIELD node, known WHERE known RETURN node.name AS n", q=QUESTION
        )
        assert {row["n"] for row in answers} == {f"p{p}" for p in range(0, 120, 4)}
        best = run("MATCH (p {name: 'p7'}) CALL kg.predict(p, 'citizenOf', {topK: 1}) YIELD node RETURN node.name AS n")
        assert best == [{"n": "c3"}]
        [summary] = run("CALL kg.complete.write({types: ['citizenOf'], limit: 18})")
        written = run("MATCH (p)-[:PREDICTED]->(c) RETURN p.name AS p, c.name AS c")
        assert len({(row["p"], row["c"]) for row in written} & {(f"p{p}", f"c{p % 4}") for p in range(0, 120, 7)}) > 14
        run("CALL kg.undo($run)", run=summary["run"])
        assert everything(kg) == before


def test_the_demo_recovers_hidden_answers(kg, capsys):
    tour(Invocation("json"), kg, seconds=10, steps=100)
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    guessed = [row["country"] for row in rows if row.get("known") is False]
    assert {"Venezuela", "Argentina", "Uruguay"} <= set(guessed)
    assert sum(row.get("deleted", False) for row in rows) >= 4
