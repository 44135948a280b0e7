"""One link has one probability, by whatever route it is reached."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.relations import inverse
from kgplugin.graph.sets import EntitySet
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.inference import columns
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.withheld import Withheld
from kgplugin.logic.program import NOT, Anchor, Hop
from kgplugin.training import api
from tests.query.support import answers_to
from tests.training.support import entity, random_table, table_scorer, town_facts, towns

THINNED = graph_of_triples([fact for n, fact in enumerate(town_facts(people=72, towns=12, countries=4)) if n % 7])
GROWN = concatenate([THINNED, graph_of_triples([("new", "BORN_IN", "t3")])])


@cache
def trained(method):
    return api.train(THINNED, method=method, steps=20, **{"members": ["rules", "complex"]} if method == "auto" else {})


@pytest.mark.parametrize(
    ("method", "large"),
    [*((name, False) for name in ("auto", "rules", "qirl", "complex", "stare", "quest", "gnn-qe")), ("auto", True)],
)
@settings(max_examples=4, deadline=None)
@given(st.sampled_from(["p0", "p2", "p9", "t0", "t7", "c1", "new"]), st.integers(0, 5))
def test_every_route_gives_a_link_the_same_probability(method, large, key, relation):
    model, source = trained(method), entity(GROWN, key)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "MAX_DENSE", 0 if large else columns.MAX_DENSE)
        patch.setattr(columns, "_COMMONEST", 5)
        scorer, everyone = model.bind(GROWN), np.arange(GROWN.num_entities)
        rows, targets, in_bulk = scorer.propose(everyone, np.full(len(everyone), relation), 3)
        assert len(rows)
        for link in [*np.flatnonzero(rows == source), 0, len(rows) - 1]:
            start, end, expected = rows[link], targets[link], pytest.approx(in_bulk[link], abs=1e-4)
            for here, step, there in (start, relation, end), (end, inverse(relation), start):
                assert scorer.score(*np.array([[here], [step], [there]]))[0] == expected
                program = Anchor(int(here)), Hop(step)
                for suffix, turn in ((), float), ((NOT,), lambda score: 1 - score):
                    answers, root = answers_to(scorer, GROWN, program + suffix)
                    assert turn(answers.of(root, np.array([there]))[0].score) == expected


def test_an_interval_holds_its_probability_and_a_tiny_graph_is_sure_of_nothing():
    graph = graph_of_triples(town_facts(people=4, towns=2, countries=2)[:-1])
    scorer, sources = api.train(graph, steps=20, members=["rules", "complex"]).bind(graph), np.arange(8)
    rows, _, scores = scorer.propose(sources, np.full(8, graph.relation("CITIZEN_OF")), 3)
    low, high, bases = scorer.uncertainty(scores, np.full(len(rows), graph.relation("CITIZEN_OF")))
    assert ((low >= 0) & (low < scores) & (scores < high) & (high <= 1)).all()
    assert scores.max() <= 0.5
    assert set(bases) == {"assumed"}


def test_proposals_leave_out_stored_withheld_and_looping_links():
    graph = towns(people=24)
    sources = np.arange(graph.num_entities)
    relations = np.full(len(sources), graph.relation("BORN_IN"))
    rows, targets, confidence = table_scorer(graph, random_table(graph)).propose(
        sources, relations, 1000, Candidates(graph, Withheld([(3, relations[0], 5)]))
    )
    stored = {(h, t) for h, r, t in zip(graph.head, graph.type, graph.tail, strict=True) if r == 1}
    expected = {(a, b) for a in sources for b in sources if a != b} - stored - {(3, 5)}
    assert set(zip(rows, targets, strict=True)) == expected
    assert (np.diff(confidence)[np.diff(rows) == 0] <= 0).all()


@settings(max_examples=20)
@given(st.sets(st.integers(0, 10), min_size=1), st.integers(0, 5))
def test_a_hop_is_the_noisy_or_over_its_links(members, relation):
    graph, everyone = towns(people=6, towns=3, countries=2), np.arange(11)
    scorer, sources = table_scorer(graph, random_table(graph)), np.array(sorted(members))
    links = np.repeat(sources, 11), np.full(11 * len(sources), relation), np.tile(everyone, len(sources))
    chances = np.where(graph.stored.find(*links) >= 0, 1, scorer.score(*links) * Candidates(graph).allows(*links))
    answers, root = answers_to(scorer, graph, (EntitySet(sources), Hop(relation)))
    expected = 1 - (1 - chances.reshape(-1, 11)).prod(0)
    assert [answer.score for answer in answers.of(root, everyone)] == pytest.approx(expected, abs=1e-5)


def test_affinity_tells_who_could_have_a_relation():
    graph = graph_of_triples([("a", "BORN", "t"), ("b", "BORN", "t"), ("a", "CITIZEN", "c")])
    affinity = roles_of(graph.adjacency).affinity(graph.relation("CITIZEN"))
    assert np.exp([affinity[entity(graph, key)] for key in "abt"]) == pytest.approx([1, 0.5, 0], abs=0.01)
