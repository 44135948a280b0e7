"""Scores against enumerating every possible graph."""

import itertools
import math
import random
from collections import Counter

import pytest

from kgplugin.matching import lineage
from tests.matching.support import plain, standing_in

STORED = """CREATE (a:N {name: 'a'})-[:R]->(:N {name: 'b'})-[:S]->(:N {name: 'c'})<-[:R]-(:N {name: 'd'})"""
CHANCES = {
    ("a", "R", "d"): 0.6,
    ("d", "S", "c"): 0.3,
    ("d", "S", "b"): 0.8,
    ("a", "S", "c"): 0.25,
    ("b", "S", "d"): 0.45,
}
QUERIES = """
MATCH (u {name: 'a'})-[:R]->()-[:S]->(m) WHERE NOT (u)-[:S]->(m) RETURN DISTINCT m.name
MATCH (x)-[:R]->(y) MATCH (x)-[:R]->(z)-[:S]->() RETURN DISTINCT x.name, y.name
MATCH (x:N) OPTIONAL MATCH (x)-[:S]->(y) RETURN x.name, y.name
MATCH (x)-[:S]->(y) WHERE NOT EXISTS { (x)-[:S]->(z) WHERE z.name < 'c' } OR (y)-[:S]->(x) RETURN x.name, y.name
MATCH ({name: 'a'})-[*2..3]->(x) RETURN x.name AS name UNION MATCH (x)-[:S]->({name: 'c'}) RETURN x.name AS name
""".strip().splitlines()
COUNT = "MATCH (x)-[:R]->()-[:S]->() RETURN {} AS n"


def worlds(links):
    """Each choice of the links, with its probability."""
    for present in itertools.product((False, True), repeat=len(links)):
        chances = (p if there else 1 - p for p, there in zip(links.values(), present, strict=True))
        yield list(itertools.compress(links, present)), math.prod(chances)


def test_scores_are_those_of_enumeration(kg_bolt):
    kg = kg_bolt
    kg.cypher(STORED)
    ids = {row["name"]: row["id"] for row in kg.cypher("MATCH (n) RETURN n.name AS name, id(n) AS id")}
    expected, mean_count = {query: Counter() for query in QUERIES}, 0
    with kg.database.driver.session() as session:
        for links, chance in worlds(CHANCES):
            with session.begin_transaction() as world:
                for a, type_, b in links:
                    world.run(f"MATCH (a {{name: $a}}), (b {{name: $b}}) CREATE (a)-[:{type_}]->(b)", a=a, b=b)
                for query in QUERIES:
                    expected[query].update({plain(row): chance for row in world.run(query).data()})
                mean_count += chance * world.run(COUNT.format("count(*)")).single()["n"]
                world.rollback()

    with standing_in(kg, {(ids[a], type_, ids[b]): p for (a, type_, b), p in CHANCES.items()}):
        for query in QUERIES:
            rows = kg.match(query, top_k=100)
            assert {plain(row["row"]): row["score"] for row in rows} == pytest.approx(dict(expected[query])), query
            assert {plain(row["row"]) for row in rows if row["known"]} == set(map(plain, kg.cypher(query))), query
            assert rows == sorted(rows, key=lambda row: (not row["known"], -row["score"]))
            assert not any(row["notice"] for row in rows)
        assert kg.match(COUNT.format("sum(kgScore)"))[0]["row"]["n"] == pytest.approx(mean_count)

        twice = "MATCH (x)-[:R]->(y) MATCH (x)-[:R]->(y)-[:S]->(z) WHERE kgScore < 0.4 RETURN z.name AS z, kgScore"
        assert [row["row"] for row in kg.match(twice)] == [{"z": "c", "kgScore": pytest.approx(0.6 * 0.3)}]

        # Of the guessed matches, 0.8 and 0.6 are likely enough to count.
        counting = "MATCH ()-[r]->() RETURN count(r) AS n"
        [row] = kg.match(counting)
        assert (row["row"], row["known"], row["score"]) == ({"n": 5}, False, pytest.approx(0.8 * 0.6))
        assert [(link["source"]["name"], link["type"], link["score"]) for link in row["guessed"]] == [
            ("d", "S", 0.8),
            ("a", "R", 0.6),
        ]
        assert kg.match(counting, min_score=0.4)[0]["row"] == {"n": 6}
        [row] = kg.match("MATCH (x) WHERE NOT (x)-[:S]->() RETURN count(x) AS n")
        assert (row["row"], row["known"]) == ({"n": 2}, False)

        # topK chooses before the query sorts.
        rows = kg.match("MATCH (x)-[:S]->(y) RETURN x.name + y.name AS xy ORDER BY xy DESC", top_k=2)
        assert [(row["row"]["xy"], row["score"]) for row in rows] == [("db", 0.8), ("bd", 0.45), ("bc", 1)]


def random_lineage(draw, depth):
    def factor():
        if not depth or draw.random() < 0.4:
            return {"link": draw.randrange(7)}
        return {draw.choice(["any", "none"]): [random_lineage(draw, depth - 1) for _ in range(draw.randrange(4))]}

    return [factor() for _ in range(draw.randrange(3) + 1)]


def holds(factors, links):
    return all(
        factor["link"] in links
        if "link" in factor
        else any(holds(way, links) for way in factor.get("any", factor.get("none"))) == ("any" in factor)
        for factor in factors
    )


@pytest.mark.parametrize(("expansions", "error"), [(200, 1e-12), (0, 0.015)], ids=["exact", "sampled"])
def test_the_probability_of_a_lineage(monkeypatch, expansions, error):
    monkeypatch.setattr(lineage, "_MOST_EXPANSIONS", expansions)
    draw = random.Random(0)
    chances = [draw.random() for _ in range(7)]
    for _ in range(100):
        factors = random_lineage(draw, 3)
        formula = lineage.formula_of(factors)
        expected = sum(chance for links, chance in worlds(dict(enumerate(chances))) if holds(factors, links))
        assert lineage.probability(formula, chances) == pytest.approx(expected, abs=error)
        assert lineage.holds_without_guesses(formula) == holds(factors, [])
