"""QUEST (Jahin et al., 2026), which extends ssCDL. Two heads share one table of entity vectors:

    rank(h, r, t)       = Re <e_h, w_r, conj(e_t)>
    confidence(h, r, t) = softmax over 101 bins of MLP(e_h, r, e_t, what the graph around the triple states)

The second sees only stated triples, so it says how sure a source would be of a triple, not whether the triple holds.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.complex.model import ComplEx, ComplExPredictor, default_rank
from kgplugin.models.quest.bins import intervals, point_estimates
from kgplugin.models.quest.evidence import FEATURES, surroundings_of
from kgplugin.models.quest.head import Head, Triples
from kgplugin.models.quest.losses import TaskWeights
from kgplugin.models.quest.settings import QuestSettings
from kgplugin.models.quest.trainer import QuestTrainer
from kgplugin.options import parse_options
from kgplugin.progress import Progress

_GENERATOR_HIDDEN = 32
_HIGHEST_RANK = 128
_CHUNK = 8192


class Quest(ComplEx):
    method = "quest"
    Settings = QuestSettings
    is_data_parallel = False

    def __init__(self, settings: QuestSettings) -> None:
        super().__init__(settings)
        self.head = Head(settings, settings.hidden)
        self.generator = Head(settings, _GENERATOR_HIDDEN)
        self.task_weights = TaskWeights()
        self.started = nn.Buffer(torch.tensor(False))  # whether the spectral start is over
        self.rates_confidences = nn.Buffer(torch.tensor(False))  # whether it had any to learn from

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
        torch.manual_seed(seed)
        defaults = {
            "rank": min(default_rank(graph, seconds), _HIGHEST_RANK),
            "batchSize": int(np.clip(len(graph.adjacency) // 16, 32, 1024)),
        }
        sizes = {"entities": graph.num_entities, "relations": graph.num_relations}
        model = cls(parse_options(QuestSettings, defaults | dict(overrides) | sizes))
        for table in model.entities, model.relations:
            nn.init.xavier_uniform_(table)
        return model

    def trainer(self, graph: Graph, seed: int) -> QuestTrainer:
        self.mark_learned(graph)
        self.rates_confidences.fill_(self.is_applicable(graph, {}))
        return QuestTrainer(self, graph, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> "QuestPredictor":
        return QuestPredictor(self, graph, alignment)

    def features(self, graph: Graph, heads: Ints, types: Ints, tails: Ints) -> Tensor:
        """float32 [batch, FEATURES]: the evidence for each triple, or zeros where that is turned off."""
        features = torch.zeros(len(heads), FEATURES)
        for start in range(0, len(heads) if self.settings.evidence else 0, _CHUNK):
            part = slice(start, start + _CHUNK)
            features[part] = torch.from_numpy(surroundings_of(graph).features(heads[part], types[part], tails[part]))
        return features.to(self.entities.device)


class Estimates(NamedTuple):
    """float32 [triples]"""

    predicted: Floats
    low: Floats
    high: Floats


class QuestPredictor(ComplExPredictor):
    def __init__(self, model: Quest, graph: Graph, alignment: Alignment) -> None:
        super().__init__(model, graph, alignment)
        self._model, self.rates_confidences = model, bool(model.rates_confidences)
        self._types = (alignment.relations[::2] // 2) % len(model.head.from_type)

    def estimate_confidence(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor | None:
        if not self.rates_confidences:
            return None
        backwards = relations % 2 == 1
        triples = torch.where(backwards, tails, heads), relations // 2, torch.where(backwards, heads, tails)
        return torch.from_numpy(self.estimate(torch.stack(triples).cpu().numpy(), Progress()).predicted).to(self.device)

    @torch.no_grad()
    def estimate(self, triples: Ints, progress: Progress, plausibility: Floats | None = None) -> Estimates:
        """triples: [3, triples], as heads, types and tails.

        `plausibility` is the probability that each holds at all. One that does not has the confidence zero.
        """
        estimates = np.empty((3, triples.shape[1]), np.float32)
        for start in range(0, triples.shape[1], _CHUNK):
            progress.check()
            part = slice(start, start + _CHUNK)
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
