"""Trains the confidence head, the task weights and the generator of pseudo labels."""

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.negative_sampling import corrupt
from kgplugin.models.quest.bins import BINS, gaussian_log_targets
from kgplugin.models.quest.confidence_head import Triples
from kgplugin.models.quest.network import QuestNetwork
from kgplugin.models.quest.pseudo_labels import Labelled, generate, meta_loss, pseudo_loss

# The published epochs 30 and 51 of 300, as shares of the budget.
PSEUDO_LABELS_FROM, THRESHOLD_FROM = 0.1, 0.17
_BATCH, _RATE = 512, 3e-3
_SHARE_OF_VECTORS = 0.01  # scales this task's pull on the entity vectors; more of it costs the ranking
_PSEUDO_EVERY, _META_EVERY = 4, 16  # steps
_MASKS = 4096
_UNKNOWN_SHARE = 0.05  # of the ends are hidden whole, so that the head can rate edges of entities added later
_FEWEST_EAGER_STEPS = 300


class ConfidenceTrainer:
    def __init__(self, model: QuestNetwork, graph: Graph, seed: int) -> None:
        assert graph.confidence is not None
        self._model, self._settings, self._graph = model, model.settings, graph
        self._random, self._device = np.random.default_rng(seed), model.entities.device
        rated = np.flatnonzero(~np.isnan(graph.confidence))
        self._triples = np.stack([graph.head[rated], graph.type[rated], graph.tail[rated]]).astype(np.int64)
        self._features = model.features(graph, *self._triples)
        self._confidences = torch.as_tensor(graph.confidence[rated], dtype=torch.float32, device=self._device)
        self._size = int(np.clip(len(rated), 16, _BATCH))
        self._steps = self._ranking_steps = 0
        self.loss = 0.0  # of the latest step
        # Drawing a fresh dropout mask would take longer than the head's first layer.
        keep = 1 - self._settings.dropout
        kept = self._random.random((_MASKS + _BATCH, 2, model.entities.shape[1]), np.float32) < keep
        kept &= self._random.random((len(kept), 2, 1)) > _UNKNOWN_SHARE
        self._masks = torch.as_tensor(kept, device=self._device).flatten(1) / keep
        if not model.head.last.bias.any():  # a new head starts at the distribution of all stated confidences
            targets = gaussian_log_targets(self._confidences[:: len(rated) // 10_000 + 1], self._settings.sigma)
            model.head.last.bias.data[:BINS] = (targets.exp().mean(0) * BINS + 0.01).log()
        groups = [
            {"params": model.head.parameters(), "weight_decay": 0.01},
            {"params": model.task_weights.parameters(), "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._meta_optimizer = torch.optim.Adam(model.generator.parameters(), 1e-3, betas=(0.9, 0.99), fused=True)
        self.optimizers = self._optimizer, self._meta_optimizer

    def is_due(self) -> bool:
        """Ask once for each ranking step. This head needs far fewer passes, so its steps grow as the root of those."""
        self._ranking_steps += 1
        return self._steps**2 < self._ranking_steps * max(len(self._confidences) / self._size, _FEWEST_EAGER_STEPS)

    def step(self, elapsed: float, lr_scale: float, ranking_loss: float) -> tuple[Tensor, Tensor]:
        """`lr_scale` scales the learning rate. Returns entities [rows] and their gradients [rows, width]."""
        model, settings = self._model, self._settings
        self._steps += 1
        chosen = self._random.integers(len(self._confidences), size=self._size)
        heads, types, tails = self._tensor(self._triples[:, chosen])
        rows = torch.stack([heads, tails], 1).flatten()
        vectors = model.entities.index_select(0, rows).requires_grad_()
        at = self._tensor(chosen)
        ends = (vectors * model.learned[rows, None]).view(self._size, -1)
        triples = Triples(self._drop(ends), types, self._features[at])
        labelled = Labelled(triples, self._confidences[at])
        loss = labelled.loss(model.head(triples), model.head)

        total, unlabelled = loss, None
        if settings.pseudo_labels and elapsed >= PSEUDO_LABELS_FROM and self._steps % _PSEUDO_EVERY == 0:
            unlabelled = self._corrupt(chosen[: self._size // 4])
        if unlabelled is not None:
            with torch.no_grad():
                labels = generate(model.head, model.generator, unlabelled)
            logits = model.head(Triples(self._drop(unlabelled.ends), unlabelled.types, unlabelled.features))
            total = loss + pseudo_loss(logits, labels, settings.threshold, model.head)
        if settings.task_weights:
            total = total + model.task_weights(total.new_tensor([total.item(), ranking_loss]))
        for group in self._optimizer.param_groups:
            group["lr"] = _RATE * lr_scale
        self._optimizer.zero_grad()
        total.backward()
        self._optimizer.step()

        if unlabelled is not None and self._steps % _META_EVERY == 0:
            fixed = Labelled(triples.detach(), labelled.confidences)
            self._meta_step(fixed, unlabelled, settings.threshold if elapsed >= THRESHOLD_FROM else 0.0)
        assert vectors.grad is not None
        weight = _SHARE_OF_VECTORS * model.task_weights.confidence_to_ranking() * self._size
        self.loss = loss.item()
        return rows, vectors.grad.mul_(weight)

    def _meta_step(self, labelled: Labelled, unlabelled: Triples, threshold: float) -> None:
        model, split = self._model, self._size // 4
        loss = meta_loss(model.head, model.generator, labelled[:split], labelled[split:], unlabelled, threshold)
        self._meta_optimizer.zero_grad()
        loss.backward(inputs=list(model.generator.parameters()))
        self._meta_optimizer.step()

    def _corrupt(self, chosen: Ints) -> Triples | None:
        """The triples with a random head or tail, less those that the training graph states."""
        at_head = self._random.integers(2, size=len(chosen)) == 0
        entities = self._random.integers(self._graph.num_entities, size=len(chosen))
        triples, _ = corrupt(self._graph, self._triples[:, chosen], at_head, entities)
        if not triples.size:
            return None
        heads, types, tails = self._tensor(triples)
        ends_vectors = torch.cat([self._model.entities[heads], self._model.entities[tails]], 1)
        return Triples(ends_vectors, types, self._model.features(self._graph, *triples))

    def _drop(self, ends: Tensor) -> Tensor:
        start = self._random.integers(_MASKS)
        return ends * self._masks[start : start + len(ends)]

    def _tensor(self, ids: Ints) -> Tensor:
        return torch.as_tensor(ids, device=self._device)
