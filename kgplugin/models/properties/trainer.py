"""Hides some edges and some whole nodes, and fits the weights that find those links again.

Work goes in rounds, each with more examples than the last. A round draws its wrong targets from the weights so far, and
then takes a few of Newton's steps: for all relations together, and then for each.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.episodes import Episode, draw_episode
from kgplugin.graph.graph import Graph
from kgplugin.models.properties.predictor import CASES, FROM_NEW, LINKED, TO_NEW, described
from kgplugin.models.properties.signals import Batch, Signals
from kgplugin.models.properties.views import PropertySettings
from kgplugin.models.protocol import Trainer
from kgplugin.models.softmax_regression import regress

_SHARES = {LINKED: 0.5, FROM_NEW: 0.3, TO_NEW: 0.2}  # of the examples
_HIDDEN_EDGES, _HIDDEN_NODES = 0.07, 0.04
_FIRST_ROUND, _GROWTH = 300, 3
_WRONG_TARGETS, _AT_RANDOM = 40, 0.25
_PULL_TO_ZERO, _PULL_TO_SHARED = 3.0, 30.0  # precisions of the priors, on signals of unit spread
_MOST_SCORES = 2**22  # in one step
_FOCUS = 8  # how much likelier the target's edges are to be drawn

Examples = tuple[Tensor, Tensor, Tensor, Tensor]  # features, offsets, cases, relations


class PropertyTrainer(Trainer):
    def __init__(self, weights: Tensor, fitted: Tensor, settings: PropertySettings, graph: Graph, seed: int) -> None:
        """`fitted` counts the examples behind the `weights`. Only a fit to more of them replaces those."""
        self._stored, self._fitted, self._settings, self._graph = weights, fitted, settings, graph
        self._weights = weights.cpu().clone()
        self._random, self._favour = np.random.default_rng(seed), np.ones(graph.num_relations)
        self.finished = int(fitted) >= settings.examples or not settings.views
        self._work, self._loss = self._rounds(), 0.0

    def focus(self, targeted: Mask) -> None:
        self._favour[targeted] = _FOCUS

    def step(self, elapsed: float) -> float:
        next(self._work, None)
        return self._loss

    def _rounds(self) -> Iterator[None]:
        drawn, pool, wanted, most = 0, [], _FIRST_ROUND, self._settings.examples
        for asked, examples in self._examples():
            pool += examples
            drawn += asked
            if drawn >= min(wanted, most):
                if pool:
                    yield from self._fit(*map(torch.cat, zip(*pool, strict=True)))
                if drawn > self._fitted:
                    self._stored.copy_(self._weights)
                    self._fitted.fill_(drawn)
                wanted, self.finished = _GROWTH * wanted if _GROWTH**2 * wanted < 2 * most else most, drawn >= most
            yield

    def _examples(self) -> Iterator[tuple[int, list[Examples]]]:
        """Without end: how many were asked for, and those that could be had."""
        graph = self._graph
        eligible, size = described(graph, self._settings), int(np.clip(_MOST_SCORES // graph.num_entities, 8, 150))
        while True:
            episode = draw_episode(graph, eligible, _HIDDEN_NODES, _HIDDEN_EDGES, self._random)
            signals, hidden = Signals(episode.visible, self._settings), episode.hidden
            from_linked, to_linked = signals.linked[hidden.source], signals.linked[hidden.target]
            cases = np.select([~from_linked, ~to_linked], [FROM_NEW, TO_NEW], LINKED)
            # Each case is drawn in its own share, as far as it has edges.
            keys = self._random.exponential(size=len(hidden)) / self._favour[hidden.relation]
            keys *= (np.bincount(cases, minlength=CASES) / [_SHARES[case] for case in range(CASES)])[cases]
            usable = (from_linked | eligible[hidden.source]) & (to_linked | eligible[hidden.target])
            edges = np.flatnonzero(usable)[np.argsort(keys[usable])][: max(len(hidden) // 2, size)]
            for part in np.split(edges, range(size, len(edges), size)):
                part = part[np.argsort(hidden.relation[part], kind="stable")]
                batches = np.split(part, range(signals.batch_size, len(part), signals.batch_size))
                found = [self._describe(signals, episode, own, cases[own]) for own in batches if len(own)]
                yield max(len(part), size // 4), found

    def _describe(self, signals: Signals, episode: Episode, edges: Ints, cases: Ints) -> Examples:
        """The wrong targets are a weighted sample, whose weights are in the offsets."""
        hidden, known = episode.hidden, self._graph.adjacency
        sources, relations, answers = (ids[edges] for ids in (hidden.source, hidden.relation, hidden.target))
        batch = Batch(signals, sources, relations)
        rivals = np.stack([signals.linked, signals.linked | episode.new, episode.new])[cases]
        rows, stored = known.edges_from(sources, relations)
        rivals[rows, known.target[stored]] = False
        scores = torch.from_numpy(batch.scores(self._weights.numpy()[cases, relations]))
        chances = scores.masked_fill_(torch.from_numpy(~rivals), -torch.inf).softmax(1).nan_to_num_().numpy()
        chances *= 1 - _AT_RANDOM
        chances += rivals * (_AT_RANDOM / np.maximum(rivals.sum(1, keepdims=True), 1)).astype(np.float32)
        targets, offsets = self._draw(chances)
        features = torch.from_numpy(batch.features(np.column_stack([answers, targets])))
        offsets = np.pad(offsets, ((0, 0), (1, 0)))
        return features - features[:, :1], torch.tensor(offsets), torch.tensor(cases), torch.tensor(relations).long()

    def _draw(self, chances: Floats) -> tuple[Ints, Floats]:
        """By systematic sampling."""
        points = (np.arange(_WRONG_TARGETS) + self._random.random((len(chances), 1))) / _WRONG_TARGETS
        sums = torch.from_numpy(chances).cumsum(1)
        targets = torch.searchsorted(sums, torch.from_numpy(points).float() * sums[:, -1:]).numpy()
        targets = np.minimum(targets, chances.shape[1] - 1)
        own = np.take_along_axis(chances, targets, 1)
        return targets, np.where(own > 0, -np.log(np.maximum(_WRONG_TARGETS * own, 1e-30)), -np.inf)

    def _fit(self, features: Tensor, offsets: Tensor, cases: Tensor, relations: Tensor) -> Iterator[None]:
        spread = features.square().mean((0, 1)).sqrt().clamp(min=0.02)
        features /= spread
        shared, zeros = self._weights[:, -1] * spread, torch.zeros(CASES, len(spread))
        for steps in (3, 3) if len(cases) <= 2 * _FIRST_ROUND else (1, 1):
            shared, self._loss = regress(features, offsets, cases, zeros, _PULL_TO_ZERO, steps, shared)
            if len(cases) > 2 * _FIRST_ROUND:
                yield
        places, groups = (cases * self._weights.shape[1] + relations).unique(return_inverse=True)
        own = prior = shared[places // self._weights.shape[1]]
        for _ in range(3):
            own, self._loss = regress(features, offsets, groups, prior, _PULL_TO_SHARED, 1, own)
            if len(cases) > 2 * _FIRST_ROUND:
                yield
        self._weights[:] = shared[:, None] / spread
        self._weights.view(-1, len(spread))[places] = own / spread
