"""What only some methods can tell is found through the protocol."""

from dataclasses import replace

import numpy as np
import pytest

from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment
from kgplugin.logic.rules import Rule
from kgplugin.models.protocol import Predictor
from kgplugin.models.registry import model_class

PLAIN = graph_of_triples([("a", "R", "b"), ("a", "S", "b"), ("b", "R", "c")])
RICH = replace(PLAIN, confidence=np.float32([0.5, 1, 1]), qualifiers=Qualifiers(*np.int32([[0], [0], [2]]), ("q",)))


class Ensemble(Predictor):
    def __init__(self, *members):
        self._members = members

    def members(self):
        return self._members

    def score(self, sources, relations, qualifiers=None):
        return sum(member.score(sources, relations, qualifiers) for member in self._members)


def bound(method, graph):
    model = model_class(method).create(graph, 1, {})
    model.trainer(graph, 0)
    return model.bind(graph, Alignment.identity(graph))


@pytest.mark.parametrize(
    ("method", "capability"), [("qirl", "rule_set"), ("quest", "confidence_estimator"), ("stare", "qualifier_scorer")]
)
def test_a_capability_is_found_among_the_members(method, capability):
    able, unable = bound(method, RICH), bound("complex", RICH)
    assert getattr(able, capability) is getattr(Ensemble(unable, able), capability) is able
    assert getattr(unable, capability) is getattr(Ensemble(unable), capability) is None


def test_a_method_offers_only_what_it_had_data_for():
    assert bound("quest", PLAIN).confidence_estimator is None
    assert bound("stare", PLAIN).qualifier_scorer is None


def test_a_rule_is_counted_in_the_bound_graph():
    counts = bound("qirl", PLAIN).rule_set.count(Rule(PLAIN.relation("S"), (PLAIN.relation("R"),)))
    assert (counts.support, counts.body_pairs, counts.head_pairs) == (1, 2, 1)
