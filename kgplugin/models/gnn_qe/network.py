"""The projection network: NBFNet (Zhu et al., 2021), or CompGCN as in GNN-QE's ablation."""

import torch
from torch import Tensor, nn

from kgplugin.graph.relations import is_backwards
from kgplugin.kernels.edges import Edges, Messages
from kgplugin.kernels.layers import Layer, Linear, ReadOut
from kgplugin.kernels.operations import aggregate, layer_bytes
from kgplugin.memory import fitting_batch
from kgplugin.models.gnn_qe.settings import GnnQeSettings
from kgplugin.models.gnn_qe.subgraph_sampler import (
    NODE_FEATURES,
    PAIR_FEATURES,
    SET_FEATURES,
    Subgraphs,
    SubgraphSampler,
)

_PRIOR_LOGIT = -7.0


class Network(nn.Module):
    def __init__(self, settings: GnnQeSettings, generator: torch.Generator) -> None:
        super().__init__()
        self._settings, width = settings, settings.width
        # The last row, never trained, stands for every relation that the model has not seen.
        self.queries = nn.Parameter(0.3 * torch.randn(settings.relations + 1, width, generator=generator))
        self.describe_query = Linear(SET_FEATURES, width, generator)
        self.encode = nn.Parameter(torch.randn(NODE_FEATURES, width, generator=generator) / NODE_FEATURES**0.5)
        self.body = (NbfNet if settings.projection == "nbfnet" else CompGcn)(settings, generator)
        self.read_out = ReadOut(width, 2 * width, generator)

    def batch_size(self, wanted: int, sampler: SubgraphSampler) -> int:
        """As many of the wanted queries as the device has room for."""
        settings, nodes = self._settings, sampler.size
        layer = layer_bytes(nodes + len(self.queries), nodes * sampler.fan_in, settings.width, settings.aggregation)
        return fitting_batch(wanted, settings.layers * layer + 32 * sampler.adjacency.num_entities, self.queries.device)

    def forward(self, subgraphs: Subgraphs, relations: Tensor, rows: Tensor) -> Tensor:
        """The logit that a guessed edge reaches each node, float32 [batch, size].

        relations: int64 [batch], in the graph's numbering. rows: int64 [relations], each one's row in this network.
        """
        # The gradient of plain indexing sums repeated rows in whatever order the threads reach them.
        query = self.queries.index_select(0, rows[relations] % len(self.queries))
        query = query + self.describe_query(subgraphs.set_features)
        states = torch.bmm(subgraphs.node_features, self.encode.expand(len(query), -1, -1))
        return self.read_out(self.body(subgraphs, states, query, rows), query) + _PRIOR_LOGIT


class NbfNet(nn.Module):
    """A relation's vector depends on the query: on both their embeddings, and on how the two occur together."""

    def __init__(self, settings: GnnQeSettings, generator: torch.Generator) -> None:
        super().__init__()
        width = settings.width
        # A few relations are best told apart from the start. Many learn faster from what they have in common.
        spread = max(16 / max(settings.relations, 16), 0.1)
        self.relations = nn.Parameter(spread * torch.randn(2, settings.relations + 1, width, generator=generator))
        self.describe_pair = Linear(PAIR_FEATURES, width, generator)
        self.condition = Linear(width, width, generator)
        self.vectors = nn.ModuleList(Linear(width, width, generator) for _ in range(settings.layers))
        self.layers = nn.ModuleList(Layer(width, settings.aggregation, generator) for _ in range(settings.layers))

    def forward(self, subgraphs: Subgraphs, states: Tensor, query: Tensor, rows: Tensor) -> Tensor:
        own, paired = self.relations[:, rows]
        pairs = self.describe_pair(subgraphs.pair_features) + own + self.condition(query)[:, None]
        pairs = pairs.addcmul(paired, query[:, None]).relu()
        for vectors, layer in zip(self.vectors, self.layers, strict=True):
            states = layer(subgraphs.edges, Messages(states, vectors(pairs), subgraphs.seeds, query))
        return states


class CompGcn(nn.Module):
    """Relation vectors ignore the query. Forward edges, inverse edges and a self-loop are summed apart."""

    def __init__(self, settings: GnnQeSettings, generator: torch.Generator) -> None:
        super().__init__()
        width, depth = settings.width, range(settings.layers)
        self.relations = nn.Parameter(torch.randn(settings.relations + 1, width, generator=generator))
        self.loops = nn.Parameter(torch.ones(settings.layers, width))
        self.advance = nn.ModuleList(Linear(width, width, generator) for _ in depth)
        self.updates = nn.ModuleList(
            nn.Sequential(Linear(3 * width, width, generator), nn.LayerNorm(width), nn.ReLU()) for _ in depth
        )

    def forward(self, subgraphs: Subgraphs, states: Tensor, query: Tensor, rows: Tensor) -> Tensor:
        states, vectors = states + subgraphs.seeds[..., None] * query[:, None], self.relations[rows]
        for loop, advance, update in zip(self.loops, self.advance, self.updates, strict=True):
            vectors = advance(vectors)
            states = states + update(torch.cat([_by_direction(subgraphs.edges, states, vectors), states * loop], 2))
        return states


def _by_direction(edges: Edges, states: Tensor, vectors: Tensor) -> Tensor:
    """The forward and inverse sums side by side, [batch, size, 2 * width], from one pass at twice the width."""
    batch, size, width = states.shape
    backwards = is_backwards(torch.arange(len(vectors), device=states.device))[:, None]
    halves = torch.cat([vectors * ~backwards, vectors * backwards], 1).expand(batch, -1, -1)
    scale = edges.bag_size.rsqrt()[..., None]
    no_boundary = states.new_zeros(batch, size), states.new_zeros(batch, 2 * width)
    return 2 * scale * aggregate(edges, Messages((states * scale).repeat(1, 1, 2), halves, *no_boundary), "sum")
