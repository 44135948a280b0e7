"""ULTRA's two networks: one over relations, whose output gives the other, over entities, its relation vectors.

Attribute names are those of the published checkpoints. In both graphs, an edge's first node receives.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.statistics.cooccurrence import incidence, overlaps
from kgplugin.kernels.edges import Edges, Messages
from kgplugin.kernels.layers import Layer, ReadOut
from kgplugin.kernels.operations import layer_bytes
from kgplugin.models.ultra.reach import Reach

WIDTH = 64
DEPTH = 6
_MEETINGS = 4


def relation_graph(adjacency: Adjacency) -> Edges:
    """Two relations are linked where they share a head and a head, tail and tail, head and tail, or tail and head."""
    heads, inverse = overlaps(incidence(adjacency)), np.arange(adjacency.num_relations) ^ 1
    meetings = sparse.hstack([heads, heads[inverse][:, inverse], heads[:, inverse], heads[inverse]], format="csr")
    meeting, sender = np.divmod(meetings.indices[None], max(adjacency.num_relations, 1))
    return Edges.of_arrays(meetings.indptr[None], sender, meeting, np.ones(sender.shape, np.float32), _MEETINGS)


def query_bytes(edges: Edges) -> int:
    """What one layer over these edges holds on a GPU for one query."""
    return layer_bytes(edges.num_nodes + edges.num_relations, edges.sender.shape[1], WIDTH, "sum")


class Conditioning(NamedTuple):
    """All that the entity network needs to know of the queries' relations. It does not depend on their sources."""

    query: Tensor  # float32 [batch, WIDTH]
    vectors: Tensor  # float32 [batch, DEPTH, relations, WIDTH]


class _RelationLayer(Layer):
    def __init__(self) -> None:
        super().__init__(WIDTH, "sum")
        self.relation = nn.Embedding(_MEETINGS, WIDTH)


class _EntityLayer(Layer):
    def __init__(self) -> None:
        super().__init__(WIDTH, "sum")
        self.relation_projection = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


class _RelationNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_RelationLayer() for _ in range(DEPTH))

    def forward(self, edges: Edges, relations: Tensor) -> Tensor:
        """Every relation as seen from each of `relations`, float32 [batch, relations, WIDTH]."""
        seeds = nn.functional.one_hot(relations, edges.num_nodes).float()
        query = seeds.new_ones(len(seeds), WIDTH)
        states = seeds[..., None] * query[:, None]
        for layer in self.layers:
            vectors = layer.get_parameter("relation.weight").expand(len(seeds), -1, -1)
            states = layer(edges, Messages(states, vectors, seeds, query))
        return states


class _EntityNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_EntityLayer() for _ in range(DEPTH))
        self.mlp = ReadOut(WIDTH, 2 * WIDTH)


class Network(nn.Module):
    def __init__(self, conditions_forwards: bool) -> None:
        """The link-prediction weights learned to see an inverse relation from its forward one."""
        super().__init__()
        self.conditions_forwards = conditions_forwards
        self.relation_model = _RelationNetwork()
        self.entity_model = _EntityNetwork()

    def condition(self, relation_edges: Edges, relations: Tensor) -> Conditioning:
        seen = self.relation_model(relation_edges, relations & ~1 if self.conditions_forwards else relations)
        vectors = [layer.get_submodule("relation_projection")(seen) for layer in self.entity_model.layers]
        return Conditioning(seen[torch.arange(len(seen), device=seen.device), relations], torch.stack(vectors, 1))

    def forward(self, edges: Edges, sets: Tensor, conditioning: Conditioning, reach: Reach | None = None) -> Tensor:
        """sets: float32 [batch, entities]. Returns logits of the same shape."""
        sets, query = sets.detach(), conditioning.query
        (first, vectors), *rest = zip(self.entity_model.layers, conditioning.vectors.unbind(1), strict=True)
        near, seeds = (reach.edges, reach.sets) if reach else (edges, sets)
        states = first(near, Messages(seeds[..., None] * query[:, None], vectors, seeds, query))
        if reach:
            states = states.index_select(1, reach.node)
        for layer, vectors in rest:
            states = layer(edges, Messages(states, vectors, sets, query))
        return self.entity_model.mlp(states, query)
