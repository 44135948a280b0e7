"""QUEST's weights, which its trainers and predictors share."""

import torch
from torch import Tensor, nn

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.models.complex.model import ComplEx
from kgplugin.models.quest.confidence_head import ConfidenceHead
from kgplugin.models.quest.features import FEATURES, confidence_features
from kgplugin.models.quest.losses import TaskWeights
from kgplugin.models.quest.settings import QuestSettings

CHUNK = 8192  # triples at a time
_GENERATOR_HIDDEN = 32


class QuestNetwork(ComplEx):
    """ComplEx's tables, the confidence head, the generator of pseudo labels, and the weights of the two tasks."""

    def __init__(self, settings: QuestSettings, seed: int = 0) -> None:
        super().__init__(settings)
        generator = torch.Generator().manual_seed(seed)
        self.head = ConfidenceHead(settings, settings.hidden, generator)
        self.generator = ConfidenceHead(settings, _GENERATOR_HIDDEN, generator)
        for table in self.entities, self.relations:
            nn.init.xavier_uniform_(table, generator=generator)
        self.task_weights = TaskWeights()
        self.started = nn.Buffer(torch.tensor(False))  # whether the spectral start is over
        self.rates_confidences = nn.Buffer(torch.tensor(False))  # whether it had any to learn from

    def features(self, graph: Graph, heads: Ints, types: Ints, tails: Ints) -> Tensor:
        """float32 [batch, FEATURES]: each triple's neighbourhood features, or zeros where that is turned off."""
        features = torch.zeros(len(heads), FEATURES)
        for start in range(0, len(heads) if self.settings.evidence else 0, CHUNK):
            part = slice(start, start + CHUNK)
            features[part] = torch.from_numpy(
                confidence_features(graph).features(heads[part], types[part], tails[part])
            )
        return features.to(self.entities.device)
