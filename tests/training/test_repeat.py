"""A repeated training gives the same model, whatever the clock does."""

from functools import partial
from itertools import count

import msgspec
import numpy as np
import pytest
import torch

from kgplugin.clock import clock
from kgplugin.errors import InputError
from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.training import api
from tests.support import create_towns
from tests.training.support import towns

GRAPH = towns(people=180)
SETTINGS = {"complex": {"rank": 8}, "gnn-qe": {"width": 8, "layers": 1, "batchSize": 2}}


@pytest.fixture
def pace(monkeypatch):
    """Sets how much time each look at the clock takes."""
    return lambda seconds: monkeypatch.setattr(clock, "now", partial(next, count(0, seconds)))


def assert_same(first, second):
    assert list(first.members) == list(second.members)
    for method, member in first.members.items():
        torch.testing.assert_close(second.members[method].state_dict(), member.state_dict(), atol=0, rtol=0)
    links = np.arange(60), np.full(60, GRAPH.relation("CITIZEN_OF")), 5
    np.testing.assert_array_equal(first.bind(GRAPH).propose(*links), second.bind(GRAPH).propose(*links))
    assert first.record.report == second.record.report


def test_a_timed_training_is_repeated_exactly_on_a_slower_machine(pace, tmp_path):
    pace(0.02)
    first = api.train(GRAPH, minutes=0.4, seed=3, settings=SETTINGS)
    first.save(tmp_path / "first")
    pace(50)
    second = api.train(GRAPH, repeat=tmp_path / "first")
    assert_same(first, second)
    assert_same(first, api.train(GRAPH, repeat=second))


def test_a_resumed_training_is_repeated_exactly(pace, tmp_path):
    pace(0.02)
    api.train(GRAPH, method="complex", minutes=0.05, checkpoint=tmp_path / "checkpoint")
    resumed = api.resume(tmp_path / "checkpoint", 0.05)
    assert_same(resumed, api.train(GRAPH, repeat=resumed))


def test_a_training_by_steps_ignores_the_clock(pace):
    models = []
    for seconds in 0.001, 50:
        pace(seconds)
        models.append(api.train(GRAPH, steps=12, minutes=0.1, settings=SETTINGS))
    assert_same(*models)


def test_a_newer_graph_gets_the_same_recipe():
    first = api.train(GRAPH, steps=12, minutes=0.1, settings=SETTINGS)
    grown = concatenate([GRAPH, graph_of_triples([(f"new{n}", "BORN_IN", "t3") for n in range(30)])])
    for original in first.record, msgspec.structs.replace(first.record, trace=None):
        second = api.train(grown, repeat=api.TrainedModel(original, {}, (), first.vocabulary))
        assert [(m.method, m.steps) for m in second.record.members] == [(m.method, m.steps) for m in original.members]
        assert second.record.nodes == first.record.nodes + 30
    assert api.train(grown, repeat=first).record.methods == first.record.methods
    with pytest.raises(InputError, match="takes 'seed' from the model"):
        api.train(grown, repeat=first, seed=5)


def test_the_verb_repeats_a_named_model(kg, cli):
    create_towns(kg, people=240)
    cli("train", "a", "--minutes", 0.02, "--member", "rules", "--member", "complex", "--seed", 7)
    cli("train", "b", "--repeat", "a")
    first, second = (
        [(r["source"]["name"], r["target"]["name"], r["confidence"]) for r in kg.complete.stream(model=m, limit=20)]
        for m in "ab"
    )
    assert first == second != []
