"""Training and the catalog, on a real Neo4j."""

import json
import re

import pytest

from kgplugin.errors import Cancelled, InputError
from kgplugin.graph.merging import graph_of_triples
from kgplugin.runtime.serving import serve
from kgplugin.training import api
from tests.docs_examples import commands, statements
from tests.support import create_towns, eventually, train
from tests.training.support import entity, town_facts


def predictions(kg, model, person="p0"):
    return [(row["node"]["name"], row["score"]) for row in kg.predict(person, "CITIZEN_OF", model=model)]


def test_a_model_is_trained_judged_listed_moved_and_dropped(kg_either):
    kg = kg_either
    create_towns(kg, people=240)
    summary = train(kg, seed=1)
    assert (summary["chosen"], summary["nodes"], summary["relationships"]) == (["complex"], 256, 452)
    assert "mrr" in kg.job.list()[0]["log"][0]
    [report] = kg.model.evaluate("m")
    assert report["mrr"] == summary["testMrr"]
    assert {row["type"] for row in report["types"]} >= {"BORN_IN", "CITIZEN_OF"}

    kg.model.import_("copy", kg.model.export("m")[0]["bytes"])
    assert predictions(kg, "copy") == predictions(kg, "m") != []
    with pytest.raises(InputError, match="already"):
        kg.model.import_("copy", b"")
    with pytest.raises(InputError, match="copy, m"):
        predictions(kg, None)
    with pytest.raises(InputError, match="no checkpoint"):
        kg.model.resume("copy")

    kg.cypher("MATCH (p {name: 'p1'})-[r:BORN_IN]->(t) DELETE r CREATE (:Person {name: 'new'})-[:BORN_IN]->(t)")
    moved = {row["model"]: row for row in kg.model.list()}["m"]
    assert (moved["nodesAdded"], moved["relationshipsAdded"], moved["relationshipsRemoved"]) == (1, 1, 1)

    kg.model.drop("m")
    assert [row["model"] for row in kg.model.list()] == ["copy"]
    with pytest.raises(InputError, match="Unknown model 'm'"):
        predictions(kg, "m")


def test_bad_options_are_refused_before_any_job(kg):
    for name, config, message in [
        ("../m", {}, "Bad model name"),
        ("m", {"method": "complx"}, "Did you mean 'complex'"),
        ("m", {"minutes": 0}, "minutes"),
        ("m", {"epochs": 3}, "epochs"),
        ("m", {"graph": "nowhere"}, "Unknown graph 'nowhere'"),
        ("m", {"device": "abacus"}, "abacus"),
        ("m", {"method": "complex", "settings": {"rnak": 3}}, "Did you mean 'rank'"),
        ("m", {"settings": {"complex": {"rank": 0}}}, "rank"),
        ("m", {"members": ["auto"]}, "Unknown member"),
        ("m", {"valid": [["a", "b"]]}, "valid"),
    ]:
        with pytest.raises(InputError, match=message):
            kg.train(name, **config)
    assert kg.job.list() == []
    with pytest.raises(InputError, match="no relationships"):
        train(kg)
    with pytest.raises(InputError, match="not a kgplugin model"):
        kg.model.import_("m", b"junk")
    assert kg.model.list() == []


def test_a_failed_or_cancelled_retraining_leaves_the_old_model_and_resumes(kg):
    create_towns(kg)
    train(kg)
    before = predictions(kg, "m")
    with pytest.raises(InputError, match="No validation statement"):
        train(kg, valid=[["x", "IN", "y"]])
    [job] = kg.train("m", method="complex", minutes=10, settings={"rank": 4096})
    with pytest.raises(InputError, match="is being trained"):
        kg.train("m")
    eventually(lambda: kg.job.list()[0]["log"])
    kg.job.cancel(job["jobId"])
    with pytest.raises(Cancelled):
        kg.wait(job["jobId"])
    assert predictions(kg, "m") == before
    kg.wait(kg.model.resume("m", minutes=0.01)[0]["jobId"])
    assert kg.model.list()[0]["members"][0]["settings"]["rank"] == 4096


def test_a_new_node_never_inherits_a_vector(kg_bolt, cases):
    kg = kg_bolt
    kg.cypher((cases / "19_property_graph.cypher").read_text())
    train(kg)
    assert "too small to judge" in kg.model.evaluate("m")[0]["notes"][0]
    with kg.pinned():
        assert serve(kg.context(), None) is serve(kg.context(), "m")
    kg.cypher("MATCH (p {key: 'p3'}) SET p.key = 'p5'")  # as if a new node had taken p3's internal id
    served = serve(kg.context(), "m")
    assert [served.predictor.scorable[entity(served.snapshot.graph, key)] for key in ("p1", "p5")] == [True, False]


def test_commands_take_files_from_the_client(kg, cli, tmp_path):
    def write(name, facts):
        (tmp_path / name).write_text("".join("\t".join(fact) + "\n" for fact in facts))
        return tmp_path / name

    facts = town_facts()
    cli("load", write("train.tsv", facts[:-40]))
    test = write("test.tsv", [*facts[-40:], ("stranger", "BORN_IN", "t1")])
    assert (
        "testMrr"
        in cli("train", "m", "--method", "complex", "--minutes", 0.1, "--steps", 300, "--set", "rank=16").stdout
    )
    report = json.loads(cli("evaluate", "m", "--test", test, "--filter", test, "--json").stdout)
    assert report["rankings"] == 82
    assert report["mrr"] > report["popularityMrr"]
    assert "does not know" in report["notes"][0]
    assert "popularityMrr" in cli("evaluate", "--plot", tmp_path / "plot.svg").stdout
    assert "Stated confidence" in (tmp_path / "plot.svg").read_text()

    cli("model", "split", "m", tmp_path / "split")
    lines = [line for file in (tmp_path / "split").iterdir() for line in file.read_text().splitlines()]
    assert sorted(lines) == sorted((tmp_path / "train.tsv").read_text().splitlines())

    api.train(tmp_path / "train.tsv", method="complex", minutes=0.1, steps=100).save(tmp_path / "files.kgmodel")
    cli("model", "import", "from files", tmp_path / "files.kgmodel")
    assert predictions(kg, "from files", "p239")
    cli("model", "export", "m", tmp_path / "m.kgmodel")
    assert api.load(tmp_path / "m.kgmodel").record.methods == ["complex"]
    assert "from files" in cli("models").stdout

    api.train(graph_of_triples([("x", "R", "y")]), method="complex", minutes=0.001).save(tmp_path / "other.kgmodel")
    assert "knows none" in cli("model", "import", "other", tmp_path / "other.kgmodel", code=1).stderr


def test_the_manuals_examples_run(kg, cli, tmp_path, monkeypatch):
    def shortened(text):
        return re.sub(r"(minutes:?) [\d.]+", r"\1 0.02", text)

    monkeypatch.chdir(tmp_path)
    create_towns(kg)
    for statement in statements("models.md"):
        kg.cypher(shortened(statement))
    for arguments in commands("models.md"):
        cli(*shortened(" ".join(arguments)).split())
    assert [row["model"] for row in kg.model.list()] == ["m"]
    assert (tmp_path / "my-split" / "train.tsv").stat().st_size
