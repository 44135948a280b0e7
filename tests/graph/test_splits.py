from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.graph.files import read_graph
from kgplugin.graph.holdout import other_folds, split_graph
from kgplugin.graph.merging import concatenate, graph_of_triples, supplied_split
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.statistics.twins import find_twins
from tests.training.support import towns, triples_of


def twinned_graph(seed):
    pairs = np.random.default_rng(seed).integers(0, 60, (4, 150, 2)).astype(str).tolist()
    facts = [fact for a, b in pairs[0] for fact in ((a, "parentOf", b), (b, "childOf", a))]
    facts += [fact for a, b in pairs[1] for fact in ((a, "marriedTo", b), (b, "marriedTo", a))]
    facts += [fact for a, b in pairs[2] for fact in ((a, "likes", b), (a, "enjoys", b))]
    return graph_of_triples([*facts, *[(a, "knows", b) for a, b in pairs[3]] * 2, ("0", "owns", "a leaf")])


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_no_test_fact_is_given_away(seed):
    graph = twinned_graph(seed)
    split = split_graph(graph, seed)
    assert sorted([*split.train_ids, *split.valid_ids, *split.test_ids]) == list(range(graph.num_statements))
    train, valid, test = (set(triples_of(part)) for part in (split.train, split.valid, split.test))
    assert min(len(valid), len(test)) > 50
    assert len(train | valid | test) == len(train) + len(valid) + len(test)
    inverse = {"parentOf": "childOf", "childOf": "parentOf", "marriedTo": "marriedTo"}
    same = {"likes": "enjoys", "enjoys": "likes"}
    twins = {(b, inverse.get(r), a) for a, r, b in test} | {(a, same.get(r), b) for a, r, b in test}
    assert not twins & (train | valid)
    assert split.train.adjacency.degree.all()
    assert set(split.train.type) == set(graph.type)


def test_twins_are_named_and_five_families_are_too_few_to_hold_out(cases):
    graph = read_graph(cases / "18_leakage.tsv")
    described = {twin.describe(graph.types) for twin in find_twins(graph)}
    assert described == {"childOf and parentOf are inverse", "marriedTo is symmetric"}
    assert len(split_graph(graph).train_ids) == graph.num_statements


def test_the_seed_decides_the_validation_part_and_the_facts_alone_the_test_part():
    first, again, other = (split_graph(towns(), seed) for seed in (1, 1, 2))
    assert first.valid_ids.tolist() == again.valid_ids.tolist() != other.valid_ids.tolist()
    reordered = split_graph(graph_of_triples(triples_of(towns())[::-1]), 2)
    assert set(triples_of(first.test)) == set(triples_of(reordered.test)) != set()


def test_validation_holds_out_whole_rows_and_only_the_target_types():
    facts = [(f"u{n}", type_, f"i{(n + 7 * k) % 90}") for n in range(300) for k in range(4) for type_ in "AB"[n % 2]]
    split = split_graph(graph_of_triples(facts + [(f"u{n}", "IN", f"t{n % 5}") for n in range(300)]), 0, ["A"])
    assert {type_ for part in (split.valid, split.test) for _, type_, _ in triples_of(part)} == {"A"}
    emptied = {head for head, _, _ in triples_of(split.valid)} - {h for h, r, _ in triples_of(split.train) if r == "A"}
    assert emptied


def test_evidence_against_is_never_held_out():
    graph = towns()
    split = split_graph(replace(graph, confidence=(np.arange(graph.num_statements) % 9 > 0).astype(np.float32)))
    assert len(split.valid_ids)
    assert split.valid.positive.all()
    assert split.test.positive.all()


def test_a_supplied_split_is_unchanged():
    parts = [("a", "R", "b"), ("b", "R", "a")], [("b", "R", "a")], [("c", "S", "a")]
    split = supplied_split(*map(graph_of_triples, parts))
    assert tuple(map(triples_of, (split.train, split.valid, split.test))) == parts


def test_concatenation_renumbers_qualifiers():
    first = replace(
        graph_of_triples([("a", "R", "b")]), qualifiers=Qualifiers(*np.array([[0], [0], [2]]), ("in",), ("1990",))
    )
    entries = np.array([[0, 0], [0, 1], [1, 2]])
    second = replace(graph_of_triples([("c", "R", "a")]), qualifiers=Qualifiers(*entries, ("by", "in"), ("2000",)))
    both = concatenate([first, second])
    values, entries = [*both.keys.to_pylist(), *both.qualifiers.literals], both.qualifiers
    found = [
        (s, entries.names[n], values[v]) for s, n, v in zip(entries.statement, entries.name, entries.value, strict=True)
    ]
    assert found == [(0, "in", "1990"), (1, "by", "a"), (1, "in", "2000")]


def test_folds_seldom_hold_out_a_triple_twice():
    split = split_graph(twinned_graph(0))
    folds = [split, *other_folds(split, 0)]
    held_out = [set(triples_of(fold.valid)) for fold in folds]
    assert len(folds) >= 7
    assert len(set().union(*held_out)) > 0.7 * sum(map(len, held_out))
    for fold, valid in zip(folds, held_out, strict=True):
        assert sorted([*fold.train_ids, *fold.valid_ids, *fold.test_ids]) == list(range(split.graph.num_statements))
        assert not valid & set(triples_of(fold.train))
        assert fold.train.adjacency.degree.all()
