import json
import time

import numpy as np
import pytest

from kgplugin.clock import clock
from kgplugin.errors import InputError
from kgplugin.store.writeback import confidences
from tests.docs_examples import statements
from tests.reused_ids import replace_node, take_relationship_id
from tests.support import everything, train

SETTINGS = {"rank": 8, "hidden": 32, "batchSize": 128}


@pytest.fixture
def clubs(kg):
    """Four clubs whose members like each other. Likes of even members are sure. `score` is the confidence."""
    kg.cypher("UNWIND range(0, 47) AS n CREATE (:Person {name: 'p' + n, n: n})")
    kg.cypher(
        "MATCH (a), (b) WHERE a <> b AND a.n / 12 = b.n / 12 AND (a.n + 2 * b.n) % 7 <> 0 "
        "CREATE (a)-[:LIKES {score: CASE b.n % 2 WHEN 0 THEN 0.9 ELSE 0.3 END}]->(b)"
    )
    kg.cypher("MATCH ({n: 0})-[r]->({n: 2}) REMOVE r.score")
    kg.cypher("MATCH ({n: 0})-[r]->({n: 4}) SET r.score = 0")
    kg.cypher("MATCH (a {n: 0}), (b {n: 1}) CREATE (a)-[:MET {score: 1}]->(b)")
    kg.call("graph.project", "g", confidence="score")
    return kg


@pytest.fixture
def trained(clubs, kg_bolt, monkeypatch):
    monkeypatch.setattr(clock, "source", time.process_time)  # so that a busy machine trains it as well
    train(kg_bolt, method="quest", graph="g", minutes=0.05, settings=SETTINGS)
    return clubs


def by_pair(rows):
    return {(row["source"]["n"], row["target"]["n"]): row for row in rows}


def written(kg):
    rows = kg.cypher("MATCH (a)-[r:LIKES]->(b) RETURN a.n AS a, b.n AS b, r.kgConfidence AS value")
    return {(row["a"], row["b"]): row["value"] for row in rows}


def test_estimates(trained, kg_bolt, cli, subtests):
    kg = trained
    rows = by_pair(kg.confidence.stream(types=["LIKES"]))

    with subtests.test("stored edges"):
        rated = [row for row in rows.values() if row["stored"]]
        assert {row["stored"] for row in rated} == {0.3, 0.9}
        assert all(row["stored"] == row["relationship"]["score"] for row in rated)
        assert np.mean([abs(row["predicted"] - row["stored"]) for row in rated]) < 0.1
        assert all(0 <= row["low"] <= row["predicted"] <= row["high"] <= 1 for row in rows.values())
        assert rows[0, 2]["stored"] is None and rows[0, 2]["predicted"] > 0.6
        assert rows[0, 4]["stored"] == rows[0, 4]["predicted"] == 0

    with subtests.test("nonsense is not plausible, however sure it would be if stated"):
        triples = [["p2", "LIKES", "p6"], ["p2", "LIKES", "p40"], ["p0", "LIKES", "p6"]]
        missing, nonsense, stored = kg.confidence.stream(triples=triples)
        assert nonsense["ifTrue"] > 0.6 and nonsense["predicted"] < 0.05 and nonsense["relationship"] is None
        assert missing["predicted"] > 5 * nonsense["predicted"]
        assert missing["predicted"] == pytest.approx(missing["plausibility"] * missing["ifTrue"], rel=1e-4)
        guessed = {row["node"]["n"]: row["score"] for row in kg.predict("p2", "LIKES")}
        assert missing["plausibility"] == pytest.approx(guessed[6], rel=1e-4)
        assert stored["stored"] == 0.9 and stored["predicted"] == pytest.approx(rows[0, 6]["predicted"], rel=1e-4)

    with subtests.test("the command and Bolt give the same"):
        printed = json.loads(cli("confidence", "--triple", *triples[0], "--json").stdout)
        assert printed["predicted"] == missing["predicted"]
        assert len(kg_bolt.confidence.stream(limit=3)) == 3 and kg.confidence.stream(triples=[]) == []

    with subtests.test("evaluation shows the error beside the means'"):
        [report] = kg.call("model.evaluate", "m")
        assert report["mse"] < 0.5 * min(report["mseOfMean"], report["mseOfTypeMean"])

    with subtests.test("queries can weigh stored edges"):
        pattern = "MATCH ({name: 'p0'})-[:LIKES]->(x) RETURN x"
        weighed = {row["node"]["n"]: row["score"] for row in kg.query(pattern, weigh_by_confidence=True, top_k=0)}
        assert [weighed[n] for n in (1, 4, 6)] == pytest.approx([0.3, 0, 0.9])

    with subtests.test("the manual's examples"):
        assert all(kg.cypher(statement) for statement in statements("confidences.md"))

    with subtests.test("a node that the model does not know"):
        kg.cypher("MATCH (b {n: 6}) CREATE (:Person {name: 'new', n: 99})-[:LIKES]->(b)")
        edge, guess = kg.confidence.stream(triples=[["new", "LIKES", "p6"], ["new", "LIKES", "p8"]])
        assert edge["predicted"] > 0.6 and guess["predicted"] is guess["plausibility"] is None

    for config, message in [
        ({"types": ["LIKE"]}, "Did you mean 'LIKES'"),
        ({"triples": [["p0", "LIKES", "nobody"]]}, "Unknown node 'nobody'"),
        ({"triples": [["p0", "LIKES"]]}, "triples"),
        ({"triples": [], "types": ["LIKES"]}, "either"),
        ({"types": []}, "is empty"),
    ]:
        with subtests.test(message), pytest.raises(InputError, match=message):
            kg.confidence.stream(**config)


def test_writes(trained, cli, subtests):
    kg = trained
    kg.cypher("MATCH ({n: 1})-[r]->({n: 2}) SET r.kgConfidence = 'mine'")
    before = everything(kg)
    [first] = kg.confidence.write()
    after_first, values = everything(kg), written(kg)

    with subtests.test("it writes what it streams, around the user's own value"):
        streamed = {pair: row["predicted"] for pair, row in by_pair(kg.confidence.stream(types=["LIKES"])).items()}
        assert values == pytest.approx(streamed | {(1, 2): "mine"}, abs=1e-5)
        assert (first["propertiesWritten"], first["propertiesKept"]) == (len(values), 1)

    with subtests.test("undo restores what a later run replaced"):
        train(kg, "other", method="quest", seed=1, graph="g", minutes=0.01, settings=SETTINGS)
        second = json.loads(cli("confidence", "--write", "--model", "other", "--type", "LIKES", "--json").stdout)
        assert written(kg) != values
        with pytest.raises(InputError, match="overlaps"):
            kg.undo(first["run"])
        [undone] = kg.undo(second["run"])
        assert undone["removed"] == undone["restored"] == len(values) - 1 and everything(kg) == after_first
        kg.undo(first["run"])
        assert everything(kg) == before

    with subtests.test("a write rolls back with its caller"):
        with pytest.raises(Exception, match="by zero"):
            kg.cypher("CALL kg.confidence.write({model: 'm'}) YIELD propertiesKept RETURN 1 / (propertiesKept - 1)")
        assert everything(kg) == before

    with subtests.test("a value that the user changed is theirs"):
        [third] = kg.confidence.write(model="m")
        kg.cypher("MATCH ({n: 1})-[r]->({n: 4}) SET r.kgConfidence = 0.123")
        [fourth] = kg.confidence.write(model="m")
        assert fourth["propertiesKept"] == 2
        for run in fourth, third:
            kg.undo(run["run"])
        assert {pair: value for pair, value in written(kg).items() if value} == {(1, 2): "mine", (1, 4): 0.123}
        assert not kg.cypher("MATCH ()-[r]->() WHERE any(key IN keys(r) WHERE key STARTS WITH '_kg') RETURN r")


def test_an_estimate_never_lands_on_what_took_its_relationships_id(trained, kg_bolt, monkeypatch):
    [old] = trained.cypher("MATCH ({n: 5})-[r]->(b {n: 6}) RETURN id(r) AS id, id(b) AS end")
    write = confidences.write_confidences

    def after_a_swap(*arguments):
        start = replace_node(trained, "{n: 5}", "Person {name: 'someone else'}")
        take_relationship_id(trained, old["id"], start, "LIKES", old["end"])
        return write(*arguments)

    monkeypatch.setattr(confidences, "write_confidences", after_a_swap)
    assert kg_bolt.wait(kg_bolt.confidence.write(background=True)[0]["jobId"])["propertiesWritten"] > 100
    assert [pair for pair, value in written(trained).items() if value is None] == [(None, 6)]


def test_an_estimate_outlives_its_runs_node_and_not_a_purge(trained):
    kg = trained
    kg.cypher("MATCH ({n: 1})-[r]->({n: 2}) SET r.kgConfidence = 'mine'")
    before = everything(kg)
    run = kg.confidence.write()[0]["run"]
    kg.cypher("MATCH (run:_KgRun) DELETE run")
    assert [(row["run"], row["kind"], row["status"]) for row in kg.run.list()] == [(run, "confidence", "orphaned")]
    kg.undo(run)
    assert everything(kg) == before
    count = [kg.confidence.write()[0]["propertiesWritten"] for _ in range(2)][-1]
    kg.cypher("MATCH ({n: 1})-[r]->({n: 4}) SET r.kgConfidence = 0.123")
    assert kg.purge()[0]["confidences"] == count
    assert {pair: value for pair, value in written(kg).items() if value} == {(1, 2): "mine", (1, 4): 0.123}
    kg.cypher("MATCH ({n: 1})-[r]->({n: 4}) REMOVE r.kgConfidence")
    assert everything(kg) == before


def test_doubts_need_neither_a_model_nor_confidences(clubs, cli):
    clubs.cypher("MATCH (a {n: 3}), (b {n: 30}) CREATE (a)-[:LIKES]->(b)")
    rows = [json.loads(line) for line in cli("confidence", "--doubts", "--type", "LIKES", "--json").stdout.splitlines()]
    assert len(rows) == 100 and (rows[0]["source"]["name"], rows[0]["target"]["name"]) == ("p3", "p30")
    assert [row["doubt"] for row in rows] == sorted((row["doubt"] for row in rows), reverse=True)
    assert rows[0]["stored"] is rows[0]["predicted"] is None
    assert len(clubs.confidence.doubts(types=["LIKES"], min_doubt=rows[0]["doubt"])) == 1


def test_doubts_notice_an_overstated_confidence(clubs):
    clubs.cypher("MATCH ({n: 14})-[r]->({n: 15}) SET r.score = 1.0")
    rows = by_pair(clubs.confidence.doubts(graph="g", types=["LIKES"], limit=1000))
    assert next(iter(rows)) == (14, 15) and rows[14, 15]["high"] < 0.6
    assert (0, 4) not in rows and rows[0, 2]["stored"] is None


def test_a_model_without_confidences_says_so(clubs):
    train(clubs, method="quest", minutes=0.01, settings=SETTINGS)
    with pytest.raises(InputError, match="had no confidences to learn from"):
        clubs.confidence.write()


def test_a_value_out_of_range_is_named(clubs):
    clubs.cypher("MATCH ()-[r:MET]->() SET r.score = 85")
    with pytest.raises(InputError, match="85"):
        clubs.confidence.doubts(graph="g")
    clubs.cypher("MATCH ()-[r]->() SET r.confidence = r.score")
    assert "it is 85 on the MET" in clubs.confidence.doubts(minutes=1e-6)[0]["notice"]


def test_estimates_never_mix_into_the_users_own_confidences(clubs):
    clubs.cypher("MATCH ()-[r]->() SET r.kgConfidence = r.score")
    clubs.call("graph.project", "own", confidence="kgConfidence")
    train(clubs, method="quest", graph="own", minutes=0.01, settings=SETTINGS)
    with pytest.raises(InputError, match="your own 'kgConfidence'"):
        clubs.confidence.write()


def test_a_loaded_table_of_confidences(kg, cli, cases, tmp_path):
    cli("load", cases / "17_confidences.tsv", "--skip-invalid", "--rejects", tmp_path / "rejects")
    train(kg, method="quest", minutes=0.01)
    rows = kg.confidence.stream()
    stated = {("drugA", 0.9), ("drugA", 0.4), ("drugB", 0), ("drugC", None), ("drugF", 0.7), ("drugG", 0.001)}
    assert len(rows) == 6 and {(row["source"]["name"], row["stored"]) for row in rows} == stated
    assert all((row["predicted"] > 0) == (row["stored"] != 0) for row in rows)
    assert kg.confidence.stream(triples=[["drugA", "treats", "flu"]])[0]["stored"] == 0.9
    with pytest.raises(InputError, match="Only 4 pairs"):
        kg.confidence.doubts()


def test_doubts_say_when_the_time_was_too_short(clubs):
    [row] = clubs.confidence.doubts(minutes=1e-6, limit=1)
    assert "Raise 'minutes'" in row["notice"]


def test_the_default_method_keeps_quest_for_a_graph_with_confidences(clubs):
    train(clubs, method="auto", members=["quest", "complex"], graph="g", minutes=0.03)
    assert clubs.confidence.stream(limit=1)[0]["predicted"] is not None
