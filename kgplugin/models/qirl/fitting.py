"""Feeding each relation's edges to its rules."""

from collections.abc import Iterator

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.kernels.threads import share_out
from kgplugin.models.qirl.edge_sampler import EdgeSampler
from kgplugin.models.qirl.firing import Scratch
from kgplugin.models.qirl.gradients import learn
from kgplugin.models.qirl.index import index_of
from kgplugin.models.qirl.scoring import ScoreBuffers
from kgplugin.models.qirl.table import RuleTable

_CHUNK = 64  # edges of one relation that a thread learns from in one turn
_RELATIONS_A_STEP = 8


class Fitter:
    def __init__(self, adjacency: Adjacency, sampler: EdgeSampler, random: np.random.Generator) -> None:
        self._adjacency, self._sampler, self._random = adjacency, sampler, random

    def plan(self, counts: Ints) -> Iterator[dict[int, Ints]]:
        """`counts` edges of each relation, in small steps. The relations advance together."""
        turns = -(-counts // _CHUNK)
        relations = np.repeat(np.arange(len(counts)), turns)
        step: dict[int, Ints] = {}
        for relation in self._random.permutation(relations).tolist():
            if relation in step or len(step) == _RELATIONS_A_STEP:
                yield step
                step = {}
            step[relation] = self._sampler.take(np.full(-(-counts[relation] // turns[relation]), relation))
        if step:
            yield step

    def learn(self, table: RuleTable, step: dict[int, Ints]) -> float:
        """Returns the mean loss."""
        index, losses = index_of(self._adjacency), dict.fromkeys(step, 0.0)  # summed in this order, not the threads'

        def learn_one(relation: int) -> None:
            head = table.for_relation(relation, table.bodies(relation), self._adjacency)
            scratch = Scratch.of(self._adjacency.num_entities, head.bodies)
            buffers = ScoreBuffers.of(scratch.firings)
            losses[relation] = learn(index, head, step[relation], self._sampler.sizes[relation], scratch, buffers)

        share_out(learn_one, list(step))
        return sum(losses.values()) / sum(map(len, step.values()))
