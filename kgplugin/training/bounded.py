"""A model on a large graph: for each hop it is bound to a region, so its cost does not grow with the graph."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.models.guesses import guess
from kgplugin.models.protocol import Predictor
from kgplugin.query.answers import best_first
from kgplugin.query.regions import Regions
from kgplugin.training.trained import TrainedModel, bind_heads

REGION_SIZE = 16_000
_SOURCES = 64


class BoundedModel:
    """A `Projector` whose guesses lie in the region around a set's strongest members. It ignores qualifiers."""

    def __init__(self, model: TrainedModel, graph: Graph) -> None:
        self._model = model
        self._alignment = model.vocabulary.align(graph)
        self._regions = Regions(graph, REGION_SIZE)

    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        projected = np.zeros(sets.shape, np.float32)
        for row, (members, relation) in enumerate(zip(sets.cpu().numpy(), relations.tolist(), strict=True)):
            sources = best_first(members, np.flatnonzero(members > 0), _SOURCES)
            entities, predictor = self._bind(sources, members[sources], relation)
            inside = predictor.project(sets.new_tensor(members[entities])[None], relations[row : row + 1])
            projected[row, entities] = inside[0].cpu().numpy()
        return torch.from_numpy(projected).to(sets.device)

    def guess(self, source: int, relation: int) -> Floats:
        """As `guesses.guess` for one source, float32 [entities]."""
        entities, predictor = self._bind(np.array([source]), np.ones(1), relation)
        sources, relations = torch.tensor([[entities.searchsorted(source)], [relation]], device=predictor.device)
        probabilities = np.zeros(len(self._alignment.entities), np.float32)
        probabilities[entities] = guess(predictor, sources, relations)[0].cpu().numpy()
        return probabilities

    def _bind(self, sources: Ints, weights: Floats, relation: int) -> tuple[Ints, Predictor]:
        model, region = self._model, self._regions.around(sources, weights, relation)
        alignment = replace(self._alignment, entities=self._alignment.entities[region.entities])
        return region.entities, bind_heads(model.members, model.heads, model.record.fallback, region.graph, alignment)
