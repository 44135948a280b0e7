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


def test_a_year_seen_once_is_answered_as_its_neighbours_are():
    """Each of 200 years has one statement, whose school follows from its half century."""
    years = np.arange(200, dtype=np.int32)
    graph = graph_of_triples([(f"p{year % 10}", "AT", f"s{year // 50}") for year in years])
    tokens = tuple(literal_token("year", 1800 + int(year)) for year in years)
    graph = replace(graph, qualifiers=Qualifiers(years, 0 * years, graph.num_entities + years, ("year",), tokens))
    model = StarE.create(graph, 5, {})
    trainer = model.trainer(graph, 0)
    for step in range(60):
        trainer.step(step / 60)
    vectors = torch.nn.functional.normalize(model.values.data[graph.num_entities :])
    assert (vectors[1:] * vectors[:-1]).sum(1).mean() > 0.3 + (vectors[100:] * vectors[:100]).sum(1).mean()
    predictor, asked = model.eval().bind(graph, Alignment.identity(graph)), torch.zeros(200, dtype=torch.int64)
    scores = predictor.score(asked, asked, [((0, graph.num_entities + int(year)),) for year in years])
    schools = [entity(graph, f"s{school}") for school in range(4)]
    assert (scores[:, schools].argmax(1).numpy() == years // 50).mean() > 0.8
