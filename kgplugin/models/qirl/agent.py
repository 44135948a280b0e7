"""The path finder: TransE states, imitation of the teacher's paths, then REINFORCE.

A state is [current, goal - current, goal, the relation being explained], so that one policy serves every relation.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.models.qirl.edge_sampler import EdgeSampler
from kgplugin.models.qirl.episodes import Episodes
from kgplugin.models.qirl.index import index_of
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.policies import Act, circuit_qubits, policy_of, state_of
from kgplugin.models.qirl.search import FoundPaths, teacher_paths
from kgplugin.models.qirl.settings import QirlSettings
from kgplugin.models.qirl.transe import TransE

_ACCURACY, _EFFICIENCY, _DIVERSITY = 0.1, 0.9, 0.1
_PENALTY = -0.05  # for an invalid action, and for the moves of a failed episode
_DISCOUNT = 0.99
_MASKED = -1e4
_TEACHING = 1.0  # the reward for a teacher's move
_AMPLITUDES = 2**18  # of one batch of states
_MOST_IMITATION_STEPS = 30


class Agent:
    def __init__(self, settings: QirlSettings, adjacency: Adjacency, sampler: EdgeSampler, seed: int) -> None:
        self._index, self._random = index_of(adjacency), np.random.default_rng(seed)
        self._keys = RuleKeys(settings.relations, settings.max_length)
        self.policy = policy_of(settings, seed)
        parameters = list(self.policy.parameters())
        self._optimizer = torch.optim.Adam(parameters, self.policy.learning_rate) if parameters else None
        self._adjacency, self._sampler = adjacency, sampler
        # With many actions the circuit's simulation costs more, and is shared among more episodes.
        self.batch = max(_AMPLITUDES >> circuit_qubits(settings), 4) * min(settings.relations // 128 + 1, 4)
        self.episodes = self.successes = 0
        self._distinct: set[int] = set()  # keys of the rules found

    def batches(self) -> Iterator[FoundPaths | None]:
        """Without end, a batch at a time: None while the agent is being taught, then the paths that it finds itself."""
        if self._optimizer:
            transe = TransE(self._adjacency, self._random)
            for number in range(transe.steps):
                transe.step(number)
                yield None
            self._entities, self._relations = torch.from_numpy(transe.entities), transe.relations
            self.policy.describe_actions(self._action_states())
            self._directions = np.zeros_like(self._relations)  # by head, the sum over its distinct paths
            self._path_counts = np.zeros(len(self._relations))
            for _ in range(min(len(self._adjacency) // 128 + 2, _MOST_IMITATION_STEPS)):
                self._update(self._imitation(self.policy.actor(self.batch), *self._draw(self.batch // 4)))
                yield None
        while True:
            yield self._roll_out()

    def _draw(self, count: int) -> tuple[Ints, Ints]:
        """Edges to explain, and their relations."""
        relations = np.sort(self._random.choice(len(self._sampler.shares), count, p=self._sampler.shares))
        return self._sampler.take(relations), relations

    def _seed(self) -> int:
        return int(self._random.integers(2**31))

    def _action_states(self) -> Tensor:
        """From each relation's mean source to its mean target."""
        sources = torch.from_numpy(roles_of(self._adjacency).incidence.T @ self._entities.numpy())
        steps = torch.from_numpy(self._relations)
        return state_of(sources, steps, sources[inverse(np.arange(len(steps)))], steps)

    def _logits(self, act: Act, current: Ints, goals: Ints, heads: Ints, moves: Ints | int) -> Tensor:
        """An action is masked where the node lacks it or, as the last move, where the goal lacks its inverse."""
        states, incidence = torch.empty(len(current), 0), roles_of(self._adjacency).incidence
        if self._optimizer:
            here, there = self._entities[torch.from_numpy(current)], self._entities[torch.from_numpy(goals)]
            states = state_of(here, there - here, there, torch.from_numpy(self._relations[heads]))
        allowed = incidence[current].toarray() > 0
        last = np.flatnonzero(np.broadcast_to(moves, len(current)) == self._keys.max_length - 1)
        allowed[last] &= incidence[goals[last]].toarray()[:, inverse(np.arange(allowed.shape[1]))] > 0
        return act(states).masked_fill(torch.from_numpy(~allowed), _MASKED)

    def _imitation(self, act: Act, edges: Ints, relations: Ints) -> Tensor:
        """The log chance of the teacher's moves for these edges."""
        taught = teacher_paths(self._index, edges, relations, self._keys.max_length, self._seed())
        path, position = np.nonzero(taught.rules[:, 1:] >= 0)
        goals = self._index.targets[taught.edges[path]]
        logits = self._logits(act, taught.nodes[path, position], goals, taught.rules[path, 0], position)
        return logits.log_softmax(1).gather(1, torch.from_numpy(taught.rules[path, position + 1]).long()[:, None]).sum()

    def _roll_out(self) -> FoundPaths:
        episodes = Episodes(self._index, *self._draw(self.batch), self._keys.max_length)
        act = self.policy.actor(2 * self.batch)
        turns = []
        while len(walking := episodes.walking):
            logits = self._logits(
                act,
                episodes.paths.nodes[walking, episodes.moves],
                episodes.goals[walking],
                episodes.paths.rules[walking, 0],
                episodes.moves,
            )
            turns.append((walking, logits, episodes.move(logits.detach().softmax(1).cumsum(1).numpy(), self._seed())))
        paths, succeeded = episodes.paths, episodes.succeeded
        found = paths.select(np.flatnonzero(succeeded))
        self.episodes, self.successes = self.episodes + self.batch, self.successes + len(found.edges)
        if not self._optimizer:
            return found

        rewards = np.full(self.batch, _PENALTY, np.float32)
        rewards[succeeded] = self._rewards(found.rules)
        lengths = (paths.rules[:, 1:] >= 0).sum(1)
        # As in DeepPath, a failure is followed by a teacher's path for the same edge; here for a share of them.
        failed = np.flatnonzero(~succeeded)[: self.batch // 32]
        objective = _TEACHING * self._imitation(act, paths.edges[failed], paths.rules[failed, 0].astype(np.int64))
        for move, (agents, logits, invalid) in enumerate(turns, 1):
            weights = _PENALTY * invalid * (logits > _MASKED).numpy()
            moved = np.flatnonzero(lengths[agents] >= move)
            movers = agents[moved]
            weights[moved, paths.rules[movers, move]] += rewards[movers] * _DISCOUNT ** (lengths[movers] - move)
            objective = objective + (logits.log_softmax(1) * torch.from_numpy(weights)).sum()
        self._update(objective)
        return found

    def _rewards(self, rules: Ints) -> Floats:
        """For reaching the goal, by a short path, in a direction unlike the paths found before for the same head."""
        heads, steps = rules[:, 0], rules[:, 1:]
        directions = (self._relations[steps] * (steps >= 0)[..., None]).sum(1)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9
        similarity = (directions * self._directions[heads]).sum(1) / np.maximum(self._path_counts[heads], 1)
        for path, key in enumerate(self._keys.pack(rules).tolist()):
            if key not in self._distinct:
                self._distinct.add(key)
                self._directions[heads[path]] += directions[path]
                self._path_counts[heads[path]] += 1
        return _ACCURACY + _EFFICIENCY / np.maximum((steps >= 0).sum(1), 1) - _DIVERSITY * similarity

    def _update(self, objective: Tensor) -> None:
        assert self._optimizer
        self._optimizer.zero_grad()
        (-objective / self.batch).backward()
        self._optimizer.step()
