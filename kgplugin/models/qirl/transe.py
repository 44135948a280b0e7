"""TransE (Bordes et al., 2013), which gives the agent its states: head + relation should lie near tail."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.relations import is_backwards, type_of
from kgplugin.kernels.threads import compiled

DIMENSION = 100
_MARGIN = 1.0
_RATE = 0.05
_UPDATES_A_STEP = 50_000
_PASSES, _MOST_STEPS = 10, 60


class TransE:
    def __init__(self, adjacency: Adjacency, random: np.random.Generator) -> None:
        self._adjacency, self._random = adjacency, random
        self.entities = random.standard_normal((adjacency.num_entities, DIMENSION), np.float32) / DIMENSION**0.5
        self._types = np.zeros((adjacency.num_relations // 2, DIMENSION), np.float32)
        self.steps = min(_PASSES * len(adjacency) // _UPDATES_A_STEP + 1, _MOST_STEPS)

    @property
    def relations(self) -> Floats:
        """float32 [relations, DIMENSION]; a type's inverse is its negative."""
        return np.stack([self._types, -self._types], 1).reshape(-1, DIMENSION)

    def step(self, number: int) -> None:
        adjacency = self._adjacency
        edges = self._random.integers(len(adjacency), size=min(_UPDATES_A_STEP, 100 * len(adjacency)))
        triples = adjacency.source[edges], adjacency.relation[edges], adjacency.target[edges]
        wrong = self._random.integers(adjacency.num_entities, size=len(edges), dtype=np.int32)
        _descend(self.entities, self._types, np.stack([*triples, wrong], 1), _RATE * (1 - number / self.steps))


@compiled
def _descend(entities: Floats, types: Floats, examples: Ints, rate: float) -> None:
    """SGD on the margin between squared distances, within the unit ball. examples: source, relation, right, wrong."""
    for example in examples:
        source, right, wrong = entities[example[0]], entities[example[2]], entities[example[3]]
        shift, sign, step = types[type_of(example[1])], np.float32(1 - 2 * is_backwards(example[1])), np.float32(rate)
        gap = np.float32(_MARGIN)
        for i in range(DIMENSION):
            aim = source[i] + sign * shift[i]
            gap += (aim - right[i]) ** 2 - (aim - wrong[i]) ** 2
        if gap <= 0:
            continue
        for i in range(DIMENSION):
            aim, pull = source[i] + sign * shift[i], step * (right[i] - wrong[i])
            source[i] += pull
            shift[i] += sign * pull
            right[i] += step * (aim - right[i])
            wrong[i] -= step * (aim - wrong[i])
        for vector in (source, right, wrong):
            length = np.float32(0)
            for i in range(DIMENSION):
                length += vector[i] ** 2
            scale = np.float32(1) / np.sqrt(max(length, np.float32(1)))
            for i in range(DIMENSION):
                vector[i] *= scale
