"""Subgraph sampling: one projection sees the entities that the heuristics favour, and the edges among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.cooccurrence import overlaps, pair_incidence
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.kernels.cpu.tiles import TILE
from kgplugin.kernels.edges import Edges
from kgplugin.kernels.threads import share_out
from kgplugin.models.gnn_qe import heuristics
from kgplugin.models.gnn_qe.heuristics import HEURISTICS, Csr
from kgplugin.models.gnn_qe.induced_subgraph import induce

NODE_FEATURES = HEURISTICS + 7
PAIR_FEATURES = 16
SET_FEATURES = 4

_NOTHING: Ints = np.empty(0, np.int64)
_LEAST_PRIORITY = 1e-12
_CACHED_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class Subgraphs:
    """One for each query of a batch, all of the same size."""

    nodes: Tensor  # int64 [batch, size]: their entities
    edges: Edges
    seeds: Tensor  # float32 [batch, size]: the input set
    node_features: Tensor  # float32 [batch, size, NODE_FEATURES]
    pair_features: Tensor  # float32 [batch, relations, PAIR_FEATURES]: how each relation stands to the query's
    set_features: Tensor  # float32 [batch, SET_FEATURES]
    carried: Tensor  # float32 [batch, entities]: the set's max-product projection along the stored edges
    priority: Tensor  # float32 [batch, entities]: at most about 1 outside the neighbourhood


class SubgraphSampler:
    """Samples each query's subgraph: the `size` entities that the heuristics score highest, with `fan_in` edges each.

    The graph must have an edge. Several threads may use it at once.
    """

    def __init__(self, adjacency: Adjacency, size: int, fan_in: int) -> None:
        self.adjacency, self.size, self.fan_in = adjacency, min(size, adjacency.num_entities), fan_in
        self._roles, self._by_relation = roles_of(adjacency), adjacency.by_relation
        self._csr = Csr(adjacency.offsets, adjacency.relation, adjacency.target)
        self._shared_sources, self._shared_pairs = overlaps(self._roles.incidence), overlaps(pair_incidence(adjacency))
        self._num_sources, self._num_pairs = self._shared_sources.diagonal() + 1, self._shared_pairs.diagonal() + 1
        self._degree = np.pad(adjacency.degree.astype(np.float32), (0, -adjacency.num_entities % TILE))
        self._ones = np.ones_like(self._degree)

    def sample(
        self, sets: Floats, relations: Ints, device: torch.device, hidden: Sequence[Ints] | None = None
    ) -> Subgraphs:
        """sets: float32 [batch, entities]. `hidden` lists, for each query, distinct edges that it must not see."""
        batch, size, capacity = len(sets), self.size, self.size * self.fan_in
        nodes, node_features = np.empty((batch, size), np.int64), np.empty((batch, NODE_FEATURES, size), np.float32)
        totals, dense = np.empty((batch, HEURISTICS), np.float32), np.empty((2, batch, len(self._degree)), np.float32)
        offsets, weight = np.empty((batch, size + 1), np.int64), np.empty((batch, capacity), np.float32)
        sender, relation = np.empty((2, batch, capacity), np.int32)
        pair_features = self._pair_features(relations)

        def work(row: int) -> None:
            edges = offsets[row], sender[row], relation[row], weight[row]
            outputs = nodes[row], node_features[row], totals[row], dense[:, row], edges
            self._sample_one(sets[row], int(relations[row]), hidden[row] if hidden else _NOTHING, outputs)

        share_out(work, range(batch))
        set_features = np.log1p(
            np.stack([*totals.T[[heuristics.MEMBER, heuristics.STORED, heuristics.POPULAR]], dense[0].sum(1)], 1)
        )
        node_ids = torch.from_numpy(nodes)
        carried, priority = torch.from_numpy(dense[:, :, : self.adjacency.num_entities]).to(device)
        return Subgraphs(
            node_ids.to(device),
            Edges.of_arrays(offsets, sender, relation, weight, self.adjacency.num_relations).to(device),
            torch.from_numpy(sets).gather(1, node_ids).to(device),
            torch.from_numpy(node_features).to(device).mT,
            torch.from_numpy(pair_features).to(device),
            torch.from_numpy(set_features / 3).to(device),
            carried,
            priority,
        )

    def _sample_one(self, members: Floats, relation: int, hidden_edges: Ints, outputs: tuple) -> None:
        nodes, features, totals, dense, edges = outputs
        adjacency, csr, entities = self.adjacency, self._csr, len(members)
        hidden, degree = np.zeros(len(adjacency), bool), self._degree.copy()
        hidden[hidden_edges] = True
        np.subtract.at(degree, adjacency.source[hidden_edges], np.float32(1))
        own = self._by_relation.of(relation)
        own = own[~hidden[own]]

        scratch, chosen = np.zeros((HEURISTICS + 2, len(degree)), np.float32), np.empty(len(degree) + 1, np.uint32)
        scores, (flow, fan_out), (carried, priority) = scratch[:HEURISTICS], scratch[HEURISTICS:], dense
        scores[heuristics.MEMBER, :entities], carried[:] = members, 0
        priority[:] = _LEAST_PRIORITY
        priority[entities:] = 0
        heuristics.walk(csr, hidden, degree, scores, flow, chosen)
        heuristics.follow(adjacency.source[own], adjacency.target[own], degree, scores, carried, fan_out)
        scores[heuristics.TYPICAL, :entities] = self._roles.typicality(inverse(relation))
        heuristics.mix(scores, totals, priority)
        heuristics.top_within_budget(priority, self._ones, float(self.size), chosen)
        nodes[:] = chosen[: self.size]

        local = scores.take(nodes, 1)
        spread = local / totals[:, None]
        walked = spread[heuristics.MEMBER : heuristics.WALK_3].sum(0) + 0.1 * priority[nodes]
        importance = np.sqrt(walked / np.maximum(degree[nodes], 1))
        induce(csr, hidden, nodes, importance, self.fan_in, int(self._degree[nodes].max()), edges)
        priority /= priority[nodes].min()

        features[:HEURISTICS] = spread * 1e5
        features[HEURISTICS : HEURISTICS + 4] = (
            local[heuristics.STORED] * 30,
            local[heuristics.POPULAR],
            degree[nodes],
            fan_out[nodes],
        )
        features[: HEURISTICS + 4] = np.log(features[: HEURISTICS + 4] + 1) / 4
        features[HEURISTICS + 4 :] = local[heuristics.MEMBER], carried[nodes], np.sqrt(local[heuristics.TYPICAL])

    def _pair_features(self, relations: Ints) -> Floats:
        """How often each relation and its inverse share a source, a target or both with the query's; its fan-out."""
        everything = np.arange(self.adjacency.num_relations)
        inverses, asked = inverse(everything), relations[:, None]
        both_ways = np.concatenate([relations, inverse(relations)])
        at_source, at_target = np.split(self._shared_sources[both_ways].toarray(), 2)
        shares = []
        for shared, sizes, own in (
            (at_source, self._num_sources, asked),
            (at_target, self._num_sources, inverse(asked)),
            (self._shared_pairs[relations].toarray(), self._num_pairs, asked),
        ):
            for share in (shared / sizes, shared / sizes[own]):
                shares += [np.sqrt(share), np.sqrt(share[:, inverses])]
        fan_out = np.log1p(np.diff(self._by_relation.offsets) / self._num_sources) / 2
        columns = np.broadcast_arrays(*shares, everything == asked, inverses == asked, fan_out, fan_out[inverses])
        return np.stack(columns, 2, dtype=np.float32)
