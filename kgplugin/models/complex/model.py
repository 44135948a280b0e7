"""ComplEx (Trouillon et al., 2016): score(u, r, v) = Re <e_u, w_r, conj(e_v)>, with a w for each direction of r."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels.precision import fastest_dtype
from kgplugin.models.complex.gradients import multiply
from kgplugin.models.complex.settings import ComplExSettings
from kgplugin.models.complex.trainer import ComplExTrainer
from kgplugin.models.protocol import Model, Predictor, Trainer
from kgplugin.options import parse_options

_FEWEST_ROUGH_VALUES = 2**20  # of the entity table, below which scores are always exact
_MOST_VALUES = 2**24  # of the entity table, unless that leaves fewer than 32 complex numbers an entity
_EDGES_A_SECOND = 60_000


class ComplEx(Model):
    method = "complex"
    Settings = ComplExSettings
    needs_keys = True

    def __init__(self, settings: ComplExSettings) -> None:
        super().__init__(settings)
        width = 2 * settings.rank  # the real parts, then the imaginary ones
        self.entities = nn.Parameter(torch.empty(settings.entities, width), requires_grad=False)
        self.relations = nn.Parameter(torch.empty(settings.relations, width), requires_grad=False)
        # Entities, then relations, that had an edge to learn from.
        self.learned = nn.Buffer(torch.zeros(settings.entities + settings.relations, dtype=torch.bool))

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        edges = len(graph.adjacency)
        small_and_dense = graph.num_entities < min(edges / 10, 5000)
        defaults = {
            "regularization": 0.025 if small_and_dense else 0.05,
            "rank": default_rank(graph, seconds),
            "batchSize": int(np.clip(edges // 16, 32, 1024)),
        }
        sizes = {"entities": graph.num_entities, "relations": graph.num_relations}
        model = cls(parse_options(ComplExSettings, defaults | dict(overrides) | sizes))
        generator = torch.Generator().manual_seed(seed)
        model.entities.normal_(std=1e-3, generator=generator)
        model.relations.normal_(std=1e-3, generator=generator)
        return model

    @classmethod
    def memory(cls, graph: Graph) -> int:
        return 5 * 8 * default_rank(graph, np.inf) * graph.num_entities + 200 * graph.num_statements

    @classmethod
    def fewest_seconds(cls, graph: Graph) -> float:
        """Every vector must be trained some dozens of times."""
        return min(len(graph.adjacency), 40 * graph.num_entities) / _EDGES_A_SECOND

    def variants(self) -> list[dict[str, Any]]:
        return [{"regularization": round(self.settings.regularization * factor, 6)} for factor in (0.5, 2)]

    def trainer(self, graph: Graph, seed: int) -> Trainer:
        self.mark_learned(graph)
        return ComplExTrainer(self.entities.data, self.relations.data, self.settings, graph.adjacency, seed)

    def mark_learned(self, graph: Graph) -> None:
        adjacency = graph.adjacency
        edges = np.concatenate([adjacency.degree, np.bincount(adjacency.relation, minlength=graph.num_relations)])
        self.learned.logical_or_(torch.as_tensor(edges > 0, device=self.learned.device))

    def bind(self, graph: Graph, alignment: Alignment) -> "ComplExPredictor":
        return ComplExPredictor(self, graph, alignment)


def default_rank(graph: Graph, seconds: float) -> int:
    """The widest vectors that fit in memory and leave time for some twenty passes over the edges."""
    affordable = min(2e6 * seconds / max(len(graph.adjacency), 1), _MOST_VALUES / 2 / max(graph.num_entities, 1))
    useful = 2 * graph.num_entities
    return int(2 ** np.floor(np.log2(np.clip(min(affordable, useful), 32, 512))))


class ComplExPredictor(Predictor):
    def __init__(self, model: ComplEx, graph: Graph, alignment: Alignment) -> None:
        self.graph = graph
        self.device = model.entities.device
        learned_entities, learned_relations = np.split(model.learned.cpu().numpy(), [len(model.entities)])
        self.scorable = (alignment.entities >= 0) & learned_entities[alignment.entities]
        known_relations = (alignment.relations >= 0) & learned_relations[alignment.relations]
        self._entities = aligned_rows(model.entities, alignment.entities)
        self._rough_entities = cache(partial(_low_precision, self._entities))
        self._relations = aligned_rows(model.relations, alignment.relations)
        self._unknown_entity = torch.as_tensor(~self.scorable, device=self.device)
        self._unknown_relation = torch.as_tensor(~known_relations, device=self.device)
        self._unknown_targets = self._unknown_entity.nonzero()[:, 0]

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self._against(self._entities, sources, relations)

    def rough_score(
        self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None
    ) -> Tensor:
        return self._against(self._rough_entities(), sources, relations)

    def score_at(self, sources: Tensor, relations: Tensor, targets: Tensor) -> Tensor:
        queries = multiply(self._entities[sources], self._relations[relations])
        scores = torch.stack([self._entities[own] @ query for own, query in zip(targets, queries, strict=True)])
        unknown = self._unknown_entity[sources] | self._unknown_relation[relations]
        return scores.masked_fill_(self._unknown_entity[targets] | unknown[:, None], -torch.inf)

    def _against(self, targets: Tensor, sources: Tensor, relations: Tensor) -> Tensor:
        queries = multiply(self._entities[sources], self._relations[relations]).to(targets.dtype)
        # With the large table on the left, the library reads it in place and does not repack it.
        scores = (targets @ queries.T).T.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
        scores.index_fill_(1, self._unknown_targets, -torch.inf)
        unknown = self._unknown_entity[sources] | self._unknown_relation[relations]
        return scores.index_fill_(0, unknown.nonzero()[:, 0], -torch.inf)


def _low_precision(table: Tensor) -> Tensor:
    return table.to(fastest_dtype()) if table.is_cpu and table.numel() >= _FEWEST_ROUGH_VALUES else table


def aligned_rows(table: Tensor, ids: Ints) -> Tensor:
    """The table in the graph's order, without a copy where that is its own."""
    return table.data if np.array_equal(ids, np.arange(len(table))) else table.data[torch.tensor(ids).long()]
