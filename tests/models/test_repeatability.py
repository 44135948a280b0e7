"""A seed, a graph and a sequence of steps fix a model's weights, whatever else the process does."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pyarrow as pa
import pytest
import torch

from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels.cpu.plan import MIN_NODES
from kgplugin.kernels.layers import Linear
from kgplugin.models.registry import METHODS, model_class
from kgplugin.training.api import with_properties
from tests.training.support import towns

RECIPES = [
    ("complex", {"rank": 64}, 4),
    ("quest", {"rank": 16}, 20),
    ("quest", {"rank": 32, "ranking": "hinge", "spectral": False}, 3),
    ("stare", {}, 3),
    ("gnn-qe", {"batchSize": 1, "layers": 2}, 3),
    ("gnn-qe", {"batchSize": 256, "width": 256, "layers": 1, "neighborhood": 8, "projection": "compgcn"}, 2),
    ("rules", {"maxLength": 2}, 12),
    ("gf-cf", {}, 3),
    ("properties", {}, 3),
    ("qirl", {"maxLength": 2}, 12),
    ("qirl", {"maxLength": 2, "search": False, "policy": "mlp"}, 40),
    ("ultra", {"weights": "ultraquery", "fineTune": True}, 1),
]


@pytest.fixture(autouse=True)
def _two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def skewed_graph():
    """Large enough that the kernels and torch split their work, with hubs, so that many gradients meet in one row."""
    random, entities, statements = np.random.default_rng(0), 2 * MIN_NODES + 100, 2500
    head, tail = (entities * random.random((2, statements)) ** 3).astype(np.int32)
    type_, qualified = random.integers(3, size=statements, dtype=np.int32), np.arange(0, statements, 3, dtype=np.int32)
    qualifiers = Qualifiers(qualified, qualified % 2, qualified % 50, ("x", "y"))
    confidence = random.uniform(0.1, 1, statements).astype(np.float32)
    return Graph(pa.array(map(str, range(entities))), ("R", "S", "T"), head, type_, tail, confidence, qualifiers)


@contextmanager
def another_job():
    """Reseeds and draws from torch's global generator."""
    stop = Event()

    def disturb():
        while not stop.wait(0.001):
            torch.default_generator.seed()
            torch.rand(8)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(disturb)
        try:
            yield
        finally:
            stop.set()
        running.result()


def train(method, settings, steps, seed=1, ask=False):
    graph, losses = skewed_graph(), []
    if method == "properties":
        graph, keys = towns(), towns().keys.to_pylist()
        graph = with_properties(graph, {"key": keys, "tongue": [f"l{int(key[1:]) % 6}" for key in keys]}, "key")
    model = model_class(method).create(graph, 10, settings, seed)
    trainer = model.trainer(graph, seed)
    for step in range(steps):
        if ask and step % max(steps // 3, 1) == 0:
            predictor, ids = model.bind(graph, Alignment.identity(graph)), torch.arange(2)
            predictor.rough_score(ids, ids)
            predictor.estimate_confidence(ids, ids, ids)
        losses.append(trainer.step(step / steps))
    return losses, [tensor.numpy().tobytes() for tensor in model.state_dict().values()]


def test_every_method_has_a_recipe():
    assert {method for method, _, _ in RECIPES} == set(METHODS)


@pytest.mark.parametrize(("method", "settings", "steps"), RECIPES)
def test_training_repeats_bit_for_bit(method, settings, steps, request):
    if method == "ultra":
        settings = settings | {"weights": str(request.getfixturevalue("data") / "ultra" / "ultraquery.pth")}
    global_state = torch.get_rng_state()
    losses, weights = train(method, settings, steps)
    assert torch.equal(torch.get_rng_state(), global_state)
    assert weights != train(method, settings, 0)[1]
    with another_job():
        assert train(method, settings, steps, ask=True) == (losses, weights)


@pytest.mark.parametrize("method", ["complex", "quest", "stare", "gnn-qe"])
def test_another_seed_starts_elsewhere(method):
    assert train(method, {}, 0, seed=1) != train(method, {}, 0, seed=2)


def test_a_linear_layer_starts_as_torchs_own():
    ours = Linear(25, 7, torch.Generator().manual_seed(3))
    torch.manual_seed(3)
    torch.testing.assert_close(ours.state_dict(), torch.nn.Linear(25, 7).state_dict())
