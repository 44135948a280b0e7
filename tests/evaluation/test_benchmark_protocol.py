import gzip
from collections import Counter

import numpy as np
import pytest
import torch

from benchmarks.query_sets import read_query_set
from kgplugin.errors import InputError
from kgplugin.evaluation.queries.files import read_records
from kgplugin.evaluation.queries.hardness import count_missing_edges
from kgplugin.evaluation.queries.metrics import as_published, rank_answers, summarize, summarize_by_missing_edges
from kgplugin.logic.exact import exact_answers
from kgplugin.logic.program import AND, NOT, OR, Anchor, Hop
from kgplugin.logic.sampler import QuerySampler
from kgplugin.logic.shapes import NEGATED_SHAPES, SHAPES, Query, program_of
from tests.query.support import Table, graph_of, random_graph

FULL = random_graph(0, num_entities=18)
OBSERVED = FULL.select(np.arange(120))


def test_the_nested_form_becomes_a_postfix_program():
    a, b = (Anchor(5), Hop(1)), (Anchor(7), Hop(2))
    assert program_of([[[5, [1]], [7, [2, -2]]], [3]]) == (*a, Anchor(7), Hop(2), NOT, AND, Hop(3))
    assert program_of([[[5, [1]], [7, [2]], [-1]], [3]]) == (*a, *b, OR, Hop(3))


def test_held_out_queries_have_easy_and_hard_answers():
    queries = QuerySampler(FULL.stored, 0).held_out(OBSERVED.stored, 4)
    assert Counter(query.shape for query in queries) == dict.fromkeys(SHAPES, 4)
    assert len({query.program for query in queries}) == len(queries)
    for query in queries:
        easy, full = (set(exact_answers([query.program], graph.stored)[0]) for graph in (OBSERVED, FULL))
        assert set(query.easy) == easy
        assert set(query.hard) == full - easy != set()
        assert query.shape not in NEGATED_SHAPES or easy - full


def test_training_queries_are_seeded_and_never_walk_straight_back():
    queries, again = (QuerySampler(FULL.stored, 3).training(200) for _ in range(2))
    assert [query.program for query in queries] == [query.program for query in again]
    for query in queries:
        assert query.easy.tolist() == exact_answers([query.program], FULL.stored)[0].tolist() != []
        assert query.shape != "2p" or query.program[1].relation != query.program[2].relation ^ 1


def test_a_graph_without_a_shape_yields_fewer_queries():
    full = graph_of([(0, 0, 1), (2, 0, 3)], 4)
    assert {query.shape for query in QuerySampler(full.stored, 0).held_out(full.select([0]).stored, 1)} == {"1p"}
    assert QuerySampler(full.stored, 0).held_out(full.stored, 1) == []


def test_ranks_are_filtered_with_ties_at_their_mean():
    query = Query("1p", (Anchor(0), Hop(0)), easy=np.array([0]), hard=np.array([1, 2]))
    outcomes = rank_answers(lambda _: (np.array([1.0, 0.9, 0.2, 0.6, 0.2, 0.1]), 3), [query])
    assert outcomes[0].ranks.tolist() == [1, 2.5]
    metrics = summarize(outcomes)["avg_p"]
    assert (metrics["mrr"], metrics["hits1"], metrics["hits3"]) == pytest.approx((0.7, 0.5, 1))


def test_a_model_that_knows_the_full_graph_scores_one_in_every_split():
    queries = QuerySampler(FULL.stored, 0).held_out(OBSERVED.stored, 4)
    outcomes = rank_answers(as_published(Table.of(FULL), FULL.num_entities, torch.device("cpu")), queries)
    rows = summarize(outcomes)
    assert (rows["avg_p"]["queries"], rows["avg_n"]["queries"]) == (36, 20)
    assert {row["mrr"] for row in rows.values()} == {1}
    assert ("1p", 1) in summarize_by_missing_edges(outcomes, OBSERVED.stored, FULL.stored)


def test_missing_edges_are_counted_on_the_cheapest_way():
    full = graph_of([(0, 0, 1), (0, 0, 2), (1, 0, 3), (2, 0, 3), (2, 0, 4)], 5)
    program, observed = (Anchor(0), Hop(0), Hop(0)), full.select([0])
    assert count_missing_edges(program, np.array([3, 4, 0]), observed.stored, full.stored).tolist() == [1, 2, -1]


def test_a_broken_query_file_is_named_with_its_line(tmp_path):
    path = tmp_path / "queries.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"type":"1p","query":[0,[0]],"easy":[],"hard":[1]}\r\n\n{"type":"1p"}'))
    with pytest.raises(InputError, match=r"queries\.jsonl\.gz, line 3.*query"):
        read_records(path)


def test_the_published_easy_answers_are_reproduced(data):
    nell = read_query_set("nell995-betae", data)
    queries = nell.test_queries(per_shape=10)
    assert Counter(query.shape for query in queries) == dict.fromkeys(SHAPES, 10)
    answers = exact_answers([query.program for query in queries], nell.train_and_valid.stored)
    assert [found.tolist() for found in answers] == [query.easy.tolist() for query in queries]
