"""A model on a large graph: for each hop it is bound to a region, so its cost does not grow with the graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kgplugin.catalog.trained_model import TrainedModel, bind_heads
from kgplugin.graph.arrays import Floats, Ints, best_first, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.candidates import candidates_of
from kgplugin.inference.guesses import guess
from kgplugin.inference.proposals import propose
from kgplugin.inference.regions import Regions
from kgplugin.models.protocol import Predictor

Proposals = tuple[Ints, Ints, Floats]
Binder = Callable[[Graph, Alignment], Predictor]

MOST_ENTITIES_UNBOUNDED = 150_000
REGION_SIZE = 16_000
SOURCES_A_REGION = 256  # in completion
_STRONGEST = 64  # of a set's members


def needs_bounds(predictor: Predictor) -> bool:
    """A region has no qualifiers, so a model that uses them always sees the whole graph."""
    return predictor.graph.num_entities > MOST_ENTITIES_UNBOUNDED and not predictor.uses_qualifiers


def proposer(model: TrainedModel, predictor: Predictor) -> Callable[..., Proposals]:
    """`propose` for this predictor, within regions if its graph is large."""
    return BoundedModel.of(model, predictor).propose if needs_bounds(predictor) else partial(propose, predictor)


class BoundedModel:
    """A `Projector` whose guesses lie in the region around a set's strongest members. It ignores qualifiers."""

    def __init__(self, bind: Binder, alignment: Alignment, whole: Predictor) -> None:
        """`whole` is what `bind` gives for the whole graph and its `alignment`."""
        self._bind_to, self._alignment, self._graph = bind, alignment, whole.graph
        self._regions, self._routes = Regions(whole.graph, REGION_SIZE), cache(whole.routes)

    @classmethod
    def of(cls, model: TrainedModel, whole: Predictor) -> Self:
        bind = partial(bind_heads, model.members, model.heads, model.record.fallback)
        return cls(bind, model.vocabulary.align(whole.graph), whole)

    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        projected = np.zeros(sets.shape, np.float32)
        for row, (members, relation) in enumerate(zip(sets.cpu().numpy(), relations.tolist(), strict=True)):
            sources = best_first(members, np.flatnonzero(members > 0), _STRONGEST)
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
        """As `proposals.propose`, for sources that are sorted by relation."""
        found, candidates = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))], candidates_of(self._graph)
        for part, entities, predictor in self.in_regions(sources, relations):
            own, start, relation = sources[part], part.start, int(relations[part.start])
            # A region has no labels, and no edges of zero confidence.
            stored_rows, edges = self._graph.stored.edges_from(own, relation)
            rows = np.concatenate([stored_rows, excluded[0] - start])
            targets = find_sorted(entities, np.concatenate([self._graph.stored.target[edges], excluded[1]]))
            inside = (targets >= 0) & (rows >= 0) & (rows < len(own))
            asked = entities.searchsorted(own), relations[part], top_k, (rows[inside], targets[inside])
            rows, targets, confidence = propose(predictor.in_bulk(), *asked)
            allowed = candidates.sources(relation)[own[rows]] & candidates.targets(relation)[entities[targets]]
            found.append((start + rows[allowed], entities[targets[allowed]], confidence[allowed]))
        rows, targets, confidence = map(np.concatenate, zip(*found, strict=True))
        return rows, targets, confidence

    def in_regions(self, sources: Ints, relations: Ints) -> Iterator[tuple[slice, Ints, Predictor]]:
        """Runs of rows that have one relation and share a region, each with the region's entities and predictor."""
        cuts = np.union1d(np.arange(0, len(sources), SOURCES_A_REGION), np.flatnonzero(np.diff(relations)) + 1)
        for start, stop in pairwise([*cuts, len(sources)]):
            yield slice(start, stop), *self._bind(sources[start:stop], np.ones(stop - start), int(relations[start]))

    def _bind(self, sources: Ints, weights: Floats, relation: int) -> tuple[Ints, Predictor]:
        region = self._regions.around(sources, weights, relation, self._routes(relation))
        alignment = replace(self._alignment, entities=self._alignment.entities[region.entities])
        predictor = self._bind_to(region.graph, alignment)
        predictor.within = predictor.in_bulk().within = self._graph.adjacency, region.entities
        return region.entities, predictor
