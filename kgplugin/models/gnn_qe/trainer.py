"""Training on sampled chain queries. Every hop has a loss, and its output is the next hop's input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.sets import EntitySet
from kgplugin.logic.dropout import PairedDropout
from kgplugin.logic.exact import edges_leaving
from kgplugin.logic.program import Anchor, Hop
from kgplugin.logic.sampler import QuerySampler
from kgplugin.models.gnn_qe.network import Network
from kgplugin.models.gnn_qe.projection import scatter_logits, set_mass, with_stored
from kgplugin.models.gnn_qe.settings import GnnQeSettings
from kgplugin.models.gnn_qe.subgraph_sampler import SubgraphSampler
from kgplugin.models.protocol import Trainer

_SHAPES = {"1p": 1.5, "2p": 1.0, "3p": 0.5}
_EDGE_SHARE = 1 / 3  # of the queries: one hop, drawn by edge, since missing edges are commonest where edges are
_SURE_DROP = 0.8  # the edges that a query loses, on average, besides those drawn at the dropout rate
_WARM_UP_STEPS = 30


@dataclass
class _Chain:
    """A query, part of the way through."""

    relations: list[int]  # still to follow
    sure_drop: float  # at each hop
    exact: EntitySet  # on the whole training graph
    fuzzy: Floats  # [entities], by the model on the thinned graph


class GnnQeTrainer(Trainer):
    def __init__(self, network: Network, settings: GnnQeSettings, adjacency: Adjacency, seed: int) -> None:
        self._network, self._settings, self._adjacency = network, settings, adjacency
        self._sampler = SubgraphSampler(adjacency, settings.neighborhood, settings.fan_in)
        self._queries, self._rng = QuerySampler(adjacency, seed), np.random.default_rng(seed)
        self._batch_size = network.batch_size(settings.batch_size, self._sampler)
        self._chains: list[_Chain] = []
        self._steps = 0
        self._dropout = PairedDropout(adjacency, settings.traversal_dropout, self._rng)
        # Gains are slow beside the noise of validation, so a plateau is believed only after a hop for every triple.
        self.fewest_steps = max(self.fewest_steps, len(adjacency) // 2 // self._batch_size)
        self.optimizers = [torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)]

    def match_missingness(self, missing: Graph) -> None:
        self._dropout.match_missingness(missing.adjacency)

    def step(self, elapsed: float) -> float:
        adjacency, device = self._adjacency, self._network.queries.device
        chains = self._chains + self._new_chains(self._batch_size - len(self._chains))
        relations = np.array([chain.relations.pop(0) for chain in chains])
        answers, hidden = np.zeros((len(chains), adjacency.num_entities), bool), []
        for chain, relation, row in zip(chains, relations.tolist(), answers, strict=True):
            walked = edges_leaving(adjacency, chain.exact, relation)
            chain.exact = EntitySet.of(adjacency.target[walked])
            row[chain.exact.ids] = True
            hidden.append(self._dropout.draw(walked, chain.sure_drop))

        sets = torch.from_numpy(np.stack([chain.fuzzy for chain in chains]))
        scale = set_mass(sets)
        subgraphs = self._sampler.sample((sets / scale).numpy(), relations, device, hidden)
        rows = torch.arange(adjacency.num_relations, device=device)
        logits = self._network(subgraphs, torch.as_tensor(relations, device=device), rows)
        labels = torch.as_tensor(answers, device=device).gather(1, subgraphs.nodes)
        loss = _loss(logits, subgraphs.carried.gather(1, subgraphs.nodes), labels)
        self._descend(loss, elapsed)

        outputs = with_stored(scatter_logits(subgraphs, logits.detach()).sigmoid_(), subgraphs.carried).cpu() * scale
        for chain, output in zip(chains, outputs.numpy(), strict=True):
            chain.fuzzy = output
        self._chains = [chain for chain in chains if chain.relations]
        return loss.item()

    def _new_chains(self, count: int) -> list[_Chain]:
        adjacency = self._adjacency
        edges = self._rng.integers(len(adjacency), size=self._rng.binomial(count, _EDGE_SHARE))
        chains = [self._start(int(adjacency.source[edge]), [int(adjacency.relation[edge])]) for edge in edges]
        for query in self._queries.training(count - len(chains), _SHAPES):
            (anchor,) = (step.entity for step in query.program if isinstance(step, Anchor))
            chains.append(self._start(anchor, [step.relation for step in query.program if isinstance(step, Hop)]))
        return chains

    def _start(self, anchor: int, relations: list[int]) -> _Chain:
        exact = EntitySet(np.array([anchor]))
        fuzzy = exact.mask(self._adjacency.num_entities).astype(np.float32)
        return _Chain(relations, _SURE_DROP / len(relations), exact, fuzzy)

    def _descend(self, loss: Tensor, elapsed: float) -> None:
        (optimizer,) = self.optimizers
        self._steps += 1
        schedule = min(self._steps / _WARM_UP_STEPS, 1, 1.5 * (1.01 - elapsed))
        optimizer.param_groups[0]["lr"] = self._settings.learning_rate * schedule
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        optimizer.step()


def _loss(logits: Tensor, carried: Tensor, labels: Tensor) -> Tensor:
    """Log loss, which calibrates the memberships, plus a softmax of each answer against the non-answers.

    All are [batch, size]. An answer that stored edges still reach for sure has nothing to teach.
    """
    unsure = carried < 0.999
    missing, wrong = (labels & unsure).float(), ~labels & unsure
    # The odds of `with_stored(sigmoid(logits), carried)`.
    odds = (logits.clamp(-40, 20).exp() + carried) / (1 - carried).clamp(min=1e-3)
    negatives = (odds * wrong).sum(1, keepdim=True)
    of_answers = (1 / odds).log1p() + (negatives / odds).log1p()
    total = (of_answers * missing + functional.softplus(logits) * wrong).sum(1)
    return (total / missing.sum(1).clamp(min=1)).mean()
