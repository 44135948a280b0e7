"""Runs a model on a sampled subgraph for each hop, for graphs above `MAX_UNBOUNDED`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, best_first
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.proposals import Proposals
from kgplugin.inference.regions import Regions
from kgplugin.inference.rows import Within
from kgplugin.inference.scorer import LinkScorer
from kgplugin.inference.withheld import Withheld
from kgplugin.models.protocol import Predictor

Binder = Callable[[Graph, Alignment, Within | None], LinkScorer]

MAX_UNBOUNDED = 150_000  # entities
REGION_SIZE = 16_000
SOURCES_A_REGION = 256  # in completion
_STRONGEST = 64  # of a set's members


def is_large(graph: Graph) -> bool:
    return graph.num_entities > MAX_UNBOUNDED


def needs_bounds(predictor: Predictor) -> bool:
    """A region has no qualifiers, so a model that uses them always sees the whole graph."""
    return is_large(predictor.graph) and not predictor.uses_qualifiers


class BoundedScorer:
    """As `LinkScorer`, with guesses in the region around the sources. It ignores qualifiers."""

    def __init__(self, bind: Binder, alignment: Alignment, whole: Predictor) -> None:
        """`whole` is what `bind` gives for the whole graph and its `alignment`."""
        self._bind_to, self._alignment, self.predictor, self.graph = bind, alignment, whole, whole.graph
        self._regions, self._routes = Regions(whole.graph, REGION_SIZE), cache(whole.routes)

    def in_bulk(self) -> "BoundedScorer":
        return self

    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        projected = np.zeros(sets.shape, np.float32)
        for row, (members, relation) in enumerate(zip(sets.cpu().numpy(), relations.tolist(), strict=True)):
            sources = best_first(members, np.flatnonzero(members > 0), _STRONGEST)
            entities, scorer = self._bind(sources, members[sources], relation)
            inside = scorer.project(sets.new_tensor(members[entities])[None], relations[row : row + 1])
            projected[row, entities] = inside[0].cpu().numpy()
        return torch.from_numpy(projected).to(sets.device)

    def guess(self, sources: Ints, relation: int, qualifiers: QualifierSet = ()) -> Floats:
        entities, scorer = self._bind(sources, np.ones(len(sources)), relation)
        probabilities = np.zeros((len(sources), self.graph.num_entities), np.float32)
        probabilities[:, entities] = scorer.guess(entities.searchsorted(sources), relation)
        return probabilities

    def propose(
        self,
        sources: Ints,
        relations: Ints,
        top_k: int,
        candidates: Candidates | None = None,
        qualifiers: QualifierSet = (),
    ) -> Proposals:
        """For sources that are sorted by relation."""
        found, stored = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))], self.graph.stored
        candidates = candidates or Candidates(self.graph)
        if not self.graph.positive.all():  # a region has no edges of zero confidence
            _, edges = stored.edges_from(sources, relations)
            links = zip(
                *(column[edges].tolist() for column in (stored.source, stored.relation, stored.target)), strict=True
            )
            candidates = Candidates(self.graph, Withheld([*candidates.withheld.links, *links]), candidates.any_label)
        for part, entities, scorer in self.in_regions(sources, relations):
            local = entities.searchsorted(sources[part])
            rows, targets, confidence = scorer.in_bulk().propose(local, relations[part], top_k, candidates)
            found.append((part.start + rows, entities[targets], confidence))
        rows, targets, confidence = map(np.concatenate, zip(*found, strict=True))
        return rows, targets, confidence

    def in_regions(self, sources: Ints, relations: Ints) -> Iterator[tuple[slice, Ints, LinkScorer]]:
        """Runs of rows that have one relation and share a region, each with the region's entities and scorer."""
        cuts = np.union1d(np.arange(0, len(sources), SOURCES_A_REGION), np.flatnonzero(np.diff(relations)) + 1)
        for start, stop in pairwise([*cuts, len(sources)]):
            yield slice(start, stop), *self._bind(sources[start:stop], np.ones(stop - start), int(relations[start]))

    def _bind(self, sources: Ints, weights: Floats, relation: int) -> tuple[Ints, LinkScorer]:
        region = self._regions.around(sources, weights, relation, self._routes(relation))
        alignment = replace(self._alignment, entities=self._alignment.entities[region.entities])
        return region.entities, self._bind_to(region.graph, alignment, (self.graph.adjacency, region.entities))
