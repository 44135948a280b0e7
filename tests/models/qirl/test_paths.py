"""Each kernel that walks the graph, against plain enumeration."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgplugin.logic.rules import Rule
from kgplugin.models.qirl.counts import count
from kgplugin.models.qirl.episodes import MOST_ATTEMPTS, Episodes
from kgplugin.models.qirl.firing import WIDTH, Scratch, fire
from kgplugin.models.qirl.index import span
from kgplugin.models.qirl.keys import Bodies, RuleKeys
from kgplugin.models.qirl.proof import SearchBuffers, holds
from kgplugin.models.qirl.search import all_paths, teacher_paths
from tests.models.qirl.support import ENTITIES, TYPES, bodies, directed, index_from, paths, relations, triples


def fired(index, listed, source, relation=0, hidden=-1):
    """For each body, the mass at each target."""
    rows = np.array([[relation, *body] + [-1] * (5 - len(body)) for body in listed])
    table = Bodies.of(rows)
    scratch = Scratch.of(len(index.row_starts) - 1, table)
    fire(index, table, source, relation, hidden, scratch)
    _, targets, _, bounds, slots, masses = scratch.firings
    spans = map(slice, bounds, bounds[1:])
    return [dict(zip(targets[slots[own]].tolist(), masses[own].tolist(), strict=True)) for own in spans]


def every_edge(index):
    return np.arange(len(index.targets)), np.repeat(np.arange(2 * TYPES), np.diff(index.relation_starts))


def assert_explains_its_edge(facts, index, found):
    for edge, row, nodes in zip(found.edges, found.rules, found.nodes, strict=True):
        rule, path = Rule.of(row), tuple(nodes[nodes >= 0].tolist())
        assert path in paths(facts, rule.body, index.sources[edge])
        assert path[-1] == index.targets[edge]
        assert rule.body != (rule.head,)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 1), st.integers(0, 99)), min_size=1, max_size=200))
def test_the_index_finds_every_edge(facts):
    index = index_from(facts, entities=100)
    found = {(s, r, t) for s in range(100) for r in range(4) for t in index.targets[slice(*span(index, r, s))].tolist()}
    assert found == directed(facts)


@given(triples, st.sets(bodies, min_size=1, max_size=12))
def test_rules_fire_with_the_mass_of_their_paths(facts, listed):
    listed, source = sorted(listed), facts[0][0]
    for body, masses in zip(listed, fired(index_from(facts), listed, source), strict=True):
        expected = Counter()
        for path, mass in paths(facts, body, source).items():
            expected[path[-1]] += mass
        assert masses == pytest.approx(expected)


@given(triples, bodies)
def test_a_hidden_edge_gives_its_target_what_the_graph_without_it_would(facts, body):
    source, type_, target = facts[0]
    masses = fired(index_from(facts), [body], source, 2 * type_, target)[0]
    without = paths([fact for fact in facts if fact != facts[0]], body, source)
    assert masses.get(target, 0) == pytest.approx(sum(mass for path, mass in without.items() if path[-1] == target))


def test_a_hub_is_sampled_and_keeps_its_mass():
    members = range(2, 50_002)
    facts = [(member, 0, 0) for member in members] + [(member, 1, 1) for member in members]
    alike, onwards = fired(index_from(facts, entities=50_002), [(0, 1), (0, 1, 2)], source=7)
    assert WIDTH - 2 <= len(alike) <= WIDTH + 2
    assert onwards == pytest.approx({1: 1.0}, abs=0.01)


@given(triples, bodies)
def test_the_bidirectional_search_finds_a_path_exactly_where_there_is_one(facts, body):
    index = index_from(facts)
    for source in range(ENTITIES):
        expected = paths(facts, body, source)
        for target in range(ENTITIES):
            buffers = SearchBuffers.of(ENTITIES, len(body))
            held, _ = holds(index, np.array(body, np.int64), source, target, buffers)
            path = tuple(buffers.path.tolist()) if held else None
            assert path in ([p for p in expected if p[-1] == target] or [None])


@given(triples, relations, bodies)
def test_counts_are_exact(facts, head, body):
    pairs = {(source, path[-1]) for source in range(ENTITIES) for path in paths(facts, body, source)}
    stored = {(s, t) for s, r, t in directed(facts) if r == head}
    judged = {(x, y) for x, y in pairs if x in dict(stored)}
    counts = count(index_from(facts), Rule(head, body))
    assert (counts.support, counts.body_pairs) == (len(pairs & stored), len(pairs))
    assert (counts.pca_body_pairs, counts.head_pairs, counts.body_is_sampled) == (len(judged), len(stored), False)
    shown = counts.examples, counts.counter_examples, counts.proposals
    for listed, among in zip(shown, (pairs & stored, judged - stored, pairs - judged), strict=True):
        assert set(listed) <= among
        assert len(set(listed)) == min(len(among), 3)


def test_a_count_that_is_too_large_is_sampled_and_marked():
    people = range(1, 20_001)
    facts = [(person, 0, 0) for person in people] + [(person, 1, person + 1) for person in people[:1000]]
    index, rule = index_from(facts, entities=20_001), Rule(2, (0, 1))
    counts = count(index, rule)
    assert (counts.body_is_sampled, counts.support_is_sampled) == (True, False)
    assert counts.support == 1000
    assert counts.body_pairs == pytest.approx(20_000 * 19_999, rel=0.01)
    assert count(index, rule, effort=100).support_is_sampled


@given(triples, st.integers(1, 4))
def test_the_search_finds_all_short_paths_but_never_the_edge_itself(facts, max_length):
    facts = facts[:12]
    index = index_from(facts)
    found = all_paths(index, *every_edge(index), max_length, seed=0)
    assert_explains_its_edge(facts, index, found)
    listed = {(edge, Rule.of(row).body) for edge, row in zip(found.edges.tolist(), found.rules, strict=True)}
    short = [(), *((a,) for a in range(4)), *((a, b) for a in range(4) for b in range(4) if max_length > 1)]
    for edge, head in zip(*every_edge(index), strict=True):
        for body in set(short) - {(head,)}:
            exists = any(path[-1] == index.targets[edge] for path in paths(facts, body, index.sources[edge]))
            assert ((edge, body) in listed) == exists


@given(triples, st.integers(1, 5))
def test_the_teacher_gives_a_few_real_paths(facts, max_length):
    index = index_from(facts)
    found = teacher_paths(index, *every_edge(index), max_length, seed=0)
    assert_explains_its_edge(facts, index, found)
    assert np.bincount(found.edges).max(initial=0) <= 5


@given(triples, st.integers(1, 5))
def test_an_agent_never_walks_the_edge_that_it_explains(facts, max_length):
    index = index_from(facts)
    episodes = Episodes(index, *every_edge(index), max_length)
    while len(episodes.walking):
        episodes.move(np.tile(np.arange(1, 5, dtype=np.float32), (len(episodes.walking), 1)), seed=0)
    assert_explains_its_edge(facts, index, episodes.paths.select(np.flatnonzero(episodes.succeeded)))


def test_an_invalid_action_leaves_the_agent_in_place_and_is_counted():
    index = index_from([(0, 0, 1)])
    episodes = Episodes(index, np.array([0]), np.array([0]), 3)
    invalid = episodes.move(np.ones((1, 4), np.float32), seed=0)
    assert invalid.tolist() == [[MOST_ATTEMPTS, 0, 0, 0]]
    assert not episodes.succeeded.any()


@given(st.integers(1, 40_000), st.data())
def test_keys_hold_rules_in_order(types, data):
    keys = RuleKeys(2 * types, min(RuleKeys.longest(2 * types), 6))
    steps = st.lists(st.integers(0, 2 * types - 1), min_size=1, max_size=keys.max_length + 1)
    listed = sorted(data.draw(st.lists(steps, min_size=1)))
    rows = np.array([rule + [-1] * (keys.max_length + 1 - len(rule)) for rule in listed])
    packed = keys.pack(rows)
    assert (np.diff(packed) >= 0).all()
    assert np.array_equal(keys.unpack(packed), rows)


def test_a_rule_reads_the_same_from_either_end():
    types = "bornIn", "locatedIn", "is a (citizen) of"
    text = "bornIn(x,z), locatedIn(z,y) => `is a (citizen) of`(x,y)"
    assert Rule(4, (0, 2)).text(types) == Rule(5, (3, 1)).text(types) == text
    assert Rule(0, (0, 1, 0)).text(types) == "bornIn(x,z1), bornIn(z2,z1), bornIn(z2,y) => bornIn(x,y)"
    assert Rule(2, ()).text(types) == "true => locatedIn(x,x)"
