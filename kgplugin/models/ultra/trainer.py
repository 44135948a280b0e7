"""Fine-tuning, on the task that the checkpoint was trained for: single links, or whole queries."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.kernels.edges import Edges
from kgplugin.logic.dropout import TraversalDropout
from kgplugin.logic.sampler import QuerySampler
from kgplugin.memory import fitting_batch
from kgplugin.models.protocol import Trainer
from kgplugin.models.ultra.network import DEPTH, Network, query_bytes, relation_graph

_TRAVERSAL_DROPOUT = 0.25
_WARM_UP_STEPS = 20
_STEP_WORK = 2**21  # in edges, counting a node as 20


class ZeroShot(Trainer):
    """Leaves the published weights as they are."""

    finished = True

    def step(self, elapsed: float) -> float:
        return 0.0


class FineTuner(Trainer):
    def __init__(self, network: Network, adjacency: Adjacency, learning_rate: float, seed: int) -> None:
        self._network, self._adjacency, self._learning_rate = network, adjacency, learning_rate
        self._device = next(network.parameters()).device
        self._edges = Edges.of(adjacency).to(self._device)
        self._relation_edges = relation_graph(adjacency).to(self._device)
        self._rng, self._sampler = np.random.default_rng(seed), QuerySampler(adjacency, seed)
        self._dropout = TraversalDropout(self._project, adjacency, _TRAVERSAL_DROPOUT, self._rng, self._device)
        wanted = int(np.clip(_STEP_WORK // (len(adjacency) + 20 * adjacency.num_entities), 1, 16))
        each = DEPTH * (query_bytes(self._edges) + query_bytes(self._relation_edges))
        self._batch_size = fitting_batch(wanted, each, self._device)
        self._steps = 0
        self.optimizers = [torch.optim.Adam(network.parameters(), fused=True)]

    def step(self, elapsed: float) -> float:
        (optimizer,) = self.optimizers
        self._steps += 1
        schedule = min(self._steps / _WARM_UP_STEPS, 1.01 - elapsed)
        optimizer.param_groups[0]["lr"] = self._learning_rate * schedule
        optimizer.zero_grad()
        loss = self._link_loss() if self._network.conditions_forwards else self._query_loss()
        loss.backward()
        optimizer.step()
        return loss.item()

    def _link_loss(self) -> Tensor:
        """Each sampled edge is hidden, in both directions, and has to be found again."""
        adjacency, rows = self._adjacency, np.arange(self._batch_size)
        edges = self._rng.integers(len(adjacency), size=self._batch_size)
        sources, relations, targets = adjacency.source[edges], adjacency.relation[edges], adjacency.target[edges]
        sets, answers, stored = np.zeros((3, self._batch_size, adjacency.num_entities), bool)
        owner, leaving = adjacency.edges_from(sources, relations)
        sets[rows, sources] = answers[rows, targets] = stored[owner, adjacency.target[leaving]] = True
        hidden = np.concatenate([edges, adjacency.inverse_edges(edges)])
        logits = self._logits(self._tensor(sets).float(), self._tensor(relations).long(), hidden)
        return _adversarial_loss(logits, self._tensor(answers), self._tensor(~stored), temperature=1.0)

    def _query_loss(self) -> Tensor:
        queries = self._sampler.training(max(self._batch_size // 2, 1))
        answers = np.zeros((len(queries), self._adjacency.num_entities), bool)
        for row, query in zip(answers, queries, strict=True):
            row[query.easy] = True
        memberships = self._dropout.execute([query.program for query in queries])
        logits = (memberships + 1e-10).log() - (1 - memberships + 1e-10).log()
        return _adversarial_loss(logits, self._tensor(answers), self._tensor(~answers), temperature=0.2)

    def _project(self, sets: Tensor, relations: Tensor, hidden: Ints) -> Tensor:
        return self._logits(sets, relations, hidden).sigmoid()

    def _logits(self, sets: Tensor, relations: Tensor, hidden: Ints) -> Tensor:
        edges = replace(self._edges, weight=self._edges.weight.index_fill(1, self._tensor(hidden), 0))
        return self._network(edges, sets, self._network.condition(self._relation_edges, relations))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _adversarial_loss(logits: Tensor, answers: Tensor, wrong: Tensor, temperature: float) -> Tensor:
    """Log loss, with the wrong entities weighted by a softmax of their own logits. All are [batch, entities]."""
    weights = (logits.detach() / temperature).masked_fill(~wrong, -torch.inf).softmax(1).nan_to_num()
    of_answers = (functional.softplus(-logits) * answers).sum(1) / answers.sum(1)
    return (of_answers + (functional.softplus(logits) * weights).sum(1)).mean() / 2
