"""Verdicts: which link they reach, what they keep, and where they are stored."""

import json
from datetime import datetime

import pytest
from neo4j.time import Date

from kgplugin.errors import InputError
from kgplugin.graph.files import read_graphs
from kgplugin.store.writeback.verdicts import list_verdicts
from tests.formats.dumps import dump, restore
from tests.reused_ids import replace_node, take_relationship_id
from tests.support import everything, towns_with_model, train, wipe

COPIES = "MATCH ({name: $name})-[r:CITIZEN_OF]->() RETURN r"


@pytest.fixture
def hidden(kg):
    return towns_with_model(kg)


def prediction(kg, name):
    return kg.cypher("MATCH ({name: $name})-[p:PREDICTED]->() RETURN p ORDER BY p.confidence DESC", name=name)[0]["p"]


def proposed(kg):
    return {(row["source"].get("name"), row["target"]["name"]) for row in kg.complete.stream()}


def printed(cli, *arguments, **options):
    return [json.loads(line) for line in cli(*arguments, "--json", **options).stdout.splitlines()]


def test_a_stale_id_reaches_no_other_prediction(kg_either, hidden, cli):
    kg = kg_either
    run = kg.complete.write(nodes=["p0"])[0]["run"]
    [listed], stale = printed(cli, "review"), prediction(kg, "p0")
    kg.undo(run)
    kg.complete.write(nodes=["p6"])
    [other] = kg.cypher(
        "MATCH (s)-[p:PREDICTED]->(o) WITH p, id(s) AS start, id(o) AS end, properties(p) AS kept DELETE p "
        "RETURN start, end, kept"
    )
    take_relationship_id(
        kg, int(stale.element_id.split(":")[-1]), other["start"], "PREDICTED", other["end"], **other["kept"]
    )
    assert prediction(kg, "p6").element_id == stale.element_id
    before = everything(kg)
    for verb in kg.accept, kg.reject:
        for given, message in (listed["id"], "replaced"), (stale, "replaced"), (stale.element_id, "reuses those"):
            with pytest.raises(InputError, match=message):
                verb(given)
    assert everything(kg) == before


def test_an_id_lasts_through_reruns_and_undo(kg, hidden):
    kg.complete.write()
    ids = {row["source"]["name"]: row["id"] for row in kg.prediction.list()}
    assert len(set(ids.values())) == len(hidden)
    kg.complete.write()
    kg.undo(kg.complete.write(limit=0)[0]["run"])
    [verdict] = kg.accept(ids["p6"])
    assert (verdict["source"]["name"], verdict["id"]) == ("p6", ids["p6"])


def test_accepting_a_link_that_the_user_has_stored_makes_no_copy(kg_either, hidden):
    kg = kg_either
    kg.complete.write()
    kg.cypher("MATCH ({name: 'p0'})-[p:PREDICTED]->() SET p.since = 1, p.note = 'fine'")
    kg.cypher("MATCH (p {name: 'p0'}), (c {name: 'c0'}) CREATE (p)-[:CITIZEN_OF {since: 2001}]->(c)")
    [verdict] = kg.accept(prediction(kg, "p0"))
    [fact] = (row["r"] for row in kg.cypher(COPIES, name="p0"))
    assert (fact["since"], fact["note"], fact["kgModel"]) == (2001, "fine", "m")
    kg.verdict.withdraw(verdict["id"])
    assert [dict(row["r"]) for row in kg.cypher(COPIES, name="p0")] == [{"since": 2001, "note": "fine"}]


def test_what_reviewers_add_is_kept(kg_either, hidden):
    kg = kg_either
    kg.model.import_("other", kg.model.export("m")[0]["bytes"])
    for model in "m", "other":
        kg.complete.write(model=model)
    kg.cypher("MATCH ()-[p:PREDICTED {model: 'm'}]->() SET p.seen = date('2020-02-03'), p.took = duration('PT5M')")
    kg.cypher("MATCH ()-[p:PREDICTED {model: 'other'}]->() SET p.tags = ['a', 'b']")
    kg.complete.write(model="m")
    kg.undo(kg.complete.write(model="m", limit=0)[0]["run"])
    kg.comment(prediction(kg, "p0"), "Asked the registry.")
    [verdict] = kg.accept(["p0", "CITIZEN_OF", "c0"], comment="It agrees.")
    fact = verdict["relationship"]
    assert {key for key in fact if "kg" not in key} == {"seen", "took", "tags"}
    assert (fact["seen"], fact["took"].seconds, fact["tags"]) == (Date(2020, 2, 3), 300, ["a", "b"])
    assert [text[11:] for text in verdict["comments"]] == ["neo4j: Asked the registry.", "neo4j: It agrees."]
    kg.reject(prediction(kg, "p6"))
    assert kg.cypher("MATCH (r:_KgRejection) RETURN r.seen AS seen") == [{"seen": Date(2020, 2, 3)}]
    assert not {"p0", "p6"} & {row["source"]["name"] for row in kg.prediction.list()}


def test_date_qualifiers_stay_dates(kg, kg_bolt, subtests):
    kg.cypher("UNWIND range(0, 3) AS s CREATE (:School {name: 's' + s})")
    kg.cypher(
        "MATCH (s:School) UNWIND range(0, 5) AS p CREATE (:Person {name: s.name + 'p' + p})"
        "-[:AT {since: date({year: 2000 + p % 2}), code: '2000-01-01', year: 2000}]->(s)"
    )
    kg.graph.project("g", qualifiers=["since", "code", "year"])
    train(kg, method="stare", graph="g", minutes=0.005, steps=5)
    day, text = Date(2000, 5, 6), "2000-05-06"
    cases = [
        (kg, {"year": day}, {"year": day}),
        (kg_bolt, {"year": [day]}, {"year": [day]}),
        (kg, {"since": text, "code": text}, {"since": day, "code": text}),
        (kg_bolt, {"since": "2000-13-45"}, {"since": "2000-13-45"}),
    ]
    for client, given, stored in cases:
        with subtests.test(str(given)):
            client.wait(client.complete.write(qualifiers=given, limit=1, background=True)[0]["jobId"])
            [verdict] = client.accept(client.prediction.list()[0]["id"])
            assert {name: verdict["relationship"][name] for name in given} == stored
            assert json.loads(verdict["qualifiers"]).keys() == given.keys()
    with subtests.test("only a stored link with the same qualifiers is the same link"):
        for year, copies in (2000, 0), (2001, 1):
            kg.complete.write(qualifiers={"since": text}, limit=1)
            kg.cypher("MATCH (a)-[:PREDICTED]->(b) CREATE (a)-[:AT {since: $day}]->(b)", day=day.replace(year=year))
            count = kg.cypher("RETURN COUNT { ()-[:AT]->() } AS n")[0]["n"]
            kg.accept(kg.prediction.list()[0]["id"])
            assert kg.cypher("RETURN COUNT { ()-[:AT]->() } AS n")[0]["n"] == count + copies


@pytest.mark.parametrize("name", ["out.ttl", "out.csv"])
def test_provenance_never_becomes_a_qualifier(kg, hidden, tmp_path, name):
    kg.cypher("MATCH (n) SET n:Resource, n.uri = n.name")
    kg.complete.write()
    kg.accept(prediction(kg, "p0"), comment="Checked.")
    kg.export(tmp_path / name)
    wipe(kg)
    kg.load(tmp_path / name)
    assert len(kg.cypher(COPIES, name="p0")) == 1
    assert kg.tensors().qualifiers.numel() == 0
    assert read_graphs([tmp_path / name])[0].qualifiers.names == ()
    assert [row["model"] for row in kg.verdict.list()] == (["m"] if name == "out.ttl" else [])


def test_records_touch_none_of_the_users_nodes(kg_either, hidden):
    kg, graph = kg_either, "MATCH (n:!_Kg) RETURN properties(n) AS n, COUNT { (n)--() } AS degree ORDER BY n.name"
    before = kg.cypher(graph)
    kg.complete.write()
    kg.reject(prediction(kg, "p0"))
    emptied = kg.complete.write(limit=0)[0]["run"]
    assert kg.cypher(graph) == before
    path = "MATCH (a {name: 'p0'}), (b {name: 'c0'}), p = shortestPath((a)-[*]-(b)) RETURN length(p) AS steps"
    assert kg.cypher(path) == [{"steps": 2}]
    kg.cypher("MATCH (n:Person)-[r:BORN_IN]->() WHERE n.name IN ['p0', 'p6'] DELETE r, n")
    assert kg.undo(emptied)[0]["restored"] == len(hidden) - 2
    assert kg.verdict.list() == []


@pytest.mark.parametrize("keyless", [False, True])
def test_records_follow_their_node_and_not_its_id(kg, hidden, keyless):
    kg.cypher("MATCH (n:Person) SET n.number = toInteger(substring(n.name, 1))")
    if keyless:
        kg.cypher("MATCH (n:Person) REMOVE n.name")

    def numbers(rows):
        return {row["source"]["number"] for row in rows}

    kg.complete.write()
    everyone = numbers(kg.prediction.list())
    kg.cypher("MATCH (s)-[p:PREDICTED]->() WHERE s.number IN [0, 6] CALL kg.reject(p) YIELD id RETURN id")
    emptied = kg.complete.write(limit=0)[0]["run"]
    kg.cypher("MATCH (n:Person) SET n.edited = true")
    for number in 0, 17:
        replace_node(kg, f"{{number: {number}}}", f"Person {{number: {1000 + number}, name: 'new{number}'}}")
        kg.cypher("MATCH (p {number: $n}), (t {name: 't0'}) CREATE (p)-[:BORN_IN]->(t)", n=1000 + number)
    for _ in "here", "in a copy of the database":
        assert numbers(kg.complete.stream()) == everyone - {0, 6, 17} | {1000, 1017}
        assert numbers(kg.verdict.list()) == {6}
        copy = dump(kg)
        kg.cypher("MATCH (n) DETACH DELETE n")
        restore(kg, copy)
    kg.undo(emptied)
    assert numbers(kg.prediction.list()) == everyone - {0, 6, 17}
    kg.verdict.withdraw(kg.verdict.list()[0]["id"])
    assert kg.cypher("MATCH (n) WHERE n._kgKey IS NOT NULL RETURN n") == []


def test_a_rejection_does_not_pass_to_a_namesake(kg, hidden):
    kg.complete.write()
    kg.cypher("MATCH (t {name: 't0'}) CREATE (:Person {name: 'p100', twin: true})-[:BORN_IN]->(t)")
    kg.cypher("MATCH (s {name: 'p100'})-[p:PREDICTED]->() CALL kg.reject(p) YIELD id RETURN id")
    assert len(kg.verdict.list()) == 1
    kg.cypher("MATCH (n {name: 'p100'}) WHERE n.twin IS NULL DETACH DELETE n")
    assert kg.verdict.list() == []


def test_verdicts_are_listed_and_withdrawn(kg_either, hidden):
    kg, before = kg_either, everything(kg_either)
    [unasked] = kg.reject(["p6", "CITIZEN_OF", "c2"], comment="Never.")
    assert kg.reject(["p6", "CITIZEN_OF", "c2"])[0]["id"] == unasked["id"]
    assert proposed(kg) == hidden - {("p6", "c2")}
    run = kg.complete.write()[0]["run"]
    claimed = [prediction(kg, name)["confidence"] for name in ("p0", "p17")]
    [good], [bad] = kg.accept(prediction(kg, "p0")), kg.reject(prediction(kg, "p17"))
    assert len(kg.comment(bad["id"], "') DETACH DELETE s //")[0]["comments"]) == 1

    ids = {row["name"]: row["id"] for row in kg.cypher("MATCH (n) RETURN n.name AS name, id(n) AS id")}
    verdicts = list_verdicts(kg.database)
    assert {(v.source, v.type, v.target, v.qualifiers, v.accepted, v.model, v.confidence) for v in verdicts} == {
        (ids["p6"], "CITIZEN_OF", ids["c2"], None, False, None, None),
        (ids["p0"], "CITIZEN_OF", ids["c0"], None, True, "m", claimed[0]),
        (ids["p17"], "CITIZEN_OF", ids["c1"], None, False, "m", claimed[1]),
    }
    assert all(datetime.fromisoformat(verdict.reviewed_at).tzinfo for verdict in verdicts)
    assert [row["id"] for row in kg.verdict.list(verdict="rejected", model="m")] == [bad["id"]]
    assert [row["id"] for row in kg.verdict.list(verdict="accepted")] == [good["id"]]
    assert kg.verdict.list(types=["IN"]) == []

    for verdict in unasked, good, bad:
        assert kg.verdict.withdraw(verdict["id"])[0]["verdict"] == "withdrawn"
    assert proposed(kg) == hidden
    kg.undo(run)
    assert everything(kg) == before


def test_undo_restores_no_link_that_was_settled_meanwhile(kg, hidden):
    kg.complete.write()
    emptied = kg.complete.write(limit=0)[0]["run"]
    kg.reject(["p0", "CITIZEN_OF", "c0"])
    kg.cypher("MATCH (p {name: 'p6'}), (c {name: 'c2'}) CREATE (p)-[:CITIZEN_OF]->(c)")
    assert kg.undo(emptied)[0]["restored"] == len(kg.prediction.list()) == len(hidden) - 2


def test_bad_input_is_named_and_changes_nothing(kg, hidden):
    kg.complete.write()
    before, id_ = everything(kg), kg.prediction.list()[0]["id"]
    for call, message in [
        (lambda: kg.reject(["p0", "CITIZEN", "c0"]), "Did you mean 'CITIZEN_OF'"),
        (lambda: kg.reject(["nobody", "CITIZEN_OF", "c0"]), "Unknown node"),
        (lambda: kg.reject(["p1", "CITIZEN_OF", "c1"]), "is stored"),
        (lambda: kg.reject(["p0", "c0"]), "Expected"),
        (lambda: kg.reject(id_, qualifiers={"a": 1}), "has its own"),
        (lambda: kg.accept(["p0", "CITIZEN_OF", "c1"]), "No unreviewed prediction"),
        (lambda: kg.accept(None), "Expected"),
        (lambda: kg.verdict.withdraw(id_), "No verdict"),
        (lambda: kg.comment("nothing", "text"), "No prediction or verdict"),
        (lambda: kg.comment(id_, " "), "needs some text"),
        (lambda: kg.comment(7, "text"), "Expected"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert everything(kg) == before


def test_the_commands(kg, hidden, cli):
    before = everything(kg)
    cli("reject", "--link", "p0", "CITIZEN_OF", "c0", "--comment", "Left long ago.")
    cli("complete", "--write")
    first = printed(cli, "review", "--limit", 1)[0]["id"]
    cli("comment", first, "Unsure.")
    assert "Unsure." in cli("review").stdout
    [verdict] = printed(cli, "verdicts")
    assert "Left long ago." in cli("verdicts", "--type", "CITIZEN_OF").stdout
    cli("withdraw", verdict["id"])
    assert "No verdicts" in cli("verdicts").stderr
    cli("accept", code=2)
    assert printed(cli, "purge", "--dry-run")[0]["predictions"] == len(hidden) - 1
    assert f"predictions: {len(hidden) - 1}" in cli("purge", input="n\n", code=1).stderr
    assert printed(cli, "purge", "--yes")[0]["predictions"] == len(hidden) - 1
    assert everything(kg) == before


def test_the_queue_is_filtered_paged_and_counted(kg, hidden):
    run = kg.complete.write(limit=30)[0]["run"]
    whole = kg.prediction.list()
    streamed = {(row["source"]["name"], row["target"]["name"]): row for row in kg.complete.stream(limit=30)}
    for row in whole:
        link = streamed[row["source"]["name"], row["target"]["name"]]
        assert all(row[column] == link[column] for column in ("low", "high", "basis", "rule", "reasons"))
        assert (row["paths"] or []) == [{"weight": p["weight"], "edges": p["edges"]} for p in link["paths"] or []]
    assert whole[0]["paths"]
    ids = [row["id"] for row in whole]
    assert [row["id"] for row in kg.prediction.list(exclude=ids[:7])] == ids[7:]
    sure = kg.prediction.list(types=["CITIZEN_OF"], min_confidence=0.5)
    assert {(row["source"]["name"], row["target"]["name"]) for row in sure} == hidden
    assert [row["id"] for row in kg.prediction.list(max_confidence=0.5)] == ids[len(hidden) :]
    counted = {"run": run, "model": "m", "type": "CITIZEN_OF", "count": len(hidden)}
    assert kg.prediction.count(min_confidence=0.5) == [counted]
    assert kg.prediction.count(run="other") == []


def test_a_withdrawn_verdict_can_reopen_its_prediction(kg_either, hidden):
    kg = kg_either
    run = kg.complete.write()[0]["run"]
    before, id_ = everything(kg), kg.prediction.list()[0]["id"]
    for verb in kg.accept, kg.reject:
        verb(id_)
        assert kg.verdict.withdraw(id_, reopen=True)[0]["relationship"]["kgId"] == id_
        assert everything(kg) == before
    kg.reject(id_, comment="no")
    assert kg.verdict.withdraw(id_, reopen=True)[0]["relationship"]["kgComments"][0].endswith(": no")
    kg.accept(id_)
    kg.undo(run)
    assert kg.verdict.withdraw(id_, reopen=True)[0]["relationship"] is None
    assert kg.prediction.list() == kg.run.list() == []
