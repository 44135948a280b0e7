"""2001 is near 2002."""

from dataclasses import replace

import numpy as np
import torch

from kgplugin.graph.literals import literal_token, nearest_literals
from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.stare import StarE
from tests.training.support import entity


def test_a_number_between_known_ones_counts_as_the_nearer():
    known = [
        literal_token(*pair) for pair in [("year", 1990), ("year", 2001), ("size", 100), ("size", 1e6), ("by", "x")]
    ]
    asked = [literal_token(*pair) for pair in [("year", 1999), ("year", 2030), ("size", 500), ("by", "y"), ("age", 3)]]
    assert nearest_literals(asked, known) == {0: 1, 2: 2}


def test_an_unseen_year_is_answered_as_its_neighbours_are():
    """Two years in three have one statement, whose school follows from its half century."""
    years = np.arange(200, dtype=np.int32)
    graph = graph_of_triples([(f"p{year % 10}", "AT", f"s{year // 50}") for year in years])
    tokens = tuple(literal_token("year", 1800 + int(year)) for year in years)
    graph = replace(graph, qualifiers=Qualifiers(years, 0 * years, graph.num_entities + years, ("year",), tokens))
    graph = graph.select(np.flatnonzero(years % 3))
    model = StarE.create(graph, 5, {"batchSize": 64})
    trainer = model.trainer(graph, 0)
    model.learned_values[:] = True
    for step in range(100):
        trainer.step(step / 100)
    predictor, asked = model.eval().bind(graph, Alignment.identity(graph)), torch.zeros(200, dtype=torch.int64)
    scores = predictor.score(asked, asked, [((0, graph.num_entities + int(year)),) for year in years])
    schools = [entity(graph, f"s{school}") for school in range(4)]
    assert (scores[:, schools].argmax(1).numpy() == years // 50)[::3].mean() > 0.7  # 0.28 without the order
