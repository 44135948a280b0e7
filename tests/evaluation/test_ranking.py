from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgplugin.budget import Allowance
from kgplugin.evaluation.ranking import Protocol, Questions, rank_questions
from kgplugin.evaluation.report import evaluate_links
from kgplugin.graph.merging import graph_of_triples, supplied_split
from kgplugin.graph.qualifiers import Qualifiers
from tests.training.support import TablePredictor, random_table, table_scorer, towns

FACTS = st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("RS"), st.sampled_from("abcdef")), min_size=1)


@settings(max_examples=40)
@given(FACTS, FACTS)
def test_ranks_equal_a_naive_count(train, test):
    split = supplied_split(graph_of_triples(train), None, graph_of_triples(test))
    graph, table = split.graph, random_table(split.graph).round()
    true = {(h, 2 * r, t) for h, r, t in zip(graph.head, graph.type, graph.tail, strict=True)}
    true |= {(t, r + 1, h) for h, r, t in true}
    expected = []
    for head, type_, tail in zip(split.test.head, split.test.type, split.test.tail, strict=True):
        for source, relation, answer in (head, 2 * type_, tail), (tail, 2 * type_ + 1, head):
            scores = table[source, relation]
            rivals = np.array([s for v, s in enumerate(scores) if (source, relation, v) not in true])
            expected.append(1 + (rivals > scores[answer]).sum() + (rivals == scores[answer]).sum() / 2)
    assert sorted(rank_questions(TablePredictor(split.train, table), Questions.of(split.test, graph))) == sorted(
        expected
    )


@pytest.mark.parametrize(("score", "expected"), [(0.0, 2.5), (-np.inf, 2.5), (np.nan, 4)])
def test_a_model_that_says_nothing_gains_nothing(score, expected):
    graph = graph_of_triples([("a", "R", "b"), ("c", "R", "d")])
    assert set(rank_questions(TablePredictor(graph, np.full((4, 2, 4), score)), Questions.of(graph, graph))) == {
        expected
    }


def test_an_answer_under_other_qualifiers_stays_a_rival():
    graph = graph_of_triples([("a", "R", "b"), ("a", "R", "c"), ("a", "R", "d"), ("e", "R", "e")]).select(np.arange(3))
    graph = replace(graph, qualifiers=Qualifiers(np.arange(3), np.zeros(3, int), np.array([4, 4, 0]), ("by",)))
    predictor, test = TablePredictor(graph, np.tile([0, 1, 2, 3, 4], (5, 2, 1))), graph.select(np.arange(1))

    def ranks(**protocol):
        return rank_questions(predictor, Questions.of(test, graph, Protocol(tails_only=True, **protocol))).tolist()

    assert ranks() == [2]
    assert ranks(filter_by_qualifiers=True) == [3]
    assert ranks(filter_by_qualifiers=True, linked_candidates_only=True) == [2]


def test_the_report_gives_each_type_beside_popularity():
    train = [("a", "R", "x"), ("b", "R", "x"), ("c", "R", "y"), ("d", "S", "a")]
    split = supplied_split(graph_of_triples(train), None, graph_of_triples([("d", "R", "y"), ("d", "S", "a")]))
    table = np.zeros((6, 4, 6))
    table[5, 0, 4] = 1
    test = replace(split.test, confidence=np.array([0.9, 0.1], np.float32))
    report, _ = evaluate_links(table_scorer(split.train, table), test, split.graph, Protocol(tails_only=True))
    assert {row["type"]: (row["mrr"], row["popularityMrr"]) for row in report["types"]} == {
        "R": (1, 0.5),
        "S": (1, 1),
    }
    assert report["wmrr"] == pytest.approx(1)
    assert report["mrrUnseen"] == 1
    assert "too few" in report["notes"][0]
    assert "50.0% of the test triples are also in" in report["notes"][1]


def test_a_time_limit_ranks_a_prefix():
    graph = towns()
    predictor, questions = TablePredictor(graph, random_table(graph)), Questions.of(graph, graph)
    few = rank_questions(predictor, questions, allowance=Allowance(0))
    assert 0 < len(few) < len(questions)
    assert few.tolist() == rank_questions(predictor, questions)[: len(few)].tolist()
