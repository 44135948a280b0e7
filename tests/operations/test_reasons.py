"""Every verb gives one link the same reasons, in words."""

import pytest

from kgloaders.wikidata.values import ENTITY
from tests.docs_examples import DOCS, commands, statements
from tests.support import create_towns, towns_with_model, train

COLUMNS = "rule", "evidence", "reasons", "paths", "elsewhere"
OF_P0 = "MATCH ({name: 'p0'})-[:CITIZEN_OF]->(c) RETURN c"


def why(row):
    return {column: row[column] for column in COLUMNS}


def test_a_call_gets_the_same_values_whichever_columns_it_yields(kg):
    towns_with_model(kg)
    rows = kg.predict("p0", "CITIZEN_OF")
    for columns in ["score", "low", "high", "basis"], *([column] for column in COLUMNS):
        listed = kg.cypher(f"CALL kg.predict('p0', 'CITIZEN_OF') YIELD {', '.join(columns)} RETURN *")
        assert listed == [{column: row[column] for column in columns} for row in rows]


def test_every_verb_gives_a_link_the_same_reasons(kg_either):
    kg = kg_either
    towns_with_model(kg)
    [guess] = kg.predict("p0", "CITIZEN_OF", top_k=1)
    assert guess["reasons"][0].endswith("%: p0 born in t0; t0 in c0")
    assert guess["rule"] == guess["paths"][0]["rule"] == "BORN_IN(x,z), IN(z,y) => CITIZEN_OF(x,y)"
    assert guess["evidence"] == ["(p0)-[:BORN_IN]->(t0)", "(t0)-[:IN]->(c0)"]
    assert len(guess["paths"]) == 3 and guess["elsewhere"] < 0.5
    edges = [edge for path in guess["paths"] for edge in path["edges"]]
    stored = kg.cypher("MATCH (a)-[r]->(b) RETURN collect([elementId(a), type(r), elementId(b)]) AS all")[0]["all"]
    assert all(edge in stored for edge in edges)

    backwards = next(row for row in kg.predict("c0", "CITIZEN_OF", direction="IN") if row["node"]["name"] == "p0")
    answer, hop, *_ = kg.explain(OF_P0, "c0")
    streamed = kg.complete.stream(nodes=["p0"], types=["CITIZEN_OF"], top_k=1)[0]
    assert why(guess) == why(backwards) == why(hop) == why(streamed)
    assert hop["low"] < hop["score"] < hop["high"] and answer["reasons"] is None
    assert kg.predict("p1", "CITIZEN_OF", include_known=True)[0]["reasons"] is None

    kg.complete.write(nodes=["p0"], types=["CITIZEN_OF"], top_k=1)
    [row] = kg.cypher("MATCH ()-[p:PREDICTED]->() RETURN p")
    assert all(row["p"][column] == guess[column] for column in ("rule", "evidence", "reasons", "elsewhere"))
    assert kg.accept(row["p"]["kgId"])[0]["relationship"]["kgReasons"] == guess["reasons"]


def test_the_commands_print_reasons_and_names_stay_text(kg, cli, tmp_path):
    towns_with_model(kg)
    kg.cypher("MATCH (t {name: 't0'}) SET t.title = '<img>\x1b[31m' REMOVE t.name")
    tree = cli("explain", OF_P0, "c0", "--html", tmp_path / "why.html").stdout
    assert r"%: p0 born in <img>\x1b[31m; " in tree.splitlines()[2]
    page = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert "p0 born in &lt;img&gt;" in page and "<img" not in page
    table = cli("predict", "p0", "CITIZEN_OF").stdout
    assert "p0 born in" in table and "edges" not in table


@pytest.mark.parametrize("method", ["complex", "gnn-qe"])
def test_a_model_without_rules_says_that_its_score_is_from_elsewhere(kg, method):
    create_towns(kg)
    train(kg, method=method, steps=10)
    [guess] = kg.predict("p0", "CITIZEN_OF", top_k=1)
    assert (guess["rule"], guess["evidence"], guess["paths"], guess["elsewhere"]) == (None, None, None, 1)
    assert guess["reasons"][0].startswith(f"100%: elsewhere (what {method} learned")


def test_wikidata_ids_are_given_by_their_labels(kg, tmp_path):
    facts = [(200 + town, 17, 300 + town % 3) for town in range(6)] + [(100 + p, 19, 200 + p % 6) for p in range(60)]
    facts += [(100 + p, 27, 300 + p % 3) for p in range(1, 60)]
    labels = {"Q100": "Ada", "Q200": "London", "P19": "place of birth"}
    lines = [f"<{ENTITY}Q{s}> <http://www.wikidata.org/prop/direct/P{p}> <{ENTITY}Q{o}> ." for s, p, o in facts]
    lines += [f'<{ENTITY}{id_}> <http://www.w3.org/2000/01/rdf-schema#label> "{n}"@en .' for id_, n in labels.items()]
    (tmp_path / "people.nt").write_text("\n".join(lines) + "\n")
    kg.load(tmp_path / "people.nt")
    train(kg, method="rules", steps=20)
    [guess] = kg.predict("Q100", "P27", top_k=1)
    assert guess["reasons"][0].endswith("%: Ada place of birth London; London P17 Q300")
    assert guess["evidence"][0] == "(Ada)-[:P19]->(London)"


def test_a_doubt_says_what_contradicts_the_edge_and_what_is_likelier(kg):
    create_towns(kg)
    kg.cypher(
        "UNWIND [['p0', 'c1'], ['p1', 'c2'], ['t5', 'c3']] AS pair MATCH (a {name: pair[0]}), (b {name: pair[1]}) "
        "CREATE (a)-[:CITIZEN_OF]->(b)"
    )
    rows = kg.confidence.doubts(types=["CITIZEN_OF"], limit=1000, minutes=10)
    found = {(row["source"]["name"], row["target"]["name"]): row for row in rows}
    assert all(row["reasons"] for row in rows)
    assert found["p0", "c1"]["reasons"] == ["Likelier: p0 citizen of c0."]
    assert found["p0", "c1"]["likelier"]["target"]["name"] == "c0"
    assert found["p1", "c2"]["reasons"][0].startswith("Also stored: p1 citizen of c1.")
    assert "t5 is unlike the other nodes that 'citizen of' starts from." in found["t5", "c3"]["reasons"]
    assert found["p2", "c2"]["reasons"][0].startswith("No stored edge") and found["p2", "c2"]["likelier"] is None


def test_the_manual(kg, cli):
    kg.load(DOCS.parent / "examples" / "countries.ttl")
    train(kg, method="rules", steps=20)
    for statement in statements("reasons.md"):
        assert kg.cypher(statement), statement
    for arguments in commands("reasons.md"):
        assert "%: " in cli(*arguments).stdout
