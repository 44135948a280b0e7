"""Runs beside other people's work: locks, reused ids, owners, deleted run nodes and purging."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from kgplugin.errors import Cancelled, InputError
from kgplugin.runtime import ownership
from kgplugin.runtime.missing_links import MissingLinks
from kgplugin.store.writeback import predictions, transactions
from kgplugin.store.writeback.runs import User
from tests.reused_ids import replace_node
from tests.support import eventually, everything, towns_with_model


@pytest.fixture
def hidden(kg):
    return towns_with_model(kg)


def predicted(kg):
    rows = kg.cypher("MATCH (s)-[:PREDICTED]->(o) RETURN s.name AS s, o.name AS o")
    return sorted((row["s"], row["o"]) for row in rows)


@contextmanager
def open_transaction(kg):
    with kg.database.driver.session() as session, session.begin_transaction() as transaction:
        yield transaction


def blocked(kg):
    return kg.cypher("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status")


def changing_links(monkeypatch, change):
    """`change` gets a completion and its links between scoring and writing."""
    find = MissingLinks.links
    monkeypatch.setattr(MissingLinks, "links", lambda completion: change(completion, find(completion)))


def test_a_writer_locks_no_node_of_the_users(kg_either, hidden):
    kg = kg_either
    with ThreadPoolExecutor() as pool, open_transaction(kg) as users:
        users.run("MATCH (n) SET n.held = true").consume()
        writing = pool.submit(lambda: (kg.rules.write(), kg.reject(["p6", "CITIZEN_OF", "c2"])))
        eventually(lambda: writing.done() or blocked(kg))
        assert writing.done()
        assert writing.result()
        users.rollback()


@pytest.mark.parametrize("first", ["complete.write({})", "purge({})"])
def test_writers_exclude_each_other_from_the_first_write_on(kg_either, hidden, first):
    kg = kg_either
    with ThreadPoolExecutor() as pool, open_transaction(kg) as other:
        other.run(f"CREATE (:Fresh) WITH 1 AS one CALL kg.{first} YIELD jobId RETURN jobId").consume()
        writing = pool.submit(kg.complete.write)
        eventually(lambda: writing.done() or blocked(kg))
        assert not writing.done()
        other.commit()
        writing.result()
    assert predicted(kg) == sorted(hidden)
    assert kg.cypher("RETURN COUNT { (:_KgLock) } AS locks") == [{"locks": 1}]


@pytest.mark.parametrize("keyless", [False, True])
def test_a_link_never_lands_on_a_node_that_took_a_deleted_ones_id(kg_bolt, hidden, monkeypatch, keyless):
    kg = kg_bolt
    kg.cypher("MATCH (n) SET n.was = n.name")
    if keyless:
        kg.cypher("MATCH (n) REMOVE n.name")

    def swap(completion, links):
        replace_node(kg, "{was: 'p0'}", "Person {was: 'newcomer'}")
        replace_node(kg, "{was: 'c1'}", "Country {was: 'new country', name: 'new country'}")
        return links

    changing_links(monkeypatch, swap)
    summary = kg.wait(kg.complete.write(background=True)[0]["jobId"])
    written = {(row["source"]["was"], row["target"]["was"]) for row in kg.prediction.list()}
    assert written == {(p, c) for p, c in hidden if p != "p0" and c != "c1"}
    assert summary["relationshipsWritten"] == len(written)


def test_further_columns_are_stored_replaced_and_restored(kg_bolt, hidden, monkeypatch):
    kg, columns = (
        kg_bolt,
        {"low": 0.25, "high": None, "basis": "stated", "sources": ["a"], "nested": {"a": 1}, "model": "forged"},
    )
    changing_links(monkeypatch, lambda completion, links: [link | columns for link in links])

    def stored():
        [row] = kg.prediction.list(limit=1)
        return [row["relationship"][name] for name in ("low", "high", "basis", "sources", "nested", "model")]

    kg.complete.write()
    before = everything(kg)
    assert stored() == [0.25, None, "stated", ["a"], None, "m"]
    columns = {"low": 0.5, "high": 0.75, "basis": None}
    second = kg.complete.write()[0]["run"]
    assert stored() == [0.5, 0.75, None, None, None, "m"]
    kg.undo(second)
    assert everything(kg) == before
    fact = kg.accept(kg.prediction.list()[0]["id"])[0]["relationship"]
    assert [key for key in fact if "kg" not in key] == []


def test_a_run_can_be_scoped_by_its_targets(kg_bolt, hidden, monkeypatch):
    kg = kg_bolt
    kg.complete.write()
    ids = {row["name"]: row["id"] for row in kg.cypher("MATCH (n:Country) RETURN n.name AS name, id(n) AS id")}

    def empty(**scope):
        monkeypatch.setattr("kgplugin.runtime.missing_links.Target", lambda *_, **__: predictions.Target("m", **scope))
        return kg.complete.write(limit=0)[0]

    assert empty(target_labels=["Town"])["relationshipsReplaced"] == 0
    first, _ = empty(targets=[ids["c0"]]), empty(targets=[ids["c1"]])
    assert {country for _, country in predicted(kg)} == {"c2", "c3"}
    kg.undo(first["run"])
    assert {country for _, country in predicted(kg)} == {"c0", "c2", "c3"}
    empty(target_labels=["Country"])
    assert predicted(kg) == []


def test_small_batches_write_and_undo_the_same(kg_bolt, hidden, monkeypatch):
    kg, states, runs = kg_bolt, [], []
    monkeypatch.setattr(transactions, "BATCH", 3)
    for limit in 20, 7, 12:
        states.append(everything(kg))
        runs.append(kg.wait(kg.complete.write(limit=limit, top_k=1, background=True)[0]["jobId"])["run"])
        assert len(predicted(kg)) == limit
    for run, state in zip(runs[::-1], states[::-1], strict=True):
        kg.wait(kg.undo(run, background=True)[0]["jobId"])
        assert everything(kg) == state


def test_a_run_that_someone_else_undoes_stops_writing(kg, kg_bolt, hidden, monkeypatch):
    before, begin, turns = everything(kg), transactions.take_turns, []

    def undone_before_its_second_batch(database):
        turns.append(database)
        if len(turns) == 3:
            assert kg.undo(kg.run.list()[0]["run"])[0]["removed"] == 3
        begin(database)

    monkeypatch.setattr(transactions, "BATCH", 3)
    monkeypatch.setattr(transactions, "take_turns", undone_before_its_second_batch)
    with pytest.raises(Cancelled):
        kg_bolt.wait(kg_bolt.complete.write(background=True)[0]["jobId"])
    assert everything(kg) == before


def test_a_shared_model_has_one_set_of_predictions_and_each_run_its_owner(kg_bolt, hidden, monkeypatch):
    kg, ada, bob, root = kg_bolt, User("1", "ada"), User("2", "bob"), User("3", "root", is_admin=True)

    def act_as(caller, owner=ada):
        monkeypatch.setattr(ownership, "caller_of", lambda context: caller)
        monkeypatch.setattr(ownership, "owner_of", lambda context, served: owner)

    runs = []
    for user in ada, bob:
        act_as(user)
        runs.append(kg.complete.write()[0]["run"])
        assert predicted(kg) == sorted(hidden)
    assert [run["user"] for run in kg.run.list()] == ["bob", "ada"]
    [verdict] = kg.reject(["p1", "CITIZEN_OF", "c0"])
    for stranger in ada, User("4", "bob"):
        act_as(stranger)
        for call in lambda: kg.undo(runs[1]), lambda: kg.undo(runs[1], background=True), kg.purge:
            with pytest.raises(InputError, match=r"Only .*administrator"):
                call()
        with pytest.raises(InputError, match="Only its reviewer, bob"):
            kg.verdict.withdraw(verdict["id"])
    act_as(bob, owner=bob)
    own = kg.complete.write()[0]["run"]
    assert predicted(kg) == sorted([*hidden, *hidden])
    act_as(User("2", "robert"))
    kg.undo(runs[1])
    act_as(root)
    kg.undo(runs[0])
    assert {row["run"] for row in kg.prediction.list()} == {own}


def test_runs_whose_nodes_were_deleted_can_still_be_undone(kg_either, hidden):
    kg, before = kg_either, everything(kg_either)
    first, emptied, rules = (
        row["run"] for [row] in (kg.complete.write(), kg.complete.write(limit=0), kg.rules.write())
    )
    kg.cypher("MATCH (run:_KgRun) DELETE run")
    listed = {(row["run"], row["kind"], row["model"], row["status"]) for row in kg.run.list()}
    assert listed == {(emptied, "links", "m", "orphaned"), (rules, "rules", "m", "orphaned")}
    assert kg.undo(emptied)[0]["restored"] == len(hidden)
    assert {row["run"] for row in kg.run.list()} == {first, rules}
    kg.undo(first)
    kg.undo(rules)
    assert (everything(kg), kg.cypher("MATCH (n:_Kg) RETURN n")) == (before, [])


def test_undo_keeps_the_users_edge_to_a_run(kg, hidden):
    run = kg.complete.write()[0]["run"]
    kg.cypher("MATCH (run:_KgRun) CREATE (:Ticket)-[:ABOUT]->(run)")
    kg.undo(run)
    assert (kg.cypher("MATCH (:Ticket)-->(n) RETURN n.run AS run"), kg.run.list()) == ([{"run": run}], [])


def test_an_empty_list_is_no_scope(kg, hidden):
    kg.complete.write()
    before = everything(kg)
    calls = [(verb, key) for verb in ("stream", "estimate", "write") for key in ("types", "labels", "nodes")]
    for verb, key in calls:
        with pytest.raises(InputError, match=f"'{key}' is empty"):
            kg.call(f"complete.{verb}", **{key: []})
    for key in "types", "labels", "around":
        with pytest.raises(InputError, match=f"'{key}' is empty"):
            kg.graph.project("g", **{key: []})
    assert everything(kg) == before


def test_purging_removes_what_the_plugin_wrote_and_nothing_else(kg_either, hidden):
    kg = kg_either
    kg.cypher(
        "MATCH (a {name: 'p1'}), (b {name: 'p2'}) CREATE (a)-[:PREDICTED {type: 'x', kgModel: 'mine'}]->(b), "
        "(:KgRule {text: 'mine'})-[:KG_IMPLIES]->(:KgRelation {type: 'IN'})"
    )
    kg.cypher("MATCH (n {name: 'p6'}) REMOVE n.name")
    before = everything(kg)
    kg.complete.write(types=["CITIZEN_OF"])
    kg.accept(["p0", "CITIZEN_OF", "c0"], comment="Sure.")
    kg.reject(["p17", "CITIZEN_OF", "c1"])
    kg.complete.write(types=["CITIZEN_OF"], limit=0)
    kg.complete.write(types=["CITIZEN_OF"], limit=4)
    rules = kg.rules.write()[0]["rulesWritten"]
    written, counted = everything(kg), kg.purge(dry_run=True)
    assert everything(kg) == written
    expected = {"runs": 4, "predictions": 4, "rejections": 1, "acceptances": 1, "confidences": 0, "rules": rules}
    assert kg.purge() == counted == [expected | {"loadRecords": 0, "jobId": None}]
    accepted = "MATCH ({name: 'p0'})-[r:CITIZEN_OF]->() WITH r, keys(r) AS keys DELETE r RETURN keys"
    assert kg.cypher(accepted) == [{"keys": []}]
    assert (everything(kg), kg.cypher("MATCH (n:_Kg) RETURN n")) == (before, [])


def test_purging_leaves_loaded_data_whole_unless_asked(kg, cases):
    kg.load([cases / "01_annotations.ttl", cases / "02_quoted_not_asserted.ttl"])
    data = "MATCH (a:Resource)-[r]->(b) RETURN a.uri, type(r), b.uri, r.role ORDER BY a.uri, type(r), b.uri"
    before, links = everything(kg), kg.cypher(data)
    kg.purge()
    assert everything(kg) == before
    assert kg.purge(loads=True)[0]["loadRecords"] > 1
    assert kg.cypher(data) == links
    assert [row for row in everything(kg) if "_kg" in row.lower()] == []
