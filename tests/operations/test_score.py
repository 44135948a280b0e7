"""One probability by every verb, and what changes it."""

import json

import numpy as np
import pytest

from kgplugin.errors import InputError
from tests.docs_examples import DOCS, statements
from tests.support import create_towns, towns_with_model, train

BY_PERSON = "MATCH ({name: $p})-[:CITIZEN_OF]->(c) RETURN c"
BY_COUNTRY = "MATCH (p)-[:CITIZEN_OF]->({name: $c}) RETURN p"


def score_of(rows, name, column="node"):
    [row] = (row for row in rows if row[column]["name"] == name)
    return row.get("score", row.get("confidence"))


@pytest.mark.parametrize("method", ["rules", "complex"])
def test_every_verb_gives_a_link_the_same_number(kg, method):
    person, country = min(towns_with_model(kg, method))
    [row] = kg.score([[person, "CITIZEN_OF", country]])
    assert 0 < row["low"] < row["score"] < row["high"] <= 1
    assert (row["basis"], row["known"]) == ("assumed", False)

    params = {"p": person, "c": country}
    kg.complete.write(types=["CITIZEN_OF"], nodes=[person], top_k=1)
    [written] = kg.cypher("MATCH ()-[p:PREDICTED]->() RETURN p.confidence AS confidence, p.low AS low")
    negated = "MATCH (p {name: $p})-[:BORN_IN]->() WHERE NOT (p)-[:CITIZEN_OF]->({name: $c}) RETURN p"
    [without] = kg.query(negated, params=params)
    assert without["known"]
    routes = [
        score_of(kg.predict(person, "CITIZEN_OF"), country),
        score_of(kg.predict(country, "CITIZEN_OF", direction="IN", top_k=120), person),
        score_of(kg.query(BY_PERSON, params=params), country),
        score_of(kg.query(BY_COUNTRY, params=params, top_k=120), person),
        *(step["score"] for step in kg.explain(BY_PERSON, country, params=params)[:2]),
        score_of(kg.complete.stream(types=["CITIZEN_OF"], targets=[country], top_k=120), person, "source"),
        written["confidence"],
        1 - without["score"],
    ]
    assert routes == pytest.approx([row["score"]] * len(routes), abs=1e-4)
    assert written["low"] == pytest.approx(row["low"], abs=1e-4)


def test_stored_impossible_and_malformed_links(kg_either):
    kg = kg_either
    towns_with_model(kg)
    stored, impossible = kg.score([["p0", "BORN_IN", "t0"], ["t0", "BORN_IN", "p0"]])
    assert (stored["score"], stored["known"], impossible["score"], impossible["known"]) == (1, True, 0, False)
    assert "label" in impossible["notice"]
    assert kg.score([]) == []
    for links, message in ([["p0", "BORN_IN"]], "Link 0 must be"), ([["p0", "IN", "c0"], ["x", "IN", "c0"]], "Link 1"):
        with pytest.raises(InputError, match=message):
            kg.score(links)


def test_the_command_scores_a_table(kg, cli, tmp_path):
    person, country = min(towns_with_model(kg))
    (file := tmp_path / "links.csv").write_text(f"Target;Source;Type\n{country};{person};CITIZEN_OF\n\nt0;p0;BORN_IN\n")
    rows = map(json.loads, cli("score", file, "--json").stdout.splitlines())
    assert [row["score"] for row in rows] == [kg.score([[person, "CITIZEN_OF", country]])[0]["score"], 1]


def test_verdicts_refit_a_model_once(kg, cli):
    create_towns(kg, people=480, hidden_every=3)
    train(kg, method="rules")
    with pytest.raises(InputError, match="nothing to refit"):
        kg.model.calibrate("m")
    kg.complete.write(types=["CITIZEN_OF"], sample=40)
    [other] = (
        [row["source"]["name"], row["type"], row["target"]["name"]]
        for row in kg.complete.stream(types=["CITIZEN_OF"], limit=1)
    )
    kg.cypher("MATCH (s {name: $name})-[p:PREDICTED]->() DELETE p", name=other[0])
    [before], listed = kg.score([other]), kg.prediction.list(limit=40)
    for number, row in enumerate(listed):
        (kg.reject if number % 4 else kg.accept)(row["id"])

    [fitted] = kg.model.calibrate("m")
    assert (fitted["verdicts"], fitted["accepted"]) == (len(listed), 10)
    assert fitted["errorAfter"] < fitted["errorBefore"] / 2
    [after] = kg.score([other])
    assert after["basis"] == "reviewed"
    assert after["low"] < 0.4 and after["score"] < 0.5 < before["score"]
    assert "errorAfter" in cli("model", "calibrate", "m").stdout
    assert kg.score([other])[0]["score"] == pytest.approx(after["score"], abs=1e-4)
    with pytest.raises(InputError, match="'positives' needs 'negatives'"):
        kg.model.calibrate("m", positives=[other])
    assert kg.model.evaluate("m", types=["CITIZEN_OF"])[0]["rankings"]


def test_a_clearly_worse_retraining_leaves_the_old_model_answering(kg):
    person, country = min(create_towns(kg, people=600))
    link = [[person, "CITIZEN_OF", country]]
    assert train(kg, method="rules")["proposals"] is None
    before = kg.score(link)
    worse = train(kg, method="complex", steps=1)
    assert not worse["live"] and worse["comparison"]["after"] < worse["comparison"]["before"]
    assert worse["proposals"]["before"] > 50
    assert kg.score(link)[0]["score"] == pytest.approx(before[0]["score"], abs=1e-5)
    assert train(kg, method="complex", steps=1, force=True)["live"]
    assert kg.model.list()[0]["method"] == "complex"


def test_a_target_type_gets_the_held_out_edges_and_is_judged_against_negatives(kg):
    create_towns(kg, people=600)
    train(kg, method="rules", target=["CITIZEN_OF"])
    [report] = kg.model.evaluate("m")
    assert [row["type"] for row in report["types"]] == ["CITIZEN_OF"]
    negatives = [[f"p{p}", "CITIZEN_OF", f"c{(p + 1) % 4}"] for p in range(30)]
    [judged] = kg.model.evaluate("m", types=["CITIZEN_OF"], negatives=negatives)
    assert (judged["negatives"], judged["auroc"] > 0.9, judged["averagePrecision"] > 0.9) == (30, True, True)
    assert None not in (judged["mrrError"], judged["aurocError"])


@pytest.mark.parametrize("both_ways", [False, True])
def test_hidden_links_are_found_however_an_edge_is_stored(kg, both_ways):
    random = np.random.default_rng(0)
    pairs = [(a, b) for a in range(240) for b in range(a + 1, a // 6 * 6 + 6)]
    hidden = {pairs[n] for n in random.choice(len(pairs), 40, replace=False)}
    kept = [pair[::way] for pair in pairs if pair not in hidden for way in (1, -1)[: 1 + both_ways]]
    kg.cypher(
        "UNWIND $kept AS p MERGE (a {name: 'n' + p[0]}) MERGE (b {name: 'n' + p[1]}) CREATE (a)-[:R]->(b)", kept=kept
    )
    train(kg, method="auto", members=["rules", "complex"], minutes=0.25)
    found = {tuple(sorted(int(row[end]["name"][1:]) for end in ("source", "target"))) for row in kg.complete.stream()}
    assert len(found & hidden) >= 0.8 * max(len(found), len(hidden))


def test_the_manual(kg):
    kg.load(DOCS.parent / "examples" / "countries.ttl")
    train(kg, method="rules")
    for statement in statements("probabilities.md"):
        assert kg.cypher(statement), statement
