"""What the operations take: edges grouped by receiver, the messages that cross them, and a layer's weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints

Aggregation = Literal["sum", "pna"]

VARIANCE_FLOOR = 1e-6
AMPLIFICATION_FLOOR = 0.01
NORM_EPSILON = 1e-5
STATISTICS = {"sum": 1, "pna": 4}  # widths that describe one bag
LAYER_INPUTS = {"sum": 2, "pna": 13}  # widths that enter a layer's linear map


@dataclass(frozen=True, eq=False)
class Edges:
    """Either one graph that a whole batch shares, or one graph for each query. Kernels index with these unchecked."""

    offsets: Tensor  # int64 [graphs, nodes + 1]: node v receives edges offsets[v] to offsets[v + 1]
    sender: Tensor  # int32 [graphs, capacity]
    relation: Tensor  # int32 [graphs, capacity]
    weight: Tensor  # float32 [graphs, capacity]: scales the message; an edge of weight 0 is absent
    num_relations: int

    @classmethod
    def of(cls, adjacency: Adjacency) -> "Edges":
        """Each node receives from the targets of its own edges, under those edges' relations."""
        offsets, sender, relation = adjacency.offsets[None], adjacency.target[None], adjacency.relation[None]
        return cls.of_arrays(offsets, sender, relation, np.ones(sender.shape, np.float32), adjacency.num_relations)

    @classmethod
    def of_arrays(cls, offsets: Ints, sender: Ints, relation: Ints, weight: Floats, num_relations: int) -> "Edges":
        """Shares the arrays' memory."""
        share = torch.from_numpy
        return cls(share(offsets).long(), share(sender).int(), share(relation).int(), share(weight), num_relations)

    def to(self, device: torch.device) -> "Edges":
        if device == self.offsets.device:
            return self
        offsets, sender, relation, weight = (
            column.to(device) for column in (self.offsets, self.sender, self.relation, self.weight)
        )
        return Edges(offsets, sender, relation, weight, self.num_relations)

    @property
    def num_nodes(self) -> int:
        return self.offsets.shape[1] - 1

    @cached_property
    def listed(self) -> list[tuple[Tensor, ...]]:
        """For each graph, the receiver, sender, relation and weight of the edges that are present."""
        graphs: list[tuple[Tensor, ...]] = []
        for offsets, sender, relation, weight in zip(
            self.offsets, self.sender, self.relation, self.weight, strict=True
        ):
            receiver = torch.repeat_interleave(offsets.diff())
            present = weight[: len(receiver)].nonzero()[:, 0]
            graphs.append((receiver[present], sender[present].long(), relation[present].long(), weight[present]))
        return graphs

    @cached_property
    def bag_size(self) -> Tensor:
        """float32 [graphs, nodes]: the edges present, and one for the boundary."""
        present = torch.nn.functional.pad((self.weight != 0).cumsum(1, dtype=torch.int32), (1, 0))
        return present.gather(1, self.offsets).diff().float() + 1

    @cached_property
    def amplification(self) -> Tensor:
        """float32 [graphs, nodes]: PNA's degree scaler."""
        logarithm = self.bag_size.log()
        return logarithm / logarithm.mean(1, keepdim=True).clamp(min=1e-10)


class Messages(NamedTuple):
    """Node v's bag holds `weight * states[u] * vectors[r]` for each edge from u, and a boundary `seeds[v] * query`."""

    states: Tensor  # float32 [batch, nodes, width]
    vectors: Tensor  # float32 [batch, relations, width]
    seeds: Tensor  # float32 [batch, nodes]; gets no gradient
    query: Tensor  # float32 [batch, width]


class Update(NamedTuple):
    """`state + relu(layer_norm(linear([state, bag features])))`"""

    weight: Tensor  # float32 [width, LAYER_INPUTS * width]
    bias: Tensor  # float32 [width]
    gain: Tensor  # float32 [width]
    shift: Tensor  # float32 [width]
