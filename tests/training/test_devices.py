"""Every method on a GPU, which is simulated where there is none, from training to answers."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.autograd.graph import saved_tensors_hooks

from kgplugin.catalog.record import Recipe
from kgplugin.clock import clock
from kgplugin.errors import InputError
from kgplugin.graph.merging import concatenate, graph_of_triples
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference import columns
from kgplugin.inference.rows import batch_size
from kgplugin.logic.program import Anchor, Hop
from kgplugin.logic.sampler import QuerySampler
from kgplugin.models.quest.model import QuestPredictor
from kgplugin.models.registry import METHODS, model_class
from kgplugin.models.stare.predictor import StarEPredictor
from kgplugin.progress import Progress
from kgplugin.query import fuzzy
from kgplugin.training import api
from kgplugin.training.planning import plan
from tests.query.support import answers_to
from tests.simulated_gpu import GPU, simulated_gpu
from tests.training.support import towns

any_gpu = nullcontext if torch.cuda.is_available() else simulated_gpu
LEARNED_ON_THE_CPU = "gf-cf", "properties", "rules", "qirl"
RECIPES = [
    ("complex", {"rank": 8}),
    ("gnn-qe", {"width": 8, "layers": 1, "batchSize": 2}),
    ("gnn-qe", {"width": 8, "layers": 1, "batchSize": 2, "projection": "compgcn"}),
    ("ultra", {"weights": "ultraquery", "fineTune": True}),
    ("ultra", {"weights": "ultra_3g", "fineTune": True}),
    ("stare", {}),
    ("quest", {"rank": 8, "hidden": 8}),
    ("quest", {"rank": 8, "hidden": 8, "ranking": "hinge"}),
    ("gf-cf", {}),
    ("properties", {}),
    ("rules", {"maxLength": 2}),
    ("qirl", {"maxLength": 2}),
]


def small_graph(people=48):
    graph = towns(people=people, towns=6, countries=3)
    births = np.flatnonzero(graph.type == 1).astype(np.int32)
    qualifiers = Qualifiers(births, 0 * births, graph.num_entities + births % 2, ("when",), ("early", "late"))
    graph = replace(graph, confidence=(0.6 + 0.1 * graph.type).astype(np.float32), qualifiers=qualifiers)
    keys = graph.keys.to_pylist()
    return api.with_properties(graph, {"key": keys, "tongue": [f"l{int(key[1:]) % 2}" for key in keys]}, "key")


@pytest.fixture(autouse=True)
def _counted_time(monkeypatch):
    """Each look at the clock takes as long, so every run makes the same steps."""
    monkeypatch.setattr(clock, "now", partial(next, count(0, 0.02)))


def answers(model):
    """By each way of asking, on a graph that has gained a node since the training."""
    graph = concatenate([small_graph(), graph_of_triples([("new", "BORN_IN", "t3")])])
    scorer = model.bind(graph)
    predictor = scorer.predictor
    programs = [query.program for query in QuerySampler(graph.adjacency, 0).training(2, {"2in": 1, "2p": 1})]
    sources, relations = graph.head[-2:].astype(np.int64), np.array([2, 4])
    early = ((0, graph.num_entities),)
    programs.append((Anchor(int(sources[0])), Hop(2, qualifiers=early)))
    found = []
    for most_dense in columns.MAX_DENSE, 0:
        with patch.object(columns, "MAX_DENSE", most_dense):
            for answered, root in (answers_to(scorer, graph, program) for program in programs):
                found.append([answer.score for answer in answered.of(root, np.arange(graph.num_entities))])
            found.append(scorer.propose(sources, relations, 3, None, early)[2])
    if predictor.projector:
        with torch.no_grad():
            found.append(
                fuzzy.execute(programs[:2], predictor.projector, graph.num_entities, predictor.device).cpu().numpy()
            )
    for member in predictor.members():
        if isinstance(member, StarEPredictor):
            found.append(member.score_values(np.array([9]), np.array([0])).softmax(1).cpu().numpy())
        if isinstance(member, QuestPredictor):
            found += member.estimate(np.array([[9], [1], [0]]), Progress(), np.array([0.5]))
    return found


def assert_the_cpu_answers_alike(model):
    found = answers(model)
    assert all(np.any(values) for values in found[:2])
    expected = answers(api.TrainedModel.from_bytes(model.to_bytes(), "The model", "cpu"))
    for on_gpu, on_cpu in zip(found, expected, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)


def with_weights(method, settings, request):
    if method != "ultra":
        return settings
    return settings | {"weights": str(request.getfixturevalue("data") / "ultra" / f"{settings['weights']}.pth")}


def test_every_method_has_a_recipe():
    assert {method for method, _ in RECIPES} == set(METHODS)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there.numpy(),
        lambda there, here: np.asarray(there[1:]),
        lambda there, here: there + here,
        lambda there, here: torch.cat([there, here]),
        lambda there, here: there.index_select(0, here),
        lambda there, here: here[there],
        lambda there, here: there.index_put((there,), here),
        lambda there, here: here.sum().add_(there.sum()),
        lambda there, here: torch.nn.Linear(2, 1)(there.float()),
        lambda there, here: there @ there,
    ],
)
def test_the_simulation_refuses_what_cuda_does(mistake):
    with simulated_gpu():
        here = torch.arange(2)
        there = here.to("cuda")
        assert (there[here] * here.sum()).cpu().numpy().tolist() == [0, 1]
        mistake(here, here.clone())
        with pytest.raises((TypeError, RuntimeError), match="cuda:0"):
            mistake(there, here)


@pytest.mark.parametrize(("method", "settings"), RECIPES)
def test_a_method_trains_resumes_and_answers(method, settings, tmp_path, request):
    recipe = {"method": method, "settings": with_weights(method, settings, request), "device": "cuda"}
    minutes = 0.07 if method == "quest" else 0.002  # its generator learns only at every 16th step
    graph = small_graph(240 if method == "properties" else 48)  # enough to show that the property matters
    with any_gpu():
        api.train(graph, minutes=minutes, checkpoint=tmp_path / "checkpoint", **recipe)
        model = api.resume(tmp_path / "checkpoint", 0.002, graph=graph)
        assert model.bind(small_graph()).predictor.device == GPU
        assert_the_cpu_answers_alike(model)


def test_auto_takes_the_gpu_and_blends_and_calibrates_there():
    settings = {method: settings for method, settings in reversed(RECIPES) if method != "ultra"}
    graph = small_graph(people=600)
    with any_gpu():
        model = api.train(graph, minutes=0.07, settings=settings)
        assert model.bind(graph).predictor.device == GPU
        assert len(model.assembly.ensembles[0].members) > 1
        assert model.record.reliability is not None
        assert_the_cpu_answers_alike(model)


@pytest.mark.parametrize(("method", "settings"), {m: s for m, s in RECIPES if m not in LEARNED_ON_THE_CPU}.items())
def test_a_training_step_shrinks_to_fit_the_gpu(method, settings, request):
    graph, values = small_graph(), {}
    settings = with_weights(method, settings, request) | ({"spectral": False} if method == "quest" else {})
    for free in 2**34, 2**10:
        kept = []
        with simulated_gpu(free), saved_tensors_hooks(lambda t, kept=kept: kept.append(t.numel()) or t, lambda t: t):
            assert np.isfinite(model_class(method).create(graph, 1, settings).to(GPU).trainer(graph, 0).step(0))
        values[free] = sum(kept)
    assert 0 < values[2**10] < values[2**34]


@pytest.mark.parametrize(("method", "settings"), [RECIPES[1], RECIPES[3]])
def test_a_full_gpu_answers_alike_one_query_at_a_time(method, settings, request):
    graph, batches, scores = small_graph(), [], []
    with simulated_gpu():
        model = model_class(method).create(graph, 1, with_weights(method, settings, request)).to(GPU)
        model.trainer(graph, 0)
        predictor, ids = model.bind(graph, Alignment.identity(graph)), torch.arange(3, device=GPU)
    model.network.register_forward_hook(lambda network, inputs, logits: batches.append(len(logits)))
    for free, sources in (2**34, 256), (2**10, 1):
        with simulated_gpu(free):
            assert batch_size(predictor) == sources
            scores.append(predictor.score(ids, ids).cpu())
    assert batches == [3, 1, 1, 1]
    torch.testing.assert_close(*scores, atol=1e-4, rtol=1e-4)


def test_training_is_refused_for_the_memory_of_its_own_device():
    with simulated_gpu(free=2**10):
        with pytest.raises(InputError, match=r"GB of GPU memory .* or use device 'cpu'"):
            plan(Recipe(method="complex"), towns())
        assert plan(Recipe(method="complex", device="cpu"), towns()) == (["complex"], [])
        methods, notes = plan(Recipe(), towns())
    assert methods == ["rules"]
    assert "There was not enough memory to try complex as well." in notes
