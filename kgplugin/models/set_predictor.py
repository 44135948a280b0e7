"""The base of the graph networks' predictors, which follow a relation from a whole set at once."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.logic.projector import Projector
from kgplugin.models.protocol import Predictor


class SetPredictor(Predictor):
    """It knows an entity by its edges alone, so one without any is neither a source nor a target."""

    def __init__(self, graph: Graph, known_relations: Tensor) -> None:
        """known_relations: bool [relations], on the model's device."""
        self.graph, self.device, self.scorable = graph, known_relations.device, graph.adjacency.degree > 0
        self.known_relations = known_relations
        self.linked = torch.as_tensor(self.scorable, device=self.device)
        self._isolated = (~self.linked).nonzero()[:, 0]

    @property
    def projector(self) -> Projector:
        return self

    @abstractmethod
    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        """See `Projector`."""

    @abstractmethod
    def logits(self, sets: Tensor, relations: Tensor) -> Tensor:
        """float32 [batch, entities], like `sets`."""

    @torch.no_grad()
    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        sets = torch.zeros(len(sources), self.graph.num_entities, device=self.device)
        sets.scatter_(1, sources[:, None], self.linked[sources, None].float())
        return self.rule_out(self.logits(sets, relations), sets, relations)

    def rule_out(self, logits: Tensor, sets: Tensor, relations: Tensor) -> Tensor:
        """Put -inf, in place, for isolated targets, empty sets and unknown relations."""
        unanswerable = ~self.known_relations[relations] | (sets.sum(1) == 0)
        logits.index_fill_(0, unanswerable.nonzero()[:, 0], -torch.inf)
        return logits.index_fill_(1, self._isolated, -torch.inf)
