"""The listed paths are stored, are the same from either end, and carry the score."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.missing_facts import family_tree
from benchmarks.reasons import falls
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.relations import directed, inverse
from kgplugin.graph.statistics.implications import Implications
from kgplugin.inference import columns
from kgplugin.inference.blend import equal_weights
from kgplugin.inference.ensemble import Assembly, Ensemble
from kgplugin.inference.pair_scorer import PairScorer
from kgplugin.inference.reasons import find_reasons
from kgplugin.models.complex import ComplEx
from kgplugin.training.api import train
from tests.models.qirl.support import trained
from tests.training.support import entity

BOTH = "qirl", "complex"


@pytest.fixture(scope="module")
def split():
    return split_graph(family_tree(0, founders=40))


@pytest.fixture(scope="module")
def members(split):
    embedding = ComplEx.create(split.train, 1, {"rank": 16})
    trainer = embedding.trainer(split.train, 0)
    for step in range(100):
        trainer.step(step / 100)
    return {"qirl": trained(split.train, steps=20), "complex": embedding}


def scorer_of(members, graph, blended, rules=0.5):
    weights = None
    if len(blended) > 1:
        weights = equal_weights(2, graph.num_relations)
        weights[:, 0] = rules
    pair_scorer = PairScorer.unfitted(Implications.of(graph.adjacency))
    return Assembly([Ensemble(blended, weights)], "qirl", pair_scorer).bind(members, graph)


def links_of(graph):
    return graph.head.astype(np.int64), directed(graph.type).astype(np.int64), graph.tail.astype(np.int64)


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert [path[:2] for path in one.paths] == [path[:2] for path in other.paths]
        assert [path.weight for path in one.paths] == pytest.approx([path.weight for path in other.paths], abs=1e-4)
        assert one.elsewhere == pytest.approx(other.elsewhere, abs=1e-4)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("blended", [BOTH, ("qirl",), ("complex",)])
def test_paths_are_stored_and_the_same_however_the_link_is_asked(members, split, blended, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(columns, "MAX_DENSE", 10)
    scorer, (heads, relations, tails) = scorer_of(members, split.train, blended), links_of(split.valid)
    found = find_reasons(scorer, heads, relations, tails)
    assert_same(found, find_reasons(scorer, tails, inverse(relations), heads))
    assert_same(found[:5], [find_reasons(scorer, heads[[n]], relations[[n]], tails[[n]])[0] for n in range(5)])
    rows, targets, _, features = scorer.propose_described(tails, inverse(relations), 3)
    proposed = scorer, tails[rows], inverse(relations)[rows], targets
    assert_same(find_reasons(*proposed), find_reasons(*proposed, features=features))
    for head, tail, (paths, elsewhere, _) in zip(heads, tails, found, strict=True):
        assert 0 <= elsewhere <= elsewhere + sum(path.weight for path in paths) <= 1 + 1e-6
        for entities, bodies, weight in paths:
            assert (entities[0], entities[-1]) == (head, tail) and weight > 0
            starts, ends = np.array(list(pairwise(entities))).T
            assert all((split.train.adjacency.find(starts, np.array(body), ends) >= 0).all() for body in bodies)
    assert max(len(reasons.paths) for reasons in found) == (3 if "qirl" in blended else 1)


def test_rules_alone_give_a_path_exactly_where_they_guess(members, split):
    graph, scorer = split.train, scorer_of(members, split.train, ("qirl",))
    heads, tails = np.divmod(np.arange(0, 20 * graph.num_entities, 3), graph.num_entities)
    relations = np.full(len(heads), graph.relation("GRANDPARENT_OF"))
    links = [ids[graph.stored.find(heads, relations, tails) < 0] for ids in (heads, relations, tails)]
    guessed = scorer.score(*links) > 0
    assert 0 < guessed.sum() < len(guessed)
    assert all(
        reasons.paths if is_guess else all(len(path.entities) == 2 for path in reasons.paths)
        for reasons, is_guess in zip(find_reasons(scorer, *links), guessed, strict=True)
    )


@pytest.mark.parametrize("blended", [BOTH, ("complex",)])
def test_rules_that_have_no_part_in_the_score_are_not_shown(members, split, blended):
    found = find_reasons(scorer_of(members, split.train, blended, rules=0.0), *links_of(split.valid))
    assert all(len(path.entities) == 2 for reasons in found for path in reasons.paths)
    assert {reasons.elsewhere for reasons in found if not reasons.paths} == {1}


def test_more_comes_from_elsewhere_as_the_rules_weigh_less(members, split):
    scorers = (scorer_of(members, split.train, BOTH, rules) for rules in (1.0, 0.3, 0.05))
    shares = [np.mean([why.elsewhere for why in find_reasons(scorer, *links_of(split.valid))]) for scorer in scorers]
    assert 0 < shares[0] < shares[1] < shares[2] < 1


def test_a_stored_inverse_is_a_reason_for_a_model_without_rules(members, split):
    hidden = np.flatnonzero(split.train.type == split.train.types.index("PARENT_OF"))[:1]
    graph = split.train.select(np.delete(np.arange(split.train.num_statements), hidden))
    link = links_of(split.train.select(hidden))
    scorer = scorer_of(members, graph, ("complex",))
    [([path], elsewhere, _)] = find_reasons(scorer, *link)
    assert path.bodies == [(graph.relation("CHILD_OF", backwards=True),)]
    assert 0 < path.weight == pytest.approx(1 - elsewhere)


def test_a_path_that_twin_types_state_again_is_listed_once(members, split):
    graph = split.train
    hidden = split.valid.select(np.flatnonzero(split.valid.type == graph.types.index("GRANDPARENT_OF")))
    found = find_reasons(scorer_of(members, graph, ("qirl",)), *links_of(hidden))
    down = {graph.relation("PARENT_OF"), graph.relation("CHILD_OF", backwards=True)}
    descents = [[path for path in paths if set(path.bodies[0]) <= down] for paths, *_ in found]
    assert max(map(len, descents)) == 1
    assert max(len(path.bodies) for own in descents for path in own) > 1


def test_paths_of_one_rule_weigh_as_its_random_walk_does():
    facts = [(f"p{n}", "IN", f"club{n // 2}") for n in range(60)] + [(f"p{n}", "KNOWS", f"p{n ^ 1}") for n in range(60)]
    facts += [(person, "IN", club) for person in "ab" for club in ("small", "large")]
    graph = graph_of_triples(facts + [(f"q{n}", "IN", "large") for n in range(4)])
    scorer = scorer_of({"qirl": trained(graph, steps=12, maxLength=2)}, graph, ("qirl",))
    [found] = find_reasons(scorer, *np.array([[entity(graph, "a")], [graph.relation("KNOWS")], [entity(graph, "b")]]))
    small, large = found.paths
    assert (small.entities[1], large.entities[1]) == (entity(graph, "small"), entity(graph, "large"))
    assert small.weight == pytest.approx(3 * large.weight)


def test_removing_the_listed_edges_lowers_the_score_more_than_removing_others(split):
    graph = split.train_and_valid
    table, _ = falls(train(graph, method="rules", steps=20), graph, split.test, 80)
    _, listed, *others = table.T
    for other in others:
        gain = listed - other
        assert gain.mean() > 2 * gain.std(ddof=1) / np.sqrt(len(gain))


def test_no_links_have_no_reasons(members, split):
    assert find_reasons(scorer_of(members, split.train, BOTH), *np.empty((3, 0), np.int64)) == []
