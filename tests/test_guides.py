"""The tutorial, the Python page and the recipes run, and find what they say."""

import json
import re

import pytest

from kgplugin.client.client import Client
from tests.docs_examples import DOCS, blocks, commands, statements

FIRST, RECOMMEND, DRUGS, CLEAN, WIKIDATA, REFRESH = blocks("recipes.md", "python")
UNWARNED = """
MATCH (dish)-[:CONTAINS]->()-[:HAS_ALLERGEN]->(allergen) WHERE NOT (dish)-[:WARNS_OF]->(allergen)
RETURN DISTINCT dish.name AS source, allergen.name AS target"""


@pytest.fixture(autouse=True)
def briefly(kg, monkeypatch, tmp_path):
    """Trainings go by steps, with the quickest method. Files are looked for beside a link to the examples."""
    call = Client.call

    def by_steps(self, verb, /, *arguments, **config):
        if verb == "train" and not config.get("repeat"):
            config |= {"method": "rules", "steps": 10, "minutes": 0.1}
        return call(self, verb, *arguments, **config)

    monkeypatch.setattr(Client, "call", by_steps)
    (tmp_path / "examples").symlink_to(DOCS.parent / "examples")
    monkeypatch.chdir(tmp_path)


def run(*sources):
    exec("\n".join(sources), names := {})
    return names


def write_table(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def test_the_tutorial_then_python_then_a_refresh(kg, cli, capsys):
    printed = {}
    for arguments in commands("tutorial.md"):
        if arguments[0] == "undo":
            arguments[1] = kg.run.list()[0]["run"]
            assert all(kg.cypher(statement) for statement in statements("tutorial.md"))
        if arguments[0] not in ("ui", "db"):
            printed[arguments[0]] = cli(*arguments).stdout
    assert re.search(r"^a = Sesame .*\n.*\n.*%: Baba ghanoush contains Tahini; Tahini has", printed["explain"])
    assert "Baba ghanoush" in printed["match"]
    assert ([row["source"]["name"] for row in kg.verdict.list()], kg.prediction.list()) == (["Baba ghanoush"], [])

    assert len(run(*blocks("python.md", "python"))["frame"]) == 10
    assert "Did you mean 'Pad thai'?" in capsys.readouterr().out

    kg.cypher("MATCH ()-[r:ORDERED]->(dish) WHERE dish.price < 9 DELETE r")
    run(REFRESH)
    assert capsys.readouterr().out.startswith("Retrained")
    proposed = {(row["source"]["name"], row["target"]["name"]) for row in kg.prediction.list()}
    missing = {tuple(row.values()) for row in kg.cypher(UNWARNED)}
    assert len(proposed & missing) > len(proposed) / 2


def test_recommending():
    names = run(FIRST, RECOMMEND)
    assert names["cheap"] and all(row["node"]["price"] < 10 and not row["known"] for row in names["cheap"])
    assert len(names["for_everyone"]) == 3 * 60


def test_ranking_drugs(tmp_path):
    diseases = ["asthma", *(f"disease{number}" for number in range(1, 12))]
    rows = [(disease, "ASSOCIATES", f"gene{number}") for number, disease in enumerate(diseases)]
    rows += [(f"compound{number}", "BINDS", f"gene{number % 12}") for number in range(420)]
    rows += [(f"compound{number}", "TREATS", diseases[number % 12]) for number in range(420) if number % 7]
    write_table(tmp_path / "edges.tsv", rows)
    names = run(FIRST, DRUGS)
    assert set(names["candidates"]["node"][:5]) == {f"compound{number}" for number in range(0, 420, 84)}
    assert names["report"]["mrr"] > names["report"]["popularityMrr"]


def test_cleaning(kg, tmp_path):
    rows = [(f"t{town}", "IN", f"c{town % 4}") for town in range(8)]
    rows += [
        row for p in range(48) for row in ((f"p{p}", "BORN_IN", f"t{p % 8}"), (f"p{p}", "CITIZEN_OF", f"c{p % 4}"))
    ]
    write_table(tmp_path / "extracted.tsv", [*rows, ("c1", "BORN_IN", "p2")])
    names = run(FIRST, CLEAN.replace("limit=50", "limit=200, minutes=1e-6"))
    [wrong] = (row for row in names["doubts"] if row["source"]["name"] == "c1")
    names["remove"](wrong)
    assert kg.cypher("MATCH ({name: 'c1'})-[r]->() RETURN r") == []
    assert [row["verdict"] for row in kg.verdict.list()] == ["rejected"]


def test_completing_wikidata(kg, tmp_path):
    def entity(number, **values):
        def claim(name, value):
            item = {"type": "wikibase-entityid", "value": {"entity-type": "item", "id": f"Q{value}"}}
            snak = {"snaktype": "value", "property": name, "datatype": "wikibase-item", "datavalue": item}
            return {"id": f"Q{number}${name}", "type": "statement", "rank": "normal", "mainsnak": snak}

        claims = {name: [claim(name, value)] for name, value in values.items() if value}
        return json.dumps({"type": "item", "id": f"Q{number}", "claims": claims})

    entities = [entity(200 + town, P17=300 + town % 3) for town in range(6)]
    entities += [entity(100 + p, P19=200 + p % 6, P27=p and 300 + p % 3) for p in range(90)]
    (tmp_path / "people.json").write_text("[\n" + ",\n".join(entities) + "\n]\n")
    names = run(FIRST, WIKIDATA)
    kg.accept(kg.prediction.list()[0]["id"])
    assert list(names["accepted"]()) == ["Q100\tP27\tQ300"]
