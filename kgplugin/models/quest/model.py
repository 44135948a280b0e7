"""QUEST (Jahin et al., 2026), which extends ssCDL. Two heads share one table of entity vectors:

    rank(h, r, t)       = Re <e_h, w_r, conj(e_t)>
    confidence(h, r, t) = softmax over 101 bins of MLP(e_h, r, e_t, what the graph around the triple states)

The second sees only stated triples, so it says how sure a source would be of a triple, not whether the triple holds.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, oriented, type_of
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.complex.model import ComplExPredictor, default_rank
from kgplugin.models.protocol import ConfidenceEstimator, Estimates
from kgplugin.models.quest.bins import intervals, point_estimates
from kgplugin.models.quest.confidence_head import Triples
from kgplugin.models.quest.network import CHUNK, QuestNetwork
from kgplugin.models.quest.settings import QuestSettings
from kgplugin.models.quest.trainer import QuestTrainer
from kgplugin.options import parse_options
from kgplugin.progress import Progress

_HIGHEST_RANK = 128


class Quest(QuestNetwork):
    method = "quest"
    Settings = QuestSettings
    is_data_parallel = False

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        return graph.confidence is not None and not np.isnan(graph.confidence).all()

    @classmethod
    def is_required(cls, graph: Graph) -> bool:
        return cls.is_applicable(graph, {})

    @classmethod
    def memory(cls, graph: Graph) -> int:
        table = 8 * min(default_rank(graph, np.inf), _HIGHEST_RANK) * graph.num_entities
        return 12 * table + 600 * graph.num_statements

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        defaults = {
            "rank": min(default_rank(graph, seconds), _HIGHEST_RANK),
            "batchSize": int(np.clip(len(graph.adjacency) // 16, 32, 1024)),
        }
        sizes = {"entities": graph.num_entities, "relations": graph.num_relations}
        return cls(parse_options(QuestSettings, defaults | dict(overrides) | sizes), seed)

    def trainer(self, graph: Graph, seed: int) -> QuestTrainer:
        self.mark_learned(graph)
        self.rates_confidences.fill_(self.is_applicable(graph, {}))
        return QuestTrainer(self, graph, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> "QuestPredictor":
        return QuestPredictor(self, graph, alignment)


class QuestPredictor(ComplExPredictor):
    def __init__(self, model: Quest, graph: Graph, alignment: Alignment) -> None:
        super().__init__(model, graph, alignment)
        self._model, self._rates_confidences = model, bool(model.rates_confidences)
        self._types = type_of(alignment.relations[directed(np.arange(len(graph.types)))]) % len(model.head.from_type)

    @property
    def confidence_estimator(self) -> ConfidenceEstimator | None:
        return self if self._rates_confidences else None

    def estimate_confidence(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor | None:
        if not self._rates_confidences:
            return None
        heads, tails = oriented(relations, heads, tails)
        triples = heads, type_of(relations), tails
        return torch.from_numpy(self.estimate(torch.stack(triples).cpu().numpy(), Progress()).predicted).to(self.device)

    @torch.no_grad()
    def estimate(self, triples: Ints, progress: Progress, plausibility: Floats | None = None) -> Estimates:
        estimates = np.empty((3, triples.shape[1]), np.float32)
        for start in range(0, triples.shape[1], CHUNK):
            progress.check()
            part = slice(start, start + CHUNK)
            distributions = self._distributions(triples[:, part])
            predicted = point_estimates(distributions, self._model.settings.sigma).clamp(0, 1)
            if plausibility is not None:
                holds = predicted.new_tensor(plausibility[part])
                distributions, predicted = distributions * holds[:, None], predicted * holds
                distributions[:, 0] += 1 - holds
            estimates[:, part] = torch.stack([predicted, *intervals(distributions, predicted)]).cpu().numpy()
        return Estimates(*estimates)

    def _distributions(self, triples: Ints) -> Tensor:
        """float32 [triples, BINS]. A new entity or type is judged by the graph around it alone."""
        ends = torch.as_tensor(triples[::2].T.copy(), device=self.device).long()
        vectors = (self._entities[ends] * ~self._unknown_entity[ends, None]).flatten(1)
        types = torch.as_tensor(self._types[triples[1]], device=self.device).long()
        return self._model.head(Triples(vectors, types, self._model.features(self.graph, *triples))).softmax(1)
