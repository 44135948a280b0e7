"""Models follow their user and their database, not their names."""

import hashlib
import json
import tarfile
import weakref
from pathlib import Path

import pytest

from kgplugin.errors import InputError, KgError
from kgplugin.local import offline_import
from kgplugin.runtime.context import Context
from kgplugin.runtime.enrolment import Enrolment
from kgplugin.runtime.register import Contents
from kgplugin.runtime.serving import serve
from kgplugin.runtime.workspaces import IDLE_SECONDS, Workspaces
from kgplugin.store.database import Identity
from tests.runtime.support import guesses, models
from tests.support import create_towns, towns_with_model

# Version 0.1.0 made this on `create_towns(people=240)`. It trained `towns` again, and that was cancelled.
RELEASED = Path(__file__).with_name("catalog-0.1.0.tar.xz")


def released_folder(kg, home, user):
    server = kg.cypher("CALL dbms.info()")[0]["id"]
    folder = home / "catalogs" / hashlib.sha256(f"{server}/neo4j\0{user}".encode()).hexdigest()[:20]
    with tarfile.open(RELEASED) as archive:
        archive.extractall(folder, filter="data")
    return folder


def owners(kg):
    return [(row["user"], row["status"], row["models"]) for row in kg.model.owners()]


def test_a_renamed_user_keeps_their_models_and_a_namesake_gets_none(kg, team):
    bob = team.add("bob")
    towns_with_model(bob)
    bob.graph.project("births", types=["BORN_IN"])
    first_id = team.connect("bob", plugin=False).context().caller.id

    kg.cypher("RENAME USER bob TO robert")
    robert = team.connect("robert")
    assert guesses(robert) == guesses(bob) != []
    assert [row["name"] for row in robert.graph.list()] == ["births"]
    assert team.connect("robert", plugin=False).context().caller.id == first_id

    namesake = team.add("bob")
    assert (models(namesake), namesake.graph.list(), namesake.job.list()) == ([], [], [])
    assert team.connect("bob", plugin=False).context().caller.id != first_id
    assert owners(kg) == [("robert", "active", ["m"])]


def test_an_administrator_hands_on_a_dropped_users_models(kg, team, cli):
    bob = team.add("bob")
    towns_with_model(bob)
    bob.model.import_("other", bob.model.export("m")[0]["bytes"])
    bob.graph.project("births", types=["BORN_IN"])
    bob.model.publish("m")
    before = guesses(bob)
    kg.cypher("DROP USER bob")
    namesake = team.add("bob")
    assert [(row["model"], row["drift"]) for row in namesake.model.list()] == [("m", None)]
    with pytest.raises(InputError, match="only answer"):
        namesake.model.export("m")
    namesake.graph.project("births")
    assert owners(kg) == [("bob", "active", []), ("bob", "dropped", ["m", "other"])]
    dropped = json.loads(cli("model", "owners", "--json").stdout.splitlines()[1])["owner"]

    for arguments, config, message in [
        (("bob", "neo4j"), {}, "Several owners"),
        (("../..", "neo4j"), {}, "Unknown owner"),
        ((dropped, "nobody"), {}, "Unknown user"),
        ((dropped, "bob"), {}, "has a graph 'births' already"),
        ((dropped, "neo4j"), {"models": []}, "empty"),
        ((dropped, "neo4j"), {"models": ["m", "x"]}, "Unknown model 'x'"),
    ]:
        with pytest.raises(InputError, match=message):
            kg.model.reassign(*arguments, **config)
    assert owners(kg)[1] == ("bob", "dropped", ["m", "other"])

    carol = team.add("carol")  # who has never made a call
    cli("model", "reassign", dropped, "neo4j", "--model", "other")
    assert kg.model.reassign(dropped, "carol") == [{"user": "carol", "models": ["m"], "graphs": ["births"]}]
    assert [(row["model"], row["owner"], row["published"]) for row in kg.model.list()] == [
        ("m", "carol", True),
        ("other", "neo4j", False),
    ]
    assert guesses(carol) == guesses(namesake) == before
    assert carol.graph.list()[0]["configuration"] == {"types": ["BORN_IN"]}


def test_only_administrators_list_and_reassign(team):
    bob = team.restricted("bob")
    for call in bob.model.owners, lambda: bob.model.reassign("neo4j", "bob"):
        with pytest.raises(InputError, match="Only an administrator"):
            call()


def test_the_folders_of_the_release_open_whole(kg_either, home):
    kg = kg_either
    create_towns(kg, people=240)
    folder = released_folder(kg, home, "neo4j")
    (folder / "models" / ".k3x_9abq").write_bytes(b"what a kill left")
    assert [(row["model"], row["status"], row["drift"]) for row in kg.model.list()] == [
        ("Towns", "ready", 0),
        ("towns", "ready", 0),
    ]
    assert [] != guesses(kg, "Towns") != guesses(kg, "towns")
    assert [row["name"] for row in kg.graph.list()] == ["Births"]
    assert [row["status"] for row in kg.job.list()] == ["cancelled", "done", "done"]
    assert len(kg.model.split("Towns")) == 452
    assert kg.context().caller.id == "neo4j"  # as the release's runs name their owner
    files = [file.name for file in (folder / "models").iterdir()]
    assert len({name.casefold() for name in files}) == len(files) == 4

    assert kg.query.evaluate("Towns", per_shape=1)
    with pytest.raises(InputError, match="lost its checkpoint"):
        kg.query.evaluate("towns", per_shape=1)
    kg.wait(kg.model.resume("towns", minutes=0.005)[0]["jobId"])
    assert kg.model.list()[1]["members"][0]["settings"]["learningRate"] == 1e-4
    assert kg.query.evaluate("towns", per_shape=1)


def test_a_released_folder_never_waits_for_a_later_namesake(kg, team, home):
    create_towns(kg, people=240)
    team.add("bob")
    released_folder(kg, home, "bob")
    gone = released_folder(kg, home, "carol")
    assert models(kg) == []
    kg.cypher("DROP USER bob")
    assert models(team.add("bob")) == models(team.add("carol")) == []
    assert owners(kg) == [("bob", "dropped", ["Towns", "towns"]), (None, "unclaimed", ["Towns", "towns"])]
    kg.model.reassign(gone.name, "neo4j")
    assert kg.query.evaluate("Towns", per_shape=1)


def test_a_restored_database_gets_its_own_copy_of_the_models(team):
    bob = team.restricted("bob", user="first")
    towns_with_model(bob)
    restored = team.restricted("bob", server="another", user=None)
    assert guesses(restored) == guesses(bob) != []
    assert restored.context().caller.id == bob.context().caller.id
    restored.model.drop("m")
    assert (models(restored), models(bob)) == ([], ["m"])
    assert models(team.restricted("bob", server="a third", store="other data")) == []


def test_a_database_is_known_by_its_id_then_its_store(tmp_path):
    contents = Contents()

    def folder(server="s", database="d", store="t", name="neo4j", user_id="u"):
        enrolment = Enrolment(tmp_path, contents, Identity(server, store, database, user_id), {"bob": user_id})
        return tmp_path / enrolment.owner(enrolment.database(name), "bob", user_id).folder

    (first := folder()).joinpath("models").mkdir(parents=True)
    (first / "models" / "m.kgmodel").touch()
    assert folder(store="imported") == first
    assert folder(database="dropped, then restored", store="imported") == first
    copies = folder(database="staging", store="imported", name="staging"), folder("s2", "d2", "imported", user_id="u2")
    assert len({first, *copies}) == 3
    assert all((copy / "models" / "m.kgmodel").exists() for copy in copies)
    assert not folder(database="dropped, then created", store="empty").exists()


def test_a_damaged_or_newer_register_is_never_overwritten(kg_bolt, home):
    kg_bolt.status()
    for content, message in ("{", "damaged"), ('{"format": 2}', "newer"), ('{"format": "x"}', "damaged"):
        (home / "catalogs" / "owners.json").write_text(content)
        with pytest.raises(KgError, match=message):
            kg_bolt.status()
        assert (home / "catalogs" / "owners.json").read_text() == content
    (home / "catalogs" / "owners.json").unlink()


def test_an_idle_users_graphs_and_models_are_evicted(team, home):
    bob, workspaces = team.restricted("bob"), Workspaces(home)
    towns_with_model(bob)
    workspace = workspaces.of(bob.database)
    served = serve(Context(bob.database, workspace), "m")
    held = weakref.ref(served.snapshot), weakref.ref(served.model)
    del served

    workspaces.evict_idle(workspace.last_used + IDLE_SECONDS - 1)
    workspace.calls.add("a long call")
    workspaces.evict_idle(workspace.last_used + 2 * IDLE_SECONDS)
    assert all(reference() for reference in held)
    workspace.calls.clear()
    workspaces.evict_idle(workspace.last_used + IDLE_SECONDS + 1)
    assert [reference() for reference in held] == [None, None]
    assert serve(Context(bob.database, workspace), "m").snapshot.graph.num_entities == 136


def test_models_stay_when_an_import_replaces_the_store(kg, local_server, cases, monkeypatch):
    towns_with_model(kg)
    store = kg.cypher("CALL db.info()")[0]["id"]
    kg.cypher("MATCH (n) DETACH DELETE n")
    monkeypatch.setattr(offline_import, "LEAST_LINKS", 1)
    kg.load(cases / "15_names.tsv")
    assert kg.cypher("CALL db.info()")[0]["id"] != store
    assert models(kg) == ["m"]
