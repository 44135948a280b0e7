"""Nodes' properties follow the database."""

import random

import numpy as np
import pytest

from kgplugin.errors import InputError
from kgplugin.graph.properties.table import Kind
from kgplugin.progress import Progress
from kgplugin.store.database import Changes, quote
from kgplugin.store.sync import properties as reading
from kgplugin.store.sync.mirror import Mirror
from kgplugin.store.sync.projection import Projection

BY_KEY = Projection(key="key", resolved=True)


def read(database, names=None, mirror=None):
    return (mirror or Mirror(BY_KEY)).snapshot(database, Progress(), names)


def contents(snapshot):
    keys, found = snapshot.graph.keys.to_pylist(), {}
    for column in snapshot.graph.properties:
        values = column.values.to_pylist() if column.kind == Kind.TEXT else column.values.round(2).tolist()
        found[column.name, column.kind] = sorted(zip([keys[e] for e in column.entities], values, strict=True))
    return found


@pytest.fixture
def touched(database, monkeypatch):
    """The ids that the change feed reports next."""
    ids = []

    def changes(cursor):
        reported, ids[:] = list(ids), []
        return Changes(1, cursor is not None, reported, [])

    monkeypatch.setattr(database, "changes", changes)
    return ids


def test_every_kind_of_value_is_read(kg, database):
    odd = "a`b'c"
    kg.cypher(
        f"CREATE (:A {{key: 'a', {quote(odd)}: 'Plot', tags: ['x', 'y'], mixed: 3, flag: true, none: [], _kgOwn: 1,"
        " on: date('2001-07-02'), at: point({latitude: 90, longitude: 0}), sizes: [1, 2], bytes: $bytes, nan: 0.0/0.0,"
        " vector: [x IN range(1, 8) | x / 2.0], long: duration('P1D')}),"
        " (:A {key: 'b', mixed: 'three', on: datetime('1999-01-01T00:00Z'), at: point({x: 1, y: 2})}), (:_Kg {on: 1})",
        bytes=b"12345678",
    )
    assert contents(read(database)) == {
        (odd, "text"): [("a", "Plot")],
        ("at", "point"): [("a", [0, 0, 1]), ("b", [1, 2, 0])],
        ("flag", "text"): [("a", "true")],
        ("key", "text"): [("a", "a"), ("b", "b")],
        ("long", "text"): [("a", "P1D")],
        ("mixed", "number"): [("a", 3)],
        ("mixed", "text"): [("b", "three")],
        ("on", "date"): [("a", 2001.5), ("b", 1999)],
        ("sizes", "number"): [("a", 1), ("a", 2)],
        ("tags", "text"): [("a", "x"), ("a", "y")],
        ("vector", "vector"): [("a", (np.arange(1, 9) / 2).tolist())],
    }


def test_a_change_renews_only_the_snapshots_that_hold_the_property(kg, database, touched):
    [row] = kg.cypher("CREATE (a {key: 'a', plot: 'x', visits: 1})-[:R]->({key: 'b'}) RETURN id(a) AS id")
    mirror = Mirror(BY_KEY)
    plain, plots, both = (read(database, names, mirror) for names in ((), ["plot"], ["plot", "visits"]))
    kg.cypher("MATCH (a {key: 'a'}) SET a.visits = 2")
    touched.append(row["id"])
    later = read(database, ["plot", "visits"], mirror)
    assert contents(later)["visits", "number"] == [("a", 2)]
    assert later.graph.properties.find("plot") is both.graph.properties.find("plot")
    assert (read(database, (), mirror), read(database, ["plot"], mirror)) == (plain, plots)
    assert not plain.graph.properties


@pytest.mark.parametrize("narrowed", [{"labels": ["A"]}, {"cypher": "MATCH (n) WHERE n.p IS NOT NULL RETURN n"}])
def test_incremental_sync_equals_a_fresh_export(kg, database, touched, narrowed):
    edits = [
        "MERGE (n {key: $key}) SET n:A, n.p = $value",
        "MERGE (n {key: $key}) SET n:A, n.q = $value, n.p = 0",
        "MATCH (n {key: $key}) REMOVE n.p",
        "MATCH (n {key: $key}) REMOVE n:A",
        "MATCH (n {key: $key}) DELETE n",
    ]
    projection, rng = Projection(key="key", resolved=True, **narrowed), random.Random(0)
    mirror, seen = Mirror(projection), set()
    for _ in range(25):
        values = {"key": f"k{rng.randrange(4)}", "value": rng.choice(["x", 2, ["y", "z"], [0.5] * 8])}
        touched += [row["id"] for row in kg.cypher(f"{rng.choice(edits)} RETURN id(n) AS id", **values)]
        live = contents(read(database, ["p", "q"], mirror))
        assert live == contents(read(database, ["p", "q"], Mirror(projection)))
        seen.add(str(live))
    assert len(seen) > 5


def test_what_does_not_fit_is_left_out_unless_it_was_named(kg, database, monkeypatch):
    kg.cypher("UNWIND range(1, 50) AS i CREATE ({key: 'k' + i, wide: [x IN range(1, 1000) | 1.0 * x]})")
    monkeypatch.setattr(reading, "free_memory", lambda: 10**6)
    monkeypatch.setattr("kgplugin.memory.free_memory", lambda device: 10**6)
    snapshot = read(database)
    assert snapshot.graph.properties.names == ["key"]
    assert "were not read: wide" in snapshot.notes[-1]
    with pytest.raises(InputError, match="memory"):
        read(database, ["wide"])
