"""Whatever a verb returns, its caller can read now."""

import pytest

from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.engine.login import Logins
from kgplugin.errors import InputError
from kgplugin.logic.sampler import QuerySampler
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Database
from tests.runtime.support import guesses
from tests.support import create_towns, towns_with_model, train


@pytest.fixture
def bob(kg, team):
    create_towns(kg, people=240)
    bob = team.restricted("bob")
    train(bob, settings={"rank": 8})
    return bob


def triples(rows):
    return {(row["part"], row["source"], row["type"], row["target"]) for row in rows}


def test_a_user_who_has_lost_every_role_gets_nothing_from_the_model(bob):
    assert guesses(bob)
    bob.database.deny(labels=("Person", "Town", "Country"))
    for verb in bob.model.split, bob.model.export, bob.query.evaluate:
        with pytest.raises(InputError, match="can read nothing"):
            verb("m")
    with pytest.raises(InputError, match="administrator"):
        bob.model.export("m", whole=True)
    with pytest.raises(InputError, match="Unknown"):
        guesses(bob)
    assert bob.tensors(device="cpu").graph.num_entities == 0
    assert "BORN_IN" not in str([bob.model.evaluate("m"), bob.model.list()])


def test_a_denied_type_or_label_is_left_out_of_what_the_file_gives(bob):
    whole, before = bob.model.split("m"), guesses(bob)
    assert {row["leftOut"] for row in whole} == {0}

    bob.database.deny(labels=("Town",))
    rows = bob.model.split("m")
    assert triples(rows) == {triple for triple in triples(whole) if triple[2] == "CITIZEN_OF"}
    assert rows[0]["leftOut"] == 252
    assert [row["type"] for row in bob.model.evaluate("m")[0]["types"]] == ["CITIZEN_OF"]
    [exported] = bob.model.export("m")
    assert exported["leftOut"] == 12 + 2
    assert b"BORN_IN" not in exported["bytes"]
    keys = TrainedModel.from_bytes(exported["bytes"], "It", "cpu").vocabulary.keys.to_pylist()
    assert {key[0] for key in keys} == {"c", "p", "_"}
    bob.model.import_("copy", exported["bytes"])
    assert guesses(bob, "copy", "p1") == guesses(bob, "m", "p1") != []

    bob.database.admin = True
    assert b"BORN_IN" in bob.call("model.export", "m", whole=True)[0]["bytes"]
    bob.database.deny()
    assert (bob.model.split("m"), guesses(bob)) == (whole, before)


def test_queries_are_drawn_only_from_readable_facts(bob, monkeypatch):
    edges, held_out = [], QuerySampler.held_out

    def spy(sampler, observed, count):
        edges.append(len(observed))
        return held_out(sampler, observed, count)

    monkeypatch.setattr(QuerySampler, "held_out", spy)
    bob.database.deny(types=("BORN_IN",))
    assert bob.query.evaluate("m", per_shape=1)
    assert edges == [2 * sum(row["part"] != "test" for row in bob.model.split("m"))]
    assert "BORN_IN" not in str(bob.model.split("m"))


def test_denied_properties_are_left_out_of_the_split(kg, team):
    create_towns(kg, people=24)
    kg.cypher("MATCH ()-[r:BORN_IN]->() SET r.confidence = 0.25, r.ward = 'north', r.season = 'spring'")
    bob = team.restricted("bob")
    bob.graph.project("g", qualifiers=["ward", "season"])
    train(bob, steps=2, graph="g")

    def births():
        return {(row["confidence"], str(row["qualifiers"])) for row in bob.model.split("m") if row["type"] == "BORN_IN"}

    [(confidence, qualifiers)] = births()
    assert (confidence, "north" in qualifiers, "spring" in qualifiers) == (0.25, True, True)
    bob.database.deny(properties=("confidence", "ward"))
    [(confidence, qualifiers)] = births()
    assert (confidence, "north" in qualifiers, "spring" in qualifiers) == (None, False, True)
    assert b"north" not in bob.model.export("m")[0]["bytes"]


def test_supplied_validation_statements_stay_in_the_split(kg):
    create_towns(kg, people=24)
    train(kg, steps=2, valid=[["p0", "CITIZEN_OF", "c0"]])
    assert ("valid", "p0", "CITIZEN_OF", "c0") in triples(kg.model.split("m"))


def test_a_deleted_fact_leaves_the_split_and_the_command_says_so(kg, cli, tmp_path):
    create_towns(kg, people=24)
    train(kg, steps=2)
    kg.cypher("MATCH (p {name: 'p1'}) DETACH DELETE p")
    assert "2 statements that you can no longer read" in cli("model", "split", "m", tmp_path / "split").stdout
    assert "1 keys" in cli("model", "export", "m", tmp_path / "part").stdout
    cli("model", "export", "m", tmp_path / "whole", "--whole")
    kept = ["p1" in TrainedModel.load(tmp_path / name).vocabulary.keys.to_pylist() for name in ("part", "whole")]
    assert kept == [False, True]


def test_mirrors_look_ups_and_bound_models_end_with_a_privilege(kg, team):
    bob = team.restricted("bob")
    towns_with_model(bob)
    kg.cypher("MATCH (p {name: 'p1'}) SET p.salary = 100")
    earners = "MATCH (p:Person {salary: 100})-[:BORN_IN]->(t) RETURN t"
    bob.database.deny(properties=("other",))
    assert bob.query(earners)[0]["node"]["name"] == "t1"
    assert serve(bob.context(), "m") is serve(bob.context(), "m")

    bob.database.deny(properties=("salary",))
    with pytest.raises(InputError, match="matches no node"):
        bob.query(earners)
    assert "BORN_IN" in str(bob.rules.stream())
    bob.database.deny(types=("BORN_IN",))
    assert "BORN_IN" not in str(bob.rules.stream())
    assert "BORN_IN" not in bob.tensors(device="cpu").graph.types


def test_privileges_are_equal_only_while_nothing_can_have_changed_them():
    logins = Logins()
    fixed = {"user": "bob", "userId": "u", "serverId": "s", "storeId": "t", "databaseId": "d", "admin": False}

    def privileges(began, now=None, roles=("PUBLIC", "reader"), last=7, boosted=False):
        sent = {"roles": roles, "systemTransaction": last, "boosted": boosted, "began": began, "now": now or began}
        return logins.read(fixed | sent).privileges

    privileges(0)
    usual = privileges(10_000)
    assert privileges(20_000) == usual
    assert usual not in (privileges(30_000, roles=("PUBLIC",)), privileges(30_000, boosted=True))
    # This transaction began before the revocation, so it still reads what later ones may not.
    lingering = privileges(40_000, now=50_000, last=8)
    assert privileges(40_000, now=60_000, last=8) == lingering
    assert len({usual, lingering, privileges(70_000, last=8)}) == 3
    assert privileges(80_000, roles=(), last=9) == privileges(80_001, roles=(), last=9)


@pytest.mark.parametrize(
    ("privileges", "is_admin"),
    [
        ([("GRANTED", "access"), ("GRANTED", "dbms_actions")], True),
        ([("GRANTED", "role_management")], True),
        ([("GRANTED", "match"), ("GRANTED", "show_role")], False),
        ([("GRANTED", "dbms_actions"), ("DENIED", "assign_role")], False),
    ],
)
def test_an_administrator_may_assign_roles(privileges, is_admin):
    class Enterprise:
        def read(self, query):
            rows = [{"access": access, "action": action} for access, action in privileges]
            return [{"roles": ["some"]}] if "CURRENT USER" in query else rows

    assert Database.is_admin(Enterprise()) is is_admin


def test_everyone_is_an_administrator_where_there_are_no_roles(kg_either):
    assert kg_either.model.owners() == []
