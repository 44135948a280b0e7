"""The part of the graph that one projection looks at: the entities that the hints favour, and the edges among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.statistics.cooccurrence import incidence, overlaps, pair_incidence
from kgplugin.kernels.cpu.tiles import TILE
from kgplugin.kernels.edges import Edges
from kgplugin.kernels.threads import share_out
from kgplugin.models.gnn_qe import hints
from kgplugin.models.gnn_qe.hints import HINTS, Layout
from kgplugin.models.gnn_qe.subgraph import induce

NODE_FEATURES = HINTS + 7
PAIR_FEATURES = 16
SET_FEATURES = 4

_NOTHING: Ints = np.empty(0, np.int64)
_FAINTEST = 1e-12
_CACHED_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """One for each query of a batch, all of the same size."""

    nodes: Tensor  # int64 [batch, size]: their entities
    edges: Edges
    seeds: Tensor  # float32 [batch, size]: the input set
    node_features: Tensor  # float32 [batch, size, NODE_FEATURES]
    pair_features: Tensor  # float32 [batch, relations, PAIR_FEATURES]: how each relation stands to the query's
    set_features: Tensor  # float32 [batch, SET_FEATURES]
    carried: Tensor  # float32 [batch, entities]: the set's max-product projection along the stored edges
    priority: Tensor  # float32 [batch, entities]: at most about 1 outside the neighbourhood


class Surveyor:
    """Dnode_featuress neighbourhoods from one graph, which must have an edge. Several threads may use it at once."""

    def __init__(self, adjacency: Adjacency, size: int, fan_in: int) -> None:
        self.adjacency, self.size, self.fan_in = adjacency, min(size, adjacency.num_entities), fan_in
        roles = incidence(adjacency)
        self._layout = Layout(adjacency.offsets, adjacency.relation, adjacency.target)
        self._shared_sources, self._shared_pairs = overlaps(roles), overlaps(pair_incidence(adjacency))
        self._num_sources, self._num_pairs = self._shared_sources.diagonal() + 1, self._shared_pairs.diagonal() + 1
        self._by_relation = np.argsort(adjacency.relation, kind="stable")
        self._relation_offsets = np.cumsum(np.bincount(adjacency.relation + 1, minlength=adjacency.num_relations + 1))
        self._degree = np.pad(adjacency.degree.astype(np.float32), (0, -adjacency.num_entities % TILE))
        remember = lru_cache(max(_CACHED_VALUES // max(adjacency.num_entities, 1), 1))
        self._typical = remember(partial(_typical, roles, self._shared_sources, self._num_sources))
        self._ones = np.ones_like(self._degree)

    def survey(
        self, sets: Floats, relations: Ints, device: torch.device, hidden: Sequence[Ints] | None = None
    ) -> Neighborhoods:
        """sets: float32 [batch, entities]. `hidden` lists, for each query, distinct edges that it must not see."""
        batch, size, capacity = len(sets), self.size, self.size * self.fan_in
        nodes, node_features = np.empty((batch, size), np.int64), np.empty((batch, NODE_FEATURES, size), np.float32)
        totals, dense = np.empty((batch, HINTS), np.float32), np.empty((2, batch, len(self._degree)), np.float32)
        offsets, weight = np.empty((batch, size + 1), np.int64), np.empty((batch, capacity), np.float32)
        sender, relation = np.empty((2, batch, capacity), np.int32)
        pair_features = self._describe_pairs(relations)

        def work(row: int) -> None:
            edges = offsets[row], sender[row], relation[row], weight[row]
            outputs = nodes[row], node_features[row], totals[row], dense[:, row], edges
            self._survey_one(sets[row], int(relations[row]), hidden[row] if hidden else _NOTHING, outputs)

        share_out(work, range(batch))
        set_features = np.log1p(np.stack([*totals.T[[hints.MEMBER, hints.STORED, hints.POPULAR]], dense[0].sum(1)], 1))
        node_ids = torch.from_numpy(nodes)
        carried, priority = torch.from_numpy(dense[:, :, : self.adjacency.num_entities]).to(device)
        return Neighborhoods(
            node_ids.to(device),
            Edges.of_arrays(offsets, sender, relation, weight, self.adjacency.num_relations).to(device),
            torch.from_numpy(sets).gather(1, node_ids).to(device),
            torch.from_numpy(node_features).to(device).mT,
            torch.from_numpy(pair_features).to(device),
            torch.from_numpy(set_features / 3).to(device),
            carried,
            priority,
        )

    def _survey_one(self, members: Floats, relation: int, hidden_edges: Ints, outputs: tuple) -> None:
        nodes, features, totals, dense, edges = outputs
        adjacency, layout, entities = self.adjacency, self._layout, len(members)
        hidden, degree = np.zeros(len(adjacency), bool), self._degree.copy()
        hidden[hidden_edges] = True
        np.subtract.at(degree, adjacency.source[hidden_edges], np.float32(1))
        own = self._by_relation[self._relation_offsets[relation] : self._relation_offsets[relation + 1]]
        own = own[~hidden[own]]

        scratch, chosen = np.zeros((HINTS + 2, len(degree)), np.float32), np.empty(len(degree) + 1, np.uint32)
        scores, (flow, fan_out), (carried, priority) = scratch[:HINTS], scratch[HINTS:], dense
        scores[hints.MEMBER, :entities], carried[:] = members, 0
        priority[:] = _FAINTEST
        priority[entities:] = 0
        hints.walk(layout, hidden, degree, scores, flow, chosen)
        hints.follow(adjacency.source[own], adjacency.target[own], degree, scores, carried, fan_out)
        scores[hints.TYPICAL, :entities] = self._typical(relation)
        hints.mix(scores, totals, priority)
        hints.strongest(priority, self._ones, float(self.size), chosen)
        nodes[:] = chosen[: self.size]

        local = scores.take(nodes, 1)
        spread = local / totals[:, None]
        walked = spread[hints.MEMBER : hints.WALK_3].sum(0) + 0.1 * priority[nodes]
        voice = np.sqrt(walked / np.maximum(degree[nodes], 1))
        induce(layout, hidden, nodes, voice, self.fan_in, int(self._degree[nodes].max()), edges)
        priority /= priority[nodes].min()

        features[:HINTS] = spread * 1e5
        features[HINTS : HINTS + 4] = local[hints.STORED] * 30, local[hints.POPULAR], degree[nodes], fan_out[nodes]
        features[: HINTS + 4] = np.log(features[: HINTS + 4] + 1) / 4
        features[HINTS + 4 :] = local[hints.MEMBER], carried[nodes], np.sqrt(local[hints.TYPICAL])

    def _describe_pairs(self, relations: Ints) -> Floats:
        """How often each relation and its inverse share a source, a target or both with the query's; its fan-out."""
        everything = np.arange(self.adjacency.num_relations)
        inverse, asked = everything ^ 1, relations[:, None]
        at_source, at_target = np.split(self._shared_sources[np.concatenate([relations, relations ^ 1])].toarray(), 2)
        shares = []
        for shared, sizes, own in (
            (at_source, self._num_sources, asked),
            (at_target, self._num_sources, asked ^ 1),
            (self._shared_pairs[relations].toarray(), self._num_pairs, asked),
        ):
            for share in (shared / sizes, shared / sizes[own]):
                shares += [np.sqrt(share), np.sqrt(share[:, inverse])]
        fan_out = np.log1p(np.diff(self._relation_offsets) / self._num_sources) / 2
        columns = np.broadcast_arrays(*shares, everything == asked, inverse == asked, fan_out, fan_out[inverse])
        return np.stack(columns, 2, dtype=np.float32)


def _typical(roles: sparse.csr_array, shared: sparse.csr_array, num_sources: Floats, relation: int) -> Floats:
    """float32 [entities]: the mean over an entity's other relations r of P(a target of `relation` | a source of r)."""
    other = (np.arange(len(num_sources)) // 2 != relation // 2).astype(np.float32)
    shares = shared[[relation ^ 1]].toarray()[0] / num_sources
    return roles @ (shares * other) / np.maximum(roles @ other, 1)
