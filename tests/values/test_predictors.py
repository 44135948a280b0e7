"""Values in graphs that are held in memory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.duplicates import graph_of
from kgplugin.errors import InputError
from kgplugin.progress import Progress
from kgplugin.values.targets import label_predictor, property_predictor


def best(graph, name, entities, **options):
    return [own[0] for own in property_predictor(graph, name, Progress()).guess(entities, 1, **options)]


def test_categories_follow_neighbours_with_honest_probabilities():
    random = np.random.default_rng(0)
    club = random.integers(30, size=900)
    colour = np.array(["red", "green", "blue"])[
        np.where(random.random(900) < 0.7, club % 3, random.integers(3, size=900))
    ]
    graph = graph_of(pd.DataFrame({"colour": [*colour[:500], *[None] * 430]}), range(900), club + 900)
    guesses = best(graph, "colour", np.arange(500, 900))
    right = np.mean([guess.value for guess in guesses] == colour[500:])
    assert right > 0.74
    assert np.mean([guess.score for guess in guesses]) == pytest.approx(right, abs=0.06)
    assert np.flatnonzero(property_predictor(graph, "colour", Progress()).evidence.like_holders).max() == 899


def test_noise_earns_no_confidence():
    random = np.random.default_rng(0)
    words = [" ".join(f"w{n}" for n in random.integers(200, size=8)) for _ in range(400)]
    nodes = pd.DataFrame({"text": words, "side": [*random.choice(["heads", "tails"], 300), *[None] * 100]})
    guesses = best(graph_of(nodes, *random.integers(400, size=(2, 800))), "side", np.arange(300, 400))
    assert np.mean([guess.score for guess in guesses]) < 0.6


def test_intervals_cover_and_are_wider_where_less_is_known():
    random = np.random.default_rng(0)
    parent = random.uniform(1800, 1980, 900)
    born, linked = parent + 30 + random.normal(0, 2, 900), np.flatnonzero(np.arange(900) % 3)
    nodes = pd.DataFrame({"born": [*born[:500], *[None] * 400, *parent]})
    graph, asked = graph_of(nodes, linked, linked + 900), np.arange(500, 900)
    for coverage in 0.5, 0.9:
        value, score, low, high = np.array([guess[:4] for guess in best(graph, "born", asked, coverage=coverage)]).T
        assert np.mean((low <= born[500:]) & (born[500:] <= high)) == pytest.approx(coverage, abs=0.07)
        assert (score == coverage).all()
    assert np.abs(value - born[500:])[asked % 3 > 0].mean() < 2.5
    assert np.median((high - low)[asked % 3 == 0]) > 5 * np.median((high - low)[asked % 3 > 0])


def test_five_values_cannot_vouch_for_nine_in_ten():
    [guess] = best(graph_of(pd.DataFrame({"size": [1.5, 2.5, 3.5, 4.5, 9.5, None]})), "size", np.array([5]))
    assert guess.score == pytest.approx(5 / 6) and guess.low < guess.value < guess.high


def test_a_type_that_restates_the_label_flatters_nothing():
    kind = np.arange(200) % 2
    graph = graph_of(pd.DataFrame(index=range(203)), range(200), 200 + kind)
    graph = replace(graph, labels={"Cat": np.flatnonzero(kind == 0), "Dog": np.flatnonzero(kind)})
    predictor = label_predictor(graph, None, Progress())
    assert not len(predictor.evidence.source)
    assert [guess.score for guess in predictor.guess(np.array([202]), 2)[0]] == pytest.approx([0.5, 0.5], abs=0.05)


def test_the_items_of_a_list_are_scored_each_for_itself():
    nodes = pd.DataFrame({"plot": ["love song", "car chase"] * 21, "genres": [["a", "b"], ["c"]] * 20 + [None] * 2})
    [guesses] = property_predictor(graph_of(nodes), "genres", Progress()).guess(np.array([40]), 3)
    assert {guess.value for guess in guesses if guess.score > 0.8} == {"a", "b"}


@pytest.mark.parametrize(
    ("values", "message"), [(["a", "a", None], "At least 5"), (list("abcdef"), "No two"), ([[0.5] * 8] * 6, "vector")]
)
def test_what_cannot_be_predicted(values, message):
    with pytest.raises(InputError, match=message):
        property_predictor(graph_of(pd.DataFrame({"x": values})), "x", Progress())
