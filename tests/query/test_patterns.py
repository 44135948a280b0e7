"""What the parser and planner refuse. What they accept is checked against Neo4j in tests/operations."""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.errors import InputError
from kgplugin.graph.sets import EntitySet
from kgplugin.logic.program import Batch, Hop
from kgplugin.query.cypher.parser import parse
from kgplugin.query.planner import plan_pattern
from tests.query.support import graph_of

GRAPH = graph_of([(0, 0, 1), (1, 1, 2)], 20, 12)


class AnyResolver:
    def nodes(self, variable, conditions):
        return EntitySet(np.array([0]))

    def hop(self, link, relation):
        return Hop(relation)


def plan(text):
    return plan_pattern(parse(text), GRAPH, AnyResolver(), Batch())


# The caret marks where the error must point.
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("MATCH (a)-[:T0]->(b)-[:T0]->(c)^-[:T0]->(a) RETURN a", "cycle"),
        ("MATCH (a)^-[:T0]->(a) RETURN a", "cycle"),
        ("MATCH (a)-[:T0]->(b) WHERE NOT ^(a)-[:T1]->(b) RETURN b", "cycle"),
        ("MATCH (a)-[:T0]->(b) WHERE ^a.x = 1 OR b.x = 1 RETURN b", "cycle"),
        ("MATCH (a)-[:T0]->(b)\nRETURN a, ^b", "one variable"),
        ("MATCH (a)-[:T0]->(b) RETURN ^b.name", "YIELD node"),
        ("MATCH (a)-[:T0]->(b) RETURN ^count(b)", "kg.count"),
        ("MATCH (a)-[:T0]->(b) RETURN ^*", "node variable"),
        ("MATCH (a)-[r:T0]->(b) RETURN ^r", "node variable"),
        ("MATCH (a)-[:T0]->(drug) RETURN ^drugs", "Did you mean 'drug'"),
        ("MATCH (a)-[:T0]->(b) WHERE ^a.age > b.age RETURN b", "comparison between"),
        ("MATCH (a)-[:T0]->(b) WHERE ^a <> b RETURN b", "comparison between"),
        ("MATCH (a)-[:T0]->(b) WHERE ^{k: a}.k = b RETURN b", "comparison between"),
        ("MATCH (a)-[:T0]->(b {^x: a.x}) RETURN b", "comparison between"),
        ("MATCH (a)-[:T0 {x: ^a.x}]->(b) RETURN b", "kg.match"),
        ("MATCH (a)-[r:T0]->(b) WHERE ^r.since > 1 RETURN b", "use a map"),
        ("MATCH (a)-[:T0]->(b) ^SET b.x = 1 RETURN b", "only reads"),
        ("MATCH (a) ^detach delete a", "only reads"),
        ("^CREATE (a) RETURN a", "only reads"),
        ("MATCH (a) WHERE EXISTS { MATCH (a)-->(b) ^DELETE b } RETURN a", "only reads"),
        ("MATCH (a) ^OPTIONAL MATCH (a)-[:T0]->(b) RETURN b", "OPTIONAL MATCH"),
        ("MATCH (a)-[:T0]->(b) RETURN b ^ORDER BY b.name", "best first"),
        ("MATCH (a)-[:T0]->(b) RETURN b ^SKIP 1", "after the call"),
        ("MATCH (a) WITH ^a.x AS x MATCH (b) RETURN b", "own names"),
        ("MATCH (a) RETURN a^; MATCH (b) RETURN b", "one statement"),
        ("MATCH (a) RETURN a UNION MATCH (a) RETURN a ^LIMIT 1", "UNION"),
        ("MATCH (a) RETURN a LIMIT ^-1", "whole number"),
        ("MATCH (a)-[:T0*^]->(b) RETURN b", "unbounded"),
        ("MATCH (a)-[:T0*^2..]->(b) RETURN b", "unbounded"),
        ("MATCH (a)-[:T0]->^+(b) RETURN b", "unbounded"),
        ("MATCH (a)-[:T0*^1..99]->(b) RETURN b", "limit"),
        ("MATCH (a)-[:T0*^3..1]->(b) RETURN b", "empty"),
        ("MATCH (a)-[:^!T0]->(b) RETURN b", "relationship type"),
        ("MATCH (a)-[:^t11]->(b) RETURN b", "Did you mean 'T11'"),
        ("MATCH (a)^-[*8]-(b)-[*8]-(c) RETURN a", "256 hops"),
        ("MATCH p = ^shortestPath((a)-[:T0]->(b)) RETURN b", "Path functions"),
        ("MATCH (a) WHERE ^COUNT { (a)-->() } > 1 RETURN a", "inside an expression"),
        ("MATCH (a) WHERE size([^(a)-->(b) | b]) > 1 RETURN a", "inside an expression"),
        ("MATCH (a) WHERE EXISTS { MATCH (a)-->(b) RETURN ^count(b) } RETURN a", "Remove the RETURN"),
        ("MATCH (a)^-[:T0]->(b), (c) RETURN c", "not connected"),
        ("MATCH (a), (b) WHERE NOT ^(a)-[:T0]->(b) RETURN b", "NOT between"),
        ("MATCH (a)-[:T0]->(b)^", "Expected RETURN"),
        ("MATCH (a)-[:T0]->^ RETURN a", "Expected a node"),
        ("MATCH (a) WHERE a.x = 1 ^AND RETURN a", "missing"),
        ("MATCH (a {name: ^'Ada}) RETURN a", "never closed"),
        ("MATCH (a) ^/* RETURN a", "never closed"),
        ("MATCH (a RETURN a^", "still open"),
        ("MATCH (a^] RETURN a", "closes nothing"),
        ("^(a)-[:T0]->(b)", "Expected MATCH"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_its_position(marked, words):
    lines = marked.partition("^")[0].split("\n")
    with pytest.raises(InputError, match=re.escape(words)) as refusal:
        plan(marked.replace("^", ""))
    assert f"line {len(lines)}, column {len(lines[-1]) + 1} " in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" // nothing", "empty"),
        (f"MATCH (a {{x: '{'x' * 10**6}'}}) RETURN a", "characters"),
        (f"MATCH (a) WHERE {'(' * 5000}true{')' * 5000} RETURN a", "nested"),
        (f"MATCH (a) WHERE {'NOT ' * 3000}true RETURN a", "limit of 200"),
        (f"MATCH (a){'-->()' * 1000} RETURN a", "limit of 32"),
        (f"MATCH (a) WHERE {'(a)-->() XOR ' * 20}true RETURN a", "XOR"),
    ],
    ids=lambda value: value[:12],
)
def test_patterns_past_a_limit_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        plan(text)


def test_a_repeated_branch_is_planned_once():
    planned = plan("MATCH (a {k: 1})-[:T0]->()-[:T1]->(b) RETURN b UNION MATCH (a {k: 1})-[:T0]->(b) RETURN b")
    assert [step for step, _ in planned.batch.subqueries if isinstance(step, Hop)] == [Hop(0), Hop(2)]


SEED = """MATCH p = ( a : L { k : $k } ) - [ r : T0 | T1 * 1 .. 2 { q : 1 } ] -> ( b WHERE b . x > 1 )
, ( b ) <- - ( c ) WHERE
NOT EXISTS { MATCH ( c ) - - ( ) RETURN 1 } AND ( c : L XOR ( c ) - -> ( ) ) WITH c RETURN DISTINCT c AS d LIMIT 3"""
PIECES = SEED.split()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(PIECES)), st.integers(0, 3), st.sampled_from(["", *PIECES])), max_size=2))
def test_a_damaged_pattern_is_planned_or_refused_and_never_crashes(edits):
    pieces = PIECES.copy()
    for start, length, replacement in edits:
        pieces[start : start + length] = [replacement]
    with contextlib.suppress(InputError) if edits else contextlib.nullcontext():
        assert plan(" ".join(pieces)).root >= 0
