"""ULTRA's two networks: one over relations, whose output gives the other, over entities, its relation vectors.

Attribute names are those of the published checkpoints. In both graphs, an edge's first node receives.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.relations import forwards, inverse
from kgplugin.graph.statistics.cooccurrence import incidence, overlaps
from kgplugin.kernels.edges import Edges, Messages
from kgplugin.kernels.layers import Layer, Linear, ReadOut
from kgplugin.kernels.operations import layer_bytes
from kgplugin.models.ultra.first_hop import FirstHop

WIDTH = 64
DEPTH = 6
_INTERACTIONS = 4


def relation_graph(adjacency: Adjacency) -> Edges:
    """Two relations are linked where they share a head and a head, tail and tail, head and tail, or tail and head."""
    heads, other = overlaps(incidence(adjacency)), inverse(np.arange(adjacency.num_relations))
    interactions = sparse.hstack([heads, heads[other][:, other], heads[:, other], heads[other]], format="csr")
    interaction, sender = np.divmod(interactions.indices[None], max(adjacency.num_relations, 1))
    return Edges.of_arrays(
        interactions.indptr[None], sender, interaction, np.ones(sender.shape, np.float32), _INTERACTIONS
    )


def query_bytes(edges: Edges) -> int:
    """What one layer over these edges holds on a GPU for one query."""
    return layer_bytes(edges.num_nodes + edges.num_relations, edges.sender.shape[1], WIDTH, "sum")


class Conditioning(NamedTuple):
    """All that the entity network needs to know of the queries' relations. It does not depend on their sources."""

    query: Tensor  # float32 [batch, WIDTH]
    vectors: Tensor  # float32 [batch, DEPTH, relations, WIDTH]


class _RelationLayer(Layer):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__(WIDTH, "sum", generator)
        self.relation = nn.Embedding.from_pretrained(
            torch.randn(_INTERACTIONS, WIDTH, generator=generator), freeze=False
        )


class _EntityLayer(Layer):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__(WIDTH, "sum", generator)
        self.relation_projection = nn.Sequential(
            Linear(WIDTH, WIDTH, generator), nn.ReLU(), Linear(WIDTH, WIDTH, generator)
        )


class _RelationNetwork(nn.Module):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_RelationLayer(generator) for _ in range(DEPTH))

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
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_EntityLayer(generator) for _ in range(DEPTH))
        self.mlp = ReadOut(WIDTH, 2 * WIDTH, generator)


class Network(nn.Module):
    def __init__(self, conditions_forwards: bool) -> None:
        """The link-prediction weights learned to see an inverse relation from its forward one."""
        super().__init__()
        generator = torch.Generator()  # a checkpoint replaces what it draws
        self.conditions_forwards = conditions_forwards
        self.relation_model = _RelationNetwork(generator)
        self.entity_model = _EntityNetwork(generator)

    def condition(self, relation_edges: Edges, relations: Tensor) -> Conditioning:
        seen = self.relation_model(relation_edges, forwards(relations) if self.conditions_forwards else relations)
        vectors = [layer.get_submodule("relation_projection")(seen) for layer in self.entity_model.layers]
        return Conditioning(seen[torch.arange(len(seen), device=seen.device), relations], torch.stack(vectors, 1))

    def forward(
        self, edges: Edges, sets: Tensor, conditioning: Conditioning, first_hop: FirstHop | None = None
    ) -> Tensor:
        """sets: float32 [batch, entities]. Returns logits of the same shape."""
        sets, query = sets.detach(), conditioning.query
        (first, vectors), *rest = zip(self.entity_model.layers, conditioning.vectors.unbind(1), strict=True)
        near, seeds = (first_hop.edges, first_hop.sets) if first_hop else (edges, sets)
        states = first(near, Messages(seeds[..., None] * query[:, None], vectors, seeds, query))
        if first_hop:
            states = states.index_select(1, first_hop.node)
        for layer, vectors in rest:
            states = layer(edges, Messages(states, vectors, sets, query))
        return self.entity_model.mlp(states, query)
