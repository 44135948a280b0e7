"""One step trains the ranking head on a batch of edges, then the confidence head on a batch of rated statements.

share of the budget    0 ........ 4% ........... 10% ............... 17% ................... 100%
spectral start         at most
smoothness                        on             off
generator                                        learns              learns under the threshold
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed
from kgplugin.graph.statistics.confidence import type_means
from kgplugin.kernels.precision import fastest_dtype
from kgplugin.models.adagrad import adagrad
from kgplugin.models.complex.gradients import Gradients, automatic_gradients, manual_gradients
from kgplugin.models.complex.trainer import fitting_batches
from kgplugin.models.protocol import Trainer
from kgplugin.models.quest.confidence_trainer import ConfidenceTrainer
from kgplugin.models.quest.losses import dirichlet_energy, hinge_gradients
from kgplugin.models.quest.network import QuestNetwork
from kgplugin.models.quest.spectral import laplacian, smallest_eigenvectors

_SPECTRAL_UNTIL = 0.04
_MOST_SPECTRAL_WORK = 2 * 10**9  # entities times vectors squared, which is about two seconds an iteration
_RANDOM_SHARE = 0.1  # of the random start that stays, since the eigenvectors are zero on most small components


def edge_confidences(graph: Graph) -> Floats:
    """float32 [edges of the adjacency]: the best of a triple's statements. An unknown one counts as its type's mean."""
    confidences = np.zeros(len(graph.adjacency), np.float32)
    asserted = graph.select(np.flatnonzero(graph.positive))
    head, type_, tail, stated = asserted.head, asserted.type, asserted.tail, asserted.confidence
    usual = type_means(asserted)[type_]
    values = usual if stated is None else np.where(np.isnan(stated), usual, stated)
    forward = graph.adjacency.find(head, directed(type_), tail)
    for edges in forward, graph.adjacency.inverse_edges(forward):
        np.maximum.at(confidences, edges, values)
    return confidences


class QuestTrainer(Trainer):
    def __init__(self, model: QuestNetwork, graph: Graph, seed: int) -> None:
        self._model, self._settings = model, model.settings
        settings, device = model.settings, model.entities.device
        self._entities, self._relations = model.entities.data, model.relations.data
        self._squares = {"entities": torch.zeros_like(self._entities), "relations": torch.zeros_like(self._relations)}
        confidences = edge_confidences(graph)
        self._confidences, self._mean_confidence = torch.as_tensor(confidences, device=device), confidences.mean()
        self._batches = fitting_batches(graph.adjacency, settings, seed, device)
        self._head_trainer = ConfidenceTrainer(model, graph, seed) if model.rates_confidences else None
        self.optimizers = self._head_trainer.optimizers if self._head_trainer else ()
        self._spectral_start = self._start_spectrally(graph, confidences, seed)

    def step(self, elapsed: float) -> float:
        if self._settings.spectral and not self._model.started and next(self._spectral_start, False):
            self._model.started.fill_(elapsed >= _SPECTRAL_UNTIL)
            return 1.0
        self._spectral_start = iter(())
        self._model.started.fill_(True)
        lr_scale = min(1.0, 0.02 + 2 * (1 - elapsed))
        rate = self._settings.learning_rate * lr_scale
        ranks = self._settings.ranking != "off"
        loss = self._ranking_step(elapsed, rate) if ranks else 1.0
        if not self._head_trainer:
            return loss
        if self._head_trainer.is_due() or not ranks:
            rows, gradients = self._head_trainer.step(elapsed, lr_scale, loss)
            adagrad(self._entities, self._squares["entities"], rows, gradients, rate)
        return loss + self._head_trainer.loss

    def state(self) -> dict[str, Tensor]:
        return super().state() | self._squares

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        super().load_state({name: value for name, value in state.items() if name not in self._squares})
        for name, squares in self._squares.items():
            squares.copy_(state[name])

    def _start_spectrally(self, graph: Graph, confidences: Floats, seed: int) -> Iterator[bool]:
        """Each turn puts better eigenvectors into the entity table, at the spread of a Xavier start."""
        edges, table = graph.adjacency, self._entities
        matrix = laplacian(graph.num_entities, edges.source, edges.target, confidences / 2)  # each is listed twice
        random, scale = table * _RANDOM_SHARE, (2 * len(table) / sum(table.shape)) ** 0.5
        wanted = min(table.shape[1], math.isqrt(_MOST_SPECTRAL_WORK // len(table)))
        for vectors in smallest_eigenvectors(matrix, wanted, seed):
            count = vectors.shape[1]
            table[:, :count] = random[:, :count].add(vectors.to(table.device), alpha=scale)
            yield True

    def _ranking_step(self, elapsed: float, rate: float) -> float:
        settings, batch = self._settings, next(self._batches)
        confidences = self._confidences[batch.edges]
        batch = replace(batch, weights=confidences / float(self._mean_confidence), margin=settings.margin)
        problem = self._entities, self._relations, batch, settings.regularization
        gradients: Gradients
        if settings.ranking == "hinge":
            gradients = hinge_gradients(*problem)
        elif self._entities.is_cpu:
            gradients = manual_gradients(*problem, settings.relation_prediction, fastest_dtype())
        else:
            gradients = automatic_gradients(*problem, settings.relation_prediction)
        if settings.smoothness and elapsed < settings.smoothness_until:
            rows = self._entities.index_select(0, batch.rows).requires_grad_()
            [pull] = torch.autograd.grad(dirichlet_energy(rows, batch, confidences), rows)
            gradients.entities.add_(pull, alpha=settings.smoothness * len(confidences))
        every_relation = torch.arange(len(self._relations), device=self._relations.device)
        adagrad(self._entities, self._squares["entities"], batch.rows, gradients.entities, rate)
        adagrad(self._relations, self._squares["relations"], every_relation, gradients.relations, rate)
        return gradients.loss
