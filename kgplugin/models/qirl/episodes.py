"""The environment: many agents at once, each looking for another way between the ends of a stored edge."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.index import EdgeIndex, among, as_int64, has_edge, span
from kgplugin.models.qirl.search import FoundPaths

MOST_ATTEMPTS = 50


class Episodes:
    def __init__(self, index: EdgeIndex, edges: Ints, relations: Ints, max_length: int) -> None:
        """One episode for each of the index's `edges`, of at most `max_length` moves."""
        self._index = index
        self.paths = FoundPaths.room_for(len(edges), max_length)
        self.paths.edges[:], self.paths.masses[:] = edges, 1
        self.paths.rules[:] = self.paths.nodes[:] = -1
        self.paths.rules[:, 0], self.paths.nodes[:, 0] = relations, index.sources[edges]
        self.goals = index.targets[edges]
        self.moves = 0
        self.walking = np.flatnonzero(self.paths.nodes[:, 0] != self.goals)
        self._attempts = np.zeros(len(edges), np.int64)

    @property
    def succeeded(self) -> Mask:
        return (self.paths.nodes == self.goals[:, None]).any(1)

    def move(self, chances: Floats, seed: int) -> Floats:
        """Each walking agent draws actions until one is valid. chances: float32 [walking, actions], cumulative.

        Returns how often each drew each invalid action, in the same shape.
        """
        invalid = np.zeros_like(chances)
        _move(self._index, self.paths, self.walking, self.moves, chances, self._attempts, invalid, seed)
        self.moves += 1
        reached = self.paths.nodes[self.walking, self.moves]
        has_room = self.moves < self.paths.nodes.shape[1] - 1
        self.walking = self.walking[(reached >= 0) & (reached != self.goals[self.walking]) & has_room]
        return invalid


@compiled
def _move(
    index: EdgeIndex,
    paths: FoundPaths,
    walking: Ints,
    moves: int,
    chances: Floats,
    attempts: Ints,
    invalid: Floats,
    seed: int,
) -> None:
    np.random.seed(seed)
    for row, agent in enumerate(walking):
        trail, goal = paths.nodes[agent], index.targets[paths.edges[agent]]
        while trail[moves + 1] < 0 and attempts[agent] < MOST_ATTEMPTS:
            attempts[agent] += 1
            drawn, action, last = np.random.random() * chances[row, -1], as_int64(0), chances.shape[1] - 1
            while action < last:
                middle = (action + last) >> 1
                action, last = (middle + 1, last) if chances[row, middle] < drawn else (action, middle)
            start, stop = span(index, action, trail[moves])
            explained = moves == 0 and action == paths.rules[agent, 0]
            if not explained and has_edge(index, trail[moves], action, goal):
                trail[moves + 1] = goal
            else:
                first = int(np.random.random() * (stop - start))
                for number in range(min(stop - start, moves + 3)):  # enough to get past the trail and the goal
                    target = index.targets[start + (first + number) % (stop - start)]
                    if target != goal and not among(trail, moves + 1, target):
                        trail[moves + 1] = target
                        break
            if trail[moves + 1] < 0:
                invalid[row, action] += 1
            else:
                paths.rules[agent, moves + 1] = action
                paths.masses[agent] /= stop - start
