"""A regression from items to items, in the leading directions of the degree-normalised graph.

    N = D_head^-a A D_item^-b = U S V'        scores = D_head^a N V f(S) V' D_item^c

The filter f lies between the ridge of EASE (Steck, 2019) and the sharp cut of GF-CF (Shen et al., 2021). Only U is
stored. The vectors that score are sums over the edges of the graph at hand, so a new head or a new tail is served from
its first edges.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from kgplugin.graph.arrays import Floats, Ints, best_first, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, inverse, is_backwards, type_of
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.gf_cf.factors import Interactions, normalised
from kgplugin.models.gf_cf.trainer import GfCfTrainer
from kgplugin.models.protocol import Model, Predictor
from kgplugin.options import Options, parse_options

_MOST_VALUES = 2**24  # of U, unless that leaves fewer than 32 directions
_FEWEST_EDGES, _FEWEST_AT_A_NODE, _LEAST_SHARE = 300, 3, 0.25
_PRODUCTS_A_SECOND = 2e7  # of an edge or a node and a direction, over a whole training
_OUTSIDE = -3.0  # before the slope: the score of a node that is never at this end of the type
_MOST_REACHED = 512


class GfCfSettings(Options):
    entities: int
    rank: Annotated[int, Meta(ge=1, le=2048)]


class GfCf(Model):
    method = "gf-cf"
    Settings = GfCfSettings
    needs_keys = True
    folds_in = True
    uses_device = False
    is_data_parallel = False

    def __init__(self, settings: GfCfSettings) -> None:
        super().__init__(settings)
        self.directions = nn.Buffer(torch.zeros(settings.entities, settings.rank))  # U
        self.gains = nn.Buffer(torch.zeros(settings.rank))
        self.powers = nn.Buffer(torch.zeros(3))  # a, b and c
        self.half_at = nn.Buffer(torch.zeros((), dtype=torch.int64))  # of `filter_gains`; zero until it is tuned
        # A logit is slope * asinh(score / (knee * the row's root mean square)): forwards, then backwards.
        self.knees, self.slopes = nn.Buffer(torch.ones(2)), nn.Buffer(torch.ones(2))

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        """Where much of the graph joins two kinds of node, many to many."""
        roles, suited = roles_of(graph.adjacency), 0
        for type_ in np.flatnonzero(np.bincount(graph.type) >= _FEWEST_EDGES).tolist():
            heads, tails = (roles.counts(directed(type_, backwards)) for backwards in (False, True))
            edges, sizes = int(heads.sum()), (np.count_nonzero(heads), np.count_nonzero(tails))
            two_kinds = 2 * np.count_nonzero(heads * tails) < min(sizes)
            suited += edges if two_kinds and edges >= _FEWEST_AT_A_NODE * max(sizes) else 0
        return bool(suited > 0 and 2 * suited >= _LEAST_SHARE * len(graph.adjacency))

    @classmethod
    def memory(cls, graph: Graph) -> int:
        return (
            4 * default_rank(graph) * (10 * graph.num_entities + graph.num_statements // 2) + 200 * graph.num_statements
        )

    @classmethod
    def fewest_seconds(cls, graph: Graph) -> float:
        return default_rank(graph) * (graph.num_statements + 10 * graph.num_entities) / _PRODUCTS_A_SECOND

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        given = {"rank": default_rank(graph)} | dict(overrides) | {"entities": graph.num_entities}
        return cls(parse_options(GfCfSettings, given))

    def trainer(self, graph: Graph, seed: int) -> GfCfTrainer:
        return GfCfTrainer(dict(self.named_buffers()), graph.adjacency, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> "GfCfPredictor":
        return GfCfPredictor(self, graph, alignment)


def default_rank(graph: Graph) -> int:
    return int(min(np.clip(_MOST_VALUES // max(graph.num_entities, 1), 32, 192), max(graph.num_entities // 2, 1)))


class GfCfPredictor(Predictor):
    has_absolute_scores = False

    def __init__(self, model: GfCf, graph: Graph, alignment: Alignment) -> None:
        self.graph, self.device, self.scorable = graph, model.gains.device, graph.adjacency.degree > 0
        self._weights = {name: value.cpu().numpy() for name, value in model.named_buffers()}
        self._rows, self._isolated = alignment.entities, np.flatnonzero(~self.scorable)
        self._ends: dict[int, tuple[Ints, Floats, Floats]] = {}

    @cached_property
    def _vectors(self) -> tuple[Interactions, Floats, Floats]:
        """Of every entity as a head, and of every item."""
        interactions, (a, b, c) = Interactions.of(self.graph.adjacency), self._weights["powers"].tolist()
        matrix, of_heads, of_items = normalised(interactions.matrix, a, b)
        items = matrix.T @ (self._weights["directions"][self._rows] * (self._rows >= 0)[:, None])
        heads = matrix @ items * of_heads[:, None] * self._weights["gains"]
        return interactions, heads, items * of_items[:, None] ** (c / max(b, 1e-9))

    def _end(self, relation: int) -> tuple[Ints, Floats, Floats]:
        """The entities at which a relation ends, their vectors, and the mean of those vectors' outer products."""
        if relation not in self._ends:
            interactions, heads, items = self._vectors
            entities: Ints
            if is_backwards(relation):
                entities = np.flatnonzero(roles_of(self.graph.adjacency).counts(inverse(relation)))
                vectors = heads[entities]
            else:
                own = interactions.items_of(type_of(relation))
                entities, vectors = interactions.tails[own], items[own]
            self._ends[relation] = entities, vectors, vectors.T @ vectors / max(len(entities), 1)
        return self._ends[relation]

    def _queries(self, sources: Ints, relation: int) -> Floats:
        """Scaled so that their scores are in units of the knee; zeros for a source without a vector."""
        interactions, heads, items = self._vectors
        queries = heads[sources]
        if is_backwards(relation):
            own = interactions.items_of(type_of(relation))
            places = find_sorted(interactions.tails[own], sources)
            queries = np.zeros_like(queries)
            queries[places >= 0] = items[own][places[places >= 0]]
        spread = np.sqrt(np.maximum((queries @ self._end(relation)[2] * queries).sum(1, keepdims=True), 1e-30))
        return queries / (spread * self._weights["knees"][relation % 2])

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        starts, steps = sources.cpu().numpy(), relations.cpu().numpy()
        scores = torch.full((len(starts), self.graph.num_entities), -torch.inf)
        for relation in np.unique(steps).tolist():
            queries = self._queries(starts[steps == relation], relation)
            rows, (entities, vectors, _) = np.flatnonzero(steps == relation)[queries.any(1)], self._end(relation)
            table = torch.full((len(rows), scores.shape[1]), _OUTSIDE)
            table[:, entities] = torch.from_numpy(np.arcsinh(queries[queries.any(1)] @ vectors.T))
            scores[rows] = table.mul_(float(self._weights["slopes"][relation % 2]))
        scores[:, self._isolated] = -torch.inf
        return scores.to(self.device)

    def score_at(self, sources: Tensor, relations: Tensor, targets: Tensor) -> Tensor:
        asked = targets.cpu().numpy()
        scores = np.full(asked.shape, -np.inf, np.float32)
        for row, (source, relation) in enumerate(zip(sources.tolist(), relations.tolist(), strict=True)):
            entities, vectors, _ = self._end(relation)
            if len(entities) and (query := self._queries(np.array([source]), relation)[0]).any():
                places = find_sorted(entities, asked[row])
                logits = np.where(places < 0, _OUTSIDE, np.arcsinh(vectors[places] @ query))
                scores[row] = np.where(
                    self.scorable[asked[row]], logits * self._weights["slopes"][relation % 2], -np.inf
                )
        return torch.from_numpy(scores).to(self.device)

    def reach(self, sources: Ints, relations: Ints) -> tuple[Ints, Ints]:
        best = []
        for source, relation in zip(sources.tolist(), relations.tolist(), strict=True):
            entities, vectors, _ = self._end(relation)
            scores = vectors @ self._queries(np.array([source]), relation)[0]
            best.append(entities[best_first(scores, np.flatnonzero(scores > 0), _MOST_REACHED)])
        return np.repeat(np.arange(len(best)), list(map(len, best))), np.concatenate(best)
