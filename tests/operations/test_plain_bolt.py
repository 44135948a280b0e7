"""Every verb works where no jar can be installed."""

import lzma
from pathlib import Path

import pytest

from kgplugin.client import rows as typed_rows
from kgplugin.errors import InputError
from kgplugin.runtime import dispatch
from kgplugin.runtime.publishing import catalog_in
from kgplugin.verbs import VERBS
from tests.support import everything

STORED = Path(__file__).parents[1] / "formats" / "version-1"
CITIZENS = "MATCH (p)-[:citizenOf]->({name: $country}) RETURN p"
COUNTRY_OF_P0 = "MATCH ({name: 'p0'})-[:citizenOf]->(c) RETURN c"


@pytest.fixture
def used(kg_bolt, monkeypatch):
    """The verbs that have answered in this process. No statement on the way may call a procedure of the jar."""
    verbs, run_verb, run_statement = set(), dispatch.dispatch, kg_bolt.database.run

    def recording(context, verb, arguments):
        rows = run_verb(context, verb, arguments)
        verbs.add(verb)
        typed = getattr(typed_rows, f"{verb.title().replace('.', '')}Row")
        assert all(row.keys() == typed.__annotations__.keys() for row in rows), verb
        return rows

    def without_the_jar(query, *arguments, **options):
        assert "CALL kg." not in query
        return run_statement(query, *arguments, **options)

    monkeypatch.setattr(dispatch, "dispatch", recording)
    monkeypatch.setattr(kg_bolt.database, "run", without_the_jar)
    return verbs


def test_every_verb(kg_bolt, used):
    for step in load, manage_graphs, manage_models, ask, write_and_undo, find_duplicates_and_values, review, train:
        step(kg_bolt)
    # Without the jar there is no import folder, and `load` is the client's own method.
    assert used | {"load"} == VERBS.keys()


def names(rows):
    return [row["node"]["name"] for row in rows]


def load(kg):
    assert kg.load(STORED / "export.nq")["relations"]["citizenOf"] == 41
    with pytest.raises(InputError, match="kgplugin load"):
        kg.call("load", "export.nq")
    assert kg.status()[0]["user"] == "neo4j"


def manage_graphs(kg):
    kg.graph.project("births", types=["bornIn"])
    assert [row["name"] for row in kg.graph.list()] == ["births"]
    assert len(kg.tensors("births", "cpu").triples) == 48
    kg.graph.drop("births")
    assert kg.graph.list() == []


def manage_models(kg):
    for model in "qirl", "quest", "stare":
        kg.model.import_(model, lzma.decompress((STORED / f"{model}.kgmodel.xz").read_bytes()))
    kg.model.import_("copy", kg.model.export("qirl")[0]["bytes"])
    assert kg.model.evaluate("copy", test=[["p0", "citizenOf", "c0"]])[0]["mrr"] > 0.5
    assert kg.model.publish("copy")[0]["published"]
    assert kg.model.owners()[0]["published"] == ["copy"]
    assert not kg.model.unpublish("copy")[0]["published"]
    folder = kg.context().folder
    catalog_in(folder).move("copy", catalog_in(folder.with_name("unclaimed")))
    assert kg.model.reassign("unclaimed", "neo4j")[0]["models"] == ["copy"]
    kg.model.drop("copy")
    assert {row["model"] for row in kg.model.list()} == {"qirl", "quest", "stare"}


def ask(kg):
    assert names(kg.predict("p0", "citizenOf", model="qirl", top_k=1)) == ["c0"]
    assert kg.score([["p0", "citizenOf", "c0"]], model="qirl")[0]["score"] > 0.1
    rows = kg.query(CITIZENS, model="qirl", params={"country": "c0"}, top_k=3)
    assert set(names(rows)) == {f"p{p}" for p in range(0, 48, 3)}
    assert names(kg.query.batch(CITIZENS, [{"country": "c0"}], model="qirl", top_k=3)) == names(rows)
    assert kg.match(COUNTRY_OF_P0, model="qirl", top_k=1)[0]["guessed"][0]["target"]["name"] == "c0"
    assert kg.count(CITIZENS, model="qirl", params={"country": "c0"})[0]["known"] == 13
    assert kg.explain(COUNTRY_OF_P0, "c0", model="qirl")[0]["known"] is False
    assert kg.query.evaluate("qirl", per_shape=1, test=[["p0", "citizenOf", "c0"]])[0]["mrr"] > 0.5
    assert kg.predict.qualifier(["p0", "bornIn", "t0"], "year", model="stare", include_known=True)[0]["known"]
    assert len(kg.confidence.stream(model="quest", types=["bornIn"])) == 48
    assert len(kg.confidence.doubts(minutes=1e-6, limit=1)) == 1
    assert "citizenOf" in {row["type"] for row in kg.rules.stream(model="qirl")}
    assert len(kg.complete.stream(model="qirl", limit=2)) == 2
    assert kg.complete.estimate(model="qirl")[0]["seconds"] >= 0


def write_and_undo(kg):
    before = everything(kg)
    for write in (
        lambda: kg.match.write("MATCH (source)-[:citizenOf]->(target) RETURN *", "citizenOf", model="qirl"),
        lambda: kg.query.write(COUNTRY_OF_P0, "p0", "citizenOf", model="qirl"),
        lambda: kg.rules.write(model="qirl"),
        lambda: kg.confidence.write(model="quest"),
    ):
        [summary] = write()
        assert everything(kg) != before
        assert [row["run"] for row in kg.run.list()] == [summary["run"]]
        kg.undo(summary["run"])
        assert everything(kg) == before


def find_duplicates_and_values(kg):
    kg.cypher("UNWIND range(0, 7) AS n CREATE (:Pet {name: 'pet ' + n % 7, legs: CASE WHEN n <> 3 THEN 4 END})")
    assert len(kg.duplicates.stream(labels=["Pet"])) == 1
    assert kg.duplicates.types(min_confidence=0.9) == []
    assert kg.predict.property("pet 3", "legs")[0]["value"] == 4
    assert kg.predict.label("p0")[0]["score"] < 1
    assert names(kg.values.stream(properties=["legs"])) == ["pet 3"]
    for [summary] in kg.duplicates.write(labels=["Pet"]), kg.values.write(properties=["legs"]):
        assert kg.undo(summary["run"])[0]["removed"] == 1
    kg.cypher("MATCH (n:Pet) DELETE n")


def review(kg):
    assert kg.complete.write(model="qirl", types=["citizenOf"], limit=2)[0]["relationshipsWritten"] == 2
    assert [row["count"] for row in kg.prediction.count()] == [2]
    good, bad = (row["r"] for row in kg.cypher("MATCH ()-[r:PREDICTED]->() RETURN r"))
    kg.accept(good)
    kg.reject(bad)
    counts = kg.cypher("RETURN COUNT { ()-[:PREDICTED]->() } AS open, COUNT { ()-[:citizenOf]->() } AS facts")
    assert counts == [{"open": 0, "facts": 42}]
    assert kg.prediction.list() == []
    assert kg.model.calibrate("qirl")[0]["verdicts"] == 2
    accepted, rejected = sorted(kg.verdict.list(), key=lambda row: row["verdict"])
    assert kg.comment(accepted["id"], "seen")[0]["comments"]
    kg.verdict.withdraw(rejected["id"])
    assert kg.purge()[0]["runs"] == 1


def train(kg):
    kg.wait(kg.train("m", method="complex", minutes=0.01)[0]["jobId"])
    kg.wait(kg.model.resume("m", minutes=0.01)[0]["jobId"])
    assert "bornIn" in {row["type"] for row in kg.model.split("m")}
    job = kg.train("endless", method="complex", minutes=10, settings={"rank": 4096})[0]["jobId"]
    kg.job.cancel(job)
    kg.job.wait(job)
    assert [row["status"] for row in kg.job.list()] == ["cancelled", "done", "done"]
