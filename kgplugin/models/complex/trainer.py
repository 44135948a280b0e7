"""Sampled softmax and sparse Adagrad, so that a step touches only the rows that it reads."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask, proportional_chances
from kgplugin.kernels.precision import fastest_dtype
from kgplugin.memory import fitting_batch
from kgplugin.models.adagrad import adagrad
from kgplugin.models.complex.gradients import Batch, automatic_gradients, manual_gradients
from kgplugin.models.complex.settings import ComplExSettings
from kgplugin.models.focus import focused_pass
from kgplugin.models.protocol import Trainer

# A head start: favoured to the end, the target's edges would be learned by heart.
_FOCUS_UNTIL = 0.4  # of the schedule


class ComplExTrainer(Trainer):
    def __init__(
        self, entities: Tensor, relations: Tensor, settings: ComplExSettings, adjacency: Adjacency, seed: int
    ) -> None:
        self._entities, self._relations, self._settings = entities, relations, settings
        self._squares = {"entities": torch.zeros_like(entities), "relations": torch.zeros_like(relations)}
        self._draw = partial(fitting_batches, adjacency, settings, seed, entities.device)
        self._batches = self._early_batches = self._draw()

    def focus(self, targeted: Mask) -> None:
        self._early_batches = self._draw(targeted)

    def step(self, elapsed: float) -> float:
        settings, batch = self._settings, next(self._early_batches if elapsed < _FOCUS_UNTIL else self._batches)
        problem = self._entities, self._relations, batch, settings.regularization, settings.relation_prediction
        gradients = (
            manual_gradients(*problem, fastest_dtype()) if self._entities.is_cpu else automatic_gradients(*problem)
        )
        rate = settings.learning_rate * min(1.0, 0.02 + 2 * (1 - elapsed))
        every_relation = torch.arange(len(self._relations), device=self._relations.device)
        adagrad(self._entities, self._squares["entities"], batch.rows, gradients.entities, rate)
        adagrad(self._relations, self._squares["relations"], every_relation, gradients.relations, rate)
        return gradients.loss

    def state(self) -> dict[str, Tensor]:
        return self._squares

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name, squares in self._squares.items():
            squares.copy_(state[name])


def inclusion_probabilities(degree: Ints, count: int) -> Floats:
    """Each entity's chance to be among `count` candidates. Hubs score high for many queries, so they are drawn more."""
    return proportional_chances(np.where(degree > 0, degree + degree.mean(), 0.0), count)


def fitting_batches(
    adjacency: Adjacency, settings: ComplExSettings, seed: int, device: torch.device, targeted: Mask | None = None
) -> Iterator[Batch]:
    each = 24 * (settings.negatives + settings.relations) + 256 * settings.rank
    size = fitting_batch(settings.batch_size, each, device)
    return draw_batches(adjacency, size, settings.negatives, seed, device, targeted)


def draw_batches(
    adjacency: Adjacency, size: int, negatives: int, seed: int, device: torch.device, targeted: Mask | None = None
) -> Iterator[Batch]:
    """Endless passes over the edges in random order, each batch with its own distinct candidates.

    The edges of `targeted` relations come several times a pass.
    """
    random = np.random.default_rng(seed)
    size, negatives = min(size, len(adjacency)), min(negatives, int(np.count_nonzero(adjacency.degree)))
    chances = inclusion_probabilities(adjacency.degree, negatives)
    position = np.zeros(adjacency.num_entities, np.int64)
    examples = np.arange(len(adjacency)) if targeted is None else focused_pass(targeted[adjacency.relation])
    while True:
        order, shuffled = random.permutation(examples), random.permutation(np.flatnonzero(chances))
        boundaries = np.cumsum(chances[shuffled])[:-1]
        for start in range(0, len(order) - size + 1, size):
            edges = order[start : start + size]
            sources, targets = adjacency.source[edges], adjacency.target[edges]
            # Systematic sampling: evenly spaced points hit each entity with its chance, and none twice.
            candidates = shuffled[np.searchsorted(boundaries, random.uniform(0.001, 0.999) + np.arange(negatives))]
            ends = np.concatenate([sources, targets])
            position[ends], position[candidates] = np.arange(len(ends)), -1  # each other end keeps one of its places
            rows = np.concatenate([candidates, ends[position[ends] == np.arange(len(ends))]])
            position[rows] = np.arange(len(rows))
            columns = rows, position[sources], adjacency.relation[edges], position[targets]
            rows_, sources_, relations_, targets_ = (torch.as_tensor(ids, device=device).long() for ids in columns)
            log_inclusion = torch.as_tensor(np.log(chances[candidates]), dtype=torch.float32, device=device)
            yield Batch(rows_, sources_, relations_, targets_, log_inclusion, edges)
