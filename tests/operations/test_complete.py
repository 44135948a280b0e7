"""Writing links, reviewing them and taking them back."""

import json

import pytest

from kgplugin.errors import InputError
from tests.support import everything, towns_with_model, train

PREDICTIONS = "MATCH (s)-[p:PREDICTED]->(o) RETURN s.name AS s, o.name AS o, p ORDER BY p.confidence DESC, s, o"
BEST = {"types": ["CITIZEN_OF"], "top_k": 1}


@pytest.fixture
def hidden(kg):
    return towns_with_model(kg)


def links(rows):
    return [(row["source"]["name"], row["target"]["name"]) for row in rows]


def test_the_missing_links_are_written_with_their_reasons(kg_either, hidden):
    kg = kg_either
    before, streamed = everything(kg), kg.complete.stream()
    assert set(links(streamed)) == hidden
    assert links(kg.complete.stream(limit=3)) == links(streamed)[:3]
    assert kg.complete.estimate()[0]["mostRelationships"] >= len(hidden)
    [summary] = kg.complete.write()
    written = kg.cypher(PREDICTIONS)
    assert {(row["s"], row["o"]) for row in written} == hidden
    assert summary["relationshipsWritten"] == len(hidden)
    edge = next(row["p"] for row in written if row["s"] == "p0")
    assert (edge["type"], edge["model"], edge["run"], edge["conflict"]) == ("CITIZEN_OF", "m", summary["run"], False)
    assert edge["evidence"] == ["(p0)-[:BORN_IN]->(t0)", "(t0)-[:IN]->(c0)"]
    assert "BORN_IN" in edge["rule"]
    assert edge["createdAt"].year >= 2025
    assert links(kg.complete.stream()) == links(streamed)
    assert kg.undo(summary["run"])[0]["removed"] == len(hidden)
    assert (everything(kg), kg.run.list()) == (before, [])


def test_runs_replace_each_other_and_unwind_exactly(kg, hidden):
    states, runs = [], []
    for config in {"limit": 12}, {"limit": 5}, {"limit": 8, "background": True}, {"limit": 0}:
        states.append(everything(kg))
        [summary] = kg.complete.write(**BEST, **config)
        runs.append((kg.wait(summary["jobId"]) if summary["jobId"] else summary)["run"])
        assert [row["p"]["run"] for row in kg.cypher(PREDICTIONS)] == runs[-1:] * config["limit"]
    with pytest.raises(InputError, match=f"later run {runs[-1]} overlaps"):
        kg.undo(runs[0])
    for run, state in zip(runs[::-1], states[::-1], strict=True):
        kg.undo(run)
        assert everything(kg) == state


def test_runs_of_other_scopes_are_independent(kg, hidden):
    first, second = (kg.complete.write(**BEST, nodes=[name])[0]["run"] for name in ("p0", "p6"))
    assert {row["s"] for row in kg.cypher(PREDICTIONS)} == {"p0", "p6"}
    kg.undo(first)
    assert [(row["s"], row["p"]["run"]) for row in kg.cypher(PREDICTIONS)] == [("p6", second)]
    assert kg.complete.stream(labels=["Town"], types=["CITIZEN_OF"], top_k=1) == []


def test_verdicts_outlast_reruns_and_undo(kg_either, hidden):
    kg = kg_either
    first = kg.complete.write()[0]["run"]
    good, bad, *_ = kg.cypher(PREDICTIONS)
    fact = kg.accept(good["p"])[0]["relationship"]
    assert (fact.type, fact["kgModel"], fact["kgRun"], fact["confidence"]) == ("CITIZEN_OF", "m", first, None)
    assert kg.reject(bad["p"]["kgId"])[0]["verdict"] == "rejected"
    with pytest.raises(InputError, match="not an unreviewed PREDICTED"):
        kg.reject(fact)
    second = kg.complete.write()[0]["run"]
    assert {(row["s"], row["o"]) for row in kg.cypher(PREDICTIONS)} == hidden - {(r["s"], r["o"]) for r in (good, bad)}
    kg.undo(second)
    kg.undo(first)
    assert kg.cypher(PREDICTIONS) == []
    assert kg.predict(good["s"], "CITIZEN_OF", include_known=True)[0]["known"]
    assert (bad["s"], bad["o"]) not in links(kg.complete.stream(top_k=4))
    assert kg.tensors().qualifiers.numel() == 0


def test_a_write_rolls_back_with_its_caller(kg, hidden):
    before = everything(kg)
    with kg.database.driver.session() as session, session.begin_transaction() as transaction:
        assert transaction.run("CALL kg.complete.write()").single()["relationshipsWritten"]
        accepted = "MATCH ()-[p:PREDICTED]->() WITH p LIMIT 2 CALL kg.accept(p) YIELD verdict RETURN verdict"
        assert transaction.run(accepted).value() == ["accepted"] * 2
        transaction.rollback()
    assert everything(kg) == before


def test_only_sensible_links_are_proposed_and_second_values_are_flagged(kg):
    hidden = dict(towns_with_model(kg, "complex"))
    rows = kg.complete.stream(top_k=200, types=["CITIZEN_OF"])
    assert {(*row["source"].labels, *row["target"].labels) for row in rows} == {("Person", "Country")}
    assert len(rows) <= 4 * 120 - (120 - len(hidden))
    assert sorted(row["source"]["name"] for row in rows if not row["conflict"]) == sorted(hidden)


def test_a_querys_answers_can_be_written(kg_either, hidden):
    kg, before = kg_either, everything(kg_either)
    [summary] = kg.query.write("MATCH (p)-[:CITIZEN_OF]->({name: 'c0'}) RETURN p", "c0", "HAS_CITIZEN", min_score=0.5)
    written = {(row["o"], row["s"]) for row in kg.cypher(PREDICTIONS) if row["p"]["type"] == "HAS_CITIZEN"}
    assert written == {link for link in hidden if link[1] == "c0"}
    kg.undo(summary["run"])
    assert everything(kg) == before


def test_a_users_own_predicted_edges_are_left_alone(kg, hidden):
    kg.cypher("MATCH (a {name: 'p0'}), (b {name: 'c0'}) CREATE (a)-[:PREDICTED {type: 'CITIZEN_OF', model: 'm'}]->(b)")
    before, [own] = everything(kg), kg.cypher(PREDICTIONS)
    with pytest.raises(InputError, match="not an unreviewed"):
        kg.accept(own["p"])
    kg.undo(kg.complete.write()[0]["run"])
    assert everything(kg) == before


def test_bad_input_is_named_and_changes_nothing(kg, hidden):
    before = everything(kg)
    for config, named in [
        ({"model": "other"}, "Unknown model 'other'"),
        ({"types": ["CITIZEN"]}, "Did you mean 'CITIZEN_OF'"),
        ({"nodes": ["nobody"]}, "nobody"),
        ({"labels": ["Persn"]}, "Persn"),
        ({"min_confidense": 1}, "minConfidense"),
        ({"min_confidence": 80}, "minConfidence"),
        ({"limit": 200_000}, "background: true"),
        ({"precision": 0.9, "min_confidence": 0.5}, "not both"),
    ]:
        with pytest.raises(InputError, match=named):
            kg.complete.write(**config)
    with pytest.raises(InputError, match="Unknown run 'nothing'"):
        kg.undo("nothing")
    assert everything(kg) == before


def test_review_from_the_command_line(kg, hidden, cli):
    def rows(*arguments):
        return [json.loads(line) for line in cli(*arguments, "--json").stdout.splitlines()]

    assert "p0" in cli("complete").stdout
    [summary] = rows("complete", "--write")
    first, second = rows("review", "--limit", 2)
    assert rows("accept", first["id"])[0]["source"]["name"] == first["source"]["name"]
    cli("reject", second["id"])
    assert [run["run"] for run in rows("runs")] == [summary["run"]]
    assert rows("undo", summary["run"])[0]["removed"] == len(hidden) - 2
    assert "Unknown run" in cli("undo", summary["run"], code=1).stderr


def test_the_awkward_property_graph(kg, cases):
    kg.cypher((cases / "19_property_graph.cypher").read_text())
    train(kg, method="auto")
    runs = [kg.complete.write(min_confidence=0)[0] for _ in range(2)]
    assert len(kg.cypher(PREDICTIONS)) == runs[0]["relationshipsWritten"] == runs[1]["relationshipsWritten"] > 0
    assert kg.cypher("MATCH ()-[r:ACTED_IN]->() RETURN count(r) AS n")[0]["n"] == 4
    assert len(kg.tensors().triples.unique(dim=0)) == 7
    for run in runs[::-1]:
        kg.undo(run["run"])
    assert kg.cypher("RETURN COUNT { () } AS nodes, COUNT { ()-->() } AS edges") == [{"nodes": 7, "edges": 8}]


def test_a_large_graph_is_completed_on_sampled_rows(kg_bolt, hidden, monkeypatch):
    monkeypatch.setattr("kgplugin.inference.columns.MAX_DENSE", 0)
    kg_bolt.complete.write(limit=1)
    [rejected] = links(kg_bolt.reject(kg_bolt.cypher(PREDICTIONS)[0]["p"]))
    assert set(links(kg_bolt.complete.stream())) == hidden - {rejected}


def test_deprecated_and_novalue_statements_are_never_guessed(kg, hidden):
    kg.cypher("MATCH (n) SET n:Resource, n.uri = n.name")
    kg.cypher(
        "CREATE (:_Kg:_KgDenial {_kgSubject: 'p0', _kgType: 'CITIZEN_OF', _kgObject: 'c0'}),"
        " (:_Kg:_KgDenial {_kgSubject: 'p6', _kgType: 'CITIZEN_OF', _kgObject: '', _kgDatatype: '!novalue'})"
    )
    assert set(links(kg.complete.stream())) == hidden - {("p0", "c0"), ("p6", "c2")}
    assert "c0" not in [row["node"]["name"] for row in kg.predict("p0", "CITIZEN_OF")]
    assert kg.predict("p6", "CITIZEN_OF") == []
    citizens = kg.query("MATCH (p)-[:CITIZEN_OF]->({name: 'c2'}) RETURN p", include_known=False, min_score=0.3)
    assert {row["node"]["name"] for row in citizens} == {p for p, c in hidden if c == "c2"} - {"p6"}
