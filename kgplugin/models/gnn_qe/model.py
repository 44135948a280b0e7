"""GNN-QE (Zhu et al., 2022): P(v) = sigmoid(MLP(h_v)), where h is a graph network started from the input set.

It keeps nothing for any entity, so it scores entities that it has never seen. See docs/methods/gnn-qe.md for where it
departs from the paper.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.gnn_qe.network import Network
from kgplugin.models.gnn_qe.projection import scatter_logits, set_mass, with_stored
from kgplugin.models.gnn_qe.settings import GnnQeSettings
from kgplugin.models.gnn_qe.subgraph_sampler import SubgraphSampler
from kgplugin.models.gnn_qe.trainer import GnnQeTrainer
from kgplugin.models.protocol import Model
from kgplugin.models.set_predictor import SetPredictor
from kgplugin.options import parse_options

_QUERIES_AT_ONCE = 16
_STORED_LOGIT = 10.0
_SMALL_GRAPH_EDGES = 2**14  # that a graph of few entities may keep
_SHORT_BUDGET_SECONDS = 60
_SHORT_BUDGET = {"neighborhood": 1024, "batchSize": 8}


class GnnQe(Model):
    method = "gnn-qe"
    Settings = GnnQeSettings
    needs_keys = False
    is_transductive = False

    def __init__(self, settings: GnnQeSettings, seed: int = 0) -> None:
        super().__init__(settings)
        self.network = Network(settings, torch.Generator().manual_seed(seed))
        self.learned = nn.Buffer(torch.zeros(settings.relations + 1, dtype=torch.bool))  # had an edge to learn from

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        fan_in = int(np.clip(_SMALL_GRAPH_EDGES // max(graph.num_entities, 1), 16, 256))
        defaults = {"fanIn": fan_in, **(_SHORT_BUDGET if seconds < _SHORT_BUDGET_SECONDS else {})}
        return cls(parse_options(GnnQeSettings, {**defaults, **overrides, "relations": graph.num_relations}), seed)

    @classmethod
    def memory(cls, graph: Graph) -> int:
        return 2**27 + 1000 * graph.num_entities + 200 * graph.num_statements

    @classmethod
    def fewest_seconds(cls, graph: Graph) -> float:
        """Each question reads a value of every entity, and the edges of its neighbourhood."""
        degree = np.sort(graph.adjacency.degree)
        typical = degree[np.cumsum(degree).searchsorted(len(graph.adjacency) / 2)]  # at the median edge's end
        return graph.num_entities / 4000 + min(typical / 30, len(graph.adjacency) / 20_000)

    def trainer(self, graph: Graph, seed: int) -> GnnQeTrainer:
        edges = np.bincount(graph.adjacency.relation, minlength=len(self.learned))
        self.learned.logical_or_(torch.as_tensor(edges > 0, device=self.learned.device))
        return GnnQeTrainer(self.network, self.settings, graph.adjacency, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> "GnnQePredictor":
        return GnnQePredictor(self, graph, alignment)


class GnnQePredictor(SetPredictor):
    def __init__(self, model: GnnQe, graph: Graph, alignment: Alignment) -> None:
        self._rows = torch.tensor(alignment.relations, dtype=torch.int64, device=model.learned.device)
        super().__init__(graph, model.learned[self._rows])
        self._network = model.network
        self._sampler = SubgraphSampler(graph.adjacency, model.settings.neighborhood, model.settings.fan_in)

    def logits(self, sets: Tensor, relations: Tensor) -> Tensor:
        logits, carried = self._guess(sets, relations)
        return logits.masked_fill_(carried > 0, _STORED_LOGIT)

    @torch.no_grad()
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        sets = sets * self.linked
        scale = set_mass(sets)
        logits, carried = self._guess(sets / scale, relations)
        if qualifiers:  # the network ignores them, so it cannot tell which stored edges count
            carried[[bool(given) for given in qualifiers]] = 0
        return with_stored(self.rule_out(logits, sets, relations).sigmoid_(), carried).mul_(scale)

    def _guess(self, sets: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of guessed edges, and what stored edges carry. Both are [batch, entities]."""
        logits, carried = torch.empty_like(sets), torch.empty_like(sets)
        step = self._network.batch_size(_QUERIES_AT_ONCE, self._sampler)
        for start in range(0, len(sets), step):
            part = slice(start, start + step)
            subgraphs = self._sampler.sample(sets[part].cpu().numpy(), relations[part].cpu().numpy(), self.device)
            logits[part] = scatter_logits(subgraphs, self._network(subgraphs, relations[part], self._rows))
            carried[part] = subgraphs.carried
        return logits, carried
