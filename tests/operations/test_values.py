"""Predicting, writing and reviewing properties and labels."""

from datetime import date

import pytest

from kgplugin.errors import KgError
from tests.docs_examples import commands, statements
from tests.support import everything


def create(kg):
    """Pupils 1 and 2 lack the properties and the label that follow from their class."""
    kg.cypher(statements("values.md")[0])


def pupil(kg, name):
    return kg.cypher("MATCH (n {name: $name}) RETURN n", name=name)[0]["n"]


def waiting(kg, name, type_):
    return next(row for row in kg.prediction.list(types=[type_]) if row["source"]["name"] == name)


def test_values_come_in_the_stored_type(kg_either):
    create(kg := kg_either)
    kg.cypher("MATCH (n:Pupil) SET n.french = n.language = 'French', n.day = toString(n.born)")
    assert [row["value"] for row in kg.predict.property("pupil 1", "language")] == ["German", "French"]
    assert kg.predict.property("pupil 1", "french", top_k=1, features=[])[0]["value"] is False
    [height], [born], [day] = (kg.predict.property("pupil 1", name) for name in ("height", "born", "day"))
    assert type(height["value"]) is int and height["low"] <= 130 <= height["high"] < 150 and height["score"] == 0.9
    assert born["low"] <= born["value"] <= born["high"] and born["value"].year == 2017
    assert date.fromisoformat(day["value"]).year == 2017
    assert kg.predict.property("pupil 4", "language")[0]["known"]
    assert kg.predict.label("pupil 2", top_k=1, labels=["Junior", "Senior"])[0]["label"] == "Senior"


def test_a_node_changes_only_on_acceptance(kg_either):
    create(kg := kg_either)
    before, config = everything(kg), {"properties": ["language", "born"], "predict_labels": ["Junior", "Senior"]}
    assert {row["node"]["name"] for row in kg.values.stream(**config)} == {"pupil 1", "pupil 2"}
    [first], [second] = kg.values.write(**config), kg.values.write(**config, nodes=["pupil 1"], limit=1)
    assert (first["relationshipsWritten"], second["relationshipsReplaced"]) == (6, 3)
    assert kg.undo(second["run"])[0]["restored"] == 3
    assert dict(pupil(kg, "pupil 1")) == {"name": "pupil 1"}

    verdicts = [kg.accept(waiting(kg, "pupil 1", type_)["id"])[0] for type_ in (".language", ".born", ":Junior")]
    node = pupil(kg, "pupil 1")
    assert (node["language"], node["born"].year, node.labels) == ("German", 2017, {"Pupil", "Junior"})
    assert {row["id"] for row in kg.verdict.list(verdict="accepted")} == {row["id"] for row in verdicts}
    for verdict in verdicts:
        assert kg.verdict.withdraw(verdict["id"], reopen=True)[0]["relationship"]["value"] == verdict["value"]
    kg.undo(first["run"])
    assert everything(kg) == before


def test_the_users_own_value_stays(kg):
    create(kg)
    kg.values.write(properties=["language"])
    kg.cypher("MATCH (n {name: 'pupil 1'}) SET n.language = 'Latin'")
    with pytest.raises(KgError, match="own value"):
        kg.accept(waiting(kg, "pupil 1", ".language")["id"])
    assert kg.verdict.list() == []
    [accepted] = kg.accept(waiting(kg, "pupil 2", ".language")["id"], comment="asked")
    assert "asked" in kg.comment(accepted["id"], "twice")[0]["comments"][0]
    kg.cypher("MATCH (n {name: 'pupil 2'}) SET n.language = 'Greek'")
    kg.verdict.withdraw(accepted["id"])
    assert [pupil(kg, f"pupil {n}")["language"] for n in (1, 2)] == ["Latin", "Greek"]


def test_a_rejected_value_makes_way_and_purge_keeps_accepted_ones(kg):
    create(kg)
    kg.values.write(properties=["language", "height"])
    for type_ in ".language", ".height":
        kg.reject(waiting(kg, "pupil 1", type_)["id"])
    assert [row["value"] for row in kg.predict.property("pupil 1", "language")] == ["French"]
    assert kg.predict.property("pupil 1", "height") == []
    kg.accept(waiting(kg, "pupil 2", ".language")["id"])
    [purged] = kg.purge()
    assert (purged["predictions"], purged["rejections"], purged["acceptances"]) == (1, 2, 1)
    assert pupil(kg, "pupil 2")["language"] == "French" and not kg.cypher("MATCH (n:_Kg) RETURN n")


def test_an_export_takes_no_predicted_value_for_a_link(kg, tmp_path):
    create(kg)
    kg.values.write(properties=["language"])
    kg.export(tmp_path / "all.nq", predictions=True)
    assert "language" in (text := (tmp_path / "all.nq").read_text()) and ".language" not in text


def test_names_stay_text(kg):
    create(kg)
    odd = "a` = 1 //"
    kg.cypher("MATCH (n:Junior) SET n[$name] = [$name], n:$($name)", name=odd)
    kg.values.write(properties=[odd], predict_labels=[odd], nodes=["pupil 1"], min_confidence=0)
    for row in kg.prediction.list():
        kg.accept(row["id"])
    assert pupil(kg, "pupil 1")[odd] == [odd] and odd in pupil(kg, "pupil 1").labels


def test_bad_input(kg):
    create(kg)
    kg.cypher("MATCH (n:Junior) SET n.rest = duration('PT8H')")
    for name, message in ("hieght", "height"), ("rest", "DURATION"), ("name", "No two"):
        with pytest.raises(KgError, match=message):
            kg.values.write(properties=[name])
    with pytest.raises(KgError, match="predictLabels"):
        kg.values.stream()


def test_the_manual(kg, cli):
    create(kg)
    for arguments in commands("values.md"):
        assert cli(*arguments).stdout
    for statement in statements("values.md")[1:]:
        assert kg.cypher(statement), statement
