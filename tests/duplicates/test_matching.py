"""Duplicates in graphs that are held in memory."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logit

from benchmarks.duplicates import graph_of, people
from kgplugin.duplicates.blocking import NEAREST, candidate_pairs
from kgplugin.duplicates.comparison import Level, compare
from kgplugin.duplicates.fields import Role, property_field
from kgplugin.duplicates.matching import one_to_one
from kgplugin.duplicates.nodes import Search, find_duplicates
from kgplugin.duplicates.types import find_synonyms
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.progress import Progress


def names(texts):
    return property_field(Column("name", Kind.TEXT, np.arange(len(texts)), pa.array(texts)), Role.NAME, len(texts))


def pairs(graph, **search):
    return {(pair.source, pair.target): pair.confidence for pair in find_duplicates(graph, Search(**search))}


@pytest.mark.parametrize(
    ("first", "second", "level"),
    [
        ("Pocket PC", "pocketpc", Level.EQUAL),
        ("Zoë O'Neil", "zoe o neil", Level.EQUAL),
        ("Lovelace, Ada", "Ada Lovelace", Level.CLOSE),
        ("Jeanette Rankin", "Jeannette Rankin", Level.CLOSE),
        ("G. Hopper", "Grace Hopper", Level.CONTAINED),
        ("Acme Corp", "Acme Corporation Ltd", Level.CONTAINED),
        ("Order 10248", "Order 10249", Level.OVERLAPPING),
        ("The Young Guns", "The Young Guns II", Level.SIMILAR),
        ("Iran", "Iraq", Level.DIFFERENT),
        ("---", "---", Level.MISSING),
    ],
)
def test_levels_of_agreement(first, second, level):
    assert compare(names([first, second, "other"]), np.array([0]), np.array([1])).level.tolist() == [level]


def test_a_common_word_does_not_make_the_pairs_quadratic():
    first, _ = candidate_pairs([names([f"the company {n}" for n in range(2000)])], np.full(2000, -1), Progress())
    assert 0 < len(first) <= 2000 * (NEAREST + 2)


def test_copies_are_found_and_their_number_is_known():
    nodes, true = people(1000)
    found = pairs(graph_of(nodes), min_confidence=0.05)
    listed = {pair for pair, confidence in found.items() if confidence >= 0.5}
    assert 2 * len(listed & true) / (len(listed) + len(true)) > 0.93
    assert sum(found.values()) == pytest.approx(len(true), rel=0.1)


def test_households_and_a_customers_orders_are_no_duplicates():
    nodes = people(600, copied=0)[0].drop_duplicates("name")
    assert pairs(graph_of(nodes)) == {}
    random = np.random.default_rng(0)
    orders = nodes.iloc[random.integers(60, size=500)].assign(
        day=random.integers(300, size=500), sum=random.random(500)
    )
    assert len(pairs(graph_of(orders))) <= 2


def test_nodes_that_were_created_three_times():
    nodes = people(100, copied=0)[0]
    found = pairs(graph_of(pd.concat([nodes] * 3).assign(uuid=[f"u{n}" for n in range(300)], createdAt=range(300))))
    assert found.keys() == {(n + a, n + b) for n in range(100) for a, b in [(0, 100), (0, 200), (100, 200)]}


def test_across_allows_one_duplicate_from_each_other_source():
    nodes = people(60, copied=0)[0]
    table = pd.concat([nodes.assign(system=name) for name in "abc"] + [nodes[:1].assign(system="b")])
    systems = table.system.tolist()
    found = pairs(graph_of(table), across="system", min_confidence=0)
    assert max(Counter((end, systems[other]) for a, b in found for end, other in [(a, b), (b, a)]).values()) == 1
    assert all(systems[a] != systems[b] for a, b in found)
    assert found[1, 61] > 0.9 and found[1, 121] > 0.9
    assert found.get((0, 60), found.get((0, 180))) == pytest.approx(0.5, abs=0.05)
    assert (0, 180) not in pairs(graph_of(table), across="system", min_confidence=0, verdicts={(0, 60): True})


def test_belief_propagation_is_exact_on_a_chain():
    odds, left, right = np.array([3.0, 1.0, 8.0]), np.array([0, 0, 1]), np.array([2, 3, 3])
    worlds = np.array([x for x in product([0, 1], repeat=3) if not (x[1] and (x[0] or x[2]))])
    weights = (odds**worlds).prod(1)
    assert one_to_one(np.log(odds), left, right) == pytest.approx(weights @ worlds / weights.sum(), abs=1e-3)


def test_neighbours_decide_between_namesakes():
    others = people(40, copied=0)[0].name.tolist()
    nodes = pd.DataFrame({"name": ["Carter", "Jimmy Carter", "Howard Carter", *others]})
    found = find_duplicates(graph_of(nodes, [0, 0, 1, 1, 2, 2], [3, 4, 3, 4, 5, 6]), Search(min_confidence=0.01))
    assert found[0][:2] == (0, 1) and found[0].confidence > 0.5 > found[1].confidence
    assert "neighbours: 2 shared" in found[0].evidence


def test_nodes_with_no_label_in_common_are_compared_only_on_request():
    nodes = people(30, copied=0)[0]
    graph = replace(graph_of(pd.concat([nodes, nodes])), labels={"A": np.arange(30), "B": np.arange(30, 60)})
    assert pairs(graph) == {}
    assert len(pairs(graph, labels=["A", "B"])) == 30


def test_verdicts_move_the_pairs_that_are_like_them():
    words = people(80, copied=0)[0].name.str.replace(" ", "").tolist()
    graph = graph_of(pd.DataFrame({"name": [*words, *(f"{word} university" for word in words[:40]), *words[40:]]}))
    short, equal = (39, 119), (79, 159)
    before = pairs(graph, min_confidence=0.01)
    verdicts = {(n, n + 80): False for n in range(15)} | {(n, n + 80): True for n in range(40, 55)}
    after = pairs(graph, min_confidence=0.01, verdicts=verdicts)
    assert logit(after[short]) < logit(before[short]) - 0.5 and after[equal] > before[equal]
    assert not after.keys() & verdicts.keys()


def test_types_that_mean_the_same():
    random, types = np.random.default_rng(0), ("EMPLOYS", "WORKS_AT", "worksFor", "KNOWS", "LIKES")
    jobs, others = random.integers(500, size=(2, 100)), random.integers(500, size=(2, 200))
    head, tail = np.c_[jobs[::-1, :90], jobs, jobs[:, 30:], others]
    graph = Graph(pa.nulls(500), types, head, np.repeat(range(5), [90, 100, 70, 100, 100]), tail)
    found = {(pair.source, pair.target): pair.inverse for pair in find_synonyms(graph, 0.5, None, Progress())}
    assert found["EMPLOYS", "WORKS_AT"] and not found["WORKS_AT", "worksFor"]
    assert not {"KNOWS", "LIKES"} & {name for pair in found for name in pair}


@pytest.mark.parametrize("texts", [[], ["a"], ["a", "b"], ["?", "!"], [None, None]])
def test_graphs_with_nothing_to_find(texts):
    assert pairs(graph_of(pd.DataFrame({"name": pd.Series(texts, dtype="str")}))) == {}
