import numpy as np
import pytest

from kgplugin.inference.candidates import Candidates
from kgplugin.inference.withheld import Withheld
from kgplugin.logic.program import AND, NOT, OR, Anchor, Hop
from kgplugin.query.counting import count_with_interval
from tests.query.support import answers_to, graph_of
from tests.training.support import even_scorer

# Drugs 0 to 2 and genes 3 to 5 are linked. Drug 6 has no edges.
LABELS = {"Resource": range(7), "Drug": [0, 1, 2, 6], "Gene": [3, 4, 5]}
TRIPLES = [(0, 0, 3), (1, 0, 4), (2, 1, 0), (4, 1, 5)]


def scores(program, graph=None, **options):
    graph = graph or graph_of(TRIPLES, 7, 2, labels=LABELS)
    answers, root = answers_to(even_scorer(graph, 0.5), graph, program, **options)
    return pytest.approx([answer.score for answer in answers.of(root, np.arange(graph.num_entities))], abs=1e-3)


def best(scorer, graph, program, top_k, **options):
    answers, root = answers_to(scorer, graph, program, **options)
    return [answer[:3] for answer in answers.best(root, top_k)]


def test_guesses_keep_to_the_labels_that_a_relation_reaches():
    assert scores((Anchor(3), Hop(1))) == [1, 0.5, 0.5, 0, 0, 0, 0]
    assert scores((Anchor(3), Hop(1)), any_label=True) == [1, 0.5, 0.5, 0, 0.5, 0.5, 0]


def test_nothing_is_guessed_from_an_entity_with_no_edges_or_of_the_wrong_kind():
    assert scores((Anchor(6), Hop(0))) == [0] * 7
    assert scores((Anchor(3), Hop(0))) == [0] * 7


def test_a_self_loop_is_guessed_only_for_a_type_that_has_one():
    assert scores((Anchor(0), Hop(0)), graph_of([(0, 0, 1), (1, 0, 2)], 3)) == [0, 1, 0.5]
    assert scores((Anchor(0), Hop(0)), graph_of([(0, 0, 1), (2, 0, 2)], 3)) == [0.5, 1, 0.5]


def test_a_rejected_link_is_not_guessed():
    assert scores((Anchor(0), Hop(0)), withheld=Withheld([(0, 0, 4)])) == [0, 0, 0, 1, 0, 0.5, 0]


def test_a_rejected_link_is_not_guessed_from_among_several_sources():
    program = Anchor(0), Anchor(1), OR, Hop(0)
    assert scores(program, withheld=Withheld([(0, 0, 5), (1, 0, 5)])) == [0, 0, 0, 1, 1, 0, 0]
    assert scores(program, withheld=Withheld([(0, 0, 5)])) == [0, 0, 0, 1, 1, 0.5, 0]


def test_not_is_one_minus_the_probability_even_for_a_stored_answer():
    graph = graph_of([*TRIPLES, (1, 1, 2)], 7, 2, confidence=[1, 0, 1, 1, 1], labels=LABELS)
    program = Anchor(0), Hop(0), Anchor(1), Hop(0), NOT, AND
    # Gene 4 is stored under the NOT, if with no confidence.
    assert scores(program, graph) == [0, 0, 0, 0.5, 0, 0.25, 0]
    assert best(even_scorer(graph, 0.99), graph, program, 0) == [(3, pytest.approx(0.01, abs=1e-4), True)]


def test_stored_edges_can_count_as_their_confidence():
    graph = graph_of([(0, 0, 1), (0, 0, 1), (1, 0, 2), (1, 0, 3), (1, 0, 4)], 5, confidence=[0.2, 0.8, 0.6, np.nan, 0])
    # The best statement of a triple counts, and an unknown confidence is the type's mean.
    assert best(None, graph, (Anchor(0), Hop(0), Hop(0)), 5, weighted=True) == [
        (2, pytest.approx(0.48), True),
        (3, pytest.approx(0.32), True),
        (4, 0, True),
    ]
    assert scores((Anchor(0), Hop(0)), graph, weighted=True) == [0, 0.8, 0.5, 0.5, 0]


def test_known_answers_rank_first_and_top_k_limits_only_guesses():
    graph = graph_of([(0, 0, 4), (0, 0, 3), (1, 0, 2)], 5)
    asked = even_scorer(graph, 0.999), graph, (Anchor(0), Hop(0))
    assert best(*asked, 1) == [(3, 1, True), (4, 1, True), (1, pytest.approx(0.999), False)]
    assert best(*asked, 0) == [(3, 1, True), (4, 1, True)]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"Thing": [0, 1, 2, 3], "Drug": [1, 2], "Gene": [0, 3]}, [1, 2]),
        ({"Chemical": [1, 2, 3], "Drug": [1, 2], "Toxin": [3], "Gene": [0]}, [1, 2]),
        ({"Person": [1, 2, 3], "Director": [3], "Movie": [0]}, [1, 2, 3]),
        ({"Resource": [0, 1, 2], "Gene": [0], "Own": [3]}, [1, 2]),
    ],
)
def test_umbrella_labels_do_not_open_a_relation_to_every_kind(labels, expected):
    graph = graph_of([(0, 0, 1), (2, 1, 3)], 4, 2, labels=labels)
    assert np.flatnonzero(Candidates(graph).targets(0)).tolist() == expected


@pytest.mark.parametrize("probability", [0.001, 0.3, 0.99])
def test_a_count_is_the_expected_number_of_answers(probability):
    graph = graph_of([(0, 0, n) for n in range(1, 21)] + [(1, 0, n) for n in range(21, 1021)], 1021)
    count = count_with_interval(*answers_to(even_scorer(graph, probability), graph, (Anchor(0), Hop(0))))
    assert count.expected == pytest.approx(20 + 1000 * probability, abs=0.01)
    assert 20 <= count.low < count.expected <= count.high <= 1020
    assert count_with_interval(*answers_to(None, graph, (Anchor(0), Hop(0)))) == (20, 20, 20)
