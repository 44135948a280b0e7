"""ULTRA and UltraQuery (both Galkin et al., 2024).

No weight belongs to an entity or a relation, so one checkpoint answers on any graph, with or without fine-tuning.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, Self

import numpy as np
import torch
from msgspec import Meta, structs
from torch import Tensor

from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels.edges import Edges
from kgplugin.memory import fitting_batch
from kgplugin.models.protocol import Model, Trainer
from kgplugin.models.set_predictor import SetPredictor
from kgplugin.models.ultra.first_hop import first_hop_of
from kgplugin.models.ultra.network import DEPTH, WIDTH, Conditioning, Network, query_bytes, relation_graph
from kgplugin.models.ultra.trainer import FineTuner, ZeroShot
from kgplugin.models.ultra.weights import is_downloaded, load_weights
from kgplugin.options import Options, parse_options

_QUERY_WEIGHTS = "ultraquery"
_LINK_THRESHOLD = 0.8  # of the strongest member: the other checkpoints have only ever seen one source
_QUICK_EDGES = 200_000  # every question passes over them all, and a blend needs thousands of questions
_CACHED_VALUES = 2**25
_STATES_AT_ONCE = 2**14  # larger batches leave the processor's cache
_GPU_QUERIES_AT_ONCE = 32


class UltraSettings(Options):
    weights: str = _QUERY_WEIGHTS  # a checkpoint's name, or the path of a copy
    fine_tune: bool = False
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 5e-4


class Ultra(Model):
    method = "ultra"
    Settings = UltraSettings
    needs_keys = False
    knows_any_type = True
    is_transductive = False

    def __init__(self, settings: UltraSettings) -> None:
        super().__init__(settings)
        self.network = Network(conditions_forwards=settings.weights != _QUERY_WEIGHTS)

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        """Only with weights that the user names, or has downloaded before."""
        return "weights" in overrides or (len(graph.adjacency) <= _QUICK_EDGES and is_downloaded(_QUERY_WEIGHTS))

    @classmethod
    def memory(cls, graph: Graph) -> int:
        return 2**29 + 5000 * graph.num_entities + 200 * graph.num_statements + 60 * graph.num_relations**2

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        settings = parse_options(UltraSettings, overrides)
        name, tensors = load_weights(settings.weights)
        model = cls(structs.replace(settings, weights=name))
        model.network.load_state_dict(tensors)
        return model

    def trainer(self, graph: Graph, seed: int) -> Trainer:
        if not self.settings.fine_tune:
            return ZeroShot()
        return FineTuner(self.network, graph.adjacency, self.settings.learning_rate, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> "UltraPredictor":
        return UltraPredictor(self.network, graph)


class UltraPredictor(SetPredictor):
    def __init__(self, network: Network, graph: Graph) -> None:
        adjacency, device = graph.adjacency, next(network.parameters()).device
        used = np.bincount(adjacency.relation, minlength=graph.num_relations) > 0
        super().__init__(graph, torch.as_tensor(used, device=device))
        self._network, self._edges = network, Edges.of(adjacency).to(device)
        remember = lru_cache(max(_CACHED_VALUES // (DEPTH * WIDTH * max(graph.num_relations, 1)), 1))
        self._conditioning = remember(partial(_condition, network, relation_graph(adjacency).to(device)))

    @torch.no_grad()
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        sets, scale = sets * self.linked, sets.new_ones(1)
        if self._network.conditions_forwards:
            scale = sets.amax(1, keepdim=True).clamp(min=1e-30)
            sets = torch.threshold(sets / scale, _LINK_THRESHOLD, 0)
        return self.rule_out(self.logits(sets, relations), sets, relations).sigmoid_().mul_(scale)

    def logits(self, sets: Tensor, relations: Tensor) -> Tensor:
        wanted = max(_STATES_AT_ONCE // max(sets.shape[1], 1), 1) if sets.is_cpu else _GPU_QUERIES_AT_ONCE
        logits, step = torch.empty_like(sets), fitting_batch(wanted, query_bytes(self._edges), self.device)
        for start in range(0, len(sets), step):
            part = slice(start, start + step)
            each = [self._conditioning(relation) for relation in relations[part].tolist()]
            conditioning = Conditioning(*(torch.cat(column) for column in zip(*each, strict=True)))
            first_hop = first_hop_of(self.graph.adjacency, sets[part])
            logits[part] = self._network(self._edges, sets[part], conditioning, first_hop)
        return logits


def _condition(network: Network, relation_edges: Edges, relation: int) -> Conditioning:
    return network.condition(relation_edges, torch.tensor([relation], device=relation_edges.offsets.device))
