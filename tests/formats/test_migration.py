"""Version 0.1's rejections, replaced predictions and predictions without ids, as `store_reviewed` left them."""

import lzma
from pathlib import Path

import pytest

from kgplugin.client.values import readable
from kgplugin.runtime import ownership
from kgplugin.store.writeback import records
from kgplugin.store.writeback.runs import User
from tests.formats.dumps import restore
from tests.support import everything

STORED = Path(__file__).parent / "version-1"
OLD = "MATCH ()-[r:_kgRejected|_kgReplaced]->() RETURN type(r) AS type ORDER BY type"


@pytest.fixture
def released(kg):
    restore(kg, lzma.decompress((STORED / "reviewed.json.xz").read_bytes()))
    for model in "qirl", "stare":
        kg.model.import_(model, lzma.decompress((STORED / f"{model}.kgmodel.xz").read_bytes()))


def targets(kg, source, type_, **config):
    return {row["target"]["name"] for row in kg.complete.stream(nodes=[source], types=[type_], top_k=200, **config)}


def sources(kg):
    return {row["source"]["name"]: row["id"] for row in kg.prediction.list()}


def verdicts(kg):
    return {row["source"]: row for row in readable(kg.verdict.list())}


def assert_rejections_hold(kg):
    assert "c1" not in targets(kg, "p7", "citizenOf", model="qirl")
    assert "t0" not in targets(kg, "p1", "bornIn", model="stare", qualifiers={"year": 1990})
    assert "t0" in targets(kg, "p1", "bornIn", model="stare", qualifiers={"year": 1991})


def test_reads_honour_old_records_and_a_write_migrates_them(released, kg_either):
    kg, before = kg_either, everything(kg_either)
    assert_rejections_hold(kg)
    listed, ids, runs = verdicts(kg), sources(kg), kg.run.list()
    assert {name: (row["verdict"], row["target"], row["model"]) for name, row in listed.items()} == {
        "p0": ("accepted", "c0", "qirl"),
        "p7": ("rejected", "c1", "qirl"),
        "p1": ("rejected", "t0", "stare"),
    }
    assert everything(kg) == before
    assert len(kg.cypher(OLD)) == 4

    kg.undo(kg.complete.write(model="qirl", types=["citizenOf"], nodes=["p28"], limit=0)[0]["run"])
    assert kg.cypher(OLD) == []
    assert_rejections_hold(kg)
    assert (verdicts(kg), sources(kg), kg.run.list()) == (listed, ids, runs)
    assert kg.undo(runs[1]["run"])[0]["restored"] == 2
    assert sources(kg).keys() - ids.keys() == {"p14", "p21"}

    assert kg.accept(ids["p28"])[0]["source"]["name"] == "p28"
    assert kg.reject(kg.cypher("MATCH ({name: 'p35'})-[p:PREDICTED]->() RETURN p")[0]["p"])[0]["id"] == ids["p35"]
    kg.verdict.withdraw(listed["p7"]["id"])
    assert "c1" in targets(kg, "p7", "citizenOf", model="qirl")
    for run in kg.run.list():
        kg.undo(run["run"])
    assert (kg.prediction.list(), kg.run.list()) == ([], [])


def test_an_undo_migrates_its_own_run_however_much_else_is_left(released, kg_bolt, monkeypatch):
    monkeypatch.setattr(records, "_MOST_MIGRATED_IN_PASSING", 0)
    kg_bolt.accept(sources(kg_bolt)["p28"])
    assert kg_bolt.cypher(OLD) == [{"type": "_kgReplaced"}] * 2
    assert kg_bolt.undo(kg_bolt.run.list()[1]["run"])[0]["restored"] == 2


def test_what_was_stored_under_a_name_belongs_to_that_users_identity(released, kg_bolt, monkeypatch):
    kg, user = kg_bolt, User("a stable id", "neo4j")
    monkeypatch.setattr(ownership, "caller_of", lambda context: user)
    monkeypatch.setattr(ownership, "owner_of", lambda context, served: user)
    ids = sources(kg)
    [summary] = kg.complete.write(model="qirl", types=["citizenOf"], nodes=["p28"], top_k=1)
    assert (summary["relationshipsReplaced"], sources(kg)) == (1, ids)
    assert kg.rules.write(model="qirl")[0]["rulesReplaced"] == 5
    for run in kg.run.list():
        kg.undo(run["run"])
    assert kg.prediction.list() == []


def test_a_purge_removes_old_records(released, kg):
    assert kg.purge()[0]["rejections"] == 2
    assert kg.cypher(OLD) == kg.verdict.list() == kg.run.list() == []
