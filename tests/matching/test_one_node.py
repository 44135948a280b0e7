"""kg.query, kg.count and kg.explain on patterns that sets of nodes cannot answer."""

import pytest

from kgplugin.errors import InputError
from tests.support import train

CO_ACTORS = "MATCH (a:Person {name: 'ann'})-[:ACTED_IN]->(m)<-[:ACTED_IN]-(b) RETURN b"
TRIANGLE = (
    "MATCH (a {name: 'ann'})-[:ACTED_IN]->(m)<-[:ACTED_IN]-(b)<-[:KNOWS]-(a) "
    "WHERE b.born > a.born AND NOT (b)-[:KNOWS]->(a) RETURN b"
)


def names(rows, known):
    return [row["node"]["name"] for row in rows if row["known"] == known]


def test_cycles_comparisons_and_relationships_used_once(kg):
    kg.cypher(
        "CREATE (a:Person {name: 'ann', born: 1}), (b:Person {name: 'bob', born: 2}), (c:Person {name: 'cy', born: 3}),"
        "(d:Person {name: 'di', born: 0}), (x:Film {name: 'x'}), (y:Film {name: 'y'}), (a)-[:KNOWS]->(b), "
        "(a)-[:KNOWS]->(d), (d)-[:KNOWS]->(c), (a)-[:ACTED_IN {confidence: 0.5}]->(x), (b)-[:ACTED_IN]->(x), "
        "(d)-[:ACTED_IN]->(x), (c)-[:ACTED_IN]->(y)"
    )
    train(kg, minutes=0.01)
    rows = kg.query(CO_ACTORS)
    assert (names(rows, True), names(rows, False)) == (["bob", "di"], ["cy"])
    assert 0 <= rows[-1]["low"] < rows[-1]["score"] < rows[-1]["high"] <= 1 and rows[-1]["basis"]
    for config in {"top_k": 0}, {"weigh_by_confidence": True}, {"logic": "goedel"}:
        assert sorted(names(kg.query(CO_ACTORS, **config), True)) == ["bob", "di"]
    assert "ann" in names(kg.query(CO_ACTORS.replace("(m)", "(m) MATCH (m)")), True)
    [counted] = kg.count(CO_ACTORS)
    assert (counted["known"], counted["estimated"]) == (2, pytest.approx(sum(row["score"] for row in rows)))
    assert 2 <= counted["low"] <= counted["estimated"] <= counted["high"] <= 3

    rows = kg.query(TRIANGLE)
    assert (names(rows, True), names(rows, False)) == (["bob"], ["cy"])
    assert [row["score"] for row in rows] == pytest.approx(
        [row["score"] for row in kg.match(TRIANGLE.replace("RETURN", "RETURN DISTINCT"))]
    )
    [back] = kg.score([["bob", "KNOWS", "ann"]])
    assert rows[0]["score"] == pytest.approx(1 - back["score"], abs=1e-5)

    answer, *steps = kg.explain(TRIANGLE, "cy")
    assert answer["score"] == rows[1]["score"]
    hops = [step for step in steps if step["kind"] == "hop"]
    assert [(hop["depth"], hop["variable"], hop["type"]) for hop in hops] == [
        (1, "m", "ACTED_IN"),
        (2, "a", "ACTED_IN"),
        (3, "b", "KNOWS"),
    ]
    assert (hops[2]["source"]["name"], hops[2]["target"]["name"], hops[2]["known"]) == ("ann", "cy", False)
    assert [hop["relationship"] is not None for hop in hops].count(True) == 1
    [absent] = (step for step in steps if step["kind"] == "absent")
    assert absent["score"] == pytest.approx(1 - kg.score([["cy", "KNOWS", "ann"]])[0]["score"], abs=1e-5)
    assert [step["node"]["name"] for step in steps if (step["kind"], step["variable"]) == ("candidate", "a")] == ["ann"]

    for pattern, config, words in (
        (TRIANGLE.replace("<-[:KNOWS]", "<-[:KNOW]"), {}, "Did you mean 'KNOWS'"),
        (TRIANGLE.replace("'ann'", "'an'"), {}, "matches no node"),
        (TRIANGLE, {"logic": "goedel"}, "need a pattern that is a tree"),
    ):
        with pytest.raises(InputError, match=words):
            kg.query(pattern, **config)
