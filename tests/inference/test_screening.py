import numpy as np
import pytest

from kgplugin.graph.merging import graph_of_triples
from kgplugin.inference import screening
from tests.training.support import even_scorer

PEOPLE = 6000


@pytest.fixture
def screened(monkeypatch):
    """Screens rows of which one in ten holds a link: those of members who live nowhere."""
    monkeypatch.setattr(screening, "FEWEST_SCREENED", 1000)
    facts = [(f"p{n}", "MEMBER_OF", "club") for n in range(PEOPLE)]
    graph = graph_of_triples(facts + [(f"p{n}", "LIVES_IN", "town") for n in range(PEOPLE) if n % 10])
    sources, relation = np.unique(graph.head).astype(np.int64), graph.relation("LIVES_IN")
    holds = ~np.isin(sources, graph.head[graph.type == graph.types.index("LIVES_IN")])

    def run(least, holds=holds):
        screen, scored = screening.Screen(even_scorer(graph, 0.5), sources, np.full(PEOPLE, relation)), []
        for rows in screen.rounds(lambda: least):
            screen.record(rows, owners := np.flatnonzero(holds[rows]), np.full(len(owners), 0.9))
            scored += rows.tolist()
        assert len(scored) == len(set(scored))
        return len(scored) / PEOPLE, holds[scored].sum() / max(holds.sum(), 1)

    return run


def test_rows_that_hold_nothing_are_skipped(screened):
    share, recall = screened(0.5)
    assert share < 0.35 and recall == 1


def test_where_nothing_tells_the_rows_apart_nearly_all_are_scored(screened):
    assert screened(0.5, np.random.default_rng(0).random(PEOPLE) < 0.1)[1] > 0.98


def test_with_no_threshold_or_too_few_links_every_row_is_scored(screened):
    assert screened(0)[0] == screened(0.5, np.arange(PEOPLE) < 10)[0] == 1
