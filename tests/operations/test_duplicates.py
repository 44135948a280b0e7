"""Finding, writing and reviewing duplicates."""

import json

import pytest

from kgplugin.errors import KgError
from tests.docs_examples import commands, statements
from tests.support import everything

ADA, GRACE = frozenset({"Ada Lovelace", "A. Lovelace"}), frozenset({"Grace Hopper", "Grace Hoper"})


def create(kg):
    kg.cypher(statements("duplicates.md")[0])


def named(rows):
    return {frozenset({row["source"]["name"], row["target"]["name"]}) for row in rows}


def test_write_review_and_undo(kg_either):
    create(kg := kg_either)
    before = everything(kg)
    rows = kg.duplicates.stream()
    assert named(rows) == {ADA, GRACE} and "born: equal" in rows[0]["evidence"]
    [first], [second] = kg.duplicates.write(), kg.duplicates.write(across="source", limit=1)
    assert (first["relationshipsWritten"], second["relationshipsWritten"], second["relationshipsReplaced"]) == (2, 1, 2)
    kg.undo(second["run"])
    assert named(kg.prediction.list(types=["SAME_AS"])) == {ADA, GRACE}
    kg.undo(first["run"])
    assert everything(kg) == before

    kg.duplicates.write()
    [ada] = (row for row in kg.prediction.list() if named([row]) == {ADA})
    assert kg.accept([ada["target"], "SAME_AS", ada["source"]])[0]["relationship"].type == "SAME_AS"
    [rejected] = kg.reject(kg.prediction.list()[0]["id"])
    assert not {ADA, GRACE} & named(kg.duplicates.stream(min_confidence=0))
    kg.verdict.withdraw(rejected["id"])
    assert named(kg.duplicates.stream()) == {GRACE}


def test_a_pair_is_ruled_out_either_way_round(kg):
    create(kg)
    kg.reject(["Grace Hoper", "SAME_AS", "Grace Hopper"])
    kg.reject(["Ada Lovelace", "SAME_AS", "A. Lovelace"])
    assert kg.duplicates.stream() == []


def test_bad_input(kg):
    create(kg)
    kg.cypher("MATCH (n:Person) SET n.tags = ['a', 'b']")
    for config, message in (
        ({"labels": ["Persn"]}, "Person"),
        ({"properties": ["nmae"]}, "nmae"),
        ({"properties": []}, "nothing to compare"),
        ({"across": "sorce"}, "source"),
        ({"across": "tags"}, "holds lists"),
        ({"limit": 200_000}, "background"),
    ):
        with pytest.raises(KgError, match=message):
            kg.duplicates.write(**config)
    assert kg.run.list() == []


def test_the_manual(kg, cli):
    create(kg)
    for statement in statements("duplicates.md")[1:]:
        assert kg.cypher(statement), statement
    for arguments in commands("duplicates.md"):
        assert cli(*arguments).output
    [line] = cli("duplicates", "--property", "name", "--property", "born", "--json").stdout.splitlines()
    assert json.loads(line)["confidence"] > 0.5
