"""kg.rules.stream and write, on a real Neo4j."""

import json

import pytest

from kgplugin.errors import InputError
from tests.docs_examples import commands, statements
from tests.support import everything, towns_with_model, train

RULE = "bornIn(x,z), locatedIn(z,y) => citizenOf(x,y)"
COUNTS = "support", "bodyPairs", "pcaBodyPairs", "headPairs"
STORED = """
MATCH (rule:KgRule)-[implies:KG_IMPLIES]->(head:KgRelation)
RETURN rule.text AS text, rule.model AS model, head.type AS type, properties(implies) AS implies,
       COLLECT { MATCH (rule)-[step:KG_STEP]->(relation) RETURN relation.type ORDER BY step.position } AS steps
ORDER BY model, text
"""


@pytest.fixture
def citizens(kg, cases):
    for line in (cases / "20_rule.tsv").read_text().splitlines():
        source, type_, target = line.split("\t")
        merge = "MERGE (s:Resource {name: $source}) MERGE (o:Resource {name: $target})"
        kg.cypher(f"{merge} CREATE (s)-[:{type_}]->(o)", source=source, target=target)
    train(kg, method="rules")
    return kg


def names(pairs):
    return sorted([node["name"] for node in pair] for pair in pairs)


def assert_queries_reproduce_counts(kg, rows):
    assert rows
    for row in rows:
        assert kg.cypher(row["cypher"], **row["params"]) == [{name: row[name] for name in COUNTS}], row["rule"]


def test_the_worked_case(citizens, kg_either):
    rows = kg_either.rules.stream()
    assert_queries_reproduce_counts(kg_either, rows)
    [row] = [row for row in rows if row["rule"] == RULE]
    assert [row[name] for name in ("type", "bodyPairs", "support", "sampled")] == ["citizenOf", 5, 3, False]
    assert [row[name] for name in ("confidence", "pcaConfidence", "headCoverage")] == [0.6, 0.75, 0.75]
    assert 0 < row["weight"] < 1
    assert row["words"] == "If X born in Z and Z located in Y, then X citizen of Y"
    assert row["foundBy"] == ["search"]
    assert names(row["examples"]) == [["p1", "north"], ["p2", "north"], ["p3", "south"]]
    assert (names(row["counterExamples"]), names(row["proposals"])) == ([["p4", "south"]], [["p5", "north"]])


def test_a_stored_rule_says_who_proposed_it(citizens):
    train(citizens, "agent", method="qirl", steps=20, settings={"search": False})
    citizens.rules.write(model="agent")
    assert citizens.cypher("MATCH (rule:KgRule) RETURN DISTINCT rule.foundBy AS by") == [{"by": ["circuit"]}]


def test_its_proposals_name_the_rule_and_the_path(citizens):
    rows = citizens.complete.stream(types=["citizenOf"], min_confidence=0)
    links = {(row["source"]["name"], row["target"]["name"]): row for row in rows}
    assert all(row["rule"] and row["evidence"] for row in rows)
    assert (links["p5", "north"]["rule"], links["p5", "north"]["conflict"]) == (RULE, False)
    assert links["p5", "north"]["evidence"] == ["(p5)-[:bornIn]->(t1)", "(t1)-[:locatedIn]->(north)"]
    assert (links["p4", "south"]["rule"], links["p4", "south"]["conflict"]) == (RULE, True)


def test_a_node_added_later_is_counted_predicted_and_queried(citizens):
    citizens.cypher("MATCH (t {name: 't2'}) CREATE (:Resource {name: 'p6'})-[:bornIn]->(t)")
    assert [row["bodyPairs"] for row in citizens.rules.stream() if row["rule"] == RULE] == [6]
    best = citizens.predict("p6", "citizenOf")[0]
    assert (best["node"]["name"], best["rule"]) == ("south", RULE)
    best = citizens.query("MATCH ({name: 'p6'})-[:citizenOf]->(c) RETURN c")[0]
    assert (best["node"]["name"], best["known"]) == ("south", False)


@pytest.mark.parametrize(
    "selection",
    [{}, {"labels": ["A"]}, {"cypher": "MATCH (a)-[r]->(b) WHERE a.name <> 'n3' AND id(r) % 7 > 0 RETURN a, r, b"}],
)
def test_queries_reproduce_counts_on_an_awkward_graph(kg, selection):
    """Loops, parallel edges, zero confidences, odd type names, and the plugin's own PREDICTED beside the user's."""
    kg.cypher("UNWIND range(0, 13) AS n CREATE (:A {name: 'n' + n, n: n})")
    kg.cypher("MATCH (a:A) WHERE a.n > 11 REMOVE a:A SET a:B")
    for number, type_ in enumerate(["PREDICTED", "`it's ``odd``) RETURN 1 //`", "KG_STEP"]):
        kg.cypher(
            "MATCH (a), (b) UNWIND [1, 2] AS copy "
            "WITH a, b, (a.n * 31 + b.n * b.n * 17 + $k * a.n * b.n + copy) % 19 AS h "
            f"WHERE h < 3 OR (a = b AND $k = 0 AND a.n > 2) CREATE (a)-[:{type_} {{confidence: h % 4 / 4.0}}]->(b)",
            k=number,
        )
    kg.graph.project("g", **selection)
    train(kg, method="qirl", graph="g", settings={"maxLength": 4})
    assert kg.complete.write(min_confidence=0, limit=30)[0]["relationshipsWritten"]
    kg.rules.write()
    rows = kg.rules.stream(top_k=3)
    assert len({row["type"] for row in rows}) == 3
    assert_queries_reproduce_counts(kg, rows)


def test_rules_are_listed_by_type_within_thresholds(kg):
    towns_with_model(kg)
    rows = kg.rules.stream()
    assert rows == sorted(rows, key=lambda row: (row["type"], -row["weight"]))
    assert [row["type"] for row in kg.rules.stream(top_k=1)] == ["BORN_IN", "CITIZEN_OF", "IN"]
    assert {row["type"] for row in kg.rules.stream(types=["IN"])} == {"IN"}
    sure = [row["rule"] for row in rows if row["confidence"] >= 0.5 and row["support"] >= 20]
    assert 0 < len(sure) < len(rows)
    assert [row["rule"] for row in kg.rules.stream(min_confidence=0.5, min_support=20)] == sure
    for config, message in ({"types": ["CITIZEN"]}, "Did you mean 'CITIZEN_OF'"), ({"types": []}, "is empty"):
        with pytest.raises(InputError, match=message):
            kg.rules.write(**config)
    assert not kg.run.list()
    train(kg, "vectors", method="complex", minutes=0.005)
    assert len(kg.rules.stream()) == len(rows)
    with pytest.raises(InputError, match="needs method 'rules'"):
        kg.rules.stream(model="vectors")


def test_writing_is_idempotent_and_undoable(citizens, kg_either):
    kg, before = kg_either, everything(citizens)
    listed = kg.rules.stream()
    [first] = kg.rules.write()
    assert (first["rulesWritten"], first["rulesReplaced"]) == (len(listed), 0)
    stored, after_first = kg.cypher(STORED), everything(kg)
    [rule] = [row for row in stored if row["text"] == RULE]
    assert (rule["type"], rule["steps"]) == ("citizenOf", ["bornIn", "locatedIn"])
    assert [rule["implies"][name] for name in ("confidence", "support", "run")] == [0.6, 3, first["run"]]
    assert [row["cypher"] for row in kg.rules.stream()] == [row["cypher"] for row in listed]

    [second] = kg.rules.write()
    assert json.dumps(kg.cypher(STORED), sort_keys=True) == json.dumps(stored, sort_keys=True).replace(
        first["run"], second["run"]
    )
    [third] = kg.rules.write(types=["citizenOf"], min_support=4)
    assert {row["type"] for row in kg.cypher(STORED)} == {row["type"] for row in stored} - {"citizenOf"}
    with pytest.raises(InputError, match="overlaps"):
        kg.undo(first["run"])
    assert kg.undo(third["run"])[0]["restored"] == third["rulesReplaced"] > 0
    kg.undo(second["run"])
    assert everything(kg) == after_first
    assert kg.undo(first["run"])[0]["removed"] == len(listed)
    assert everything(kg) == before


def test_writes_leave_other_models_and_the_users_data_alone(citizens):
    kg = citizens
    kg.cypher("CREATE (:KgRule {text: $text})-[:KG_IMPLIES]->(:KgRelation {type: 'citizenOf'})", text=RULE)
    before = everything(kg)
    train(kg, "other", method="qirl")
    first, second = (kg.rules.write(model=name)[0]["run"] for name in ("m", "other"))
    kg.cypher("MATCH (rule:KgRule {text: $text, model: 'm'}) SET rule.checked = true", text=RULE)
    third = kg.rules.write(model="m")[0]["run"]
    assert kg.cypher("MATCH (rule:KgRule) WHERE rule.checked RETURN count(*) AS count") == [{"count": 1}]
    kg.undo(third)
    kg.undo(first)
    assert {row["model"] for row in kg.cypher(STORED)} == {"other", None}
    kg.undo(second)
    assert everything(kg) == before


def test_undo_and_purge_keep_the_users_edges_to_rules(citizens):
    kg, before = citizens, everything(citizens)
    cited = "MATCH (:Note)-[:CITES]->(rule) RETURN rule.text AS text, rule:KgRule AS shown"
    run = kg.rules.write()[0]["run"]
    kg.cypher("MATCH (rule:KgRule {text: $text}) CREATE (:Note)-[:CITES]->(rule)", text=RULE)
    kg.undo(run)
    assert (kg.cypher(cited), kg.cypher(STORED), kg.run.list()) == ([{"text": RULE, "shown": False}], [], [])
    assert kg.rules.write()[0]["rulesReplaced"] == 0
    assert kg.cypher(cited) == [{"text": RULE, "shown": True}]
    kg.purge()
    assert kg.cypher(cited) == [{"text": RULE, "shown": False}]
    kg.cypher("MATCH (note:Note) DETACH DELETE note")
    kg.purge()
    assert everything(kg) == before


def test_a_write_rolls_back_with_its_caller(citizens):
    before = everything(citizens)
    with pytest.raises(Exception, match="by zero"):
        citizens.cypher("CALL kg.rules.write({}) YIELD rulesReplaced RETURN 1 / rulesReplaced")
    assert everything(citizens) == before


def test_the_command(citizens, cli):
    assert RULE in cli("rules", "--type", "citizenOf").output
    assert "{x: p4, y: south}" in cli("rules", "--type", "citizenOf", "--details").output
    rows = [json.loads(line) for line in cli("rules", "--json").stdout.splitlines()]
    assert [row["support"] for row in rows if row["rule"] == RULE] == [3]
    assert json.loads(cli("rules", "--write", "--json").stdout)["rulesWritten"] == len(rows)
    assert "No rules" in cli("rules", "--min-support", 99).output


def test_the_manuals_examples_run(kg, cli):
    results = [kg.cypher(statement) for statement in statements("rules.md")]
    assert all(results[1:])
    for arguments in commands("rules.md"):
        assert cli(*arguments).stdout
