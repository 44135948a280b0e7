"""One user's model answers for the others."""

import neo4j
import pytest

import kgplugin
from kgplugin.errors import InputError
from kgplugin.runtime.serving import serve
from tests.docs_examples import commands, statements
from tests.runtime.support import guesses, models
from tests.support import everything, towns_with_model, train


def test_others_answer_with_a_published_model_until_it_is_withdrawn(kg, team, cli):
    towns_with_model(kg)
    bob = team.add("bob")
    with pytest.raises(InputError, match="Unknown model 'm'"):
        guesses(bob)
    assert kg.model.publish("m") == [{"model": "m", "owner": "neo4j", "published": True}]
    assert guesses(bob) == guesses(bob, None) == guesses(kg) != []
    assert [(row["model"], row["owner"], row["status"]) for row in bob.model.list()] == [("m", "neo4j", "ready")]
    assert bob.rules.stream()
    assert bob.model.evaluate("m", test=[["p0", "CITIZEN_OF", "c0"]])[0]["mrr"] > 0.5
    for verb in "drop", "export", "split", "resume", "publish":
        with pytest.raises(InputError, match="belongs to neo4j"):
            bob.call(f"model.{verb}", "m")

    old = guesses(kg)
    train(kg)
    assert guesses(bob) == guesses(kg) != old
    cli("model", "unpublish", "m")
    assert models(bob) == []

    cli("model", "publish", "m")
    content = kg.model.export("m")[0]["bytes"]
    kg.model.drop("m")
    kg.model.import_("m", content)
    assert models(bob) == []


def test_a_users_own_models_come_first(kg, team):
    towns_with_model(kg)
    kg.model.publish("m")
    bob = team.add("bob")
    train(bob, "mine")
    assert guesses(bob, None) == guesses(bob, "mine") != guesses(kg)
    bob.model.import_("m", bob.model.export("mine")[0]["bytes"])
    assert guesses(bob) == guesses(bob, "mine")
    assert [(row["owner"], row["published"]) for row in bob.model.list()] == [("bob", False)] * 2
    with pytest.raises(InputError, match="neo4j has published a model 'm' already"):
        bob.model.publish("m")


def test_each_answers_on_what_they_may_read_with_one_copy_of_the_model(kg_bolt, team):
    towns_with_model(kg_bolt)
    kg_bolt.model.publish("m")
    bob = team.restricted("bob")
    bob.database.deny(types=("BORN_IN",))
    own, borrowed = serve(kg_bolt.context(), "m"), serve(bob.context(), "m")
    assert own.owner_id == borrowed.owner_id == kg_bolt.context().caller.id != bob.context().caller.id
    assert own.model is borrowed.model
    assert {*own.snapshot.graph.types} - {*borrowed.snapshot.graph.types} == {"BORN_IN"}
    assert "BORN_IN" in str(kg_bolt.rules.stream())
    assert "BORN_IN" not in str([bob.rules.stream(), bob.model.list(), bob.complete.stream()])
    with pytest.raises(InputError, match="Only an administrator"):
        bob.model.unpublish("m")


def test_others_writes_replace_a_published_models_predictions(kg, team):
    hidden = towns_with_model(kg)
    kg.model.publish("m")
    bob, before = team.add("bob"), everything(kg)
    runs = [user.complete.write()[0]["run"] for user in (kg, bob)]
    assert len(kg.prediction.list()) == len(hidden)
    bob.undo(runs[1])
    assert {row["relationship"]["run"] for row in kg.prediction.list()} == {runs[0]}
    kg.undo(runs[0])
    assert everything(kg) == before


def test_a_run_is_undone_only_by_its_owner_or_an_administrator(kg_bolt, team):
    towns_with_model(kg_bolt)
    kg_bolt.model.publish("m")
    bob, eve = team.restricted("bob"), team.restricted("eve")
    for undoer in bob, kg_bolt:
        run = bob.complete.write()[0]["run"]
        with pytest.raises(InputError, match="Only its owner, bob, or an administrator"):
            eve.undo(run)
        undoer.undo(run)
        assert kg_bolt.prediction.list() == []


def test_a_users_query_never_runs_as_someone_else(kg, team):
    bob = team.restricted("bob")
    towns_with_model(bob)
    content = bob.model.export("m")[0]["bytes"]
    bob.model.publish("m")
    bob.graph.project("all", cypher="MATCH (n) RETURN n")
    bob.model.import_("m", content, graph="all", replace=True)
    for call in lambda: guesses(kg), lambda: kg.confidence.doubts(model="m"), lambda: kg.model.evaluate("m"):
        with pytest.raises(InputError, match="not run as you"):
            call()
    assert kg.model.list()[0]["status"] == "unusable"
    with pytest.raises(InputError, match="Only an administrator"):
        bob.model.publish("m")
    bob.database.admin = True
    bob.model.publish("m")
    assert guesses(kg) == guesses(bob) != []


def test_every_call_goes_to_the_writer(kg, server, monkeypatch):
    login, modes, session = server.start(), [], neo4j.Driver.session

    def spy(driver, **config):
        modes.append(config["default_access_mode"])
        return session(driver, **config)

    with kgplugin.connect(login.uri.replace("bolt://", "neo4j://"), login.user, login.password, plugin=True) as routed:
        monkeypatch.setattr(neo4j.Driver, "session", spy)
        assert routed.job.list() == routed.model.list() == routed.cypher("CALL kg.graph.list()") == []
    assert modes == [neo4j.WRITE_ACCESS] * 3


def test_the_manuals_examples_run(kg, team, cli):
    towns_with_model(team.add("bob"))
    kg.cypher("DROP USER bob")
    hand_on, share = commands("teams.md"), statements("teams.md")
    for arguments in hand_on:
        cli(*arguments)
    for statement in share:
        assert kg.cypher(statement)
    assert [(row["model"], row["owner"]) for row in kg.model.list()] == [("m", "neo4j")]
