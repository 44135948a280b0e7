"""A rule table bound to a graph. It needs no keys, so it covers nodes that came after training."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, best_first, find_sorted
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed
from kgplugin.kernels.threads import share_out
from kgplugin.logic.rules import Rule, RuleCounts
from kgplugin.models.protocol import Evidence, Predictor, RuleSet, StoredPath, WeightedRule
from kgplugin.models.qirl import scoring
from kgplugin.models.qirl.attribution import Attribution, attribute
from kgplugin.models.qirl.counts import EFFORT, count
from kgplugin.models.qirl.firing import Scratch, release
from kgplugin.models.qirl.index import index_of
from kgplugin.models.qirl.scoring import RelationRules, ScoreBuffers
from kgplugin.models.qirl.table import FINDERS, RuleTable

_FEWEST_A_TASK, _ROWS_A_TASK = 4, 32
_MOST_REACHED = 1024


@derived
def _counts(adjacency: Adjacency, rule: Rule, effort: int) -> RuleCounts:
    return count(index_of(adjacency), rule, effort)


class RulePredictor(Predictor):
    blank = scoring.BLANK

    def __init__(self, table: RuleTable, graph: Graph, device: torch.device) -> None:
        """The table is in the graph's numbering."""
        self.graph, self.device = graph, device
        self.scorable = graph.adjacency.degree > 0
        self.index = index_of(graph.adjacency)
        self._table = table
        self._bodies = cache(table.bodies)
        self._isolated = np.flatnonzero(~self.scorable)

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        starts = sources.cpu().numpy()
        scores = np.full((len(starts), self.graph.num_entities), scoring.BLANK, np.float32)
        scores[:, self._isolated] = scores[~self.scorable[starts]] = -np.inf

        def fill(head: RelationRules, rows: Ints, scratch: Scratch) -> None:
            rows = rows[self.scorable[starts[rows]]]
            scoring.score(self.index, head, starts[rows], rows, scores, scratch, ScoreBuffers.of(scratch.firings))

        self._by_relation(relations.cpu().numpy(), np.arange(len(starts)), fill)
        return torch.from_numpy(scores).to(self.device)

    def evidence(self, sources: Ints, relations: Ints, targets: Ints) -> list[Evidence | None]:
        found: list[Evidence | None] = [None] * len(sources)
        sources, targets = np.asarray(sources, np.int64), np.asarray(targets, np.int64)

        def explain(head: RelationRules, rows: Ints, scratch: Scratch) -> None:
            if not len(head.rules):
                return
            out, buffers = Attribution.room_for(len(rows), head), ScoreBuffers.of(scratch.firings)
            attribute(self.index, head, sources[rows], targets[rows], scratch, buffers, out)
            columns = out.scores, out.shares, head.bodies.lengths[out.rules], head.bodies.steps[out.rules], out.nodes
            for row, scores, *places in zip(rows.tolist(), *(column.tolist() for column in columns), strict=True):
                paths = [
                    StoredPath(tuple(nodes[: length + 1]), tuple(steps[:length]), share)
                    for share, length, steps, nodes in zip(*places, strict=True)
                    if share
                ]
                if paths:
                    found[row] = Evidence._make([*scores, sorted(paths, key=lambda path: -path.weight)])

        self._by_relation(np.asarray(relations), np.argsort(sources, kind="stable"), explain)
        return found

    def score_at(self, sources: Tensor, relations: Tensor, targets: Tensor) -> Tensor:
        starts, asked = sources.cpu().numpy(), targets.cpu().numpy()
        scores = np.full(asked.shape, scoring.BLANK, np.float32)
        for row, (reached, values) in enumerate(self._fired(starts, relations.cpu().numpy())):
            order = np.argsort(reached)
            places = find_sorted(reached[order], asked[row])
            scores[row, places >= 0] = values[order[places[places >= 0]]]
        scores[~(self.scorable[asked] & self.scorable[starts, None])] = -np.inf
        return torch.from_numpy(scores).to(self.device)

    def reach(self, sources: Ints, relations: Ints) -> tuple[Ints, Ints]:
        fired = self._fired(sources, relations)
        best = [reached[best_first(values, np.arange(len(values)), _MOST_REACHED)] for reached, values in fired]
        return np.repeat(np.arange(len(best)), list(map(len, best))), np.concatenate(best)

    def _fired(self, sources: Ints, relations: Ints) -> list[tuple[Ints, Floats]]:
        """For each row, the targets that rules reach and their scores."""
        fired: dict[int, tuple[Ints, Floats]] = {}

        def fill(head: RelationRules, rows: Ints, scratch: Scratch) -> None:
            buffers = ScoreBuffers.of(scratch.firings)
            for row in rows.tolist():
                used = scoring.evaluate(self.index, head, int(sources[row]), -1, scratch, buffers)
                fired[row] = scratch.firings.targets[:used].copy(), buffers.scores[:used].copy()
                release(scratch.firings, used)

        self._by_relation(relations, np.arange(len(sources)), fill)
        return [fired[row] for row in range(len(sources))]

    @property
    def rule_set(self) -> RuleSet:
        return self

    def rules(self, type_: int) -> list[WeightedRule]:
        table, found = self._table, dict[Rule, tuple[float, int]]()
        for own in table.rules_of(directed(type_)), table.rules_of(directed(type_, True)):
            columns = table.format.unpack(table.keys[own]), scoring.strengths(table.values[own]), table.finders[own]
            for row, weight, finders in zip(*columns, strict=True):
                heaviest, others = found.get(rule := Rule.of(row).forwards(), (0.0, 0))
                found[rule] = max(heaviest, float(weight)), others | int(finders)
        listed = (
            WeightedRule(rule, weight, [name for bit, name in enumerate(FINDERS) if finders >> bit & 1])
            for rule, (weight, finders) in found.items()
        )
        return sorted(listed, key=lambda item: (-item.weight, len(item.rule.body), item.rule))

    def count(self, rule: Rule, effort: int = EFFORT) -> RuleCounts:
        return _counts(self.graph.adjacency, rule, effort)

    def _by_relation(self, relations: Ints, order: Ints, work: Callable[[RelationRules, Ints, Scratch], None]) -> None:
        """Share out the rows, a few of one relation at a time. They keep their `order` within a relation."""
        order = order[np.argsort(relations[order], kind="stable")]
        size = np.clip(-(-len(order) // torch.get_num_threads()), _FEWEST_A_TASK, _ROWS_A_TASK)
        cuts = np.flatnonzero(np.diff(relations[order], prepend=-1) | (np.arange(len(order)) % size == 0))

        def run(rows: Ints) -> None:
            relation = int(relations[rows[0]])
            head = self._table.for_relation(relation, self._bodies(relation), self.graph.adjacency)
            work(head, rows, Scratch.of(self.graph.num_entities, head.bodies))

        share_out(run, np.split(order, cuts)[1:])
