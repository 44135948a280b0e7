import numpy as np

from kgplugin.inference.columns import SampledColumns
from kgplugin.models.protocol import Predictor
from tests.query.support import graph_of

NOTHING_ASKED = np.empty(0, np.int64), np.empty(0, np.int64)


class Blank(Predictor):
    def score(self, sources, relations, qualifiers=None):
        raise NotImplementedError


def sample(graph, sources, asked=NOTHING_ASKED):
    columns = SampledColumns.around(graph, [Blank()], np.array(sources), np.zeros(len(sources), int), asked)
    return columns, set(columns.targets[-1][columns.counted[-1]])


def test_a_rows_sample_is_small_has_neighbours_and_common_targets_and_depends_on_the_row_alone():
    triples = np.random.default_rng(0).integers((20_000, 2, 20_000), size=(60_000, 3))
    triples[:5000, 1:] = 0, 7  # a hub
    graph = graph_of(triples, 20_000, 2)
    _, alone = sample(graph, [11])
    assert {7, *graph.stored.target[graph.stored.source == 11]} <= alone
    assert len(sample(graph, [7])[1]) < 2500

    stranger = min(set(range(20_000)) - alone)
    columns, among_others = sample(graph, [7, 11], (np.array([1]), np.array([stranger])))
    assert among_others == alone
    assert columns.locate(np.array([1]), np.array([stranger])) >= 0
