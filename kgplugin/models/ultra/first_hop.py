"""The first layer's exact shortcut: every entity that no source touches ends that layer in the same state."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import distinct, expand_ranges
from kgplugin.graph.relations import inverse
from kgplugin.kernels.edges import Edges


class FirstHop(NamedTuple):
    """The sources, their neighbours, and one last node that stands for every other entity."""

    edges: Edges  # those that leave a source
    sets: Tensor  # float32 [batch, nodes]
    node: Tensor  # int64 [entities]


def first_hop_of(adjacency: Adjacency, sets: Tensor) -> FirstHop | None:
    """sets: float32 [batch, entities]. None where they touch too much of the graph for this to pay."""
    sources = np.flatnonzero(sets.any(0).cpu().numpy())
    if adjacency.degree[sources].sum() > adjacency.num_entities // 2:
        return None
    owner, leaving = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
    entities = distinct(np.concatenate([sources, adjacency.target[leaving]]))
    node = np.full(adjacency.num_entities, len(entities))
    node[entities] = np.arange(len(entities))
    order = np.argsort(adjacency.target[leaving], kind="stable")
    offsets = np.searchsorted(node[adjacency.target[leaving[order]]], np.arange(len(entities) + 2))
    sender, relation = node[sources[owner[order]]][None], inverse(adjacency.relation[leaving[order]][None])
    edges = Edges.of_arrays(offsets[None], sender, relation, np.ones(sender.shape, np.float32), adjacency.num_relations)
    local = torch.nn.functional.pad(sets[:, torch.as_tensor(entities, device=sets.device)], (0, 1))
    return FirstHop(edges.to(sets.device), local, torch.as_tensor(node, device=sets.device))
