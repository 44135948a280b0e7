"""A model on a large graph: for each hop it is bound to a region, so its cost does not grow with the graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.models.guesses import guess
from kgplugin.models.protocol import Predictor
from kgplugin.query.answers import best_first
from kgplugin.query.candidates import candidates_of
from kgplugin.query.regions import Regions
from kgplugin.training.proposals import propose
from kgplugin.training.trained import TrainedModel, bind_heads

Proposals = tuple[Ints, Ints, Floats]

MOST_ENTITIES_UNBOUNDED = 150_000
REGION_SIZE = 16_000
_SOURCES = 64


def needs_bounds(predictor: Predictor) -> bool:
    """A region has no qualifiers, so a model that uses them always sees the whole graph."""
    return predictor.graph.num_entities > MOST_ENTITIES_UNBOUNDED and not predictor.uses_qualifiers


def proposer(model: TrainedModel, predictor: Predictor) -> Callable[..., Proposals]:
    """`propose` for this predictor, within regions if its graph is large."""
    return BoundedModel(model, predictor.graph).propose if needs_bounds(predictor) else partial(propose, predictor)


class BoundedModel:
    """A `Projector` whose guesses lie in the region around a set's strongest members. It ignores qualifiers."""

    def __init__(self, model: TrainedModel, graph: Graph) -> None:
        self._model, self._graph = model, graph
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

    def propose(
        self, sources: Ints, relations: Ints, top_k: int, excluded: tuple[Ints, Ints], qualifiers: QualifierSet
    ) -> Proposals:
        """As `proposals.propose`, for sources that are sorted by relation. Several share each region."""
        found, candidates = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))], candidates_of(self._graph)
        cuts = np.union1d(np.arange(0, len(sources), _SOURCES), np.flatnonzero(np.diff(relations)) + 1)
        for start, stop in pairwise([*cuts, len(sources)]):
            own, relation = sources[start:stop], int(relations[start])
            entities, predictor = self._bind(own, np.ones(len(own)), relation)
            # A region may lack some of a source's edges, and has no labels.
            stored_rows, edges = self._graph.stored.edges_from(own, relation)
            rows = np.concatenate([stored_rows, excluded[0] - start])
            targets = find_sorted(entities, np.concatenate([self._graph.stored.target[edges], excluded[1]]))
            inside = (targets >= 0) & (rows >= 0) & (rows < len(own))
            asked = entities.searchsorted(own), relations[start:stop], top_k, (rows[inside], targets[inside])
            rows, targets, confidence = propose(predictor.in_bulk(), *asked)
            allowed = candidates.sources(relation)[own[rows]] & candidates.targets(relation)[entities[targets]]
            found.append((start + rows[allowed], entities[targets[allowed]], confidence[allowed]))
        rows, targets, confidence = map(np.concatenate, zip(*found, strict=True))
        return rows, targets, confidence

    def _bind(self, sources: Ints, weights: Floats, relation: int) -> tuple[Ints, Predictor]:
        model, region = self._model, self._regions.around(sources, weights, relation)
        alignment = replace(self._alignment, entities=self._alignment.entities[region.entities])
        return region.entities, bind_heads(model.members, model.heads, model.record.fallback, region.graph, alignment)
