"""ULTRA against its published figures, and the care taken over its weights."""

import hashlib
import io
import os
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from kgplugin.catalog.record import Recipe
from kgplugin.errors import InputError, RetryableError
from kgplugin.graph.files import read_graphs
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels.edges import Edges
from kgplugin.models.ultra import Ultra, weights
from kgplugin.models.ultra.first_hop import first_hop_of
from kgplugin.models.ultra.network import Network, relation_graph
from kgplugin.training.planning import plan


@pytest.fixture
def umls(data):
    return read_graphs([data / "umls" / f"{split}.txt" for split in ("train", "valid", "test")])


def pretrained(data, name, graph, **settings):
    return Ultra.create(graph, 60, {"weights": str(data / "ultra" / f"{name}.pth")} | settings)


def published_mrr(model, train, valid, test):
    """Both directions, filtered on every split, with ties against the answer."""
    asked = test.adjacency
    pairs, row = np.unique(np.stack([asked.source, asked.relation]), axis=1, return_inverse=True)
    scores = model.bind(train, Alignment.identity(train)).score(*torch.tensor(pairs).long()).numpy()[row]
    of_answers = scores[np.arange(len(asked)), asked.target]
    for split in (train, valid, test):
        owner, edges = split.adjacency.edges_from(asked.source, asked.relation)
        scores[owner, split.adjacency.target[edges]] = -np.inf
    return (1 / (1 + (scores >= of_answers[:, None]).sum(1))).mean()


@pytest.mark.parametrize(("name", "mrr"), [("ultra_3g", 0.696007), ("ultra_50g", 0.806107), ("ultraquery", 0.653225)])
def test_umls_figures(data, umls, name, mrr):
    model = pretrained(data, name, umls[0])
    assert model.settings.weights == name
    assert model.trainer(umls[0], 0).finished
    assert published_mrr(model, *umls) == pytest.approx(mrr, abs=2e-4)


@pytest.mark.parametrize("name", ["ultra_3g", "ultraquery"])
def test_fine_tuning_reaches_every_weight(data, umls, name):
    model = pretrained(data, name, umls[0], fineTune=True)
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    trainer = model.trainer(umls[0], 0)
    assert all(0 < trainer.step(0) < 5 for _ in range(2))
    assert not any(torch.equal(before[key], tensor) for key, tensor in model.state_dict().items())


@pytest.mark.parametrize("name", ["ultra_3g", "ultraquery"])
def test_a_new_type_is_answered_and_an_empty_set_is_not(data, umls, name):
    graph = umls[0]
    renamed = replace(graph, types=tuple(f"new {type_}" for type_ in graph.types))
    unseen = replace(Alignment.identity(graph), relations=np.full(graph.num_relations, -1))
    sets = torch.zeros(2, graph.num_entities)
    sets[0, graph.head[0]] = 1
    relations = torch.full((2,), 2 * int(graph.type[0]))
    projected = pretrained(data, name, graph).bind(renamed, unseen).project(sets, relations)
    assert projected[0, graph.tail[0]] > 0.5
    assert not projected[1].any()


@pytest.mark.parametrize("members", [[], [7], [7, 8, 150]])
def test_the_first_layers_shortcut_is_exact(members):
    torch.manual_seed(0)
    triples = np.random.default_rng(0).integers([200, 2, 200], size=(400, 3))
    triples[:3] = [7, 0, 7], [7, 0, 8], [7, 1, 8]
    adjacency = Graph(pa.nulls(200, pa.string()), ("r", "s"), *triples.T.astype(np.int32)).adjacency
    network, sets = Network(conditions_forwards=False), torch.zeros(2, 200)
    sets[:, members] = torch.rand(2, len(members))
    inputs = Edges.of(adjacency), sets, network.condition(relation_graph(adjacency), torch.tensor([0, 3]))
    first_hop = first_hop_of(adjacency, sets)
    assert first_hop.edges.num_nodes < 30
    torch.testing.assert_close(network(*inputs, first_hop), network(*inputs))


def test_relation_graph_by_hand():
    # a -r-> b -s-> c, with relations r = 0, its inverse 1, s = 2 and its inverse 3.
    graph = Graph(pa.array(["a", "b", "c"]), ("r", "s"), *np.array([[0, 1], [0, 1], [1, 2]], np.int32))
    receiver, sender, kind, _ = (column.tolist() for column in relation_graph(graph.adjacency).listed[0])
    into_r = {(other, how) for own, other, how in zip(receiver, sender, kind, strict=True) if own == 0}
    assert into_r == {(0, 0), (0, 1), (3, 1), (1, 2), (1, 3), (2, 3)}


def test_other_files_all_get_one_message(tmp_path):
    torch.save({"model": {}}, tmp_path / "unpublished.pth")
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    messages = set()
    for name in ("unpublished.pth", "empty", "pipe", "absent", ".", "nul\0", "x" * 5000):
        with pytest.raises(InputError, match="ultra_3g") as error:
            weights.load_weights(str(tmp_path / name))
        messages.add(str(error.value).replace(str(tmp_path / name), ""))
    assert len(messages) == 1


def test_auto_takes_it_up_once_its_weights_are_at_hand(data, umls, tmp_path, monkeypatch):
    monkeypatch.setattr(weights.paths, "cache", lambda: tmp_path)
    assert "ultra" not in plan(Recipe(), umls[0])[0]
    assert "ultra" in plan(Recipe(settings={"ultra": {"weights": "ultra_3g"}}), umls[0])[0]
    (tmp_path / "ultra").symlink_to(data / "ultra")
    assert "ultra" in plan(Recipe(), umls[0])[0]


def test_a_download_is_checked_and_kept(tmp_path, monkeypatch):
    content, published = io.BytesIO(), tmp_path / "ultra_3g.pth"
    torch.save({"model": {"model.model.x": torch.ones(1)}}, content)
    monkeypatch.setattr(weights, "PUBLISHER", tmp_path.as_uri())
    monkeypatch.setattr(weights.paths, "cache", lambda: tmp_path / "cache")
    monkeypatch.setitem(weights.SHA256, "ultra_3g", hashlib.sha256(content.getvalue()).hexdigest())

    with pytest.raises(RetryableError, match="Could not download"):
        weights.load_weights("ultra_3g")
    published.write_bytes(content.getvalue()[:-1])
    with pytest.raises(RetryableError, match="hash"):
        weights.load_weights("ultra_3g")
    assert not (tmp_path / "cache").exists()

    published.write_bytes(content.getvalue())
    weights.load_weights("ultra_3g")
    published.unlink()
    assert weights.load_weights("ultra_3g") == ("ultra_3g", {"x": torch.ones(1)})
