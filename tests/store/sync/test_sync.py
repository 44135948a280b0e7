"""A projection follows the database."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from kgplugin.errors import InputError, KgError
from kgplugin.graph.packing import pack, unpack
from kgplugin.store.database import quote

AWKWARD = "a`b'c\"d \\u0060) DETACH DELETE n //\\"


@pytest.fixture
def movies(kg, cases):
    kg.cypher((cases / "19_property_graph.cypher").read_text())


def exported(kg, name=None):
    return unpack(kg.call("graph.export", graph=name)[0]["graph"])[0]


def triples(graph):
    keys = graph.keys.to_pylist()
    return sorted(
        (keys[h], graph.types[r], keys[t]) for h, r, t in zip(graph.head, graph.type, graph.tail, strict=True)
    )


def test_a_property_graph_needs_no_set_up(kg_either, movies):
    [row] = kg_either.graph.project("all")
    assert (row["nodes"], row["relationships"], row["configuration"]["key"]) == (7, 8, "key")
    assert "unique in the data" in row["notes"][0]
    graph = exported(kg_either)
    assert len(set(triples(graph))) == 7
    assert [graph.keys[i].as_py() for i in graph.labels["Director"]] == ["p2"]


@pytest.mark.parametrize(
    ("config", "keys", "relationships"),
    [
        ({"labels": ["Movie", "Genre"]}, "g1 m1 m2", 2),
        ({"types": ["DIRECTED", "FOLLOWS"]}, "g1 m1 m2 p1 p2 p3 p4", 2),
        ({"cypher": "MATCH (p:Person) WHERE p.name = $n RETURN p;", "params": {"n": "Sam"}}, "p1 p2", 1),
        ({"cypher": "MATCH (:Director)-[r:DIRECTED]->() RETURN r // directors"}, "m1 p2", 1),
        ({"cypher": "MATCH path = ({key: 'm2'})--() RETURN path, 1 AS one"}, "g1 m2 p3", 2),
        ({"cypher": "MATCH (m:Movie) RETURN collect(m) AS movies"}, "m1 m2", 0),
        ({"around": ["m2"], "hops": 1}, "g1 m2 p3", 2),
        ({"around": ["m2"], "types": ["ACTED_IN"]}, "m1 m2 p3", 2),
    ],
)
def test_projections_narrow_the_graph(kg_either, movies, config, keys, relationships):
    kg_either.graph.project("part", **config)
    graph = exported(kg_either, "part")
    assert (sorted(graph.keys.to_pylist()), graph.num_statements) == (keys.split(), relationships)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"labels": ["Moive"]}, "Did you mean 'Movie'"),
        ({"types": ["acted_in"]}, "Did you mean 'ACTED_IN'"),
        ({"key": "missingKey"}, "missingKey"),
        ({"label": ["Movie"]}, "config key 'label'"),
        ({"around": ["nobody"]}, "nobody"),
        ({"confidence": "roles"}, "not a number from 0 to 1"),
        ({"cypher": "MATCH (n) DETACH DELETE n RETURN 1 AS one"}, "only read"),
    ],
)
def test_a_bad_projection_is_refused_by_name(kg_either, movies, config, named):
    with pytest.raises(InputError, match=named):
        kg_either.graph.project("bad", **config)
    assert kg_either.graph.list() == []
    assert exported(kg_either).num_statements == 8


def test_a_graph_name_cannot_leave_its_folder(kg):
    with pytest.raises(InputError, match="Bad graph name"):
        kg.graph.project("../elsewhere")


def test_tensors_share_one_statement_index(kg_either):
    kg_either.cypher(
        "CREATE (a {id: 'a'}), (b {id: 'b'}), (c {id: 'c'}),"
        " (a)-[:R {p: 0.5, by: ['c', 'x'], on: date('2003-04-05')}]->(b), (b)-[:S]->(c)"
    )
    kg_either.graph.project("g", qualifiers=["by", "on"], confidence="p")
    tensors = kg_either.tensors("g", device="cpu")
    graph, values = tensors.graph, [*tensors.graph.keys.to_pylist(), *tensors.graph.qualifiers.literals]
    first = int(tensors.edge_type.argmin())
    assert [values[i] for i in tensors.edge_index[:, first]] == ["a", "b"]
    found = {(graph.qualifiers.names[name], values[value], row) for name, value, row in tensors.qualifiers.T.tolist()}
    assert found == {("by", "c", first), ("by", "by=x", first), ("on", "on=2003", first)}
    assert tensors.confidence[first] == 0.5
    assert tensors.confidence[1 - first].isnan()
    [node] = kg_either.cypher("MATCH (n) WHERE id(n) = $id RETURN n.id AS id", id=int(tensors.node_ids[0]))
    assert node["id"] == values[0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_an_absent_device_is_an_error(kg):
    with pytest.raises(InputError, match="no 'cuda' device"):
        kg.tensors(device="cuda")


def test_keys_come_from_constraints_first(kg):
    kg.cypher("CREATE CONSTRAINT FOR (n:Drug) REQUIRE n.code IS UNIQUE")
    kg.cypher("CREATE (:Drug {code: 1, name: 'x'}), (:Gene {geneId: 1}), (:Gene {geneId: 2}), (:Note {rank: 3})")
    assert sorted(exported(kg).keys.to_pylist(), key=str) == ["Drug:1", "Gene:1", "Gene:2", None]


def test_nodes_that_share_a_key_have_none(kg, movies):
    kg.graph.project("named", key="name", labels=["Person"])
    assert sorted(exported(kg, "named").keys.to_pylist(), key=str) == ["Lee", "No edges", None, None]


def test_only_the_plugins_own_data_is_left_out(kg_either):
    kg_either.cypher(
        "CREATE (a:Resource {uri: 'a'})-[:PREDICTED {confidence: 1}]->(b:Resource {uri: 'b'}), (b)-[:_kgRejected]->(a),"
        " (b)-[:PREDICTED {_kgRun: 'r'}]->(a), (:_Kg)-[:KG_STEP]->(a), (:_GraphConfig), (:_NsPrefDef {ns0: 'x'})"
    )
    graph = exported(kg_either)
    assert (triples(graph), graph.num_entities) == ([("a", "PREDICTED", "b")], 2)


def test_names_stay_text(kg_either):
    name = quote(AWKWARD)
    kg_either.cypher(f"CREATE (:{name} {{{name}: 'a'}})-[:{name} {{{name}: 'q'}}]->(:{name} {{{name}: 'b'}})")
    kg_either.graph.project("odd", labels=[AWKWARD], types=[AWKWARD], key={AWKWARD: AWKWARD}, qualifiers=[AWKWARD])
    graph = exported(kg_either, "odd")
    assert triples(graph) == [(f"{AWKWARD}:a", AWKWARD, f"{AWKWARD}:b")]
    assert graph.qualifiers.literals == (f"{AWKWARD}=q",)


def test_a_pinned_graph_is_exported_once(kg_bolt, movies):
    with kg_bolt.pinned():
        exported(kg_bolt)
        kg_bolt.cypher("MATCH ()-[r:FOLLOWS]->() DELETE r")
        assert exported(kg_bolt).num_statements == 8
    assert exported(kg_bolt).num_statements == 7


def test_uncommitted_data_is_never_cached(kg, movies):
    with kg.database.driver.session() as session, session.begin_transaction() as transaction:
        transaction.run("MATCH (a {key: 'p4'}), (b {key: 'm1'}) CREATE (a)-[:ACTED_IN]->(b)").consume()
        assert transaction.run("CALL kg.graph.project('all')").single()["relationships"] == 8
        transaction.rollback()
    assert exported(kg).num_statements == 8


def test_an_overflow_falls_back_to_a_full_export(kg, movies):
    exported(kg)
    kg.cypher("MATCH (a {key: 'p4'}) UNWIND range(1, 140000) AS i CREATE (a)-[:LIKES]->(a)")
    assert exported(kg).num_statements == 140_008
    kg.cypher("MATCH ()-[r:FOLLOWS]->() DELETE r")
    assert exported(kg).num_statements == 140_007


EDITS = [
    "CREATE (:A {key: $key})",
    "CREATE (:B {key: $key})-[:R {p: $p}]->(:A {key: $key + 'x'})",
    "MATCH (a {key: $key}), (b {key: $other}) CREATE (a)-[:R {q: $other}]->(b)",
    "MATCH (a {key: $key}), (b {key: $other}) CREATE (a)-[:S {p: $p, q: [$p, 3.0]}]->(b)",
    "MATCH (a {key: $key}), (b:A) WITH a, b LIMIT 3 CREATE (b)-[:T]->(a), (b)-[:PREDICTED {_kgRun: 'r'}]->(a)",
    "MATCH (n {key: $key}) WITH n LIMIT 1 DETACH DELETE n",
    "MATCH ({key: $key})-[r]->() DELETE r",
    "MATCH ({key: $key})-[r]-() SET r.p = $p REMOVE r.q",
    "MATCH (n {key: $key}) SET n.key = $other",
    "MATCH (n {key: $key}) SET n:A",
    "MATCH (n {key: $key}) REMOVE n:A",
]


def edit_at_random(kg, seed, edits):
    rng = random.Random(seed)
    for _ in range(edits):
        values = {"key": f"k{rng.randrange(8)}", "other": f"k{rng.randrange(8)}", "p": rng.choice([0, 0.25, 1])}
        try:
            with kg.database.transaction():
                kg.database.write(rng.choice(EDITS), values)
                if rng.random() < 0.2:
                    raise InputError("roll back")
        except KgError:
            pass


@pytest.mark.parametrize(("seed", "narrowed"), [(1, {}), (2, {"labels": ["A"], "types": ["R", "T"]})])
def test_incremental_sync_equals_a_fresh_export(kg, kg_bolt, seed, narrowed):
    kg.cypher("CREATE (a:A {key: 'k0'})-[:R {p: 1, q: 1}]->(:B {key: 'k1'}), (a)-[:T]->(a)")
    kg.graph.project("live", key="key", qualifiers=["q"], confidence="p", **narrowed)
    sizes = set()
    with ThreadPoolExecutor(3) as writers:
        for turn in range(25):
            writing = [writers.submit(edit_at_random, kg, f"{seed} {turn} {writer}", 3) for writer in range(3)]
            exported(kg, "live")
            for writer in writing:
                writer.result()
            live, fresh = (unpack(c.call("graph.export", graph="live")[0]["graph"]) for c in (kg, kg_bolt))
            assert pack(*live) == pack(*fresh)
            sizes.add(live[0].num_statements)
    assert len(sizes) > 5
    assert np.isin(live[0].confidence[~np.isnan(live[0].confidence)], [0, 0.25, 1]).all()
